"""Telling from a file's bytes that it was cut short. ffmpeg reads most such files to the cut, and exits with 0.

A container's stated size tells a truncated file from one whose stated duration is merely wrong. A transport stream
(.ts, .mts) states neither, but a cut seldom falls at the end of a frame.
"""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import av

from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.program import VideoFile

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_FLV_FILE_SIZE = b"\x00\x08filesize\x00"
_HEADER_BYTES = 2**16
_INDEX_BYTES = 2**20
_FARTHEST_SEEK = 2**43  # file systems refuse to go much further
_UNKNOWN_RIFF_SIZE = 2**32 - 1  # as it stays when the file is written to a pipe
_MATROSKA_SEGMENT, _MATROSKA_CLUSTER = 0x8538067, 0xF43B675

_PACKET_BYTES, _SYNC_BYTE = 188, 0x47
# The distances between packets, each with the bytes from a packet's start to the end of a whole file.
_SPACINGS = {188: 188, 192: 188, 204: 204}
_SYNC_WINDOW_BYTES, _TAIL_BYTES = 2**12, 2**23
_UNIT_START, _UNIT_HEADER_BYTES = b"\x00\x00\x01", 6
_DECODERS_THAT_SHOW_A_CUT = ("h264", "mpeg2video", "mpeg4")
REORDERED_FRAMES = 16


def lacks_bytes(path: str, container: str) -> bool:
    """Tell whether a file ends before the data that its container announces."""
    readers = {"avi": _avi_size, "asf": _asf_size, "flv": _flv_size, "matroska": _matroska_size, "mov": _mp4_size}
    if container not in readers:
        return False
    with Path(path).open("rb") as stream:
        stream.seek(0)  # a descriptor's path may share its place with the descriptor
        try:
            return readers[container](stream) > os.fstat(stream.fileno()).st_size
        except struct.error:
            return False  # what cannot be made out proves nothing


def _avi_size(stream: IO[bytes]) -> int:
    """A large file is a chain of RIFF chunks."""
    end = 0
    while stream.read(4) == b"RIFF":
        (size,) = struct.unpack("<I", stream.read(4))
        if size in (0, _UNKNOWN_RIFF_SIZE):
            break
        end = stream.tell() + size
        stream.seek(end + size % 2)
    return end


def _asf_size(stream: IO[bytes]) -> int:
    _, _, properties = stream.read(_HEADER_BYTES).partition(_ASF_FILE_PROPERTIES)
    size, flags = struct.unpack_from("<24xQ40xI", properties)
    is_broadcast = flags & 1
    return 0 if is_broadcast else int(size)


def _flv_size(stream: IO[bytes]) -> float:
    _, _, value = stream.read(_HEADER_BYTES).partition(_FLV_FILE_SIZE)
    return float(struct.unpack_from(">d", value)[0])


def _matroska_size(stream: IO[bytes]) -> int:
    """Find the end of its segment. A recording that was never closed states only the sizes of its clusters."""
    end = 0
    while (kind := _read_matroska_number(stream)) and (size := _read_matroska_number(stream)) is not None:
        if size < 0:  # What follows are the elements within it.
            continue
        stop = stream.tell() + size
        if kind == _MATROSKA_SEGMENT:
            return stop
        if kind == _MATROSKA_CLUSTER:
            end = stop
        stream.seek(min(stop, _FARTHEST_SEEK))
    return end


def _read_matroska_number(stream: IO[bytes]) -> int | None:
    """Read a number whose leading zeros count its further bytes. It is -1 for "unknown", and None if there is none."""
    if (first := stream.read(1)) in (b"", b"\x00"):
        return None
    length = 9 - first[0].bit_length()
    all_ones = 2 ** (7 * length) - 1
    number = int.from_bytes(first + stream.read(length - 1)) & all_ones
    return -1 if number == all_ones else number


def _mp4_size(stream: IO[bytes]) -> int:
    """Find the end of its frames and their index or, if it is in fragments, of the last that is listed."""
    end = 0
    while len(head := stream.read(8)) == 8:
        start = stream.tell() - 8
        size, kind = struct.unpack(">I4s", head)
        if size == 1:  # it takes 64 bits
            (size,) = struct.unpack(">Q", stream.read(8))
        if size < 8 or not kind.isalnum():  # it runs to the end of the file, or is no box
            break
        if kind in (b"mdat", b"moof", b"moov"):
            end = max(end, start + size)
        if kind == b"sidx":
            end = max(end, start + size + _indexed_bytes(stream.read(min(size, _INDEX_BYTES))))
        stream.seek(min(start + size, _FARTHEST_SEEK))
    return end


def _indexed_bytes(index: bytes) -> int:
    layout = struct.Struct(">20xQ2xH" if index.startswith(b"\x01") else ">16xI2xH")
    first_offset, count = layout.unpack_from(index)
    entries = struct.iter_unpack(">I8x", index[layout.size : layout.size + 12 * count])
    return int(first_offset + sum(entry % 2**31 for (entry,) in entries))  # the top bit is a flag


def has_cut_packet(file: VideoFile) -> bool:
    """Tell whether a packet is shorter than it says. This reads the whole file."""
    with suppress(av.FFmpegError), av.open(file.url, metadata_errors="replace") as container:
        return any(packet.is_corrupt for packet in container.demux())
    return True


def breaks_off(file: SourceFile) -> bool:
    """Tell whether a file is a transport stream that ends within a frame."""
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
    """This is a frame, or a stretch of sound, which is spread over several packets."""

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
            return bool(damage) and not any(damage[-REORDERED_FRAMES:])
    return False
