"""`prepare_frame` in operations that ONNX has, so that an exported model takes a camera's frames of any size.

The integer arithmetic is OpenCV's, and gives the same pixels. No shape depends on what a frame shows.
"""

import torch
from torch import Tensor
from torch.nn import functional

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.video.frames import BLACK_LEVEL, IGNORED_COLUMNS, MEDIAN_SIZE, WORKING_HEIGHT

_WHOLE_WEIGHT = 2**11  # in resizing
_GREY_WEIGHTS, _WHOLE_GREY = (9798, 19235, 3735), 2**15

Span = tuple[Tensor, Tensor]  # the first of some rows or columns, and their number


def prepare_in_graph(frame: Tensor, settings: FrameSettings) -> Tensor:
    """Turn uint8 H×W×3 into size×size×3. As in `Recognizer`, a frame that has that size already stays as it is."""
    pixels, (height, width, _), size, eye = frame.int(), frame.shape, settings.size, settings.eye
    is_prepared = (_number(height) == size) & (_number(width) == size)
    corner = pixels.index_select(0, torch.arange(size) * is_prepared).index_select(1, torch.arange(size) * is_prepared)

    eye_height = (height + 1) // 2 if eye in ("top", "bottom") else height
    eye_width = (width + 1) // 2 if eye in ("left", "right") else width
    rows = _number(height // 2 if eye == "bottom" else 0), _number(eye_height)
    columns = _number(width // 2 if eye == "right" else 0), _number(eye_width)
    if settings.cut_margin:
        working_width = max(eye_width * WORKING_HEIGHT // eye_height, 1)
        pixels = _resize(pixels, rows, columns, WORKING_HEIGHT, working_width)
        rows, columns = _inside_margin(pixels)
    return torch.where(is_prepared, corner, _resize(pixels, rows, columns, size, size)).to(torch.uint8)


def _number(value: int) -> Tensor:
    """Make a tensor of a size, which in a trace is a symbol."""
    return torch.scalar_tensor(value, dtype=torch.long)


def _resize(pixels: Tensor, rows: Span, columns: Span, height: int, width: int) -> Tensor:
    """Scale a part of a picture bilinearly: first across, and then down."""
    (left, of_left), (right, of_right) = _neighbours(columns, width)
    terms = []
    for row, of_row in _neighbours(rows, height):
        lines = pixels.index_select(0, row)
        across = lines.index_select(1, left) * of_left[:, None] + lines.index_select(1, right) * of_right[:, None]
        terms.append(across // 2**4 * of_row[:, None, None] // 2**16)
    return (terms[0] + terms[1] + 2) // 4


def _neighbours(span: Span, count: int) -> list[tuple[Tensor, Tensor]]:
    """Return the place and weight of the old pixel before each of `count` new ones, and then of the one after."""
    first, length = span
    centres = ((2 * torch.arange(count) + 1) * length - count).float() / _number(2 * count).float()
    before = centres.floor()
    share = centres - before
    return [
        (first + place.long().clamp(min=0).minimum(length - 1), (weight * _WHOLE_WEIGHT).round().int())
        for place, weight in [(before, 1 - share), (before + 1, share)]
    ]


def _inside_margin(pixels: Tensor) -> tuple[Span, Span]:
    """Find the rows and columns that `cut_margin` keeps."""
    grey = pixels.float() @ torch.tensor(_GREY_WEIGHTS).float() + _WHOLE_GREY // 2  # exact, being below 2**24
    bright = (grey >= (BLACK_LEVEL + 1) * _WHOLE_GREY).float()[None, None]
    share = functional.pad(bright, [MEDIAN_SIZE // 2] * 4, mode="replicate")
    for window in [(MEDIAN_SIZE, 1), (1, MEDIAN_SIZE)]:
        share = functional.avg_pool2d(share, window, stride=1)
    columns = torch.arange(width := pixels.shape[1])
    lit = (share[0, 0] > 0.5) & (columns >= IGNORED_COLUMNS) & (columns < width - IGNORED_COLUMNS)
    return _from_first_to_last(lit.int().amax(dim=1)), _from_first_to_last(lit.int().amax(dim=0))


def _from_first_to_last(lit: Tensor) -> Span:
    """Span the ones among zeros. If there are none, span everything, since `argmax` takes the first of equals."""
    first = lit.argmax(dim=0)
    return first, lit.shape[0] - lit.flip(0).argmax(dim=0) - first
