"""How the metrics and the page grow with the number of videos. The argument is the smaller number, by default 100.

Times are the process's CPU time, and the least of a few tries, so a busy machine changes the ratios little.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from mosformer.config.reports import BootstrapSettings
from mosformer.config.splits import SPLITS
from mosformer.evaluation.long_form import write_metrics
from mosformer.formats.tables import Timeline, split_path, write_label_table, write_predictions
from mosformer.layers.timing import Stopwatch
from mosformer.report.page import render_page
from mosformer.report.tables import Tables
from mosformer.runs.comparison import Comparison, Panel, Row, Run

FACTOR, TARGET, TRIES = 10, 12, 3
SECONDS = 2000  # of each video
PHASES = [f"P{number}" for number in range(1, 8)]
TABLES = ["table1", "gains", "consistency", "protocols"]


def write_comparison(folder: Path, videos: int) -> Comparison:
    """Two methods that have predicted the same test videos, each with a wrong stretch in one of ten."""
    rng = np.random.default_rng(0)
    truth = {f"video{index}": np.sort(rng.integers(len(PHASES), size=SECONDS)) for index in range(videos)}
    for split in SPLITS:
        write_label_table(split_path(folder, split), truth, PHASES)
    timelines = [Timeline(video, "test", 0, SECONDS) for video in truth]
    rows = []
    for variant in ("baseline", "M"):
        run = Run(folder=str(folder / variant))
        row = Row(variant=variant, title=variant, origin="predictions", runs=[run])
        beliefs = []
        for phases in truth.values():
            is_wrong = np.repeat(rng.random(SECONDS // 10) < 0.1, 10)
            beliefs.append(np.eye(len(PHASES), dtype=np.float32)[(phases + is_wrong) % len(PHASES)])
        write_predictions(row.predictions(run), timelines, beliefs, PHASES)
        rows.append(row)
    panel = Panel(
        dataset="made_up",
        title="Made up",
        phases=PHASES,
        protocol="pooled",
        has_folds=False,
        synthetic=True,
        official=False,
        ablated=False,
        labels={0: str(folder)},
        rows=rows,
    )
    return Comparison(panels=[panel])


def make_metrics(comparison: Comparison, folder: Path) -> None:
    write_metrics(comparison, folder / "metrics.parquet", folder / "per_video.parquet")


def make_page(comparison: Comparison, folder: Path) -> None:
    render_page(Tables(comparison, folder / "metrics.parquet", BootstrapSettings()), TABLES)


def cpu_seconds(work: Callable[[], None]) -> float:
    return Stopwatch(counts_cpu_time=True).best(work, TRIES)


def measure(videos: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        comparison = write_comparison(folder, videos)
        return {
            "metrics": cpu_seconds(partial(make_metrics, comparison, folder)),
            "page": cpu_seconds(partial(make_page, comparison, folder)),
        }


def main(videos: int) -> None:
    few, many = measure(videos), measure(FACTOR * videos)
    for name in few:
        print(
            f"{name}: {few[name]:.2f} s for {videos:,} videos, {many[name]:.2f} s for {FACTOR * videos:,}: "
            f"{many[name] / few[name]:.1f} times as long (target: at most {TARGET})"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
