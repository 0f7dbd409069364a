"""A video's phases, as labels and predictions both hold them."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Phases = NDArray[np.int64]  # one id a second
UNLABELLED = -1
GOES_ON = -2  # after labels whose last phase lasts until the video ends, as change points leave it
NOT_SURGERY = "Not surgery"  # a class of this name is learnt like a phase, but counts towards no duration
MAX_SECONDS = 24 * 3600  # that a video may last
QUIET_MISMATCH_SECONDS = 2  # by which labels and video may differ without a word


def lengths_fit(first: float, second: float, tolerance: float) -> bool:
    return abs(first - second) <= max(QUIET_MISMATCH_SECONDS, tolerance * max(first, second))


def find_segments(phases: Phases) -> list[tuple[int, int, int]]:
    """List the start, stop and phase of each labelled run of seconds."""
    starts = np.flatnonzero(np.diff(phases, prepend=UNLABELLED)).tolist()
    runs = pairwise([*starts, len(phases)])
    return [(start, stop, int(phases[start])) for start, stop in runs if phases[start] != UNLABELLED]


def is_open_ended(phases: Phases) -> bool:
    return phases.ndim == 1 and bool(len(phases)) and phases[-1] == GOES_ON


def ended_at(phases: Phases, seconds: int) -> Phases:
    """Draw an open end out to `seconds`. Other labels stay as they are."""
    if not is_open_ended(phases):
        return phases
    return np.pad(phases[:-1], (0, max(seconds - len(phases) + 1, 0)), mode="edge")
