import os
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest

from mosformer.datasets.sources import input_origin
from mosformer.errors import Stopped
from mosformer.formats.jobs import beating
from mosformer.formats.origins import differences
from mosformer.training.trainer import Trainer
from tests import easy_dataset as easy
from tests.jobs import plan_here, run_pending_jobs
from tests.support import CHECKOUT


@pytest.fixture
def status(cli):
    """What it prints, with single spaces."""

    def run(*arguments):
        code, output, _ = cli("status", *arguments)
        assert code == 0
        return re.sub(" +", " ", output)

    return run


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The one training of a working folder in which nothing has been done."""
    monkeypatch.chdir(tmp_path)
    variants = {"TeCNO": {"training": {"epochs": 3}}}
    easy.write_easy_dataset(tmp_path, of_features=True, use_variants="TeCNO", variants=variants)
    (planned,) = plan_here().runs.values()
    return planned


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_training_is_left_then_done_then_stale(run, status, tmp_path):
    before = status()
    assert f"{run.id} 0 left\n" in before
    assert "Videos: 0 of 6 extracted\nTrainings: 1 left\nPredictions: 0 of 1 made\nTables: not made yet\n" in before
    assert not (tmp_path / "results").exists()

    run_pending_jobs()
    progress = run.folder.read_record()["progress"]
    assert f"{run.id} 0 done 3/3 {progress['accuracies'][progress['best_epoch'] - 1]:.1f} took " in status()
    assert "Trainings: 1 done, 2 left\nPredictions: 1 of 3 made" in status("--config", "seeds=[0, 1, 2]")

    easy.write_labels(tmp_path, "a", easy.course("a")[::-1])
    assert f"{run.id} 0 stale 3/3" in status()
    assert "stale, as the train labels changed since" in status()


@pytest.mark.usefixtures("run")
def test_the_folds_of_a_drawn_split_are_numbered(status):
    drawn = "datasets={easy: {random_splits: {videos: [a, b, c, d], k_fold: 2}}}"
    assert re.findall(r"TeCNO-\w+ 0 (\d) left", status("--config", drawn)) == ["0", "1"]


def test_a_training_is_seen_while_it_runs_and_once_it_has_stopped(run, status, monkeypatch):
    def stop_after_first_epoch(trainer, validation, usual=Trainer.finish_epoch):
        if trainer.progress.losses:
            raise Stopped
        return usual(trainer, validation)

    with monkeypatch.context() as patch, pytest.raises(Stopped):  # noqa: PT012
        patch.setattr(Trainer, "finish_epoch", stop_after_first_epoch)
        run_pending_jobs()
    assert re.search(rf"{run.id} 0 stopped 2/3 \d+\.\d .* left\n", status())
    assert "Running: nothing" in status()

    seen = []

    def look_at_each_step(trainer, batch, usual=Trainer.step):
        seen.append(status())
        usual(trainer, batch)

    monkeypatch.setattr(Trainer, "step", look_at_each_step)
    with beating(plan_here().results / f"logs/train/{run.id}/1.running"):  # as a job's process does
        run_pending_jobs()
    assert re.search(rf"{run.id} 0 running [23]/3 \d+\.\d .* left\n", seen[0])
    assert "Running: train easy/TeCNO\n" in seen[0]
    assert not run.folder.heartbeat.exists()


def test_the_jobs_of_another_preset_are_pointed_to(run, status, tmp_path):
    with beating(tmp_path / "results/paper/logs/metrics.running"):
        assert "Running: nothing\nJobs of another preset are running: add `--config preset=paper`" in status()
    assert "another preset" not in status()


def test_a_finished_workflow_has_nothing_left(finished, status, monkeypatch):
    monkeypatch.chdir(finished.folder)
    assert "Trainings: 4 done\nPredictions: 4 of 4 made\nTables: last made on " in status()
    assert not list(finished.folder.rglob("*.running"))


def test_it_reads_a_released_project_without_torch_and_changes_nothing(project):
    before = files(project)
    program = "import sys, mosformer.cli; sys.exit(mosformer.cli.main(['status']) or 'torch' in sys.modules)"
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT)}
    output = subprocess.run(
        [sys.executable, "-c", program], env=environment, check=True, capture_output=True, text=True
    )
    assert re.search(r"^Trainings: +4 done, 1 stopped$", output.stdout, re.MULTILINE)
    assert files(project) == before


@pytest.mark.parametrize("of_features", [True, False])
def test_a_replaced_training_input_shows_at_once(tmp_path, monkeypatch, status, cli, of_features):
    monkeypatch.chdir(tmp_path)
    variants = {"mine": {"method": "tests.stepwise:Plain", "training": {"epochs": 1}}}
    easy.write_easy_dataset(tmp_path, of_features, use_variants="mine", variants=variants)
    run_pending_jobs()

    def replace(video):
        if of_features:
            np.save(f"source/{video}.npy", -easy.features(video))
        for image in tmp_path.glob(f"source/{video}/*.png"):
            cv2.imwrite(image, 255 - cv2.imread(image))

    replace(easy.SPLITS["test"][-1])
    assert "Trainings: 1 done\nPredictions: 0 of 1 made" in status()
    replace("a")
    assert "Trainings: 1 stale\n" in status()
    assert "stale, as the train frames changed since" in status()
    assert "stale, as the train frames changed since" in cli("check")[1]


def test_an_edit_to_one_image_of_many_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    easy.write_easy_dataset(tmp_path, of_features=False, use_variants="TeCNO")
    (data,) = plan_here().data.values()
    before = input_origin(data.input_at_hand("a"), data.dataset)
    cv2.imwrite("source/a/1.png", np.zeros((easy.SIDE, easy.SIDE, 3), np.uint8))
    after = input_origin(data.input_at_hand("a"), data.dataset)
    assert after["sample"] == before["sample"]
    assert differences(before, after)
