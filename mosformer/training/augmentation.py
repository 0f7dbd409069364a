"""The training views of a batch of clips, made on their own device. Every choice holds for all frames of its clip.

`augment` and `mix` are MoSFormer's. `ClipJitter` is the rivals': torchvision's functions take one factor for a whole
batch, and its own take one for each clip.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from mosformer.config.model import AugmentationSettings
from mosformer.errors import InputError
from mosformer.layers.device import upload
from mosformer.layers.inputs import PixelInput
from mosformer.training.rand_augment import apply_operations, draw_operations
from mosformer.training.task import AUGMENTING, Draw, Task

_CROP_RATIO = 4 / 3
_ERASED_AREA = (0.02, 1 / 3)  # timm's defaults
_ERASED_RATIO = 1 / 0.3

Box = tuple[slice, slice]  # rows, columns

_WHITE = 255


def augment(pixels: Tensor, settings: AugmentationSettings, seen_as: PixelInput, rngs: Sequence[Generator]) -> Tensor:
    """Turn uint8 B×T×H×W×3 into normalised B×T×3×size×size. Each clip draws from a generator of its own."""
    clips, side = pixels.movedim(-1, 2), pixels.shape[2]
    if settings.rand_augment:
        clips = apply_operations(clips, [draw_operations(settings.rand_augment, rng) for rng in rngs])
    boxes = [draw_box(side, (settings.min_crop_area, 1.0), _CROP_RATIO, rng) for rng in rngs]
    are_mirrored = [rng.random() < settings.flip for rng in rngs]
    clips = seen_as.normalise(_resized_crops(clips, boxes, are_mirrored, seen_as.size))
    for clip, rng in zip(clips, rngs, strict=True):
        if rng.random() < settings.erase:
            erased = clip[(..., *draw_box(seen_as.size, _ERASED_AREA, _ERASED_RATIO, rng))]
            noise = torch.Generator(clip.device).manual_seed(int(rng.integers(2**32)))
            erased.copy_(torch.randn(erased.shape, generator=noise, device=clip.device))
    return clips


def _resized_crops(clips: Tensor, boxes: Sequence[Box], are_mirrored: Sequence[bool], size: int) -> Tensor:
    """Resize each clip's box bilinearly and without antialiasing, as it would be resized alone."""
    side, lines = clips.shape[-1], []
    for (rows, columns), is_mirrored in zip(boxes, are_mirrored, strict=True):
        across, down = _sampled(columns, size, side), _sampled(rows, size, side)
        lines.append([across[::-1] if is_mirrored else across, down])
    x, y = upload(np.array(lines, np.float32), clips.device).unbind(1)  # B×size each
    places = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), dim=-1)
    planes = clips.to(torch.float32, memory_format=torch.contiguous_format).flatten(1, 2)
    return functional.grid_sample(planes, places, "bilinear", "border", align_corners=False).unflatten(1, (-1, 3))


def _sampled(span: slice, size: int, side: int) -> NDArray[np.float64]:
    """Spread `size` places evenly between the centres of a span's end pixels. The side runs from -1 to 1."""
    length = span.stop - span.start
    within = ((np.arange(size) + 0.5) * length / size).clip(0.5, length - 0.5)
    return 2 * (span.start + within) / side - 1


def draw_box(side: int, areas: tuple[float, float], max_ratio: float, rng: Generator) -> Box:
    """Draw a box in a square, with a share of its area within `areas`. After ten misfits, it is square."""
    for _ in range(10):
        area, ratio = rng.uniform(*areas) * side**2, max_ratio ** rng.uniform(-1, 1)
        height, width = (max(1, round(math.sqrt(area * stretch))) for stretch in (1 / ratio, ratio))
        if max(height, width) <= side:
            break
    else:
        height = width = math.ceil(math.sqrt(area))
    top, left = rng.integers(side - height + 1), rng.integers(side - width + 1)
    return slice(top, top + height), slice(left, left + width)


def mix(
    clips: Tensor, partners: Tensor, settings: AugmentationSettings, rng: Generator, can_cut: bool
) -> tuple[Tensor, float]:
    """Apply mixup or CutMix to each clip and its partner, and return the clip's own share too.

    Features have no place to cut out, so without `can_cut` it is always mixup.
    """
    alphas = {"mixup": settings.mixup_alpha, "cutmix": settings.cutmix_alpha}
    methods = [method for method, alpha in alphas.items() if alpha > 0]
    if not methods:
        return clips, 1.0
    method = methods[rng.integers(len(methods))]
    share = rng.beta(alphas[method], alphas[method])
    if method == "cutmix" and can_cut:
        return cut_mix(clips, partners, share, rng)
    share = max(share, 1 - share)  # a blend is the same from either side, which a box within a frame is not
    return partners.lerp(clips, share), share


def cut_mix(clips: Tensor, partners: Tensor, share: float, rng: Generator) -> tuple[Tensor, float]:
    """Paste a box from the partners that would leave the clips their `share`, and return the share that is left."""
    side = clips.shape[-1]
    cut = int(side * math.sqrt(1 - share))
    corners = rng.integers(side, size=2) - cut // 2  # as in the paper, the box may hang over the edge
    rows, columns = (slice(max(corner, 0), corner + cut) for corner in corners)
    mixed, pasted = clips.clone(), partners[..., rows, columns]
    mixed[..., rows, columns] = pasted
    return mixed, 1 - pasted.numel() / mixed.numel()


def warp(frames: Tensor, shifts: Tensor, scales: Tensor, degrees: Tensor, mode: str = "bilinear") -> Tensor:
    """Turn and scale each of N×3×H×W about its centre, then move it by N×2 shares of its side. The fill is black."""
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    back = torch.stack([cos, -sin, sin, cos], dim=1).view(-1, 2, 2) / scales[:, None, None]
    # From a place in the result to the place that it shows. A side spans 2.
    matrices = torch.cat([back, -back @ (2 * shifts[..., None])], dim=2)
    places = functional.affine_grid(matrices, list(frames.shape), align_corners=False)
    return functional.grid_sample(frames, places, mode, align_corners=False)


def turn(frames: Tensor, degrees: Tensor) -> Tensor:
    """Turn each of N×C×H×W anticlockwise, taking the nearest pixel. The fill is black."""
    return warp(frames, degrees.new_zeros(len(degrees), 2), torch.ones_like(degrees), degrees, "nearest")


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
    """This crops, recolours, mirrors and turns clips at random. Each choice holds for all frames of its clip."""

    enlargements: tuple[float, float] = (1, 1.25)  # the least and the most, before a crop of the input's size is taken
    colour: float = 0.1  # by how much brightness, contrast and saturation may change
    hue: float = 0.05  # by what share of the colour circle it may shift
    degrees: int = 5
    flip: float = 0.5  # the chance of a mirror image

    def __post_init__(self) -> None:
        if not 1 <= self.enlargements[0] <= self.enlargements[1]:
            raise InputError(f"ClipJitter: `enlargements` should rise from at least 1, not be {self.enlargements}")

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
        is_mirrored, degrees = (
            rng.random(count) < self.flip,
            rng.integers(-self.degrees, self.degrees, count, endpoint=True),
        )

        crops = _crops(stored, seen_as, sides[draw.rows], corners[draw.rows], is_mirrored[draw.rows])
        factors = upload(colours[draw.rows], stored.device).float().T[..., None, None, None, None]
        clips = jitter_colours(crops, *factors)
        if self.degrees:
            clips = turn(clips.flatten(1, 2), upload(degrees[draw.rows], stored.device).float()).view_as(clips)
        return seen_as.normalise(clips)
