"""Taking operations out of a study, and handing on people's work when their files are added again, however grouped."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from mosformer.app.cases import Case, Track, per_second, read_case, read_every_case
from mosformer.app.database import Database
from mosformer.app.editing import Edit, read_history, save_edit
from mosformer.app.phases import NOT_SURGERY_ID
from mosformer.errors import InputError
from mosformer.formats.phases import UNLABELLED, find_segments
from mosformer.study.ids import new_id
from mosformer.study.review import Segments, as_segments


def take_out(db: Database, id: int) -> None:
    if (case := read_case(db, id)).clashes:
        raise InputError(f"{case.name} has two versions that clash. Open it, and choose one of them first.")
    db.execute("UPDATE operations SET taken_out = 1 + (SELECT max(taken_out) FROM operations) WHERE id = ?", [id])


def former_owners(db: Database) -> dict[str, Case]:
    """Give the operation that each file was last taken out with, by the file's id."""
    in_turn = sorted((case for case in read_every_case(db) if case.taken_out), key=lambda case: case.taken_out)
    return {part["id"]: case for case in in_turn for part in case.parts}


def _former_owners_of(heir: Case, owners: Mapping[str, Case]) -> list[Case]:
    found = (owners[part["id"]] for part in heir.parts if part["id"] in owners)
    return list({case.id: case for case in found}.values())


def inherit(db: Database, heir: Case, owners: Mapping[str, Case]) -> None:
    """Give an operation that has just been added all that its files' former owners had."""
    own = [part["id"] for part in heir.parts]
    former = _former_owners_of(heir, owners)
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
    for case in former:
        _copy_history(db, case.id, heir.id)
    for track in ("first", "second"):
        worked_on = [case for case in former if case.work(track)]
        _carry_over(db, heir, track, worked_on or former, _on_its_clock(heir, owners, track) if worked_on else None)


def hand_on_study_id(db: Database, heir: Case, owners: Mapping[str, Case], is_back: bool) -> None:
    """Earlier exports must go on meaning the same patient.

    So an operation that is back with the same files has its own id again. Another takes the id of one whose recording
    it has most of. Ids are unique, so a row that is out of the study holds on to its own as `ID/row`.
    """
    own = {part["id"] for part in heir.parts}

    def shared_bytes(case: Case) -> int:
        return sum(part["bytes"] for part in case.parts if part["id"] in own)

    former = _former_owners_of(heir, owners)
    mostly_here = [case for case in former if 2 * shared_bytes(case) > sum(part["bytes"] for part in case.parts)]
    best = max(mostly_here, key=lambda case: (bool(case.work()), shared_bytes(case)), default=heir)
    wanted = (heir if is_back else best).study_id.partition("/")[0]
    holders = {row["study_id"]: row for row in db.execute("SELECT id, study_id, taken_out FROM operations")}
    if (holder := holders.get(wanted)) and holder["taken_out"]:
        db.update("operations", holder["id"], study_id=f"{wanted}/{holder['id']}")
    elif holder and holder["id"] != heir.id:
        wanted = new_id(set(holders))
    db.update("operations", heir.id, study_id=wanted)


def _copy_history(db: Database, source: int, heir: int) -> None:
    """The edits become remarks, since nobody can go back to phases that are on another clock."""

    def entries(id: int) -> list[tuple[str, str, str]]:
        return [(row["reviewer"], row["time"], row["action"]) for row in reversed(read_history(db, id, "first"))]

    known = set(entries(heir))
    for reviewer, time, action in (entry for entry in entries(source) if entry not in known):
        db.insert("remarks", operation=heir, reviewer=reviewer, time=time, action=action)


def _on_its_clock(heir: Case, owners: Mapping[str, Case], track: Track) -> Segments:
    """Each file keeps its phases, to the nearest second. One that is new has none.

    What is not surgery is rounded outwards instead, since exports must go on hiding all of it.
    """
    phases, is_hidden = np.full(heir.seconds, UNLABELLED, np.int64), np.zeros(heir.seconds, bool)
    for id, (start, end) in _spans(heir).items():
        if (owner := owners.get(id)) and (work := owner.work(track)):
            (first, after), earlier = _spans(owner)[id], per_second(work.segments, owner.seconds)
            seconds = np.minimum(np.arange(round(end) - round(start)) + round(first), max(round(after) - 1, 0))
            phases[round(start) : round(end)] = earlier[seconds]
            for begins, ends, phase in find_segments(earlier):
                if phase == NOT_SURGERY_ID and begins < after and first < ends:
                    moved = np.round(np.clip([begins, ends], first, after) + start - first, 3)
                    is_hidden[math.floor(moved[0]) : math.ceil(moved[1])] = True
    return as_segments(np.where(is_hidden, NOT_SURGERY_ID, phases))


def _spans(case: Case) -> dict[str, tuple[float, float]]:
    starts = [part["start"] for part in case.parts]
    return dict(zip([part["id"] for part in case.parts], pairwise([*starts, case.seconds]), strict=True))


def _carry_over(db: Database, heir: Case, track: Track, former: list[Case], segments: Segments | None) -> None:
    """Someone must mark it as finished again. Phases that began as a model's stay so, and so never test one."""
    if segments == (own.segments if (own := heir.work(track)) else None):
        return
    heads = [case.heads[track] for case in (*former, heir) if track in case.heads]
    edit = Edit(
        track=track,
        base=heir.base(track),
        segments=segments,
        model=next((head.model for head in heads if segments and head.model is not None), None),
        reviewer=heads[0].reviewer,
        action=f"Carried over from {' and '.join(case.name for case in former)}, when the files were regrouped",
    )
    save_edit(db, heir.id, edit)
