"""The stages that score the points of grids, and report on them. Neither they nor their runs see a test video."""

from pathlib import Path

from mosformer.config.reports import LatexSettings
from mosformer.config.section import Section
from mosformer.config.settings import GridSettings
from mosformer.evaluation.ranking import GRID_SCORES, Grid
from mosformer.evaluation.results import Results
from mosformer.formats.model_file import model_checksum
from mosformer.formats.origins import write_origin
from mosformer.formats.tables import read_hashes
from mosformer.plan.plan import SCOPES, Plan
from mosformer.plan.rows import panel_of_grid
from mosformer.plan.tuning import PlannedGrid, grid_origin
from mosformer.runs.comparison import Comparison, StalePolicy
from mosformer.stages import Files, WorkflowStage
from mosformer.stages.reports import scored_files


class GridsJob(Section):
    grids: list[Grid]
    stale: StalePolicy
    settings: GridSettings
    latex: LatexSettings


def grids_job(plan: Plan, grids: list[PlannedGrid]) -> GridsJob:
    described = [
        Grid(
            title=grid.title,
            points=grid.points,
            panel=panel_of_grid(grid),
            split=grid.fold.tuned_split,
            holds_out=grid.fold.holds_out,
            draw=grid.fold.subset.seed if grid.fold.subset and grid.fold.subset.training_videos else None,
            scores=grid.scores,
        )
        for grid in grids
    ]
    return GridsJob(grids=described, stale=plan.stale_policy, settings=plan.settings.tuning, latex=plan.settings.latex)


def score_grids(job: GridsJob, _mark: Path) -> None:
    """Write each grid's scores. They are not declared to Snakemake, since several targets may share a grid."""
    job.stale.require_current(Comparison(panels=[grid.panel for grid in job.grids]))
    for grid in job.grids:
        results, rows = Results(grid.panel), grid.panel.rows
        ((fold, labels),) = results.labels.items()
        points = [
            [results.scored(row, run, grid.split).all_metrics(grid.panel.protocol) for run in row.runs] for row in rows
        ]
        GRID_SCORES.write_json(
            grid.scores, points=points, trained_on=len(labels["train"]), scored_on=len(labels[grid.split])
        )
        checksums = [model_checksum(run.stages[-1].model) for row in rows for run in row.runs]
        hashes = read_hashes(Path(grid.panel.labels[fold]))
        write_origin(grid.scores, grid_origin(checksums, hashes, grid.panel.protocol))


class GridsStage(WorkflowStage[list[PlannedGrid]]):
    """One job scores all the grids that a group of targets waits for."""

    work, outputs = score_grids, ["{results}/grids/{id}.done"]

    def planned(self) -> dict[str, list[PlannedGrid]]:
        return {scope: [grid for grid in self.plan.grids(scope) if not grid.is_scored] for scope in SCOPES}

    def is_done(self, grids: list[PlannedGrid], output: Path) -> bool:
        return not grids

    def inputs(self, grids: list[PlannedGrid]) -> Files:
        return scored_files([panel_of_grid(grid) for grid in grids])

    def job(self, grids: list[PlannedGrid]) -> GridsJob:
        return grids_job(self.plan, grids)


def report_tuning(job: GridsJob, *files: Path) -> None:
    from mosformer.report.cells import as_asked
    from mosformer.report.table_files import TABLE_SUFFIXES, write_table_file
    from mosformer.report.tuning import draw_tuning, tuning_table

    table = as_asked(tuning_table(job.grids, job.settings, job.stale.planned), job.latex)
    for file in (file for file in files if file.suffix in TABLE_SUFFIXES):
        write_table_file(file, table, job.latex)
    figures = [file for file in files if file.suffix not in TABLE_SUFFIXES]
    draw_tuning(job.grids, job.settings, *figures, layout=job.latex.layout)
