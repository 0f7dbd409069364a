"""Tables as LaTeX that needs only booktabs, and compiled into one PDF."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, zip_longest
from pathlib import Path
from typing import NamedTuple, cast

from mosformer.config.reports import PAGES, LatexSettings
from mosformer.errors import InputError
from mosformer.formats.files import atomic
from mosformer.report.cells import TICK, Block, Line, Table, Value, arrange, as_sentence, value_lines
from mosformer.report.typesetting import (
    POINTS_A_MILLIMETRE,
    SMALL,
    Verbatim,
    escape,
    escape_paragraph,
    fit_table,
    in_widths,
    marks_width,
    printable,
    width_of,
    wrap,
)

_LEADING = 1.2  # the distance of lines, over their size
_RULE = 6  # points, with its margins
_GAP = 2  # points, below a line that takes many rows
_CAPTION_SIZE, _CAPTION_MARGINS = 10, 30
_COLUMN_MILLIMETRES = 122  # what is wider stands across both columns of a page

# Each float becomes a page of its own size.
_PREAMBLE = r"""\documentclass{article}
\usepackage{amsmath,amssymb,booktabs}
\pdfhorigin=1cm \pdfvorigin=1cm \belowcaptionskip=4pt
\makeatletter
\newcommand\startpage[1]{\setbox0\vbox\bgroup\hsize=#1\@parboxrestore\def\@captype{table}}
\newcommand\finishpage{\egroup\pdfpagewidth=\dimexpr\wd0+2cm\pdfpageheight=\dimexpr\ht0+\dp0+2cm\shipout\box0}
\makeatother
\renewenvironment{table}{\startpage{%dmm}}{\finishpage}
\renewenvironment{table*}{\startpage{%dmm}}{\finishpage}
"""


class Fragment(NamedTuple):
    """Lines of LaTeX, and the points of height that they take at most."""

    lines: list[str]
    height: float


_SPACE = Fragment([rf"\addlinespace[{_GAP}pt]"], _GAP)


def _joined(sources: Sequence[Fragment]) -> Fragment:
    return Fragment([line for each in sources for line in each.lines], sum(each.height for each in sources))


def _font(size: int) -> str:
    return rf"\fontsize{{{size}}}{{{size * _LEADING:g}}}\selectfont"


def to_latex(table: Table, settings: LatexSettings = LatexSettings()) -> str:  # noqa: B008
    table = arrange(table, settings.rows_of(table.name), settings.columns.get(table.name, ()))
    if any(len(block.groups) > 1 for block in table.blocks):
        labels = "; ".join(group.label for group in dict.fromkeys(sorted(line.group for line in table.lines)))
        table = replace(table, caption=f"{table.caption} Lines separate the kinds of rows: {labels}.")
    first, *further = in_widths(_with_users_latex(table, settings), settings)
    setters = [
        _Typesetter(first, settings, is_first=True),
        *(_Typesetter(part, settings, is_first=False) for part in further),
    ]
    lines = [line for setter in setters for line in (setter.bare() if settings.bare else setter.floats())]
    return "\n".join([r"% Needs \usepackage{booktabs}.", *lines, ""])


def _with_users_latex(table: Table, settings: LatexSettings) -> Table:
    """Put in the caption, the titles of rows and the headings that the user gave as LaTeX."""

    def titled(line: Line) -> Line:
        source = settings.titles.get(line.variant)
        return line._replace(cells=[Verbatim(source), *line.cells[1:]]) if source else line

    caption = settings.captions.get(table.name)
    return replace(
        table.with_lines(lambda lines: map(titled, lines)),
        title=Verbatim(as_sentence(caption.latex)) if caption and caption.latex else as_sentence(table.title),
        headings=[Verbatim(settings.headings[each]) if each in settings.headings else each for each in table.headings],
    )


class _Typesetter:
    """The LaTeX of a table that fits the page's width. Unless it `is_first`, it has another's further columns."""

    def __init__(self, table: Table, settings: LatexSettings, is_first: bool) -> None:
        self.table, self.settings, self.is_first, self.fit = table, settings, is_first, fit_table(table, settings)
        self.count, self.line_height = len(table.headings), self.fit.size * _LEADING
        self.float_width = self.fit.millimetres * POINTS_A_MILLIMETRE

    @property
    def _environment(self) -> str:
        return "table*" if self.fit.millimetres > _COLUMN_MILLIMETRES else "table"

    def bare(self) -> list[str]:
        """Set the `tabular` alone, with its notes. The caption becomes a comment, since users write their own."""
        table = self.table
        notes = self._paragraphs([table.warning], table.lines, self.fit.width).lines
        across = rf"\multicolumn{{{self.count}}}{{@{{}}p{{{self.fit.width:.1f}pt}}@{{}}}}"
        last_rows = [rf"{across}{{{_font(SMALL)}\raggedright {note}}} \\" for note in notes]
        comments = [f"% {escape(text)}" for text in (table.title, table.caption, *table.remarks)]
        if self._environment == "table*" and len(PAGES[self.settings.layout].widths) > 1:
            comments.insert(0, "% It is wider than a column: put it in a table*.")
        start = comments if self.is_first else [r"\par\medskip"]
        return [*start, r"\begingroup", *self._tabular(table.blocks, last_rows).lines, r"\endgroup"]

    def floats(self) -> list[str]:
        """Set the table as floats. What is too tall for a page goes on in another float, with the same number."""
        room = PAGES[self.settings.layout].height * POINTS_A_MILLIMETRE
        parts: list[list[Block]] = [[]]

        def fits(*blocks: Block, is_next: bool = False) -> bool:
            return self._float(blocks, self.is_first and len(parts) == 1 and not is_next).height <= room

        for block in self.table.blocks:
            if parts[-1] and not fits(*parts[-1], block) and fits(block, is_next=True):
                parts.append([])  # rather than part a dataset
            lines: list[Line] = []
            for _, same_row in groupby(block.lines, key=lambda line: line.cells[0]):
                row = list(same_row)
                for piece in [row] if fits(block._replace(lines=row), is_next=True) else [[line] for line in row]:
                    if (lines or parts[-1]) and not fits(*parts[-1], block._replace(lines=[*lines, *piece])):
                        parts[-1].append(block._replace(lines=lines))
                        parts.append([])
                        lines = []
                    lines += piece
            parts[-1].append(block._replace(lines=lines))
        return _joined([self._float(blocks, self.is_first and not index) for index, blocks in enumerate(parts)]).lines

    def _float(self, blocks: Sequence[Block], is_first: bool) -> Fragment:
        table, kind = self.table, self._environment
        texts = [text for text in (table.title, "" if is_first else "Continued.", table.warning) if text]
        # IEEE sets captions in small capitals, which are half as wide again.
        caption_lines = wrap(" ".join(["Table 00.", *texts]), _CAPTION_SIZE, self.float_width / 1.2)
        caption = " ".join(escape_paragraph(text, _CAPTION_SIZE, self.float_width / 1.5) for text in texts)
        if is_first:
            label = self.settings.labels.get(table.name, f"tab:{table.name}")
            heading = [rf"\caption{{{caption}}}", rf"\label{{{label}}}"]
        else:
            heading = [r"\addtocounter{table}{-1}", rf"\caption[]{{{caption}}}"]
        lines = [line for block in blocks for line in block.lines]
        notes = self._paragraphs([table.caption, *table.remarks] if is_first else [], lines, self.float_width)
        return _joined(
            [
                Fragment(
                    [rf"\begin{{{kind}}}", r"\centering", *heading],
                    _CAPTION_MARGINS + len(caption_lines) * _CAPTION_SIZE * _LEADING,
                ),
                self._tabular(blocks),
                Fragment(
                    [rf"\par\smallskip{_font(SMALL)}\raggedright", *(rf"{note}\par" for note in notes.lines)],
                    notes.height,
                ),
                Fragment([rf"\end{{{kind}}}"], 0),
            ]
        )

    def _paragraphs(self, texts: Sequence[str], lines: Sequence[Line], width: float) -> Fragment:
        """Set these texts, and then the notes of those lines."""
        used = {note for line in lines for note in line.notes}
        room = width - 2 * SMALL  # beside a mark
        plain = [text for text in texts if text]
        paragraphs = [escape_paragraph(text, SMALL, room) for text in plain]
        if notes := {mark: note for note, mark in self.table.notes.items() if note in used}:
            plain.append(" ".join(f"{mark}-{note}" for mark, note in notes.items()))
            marked = (
                rf"\textsuperscript{{{mark}}}~{escape_paragraph(note, SMALL, room)}" for mark, note in notes.items()
            )
            paragraphs.append("\n".join(marked))
        return Fragment(paragraphs, sum(len(wrap(text, SMALL, room)) for text in plain) * SMALL * _LEADING)

    def _tabular(self, blocks: Sequence[Block], last_rows: Sequence[str] = ()) -> Fragment:
        kinds = "".join("l" if column in self.table.text_columns else "c" for column in range(self.count))
        start = [
            rf"{_font(self.fit.size)}\setlength{{\tabcolsep}}{{{self.fit.gap / 2:g}pt}}%",
            rf"\begin{{tabular}}{{@{{}}{kinds}@{{}}}}",
            r"\toprule",
        ]
        if self.table.components:
            start.insert(0, r"\providecommand{\checkmark}{$\surd$}% The package amssymb has a better tick.")
        body = [source for block in blocks if block.lines for source in self._block(block)]
        end = [r"\bottomrule", *last_rows, r"\end{tabular}%"]
        return _joined([Fragment(start, _RULE), self._headings(), *body, Fragment(end, 2 * _RULE)])

    def _headings(self) -> Fragment:
        """Set the headings, which may wrap, so that they all end on one line."""
        pairs = zip(self.table.headings, self.fit.columns, strict=True)
        texts = [[each] if isinstance(each, Verbatim) else wrap(each, self.fit.size, width) for each, width in pairs]
        rows = self._rows([[escape(text) for text in reversed(lines)] for lines in texts])
        return rows._replace(lines=rows.lines[::-1])

    def _block(self, block: Block) -> Iterator[Fragment]:
        title, *further = self._text(block.title, self.fit.width / 1.1)  # italics are wider
        yield Fragment([r"\midrule"], _RULE)
        yield self._rows([[rf"\multicolumn{{{self.count}}}{{@{{}}l@{{}}}}{{\itshape {title}}}", *further]])
        for index, lines in enumerate(block.groups):
            if index:
                yield Fragment([rf"\cmidrule{{1-{self.count}}}"], _RULE)
            for _, same_row in groupby(lines, key=lambda line: (line.variant, line.cells[0], line.notes)):
                own = list(same_row)
                yield from (self._line(line, is_named=line is own[0]) for line in own)
                if len(own) > 1:
                    yield _SPACE

    def _line(self, line: Line, is_named: bool) -> Fragment:
        key, marks = self.settings.cite.get(line.variant), self.table.marks(line)
        after_name = (rf"\textsuperscript{{{marks}}}" if marks else "") + (rf" \cite{{{key}}}" if key else "")
        name = self._text(
            cast(str, line.cells[0]),
            self.fit.columns[0],
            after_name,
            marks_width(self.table, line, self.fit.size, self.settings),
        )
        others = [
            self._text(cell, width) if isinstance(cell, str) else self._figures(cell)
            for cell, width in zip(line.cells[1:], self.fit.columns[1:], strict=True)
        ]
        rows = self._rows([name if is_named else [], *others])
        is_tall = any(len(cell) > 2 for cell in others)
        return _joined([rows, _SPACE]) if is_tall else rows

    def _text(self, text: str, width: float, after: str = "", after_width: float = 0) -> list[str]:
        """Set a cell of text. If it wraps, it hangs into empty rows, so that the figures beside it stay together."""
        size = self.fit.size
        if width_of(printable(text), size) + after_width <= width:
            return [escape(text) + after]
        lines = wrap(text, size, width)
        further = len(lines) - (width_of(lines[-1], size) + after_width <= width) if lines else 0
        paragraph = escape_paragraph(text, size, width) + (rf"\allowbreak{after}" if after else "")
        return [rf"\smash{{\parbox[t]{{{width:.1f}pt}}{{\raggedright {paragraph}}}}}", *[""] * further]

    def _figures(self, cell: Sequence[Value]) -> list[str]:
        lines = [" ".join(map(_figure, values)) for values in value_lines(cell, self.fit.wrapping)]
        return lines[:1] + [f"{{{_font(SMALL)} {line}}}" if self.fit.size > SMALL else line for line in lines[1:]]

    def _rows(self, cells: Sequence[Sequence[str]]) -> Fragment:
        rows = [" & ".join(texts) + r" \\" for texts in zip_longest(*cells, fillvalue="")]
        return Fragment(rows, len(rows) * self.line_height)


def _figure(value: Value) -> str:
    text = r"\checkmark" if value.text == TICK else escape(value.text).replace("-", "$-$")
    return rf"\textbf{{{text}}}" if value.is_best else text


def compile_tables(tables: Sequence[Path], target: Path, settings: LatexSettings) -> None:
    if not shutil.which("pdflatex"):
        raise InputError(f"{target}: needs pdflatex, which is not installed")
    widths, sources = PAGES[settings.layout].widths, [path.read_text("utf-8") for path in tables]
    if settings.bare:
        sources = [f"\\begin{{table*}}\n{source}\\end{{table*}}\n" for source in sources]
    preamble = [_PREAMBLE % (widths[0], widths[-1]), settings.preamble]
    document = [*preamble, r"\begin{document}", *sources, r"\end{document}"]
    with tempfile.TemporaryDirectory() as folder, atomic(target) as partial:
        Path(folder, "tables.tex").write_text("\n".join(document), "utf-8")
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "tables.tex"]
        latex = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if latex.returncode:
            fault = re.search(r"^! (.*(?:\n.*)?)", latex.stdout, re.MULTILINE)  # its second line shows the place
            cause = " ".join(fault[1].split()) if fault else "it gave no reason"
            raise InputError(f"{target}: pdflatex failed: {cause}. Your own macros and packages go in `latex.preamble`")
        shutil.copyfile(Path(folder, "tables.pdf"), partial)
