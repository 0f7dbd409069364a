import logging
from pathlib import Path

from mosformer.evaluation.long_form import read_stale
from mosformer.evaluation.results import Results
from mosformer.plan.jobs import ReportJob
from mosformer.report.ribbons import draw_ribbons, figure2_group
from workflow_scripts.job import run

log = logging.getLogger("mosformer")


def figure2(job: ReportJob, *files: Path) -> None:
    stale, rows = read_stale(job.metrics), job.latex.rows_of("figure2")
    groups = [figure2_group(Results(panel), job.figure, stale, rows) for panel in job.comparison.panels]
    if (pages := draw_ribbons(groups, *files, layout=job.latex.layout)) > 1:
        log.warning(
            "figure2.pdf has %d pages. Include each with `page=N`, or choose fewer rows with `latex.rows.figure2`",
            pages,
        )


if __name__ == "__main__":
    run(figure2)
