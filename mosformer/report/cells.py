"""A table apart from its format, and its arrangement: the order of its rows, and which figures are the best.

All text in a table is plain. Each format does its own escaping.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import groupby, product
from string import ascii_letters
from typing import NamedTuple

from mosformer.config.reports import QUOTED_ROWS, LatexSettings
from mosformer.config.settings import with_count
from mosformer.errors import InputError, suggest
from mosformer.runs.comparison import Panel

TICK = "\N{CHECK MARK}"
_ON_BOLD = "Bold is the best of a dataset's measured online rows."


class Value(NamedTuple):
    """A number in a cell. In CSV it has a column of its own, called by the heading and its `name`."""

    number: float
    template: str = "{:.1f}"  # empty for one that only CSV has
    name: str = ""
    line: int = 0  # those after the first are set in small type below it
    wraps_at: int = 0  # if not 0, it begins a line of its own in a table that is wrapped this tightly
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
    """One line of a table, whose first cell names it."""

    cells: Sequence[Cell]
    notes: Sequence[str] = ()  # marked on its first cell
    variant: str = ""  # the row that it is about, if any
    group: Group = Group.RERUN
    measures: str = ""  # where lines differ in that, such as by protocol, each kind has a best of its own

    def with_columns(self, columns: Sequence[int]) -> "Line":
        return self._replace(cells=[self.cells[column] for column in columns])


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
    """A table in no particular format. Its `title` is its caption in LaTeX, and its `caption` the note below it."""

    name: str
    title: str
    caption: str
    headings: Sequence[str]  # after that of the dataset
    blocks: Sequence[Block]
    remarks: Sequence[str] = ()
    components: int = 0  # so many columns of ticks follow the names

    @cached_property
    def lines(self) -> list[Line]:
        return [line for block in self.blocks for line in block.lines]

    @property
    def text_columns(self) -> list[int]:
        first = self.lines[0].cells if self.lines else self.headings
        return [column for column, cell in enumerate(first) if isinstance(cell, str)]

    @property
    def naming_columns(self) -> list[int]:
        """List the columns that say what a line is, in words or in ticks. The others hold its scores."""
        return sorted({*self.text_columns, *range(1, 1 + self.components)})

    @property
    def warning(self) -> str:
        panels = [block.panel for block in self.blocks]
        sentences = [f"The input for {each.title} was {each.caveat}." for each in panels if each.shown_as]
        if any(panel.synthetic for panel in panels):
            sentences.insert(0, "Synthetic data: these scores say nothing about real surgery.")
        return " ".join(sentences)

    @cached_property
    def notes(self) -> dict[str, str]:
        """Give each note a mark, in the order in which they come up."""
        notes = dict.fromkeys(note for line in self.lines for note in line.notes)
        marks = map("".join, product(["", *ascii_letters], ascii_letters))  # Each tuned row may have a note of its own.
        return dict(zip(notes, marks, strict=False))

    def marks(self, line: Line) -> str:
        return ",".join(sorted(self.notes[note] for note in line.notes))

    def with_lines(self, change: Callable[[Sequence[Line]], Iterable[Line]]) -> "Table":
        """Return the table with a change made to each dataset's lines."""
        return replace(self, blocks=[block._replace(lines=list(change(block.lines))) for block in self.blocks])

    def with_columns(self, columns: Sequence[int]) -> "Table":
        """Return the table with these of its columns."""
        table = self.with_lines(lambda lines: (line.with_columns(columns) for line in lines))
        return replace(table, headings=[self.headings[column] for column in columns])


def value_lines(cell: Sequence[Value], wrapping: int = 0) -> list[list[Value]]:
    """Group the values that are printed by their line."""
    lines: list[list[Value]] = []
    for value in sorted((value for value in cell if value.template), key=lambda value: value.line):
        if not lines or value.line != lines[-1][-1].line or 0 < value.wraps_at <= wrapping:
            lines.append([])
        lines[-1].append(value)
    return lines


def cell_lines(cell: Cell) -> list[str]:
    return [cell] if isinstance(cell, str) else ["".join(value.text for value in line) for line in value_lines(cell)]


def as_asked(table: Table, settings: LatexSettings) -> Table:
    """Give a table the user's caption and columns of ticks, which every format shows."""
    counts = {None, *(row.training_videos for block in table.blocks for row in block.panel.rows)}
    components = {  # a variant has a row for each number of training videos
        heading: {with_count(name, count) for name in names for count in counts}
        for heading, names in settings.ticks.get(table.name, {}).items()
    }
    caption = settings.captions.get(table.name)

    def ticked(line: Line) -> Line:
        ticks = [[Value(1, TICK) if line.variant in rows else Value(0, "")] for rows in components.values()]
        return line._replace(cells=[line.cells[0], *ticks, *line.cells[1:]])

    return replace(
        table.with_lines(lambda lines: map(ticked, lines)),
        title=caption.text if caption and caption.text else table.title,
        headings=[table.headings[0], *components, *table.headings[1:]],
        components=len(components),
    )


def as_sentence(title: str) -> str:
    """End a title with a full stop, unless it ends with a mark of its own."""
    return title.strip() if title.strip().endswith((".", "?", "!")) else f"{title.strip()}."


def arrange(table: Table, rows: Sequence[str] = (), columns: Sequence[str] = ()) -> Table:
    """Order a table's rows and mark its best figures. It keeps all rows and columns, unless some are named."""
    table = table.with_lines(lambda lines: _chosen(lines, rows) if rows else sorted(lines, key=lambda line: line.group))
    table = (_with_named_columns(table, columns) if columns else table).with_lines(_with_best)
    firsts = (cell[0] for line in table.lines for cell in line.cells if cell and not isinstance(cell, str))
    return replace(table, caption=f"{table.caption} {_ON_BOLD}") if any(each.is_best for each in firsts) else table


def _chosen(lines: Sequence[Line], names: Sequence[str]) -> list[Line]:
    """Keep the named rows, in the order of the names."""

    def place(line: Line) -> int | None:
        if not line.variant:  # a case of Table 3
            return 0
        own = [f"{QUOTED_ROWS} {line.variant}", QUOTED_ROWS] if line.group is Group.QUOTED else [line.variant]
        return next((names.index(name) for name in own if name in names), None)

    placed = [(index, line) for line in lines if (index := place(line)) is not None]
    return [line for _, line in sorted(placed, key=lambda pair: pair[0])]


def _with_named_columns(table: Table, names: Sequence[str]) -> Table:
    """Keep the named columns, and those without which one line could not be told from the next."""
    known = {
        name.casefold(): column
        for column, heading in enumerate(table.headings)
        for name in (heading, *heading.split("/"))
    }
    for name in names:
        if name.casefold() not in known:
            raise InputError(f"latex.columns.{table.name}: unknown column {name!r}; {suggest(name, table.headings)}")
    named = [known[name.casefold()] for name in names]
    return table.with_columns(list(dict.fromkeys([*table.naming_columns, *named])))


def _with_best(lines: Sequence[Line]) -> list[Line]:
    """Mark the best figure of each column. Ties share the mark, and a figure without a rival gets none."""
    merits: dict[tuple[str, int], list[float]] = {}
    for line in lines:
        for column, merit in _merits(line).items():
            merits.setdefault((line.measures, column), []).append(merit)

    def marked(line: Line) -> Line:
        cells = list(line.cells)
        for column, merit in _merits(line).items():
            rivals, cell = merits[line.measures, column], cells[column]
            if len(rivals) > 1 and merit == max(rivals) and not isinstance(cell, str):
                cells[column] = [cell[0]._replace(is_best=True), *cell[1:]]
        return line._replace(cells=cells)

    return [marked(line) for line in lines]


def _merits(line: Line) -> dict[int, float]:
    """Return the merit of each of a line's figures that compete, by its column."""
    return {
        column: cell[0].merit
        for column, cell in enumerate(line.cells)
        if line.group in _COMPARABLE and cell and not isinstance(cell, str) and cell[0].merit is not None
    }
