"""From a camera's picture to the square one that is stored, and that the model sees."""

import cv2
import numpy as np

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.video.stereo import take_eye
from mosformer.formats.stores import Pixels

cv2.setNumThreads(0)  # the pictures are small, and its idle threads spin on the cores that ffmpeg needs

# Surgformer's margin cut.
_WORKING_HEIGHT = 300
_BLACK_LEVEL = 15
_MEDIAN_SIZE = 19
_IGNORED_COLUMNS = 10


def cut_margin(frame: Pixels) -> Pixels:
    """The part of the frame that is not the endoscope's black margin, at the working height."""
    height, width = frame.shape[:2]
    frame = _resize(frame, max(1, width * _WORKING_HEIGHT // height), _WORKING_HEIGHT)
    _, bright = cv2.threshold(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), _BLACK_LEVEL, 255, cv2.THRESH_BINARY)
    # The median of a black and white picture is a majority vote, which a box filter counts much faster.
    lit = cv2.blur(bright, (_MEDIAN_SIZE, _MEDIAN_SIZE), borderType=cv2.BORDER_REPLICATE) > 127
    lit[:, :_IGNORED_COLUMNS] = lit[:, -_IGNORED_COLUMNS:] = False
    rows, columns = np.flatnonzero(lit.any(axis=1)), np.flatnonzero(lit.any(axis=0))
    if not len(rows):
        return frame
    return frame[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def prepare_frame(frame: Pixels, settings: FrameSettings) -> Pixels:
    frame = take_eye(frame, settings.eye)
    return _resize(cut_margin(frame) if settings.cut_margin else frame, settings.size, settings.size)


def _resize(frame: Pixels, width: int, height: int) -> Pixels:
    return np.asarray(cv2.resize(frame, (width, height), interpolation=cv2.INTER_LINEAR), np.uint8)
