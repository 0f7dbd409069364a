"""Reading footage of any kind, and writing its frame store."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from tqdm import tqdm

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.file_names import is_image, is_video
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.cropping import prepare_frame
from mosformer.datasets.video.decoding import Decoding, decode_video, open_video
from mosformer.datasets.video.header import Colouring
from mosformer.datasets.video.image_folders import decode_images
from mosformer.datasets.video.parts import TimedPart, colouring_of, decode_parts, time_parts
from mosformer.datasets.video.playback import measure_seconds
from mosformer.datasets.video.stereo import watch_for_stereo
from mosformer.datasets.video.transport import cut_parts
from mosformer.errors import InputError, list_some
from mosformer.formats.files import require_file
from mosformer.formats.stores import Pixels, write_store
from mosformer.versions import DECODING_VERSION, FRAMES_VERSION

log = logging.getLogger(__name__)

# Images that were taken from a video beside them may lack a few of its seconds. Thumbnails lack most.
_LEAST_SHARE_OF_SECONDS = 0.9


def footage_at(path: Path) -> SourceFile:
    """A video file, or a folder of images."""
    if not path.is_dir():
        return SourceFile(path)
    names = sorted(file.name for file in path.glob("[!.]*"))
    images, videos = tuple(filter(is_image, names)), tuple(filter(is_video, names))
    if len(images) == 1 and len(names) > 1:  # among the others may be a video of a kind that we cannot tell by name
        raise _only_thumbnails(path, images, videos or tuple(name for name in names if name not in images))
    return SourceFile(path, images=images, videos=videos)


def require_no_thumbnails(folder: SourceFile) -> None:
    """Images that share their folder with videos stand for a video only if there is about one for every second."""
    if len(folder.images) <= len(folder.videos):
        raise _only_thumbnails(folder, folder.images, folder.videos)
    for name in folder.videos:
        with open_video(folder.entry(name)) as (file, playback):
            seconds = playback.header.seconds or measure_seconds(file, playback)
        if len(folder.images) < math.floor(_LEAST_SHARE_OF_SECONDS * seconds):
            raise _only_thumbnails(folder, folder.images, (name,))


def _only_thumbnails(folder: object, images: tuple[str, ...], others: tuple[str, ...]) -> InputError:
    return InputError(
        f"{folder}: has too few images to be the seconds of a video ({list_some(images, 3)}), "
        f"and also holds {list_some(others, 3)}; name the video itself"
    )


def read_frames(footage: SourceFile, settings: FrameSettings, parts: Sequence[TimedPart] = ()) -> Iterator[Pixels]:
    """One prepared frame a second, with a progress bar. `parts` saves timing the footage's again."""
    with _decode(footage, settings, parts=parts) as decoding:
        yield from _prepared(decoding, footage.name, settings)


def extract_frames(footage: SourceFile, store: Path, settings: FrameSettings, threads: int = 0) -> int:
    """Write a video's frame store, and return its length in seconds."""
    if store.exists() and footage.path.exists() and store.samefile(footage.path):
        raise InputError(f"{store}: is the video itself; name another file for the frames")
    if not footage.images and not footage.parts:
        require_file(footage.path)
    for file in cut_parts(footage):
        log.warning("%s: breaks off within a frame, so the end of its recording may be missing", file)
    with _decode(footage, settings, threads) as decoding:
        return write_store(
            store,
            _prepared(decoding, footage.name, settings),
            settings,
            extent=footage.extent,
            results_version=FRAMES_VERSION,
            decoding_version=DECODING_VERSION,
            **decoding.colouring._asdict(),
        )


def _decode(
    footage: SourceFile, settings: FrameSettings, threads: int = 0, parts: Sequence[TimedPart] = ()
) -> AbstractContextManager[Decoding]:
    if footage.parts:
        parts = parts or time_parts(footage)
        return nullcontext(Decoding(decode_parts(parts, settings, threads), colouring_of(parts), parts[-1].end))
    if not footage.images:
        return decode_video(footage, settings, threads)
    require_no_thumbnails(footage)
    return nullcontext(Decoding(decode_images(footage), Colouring(), about_seconds=len(footage.images)))


def _prepared(decoding: Decoding, title: str, settings: FrameSettings) -> Iterator[Pixels]:
    total = math.ceil(decoding.about_seconds) or None
    with tqdm(decoding.pictures, desc=title, total=total, unit=" s", leave=False, disable=None, delay=2) as progress:
        yield from (prepare_frame(picture, settings) for picture in watch_for_stereo(progress, settings.eye, title))
