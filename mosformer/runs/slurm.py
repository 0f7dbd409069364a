"""What SLURM says of the workflow's jobs."""

import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path

# A job that SLURM puts back in the queue never shows these there, so one that does has ended for good.
_NOT_REQUEUED = {"PREEMPTED": "CANCELLED", "NODE_FAIL": "FAILED"}


class _StatesWithoutAccounting(dict[str, str]):
    """A job that the queue has forgotten is over. For the state UNKNOWN, Snakemake goes by the job's outputs."""

    def __contains__(self, _job: object) -> bool:
        return True

    def __missing__(self, _job: str) -> str:
        return "UNKNOWN"


def squeue_command(run_name: str) -> str:
    return shlex.join(
        ["squeue", "--all", "--array", "--states=all", "--noheader", "--format=%i|%T", "--name", run_name]
    )


def job_states(queued: Mapping[str, str] | None, recorded: Mapping[str, str] | None) -> dict[str, str]:
    """Join the answers of squeue and sacct into states that Snakemake's plugin acts on. None is no answer.

    The queue is always up to date, but it forgets a job some minutes after its end. The plugin asks again later about
    a job that is left out.
    """
    if queued is None:
        return {}
    plain = {job: state.partition(" by ")[0] for job, state in {**(recorded or {}), **queued}.items()}
    states = {job: _NOT_REQUEUED.get(state, state) for job, state in plain.items()}
    return _StatesWithoutAccounting(states) if recorded is None else states


def jobs_working_in(folder: Path) -> list[str]:
    """List the ids of Snakemake's jobs that are queued or running in a folder, whoever submitted them."""
    command = ["squeue", "--all", "--noheader", "--format=%i\t%Z\t%k"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    jobs = [fields for line in lines if len(fields := line.split("\t", 2)) == 3]
    return [id for id, place, comment in jobs if place == str(folder.resolve()) and comment.startswith("rule_")]
