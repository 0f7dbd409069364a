"""What a video says of itself, read from ffmpeg's messages, since imageio-ffmpeg has no ffprobe."""

import re
from typing import NamedTuple

from mosformer.config.dataset import FrameSettings
from mosformer.formats.stores import Store

# The indentation matters: metadata, which may say anything, is indented further.
_CONTAINER = re.compile(r"^\[info\] Input #0, ([^, ]+)", re.MULTILINE)
_DURATION = re.compile(r"^\[info\]   Duration: (?:(\d+):(\d+):([\d.]+)|N/A)(?:, start: (-?[\d.]+))?", re.MULTILINE)
_STREAM = re.compile(r"^\[info\] {3,5}Stream #0:\d+\S*: (\w+): (.*)", re.MULTILINE)
_PIXEL_FORMAT = re.compile(r", (\w+)")
_FRAME_RATE = re.compile(r", ([\d.]+) (?:fps|tbr)")
_SIZE = re.compile(r", (\d+)x(\d+)")
# As in "yuv420p(tv, bt709, progressive)" or "yuv420p(pc, bt470bg/unknown/unknown)", where the matrix comes first.
_MATRIX = re.compile(r", \w+\((?:[^()]*, )?(bt\d\w*|smpte\w*|fcc|ycgco|gbr|chroma-|ictcp|ipt)")
_WITHOUT_MATRIX = re.compile(r"[a0x]?(?:rgb|bgr)|gbr|pal8|gray")
# These state no length: ffmpeg measures it from their first and last timestamps, and closes the jumps in between.
_BROADCAST_CONTAINERS = ("mpegts", "mpeg", "ogg", "dhav")


class Colouring(NamedTuple):
    """What makes a video's colours depend on how it is decoded. With neither, it is BT.601 to everyone."""

    is_untagged_hd: bool = False  # which players take for BT.709
    has_other_tag: bool = False  # than BT.601

    @classmethod
    def of_store(cls, store: Store) -> "Colouring":
        """What a store does not say of its video may be so."""
        return cls._make(store.details.get(name, True) for name in cls._fields)

    def differs(self, one: FrameSettings, other: FrameSettings) -> bool:
        """Return whether the video gets other colours with one of these settings than with the other."""
        if self.is_untagged_hd and one.untagged_hd_colour != other.untagged_hd_colour:
            return True
        return self.has_other_tag and one.ignores_colour_tag != other.ignores_colour_tag


class Stream(NamedTuple):
    """A video stream."""

    number: int = 0  # among the file's video streams
    codec: str = ""
    pixel_format: str = ""
    fps: float = 0.0
    width: int = 0  # 0 if ffmpeg did not read as far as its first picture
    height: int = 0
    is_default: bool = False
    colouring: Colouring = Colouring()
    is_turned: bool = False  # whether it is to be shown rotated or mirrored

    @property
    def specifier(self) -> str:
        return f"0:V:{self.number}"  # capital V passes over cover pictures


class Header(NamedTuple):
    container: str = ""  # empty if ffmpeg could not open the file
    start: float = 0.0  # the time of its first picture or sound
    seconds: float = 0.0  # the length that it states, or 0 if ffmpeg found none or had to guess
    videos: tuple[Stream, ...] = ()  # without cover pictures
    kinds: tuple[str, ...] = ()  # of all its streams: Video, Audio, Subtitle or Data

    @property
    def is_broadcast(self) -> bool:
        return self.container in _BROADCAST_CONTAINERS


def parse_header(messages: str) -> Header:
    messages = re.split(r"^\[info\] (?:Stream mapping:|Output #0)", messages, flags=re.MULTILINE)[0]
    container, duration = _CONTAINER.search(messages), _DURATION.search(messages)
    if not container or not duration:
        return Header()
    hours, minutes, seconds, start = map(float, duration.groups("0"))
    length = hours * 3600 + minutes * 60 + seconds
    if container[1] not in _BROADCAST_CONTAINERS:
        length -= max(start, 0.0)  # some containers count the duration from time 0, and not from the first frame
    if "Estimating duration" in messages:
        length = 0.0

    lines = list(_STREAM.finditer(messages))
    ends = [*(line.start() for line in lines[1:]), len(messages)]
    videos: list[Stream] = []
    for line, end in zip(lines, ends, strict=False):
        kind, summary = line.groups()
        if kind == "Video" and "(attached pic)" not in summary:
            videos.append(_parse_stream(len(videos), summary, details=messages[line.end() : end]))
    return Header(container[1], start, max(length, 0.0), tuple(videos), tuple(line[1] for line in lines))


def _parse_stream(number: int, summary: str, details: str) -> Stream:
    size, rate, pixels = _SIZE.search(summary), _FRAME_RATE.search(summary), _PIXEL_FORMAT.search(summary)
    pixel_format = pixels[1] if pixels else ""
    matrix, is_yuv = _MATRIX.search(summary), not _WITHOUT_MATRIX.match(pixel_format)
    is_hd = bool(size and (int(size[1]) >= 1280 or int(size[2]) > 576))  # The bounds are mpv's.
    return Stream(
        number=number,
        codec=re.split(r"\W", summary)[0],
        pixel_format=pixel_format,
        fps=float(rate[1]) if rate else 0.0,
        width=int(size[1]) if size else 0,
        height=int(size[2]) if size else 0,
        is_default="(default)" in summary,
        colouring=Colouring(
            is_untagged_hd=is_yuv and is_hd and not matrix,
            has_other_tag=is_yuv and bool(matrix and matrix[1] not in ("bt470bg", "smpte170m")),
        ),
        is_turned=bool(re.search(r"display ?matrix: rotation", details, re.IGNORECASE)),
    )
