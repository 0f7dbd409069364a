"""The sheet of groups, which has a row for each operation and a column for each way to group them."""

import io
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from openpyxl.cell.cell import ERROR_CODES

from mosformer.app.cases import Case, by_any_name, read_cases
from mosformer.app.database import Database
from mosformer.config.settings import load_dataset
from mosformer.datasets.labels.names import heading_role, heading_words, match_names, whole_number
from mosformer.datasets.labels.table import MAX_TITLE_ROWS, Grid, read_grids
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some
from mosformer.study import workbook

Owners = dict[int, Case]  # the operation that a column names, by row
_UNKNOWN = ("", "?", "n/a", "N/A", "NaN", *ERROR_CODES)  # But NA may be initials, and - the opposite of +.


def empty_sheet(cases: Sequence[Case]) -> io.BytesIO:
    rows: list[workbook.Row] = [[case.name, case.study_id] for case in cases]
    workbook.save_sheets(file := io.BytesIO(), {"Groups": [["Operation", "Study id", "Surgeon", "Level"], *rows]})
    file.seek(0)
    return file


def attach(db: Database, file: Path) -> dict[str, Any]:
    """Read a sheet in the place of the last one, and say what came of it."""
    cases = read_cases(db)
    names = by_any_name(cases)
    grid = _read(file, names)
    key, owners = _key_column(grid, names)
    top = _row_of_headings(grid, key, owners)
    columns = {at: heading for at, heading in enumerate(grid.rows[top]) if heading and at != key}
    if twice := [heading for heading, uses in Counter(columns.values()).items() if uses > 1]:
        raise InputError(f"{file}: has two columns headed “{twice[0]}”")
    groups: dict[int, dict[str, str]] = {}
    spellings: dict[tuple[int, int | str], str] = {}
    for number, owner in owners.items():
        row = grid.rows[number]
        if any(row[len(grid.rows[top]) :]) and grid.split_at_spaces:
            raise InputError(f"{grid.place(number)}: has more cells than there are headings; save it as a workbook")
        cells = {at: row[at] for at in columns if row[at:] and row[at] not in _UNKNOWN}
        own = {columns[at]: spellings.setdefault((at, _meaning(cell)), cell) for at, cell in cells.items()}
        if groups.setdefault(owner.id, own) != own:
            raise InputError(f"{grid.place(number)}: {owner.name} has another row, with other groups")
    db.execute("UPDATE operations SET groups = '{}'")
    for id, own in groups.items():
        db.update("operations", id, groups=own)
    # A column that only repeats the operations is no way to group them, and may hold their names.
    kept = [
        heading
        for heading in columns.values()
        if any(groups.get(case.id, {}).get(heading, case.name) not in (case.name, case.study_id) for case in cases)
    ]
    distinct = {heading: len({own[heading] for own in groups.values() if heading in own}) for heading in kept}
    kept.sort(key=lambda heading: not 1 < distinct[heading] < len(groups))  # The first is shown by default.
    db.set_setting("group_columns", kept)
    unknown = [cell for number, cell in _column(grid, key).items() if number > top and number not in owners]
    return {"matched": len(groups), "columns": kept, "unknown": list_some(unknown)}


def _meaning(cell: str) -> int | str:
    """`resident` and `Resident` are one group, and so are 2 and 2.0."""
    return cell.casefold() if (number := whole_number(cell)) is None else number


def _read(file: Path, names: Mapping[str, Case]) -> Grid:
    def names_any(grid: Grid) -> bool:
        return bool(_owners_by_column(grid, names))

    try:
        for grid in filter(names_any, read_grids(SourceFile(file), None, names_any)):
            rows = [[" ".join(unicodedata.normalize("NFC", cell).split()) for cell in row] for row in grid.rows]
            return grid._replace(rows=rows)
    except InputError as error:
        advice = "save the one with the groups alone"
        raise InputError(str(error).replace("choose one in `labels.sheet`", advice)) from None
    raise InputError(f"{file}: no column has the names or study ids of this study's operations")


def _column(grid: Grid, at: int) -> dict[int, str]:
    return {number: row[at] for number, row in enumerate(grid.rows) if row[at:] and row[at]}


def _owners_by_column(grid: Grid, names: Mapping[str, Case]) -> dict[int, Owners]:
    dataset, found = load_dataset("cholec80"), {}  # Any will do, for the ways in which a name may be spelt.
    for at in range(max(map(len, grid.rows), default=0)):
        column = _column(grid, at)
        matches = match_names(column.values(), names, dataset)
        by_cell = {cell: names[name] for name, cells in matches.items() for cell in cells}
        if by_cell:
            found[at] = {number: by_cell[cell] for number, cell in column.items() if cell in by_cell}
    return found


def _key_column(grid: Grid, names: Mapping[str, Case]) -> tuple[int, Owners]:
    """Find the column that names the operations. A running number or a year of training fits `video03` too."""
    found = _owners_by_column(grid, names)

    def cells(at: int) -> list[str]:
        return [grid.rows[number][at] for number in found[at]]

    def headings(at: int) -> list[str]:
        return [cell for number, cell in _column(grid, at).items() if number < min(found[at])]

    def rank(at: int) -> tuple[int, bool]:
        named = {
            case.id for case, cell in zip(found[at].values(), cells(at), strict=True) if whole_number(cell) is None
        }
        return len(named), any(heading_role(heading_words(cell)) == "video" for cell in headings(at))

    key = max(found, key=rank)
    counts_rows = list(map(whole_number, cells(key))) == list(range(1, len(found[key]) + 1))
    is_doubtful = counts_rows and "operation" not in map(str.casefold, headings(key))
    for rival, owners in found.items():
        could_be = rank(rival) == rank(key) or (is_doubtful and len(set(cells(rival))) == len(found[key]))
        if could_be and any(found[key].get(number) is not case for number, case in owners.items()):
            raise InputError(
                f"{grid.file}: its columns {key + 1} and {rival + 1} could both name the operations; "
                "head only the right one “Operation”"
            )
    if not any(rank(key)):
        raise InputError(
            f"{grid.file}: only the numbers in its column {key + 1} fit this study's operations. "
            "If they do name them, head that column “Operation”"
        )
    return key, found[key]


def _row_of_headings(grid: Grid, key: int, owners: Owners) -> int:
    """It is the fullest above the operations, since a title may stand above it."""
    widths = {number: sum(map(bool, row)) for number, row in enumerate(grid.rows[: min(*owners, MAX_TITLE_ROWS)])}
    above = [number for number, width in widths.items() if width > 1 and grid.rows[number][key:]]
    if not above:
        raise InputError(f"{grid.file}: needs a row of headings, and a column such as “Surgeon” beside the operations")
    return max(above, key=widths.__getitem__)
