"""The two kinds of input, pixels and features: how a second of each is stored, and what a network sees of it."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from mosformer.config.description import Levels, ModelDescription


@dataclass(frozen=True)
class PixelInput:
    stored_size: int
    size: int
    mean: Levels
    std: Levels
    enlargement: float = 1  # of a frame beyond `size`, of which the centre is then cut out
    antialias: bool = False
    dtype = torch.uint8

    @classmethod
    def of(cls, model: ModelDescription) -> Self:
        return cls(model.frames.size, model.settings.input_size, model.mean, model.std)

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.stored_size, self.stored_size, 3

    @property
    def shape(self) -> tuple[int, ...]:
        return 3, self.size, self.size

    def view(self, pixels: Tensor) -> Tensor:
        """Turn uint8 ...×H×W×3 into normalised floats ...×3×size×size."""
        return self.normalise(self.resize(pixels.flatten(end_dim=-4))).unflatten(0, pixels.shape[:-3])

    def resize(self, pixels: Tensor) -> Tensor:
        """Turn uint8 N×H×W×3 into floats from 0 to 255, N×3×size×size."""
        side = round(self.size * self.enlargement)
        centre = slice(margin := (side - self.size) // 2, margin + self.size)
        return self.scale(pixels, side)[..., centre, centre]

    def scale(self, pixels: Tensor, side: int) -> Tensor:
        """Scale whole frames bilinearly to any side, as floats with the channels first."""
        frames = pixels.permute(0, 3, 1, 2).float()
        return functional.interpolate(frames, (side, side), mode="bilinear", antialias=self.antialias)

    def normalise(self, frames: Tensor) -> Tensor:
        """Normalise frames in place."""
        mean, std = _levels((self.mean, self.std), frames.device)
        return frames.sub_(mean).div_(std)


@dataclass(frozen=True)
class FeatureInput:
    channels: int
    dtype = torch.float32

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return (self.channels,)

    shape = stored_shape

    def view(self, features: Tensor) -> Tensor:
        return features


def channels_last(frames: Tensor) -> Tensor:
    """Put N×3×H×W in the layout that a GPU's convolutions work in. Their outputs keep it."""
    return frames.contiguous(memory_format=torch.channels_last)


@cache
def _levels(shares: tuple[tuple[float, ...], ...], device: torch.device) -> Tensor:
    return 255 * torch.tensor(shares, device=device)[..., None, None]
