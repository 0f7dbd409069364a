"""A table as a file in the format of its extension, or as text for a terminal."""

import csv
import io
import re
from pathlib import Path

from tabulate import tabulate

from mosformer.config.reports import LatexSettings
from mosformer.formats.files import write_text
from mosformer.report.cells import Cell, Table, arrange, as_sentence, cell_lines, value_lines
from mosformer.report.latex import to_latex

TABLE_SUFFIXES = (".tex", ".csv", ".md")


def write_table_file(path: Path, table: Table, latex: LatexSettings) -> None:
    suffix = path.suffix.lower()
    write_text(
        path, to_latex(table, latex) if suffix == ".tex" else {".csv": to_csv, ".md": to_markdown}[suffix](table)
    )


def to_csv(table: Table) -> str:
    """Write a table as CSV, with each number unrounded and in a column of its own."""
    headings = ["Dataset", *table.headings, "Notes"]
    records: list[dict[tuple[str, str], object]] = []  # by heading, and by the name of a value under it
    for block in table.blocks:
        for line in block.lines:
            record: dict[tuple[str, str], object] = {}
            for heading, cell in zip(headings, [block.title, *line.cells, " ".join(line.notes)], strict=True):
                values = {"": inert(cell)} if isinstance(cell, str) else {value.name: value.number for value in cell}
                record |= {(heading, name): value for name, value in values.items()}
            records.append(record)
    found = dict.fromkeys(column for record in sorted(records, key=len, reverse=True) for column in record)
    columns = sorted(found, key=lambda column: headings.index(column[0])) or [(heading, "") for heading in headings]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(inert(" ".join(column).strip()) for column in columns)
    writer.writerows([record.get(column) for column in columns] for record in records)
    return text.getvalue()


def inert(text: str) -> str:
    """Quote a text that a spreadsheet would take for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _heading(table: Table) -> str:
    return f"{as_sentence(table.title)} {table.warning}".strip()


def to_markdown(table: Table) -> str:
    table = arrange(table)
    rows = [["Dataset", *map(escape_markdown, table.headings)], ["---"] * (1 + len(table.headings))]
    for block in table.blocks:
        for line in block.lines:
            cells = [_markdown_cell(cell) for cell in line.cells]
            if line.notes:
                cells[0] += f"<sup>{table.marks(line)}</sup>"
            rows.append([escape_markdown(block.title), *cells])
    paragraphs = [
        f"**{escape_markdown(_heading(table))}** {escape_markdown(table.caption)}",
        "\n".join(f"| {' | '.join(cells)} |" for cells in rows),
        *map(escape_markdown, table.remarks),
        *(f"<sup>{mark}</sup> {escape_markdown(note)}" for note, mark in table.notes.items()),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _markdown_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return escape_markdown(cell)
    return "<br>".join(
        " ".join(f"**{value.text}**" if value.is_best else escape_markdown(value.text) for value in line)
        for line in value_lines(cell)
    )


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def to_text(table: Table) -> str:
    """Write a table in aligned columns, with its notes but without its caption."""
    table = arrange(table)
    body = []
    for block in table.blocks:
        rows = [["\n".join(cell_lines(cell)) for cell in line.cells] for line in block.lines]
        for cells, line in zip(rows, block.lines, strict=True):
            cells[0] += f" [{table.marks(line)}]" if line.notes else ""
        body += [block.title, tabulate(rows, table.headings, "plain", disable_numparse=True)]
    notes = [f"[{mark}] {note}" for note, mark in table.notes.items()]
    return "\n".join([_heading(table), *body, *table.remarks, *notes]) + "\n"
