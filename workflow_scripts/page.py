from pathlib import Path

from mosformer.formats.files import write_text
from mosformer.plan.jobs import ReportJob
from mosformer.report.page import render_page
from workflow_scripts.job import run
from workflow_scripts.table import tables_of


def build_page(job: ReportJob, page: Path) -> None:
    assert job.curves
    write_text(page, render_page(tables_of(job), job.tables, job.curves, job.agreement))


if __name__ == "__main__":
    run(build_page)
