"""Which tables and counterfactual cases the runs allow."""

import logging
from typing import NamedTuple

from mosformer.config.method import DEFAULT_METHOD
from mosformer.config.reports import TABLE_NAMES, Table3Settings
from mosformer.config.section import Section, fingerprint
from mosformer.migrations import in_folder_name
from mosformer.plan.plan import Plan
from mosformer.plan.runs import PlannedRun
from mosformer.runs.comparison import Comparison, Panel
from mosformer.versions import CASES_VERSION

log = logging.getLogger(__name__)

_WITHOUT_LOOKS = {"title": "", "description": "", "is_ours": False}


class PlannedCases(NamedTuple):
    runs: list[PlannedRun]
    panel: Panel  # with the baseline and M alone
    settings: Table3Settings


def table_names(comparison: Comparison) -> list[str]:
    applies = {
        "gains": not all(panel.ablated for panel in comparison.panels),
        "reproduction": any(panel.official for panel in comparison.panels),
    }
    return [name for name in TABLE_NAMES if applies.get(name, True)]


def costed_runs(comparison: Comparison) -> list[str]:
    """The folders of the models whose cost is measured. A row's seeds and folds cost the same, so its first does."""
    rows = [row for panel in comparison.panels for row in panel.rows if row.origin != "predictions"]
    return sorted({row.runs[0].folder for row in rows})


def plan_cases(plan: Plan) -> dict[str, PlannedCases]:
    """By id. Titles and other rows are left out of a job, so that changing them runs no model again."""
    planned, settings = {}, plan.settings.table3
    for panel in plan.comparison().panels:
        data = next(data for data in plan.data.values() if data.name == panel.dataset)
        rows = [row.model_copy(update=_WITHOUT_LOOKS) for name in ("baseline", "M") if (row := panel.row(name))]
        named = [case for case in settings.cases if case.dataset == panel.dataset and case.video in data.dataset.videos]
        for case in settings.cases:
            if case.dataset == panel.dataset and case not in named:
                log.warning("table3.cases: %s is not a video of %s, and is left out", case.video, case.dataset)
        is_ours = all(plan.settings.variants[row.variant].method == DEFAULT_METHOD for row in rows)
        is_trained_here = not any(row.trained_on for row in rows)
        if len(rows) == 2 and is_ours and is_trained_here and (named or panel.ablated):
            bare = {"title": "", "shown_as": "", "protocol": "pooled", "official": False, "ablated": True, "rows": rows}
            panel, own = panel.model_copy(update=bare), settings.model_copy(update={"cases": named})
            key = fingerprint(panel, own, in_folder_name("cases", CASES_VERSION))
            planned[f"{panel.dataset}/{key}"] = PlannedCases(plan.runs_in(Comparison(panels=[panel])), panel, own)
    return planned


def piloted_runs(plan: Plan) -> dict[str, str]:
    """Each run that is trained, with the one whose pilot stands for it: they differ only in seed or fold."""
    firsts: dict[tuple[str, str, str], str] = {}
    return {
        run.id: firsts.setdefault((run.fold.data.name, run.name, fingerprint(*_recipe(run))), run.id)
        for run in plan.runs_in(plan.comparison())
        if not run.checkpoint
    }


def _recipe(run: PlannedRun) -> tuple[Section, Section]:
    return run.training.model, run.training.settings
