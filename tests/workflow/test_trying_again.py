"""What SLURM's answers come to, limits that grow with each attempt, and carrying on after a kill."""

import fcntl
import re
import subprocess
import sys
from pathlib import Path

import pytest

from mosformer.runs.slurm import job_states
from tests.support import CHECKOUT
from tests.workflow.support import configure, mosformer_run, mosformer_run_command, snakemake

START = "from mosformer.runs.project_lock import hold_project; hold_project(clear_leftovers=True)"


@pytest.mark.parametrize(
    ("queued", "recorded", "state"),
    [
        ({"7": "PREEMPTED"}, None, "CANCELLED"),
        ({}, {"7": "PREEMPTED"}, "CANCELLED"),
        ({"7": "PENDING"}, {"7": "PREEMPTED"}, "PENDING"),
        ({"7": "NODE_FAIL"}, {"7": "NODE_FAIL"}, "FAILED"),
        ({}, {"7": "CANCELLED by 1000"}, "CANCELLED"),
        ({}, None, "UNKNOWN"),
        ({}, {}, "asked again"),
        (None, None, "asked again"),
        (None, {"7": "PREEMPTED"}, "asked again"),
    ],
)
def test_a_job_that_has_ended_is_never_waited_for(queued, recorded, state):
    states = job_states(queued, recorded)
    assert (states["7"] if "7" in states else "asked again") == state  # noqa: SIM401, as the plugin asks


def test_the_limits_of_every_job_on_a_cluster_grow_up_to_a_trainings(tmp_path):
    configure(tmp_path, compute={"memory_mb": 12000})
    profile = ["--profile", CHECKOUT / "profiles/slurm", "--executor", "dryrun"]
    printed = snakemake(tmp_path, "all", "--attempt", "3", *profile, "--set-resources", "train:runtime=10h")
    limits = {
        rule: tuple(int(re.search(rf"\b{name}=(\d+)", resources)[1]) for name in ("runtime", "mem_mb"))
        for rule, resources in re.findall(r"^ *rule (\w+):\n(?: +\w.*\n)*? +resources: (.*)", printed, re.MULTILINE)
        if not rule.startswith(("all", "publish", "ribbons", "compile", "record"))  # these are never submitted
    }
    assert (limits["extract"], limits["predict"], limits["train"]) == ((540, 8000), (600, 12000), (600, 12000))
    assert min(minutes for minutes, _ in limits.values()) == 90
    assert "Warning" not in printed


def test_a_killed_run_carries_on_once_nothing_works_in_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configure(tmp_path)
    target = ["--until", "synthesise"]
    command = mosformer_run_command(*target, "--cores", "1", "--snakemake-output")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as killed:
        next(line for line in killed.stderr if "rule synthesise" in line)
        killed.kill()
    assert list(Path(".snakemake/locks").iterdir())
    with Path(".snakemake/in-use").open() as in_use:
        fcntl.flock(in_use, fcntl.LOCK_EX)  # which waits for a job that has outlived the run
        fcntl.flock(in_use, fcntl.LOCK_SH)
        subprocess.run([sys.executable, "-c", START], check=True)
        assert list(Path(".snakemake/locks").iterdir())
    mosformer_run(tmp_path, *target)
    assert list(Path("results/demo/synthetic").glob("*/**/*.mp4"))
