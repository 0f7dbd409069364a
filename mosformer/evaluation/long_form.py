"""The scores of the workflow's runs, as long-form tables."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from mosformer.config.dataset import PROTOCOLS
from mosformer.config.splits import Split
from mosformer.evaluation.results import Results
from mosformer.evaluation.scored import Scored
from mosformer.formats.files import Format
from mosformer.formats.tables import read_table, write_table
from mosformer.runs.comparison import Comparison

METRICS_TABLE = Format("metrics table", 1)
VIDEO_METRICS_TABLE = Format("per-video metrics table", 1)


def write_metrics(comparison: Comparison, metrics: Path, per_video: Path, stale: Collection[str] = ()) -> None:
    overall, by_video = [], []
    for keys, scored in _scored_splits(comparison):
        for protocol in PROTOCOLS:
            scores = scored.all_metrics(protocol).items()
            overall += [{**keys, "protocol": protocol, "metric": metric, "value": value} for metric, value in scores]
        for video, values in scored.per_video().items():
            by_video += [{**keys, "video": video, "metric": metric, "value": value} for metric, value in values.items()]
    details = {
        "synthetic": [panel.dataset for panel in comparison.panels if panel.synthetic],
        "inputs": {panel.dataset: panel.caveat for panel in comparison.panels if panel.shown_as},
        "trained_on": {
            panel.dataset: sources
            for panel in comparison.panels
            if (sources := {row.variant: row.trained_on for row in panel.rows if row.trained_on})
        },
        "offline": sorted({row.variant for panel in comparison.panels for row in panel.rows if row.is_offline}),
        "stale": sorted(stale),
    }
    write_table(metrics, pa.Table.from_pylist(overall), METRICS_TABLE, **details)
    write_table(per_video, pa.Table.from_pylist(by_video), VIDEO_METRICS_TABLE, **details)


def read_stale(metrics: Path) -> list[str]:
    return read_table(metrics, METRICS_TABLE)[1]["stale"]


def _scored_splits(comparison: Comparison) -> Iterator[tuple[dict[str, Any], Scored]]:
    for results in map(Results, comparison.panels):
        for row in results.panel.rows:
            splits: list[Split] = ["test"] if row.origin == "predictions" else ["val", "test"]
            for run in row.runs:
                keys = {"dataset": results.panel.dataset, "variant": row.variant, "run": run.folder, "seed": run.seed}
                for split in filter(results.labels[run.fold].get, splits):
                    yield {**keys, "fold": run.fold, "split": split}, results.scored(row, run, split)
