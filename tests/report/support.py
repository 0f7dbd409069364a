"""Reports from made-up predictions, with nothing trained."""

from pathlib import Path

import numpy as np

from mosformer.config.settings import load_settings
from mosformer.config.splits import SPLITS
from mosformer.evaluation.long_form import write_metrics
from mosformer.formats.tables import Timeline, split_path, write_bare_predictions, write_label_table, write_predictions
from mosformer.plan.plan import Plan
from mosformer.report.tables import CASES, COSTS, Tables
from mosformer.runs.folder import RUN_RECORD
from mosformer.stages.reports import costed_runs

LONG_NAME = "A hierarchical spatio-temporal transformer with a very_long_and_unbroken_identifier_v2"
EVERYTHING = {
    "preset": "paper",
    "use_variants": "all",
    "seeds": [0, 1],
    "cross_fit": 2,
    "datasets": {"bernbypass70": {"folds": [0, 1]}},
    "variants": {LONG_NAME: {"training": {"epochs": 3}}},
    "other_methods": {"Theirs": {"dataset": "cholec80", "predictions": "theirs"}},
}
RECORD = {
    "training": {"model": {"method": "made_up"}},
    "versions": {},
    "code": {},
    "finished": "2026-01-01",
    "jobs": [{"ranks": 1, "device": "a stand-in", "commit": "a"}],
    "progress": {"seconds": 90_000.0, "losses": [2.0, 1.0, 0.7], "accuracies": [60.0, None, 70.0]},
}
COST = {"parameters": 177_000_000, "operations": 1_234e9, "live_seconds": 1.234}
CASE = {"video": "test1", "split": "test", "start": 3100, "end": 3130, "truth": 4, "baseline": 1, "M": 4, "after": 1}


def operation(phases, number):
    """Of an hour or more, with each phase in turn."""
    rng = np.random.default_rng(number)
    return np.repeat(np.arange(phases), rng.multinomial(3600 + 60 * (5 * number % 7), rng.dirichlet([4] * phases)))


def with_errors(truth, phases, row, run):
    rng = np.random.default_rng([run.seed, len(truth), *row.variant.encode()])
    share = 0.02 if row.true_history or row.is_offline else 0.4 if row.variant == "baseline" else rng.uniform(0.1, 0.3)
    return (truth + np.repeat(rng.random(len(truth) // 60) < share, 60)) % phases


def make_up(settings, truth=operation, predict=with_errors, videos=2, stale=()):
    """Writes into the working folder. `stale` names variants."""
    plan = Plan(load_settings(settings))
    comparison, tested = plan.comparison(), {}
    for fold in plan.folds.values():
        phases = fold.dataset.phases
        for split in SPLITS:
            count = videos if split == "test" else 2
            labels = {f"{split}{number}": truth(len(phases), number) for number in range(1, count + 1)}
            write_label_table(split_path(fold.folder, split), labels, phases)
            tested.setdefault(fold.data.name, {}).update({} if split == "train" else labels)
    rows = [(panel, row) for panel in comparison.panels for row in panel.rows]
    for panel, row in rows:
        for run in row.runs:
            found = {video: predict(each, len(panel.phases), row, run) for video, each in tested[panel.dataset].items()}
            _write_run(row, run, found, panel.phases)
    metrics, costs, cases = Path("metrics.parquet"), Path("costs.json"), Path(rows[0][0].dataset, "cases.json")
    stale_runs = [run.folder for _, row in rows if row.variant in stale for run in row.runs]
    write_metrics(comparison, metrics, Path("per_video.parquet"), stale_runs)
    COSTS.write_json(costs, device="a stand-in", models=dict.fromkeys(costed_runs(comparison), COST))
    CASES.write_json(cases, found=True, cases=[{**CASE, "erased": [2, 3, 4]}])
    used = plan.settings
    return Tables(comparison, metrics, used.bootstrap, [cases], costs, used.gains.reference, used.latex)


def _write_run(row, run, predicted, phases):
    if row.origin == "predictions":
        write_bare_predictions(row.predictions(run), predicted, phases)
        return
    timelines = [Timeline(video, "test", 0, len(each)) for video, each in predicted.items()]
    beliefs = 0.8 * np.eye(len(phases), dtype=np.float32) + 0.2 / len(phases)
    write_predictions(row.predictions(run), timelines, [beliefs[each] for each in predicted.values()], phases)
    for stage in run.stages:
        RUN_RECORD.write_json(stage.record, **RECORD)
