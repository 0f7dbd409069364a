"""Copies of an operation's video on the clock of its phases: one with chapters, and a small one for browsers."""

import errno
import logging
import math
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cv2

from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.decoding import clock_filters
from mosformer.datasets.video.extraction import decode_images
from mosformer.datasets.video.parts import TimedPart, as_streams
from mosformer.datasets.video.playback import list_packets, open_video
from mosformer.datasets.video.program import VideoFile, ffmpeg_command, first_error
from mosformer.errors import InputError
from mosformer.formats.files import atomic
from mosformer.predict import Prediction, write_subtitles
from mosformer.study.operations import Operation

log = logging.getLogger(__name__)

COPIES_VERSION = 2  # raising it has every copy made again
_SMALL_HEIGHT, _SMALL_FPS = 360, 10
_SMALL = (
    "-c:v libx264 -preset veryfast -crf 26 -g 20 -pix_fmt yuv420p -movflags faststart -map_metadata -1 -map_chapters -1"
)
_IN_BROWSERS = {(".mp4", "h264"), (".m4v", "h264"), (".webm", "vp8"), (".webm", "vp9")}
_PIXELS_IN_BROWSERS = ("yuv420p", "yuvj420p")
_UNNOTICED_SECONDS = 0.1  # by which the first picture may miss time 0
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_UNFINISHED = "Error writing trailer"  # after which ffmpeg before version 6 exits with status 0
_SOUND = "sample_rates=48000:channel_layouts=stereo"
CHAPTERS_MARK = "Chapters by mosformer"
_USUAL_FPS = 25
_ENCODING = ("-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-c:a", "aac")


def write_chapters(operation: Operation, prediction: Prediction, path: Path) -> None:
    """Write the video with its phases as chapters and subtitles.

    With study ids only the pictures are taken, and encoded anew.
    Names are spoken in theatre, and recorders write them into the metadata and into the video stream itself.
    """
    if operation.recording.images:
        raise InputError(f"{operation.recording}: is a folder of images, so there is no video to add chapters to")
    parts = operation.timed_parts
    with_sound = not operation.is_anonymous and any("audio" in part.playback.header.kinds for part in parts)
    # Parts are copied beside the output, where there is room. With study ids none is, and such folders are deleted.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=None if operation.is_anonymous else path.parent) as folder:
        subtitles, chapters = Path(folder, "phases.vtt"), Path(folder, "chapters.txt")
        write_subtitles(prediction, subtitles)
        chapters.write_text(_as_metadata(prediction), "utf-8")

        def write(inputs: list[str], streams: list[str]) -> None:
            first = inputs.count("-i")
            added = ["-i", f"file:{subtitles}", "-i", f"file:{chapters}"]
            mapping = (
                f"-map {first} -c:s ass -disposition:s default -map_chapters {first + 1} -map_metadata {first + 1}"
            )
            bare = ["-map_metadata:s", "-1"] if operation.is_anonymous else []
            _write_video([*inputs, *added, *streams, *mapping.split(), *bare], path, operation.recording)

        if not operation.is_anonymous:
            try:
                return write(*_copied_together(parts, Path(folder), with_sound))
            except InputError as cause:
                log.warning("%s: cannot be copied, and is encoded again, which is slow: %s", operation.recording, cause)
        fps = max(part.playback.stream.fps for part in parts) or _USUAL_FPS
        inputs, streams = _encoded_together(parts, fps, math.inf, with_sound)
        return write(inputs, [*streams, *_ENCODING])


def _as_metadata(prediction: Prediction) -> str:
    def escaped(text: str) -> str:
        # ffmpeg takes a line that ends in a backslash to go on, even if that backslash is escaped.
        return re.sub(r"([=;#\\])", r"\\\1", re.sub(r"\\$", r"\\ ", " ".join(text.split())))

    lines = [";FFMETADATA1", f"title={escaped(prediction.title)}", f"comment={CHAPTERS_MARK}"]
    for each in prediction.segments():
        lines += ["[CHAPTER]", "TIMEBASE=1/1", f"START={each['start']}", f"END={each['end']}"]
        lines.append(f"title={escaped(each['phase_name'])}")
    return "\n".join(lines) + "\n"


def _write_video(arguments: Sequence[str], target: Path, origin: object, piped: Iterable[bytes] = ()) -> None:
    """Run ffmpeg to write a video. Its messages are not kept in a file, since the disk may be full."""
    with atomic(target) as partial, ThreadPoolExecutor(1) as reader:
        command = ffmpeg_command(*arguments, "-y", f"file:{partial}")
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdin
            assert process.stderr
            log = reader.submit(process.stderr.read)
            with suppress(BrokenPipeError), process.stdin:  # it has failed, and says why
                process.stdin.writelines(piped)
            messages = log.result().decode(errors="replace")
        for code in (code for code in _DISK_ERRORS if f": {os.strerror(code)}\n" in messages):
            raise OSError(code, os.strerror(code), str(target.parent))
        if process.returncode or _UNFINISHED in messages:
            raise InputError(f"{origin}: ffmpeg could not make a copy: {first_error(messages.splitlines())}")


def plays_in_browsers(video: SourceFile) -> bool:
    """Tell whether every browser plays it, and on our clock. They count from time 0, and not from its first picture."""
    with open_video(video) as (file, playback):
        header, stream = playback.header, playback.stream
        is_known = (video.path.suffix.lower(), stream.codec) in _IN_BROWSERS and header.container in ("mov", "matroska")
        if not is_known or stream.pixel_format not in _PIXELS_IN_BROWSERS or len(header.videos) > 1:
            return False
        first = list_packets(file, stream, "-copyts", "-c copy -frames:v 1")
    return bool(first) and abs(first[0].start) < _UNNOTICED_SECONDS


def write_small_copy(parts: Sequence[TimedPart], target: Path) -> None:
    """Write a copy for browsers, without sound or metadata."""
    fps = min(math.ceil(parts[0].playback.stream.fps) or _SMALL_FPS, _SMALL_FPS)
    inputs, streams = _encoded_together(parts, fps, _SMALL_HEIGHT, with_sound=False)
    _write_video([*inputs, *streams, *_SMALL.split()], target, parts[0].file)


def write_small_copy_of_images(folder: SourceFile, target: Path) -> None:
    height, width, _ = next(decode_images(folder)).shape
    size = _fitted(width, height, _SMALL_HEIGHT)
    pictures = (cv2.resize(image, size, interpolation=cv2.INTER_AREA).tobytes() for image in decode_images(folder))
    source = "-f rawvideo -pix_fmt rgb24 -r 1 -s {}x{} -i pipe:".format(*size)
    _write_video([*source.split(), *_SMALL.split()], target, folder, pictures)


def _encoded_together(
    parts: Sequence[TimedPart], fps: float, most_height: float, with_sound: bool
) -> tuple[list[str], list[str]]:
    """Give ffmpeg's options for the inputs and the streams that encode all parts in the first one's shape."""
    first = parts[0].playback
    is_on_its_side = any("transpose" in turn for turn in first.stream.turns)
    sides = first.stream.width, first.stream.height
    size = "{}:{}".format(*_fitted(*(sides[::-1] if is_on_its_side else sides), most_height))
    fitting = f"scale=iw*sar:ih,scale={size}:force_original_aspect_ratio=decrease:force_divisible_by=2,pad={size}:-1:-1"
    inputs, chains, pads = [], [], ""
    # Each part's frames are counted on the operation's clock, so that roundings do not add up.
    counted = [(part, round(part.end * fps) - round(part.start * fps)) for part in as_streams(parts)]
    for index, (part, frames) in enumerate(counted := [each for each in counted if each[1]] or [(parts[0], 1)]):
        inputs += [*part.playback.clock_options.split(), "-i", part.url]
        timing = f"{','.join(clock_filters(part.playback))},fps={fps}:start_time=0"
        exact = f"tpad=stop=-1:stop_mode=clone,trim=end_frame={frames}"
        bare = "sidedata=delete"  # the encoder would pass on captions and user data, which may hold names
        chains.append(
            f"[{index}:V:{part.playback.stream.number}]{timing},{fitting},setsar=1,format=yuv420p,{bare},{exact}[v{index}]"
        )
        pads += f"[v{index}]"
        if with_sound:
            has_sound = "audio" in part.playback.header.kinds
            sound = f"[{index}:a:0]aresample=async=1:first_pts=0,apad" if has_sound else "anullsrc"
            chains.append(f"{sound},aformat={_SOUND},atrim=end={frames / fps}[a{index}]")
            pads += f"[a{index}]"
    joined = f"{pads}concat=n={len(counted)}:v=1:a={int(with_sound)}"
    return inputs, ["-filter_complex", ";".join([*chains, joined]), "-r", str(fps)]


def _fitted(width: int, height: int, most_height: float) -> tuple[int, int]:
    """H.264 needs even sides."""
    scale = min(1, most_height / height)
    return 2 * math.ceil(scale * width / 2), 2 * math.ceil(scale * height / 2)


def _copied_together(parts: Sequence[TimedPart], scratch: Path, with_sound: bool) -> tuple[list[str], list[str]]:
    """Give the options that join the parts without encoding them. An InputError says why that cannot be done."""
    parts = as_streams(parts)
    if any(part.playback.stream.turns for part in parts):
        raise InputError("it is stored on its side, which Matroska cannot be relied on to say")
    sound = ["-map", "0:a?"] if with_sound else []
    if len(parts) == 1:
        return _as_input(parts[0]), ["-map", parts[0].playback.stream.specifier, *sound, "-c", "copy"]
    listing, forms = "", set()
    for index, part in enumerate(parts):  # in one container first, whose clock and headers can then be compared
        streams = ["-map", part.playback.stream.specifier, *sound, "-c", "copy"]
        _write_video([*_as_input(part), *streams], copy := scratch / f"{index}.mkv", part.file)
        forms.add(_form(copy))
        if len(forms) > 1:
            raise InputError(f"part {index + 1} differs from the first in its size, its coding or its sound")
        listing += f"file {copy.name}\nduration {part.end - part.start:.6f}\n"
    (scratch / "parts.txt").write_text(listing)
    return ["-f", "concat", "-i", f"file:{scratch / 'parts.txt'}"], ["-map", "0", "-c", "copy"]


def _as_input(part: TimedPart) -> list[str]:
    return ["-fflags", "+genpts", *part.playback.clock_options.split(), "-i", part.url]


def _form(video: Path) -> tuple[bytes, ...]:
    """Give each stream's codec, size or sample rate, and a checksum of its decoder's settings."""
    lines = VideoFile(str(video)).run("", "-map 0 -c copy -frames:v 1 -f framecrc -").output.splitlines()
    return tuple(line for line in lines if line.startswith(b"#"))
