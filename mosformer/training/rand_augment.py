"""RandAugment with timm's "increasing" operations and strengths, on a batch of clips and on any device.

Its fifteen operations come down to six kernels. Each round gives one kernel all the clips whose next operation it is.
Clips are uint8 N×T×3×side×side. A strength runs from -1 to 1; its sign is the direction, where there is one.
"""

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from mosformer.layers.device import upload_together

_GREY, _WHITE = 128, 255
_LEVELS = np.arange(_WHITE + 1)
_MAX_MAGNITUDE = 10
_DEFAULTS = {"m": 10, "n": 2, "mstd": 0, "p": 0.5}

Drawn = list[tuple[str, float]]  # one clip's operations, in order, with their strengths
Kernel = Callable[[Tensor, Tensor], Tensor]  # of clips, and each one's parameters
Line = tuple[float, float, float]  # the factors of x and y, and a constant


def _look_up(clips: Tensor, tables: Tensor) -> Tensor:  # N×256
    return tables.gather(1, clips.flatten(1).long()).view_as(clips)


def _warp(clips: Tensor, terms: Tensor) -> Tensor:
    """The place that a pixel shows is the sum of a term for its column and one for its row: N×2×side×2."""
    places = terms[:, 0, None] + terms[:, 1, :, None]
    warped = functional.grid_sample(clips.flatten(1, 2).float(), places, "bicubic", "border", align_corners=False)
    is_outside = torch.linalg.vector_norm(places, math.inf, dim=-1) > 1
    return _as_levels(warped).masked_fill_(is_outside[:, None], _GREY).view_as(clips)


def _stretch(clips: Tensor, _: Tensor) -> Tensor:
    darkest, brightest = (each[..., None, None] for each in clips.flatten(-2).aminmax(dim=-1))
    span = brightest - darkest
    return torch.where(span > 0, ((clips - darkest) / (span * (1 / _WHITE))).to(torch.uint8), clips)


def _equalise(clips: Tensor, unchanged: Tensor) -> Tensor:  # N×256
    """Equalise as PIL does: the brightest level does not count, and a plane with too few other pixels stays."""
    pixels = clips.flatten(-2).long()
    counts = unchanged.new_zeros(*pixels.shape[:-1], len(_LEVELS)).scatter_(-1, pixels, 1, reduce="add")
    darker = counts.cumsum(dim=-1) - counts
    step = darker.gather(-1, pixels.amax(dim=-1, keepdim=True)) // _WHITE
    tables = torch.where(step > 0, darker / step + 0.5, unchanged[:, None, None])
    return _as_levels(tables).gather(-1, pixels).view_as(clips)


def _blend_with_grey(clips: Tensor, shares: Tensor) -> Tensor:
    """N×3: the shares of a pixel itself, of its grey, and of its frame's mean grey."""
    own, of_grey, of_mean = shares.T[..., None, None, None, None]
    red, green, blue = clips.split(1, dim=2)
    grey = (0.2989 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114).floor_()
    return _as_levels((own * clips).addcmul_(of_grey, grey).addcmul_(of_mean, grey.mean(dim=(-2, -1), keepdim=True)))


def _blur(clips: Tensor, shares: Tensor) -> Tensor:
    """N shares of the smoothed picture. A negative one sharpens."""
    sharp = clips.flatten(1, 2).float()
    inner = sharp[..., 1:-1, 1:-1]  # as in PIL, the border stays
    smooth = functional.avg_pool2d(sharp, 3, stride=1, divisor_override=1).add_(inner, alpha=4).div_(13).round_()
    inner.lerp_(smooth, shares[:, None, None, None])
    return _as_levels(sharp).view_as(clips)


def _as_levels(values: Tensor) -> Tensor:
    return values.clamp_(0, _WHITE).to(torch.uint8)


# The calls to the device in a round of each.
_COSTS: dict[Kernel, int] = {_look_up: 3, _warp: 9, _stretch: 9, _blur: 9, _blend_with_grey: 11, _equalise: 16}


class Operation(NamedTuple):
    """An operation is a kernel with a way to compute its parameters."""

    kernel: Kernel
    parameters: Callable[[float, int], NDArray[Any]]  # from the strength, and the frames' side


def _by_table(levels: Callable[[float], NDArray[Any]]) -> Operation:
    return Operation(_look_up, lambda strength, _: levels(strength).clip(0, _WHITE).astype(np.uint8))


def _by_numbers(kernel: Kernel, numbers: Callable[[float], Any]) -> Operation:
    return Operation(kernel, lambda strength, _: np.array(numbers(strength), np.float32))


def _by_warp(lines: Callable[[float], tuple[Line, Line]]) -> Operation:
    """Each pixel (x, y) shows the place that the two lines give, across and down. For them the frame spans 0 to 1."""

    def terms(strength: float, side: int) -> NDArray[np.float32]:
        (of_x, of_y, shift), centres = np.array(lines(strength)).T, (np.arange(side)[:, None] + 0.5) / side
        return np.stack([2 * (of_x * centres + shift) - 1, 2 * of_y * centres]).astype(np.float32)

    return Operation(_warp, terms)


def _rotation(degrees: float) -> tuple[Line, Line]:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return (cos, -sin, (1 - cos + sin) / 2), (sin, cos, (1 - cos - sin) / 2)


def _posterised(bits: int) -> NDArray[Any]:
    return _LEVELS - _LEVELS % 2 ** (8 - bits)


def _solarised(threshold: int) -> NDArray[Any]:
    return np.where(threshold > _LEVELS, _LEVELS, _WHITE - _LEVELS)


OPERATIONS = {
    "AutoContrast": _by_numbers(_stretch, lambda _: 0),
    "Equalize": _by_numbers(_equalise, lambda _: _LEVELS),
    "Invert": _by_table(lambda _: _WHITE - _LEVELS),
    "Rotate": _by_warp(lambda strength: _rotation(30 * strength)),
    "PosterizeIncreasing": _by_table(lambda strength: _posterised(4 - int(4 * abs(strength)))),
    "SolarizeIncreasing": _by_table(lambda strength: _solarised(256 - int(256 * abs(strength)))),
    "SolarizeAdd": _by_table(lambda strength: _LEVELS + (_LEVELS < _GREY) * int(110 * abs(strength))),
    "ColorIncreasing": _by_numbers(_blend_with_grey, lambda strength: (1 + 0.9 * strength, -0.9 * strength, 0)),
    "ContrastIncreasing": _by_numbers(_blend_with_grey, lambda strength: (1 + 0.9 * strength, 0, -0.9 * strength)),
    "BrightnessIncreasing": _by_table(lambda strength: _LEVELS.astype(np.float32) * np.float32(1 + 0.9 * strength)),
    "SharpnessIncreasing": _by_numbers(_blur, lambda strength: -0.9 * strength),
    "ShearX": _by_warp(lambda strength: ((1, 0.3 * strength, 0), (0, 1, 0))),
    "ShearY": _by_warp(lambda strength: ((1, 0, 0), (0.3 * strength, 1, 0))),
    "TranslateXRel": _by_warp(lambda strength: ((1, 0, 0.45 * strength), (0, 1, 0))),
    "TranslateYRel": _by_warp(lambda strength: ((1, 0, 0), (0, 1, 0.45 * strength))),
}


def draw_operations(policy: str, rng: Generator) -> Drawn:
    """Draw one clip's operations under a policy like `rand-m7-n4-mstd0.5-inc1`."""
    values = _DEFAULTS | {key: float(value) for key, value in re.findall(r"-([a-z]+)([\d.]+)", policy)}
    drawn = []
    for index in rng.integers(len(OPERATIONS), size=int(values["n"])):
        if rng.random() < values["p"]:
            strength = min(max(rng.normal(values["m"], values["mstd"]) / _MAX_MAGNITUDE, 0), 1)
            drawn.append((list(OPERATIONS)[index], strength if rng.random() < 0.5 else -strength))
    return drawn


def apply_operations(clips: Tensor, drawn: Sequence[Drawn]) -> Tensor:
    """Each clip goes through its own operations."""
    if not (rounds := list(_rounds(drawn, clips.shape[-1]))):
        return clips
    latest = list(clips.contiguous())
    uploaded = upload_together([each.parameters for each in rounds], clips.device)
    for (kernel, rows, _), parameters in zip(rounds, uploaded, strict=True):
        chosen = torch.stack([latest[row] for row in rows]) if len(rows) > 1 else latest[rows[0]][None]
        for row, clip in zip(rows, kernel(chosen, parameters), strict=True):
            latest[row] = clip
    return torch.stack(latest)


class _Round(NamedTuple):
    """A round is one call of a kernel, on these rows of the batch."""

    kernel: Kernel
    rows: list[int]
    parameters: NDArray[Any]


def _rounds(drawn: Sequence[Drawn], side: int) -> Iterator[_Round]:
    queues = {row: deque((OPERATIONS[name], strength) for name, strength in own) for row, own in enumerate(drawn)}
    while queues := {row: queue for row, queue in queues.items() if queue}:
        kernel = _next_kernel([[operation.kernel for operation, _ in queue] for queue in queues.values()])
        due = {row: queue.popleft() for row, queue in queues.items() if queue[0][0].kernel is kernel}
        parameters = [operation.parameters(strength, side) for operation, strength in due.values()]
        yield _Round(kernel, list(due), np.stack(parameters))


def _next_kernel(queues: Sequence[Sequence[Kernel]]) -> Kernel:
    """Choose a kernel that will not be needed again, or else one that moves the longest queues on most cheaply."""
    needed_again = {kernel for queue in queues for kernel in queue[1:]}
    urgency: Counter[Kernel] = Counter()
    for queue in queues:
        urgency[queue[0]] += len(queue) ** 2
    return min(urgency, key=lambda kernel: (kernel in needed_again, _COSTS[kernel] / urgency[kernel]))
