"""How a player shows a file: which of its streams, on what clock, and which way up."""

import math
import re
import struct
from fractions import Fraction
from typing import NamedTuple

from mosformer.datasets.video.faults import unreadable
from mosformer.datasets.video.header import Header, Stream, parse_header
from mosformer.datasets.video.program import VideoFile

# Time counts from the first frame, unless that comes well after the sound begins: a player counts from there.
LATE_START_SECONDS = 0.5
# A jump of a transport stream's clock up to this long is a gap, even if the file as a whole seems shorter.
_PLAUSIBLE_GAP_SECONDS = 600
# These say only when a frame is decoded. With B-frames, ffmpeg then stamps every picture a frame or two late, which
# at a low frame rate looks like a late start.
_CONTAINERS_WITHOUT_DISPLAY_TIMES = ("avi", "asf")
_LOW_FPS = 10
_READ_FAR = "-analyzeduration 600M -probesize 200M"
# The filters with which ffmpeg applies a display matrix, by the signs of the four numbers that turn and mirror.
_TURNS: dict[tuple[int, ...], tuple[str, ...]] = {
    (1, 0, 0, 1): (),
    (0, 1, -1, 0): ("transpose=clock",),
    (0, -1, 1, 0): ("transpose=cclock",),
    (0, 1, 1, 0): ("transpose=cclock_flip",),
    (0, -1, -1, 0): ("transpose=clock_flip",),
    (-1, 0, 0, -1): ("hflip", "vflip"),
    (-1, 0, 0, 1): ("hflip",),
    (1, 0, 0, -1): ("vflip",),
}


class Playback(NamedTuple):
    """The defaults are those of an ordinary video."""

    header: Header = Header()
    stream: Stream = Stream()
    first_frame_at: float | None = None  # in seconds on the player's clock; None where ffmpeg's own clock is that one
    turns: tuple[str, ...] | None = ()  # the filters that set it upright; None if only ffmpeg can, as at an odd angle
    longest_gap: float = _PLAUSIBLE_GAP_SECONDS  # a longer jump of the clock is a fault of that clock, and is closed

    @property
    def clock_options(self) -> str:
        return f"-dts_delta_threshold {self.longest_gap:.0f}"


def plan_playback(file: VideoFile, origin: object, messages: str) -> Playback:
    """From the messages with which ffmpeg opened the file. For an ordinary video, they say all there is to know."""
    header = parse_header(messages)
    if not all(stream.width for stream in header.videos):  # the picture may begin long after the sound
        header = parse_header(file.run(_READ_FAR).messages)
    if not header.videos:
        raise unreadable(origin, header, messages)
    stream = _choose_stream(file, header)
    return Playback(
        header=header,
        stream=stream,
        first_frame_at=_first_frame_at(file, header, stream),
        turns=_turns(file, stream) if stream.is_turned else (),
        longest_gap=max(header.seconds if header.is_broadcast else 0, _PLAUSIBLE_GAP_SECONDS),
    )


def measure_seconds(file: VideoFile, playback: Playback) -> float:
    """The length that the frames' own timestamps give, whatever the header says. All is read, but nothing decoded."""
    return _span(file, playback)[1]


def measure_shown_seconds(file: VideoFile, playback: Playback) -> float:
    """The same on the clock of decoding, which does not count a short wait for the first frame."""
    start, end = _span(file, playback)
    return end - start if 0 < start < LATE_START_SECONDS else end


def _span(file: VideoFile, playback: Playback) -> tuple[float, float]:
    packets = _packets(file, playback.stream, playback.clock_options)
    if not packets:
        return 0.0, 0.0
    # Durations go by the order of decoding, so beside a gap only that of the last packet says how long a frame stays.
    start, end = min(packet.start for packet in packets), max(packet.start for packet in packets) + packets[-1].duration
    if playback.first_frame_at is None:
        return start, end
    first_shown = next((packet.start for packet in packets if packet.is_key), start)
    return playback.first_frame_at, end - first_shown + playback.first_frame_at


def _choose_stream(file: VideoFile, header: Header) -> Stream:
    """The default one, or else the first. A thumbnail may be kept as a stream of one picture."""
    streams = sorted(header.videos, key=lambda stream: not stream.is_default)
    if len(streams) == 1:
        return streams[0]
    moving = (stream for stream in streams if len(_packets(file, stream, output_options="-frames:v 2")) > 1)
    return next(moving, streams[0])


def _first_frame_at(file: VideoFile, header: Header, stream: Stream) -> float | None:
    if header.is_broadcast and "Audio" in header.kinds:
        # Here ffmpeg counts from the start of the streams that it decodes, and so forgets the sound.
        shown = file.run("-copyts", f"-map {stream.specifier} -vf settb=AVTB,showinfo -frames:v 1 -f null -").messages
        first = re.search(r"\] n: *0 pts: *(-?\d+)", shown)
        delay = int(first[1]) / 1e6 - header.start if first else 0.0
        return delay if delay >= LATE_START_SECONDS else None
    if header.container in _CONTAINERS_WITHOUT_DISPLAY_TIMES and stream.fps < _LOW_FPS:
        packets = _packets(file, stream, output_options="-frames:v 1")
        return packets[0].start if packets and packets[0].start >= LATE_START_SECONDS else 0.0
    return None


def _turns(file: VideoFile, stream: Stream) -> tuple[str, ...] | None:
    """The header gives an angle but no mirroring, so the matrix is read from a copy of the first frame."""
    copy = file.run("", f"-map {stream.specifier} -c copy -frames:v 1 -movflags empty_moov -f mp4 -").output
    if (box := copy.find(b"tkhd")) < 0:
        return None
    is_long = copy[box + 4] == 1  # its version, which sets the width of the times before the matrix
    a, b, _, c, d = struct.unpack_from(">5i", copy, box + (56 if is_long else 44))
    if (degrees := round(math.degrees(math.atan2(b / (math.hypot(b, d) or 1), a / (math.hypot(a, c) or 1))))) % 90:
        return (f"rotate={degrees % 360}*PI/180",) if degrees != 1 else ()
    slack = max(map(abs, (a, b, c, d))) / 2
    return _TURNS.get(tuple((each > slack) - (each < -slack) for each in (a, b, c, d)))


class _Packet(NamedTuple):
    start: float
    duration: float
    is_key: bool


def _packets(file: VideoFile, stream: Stream, input_options: str = "", output_options: str = "") -> list[_Packet]:
    as_listing = f"-map {stream.specifier} -c copy -copyinkf {output_options} -f framecrc -"
    listing = file.run(input_options, as_listing).output
    time_base = re.search(rb"^#tb 0: (\d+/\d+)", listing, re.MULTILINE)
    if not time_base:
        return []
    tick = float(Fraction(time_base[1].decode()))
    packets = []
    for row in re.finditer(rb"^0, *(-?\d+), *(-?\d+), *(\d+),(.*)", listing, re.MULTILINE):
        decoded_at, shown_at, duration = map(int, row.groups()[:3])
        start = max(decoded_at, shown_at)  # a missing timestamp is the lowest number there is
        packets.append(_Packet(start * tick, duration * tick, is_key=b"F=0x0" not in row[4]))
    return packets
