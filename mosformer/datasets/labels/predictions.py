"""Predictions may have two things that labels lack: a score for each phase, and a mark such as `offline`."""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.columns import Column, Columns, Table, below_title, headings_of, make_table
from mosformer.datasets.labels.json_files import json_details, load_json
from mosformer.datasets.labels.names import (
    PREDICTION_WORDS,
    heading_role,
    heading_unit,
    heading_words,
    plain,
    whole_number,
)
from mosformer.datasets.labels.table import (
    MAX_TITLE_ROWS,
    WORKBOOK_SUFFIXES,
    Grid,
    parquet_stamp,
    read_grids,
    read_workbook,
)
from mosformer.datasets.labels.times import is_time, to_number
from mosformer.datasets.source_files import MAX_LABEL_BYTES, SourceFile
from mosformer.errors import InputError

_BRACKETED = re.compile(r"(?P<before>[^\[]*)\[(?P<scores>[-+\d.eE\s,;]+)\]")
_SAMPLED_ROWS = 100
_DAMAGE = (ValueError, RuntimeError, OSError, EOFError, zipfile.BadZipFile, zlib.error)


def read_scores(grid: Grid, dataset: Dataset, predicted: PredictionFormat) -> Table | None:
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
    has_only_scores = not body.rows[0][0].strip(' "').partition("[")[0]
    return make_table(body, names) if has_only_scores else make_table(body, names, frames, videos)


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
        return make_table(body, names)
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
    return make_table(body, names, times=[cells[0] for cells in body.rows] if first else ())


def is_marked(file: SourceFile, mark: str) -> bool:
    """Tell whether a file has a mark such as `offline`, which `predict` writes as a column or as a key of its JSON."""
    name = file.name.lower()
    with suppress(*_DAMAGE):  # reading its rows names the fault
        if name.endswith(".parquet"):
            return parquet_stamp(file).get(mark) is True
        if not _may_hold_word(file.read(), mark):
            return False
        if name.endswith(".json") and mark in (details := json_details(load_json(file))):
            return details[mark] is True
        grids = read_workbook(file, None) if name.endswith(WORKBOOK_SUFFIXES) else [next(read_grids(file, None, bool))]
        return any(_has_mark_column(grid, mark) for grid in grids)
    return False


def _may_hold_word(content: bytes, word: str) -> bool:
    """Tell from its bytes whether a file may hold a word, which is quick enough for every plan of the workflow."""
    parts: Iterable[bytes] = [content.replace(b"\0", b"")]  # UTF-16 has a zero beside each letter
    if zipfile.is_zipfile(io.BytesIO(content)):  # a workbook
        archive = zipfile.ZipFile(io.BytesIO(content))
        parts = (archive.open(entry).read(MAX_LABEL_BYTES) for entry in archive.namelist())
    return any(word.encode() in part.lower() for part in parts)


def _has_mark_column(grid: Grid, mark: str) -> bool:
    """Tell whether a mark heads a column of one word that is not a no. A spreadsheet translates `true`."""
    for row, headings in enumerate(grid.rows[:MAX_TITLE_ROWS]):
        for position in (at for at, heading in enumerate(headings) if plain(heading) == mark):
            values = {plain(cells[position]) for cells in grid.rows[row + 1 :] if cells[position:]}
            return len(values - {"", "false", "no", "0"}) == 1
    return False
