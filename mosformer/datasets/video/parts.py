"""An operation that was recorded in several files. Time runs on from the end of each into the next."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.limits import MAX_SECONDS
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.decoding import decode_video, open_video, too_long
from mosformer.datasets.video.filters import ROUNDING_SLACK_SECONDS
from mosformer.datasets.video.header import Colouring
from mosformer.datasets.video.playback import Playback, measure_shown_seconds
from mosformer.datasets.video.program import VideoFile
from mosformer.datasets.video.transport import group_by_stream, times_of_joins
from mosformer.errors import InputError
from mosformer.formats.stores import Pixels

_LOST_IN_ROUNDING_SECONDS = 0.002
_NTSC = 1.001


class TimedPart(NamedTuple):
    file: SourceFile
    playback: Playback
    start: float  # on the operation's clock, in seconds
    end: float
    continues: bool = False  # whether it is a further piece of the stream in the part before it

    @property
    def url(self) -> str:
        """The name by which ffmpeg opens it, unless it is in an archive."""
        first, *further = (str(file.path) for file in self.file.parts or [self.file])
        return VideoFile(first, further_paths=tuple(further)).url


def time_parts(footage: SourceFile) -> list[TimedPart]:
    """By the timestamps of their frames, since a stated length is rounded or is the sound's. A lone video is one."""
    for first, second in pairwise(footage.parts):
        if PurePosixPath(str(first)).with_suffix("") == PurePosixPath(str(second)).with_suffix(""):
            raise InputError(f"{footage}: {first.name} and {second.name} would be the same part twice; remove one")
    timed, start = [], 0.0
    for pieces in group_by_stream(footage.parts or [footage]):
        with open_video(_as_one(pieces)) as (file, playback):
            end = start + _in_whole_frames(measure_shown_seconds(file, playback), playback.stream.fps)
        if end <= start:
            raise InputError(f"{pieces[0]}: has no frames")
        joins = [min(start + seconds, end) for seconds in times_of_joins(pieces)]
        for piece, times in zip(pieces, pairwise([start, *joins, end]), strict=True):
            timed.append(TimedPart(piece, playback, *times, continues=piece != pieces[0]))
        start = end
    if start > MAX_SECONDS:
        raise too_long(footage)
    return timed


def as_streams(parts: Sequence[TimedPart]) -> list[TimedPart]:
    """Return what ffmpeg can decode by itself: the parts, with the pieces of each split stream merged into one."""
    streams: list[TimedPart] = []
    for part in parts:
        if part.continues:
            before = streams.pop()
            part = before._replace(file=_as_one([*(before.file.parts or [before.file]), part.file]), end=part.end)
        streams.append(part)
    return streams


def _as_one(pieces: Sequence[SourceFile]) -> SourceFile:
    return replace(pieces[0], parts=tuple(pieces)) if len(pieces) > 1 else pieces[0]


def _in_whole_frames(seconds: float, stated_fps: float) -> float:
    """Some containers round to milliseconds, which would add up over many parts."""
    if stated_fps < 1:
        return seconds
    fps = min(round(stated_fps), round(stated_fps * _NTSC) / _NTSC, key=lambda rate: abs(rate - stated_fps))
    exact = round(seconds * fps) / fps
    return exact if abs(exact - seconds) < _LOST_IN_ROUNDING_SECONDS else seconds


def decode_parts(parts: Sequence[TimedPart], settings: FrameSettings, threads: int = 0) -> Iterator[Pixels]:
    """Each second of the operation, from the part that it falls in."""
    for part in as_streams(parts):
        first, stop = (math.ceil(time - settings.offset - ROUNDING_SLACK_SECONDS) for time in (part.start, part.end))
        if first == stop:
            continue
        offset, left = first + settings.offset - part.start, stop - first
        with decode_video(part.file, settings.model_copy(update={"offset": offset}), threads) as decoding:
            for picture in decoding.pictures:  # to its end, where any damage is raised
                if left:
                    left -= 1
                    yield picture
        yield from [picture] * left  # its last frame stays on screen until the next part begins


def colouring_of(parts: Sequence[TimedPart]) -> Colouring:
    return Colouring._make(map(any, zip(*(part.playback.stream.colouring for part in parts), strict=True)))


def describe_order(footage: SourceFile) -> str:
    order = ", ".join(part.name for part in footage.parts)
    left_out = "".join(f"; {copy} is left out, since it is a copy of {part}" for copy, part in footage.copies)
    return f"{footage}: its parts are joined in this order: {order}{left_out}"
