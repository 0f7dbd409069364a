"""Taking one operation or a cohort through a model once, to any number of outputs."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from time import monotonic

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mosformer.config.section import fingerprint
from mosformer.datasets.corrections import Correction, final_correction
from mosformer.datasets.recordings import as_unicode
from mosformer.datasets.source_files import whole_digest
from mosformer.datasets.video.parts import describe_order, has_split_stream
from mosformer.errors import InputError, list_some, noting
from mosformer.formats.files import Format, require_writable
from mosformer.formats.model_file import ModelCard
from mosformer.formats.phases import Phases
from mosformer.formats.tables import read_table, write_table
from mosformer.inference.model import Model
from mosformer.methods.stages import basis_of, is_offline
from mosformer.predict import STANDARD_INPUT, WRITERS, Part, Prediction, predict_by_skimming, predict_seconds
from mosformer.skimming import can_skim
from mosformer.study.copies import COPIES_VERSION, write_chapters
from mosformer.study.destinations import PAGE, PROGRESS_FOLDER, STUDY_SUFFIXES, VIDEO, Destinations, OutputFile
from mosformer.study.operations import Operation, require_one_series
from mosformer.study.results import Result, prediction_flags, recording_flags
from mosformer.study.review import write_index, write_page
from mosformer.study.workbook import describe_study, write_workbook
from mosformer.versions import DECODING_VERSION, JOINING_VERSION, SKIMMING_VERSION

log = logging.getLogger(__name__)

KEPT_PREDICTION = Format("kept prediction", 1)
_HIDDEN_PROBLEM = "Its message names files, so it is shown in the terminal alone."


def recognise(
    model: Model, operation: Operation, compile: bool = True, exact: bool = False
) -> tuple[Phases, NDArray[np.float32]]:
    """Give each second's phase and confidence. An offline model skims the recording, unless it is to be `exact`."""
    if exact or operation.path == STANDARD_INPUT or not can_skim(model):
        return predict_seconds(model, operation.read(model.description), compile)
    parts = operation.timed_parts if operation.is_joined else ()
    return predict_by_skimming(model, operation.recording, parts, compile)


@dataclass
class Study:
    """One `predict` command, once its inputs and outputs have been checked."""

    model: Model
    checksum: str  # of its file
    card: ModelCard | None
    operations: Sequence[Operation]
    destinations: Destinations
    corrections: Mapping[str, Sequence[Correction]]  # by the id of their recording
    compile: bool = True  # on a GPU
    exact: bool = False  # whether an offline model, too, looks at every second
    _recognised_bytes: int = 0

    def run(self) -> None:
        """Write all outputs. A bad recording does not keep the others from being done, and is named at the end."""
        results, faults = [], []
        for operation in self._with_time_left():
            problems: list[str] = []
            results.append(result := self._take(operation, problems))
            result.problem = _HIDDEN_PROBLEM if problems and operation.is_anonymous else as_unicode(" ".join(problems))
            faults += problems
        ids = {operation.id for operation in self.operations}
        if unused := [each.file for id, found in self.corrections.items() if id not in ids for each in found]:
            log.warning("%s: not used, since each was made for another recording than these", list_some(unused))
        for file in self.destinations.overviews() if self.destinations.is_cohort or results[0].seconds else []:
            with noting(faults):
                self._write_overview(results, unused, file)
        if faults:
            raise InputError("\n".join(faults))

    def _with_time_left(self) -> Iterator[Operation]:
        """Show the time left, judged by the recordings' sizes and by how long those took that the model saw."""
        sizes, start = list(map(_size, self.operations)), monotonic()
        for index, operation in enumerate(self.operations):
            if self.destinations.is_cohort:
                seconds = (monotonic() - start) * sum(sizes[index:]) / max(self._recognised_bytes, 1)
                left = f", about {timedelta(seconds=round(seconds))} left" if self._recognised_bytes else ""
                print(f"[{index + 1}/{len(sizes)}{left}] {operation.name}", file=sys.stderr, flush=True)
            yield operation

    def _take(self, operation: Operation, problems: list[str]) -> Result:
        """Recognise one operation and write its files. What goes wrong is added to `problems`."""
        model, files = self.model.description, self.destinations.files(operation.name)
        blank = Prediction(operation.title, model.phases, caveat=model.caveat, is_offline=is_offline(model))
        if original := operation.copy_of:
            what = original.name if original.id == operation.id else f"a part of {original.name}"
            log.warning("%s: is left out, since %s holds the same recording", operation.path, original.path)
            return Result(operation, blank, flags=[f"copy of {what}"])
        with noting(problems):
            for file in files:  # now, and not after an hour's work
                require_writable(file.path)
            result = self._result(operation, blank)
        if problems:
            return Result(operation, blank)
        for file in files:
            with noting(problems):
                self._write(result, file)
                print(as_unicode(f"{file.path}: {result.seconds} s of {result.final.title}"), flush=True)
        return result

    def _result(self, operation: Operation, blank: Prediction) -> Result:
        recording = operation.recording
        correction = final_correction(self.corrections[operation.id]) if operation.id in self.corrections else None
        require_one_series(recording)
        if len(recording.parts) > 1 or recording.copies:
            stream = sys.stderr if operation.is_anonymous else sys.stdout
            print(as_unicode(describe_order(recording)), file=stream, flush=True)
        if operation.is_joined and not recording.parts:
            raise InputError(f"{operation.path}: has videos only in deeper folders, which are not searched")
        result = Result(operation, self._predict(operation, blank), correction)
        if flags := recording_flags(result):  # most outputs have no place for them
            log.warning("%s: %s", operation.path, "; ".join(flags))
        result.flags = [*flags, *prediction_flags(result, self.card)]
        return result

    def _predict(self, operation: Operation, blank: Prediction) -> Prediction:
        """Fill in `blank`, from an earlier run if that has kept it. What cannot be read there is done again."""

        def filled(table: pa.Table, starts: Sequence[float]) -> Prediction:
            phases, confidences = table["phase"].to_numpy(), table["confidence"].to_numpy()
            parts = list(map(Part, operation.part_names(), starts))
            return blank._replace(phases=phases, confidences=confidences, parts=parts)

        if kept := self._kept_at(operation):
            with suppress(InputError):
                table, details = read_table(kept, KEPT_PREDICTION)
                return filled(table, details["starts"])
        phases, confidences = recognise(self.model, operation, self.compile, self.exact)
        table = pa.table({"phase": phases, "confidence": confidences})
        starts = [part.start for part in operation.timed_parts] if operation.is_joined else []
        self._recognised_bytes += _size(operation)
        if kept:
            try:
                write_table(kept, table, KEPT_PREDICTION, starts=starts)
            except OSError as error:
                log.warning("%s: %s, so a later run does this again", kept.parent, error.strerror)
        return filled(table, starts)

    def _kept_at(self, operation: Operation) -> Path | None:
        """Name a file after all that the prediction follows from. A table of one operation leaves nothing to keep."""
        is_study = self.destinations.is_cohort or self.destinations.with_suffix(*STUDY_SUFFIXES)
        if not is_study or operation.path == STANDARD_INPUT:
            return None
        model, recording = self.model.description, operation.recording
        content = whole_digest(recording) if model.features else DECODING_VERSION
        joining = JOINING_VERSION if has_split_stream(recording) else bool(recording.parts)
        basis = fingerprint(self.checksum, is_offline(model), basis_of(model, {}), content, joining)
        eye = model.frames.eye or ""  # which `--eye` may have changed
        exact = self.destinations.outputs[0].parent / PROGRESS_FOLDER / f"{operation.id}{eye}{basis}.parquet"
        if self.exact or exact.exists() or not can_skim(self.model):
            return exact
        return exact.with_stem(f"{exact.stem}-skimmed-{SKIMMING_VERSION}")

    def _write(self, result: Result, file: OutputFile) -> None:
        if file.suffix == PAGE:
            write_page(result, file, file.output if self.destinations.is_cohort else None)
            return
        operation, kept = result.operation, self._kept_at(result.operation)
        made_from = kept and [
            kept.stem,
            result.final.title,
            operation.part_names(),
            result.correction and str(result.correction.content.segments),
            operation.is_anonymous,
            COPIES_VERSION,
        ]
        writer = partial(write_chapters, operation) if file.suffix == VIDEO else WRITERS[file.suffix]
        file.write(partial(writer, result.final), made_from)

    def _write_overview(self, results: Sequence[Result], unused: Sequence[Path], file: OutputFile) -> None:
        model = self.model.description
        if file.suffix == PAGE:
            pages = {each.name: self.destinations.file(file.output, each.name).path for each in results}
            write_index(results, model, pages, file)
            print(as_unicode(f"{file.path}: open this page to review them"))
            return
        scores = self.card.scores_of(is_offline(model)) if self.card else None
        about = describe_study(results, model, self.checksum, self.card, unused)
        file.write(lambda path: write_workbook(path, results, model.phases, scores, about))
        print(as_unicode(f"{file.path}: {about['Operations']}"))


def _size(operation: Operation) -> int:
    with suppress(InputError, OSError):  # which is reported in its turn
        return 0 if operation.copy_of else operation.recording.extent
    return 0
