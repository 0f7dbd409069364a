"""The plots of training, of accuracy against the amount of labels, and of the agreement of durations."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator

from mosformer.config.reports import Layout
from mosformer.evaluation.results import Results
from mosformer.evaluation.scored import Pair, agreement, find_pairs
from mosformer.report import style
from mosformer.report.wording import marked_title
from mosformer.runs.comparison import Comparison, Panel, Row

_PLOT_INCHES, _LABEL_CURVE_INCHES = 1.7, 2.2
_EARLIER_STAGES = (":", "--", "-.")
_MARKERS_A_CURVE = 8

_COLUMN_INCHES, _PHASE_INCHES, _TICKS_INCHES, _AXIS_TITLE_INCHES = 1.45, 1.1, 0.35, 0.4

LabelCurve = dict[int, list[float]]  # each run's accuracy, by the number of training videos


class Curve(NamedTuple):
    """The course of one stage's training."""

    name: str
    losses: list[float]
    accuracies: dict[int, float]  # by epoch, from 1
    line_style: dict[str, Any]


def draw_curves(comparison: Comparison, stale: Collection[str], *paths: Path, layout: Layout = "wide") -> None:
    """Draw the loss and the validation accuracy of each training, by epoch."""
    sheet, parts = style.sheet_of(layout), []
    for panel in comparison.panels:
        for rows in style.in_batches([row for row in panel.rows if row.origin == "trained"], len(style.LOOKS)):
            looks = zip(rows, style.LOOKS, strict=False)
            curves = [curve for row, look in looks for curve in _curves(row, stale, *look)]
            names = list(dict.fromkeys(curve.name for curve in curves))
            parts.append(sheet.plot(style.panel_title(panel), _PLOT_INCHES, names, partial(_draw_training, curves)))
    style.save_figure(parts or [style.notice("No row was trained here.")], sheet, paths)


def _curves(row: Row, stale: Collection[str], colour: str, marker: str) -> Iterator[Curve]:
    title = marked_title(row, stale)
    for run in row.runs:
        stages = run.stages[-1:] if row.on_top_of else run.stages  # the others are that variant's
        for index, stage in enumerate(stages):
            progress = stage.read_record()["progress"]
            dashes = "-" if stage == stages[-1] else _EARLIER_STAGES[index % len(_EARLIER_STAGES)]
            yield Curve(
                f"{title}, stage {index + 1}" if stages[1:] else title,
                progress["losses"],
                {epoch: value for epoch, value in enumerate(progress["accuracies"], 1) if value is not None},
                {"color": colour, "marker": marker, "linestyle": dashes, "linewidth": 0.8, "markersize": 2.5},
            )


def _draw_training(curves: Sequence[Curve], figure: SubFigure) -> style.Keys:
    (loss, accuracy), keys = figure.subplots(1, 2), {}
    for curve in curves:
        keys[curve.name] = _plot(loss, dict(enumerate(curve.losses, 1)), curve)
        if curve.accuracies:
            _plot(accuracy, curve.accuracies, curve)
    loss.set_yscale("log")  # some methods sum their loss over a batch, and others take its mean
    low, high = loss.get_ylim()
    loss.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    loss.yaxis.set_major_formatter("{x:g}")
    loss.minorticks_off()
    for axes, label in ((loss, "Training loss"), (accuracy, "Validation accuracy (%)")):
        axes.set(xlabel="Epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if not accuracy.lines:
        accuracy.set_axis_off()
        accuracy.text(0.5, 0.5, "Not validated:\nthe last epoch is kept", ha="center")
    return keys


def _plot(axes: Axes, by_epoch: dict[int, float], curve: Curve) -> Line2D:
    spacing = max(len(by_epoch) // _MARKERS_A_CURVE, 1)
    return axes.plot(list(by_epoch), list(by_epoch.values()), markevery=spacing, **curve.line_style)[0]


def draw_label_curve(comparison: Comparison, stale: Collection[str], *paths: Path, layout: Layout = "wide") -> None:
    """Draw the test accuracy against the number of labelled training operations."""
    sheet, parts = style.sheet_of(layout), []
    for results in map(Results, comparison.panels):
        curves: dict[str, LabelCurve] = defaultdict(dict)
        for row in results.panel.rows:
            if row.training_videos:
                name = marked_title(row.model_copy(update={"title": row.curve}), stale)
                scores = [run.overall(results.panel.protocol) for run in results.runs(row)]
                curves[name][row.training_videos] = [each["accuracy"] for each in scores]
        if curves:
            title, draw = style.panel_title(results.panel), partial(_draw_label_curves, curves)
            parts.append(sheet.plot(title, _LABEL_CURVE_INCHES, list(curves), draw))
    style.save_figure(parts, sheet, paths)


def _draw_label_curves(curves: Mapping[str, LabelCurve], figure: SubFigure) -> style.Keys:
    axes, keys = figure.subplots(), {}
    for (name, curve), look in zip(curves.items(), style.line_looks(), strict=False):
        mean, low, high = np.array([(np.mean(runs), min(runs), max(runs)) for runs in curve.values()]).T
        (keys[name],) = axes.plot(list(curve), mean, **look)
        axes.fill_between(list(curve), low, high, color=look["color"], alpha=0.15, linewidth=0)
    counts = sorted({count for curve in curves.values() for count in curve})
    has_bands = any(len(runs) > 1 for curve in curves.values() for runs in curve.values())
    bands = ". Bands run from the lowest run to the highest" if has_bands else ""
    axes.set(xscale="log", xlabel=f"Labelled training operations{bands}", ylabel="Test accuracy (%)")
    axes.set_xticks(counts, list(map(str, counts)))
    axes.minorticks_off()
    return keys


def draw_agreement(comparison: Comparison, stale: Collection[str], *paths: Path, layout: Layout = "wide") -> None:
    """Draw each dataset's Bland-Altman plots, for the row that a study would use."""
    sheet, parts = style.sheet_of(layout), list[style.Part]()
    for panel in comparison.panels:
        row = panel.row(comparison.for_studies.get(panel.dataset, "")) or panel.rows[-1]
        title = sheet.title(f"{style.panel_title(panel)}: {marked_title(row, stale)}")
        parts += _agreement_parts(panel, row, title, sheet)
    style.save_figure(parts, sheet, paths)


def _agreement_parts(panel: Panel, row: Row, title: str, sheet: style.Sheet) -> Iterator[style.Part]:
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

    fixed, each_row = style.text_inches(title) + _AXIS_TITLE_INCHES, _PHASE_INCHES + max(map(style.text_inches, names))
    for phases in style.in_batches(range(len(names)), most=columns * max(int((sheet.height - fixed) / each_row), 1)):
        yield style.Part(fixed + each_row * math.ceil(len(phases) / columns), partial(draw, phases))


def _draw_phase(axes: Axes, pairs: Sequence[Pair], colour: str) -> None:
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
