"""A project folder of release fdc567f opens whole: its models give their stored answers, and its work stays done."""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import mosformer
from mosformer.config.settings import load_settings
from mosformer.formats.model_file import read_card
from mosformer.methods.models import build_model
from mosformer.plan.plan import Plan
from mosformer.stages.counterfactuals import plan_cases
from mosformer.stages.labels import LabelsStage
from mosformer.stages.predict import PredictStage
from tests.golden.support import EXPECTED, probabilities
from tests.jobs import UP_TO_MODELS, plan_here
from tests.support import same_weights

RESULTS = Path("results/laptop")
INPUTS = {"video": "operations/d.mp4", "features": "operations/d.npy"}
ONLINE_RUNS = ["video/E", "video/TeCNO", *(f"features/{name}" for name in ("E", "E_on_top", "HMM", "baseline", "own"))]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("release-2.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.syspath_prepend(tmp_path / "project")
    yield
    for module in ("own_method", "own_layers"):
        sys.modules.pop(module, None)


def seconds_of(dataset):
    if dataset == "features":
        return np.load(INPUTS[dataset])
    return mosformer.open_frames(next(RESULTS.glob("frames/*/d.frames")))[:]


def final(dataset):
    return RESULTS / f"final/{dataset}.safetensors"


@pytest.mark.parametrize("preset", ["demo", "sample", "paper", "laptop", "sample-laptop", "tools"])
def test_folder_names(preset):
    """The defaults of E and its kin may change, and their names with them. The test after next covers those."""
    released = json.loads((EXPECTED / "folders.json").read_text())[preset]
    plan = Plan(load_settings({"preset": preset, "use_variants": "all"}))
    names = {*plan.data, *plan.folds, *plan.tracks, *plan.features, *plan.runs, *plan_cases(plan)}
    assert [name for name in released if name not in names and "/E-" not in name and "/HMM-" not in name] == []


def test_nothing_is_stale_or_made_again():
    plan = plan_here(use_variants=["baseline", "TeCNO", "own"])
    assert len(plan.runs) == 4
    assert not plan.stale_runs
    assert [id for stage in UP_TO_MODELS if stage is not LabelsStage for id in stage(plan).pending] == []
    assert [id for id, each in PredictStage(plan).pending.items() if not each.true_history] == []


def test_the_imports_of_a_users_method_are_followed_from_the_first_run_on():
    plan = plan_here(use_variants="own")
    assert not plan.stale_runs
    plan.ledger.write()
    Path("own_layers.py").write_text("def flat(windows):\n    return -windows.flatten(1)\n")
    assert list(plan_here(use_variants="own").stale_runs.values()) == [["own_layers"]]


def test_a_users_method_is_judged_by_its_whole_file_as_it_was_recorded():
    (run,) = plan_here(use_variants="own").runs.values()
    with Path("own_method.py").open("a") as file:
        file.write("\n\nclass Second(Linear):\n    pass\n")
    assert plan_here(use_variants="own").stale_runs == {run.folder: ["own_method"]}
    with pytest.raises(mosformer.InputError, match="own_method changed since"):
        mosformer.load(run.folder.model)


@pytest.mark.parametrize("run", ["video/E", "features/E", "features/E-offline", "features/HMM"])
def test_the_settings_in_a_runs_record_lead_to_its_folder(run):
    (table,) = RESULTS.glob(f"runs/{run}-{'?' * 10}/1/predictions.parquet")
    recorded = json.loads(table.with_name("run.json").read_text())["training"]
    dataset, name = run.split("/")
    *_, planned = plan_here(use_datasets=dataset, use_variants=name).runs.values()
    model, training = type(planned.training.model.settings), type(planned.training.settings)
    variant = {
        "model": model.parse(recorded["model"]["settings"], run, stored=True).model_dump(),
        "training": training.parse(recorded["settings"], run, stored=True).model_dump(),
    }
    if encoder := variant["model"]["encoder"]:
        encoder["tuned_blocks"] = 0  # as the changelog says
    plan = plan_here(use_datasets=dataset, use_variants=name, variants={name: variant})
    assert [each.folder.path for each in plan.runs.values()] == [table.parent]


@pytest.mark.parametrize("run", ONLINE_RUNS)
def test_a_model_gives_its_stored_predictions(run):
    (table,) = RESULTS.glob(f"runs/{run}-{'?' * 10}/1/predictions.parquet")
    recognizer = mosformer.Recognizer(table.with_name("model.safetensors"))
    ours = np.stack([recognizer.step(second).probabilities for second in seconds_of(run.partition("/")[0])])
    assert ours == pytest.approx(probabilities(table, "d"), abs=1e-4)


def test_a_model_of_e_still_serves_as_initial_weights():
    stored = mosformer.load(file := min(RESULTS.glob(f"runs/features/E-{'?' * 10}/1/model.safetensors")))
    (new := build_model(stored.description)).load_initial_weights(file)
    assert same_weights(new, stored)


@pytest.mark.parametrize("dataset", INPUTS)
def test_a_final_model_goes_on_from_a_recognisers_state(dataset):
    recognizer = mosformer.Recognizer(final(dataset))
    recognizer.restore(f"{dataset}.state")
    ours = np.stack([recognizer.step(second).probabilities for second in seconds_of(dataset)[11:]])
    assert ours == pytest.approx(np.array(json.loads((EXPECTED / "live.json").read_text())[dataset]), abs=1e-4)
    assert read_card(final(dataset)).operations == 6


@pytest.mark.parametrize("dataset", INPUTS)
def test_a_final_models_offline_form_gives_its_stored_answers(cli, dataset):
    assert cli("predict", final(dataset), INPUTS[dataset], "--offline", "-o", "new.parquet")[0] == 0
    ours, theirs = pd.read_parquet("new.parquet"), pd.read_parquet(EXPECTED / f"{dataset}-offline.parquet")
    assert ours.phase.tolist() == theirs.phase.tolist()
    assert ours.confidence.to_numpy() == pytest.approx(theirs.confidence.to_numpy(), abs=1e-2)


def test_a_study_keeps_its_ids_and_its_correction(cli):
    status, output, _ = cli("predict", final("video"), "cohort", "--study-ids", "key.csv", "-o", "study/all.xlsx")
    assert status == 0
    assert "1 predicted, 1 reviewed, 0 failed" in output
    assert pd.read_csv("key.csv", index_col="name").study_id.to_dict() == {"first": "S1", "second": "S2"}
    cells = {cell for sheet in openpyxl.load_workbook("study/all.xlsx") for row in sheet.values for cell in row}
    assert {"S1", "S2"} <= cells
