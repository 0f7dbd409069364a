"""A video that is a copy of one in another split is never scored as unseen."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from mosformer import InputError
from mosformer.plan.start import plan_workflow
from mosformer.stages.labels import LabelsStage
from tests import easy_dataset as easy
from tests.jobs import run_pending_jobs


@pytest.fixture
def features(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))  # into which a plan is handed down
    easy.write_easy_dataset(tmp_path, of_features=True, use_variants="TeCNO")


def copy_features(original, copy):
    for name in ("{}.npy", "{}-phases.csv"):
        shutil.copy(Path("source", name.format(original)), Path("source", name.format(copy)))


def plan_jobs(config):
    """Plan, and ask for the inputs of the first jobs, as Snakemake does before it starts any."""
    stage = LabelsStage(plan_workflow(config))
    return list(map(stage.inputs, stage.pending.values()))


def assert_refused(cli, message):
    status, output, _ = cli("check")
    assert status == 2
    assert message in output
    with pytest.raises(InputError, match=message):
        plan_jobs({})


@pytest.mark.parametrize(("first", "second"), [("train", "test"), ("train", "val"), ("val", "test")])
def test_a_copied_file_of_features_is_refused_before_any_job(features, cli, first, second):
    original, copy = easy.SPLITS[first][0], easy.SPLITS[second][0]
    copy_features(original, copy)
    assert_refused(cli, f"{copy} in {second} is a copy of {original} in {first}")


def test_a_copied_video_is_refused_in_a_finished_project(project, cli):
    run_pending_jobs(use_variants="M")
    shutil.copy("operations/a.mp4", "operations/d.mp4")
    assert_refused(cli, "d in test is a copy of a in train")


def test_stores_with_the_same_frames_are_refused_without_their_videos(project, cli):
    (folder,) = Path("results/sample/frames").iterdir()
    shutil.copy(folder / "a.frames", folder / "d.frames")
    for video in Path("operations").glob("*.mp4"):
        video.unlink()
    assert_refused(cli, "d in test is a copy of a in train")


def test_the_same_numbers_in_another_file_are_refused_once_they_are_read(features):
    copy_features("a", copy := easy.SPLITS["test"][0])
    np.save(f"source/{copy}.npy", np.load("source/a.npy").astype(np.float64))
    with pytest.raises(InputError, match=f"{copy} in test is a copy of a in train"):
        run_pending_jobs()
    assert not list(Path().rglob("model.safetensors"))


def test_a_copy_may_be_trained_on_twice_but_not_scored_twice(features):
    copy_features("a", "b")
    plan_jobs({})
    splits = {"train": ["c", "d"], "test": ["a", "b"]}
    with pytest.raises(InputError, match="b in test is a copy of a in test"):
        plan_jobs({"datasets": {"easy": {"splits": splits}}})
