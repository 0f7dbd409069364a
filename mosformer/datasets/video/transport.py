"""Transport streams (.ts, .mts), which state no length, and which a recorder may split into files at any byte."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import av

from mosformer.datasets.source_files import SourceFile

_PACKET_BYTES, _SYNC_BYTE = 188, 0x47
# The distances between packets, each with the bytes from a packet's start to the end of a whole file.
_SPACINGS = {188: 188, 192: 188, 204: 204}
_SYNC_WINDOW_BYTES, _TAIL_BYTES = 2**12, 2**23
_UNIT_START, _UNIT_HEADER_BYTES = b"\x00\x00\x01", 6
_DECODERS_THAT_SHOW_A_CUT = ("h264", "mpeg2video", "mpeg4")
_REORDERED_FRAMES = 16
_CLOCK_SLACK_SECONDS = 1


def cut_parts(recording: SourceFile) -> list[SourceFile]:
    """Return the transport streams of a recording that break off within a frame, and that no next part continues."""
    files = [] if recording.images else recording.parts or [recording]
    return [pieces[-1] for pieces in group_by_stream(files) if _breaks_off(pieces[-1])]


def has_split_stream(recording: SourceFile) -> bool:
    return len(group_by_stream(recording.parts)) < len(recording.parts)


def group_by_stream(files: Sequence[SourceFile]) -> list[list[SourceFile]]:
    """Group a recording's files. Those of one group are pieces of one stream, which can only be decoded together."""
    groups = [[file] for file in files[:1]]
    for file in files[1:]:
        if _continues(groups[-1][-1], file):
            groups[-1].append(file)
        else:
            groups.append([file])
    return groups


def times_of_joins(pieces: Sequence[SourceFile]) -> list[float]:
    """Return the seconds into their stream at which the pieces after the first begin."""
    starts = [piece.start for piece in map(_read_piece, pieces) if piece] if len(pieces) > 1 else []
    return [start - starts[0] for start in starts[1:]]


class _Piece(NamedTuple):
    """The video stream of one file, with its first and last time on the recorder's clock."""

    stream: tuple[int, str]
    start: float
    end: float
    begins_with_key_frame: bool


def _read_piece(file: SourceFile) -> _Piece | None:
    """Return None for a file of another kind, or one that cannot be made out."""
    with suppress(av.FFmpegError), file.open() as content, av.open(content, metadata_errors="replace") as container:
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
    return clock_runs_on and (not after.begins_with_key_frame or _breaks_off(earlier))


def _breaks_off(file: SourceFile) -> bool:
    with file.open() as content:
        if not _find_packets(content.read(_SYNC_WINDOW_BYTES)):
            return False
        content.seek(max(file.extent - _TAIL_BYTES, 0))
        tail = content.read()
    window = tail[-_SYNC_WINDOW_BYTES:]
    if not (starts := _find_packets(window)) or len(window) - starts[-1] != _SPACINGS[starts.step]:
        return True
    packets = (
        tail[at : at + _PACKET_BYTES]
        for at in range((len(tail) - _SPACINGS[starts.step]) % starts.step, len(tail), starts.step)
    )
    units = _last_units(packets)
    if any(unit.found_bytes < unit.stated_bytes for unit in units):
        return True
    # A frame seldom states its length, but its last packet is padded, unless the frame happens to fill it.
    return any(not unit.stated_bytes and not unit.is_padded for unit in units) and not _last_frames_are_sound(tail)


def _find_packets(window: bytes) -> range | None:
    """Return where the packets in these bytes begin, or None if they are not from a transport stream."""
    candidates = (range(first, len(window), spacing) for spacing in _SPACINGS for first in range(spacing))
    return next((each for each in candidates if len(each) > 2 and all(window[at] == _SYNC_BYTE for at in each)), None)


@dataclass
class _Unit:
    """A frame, or a stretch of sound, which is spread over several packets."""

    stated_bytes: int  # 0 if it states none
    found_bytes: int = -_UNIT_HEADER_BYTES
    is_padded: bool = False


def _last_units(packets: Iterator[bytes]) -> list[_Unit]:
    """Return the last unit of each track."""
    units: dict[int, _Unit] = {}
    for packet in packets:
        track, begins_unit = int.from_bytes(packet[1:3]) & 0x1FFF, packet[1] & 0x40
        has_padding, has_payload = packet[3] & 0x20, packet[3] & 0x10
        payload = packet[5 + packet[4] :] if has_padding else packet[4:]
        if begins_unit and payload.startswith(_UNIT_START):
            units[track] = _Unit(int.from_bytes(payload[4:_UNIT_HEADER_BYTES]))
        if has_payload and track in units:
            units[track].found_bytes += len(payload)
            units[track].is_padded = bool(has_padding) or payload.endswith(bytes(4))
    return list(units.values())


def _last_frames_are_sound(tail: bytes) -> bool:
    with suppress(av.FFmpegError), av.open(io.BytesIO(tail), "r", "mpegts", metadata_errors="replace") as container:
        for video in container.streams.video[:1]:
            damage = []
            for packet in container.demux(video) if video.name in _DECODERS_THAT_SHOW_A_CUT else ():
                try:
                    damage += [frame.is_corrupt for frame in packet.decode()]
                except av.InvalidDataError:  # as every packet may be before the first key frame
                    damage.append(True)
            return bool(damage) and not any(damage[-_REORDERED_FRAMES:])
    return False
