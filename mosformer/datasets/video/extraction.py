"""Reading a recording's frames, from a video, its parts or a folder of its images, and writing them to a store."""

import logging
import math
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, Protocol, TypeVar

import cv2
import numpy as np
from tqdm import tqdm

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.recordings import only_thumbnails
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.decoding import Decoding, decode_standard_input, decode_video
from mosformer.datasets.video.frames import prepare_frame, watch_for_stereo
from mosformer.datasets.video.parts import TimedPart, cut_parts, decode_parts, time_parts
from mosformer.datasets.video.playback import Colouring, measure_seconds, open_video
from mosformer.datasets.video.seeking import CannotSeek, Glance, open_for_seeking
from mosformer.errors import InputError
from mosformer.formats.files import require_file
from mosformer.formats.stores import Pixels, write_store
from mosformer.versions import DECODING_VERSION, FRAMES_VERSION

log = logging.getLogger(__name__)

# Images that were taken from a video beside them may lack a few of its seconds. Thumbnails lack most.
_LEAST_SHARE_OF_SECONDS = 0.9
# As file managers name a copy: "0002 (1)", "0002 copy 2", "0002 - Copy (2)" or "0002 (copy 1)".
_COPY = re.compile(r"(.*?\d.*?)(?:[ _-]*\(?copy(?: \(?\d+)?\)?| ?\(\d+\)| \d+)(\.\w+)", re.IGNORECASE)

Result = TypeVar("Result")


class Reader(Protocol):
    """It gives a recording's prepared frames in two steps: first the glances, and then any seconds."""

    colouring: Colouring
    rough_seconds: Sequence[int]  # whose glances show a slightly earlier frame than their own

    def glances(self) -> Iterator[Glance]:
        """Give its first second, its last, and some between."""

    def frames_at(self, seconds: Sequence[int]) -> Iterator[Pixels]:
        """Give the frames that `read_frames` has for these seconds, which ascend."""


def read_frames(footage: SourceFile, settings: FrameSettings, parts: Sequence[TimedPart] = ()) -> Iterator[Pixels]:
    """Give one prepared frame a second, with a progress bar. `parts` saves timing the footage's again."""
    with _decode(footage, settings, parts=parts) as decoding:
        yield from _prepared(decoding, footage.name, settings)


def read_live_frames(settings: FrameSettings) -> Iterator[Pixels]:
    """Give one prepared frame a second of the stream on standard input."""
    pictures = watch_for_stereo(decode_standard_input(settings), settings.eye, "standard input")
    return (prepare_frame(picture, settings) for picture in pictures)


def extract_frames(footage: SourceFile, store: Path, settings: FrameSettings, threads: int = 0) -> int:
    """Write a video's frame store, and return its length in seconds."""
    if store.exists() and footage.path.exists() and store.samefile(footage.path):
        raise InputError(f"{store}: is the video itself; name another file for the frames")
    if not footage.images and not footage.parts:
        require_file(footage.path)
    for file in cut_parts(footage):
        log.warning("%s: breaks off within a frame, so the end of its recording may be missing", file)

    def write(frames: Iterable[Pixels], colouring: Colouring) -> int:
        versions = {"results_version": FRAMES_VERSION, "decoding_version": DECODING_VERSION}
        return write_store(store, frames, settings, extent=footage.extent, **versions, **colouring._asdict())

    if settings.every > 1:
        return look_through(
            footage, settings, lambda reader: write(_held(reader.glances()), reader.colouring), settings.every, threads
        )
    with _decode(footage, settings, threads) as decoding:
        return write(_prepared(decoding, footage.name, settings), decoding.colouring)


def _held(glances: Iterable[Glance]) -> Iterator[Pixels]:
    """Repeat each frame until the next, so that no second shows the future."""
    for (second, frame), (later, _) in pairwise(chain(glances, [(0, np.empty(0, np.uint8))])):
        yield from [frame] * max(later - second, 1)  # The last stands for its own second alone.


def look_through(
    footage: SourceFile,
    settings: FrameSettings,
    use: Callable[[Reader], Result],
    every: int,
    threads: int = 0,
    parts: Sequence[TimedPart] = (),
) -> Result:
    """Call `use` with a reader whose glances are about `every` seconds apart. If seeking fails, call it again."""
    parts = parts or (time_parts(footage) if footage.parts else ())
    if not footage.images:
        try:
            with open_for_seeking(footage, parts, settings, every, threads or os.cpu_count() or 1) as reader:
                return use(reader)
        except CannotSeek as cause:
            log.info("%s: every frame is decoded, since %s", footage, cause)
    with _decode(footage, settings, threads, parts) as decoding, tempfile.TemporaryFile() as kept:
        return use(_SequentialReader(decoding, footage.name, settings, every, kept))


class _SequentialReader:
    """It decodes every frame once, and keeps the prepared ones in a file."""

    rough_seconds: Sequence[int] = ()

    def __init__(self, decoding: Decoding, title: str, settings: FrameSettings, every: int, kept: IO[bytes]) -> None:
        self.colouring, self.frames = decoding.colouring, _prepared(decoding, title, settings)
        self.shape, self.every, self.kept = (settings.size, settings.size, 3), every, kept

    def glances(self) -> Iterator[Glance]:
        for second, frame in enumerate(self.frames):
            self.kept.write(frame.tobytes())
            if second % self.every == 0:
                yield second, frame
        if second % self.every:
            yield second, frame

    def frames_at(self, seconds: Sequence[int]) -> Iterator[Pixels]:
        size = math.prod(self.shape)
        for second in seconds:
            self.kept.seek(second * size)
            yield np.frombuffer(self.kept.read(size), np.uint8).reshape(self.shape)


def _decode(
    footage: SourceFile, settings: FrameSettings, threads: int = 0, parts: Sequence[TimedPart] = ()
) -> AbstractContextManager[Decoding]:
    if footage.parts:
        parts = parts or time_parts(footage)
        colouring = Colouring.of_any(part.playback for part in parts)
        return nullcontext(Decoding(decode_parts(parts, settings, threads), colouring, parts[-1].end))
    if not footage.images:
        return decode_video(footage, settings, threads)
    require_no_thumbnails(footage)
    return nullcontext(Decoding(decode_images(footage), Colouring(), about_seconds=len(footage.images)))


def _prepared(decoding: Decoding, title: str, settings: FrameSettings) -> Iterator[Pixels]:
    total = math.ceil(decoding.about_seconds) or None
    with tqdm(decoding.pictures, desc=title, total=total, unit=" s", leave=False, disable=None, delay=2) as progress:
        yield from (prepare_frame(picture, settings) for picture in watch_for_stereo(progress, settings.eye, title))


def require_no_thumbnails(folder: SourceFile) -> None:
    """Images that share their folder with videos stand for a video only if there is about one for every second."""
    if len(folder.images) <= len(folder.videos):
        raise only_thumbnails(folder, folder.images, folder.videos)
    for name in folder.videos:
        with open_video(folder.entry(name)) as (file, playback):
            seconds = playback.header.seconds or measure_seconds(file, playback)
        if len(folder.images) < math.floor(_LEAST_SHARE_OF_SECONDS * seconds):
            raise only_thumbnails(folder, folder.images, (name,))


def decode_images(folder: SourceFile) -> Iterator[Pixels]:
    """Give a folder's images in the order of their numbers. The first is second 0."""
    names = _in_order(folder)
    for name, content in zip(names, folder.read_images(names), strict=True):
        image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR) if content else None
        if image is None:
            raise InputError(f"{folder}/{name}: is damaged or not an image")
        yield np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), np.uint8)


def _in_order(folder: SourceFile) -> list[str]:
    _refuse_copies(folder)
    numbers = [[int(digits) for digits in re.findall(r"\d+", name)] for name in folder.images]
    if [] in numbers:
        raise InputError(f"{folder}/{folder.images[numbers.index([])]}: has no number, so its place in time is unknown")
    # The number that counts them is the one that varies most.
    counter = max(zip(*map(reversed, numbers), strict=False), key=lambda values: len(set(values)))
    numbered = sorted(zip(counter, folder.images, strict=True))
    step = min((later - earlier for (earlier, _), (later, _) in pairwise(numbered)), default=1)
    for (earlier, before), (later, after) in pairwise(numbered):
        if earlier == later:
            raise InputError(f"{folder}: {before} and {after} have the same number")
    for (earlier, before), (later, after) in pairwise(numbered):
        if later - earlier != step:  # every later second would get the wrong label
            raise InputError(f"{folder}: images are missing between {before} and {after}")
    if step > 1 or numbered[0][0] > 1:
        log.warning(
            "%s: is numbered from %d in steps of %d, but read as seconds 0, 1, 2, ...", folder, numbered[0][0], step
        )
    return [name for _, name in numbered]


def _refuse_copies(folder: SourceFile) -> None:
    """The number of a copy would be taken for the one that counts the images."""
    names = set(folder.images)
    copies = {name: copy[1] + copy[2] for name in names if (copy := _COPY.fullmatch(name))}
    pairs = sorted((original, name) for name, original in copies.items() if original in names)
    if pairs and len(names) - len(pairs) > 1:  # or else they count that way: "op1", "op1 (2)", "op1 (3)"
        raise InputError(f"{folder}: {' and '.join(pairs[0])} have the same number")
