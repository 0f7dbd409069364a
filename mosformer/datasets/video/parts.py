"""An operation that was recorded in several files. Time runs on from the end of each into the next.

A recorder may also split one transport stream into files at any byte. Such pieces can only be decoded together.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

import av

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.decoding import ROUNDING_SLACK_SECONDS, decode_video, too_long
from mosformer.datasets.video.playback import Playback, measure_shown_seconds, open_video
from mosformer.datasets.video.program import VideoFile
from mosformer.datasets.video.truncation import breaks_off
from mosformer.errors import InputError
from mosformer.formats.phases import MAX_SECONDS
from mosformer.formats.stores import Pixels

_LOST_IN_ROUNDING_SECONDS = 0.002
_NTSC = 1.001
_CLOCK_SLACK_SECONDS = 1


class TimedPart(NamedTuple):
    file: SourceFile
    playback: Playback
    start: float  # on the operation's clock, in seconds
    end: float
    continues: bool = False  # whether it is a further piece of the stream in the part before it

    @property
    def url(self) -> str:
        """This is the name by which ffmpeg opens it, unless it is in an archive."""
        first, *further = (str(file.path) for file in self.file.parts or [self.file])
        return VideoFile(first, further_paths=tuple(further)).url


def time_parts(footage: SourceFile) -> list[TimedPart]:
    """Time the parts by their frames, since a stated length is rounded or is the sound's. A lone video is one part."""
    for first, second in pairwise(footage.parts):
        if PurePosixPath(str(first)).with_suffix("") == PurePosixPath(str(second)).with_suffix(""):
            raise InputError(f"{footage}: {first.name} and {second.name} would be the same part twice; remove one")
    timed, start = [], 0.0
    for pieces in _group_by_stream(footage.parts or [footage]):
        with open_video(_as_one(pieces)) as (file, playback):
            end = start + _in_whole_frames(measure_shown_seconds(file, playback), playback.stream.fps)
        if end <= start:
            raise InputError(f"{pieces[0]}: has no frames")
        joins = [min(start + seconds, end) for seconds in _times_of_joins(pieces)]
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
    """Give each second of the operation, from the part that it falls in."""
    for part in as_streams(parts):
        if not (seconds := seconds_of(part.start, part.end, settings)):
            continue
        offset, left = seconds.start + settings.offset - part.start, len(seconds)
        with decode_video(part.file, settings.model_copy(update={"offset": offset}), threads) as decoding:
            for picture in decoding.pictures:  # to its end, where any damage is raised
                if left:
                    left -= 1
                    yield picture
        yield from [picture] * left  # its last frame stays on screen until the next part begins


def seconds_of(start: float, end: float, settings: FrameSettings) -> range:
    """Return the seconds whose frames fall between these times."""
    return range(*(math.ceil(time - settings.offset - ROUNDING_SLACK_SECONDS) for time in (start, end)))


def describe_order(footage: SourceFile) -> str:
    order = ", ".join(part.name for part in footage.parts)
    left_out = "".join(f"; {copy} is left out, since it is a copy of {part}" for copy, part in footage.copies)
    return f"{footage}: its parts are joined in this order: {order}{left_out}"


def cut_parts(recording: SourceFile) -> list[SourceFile]:
    """Return the transport streams of a recording that break off within a frame, and that no next part continues."""
    files = [] if recording.images else recording.parts or [recording]
    return [pieces[-1] for pieces in _group_by_stream(files) if breaks_off(pieces[-1])]


def has_split_stream(recording: SourceFile) -> bool:
    return len(_group_by_stream(recording.parts)) < len(recording.parts)


def _group_by_stream(files: Sequence[SourceFile]) -> list[list[SourceFile]]:
    """Group a recording's files. Those of one group are the pieces of one stream."""
    groups = [[file] for file in files[:1]]
    for file in files[1:]:
        if _continues(groups[-1][-1], file):
            groups[-1].append(file)
        else:
            groups.append([file])
    return groups


def _times_of_joins(pieces: Sequence[SourceFile]) -> list[float]:
    """Return the seconds into their stream at which the pieces after the first begin."""
    starts = [piece.start for piece in map(_read_piece, pieces) if piece] if len(pieces) > 1 else []
    return [start - starts[0] for start in starts[1:]]


class _Piece(NamedTuple):
    """This is the video stream of one file, with its first and last time on the recorder's clock."""

    stream: tuple[int, str | None]
    start: float
    end: float
    begins_with_key_frame: bool


def _read_piece(file: SourceFile) -> _Piece | None:
    """Return None for a file of another kind, or one that cannot be made out."""
    with (
        suppress(av.FFmpegError),
        file.open() as content,
        av.open(content, "r", metadata_errors="replace") as container,
    ):
        if container.format.name in ("mpegts", "mpeg") and container.streams.video:
            video = container.streams.video[0]
            if video.start_time is not None and video.time_base:
                start, end = video.start_time, video.start_time + (video.duration or 0)
                times = float(start * video.time_base), float(end * video.time_base)
                return _Piece((video.id, video.name), *times, next(container.demux(video)).is_keyframe)
    return None


def _continues(earlier: SourceFile, later: SourceFile) -> bool:
    if not (before := _read_piece(earlier)) or not (after := _read_piece(later)) or before.stream != after.stream:
        return False
    clock_runs_on = before.start < after.start and abs(after.start - before.end) < _CLOCK_SLACK_SECONDS
    return clock_runs_on and (not after.begins_with_key_frame or breaks_off(earlier))
