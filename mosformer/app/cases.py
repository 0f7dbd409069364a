"""What a study knows of each operation: its recording, the model's phases, and people's."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mosformer.app.database import Database, StudyFolder
from mosformer.datasets.recordings import as_unicode, in_natural_order
from mosformer.datasets.source_files import SourceFile, recording_id
from mosformer.errors import InputError
from mosformer.formats.phases import UNLABELLED, Phases
from mosformer.predict import Part
from mosformer.study.operations import Operation
from mosformer.study.review import Segments

Track = Literal["first", "second"]  # the study's own phases, and those of a blind second reviewer
OUTSIDE_MODEL = 0  # stands for a model's id where phases began as those of `mosformer predict`
_STRIPES_IN_A_LIST = 150
_HEADS = "SELECT max(id) FROM revisions WHERE clash = '' AND {} GROUP BY operation, track"


class Revision(NamedTuple):
    """A track's phases after one edit. Revisions are only ever added, so they are its history."""

    id: int
    operation: int
    track: Track
    clash: str  # `open` or `settled` if it was made from an older revision than the last, and so was put aside
    model: int | None  # from whose phases these began, unless they were made from nothing
    is_done: bool
    reviewer: str
    time: str
    action: str
    segments: Segments | None  # none after going back to the model's


class Predicted(NamedTuple):
    model: int
    confidence: float
    flags: list[str]
    segments: Segments


@dataclass
class Case:
    """One operation of a study."""

    id: int
    study_id: str
    name: str
    recording: str  # the id of its content
    parts: list[dict[str, Any]]  # as `describe_part` gives them; once they are measured, with their `start` too
    seconds: int  # 0 until it is measured
    flags: list[str]  # about the recording
    problem: str
    excluded: str  # the reason
    note: str
    covers: list[list[float]]  # rectangles: left, top, width and height, as shares of the picture
    groups: dict[str, str]  # its row in the sheet of groups
    taken_out: int  # 0 while it is in the study, and higher the later it left
    heads: dict[Track, Revision] = field(default_factory=dict)  # each track's last revision
    clashes: set[Track] = field(default_factory=set)
    predicted: Predicted | None = None

    def work(self, track: Track = "first") -> Revision | None:
        """Return the phases that people have given it, if there are any."""
        head = self.heads.get(track)
        return head if head and head.segments else None

    def base(self, track: Track) -> int:
        return self.heads[track].id if track in self.heads else 0

    @property
    def status(self) -> str:
        if self.excluded:
            return "excluded"
        if work := self.work():
            return "in progress" if not work.is_done else "labelled" if work.model is None else "reviewed"
        return "failed" if self.problem else "predicted" if self.predicted else "unlabelled"

    @property
    def is_done(self) -> bool:
        return self.status in ("labelled", "reviewed")

    @property
    def second_status(self) -> str:
        work = self.work("second")
        return "waiting" if not work else "done" if work.is_done else "in progress"

    def is_hidden_from(self, reviewer: str) -> bool:
        """Whoever is in the middle of its second review must see no other phases of it."""
        second = self.work("second")
        return bool(second and not second.is_done and second.reviewer == reviewer)

    @property
    def segments(self) -> Segments | None:
        """These are the phases that stand: people's, or else the model's."""
        source = self.work() or self.predicted
        return source.segments if source else None

    @property
    def model(self) -> int | None:
        """This is the model from which the phases that stand came."""
        source = self.work() or self.predicted
        return source.model if source else None

    @property
    def all_flags(self) -> list[str]:
        return [*self.flags, *(self.predicted.flags if self.predicted and not self.is_done else [])]

    def paths(self, folder: StudyFolder) -> list[Path]:
        return [folder.path / part["path"] for part in self.parts]

    def named_parts(self, is_anonymous: bool = False) -> list[Part]:
        """A recording in one file has none."""
        return [
            Part(f"part {number}" if is_anonymous else as_unicode(Path(part["path"]).name), part["start"])
            for number, part in enumerate(self.parts if self.parts[1:] and self.seconds else [], start=1)
        ]

    def operation(self, folder: StudyFolder, is_anonymous: bool = False) -> Operation:
        name = self.study_id if is_anonymous else self.name
        return Operation.of_files(name, self.paths(folder), is_anonymous)

    def absence(self, folder: StudyFolder) -> str:
        """Say which file is not as it was added, if any."""
        for path, part in zip(self.paths(folder), self.parts, strict=True):
            if not _holds(path, part):
                return as_unicode(
                    f"The recording {path} {'has changed' if path.is_file() else 'is missing'}. Connect its drive or, "
                    "if it has moved, add its new folder under Set up. Its phases are safe."
                )
        return ""

    def require_recording(self, folder: StudyFolder) -> None:
        if absence := self.absence(folder):
            raise InputError(absence)

    def as_row(self, reviewer: str) -> dict[str, Any]:
        """Describe it for the lists that this reviewer sees."""
        work, second = self.work(), self.work("second")
        hidden = {"segments": None, "note": "", "flags": ["hidden until your second review is done"]}
        return {
            **{key: getattr(self, key) for key in ("id", "study_id", "name", "seconds", "status", "second_status")},
            **{key: getattr(self, key) for key in ("problem", "excluded", "note", "model", "covers")},
            "parts": [as_unicode(Path(part["path"]).name) for part in self.parts],
            "flags": self.all_flags,
            "recording_flags": self.flags,
            "clashes": sorted(self.clashes),
            "confidence": self.predicted and self.predicted.confidence,
            "reviewer": work and work.reviewer,
            "second_reviewer": second and second.reviewer,
            "segments": self.segments and thinned(self.segments, self.seconds),
            **(hidden if self.is_hidden_from(reviewer) else {}),
        }


def describe_part(folder: StudyFolder, path: Path) -> dict[str, Any]:
    id, found = recording_id(SourceFile(path)), path.stat()
    return {"path": folder.stored_path(path), "id": id, "bytes": found.st_size, "modified": found.st_mtime_ns}


def _holds(path: Path, part: dict[str, Any]) -> bool:
    """Recorders use their names again, and some cut all their files to one size."""
    if not path.is_file() or (found := path.stat()).st_size != part["bytes"]:
        return False
    return found.st_mtime_ns == part.get("modified") or _id_of(path, found.st_mtime_ns) == part["id"]


@cache
def _id_of(path: Path, _modified: int) -> str:
    return recording_id(SourceFile(path))


def thinned(segments: Segments, seconds: int) -> Segments:
    """Leave out the segments that would be too narrow to see in a list."""
    ends = [*(each["start"] for each in segments[1:]), seconds]
    stripes = (
        (each, each["start"] * _STRIPES_IN_A_LIST // seconds, end * _STRIPES_IN_A_LIST // seconds)
        for each, end in zip(segments, ends, strict=True)
    )
    return [each for each, first, last in stripes if first < last]


def per_second(segments: Segments | None, seconds: int) -> Phases:
    phases = np.full(seconds, UNLABELLED, np.int64)
    for each, then in zip(segments or [], [*(segments or [])[1:], None], strict=False):
        phases[each["start"] : then and then["start"]] = each["phase"]
    return phases


def read_cases(db: Database, only: int | None = None) -> list[Case]:
    """Read the study's operations in the order of their names, or just one."""
    by_name = {case.name: case for case in read_every_case(db, only) if not case.taken_out}
    return [by_name[name] for name in in_natural_order(by_name)]


def read_every_case(db: Database, only: int | None = None) -> list[Case]:
    """Read those that were taken out too."""

    def rows(query: str, column: str = "operation") -> sqlite3.Cursor:
        return db.execute(query.format("1" if only is None else f"{column} = {only:d}"))

    cases = {row["id"]: Case(**row) for row in rows("SELECT * FROM operations WHERE {}", "id")}
    for row in rows(f"SELECT * FROM revisions WHERE id IN ({_HEADS})"):
        cases[row["operation"]].heads[row["track"]] = Revision(**row)
    for id, track in rows("SELECT operation, track FROM revisions WHERE clash = 'open' AND {}"):
        cases[id].clashes.add(track)
    for id, *found in rows("SELECT operation, model, confidence, flags, segments FROM predictions WHERE {}"):
        cases[id].predicted = Predicted(*found)
    return list(cases.values())


def read_case(db: Database, id: int) -> Case:
    for case in read_cases(db, id):
        return case
    raise InputError("This operation is no longer in the study.")


def by_any_name(cases: Sequence[Case]) -> dict[str, Case]:
    """A user's file may call an operation by its name, by its study id, or by the name of its only file."""
    stems = [(Path(case.parts[0]["path"]).stem, case) for case in cases]
    uses = Counter(stem for stem, _ in stems)
    files = {stem: case for stem, case in stems if uses[stem] == 1 and not case.parts[1:]}
    return files | {case.study_id: case for case in cases} | {case.name: case for case in cases}


def read_confidences(db: Database, case: Case) -> NDArray[np.float32]:
    (blob,) = db.execute("SELECT confidences FROM predictions WHERE operation = ?", [case.id]).fetchone()
    return np.frombuffer(blob, "<f4")


def queues(cases: Sequence[Case]) -> dict[str, list[int]]:
    """Give the order in which operations are best taken, for each kind of work.

    Those that are labelled from nothing test the model, and those that are done twice test the reviewers, so both
    are drawn at random, as study ids are. The review takes the flagged first, and then the least confident.
    """
    drawn = sorted(
        (case for case in cases if case.status not in ("excluded", "failed")), key=lambda case: case.study_id
    )
    begun = [case for case in drawn if case.status == "in progress"]
    doubts = {case.id: (not case.all_flags, case.predicted.confidence) for case in drawn if case.predicted}
    predicted = sorted((case for case in drawn if case.status == "predicted"), key=lambda case: doubts[case.id])
    chosen = {
        "label": [*(case for case in begun if case.model is None), *(case for case in drawn if not case.work())],
        "review": [*(case for case in begun if case.model is not None), *predicted],
        "second": [
            *(case for case in drawn if case.second_status == "in progress"),
            *(case for case in drawn if case.second_status == "waiting" and case.is_done),
        ],
    }
    return {kind: [case.id for case in each] for kind, each in chosen.items()}
