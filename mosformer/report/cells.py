"""A table apart from its format, and its arrangement: the order of its rows, and which figures are the best.

All text in a table is plain. Each format does its own escaping.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import groupby
from string import ascii_letters
from typing import NamedTuple

from mosformer.config.reports import QUOTED_ROWS
from mosformer.errors import InputError, suggest
from mosformer.runs.comparison import Panel

_ON_BOLD = "Bold is the best of a dataset's measured online rows."


class Value(NamedTuple):
    """A number in a cell. In CSV it has a column of its own, called by the heading and its `name`."""

    number: float
    template: str = "{:.1f}"  # empty for one that only CSV has
    name: str = ""
    line: int = 0  # those after the first are set in small type below it
    may_wrap: bool = False  # whether it may begin a line of its own, where room is short
    merit: float | None = None  # of the figure as it is printed. The highest in a column is the best
    is_best: bool = False

    @property
    def text(self) -> str:
        return self.template.format(self.number)


Cell = str | Sequence[Value]


class Group(IntEnum):
    """The kinds of rows, in the order in which they are shown."""

    QUOTED = 0
    RERUN = 1
    OURS = 2
    SEES_MORE = 3

    @property
    def label(self) -> str:
        return ("quoted", "re-run", "ours", "given more than an online method has")[self]


_COMPARABLE = (Group.RERUN, Group.OURS)


class Line(NamedTuple):
    cells: Sequence[Cell]
    notes: Sequence[str] = ()  # marked on its first cell
    variant: str = ""  # the row that it is about, if any
    group: Group = Group.RERUN
    measures: str = ""  # where lines differ in that, such as by protocol, each kind has a best of its own


class Block(NamedTuple):
    """The lines of one dataset."""

    panel: Panel
    lines: Sequence[Line]

    @property
    def title(self) -> str:
        return f"{self.panel.title} ({self.panel.caveat})" if self.panel.caveat else self.panel.title

    @property
    def groups(self) -> list[list[Line]]:
        return [list(lines) for _, lines in groupby(self.lines, key=lambda line: line.group)]


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    headings: Sequence[str]  # after that of the dataset
    blocks: Sequence[Block]
    remarks: Sequence[str] = ()

    @property
    def lines(self) -> list[Line]:
        return [line for block in self.blocks for line in block.lines]

    @property
    def text_columns(self) -> list[int]:
        """List the columns that say what a line is. The others hold figures."""
        first = self.lines[0].cells if self.lines else self.headings
        return [column for column, cell in enumerate(first) if isinstance(cell, str)]

    @property
    def warning(self) -> str:
        panels = [block.panel for block in self.blocks]
        sentences = [f"The input for {each.title} was {each.caveat}." for each in panels if each.shown_as]
        if any(panel.synthetic for panel in panels):
            sentences.insert(0, "Synthetic data: these scores say nothing about real surgery.")
        return " ".join(sentences)

    @property
    def notes(self) -> dict[str, str]:
        """Give each note a mark, in the order in which they come up."""
        notes = dict.fromkeys(note for line in self.lines for note in line.notes)
        return dict(zip(notes, ascii_letters, strict=False))

    def marks(self, line: Line) -> str:
        return ",".join(sorted(self.notes[note] for note in line.notes))


def value_lines(cell: Sequence[Value], wrapped: bool = False) -> list[list[Value]]:
    """Group the values that are printed by their line."""
    lines: list[list[Value]] = []
    for value in sorted((value for value in cell if value.template), key=lambda value: value.line):
        if not lines or value.line != lines[-1][-1].line or (wrapped and value.may_wrap):
            lines.append([])
        lines[-1].append(value)
    return lines


def cell_lines(cell: Cell) -> list[str]:
    return [cell] if isinstance(cell, str) else ["".join(value.text for value in line) for line in value_lines(cell)]


def arrange(table: Table, rows: Sequence[str] = (), columns: Sequence[str] = ()) -> Table:
    """Order a table's rows and mark its best figures. It keeps all rows and columns, unless some are named."""
    table = in_groups(table) if not rows else _with_rows(table, rows)
    if columns:
        table = _with_columns(table, columns)
    blocks = [_with_best(block) for block in table.blocks]
    has_bold = any(
        value.is_best
        for block in blocks
        for line in block.lines
        for cell in line.cells
        if not isinstance(cell, str)
        for value in cell
    )
    return replace(table, blocks=blocks, caption=f"{table.caption} {_ON_BOLD}" if has_bold else table.caption)


def in_groups(table: Table) -> Table:
    blocks = [block._replace(lines=sorted(block.lines, key=lambda line: line.group)) for block in table.blocks]
    return replace(table, blocks=blocks)


def _with_rows(table: Table, names: Sequence[str]) -> Table:
    def place(line: Line) -> int | None:
        if not line.variant:  # a case of Table 3
            return 0
        own = [f"{QUOTED_ROWS} {line.variant}", QUOTED_ROWS] if line.group is Group.QUOTED else [line.variant]
        return next((names.index(name) for name in own if name in names), None)

    def chosen(lines: Sequence[Line]) -> list[Line]:
        placed = [(index, line) for line in lines if (index := place(line)) is not None]
        return [line for _, line in sorted(placed, key=lambda pair: pair[0])]

    return replace(table, blocks=[block._replace(lines=chosen(block.lines)) for block in table.blocks])


def _with_columns(table: Table, names: Sequence[str]) -> Table:
    """Keep the named columns, and those of text, without which one line could not be told from the next."""
    known = {
        name.casefold(): column
        for column, heading in enumerate(table.headings)
        for name in (heading, *heading.split("/"))
    }
    for name in names:
        if name.casefold() not in known:
            raise InputError(f"latex.columns.{table.name}: unknown column {name!r}; {suggest(name, table.headings)}")
    kept = list(dict.fromkeys([*table.text_columns, *(known[name.casefold()] for name in names)]))
    blocks = [
        block._replace(lines=[line._replace(cells=[line.cells[column] for column in kept]) for line in block.lines])
        for block in table.blocks
    ]
    return replace(table, headings=[table.headings[column] for column in kept], blocks=blocks)


def _with_best(block: Block) -> Block:
    """Mark the best figure of each column. Ties share the mark, and a figure without a rival gets none."""
    merits: dict[tuple[str, int], list[float]] = {}
    for line in block.lines:
        for column, merit in _merits(line).items():
            merits.setdefault((line.measures, column), []).append(merit)

    def marked(line: Line) -> Line:
        cells = list(line.cells)
        for column, merit in _merits(line).items():
            rivals, cell = merits[line.measures, column], cells[column]
            if len(rivals) > 1 and merit == max(rivals) and not isinstance(cell, str):
                cells[column] = [cell[0]._replace(is_best=True), *cell[1:]]
        return line._replace(cells=cells)

    return block._replace(lines=[marked(line) for line in block.lines])


def _merits(line: Line) -> dict[int, float]:
    """Return the merit of each of a line's figures that compete, by its column."""
    return {
        column: cell[0].merit
        for column, cell in enumerate(line.cells)
        if line.group in _COMPARABLE and cell and not isinstance(cell, str) and cell[0].merit is not None
    }
