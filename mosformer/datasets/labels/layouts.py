"""The second step, for other layouts: scores, labels without times, columns without a header, and a user's reader."""

import logging
import math
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.columns import (
    Column,
    Columns,
    Table,
    below_title,
    find_header,
    headings_of,
    require_cells,
)
from mosformer.datasets.labels.names import (
    PREDICTION_WORDS,
    choose_prediction,
    heading_role,
    heading_unit,
    heading_words,
    is_fraction,
    is_phase_name,
    plain,
    whole_number,
)
from mosformer.datasets.labels.table import MAX_TITLE_ROWS, Grid, as_text
from mosformer.datasets.labels.times import ROWS, is_image_name, is_time, names_frame, to_number
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some, suggest
from mosformer.formats.files import require_file
from mosformer.own_code import import_own

log = logging.getLogger(__name__)

_BRACKETED = re.compile(r"(?P<before>[^\[]*)\[(?P<scores>[-+\d.eE\s,;]+)\]")
_SAMPLED_ROWS = 100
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


def find_table(grid: Grid, dataset: Dataset, predicted: PredictionFormat | None) -> Table:
    """Try each layout in turn. Columns are known by their order only where nothing else fits."""
    if predicted and (scores := _read_scores(grid, dataset, predicted)):
        return scores
    table = find_header(grid, dataset, predicted) or _read_untimed(grid, dataset)
    return table or _read_by_order(grid, dataset, predicted)


def _read_scores(grid: Grid, dataset: Dataset, predicted: PredictionFormat) -> Table | None:
    """Take the phase with the highest score. Return None if there are no scores, or a prediction is named too."""
    for row, cells in enumerate(grid.rows[:MAX_TITLE_ROWS]):
        if _BRACKETED.match(" ".join(cells)):
            return _read_bracketed(below_title(grid, row - 1), dataset)
        headings = headings_of(grid, row)
        if predicted.column and predicted.column.casefold() in map(str.casefold, headings):
            return None
        if positions := _score_positions(headings, dataset):
            return _read_headed(below_title(grid, row), headings, positions, dataset)
        roles = [heading_role(heading_words(heading)) for heading in headings]
        if len(cells) > 1 and "phase" in roles:
            return None
        if len(cells) >= len(dataset.phases) and all(map(is_time, cells)):
            return _read_bare(below_title(grid, row - 1), dataset)
    return None


def _highest(body: Grid, scores: Sequence[Sequence[str]], dataset: Dataset) -> list[str]:
    names = []
    for row, cells in enumerate(scores):
        if len(cells) != len(dataset.phases):
            raise InputError(f"{body.place(row)}: has {len(cells)} scores, but there are {len(dataset.phases)} phases")
        try:
            values = np.array([float(cell.replace(",", ".")) for cell in cells])
        except ValueError:
            raise InputError(f"{body.place(row)}: its scores {' '.join(cells)[:60]!r} are not all numbers") from None
        if np.isnan(values).any():
            raise InputError(f"{body.place(row)}: one of its scores is NaN")
        names.append(dataset.phases[values.argmax()])
    return names


def _read_bracketed(body: Grid, dataset: Dataset) -> Table:
    """Read Surgformer's rows: an index, the video, the frame, the scores in brackets, and then the truth."""
    videos, frames, scores = [], [], []
    for row, cells in enumerate(body.rows):
        parts = _BRACKETED.match(" ".join(cells))
        if not parts:
            raise InputError(f"{body.place(row)}: expected scores in brackets, found {' '.join(cells)[:60]!r}")
        before = parts["before"].split()
        frames.append(before[-1] if before else str(row))
        videos.append(before[-2] if len(before) > 2 or (before[1:] and not is_time(before[0])) else "")
        scores.append(re.findall(r"[^\s,;]+", parts["scores"]))
    names = _highest(body, scores, dataset)
    if not body.rows[0][0].strip(' "').partition("[")[0]:
        return _numbered(body, names)
    rows = [list(cells) for cells in zip(videos, frames, names, strict=True)]
    return Table({"video": Column(0), "time": Column(1), "phase": Column(2)}, body._replace(rows=rows))


def _score_positions(headings: Sequence[str], dataset: Dataset) -> list[int]:
    """Find the columns that are headed like `Access`, `prob_Access` or `logit_0`, in the order of the phases."""
    positions = {plain(heading): position for position, heading in enumerate(headings)}
    first = plain(dataset.phases[0])
    for before, _, after in (heading.rpartition(first) for heading in positions if first in heading):
        wanted = [before + plain(name) + after for name in dataset.phases]
        if all(name in positions for name in wanted):
            return [positions[name] for name in wanted]
    series: dict[str, dict[int, int]] = defaultdict(dict)
    for position, heading in enumerate(headings):
        if parts := re.fullmatch(r"([^\W\d][^\d]*)([0-9]{1,3})", heading):
            series[parts[1]][int(parts[2])] = position
    for by_number in series.values():
        numbers = sorted(by_number)
        if numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(dataset.phases))):
            return [by_number[number] for number in numbers]
    return []


def _read_headed(body: Grid, headings: Sequence[str], positions: list[int], dataset: Dataset) -> Table | None:
    columns: Columns = {}
    for position in sorted(set(range(len(headings))) - set(positions)):
        words = heading_words(headings[position])
        if words & PREDICTION_WORDS:
            return None
        if role := heading_role(words):
            columns.setdefault(role, Column(position, heading_unit(words), headings[position]))
    cells = [row + [""] * (len(headings) - len(row)) for row in body.rows]
    names = _highest(body, [[row[position] for position in positions] for row in cells], dataset)
    if "phase" in columns:
        _require_agreement(body, [row[columns["phase"].position] for row in cells], names, dataset)
    if not columns.keys() & {"time", "start"}:
        return _numbered(body, names)
    rows = [[*row[: len(headings)], name] for row, name in zip(cells, names, strict=True)]
    return Table({**columns, "phase": Column(len(headings))}, body._replace(rows=rows))


def _require_agreement(body: Grid, given: Sequence[str], highest: Sequence[str], dataset: Dataset) -> None:
    offsets = set()
    for row, (spelling, name) in enumerate(zip(given, highest, strict=True)):
        number = whole_number(spelling)
        if number is not None:
            offsets.add(number - dataset.phases.index(name))
        if len(offsets) > 1 or not offsets <= {0, 1} or (number is None and plain(spelling) != plain(name)):
            raise InputError(
                f"{body.place(row)}: its phase is {spelling[:60]!r} but its highest score is for {name}, so either "
                "could be the prediction. Head that column `prediction` if it is, and `truth` if it is not"
            )


def _read_bare(body: Grid, dataset: Dataset) -> Table | None:
    """Read rows without a header that have a score for each phase, perhaps after a time."""
    count, sample = len(dataset.phases), body.rows[:_SAMPLED_ROWS]
    if len(sample) > 1 and [cell.strip() for cell in sample[0]] == list(map(str, range(count))):  # pandas' header
        return _read_bare(body.below(0), dataset)
    first = len(sample[0]) - count
    if first > 1 or any(len(cells) != first + count for cells in sample):
        return None
    by_column = list(zip(*sample, strict=True))[first:]
    if not all(any(re.search(r"[.,e]", cell) for cell in column) for column in by_column):
        return None
    # With few phases, times and ids with decimals are as wide as scores. Times, though, always rise.
    if count <= 3 and all(map(is_time, by_column[0])):
        times = [to_number(cell) for cell in by_column[0]]
        if all(before < after for before, after in pairwise(times)):
            return None
    names = _highest(body, [cells[first:] for cells in body.rows], dataset)
    if not first:
        return _numbered(body, names)
    rows = [[cells[0], name] for cells, name in zip(body.rows, names, strict=True)]
    return Table({"time": Column(0), "phase": Column(1)}, body._replace(rows=rows))


def _read_untimed(grid: Grid, dataset: Dataset) -> Table | None:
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
    return _numbered(body, [body.delimiter.join(cells) for cells in body.rows])


def _numbered(body: Grid, labels: list[str]) -> Table:
    """Make a table whose times are the places of `labels` in their list."""
    rows = [[str(index), label] for index, label in enumerate(labels)]
    return Table({"time": Column(0, ROWS), "phase": Column(1)}, body._replace(rows=rows))


def _by_place(body: Grid, first: int) -> Table:
    """Count the labels from the row with the number `first`, blank rows included."""
    labels = {number: _whole_row(body, row) for row, number in enumerate(body.numbers)}
    numbers = list(range(first, body.numbers[-1] + 1))
    return _numbered(body._replace(numbers=numbers), [labels.get(number, "") for number in numbers])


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
    return _numbered(body._replace(numbers=numbers), labels)


def _read_by_order(grid: Grid, dataset: Dataset, predicted: PredictionFormat | None) -> Table:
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
