import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mosformer
from mosformer.config.settings import load_settings
from mosformer.datasets.source_files import SourceFile, recording_id
from mosformer.formats.model_file import ModelCard, read_card
from mosformer.methods.models import build_model, save_final
from mosformer.plan.plan import Plan
from mosformer.plan.start import plan_workflow, require_final_models
from mosformer.report.wording import judge_durations
from mosformer.stages.final import FinalStage, final
from tests import easy_dataset as easy
from tests.jobs import plan_here, run_pending_jobs
from tests.methods.support import SMALL
from tests.support import same_weights


def chosen(**settings):
    plan = Plan(load_settings({"use_datasets": "autolaparo", **settings}), with_final=True)
    return [run.name for run in plan.finals["autolaparo"].runs]


def test_the_default_follows_from_the_enabled_rows():
    assert chosen(preset="paper") == ["M"]
    assert chosen(preset="laptop") == ["E", "E-offline"]
    assert chosen(preset="paper", add_variants="E") == ["E", "E-offline"]
    assert chosen(preset="laptop", use_variants=["M*", "TeCNO"]) == ["TeCNO"]
    assert chosen(preset="laptop", add_variants="E", final={"variant": "HMM"}) == ["HMM"]
    with pytest.raises(mosformer.InputError, match=r"final\.variant: E is not trained on autolaparo, whose rows are M"):
        chosen(preset="laptop", use_variants="M", final={"variant": "E"})


def test_planning_it_moves_no_run_and_changes_no_table():
    settings = load_settings({"preset": "paper", "use_datasets": "bernbypass70", "add_variants": "E"})
    plain, with_final = Plan(settings), Plan(settings, with_final=True)
    assert with_final.comparison() == plain.comparison()
    added = [run.name for id, run in with_final.runs.items() if id not in plain.runs]
    assert sorted(added) == ["E", "E-offline", "E-offline", "tuned_encoder", *["tuned_encoder in part"] * 3]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variants = {"E": SMALL["evidence"], "E-offline": SMALL["evidence_offline"]}
    easy.write_easy_dataset(tmp_path, True, use_variants="E", variants=variants)


def make_final(**settings):
    plan = run_pending_jobs(with_final=True, **settings)
    final(FinalStage(plan).job(plan.finals["easy"]), Path("final.safetensors"), Path("final.md"))
    return plan.finals["easy"]


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("on_top", [False, True])
def test_the_file_holds_both_forms_trained_on_all_videos_and_a_card_of_held_out_scores(on_top):
    variants = {"base": {"method": "tecno", **SMALL["tecno"]}} | {
        name: {"on_top_of": "base"} for name in ("E", "E-offline")
    }
    splits = {"train": ["a", "b", "c"], "val": ["d", "e"]}
    planned = make_final(**({"variants": variants, "datasets": {"easy": {"splits": splits}}} if on_top else {}))
    for run, offline in zip(planned.runs, (False, True), strict=True):
        assert same_weights(mosformer.load("final.safetensors", offline=offline), mosformer.load(run.folder.model))
    assert sorted(pd.read_parquet(planned.runs[0].fold.folder / "train.parquet").video.unique()) == list("abcdef")
    assert mosformer.Recognizer("final.safetensors").step(easy.features("f")[0]).second == 0

    card, (row, _) = read_card(Path("final.safetensors")), planned.held_out.rows
    tested = pd.concat(pd.read_parquet(row.predictions(run)) for run in row.runs)
    pairs = [(own.phase.to_numpy(), easy.course(video)) for video, own in tested.groupby("video", observed=True)]
    assert (card.operations, card.held_out.operations, len(pairs)) == (6, 6, 6)
    assert card.held_out.accuracy == pytest.approx(
        np.mean([100 * (ours == truth).mean() for ours, truth in pairs]), abs=1
    )
    biases = [(ours == 0).sum() - (truth == 0).sum() for ours, truth in pairs]
    assert card.held_out.durations["Access"].bias == pytest.approx(np.mean(biases))
    assert "Its durations can be used as they are" in Path("final.md").read_text()
    assert f"{card.held_out.accuracy:.1f}%" in Path("final.md").read_text()


@pytest.mark.parametrize(("videos", "tested"), [(3, [1, 1, 1]), (5, [1] * 5), (12, [3, 3, 2, 2, 2]), (20, [5])])
def test_with_few_operations_the_card_tests_each_in_turn(videos, tested):
    dataset = {"random_splits": {"videos": f"video01..video{videos:02}"}}
    settings = load_settings({"preset": "laptop", "use_datasets": "cholec80", "datasets": {"cholec80": dataset}})
    plan = Plan(settings, with_final=True)
    folds = [plan.folds[Path(folder).name] for folder in plan.finals["cholec80"].held_out.labels.values()]
    assert [len(fold.dataset.splits.test) for fold in folds] == tested
    assert len({video for fold in folds for video in fold.dataset.splits.test}) == sum(tested)
    assert plan.comparison() == Plan(settings).comparison()


@pytest.mark.parametrize("fold", [0, 4])
def test_so_it_does_if_only_one_of_several_folds_is_run(fold):
    dataset = {"folds": fold, "steps": {"names": ["in", "out"], "labels": {"file": "{video}-steps.txt"}}}
    chosen = {"use_variants": "MTMS-TCN", "datasets": {"cholec80": dataset}}
    plan = Plan(load_settings({"preset": "sample-laptop", **chosen}), with_final=True)
    folds = [plan.folds[Path(folder).name] for folder in plan.finals["cholec80"].held_out.labels.values()]
    assert sorted(fold.dataset.splits.test for fold in folds) == [[f"video0{number}"] for number in range(1, 6)]
    assert {tracks.fold for tracks in plan.tracks.values()} >= set(folds)


def test_the_file_names_no_path_of_the_weights_that_a_tuning_started_from(tmp_path):
    tuning = {"initial_weights": "Novak/tuned.safetensors"}
    encoder = {"name": "test_vit", "weights": "Novak/vit.safetensors", "tuned_blocks": 2, "tuning": tuning}
    variants = {"TeCNO": {"model": {"encoder": encoder, "size": easy.SIDE}}}
    settings = load_settings({"preset": "sample-laptop", "use_variants": "TeCNO", "variants": variants})
    (run,) = Plan(settings, with_final=True).finals["cholec80"].runs
    scores = {"title": "", "notes": [], "operations": 0, "runs": 1, "accuracy": 0, "jaccard": 0}
    held_out = {**scores, "durations": {}, "starts": {}}
    card = ModelCard(dataset="", operations=5, reviewed=0, phases={}, licences={}, held_out=held_out)
    save_final(build_model(run.training.model), None, card, tmp_path / "final")
    assert b"Novak" not in (tmp_path / "final").read_bytes()
    assert mosformer.load(tmp_path / "final").description.earlier.method == "tuned_encoder"


@pytest.mark.parametrize(
    ("operations", "errors", "verdict"),
    [
        (5, (99, 30), "can be used as they are"),
        (5, (101, 30), "only after review. On 5 held-out operations, the mean error of long was over"),
        (5, (99, 31), "the mean error of short was over"),
        (4, (0, 0), "only after review: 4 held-out operations cannot show"),
    ],
)
def test_the_verdict_follows_the_held_out_errors(operations, errors, verdict):
    phases = {
        name: {"operations": 2, "seconds": total, "followed_by": []} for name, total in [("long", 2000), ("short", 80)]
    }
    found = [{"operations": operations, "error": error, "bias": 0, "limits": None} for error in errors]
    scores = {"title": "E", "notes": [], "operations": operations, "runs": 1, "accuracy": 90, "jaccard": 80}
    held_out = {**scores, "durations": dict(zip(phases, found, strict=True)), "starts": {}}
    card = ModelCard(dataset="", operations=2, reviewed=0, phases=phases, licences={}, held_out=held_out)
    assert verdict in judge_durations(card, card.held_out)
    assert "never seen" not in judge_durations(card, card.held_out)
    phases["rare"] = {"operations": 0, "seconds": 0, "followed_by": []}
    card = ModelCard(dataset="", operations=2, reviewed=0, phases=phases, licences={}, held_out=held_out)
    assert ("except in operations with rare" in judge_durations(card, card.held_out)) == ("as they are" in verdict)


@pytest.mark.usefixtures("project")
def test_what_stands_in_its_way_stops_no_other_target(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))  # into which a plan is handed down
    make_final()
    easy.write_labels(Path(), "f", easy.course("f")[::-1])  # a test video, which only the final model has learnt from
    plan = plan_workflow({})
    with pytest.raises(mosformer.InputError, match="stale, as the train labels changed"):
        require_final_models(plan)
    plan = plan_workflow({"final": {"variant": "HMM"}})
    with pytest.raises(mosformer.InputError, match="HMM is not trained on easy"):
        require_final_models(plan)


def add_correction(recording, name="S1"):
    segments = [{"start": 0, "end": len(np.load(recording)), "phase_name": "Closure"}]
    content = {"video": name, "recording": recording_id(SourceFile(Path(recording))), "saved": "2026-01-01T00:00:00Z"}
    Path(f"corrections/{name}.corrected.json").write_text(
        json.dumps({"format": "correction", "version": 1, **content, "segments": segments})
    )


@pytest.mark.usefixtures("project")
def test_a_correction_joins_the_training_videos_unless_it_is_of_a_labelled_one(caplog):
    for folder in ("cohort", "corrections"):
        Path(folder).mkdir()
    np.save("cohort/new.npy", easy.features("g"))
    shutil.copy("source/f.npy", "cohort/copy of a test video.npy")
    add_correction("cohort/new.npy")
    add_correction("cohort/copy of a test video.npy", "S2")
    settings = {"datasets": {"easy": {"corrections": {"folder": "corrections", "recordings": "cohort"}}}}
    (fold,) = run_pending_jobs(**settings).folds.values()
    assert (fold.labels.splits.train, fold.labels.splits.test) == ([*"abcd", "S1"], ["f"])
    assert set(pd.read_parquet(fold.folder / "train.parquet").query("video == 'S1'").phase) == {2}
    assert "S2.corrected.json: is left out, since its recording is f" in caplog.text

    path = Path("corrections/S1.corrected.json")
    theirs = Path(shutil.copy(path, "corrections/second opinion.json"))
    path.write_text(path.read_text().replace("Closure", "Access"))
    with pytest.raises(mosformer.InputError, match="correct the same recording in different ways"):
        plan_here(**settings)
    theirs.unlink()
    assert plan_here(**settings).stale_runs
    Path("cohort/new.npy").unlink()
    with pytest.raises(mosformer.InputError, match="the recording that it corrects is not in cohort"):
        plan_here(**settings)
