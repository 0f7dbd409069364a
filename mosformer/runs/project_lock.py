"""Carrying on after a run was killed.

Snakemake's locks are plain files, which outlive a kill. So the workflow and its jobs also share a lock that the system
frees however they end. When nobody has that one, and SLURM has no job for the folder, Snakemake's locks are leftovers.
"""

import fcntl
import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError

from mosformer.errors import list_some
from mosformer.runs.slurm import jobs_working_in

log = logging.getLogger(__name__)

_SNAKEMAKES_LOCKS = Path(".snakemake/locks")
_IN_USE = Path(".snakemake/in-use")
_USED_A_CLUSTER = Path(".snakemake/used-a-cluster")


def hold_project(clear_leftovers: bool = False) -> None:
    """Mark the working folder as in use until this process ends."""
    with suppress(OSError):  # a new or read-only folder, or a file system without locks: nothing is cleared there
        if clear_leftovers:
            _IN_USE.parent.mkdir(exist_ok=True)
        descriptor = os.open(_IN_USE, os.O_RDWR | os.O_CREAT, 0o666)
        if clear_leftovers and any(_SNAKEMAKES_LOCKS.glob("*")):
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not _may_have_jobs_on_a_cluster():
                    shutil.rmtree(_SNAKEMAKES_LOCKS)
        fcntl.flock(descriptor, fcntl.LOCK_SH)


def note_use_of_a_cluster() -> None:
    _USED_A_CLUSTER.touch()


def _may_have_jobs_on_a_cluster() -> bool:
    if not _USED_A_CLUSTER.exists():
        return False
    try:
        jobs = jobs_working_in(Path.cwd())
    except (OSError, CalledProcessError):
        log.warning("The last run was killed, and squeue cannot say here whether its jobs have ended.")
        return True
    if jobs:
        log.warning("The last run was killed, but SLURM still has its jobs %s. Wait, or cancel them.", list_some(jobs))
    return bool(jobs)
