"""Study ids in place of file names, which often hold patients' names, and the key that links the two."""

import csv
import logging
import re
import secrets
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

from filelock import FileLock

from mosformer.datasets.recordings import as_unicode, in_natural_order
from mosformer.datasets.source_files import SourceFile, recording_id
from mosformer.errors import InputError, list_some
from mosformer.formats.files import atomic, decode_text, require_suffix
from mosformer.report.table_files import inert
from mosformer.study.operations import Operation

log = logging.getLogger(__name__)

Row = dict[str, str]
Match = Callable[[Operation, Row], bool]
_NEEDED = ("study_id", "name")
_DIGEST_MARK = "#"  # so that no spreadsheet takes a digest for a number
_LIKE_A_SLIP = 0.7  # the share of their letters that two names have in common


def with_study_ids(operations: Sequence[Operation], key: Path) -> list[Operation]:
    """Rename the operations to their ids, and sort them by those. A copy is named after its original."""
    ids, copies = assign_ids([each for each in operations if not each.copy_of], key), Counter[str]()
    for each in operations:
        if each.copy_of:
            copies[id := ids[each.copy_of.name]] += 1
            ids[each.name] = f"{id} (copy {copies[id]})"
    for each in operations:
        each.name = each.title = ids[each.name]
        each.is_anonymous = True
    return sorted(operations, key=lambda each: each.name)


def assign_ids(operations: Sequence[Operation], key: Path) -> dict[str, str]:
    """Give each operation's id by its name. New ones are random, so that their order says nothing of the names."""
    require_suffix(key, [".csv"])
    rows = _read_key(key)
    found = _find_rows(operations, rows, key)
    if len(found) < len(operations) or any(_news(each, found[each.name]) for each in operations):
        target = key.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{target.name}.lock")):
            rows = _read_key(key)  # to which another command may have added meanwhile
            found = _find_rows(operations, rows, key)
            for operation in (each for each in operations if each.name not in found):
                _look_for_slips(operation, [row for row in rows if row not in found.values()], operations, key)
                id = new_id({row["study_id"] for row in rows})
                found[operation.name] = {"study_id": id, "name": inert(operation.name.strip())}
                rows.append(found[operation.name])
            for operation in operations:
                found[operation.name].update(_news(operation, found[operation.name]))
            _write_key(target, rows)
    if unused := [row["name"] for row in rows if _is_typed(row)]:
        log.warning("%s: the ids for %s are not used, since no new recording has that name", key, list_some(unused))
    return {name: row["study_id"] for name, row in found.items()}


def ids_in_key(operations: Sequence[Operation], key: Path) -> dict[str, str]:
    """Give the ids that the key has already, by the operations' names. The key is only read."""
    return {name: row["study_id"] for name, row in _find_rows(operations, _read_key(key), key).items()}


def is_key(file: Path) -> bool:
    """Tell a key from a label file, which may have the same two headings beside its phases."""
    with suppress(InputError):
        if file.suffix.lower() == ".csv":
            headings = re.split("[,;\t]", decode_text(file.read_bytes(), file).partition("\n")[0])
            plain = {_as_heading(heading.strip(' "\r')) for heading in headings}
            return plain.issuperset(_NEEDED) and "phase" not in plain
    return False


def key_row(id: str, operation: Operation, recording: str, parts: Sequence[str]) -> Row:
    """Make an operation's row from digests that are known, so that its recording need not be at hand."""
    return {"study_id": id, "name": operation.name, "folder": _folder(operation), **_content_cells(recording, parts)}


def _content_cells(recording: str, parts: Sequence[str]) -> Row:
    of_parts = " ".join(_DIGEST_MARK + part for part in parts) if len(parts) > 1 else ""
    return {"recording": _DIGEST_MARK + recording, "recording_parts": of_parts}


def _as_heading(cell: str) -> str:
    return cell.lower().replace(" ", "_")


def _find_rows(operations: Sequence[Operation], rows: Sequence[Row], key: Path) -> dict[str, Row]:
    """Find each operation's row, by the surest match that it has.

    Content decides, since recorders use their names again. A name counts where there is no content to compare.
    """
    by_content: list[Match] = [
        lambda operation, row: _has_content(operation, row) and _is_named(operation, row),
        _has_content,
        lambda operation, row: _is_named(operation, row) and _shares_a_part(operation, row),
        lambda operation, row: not operation.id and _is_named(operation, row, str) and _is_in_folder(operation, row),
    ]
    by_name: list[Match] = [partial(_awaits, spelling=spelling) for spelling in (str, _as_it_looks, _as_it_is_typed)]
    found: dict[str, Row] = {}
    for matches in (*by_content, *by_name):
        taken = {row["study_id"] for row in found.values()}
        free = [row for row in rows if row["study_id"] not in taken]
        waiting = [each for each in operations if each.name not in found]
        pairs = [(each.name, row) for each in waiting for row in free if matches(each, row)]
        for name, row in pairs:
            if name not in found and row["study_id"] not in taken:
                found[name] = row
                taken.add(row["study_id"])
            elif matches in by_name:
                rivals = [f"{other['study_id']} for {each}" for each, other in pairs if each == name or other is row]
                raise InputError(f"{key}: {row['name']!r} could mean {' or '.join(rivals)}; make its names distinct")
    return found


def _has_content(operation: Operation, row: Row) -> bool:
    return bool(operation.id) and row.get("recording") == _DIGEST_MARK + operation.id


def _shares_a_part(operation: Operation, row: Row) -> bool:
    """An operation stays the same if a part is added or removed, or if its parts are put in another order."""
    if not operation.id:
        return False
    # Release fdc567f noted no parts, but one digest of all videos in the plain order of their names.
    videos = {file.stem: SourceFile(file) for file in operation.files()} if operation.is_joined else {}
    by_name = replace(operation.recording, parts=tuple(videos[stem] for stem in in_natural_order(videos)))
    known = f"{row.get('recording', '')} {row.get('recording_parts', '')}".replace(_DIGEST_MARK, "").split()
    return not {*operation.part_ids, recording_id(by_name)}.isdisjoint(known)


def _awaits(operation: Operation, row: Row, spelling: Callable[[str], str]) -> bool:
    """Tell whether the row has no content yet, and is meant for this operation."""
    is_here = _is_typed(row) or _is_in_folder(operation, row)
    return not row.get("recording") and is_here and _is_named(operation, row, spelling)


def _is_typed(row: Row) -> bool:
    return not row.get("recording") and not row.get("folder")


def _folder(operation: Operation) -> str:
    return as_unicode(str(operation.path.absolute().parent))


def _is_in_folder(operation: Operation, row: Row) -> bool:
    return row.get("folder") == _folder(operation)


def _as_it_looks(name: str) -> str:
    """A spreadsheet may hold a no-break space, and a Mac stores an ü in a file's name as two characters."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def _as_it_is_typed(name: str) -> str:
    """People mind no letter case, and a spreadsheet drops the zeros that a number begins with."""
    return re.sub(r"^0+(?=\d+$)", "", _as_it_looks(name).casefold())


def _is_named(operation: Operation, row: Row, spelling: Callable[[str], str] = _as_it_is_typed) -> bool:
    """The row may give the name with its extension or without."""
    names = {operation.name.strip(), operation.title, as_unicode(operation.stem)}
    written = {spelling(row[heading]) for heading in ("name", "renamed_to") if row.get(heading)}
    return any(spelling(each) in written for name in names for each in (name, inert(name)))


def _news(operation: Operation, row: Row) -> Row:
    """Give the cells of the row that are out of date. Its first name stays, since that may be the patient's."""
    is_renamed = not _is_named(operation, {"name": row["name"]})
    cells = {"folder": _folder(operation), "renamed_to": inert(operation.name) if is_renamed else ""}
    if operation.id:
        cells |= _content_cells(operation.id, operation.part_ids)
    return {heading: cell for heading, cell in cells.items() if row.get(heading, "") != cell}


def _look_for_slips(new: Operation, free: Sequence[Row], operations: Sequence[Operation], key: Path) -> None:
    """A random id stays for good, so none is given where a typed one may have been meant."""
    name = _as_it_is_typed(new.name)
    for row in free:
        typed = _as_it_is_typed(row["name"])
        if not _is_typed(row):
            if _is_named(new, row):
                log.warning("%s: its %s is another recording, so this one gets an id of its own", key, new.name)
        elif (
            re.findall(r"\d+", typed) == re.findall(r"\d+", name)
            and SequenceMatcher(a=typed, b=name).ratio() >= _LIKE_A_SLIP
            and not any(_is_named(each, row) for each in operations)
        ):
            raise InputError(
                f"{key}: has {row['name']!r}, but the recording is called {new.name!r}; "
                "correct that name, or give the recording a line of its own"
            )


def new_id(taken: Collection[str]) -> str:
    id = f"S{secrets.randbelow(10**6):06}"
    return new_id(taken) if id in taken else id


def _read_key(key: Path) -> list[Row]:
    """Read the key, in which the user may have chosen the ids, and added or moved columns."""
    if not key.exists():
        return []
    lines = decode_text(key.read_bytes(), key).splitlines(keepends=True)
    reader = csv.reader(lines, delimiter=max(",;\t", key="".join(lines[:1]).count))
    headings = [heading.strip() for heading in next(reader, [])]
    plain = list(map(_as_heading, headings))
    if not set(_NEEDED).issubset(plain):
        raise InputError(f"{key}: is no key of study ids, whose first line has the headings {' and '.join(_NEEDED)}")
    for heading in _NEEDED:
        headings[plain.index(heading)] = heading
    rows: list[Row] = []
    for cells in (cells for cells in reader if "".join(cells).strip()):
        row, place = dict(zip(headings, map(str.strip, cells), strict=False)), f"{key}, line {reader.line_num}"
        is_whole = sum(map(bool, row.values())) == sum(bool(cell.strip()) for cell in cells)
        if not all(map(row.get, _NEEDED)) or not is_whole:
            raise InputError(f"{place}: should have a study id, a name, and no cell without a heading of its own")
        if "/" in (id := row["study_id"]) or id.startswith("."):
            raise InputError(f"{place}: {id!r} cannot be a study id, since it names files")
        if any(other["study_id"].casefold() == id.casefold() for other in rows):
            raise InputError(f"{place}: {id!r} is given twice")
        rows.append(row)
    return rows


def _write_key(key: Path, rows: Sequence[Row]) -> None:
    """Write the key, so that whoever could not read it before cannot read it afterwards."""
    mode = key.stat().st_mode if key.exists() else None
    with atomic(key) as written, written.open("w", encoding="utf-8-sig", newline="") as file:  # as Excel needs it
        writer = csv.DictWriter(file, list(dict.fromkeys(heading for row in rows for heading in row)))
        writer.writeheader()
        writer.writerows(rows)
    if mode and mode != key.stat().st_mode:
        key.chmod(mode)
