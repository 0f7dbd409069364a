from pathlib import Path

from mosformer.evaluation.long_form import read_stale
from mosformer.plan.jobs import ReportJob
from mosformer.report.plots import draw_agreement
from workflow_scripts.job import run


def agreement(job: ReportJob, *files: Path) -> None:
    draw_agreement(job.comparison, read_stale(job.metrics), *files, layout=job.latex.layout)


if __name__ == "__main__":
    run(agreement)
