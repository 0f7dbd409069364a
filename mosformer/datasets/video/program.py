"""Finding ffmpeg, and running it on a file."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError

# With these, each line that ffmpeg prints is one error.
_ERRORS_ONLY = ("-nostdin", "-nostats", "-loglevel", "repeat+error")


def find_ffmpeg() -> str:
    """Return the system's ffmpeg or, failing that, the one that imageio-ffmpeg carries."""
    if program := shutil.which("ffmpeg"):
        return program
    import imageio_ffmpeg

    return imageio_ffmpeg.get_ffmpeg_exe()


def ffmpeg_command(*arguments: str) -> list[str]:
    return [find_ffmpeg(), *_ERRORS_ONLY, *arguments]


def first_error(errors: list[str]) -> str:
    """Word the first of ffmpeg's errors for the user, without the decoder's address or the file's path before it."""
    if not errors:
        return "it gave no reason"
    return errors[0].rpartition(": " if errors[0].startswith(("file:", "pipe:")) else "] ")[2]


class Reply(NamedTuple):
    output: bytes
    errors: list[str]


class VideoFile(NamedTuple):
    """This says where ffmpeg can read a video, and which file descriptors it needs for that."""

    path: str
    descriptors: tuple[int, ...] = ()
    further_paths: tuple[str, ...] = ()  # of the files in which its bytes go on

    @property
    def url(self) -> str:
        urls = [f"file:{path}" for path in (self.path, *self.further_paths)]
        if len(urls) > 1 and any("|" in url for url in urls):
            raise InputError(f"{self.path}: ffmpeg cannot join files that have a | in their path; rename them")
        return f"concat:{'|'.join(urls)}" if len(urls) > 1 else urls[0]

    def run(self, input_options: str = "", output_options: str = "") -> Reply:
        command = ffmpeg_command(*input_options.split(), "-i", self.url, *output_options.split())
        process = subprocess.run(command, pass_fds=self.descriptors, capture_output=True)
        return Reply(process.stdout, process.stderr.decode(errors="replace").splitlines())


@contextmanager
def on_disk(video: SourceFile) -> Iterator[VideoFile]:
    """Make a video readable for ffmpeg. If it has parts, they must be the pieces of one stream."""
    with ExitStack() as opened:
        paths, descriptors = zip(
            *(opened.enter_context(file.on_disk()) for file in video.parts or [video]), strict=True
        )
        yield VideoFile(paths[0], sum(descriptors, ()), paths[1:])
