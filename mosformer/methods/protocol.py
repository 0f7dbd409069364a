"""What a method is. This much is known without torch, so planning stays quick."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from mosformer.config.dataset import Dataset
from mosformer.config.description import IMAGENET_MEAN, IMAGENET_STD, ModelDescription
from mosformer.config.method import BaseNetworkSettings, NetworkSettings, StageSettings, Variant, spell_out_encoder
from mosformer.config.section import merge
from mosformer.config.settings import Settings
from mosformer.errors import InputError

if TYPE_CHECKING:
    from mosformer.inference.model import Model
    from mosformer.inference.videos import LabelledVideos
    from mosformer.training.ranks import Ranks
    from mosformer.training.task import Task

Input = Literal["pixels", "features", "either"]
# timm's names for the ViTs and ConvNeXts, which alone can be cut below their last blocks.
HAS_TUNABLE_TOP = re.compile(r"(test_)?(vit|deit|beit|eva|aimv2|flexivit|naflexvit|convnext)")


class Stage(NamedTuple):
    """A stage is one training: a method with its settings."""

    method: str
    model: Any  # in the method's `model_settings`. `earlier_stage` may give a dictionary instead
    training: Any  # likewise in its `training_settings`


class Method:
    """A subclass gives `network` and `task`, each as a class or as a function that returns one's instance."""

    version = 1  # of its results. Raising it makes its finished runs stale
    model_settings: type[BaseNetworkSettings] = NetworkSettings
    training_settings: type[StageSettings] = StageSettings
    reads: Input = "either"
    mean, std = IMAGENET_MEAN, IMAGENET_STD  # with which pixels are normalised
    tracks: Sequence[str] = ()  # of labels, such as `steps` or `tools`, that its batches need beside the phases
    learns_steps = False  # only where the dataset has any. Its description's `steps` then names them
    # Whether its network runs the stage before, as `encoder`, on that stage's input, instead of reading its features.
    runs_earlier_stage = False
    # Whether it holds out some of its videos. Such a method can also learn from another variant's outputs.
    learns_from_held_out = False
    tuned_blocks = 0  # of an image encoder before it, unless the settings give a number
    looks_ahead = False  # whether it is offline: it answers only once it has seen the whole video
    dataset_defaults: Mapping[str, Mapping[str, Any]] = {}  # `model` and `training`, where its authors set others

    def network(self, description: ModelDescription) -> "Model":
        """Build the network with random weights, and without the stages before it."""
        raise NotImplementedError

    def task(self, model: "Model", data: "LabelledVideos", settings: Any, seed: int, ranks: "Ranks") -> "Task":
        raise NotImplementedError

    def earlier_stage(self, stage: Stage, has_features: bool) -> Stage | None:
        """Return the stage that is trained before this one. `has_features` says if a dataset or encoder gives any."""
        return None

    def settings_for(self, variant: Variant, common: Settings) -> dict[str, Any]:
        """Return a variant's `model` and `training`. Of the common ones, only a frozen encoder is for every method."""
        encoder = common.model.encoder
        shared = {"encoder": encoder.model_dump(), "size": common.model.input_size} if encoder else {}
        own = spell_out_encoder(variant.model)
        return {"model": merge(shared if own.get("encoder", True) else {}, own), "training": variant.training}

    def check(self, stage: Stage, variant: Variant) -> None:
        """Raise ValueError for settings that do not go together."""
        if variant.true_history:
            raise ValueError("true_history: this model has no history")

    def obstacle(self, stage: Stage, dataset: Dataset) -> str | None:
        """Say why it cannot be the first stage on a dataset, if it cannot."""
        has_features = bool(dataset.features_file or stage.model.encoder)
        if self.reads == "pixels" and has_features:
            return "it reads pixels, and would be given features"
        if self.reads == "features" and not has_features:
            return "it reads features, and would be given pixels; set `model.encoder`"
        return None

    def departures(self, stage: Stage, description: ModelDescription) -> list[str]:
        """List how a row differs from the method as it was published, for the tables to say."""
        encoder = description.first_stage.settings.encoder
        if encoder and encoder.tuned_blocks and (encoder.is_tuned_whole or HAS_TUNABLE_TOP.match(encoder.name)):
            part = "all of it" if encoder.is_tuned_whole else "its top"
            return [f"{encoder.name} encodes the frames, with {part} tuned on the training labels"]
        return [f"a frozen {encoder.name} encodes the frames"] if encoder else []

    def notes(self, stage: Stage, description: ModelDescription) -> list[str]:
        """List whatever else the tables should say of a trained row, in whole sentences."""
        return []

    def part_versions(self, description: ModelDescription, training: Any) -> dict[str, int]:
        """Return the results versions of the parts that only some trainings use, so that the others stay current."""
        return {}

    def own_code(self, settings: Any) -> list[str]:
        """List the user's own code that its settings name, as `module:name`."""
        return []

    def has_only_stored_tensors(self, description: ModelDescription) -> bool:
        """Tell whether a model file holds all of the model's tensors, so that loading need not draw random ones."""
        return False

    def read_official(self, files: Sequence[Path], **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Read a model's description and its weights from the method's official checkpoint."""
        raise InputError(f"{files[0]}: this method has no official weights to import")

    def official_options(self, settings: Any, phases: int | None = None) -> dict[str, Any]:
        """Return the options of `read_official` that no tensor tells, from a variant's `model` and its dataset."""
        return {}


def deferred(name: str) -> Any:
    """Name a `network`, `task` or `read_official` as `module:name`, to be imported, with torch, on first use."""
    return staticmethod(lambda *arguments, **options: resolve_name(name)(*arguments, **options))
