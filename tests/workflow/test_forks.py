"""A job in a fork of the server behaves as it does in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from unittest.mock import Mock

import pytest

import mosformer
from mosformer.errors import BAD_INPUT_STATUS
from mosformer.runs.folder import RunFolder
from tests.support import CHECKOUT, same_weights
from tests.training.support import training_job
from workflow_scripts.forks import _status_of_job, start_server

pytestmark = [
    pytest.mark.xdist_group("forks"),
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the server"),
]
# The job's own process imports torch only if no fork does the work.
JOB = (
    "import atexit, runpy, sys; atexit.register(lambda: print('alone' if 'torch' in sys.modules else 'forked')); "
    "runpy.run_module('workflow_scripts.job', run_name='__main__')"
)


@pytest.fixture(scope="module")
def start():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOSFORMER_FORKS", "")  # so that no other test's jobs find the server
        patch.setenv("PYTHONPATH", str(CHECKOUT))
        start_server()
        environment = dict(os.environ)

    def start_job(job, run, **more):
        arguments = ["--gpu", "train:train", job.to_json(), run.model, "--job-log", run.path.with_suffix(".log")]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", JOB, *arguments], env=environment | more, **streams)

    return start_job


def test_a_fork_trains_as_a_job_does_that_has_another_environment(start, tmp_path):
    job, forked, alone = training_job(tmp_path), RunFolder(tmp_path / "forked"), RunFolder(tmp_path / "alone")
    assert start(job, forked).communicate() == ("forked\n", "")
    assert start(job, alone, ANOTHER="1").communicate() == ("alone\n", "")
    assert same_weights(mosformer.load(forked.model), mosformer.load(alone.model))


def test_a_forks_error_and_status_are_the_jobs(start, tmp_path):
    job = training_job(tmp_path)
    (tmp_path / "timelines.parquet").write_text("no table")
    process = start(job, RunFolder(tmp_path / "run"))
    where, message = process.communicate()
    assert (where, process.returncode) == ("forked\n", BAD_INPUT_STATUS)
    assert "timelines.parquet" in message


@pytest.mark.parametrize(
    ("ending", "status", "said"), [(SystemExit("No table"), 1, "No table\n"), (KeyboardInterrupt(), 130, "")]
)
def test_a_users_code_may_end_a_job_as_any_program_is_ended(monkeypatch, capsys, ending, status, said):
    monkeypatch.setattr("runpy.run_module", Mock(side_effect=ending))
    assert (_status_of_job(), capsys.readouterr().err) == (status, said)


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGTERM, 128 + signal.SIGTERM), (signal.SIGKILL, -signal.SIGKILL)]
)
def test_a_fork_ends_with_its_job(start, tmp_path, sent, status):
    run = RunFolder(tmp_path / "run")
    process = start(training_job(tmp_path, epochs=100_000), run)
    while process.poll() is None and not run.heartbeat.exists():
        time.sleep(0.05)
    process.send_signal(sent)
    _, message = process.communicate(timeout=120)  # The fork holds these pipes for as long as it lives.
    assert process.returncode == status
    assert ("the next job goes on from there" in message) == (sent == signal.SIGTERM)
