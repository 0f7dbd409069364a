"""Decoding a video into one RGB frame a second, with ffmpeg."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from typing import IO, NamedTuple

import numpy as np

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.limits import MAX_SECONDS
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.faults import Outcome, check_outcome
from mosformer.datasets.video.filters import decoding_command
from mosformer.datasets.video.header import Colouring, Header
from mosformer.datasets.video.live import LIVE_OPTIONS, read_beginning, replay
from mosformer.datasets.video.playback import Playback, measure_seconds, plan_playback
from mosformer.datasets.video.program import VideoFile
from mosformer.datasets.video.stated_size import lacks_bytes
from mosformer.datasets.video.stereo import watch_for_stereo
from mosformer.errors import InputError
from mosformer.formats.stores import Pixels


@contextmanager
def _on_disk(video: SourceFile) -> Iterator[VideoFile]:
    """If the video has parts, they are the pieces of one stream."""
    with ExitStack() as opened:
        paths, descriptors = zip(
            *(opened.enter_context(file.on_disk()) for file in video.parts or [video]), strict=True
        )
        yield VideoFile(paths[0], sum(descriptors, ()), paths[1:])


@contextmanager
def open_video(video: SourceFile) -> Iterator[tuple[VideoFile, Playback]]:
    """To learn about it without decoding it."""
    with _on_disk(video) as file:
        yield file, plan_playback(file, video, file.run().messages)


class Decoding(NamedTuple):
    pictures: Iterator[Pixels]  # damage is raised after the last
    colouring: Colouring
    about_seconds: float  # or 0, if there is no telling


@contextmanager
def decode_video(video: SourceFile, settings: FrameSettings, threads: int = 0) -> Iterator[Decoding]:
    """For each second s, the frame on screen at s + offset."""
    with _on_disk(video) as file, ExitStack() as running:
        source = ["-threads", str(threads), "-i", file.url]
        # Most videos are ordinary, and so need only one start of ffmpeg.
        ordinary = decoding_command(source, Playback(), settings)
        decoder = running.enter_context(_start(ordinary, file.descriptors))
        playback = plan_playback(file, video, decoder.opening_messages())
        if playback.header.seconds > MAX_SECONDS and measure_seconds(file, playback) > MAX_SECONDS:
            raise too_long(video)
        if (command := decoding_command(source, playback, settings)) != ordinary:
            running.close()
            decoder = running.enter_context(_start(command, file.descriptors))
        pictures = decoder.frames(video, playback.header, lacks_bytes(file.path, playback.header.container))
        yield Decoding(pictures, playback.stream.colouring, playback.header.seconds)


def decode_standard_input(settings: FrameSettings) -> Iterator[Pixels]:
    """The same from a live stream."""
    origin, beginning = "standard input", read_beginning()
    with tempfile.NamedTemporaryFile() as copy:
        copy.write(beginning)
        copy.flush()
        file = VideoFile(copy.name)
        playback = plan_playback(file, origin, file.run().messages)
    playback = playback._replace(longest_gap=MAX_SECONDS)  # its beginning tells nothing of its length
    command = decoding_command([*LIVE_OPTIONS, "-threads", "1", "-i", "pipe:"], playback, settings)
    with replay(beginning) as stream, _start(command, stdin=stream) as decoder:
        yield from watch_for_stereo(decoder.frames(origin, playback.header, lacks_bytes=False), settings.eye, origin)


class _Decoder(NamedTuple):
    process: subprocess.Popen[bytes]
    pictures: BufferedReader
    log: IO[bytes]

    def opening_messages(self) -> str:
        """Those up to the first picture, or up to the end if there is none."""
        self.pictures.peek(1)
        return self._messages()

    def frames(self, origin: object, header: Header, lacks_bytes: bool) -> Iterator[Pixels]:
        seconds = 0
        for frame in _read_ppm_stream(self.pictures):
            seconds += 1
            if seconds > MAX_SECONDS:
                raise too_long(origin)
            yield frame
        check_outcome(origin, header, Outcome(self.process.wait(), self._messages(), seconds), lacks_bytes)

    def _messages(self) -> str:
        """Read without moving the place in the file, which ffmpeg shares and may still be writing at."""
        log = self.log.fileno()
        return os.pread(log, os.fstat(log).st_size, 0).decode(errors="replace")


@contextmanager
def _start(command: list[str], descriptors: tuple[int, ...] = (), stdin: int | None = None) -> Iterator[_Decoder]:
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=log, pass_fds=descriptors) as process,
    ):
        assert isinstance(process.stdout, BufferedReader)
        try:
            yield _Decoder(process, process.stdout, log)
        finally:
            process.kill()  # if it is still running, it may be waiting for a live stream


def too_long(origin: object) -> InputError:
    return InputError(f"{origin}: lasts over 24 hours, which is the limit")


def _read_ppm_stream(stream: IO[bytes]) -> Iterator[Pixels]:
    while stream.readline() and (size := stream.readline().split()) and stream.readline():
        width, height = map(int, size)
        pixels = stream.read(height * width * 3)
        if len(pixels) == height * width * 3:
            yield np.frombuffer(pixels, np.uint8).reshape(height, width, 3)
