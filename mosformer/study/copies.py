"""Copies of an operation's video on the clock of its phases: one with chapters, and those for browsers."""

import errno
import logging
import math
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import av
import cv2

from mosformer.datasets.recordings import SMALL_COPY_SUFFIX
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.decoding import clock_filters
from mosformer.datasets.video.extraction import decode_images
from mosformer.datasets.video.parts import TimedPart, as_streams, time_parts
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
_PIECE_SECONDS, _PIECE_HEIGHT = 60, 480
_PIECES = (
    "-c:v libx264 -preset superfast -crf 26 -bf 0 -force_key_frames expr:gte(t,n_forced*2) -pix_fmt yuv420p "
    f"-map_metadata -1 -f segment -segment_time {_PIECE_SECONDS} -reset_timestamps 1 -segment_list pipe:1"
)
_WITH_DISPLAY_TIMES = ("mov", "matroska", "mpegts", "flv")
_SECONDS_BETWEEN_THUMBNAILS = 4  # at least, among the key frames that are listed for them
_STRETCHES_A_FILTER = 50  # since ffmpeg limits the depth of an expression
_IN_BROWSERS = {(".mp4", "h264"), (".m4v", "h264"), (".webm", "vp8"), (".webm", "vp9")}
_PIXELS_IN_BROWSERS = ("yuv420p", "yuvj420p")
_UNNOTICED_SECONDS = 0.1  # by which the first picture may miss time 0
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_UNFINISHED = "Error writing trailer"  # after which ffmpeg before version 6 exits with status 0
_SOUND = "sample_rates=48000:channel_layouts=stereo"
CHAPTERS_MARK = "Chapters by mosformer"
_USUAL_FPS = 25
_ENCODING = ("-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-c:a", "aac")


class Hidden(NamedTuple):
    """This is what a copy shows as black."""

    stretches: Sequence[tuple[float, float]] = ()  # in seconds
    rectangles: Sequence[Sequence[float]] = ()  # left, top, width and height, as shares of the picture

    def covering(self) -> list[str]:
        box = "drawbox=x=iw*{:f}-1:y=ih*{:f}-1:w=iw*{:f}+3:h=ih*{:f}+3:color=black:t=fill"  # rounded outwards
        return [box.format(*rectangle) for rectangle in self.rectangles]

    def blanking(self) -> list[str]:
        times = [f"gt(t,{start})*lt(t,{end})" for start, end in self.stretches]
        sums = ("+".join(times[at : at + _STRETCHES_A_FILTER]) for at in range(0, len(times), _STRETCHES_A_FILTER))
        return [f"drawbox=color=black:t=fill:enable='{each}'" for each in sums]


NOTHING_HIDDEN = Hidden()


class Clip(NamedTuple):
    """This is a file that browsers play, and the stretch of an operation that it shows."""

    file: Path
    start: float
    end: float
    key_frames: Sequence[float] = ()  # some of their times within the file, at which a thumbnail costs least

    def as_source(self, *urls: str) -> dict[str, Any]:
        """Describe it for the editor, which tries the addresses in turn."""
        return {"urls": urls, "start": self.start, "end": self.end, "keyFrames": self.key_frames}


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
    with (
        atomic(target) as partial,
        _writing([*arguments, "-y", f"file:{partial}"], target.parent, origin) as (feed, _),
        suppress(BrokenPipeError),  # it has failed, and says why
        feed,
    ):
        feed.writelines(piped)


@contextmanager
def _writing(arguments: Sequence[str], folder: Path, origin: object) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Run ffmpeg, and give its input and its output. Its messages are kept in no file, since the disk may be full."""
    pipe = subprocess.PIPE
    with (
        ThreadPoolExecutor(1) as reader,
        subprocess.Popen(ffmpeg_command(*arguments), stdin=pipe, stdout=pipe, stderr=pipe) as process,
    ):
        assert process.stdin
        assert process.stdout
        assert process.stderr
        log = reader.submit(process.stderr.read)
        try:
            yield process.stdin, process.stdout
        except BaseException:
            process.kill()
            raise
        messages = log.result().decode(errors="replace")
    for code in (code for code in _DISK_ERRORS if f": {os.strerror(code)}\n" in messages):
        raise OSError(code, os.strerror(code), str(folder))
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


def as_it_is(video: SourceFile, start: float, end: float) -> Clip | None:
    """Return a part's own file as a clip, if browsers play it."""
    if video.parts or not plays_in_browsers(video):
        return None
    return Clip(video.path, start, end, _some_key_frames(video.path))


def _some_key_frames(video: Path) -> list[float]:
    """Take them from the file's index, so that nothing is decoded."""
    with av.open(f"file:{video}", metadata_errors="replace") as container:
        stream = container.streams.video[0]
        ticks = [entry.timestamp for entry in stream.index_entries if entry.is_keyframe]
        times = (round(float((tick - ticks[0]) * (stream.time_base or 0)), 3) for tick in ticks)
        return list({time // _SECONDS_BETWEEN_THUMBNAILS: time for time in times}.values())


def repacked(part: TimedPart, folder: Path) -> Clip | None:
    """Copy a part's pictures into an MP4 without encoding them, if browsers then play them on our clock."""
    playback, target = part.playback, folder / f"whole{SMALL_COPY_SUFFIX}"
    is_known = playback.stream.codec == "h264" and playback.stream.pixel_format in _PIXELS_IN_BROWSERS
    is_plain = playback.header.container in _WITH_DISPLAY_TIMES and playback.first_frame_at is None
    if not is_known or not is_plain or playback.stream.turns or shutil.disk_usage(folder).free < 2 * part.file.extent:
        return None
    with suppress(InputError):
        _write_video([*_as_input(part), "-map", playback.stream.specifier, "-c", "copy"], target, part.file)
        (copy,) = time_parts(SourceFile(target))
        if abs(copy.end - (part.end - part.start)) < _UNNOTICED_SECONDS and (
            clip := as_it_is(copy.file, part.start, part.end)
        ):
            return clip
    target.unlink(missing_ok=True)
    return None


def small_pieces(part: TimedPart, folder: Path) -> Generator[Clip, None, None]:
    """Encode a part in one pass, and give each minute as soon as it is done. Seeking in it could lose our clock."""
    inputs, streams = _encoded_together([part], _small_fps(part, _SMALL_FPS), _PIECE_HEIGHT, with_sound=False)
    pattern = f"file:{str(folder).replace('%', '%%')}/%d{SMALL_COPY_SUFFIX}"
    with _writing([*inputs, *streams, *_PIECES.split(), pattern], folder, part.file) as (_, finished):
        for number, _name in enumerate(finished):
            start = part.start + number * _PIECE_SECONDS
            file = folder / f"{number}{SMALL_COPY_SUFFIX}"
            yield Clip(file, start, min(start + _PIECE_SECONDS, part.end), list(range(0, _PIECE_SECONDS, 2)))


def write_small_copy(
    parts: Sequence[TimedPart],
    target: Path,
    hidden: Hidden = NOTHING_HIDDEN,
    most_height: int = _SMALL_HEIGHT,
    most_fps: int = _SMALL_FPS,
) -> None:
    """Write a copy for browsers, without sound or metadata."""
    inputs, streams = _encoded_together(parts, _small_fps(parts[0], most_fps), most_height, False, hidden)
    _write_video([*inputs, *streams, *_SMALL.split()], target, parts[0].file)


def _small_fps(part: TimedPart, most: int) -> int:
    return min(math.ceil(part.playback.stream.fps) or most, most)


def write_small_copy_of_images(folder: SourceFile, target: Path) -> None:
    height, width, _ = next(decode_images(folder)).shape
    size = _fitted(width, height, _SMALL_HEIGHT)
    pictures = (cv2.resize(image, size, interpolation=cv2.INTER_AREA).tobytes() for image in decode_images(folder))
    source = "-f rawvideo -pix_fmt rgb24 -r 1 -s {}x{} -i pipe:".format(*size)
    _write_video([*source.split(), *_SMALL.split()], target, folder, pictures)


def _encoded_together(
    parts: Sequence[TimedPart], fps: float, most_height: float, with_sound: bool, hidden: Hidden = NOTHING_HIDDEN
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
        timing = ",".join([*clock_filters(part.playback), f"fps={fps}:start_time=0", *hidden.covering()])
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
    joined = ",".join([f"{pads}concat=n={len(counted)}:v=1:a={int(with_sound)}", *hidden.blanking()])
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
