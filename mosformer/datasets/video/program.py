"""Finding ffmpeg, and running it on a file."""

import shutil
import subprocess
from typing import NamedTuple

from mosformer.errors import InputError

# Each message begins with its level, which sets it apart from what a file's metadata says.
QUIET = ("-nostdin", "-nostats", "-hide_banner", "-loglevel", "repeat+level+info")


def find_ffmpeg() -> str:
    """The system's ffmpeg or, failing that, the one that imageio-ffmpeg carries."""
    if program := shutil.which("ffmpeg"):
        return program
    import imageio_ffmpeg

    return imageio_ffmpeg.get_ffmpeg_exe()


def ffmpeg_command(*arguments: str) -> list[str]:
    return [find_ffmpeg(), *QUIET, *arguments]


class Reply(NamedTuple):
    status: int
    output: bytes
    messages: str


class VideoFile(NamedTuple):
    """Where ffmpeg can read a video, and the file descriptors that it needs for that."""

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
        return Reply(process.returncode, process.stdout, process.stderr.decode(errors="replace"))
