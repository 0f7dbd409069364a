"""A training survives being stopped, and does not depend on how many processes share it."""

import multiprocessing
import os
import random
import re
import resource
import signal
import sys
from itertools import count

import pytest
import torch

import mosformer
from mosformer import InputError
from mosformer.errors import Stopped
from mosformer.formats.files import exclusively
from mosformer.runs.folder import RunFolder
from mosformer.training.loop import ResumeFolder
from mosformer.training.ranks import Ranks
from mosformer.training.trainer import Trainer
from tests.support import same_weights
from tests.training.support import NO_DROPOUT, run_job, run_on_two_ranks, training_job
from tests.training.test_curves import read_curves

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="results are exactly repeatable only on a CPU")


@pytest.fixture
def job(tmp_path):
    return training_job(tmp_path, epochs=3)


@pytest.fixture
def before_step(monkeypatch):
    """Does something once, just before a given step."""
    usual, planned = Trainer.step, {}

    def step(trainer, batch):
        planned.pop(trainer.progress.steps, lambda _: None)(trainer)
        usual(trainer, batch)

    monkeypatch.setattr(Trainer, "step", step)
    return planned.__setitem__


@pytest.fixture
def stopped(job, tmp_path, before_step):
    """A run that SIGTERM stopped after its seventh step."""
    before_step(6, lambda _: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(Stopped):
        run_job(job, tmp_path / "stopped", save_every=1000)
    return RunFolder(tmp_path / "stopped")


def assert_same_outcome(first, second):
    assert same_weights(mosformer.load(first.model), mosformer.load(second.model))
    for key in ("losses", "accuracies", "best_epoch"):
        assert first.read_record()["progress"][key] == second.read_record()["progress"][key]


def run_until_killed(job, folder, calls):
    """SIGKILL comes once a new state is saved and the package has then made so many calls, wherever that is."""
    saved, usual = count(), ResumeFolder.save

    def kill_when_due(frame, event, _):
        if event == "call" and "/mosformer/" in frame.f_code.co_filename and next(saved) == calls:
            os.kill(os.getpid(), signal.SIGKILL)

    def save(*arguments):
        usual(*arguments)
        sys.setprofile(kill_when_due)

    ResumeFolder.save = save
    run_job(job, folder)


def test_twenty_kills_change_nothing(tmp_path):
    job, run = training_job(tmp_path, epochs=12, keep_epoch="last"), RunFolder(tmp_path / "killed")
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["tests.training.test_survival", "torch._dynamo", "torch.utils.tensorboard", "mosformer.methods.mosformer.task"]
    )
    for calls in random.Random(0).sample(range(1200), 20):
        (process := processes.Process(target=run_until_killed, args=(job, run.path, calls))).start()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    assert_same_outcome(run_job(job, run.path), run_job(job, tmp_path / "whole", save_every=1000))
    assert len(run.read_record()["jobs"]) == 21
    assert [step for step, _ in read_curves(run)["training/loss"]] == list(range(60))
    assert [path.name for path in (run.path / "resume").iterdir()] == ["model.safetensors"]


def test_sigterm_saves_at_once(job, stopped, tmp_path):
    assert stopped.resume_states() == [stopped.resume_state(5), stopped.resume_state(7)]
    assert_same_outcome(run_job(job, stopped.path), run_job(job, tmp_path / "whole"))


@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda content: content[:-9] + bytes([255]) * 9])
def test_a_damaged_state_gives_way_to_the_one_before(job, stopped, tmp_path, caplog, damage):
    newest = stopped.resume_states()[-1]
    newest.write_bytes(damage(newest.read_bytes()))
    assert_same_outcome(run_job(job, stopped.path), run_job(job, tmp_path / "whole"))
    assert f"{newest}: is damaged" in caplog.text


def test_only_damaged_states_are_never_a_silent_new_start(job, stopped):
    for state in stopped.resume_states():
        state.write_bytes(b"")
    with pytest.raises(InputError, match="every resume state is damaged"):
        run_job(job, stopped.path)


def test_a_full_disk_leaves_the_last_states(job, stopped):
    """A limit on the size of files makes safetensors fail as it does on a full disk: halfway, with its own error."""
    before = {path: path.read_bytes() for path in (stopped.path / "resume").iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (min(map(len, before.values())) // 2, limits[1]))
    try:
        with pytest.raises(InputError, match=r"step-0+8\.safetensors: cannot be written .*File too large"):
            run_job(job, stopped.path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in (stopped.path / "resume").iterdir()} == before


def test_a_loss_that_is_not_finite_leaves_the_last_good_state(job, tmp_path, before_step):
    before_step(7, lambda trainer: torch.nn.init.constant_(trainer.model.head.bias, torch.nan))
    with pytest.raises(InputError, match="stopped being finite by step 8"):
        run_job(job, tmp_path / "run")
    assert_same_outcome(run_job(job, tmp_path / "run"), run_job(job, tmp_path / "whole"))


def test_a_second_job_is_locked_out(job, tmp_path):
    with (
        exclusively(tmp_path / "run/lock", ""),
        pytest.raises(InputError, match=f"process {os.getpid()} on .* is already"),
    ):
        run_job(job, tmp_path / "run")


def test_a_model_that_snakemake_deleted_comes_back_without_training(job, tmp_path, before_step):
    run = run_job(job, tmp_path / "run")
    content = run.model.read_bytes()
    run.model.unlink()
    before_step(0, lambda _: pytest.fail("it trained again"))
    assert run_job(job, run.path).model.read_bytes() == content


def test_two_ranks_match_one(tmp_path):
    job = training_job(tmp_path, NO_DROPOUT, epochs=3, augmentation={"history_flips": 0.2, "distraction": 0.6})
    alone, shared = run_job(job, tmp_path / "alone"), run_on_two_ranks(job, tmp_path / "shared")

    assert shared.read_record()["jobs"][0]["ranks"] == 2
    for key in ("losses", "accuracies"):
        assert shared.read_record()["progress"][key] == pytest.approx(alone.read_record()["progress"][key], abs=1e-5)
    on_two, on_one = read_curves(shared), read_curves(alone)
    assert len(list((shared.path / "tensorboard").iterdir())) == 1
    assert dict(on_two["validation/accuracy"]) == pytest.approx(dict(on_one["validation/accuracy"]), abs=1e-4)
    # Each epoch ends with a single sample, which only one rank has.
    first_epoch = (32 * sum(loss for _, loss in on_one["training/loss"][:4]) / 4 + on_one["training/loss"][4][1]) / 33
    assert on_two["training/loss"][0] == (4, pytest.approx(first_epoch, abs=1e-5))
    # A key's bias has no effect, so its gradient is rounding alone, which Adam scales up.
    ours, theirs = (
        {
            name: tensor
            for name, tensor in mosformer.load(run.model).state_dict().items()
            if not re.search("qkv.*bias", name)
        }
        for run in (shared, alone)
    )
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=0)


def test_validation_videos_are_shared_out_evenly():
    assert [Ranks(rank, 2).share_of([3, 10, 4, 2]) for rank in (0, 1)] == [[1], [2, 0, 3]]


def test_a_state_that_was_half_written_is_cleared_away(job, stopped):
    (leftover := stopped.path / "resume/.partial-1-step-000000008.safetensors").write_bytes(b"the start")
    run_job(job, stopped.path)
    assert not leftover.exists()
