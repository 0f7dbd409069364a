"""One of the user's files, on disk or in a zip archive, and digests that go by its content and never by its date."""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO

from mosformer.config.section import fingerprint
from mosformer.errors import InputError
from mosformer.formats.files import require_file
from mosformer.formats.origins import Origin

MAX_LABEL_BYTES = 256 * 2**20
_READ_BYTES = 2**20
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_SAMPLED_BLOCKS, _BLOCK_BYTES, _SAMPLED_IMAGES = 16, 2**16, 12


@dataclass(frozen=True)
class SourceFile:
    """This is a file on disk, or with `member` an entry of the archive at `path`. It is only ever read.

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
        """This is the number of its bytes, or of its images."""
        if self.parts:
            return sum(part.extent for part in self.parts)
        if self.images or self.member:
            return len(self.images) or self.member_bytes
        require_file(self.path)
        return self.path.stat().st_size

    @property
    def exists(self) -> bool:
        """Tell whether all of it is there. A link that leads nowhere is not."""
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
        """Return a file in this folder."""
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
        """Give a path to read it from, and the file descriptors that a program needs for that.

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


def whole_digest(file: SourceFile) -> Origin:
    """Digest every byte, as an archive's index does for nothing."""
    if file.member:
        return {"extent": file.extent, "crc32": file.member_crc}
    crc = 0
    with file.open() as stream:
        while block := stream.read(_READ_BYTES):
            crc = zlib.crc32(block, crc)
    return {"extent": file.extent, "crc32": crc}


def footage_digest(footage: SourceFile) -> Origin:
    """Digest a recording without reading all of it, since hundreds of gigabytes cannot be read to plan a run."""
    return whole_digest(footage) if footage.member and not footage.parts else sample_digest(footage)


def recording_id(recording: SourceFile) -> str:
    """Return an id that stays the same wherever the recording is, and whatever it is called."""
    parts = recording.parts or [recording]
    return hashlib.sha256("".join(str(sample_digest(part)) for part in parts).encode()).hexdigest()[:24]


def sample_digest(footage: SourceFile) -> Origin:
    if footage.parts:
        return {"extent": footage.extent, "sample": fingerprint([footage_digest(part) for part in footage.parts])}
    return {"extent": footage.extent, "sample": footage.sample_sha256()}


def files_digest(files: Iterable[SourceFile]) -> str:
    return fingerprint([(file.name, whole_digest(file)) for file in dict.fromkeys(files)])


def _spread(last: int, count: int) -> list[int]:
    """Return evenly spread numbers from 0 to `last`, both included."""
    return sorted({last * index // (count - 1) for index in range(count)})
