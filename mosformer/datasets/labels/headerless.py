"""Tables without a header: their columns are known by their order and by what they hold."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.columns import MAX_TITLE_ROWS, Column, Columns, Table, below_title, require_cells
from mosformer.datasets.labels.grids import Grid
from mosformer.datasets.labels.headings import choose_prediction
from mosformer.datasets.labels.names import is_fraction, is_phase_name, plain
from mosformer.datasets.labels.times import is_image_name, is_time, names_frame, to_number
from mosformer.errors import InputError, list_some, suggest

_ROUNDING = 0.01  # by which a duration may differ from its end less its start


def read_by_order(grid: Grid, dataset: Dataset, predicted: PredictionFormat | None) -> Table:
    first = next((row for row, cells in enumerate(grid.rows[:MAX_TITLE_ROWS]) if is_data(cells)), None)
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


def is_data(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and (_begins_with_time(cells) or _first_time(cells) is not None)


def _first_time(cells: Sequence[str]) -> int | None:
    """Where a start and an end stand after a name or, as ELAN writes them, after a tier and a participant."""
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
    """A spare column may hold confidences. Otherwise either it or the one before may be the truth."""
    spare = zip_longest(*(cells[used:] for cells in body.rows), fillvalue="")
    if not all(any(map(is_fraction, cells)) for cells in spare):
        raise InputError(f"{body.place(0)}: either of two columns could be the prediction; give the file a header")


def _read_named_segments(body: Grid, dataset: Dataset, predicted: PredictionFormat | None) -> Table:
    """Each row begins with the name of its phase, of its video, or of its tier in ELAN."""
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
    """The positions of the end, and of the cell after all times. ELAN may write each in several forms."""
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
    """Other tiers hold such things as instruments and remarks."""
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
