"""From Snakemake's `config` to a plan, in the main process and in a cluster's jobs."""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

from mosformer.config.files import read_usual_file
from mosformer.config.section import merge
from mosformer.config.settings import load_settings
from mosformer.errors import InputError
from mosformer.plan.final import asks_for_final
from mosformer.plan.plan import Decisions, Plan
from mosformer.runs.folder import STALE_ADVICE, describe_stale

log = logging.getLogger(__name__)

_HANDED_DOWN = "MOSFORMER_OVERRIDES"


def plan_workflow(config: Mapping[str, Any], command_line: Iterable[str] = ()) -> Plan:
    """Plan, refuse stale runs, and hand all that down, whatever becomes of the files in the days that follow."""
    overrides = merge(read_usual_file(), _with_nulls(config))
    plan = Plan(load_settings(overrides), with_final=asks_for_final(command_line))
    for fold in plan.folds.values():
        fold.require_no_copies()
    if plan.stale_runs and plan.settings.stale == "stop":
        raise InputError(f"{describe_stale(plan.stale_runs)}. {STALE_ADVICE}")
    if plan.stale_runs and plan.settings.stale == "accept":
        log.warning("%s. They are used as they are, and marked in the tables.", describe_stale(plan.stale_runs))
    os.environ[_HANDED_DOWN] = json.dumps({"overrides": overrides, "decisions": plan.decisions.changes()}, default=str)
    return plan


def handed_down_plan() -> Plan:
    handed = json.loads(os.environ[_HANDED_DOWN])
    return Plan(load_settings(handed["overrides"]), Decisions(**handed["decisions"]))


def _with_nulls(value: Any) -> Any:
    """`--config` reads null as a word."""
    if isinstance(value, Mapping):
        return {key: _with_nulls(inner) for key, inner in value.items()}
    return None if value == "null" else value
