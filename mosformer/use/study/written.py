"""Writing an output of `predict` without replacing anyone's work.

A record keeps the digest of each file as it was written. That tells an output which may be replaced from one that the
user has edited since, and shows which outputs are still current.
"""

import filecmp
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from zipfile import BadZipFile

import openpyxl

from mosformer.config.section import fingerprint
from mosformer.datasets.recordings import SMALL_COPY_SUFFIX
from mosformer.datasets.source_files import SourceFile, footage_digest
from mosformer.errors import InputError, list_some
from mosformer.formats.files import atomic, sha256_of
from mosformer.formats.origins import Origin, differences, origin_path, read_origin, write_origin
from mosformer.use.study.chapters import CHAPTERS_MARK
from mosformer.use.study.progress import FOLDER
from mosformer.use.study.workbook import CREATOR, SHEETS

log = logging.getLogger(__name__)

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
                raise not_ours([self.path])
            if recorded:  # or a stop at this point would leave a new file that seems to have been edited
                origin_path(self._record).unlink(missing_ok=True)
        try:
            write_origin(self._record, origin | self._digest())
        except OSError as error:
            log.warning("%s: %s, so a later run writes %s again", self._record.parent, error.strerror, self.path)

    @property
    def _record(self) -> Path:
        folder = self.output.parent / FOLDER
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


def not_ours(files: list[Path]) -> InputError:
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
