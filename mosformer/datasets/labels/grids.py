"""Text tables, spreadsheets, JSON and NumPy arrays, all as rows of cells."""

import csv
import io
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.headings import choose_prediction
from mosformer.datasets.labels.json_rows import read_json
from mosformer.datasets.labels.workbooks import read_sheets
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some
from mosformer.formats.files import decode_text

_SAMPLED_LINES = 20


class Grid(NamedTuple):
    """The rows that are not blank, and where each stands in the file."""

    file: SourceFile
    rows: list[list[str]]
    numbers: Sequence[int]
    counted_in: str = "line"
    delimiter: str = ""  # of text
    fps: float | None = None  # as the file states it
    title: str = ""  # of a sheet
    offset: float = 0.0  # the seconds that, as its title says, were added to every time

    @property
    def split_at_spaces(self) -> bool:
        return self.delimiter == " "

    def place(self, row: int) -> str:
        return f"{self.file}, {self.counted_in} {self.numbers[row]}"

    def below(self, row: int) -> "Grid":
        return self._replace(rows=self.rows[row + 1 :], numbers=self.numbers[row + 1 :])

    def only(self, rows: Sequence[int]) -> "Grid":
        return self._replace(rows=[self.rows[row] for row in rows], numbers=[self.numbers[row] for row in rows])


def read_grids(
    file: SourceFile,
    sheet: str | None,
    is_table: Callable[[Grid], bool],
    key: str | None = None,
    predicted: PredictionFormat | None = None,
) -> Iterator[Grid]:
    """The ways in which the file can be read, the likeliest first. `is_table` tells sheets of data from notes."""
    content, name = file.read(), file.name.lower()
    if name.endswith((".xlsx", ".xlsm")):
        sheets = {title: make_grid(file, rows, "row") for title, rows in read_sheets(content, file, sheet).items()}
        titles = [title for title, grid in sheets.items() if is_table(grid)] or list(sheets)
        if predicted and titles:
            titles = [titles[choose_prediction(titles, titles, predicted, file)]]
        if len(titles) > 1:
            raise InputError(f"{file}: has the sheets {list_some(titles)}; choose one in `labels.sheet`")
        yield sheets[titles[0]]._replace(title=titles[0]) if titles else make_grid(file, [], "row")
    elif name.endswith(".json"):
        entries = read_json(decode_text(content, file), file, key, predicted)
        yield make_grid(file, enumerate(entries.rows), "entry")._replace(fps=entries.fps)
    elif name.endswith(".npy"):
        yield make_grid(file, enumerate(_read_array(content, file), start=1), "entry")
    else:
        lines = decode_text(content, file).splitlines()
        last = [line for line in lines[-50 * _SAMPLED_LINES :] if line.strip()][-_SAMPLED_LINES:]
        marks = [mark for mark in "\t;,|" if 2 * sum(mark in line for line in last) >= len(last)]
        commas_are_decimal = marks[:1] == [","] and any(re.search(r'(^| )"?\d+,\d+"? ', line) for line in last)
        for delimiter in [" ", *marks] if commas_are_decimal else [*marks, " "]:
            cleaned = [line.replace("\t", " ").strip() for line in lines] if delimiter == " " else lines
            yield make_grid(file, _split(cleaned, delimiter, file), "line")._replace(delimiter=delimiter)


def make_grid(file: SourceFile, rows: Iterable[tuple[int, list[str]]], counted_in: str) -> Grid:
    # A file of frames has a million rows, and the less memory they take, the faster each pass over them is.
    kept, numbers, last = [], array("l"), ""
    for number, cells in rows:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            if cells[-1] == last:  # mostly the phase, of which one copy will do
                cells[-1] = last
            last = cells[-1]
            kept.append(cells)
            numbers.append(number)
    grid = Grid(file, kept, numbers, counted_in)
    if grid.rows and not any(cells[0] for cells in grid.rows):  # a table need not start in the first column
        margin = min(next(at for at, cell in enumerate(cells) if cell) for cells in grid.rows)
        for cells in grid.rows:
            del cells[:margin]
    return grid


def _split(lines: list[str], delimiter: str, file: SourceFile) -> Iterator[tuple[int, list[str]]]:
    reader, done = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        if '"' not in "".join(lines):  # the usual case, in which each line is a row
            yield from enumerate(reader, start=1)
            return
        for cells in reader:
            if reader.line_num > done + 1:  # a stray quote must not swallow the rows after it
                list(csv.reader(lines[done : reader.line_num], delimiter=delimiter, skipinitialspace=True, strict=True))
            yield done + 1, cells
            done = reader.line_num
    except csv.Error as error:
        raise InputError(f"{file}, line {done + 1}: is a quote left open? ({error})") from None


def _read_array(content: bytes, file: SourceFile) -> list[list[str]]:
    try:
        values = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(f"{file}: is damaged, or not a plain NumPy array: {error}") from None
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"{file}: has the shape {values.shape}, but should have one row for each frame or second")
    return values.reshape(len(values), -1).astype(str).tolist()
