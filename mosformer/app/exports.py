"""What leaves the app. Each export is a folder of its own, which says where it came from and is never changed."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import Any, Literal
from urllib.parse import quote

import numpy as np
from pydantic import BaseModel

from mosformer.app.analysis import KINDS, GroupComparison, compare_groups, draw_groups, reviewers_agreement
from mosformer.app.cases import OUTSIDE_MODEL, Case, per_second, read_cases, read_confidences
from mosformer.app.database import Database, StudyFolder, now
from mosformer.app.editing import USUAL_REASONS, editor_data, open_clashes
from mosformer.app.imports import COLLEAGUES_WORK
from mosformer.app.phases import NOT_SURGERY_ID, read_classes
from mosformer.app.recordings import measured
from mosformer.app.tasks import Report
from mosformer.app.training import read_models
from mosformer.datasets.recordings import SMALL_COPY_SUFFIX
from mosformer.errors import InputError
from mosformer.formats.files import FIGURE_SUFFIXES, atomic, write_text
from mosformer.formats.phases import find_segments
from mosformer.predict import Prediction, write_subtitles
from mosformer.report.table_files import inert
from mosformer.report.wording import NOT_A_DEVICE, counted, describe_held_out
from mosformer.study import workbook
from mosformer.study.copies import Hidden, write_small_copy
from mosformer.study.ids import key_row
from mosformer.study.results import Result
from mosformer.study.review import render_page

_TITLES = {"results": "Results", "videos": "Videos", "colleague": "For a colleague"}
_SHARED_HEIGHT, _SHARED_FPS = 540, 15
_ONE_AT_A_TIME = {kind: Lock() for kind in _TITLES}


class Request(BaseModel):
    kind: Literal["results", "videos", "colleague"]
    with_names: bool = False  # in place of study ids
    column: str = ""  # of the sheet of groups
    with_predicted: bool = False  # among the groups
    operations: list[int] = []  # whose videos are wanted
    is_blind: bool = False
    accepts_unreviewed: bool = False


@dataclass
class Entry(Result):
    """An operation as the workbook takes it, with the status that it has in the study."""

    standing: str = ""

    @property
    def status(self) -> str:
        return self.standing


def unreviewed(cases: Sequence[Case], request: Request) -> list[str]:
    """Name the operations whose video would leave without anyone having marked what is not surgery."""
    return [case.name for case in cases if case.id in request.operations and not case.is_done]


def _hidden(db: Database, case: Case) -> Hidden:
    """What anyone has marked is hidden, also in a version that clashes and may yet be the one that stands."""
    aside = [each for track in case.clashes for each in open_clashes(db, case.id, track)]
    versions = [case.work() or case.predicted, case.work("second")]
    versions += [each if each.segments else case.predicted for each in aside]
    marked = [per_second(each.segments if each else None, case.seconds) == NOT_SURGERY_ID for each in versions]
    found = find_segments(np.any(marked, axis=0).astype(np.int64))
    stretches = [(start - 1, end) for start, end, holds in found if holds]  # It may begin in the second before.
    return Hidden(stretches, [*db.setting("covers", []), *case.covers])


class Export:
    """It takes the study as it is at one moment, so that edits made meanwhile cannot get half into it."""

    def __init__(self, folder: StudyFolder, request: Request) -> None:
        self.folder, self.request, self.is_anonymous = folder, request, not request.with_names
        with folder.reading() as db:
            chosen = [case for case in read_cases(db) if case.id in request.operations]
        for case in chosen:
            case.require_recording(folder)
            measured(folder, case)
        with folder.reading() as db:
            self.classes, self.models, self.study = read_classes(db), read_models(db), db.setting("id")
            cases = [case for case in read_cases(db) if request.kind == "results" or case.id in request.operations]
            self.cases = sorted(cases, key=lambda case: case.study_id) if self.is_anonymous else cases
            self.entries = [self._entry(db, case) for case in self.cases]
            self.hidden = [_hidden(db, case) for case in self.cases if request.kind != "results"]
            self.pages = [self._page(db, case) for case in self.cases if request.kind == "colleague"]
        if not self.cases:
            raise InputError("There are no operations to export.")
        self.made = now()

    def write(self, report: Report) -> int:
        with _ONE_AT_A_TIME[self.request.kind], self._new_folder() as (place, row):
            if self.request.kind == "results":
                about = self._write_results(place, report)
            elif self.request.kind == "videos":
                about = self._write_videos(place, report)
            else:
                about = self._write_colleagues_folder(place, report)
            write_text(place / "About.txt", "".join(f"{item}: {text}\n\n" for item, text in about.items()))
        with self.folder.writing() as db:
            return db.insert("exports", **row)

    @contextmanager
    def _new_folder(self) -> Iterator[tuple[Path, dict[str, str]]]:
        models = " and ".join(map(str, self._used_models()))
        origin = f"model {models}" if models else "no model"
        name = stem = f"{datetime.now():%Y-%m-%d %H.%M} {_TITLES[self.request.kind]}, {origin}"
        number = 1
        while (self.folder.exports / name).exists():
            name = f"{stem} ({(number := number + 1)})"
        names = "study ids" if self.is_anonymous else "the files' names"
        summary = f"{counted(len(self.cases), 'operation')}, with {names}, from {origin}"
        with atomic(self.folder.exports / name) as place:
            place.mkdir()
            yield place, {"kind": self.request.kind, "made": self.made, "folder": name, "summary": summary}

    def _used_models(self) -> list[int]:
        shown = [case for case in self.cases if self.request.kind != "results" or case.status in KINDS]
        return sorted({case.model for case in shown if case.model})

    def _entry(self, db: Database, case: Case) -> Entry:
        """In the results, only an operation with a whole set of phases has any."""
        ids, names = zip(*self.classes, strict=True)
        prediction = Prediction("", names, parts=case.named_parts(self.is_anonymous), is_reviewed=case.is_done)
        if case.status in KINDS:
            places = np.zeros(max(ids) + 1, np.int64)
            places[list(ids)] = range(len(ids))
            confidences = np.full(case.seconds, np.nan, np.float32) if case.is_done else read_confidences(db, case)
            phases = places[per_second(case.segments, case.seconds)]
            prediction = prediction._replace(phases=phases, confidences=confidences)
        problem = case.excluded or case.problem
        if problem and self.is_anonymous and problem not in USUAL_REASONS:
            problem = "The reason may hold a name, so it is shown in the app alone."
        operation = case.operation(self.folder, self.is_anonymous)
        flags = [
            *case.all_flags,
            *(f"its {track} review has a clash that is not settled" for track in sorted(case.clashes)),
        ]
        return Entry(operation, prediction, flags=flags, problem=problem, standing=case.status)

    def _page(self, db: Database, case: Case) -> dict[str, Any]:
        """A blind colleague sees no earlier second review either, so theirs will clash with it, and not replace it."""
        if not self.request.is_blind:
            return editor_data(db, case, "review", self.is_anonymous)
        return editor_data(db, replace(case, heads={}) if case.work("second") else case, "second", self.is_anonymous)

    def _about(self) -> dict[str, str]:
        counts = Counter(case.status for case in self.cases)
        about = {
            "Made": f"{self.made[:16].replace('T', ' ')} UTC, by mosformer {version('mosformer')}",
            "Operations": ", ".join(f"{count} {status}" for status, count in counts.items()),
        }
        models = [self.models[id] for id in self._used_models()]
        about["Model"] = "; ".join(model.title for model in models) or "None of this study's models had a part in it."
        for model in models:
            about[f"Verdict on model {model.id}"] = f"{model.verdict} {describe_held_out(model.scores)}"
        return about | {"Names": "Study ids" if self.is_anonymous else "Those of the files", "Use": NOT_A_DEVICE}

    def _write_results(self, place: Path, report: Report) -> dict[str, str]:
        report("Writing the workbook", 0)
        phases, names = self.classes[:-1], [each.name for each in self.classes]
        about = self._about() | {
            "Status": (
                "A labelled operation was given its phases by a person, from nothing. A reviewed one has a model's, "
                "checked by a person. A predicted one has a model's, unchecked. Any other has no durations."
            ),
            "Durations": workbook.ABOUT_DURATIONS,
        }
        sheets = {
            "Operations": self._operations(names),
            "Segments": workbook.segments_table(self.entries),
            "Summary": self._summary(names[:-1]),
        }
        if self.request.column:
            comparison = compare_groups(self.cases, phases, self.request.column, self.request.with_predicted)
            sheets |= {"Groups": _groups_table(comparison), "Tests": _tests_table(comparison)}
            about["Figure"] = comparison.caption
            report("Drawing the figure", 0.5)
            draw_groups(comparison, [place / f"groups{suffix}" for suffix in FIGURE_SUFFIXES])
        if found := reviewers_agreement(self.cases, phases):
            sheets |= {"Agreement": _agreement_table(found), "Kappa": _kappa_table(found, self.is_anonymous)}
        for id in self._used_models():
            sheets[f"Errors of model {id}"] = workbook.errors_table(self.models[id].scores)
        workbook.save_sheets(place / "durations.xlsx", {**sheets, "About": [("Item", "Value"), *about.items()]})
        return about

    def _operations(self, names: Sequence[str]) -> list[workbook.Row]:
        def model(case: Case) -> int | str | None:
            return None if case.status not in KINDS else "from outside" if case.model == OUTSIDE_MODEL else case.model

        columns: workbook.Columns[Case] = [
            ("Model", model),
            ("Reviewer", lambda case: case.heads["first"].reviewer if case.work() else None),
        ]
        if column := self.request.column:
            columns.append((column, lambda case: case.groups.get(column)))
        if not self.is_anonymous:
            columns += [("Study id", lambda case: case.study_id), ("Note", lambda case: case.note)]
        both = workbook.operations_table(self.entries, names), workbook.table(columns, self.cases)
        return [[*usual, *more] for usual, more in zip(*both, strict=True)]

    def _summary(self, names: Sequence[str]) -> list[workbook.Row]:
        rows: list[workbook.Row] = []
        for kinds in [*([kind] for kind in KINDS), KINDS[:2]]:
            chosen = [entry for entry in self.entries if entry.status in kinds]
            headings, *own = workbook.summary_table(chosen, names)
            if {entry.status for entry in chosen} == set(kinds):
                rows += [[" and ".join(kinds), *row] for row in own]
        return [["Status", *headings], *rows]

    def _videos(self, place: Path, report: Report) -> Iterator[tuple[Entry, Path]]:
        taken: set[str] = set()
        for index, (case, entry) in enumerate(zip(self.cases, self.entries, strict=True)):
            report(f"Copying the video of {case.name}, {index + 1} of {len(self.cases)}", index / len(self.cases))
            name = re.sub(r'[\\/:*?"<>|]|^\.', "_", entry.name)[:60]
            name = f"{name} ({index + 1})" if name.casefold() in taken else name
            taken.add(name.casefold())
            file = place / f"{name}{SMALL_COPY_SUFFIX}"
            write_small_copy(entry.operation.timed_parts, file, self.hidden[index], _SHARED_HEIGHT, _SHARED_FPS)
            yield entry, file

    def _about_videos(self) -> dict[str, str]:
        unseen = [entry.name for entry, case in zip(self.entries, self.cases, strict=True) if not case.is_done]
        warning = {"Not reviewed": f"These may show faces or names: {', '.join(unseen)}"} if unseen else {}
        hidden = "They have no sound and no metadata. What was marked as not surgery, or covered, is black."
        return self._about() | {"Videos": hidden, **warning}

    def _write_videos(self, place: Path, report: Report) -> dict[str, str]:
        for entry, file in self._videos(place, report):
            if entry.seconds:
                write_subtitles(entry.final, file.with_suffix(".vtt"))
        return self._about_videos()

    def _write_colleagues_folder(self, place: Path, report: Report) -> dict[str, str]:
        operations = []
        for case, page, (_, file) in zip(self.cases, self.pages, self._videos(place, report), strict=True):
            source = {"urls": [quote(file.name)], "name": file.name, "start": 0, "end": case.seconds}
            operations.append({**page, "recording": case.recording, "sources": [source]})
        stamp = {"format": COLLEAGUES_WORK.name, "version": COLLEAGUES_WORK.version, "study": self.study}
        data = {"stamp": {**stamp, "export": self.made}, "operations": operations}
        write_text(place / "Open me.html", render_page("colleague.js", _TITLES["colleague"], data))
        how = "Open the page “Open me.html” in a browser. Nothing needs to be installed, and nothing is sent anywhere."
        return {"To begin": how, **self._about_videos()}


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def _groups_table(comparison: GroupComparison) -> list[workbook.Row]:
    headings = ["Phase", comparison.column, "Operations with it", "Median (s)", "Lower quartile (s)"]
    headings += ["Upper quartile (s)", "Median's 95% interval from (s)", "Median's 95% interval to (s)"]
    nothing = None, None
    rows: list[workbook.Row] = [
        [phase.name, group, each.operations, each.median, *(each.quartiles or nothing), *(each.interval or nothing)]
        for phase in comparison.phases
        for group, each in zip(comparison.groups, phase.described, strict=True)
    ]
    return [headings, *rows]


def _tests_table(comparison: GroupComparison) -> list[workbook.Row]:
    rows: list[workbook.Row] = [
        [each.name, *each.outcome, each.corrected] for each in comparison.phases if each.outcome
    ]
    return [["Phase", "Test", "Statistic", "p", "p after Holm's correction"], *rows]


def _agreement_table(found: dict[str, Any]) -> list[workbook.Row]:
    columns: workbook.Columns[dict[str, Any]] = [
        ("Phase", lambda row: row["phase"]),
        ("Operations", lambda row: row["operations"]),
        ("Mean absolute difference (s)", lambda row: round(row["error"], 1)),
        ("Second minus first (s)", lambda row: round(row["bias"], 1)),
        ("Lower limit of agreement (s)", lambda row: row["limits"] and round(row["limits"][0], 1)),
        ("Upper limit of agreement (s)", lambda row: row["limits"] and round(row["limits"][1], 1)),
        ("ICC(2,1)", lambda row: _rounded(row["icc"], 3)),
    ]
    return workbook.table(columns, found["phases"])


def _kappa_table(found: dict[str, Any], is_anonymous: bool) -> list[workbook.Row]:
    key = "study_id" if is_anonymous else "name"
    columns: workbook.Columns[dict[str, Any]] = [
        ("Operation", lambda row: row.get(key, "All together")),
        ("First reviewer", lambda row: row.get("first")),
        ("Second reviewer", lambda row: row.get("second")),
        ("Share of seconds alike", lambda row: _rounded(row["same"], 3)),
        ("Cohen's kappa", lambda row: _rounded(row["kappa"], 3)),
    ]
    return workbook.table(columns, [found, *found["operations"]])


def list_exports(folder: StudyFolder, db: Database) -> list[dict[str, Any]]:
    """List those that are still there, the latest first."""
    rows = db.execute("SELECT * FROM exports ORDER BY id DESC")
    return [
        {**row, "path": str(place), "files": sorted(file.name for file in place.iterdir())}
        for row in rows
        if (place := folder.exports / row["folder"]).is_dir()
    ]


def key_as_csv(folder: StudyFolder, cases: Sequence[Case]) -> bytes:
    """Write the key of study ids as `predict --study-ids` reads it. It is never put among the exports."""
    rows = [
        key_row(case.study_id, case.operation(folder), case.recording, [part["id"] for part in case.parts])
        for case in cases
    ]
    return _as_csv([list(rows[0]), *(list(row.values()) for row in rows)] if rows else [["study_id", "name"]])


def _as_csv(rows: Sequence[Sequence[str]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows([list(map(inert, row)) for row in rows])
    return text.getvalue().encode("utf-8-sig")  # as Excel needs it
