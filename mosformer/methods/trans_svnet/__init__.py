"""Trans-SVNet (Gao et al., 2021): a ResNet-50, TeCNO's TCN, and then a transformer that joins their outputs."""

from mosformer.config.method import StageSettings
from mosformer.config.section import Count, Positive
from mosformer.methods.common import (
    CHOLEC80_MEAN,
    CHOLEC80_STD,
    ClassWeights,
    PlateauTraining,
    Rival,
    StackSettings,
    TCNRival,
    TrunkSettings,
    part_of,
)
from mosformer.methods.protocol import Method, Stage, deferred


class TransSVNetSettings(StackSettings):
    heads: Count = 8  # each as wide as the TCN
    window: Count = 30  # seconds


class TrunkTraining(PlateauTraining):
    epochs: Count = 20
    batch_size: Count = 100


class TCNTraining(StageSettings):
    epochs: Count = 8
    learning_rate: Positive = 5e-4
    class_weights: ClassWeights = "balanced"
    trunk: TrunkTraining = TrunkTraining()


class TransSVNetTraining(StageSettings):
    epochs: Count = 25
    learning_rate: Positive = 1e-3
    tcn: TCNTraining = TCNTraining()


class TransSVNetTrunk(Method):
    model_settings, training_settings = TrunkSettings, TrunkTraining
    reads = "pixels"
    mean, std = CHOLEC80_MEAN, CHOLEC80_STD
    network = deferred(f"{__name__}.network:Trunk")
    task = deferred("mosformer.methods.common.network:PlateauTask")


class TransSVNetTCN(Rival):
    """This is Trans-SVNet's second stage. By itself, it is a TeCNO with Trans-SVNet's recipe."""

    model_settings, training_settings = StackSettings, TCNTraining
    trunk_stage = "trans_svnet_trunk", TrunkSettings
    network = deferred("mosformer.methods.tecno.network:TeCNO")
    task = deferred(f"{__name__}.network:TCNTask")


class TransSVNetMethod(TCNRival):
    model_settings, training_settings = TransSVNetSettings, TransSVNetTraining
    runs_earlier_stage = True
    unstated = (*Rival.unstated, "window")
    network = deferred(f"{__name__}.network:TransSVNet")
    task = deferred(f"{__name__}.network:TransSVNetTask")
    read_official = deferred(f"{__name__}.network:read_official")

    def earlier_stage(self, stage: Stage, has_features: bool) -> Stage:
        return Stage("trans_svnet_tcn", part_of(stage.model, StackSettings), stage.training.tcn)
