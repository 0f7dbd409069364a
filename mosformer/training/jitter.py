"""The rivals' training view of a batch of clips: a crop, jittered colours, a mirror image and a turn.

Frames are ...×3×H×W, from 0 to 255. torchvision's functions take one factor for all, and these take one a clip.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mosformer.layers.device import upload
from mosformer.layers.inputs import PixelInput
from mosformer.training.augmentation import turn
from mosformer.training.task import AUGMENTING, Draw, Task

_WHITE = 255


def grey(frames: Tensor) -> Tensor:
    red, green, blue = frames.split(1, dim=-3)
    return 0.2989 * red + 0.587 * green + 0.114 * blue


def _blend(frames: Tensor, other: Tensor | float, factor: Tensor | float) -> Tensor:
    return (factor * frames + (1 - factor) * other).clamp_(0, _WHITE)


def saturate(frames: Tensor, factor: Tensor | float) -> Tensor:
    return _blend(frames, grey(frames), factor)


def shift_hue(frames: Tensor, turns: Tensor) -> Tensor:
    """Shift the hue by shares of the colour circle."""
    red, green, blue = frames.split(1, dim=-3)
    value = frames.amax(dim=-3, keepdim=True)
    chroma = value - frames.amin(dim=-3, keepdim=True)
    divisor = chroma.clamp(min=1e-6)
    unless_red = torch.where(value == green, 2 + (blue - red) / divisor, 4 + (red - green) / divisor)
    sixths = torch.where(value == red, (green - blue) / divisor, unless_red) + 6 * turns
    places = torch.cat([sixths + 5, sixths + 3, sixths + 1], dim=-3) % 6
    return value - chroma * torch.minimum(places, 4 - places).clamp_(0, 1)


def jitter_colours(frames: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor, hue: Tensor) -> Tensor:
    frames = _blend(frames, 0, brightness)
    frames = _blend(frames, grey(frames).mean(dim=(-2, -1), keepdim=True), contrast)
    return shift_hue(saturate(frames, saturation), hue)


def _crops(
    stored: Tensor,
    seen_as: PixelInput,
    sides: NDArray[np.int64],
    corners: NDArray[np.int64],
    is_mirrored: NDArray[np.bool_],
) -> Tensor:
    """Turn uint8 B×T×H×W×3 into B×T×3×size×size. All clips that are scaled to the same side go at once."""
    lines = corners[..., None] + np.arange(seen_as.size)  # B×2×size: the rows and the columns that each takes
    lines[is_mirrored, 1] = lines[is_mirrored, 1, ::-1]
    crops = torch.empty(*stored.shape[:2], *seen_as.shape, device=stored.device)
    for side in np.unique(sides):
        alike = np.flatnonzero(sides == side)
        clips, taken = upload(alike, stored.device), upload(lines[alike], stored.device)
        scaled = seen_as.scale(stored[clips].flatten(0, 1), int(side)).unflatten(0, (len(alike), -1))
        each = torch.arange(len(alike), device=stored.device)[:, None, None]
        crops[clips] = scaled[each, :, :, taken[:, 0, :, None], taken[:, 1, None]].permute(0, 3, 4, 1, 2)
    return crops


@dataclass(frozen=True)
class ClipJitter:
    """Each choice is drawn by itself, and holds for all frames of its clip."""

    enlargements: tuple[float, float]  # the least and the most, before a crop of the input's size is taken
    colour: float  # by how much brightness, contrast and saturation may change
    hue: float
    degrees: int

    def __call__(self, task: Task, stored: Tensor, draw: Draw) -> Tensor:
        """Turn uint8 B×T×H×W×3 into normalised B×T×3×size×size. Features stay as they are."""
        if not isinstance(seen_as := task.model.input, PixelInput):
            return stored
        # They are drawn for the whole batch, so that they do not depend on how it is shared among ranks.
        rng, count, size = task.rng(AUGMENTING, draw.step), len(draw.samples), seen_as.size
        least, most = (round(size * enlargement) for enlargement in self.enlargements)
        sides = rng.integers(least, most, count, endpoint=True)
        corners = rng.integers(sides[:, None] - size, size=(count, 2), endpoint=True)
        colours = rng.uniform(-1, 1, (count, 4)) * [self.colour, self.colour, self.colour, self.hue] + [1, 1, 1, 0]
        is_mirrored, degrees = rng.random(count) < 0.5, rng.integers(-self.degrees, self.degrees, count, endpoint=True)

        crops = _crops(stored, seen_as, sides[draw.rows], corners[draw.rows], is_mirrored[draw.rows])
        factors = upload(colours[draw.rows], stored.device).float().T[..., None, None, None, None]
        clips = jitter_colours(crops, *factors)
        if self.degrees:
            clips = turn(clips.flatten(1, 2), upload(degrees[draw.rows], stored.device).float()).view_as(clips)
        return seen_as.normalise(clips)
