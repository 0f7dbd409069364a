"""Text as LaTeX, the room that it takes, and the type in which a table fits its page. Lengths are in points.

Widths are upper bounds for Computer Modern, the font of LNCS. Times, that of IEEE, is narrower. A table is never
scaled. Where room is short, headings and intervals go on further lines, then the type goes from 8 pt to 7, and names
wrap.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple, Self

from mosformer.config.reports import PAGES, LatexSettings
from mosformer.report.cells import Line, Table, Value, value_lines

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: character for character in "ßæœøłÆŒØŁ"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "±": r"$\pm$",
    "×": r"$\times$",
    # Either would be taken for an argument of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
_SAFE_LETTER = re.compile("[ -~][\u0300-\u0303\u0308\u030a\u030c\u0327]?")
# In ems at 10 pt. Any other character counts as the widest.
_WIDTHS = {
    character: width
    for characters, width in {
        ".,:;![]'il": 0.28,
        " -fj": 0.34,
        "()Irst": 0.4,
        "cez": 0.45,
        "0123456789/*$ago{}": 0.5,
        "JSbdhknpquvxy": 0.56,
        "BCEFLPTZw": 0.73,
        "ADGHKNOQRUVXY+\N{MINUS SIGN}±×<>=&": 0.79,
        "m%#": 0.84,
    }.items()
    for character in characters
}
_WIDEST = 1.03
_WIDENED = {7: 1.14, 8: 1.07, 10: 1.0}  # by size, since small type is cut wider
_BOLD = 1.16

POINTS_A_MILLIMETRE = 72.27 / 25.4
SMALL = 7  # the size of notes, and of the lines below a figure
_CITATION = " [00]"
_ENOUGH_FOR_TEXT = 62  # a column of names may wrap at this width, but is not squeezed further while anything else helps
_WIDEST_GAP = 12


class Verbatim(str):
    """LaTeX that the user wrote, which is set as it is. As a string, it is a text that takes about as much room."""

    source: str

    def __new__(cls, source: str) -> Self:
        text = super().__new__(cls, re.sub(r"[{}$_^]", "", re.sub(r"\\([A-Za-z]+|.)", "M", source)))
        text.source = f"{{{source}}}"  # so that a change of font ends with it
        return text


def printable(text: str) -> str:
    """Put a text on one line, with the code of each letter that pdflatex would stop at."""
    return "".join(map(_printable_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def _printable_character(character: str) -> str:
    is_safe = character in _ESCAPES or _SAFE_LETTER.fullmatch(unicodedata.normalize("NFD", character))
    return character if is_safe else f"(U+{ord(character):04X})"


def escape(text: str) -> str:
    if isinstance(text, Verbatim):
        return text.source
    return "".join(_ESCAPES.get(character, character) for character in printable(text))


def width_of(text: str, size: int, bold: bool = False) -> float:
    """Return the width of a printable text, in points."""
    ems = sum(_WIDTHS.get(character, _WIDEST) for character in text)
    return ems * size * _WIDENED[size] * (_BOLD if bold else 1)


def escape_paragraph(text: str, size: int, width: float) -> str:
    """Escape a paragraph, in which a word that is wider than a line may break."""
    if isinstance(text, Verbatim):
        return text.source
    words = (r"\allowbreak{}".join(map(escape, _pieces(word, size, width))) for word in printable(text).split())
    return " ".join(words)


def wrap(text: str, size: int, width: float) -> list[str]:
    """Break a paragraph into lines. TeX makes no more of them, and may make fewer."""
    lines: list[str] = []
    for word in printable(text).split():
        for piece in _pieces(word, size, width):
            if lines and width_of(f"{lines[-1]} {piece}", size) <= width:
                lines[-1] += f" {piece}"
            else:
                lines.append(piece)
    return lines


def _pieces(word: str, size: int, width: float) -> Iterator[str]:
    """Break a word into pieces that fit, at hyphens or the like where it has any."""
    while width_of(word, size) > width and len(word) > 1:
        fitting = max((end for end in range(1, len(word)) if width_of(word[:end], size) <= width), default=1)
        end = max(word.rfind(joint, 1, fitting) for joint in "-_/.") + 1 or fitting
        yield word[:end]
        word = word[end:]
    yield word


class Style(NamedTuple):
    """How tightly a table is set."""

    size: int
    gap: float  # between columns, at least
    wrapping: int  # 1 wraps headings and puts an interval below its gain, and 2 breaks the interval too


_STYLES = (Style(8, 8, wrapping=0), Style(8, 6, wrapping=1), Style(7, 4, wrapping=1))
_LAST_RESORT = Style(7, 4, wrapping=2)


class Fit(NamedTuple):
    """The float, the type and the widths of columns that were chosen for a table."""

    millimetres: int  # of the float
    size: int
    wrapping: int
    gap: float
    columns: list[float]  # their widths
    holds: bool  # whether the float is wide enough

    @property
    def width(self) -> float:
        """Return the width of the table itself."""
        return sum(self.columns) + self.gap * (len(self.columns) - 1)


def fit_table(table: Table, settings: LatexSettings) -> Fit:
    """Choose the first width and style that hold a table. In the last, text gets what the figures do not need."""
    widths = PAGES[settings.layout].widths
    for millimetres, style in [*product(widths, _STYLES), (widths[-1], _LAST_RESORT)]:
        needs = [_needs(table, column, style, settings) for column in range(len(table.headings))]
        least, most = zip(*needs, strict=True)
        room = millimetres * POINTS_A_MILLIMETRE - style.gap * (len(most) - 1)
        columns = _share(room, least, most)
        gap = min(style.gap + (room - sum(columns)) / max(len(most) - 1, 1), _WIDEST_GAP)
        # Names wrap only once the rest has.
        needed = [min(widest, max(narrowest, _ENOUGH_FOR_TEXT)) for narrowest, widest in needs]
        holds = sum(needed if style.wrapping else most) <= room
        if holds:
            break
    return Fit(millimetres, style.size, style.wrapping, int(10 * gap) / 10, columns, holds)


def in_widths(table: Table, settings: LatexSettings) -> list[Table]:
    """Divide a table with too many columns, such as one for each phase, into the fewest tables that fit."""
    scores = [column for column in range(len(table.headings)) if column not in table.naming_columns]
    for count in range(1, len(scores) + 1):
        size = math.ceil(len(scores) / count)
        batches = [scores[start : start + size] for start in range(0, len(scores), size)]
        parts = [table.with_columns([*table.naming_columns, *batch]) for batch in batches] if count > 1 else [table]
        if all(fit_table(part, settings).holds for part in parts):
            return [part.with_lines(partial(_with_figures, first=len(table.naming_columns))) for part in parts]
    return [table]


def _with_figures(lines: Sequence[Line], first: int) -> Sequence[Line]:
    """Leave out a dataset that has nothing in these columns, as one with fewer phases."""
    return lines if any(any(line.cells[first:]) for line in lines) else []


def marks_width(table: Table, line: Line, size: int, settings: LatexSettings) -> float:
    """Measure what follows a line's name, which is its citation and the marks of its notes."""
    citation = _CITATION if line.variant in settings.cite else ""
    return width_of(citation, size) + 0.9 * width_of(table.marks(line), size)


def _needs(table: Table, column: int, style: Style, settings: LatexSettings) -> tuple[float, float]:
    """Return the least and the most room that a column can use."""
    heading = table.headings[column]
    may_wrap = style.wrapping and not isinstance(heading, Verbatim)
    least = max(width_of(printable(part), style.size) for part in (heading.split() if may_wrap else [heading]))
    most = least
    for line in table.lines:
        if isinstance(cell := line.cells[column], str):
            marks = 0 if column else marks_width(table, line, style.size, settings)
            least, most = max(least, marks), max(most, width_of(printable(cell), style.size) + marks)
        else:
            least = most = max(most, _figures_width(cell, style))
    return least, most


def _figures_width(cell: Sequence[Value], style: Style) -> float:
    widths = [
        sum(width_of(with_minus(value.text), SMALL if depth else style.size, value.is_best) for value in values)
        for depth, values in enumerate(value_lines(cell, style.wrapping))
    ]
    return max(widths, default=0)


def with_minus(figure: str) -> str:
    return figure.replace("-", "\N{MINUS SIGN}")


def _share(room: float, least: Sequence[float], most: Sequence[float]) -> list[float]:
    """Share the room among the columns. The widest columns of text give way first."""
    for cap in range(int(max(most)) + 1, -1, -1):
        columns = [max(narrowest, min(widest, cap)) for narrowest, widest in zip(least, most, strict=True)]
        if sum(columns) <= room:
            break
    return columns
