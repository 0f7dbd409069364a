"""The figure of test accuracy against the number of labelled training operations."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.figure import SubFigure

from mosformer.config.reports import Layout
from mosformer.evaluation.results import Results
from mosformer.report import style
from mosformer.report.wording import marked_title
from mosformer.runs.comparison import Comparison

_PLOT_INCHES = 2.2
Curve = dict[int, list[float]]  # each run's accuracy, by the number of training videos


def draw_label_curve(comparison: Comparison, stale: Collection[str], *paths: Path, layout: Layout = "wide") -> None:
    sheet, parts = style.sheet_of(layout), []
    for results in map(Results, comparison.panels):
        curves: dict[str, Curve] = defaultdict(dict)
        for row in results.panel.rows:
            if row.training_videos:
                name = marked_title(row.model_copy(update={"title": row.curve}), stale)
                scores = [run.overall(results.panel.protocol) for run in results.runs(row)]
                curves[name][row.training_videos] = [each["accuracy"] for each in scores]
        if curves:
            title = sheet.title(style.panel_title(results.panel))
            inches = style.text_inches(title) + _PLOT_INCHES + sheet.legend_inches(list(curves))
            parts.append(style.Part(inches, partial(_draw, title, curves, sheet)))
    style.save_figure(parts, sheet, paths)


def _draw(title: str, curves: Mapping[str, Curve], sheet: style.Sheet, figure: SubFigure) -> None:
    axes, keys = figure.subplots(), {}
    for (name, curve), (colour, marker) in zip(curves.items(), cycle(style.LOOKS)):
        mean, low, high = np.array([(np.mean(runs), min(runs), max(runs)) for runs in curve.values()]).T
        (keys[name],) = axes.plot(list(curve), mean, color=colour, marker=marker, linewidth=0.9, markersize=3)
        axes.fill_between(list(curve), low, high, color=colour, alpha=0.15, linewidth=0)
    counts = sorted({count for curve in curves.values() for count in curve})
    has_bands = any(len(runs) > 1 for curve in curves.values() for runs in curve.values())
    bands = ". Bands run from the lowest run to the highest" if has_bands else ""
    figure.suptitle(title)
    axes.set(xscale="log", xlabel=f"Labelled training operations{bands}", ylabel="Test accuracy (%)")
    axes.set_xticks(counts, list(map(str, counts)))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    sheet.add_legend(figure, keys)
