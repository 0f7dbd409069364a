"""TeCNO (Czempiel et al., 2020): a ResNet-50 that is trained on frames, then a causal TCN on its features."""

from mosformer.config.description import ModelDescription
from mosformer.config.method import StageSettings
from mosformer.config.section import Count, Positive, Probability
from mosformer.methods.common import (
    IMAGENET_RESNET,
    ClassWeights,
    InitialWeights,
    StackSettings,
    TCNRival,
    TrunkSettings,
)
from mosformer.methods.protocol import Method, Stage, deferred

MEAN, STD = (0.3456, 0.2281, 0.2233), (0.2528, 0.2135, 0.2104)


class TrunkTraining(StageSettings):
    initial_weights: InitialWeights = IMAGENET_RESNET
    epochs: Count = 15
    min_epochs: Count = 6
    patience: Count | None = 3
    batch_size: Count = 80
    sample_every: Count = 1  # seconds
    learning_rate: Positive = 5e-4
    class_weights: ClassWeights = "balanced"
    warp: Probability = 0.7


class TeCNOTraining(StageSettings):
    epochs: Count = 16
    min_epochs: Count = 12
    patience: Count | None = 3
    learning_rate: Positive = 7e-5
    class_weights: ClassWeights = "balanced"
    softmax_twice: bool = False  # the official code hands probabilities to a loss that expects logits
    trunk: TrunkTraining = TrunkTraining()


class TeCNOTrunk(Method):
    """This is TeCNO's first stage. By itself, it recognises each frame alone."""

    model_settings, training_settings = TrunkSettings, TrunkTraining
    reads = "pixels"
    mean, std = MEAN, STD
    network = deferred(f"{__name__}.network:Trunk")
    task = deferred(f"{__name__}.network:TrunkTask")


class TeCNOMethod(TCNRival):
    model_settings, training_settings = StackSettings, TeCNOTraining
    trunk_stage = "tecno_trunk", TrunkSettings
    network = deferred(f"{__name__}.network:TeCNO")
    task = deferred(f"{__name__}.network:TeCNOTask")
    read_official = deferred(f"{__name__}.network:read_official")

    def notes(self, stage: Stage, description: ModelDescription) -> list[str]:
        return ["Its first stage learns from phases alone, without tool labels."] if description.has_trunk else []
