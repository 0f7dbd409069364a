"""The top-level `model` and `training`, which are MoSFormer's settings and its recipe."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mosformer.config.method import BaseNetworkSettings, StageSettings, spell_out_encoder
from mosformer.config.section import OWN_NAME, BelowOne, Count, NonNegative, Positive, Probability, Section

Form = Literal["base", "hta", "hta_kca"]
AboveZeroToOne = Annotated[Positive, Field(le=1)]


class WindowSettings(Section):
    frames: Count = 16
    stride: Count = 4  # seconds between frames
    size: Count = 224


class BackboneSettings(Section):
    """Surgformer or, behind an encoder, a temporal transformer; or with `build`, the user's own."""

    build: str | None = Field(default=None, pattern=OWN_NAME)
    options: dict[str, Any] = {}  # for `build`
    form: Form = "hta"
    patch_size: Count = 16
    width: Count = 768
    depth: Count = 12
    heads: Count = 12
    mlp_ratio: Positive = 4.0
    drop_path: BelowOne = 0.1


class HistorySettings(Section):
    enabled: bool = True
    step: Count = 30  # seconds
    present_from: Literal["first_step", "first_second"] = "first_step"


class ImpressionSettings(Section):
    enabled: bool = True
    offsets: list[Count] = Field(default=[64, 128, 192, 256, 320, 384, 448, 512], min_length=1)


class ModelSettings(BaseNetworkSettings):
    window: WindowSettings = WindowSettings()
    backbone: BackboneSettings = BackboneSettings()
    history: HistorySettings = HistorySettings()
    impressions: ImpressionSettings = ImpressionSettings()
    memory_depth: Count = 2
    dropout: BelowOne = 0.5

    @property
    def input_size(self) -> int:
        return self.window.size

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.backbone.width % self.backbone.heads:
            raise ValueError(f"backbone.heads ({self.backbone.heads}) must divide its width ({self.backbone.width})")
        return self

    def check_window(self) -> None:
        """Raise ValueError if Surgformer cannot take the window. A model of features has no such limits."""
        window, backbone = self.window, self.backbone
        if self.encoder or backbone.build:
            return
        if window.size % backbone.patch_size:
            raise ValueError(f"backbone.patch_size ({backbone.patch_size}) must divide window.size ({window.size})")
        if backbone.form != "base" and window.frames % 4:
            raise ValueError(f"window.frames ({window.frames}) must be a multiple of 4 for {backbone.form}")


def spell_out(model: Any) -> Any:
    """Expand `backbone: module:function` and `encoder: name`, before they are laid over other settings."""
    if isinstance(model, Mapping) and isinstance(model.get("backbone"), str):
        model = {**model, "backbone": {"build": model["backbone"]}}
    return spell_out_encoder(model)


class AugmentationSettings(Section):
    rand_augment: str | None = "rand-m7-n4-mstd0.5-inc1"
    min_crop_area: AboveZeroToOne = 0.7
    flip: Probability = 0.5
    erase: Probability = 0.25
    mixup_alpha: NonNegative = 0.8
    cutmix_alpha: NonNegative = 1.0
    # Not in the paper. M+ has both: with the first alone, a model learns to ignore its history.
    history_flips: BelowOne = 0.0  # each entry's chance to be erased or, if it is absent, invented
    distraction: BelowOne = 0.0  # the most of another clip that is blended in, without its label

    @field_validator("rand_augment")
    @classmethod
    def _check_policy(cls, policy: Any) -> Any:
        if policy is not None and not re.fullmatch(r"rand(-(m|n)\d\d?|-(mstd|p)\d*\.?\d+)*-inc1", policy):
            raise ValueError(f"{policy!r} is not a policy like 'rand-m7-n4-mstd0.5-inc1', nor null")
        return policy


class TrainingSettings(StageSettings):
    epochs: Count = 30
    batch_size: Count = 24
    sample_every: Count = 1  # seconds
    learning_rate: Positive = 5e-4  # both rates are for a batch of 64, and scale with the batch
    final_learning_rate: NonNegative = 1e-6
    warmup_epochs: NonNegative = 5.0
    weight_decay: NonNegative = 0.05
    layer_decay: AboveZeroToOne = 0.75
    label_smoothing: BelowOne = 0.1
    augmentation: AugmentationSettings = AugmentationSettings()
