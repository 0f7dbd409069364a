"""The figures that compare rows phase by phase: Figure 2, each phase's score, and the confusion matrices."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import SubFigure

from mosformer.config.reports import FigureSettings
from mosformer.errors import InputError, suggest
from mosformer.evaluation.metrics import Scores, row_shares
from mosformer.evaluation.results import Results, sees_more
from mosformer.report import style
from mosformer.report.ribbons import ribbon_parts, ribbons_of
from mosformer.report.scores import HEADINGS, phase_score
from mosformer.report.tables import Tables
from mosformer.report.wording import marked_title, numbered
from mosformer.runs.comparison import Row

_BARS = ("#332288", "#EE7733", "#88CCEE", "#117733", "#F3E9B0")  # neighbours differ in lightness too
_BARS_INCHES = 1.6
_CELL_WIDTH, _CELL_HEIGHT, _AXES_INCHES = 0.23, 0.135, 0.45  # of a confusion matrix, and beside it
_SHADES = LinearSegmentedColormap.from_list("shares", ["#F5F5F7", "#332288"])
_DARK_SHARE = 55

PartsOf = Callable[[Results, Sequence[Row]], Iterable[style.Part]]


def _draw_rows(tables: Tables, name: str, parts_of: PartsOf, paths: Sequence[Path], counts: Sequence[int]) -> int:
    """Draw the rows that the user chose for a figure, and return the number of its pages.

    Without a choice, each dataset shows the first of `counts` with which the figure fits on one page.
    """
    sheet, chosen = style.sheet_of(tables.latex.layout), tables.latex.rows_of(name)

    def parts(most: int) -> list[style.Part]:
        found: list[style.Part] = []
        for results in tables.datasets:
            named = [row for variant in chosen if (row := results.panel.row(variant))]
            found += parts_of(results, named if chosen else leading_rows(results, tables.reference, most))
        return found or [style.notice(f"None of the rows of `latex.rows.{name}` was run.")]

    most = next((count for count in counts if len(style.in_pages(parts(count), sheet)) == 1), counts[-1])
    style.save_figure(drawn := parts(most), sheet, paths)
    return len(style.in_pages(drawn, sheet))


def leading_rows(results: Results, reference: str, most: int) -> list[Row]:
    """Choose the rows that matter most: the reference, the user's own, the paper's, and then the most accurate."""

    def rank(row: Row) -> tuple[bool, bool, bool, float]:
        return sees_more(row), not row.is_users_own, row.variant != "M", -results.summary(row).mean["accuracy"]

    reference_row = results.reference_for(reference)
    ranked = sorted((row for row in results.panel.rows if row is not reference_row), key=rank)
    ranked.insert(1, reference_row)  # it is there for comparison, so never alone
    return [row for row in results.panel.rows if row in ranked[:most]]


def _most_rows(tables: Tables) -> int:
    return max(len(results.panel.rows) for results in tables.datasets)


def draw_figure2(tables: Tables, settings: FigureSettings, *paths: Path) -> int:
    """Draw the ribbons of some test videos, and return the number of pages that they take."""
    sheet = style.sheet_of(tables.latex.layout)

    def parts_of(results: Results, rows: Sequence[Row]) -> Iterable[style.Part]:
        videos = choose_videos(list(results.test_labels), results.panel.dataset, settings)
        return ribbon_parts(ribbons_of(results, videos, rows, tables.stale), sheet)

    # If even two rows need a second page, leaving any out gains nothing.
    return _draw_rows(tables, "figure2", parts_of, paths, [*range(_most_rows(tables), 1, -1), _most_rows(tables)])


def choose_videos(videos: Sequence[str], dataset: str, settings: FigureSettings) -> list[str]:
    """Return the videos that are named, or else draw some by the seed alone. Their scores play no part."""
    for video in settings.named.get(dataset, []):
        if video not in videos:
            raise InputError(f"figure2.named.{dataset}: {video!r} is not a test video; {suggest(video, videos)}")
    drawn = np.random.default_rng(settings.seed).permutation(sorted(videos))[: settings.videos]
    return settings.named.get(dataset) or sorted(drawn.tolist())


def draw_phase_scores(tables: Tables, *paths: Path) -> None:
    """Draw one score of each phase, with a bar for each row."""
    sheet = style.sheet_of(tables.latex.layout)

    def draw(results: Results, rows: Sequence[Row], key: str, figure: SubFigure) -> style.Keys:
        axes, score, width = figure.subplots(), phase_score(results.panel, tables.latex), 0.8 / len(rows)
        keys: dict[str, Artist] = {}
        for place, (row, colour) in enumerate(zip(rows, _BARS, strict=False)):
            scores = results.by_phase(row)
            middles = np.array(list(scores)) - 0.4 + (place + 0.5) * width
            heights = [each[score] for each in scores.values()]
            bars = axes.bar(middles, heights, width, color=colour, edgecolor="black", linewidth=0.3)
            keys[marked_title(row, tables.stale)] = bars[0]
        phases = len(results.panel.phases)
        axes.set(xlim=(-0.5, phases - 0.5), ylim=(0, 100), xlabel=key, ylabel=f"{HEADINGS[score]} (%)", axisbelow=True)
        axes.set_xticks(*_phase_ticks(phases, sheet.width - _AXES_INCHES))
        axes.grid(axis="y", color="#DDDDDD", linewidth=0.4)
        return keys

    def parts_of(results: Results, rows: Sequence[Row]) -> Iterator[style.Part]:
        title, key = style.panel_title(results.panel), _key(results, sheet.width - _AXES_INCHES)
        for batch in style.in_batches(rows, len(_BARS)):
            names = [marked_title(row, tables.stale) for row in batch]
            yield sheet.plot(title, _BARS_INCHES + style.text_inches(key), names, partial(draw, results, batch, key))

    _draw_rows(tables, "phases", parts_of, paths, [len(_BARS)])


def draw_confusions(tables: Tables, *paths: Path) -> None:
    """Draw each row's confusion matrix, in percent of each true phase."""
    sheet = style.sheet_of(tables.latex.layout)

    def parts_of(results: Results, rows: Sequence[Row]) -> Iterator[style.Part]:
        phases = len(results.panel.phases)
        across = min(max(int(sheet.width / (phases * _CELL_WIDTH + _AXES_INCHES)), 1), 3)
        width = sheet.width / across - _AXES_INCHES
        title, key = sheet.title(style.panel_title(results.panel)), _key(results, sheet.width)
        names = {row.variant: style.wrapped(marked_title(row, tables.stale), width) for row in rows}

        def draw(batch: Sequence[Row], figure: SubFigure) -> None:
            figure.suptitle(title)
            figure.supxlabel(key)
            middle, margin = figure, (across - len(batch)) / 2
            if margin > 0:  # so that a single matrix is not drawn out across the page
                middle = figure.subfigures(1, 3, squeeze=False, width_ratios=[margin, len(batch), margin])[0, 1]
            grid = middle.add_gridspec(math.ceil(len(batch) / across), min(across, len(batch)))
            for place, row in enumerate(batch):
                axes = middle.add_subplot(grid[place], title=names[row.variant])
                _draw_matrix(axes, row_shares(results.confusion(row)), width)

        fixed = style.text_inches(title) + style.text_inches(key) + style.LINE_INCHES
        name_inches = max(map(style.text_inches, names.values()), default=0)
        each_row = min(phases * _CELL_HEIGHT, sheet.height / 2) + _AXES_INCHES + name_inches
        for batch in style.in_batches(rows, most=across * max(int((sheet.height - fixed) / each_row), 1)):
            yield style.Part(fixed + each_row * math.ceil(len(batch) / across), partial(draw, batch))

    _draw_rows(tables, "confusion", parts_of, paths, range(_most_rows(tables), 0, -1))


def _draw_matrix(axes: Axes, shares: Scores, inches: float) -> None:
    edges = np.arange(len(shares) + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap=_SHADES, vmin=0, vmax=100)
    if len(shares) * len("100") * style.LETTER_INCHES <= inches:
        for true, predicted in zip(*np.nonzero(shares), strict=True):
            share = shares[true, predicted]
            ink = "white" if share > _DARK_SHARE else "black"
            axes.text(predicted, true, f"{share:.0f}", color=ink, ha="center", va="center", in_layout=False)
    axes.set(xlabel="Predicted (% of the true phase)", ylabel="True", ylim=(edges[-1], edges[0]), frame_on=False)
    axes.set_xticks(*_phase_ticks(len(shares), inches))
    axes.set_yticks(*_phase_ticks(len(shares), inches))
    axes.tick_params(length=0)


def _phase_ticks(phases: int, inches: float) -> tuple[range, list[str]]:
    """Number every phase along an axis, or as many of them as there is room for."""
    places = range(0, phases, math.ceil(phases * _CELL_WIDTH / inches))
    return places, [f"P{place + 1}" for place in places]


def _key(results: Results, inches: float) -> str:
    """Say which phase each number stands for, without parting a number from its name."""
    names = (name.replace(" ", "\N{NO-BREAK SPACE}") for name in numbered(results.panel.phases))
    return style.wrapped(", ".join(names), 0.95 * inches)
