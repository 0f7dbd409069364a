"""Where the outputs of `predict` go, and how they are written without replacing anyone's work.

A record keeps the digest of each file as it was written. That tells an output which may be replaced from one that the
user has edited since, and shows which outputs are still current.
"""

import filecmp
import logging
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from zipfile import BadZipFile

import openpyxl

from mosformer.config.section import fingerprint
from mosformer.datasets.corrections import CORRECTION_SUFFIX, Correction, is_correction
from mosformer.datasets.features import FEATURE_SUFFIXES
from mosformer.datasets.recordings import SMALL_COPY_SUFFIX, is_image
from mosformer.datasets.source_files import SourceFile, footage_digest
from mosformer.errors import InputError, list_some
from mosformer.formats.files import atomic, require_suffix, require_writable, sha256_of
from mosformer.formats.origins import Origin, differences, origin_path, read_origin, write_origin
from mosformer.predict import STANDARD_INPUT, WRITERS
from mosformer.study.copies import CHAPTERS_MARK
from mosformer.study.operations import Operation
from mosformer.study.workbook import CREATOR, SHEETS

log = logging.getLogger(__name__)

PROGRESS_FOLDER = ".mosformer-progress"  # beside the outputs; it holds no names
WORKBOOK, PAGE, VIDEO = STUDY_SUFFIXES = ".xlsx", ".html", ".mkv"
# A file of ours has one of these near its beginning.
_MARKS = {
    ".csv": [b"second,phase,phase_name,confidence"],
    ".json": [b'"format": "video prediction"'],
    PAGE: [b'"format": "correction"', b'<th class="course">'],
    VIDEO: [CHAPTERS_MARK.encode()],
}
_BEGINNING_BYTES = 2**20
_TIME_TO_FILL_A_WORKBOOK = timedelta(seconds=10)


@dataclass(frozen=True)
class OutputFile:
    """One file that `predict` writes."""

    path: Path
    output: Path  # as `-o` named it, which for a cohort stands for many files
    overwrite: bool = False

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def is_protected(self) -> bool:
        """Tell whether the file holds the user's own work, as far as that can be known before it is written anew."""
        if self.overwrite or not self.path.is_file():
            return False
        if recorded := self._recorded():
            return bool(differences(recorded, self._digest()))
        return not _looks_like_ours(self.path)

    def write(self, writer: Callable[[Path], None], made_from: object = None) -> None:
        """Write the file, unless it is there as it was last written from the same `made_from`."""
        origin, recorded = {"made from": fingerprint(made_from)}, self._recorded()
        if made_from and self.path.is_file() and recorded == origin | self._digest():
            return
        with atomic(self.path) as partial:
            writer(partial)
            # Without a record, a table or figure that was edited differs from ours in nothing but its content.
            is_in_doubt = not recorded and not self.overwrite and self.path.is_file() and not self._is_known_by_sight()
            if self.is_protected() or (is_in_doubt and not filecmp.cmp(partial, self.path, shallow=False)):
                raise _not_ours([self.path])
            if recorded:  # or a stop at this point would leave a new file that seems to have been edited
                origin_path(self._record).unlink(missing_ok=True)
        try:
            write_origin(self._record, origin | self._digest())
        except OSError as error:
            log.warning("%s: %s, so a later run writes %s again", self._record.parent, error.strerror, self.path)

    @property
    def _record(self) -> Path:
        folder = self.output.parent / PROGRESS_FOLDER
        return folder / fingerprint(os.path.relpath(self.path, folder))

    def _recorded(self) -> Origin | None:
        with suppress(InputError, OSError):
            return read_origin(self._record)
        return None

    def _digest(self) -> Origin:
        """A video is too long to be read whole on every run, so pieces of it have to do."""
        whole = {} if self.suffix in (VIDEO, ".mp4") else {"sha256": sha256_of(self.path)}
        return footage_digest(SourceFile(self.path)) | whole

    def _is_known_by_sight(self) -> bool:
        return self.suffix in STUDY_SUFFIXES or self.path.name.endswith(SMALL_COPY_SUFFIX)


def _not_ours(files: list[Path]) -> InputError:
    return InputError(
        f"{list_some(files)}: may hold your own work, so it is not replaced; name another output, or add --overwrite"
    )


def _looks_like_ours(path: Path) -> bool:
    """Judge a file that has no record, because it was moved or the records were deleted."""
    if path.suffix.lower() == WORKBOOK:
        return _was_never_saved_again(path)
    with path.open("rb") as file:
        beginning = file.read(_BEGINNING_BYTES)
    return any(mark in beginning for mark in _MARKS.get(path.suffix.lower(), [b""]))


def _was_never_saved_again(workbook: Path) -> bool:
    """Every program that saves a workbook notes the time in it."""
    with suppress(BadZipFile, KeyError, ValueError), workbook.open("rb") as file:
        found = openpyxl.load_workbook(file, read_only=True)
        about = found.properties
        is_ours = about.creator == CREATOR and not about.lastModifiedBy and set(found.sheetnames) <= set(SHEETS)
        return is_ours and about.modified - about.created <= _TIME_TO_FILL_A_WORKBOOK
    return False


@dataclass(frozen=True)
class Destinations:
    """These are the outputs that were asked for. For a cohort, `out.csv` gives `out/NAME.csv` for each operation."""

    outputs: Sequence[Path]
    is_cohort: bool
    overwrite: bool = False

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [output for output in self.outputs if output.suffix.lower() in suffixes]

    def folder(self, output: Path) -> Path:
        return output.with_suffix("") if self.is_cohort else output.parent

    def file(self, output: Path, name: str) -> OutputFile:
        path = self.folder(output) / f"{name}{output.suffix}" if self.is_cohort else output
        return OutputFile(path, output, self.overwrite)

    def files(self, name: str) -> list[OutputFile]:
        """List the files of one operation."""
        return [self.file(output, name) for output in self.with_suffix(*WRITERS, PAGE, VIDEO)]

    def overviews(self) -> list[OutputFile]:
        """List the files that are about all operations: workbooks, and a cohort's index of pages."""
        outputs = self.with_suffix(WORKBOOK, PAGE) if self.is_cohort else self.with_suffix(WORKBOOK)
        return [OutputFile(output, output, self.overwrite) for output in outputs]

    def places_for_corrections(self) -> tuple[list[Path], list[Path]]:
        """Give the folders that are meant for corrections, and those where one may lie among other files."""
        beside = [place for output in self.outputs for place in (output.parent, self.folder(output))]
        return [output.parent / "corrections" for output in self.outputs], beside

    def check(self, source: Path, takes_features: bool, searches_folders: bool, key: Path | None) -> None:
        """Refuse outputs that cannot be made, or that the next run would take for inputs."""
        for output in self.outputs:
            require_suffix(output, [*WRITERS, *STUDY_SUFFIXES])
            folder, suffix = self.folder(output), output.suffix.lower()
            if key and (key.resolve() == output.resolve() or (self.is_cohort and _is_within(key, folder))):
                raise InputError(f"{key}: the key must be kept apart from the outputs, such as {output}")
            if suffix in (PAGE, VIDEO) and (source == STANDARD_INPUT or (takes_features and suffix == VIDEO)):
                raise InputError(f"{output}: needs a video file")
            if (output.parent if suffix == WORKBOOK else folder).resolve() == source.resolve():
                is_frame = is_image(output.name) and not self.is_cohort and not searches_folders
                is_read = suffix in FEATURE_SUFFIXES if takes_features else suffix in (PAGE, VIDEO) or is_frame
            else:
                is_read = searches_folders and suffix in (PAGE, VIDEO) and _is_within(folder, source)
            if is_read:
                raise InputError(f"{output}: its files would be taken for recordings; write it outside {source}")

    def protect(self, operations: Sequence[Operation], other_inputs: Iterable[Path]) -> None:
        """Refuse, before any work is done, to replace an input or a file with the user's own work in it."""
        present = [file for file in self._all_files(operations) if file.path.is_file()]
        inputs = [*other_inputs, *(path for operation in operations for path in operation.files())]
        read = {_inode(path) for path in inputs if path.exists()} if present else set()
        for file in present:
            if _inode(file.path) in read:
                raise InputError(f"{file.path}: is an input, and those are never written over; name another output")
            if is_correction(file.path):
                raise InputError(f"{file.path}: is a correction, and those are never written over")
        if protected := [file.path for file in present if file.is_protected()]:
            raise _not_ours(protected)
        for file in self.overviews():
            require_writable(file.path)

    def _all_files(self, operations: Sequence[Operation]) -> Iterator[OutputFile]:
        yield from self.overviews()
        for file in (file for each in operations if not each.copy_of for file in self.files(each.name)):
            yield file
            if file.suffix == PAGE:
                yield replace(file, path=file.path.with_suffix(SMALL_COPY_SUFFIX))

    def clear_of_names(self, names: Collection[str], corrections: Iterable[Correction]) -> None:
        """Delete the unfinished videos that a killed run without study ids has left, and point out its other files."""
        meant, beside = self.places_for_corrections()
        endings = (*WRITERS, PAGE, VIDEO, SMALL_COPY_SUFFIX, CORRECTION_SUFFIX)
        named = {f"{name}{ending}" for name in names for ending in endings}
        files = sorted(file for place in {*meant, *beside} for file in place.glob("*"))
        for file in (file for file in files if file.name.startswith(".partial-")):
            if (file / "chapters.txt").is_file():
                shutil.rmtree(file)
            elif file.is_file() and file.name.endswith(tuple(f"-{name}" for name in named)):
                file.unlink()
        left = {file for file in files if file.name in named}
        if left := left | {each.file for each in corrections if each.content.video in names}:
            log.warning(
                "%s: still named after recordings; leave them out when you share the study", list_some(sorted(left))
            )


def _is_within(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _inode(path: Path) -> tuple[int, int]:
    """Identify a file under all links to it, and all spellings of its name."""
    found = path.stat()
    return found.st_dev, found.st_ino
