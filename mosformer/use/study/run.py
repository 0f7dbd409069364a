"""Taking one operation or a cohort through a model once, to any number of outputs."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path
from time import monotonic

import numpy as np

from mosformer.config.section import fingerprint
from mosformer.datasets.recordings import as_unicode
from mosformer.datasets.source_files import SourceFile, whole_digest
from mosformer.datasets.video.copies import COPIES_VERSION
from mosformer.datasets.video.parts import cut_parts, describe_order
from mosformer.errors import InputError, describe, list_some, noting
from mosformer.formats.corrections import Correction, final_correction
from mosformer.formats.files import require_writable
from mosformer.formats.model_card import ModelCard
from mosformer.inference.model import Model
from mosformer.methods.stages import basis_of, is_offline
from mosformer.use.inputs import STANDARD_INPUT, Operation, read_operation
from mosformer.use.outputs import WRITERS, Part, Prediction
from mosformer.use.study.about import describe_study
from mosformer.use.study.cases import Case, Outcome, outcome_of
from mosformer.use.study.chapters import write_chapters
from mosformer.use.study.destinations import Destinations
from mosformer.use.study.progress import FOLDER, Progress
from mosformer.use.study.review.build import write_index, write_page
from mosformer.use.study.series import are_named_as_parts, require_one_series, skips_a_number
from mosformer.use.study.workbook import write_workbook
from mosformer.use.study.written import PAGE, STUDY_SUFFIXES, VIDEO, OutputFile
from mosformer.use.videos import predict_seconds
from mosformer.versions import DECODING_VERSION

log = logging.getLogger(__name__)

_HIDDEN_PROBLEM = "Its message names files, so it is shown in the terminal alone."


@dataclass
class Study:
    model: Model
    checksum: str  # of its file
    card: ModelCard | None
    operations: Sequence[Operation]
    destinations: Destinations
    corrections: Mapping[str, Sequence[Correction]]  # by the id of their recording
    is_anonymous: bool
    compile: bool = True  # on a GPU
    _recognised_bytes: int = 0

    def run(self) -> None:
        """A bad recording does not keep the others from being done. All are named at the end."""
        outcomes, faults = [], []
        for operation in self._with_time_left():
            outcome, problems = self._take(operation)
            problem = _HIDDEN_PROBLEM if problems and self.is_anonymous else as_unicode(" ".join(problems))
            outcomes.append(outcome._replace(problem=problem))
            faults += problems
        if unused := self._unused_corrections():
            log.warning("%s: not used, since each was made for another recording than these", list_some(unused))
        for file in self.destinations.overviews() if self.destinations.is_cohort or outcomes[0].segments else []:
            with noting(faults):
                self._write_overview(outcomes, file)
        if faults:
            raise InputError("\n".join(faults))

    def _with_time_left(self) -> Iterator[Operation]:
        """It is judged by the recordings' sizes, and by how long those took that were not just recalled."""
        sizes, start = list(map(_size, self.operations)), monotonic()
        for index, operation in enumerate(self.operations):
            if self.destinations.is_cohort:
                seconds = (monotonic() - start) * sum(sizes[index:]) / max(self._recognised_bytes, 1)
                left = f", about {timedelta(seconds=round(seconds))} left" if self._recognised_bytes else ""
                print(f"[{index + 1}/{len(sizes)}{left}] {operation.name}", file=sys.stderr, flush=True)
            yield operation

    def _take(self, operation: Operation) -> tuple[Outcome, list[str]]:
        if original := operation.copy_of:
            what = original.name if original.id == operation.id else f"a part of {original.name}"
            log.warning("%s: is left out, since %s holds the same recording", operation.path, original.path)
            return Outcome(operation.name, "copy", flags=[f"copy of {what}"]), []
        files = self.destinations.files(operation.name)
        try:
            for file in files:  # now, and not after an hour's work
                require_writable(file.path)
            case = self._case(operation)
            outcome = outcome_of(case, self.card)
        except (InputError, OSError) as error:
            return Outcome(operation.name), [describe(error)]
        if case.warnings:  # since most outputs have no place for flags
            log.warning("%s: %s", operation.path, "; ".join(case.warnings))
        problems: list[str] = []
        for file in files:
            with noting(problems):
                self._write(case, outcome, file)
                print(as_unicode(f"{file.path}: {len(case.result.phases)} s of {case.result.title}"), flush=True)
        return outcome, problems

    @cached_property
    def _progress(self) -> Progress | None:
        """One operation's predictions alone leave nothing to come back to."""
        is_study = self.destinations.is_cohort or self.destinations.with_suffix(*STUDY_SUFFIXES)
        is_live = self.operations[0].path == STANDARD_INPUT
        return Progress(self.destinations.outputs[0].parent / FOLDER) if is_study and not is_live else None

    def _key(self, recording: SourceFile, id: str) -> str:
        """For all that a prediction follows from."""
        model = self.model.description
        content = whole_digest(recording) if model.features else DECODING_VERSION
        id += model.frames.eye or ""  # `--eye` may have changed it.
        return id + fingerprint(self.checksum, is_offline(model), basis_of(model, {}), content, bool(recording.parts))

    def _case(self, operation: Operation) -> Case:
        recording, model = operation.recording, self.model.description
        id = operation.id
        correction = final_correction(self.corrections[id]) if id in self.corrections else None
        require_one_series(recording)
        if len(recording.parts) > 1 or recording.copies:
            print(
                as_unicode(describe_order(recording)), file=sys.stderr if self.is_anonymous else sys.stdout, flush=True
            )
        if operation.is_joined and not recording.parts:
            raise InputError(f"{operation.path}: has videos only in deeper folders, which are not searched")
        blank = Prediction(
            operation.title,
            model.phases,
            np.empty(0, np.int64),
            np.empty(0, np.float32),
            model.caveat,
            is_offline(model),
        )
        prediction = self._progress.recall(self._key(recording, id), blank) if self._progress else None
        if prediction is None:
            seconds, parts = read_operation(operation, model)
            prediction = predict_seconds(self.model, seconds, operation.title, compile=self.compile)
            prediction = prediction._replace(parts=[Part("", part.start) for part in parts])
            self._recognised_bytes += _size(operation)
            if self._progress:
                self._progress.keep(self._key(recording, id), prediction)
        names = [
            f"part {index + 1}" if self.is_anonymous else as_unicode(part.name)
            for index, part in enumerate(recording.parts)
        ]
        named = [part._replace(name=name) for part, name in zip(prediction.parts, names, strict=True)]
        prediction, flags = prediction._replace(parts=named), self._recording_flags(operation)
        return Case(operation.name, recording, id, prediction, correction, self.is_anonymous, flags)

    def _recording_flags(self, operation: Operation) -> list[str]:
        """Say why its recording may be too short or too long."""
        recording = operation.recording
        if deeper := operation.videos_left_out():
            log.warning("%s: passed over, since only the videos directly in a folder are its parts", list_some(deeper))
        others = (each for each in self.operations if each is not operation and not each.copy_of)
        siblings = [each.name for each in others if are_named_as_parts(each.path.name, operation.path.name)]
        flags = {
            "the recording breaks off": cut_parts(recording),
            "a part may be missing": skips_a_number(recording),
            "videos in deeper folders are left out": deeper,
            "a copy of a part is left out": recording.copies,
            f"may be one operation with {list_some(siblings, 3)}": siblings,
            **{f"shares a part with {other.name}": True for other in operation.overlaps},
        }
        return [flag for flag, holds in flags.items() if holds]

    def _unused_corrections(self) -> list[Path]:
        ids = {operation.id for operation in self.operations}
        return [each.file for id, found in self.corrections.items() if id not in ids for each in found]

    def _write(self, case: Case, outcome: Outcome, file: OutputFile) -> None:
        if file.suffix == PAGE:
            write_page(case, outcome, file, file.output if self.destinations.is_cohort else None)
            return
        made_from = self._progress and [
            self._key(case.recording, case.recording_id),
            case.result.title,
            [part.name for part in case.result.parts],
            case.correction and str(case.correction.content.segments),
            case.is_anonymous,
            COPIES_VERSION,
        ]
        writer = partial(write_chapters, case) if file.suffix == VIDEO else partial(WRITERS[file.suffix], case.result)
        file.write(writer, made_from)

    def _write_overview(self, outcomes: Sequence[Outcome], file: OutputFile) -> None:
        model = self.model.description
        if file.suffix == PAGE:
            pages = {each.name: self.destinations.file(file.output, each.name).path for each in outcomes}
            write_index(outcomes, model, pages, file)
            print(as_unicode(f"{file.path}: open this page to review them"))
            return
        scores = self.card.scores_of(is_offline(model)) if self.card else None
        about = describe_study(outcomes, model, self.checksum, self.card, self.is_anonymous, self._unused_corrections())
        file.write(lambda path: write_workbook(path, outcomes, model.phases, scores, about))
        print(as_unicode(f"{file.path}: {about['Operations']}"))


def _size(operation: Operation) -> int:
    with suppress(InputError, OSError):  # which is reported in its turn
        return 0 if operation.copy_of else operation.recording.extent
    return 0
