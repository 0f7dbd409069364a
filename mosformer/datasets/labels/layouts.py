"""These layouts have no header: labels without times, columns in a known order, and what a user's reader returns."""

import logging
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.columns import Column, Columns, Table, below_title, make_table, require_cells
from mosformer.datasets.labels.names import (
    as_text,
    choose_prediction,
    heading_role,
    heading_words,
    is_fraction,
    is_phase_name,
    plain,
    whole_number,
)
from mosformer.datasets.labels.table import MAX_TITLE_ROWS, Grid
from mosformer.datasets.labels.times import is_image_name, is_time, names_frame, to_number
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some, suggest
from mosformer.formats.files import require_file
from mosformer.own_code import import_own

log = logging.getLogger(__name__)

_RESULT_TITLE = "frame level recognition"
_LAST_ROWS = 20
_ROUNDING = 0.01  # by which a duration may differ from its end less its start
_READER_COLUMNS: Columns = {"video": Column(0), "start": Column(1), "end": Column(2), "phase": Column(3)}


def may_hold_labels(sheet: Grid, dataset: Dataset) -> bool:
    """Tell a sheet of labels from one of notes. In doubt it counts as labels, so that the user is asked."""
    return any(
        _is_data(cells) or any(is_phase_name(cell, dataset) for cell in cells if cell) or all(map(is_time, cells[-2:]))
        for cells in sheet.rows[:MAX_TITLE_ROWS]
    )


def read_untimed(grid: Grid, dataset: Dataset) -> Table | None:
    """Read labels without times, one a line or all on one line. Return None if the grid is of another kind."""
    for row in range(min(len(grid.rows), MAX_TITLE_ROWS)):
        if _RESULT_TITLE in _whole_row(grid, row).lower():
            return _read_result(below_title(grid, row), dataset)
    if grid.counted_in == "entry":  # a list, in which every place counts
        return _by_place(grid, 1) if grid.rows and all(len(cells) == 1 for cells in grid.rows) else None
    first = _first_label(grid, dataset)
    if first is None:
        return None
    body = below_title(grid, first - 1)
    if "" in dataset.labels.not_phases:
        return _by_place(body, grid.numbers[first - 1] + 1 if first else 1)
    if body.numbers[-1] - body.numbers[0] >= len(body.rows):
        log.warning('%s: blank rows take no time; if they are unlabelled, set `labels.not_phases: [""]`', grid.file)
    return make_table(body, [body.delimiter.join(cells) for cells in body.rows])


def _by_place(body: Grid, first: int) -> Table:
    """Count the labels from the row with the number `first`, blank rows included."""
    labels = {number: _whole_row(body, row) for row, number in enumerate(body.numbers)}
    numbers = list(range(first, body.numbers[-1] + 1))
    return make_table(body._replace(numbers=numbers), [labels.get(number, "") for number in numbers])


def _whole_row(grid: Grid, row: int) -> str:
    """Join a row's cells again, since a name may hold the very mark at which they were split."""
    return (grid.delimiter or " ").join(grid.rows[row]).strip()


def _first_label(grid: Grid, dataset: Dataset) -> int | None:
    """Find the row where the labels begin, or None unless most rows are a label and nothing else."""

    def is_label(row: int) -> bool:
        text = _whole_row(grid, row)
        return ("," not in text and whole_number(text) is not None) or is_phase_name(text, dataset)

    rows = range(len(grid.rows))
    first = next(filter(is_label, rows[:MAX_TITLE_ROWS]), None)
    if first is None:
        return None
    sample = rows[first:][-_LAST_ROWS:]
    if 2 * sum(map(is_label, sample)) <= len(sample):
        return None
    # To pass over a misspelt label would move all the others, so only what is clearly none counts as a title.
    while first and not _is_title(grid, first - 1, dataset):
        first -= 1
    return first


def _is_title(grid: Grid, row: int, dataset: Dataset) -> bool:
    text = _whole_row(grid, row)
    is_heading = heading_role(heading_words(text)) == "phase" or text in dataset.labels.columns.get("phase", [])
    return is_heading or text.startswith("#") or grid.numbers[row] + 1 < grid.numbers[row + 1]


def _read_result(body: Grid, dataset: Dataset) -> Table:
    """Read MS-TCN's results. Spaces split labels and the words of a name, so the longest name that fits is taken."""
    most_words = max(len(name.split()) for name in dataset.phases)
    labels, numbers = [], []
    for cells, number in zip(body.rows, body.numbers, strict=True):
        words, at = body.delimiter.join(cells).split(), 0
        while at < len(words):
            counts = range(most_words, 1, -1)
            count = next((count for count in counts if is_phase_name(" ".join(words[at : at + count]), dataset)), 1)
            labels.append(" ".join(words[at : at + count]))
            numbers.append(number)
            at += count
    return make_table(body._replace(numbers=numbers), labels)


def read_by_order(grid: Grid, dataset: Dataset, predicted: PredictionFormat | None) -> Table:
    """Read a table without a header, whose columns are known by their order and by what they hold."""
    first = next((row for row, cells in enumerate(grid.rows[:MAX_TITLE_ROWS]) if _is_data(cells)), None)
    if first is None:
        raise InputError(f"{grid.file}: has no rows of a time and a phase, nor of a start, an end and a phase")
    above = grid.rows[first - 1] if first else []
    if len(above) >= len(grid.rows[first]):
        raise InputError(
            f"{grid.place(first - 1)}: the header {' '.join(above)[:80]!r} should name a phase, and a frame, a second "
            "or a start and an end. Say which is which in `labels.columns`"
        )
    body = below_title(grid, first - 1)
    if not _begins_with_time(body.rows[0]):
        return _read_named_segments(body, dataset, predicted)
    columns = _columns_after_time(body.rows)
    if predicted:
        _refuse_spare_column(body, len(columns))
    return Table(columns, require_cells(body, columns, None))


def _begins_with_time(cells: Sequence[str]) -> bool:
    is_frame = len(cells) == 2 and names_frame(cells[0])
    return is_time(cells[0]) or is_image_name(cells[0]) or is_frame


def _is_data(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and (_begins_with_time(cells) or _first_time(cells) is not None)


def _first_time(cells: Sequence[str]) -> int | None:
    """Find a start and an end after a name or, as ELAN writes them, after a tier and a participant."""
    return next((at for at in (1, 2) if len(cells) > at + 1 and is_time(cells[at]) and is_time(cells[at + 1])), None)


def _columns_after_time(rows: Sequence[Sequence[str]]) -> Columns:
    sample = [cells for cells in rows[:: len(rows) // 100 + 1] if len(cells) > 2]
    forwards = [
        is_time(cells[0]) and is_time(cells[1]) and to_number(cells[0]) < to_number(cells[1]) for cells in sample
    ]
    if len(rows[0]) > 2 and 2 * sum(forwards) > len(forwards):
        return {"start": Column(0), "end": Column(1), "phase": Column(2)}
    return {"time": Column(0), "phase": Column(1)}


def _refuse_spare_column(body: Grid, used: int) -> None:
    """Refuse a further column unless it holds confidences, since it or the one before may be the truth."""
    spare = zip_longest(*(cells[used:] for cells in body.rows), fillvalue="")
    if not all(any(map(is_fraction, cells)) for cells in spare):
        raise InputError(f"{body.place(0)}: either of two columns could be the prediction; give the file a header")


def _read_named_segments(body: Grid, dataset: Dataset, predicted: PredictionFormat | None) -> Table:
    """Read segments whose rows begin with the name of their phase, of their video, or of their tier in ELAN."""
    sample = body.rows[:MAX_TITLE_ROWS]
    start = _first_time(sample[0])
    assert start
    end, after = _end_of_times(sample[0], start)
    phase_is_first = after >= len(sample[0]) or any(is_phase_name(cells[0], dataset) for cells in sample)
    if phase_is_first and start == 1:
        end, after = 2, 3
    # ELAN writes seconds with decimals, and milliseconds without.
    unit = "seconds" if start == 2 and "." in sample[0][start] and not dataset.labels.unit else None
    columns: Columns = {"start": Column(start, unit), "end": Column(end, unit), "phase": Column(after)}
    if phase_is_first:
        columns["phase"] = Column(0)
        if predicted:
            _refuse_spare_column(body, after)
    elif start == 1 and "{video}" not in dataset.labels.file:
        columns["video"] = Column(0)
    else:
        body = _one_tier(body, after, dataset, predicted)
    return Table(columns, require_cells(body, columns, None))


def _end_of_times(cells: Sequence[str], start: int) -> tuple[int, int]:
    """Return the positions of the end and of the cell after all times. ELAN may write each time in several forms."""
    shapes = [(cell.count(":"), "." in cell) for cell in cells]
    repeats = [at for at in range(start + 2, min(start + 5, len(cells))) if shapes[at] == shapes[start]]
    forms = 1
    if repeats and shapes[start + 1] != shapes[start] and _is_same_moment(cells[start], cells[start + 1]):
        forms = repeats[0] - start
    end, duration = start + forms, start + 2 * forms
    if duration < len(cells) and all(is_time(cells[at]) for at in (end, duration)):
        length = to_number(cells[end]) - to_number(cells[start])
        is_last = duration == len(cells) - 1 and shapes[duration] == (0, False)  # then it is a phase's number
        if not is_last and abs(to_number(cells[duration]) - length) < _ROUNDING:
            return end, duration + forms
    return end, duration


def _is_same_moment(first: str, second: str) -> bool:
    return any(math.isclose(scale * to_number(first), to_number(second)) for scale in (1, 1000))


def _one_tier(body: Grid, phase: int, dataset: Dataset, predicted: PredictionFormat | None) -> Grid:
    """Keep the rows of the phases' tier. Other tiers hold such things as instruments and remarks."""
    tiers, wanted = {plain(cells[0]): cells[0].strip() for cells in body.rows}, dataset.labels.tier
    named = {plain(cells[0]) for cells in body.rows if cells[phase:] and is_phase_name(cells[phase], dataset)}
    if predicted:
        names = [name for tier, name in tiers.items() if tier in named or not named]
        wanted = names[choose_prediction(names, names, predicted, body.file)]
    if wanted is None:
        if len(tiers) > 1 and len(named) != 1:
            listed = list_some(list(tiers.values()))
            raise InputError(f"{body.file}: has the tiers {listed}; choose one in `labels.tier`")
        wanted = tiers[min(named or tiers)]
    if plain(wanted) not in tiers:
        raise InputError(f"{body.file}: has no tier {wanted!r}; {suggest(wanted, tiers.values())}")
    return body.only([row for row, cells in enumerate(body.rows) if plain(cells[0]) == plain(wanted)])


def run_reader(name: str, file: SourceFile) -> Table:
    """Make a table of the segments that the user's `labels.reader` finds in a file."""
    reader = import_own(name, "labels.reader")
    with _as_path(file) as path:
        try:
            segments = reader(path)
            if segments is None:
                raise TypeError("it returned None, and not segments")
            segments = list(segments)
        except Exception as error:  # a user's code can raise anything
            raise InputError(f"{file}: {name} cannot read it: {type(error).__name__}: {error}") from error
    grid = Grid(file, [], list(range(1, len(segments) + 1)), "segment")
    grid.rows.extend(_cells(segment, name, grid.place(row)) for row, segment in enumerate(segments))
    return Table(_READER_COLUMNS, grid)


@contextmanager
def _as_path(file: SourceFile) -> Iterator[Path]:
    """Yield a file's path. An entry of an archive is copied out under its own name, which a reader may go by."""
    require_file(file.path)
    if not file.member:
        yield file.path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, file.name)
        copy.write_bytes(file.read())
        yield copy


def _cells(segment: Any, reader: str, place: str) -> list[str]:
    if isinstance(segment, Mapping) and {"start", "end", "phase"} <= segment.keys():
        return [as_text(segment.get(role)) for role in _READER_COLUMNS]
    if isinstance(segment, tuple | list) and len(segment) in (3, 4):
        return ["", *map(as_text, segment)][-4:]
    raise InputError(
        f"{place}: {reader} gave {repr(segment)[:60]}, but a segment is (start, end, phase) "
        "or (video, start, end, phase)"
    )
