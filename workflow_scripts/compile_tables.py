from pathlib import Path

from mosformer.plan.jobs import DocumentJob
from mosformer.report.latex import compile_tables
from workflow_scripts.job import run


def compile_document(job: DocumentJob, document: Path) -> None:
    compile_tables(job.tables, document, job.latex)


if __name__ == "__main__":
    run(compile_document)
