"""The stage that copies a preset's tables and figures to the top of `results/` and `reports/`."""

import shutil
from pathlib import Path

from mosformer.config.section import Section
from mosformer.formats.files import atomic


class FilesJob(Section):
    """The job of copying these files to its outputs."""

    files: list[Path]


def publish(job: FilesJob, *copies: Path) -> None:
    for original, copy in zip(job.files, copies, strict=True):
        with atomic(copy) as partial:
            shutil.copyfile(original, partial)
        print(f"{copy} is a copy of {original}")
