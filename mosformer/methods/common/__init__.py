"""What the rivals have in common: a first stage that trains an image network, their trunk."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from mosformer.config.description import ModelDescription
from mosformer.config.method import NetworkSettings, StageSettings
from mosformer.config.section import BelowOne, Count, CountOrZero, NonNegative, Positive, Section
from mosformer.methods.protocol import Input, Method, Stage

ClassWeights = Literal["balanced", "equal"]
InitialWeights = Annotated[str, Field(min_length=1)] | None
IMAGENET_RESNET = "hf:timm/resnet50.tv_in1k"
# Of Cholec80's frames. Trans-SVNet and TMRNet use them on every dataset.
CHOLEC80_MEAN, CHOLEC80_STD = (0.41757566, 0.26098573, 0.25888634), (0.21938758, 0.1983, 0.19342837)


class TrunkSettings(NetworkSettings):
    trunk: str = Field(default="resnet50", min_length=1)  # in timm


class StackSettings(TrunkSettings):
    """These are the settings of a temporal convolutional network."""

    width: Count = 32
    layers: Annotated[Count, Field(le=16)] = 8
    stacks: Count = 2
    dropout: BelowOne = 0.5
    spare_outputs: CountOrZero = 0  # after the phases. They feed the next stack, but are never a label


class PlateauTraining(StageSettings):
    """This recipe is SGD on a summed loss, at rates that fall to a tenth when the validation loss stalls."""

    initial_weights: InitialWeights = IMAGENET_RESNET
    sample_every: Count = 1  # seconds
    learning_rate: Positive = 5e-4
    pretrained_rate: Positive = 5e-5  # of the layers that do not start at random
    weight_decay: NonNegative = 5e-4
    plateau_patience: Count = 10  # validations


def part_of(settings: Section, part: type[Section]) -> dict[str, Any]:
    """Return those of a stage's settings that the stage before it has too."""
    return {name: getattr(settings, name) for name in part.model_fields}


class Rival(Method):
    """A rival is the last stage of a published method."""

    reads: Input = "features"
    trunk_stage: tuple[str, type[Section]]  # the method of its first stage, and the settings that the two share
    trunk_is = "its first stage, the trained ResNet-50,"
    published_forms: tuple[Mapping[str, Any], ...] = ()  # the `model` of those beside its defaults
    unstated: tuple[str, ...] = ("trunk", "size")  # the settings that its official tensors do not tell

    def earlier_stage(self, stage: Stage, has_features: bool) -> Stage | None:
        method, shared = self.trunk_stage
        return None if has_features else Stage(method, part_of(stage.model, shared), stage.training.trunk)

    def departures(self, stage: Stage, description: ModelDescription) -> list[str]:
        first, own = description.first_stage, stage.model.changes()
        if first.features or first.settings.encoder:
            found = [f"{self.trunk_is} is left out", *super().departures(stage, description)]
        else:
            found = [f"its trunk is {own['trunk']}"] if "trunk" in own else []
            found += [f"it sees frames at {own['size']} pixels"] if "size" in own else []
        published = [*self.published_forms, *(each["model"] for each in self.dataset_defaults.values())]
        changed = {name: value for name, value in own.items() if name not in TrunkSettings.model_fields}
        if changed and changed not in published:
            return [*found, "its network has other settings"]
        return found

    def notes(self, stage: Stage, description: ModelDescription) -> list[str]:
        forms = [form for form in self.published_forms if form.items() <= stage.model.changes().items()]
        return [f"This is its form with {name}: {value}." for form in forms for name, value in form.items()]

    def official_options(self, settings: Any, phases: int | None = None) -> dict[str, Any]:
        """Give an option at its default as None, so that a file's own word on it raises no conflict."""
        return {name: settings.changes().get(name) for name in self.unstated}


class TCNRival(Rival):
    """This rival has TeCNO's network among its stages."""

    def official_options(self, settings: Any, phases: int | None = None) -> dict[str, Any]:
        """Give the phases only with `spare_outputs`. Without, more outputs mean weights for another dataset."""
        return {**super().official_options(settings), "phases": phases if settings.spare_outputs else None}
