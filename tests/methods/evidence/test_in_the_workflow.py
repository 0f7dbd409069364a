"""Which videos E learns from, when its rows run, and how the offline one is marked."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml

import mosformer
from mosformer.config.settings import load_settings
from mosformer.plan.plan import Plan
from mosformer.report.wording import marked_title, row_notes
from mosformer.stages.pilot import PilotStage, time_training
from mosformer.stages.predict import PredictStage
from mosformer.stages.train import TrainStage, open_data
from tests import easy_dataset as easy
from tests.jobs import plan_here, run_pending_jobs
from tests.methods.support import SMALL
from tests.support import EVIDENCE, same_weights
from tests.training.support import run_on_two_ranks


def plan_of(**settings):
    return Plan(load_settings({"preset": "paper", **settings}))


def rows(plan):
    return {panel.dataset: [row.variant for row in panel.rows] for panel in plan.comparison().panels}


ON_BASELINE = {name: {"on_top_of": "baseline"} for name in EVIDENCE}


def names(plan):
    return Counter(run.name for run in plan.runs.values())


def test_on_cholec80_the_rows_share_an_encoder_and_three_copies_of_it(caplog):
    plan = plan_of(use_datasets="cholec80", use_variants=EVIDENCE)
    assert names(plan) == {"tuned_encoder": 1, "tuned_encoder in part": 3, "HMM": 1, "E": 1, "E-offline": 1}
    assert (plan.features, caplog.messages) == ({}, [])


def test_another_variant_is_only_copied_if_that_is_asked_for():
    settings = {"use_datasets": "cholec80", "use_variants": ["baseline", *EVIDENCE], "variants": ON_BASELINE}
    plain, plan = plan_of(**settings), plan_of(**settings, cross_fit=5)
    assert (len(plain.runs), len(plan.runs)) == (1 + 3, 1 + 5 + 3)
    assert run_named(plain, "baseline").id in plan.runs


@pytest.mark.parametrize("cross_fit", [None, 3])
def test_enough_validation_videos_serve_where_the_training_videos_are_too_few_to_cross_fit(cross_fit):
    """Without copies, a run has one folder whatever `cross_fit` says, so it must also learn from the same."""
    splits = {"train": "video01..video06", "val": "video07..video14", "test": "video15"}
    settings = {"use_datasets": "cholec80", "use_variants": "E", "datasets": {"cholec80": {"splits": splits}}}
    run = run_named(plan_of(**settings, cross_fit=cross_fit), "E")
    assert list(run.teachers) == [run.earlier]


def test_with_few_videos_each_fold_and_seed_tunes_once_on_tokens_that_all_share():
    plan = plan_of(preset="sample-laptop", use_variants=EVIDENCE)
    assert names(plan) == dict.fromkeys(["tuned_encoder", *EVIDENCE], 5 * 3)
    assert len(plan.features) == 1


def test_the_laptop_preset_runs_e_unasked_and_leaves_the_other_rows_on_the_frozen_encoder():
    plan = plan_of(preset="sample-laptop", seeds=[0])
    assert rows(plan) == {"cholec80": ["baseline", "M", "M*", "M+", "E", "E-offline"]}
    assert [run.name for run in plan.runs.values() if run.earlier] == ["E"] * 5 + ["E-offline"] * 5


@pytest.mark.parametrize("model", [{"encoder": {"tuned_blocks": 0}}, {"evidence": "classifier"}])
def test_e_can_read_the_frozen_features_that_the_other_rows_have(model):
    plan = plan_of(preset="sample-laptop", use_variants=["baseline", "E"], variants={"E": {"model": model}})
    assert (names(plan).keys(), len(plan.features)) == ({"baseline", "E"}, 1)


def test_the_demo_has_the_rows_on_each_synthetic_dataset():
    assert all(found[-3:] == EVIDENCE for found in rows(plan_of(preset="demo")).values())


def test_settings_for_a_row_that_was_added_are_laid_over_ours():
    plan = plan_of(preset="laptop", add_variants="E", variants={"E": {"training": {"epochs": 10}}})
    training = run_named(plan, "E").training
    assert (training.model.method, training.settings.epochs) == ("evidence", 10)


def test_the_encoders_pilot_counts_the_inference_that_the_rows_on_top_make():
    plan = plan_of(use_datasets="cholec80", use_variants=["HMM", "E"])
    assert PilotStage(plan).job(run_named(plan, "tuned_encoder")).passes_for_others == {"train": 2}


def test_an_offline_row_comes_last_and_is_marked_under_any_name():
    variants = {"ahead": {"method": "evidence_offline"}, "later": {}}
    plan = plan_of(use_datasets="autolaparo", use_variants=["ahead", "later"], variants=variants)
    online, offline = plan.comparison().panels[0].rows
    assert (marked_title(online, ()), marked_title(offline, ())) == ("later", "ahead (offline)")
    assert [any("Offline" in note for note in row_notes(row, ())) for row in (online, offline)] == [False, True]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variants": {"x": {"on_top_of": "M"}}}, r"x\.on_top_of: the method mosformer cannot read another"),
        ({"variants": {"x": {"method": "evidence", "on_top_of": "basline"}}}, "did you mean 'baseline'"),
        ({"variants": {"x": {"method": "evidence", "on_top_of": "M*"}}}, "is not a trained variant"),
        ({"variants": {"x": {"method": "evidence", "on_top_of": "x"}}}, "is itself a model of evidence"),
        ({"add_variants": "E-ofline"}, "did you mean 'E-offline'"),
        ({"preset": "demo", "variants": {"HMM": {"model": {"evidence": "classifier"}}}}, "it is on top of baseline"),
        ({"variants": {"x": {"method": "tuned_encoder"}}}, "model.encoder: this method needs one"),
        ({"cross_fit": 1}, "cross_fit"),
        ({"cross_fit": {"cholec": 2}}, "did you mean 'cholec80'"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(mosformer.InputError, match=message):
        plan_of(**settings)


@pytest.fixture
def on_top(tmp_path, monkeypatch):
    """E and E-offline, on top of a TCN on features."""
    monkeypatch.chdir(tmp_path)
    variants = {"base": {"method": "tecno", **SMALL["tecno"]}} | {
        method: {"method": method, "on_top_of": "base", **SMALL[method]} for method in ("evidence", "evidence_offline")
    }
    easy.write_easy_dataset(tmp_path, True, use_variants=list(variants), variants=variants, cross_fit=2)


def run_named(plan, name):
    return next(run for run in plan.runs.values() if run.name == name)


def videos_of(run, plan):
    return [video.name for video in open_data(TrainStage(plan).job(run))[0].videos]


@pytest.mark.usefixtures("on_top")
def test_each_videos_evidence_is_from_a_copy_that_has_not_seen_it():
    plan = run_pending_jobs(use_variants="evidence")
    run = run_named(plan, "evidence")
    assert [videos_of(copy, plan) for copy in run.cross_fitted] == [["b", "d"], ["a", "c"]]
    data, _ = open_data(TrainStage(plan).job(run))
    assert [video.name for video in data.videos] == ["a", "c", "b", "d"]
    for index, (video, labels) in enumerate(zip(data.videos, data.labels, strict=True)):
        recognizer = mosformer.Recognizer(run.cross_fitted[index // 2].folder.model)
        for second, evidence in zip(easy.features(video.name), video.whole(), strict=True):
            assert recognizer.step(second).probabilities == pytest.approx(evidence, abs=1e-5)
        assert labels.tolist() == easy.course(video.name).tolist()
    assert same_weights(mosformer.load(run.folder.model).encoder, mosformer.load(run.earlier.folder.model))


@pytest.mark.usefixtures("on_top")
def test_without_cross_fitting_it_learns_from_the_validation_videos_and_follows_their_labels(tmp_path):
    splits = {"train": ["a", "b", "c"], "val": ["d", "e"]}
    settings = {"use_variants": "evidence", "cross_fit": None, "datasets": {"easy": {"splits": splits}}}
    plan = run_pending_jobs(**settings)
    run = run_named(plan, "evidence")
    assert (len(plan.runs), videos_of(run, plan)) == (2, ["d", "e"])
    easy.write_labels(tmp_path, "e", easy.course("e")[::-1])
    run_pending_jobs(**settings, stale="accept")
    assert "val labels" in " ".join(plan_here(**settings).stale_runs[run.folder])


VALIDATED = {"train": ["a", "b", "c"], "val": ["d", "e"]}


@pytest.mark.usefixtures("on_top")
def test_a_phase_that_the_validation_videos_lack_is_still_learnt(tmp_path, caplog):
    for video in VALIDATED["val"]:
        is_kept = easy.course(video) != 2
        np.save(f"source/{video}.npy", easy.features(video)[is_kept])
        easy.write_labels(tmp_path, video, easy.course(video)[is_kept])
    plan = run_pending_jobs(use_variants="evidence", cross_fit=None, datasets={"easy": {"splits": VALIDATED}})
    table = pd.read_parquet(run_named(plan, "evidence").folder.predictions()).query("video == 'f'")
    assert (table.phase == easy.course("f")).mean() > 0.9
    assert "no held-out video has Closure" in caplog.text


@pytest.mark.usefixtures("on_top")
def test_the_validation_videos_that_it_learns_from_are_no_test_videos_elsewhere(tmp_path):
    dataset = yaml.safe_load((tmp_path / "config.yaml").read_text())["datasets"]["easy"]
    settings = {
        "use_datasets": "other",
        "cross_fit": None,
        "datasets": {"easy": {"splits": VALIDATED}, "other": {**dataset, "splits": {"train": "f", "test": "e"}}},
    }
    plan_here(**settings, use_variants="base", variants={"base": {"trained_on": "easy"}})
    with pytest.raises(mosformer.InputError, match="some test videos are training videos of easy"):
        plan_here(**settings, use_variants="evidence", variants={"evidence": {"trained_on": "easy"}})


@pytest.mark.usefixtures("on_top")
def test_an_offline_model_says_so_in_every_output_and_is_refused_live(tmp_path, cli):
    run = run_named(run_pending_jobs(use_variants="evidence_offline"), "evidence_offline")
    command = "predict", run.folder.model, "source/f.npy"
    for suffix in (".json", ".vtt", ".svg"):
        assert cli(*command, "-o", f"out{suffix}")[0] == 0
        assert "offline" in (tmp_path / f"out{suffix}").read_text().lower()
    cli(*command, "-o", "out.parquet")
    for table in ("out.parquet", run.folder.predictions()):
        assert json.loads(pq.read_schema(table).metadata[b"mosformer"])["offline"] is True
    assert pd.read_parquet("out.parquet").phase.tolist() == easy.course("f").tolist()
    status, output, error = cli(*command, "--live")
    assert (status != 0, output) == (True, "")
    assert f"{run.folder.model}: this model is offline" in error


@pytest.mark.usefixtures("on_top")
def test_its_pilot_waits_for_no_training(tmp_path, monkeypatch):
    for stage in (TrainStage, PredictStage):
        monkeypatch.setattr(stage, "work", lambda *_: None)
    plan = run_pending_jobs()
    time_training(PilotStage(plan).job(run_named(plan, "evidence")), tmp_path / "pilot.json")
    assert json.loads((tmp_path / "pilot.json").read_text())["hours"] > 0
    assert not any(run.folder.holds_work() for run in plan.runs.values())


def test_two_ranks_train_the_same_filter_as_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    easy.write_easy_dataset(tmp_path, True, use_variants="it", variants={"it": {"method": "hmm", **SMALL["hmm"]}})
    plan = run_pending_jobs()
    (run,) = plan.runs.values()
    shared, alone = (
        mosformer.load(each.model) for each in (run_on_two_ranks(TrainStage(plan).job(run), tmp_path / "1"), run.folder)
    )
    for name, tensor in alone.state_dict().items():
        assert shared.state_dict()[name].numpy() == pytest.approx(tensor.numpy(), abs=1e-3)
