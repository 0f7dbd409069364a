"""Decoding a video file or a live stream into one upright RGB picture a second, with ffmpeg."""

import logging
import os
import select
import subprocess
import tempfile
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO, NamedTuple

import numpy as np

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.playback import (
    LATE_START_SECONDS,
    Colouring,
    Playback,
    measure_seconds,
    open_video,
    plan_playback,
)
from mosformer.datasets.video.program import VideoFile, ffmpeg_command, first_error
from mosformer.datasets.video.truncation import has_cut_packet, lacks_bytes
from mosformer.errors import InputError
from mosformer.formats.phases import MAX_SECONDS
from mosformer.formats.stores import Pixels

log = logging.getLogger(__name__)

# Timestamps are rounded, so a frame that is due exactly on the second may be stamped just after it.
ROUNDING_SLACK_SECONDS = 0.001
# A recording may have a glitch. More errors than this, about a second's frames, and it is damaged.
MAX_DECODING_ERRORS = 25
# A cut in these shows in ffmpeg's errors or in their size, so a length that alone disagrees is a wrong length.
_CONTAINERS_THAT_SHOW_A_CUT = ("mov", "matroska", "avi", "asf", "flv", "nut")
# Each PPM picture states its size.
_AS_PICTURES = "-f image2pipe -vcodec ppm -pix_fmt rgb24 -threads 1 -flush_packets 1 pipe:"
# Colour that is thinned more across than down, or the reverse, cannot be turned on its side.
_UNEVEN_CHROMA = ("422", "440", "411")
# Little is read ahead, so that each second comes as soon as it can.
_LIVE_INPUT = ["-analyzeduration", "500000", "-threads", "1", "-i", "pipe:"]
_STANDARD_INPUT, _CHUNK_BYTES, _POLL_SECONDS = 0, 2**16, 0.02


class Decoding(NamedTuple):
    pictures: Iterator[Pixels]  # damage is raised after the last
    colouring: Colouring
    about_seconds: float  # or 0, if there is no telling


@contextmanager
def decode_video(video: SourceFile, settings: FrameSettings, threads: int = 0) -> Iterator[Decoding]:
    """Give for each second s the frame on screen at s + offset."""
    with open_video(video) as (file, playback):
        if playback.header.seconds > MAX_SECONDS and measure_seconds(file, playback) > MAX_SECONDS:
            raise too_long(video)
        command = _decoding_command(["-threads", str(threads), "-i", file.url], playback, settings)
        with closing(_decode(command, video, file, playback)) as pictures:
            yield Decoding(pictures, playback.stream.colouring, playback.header.seconds)


def decode_standard_input(settings: FrameSettings) -> Iterator[Pixels]:
    """Decode a live stream. It cannot be opened twice, so its beginning is kept, to learn how to play it."""
    origin, beginning = "standard input", _read_beginning()
    with tempfile.NamedTemporaryFile() as copy, _replay(beginning) as stream:
        copy.write(beginning)
        copy.flush()
        file = VideoFile(copy.name)
        playback = plan_playback(file, origin)._replace(longest_gap=MAX_SECONDS)  # Its length is not known.
        yield from _decode(_decoding_command(_LIVE_INPUT, playback, settings), origin, file, playback, stream)


def too_long(origin: object) -> InputError:
    return InputError(f"{origin}: lasts over 24 hours, which is the limit")


def _decoding_command(source: list[str], playback: Playback, settings: FrameSettings) -> list[str]:
    # Rebuilt at a change of resolution, the filters would lose their clock. `scale` keeps to the first size instead,
    # and so must come before the filters that turn the picture, which take only one.
    options = [*playback.clock_options.split(), "-reinit_filter", "0"]
    if playback.stream.turns:
        options.append("-noautorotate")
    timing = [*clock_filters(playback, settings.offset), "fps=fps=1:round=up:start_time=0"]
    graph = f"[{playback.stream.specifier}]{','.join([*timing, *picture_filters(playback, settings)])}"
    return ffmpeg_command(*options, *source, "-filter_complex", graph, *_AS_PICTURES.split())


def clock_filters(playback: Playback, offset: float = 0.0) -> list[str]:
    """Put the frames on a player's clock, less `offset`."""
    shift = round(offset * 1e6) + round(ROUNDING_SLACK_SECONDS * 1e6)
    if playback.first_frame_at is None:
        clock = f"PTS-STARTPTS*lt(STARTT,{LATE_START_SECONDS})"
    else:
        clock = f"PTS-STARTPTS+{round(playback.first_frame_at * 1e6)}"
    return ["settb=AVTB", f"setpts='{clock}-{shift}'"]


def picture_filters(playback: Playback, settings: FrameSettings) -> list[str]:
    """Convert and turn in the order that ffmpeg would choose itself, since any other rounds the colours differently."""
    stream, to_rgb = playback.stream, "scale"
    if settings.ignores_colour_tag:
        to_rgb = "scale=in_color_matrix=bt601"
    elif stream.colouring.is_untagged_hd and settings.untagged_hd_colour == "bt709":
        to_rgb = "scale=in_color_matrix=bt709"
    if not stream.turns:
        return [to_rgb]
    is_uneven = any(chroma in stream.pixel_format for chroma in _UNEVEN_CHROMA)
    if is_uneven and stream.turns[0].startswith(("transpose", "rotate")):
        return [to_rgb, *stream.turns]
    return ["scale", *stream.turns, to_rgb]


def _decode(
    command: list[str], origin: object, file: VideoFile, playback: Playback, live: int | None = None
) -> Generator[Pixels]:
    """Run the command, and then judge the video. Of a `live` stream, `file` is only the beginning."""
    with (
        tempfile.TemporaryFile("w+", errors="replace") as stderr,
        subprocess.Popen(command, stdin=live, stdout=subprocess.PIPE, stderr=stderr, pass_fds=file.descriptors) as run,
    ):
        assert run.stdout
        seconds = 0
        try:
            for seconds, picture in enumerate(_read_ppm_stream(run.stdout), start=1):
                if seconds > MAX_SECONDS:
                    raise too_long(origin)
                yield picture
            status = run.wait()
        finally:
            run.kill()  # If it is still running, it may be waiting for a live stream.
        stderr.seek(0)
        errors = stderr.read().splitlines()
    if errors and seconds and playback.header.is_broadcast:
        # One that is joined between key frames has errors until its first picture, and they do not count.
        at_start = file.run("-threads 1", f"-map {playback.stream.specifier} -frames:v 1 -f null -").errors
        errors = errors[len(at_start) :]
    if live is None and is_cut(file, playback, seconds):
        raise InputError(f"{origin}: is truncated: {seconds} s could be read, and the file ends before its data does")
    if status:
        raise InputError(f"{origin}: cannot be read as a video (ffmpeg: {first_error(errors)})")
    _judge(origin, playback, seconds, errors)


def _read_ppm_stream(stream: IO[bytes]) -> Iterator[Pixels]:
    while stream.readline() and (size := stream.readline().split()) and stream.readline():
        width, height = map(int, size)
        pixels = stream.read(height * width * 3)
        if len(pixels) == height * width * 3:
            yield np.frombuffer(pixels, np.uint8).reshape(height, width, 3)


def is_cut(file: VideoFile, playback: Playback, seconds: int) -> bool:
    container = playback.header.container
    is_suspect = container == "avi" or ends_early(playback, seconds)  # ffmpeg tells an AVI's length from its size.
    return lacks_bytes(file.path, container) or (is_suspect and has_cut_packet(file))


def ends_early(playback: Playback, seconds: int) -> bool:
    return seconds < playback.header.seconds - 1 and not playback.header.is_broadcast


def _judge(origin: object, playback: Playback, seconds: int, errors: list[str]) -> None:
    """Refuse a video that was decoded to its end, if it is truncated or damaged all the same."""
    header, cause = playback.header, first_error(errors)
    if not seconds:
        raise InputError(f"{origin}: has no frame for second 0")
    if ends_early(playback, seconds):
        is_alone = len(header.kinds) == 1  # or else the length may be that of a longer track
        if errors or (is_alone and header.container not in _CONTAINERS_THAT_SHOW_A_CUT):
            raise InputError(f"{origin}: is truncated: it should last {header.seconds:.0f} s, but ends at {seconds} s")
        if is_alone:
            log.warning("%s: its header says %.0f s, but its frames end at %d s", origin, header.seconds, seconds)
    if len(errors) > MAX_DECODING_ERRORS:
        raise InputError(f"{origin}: is damaged: ffmpeg met {len(errors)} errors, the first being: {cause}")
    if errors:
        log.warning("%s: ffmpeg worked around %d errors, the first being: %s", origin, len(errors), cause)


def _read_beginning() -> bytes:
    """Read as much of standard input as ffmpeg needs to tell its streams and decode a picture."""
    command = ffmpeg_command(*_LIVE_INPUT, "-an", "-frames:v", "1", "-f", "null", "-")
    beginning = bytearray()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0) as probe:
        assert probe.stdin
        with suppress(BrokenPipeError):  # it has seen enough
            while probe.poll() is None:
                if not select.select([_STANDARD_INPUT], [], [], _POLL_SECONDS)[0]:
                    continue
                if not (chunk := os.read(_STANDARD_INPUT, _CHUNK_BYTES)):
                    break
                beginning += chunk
                probe.stdin.write(chunk)
    return bytes(beginning)


@contextmanager
def _replay(beginning: bytes) -> Iterator[int]:
    """Give a file descriptor that yields `beginning` and then the rest of standard input."""
    reading, writing = os.pipe()
    threading.Thread(target=_forward, args=(beginning, writing), daemon=True).start()
    try:
        yield reading
    finally:
        os.close(reading)


def _forward(chunk: bytes, descriptor: int) -> None:
    with suppress(BrokenPipeError), open(descriptor, "wb") as pipe:
        while chunk:
            pipe.write(chunk)
            pipe.flush()
            chunk = os.read(_STANDARD_INPUT, _CHUNK_BYTES)
