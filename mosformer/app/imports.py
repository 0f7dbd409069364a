"""Bringing in files from elsewhere: labels, corrections, a colleague's work, and a key of study ids."""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import get_ident
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from mosformer.app.cases import OUTSIDE_MODEL, Case, Track, by_any_name, read_case, read_cases, read_every_case, thinned
from mosformer.app.database import Database, StudyFolder
from mosformer.app.editing import Edit, Reviewer, open_clashes, save_edit
from mosformer.app.phases import NOT_SURGERY_ID, Phase, read_classes
from mosformer.app.recordings import measured
from mosformer.app.tasks import Report
from mosformer.config.dataset import Dataset
from mosformer.config.settings import load_dataset
from mosformer.config.splits import RandomSplits
from mosformer.datasets.corrections import final_correction, is_correction, read_correction
from mosformer.datasets.labels.names import match_names, plain
from mosformer.datasets.labels.reading import Labelled, parse_label_file, read_labelled
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.playback import open_video
from mosformer.errors import Findings, InputError, noting
from mosformer.formats.files import Format
from mosformer.formats.phases import NOT_SURGERY, QUIET_MISMATCH_SECONDS, UNLABELLED, Phases, ended_at, lengths_fit
from mosformer.study.ids import ids_in_key, is_key, new_id
from mosformer.study.review import Segments, as_segments

COLLEAGUES_WORK = Format("colleague's work", 1)
# The form's words for the settings that the readers' messages name.
OPTIONS = {
    "fps": "Frames a second",
    "unit": "Plain numbers are",
    "thousands": "1.200 means 1200",
    "first_frame": "The first frame is number",
    "first_phase": "The first phase is number",
    "ends": "End times are",
    "overlaps": "Where rows overlap",
    "change_points": "Each row lasts until the next",
    "not_phases": "Labels to pass over",
    "sheet": "Sheet",
    "tier": "Tier",
    "key": "List in a JSON file",
    **{f"columns.{role}": f"Heading of the {role}" for role in ("video", "phase", "time", "start", "end", "duration")},
}
_ABOUT_LABELS = re.compile(r"(?i)(?<![^\W\d_])(labels?|annotations?|events?|export(ed)?|timestamps?)(?![^\W\d_])")
_LENGTH_TOLERANCE = 0.05


class _ReturnedOperation(BaseModel):
    recording: str
    track: Track
    base: int
    segments: Segments
    model: int | None
    is_done: bool


class _Returned(BaseModel):
    study: str
    export: str
    reviewer: Reviewer
    saved: str
    saved_before: list[str]  # when the files were saved whose work this one goes on from
    operations: list[_ReturnedOperation]


@dataclass
class Import:
    """All that some files would bring in. Nothing is stored until `apply`."""

    folder: StudyFolder
    reviewer: str
    options: Mapping[str, Any]  # of the label readers, and `gaps`
    edits: list[tuple[Case, Edit]] = field(default_factory=list)
    ids: dict[int, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    has_labels: bool = False

    def read(self, files: Sequence[Path], report: Report) -> None:
        with self.folder.reading() as db:
            self.cases, self.classes = read_cases(db), read_classes(db)
            self.study, self.published = db.setting("id"), db.setting("published")
        if not self.cases or len(self.classes) < 2:
            raise InputError("Name the phases and add the recordings first, so that labels can be matched with them.")
        corrections, labels = [], []
        with _warnings_into(self.problems):
            for file in files:
                with noting(self.problems):
                    if _is_colleagues_work(file):
                        self._read_colleagues_work(file)
                    elif is_correction(file):
                        corrections.append(read_correction(file))
                    elif is_key(file):
                        self._read_key(file)
                    else:
                        labels.append(file)
            for recording in dict.fromkeys(each.content.recording for each in corrections):
                with noting(self.problems):
                    last = final_correction([c for c in corrections if c.content.recording == recording])
                    ids, names = zip(*self.classes, strict=True)
                    case = self._case_of(recording, last.file)
                    self._take(case, np.array(ids)[last.phases(names)], last.file, OUTSIDE_MODEL, must_be_whole=True)
            self.has_labels = bool(labels)
            self._read_labels(labels, report)
        places = {f"{file.parent}/" for file in files}
        self.problems = list(dict.fromkeys(_for_the_form(problem, places) for problem in self.problems))

    def _case_of(self, recording: str, file: Path) -> Case:
        for case in (case for case in self.cases if case.recording == recording):
            return measured(self.folder, case)
        raise InputError(f"{file}: has phases for a recording that is not in this study, or that is grouped otherwise")

    def _read_colleagues_work(self, file: Path) -> None:
        try:
            work = _Returned(**COLLEAGUES_WORK.read_json(file))
        except ValidationError:
            raise InputError(f"{file}: is damaged; ask your colleague to save it again") from None
        if work.study != self.study:
            raise InputError(f"{file}: belongs to another study")
        *earlier, action = (
            f"Returned in a colleague's folder ({work.export}), as saved at {time}"
            for time in [*work.saved_before, work.saved]
        )
        for each in work.operations:
            with noting(self.problems):
                case = self._case_of(each.recording, file)
                edit = Edit(**each.model_dump(exclude={"recording"}), reviewer=work.reviewer, action=action)
                head = case.heads.get(each.track)
                if head and head.reviewer == work.reviewer and head.action in earlier and not head.is_done:
                    edit.base = head.id  # It goes on from the unfinished work that they sent before.
                self.edits.append((case, edit))

    def _read_key(self, file: Path) -> None:
        found = ids_in_key([case.operation(self.folder) for case in self.cases], file)
        if not found:
            raise InputError(f"{file}: is a key of study ids, but for none of this study's operations")
        self.ids |= {case.id: found[case.name] for case in self.cases if case.name in found}

    def _read_labels(self, files: Sequence[Path], report: Report) -> None:
        """Sort the files into those that name their operations, and those that are named after one."""
        names = by_any_name(self.cases)
        claims: dict[bool, dict[str, SourceFile]] = {True: {}, False: {}}
        marks_not_surgery = False
        for index, file in enumerate(map(SourceFile, files)):
            report(f"Reading {file.name}", index / len(files) / 2)
            with noting(self.problems):
                # Times are not used yet, so any rate will do.
                dataset = self._dataset(self.classes, names, is_own=False, fps=25)
                title = _ABOUT_LABELS.sub(" ", file.path.stem).strip(" _-.")
                own = [*match_names([file.path.stem], names, dataset), *match_names([title], names, dataset)][:1]
                parsed = parse_label_file(file, dataset, video=own[0] if own else "")
                spellings = {plain(span.phase) for track in parsed.videos.values() for span in track.spans}
                marks_not_surgery |= plain(NOT_SURGERY) in spellings
                named = list(match_names(filter(None, parsed.videos), names, dataset))
                if not named and (len(parsed.videos) > 1 or not own):
                    raise InputError(
                        f"{file}: fits no operation. Name the file after one, such as {self.cases[0].name}, "
                        "or give it a column headed “video” with the operations' names"
                    )
                is_own = len(parsed.videos) <= 1 and bool(own)
                for name in own if is_own else named:
                    for other in (each[key] for each in claims.values() for key in each if names[key] is names[name]):
                        raise InputError(f"{other} and {file} both have labels for {name}. Import one at a time")
                    claims[is_own][name] = file
        # Where phases are given by number, one more class would change what the last number means.
        classes = self.classes if marks_not_surgery else self.classes[:-1]
        for is_own, claimed in claims.items():
            rates = {}
            for index, name in enumerate(claimed):
                report(f"Checking {name}", (1 + index / len(claimed)) / 2)
                with noting(self.problems):
                    names[name] = measured(self.folder, names[name])
                    rates[name] = self._frame_rate(names[name])
            dataset = self._dataset(classes, names, is_own, {name: rate for name, rate in rates.items() if rate})
            for name, found in read_labelled({name: claimed[name] for name in rates}, dataset, self.problems).items():
                with noting(self.problems):
                    self._take_labels(names[name], found, classes)

    def _frame_rate(self, case: Case) -> float:
        case.require_recording(self.folder)
        with open_video(SourceFile(case.paths(self.folder)[0])) as (_, playback):
            return playback.stream.fps

    def _dataset(self, classes: Sequence[Phase], names: Mapping[str, Case], is_own: bool, fps: object) -> Dataset:
        """Describe the study as the label readers need it."""
        layout: dict[str, Any] = {"fps": fps or None}
        if self.published and self.options.get("as_published"):
            layout |= load_dataset(self.published).labels.changes()
        for option in (option for option in OPTIONS if self.options.get(option) not in (None, "", [])):
            group, _, role = option.partition(".")
            layout[group] = {**layout.get(group, {}), role: self.options[option]} if role else self.options[option]
        layout["file"] = "{video}.labels" if is_own else "labels"
        values = {"phases": [phase.name for phase in classes], "labels": layout, "random_splits": {}}
        videos = RandomSplits.model_construct(videos=list(names))  # These names become no paths, so any will do.
        return Dataset.parse(values, "The options").model_copy(update={"random_splits": videos})

    def _take_labels(self, case: Case, found: Labelled, classes: Sequence[Phase]) -> None:
        ids = np.array([*(phase.id for phase in classes), UNLABELLED])  # the last, for an index of -1
        counts_frames = bool(found.frames or found.assumed_fps)
        self._take(case, ids[ended_at(found.phases, case.seconds)], found.file.path, None, counts_frames)

    def _take(self, case: Case, phases: Phases, file: Path, model: int | None, must_be_whole: bool) -> None:
        fits = lengths_fit(len(phases), case.seconds, _LENGTH_TOLERANCE)
        if not fits and (must_be_whole or len(phases) > case.seconds):
            hint = ". If it counts frames at another rate, set `labels.fps`" if model is None else ""
            raise InputError(f"{file}: its labels end at {len(phases)} s, but {case.name} at {case.seconds} s{hint}")
        lacking = max(case.seconds - len(phases), 0)
        filler = phases[-1] if lacking <= QUIET_MISMATCH_SECONDS else UNLABELLED
        phases = np.append(phases[: case.seconds], [filler] * lacking).astype(np.int64)
        if self.options.get("gaps") == "not surgery":
            phases[phases == UNLABELLED] = NOT_SURGERY_ID
        is_done, action = UNLABELLED not in phases, f"Imported from {file.name}"
        segments, base = as_segments(phases), 0 if case.work() else case.base("first")  # so that it replaces no work
        edit = Edit(base=base, segments=segments, model=model, is_done=is_done, reviewer=self.reviewer, action=action)
        self.edits.append((case, edit))

    def apply(self, is_trial: bool) -> dict[str, Any]:
        """Store it all and say what came of it. A trial says the same, and stores nothing."""
        with self.folder.writing() as db:
            rows = [self._store(db, case, edit) for case, edit in self.edits]
            _give_ids(db, self.ids)
            if is_trial:
                db.rollback()
        return {"rows": rows, "ids": len(self.ids), "problems": self.problems, "has_labels": self.has_labels}

    def _store(self, db: Database, case: Case, edit: Edit) -> dict[str, Any]:
        known = {read_case(db, case.id).base(edit.track), *(each.id for each in open_clashes(db, case.id, edit.track))}
        revision = save_edit(db, case.id, edit)
        outcome = "known" if revision.id in known else "clash" if revision.clash else "done" if edit.is_done else "open"
        segments = thinned(edit.segments or [], case.seconds)
        return {"name": case.name, "seconds": case.seconds, "segments": segments, "outcome": outcome}


def _give_ids(db: Database, ids: Mapping[int, str]) -> None:
    given, cases, changes = {study_id.casefold() for study_id in ids.values()}, read_every_case(db), dict(ids)
    for case in (case for case in cases if case.id not in ids and case.study_id.casefold() in given):
        if not case.taken_out:
            raise InputError(f"The key gives {case.study_id} to another operation than {case.name}, which has it now.")
        changes[case.id] = new_id({*changes.values(), *(each.study_id for each in cases)})
    for stage in ({id: f"/{id}" for id in changes}, changes):  # in two steps, so that two can change places
        for id, study_id in stage.items():
            db.update("operations", id, study_id=study_id)


def _is_colleagues_work(file: Path) -> bool:
    with suppress(ValueError, AttributeError, RecursionError):
        return file.suffix.lower() == ".json" and json.loads(file.read_bytes()).get("format") == COLLEAGUES_WORK.name
    return False


@contextmanager
def _warnings_into(problems: list[str]) -> Iterator[None]:
    handler, thread, logger = Findings(warnings=problems), get_ident(), logging.getLogger("mosformer")
    handler.addFilter(lambda record: record.thread == thread)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _for_the_form(problem: str, places: set[str]) -> str:
    """The readers speak of settings in a configuration, and of the files where they lie for the moment."""

    def as_field(found: re.Match[str]) -> str:
        title = OPTIONS.get(found[1].replace("segment_unit", "unit"))
        value = f" to {found[2].strip('[]')}" if found[2] else ""
        return f"the option “{title}”{value}" if title else found[0]

    for place in places:
        problem = problem.replace(place, "")
    problem = re.sub(r"\. For a format that is not built in, .*", "", problem)
    return re.sub(r"`labels\.([\w.]+)(?:: ([^`]*))?`", as_field, problem)
