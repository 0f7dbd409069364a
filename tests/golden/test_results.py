"""What results version 1 computes. If one of these fails, mend the code or raise that version: never the values."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import mosformer
from mosformer.config.files import read_usual_file
from mosformer.config.settings import load_settings
from mosformer.config.splits import RandomSplits
from mosformer.inference.videos import open_split
from mosformer.methods.models import build_model
from mosformer.plan.plan import Plan
from mosformer.stages.counterfactuals import plan_cases
from tests.golden.support import EXPECTED, probabilities, released, run_folder
from tests.jobs import run_pending_jobs
from tests.support import new_task

FOLDERS = json.loads(Path(__file__).with_name("folders.json").read_text())


@pytest.mark.parametrize("preset", FOLDERS)
def test_folder_names(preset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The demo's synthetic datasets have gained rows, and the laptop presets E. No other preset may.
    new_rows = {"use_variants": ["baseline", "S", "L", "M", "M*"]} if preset == "demo" else {}
    if "laptop" in preset:
        new_rows = {"variants": {"E": {"enabled": False}, "E-offline": {"enabled": False}}}
    plan = Plan(load_settings({"preset": preset, **new_rows}))
    assert FOLDERS[preset] == {
        "synthetic": sorted(data.synthetic_id for data in plan.data.values() if data.synthetic_id),
        "frames": sorted(plan.data),
        "labels": sorted(plan.folds),
        "features": sorted(plan.features),
        "runs": sorted(run.id for run in plan.runs_in(plan.comparison())),
        "cases": sorted(plan_cases(plan)),
    }


@pytest.mark.parametrize(("footage", "video"), [("a.mp4", "a"), ("b", "b")])
def test_frames(project, cli, footage, video):
    assert cli("extract", f"operations/{footage}", "-o", "store", "--size", 12, "--dataset", "toy")[0] == 0
    ours, theirs = (
        mosformer.open_frames(path)[:].astype(int) for path in ("store", released(f"frames/*/{video}.frames"))
    )
    assert ours.shape == theirs.shape
    assert abs(ours - theirs).max() <= 3  # ffmpeg's colour conversion rounds by processor


def test_batches(project, released_cutmix):
    (run,) = (each for each in Plan(load_settings(read_usual_file())).runs.values() if each.name == "M+")
    data = open_split(run.fold.folder, "train", run.fold.data.folder)
    task = new_task(build_model(run.training.model), data, run.training.settings)
    expected = load_file(EXPECTED / "batches.safetensors")
    for step in (0, 4, 5):
        batch = task.batch(step)
        assert torch.equal(torch.stack(batch.mixup_parts[0][1:]), expected[f"{step}/samples"])
        assert torch.equal(batch.flips, expected[f"{step}/flips"])
        assert batch.mixup_parts[0].share == pytest.approx(expected[f"{step}/share"].item())
        assert (batch.inputs - expected[f"{step}/clips"]).abs().mean() < 2e-3


@pytest.mark.parametrize("variant", ["baseline", "M", "frozen", "official"])
def test_predictions_of_a_released_model(project, variant):
    recognizer = mosformer.Recognizer(run_folder(variant) / "model.safetensors")
    frames = mosformer.open_frames(released("frames/*/d.frames"))[2:]  # its labels begin at second 2
    ours = np.stack([recognizer.step(frame).probabilities for frame in frames])
    assert ours == pytest.approx(probabilities(run_folder(variant) / "predictions.parquet", "d"), abs=1e-4)


def test_labels_features_training_and_predictions_from_the_released_frames(project, released_cutmix):
    theirs = Path(shutil.copytree("results/sample", "../released"))
    shutil.copytree(EXPECTED / "M+", theirs / run_folder("Mplus").relative_to("results/sample"), dirs_exist_ok=True)
    for part in ("labels", "features", "runs", "others"):
        shutil.rmtree(f"results/sample/{part}")
    run_pending_jobs()

    def pairs(pattern, count):
        paths = sorted(theirs.glob(pattern))
        assert len(paths) == count
        return [("results/sample" / path.relative_to(theirs), path) for path in paths]

    for ours, expected in pairs("labels/*/*.parquet", 5) + pairs("others/*/*/*.parquet", 1):
        pd.testing.assert_frame_equal(pd.read_parquet(ours), pd.read_parquet(expected))
    for ours, expected in pairs("labels/*/hashes.json", 1):
        assert json.loads(ours.read_text()) == json.loads(expected.read_text())
    for ours, expected in pairs("features/*/*.frames", 4):
        assert mosformer.open_frames(ours)[:] == pytest.approx(mosformer.open_frames(expected)[:], abs=1e-4)
    for ours, expected in pairs("runs/*/*/1/run.json", 5):
        losses, released_losses = (json.loads(path.read_text()).get("progress", {}) for path in (ours, expected))
        assert losses.get("losses") == pytest.approx(released_losses.get("losses"), abs=2e-3)
    for ours, expected in pairs("runs/*/*/1/predictions*.parquet", 6):
        assert probabilities(ours) == pytest.approx(probabilities(expected), abs=5e-3)


@pytest.mark.parametrize(("seed", "val", "test"), [(0, ["h"], ["e", "g"]), (1, ["a"], ["c", "g"])])
def test_random_splits(seed, val, test):
    drawn = RandomSplits(videos=list("abcdefgh"), val=0.15, seed=seed).draw(fold=0)
    assert (drawn["val"], drawn["test"]) == (val, test)
