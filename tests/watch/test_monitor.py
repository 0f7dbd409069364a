import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from mosformer.watch.monitor import Forecast, Lines, Monitor, RunningJob, Snapshot, Terminal
from mosformer.watch.progress import WatchedDownload, WatchedJob
from tests.support import CHECKOUT

HOUR = 3600


@pytest.fixture
def monitor(tmp_path, monkeypatch):
    """Of 100 jobs on a cluster. It looks only when a test tells it to."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Monitor, "_keep_polling", lambda _: None)
    Path("run.log").touch()
    return Monitor({"extract": 100}, Path("run.log"), on_a_cluster=True)


def start(monitor, id, *entries):
    job = WatchedJob("extract", f"extract {id}", Path(f"{id}.log"))
    monitor.started(id, job)
    if entries:
        job.log.write_text("".join(f"2026-01-01 12:00:0{id % 10},000 {entry}\n" for entry in entries))


def test_a_warning_for_every_job_gives_a_few_lines(monitor, capsys):
    for id in range(100):
        start(monitor, id, "WARNING the same", f"WARNING video {id} is short")
        monitor.finished(id)
    assert capsys.readouterr().err.splitlines() == [
        "mosformer: warning: extract 0: the same",
        "mosformer: warning: extract 0: video 0 is short",
        "mosformer: warning: extract 1: video 1 is short",
    ]
    assert monitor.ending().startswith("mosformer: warning: the logs have 98 more warnings\nDone in ")


def test_a_crash_is_reported_without_its_traceback(monitor, capsys):
    start(monitor, 1, 'ERROR the job failed with KeyError: 3\nTraceback (most recent call last):\n  File "x.py"')
    monitor.failed([1], "SLURM says FAILED")
    assert capsys.readouterr().err == "mosformer: error: extract 1: the job failed with KeyError: 3\n  Log: 1.log\n"


@pytest.mark.parametrize(("verdict", "cause"), [("", "it was told to stop"), ("SLURM says TIMEOUT", "SLURM says")])
def test_a_training_that_was_stopped_is_not_taken_for_killed(monitor, capsys, verdict, cause):
    start(monitor, 1, "WARNING stopped at step 244; the next job goes on from there")
    monitor.failed([1], verdict)
    assert f"error: extract 1: {cause}" in capsys.readouterr().err


def test_a_job_that_fails_among_its_imports_is_given_that_cause(monitor, capsys):
    Path("filelock.py").write_text("raise ImportError('a library is missing')")
    start(monitor, 1)
    with Path("run.log").open("w") as printed:
        environment = {**os.environ, "PYTHONPATH": str(CHECKOUT)}
        subprocess.run([sys.executable, "-m", "workflow_scripts.job"], stderr=printed, env=environment)
    monitor.failed([1], "SLURM says FAILED")
    assert capsys.readouterr().err.endswith("not start: ImportError: a library is missing\n  Log: run.log\n")


def test_a_job_that_was_killed_is_not_given_the_cause_of_its_last_try(monitor, capsys):
    start(monitor, 1, "ERROR an old fault")
    monitor.failed([1])
    capsys.readouterr()
    start(monitor, 1)
    monitor.failed([1], "SLURM says TIMEOUT")
    assert capsys.readouterr().err == (
        "Trying again: extract 1\nmosformer: error: extract 1: SLURM says TIMEOUT\n  Log: 1.log, run.log\n"
    )


def test_of_a_group_only_the_job_at_fault_is_reported(monitor, capsys):
    start(monitor, 1, "INFO done")
    start(monitor, 2, "ERROR a fault")
    start(monitor, 3)
    monitor.failed([1, 2, 3])
    for id in (1, 2, 3):  # Snakemake then names each of them
        monitor.failed([id])
    assert capsys.readouterr().err == "mosformer: error: extract 2: a fault\n  Log: 2.log\n"
    assert monitor.ending().startswith("Failed: extract 2.\nStopped after 0 of 100 jobs.")


def test_a_job_that_waits_in_a_clusters_queue_is_told_from_one_that_runs(monitor, capsys):
    for id in range(20):
        start(monitor, id)
        monitor.finished(id)
    start(monitor, 20)
    start(monitor, 21, "INFO begun")
    monitor.poll()
    assert capsys.readouterr().err.endswith("Running: extract 21; extract 20 (queued)\n")


def test_a_week_of_ten_thousand_jobs_gives_a_few_lines(capsys):
    screen = Lines()
    for done in range(10_000):
        screen.show(Snapshot(done, 10_000, 60 * done, "about 1 s left", ["a", "b", "c", "d"]))
    lines = capsys.readouterr().err.splitlines()
    assert 10 < len(lines) < 25
    assert lines[0] == "10/10000 jobs in 10 min, about 1 s left. Running: a; b; and 2 more"


def test_a_terminal_shows_each_running_job(capsys):
    screen = Terminal()
    screen.show(Snapshot(1, 4, 5, "about 9 s left", ["train a, epoch 2/3", "extract b"]))
    screen.close()
    assert re.search(r"1/4 jobs in 5 s, about 9 s left.*train a, epoch 2/3.*extract b", capsys.readouterr().err, re.S)


def test_the_time_left_follows_from_the_pace_so_far():
    forecast = Forecast({"extract": 11, "train": 4})
    assert forecast.time_left([]) == "time left not known yet"
    forecast.note_running(["extract", "extract"])
    forecast.note_finished("extract", 60)
    assert forecast.time_left([]) == "at least 9 min left", "ten in pairs, and trainings of unknown length"
    for _ in range(10):
        forecast.note_finished("extract", 60)
    forecast.note_running(["train", "train"])
    assert forecast.time_left(2 * [RunningJob("train", HOUR, 9 * HOUR)]) == "about 19 h 0 min left"


def test_a_download_shows_how_much_has_arrived(tmp_path):
    download = WatchedDownload(tmp_path / "log", tmp_path / "videos.zip", expected_bytes=10**9)
    assert download.poll() == ("download videos.zip, 0.0 GB so far", None)
    with (tmp_path / ".videos.zip.part").open("wb") as arrived:
        arrived.truncate(2 * 10**8)
    assert download.poll().text == "download videos.zip, 0.2 of 1.0 GB"


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        ("srun: error: fetch_config: DNS SRV lookup failed", "srun: error: fetch_config: DNS SRV lookup failed"),
        (
            "slurmstepd-a: error: *** JOB 7 ON a CANCELLED DUE TO TIME LIMIT ***",
            "JOB 7 ON a CANCELLED DUE TO TIME LIMIT",
        ),
        ("[2026-01-01T10:00:00.001] error: Detected 1 oom_kill event", "Detected 1 oom_kill event"),
        ("/var/spool/slurm_script: 4: /opt/python: not found", "/var/spool/slurm_script: 4: /opt/python: not found"),
        ("Traceback:\n  File\nModuleNotFoundError: No module named 'x'", "ModuleNotFoundError: No module named 'x'"),
    ],
)
def test_the_cause_in_a_clusters_log_reaches_the_terminal(monitor, capsys, printed, cause):
    Path("7.log").write_text(f"Building DAG of jobs...\nsrun: error: a: task 0: Exited with exit code 1\n{printed}\n")
    start(monitor, 1)
    monitor.failed([1], "SLURM says FAILED.", ["7.log"])
    assert capsys.readouterr().err.startswith(
        f"mosformer: error: extract 1: SLURM says FAILED. Its log says: {cause}\n"
    )
