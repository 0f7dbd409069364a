"""How a player shows a file: which of its streams, on what clock, in what colours, and which way up.

PyAV reads the header. Times come from the ffmpeg that decodes the frames, since versions differ in how they stamp them.
"""

import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import NamedTuple

import av
from av.format import Flags
from av.stream import Disposition

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.program import VideoFile, on_disk
from mosformer.errors import InputError
from mosformer.formats.stores import Store

# Time counts from the first frame, unless that comes well after the sound begins: a player counts from there.
LATE_START_SECONDS = 0.5
# A jump of a transport stream's clock up to this long is a gap, even if the file as a whole seems shorter.
_PLAUSIBLE_GAP_SECONDS = 600
# These say only when a frame is decoded. With B-frames, ffmpeg then stamps every picture a frame or two late, which
# at a low frame rate looks like a late start.
CONTAINERS_WITHOUT_DISPLAY_TIMES = ("avi", "asf")
_LOW_FPS = 10
# These state no length: ffmpeg measures it from their first and last timestamps, and closes the jumps in between.
_BROADCAST_CONTAINERS = ("mpegts", "mpeg", "ogg", "dhav")
AS_STORED = "-c copy -copyinkf"  # every packet, also before the first key frame
_FIRST_PICTURE = "-enc_time_base 1:1000000 -frames:v 1"
_READ_FAR = {"analyzeduration": "600M", "probesize": "200M"}
# ITU-T H.273 numbers the colour matrices.
_UNTAGGED_MATRICES, _BT601_MATRICES = (2, 3), (5, 6)
_HD_WIDTH, _SD_HEIGHT = 1280, 576  # These bounds are mpv's.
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


class Colouring(NamedTuple):
    """These make a video's colours depend on how it is decoded. With neither, it is BT.601 to everyone."""

    is_untagged_hd: bool = False  # which players take for BT.709
    has_other_tag: bool = False  # than BT.601

    @classmethod
    def of_store(cls, store: Store) -> "Colouring":
        """What a store does not say of its video may be so."""
        return cls._make(store.details.get(name, True) for name in cls._fields)

    @classmethod
    def of_any(cls, parts: Iterable["Playback"]) -> "Colouring":
        return cls._make(map(any, zip(*(part.stream.colouring for part in parts), strict=True)))

    def differs(self, one: FrameSettings, other: FrameSettings) -> bool:
        """Return whether the video gets other colours with one of these settings than with the other."""
        if self.is_untagged_hd and one.untagged_hd_colour != other.untagged_hd_colour:
            return True
        return self.has_other_tag and one.ignores_colour_tag != other.ignores_colour_tag


class Stream(NamedTuple):
    """This is one of a file's video streams."""

    number: int = 0  # among them
    codec: str = ""
    pixel_format: str = ""
    fps: float = 0.0
    width: int = 0  # 0 if ffmpeg did not read as far as its first picture
    height: int = 0
    is_default: bool = False
    colouring: Colouring = Colouring()
    turns: tuple[str, ...] = ()  # the filters that set it upright

    @property
    def specifier(self) -> str:
        return f"0:V:{self.number}"  # capital V passes over cover pictures


class Header(NamedTuple):
    """This is what a file says of itself."""

    container: str = ""
    start: float = 0.0  # the time of its first picture or sound
    seconds: float = 0.0  # the length that it states, or 0
    videos: tuple[Stream, ...] = ()  # without cover pictures
    kinds: tuple[str, ...] = ()  # of all its streams: video, audio, subtitle or data

    @property
    def is_broadcast(self) -> bool:
        return self.container in _BROADCAST_CONTAINERS


class Playback(NamedTuple):
    """This is the stream that a player takes from a file, and the clock on which it shows it."""

    header: Header
    stream: Stream
    first_frame_at: float | None  # in seconds on the player's clock; None where ffmpeg's own clock is that one
    longest_gap: float  # a longer jump of the clock is a fault of that clock, and is closed

    @property
    def clock_options(self) -> str:
        return f"-dts_delta_threshold {self.longest_gap:.0f}"


@contextmanager
def open_video(video: SourceFile) -> Iterator[tuple[VideoFile, Playback]]:
    with on_disk(video) as file:
        yield file, plan_playback(file, video)


def plan_playback(file: VideoFile, origin: object) -> Playback:
    """Find out how to play a file. Errors call it `origin`."""
    try:
        header = _read_header(file, {})
        if not all(stream.width for stream in header.videos):  # The picture may begin long after the sound.
            header = _read_header(file, _READ_FAR)
    except (av.InvalidDataError, av.EOFError) as error:
        raise InputError(f"{origin}: is truncated or not a video (ffmpeg: {error.strerror})") from None
    except av.FFmpegError as error:
        raise InputError(f"{origin}: cannot be read as a video (ffmpeg: {error.strerror})") from None
    if not header.videos:
        raise InputError(f"{origin}: holds {'sound but ' if 'audio' in header.kinds else ''}no video")
    stream = _choose_stream(file, header)
    longest_gap = max(header.seconds if header.is_broadcast else 0, _PLAUSIBLE_GAP_SECONDS)
    return Playback(header, stream, _first_frame_at(file, header, stream), longest_gap)


def _read_header(file: VideoFile, options: dict[str, str]) -> Header:
    with av.open(file.url, container_options=options, metadata_errors="replace") as container:
        name = container.format.name.partition(",")[0]
        start, seconds = (container.start_time or 0) / av.time_base, (container.duration or 0) / av.time_base
        if container.format.flags & Flags.no_timestamps.value:  # type: ignore[operator]
            seconds = 0  # A bare stream's length is a guess from its bit rate.
        elif name not in _BROADCAST_CONTAINERS:  # Some count the duration from time 0, and not from the first frame.
            seconds = max(seconds - max(start, 0), 0)
        videos = tuple(_describe(video, number) for number, video in enumerate(video_streams(container)))
        return Header(name, start, seconds, videos, tuple(stream.type for stream in container.streams))


def video_streams(container: av.container.InputContainer) -> list[av.VideoStream]:
    """List the streams that `Stream.number` counts."""
    return [video for video in container.streams.video if not video.disposition & Disposition.attached_pic]


def _describe(video: av.VideoStream, number: int) -> Stream:
    stream = Stream(
        number,
        fps=float(video.average_rate or video.base_rate or 0),
        is_default=bool(video.disposition & Disposition.default),
    )
    if not (decoder := video.codec_context) or not (pixels := decoder.format):
        return stream
    is_yuv = not (pixels.is_rgb or pixels.has_palette) and len(pixels.components) >= 3
    is_hd = decoder.width >= _HD_WIDTH or decoder.height > _SD_HEIGHT
    return stream._replace(
        codec=decoder.codec.canonical_name,
        pixel_format=pixels.name,
        width=decoder.width,
        height=decoder.height,
        colouring=Colouring(
            is_untagged_hd=is_yuv and is_hd and decoder.colorspace in _UNTAGGED_MATRICES,
            has_other_tag=is_yuv and decoder.colorspace not in (*_UNTAGGED_MATRICES, *_BT601_MATRICES),
        ),
        turns=_turns(video),
    )


def _turns(video: av.VideoStream) -> tuple[str, ...]:
    """Return the filters for a stream's display matrix, which PyAV gives only with a frame."""
    matrix = None
    with suppress(av.FFmpegError, StopIteration):  # Damage is reported when the video is decoded.
        matrix = next(video.container.decode(video)).side_data.get("DISPLAYMATRIX")  # type: ignore[attr-defined]
    if matrix is None:
        return ()
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    if (degrees := round(math.degrees(math.atan2(b / (math.hypot(b, d) or 1), a / (math.hypot(a, c) or 1))))) % 90:
        return (f"rotate={degrees % 360}*PI/180",) if degrees != 1 else ()
    slack = max(map(abs, (a, b, c, d))) / 2
    return _TURNS.get(tuple((each > slack) - (each < -slack) for each in (a, b, c, d)), ())


def _choose_stream(file: VideoFile, header: Header) -> Stream:
    """Take the default one, or else the first. A thumbnail may be kept as a stream of one picture."""
    streams = sorted(header.videos, key=lambda stream: not stream.is_default)
    if len(streams) == 1:
        return streams[0]
    moving = (stream for stream in streams if len(list_packets(file, stream, "", f"{AS_STORED} -frames:v 2")) > 1)
    return next(moving, streams[0])


def _first_frame_at(file: VideoFile, header: Header, stream: Stream) -> float | None:
    if header.is_broadcast and "audio" in header.kinds:
        # Here ffmpeg counts from the start of the streams that it decodes, and so forgets the sound.
        shown = list_packets(file, stream, "-copyts", _FIRST_PICTURE)
        delay = shown[0].start - header.start if shown else 0.0
        return delay if delay >= LATE_START_SECONDS else None
    if header.container in CONTAINERS_WITHOUT_DISPLAY_TIMES and stream.fps < _LOW_FPS:
        packets = list_packets(file, stream, "", f"{AS_STORED} -frames:v 1")
        return packets[0].start if packets and packets[0].start >= LATE_START_SECONDS else 0.0
    return None


def time_of_first_frame(file: VideoFile, playback: Playback) -> float:
    """Return when the first picture appears on the player's clock."""
    if playback.first_frame_at is not None:
        return playback.first_frame_at
    shown = list_packets(file, playback.stream, "-threads 1", _FIRST_PICTURE)
    return shown[0].start if shown and shown[0].start >= LATE_START_SECONDS else 0.0


def measure_seconds(file: VideoFile, playback: Playback) -> float:
    """Return the length that the frames' timestamps give, whatever the header says. Nothing is decoded for this."""
    return _span(file, playback)[1]


def measure_shown_seconds(file: VideoFile, playback: Playback) -> float:
    """Return the length on the clock of decoding, which does not count a short wait for the first frame."""
    start, end = _span(file, playback)
    return end - start if 0 < start < LATE_START_SECONDS else end


def _span(file: VideoFile, playback: Playback) -> tuple[float, float]:
    packets = list_packets(file, playback.stream, playback.clock_options, AS_STORED)
    if not packets:
        return 0.0, 0.0
    # Durations go by the order of decoding, so beside a gap only that of the last packet says how long a frame stays.
    start, end = min(packet.start for packet in packets), max(packet.start for packet in packets) + packets[-1].duration
    if playback.first_frame_at is None:
        return start, end
    first_shown = next((packet.start for packet in packets if packet.is_key), start)
    return playback.first_frame_at, end - first_shown + playback.first_frame_at


class Packet(NamedTuple):
    start: float
    duration: float
    is_key: bool


def list_packets(file: VideoFile, stream: Stream, input_options: str, output_options: str) -> list[Packet]:
    """List a stream's packets through ffmpeg's `framecrc` format, which has a row for each."""
    listing = file.run(input_options, f"-map {stream.specifier} {output_options} -f framecrc -").output
    packets, tick = [], 0.0
    for row in listing.decode(errors="replace").splitlines():
        if row.startswith("#tb"):
            tick = float(Fraction(row.partition(":")[2]))
        elif not row.startswith("#"):
            _, decoded_at, shown_at, duration, *details = row.split(",")
            start = max(int(decoded_at), int(shown_at))  # A missing timestamp is the lowest number there is.
            packets.append(Packet(start * tick, int(duration) * tick, is_key=" F=0x0" not in details))
    return packets
