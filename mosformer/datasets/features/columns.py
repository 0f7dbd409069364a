"""Features in a table: a column of times, and a column for each channel."""

import logging
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mosformer.config.dataset import Dataset, FeatureFormat
from mosformer.config.labels import Role
from mosformer.datasets.features.leaks import says_truth, withheld_columns
from mosformer.datasets.labels.columns import below_title, headings_of
from mosformer.datasets.labels.names import heading_role, heading_unit, heading_words
from mosformer.datasets.labels.table import MAX_TITLE_ROWS, Grid, read_grids
from mosformer.datasets.labels.times import Counting, read_times
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some, suggest

log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".json", ".parquet")
# A heading like `s` or `min` may as well be a feature's, so it is the time only where none of these is.
_CLEARLY_TIME = {"time", "timestamp", "frame", "frames", "second", "seconds"}
_YES_AND_NO = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_NOT_FINITE = ("nan", "inf", "-inf")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class TimedRows(NamedTuple):
    """A table's channels, with the time of each row."""

    grid: Grid  # the rows below the header
    seconds: NDArray[np.float64]
    values: NDArray[np.float64]  # rows × channels
    headings: list[str]  # of the channels


def read_timed_rows(file: SourceFile, layout: FeatureFormat, dataset: Dataset | None) -> TimedRows:
    """Find the header by its time column, and read the rows below it."""
    grids = (
        [_parquet_grid(file)] if file.name.lower().endswith(".parquet") else read_grids(file, None, _has_time_column)
    )
    for grid in grids:
        for row in range(min(len(grid.rows), MAX_TITLE_ROWS)):
            headings = headings_of(grid, row)
            if len(headings) > 1 and (times := _time_columns(headings)):
                withheld = withheld_columns(headings, file, dataset) if dataset else []
                return _read_rows(below_title(grid, row), headings, times, withheld, layout)
    raise InputError(f"{file}: has no header with a time column, such as `second` or `frame`, beside its features")


def _has_time_column(sheet: Grid) -> bool:
    return any(len(cells) > 1 and _time_columns(cells) for cells in sheet.rows[:MAX_TITLE_ROWS])


def _parquet_grid(file: SourceFile) -> Grid:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with file.open() as stream:
            table = pq.read_table(pa.BufferReader(stream.read()))
    except pa.ArrowException as error:
        raise InputError(f"{file}: is damaged or not a Parquet file: {error}") from None
    rows = zip(*(map(str, column.to_pylist()) for column in table.columns), strict=True)
    headings = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return Grid(file, [headings, *map(list, rows)], list(range(len(table) + 1)), "entry")


def _role(heading: str) -> Role | None:
    """A number in a heading, as in `class_3` or `t0`, makes it one channel of many."""
    return None if re.search(r"\d", heading) else heading_role(heading_words(heading))


def _time_columns(headings: Sequence[str]) -> list[int]:
    """Find the columns of times, the best one first. Seconds need no frame rate, so they go before frames."""
    possible = [position for position, heading in enumerate(headings) if _role(heading) == "time"]
    clear = [position for position in possible if heading_words(headings[position]) & _CLEARLY_TIME]
    return sorted(clear, key=lambda position: _unit(headings[position]) == "frames") or possible[:1]


def _unit(heading: str) -> str:
    return heading_unit(heading_words(heading)) or "seconds"


def _channels(
    body: Grid, headings: list[str], times: Collection[int], withheld: list[str], layout: FeatureFormat
) -> list[int]:
    file = body.file
    if layout.columns:
        return [_position_of(name, headings, file) for name in layout.columns]
    # A column without a heading is the index that pandas writes.
    channels = [at for at, name in enumerate(headings) if name and at not in times and _role(name) != "video"]
    channels = [at for at in channels if headings[at] not in withheld]
    if remarks := [at for at in channels if not any(_may_be_number(cells[at]) for cells in body.rows)]:
        log.warning(
            "%s: has no numbers under %s, which is passed over", file, list_some([headings[at] for at in remarks])
        )
        channels = [at for at in channels if at not in remarks]
    if labels := [headings[at] for at in channels if _role(headings[at]) == "phase" or says_truth(headings[at])]:
        raise InputError(
            f"{file}: its column {labels[0]!r} looks like the labels, which a model must not see; "
            "list the features in `features.columns`"
        )
    if not channels:
        raise InputError(f"{file}: has no column of features beside its time")
    return channels


def _position_of(name: str, headings: list[str], file: SourceFile) -> int:
    found = [at for at, heading in enumerate(headings) if heading == name] or [
        at for at, heading in enumerate(headings) if heading.casefold() == name.casefold()
    ]
    if len(found) != 1:
        fault = "twice" if found else f"nowhere; {suggest(name, headings)}"
        raise InputError(f"{file}: the column {name!r} is needed, and stands {fault}")
    return found[0]


def _read_rows(
    body: Grid, headings: list[str], times: list[int], withheld: list[str], layout: FeatureFormat
) -> TimedRows:
    if not body.rows:
        raise InputError(f"{body.file}: has no rows below its header")
    for row, cells in enumerate(body.rows):
        if len(cells) > len(headings):
            raise InputError(f"{body.place(row)}: has {len(cells)} cells, but the header has {len(headings)}")
        cells += [""] * (len(headings) - len(cells))
    channels, unit = _channels(body, headings, times, withheld, layout), _unit(headings[times[0]])
    if unit == "frames" and layout.rate is None:
        raise InputError(f"{body.file}: times are in frames, so set `features.rate` to the number of them in a second")
    counting = Counting(layout.rate, layout.first_frame or 0, setting="features.rate")
    seconds = read_times(body, times[0], unit, counting).seconds
    for at in channels:
        _refuse_thousands(body, at)
    values = [[_number(body, row, at, headings[at]) for at in channels] for row in range(len(body.rows))]
    return TimedRows(body, seconds, np.array(values), [headings[at] for at in channels])


def _number(body: Grid, row: int, position: int, heading: str) -> float:
    cell = body.rows[row][position].strip()
    try:
        return float(_YES_AND_NO.get(cell.lower(), cell).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        fault = f"{cell[:60]!r}, which is not a number" if cell else "empty"
        raise InputError(f"{body.place(row)}: {heading!r} is {fault}") from None


def _may_be_number(cell: str) -> bool:
    return bool(re.search(r"\d", cell)) or cell.strip().lower() in (*_YES_AND_NO, *_NOT_FINITE)


def _refuse_thousands(body: Grid, position: int) -> None:
    """A comma is a decimal one, unless it stands only where it could part thousands, and only in some cells."""
    with_commas = [row for row, cells in enumerate(body.rows) if "," in cells[position]]
    cells = [body.rows[row][position].strip() for row in with_commas]
    if 0 < len(cells) < len(body.rows) and all(map(_THOUSANDS.fullmatch, cells)):
        raise InputError(
            f"{body.place(with_commas[0])}: {cells[0]!r} could be a decimal or in thousands; write it without a comma"
        )
