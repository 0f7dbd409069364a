"""What the workflow does with the rivals' stages, and what its tables say of them."""

import json

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file

import mosformer
from mosformer.config.section import merge
from mosformer.config.settings import load_settings
from mosformer.plan.plan import Plan
from mosformer.report.wording import row_notes
from mosformer.stages.encode import EncodeStage
from mosformer.stages.pilot import PilotStage, seconds_a_step, time_training
from mosformer.stages.predict import PredictStage
from mosformer.stages.train import TrainStage
from tests import easy_dataset as easy
from tests.jobs import plan_here, run_pending_jobs
from tests.methods.support import SMALL
from tests.support import RIVALS
from tests.training.support import run_on_two_ranks


def notes(**settings):
    (panel,) = Plan(load_settings({"use_variants": RIVALS, **settings})).comparison().panels
    return {row.variant: " ".join(row_notes(row, stale=())) for row in panel.rows}


@pytest.mark.parametrize("preset", ["paper", "laptop", "tools"])
def test_reconstructions_and_stages_that_are_left_out_or_shared_are_marked(preset):
    found = notes(preset=preset, use_datasets="cholec80")

    def marked(words):
        return [name for name, text in found.items() if words in text]

    assert marked("A reconstruction") == ["LoViT", "SKiT"]
    assert marked("phase-only form") == ["MTMS-TCN"]
    assert marked("is left out") == ([] if preset == "paper" else RIVALS)
    assert marked("TeSTra, LoViT and SKiT share") == (["TeSTra", "LoViT", "SKiT"] if preset == "paper" else [])
    assert marked("a frozen vit_small") == (RIVALS if preset == "laptop" else [])


def test_a_published_form_is_named_and_any_other_change_is_a_departure():
    changes = {
        "TeCNO": ("tecno", {"size": 64}),
        "MTMS-TCN": ("mtms_tcn", {"stacks": 1}),
        "TMRNet": ("tmrnet", {"slots": 9}),
    }
    variants = {name: {"method": method, "model": model} for name, (method, model) in changes.items()}
    found = notes(preset="paper", use_datasets="cholec80", variants=variants)
    assert [name for name, text in found.items() if "Not the paper's method" in text] == ["TeCNO", "TMRNet"]
    assert "its form with stacks: 1" in found["MTMS-TCN"]


def test_only_mtms_tcn_is_given_bernbypass70s_steps():
    plan = Plan(load_settings({"preset": "paper", "use_datasets": "bernbypass70", "use_variants": RIVALS}))
    with_steps = {run.name: len(run.training.model.steps) for run in plan.runs.values() if run.training.model.steps}
    assert with_steps == {"mtms_tcn_trunk": 46, "MTMS-TCN": 46}
    assert "step labels" in notes(preset="paper", use_datasets="bernbypass70")["MTMS-TCN"]


def set_up(folder, methods, of_features, **training):
    variants = {method: merge({"method": method, **SMALL[method]}, {"training": training}) for method in methods}
    easy.write_easy_dataset(folder, of_features, use_variants=methods, variants=variants)


def test_every_stage_has_a_pilot_that_waits_for_no_training(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mosformer.stages.pilot._TIMED_STEPS", 1)
    set_up(tmp_path, ["mtms_tcn", "trans_svnet", "tmrnet", "testra", "lovit", "skit"], of_features=False)
    with monkeypatch.context() as untrained:
        for stage in (TrainStage, EncodeStage, PredictStage):
            untrained.setattr(stage, "work", lambda *_: None)
        plan = run_pending_jobs()
    pilots = {run.name: PilotStage(plan).job(run) for run in plan.runs.values()}
    on_noise = {name for name, job in pilots.items() if job.on_noise}
    assert on_noise == {"mtms_tcn", "trans_svnet_tcn", "trans_svnet", "testra", "lovit", "skit"}

    def an_hour_a_step(trainer):
        seconds_a_step(trainer)
        return 3600

    monkeypatch.setattr("mosformer.stages.pilot.seconds_a_step", an_hour_a_step)
    monkeypatch.setattr("mosformer.stages.pilot.seconds_a_frame", lambda task: 0)
    steps = {}
    for name, job in pilots.items():
        time_training(job, tmp_path / f"{name}.json")
        steps[name] = json.loads((tmp_path / f"{name}.json").read_text())["hours"]
    assert (steps["mtms_tcn"], steps["trans_svnet"]) == (8 * 4 * 4, 8 * 4)  # epochs × videos × copies
    assert not any(run.folder.holds_work() for run in plan_here().runs.values())


@pytest.mark.parametrize("method", ["tmrnet", "skit"])
def test_two_ranks_take_the_same_steps_as_one(tmp_path, monkeypatch, method):
    """TMRNet holds a frozen stage, and SKiT's loss is a mean over rows, of which the ranks have unequal numbers."""
    monkeypatch.chdir(tmp_path)
    set_up(tmp_path, [method], of_features=True, epochs=1)
    plan = run_pending_jobs(variants={method: {"model": {"dropout": 0} if method == "skit" else {}}})
    *_, run = plan.runs.values()
    shared = run_on_two_ranks(TrainStage(plan).job(run), tmp_path / "1")
    losses = [folder.read_record()["progress"]["losses"] for folder in (shared, run.folder)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3 if method == "skit" else 0.2)  # each rank has its own dropout
    assert mosformer.load(shared.model).description == mosformer.load(run.folder.model).description


def test_an_accepted_run_that_holds_a_stage_predicts_with_that_stages_encoder(tmp_path, monkeypatch):
    def write_encoder(seed):
        torch.manual_seed(seed)
        save_file(timm.create_model("test_vit", img_size=easy.SIDE).state_dict(), "encoder.safetensors")

    def predict(**settings):
        *_, run = run_pending_jobs(variants={"trans_svnet": {"model": encoder}}, **settings).runs.values()
        found = np.stack(pd.read_parquet(run.folder.predictions()).probabilities)
        run.folder.predictions().unlink()
        return found

    monkeypatch.chdir(tmp_path)
    set_up(tmp_path, ["trans_svnet"], of_features=False, epochs=1)
    encoder = {"encoder": {"name": "test_vit", "weights": "encoder.safetensors", "mean": [0.5] * 3, "std": [0.5] * 3}}
    write_encoder(seed=0)
    before = predict()
    write_encoder(seed=1)
    assert predict(stale="accept") == pytest.approx(before, abs=1e-4)
