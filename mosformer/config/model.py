"""The top-level `model`: the settings of MoSFormer."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from mosformer.config.method import BaseNetworkSettings, spell_out_encoder
from mosformer.config.section import BelowOne, Count, Positive, Section
from mosformer.plugins import OWN_NAME

Form = Literal["base", "hta", "hta_kca"]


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
