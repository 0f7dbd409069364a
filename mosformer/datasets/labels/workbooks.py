"""A workbook is read as the text of its filled cells, in as little memory as those take."""

import io
import posixpath
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from mosformer.datasets.labels.names import as_text
from mosformer.datasets.source_files import MAX_LABEL_BYTES
from mosformer.errors import InputError, suggest

_TOP_ROWS = 60  # of a sheet, to find its table's width
_SPARE_COLUMNS = 20  # that are read beyond that width
_MAX_EMPTY_CELLS = 5_000_000  # between the filled ones of a sheet

NumberedRows = list[tuple[int, list[str]]]
Sheet = dict[int, dict[int, str]]  # the filled cells, by row and then by column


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
