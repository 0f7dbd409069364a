"""TMRNet (Jin et al., 2021): a ResNet-50 and an LSTM fill a memory bank, and a second such pair attends to it."""

from mosformer.config.dataset import Dataset
from mosformer.config.section import Count, Positive
from mosformer.methods.common import (
    CHOLEC80_MEAN,
    CHOLEC80_STD,
    IMAGENET_RESNET,
    InitialWeights,
    PlateauTraining,
    Rival,
    TrunkSettings,
    part_of,
)
from mosformer.methods.protocol import Method, Stage, deferred


class BankSettings(TrunkSettings):
    width: Count = 512
    clip: Count = 10  # the seconds that the LSTM runs over


class TMRNetSettings(BankSettings):
    slots: Count = 30  # of the bank, one a second


class BankTraining(PlateauTraining):
    epochs: Count = 25
    batch_size: Count = 40  # clips


class TMRNetTraining(BankTraining):
    initial_weights: InitialWeights = None  # its trunk and its LSTM begin as the bank's
    learning_rate: Positive = 5e-7
    pretrained_rate: Positive = 5e-8
    bank: BankTraining = BankTraining()


class TMRNetBank(Method):
    """This is TMRNet's first stage. By itself, it recognises each clip alone."""

    model_settings, training_settings = BankSettings, BankTraining
    mean, std = CHOLEC80_MEAN, CHOLEC80_STD
    network = deferred(f"{__name__}.network:Bank")
    task = deferred(f"{__name__}.network:ClipTask")

    def obstacle(self, stage: Stage, dataset: Dataset) -> str | None:
        if (dataset.features_file or stage.model.encoder) and stage.training.initial_weights == IMAGENET_RESNET:
            return "it has no trunk for its `training.initial_weights`; set them to null"
        return None


class TMRNetMethod(Rival):
    model_settings, training_settings = TMRNetSettings, TMRNetTraining
    reads, runs_earlier_stage = "either", True
    mean, std = CHOLEC80_MEAN, CHOLEC80_STD
    trunk_is = "the ResNet-50 that each of its stages trains"
    unstated = (*Rival.unstated, "clip", "slots")
    network = deferred(f"{__name__}.network:TMRNet")
    task = deferred(f"{__name__}.network:TMRNetTask")
    read_official = deferred(f"{__name__}.network:read_official")

    def earlier_stage(self, stage: Stage, has_features: bool) -> Stage:
        training = stage.training.bank
        if has_features and training.initial_weights == IMAGENET_RESNET:
            training = training.model_copy(update={"initial_weights": None})
        return Stage("tmrnet_bank", part_of(stage.model, BankSettings), training)
