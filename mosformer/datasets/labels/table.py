"""The first step: a text table, a workbook, a JSON or Parquet file or a NumPy array becomes rows of cells."""

import csv
import io
import json
import posixpath
import re
import warnings
import zipfile
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import islice
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.names import (
    PREDICTION_WORDS,
    choose_prediction,
    heading_role,
    heading_words,
    names_frame_rate,
    plain,
    stated_frame_rate,
)
from mosformer.datasets.source_files import MAX_LABEL_BYTES, SourceFile
from mosformer.errors import InputError, list_some, suggest
from mosformer.formats.files import METADATA_KEY, decode_text

MAX_TITLE_ROWS = 30
_WORKBOOKS = (".xlsx", ".xlsm")
_DAMAGE = (ValueError, RuntimeError, OSError, EOFError, zipfile.BadZipFile, zlib.error)
_SAMPLED_LINES = 20  # of a text file, to find its delimiter
_TOP_ROWS = 60  # of a sheet, to find its table's width
_SPARE_COLUMNS = 20  # that are read beyond that width
_MAX_EMPTY_CELLS = 5_000_000  # between the filled ones of a sheet

NumberedRows = list[tuple[int, list[str]]]
Sheet = dict[int, dict[int, str]]  # the filled cells, by row and then by column

_TIMELINE_KEYS = ("phases", "segments", "labels")
_UNIT_KEYS = ("unit", "units", "time_unit")
_DETAIL_KEYS = ("info", "meta", "metadata", "video")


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
    if name.endswith(_WORKBOOKS):
        sheets = _read_workbook(file, sheet)
        titles = [title for title, grid in sheets.items() if is_table(grid)] or list(sheets)
        if predicted and titles:
            titles = [titles[choose_prediction(titles, titles, predicted, file)]]
        if len(titles) > 1:
            raise InputError(f"{file}: has the sheets {list_some(titles)}; choose one in `labels.sheet`")
        yield sheets[titles[0]]._replace(title=titles[0]) if titles else _make_grid(file, [], "row")
    elif name.endswith(".json"):
        yield _read_json(file, key, predicted)
    elif name.endswith(".parquet"):
        yield _read_parquet(file)
    elif name.endswith(".npy"):
        yield _read_array(file)
    else:
        yield from _read_text(file)


def _read_text(file: SourceFile) -> Iterator[Grid]:
    """Yield a text file's rows, split at each delimiter that most of its last lines have, and at spaces."""
    lines = decode_text(file.read(), file).splitlines()
    last = [line for line in lines[-50 * _SAMPLED_LINES :] if line.strip()][-_SAMPLED_LINES:]
    marks = [mark for mark in "\t;,|" if 2 * sum(mark in line for line in last) >= len(last)]
    commas_are_decimal = marks[:1] == [","] and any(re.search(r'(^| )"?\d+,\d+"? ', line) for line in last)
    for delimiter in [" ", *marks] if commas_are_decimal else [*marks, " "]:
        cleaned = [line.replace("\t", " ").strip() for line in lines] if delimiter == " " else lines
        yield _make_grid(file, _split(cleaned, delimiter, file), "line")._replace(delimiter=delimiter)


def is_marked(file: SourceFile, mark: str) -> bool:
    """Tell whether a file has a mark such as `offline`, which `predict` writes as a column or as a key of its JSON."""
    name = file.name.lower()
    with suppress(*_DAMAGE):  # reading its rows names the fault
        if name.endswith(".parquet"):
            return parquet_stamp(file).get(mark) is True
        content = file.read()
        if not _may_hold_word(content, mark):
            return False
        if name.endswith(_WORKBOOKS):
            grids = list(_read_workbook(file, None).values())
        elif name.endswith(".json"):
            document = json.loads(decode_text(content, file))
            if isinstance(document, dict) and mark in _details(document):
                return _details(document)[mark] is True
            grids = [_read_json(file, None, None)]
        else:
            grids = [next(read_grids(file, None, bool))]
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
    with _open_parquet(file) as parquet:
        return json.loads((parquet.schema_arrow.metadata or {}).get(METADATA_KEY.encode(), "{}"))


def _read_parquet(file: SourceFile) -> Grid:
    """Read a table without pandas' index. Our own files count phases from 0 on any dataset, so they give names."""
    with _open_parquet(file) as parquet:
        columns = parquet.read().to_pydict()
    columns = {heading: cells for heading, cells in columns.items() if not heading.startswith("__index_level_")}
    if names := parquet_stamp(file).get("phases"):
        kept = {heading: columns[heading] for heading in ("video", "second") if heading in columns}
        columns = kept | {"phase": [names[phase] for phase in columns["phase"]]}
    rows = (list(map(as_text, row)) for row in zip(*columns.values(), strict=True))
    return _make_grid(file, enumerate([list(columns), *rows]), "row")


@contextmanager
def _open_parquet(file: SourceFile) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        try:
            yield pq.ParquetFile(stream, page_checksum_verification=True)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{file}: is damaged or not a Parquet file: {error}") from None


def as_text(value: Any) -> str:
    """Write a cell's value as a text file would hold it."""
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return "" if value is None else str(value)


def _read_workbook(file: SourceFile, sheet: str | None) -> dict[str, Grid]:
    return {title: _make_grid(file, rows, "row") for title, rows in read_sheets(file.read(), file, sheet).items()}


def read_sheets(content: bytes, origin: object, wanted: str | None) -> dict[str, NumberedRows]:
    """Read the sheet that is wanted, or else all that are in use."""
    sheets = _load(content, origin)
    if wanted is None:
        return {title: _as_rows(sheet, origin) for title, sheet in sheets.items() if sheet}
    if wanted not in sheets:
        raise InputError(f"{origin}: has no sheet {wanted!r}; {suggest(wanted, sheets)}")
    return {wanted: _as_rows(sheets[wanted], origin)}


def _as_rows(sheet: Sheet, origin: object) -> NumberedRows:
    """Leave out the rows and columns that are empty throughout."""
    columns = sorted({column for cells in sheet.values() for column in cells})
    widths = {column: index + 1 for index, column in enumerate(columns)}
    if sum(widths[max(cells)] - len(cells) for cells in sheet.values()) > _MAX_EMPTY_CELLS:
        raise InputError(f"{origin}: its cells are scattered over {len(columns)} columns, and do not form a table")
    return [
        (number, [cells.get(column, "") for column in columns[: widths[max(cells)]]]) for number, cells in sheet.items()
    ]


def _load(content: bytes, origin: object) -> dict[str, Sheet]:
    from openpyxl import load_workbook

    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(entry.file_size for entry in archive.infolist()) > MAX_LABEL_BYTES:
            raise ValueError(f"it unpacks to over {MAX_LABEL_BYTES // 2**20} MB")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            workbook = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = {sheet.title: _filled_cells(sheet) for sheet in workbook.worksheets}
        for title, cells in _merged_ranges(archive):
            _fill_down(sheets[title], cells)
        return sheets
    except Exception as error:  # a damaged workbook can raise almost anything
        raise InputError(f"{origin}: cannot be read as a spreadsheet: {error}") from None


def _filled_cells(sheet: Any) -> Sheet:
    """Read a sheet only as wide as its top rows are, since a row may be formatted out to the 16,384th column."""

    def filled_rows(width: int | None) -> Iterator[tuple[int, dict[int, str]]]:
        for number, values in enumerate(sheet.iter_rows(max_col=width, values_only=True), start=1):
            cells = ((column, as_text(value)) for column, value in enumerate(values, start=1) if value is not None)
            if filled := {column: text for column, text in cells if text.strip()}:
                yield number, filled

    sheet.reset_dimensions()  # some programs state them wrongly
    width = max((max(cells) for _, cells in islice(filled_rows(None), _TOP_ROWS)), default=0)
    return dict(filled_rows(width + _SPARE_COLUMNS))


def _merged_ranges(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    """Yield titles of sheets with ranges like `A2:A5`. openpyxl gives them only by building every cell in memory."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    parts = {link.attrib["Id"]: posixpath.join("/xl", link.attrib["Target"]).lstrip("/") for link in links}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        part = next(parts[value] for name, value in sheet.attrib.items() if name.endswith("}id"))
        for cells in re.findall(rb'<(?:\w+:)?mergeCell ref="([A-Z0-9:]+)"', archive.read(part)):
            yield sheet.attrib["name"], cells.decode()


def _fill_down(sheet: Sheet, merged: str) -> None:
    """Copy a merged cell, which is stored in its first row alone, into its other rows."""
    from openpyxl.utils import range_boundaries

    column, first, _, last = range_boundaries(merged)
    if text := sheet.get(first, {}).get(column):
        for row in filter(sheet.__contains__, range(first, last + 1)):
            sheet[row][column] = text


def _read_json(file: SourceFile, key: str | None, predicted: PredictionFormat | None) -> Grid:
    """Read the entries under `key`, or else from wherever a timeline usually is."""
    text = decode_text(file.read(), file)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: is not valid JSON: {error}") from None
    if key:
        entries = _entries_under(key, document, file)
    else:
        entries = _find_entries(document, file) if isinstance(document, dict) else document
    if predicted and isinstance(document, dict):
        entries = _predicted_entries(document, entries, predicted, file)
    if not isinstance(entries, list):
        raise InputError(f"{file}: has no list of segments, neither at the top nor under {' or '.join(_TIMELINE_KEYS)}")
    details = _details(document) if isinstance(document, dict) else {}
    if all(isinstance(entry, dict) for entry in entries):
        unit = next((as_text(details[name]) for name in _UNIT_KEYS if name in details), "")
        rows = _records_as_rows(entries, unit)
    else:
        rows = [[], *(list(map(as_text, entry if isinstance(entry, list) else [entry])) for entry in entries)]
    return _make_grid(file, enumerate(rows), "entry")._replace(fps=_frame_rate(details))


def _records_as_rows(records: Sequence[Mapping[str, Any]], unit: str = "") -> list[list[str]]:
    """Return a header and the rows. `unit` is added to the headings of times."""
    records = [_with_start_and_end(record) for record in records]
    keys = list(dict.fromkeys(key for record in records for key in record))
    headings = [f"{key} {unit}".strip() if _lacks_unit(str(key)) else str(key) for key in keys]
    return [headings, *([as_text(record.get(key)) for key in keys] for record in records)]


def _lacks_unit(key: str) -> bool:
    words = heading_words(key)
    return heading_role(words) is not None and words <= {"start", "begin", "end", "stop", "duration", "time"}


def _with_start_and_end(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Split ActivityNet's `segment` into a start and an end."""
    segment = record.get("segment")
    if isinstance(segment, list) and len(segment) == 2:
        return {"start": segment[0], "end": segment[1], **record}
    return record


def _details(document: dict[str, Any]) -> dict[str, Any]:
    groups = [document[key] for key in _DETAIL_KEYS if isinstance(document.get(key), dict)]
    return {key.lower(): value for group in (*groups, document) for key, value in group.items()}


def _frame_rate(details: Mapping[str, Any]) -> float | None:
    rates = (value for key, value in details.items() if names_frame_rate(heading_words(key)))
    return stated_frame_rate(f"fps {next(rates, '')}")


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, dict) for entry in value)


def _entries_under(key: str, document: Any, origin: object) -> Any:
    lists = [name for name, value in document.items() if isinstance(value, list)] if isinstance(document, dict) else []
    if key not in lists:
        advice = f"; {suggest(key, lists)}" if lists else ""
        raise InputError(f"{origin}: has no list under {key!r} (`labels.key`){advice}")
    return document[key]


def _find_entries(document: dict[str, Any], origin: object) -> list[Any] | None:
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    records = {key: value for key, value in lists.items() if _is_records(value)}
    named = [key for key in records if key.lower() in _TIMELINE_KEYS]
    if not named and (videos := _activitynet_entries(document)):
        return videos
    named = named or [key for key in lists if key.lower() in _TIMELINE_KEYS]
    if len(named) > 1:
        raise InputError(f"{origin}: the timeline could be under {' or '.join(named)}; keep only one of them")
    if named:
        return lists[named[0]]
    if list(records) == ["annotations"]:
        return records["annotations"]
    return [{"video": video, **entry} for video, entries in records.items() for entry in entries] or None


def _predicted_entries(document: dict[str, Any], usual: Any, predicted: PredictionFormat, origin: object) -> Any:
    """Choose the list of predictions. That in the usual place may be the truth, if another stands beside it."""
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    is_listed = any(value is usual for value in lists.values())

    def is_candidate(key: str, value: list[Any]) -> bool:
        if heading_words(key) & PREDICTION_WORDS or key.casefold() == (predicted.column or "").casefold():
            return True
        if not is_listed or heading_role(heading_words(key)) == "time":
            return False
        if _is_records(usual):
            return _is_records(value) and value[0].keys() == usual[0].keys()
        return len(value) == len(usual) and not any(isinstance(entry, float) and entry % 1 for entry in value)

    keys = [key for key, value in lists.items() if value is usual or is_candidate(key, value)]
    return lists[keys[choose_prediction(keys, [lists[key] for key in keys], predicted, origin)]] if keys else usual


def _activitynet_entries(document: dict[str, Any]) -> list[dict[str, Any]]:
    """List the `annotations` of each video in ActivityNet's layout, with its `fps` if it has its own."""
    videos = document.get("database", document)
    entries = []
    for name, video in videos.items() if isinstance(videos, dict) else []:
        if isinstance(video, dict) and _is_records(video.get("annotations")):
            entries += [{"video": name, "fps": _frame_rate(video), **entry} for entry in video["annotations"]]
    return entries
