"""LoViT (Liu et al., 2023), as we reconstruct it: a ViT, then transformers over three spans of time, fused.

Its first stage also serves SKiT and TeSTra.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mosformer.config.description import ModelDescription
from mosformer.config.method import StageSettings
from mosformer.config.section import BelowOne, Count, NonNegative, Positive, Section
from mosformer.methods.common import InitialWeights, Rival, TrunkSettings
from mosformer.methods.protocol import Method, Stage, deferred

RECONSTRUCTION = "A reconstruction: its authors withhold the model, so parts of it are our own reading."


class FusionSettings(Section):
    """These are the settings of a fusion module."""

    width: Count = 512
    heads: Count = 8
    encoder_layers: Count = 2
    decoder_layers: Count = 2

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be shared among {self.heads} heads")
        return self

    @property
    def layers(self) -> tuple[int, int]:
        return self.encoder_layers, self.decoder_layers


class ViTSettings(TrunkSettings):
    trunk: str = Field(default="vit_base_patch16_224", min_length=1)
    trunk_frames: Count = 30  # in a sample of the first stage
    trunk_head: FusionSettings = FusionSettings()  # which classifies them, and is of no use afterwards


class HistorySettings(ViTSettings):
    """These say what LoViT and SKiT see. A row is one second's features."""

    rows: Count = 3000
    stride: Count = 1  # seconds from one row to the next
    clip: Count = 100  # rows. The last clip is the one that is scored in training
    local: FusionSettings = FusionSettings()
    dropout: BelowOne = 0.1

    @model_validator(mode="after")
    def _check_clip(self) -> Self:
        if self.rows % self.clip:
            raise ValueError(f"{self.rows} rows cannot be cut into clips of {self.clip}")
        return self


class LongSettings(FusionSettings):
    width: Count = 64
    heads: Count = 4


class HeadSettings(FusionSettings):
    decoder_layers: Count = 1


class GlobalSettings(HeadSettings):
    width: Count = 8
    heads: Count = 1


class LoViTSettings(HistorySettings):
    long_clip: Count = 500  # rows
    long: LongSettings = LongSettings()
    overall: GlobalSettings = GlobalSettings()
    head: HeadSettings = HeadSettings()

    @model_validator(mode="after")
    def _check_long_clip(self) -> Self:
        if self.rows % self.long_clip:
            raise ValueError(f"{self.rows} rows cannot be cut into long clips of {self.long_clip}")
        return self


class WarmCosineTraining(StageSettings):
    batch_size: Count = 8
    sample_every: Count = 1  # seconds
    optimiser: Literal["sgd", "adam"] = "sgd"  # SGD needs its half a million steps; Adam is for a short training
    learning_rate: Positive = 3e-4
    warmup_epochs: NonNegative = 5
    weight_decay: Annotated[NonNegative, Field(le=1)] = 1e-5


class ViTTraining(WarmCosineTraining):
    initial_weights: InitialWeights = "hf:timm/vit_base_patch16_224.orig_in21k_ft_in1k"
    epochs: Count = 35
    validate_every: Count = 35
    keep_epoch: Literal["best_val", "last", "best_test"] = "last"


class HistoryTraining(WarmCosineTraining):
    epochs: Count = 50
    trunk: ViTTraining = ViTTraining()


def stacking_version(*layers: int) -> dict[str, int]:
    """Return the results version of a network with stacks of so many layers. In version 1, they began as copies."""
    return {"stacked layers": 2} if max(layers) > 1 else {}


class LoViTTrunk(Method):
    model_settings, training_settings = ViTSettings, ViTTraining
    reads = "pixels"
    mean, std = (0.4176, 0.2610, 0.2589), (0.2194, 0.1983, 0.1934)
    network = deferred(f"{__name__}.network:Trunk")
    task = deferred(f"{__name__}.network:TrunkTask")

    def part_versions(self, description: Any, training: Any) -> dict[str, int]:
        return stacking_version(*description.settings.trunk_head.layers)


class OnLoViTsTrunk(Rival):
    trunk_stage = "lovit_trunk", ViTSettings
    trunk_is = "its first stage, the trained ViT-B,"

    def notes(self, stage: Stage, description: ModelDescription) -> list[str]:
        shared = "Its first stage is our reconstruction of LoViT's, which TeSTra, LoViT and SKiT share."
        return [*super().notes(stage, description), *([shared] if description.has_trunk else [])]


class LoViTMethod(OnLoViTsTrunk):
    model_settings, training_settings = LoViTSettings, HistoryTraining
    network = deferred(f"{__name__}.network:LoViT")
    task = deferred(f"{__name__}.network:HistoryTask")

    def part_versions(self, description: Any, training: Any) -> dict[str, int]:
        own = description.settings
        return stacking_version(*own.local.layers, *own.long.layers, *own.overall.layers, *own.head.layers)

    def notes(self, stage: Stage, description: ModelDescription) -> list[str]:
        return [RECONSTRUCTION, *super().notes(stage, description)]
