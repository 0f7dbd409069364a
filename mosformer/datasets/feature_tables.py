"""A table of features has a column of times and one for each channel. Labels that stand beside them are kept out."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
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
from mosformer.datasets.labels.times import MISSING_ROW_GAP, SLACK, TimeBase, read_times, usual_spacing
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some, suggest

log = logging.getLogger(__name__)

# A heading like `s` or `min` may as well be a feature's, so it is the time only where none of these is.
_CLEARLY_TIME = {"time", "timestamp", "frame", "frames", "second", "seconds"}
_YES_AND_NO = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_NOT_FINITE = ("nan", "inf", "-inf")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_LABEL_WORDS = {*TRUTH_WORDS, *NAME_WORDS, "ground", "y", "phase", "label", "class", "step"}
_ABOUT_A_SECOND = (0.9, 1.1)


class TimedRows(NamedTuple):
    """These are a table's channels, with the time of each row."""

    grid: Grid  # the rows below the header
    seconds: NDArray[np.float64]
    values: NDArray[np.float64]  # rows × channels
    headings: list[str]  # of the channels


def read_timed_rows(
    file: SourceFile, layout: FeatureFormat, dataset: Dataset | None, rate_setting: str = "features.rate"
) -> TimedRows:
    """Read a table's channels, without the columns that its `dataset` takes labels from."""
    headings, body = _find_header(file)
    withheld = _withheld_columns(headings, file, dataset) if dataset else []
    if not body.rows:
        raise InputError(f"{file}: has no rows below its header")
    for row, cells in enumerate(body.rows):
        if len(cells) > len(headings):
            raise InputError(f"{body.place(row)}: has {len(cells)} cells, but the header has {len(headings)}")
        cells += [""] * (len(headings) - len(cells))
    if layout.columns:
        channels = [_position_of(name, headings, file) for name in layout.columns]
    else:
        channels = _channels(body, headings, withheld)
    time, time_base = _time_columns(headings)[0], TimeBase(layout.rate, layout.first_frame or 0, setting=rate_setting)
    seconds = read_times(body, time, _unit(headings[time]), time_base).seconds
    for at in channels:
        _refuse_thousands(body, at)
    values = [[_number(body, row, at, headings[at]) for at in channels] for row in range(len(body.rows))]
    return TimedRows(body, seconds, np.array(values), [headings[at] for at in channels])


def row_of_each_second(table: TimedRows) -> NDArray[np.int64]:
    order = np.argsort(table.seconds, kind="stable")
    times = table.seconds[order]
    gaps = np.diff(times)
    if repeated := np.flatnonzero(gaps == 0).tolist():
        raise InputError(f"{table.grid.place(order[repeated[0] + 1])}: second {times[repeated[0]]:g} is given twice")
    spacing = usual_spacing(gaps)
    if missing := np.flatnonzero(gaps > MISSING_ROW_GAP * max(spacing, 1)).tolist():
        before, after = times[missing[0]], times[missing[0] + 1]
        raise InputError(f"{table.grid.place(order[missing[0] + 1])}: rows are missing from {before:g} to {after:g} s")
    if times[0] >= 1 - SLACK:
        raise InputError(f"{table.grid.place(order[0])}: features must begin at second 0, not at {times[0]:g} s")
    if _ABOUT_A_SECOND[0] < spacing < _ABOUT_A_SECOND[1]:  # then a row is for its second, from wherever within it
        times, spacing = np.floor(times + SLACK), 1.0
    seconds = np.arange(math.ceil(times[-1] + spacing - SLACK))
    return order[(np.searchsorted(times, seconds + SLACK, side="right") - 1).clip(0)]


def _find_header(file: SourceFile) -> tuple[list[str], Grid]:
    """Find the header by its time column, and return it with the rows below it."""
    for grid in read_grids(file, None, lambda sheet: _header_row(sheet) is not None):
        if (row := _header_row(grid)) is not None:
            return headings_of(grid, row), below_title(grid, row)
    raise InputError(f"{file}: has no header with a time column, such as `second` or `frame`, beside its features")


def _header_row(grid: Grid) -> int | None:
    top = (headings_of(grid, row) for row in range(min(len(grid.rows), MAX_TITLE_ROWS)))
    return next((row for row, headings in enumerate(top) if len(headings) > 1 and _time_columns(headings)), None)


def _role(heading: str) -> Role | None:
    """Return a heading's role. One with a number, like `class_3` or `t0`, has none: it is one channel of many."""
    return None if re.search(r"\d", heading) else heading_role(heading_words(heading))


def _time_columns(headings: Sequence[str]) -> list[int]:
    """Find the columns of times, the best one first. Seconds need no frame rate, so they go before frames."""
    possible = [position for position, heading in enumerate(headings) if _role(heading) == "time"]
    clear = [position for position in possible if heading_words(headings[position]) & _CLEARLY_TIME]
    return sorted(clear, key=lambda position: _unit(headings[position]) == "frames") or possible[:1]


def _unit(heading: str) -> str:
    return heading_unit(heading_words(heading)) or "seconds"


def _channels(body: Grid, headings: list[str], withheld: list[str]) -> list[int]:
    """Find the columns of features, where no setting lists them."""
    file, times = body.file, _time_columns(headings)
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
    """Refuse commas that stand only in some cells, and only where they could part thousands."""
    with_commas = [row for row, cells in enumerate(body.rows) if "," in cells[position]]
    cells = [body.rows[row][position].strip() for row in with_commas]
    if 0 < len(cells) < len(body.rows) and all(map(_THOUSANDS.fullmatch, cells)):
        raise InputError(
            f"{body.place(with_commas[0])}: {cells[0]!r} could be a decimal or in thousands; write it without a comma"
        )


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
    return found + _multi_label_columns([heading for heading in headings if heading not in found], dataset)


def _multi_label_columns(headings: Sequence[str], dataset: Dataset) -> list[str]:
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


def _tracks(dataset: Dataset) -> Iterator[Dataset]:
    yield dataset
    yield from (dataset.with_track(track) for track in dataset.all_tracks.values() if not track.multi_label)


def _shares_file(dataset: Dataset) -> bool:
    """Tell whether labels and features are in one file. `{video}.csv` also finds `tables/{video}.csv`."""
    patterns = (PurePosixPath(pattern.casefold()).parts[::-1] for pattern in (dataset.labels.file, dataset.input_file))
    return all(one == other for one, other in zip(*patterns, strict=False))


def _is_same_column(heading: str, name: str) -> bool:
    """Tell whether two headings give the same labels, as `stage_id` and `stage` do."""
    difference = heading_words(heading) ^ heading_words(name)
    is_alias = bool(difference) and difference <= NAME_WORDS and not any(map(str.isdigit, heading))
    return is_alias or heading.casefold() == name.casefold()
