"""The ranked table and the plot of each grid's points."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import stdev

from matplotlib.artist import Artist
from matplotlib.figure import SubFigure

from mosformer.config.method import describe_point
from mosformer.config.reports import Layout
from mosformer.config.settings import GridSettings
from mosformer.evaluation.ranking import GRID_SCORES, Grid, PointScores, mean_score, rank_points, read_point_scores
from mosformer.report import style
from mosformer.report.cells import Block, Line, Table, Value
from mosformer.report.wording import STALE, counted, is_stale

_PLOT_INCHES = 1.9
_IN_SECONDS = ("delay", "duration_error", "start_error")
_BEST = "the best point"


def _heading(metric: str) -> str:
    return _words(metric).capitalize() + (" (s)" if metric in _IN_SECONDS else "")


def _words(metric: str) -> str:
    return metric.replace("_at_", "@").replace("_", " ").replace("f1", "F1")


def _name(grid: Grid) -> str:
    """Name a grid's variant, with its fold and its draw of training videos if it has several."""
    folds = [f"fold {fold}" for fold in grid.panel.labels if grid.panel.has_folds]
    return ", ".join([grid.title, *folds, *([] if grid.draw is None else [f"seed {grid.draw}"])])


def tuning_table(grids: Sequence[Grid], settings: GridSettings, stale: Collection[str]) -> Table:
    metrics = list(dict.fromkeys([settings.metric, "accuracy", "jaccard"]))

    def lines(grid: Grid) -> Iterator[Line]:
        record = GRID_SCORES.read_json(grid.scores)
        videos = counted(record["scored_on"], "held-out training video" if grid.holds_out else "validation video")
        note = f"Trained on {counted(record['trained_on'], 'video')}, and scored on {videos}."
        for rank, index in enumerate(rank_points(record["points"], settings), start=1):
            row, scores = grid.panel.rows[index], [_cell(record["points"][index], metric) for metric in metrics]
            notes = [note, STALE] if is_stale(row, stale) else [note]
            yield Line([_name(grid), row.title, [Value(rank, "{:d}")], *scores], notes)

    by_dataset = [list(own) for _, own in groupby(grids, key=lambda grid: grid.panel.dataset)]
    blocks = [Block(own[0].panel, [line for grid in own for line in lines(grid)]) for own in by_dataset]
    caption = (
        f"Each variant's points are ranked by {_words(settings.metric)}, with the "
        f"{'lowest' if settings.lower_is_better else 'highest'} first. No test video was used. The best score is "
        "optimistic, since it was picked for being the best. With several seeds, a score is their mean. Scores "
        "are in percent, unless they are in seconds."
    )
    return Table("tuning", "Tuning", caption, ["Method", "Settings", "Rank", *map(_heading, metrics)], blocks)


def _cell(point: PointScores, metric: str) -> list[Value]:
    scores = [seed[metric] for seed in point if metric in seed]
    spread = [Value(stdev(scores), "SD {:.1f}", "SD over runs", line=1)] if len(scores) > 1 else []
    return [Value(mean_score(point, metric)), *spread]


def draw_tuning(grids: Sequence[Grid], settings: GridSettings, *paths: Path, layout: Layout = "wide") -> None:
    """Plot each grid's scores against its first setting, with a line for each combination of the others."""
    sheet, parts = style.sheet_of(layout), []
    for grid in grids:
        title = f"{style.panel_title(grid.panel)}: {_name(grid)}"
        parts.append(sheet.plot(title, _PLOT_INCHES, [*_curves(grid), _BEST], partial(_draw, grid, settings)))
    style.save_figure(parts, sheet, paths)


def _curves(grid: Grid) -> dict[str, list[int]]:
    """Group the points' indices by their settings other than the first."""
    curves = defaultdict(list)
    for index, point in enumerate(grid.points):
        curves[describe_point(dict(list(point.items())[1:])) or grid.title].append(index)
    return curves


def _tick(value: object) -> str:
    return describe_point(value).replace(", ", "\n") if isinstance(value, Mapping) else str(value)


def _draw(grid: Grid, settings: GridSettings, figure: SubFigure) -> style.Keys:
    axes, scores, metric = figure.subplots(), read_point_scores(grid.scores), settings.metric
    setting, best = next(iter(grid.points[0])), rank_points(scores, settings)[0]
    keys: dict[str, Artist] = {}
    for (name, indices), look in zip(_curves(grid).items(), style.line_looks(), strict=False):
        means = [mean_score(scores[index], metric) for index in indices]
        (keys[name],) = axes.plot(means, **look)
        for place, index in enumerate(indices):
            seeds = [seed[metric] for seed in scores[index] if metric in seed]
            axes.vlines(place, min(seeds, default=0), max(seeds, default=0), color=look["color"], linewidth=0.6)
            if index == best:
                (star,) = axes.plot(place, means[place], "k*", markersize=11, fillstyle="none", markeredgewidth=0.7)
        axes.set_xticks(range(len(indices)), [_tick(grid.points[index][setting]) for index in indices])
    videos, unit = "held-out training" if grid.holds_out else "validation", "" if metric in _IN_SECONDS else " (%)"
    axes.set(xlabel=setting, ylabel=f"{_heading(metric)}{unit} on\n{videos} videos")
    axes.margins(0.08, 0.15)
    return {**keys, _BEST: star}
