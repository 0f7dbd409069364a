"""The backbones that the memory can sit on. It asks just one thing of them.

`backbone(window, added_to_cls)` takes B windows and B×width, and returns the final cls, B×width.
"""

import inspect
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mosformer.config.description import ModelDescription
from mosformer.config.model import BackboneSettings, ModelSettings
from mosformer.errors import InputError
from mosformer.inference.videos import Video
from mosformer.methods.mosformer.memory import MaskedBlock
from mosformer.methods.mosformer.surgformer import NORM_EPS, Surgformer, learned_token
from mosformer.own_code import import_own

_CONSTANT = 1e-12  # the deviation below which a channel is taken never to change


class Standardiser(nn.Module):
    """This layer gives each channel the mean 0 and the deviation 1 over the training videos.

    A dataset's features may be few and in any units, and normalising across them would lose what they say.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("std", torch.ones(channels))

    def measure(self, videos: Sequence[Video]) -> None:
        seconds = sum(map(len, videos))
        mean = sum(video.whole().sum(axis=0, dtype=np.float64) for video in videos) / seconds
        std = np.sqrt(sum(np.square(video.whole() - mean).sum(axis=0) for video in videos) / seconds)
        self.mean.copy_(torch.as_tensor(mean))
        self.std.copy_(torch.as_tensor(np.where(std > _CONSTANT, std, 1)))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.std


class TemporalTransformer(nn.Module):
    """In this backbone, a cls token attends to the features of the window's frames."""

    def __init__(self, settings: BackboneSettings, frames: int, channels: int, standardises: bool) -> None:
        super().__init__()
        width = settings.width
        self.embed = nn.Sequential(
            Standardiser(channels) if standardises else nn.LayerNorm(channels, NORM_EPS), nn.Linear(channels, width)
        )
        self.cls_token, self.time_embed = learned_token(1, width), learned_token(1, frames, width)
        self.blocks = nn.Sequential(
            *(MaskedBlock(width, settings.heads, settings.mlp_ratio) for _ in range(settings.depth))
        )
        self.norm = nn.LayerNorm(width, NORM_EPS)

    def forward(self, window: Tensor, added_to_cls: Tensor) -> Tensor:  # B×T×F
        tokens = torch.cat([(self.cls_token + added_to_cls)[:, None], self.embed(window) + self.time_embed], dim=1)
        return self.norm(self.blocks(tokens)[:, 0])


def build_backbone(settings: ModelSettings, model: ModelDescription, window_shape: tuple[int, ...]) -> nn.Module:
    backbone = settings.backbone
    if not backbone.build and model.channels:
        return TemporalTransformer(backbone, settings.window.frames, model.channels, model.features is not None)
    if not backbone.build:
        return Surgformer(backbone, settings.window)
    build = import_own(backbone.build, "model.backbone")
    # A model file names this function, so it must not be just any.
    if not inspect.isfunction(build) or not {"width", "window_shape"} <= inspect.signature(build).parameters.keys():
        raise InputError(f"model.backbone: {backbone.build} should be a function of `width` and `window_shape`")
    return build(width=backbone.width, window_shape=window_shape, **backbone.options)
