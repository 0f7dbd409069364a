"""The stages from predictions to scores, tables, figures and the page. `origins.py` says when they are made again."""

import logging
from collections.abc import Sequence
from pathlib import Path

from mosformer.config.reports import BootstrapSettings, FigureSettings, GainsSettings, LatexSettings
from mosformer.config.section import Section
from mosformer.config.splits import SPLITS
from mosformer.evaluation.long_form import read_stale, write_metrics
from mosformer.formats.files import write_text
from mosformer.formats.tables import hashes_path, split_path
from mosformer.report.latex import compile_tables
from mosformer.report.table_files import write_table_file
from mosformer.report.tables import COSTS, Tables
from mosformer.runs.comparison import Comparison, Panel, StalePolicy
from mosformer.runs.folder import RunFolder

log = logging.getLogger(__name__)


def trained_files(panels: Sequence[Panel]) -> list[Path]:
    """List the models of these panels, and the hashes and tracks by which they are judged current."""
    files = []
    for panel in panels:
        for run in (run for row in panel.rows if row.origin != "predictions" for run in row.runs):
            files += [*(stage.model for stage in run.stages), hashes_path(panel.trained_labels(run))]
            files += map(Path, run.steps)
    return list(dict.fromkeys(files))


def scored_files(panels: Sequence[Panel]) -> list[Path]:
    """List what the scores of these panels are made from: predictions, models and labels."""
    predictions = [row.predictions(run) for panel in panels for row in panel.rows for run in row.runs]
    folders = [Path(folder) for panel in panels for folder in panel.labels.values()]
    labels = [*map(hashes_path, folders), *(split_path(folder, split) for folder in folders for split in SPLITS)]
    return list(dict.fromkeys([*predictions, *trained_files(panels), *labels]))


class RunsJob(Section):
    """A job that reads the runs themselves, and so must refuse stale ones."""

    comparison: Comparison
    stale: StalePolicy
    latex: LatexSettings = LatexSettings()


def metrics(job: RunsJob, table: Path, per_video: Path) -> None:
    write_metrics(job.comparison, table, per_video, job.stale.require_current(job.comparison))


class CostJob(Section):
    runs: list[str]  # their folders
    compile: bool


def costed_runs(comparison: Comparison) -> list[str]:
    """List the folders of the models whose cost is measured. A row's runs cost the same, so its first is enough."""
    rows = [row for panel in comparison.panels for row in panel.rows if row.origin != "predictions"]
    return sorted({row.runs[0].folder for row in rows})


def measure_costs(job: CostJob, costs: Path) -> None:
    from mosformer.bench.cost import measure_cost
    from mosformer.layers.device import choose_device, device_name
    from mosformer.methods.models import load_run

    device, models = choose_device(), {}
    for folder in job.runs:
        models[folder] = measure_cost(load_run(RunFolder(Path(folder)).model).to(device), job.compile)._asdict()
    COSTS.write_json(costs, device=device_name(device), models=models)


class ReportJob(Section):
    """The job of a table, a figure or the web page."""

    comparison: Comparison
    metrics: Path
    bootstrap: BootstrapSettings = BootstrapSettings()
    figure: FigureSettings = FigureSettings()
    gains: GainsSettings = GainsSettings()
    latex: LatexSettings = LatexSettings()
    tables: list[str] = []
    cases: list[Path] = []
    costs: Path | None = None
    images: list[Path] = []  # of the figures that the page shows


def tables_of(job: ReportJob) -> Tables:
    return Tables(job.comparison, job.metrics, job.bootstrap, job.cases, job.costs, job.gains.reference, job.latex)


def table(job: ReportJob, *files: Path) -> None:
    (name,) = job.tables
    built = tables_of(job).build(name)
    for file in files:
        write_table_file(file, built, job.latex)


def figure2(job: ReportJob, *files: Path) -> None:
    from mosformer.report.phase_figures import draw_figure2

    if (pages := draw_figure2(tables_of(job), job.figure, *files)) > 1:
        log.warning(
            "figure2.pdf has %d pages. Include each with `page=N`, or choose fewer videos or rows for it", pages
        )


def phases(job: ReportJob, *files: Path) -> None:
    from mosformer.report.phase_figures import draw_phase_scores

    draw_phase_scores(tables_of(job), *files)


def confusion(job: ReportJob, *files: Path) -> None:
    from mosformer.report.phase_figures import draw_confusions

    draw_confusions(tables_of(job), *files)


def curves(job: RunsJob, *files: Path) -> None:
    from mosformer.report.plots import draw_curves

    draw_curves(job.comparison, job.stale.require_current(job.comparison), *files, layout=job.latex.layout)


def label_curve(job: ReportJob, *files: Path) -> None:
    from mosformer.report.plots import draw_label_curve

    draw_label_curve(job.comparison, read_stale(job.metrics), *files, layout=job.latex.layout)


def agreement(job: ReportJob, *files: Path) -> None:
    from mosformer.report.plots import draw_agreement

    draw_agreement(job.comparison, read_stale(job.metrics), *files, layout=job.latex.layout)


def build_page(job: ReportJob, page: Path) -> None:
    from mosformer.report.page import render_page

    write_text(page, render_page(tables_of(job), job.tables, job.images))


class DocumentJob(Section):
    tables: list[Path]
    latex: LatexSettings


def compile_document(job: DocumentJob, document: Path) -> None:
    compile_tables(job.tables, document, job.latex)
