"""Bland-Altman plots of the phases' durations."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from mosformer.config.reports import Layout
from mosformer.evaluation.results import Results
from mosformer.evaluation.scored import Pair, agreement, find_pairs
from mosformer.report import style
from mosformer.report.wording import marked_title
from mosformer.runs.comparison import Comparison, Panel, Row

_COLUMN_INCHES, _PLOT_INCHES, _TICKS_INCHES, _AXIS_TITLE_INCHES = 1.45, 1.1, 0.35, 0.4


def draw_agreement(comparison: Comparison, stale: Collection[str], *paths: Path, layout: Layout = "wide") -> None:
    """For each dataset, of the row that a study would use."""
    sheet, parts = style.sheet_of(layout), list[style.Part]()
    for panel in comparison.panels:
        row = panel.row(comparison.for_studies.get(panel.dataset, "")) or panel.rows[-1]
        parts += _parts(panel, row, sheet.title(f"{style.panel_title(panel)}: {marked_title(row, stale)}"), sheet)
    style.save_figure(parts, sheet, paths)


def _parts(panel: Panel, row: Row, title: str, sheet: style.Sheet) -> Iterator[style.Part]:
    pairs, palette = find_pairs(Results(panel).runs(row), "duration"), style.colours(len(panel.phases))
    columns = int(sheet.width / _COLUMN_INCHES)
    names = [style.wrapped(name.replace("_", " "), sheet.width / columns - _TICKS_INCHES / 2) for name in panel.phases]

    def draw(phases: Sequence[int], figure: SubFigure) -> None:
        figure.suptitle(title)
        figure.supxlabel("Mean of the true and the predicted duration (s). Lines: bias and 95% limits")
        figure.supylabel("Predicted minus true (s)")
        grid = figure.add_gridspec(math.ceil(len(phases) / columns), columns)
        for place, phase in enumerate(phases):
            axes = figure.add_subplot(grid[place], title=names[phase])
            _draw_phase(axes, [pair for pair in pairs if pair.phase == phase], palette[phase])

    fixed, each_row = style.text_inches(title) + _AXIS_TITLE_INCHES, _PLOT_INCHES + max(map(style.text_inches, names))
    for phases in style.in_batches(range(len(names)), most=columns * max(int((sheet.height - fixed) / each_row), 1)):
        yield style.Part(fixed + each_row * math.ceil(len(phases) / columns), partial(draw, phases))


def _draw_phase(axes: Axes, pairs: Sequence[Pair], colour: str) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    if not pairs:
        axes.text(0.5, 0.5, "never occurs", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
        return
    true, predicted = np.array([(pair.true, pair.predicted) for pair in pairs]).T
    found = agreement(pairs)
    axes.scatter((true + predicted) / 2, predicted - true, s=9, color=colour, edgecolors="black", linewidths=0.2)
    axes.axhline(found.bias, color="black", linewidth=0.7)
    for limit in found.limits or ():
        axes.axhline(limit, color="black", linewidth=0.7, linestyle="--")
