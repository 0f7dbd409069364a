"""A text table, a workbook, a JSON or Parquet file or a NumPy array becomes rows of cells."""

import csv
import io
import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.json_files import read_json_rows
from mosformer.datasets.labels.names import as_text, choose_prediction
from mosformer.datasets.labels.workbooks import read_sheets
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some
from mosformer.formats.files import METADATA_KEY, decode_text
from mosformer.formats.tables import open_parquet

MAX_TITLE_ROWS = 30
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_SAMPLED_LINES = 20  # of a text file, to find its delimiter


class Grid(NamedTuple):
    """A grid holds a file's rows that are not blank, and where each of them stands in the file."""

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
        """Name the file and a row's line, for messages."""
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
    """Yield the ways in which the file can be read, the likeliest first. `is_table` tells data sheets from notes."""
    name = file.name.lower()
    if name.endswith(WORKBOOK_SUFFIXES):
        sheets = read_workbook(file, sheet) or [Grid(file, [], [], "row")]
        yield _choose_sheet(list(filter(is_table, sheets)) or sheets, predicted)
    elif name.endswith(".json"):
        rows, fps = read_json_rows(file, key, predicted)
        yield _make_grid(file, enumerate(rows), "entry")._replace(fps=fps)
    elif name.endswith(".parquet"):
        yield _read_parquet(file)
    elif name.endswith(".npy"):
        yield _read_array(file)
    else:
        yield from _read_text(file)


def read_workbook(file: SourceFile, sheet: str | None) -> list[Grid]:
    sheets = read_sheets(file.read(), file, sheet)
    return [_make_grid(file, rows, "row")._replace(title=title) for title, rows in sheets.items()]


def _choose_sheet(sheets: list[Grid], predicted: PredictionFormat | None) -> Grid:
    file, titles = sheets[0].file, [sheet.title for sheet in sheets]
    if predicted:
        return sheets[choose_prediction(titles, titles, predicted, file)]
    if len(sheets) > 1:
        raise InputError(f"{file}: has the sheets {list_some(titles)}; choose one in `labels.sheet`")
    return sheets[0]


def _read_text(file: SourceFile) -> Iterator[Grid]:
    """Yield a text file's rows, split at each delimiter that most of its last lines have, and at spaces."""
    lines = decode_text(file.read(), file).splitlines()
    last = [line for line in lines[-50 * _SAMPLED_LINES :] if line.strip()][-_SAMPLED_LINES:]
    marks = [mark for mark in "\t;,|" if 2 * sum(mark in line for line in last) >= len(last)]
    commas_are_decimal = marks[:1] == [","] and any(re.search(r'(^| )"?\d+,\d+"? ', line) for line in last)
    for delimiter in [" ", *marks] if commas_are_decimal else [*marks, " "]:
        cleaned = [line.replace("\t", " ").strip() for line in lines] if delimiter == " " else lines
        yield _make_grid(file, _split(cleaned, delimiter, file), "line")._replace(delimiter=delimiter)


def _make_grid(file: SourceFile, rows: Iterable[tuple[int, list[str]]], counted_in: str) -> Grid:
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


def _read_array(file: SourceFile) -> Grid:
    content = io.BytesIO(file.read())
    try:
        values = np.lib.format.read_array(content, allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(f"{file}: is damaged, or not a plain NumPy array: {error}") from None
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"{file}: has the shape {values.shape}, but should have one row for each frame or second")
    return _make_grid(file, enumerate(values.reshape(len(values), -1).astype(str).tolist(), start=1), "entry")


def parquet_stamp(file: SourceFile) -> dict[str, Any]:
    """Return what one of our Parquet files says about itself, and nothing for anyone else's."""
    with file.open() as stream, open_parquet(stream, file) as parquet:
        return json.loads((parquet.schema_arrow.metadata or {}).get(METADATA_KEY.encode(), "{}"))


def _read_parquet(file: SourceFile) -> Grid:
    """Read a table without pandas' index. Our own files count phases from 0 on any dataset, so they give names."""
    with file.open() as stream, open_parquet(stream, file) as parquet:
        columns = parquet.read().to_pydict()
    columns = {heading: cells for heading, cells in columns.items() if not heading.startswith("__index_level_")}
    if names := parquet_stamp(file).get("phases"):
        kept = {heading: columns[heading] for heading in ("video", "second") if heading in columns}
        columns = kept | {"phase": [names[phase] for phase in columns["phase"]]}
    rows = (list(map(as_text, row)) for row in zip(*columns.values(), strict=True))
    return _make_grid(file, enumerate([list(columns), *rows]), "row")
