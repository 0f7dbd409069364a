"""Saving people's edits. One that was made from outdated phases is put aside as a clash, for a person to settle."""

from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from mosformer.app.cases import Case, Revision, Track, per_second, read_case, read_confidences
from mosformer.app.database import Database, now
from mosformer.app.phases import Line, read_classes, shown_classes
from mosformer.errors import InputError
from mosformer.formats.phases import UNLABELLED
from mosformer.study.review import Segments, describe_prediction

Mode = Literal["label", "review", "second"]
Reviewer = Annotated[Line, Field(min_length=1, max_length=200)]
Rectangle = Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=4, max_length=4)]
# These can stand in an export with study ids, where a typed reason cannot, since it may hold a name.
USUAL_REASONS = (
    *("The recording is incomplete", "The picture is too poor", "Converted to open surgery"),
    *("Another procedure", "No consent"),
)


class Edit(BaseModel):
    track: Track = "first"
    base: int  # the revision that it was made from, or 0
    segments: Annotated[Segments, Field(min_length=1)] | None
    model: int | None = None
    is_done: bool = False
    reviewer: Reviewer
    action: Line
    goes_on_from: int | None = None  # an edit of the same tab that clashed, and that this one has within it


class Remark(BaseModel):
    """A change to an operation's note, or to the reason for which it is excluded."""

    field: Literal["note", "excluded"]
    was: str
    text: str
    reviewer: Reviewer


class Covers(BaseModel):
    """The rectangles that are black in an operation's exported videos."""

    own: list[Rectangle]
    shared: list[Rectangle]  # by all operations, also those that are added later


def save_edit(db: Database, id: int, edit: Edit) -> Revision:
    """Store an edit, and return its revision, which says whether it clashed."""
    case = read_case(db, id)
    _require_sound(db, case, edit)
    content = edit.model_dump(exclude={"base", "goes_on_from"})
    head = case.heads.get(edit.track)
    is_outdated = head is not None and edit.base != head.id  # A backup may lack what it was made from.
    # An edit is sent again if its answer was lost, and a file may be dropped twice.
    for known in [head, *open_clashes(db, id, edit.track)] if head and is_outdated else []:
        if (known.segments, known.is_done) == (edit.segments, edit.is_done):
            return known
    if edit.goes_on_from in [each.id for each in open_clashes(db, id, edit.track)]:
        db.update("revisions", edit.goes_on_from, clash="settled")
    return _add(db, id, "open" if is_outdated else "", content)


def _add(db: Database, operation: int, clash: str, content: dict[str, Any]) -> Revision:
    row = {**content, "operation": operation, "clash": clash, "time": now()}
    return Revision(db.insert("revisions", **row), **row)


def _require_sound(db: Database, case: Case, edit: Edit) -> None:
    if edit.segments is None:
        return
    starts, phases = ([each["start"] for each in edit.segments], [each["phase"] for each in edit.segments])
    if starts[0] != 0 or any(later <= earlier for earlier, later in pairwise([*starts, case.seconds])):
        raise InputError(f"These phases do not fit {case.name}, which lasts {case.seconds} s.")
    if not set(phases) <= {UNLABELLED, *(each.id for each in read_classes(db))}:
        raise InputError("One of these phases is no longer in the study. Reload the page.")
    if edit.is_done and UNLABELLED in phases:
        raise InputError(f"{case.name} is not finished while some of its seconds have no phase.")


def open_clashes(db: Database, id: int, track: Track) -> list[Revision]:
    query = "SELECT * FROM revisions WHERE clash = 'open' AND operation = ? AND track = ? ORDER BY id"
    return [Revision(**row) for row in db.execute(query, [id, track])]


def settle(db: Database, id: int, track: Track, clash: int, base: int, takes_it: bool, reviewer: str) -> None:
    """Let the clashing revision stand, or the one that it clashed with. The history keeps both."""
    case = read_case(db, id)
    aside = next((each for each in open_clashes(db, id, track) if each.id == clash), None)
    if not aside or base != case.base(track):  # Someone was quicker, and the editor shows what has become of it.
        return
    chosen = aside if takes_it else case.heads[track]
    db.update("revisions", clash, clash="settled")
    content = {key: getattr(chosen, key) for key in ("track", "segments", "model", "is_done", "reviewer")}
    _add(db, id, "", {**content, "action": f"{reviewer} settled a clash in favour of these phases"})


def save_remark(db: Database, id: int, remark: Remark) -> str | None:
    """Store a remark, unless another has come first. That one's text is then returned."""
    stored, text = getattr(read_case(db, id), remark.field), remark.text.strip()
    if stored not in (remark.was, text):
        return str(stored)
    if stored != text:
        said, taken_back = ("Note", "Removed the note") if remark.field == "note" else ("Excluded", "Included again")
        db.update("operations", id, **{remark.field: text})
        action = f"{said}: {text}" if text else taken_back
        db.insert("remarks", operation=id, reviewer=remark.reviewer, time=now(), action=action)
    return None


def save_covers(db: Database, id: int, was: Covers, covers: Covers) -> None:
    """Store the rectangles, unless they were drawn without a sight of the present ones."""
    if Covers(own=read_case(db, id).covers, shared=db.setting("covers", [])) not in (was, covers):
        raise InputError("The rectangles were changed in another tab meanwhile. Cancel, and open them again.")
    db.update("operations", id, covers=covers.own)
    db.set_setting("covers", covers.shared)


def read_history(db: Database, id: int, track: Track) -> list[dict[str, Any]]:
    """List what was done, the latest first. A blind reviewer sees only that track's."""
    query = "SELECT id, reviewer, time, action, clash FROM revisions WHERE operation = ? AND track = ?"
    rows = db.execute(query, [id, track]).fetchall()
    if track == "first":
        rows += db.execute("SELECT reviewer, time, action FROM remarks WHERE operation = ?", [id])
    return sorted(map(dict, reversed(rows)), key=lambda row: row["time"], reverse=True)


def read_revision(db: Database, id: int) -> Revision:
    if row := db.execute("SELECT * FROM revisions WHERE id = ?", [id]).fetchone():
        return Revision(**row)
    raise InputError("There is no such edit in this study.")


def editor_data(db: Database, case: Case, mode: Mode, is_anonymous: bool = False) -> dict[str, Any]:
    """Give what the editor shows. Labels from nothing and a second review are made without a sight of the model's."""
    track: Track = "second" if mode == "second" else "first"
    work = case.work(track)
    is_from_model = work.model is not None if work else mode == "review"
    predicted = case.predicted if is_from_model else None
    source, prediction = work or predicted, None
    if predicted:
        prediction = describe_prediction(per_second(predicted.segments, case.seconds), read_confidences(db, case))
    return {
        "title": case.study_id if is_anonymous else case.name,
        "seconds": case.seconds,
        "phases": shown_classes(db),
        "parts": [part._asdict() for part in case.named_parts(is_anonymous)],
        "flags": [] if track == "second" else case.all_flags if predicted else case.flags,
        "prediction": predicted and prediction and {**prediction, "model": predicted.model},
        "segments": source.segments if source else [{"start": 0, "phase": UNLABELLED}],
        "model": source.model if source else None,
        "track": track,
        "base": case.base(track),
        "is_done": bool(work and work.is_done),
    }
