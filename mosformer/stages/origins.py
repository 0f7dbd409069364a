"""The stage that records what the reports are made from, beside their input files.

Reports take seconds, so their rules also match finished work, and Snakemake makes them again after any job before
them. This record is one of their inputs. It is rewritten when the rows, the settings or the code of the reports change.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mosformer.config.section import Section, fingerprint
from mosformer.formats.origins import ORIGIN_RECORD, Origin, differences
from mosformer.plan.plan import SCOPES, Scope
from mosformer.stages import WorkflowStage
from mosformer.versions import report_code_digest

_REPORT_SETTINGS = {"table2", "table3", "figure2", "bootstrap", "gains", "latex", "tuning"}


class OriginJob(Section):
    origin: Origin


def record_origin(job: OriginJob, record: Path) -> None:
    ORIGIN_RECORD.write_json(record, origin=job.origin)


class Reports(NamedTuple):
    """A group of reports. Its origin is known only once the grids of its scope are scored."""

    scope: Scope | None
    origin: Callable[[], Origin]


class ReportOriginStage(WorkflowStage[Reports]):
    work, outputs = record_origin, ["{id}.origin.json"]

    def planned(self) -> dict[str, Reports]:
        folder = self.plan.tables
        groups = {str(folder / "origins" / scope): Reports(scope, partial(self._origin, scope)) for scope in SCOPES}
        return groups | {"results/copies": Reports(None, lambda: {"originals": str(folder)})}

    def is_done(self, reports: Reports, output: Path) -> bool:
        grids = self.plan.grids(reports.scope) if reports.scope else []
        if not output.exists() or not all(grid.is_scored for grid in grids):
            return False
        return not differences(ORIGIN_RECORD.read_json(output)["origin"], reports.origin())

    def job(self, reports: Reports) -> OriginJob:
        return OriginJob(origin=reports.origin())

    def _origin(self, scope: Scope) -> Origin:
        plan = self.plan
        if scope == "final":
            shown = [fingerprint(final.trained, final.held_out, final.licences) for final in plan.finals.values()]
        else:
            looks = plan.settings.model_dump(mode="json", include=_REPORT_SETTINGS)
            shown = [fingerprint(plan.comparison(all_ablations=scope == "all_variants"), looks)]
        return {"shown": shown, "stale": fingerprint(plan.stale_policy), "code": report_code_digest()}
