"""MTMS-TCN (Ramesh et al., 2021): a ResNet-50 and then a causal TCN, which both learn steps beside the phases."""

from typing import Annotated, Any

from pydantic import Field

from mosformer.config.description import ModelDescription
from mosformer.config.method import StageSettings
from mosformer.config.section import Count, CountOrZero, NonNegative, Positive
from mosformer.methods.common import IMAGENET_RESNET, ClassWeights, InitialWeights, Rival, StackSettings, TrunkSettings
from mosformer.methods.protocol import Method, Stage, deferred

UNNORMALISED = {"mean": (0.0, 0.0, 0.0), "std": (1.0, 1.0, 1.0)}


class MultiTaskTrunkSettings(TrunkSettings):
    spare_outputs: CountOrZero = 0  # beyond the phases. The official weights have one, which is never a label


class MTMSSettings(StackSettings, MultiTaskTrunkSettings):
    width: Count = 64
    layers: Annotated[Count, Field(le=16)] = 10
    stacks: Annotated[Count, Field(le=2)] = 2


class TrunkTraining(StageSettings):
    initial_weights: InitialWeights = IMAGENET_RESNET
    epochs: Count = 30
    batch_size: Count = 64
    sample_every: Count = 1  # seconds
    learning_rate: Positive = 1e-5
    weight_decay: NonNegative = 5e-4
    class_weights: ClassWeights = "balanced"


class MTMSTraining(StageSettings):
    epochs: Count = 200
    learning_rate: Positive = 3e-4
    class_weights: ClassWeights = "balanced"
    smoothing: NonNegative = 0.15
    trunk: TrunkTraining = TrunkTraining()


class MTMSTrunk(Method):
    model_settings, training_settings = MultiTaskTrunkSettings, TrunkTraining
    reads, learns_steps = "pixels", True
    mean, std = UNNORMALISED["mean"], UNNORMALISED["std"]
    network = deferred(f"{__name__}.network:Trunk")
    task = deferred(f"{__name__}.network:TrunkTask")


class MTMSMethod(Rival):
    model_settings, training_settings = MTMSSettings, MTMSTraining
    trunk_stage = "mtms_tcn_trunk", MultiTaskTrunkSettings
    learns_steps = True
    published_forms = ({"stacks": 1},)
    network = deferred(f"{__name__}.network:MTMSTCN")
    task = deferred(f"{__name__}.network:MTMSTask")
    read_official = deferred(f"{__name__}.network:read_official")

    def notes(self, stage: Stage, description: ModelDescription) -> list[str]:
        if description.steps:
            labels = "It learns from step labels too, which no other method is given."
        else:
            labels = "This is its phase-only form, as the dataset has no steps."
        return [labels, *super().notes(stage, description)]

    def official_options(self, settings: Any, phases: int | None = None) -> dict[str, Any]:
        return {**super().official_options(settings), "phases": phases}
