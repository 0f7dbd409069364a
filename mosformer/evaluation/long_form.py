"""The scores of the workflow's runs, as long-form tables."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from mosformer.config.dataset import PROTOCOLS
from mosformer.config.splits import Split
from mosformer.datasets.steps import read_step_hashes
from mosformer.errors import InputError
from mosformer.evaluation.results import Results
from mosformer.evaluation.scored import Scored
from mosformer.formats.files import Format
from mosformer.formats.model_file import model_checksum
from mosformer.formats.tables import read_hashes, read_table, write_table
from mosformer.runs.comparison import Comparison
from mosformer.runs.folder import EARLIER_STAGE, STALE_ADVICE, RunFolder, describe_stale

METRICS_TABLE = Format("metrics table", 1)
VIDEO_METRICS_TABLE = Format("per-video metrics table", 1)


def find_stale(comparison: Comparison) -> dict[RunFolder, list[str]]:
    """Since the workflow was planned, videos may have been extracted or an earlier stage trained, so look again."""
    stale = {}
    for panel in comparison.panels:
        for run in (run for row in panel.rows if row.origin != "predictions" for run in row.runs):
            labels = run.elsewhere.labels if run.elsewhere else panel.labels[run.fold]
            hashes, changed = read_hashes(Path(labels)), []
            for table in run.steps:
                hashes |= read_step_hashes(Path(table))
            for stage in run.stages:
                changed += stage.changed_data(hashes)
                hashes[EARLIER_STAGE] = model_checksum(stage.model)
            if changed:
                stale[run.stages[-1]] = changed
    return stale


def require_current(comparison: Comparison, accept_stale: bool) -> list[str]:
    """Refuse stale runs unless they are accepted, and return the folders of those that are."""
    if (stale := find_stale(comparison)) and not accept_stale:
        raise InputError(f"{describe_stale(stale)}. {STALE_ADVICE}")
    return [str(folder.path) for folder in stale]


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
