"""From Snakemake's `config` to a plan, in the main process and in a cluster's jobs."""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

from mosformer.config.files import read_usual_file
from mosformer.config.section import merge
from mosformer.config.settings import load_settings
from mosformer.plan.plan import Plan, whole_plan
from mosformer.plan.runs import PlannedRun
from mosformer.plan.work import Decisions
from mosformer.runs.folder import describe_stale, stale_error

log = logging.getLogger(__name__)

_HANDED_DOWN = "MOSFORMER_OVERRIDES"


def plan_workflow(config: Mapping[str, Any]) -> Plan:
    """Plan, refuse stale runs, and hand all that down, whatever becomes of the files in the days that follow."""
    overrides = merge(read_usual_file(), _with_nulls(config))
    plan = whole_plan(load_settings(overrides))
    for fold in (fold for fold in plan.folds.values() if fold.is_read):  # `LabelsStage` looks at the others.
        fold.require_no_copies()
    _require_current(plan, plan.table_runs)
    os.environ[_HANDED_DOWN] = json.dumps({"overrides": overrides, "decisions": plan.decisions.changes()}, default=str)
    return plan


def require_final_models(plan: Plan) -> None:
    """Refuse what stands in the way of the final models alone. It must not stop the other targets."""
    if not plan.finals:
        Plan(plan.settings, with_final=True)  # which raises the reason
    _require_current(plan, [run for run in plan.runs.values() if run not in plan.table_runs])


def _require_current(plan: Plan, runs: Iterable[PlannedRun]) -> None:
    stale = {run.folder: plan.stale_runs[run.folder] for run in runs if run.folder in plan.stale_runs}
    if stale and plan.settings.stale == "stop":
        raise stale_error(stale)
    if stale and plan.settings.stale == "accept":
        log.warning("%s. They are used as they are, and marked in the tables.", describe_stale(stale))


def handed_down_plan() -> Plan:
    handed = json.loads(os.environ[_HANDED_DOWN])
    return Plan(load_settings(handed["overrides"]), Decisions(**handed["decisions"]))


def _with_nulls(value: Any) -> Any:
    """`--config` reads null as a word."""
    if isinstance(value, Mapping):
        return {key: _with_nulls(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_nulls, value))
    return None if value == "null" else value
