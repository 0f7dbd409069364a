"""From a variant to its stages, and the descriptions of their models."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny, ValidationError, ValidationInfo, field_validator

from mosformer.config.dataset import STEPS, Dataset, Track
from mosformer.config.description import ModelDescription
from mosformer.config.method import DEFAULT_METHOD, EncoderSettings, StageSettings
from mosformer.config.section import Section, merge
from mosformer.config.settings import Settings
from mosformer.config.splits import Part
from mosformer.errors import InputError, list_some
from mosformer.formats.files import hash_once
from mosformer.formats.model_file import model_checksum
from mosformer.methods.catalogue import METHODS, find_method
from mosformer.methods.protocol import Stage
from mosformer.methods.tuned import TUNED_ENCODER, tuning_before
from mosformer.own_code import own_code_digests
from mosformer.runs.folder import EARLIER_STAGE, ENCODER_WEIGHTS, Basis, cross_fitted_copy
from mosformer.versions import FEATURES_VERSION, FRAMES_VERSION

log = logging.getLogger(__name__)


def last_stage(settings: Settings, name: str, dataset: str = "") -> Stage:
    """Return a variant's method, with its overrides laid over that method's defaults."""
    trained = settings.variants[name].weights_of or name
    variant, origin = settings.variants[trained], f"variants.{trained}"
    method = find_method(variant.method, f"{origin}.method")
    values = merge(method.dataset_defaults.get(dataset, {}), method.settings_for(variant, settings))
    stage = _with_tuning_decided(_typed(Stage(variant.method, values["model"], values["training"]), origin))
    if variant.on_top_of and not method.learns_from_held_out:
        raise InputError(f"{origin}.on_top_of: the method {variant.method} cannot read another variant's outputs")
    try:
        method.check(stage, settings.variants[name])
    except ValueError as error:
        raise InputError(f"variants.{name}: {error}") from None
    return stage


def _typed(stage: Stage, origin: object) -> Stage:
    method = find_method(stage.method, origin)
    model = method.model_settings.parse(stage.model, origin, under="model")
    return Stage(stage.method, model, method.training_settings.parse(stage.training, origin, under="training"))


def _with_tuning_decided(stage: Stage) -> Stage:
    """Say how many blocks of the stage's encoder are tuned. A frozen encoder has no trace of any tuning."""
    if not (encoder := stage.model.encoder):
        return stage
    blocks = find_method(stage.method).tuned_blocks if encoder.tuned_blocks is None else encoder.tuned_blocks
    tuning = encoder.tuning if blocks and stage.method != TUNED_ENCODER else None
    return with_encoder(stage, encoder.model_copy(update={"tuned_blocks": blocks or None, "tuning": tuning}))


def with_encoder(stage: Stage, encoder: EncoderSettings | None) -> Stage:
    return stage._replace(model=stage.model.model_copy(update={"encoder": encoder}))


def stages_on(dataset: Dataset, last: Stage) -> list[Stage]:
    """Return a variant's stages in the order of their training. The first of them holds any image encoder."""
    has_features = bool(dataset.features_file or last.model.encoder)
    earlier = find_method(last.method).earlier_stage(last, has_features)
    if earlier or dataset.features_file:
        last = with_encoder(last, None)
    earlier = earlier or tuning_before(last)
    return [*stages_on(dataset, _typed(earlier, f"the stage before {last.method}")), last] if earlier else [last]


def obstacle_on(dataset: Dataset, last: Stage) -> str | None:
    """Say why a variant cannot run on a dataset, if it cannot."""
    first, *later = stages_on(dataset, last)
    if first.method == TUNED_ENCODER and later:  # what matters is whether the next one can read an encoder
        first, *later = later
    obstacle = find_method(first.method).obstacle(first, dataset)
    return f"its first stage is {first.method}, and {obstacle}" if obstacle and later else obstacle


def tracks_for(stage: Stage, name: str, dataset: Dataset) -> dict[str, Track]:
    """Return the further tracks of labels that a stage learns on a dataset."""
    method, known = find_method(stage.method), dataset.all_tracks
    for track in sorted(set(method.tracks) - known.keys()):
        setting = STEPS if track == STEPS else f"tracks.{track}"
        raise InputError(
            f"{stage.method}: learns the track {track!r}, but {name} has {list_some(list(known)) or 'only phases'}. "
            f"Describe it under `datasets.{name}.{setting}`, or list the variant's `datasets`"
        )
    wanted = {*method.tracks, *([STEPS] if method.learns_steps else [])}
    return {track: known[track] for track in sorted(wanted & known.keys())}


def is_offline(model: ModelDescription) -> bool:
    return find_method(model.method).looks_ahead


def parse_description(values: Any, origin: object, stored: bool = False) -> ModelDescription:
    """Parse a description, with its settings in their method's own class. See `Section.parse` for `stored`."""
    if isinstance(values, Mapping):
        name, settings = str(values.get("method", DEFAULT_METHOD)), values.get("settings")
        method = find_method(name, origin)
        if stored and name not in METHODS and isinstance(settings, Mapping):
            settings = _still_valid(settings, method.model_settings, origin)
        values = {
            **values,
            "settings": method.model_settings.parse(settings, origin, under="settings", stored=stored),
            "earlier": values.get("earlier") and parse_description(values["earlier"], origin, stored),
        }
    return ModelDescription.parse(values, origin, stored=stored)


def _still_valid(stored: Mapping[str, Any], section: type[Section], origin: object) -> dict[str, Any]:
    """Leave out the settings that a user's class has lost or redefined. Its models are stale only if it reads them."""
    kept = {name: value for name, value in stored.items() if name in section.model_fields}
    try:
        section.model_validate(kept)
    except ValidationError as error:
        for name in {str(name) for fault in error.errors() for name in fault["loc"][:1]} & kept.keys():
            log.warning("%s: its setting `%s: %s` is no longer valid, so the default is used", origin, name, kept[name])
            del kept[name]
    return kept


Description = Annotated[ModelDescription, BeforeValidator(lambda values: parse_description(values, "model"))]


class Training(Section):
    """This is all that decides a model's weights, beside its data."""

    model: Description
    settings: SerializeAsAny[StageSettings]
    seed: int
    leaves_out: Part | None = None  # for cross-fitting

    @field_validator("settings", mode="before")
    @classmethod
    def _in_the_methods_class(cls, values: Any, known: ValidationInfo) -> Any:
        return find_method(known.data["model"].method).training_settings.parse(values, "training")


class StartingWeights(Section):
    """These are the files that a training starts from."""

    initial: Path | None = None
    checkpoint: list[Path] = []  # the official files that it is imported from, instead of being trained
    encoder: Path | None = None  # a frozen encoder's
    earlier: Path | None = None  # the model file of the stage before
    cross_fitted: list[Path] = []  # those of its copies that each left out a part

    def hashes(self) -> dict[str, str]:
        """Hash those of the files that are at hand."""
        files = {
            "initial weights": self.checkpoint[0] if self.checkpoint else self.initial,
            ENCODER_WEIGHTS: self.encoder,
        }
        files |= {f"weights in file {number}": path for number, path in enumerate(self.checkpoint[1:], start=2)}
        hashes = {name: hash_once(path) for name, path in files.items() if path and path.is_file()}
        if self.earlier and self.earlier.is_file():
            hashes[EARLIER_STAGE] = model_checksum(self.earlier)
        for index, path in enumerate(self.cross_fitted):
            if path.is_file():
                hashes[cross_fitted_copy(index)] = model_checksum(path)
        return hashes


def basis_of(model: ModelDescription, data: Mapping[str, str], training: StageSettings | None = None) -> Basis:
    """Return what a run of this model would be made from now. An imported model has no `training`."""
    method, first = find_method(model.method), model.first_stage
    versions = {model.method: method.version, **(method.part_versions(model, training) if training else {})}
    if not model.features:
        versions["frames"] = FRAMES_VERSION
    if model.features or first.settings.encoder:
        versions["features"] = FEATURES_VERSION
    return Basis(versions, own_code_of(model), dict(data))


def own_code_of(model: ModelDescription) -> dict[str, str]:
    """Return the digests of what a model runs of the user's modules, in any of its stages."""
    return own_code_digests(_own_names(model))


def _own_names(model: ModelDescription) -> list[str]:
    method = find_method(model.method)
    names = method.own_code(model.settings)
    if model.method not in METHODS:
        # The named module may only pass on what an installed package defines.
        parts = (type(method), method.model_settings, method.training_settings, method.network, method.task)
        names = [model.method, *(f"{part.__module__}:{part.__qualname__}" for part in parts), *names]
    return names + (_own_names(model.earlier) if model.earlier else [])
