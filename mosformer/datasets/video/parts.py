"""An operation that was recorded in several files. Time runs on from the end of each into the next."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.limits import MAX_SECONDS
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.decoding import decode_video, open_video, too_long
from mosformer.datasets.video.filters import ROUNDING_SLACK_SECONDS
from mosformer.datasets.video.playback import Playback, measure_shown_seconds
from mosformer.errors import InputError
from mosformer.formats.stores import Pixels

_LOST_IN_ROUNDING_SECONDS = 0.002
_NTSC = 1.001


class TimedPart(NamedTuple):
    file: SourceFile
    playback: Playback
    start: float  # on the operation's clock, in seconds
    end: float


def time_parts(footage: SourceFile) -> list[TimedPart]:
    """By the timestamps of their frames, since a stated length is rounded or is the sound's. A lone video is one."""
    for first, second in pairwise(footage.parts):
        if PurePosixPath(str(first)).with_suffix("") == PurePosixPath(str(second)).with_suffix(""):
            raise InputError(f"{footage}: {first.name} and {second.name} would be the same part twice; remove one")
    timed, start = [], 0.0
    for part in footage.parts or [footage]:
        with open_video(part) as (file, playback):
            end = start + _in_whole_frames(measure_shown_seconds(file, playback), playback.stream.fps)
        if end <= start:
            raise InputError(f"{part}: has no frames")
        timed.append(TimedPart(part, playback, start, end))
        start = end
    if start > MAX_SECONDS:
        raise too_long(footage)
    return timed


def _in_whole_frames(seconds: float, stated_fps: float) -> float:
    """Some containers round to milliseconds, which would add up over many parts."""
    if stated_fps < 1:
        return seconds
    fps = min(round(stated_fps), round(stated_fps * _NTSC) / _NTSC, key=lambda rate: abs(rate - stated_fps))
    exact = round(seconds * fps) / fps
    return exact if abs(exact - seconds) < _LOST_IN_ROUNDING_SECONDS else seconds


def decode_parts(parts: Sequence[TimedPart], settings: FrameSettings, threads: int = 0) -> Iterator[Pixels]:
    """Each second of the operation, from the part that it falls in."""
    for part in parts:
        first, stop = (math.ceil(time - settings.offset - ROUNDING_SLACK_SECONDS) for time in (part.start, part.end))
        if first == stop:
            continue
        offset, left = first + settings.offset - part.start, stop - first
        with decode_video(part.file, offset, settings.untagged_hd_colour, threads) as decoding:
            for picture in decoding.pictures:  # to its end, where any damage is raised
                if left:
                    left -= 1
                    yield picture
        yield from [picture] * left  # its last frame stays on screen until the next part begins


def describe_order(footage: SourceFile) -> str:
    order = ", ".join(part.name for part in footage.parts)
    left_out = "".join(f"; {copy} is left out, since it is a copy of {part}" for copy, part in footage.copies)
    return f"{footage}: its parts are joined in this order: {order}{left_out}"
