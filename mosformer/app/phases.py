"""A study's phases. Labels refer to them by id, so they can be renamed, reordered and added to at any time."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel

from mosformer.app.database import Database
from mosformer.config.dataset import MAX_PHASES
from mosformer.config.settings import load_settings
from mosformer.datasets.labels.names import plain
from mosformer.errors import InputError
from mosformer.formats.phases import NOT_SURGERY
from mosformer.study.review import describe_phases

NOT_SURGERY_ID = 0
Line = Annotated[str, AfterValidator(lambda text: " ".join(text.split()))]


class Phase(NamedTuple):
    id: int
    name: str


class TypedPhase(BaseModel):
    id: int | None = None  # unless it is new
    name: Line


def read_phases(db: Database) -> list[Phase]:
    return [Phase(*row) for row in db.execute("SELECT id, name FROM phases ORDER BY position")]


def read_classes(db: Database) -> list[Phase]:
    """List all that a second can be: the phases, and then not surgery."""
    return [*read_phases(db), Phase(NOT_SURGERY_ID, NOT_SURGERY)]


def shown_classes(db: Database) -> list[dict[str, Any]]:
    ids, names = zip(*read_classes(db), strict=True)
    return describe_phases(names, ids)


def published_phases() -> list[dict[str, Any]]:
    datasets = load_settings({"preset": "laptop"}).datasets
    return [{"name": name, "title": each.title, "phases": each.phases} for name, each in datasets.items()]


def write_phases(db: Database, typed: Sequence[TypedPhase]) -> None:
    names = [phase.name for phase in typed]
    if not 2 <= len(names) < MAX_PHASES or not all(names):
        raise InputError(f"A study needs from 2 to {MAX_PHASES - 1} phases, each with a name.")
    uses = Counter(map(plain, [*names, NOT_SURGERY, "Total"]))
    for name in (name for name in names if uses[plain(name)] > 1):
        is_ours = plain(name) in map(plain, [NOT_SURGERY, "Total"])
        raise InputError(f"Every study has “{name}” already." if is_ours else f"Two phases are called “{name}”.")
    for phase in read_phases(db):
        if phase.id not in {each.id for each in typed}:
            if _is_used(db, phase.id):
                raise InputError(f"“{phase.name}” cannot be removed, since it has been used. You can rename it.")
            db.execute("DELETE FROM phases WHERE id = ?", [phase.id])
    for position, each in enumerate(typed):
        db.execute("REPLACE INTO phases VALUES (?, ?, ?)", [each.id or None, each.name, position])


def _is_used(db: Database, phase: int) -> bool:
    in_labels = "SELECT 1 FROM revisions, json_each(segments) WHERE json_extract(value, '$.phase') = :phase"
    in_models = "SELECT 1 FROM models, json_each(models.phases) WHERE value = :phase"
    return bool(db.execute(f"{in_labels} UNION ALL {in_models} LIMIT 1", {"phase": phase}).fetchone())
