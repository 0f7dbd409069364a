"""A table of features has a column of times and one for each channel. Any labels beside them are kept out."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mosformer.config.dataset import Dataset, FeatureFormat
from mosformer.config.labels import Role
from mosformer.datasets.labels.columns import below_title, could_be_read, headings_of
from mosformer.datasets.labels.names import NAME_WORDS, TRUTH_WORDS, heading_role, heading_unit, heading_words
from mosformer.datasets.labels.reading import headings_read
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
_LABEL_WORDS = {*TRUTH_WORDS, *NAME_WORDS, "ground", "y", "phase", "label", "class", "step"}


class TimedRows(NamedTuple):
    """A table's channels, with the time of each row."""

    grid: Grid  # the rows below the header
    seconds: NDArray[np.float64]
    values: NDArray[np.float64]  # rows × channels
    headings: list[str]  # of the channels


def read_timed_rows(
    file: SourceFile, layout: FeatureFormat, dataset: Dataset | None, rate_setting: str = "features.rate"
) -> TimedRows:
    """Find the header by its time column, and read the rows below it."""
    grids = (
        [_parquet_grid(file)] if file.name.lower().endswith(".parquet") else read_grids(file, None, _has_time_column)
    )
    for grid in grids:
        for row in range(min(len(grid.rows), MAX_TITLE_ROWS)):
            headings = headings_of(grid, row)
            if len(headings) > 1 and (times := _time_columns(headings)):
                withheld = _withheld_columns(headings, file, dataset) if dataset else []
                return _read_rows(below_title(grid, row), headings, times, withheld, layout, rate_setting)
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
    if labels := [headings[at] for at in channels if _role(headings[at]) == "phase" or _says_truth(headings[at])]:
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
    body: Grid, headings: list[str], times: list[int], withheld: list[str], layout: FeatureFormat, rate_setting: str
) -> TimedRows:
    if not body.rows:
        raise InputError(f"{body.file}: has no rows below its header")
    for row, cells in enumerate(body.rows):
        if len(cells) > len(headings):
            raise InputError(f"{body.place(row)}: has {len(cells)} cells, but the header has {len(headings)}")
        cells += [""] * (len(headings) - len(cells))
    channels, unit = _channels(body, headings, times, withheld, layout), _unit(headings[times[0]])
    if unit == "frames" and layout.rate is None:
        raise InputError(f"{body.file}: times are in frames, so set `{rate_setting}` to the number of them in a second")
    counting = Counting(layout.rate, layout.first_frame or 0, setting=rate_setting)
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


def _label_columns(headings: Sequence[str], file: SourceFile | None, dataset: Dataset) -> list[str]:
    """Return those of a feature table's `headings` that give the labels of any track, or their times."""
    names = []
    for track in _tracks(dataset):
        columns = track.labels.columns
        if _shares_file(track):
            names += [name for listed in columns.values() for name in listed]
            if file and not track.labels.reader and any(map(could_be_read, headings)):
                names += headings_read(file, track)
        elif not dataset.features.columns:
            names += columns.get("phase", [])
    found = [heading for heading in headings if any(_is_same_column(heading, name) for name in names)]
    return found + _marked_columns([heading for heading in headings if heading not in found], dataset)


def _marked_columns(headings: Sequence[str], dataset: Dataset) -> list[str]:
    """Return the columns of multi-label tracks, unless `features.columns` is set or there are no others."""
    tracks = [track for track in dataset.all_tracks.values() if track.multi_label and not dataset.features.columns]
    names = {name.casefold() for track in tracks if _shares_file(dataset.with_track(track)) for name in track.names}
    others = [
        each for each in headings if each and each.casefold() not in names and _role(each) not in ("time", "video")
    ]
    return [heading for heading in headings if heading.casefold() in names and others]


def _says_truth(heading: str) -> bool:
    """Tell whether it is a heading like `gt`, `y_true` or `Ground truth`."""
    words = heading_words(heading)
    return bool(words & TRUTH_WORDS) and words <= _LABEL_WORDS and not any(map(str.isdigit, heading))


def _hides_label_columns(dataset: Dataset) -> bool:
    """Tell whether the user's own code takes labels from the tables, so that any column may hold them."""
    return not dataset.features.columns and any(_shares_file(each) and each.labels.reader for each in _tracks(dataset))


def holds_labels(headings: Sequence[str], file: SourceFile | None, dataset: Dataset) -> bool:
    """Tell whether a store with these columns, made by an earlier release or other settings, may hold the labels."""
    if not headings:
        return False
    is_suspect = not dataset.features.columns and any(map(_says_truth, headings))
    return is_suspect or _hides_label_columns(dataset) or bool(_label_columns(headings, file, dataset))


def _withheld_columns(headings: Sequence[str], file: SourceFile, dataset: Dataset) -> list[str]:
    """Return the `_label_columns`, once the settings are known to leave them out."""
    if _hides_label_columns(dataset):
        raise InputError(
            f"{file}: `labels.reader` takes the labels from it, and a model must not see their column; "
            "list the features in `features.columns`"
        )
    withheld = _label_columns(headings, file, dataset)
    for heading in withheld:
        if heading.casefold() in map(str.casefold, dataset.features.columns):
            raise InputError(
                f"{file}: labels or their times are read from its column {heading!r}, which a model must not see; "
                "take it out of `features.columns`"
            )
    return withheld


def _tracks(dataset: Dataset) -> Iterator[Dataset]:
    yield dataset
    yield from (dataset.with_track(track) for track in dataset.all_tracks.values() if not track.multi_label)


def _shares_file(dataset: Dataset) -> bool:
    """A pattern is looked for in all folders of a source, so `{video}.csv` also finds `tables/{video}.csv`."""
    patterns = (PurePosixPath(pattern.casefold()).parts[::-1] for pattern in (dataset.labels.file, dataset.input_file))
    return all(one == other for one, other in zip(*patterns, strict=False))


def _is_same_column(heading: str, name: str) -> bool:
    """`stage_id` beside `stage` gives the same labels once more."""
    difference = heading_words(heading) ^ heading_words(name)
    is_twin = bool(difference) and difference <= NAME_WORDS and not any(map(str.isdigit, heading))
    return is_twin or heading.casefold() == name.casefold()
