"""What the figures have in common. They are drawn at the size at which they are printed."""

import io
import json
import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, cycle, pairwise, product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import matplotlib
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import fontManager
from PIL import Image

from mosformer.config.reports import PAGES, Layout
from mosformer.formats.files import atomic
from mosformer.runs.comparison import Panel

T = TypeVar("T")
Keys = Mapping[str, Artist]  # what a legend shows beside each name

LETTER_INCHES, LINE_INCHES = 0.06, 0.125  # of 7 pt type, with some to spare
_MILLIMETRES_AN_INCH = 25.4
_CAPTION_INCHES = 0.45
_STRIPS = "Strips"  # the key under which a PNG file has the heights of its parts
_LEGEND_KEY_INCHES, _LEGEND_GAP_INCHES = 0.45, 0.025
# After Paul Tol's schemes for colour-blind readers. The first seven differ in lightness too.
_COLOURS = (
    *("#332288", "#88CCEE", "#117733", "#F3E9B0", "#882255", "#66BBAA"),
    *("#CC6677", "#999933", "#AA4499", "#EE7733", "#555555", "#BBBBBB"),
)
# The colour and the marker of each line in a plot.
LOOKS = (("#332288", "o"), ("#EE7733", "s"), ("#117733", "^"), ("#CC6677", "D"), ("#555555", "x"))
_SIZES = ("font.size", "axes.labelsize", "axes.titlesize", "xtick.labelsize", "ytick.labelsize", "legend.fontsize")
# The first comes with matplotlib, so that text takes the same room everywhere. Linux or macOS may have the others,
# which give the letters that it lacks, such as Chinese, Japanese and Korean ones.
_FONTS = ("DejaVu Sans", "Arial Unicode MS", "WenQuanYi Micro Hei", "Noto Sans CJK JP", "Droid Sans Fallback")
_STYLE = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper"),
    **dict.fromkeys((*_SIZES, "figure.labelsize", "figure.titlesize"), 7),
    **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width", "hatch.linewidth"), 0.5),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 2.5),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right"), False),
    "figure.titleweight": "bold",
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "mosformer",  # with this and without a date, the same figure is the same file
    "text.parse_math": False,  # a $ in a user's name stays a $
}


class Part(NamedTuple):
    """A strip across a figure, which is never broken over pages."""

    inches: float
    draw: Callable[[SubFigure], object]


class Sheet(NamedTuple):
    """The room for a figure, in inches."""

    width: float
    height: float

    def title(self, text: str) -> str:
        return wrapped(text, 0.85 * self.width)  # bold is wider

    def plot(self, title: str, inches: float, names: Sequence[str], draw: Callable[[SubFigure], Keys]) -> Part:
        """Make a part with a title, a plot of that height, and a legend of `names`, whose keys `draw` returns."""

        def draw_all(figure: SubFigure) -> None:
            figure.suptitle(self.title(title))
            self.add_legend(figure, draw(figure))

        return Part(text_inches(self.title(title)) + inches + self.legend_inches(names), draw_all)

    def legend_inches(self, names: Sequence[str]) -> float:
        labels, columns = self._legend(names)
        rows = math.ceil(len(labels) / columns)
        return sum(sorted(map(text_inches, labels), reverse=True)[:rows]) + _LEGEND_GAP_INCHES * (rows + 2)

    def add_legend(self, figure: SubFigure, keys: Keys) -> None:
        labels, columns = self._legend(list(keys))
        figure.legend(
            keys.values(),
            labels,
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            columnspacing=1,
            handlelength=2.6,
        )

    def _legend(self, names: Sequence[str]) -> tuple[list[str], int]:
        labels = [wrapped(name, self.width / 2 - _LEGEND_KEY_INCHES) for name in names]
        return labels, max(int(self.width / (widest_inches(labels) + _LEGEND_KEY_INCHES)), 1)


def sheet_of(layout: Layout) -> Sheet:
    """Return the room for a figure, which stands across all columns of a page."""
    page = PAGES[layout]
    return Sheet(page.widths[-1] / _MILLIMETRES_AN_INCH, page.height / _MILLIMETRES_AN_INCH - _CAPTION_INCHES)


def colours(count: int) -> list[str]:
    """Return a colour for each phase. The first twelve are always the same."""
    return [*_COLOURS, *sns.color_palette("husl", max(count - len(_COLOURS), 1)).as_hex()][:count]


def line_looks() -> Iterator[dict[str, Any]]:
    """Yield the look of one line after another. Each round of the colours has other dashes."""
    for dashes, (colour, marker) in cycle(product(("-", "--", ":", "-."), LOOKS)):
        yield {"color": colour, "marker": marker, "linestyle": dashes, "linewidth": 0.8, "markersize": 3}


def panel_title(panel: Panel) -> str:
    caveat = "synthetic data" if panel.synthetic else panel.caveat
    return f"{panel.title} ({caveat})" if caveat else panel.title


def wrapped(text: str, inches: float) -> str:
    return textwrap.fill(text, int(inches / LETTER_INCHES))


def text_inches(text: str) -> float:
    """Return the height of a text."""
    return LINE_INCHES * (text.count("\n") + 1)


def widest_inches(texts: Iterable[str]) -> float:
    return LETTER_INCHES * max((len(line) for text in texts for line in text.splitlines()), default=0)


def in_batches(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """Divide the items into as few batches as can be, of about equal size."""
    size = math.ceil(len(items) / math.ceil(len(items) / most)) if items else 1
    return [items[start : start + size] for start in range(0, len(items), size)]


def save_figure(parts: Sequence[Part], sheet: Sheet, paths: Iterable[Path]) -> None:
    """Save a figure in the format of each suffix. A PDF gets the pages that it needs, and an image holds all."""
    installed = fontManager.get_font_names()
    with matplotlib.rc_context({**_STYLE, "font.family": [font for font in _FONTS if font in installed]}):
        for path in paths:
            with atomic(path) as partial:
                if (suffix := path.suffix.lower()) != ".pdf":
                    strips = {_STRIPS: json.dumps([part.inches for part in parts])} if suffix == ".png" else {}
                    _figure(parts, sheet).savefig(partial, dpi=200, metadata={"Date": None, **strips})
                    continue
                with PdfPages(partial, metadata={"CreationDate": None}) as document:
                    for page in in_pages(parts, sheet):
                        document.savefig(_figure(page, sheet))


def read_strips(path: Path) -> list[bytes]:
    """Cut a figure's PNG file into one for each of its parts."""
    with Image.open(path) as image:
        ends, strips = list(accumulate(json.loads(image.info[_STRIPS]), initial=0)), []
        for top, bottom in pairwise(round(image.height * end / ends[-1]) for end in ends):
            image.crop((0, top, image.width, bottom)).save(strip := io.BytesIO(), "png")
            strips.append(strip.getvalue())
    return strips


def notice(text: str) -> Part:
    """Make a part that stands in for a figure with nothing to show."""
    return Part(3 * LINE_INCHES, lambda figure: figure.suptitle(text))


def in_pages(parts: Sequence[Part], sheet: Sheet) -> list[list[Part]]:
    pages: list[list[Part]] = []
    for part in parts:
        if not pages or sum(each.inches for each in pages[-1]) + part.inches > sheet.height:
            pages.append([])
        pages[-1].append(part)
    return pages


def _figure(parts: Sequence[Part], sheet: Sheet) -> Figure:
    heights = [part.inches for part in parts]
    figure = Figure(figsize=(sheet.width, sum(heights)), layout="constrained")
    strips = figure.subfigures(len(parts), squeeze=False, height_ratios=heights, hspace=0)[:, 0]
    for part, strip in zip(parts, strips, strict=True):
        part.draw(strip)
    return figure
