"""From a camera's picture to the square frame that the model sees: one eye of a stereo pair, without its margin."""

import logging
import statistics
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import cv2
import numpy as np
from numpy.typing import NDArray

from mosformer.config.dataset import Eye, FrameSettings
from mosformer.formats.stores import Pixels

log = logging.getLogger(__name__)

cv2.setNumThreads(0)  # the pictures are small, and its idle threads spin on the cores that ffmpeg needs

# Surgformer's margin cut.
WORKING_HEIGHT = 300
BLACK_LEVEL = 15
MEDIAN_SIZE = 19
IGNORED_COLUMNS = 10

# A stereo recording shows the picture of each eye in one half of the frame.
LOOKS = 5  # at a video's pictures, before it is judged
SECONDS_BETWEEN_LOOKS = 20
_HEIGHT, _WIDTH = 64, 160  # at which the halves are compared
_LARGEST_DISPARITY, _BORDER_ROWS = 0.1, 4  # the first as a share of an eye's width
_LEAST_DETAIL = 1.0  # in grey levels
_LEAST_LIKENESS = 0.35  # real operations in mono stay below 0.2
# Where the second eye's picture begins, by the first eye.
_SECOND_EYE: dict[Eye, tuple[int, int]] = {"left": (0, _WIDTH // 2), "top": (_HEIGHT // 2, 0)}


def prepare_frame(frame: Pixels, settings: FrameSettings) -> Pixels:
    frame = take_eye(frame, settings.eye)
    return _resize(cut_margin(frame) if settings.cut_margin else frame, settings.size, settings.size)


def _resize(frame: Pixels, width: int, height: int) -> Pixels:
    return np.asarray(cv2.resize(frame, (width, height), interpolation=cv2.INTER_LINEAR), np.uint8)


def cut_margin(frame: Pixels) -> Pixels:
    """Return the part of the frame that is not the endoscope's black margin, at the working height."""
    height, width = frame.shape[:2]
    frame = _resize(frame, max(1, width * WORKING_HEIGHT // height), WORKING_HEIGHT)
    _, bright = cv2.threshold(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), BLACK_LEVEL, 255, cv2.THRESH_BINARY)
    # The median of a black and white picture is a majority vote, which a box filter counts much faster.
    lit = cv2.blur(bright, (MEDIAN_SIZE, MEDIAN_SIZE), borderType=cv2.BORDER_REPLICATE) > 127
    lit[:, :IGNORED_COLUMNS] = lit[:, -IGNORED_COLUMNS:] = False
    rows, columns = np.flatnonzero(lit.any(axis=1)), np.flatnonzero(lit.any(axis=0))
    if not len(rows):
        return frame
    return frame[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def take_eye(picture: Pixels, eye: Eye | None) -> Pixels:
    height, width = picture.shape[:2]
    halves = {
        "left": np.s_[:, : (width + 1) // 2],
        "right": np.s_[:, width // 2 :],
        "top": np.s_[: (height + 1) // 2, :],
        "bottom": np.s_[height // 2 :, :],
    }
    return picture[halves[eye]] if eye else picture


def watch_for_stereo(pictures: Iterable[Pixels], eye: Eye | None, origin: object) -> Iterator[Pixels]:
    """Pass a video's pictures on, with a warning if `eye` does not suit them."""
    remaining, looks = iter(pictures), []
    for picture in remaining:
        looks += [picture] if _has_detail(picture) else []
        yield picture
        if len(looks) == LOOKS:
            break
        yield from islice(remaining, SECONDS_BETWEEN_LOOKS - 1)
    warn_of_stereo(looks, eye, origin)
    yield from remaining


def warn_of_stereo(pictures: Iterable[Pixels], eye: Eye | None, origin: object) -> None:
    """Warn if `eye` does not suit the first of these pictures that show anything."""
    if (looks := list(islice(filter(_has_detail, pictures), LOOKS))) and (advice := advice_on_eye(looks, eye)):
        log.warning("%s: %s", origin, advice)


def advice_on_eye(pictures: Sequence[Pixels], eye: Eye | None) -> str:
    """Return what is wrong with taking `eye` from these pictures of one video, if anything."""
    details = list(map(_detail, pictures))
    likeness = {first: statistics.median(_likeness(each, *at) for each in details) for first, at in _SECOND_EYE.items()}
    first = max(likeness, key=likeness.__getitem__)
    is_stereo = likeness[first] > _LEAST_LIKENESS
    if is_stereo and eye not in (("left", "right") if first == "left" else ("top", "bottom")):
        return (
            f"looks like a stereo recording, with the same scene in both halves. To take one of them, set "
            f"`eye: {first}` for its dataset, or pass `--eye {first}` to `predict` or `extract`"
        )
    if eye and not is_stereo:
        return f"does not look like a stereo recording, but only its {eye} half is used. `--eye both` takes all of it"
    return ""


def _has_detail(picture: Pixels) -> bool:
    return bool(_detail(picture).std() >= _LEAST_DETAIL)


def _detail(picture: Pixels) -> NDArray[np.float32]:
    """Return the differences from row to row, which a shift to the side changes least."""
    grey = cv2.cvtColor(cv2.resize(picture, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY)
    smooth = np.asarray(cv2.blur(grey.astype(np.float32), (3, 1)), np.float32)
    return np.diff(smooth, axis=0, prepend=smooth[:1])


def _likeness(detail: NDArray[np.float32], row: int, column: int) -> float:
    """Return how much better the first half matches the one at this place than the one halfway there.

    Bars and stripes match both, and so do not count.
    """
    height, width = _HEIGHT - row, _WIDTH - column
    shift = round(_LARGEST_DISPARITY * width)
    first = detail[_BORDER_ROWS : height - _BORDER_ROWS, shift : width - shift]
    if first.std() < _LEAST_DETAIL:
        return 0.0

    def match(top: int, left: int) -> float:
        area = detail[top + _BORDER_ROWS - 1 : top + height - _BORDER_ROWS + 1, left : left + width]
        return float(cv2.matchTemplate(area, first, cv2.TM_CCOEFF_NORMED).max())

    return match(row, column) - match(row // 2, column // 2)
