from pathlib import Path

from mosformer.evaluation.long_form import read_stale
from mosformer.plan.jobs import ReportJob
from mosformer.report.plots import draw_curves
from workflow_scripts.job import run


def curves(job: ReportJob, *files: Path) -> None:
    draw_curves(job.comparison, read_stale(job.metrics), *files, layout=job.latex.layout)


if __name__ == "__main__":
    run(curves)
