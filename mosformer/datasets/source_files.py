"""One of the user's files, on disk or in a zip archive."""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import IO

from mosformer.datasets.file_names import in_natural_order, is_image, is_video
from mosformer.datasets.limits import MAX_LABEL_BYTES
from mosformer.errors import InputError
from mosformer.formats.files import require_file

_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_SAMPLED_BLOCKS, _BLOCK_BYTES, _SAMPLED_IMAGES = 16, 2**16, 12


@dataclass(frozen=True)
class SourceFile:
    """A file on disk, or with `member` an entry of the archive at `path`. It is only ever read.

    With `images`, it is the folder that holds them. With `parts`, it is one operation in those video files.
    """

    path: Path
    member: str = ""
    images: tuple[str, ...] = field(default=(), compare=False, repr=False)
    member_bytes: int = 0
    member_crc: int = 0  # from the archive's index; for a folder, over those of its images
    videos: tuple[str, ...] = field(default=(), compare=False, repr=False)  # that lie beside the images
    parts: tuple["SourceFile", ...] = field(default=(), repr=False)
    copies: tuple[tuple[str, str], ...] = field(default=(), compare=False, repr=False)  # each with the part it repeats

    def __str__(self) -> str:
        return str(self.path / self.member.lstrip("/"))

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name or self.path.name

    @property
    def folder(self) -> "SourceFile":
        return SourceFile(self.path, self.member.rpartition("/")[0]) if self.member else SourceFile(self.path.parent)

    @property
    def extent(self) -> int:
        """Its bytes, or the number of its images."""
        if self.parts:
            return sum(part.extent for part in self.parts)
        if self.images or self.member:
            return len(self.images) or self.member_bytes
        require_file(self.path)
        return self.path.stat().st_size

    def joining(self, videos: Iterable["SourceFile"]) -> "SourceFile":
        """Return this folder as one operation, whose parts are these videos in the order of their names."""
        by_name = {video.name: video for video in videos}
        return self.with_parts([by_name[name] for name in in_natural_order(by_name)])

    def with_parts(self, videos: Sequence["SourceFile"]) -> "SourceFile":
        """Return this folder as one operation in these parts, without those that are copies of another."""
        copies = find_copies(videos)
        parts = tuple(video for video in videos if video not in copies)
        return replace(self, parts=parts, copies=tuple((copy.name, part.name) for copy, part in copies.items()))

    @property
    def exists(self) -> bool:
        """Whether all of it is there. A link that leads nowhere is not."""
        return all(file.path.exists() for file in self.parts or [self])

    def sample_sha256(self) -> str:
        """Hash evenly spread pieces of this file, or of its images."""
        if self.images:
            names = sorted(self.images)
            pieces = self.read_images(names[index] for index in _spread(len(names) - 1, _SAMPLED_IMAGES))
            return hashlib.sha256(b"".join(pieces)).hexdigest()
        digest = hashlib.sha256()
        with self.open() as stream:
            for start in _spread(max(self.extent - _BLOCK_BYTES, 0), _SAMPLED_BLOCKS):
                stream.seek(start)
                digest.update(stream.read(_BLOCK_BYTES))
        return digest.hexdigest()

    def entry(self, name: str) -> "SourceFile":
        """A file in this folder, to be read."""
        return SourceFile(self.path, f"{self.member}/{name}") if self.member else SourceFile(self.path / name)

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except _ARCHIVE_ERRORS as error:
            raise InputError(f"{self}: cannot be taken out of the archive: {error}") from None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        require_file(self.path)
        if self.member:
            with self._archive() as archive, archive.open(self.member) as entry:
                yield entry
        else:
            with self.path.open("rb") as stream:
                yield stream

    def read(self) -> bytes:
        if self.extent > MAX_LABEL_BYTES:
            raise InputError(f"{self}: is over {MAX_LABEL_BYTES // 2**20} MB, too large for a label file")
        with self.open() as stream:
            return stream.read(MAX_LABEL_BYTES)

    def read_images(self, names: Iterable[str]) -> Iterator[bytes]:
        if self.member:
            with self._archive() as archive:
                yield from (archive.read(f"{self.member}/{name}") for name in names)
        else:
            yield from ((self.path / name).read_bytes() for name in names)

    @contextmanager
    def on_disk(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """A path to read it from, and the file descriptors that a program needs for that.

        An entry is copied to a temporary file without a name, which is gone however this process ends.
        """
        require_file(self.path)
        if not self.member:
            yield str(self.path), ()
            return
        with tempfile.TemporaryFile() as copy:
            with self.open() as entry:
                shutil.copyfileobj(entry, copy)
            copy.seek(0)
            yield f"/dev/fd/{copy.fileno()}", (copy.fileno(),)


def recording_at(path: Path) -> SourceFile:
    """A file; a folder of videos, as one operation in parts; or a folder of images."""
    names = sorted(file.name for file in path.glob("[!.]*") if not file.is_dir())
    if videos := list(filter(is_video, names)):
        return SourceFile(path).joining(SourceFile(path / name) for name in videos)
    return SourceFile(path, images=tuple(filter(is_image, names)))


def find_copies(files: Iterable[SourceFile]) -> dict[SourceFile, SourceFile]:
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


def _spread(last: int, count: int) -> list[int]:
    """Return evenly spread numbers from 0 to `last`, both included."""
    return sorted({last * index // (count - 1) for index in range(count)})
