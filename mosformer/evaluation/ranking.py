"""The scores of a grid's points on videos that they were not trained on, and their ranks."""

import math
from pathlib import Path
from statistics import fmean

from mosformer.config.method import Point
from mosformer.config.section import Section
from mosformer.config.settings import GridSettings
from mosformer.config.splits import Split
from mosformer.formats.files import Format
from mosformer.runs.comparison import Panel

GRID_SCORES = Format("scores of a grid", 1)
PointScores = list[dict[str, float]]  # every metric, for each seed


class Grid(Section):
    """A variant's grid on one fold."""

    title: str
    points: list[Point]
    panel: Panel  # with a row for each point
    split: Split  # that they are scored on, in the fold for tuning
    holds_out: bool  # whether those are training videos of the dataset
    draw: int | None  # the seed of its training videos, if it has only some
    scores: Path


def read_point_scores(path: Path) -> list[PointScores]:
    return GRID_SCORES.read_json(path)["points"]


def mean_score(point: PointScores, metric: str) -> float:
    """Average over the seeds. The result is NaN if one has no such score, as when it finds none of the phases."""
    return fmean(seed.get(metric, math.nan) for seed in point)


def rank_points(points: list[PointScores], settings: GridSettings) -> list[int]:
    """List the points' indices from the best to the worst. Of equal ones, the first in the grid wins."""

    def cost(index: int) -> float:
        score = mean_score(points[index], settings.metric)
        return math.inf if math.isnan(score) else score if settings.lower_is_better else -score

    return sorted(range(len(points)), key=cost)
