"""A variant's grid on one fold: the runs that try its points without the test videos, and the point that wins."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mosformer.config.dataset import Protocol
from mosformer.config.method import Point, describe_point
from mosformer.config.section import fingerprint
from mosformer.config.settings import GridSettings
from mosformer.evaluation.ranking import rank_points, read_point_scores
from mosformer.formats.origins import Origin
from mosformer.plan.folds import PlannedFold
from mosformer.plan.runs import PlannedRun
from mosformer.versions import report_code_digest


@dataclass(eq=False)
class PlannedGrid:
    """Its scores are known only once the workflow has run it. Until then, its first point stands in for the best."""

    title: str  # of its variant
    fold: PlannedFold  # for tuning
    points: Sequence[Point]
    runs: Sequence[Sequence[PlannedRun]]  # points × seeds
    settings: GridSettings
    is_trusted: bool = False  # whether scores that exist count as current: in a cluster's job, or once they are made

    @cached_property
    def scores(self) -> Path:
        """Return the file with every metric of each point, so that another metric needs no job."""
        key = fingerprint([[run.id for run in seeds] for seeds in self.runs])
        return self.fold.data.root / "grids" / self.fold.data.name / f"{key}.json"

    @property
    def is_scored(self) -> bool:
        if self.is_trusted:
            return self.scores.exists()
        if not self.scores.exists():
            return False
        data, checksums = self.fold.data, (run.checksum for seeds in self.runs for run in seeds)
        return data.ledger.is_current(self.scores, grid_origin(checksums, self.fold.all_hashes, data.dataset.protocol))

    @property
    def best(self) -> int:
        """Return the index of the best point."""
        return rank_points(read_point_scores(self.scores), self.settings)[0] if self.is_scored else 0


def grid_origin(checksums: Iterable[str], hashes: Mapping[str, str], protocol: Protocol) -> Origin:
    """Describe what a grid's scores are made from."""
    return {"models": fingerprint(list(checksums)), **hashes, "protocol": protocol, "code": report_code_digest()}


def describe_tuning(grids: Sequence[PlannedGrid], title: str) -> list[str]:
    """Return the note on a row that these grids were tuned for, if there are any."""
    if not grids:
        return []
    first, chosen = grids[0], dict.fromkeys(describe_point(grid.points[grid.best]) for grid in grids)
    best = f"{'; or '.join(chosen)}, as each split was tuned by itself" if len(chosen) > 1 else next(iter(chosen))
    subject = "It" if first.title == title else first.title
    videos = "held-out training videos" if first.fold.holds_out else "the validation videos"
    count = f"{len(first.points)} {'point' if len(first.points) == 1 else 'points'}"
    return [f"{subject} is the best of {count} by {first.settings.metric.replace('_', ' ')} on {videos} ({best})."]
