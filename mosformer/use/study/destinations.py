"""Where the outputs of `predict` go, and what they must not be written over."""

import logging
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mosformer.datasets.features.reading import FEATURE_SUFFIXES
from mosformer.datasets.recordings import SMALL_COPY_SUFFIX, is_image
from mosformer.errors import InputError, list_some
from mosformer.formats.corrections import CORRECTION_SUFFIX, Correction, is_correction
from mosformer.formats.files import require_suffix, require_writable
from mosformer.use.inputs import STANDARD_INPUT, Operation
from mosformer.use.outputs import WRITERS
from mosformer.use.study.written import PAGE, STUDY_SUFFIXES, VIDEO, WORKBOOK, OutputFile, not_ours

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Destinations:
    """The outputs that were asked for. For a cohort, `out.csv` gives `out/NAME.csv` for each operation."""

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
            raise not_ours(protected)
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
    """It is the same for all links to a file, and for all spellings of its name."""
    found = path.stat()
    return found.st_dev, found.st_ino
