"""Taking operations out of a study, and handing on people's work when their files are added again, however grouped."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from mosformer.app.cases import Case, Track, per_second, read_case, read_every_case
from mosformer.app.database import Database
from mosformer.app.editing import Edit, read_history, save_edit
from mosformer.errors import InputError
from mosformer.formats.phases import UNLABELLED
from mosformer.study.review import Segments, as_segments


def take_out(db: Database, id: int) -> None:
    if (case := read_case(db, id)).clashes:
        raise InputError(f"{case.name} has two versions that clash. Open it, and choose one of them first.")
    db.execute("UPDATE operations SET taken_out = 1 + (SELECT max(taken_out) FROM operations) WHERE id = ?", [id])


def former_owners(db: Database) -> dict[str, Case]:
    """Give the operation that each file was last taken out with, by the file's id."""
    in_turn = sorted((case for case in read_every_case(db) if case.taken_out), key=lambda case: case.taken_out)
    return {part["id"]: case for case in in_turn for part in case.parts}


def inherit(db: Database, heir: Case, owners: Mapping[str, Case]) -> None:
    """Give an operation that has just been added all that its files' former owners had."""
    own = [part["id"] for part in heir.parts]
    former = list({owners[id].id: owners[id] for id in own if id in owners}.values())
    if not any(case.id != heir.id for case in former):
        return
    covers = dict.fromkeys(tuple(rectangle) for case in former for rectangle in case.covers)
    # An operation that is split may have been two patients, so its pieces do not take its groups.
    groups = [case.groups for case in former if case.groups and all(part["id"] in own for part in case.parts)]
    db.update(
        "operations",
        heir.id,
        note="\n".join(dict.fromkeys(case.note for case in former if case.note)),
        excluded=next((case.excluded for case in former if case.excluded), ""),
        covers=list(covers),
        groups=groups[0] if groups else heir.groups,
    )
    change_ids(db, {heir.id: _study_id(db, former[0].id), former[0].id: heir.study_id})
    for case in former:
        _copy_history(db, case.id, heir.id)
    for track in ("first", "second"):
        if worked_on := [case for case in former if case.work(track)]:
            _carry_over(db, heir, track, worked_on, _on_its_clock(heir, owners, track))


def _study_id(db: Database, id: int) -> str:
    return str(db.execute("SELECT study_id FROM operations WHERE id = ?", [id]).fetchone()[0])


def change_ids(db: Database, ids: Mapping[int, str]) -> None:
    for stage in ({id: f"/{id}" for id in ids}, ids):  # in two steps, so that two can change places
        for id, study_id in stage.items():
            db.update("operations", id, study_id=study_id)


def _copy_history(db: Database, source: int, heir: int) -> None:
    """The edits become remarks, since nobody can go back to phases that are on another clock."""

    def entries(id: int) -> list[tuple[str, str, str]]:
        return [(row["reviewer"], row["time"], row["action"]) for row in reversed(read_history(db, id, "first"))]

    known = set(entries(heir))
    for reviewer, time, action in (entry for entry in entries(source) if entry not in known):
        db.insert("remarks", operation=heir, reviewer=reviewer, time=time, action=action)


def _on_its_clock(heir: Case, owners: Mapping[str, Case], track: Track) -> Segments:
    """Each file keeps its phases, to the nearest second. One that is new has none."""
    phases = np.full(heir.seconds, UNLABELLED, np.int64)
    for id, (start, end) in _spans(heir).items():
        if (owner := owners.get(id)) and (work := owner.work(track)):
            first, after = _spans(owner)[id]
            seconds = np.minimum(np.arange(end - start) + first, max(after - 1, 0))
            phases[start:end] = per_second(work.segments, owner.seconds)[seconds]
    return as_segments(phases)


def _spans(case: Case) -> dict[str, tuple[int, int]]:
    starts = [round(part["start"]) for part in case.parts]
    return dict(zip([part["id"] for part in case.parts], pairwise([*starts, case.seconds]), strict=True))


def _carry_over(db: Database, heir: Case, track: Track, former: list[Case], segments: Segments) -> None:
    """Someone must mark it as finished again. Phases that began as a model's stay so, and so never test one."""
    if (own := heir.work(track)) and own.segments == segments:
        return
    heads = [case.heads[track] for case in former]
    edit = Edit(
        track=track,
        base=heir.base(track),
        segments=segments,
        model=next((head.model for head in heads if head.model is not None), None),
        reviewer=heads[0].reviewer,
        action=f"Carried over from {' and '.join(case.name for case in former)}, when the files were regrouped",
    )
    save_edit(db, heir.id, edit)
