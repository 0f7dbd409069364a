"""Finding recordings, for datasets and for `predict`: a video, a folder of its parts, or a folder of its images.

A file's kind is told by its name, whatever the letter case of its extension. Hidden files are passed over.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (
    *(".3g2", ".3gp", ".asf", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv", ".m2t", ".m2ts", ".m4v", ".mkv", ".mod"),
    *(".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".qt", ".tod", ".ts", ".vob", ".webm", ".wmv"),
    *(".264", ".265", ".avc", ".h264", ".h265", ".hevc", ".ivf", ".m1v", ".m2v", ".mjpeg", ".mjpg", ".y4m"),
)
SMALL_COPY_SUFFIX = ".review-copy.mp4"  # of the video beside a review page, which is never taken for a recording
# GoPro puts the chapter before the recording: GX020042 is the second of recording 42. So is GP010042 after GOPR0042.
_GOPRO = re.compile(r"G(?:OPR|[HXSP](?P<chapter>\d\d))(?P<recording>\d{4})(?!\d)", re.IGNORECASE)
# Camcorders by JVC, Panasonic and Canon count in hexadecimal: MOV00A.MOD follows MOV009.MOD.
_HEXADECIMAL = re.compile(r"MOV(?P<number>[0-9A-F]{3})\.[MT]OD", re.IGNORECASE)


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES) and not name.startswith(".") and not name.endswith(SMALL_COPY_SUFFIX)


def counted_stem(name: str) -> str:
    """Return a video's name without its extension, with a camera's numbers in decimal and the largest unit first."""
    if match := _HEXADECIMAL.fullmatch(name):
        return f"MOV{int(match['number'], 16)}"
    return _GOPRO.sub(lambda match: f"GoPro {match['recording']} {match['chapter'] or '00'}", PurePosixPath(name).stem)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sort names so that `part 2` comes before `part 10`, and `case` before `case (2)`, whatever their extensions."""

    def key(name: str) -> tuple[list[int | str], str]:
        pieces = re.split(r"(\d+)", (counted_stem(name) if is_video(name) else name).casefold())
        return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name

    return sorted(names, key=key)


def as_unicode(name: str) -> str:
    """Read as Latin-1 those bytes of a file's name that are not UTF-8, since no workbook or page can hold them."""
    return name.translate({0xDC00 + byte: byte for byte in range(0x80, 0x100)})


class Folder(NamedTuple):
    """This is what lies directly in a folder on disk. A link that leads nowhere is among its files."""

    path: Path
    files: list[Path]
    subfolders: list[Path]

    @property
    def videos(self) -> list[Path]:
        return [file for file in self.files if is_video(file.name)]

    @property
    def images(self) -> list[Path]:
        return [file for file in self.files if is_image(file.name)]

    def as_images(self) -> SourceFile:
        """Take it as one recording, with an image for each second."""
        images, videos = (tuple(file.name for file in files) for files in (self.images, self.videos))
        return SourceFile(self.path, images=images, videos=videos)

    def recordings(self) -> list[Path]:
        """List its videos, or else its folders of images. There are none if its own images are one recording."""
        if self.videos:
            return self.videos
        folders = [each for each in self.subfolders if list_folder(each).images]
        if folders and len(self.images) <= len(folders):  # What images it has itself are their thumbnails.
            return folders
        if not self.images:
            raise InputError(
                f"{self.path}: holds no videos, images or folders of images; deeper folders are not searched"
            )
        return []


def list_folder(path: Path) -> Folder:
    """List a folder. Anything else holds nothing."""
    return next(walk(path), Folder(path, [], []))


def walk(top: Path) -> Iterator[Folder]:
    """List a folder and all below it. Data folders are often made of links, which may lead in a circle."""
    visited = set()
    for name, subfolders, files in os.walk(top, followlinks=True):
        if (real := (path := Path(name)).resolve()) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:], files = (
            sorted(each for each in names if not each.startswith(".")) for names in (subfolders, files)
        )
        yield Folder(path, [path / each for each in files], [path / each for each in subfolders])


def videos_below(top: Path) -> list[Path]:
    """List the videos in a folder, at any depth."""
    return [video for folder in walk(top) for video in folder.videos]


def recording_at(path: Path, join: bool = True) -> SourceFile:
    """Take a file, or a folder of images, as one recording. With `join`, a folder's videos are its parts instead."""
    folder = list_folder(path)
    if join and folder.videos:
        return joined_by_name(SourceFile(path), map(SourceFile, folder.videos))
    recording, others = folder.as_images(), [file.name for file in folder.files if not is_image(file.name)]
    if not join and len(recording.images) == 1 and others:  # One of them may be a video of a kind that is new to us.
        raise only_thumbnails(path, recording.images, recording.videos or others)
    return recording


def only_thumbnails(folder: object, images: Sequence[str], others: Sequence[str]) -> InputError:
    return InputError(
        f"{folder}: has too few images to be the seconds of a video ({list_some(images, 3)}), "
        f"and also holds {list_some(others, 3)}; name the video itself"
    )


def joined_by_name(folder: SourceFile, videos: Iterable[SourceFile]) -> SourceFile:
    """Return a folder as one operation, whose parts are these videos in the order of their names."""
    by_name = {video.name: video for video in videos}
    return joined(folder, [by_name[name] for name in in_natural_order(by_name)])


def joined(folder: SourceFile, videos: Sequence[SourceFile]) -> SourceFile:
    """Return a folder as one operation in these parts, without those that are copies of another."""
    copies = _find_copies(videos)
    parts = tuple(video for video in videos if video not in copies)
    return replace(folder, parts=parts, copies=tuple((copy.name, part.name) for copy, part in copies.items()))


def _find_copies(files: Iterable[SourceFile]) -> dict[SourceFile, SourceFile]:
    """Map each file that repeats another's content to that other. The original is the one with the shortest name."""
    sizes = {file: file.extent for file in sorted(files, key=lambda file: len(file.name)) if file.exists}
    files_of_size = Counter(sizes.values())
    originals: dict[object, SourceFile] = {}
    copies = {}
    for file, size in sizes.items():
        if size and files_of_size[size] > 1:
            content = size, file.member_crc if file.member else file.sample_sha256()
            if (original := originals.setdefault(content, file)) != file:
                copies[file] = original
    return copies
