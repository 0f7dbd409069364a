"""Finished work is safe, and stale work is never passed off as current."""

import shutil

import pandas as pd
import torch

import mosformer
from mosformer.config.section import merge
from tests.workflow.conftest import SETTINGS
from tests.workflow.support import configure, jobs, snakemake

COSTLY = {"synthesise", "extract", "read_labels", "align", "encode", "train", "predict", "counterfactuals"}


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def test_edited_code_timestamps_and_flags_repeat_nothing_costly(moved):
    edit(moved / "mosformer/methods/mosformer/network.py", "clips should be", "clips must be")
    edit(moved / "mosformer/datasets/video/decoding.py", "which is the limit", "the limit")
    edit(moved / "rules/train.smk", " --job-log", "  --job-log")
    (moved / "mosformer/methods/mosformer/new.py").write_text("SOMETHING = 1")
    for path in sorted(moved.rglob("*"), reverse=True):
        path.touch()
    assert COSTLY.isdisjoint(jobs(moved, "--forceall", checkout=moved))


def test_without_snakemakes_records_a_changed_setting_still_makes_the_reports_again(moved):
    shutil.rmtree(moved / ".snakemake")
    assert not jobs(moved, checkout=moved)
    planned = jobs(moved, "--config", "bootstrap={seed: 1}", checkout=moved)
    assert {"metrics", "table", "page", "publish_table"} <= planned.keys()
    assert COSTLY.isdisjoint(planned)


def test_deleted_stores_stay_deleted_until_a_job_needs_them(moved):
    for folder in ("frames", "features", "synthetic"):
        shutil.rmtree(moved / "results/demo" / folder)
    assert COSTLY.isdisjoint(jobs(moved, "--forceall", checkout=moved))
    planned = jobs(moved, "--config", "seeds=1", "use_variants=M", checkout=moved)
    assert (planned["synthesise"], planned["extract"], planned["train"]) == (1, 4, 1)


def test_a_changed_look_runs_no_model(moved):
    edit(moved / "mosformer/report/style.py", "dpi=200", "dpi=150")
    latex = {"layout": "ieee", "bare": True, "rows": {"all": ["M"]}, "cite": {"M": "ding"}}
    looks = {"figure2": {"seed": 5}, "latex": latex, "gains": {"reference": "TeCNO"}}
    configure(moved, **merge(SETTINGS, {"variants": {"M": {"title": "Ours", "description": "Mine."}}, **looks}))
    planned = jobs(moved, checkout=moved)
    assert {"figure", "table", "page"} <= planned.keys()
    assert "measure_costs" not in planned
    assert COSTLY.isdisjoint(planned)


def test_a_raised_results_version_is_said_and_can_be_accepted_or_retrained(moved, finished):
    edit(moved / "mosformer/methods/tecno/__init__.py", '    reads = "pixels"', '    reads, version = "pixels", 2')
    refusal = snakemake(moved, succeeds=False, checkout=moved)
    assert "/TeCNO-" in refusal, "the stage that reads its features is stale with it"
    assert "stale, as the results of tecno_trunk changed" in refusal

    def notes(*settings):
        snakemake(moved, "results/table1.tex", *settings, checkout=moved)
        return pd.read_csv(moved / "results/table1.csv", index_col="Method").Notes.fillna("")

    assert notes("--config", "stale=accept").str.contains("Stale").to_dict() == {
        "Surgformer": False,
        "MoSFormer": False,
        "MoSFormer*": False,
        "TeCNO": True,
    }
    (run,) = finished.panel.row("TeCNO").runs
    old = {stage: (moved / stage.model).read_bytes() for stage in run.stages}
    assert not notes("--config", "stale=retrain").str.contains("Stale").any()
    retrained = sorted(path.parent.parent.name.split("-")[0] for path in moved.glob("results/demo/runs/*/*/2/model.*"))
    assert retrained == ["TeCNO", "tecno_trunk"]
    assert {stage: (moved / stage.model).read_bytes() for stage in run.stages} == old
    assert "/2" in pd.read_parquet(moved / "results/metrics.parquet").query("variant == 'TeCNO'").run.iloc[0]
    assert "Nothing to be done" in snakemake(moved, "results/table1.tex", checkout=moved)


def test_a_raised_version_of_the_frames_extracts_again_unless_it_is_accepted(moved):
    edit(moved / "mosformer/versions.py", "FRAMES_VERSION = 1", "FRAMES_VERSION = 2")
    assert "stale, as the results of frames changed" in snakemake(moved, succeeds=False, checkout=moved)
    assert jobs(moved, "--config", "stale=retrain", checkout=moved)["extract"] == 4
    assert COSTLY.isdisjoint(jobs(moved, "--config", "stale=accept", checkout=moved))


def test_a_deleted_run_is_trained_again(moved, finished):
    shutil.rmtree(moved / finished.panel.row("M").runs[0].folder)
    assert jobs(moved, "results/table1.tex", checkout=moved)["train"] == 1


def test_a_deleted_first_stage_is_trained_again_and_its_second_stays_if_it_comes_out_the_same(moved, finished):
    first, last = finished.panel.row("TeCNO").runs[0].stages
    shutil.rmtree(moved / first.path)
    assert snakemake(moved, "results/table1.tex", checkout=moved).count("rule train:") == 1
    assert (moved / first.model).exists()
    assert not (moved / last.path.with_name("2")).exists()


def test_a_changed_setting_keeps_the_old_run(moved):
    assert jobs(moved, "--config", "seeds=1", checkout=moved)["train"] == 4
    assert COSTLY.isdisjoint(jobs(moved, "--config", "seeds=0", checkout=moved))


def test_a_checkpoint_and_other_peoples_files_become_rows(moved, finished):
    baseline = finished.panel.row("baseline")
    weights = mosformer.load(moved / baseline.runs[0].folder / "model.safetensors").state_dict()
    torch.save(
        {"model": {name.removeprefix("backbone."): tensor for name, tensor in weights.items()}}, moved / "best.pth"
    )
    (moved / "theirs").mkdir()
    for video, rows in pd.read_parquet(moved / baseline.predictions(baseline.runs[0])).groupby("video"):
        rows[["second", "phase"]].to_csv(moved / "theirs" / f"{video}.csv", index=False)
    additions = {
        "variants": {"official": {"checkpoint": "best.pth"}},
        "other_methods": {"Theirs": {"dataset": "bernbypass70", "predictions": "theirs"}},
    }
    configure(moved, **merge(SETTINGS, additions))
    assert "rule train" not in snakemake(moved, "results/table1.tex", "reports/index.html", checkout=moved)
    accuracies = pd.read_csv(moved / "results/table1.csv", index_col="Method")[["Accuracy", "Precision"]]
    assert accuracies.loc["official"].equals(accuracies.loc["Surgformer"])
    assert accuracies.loc["Theirs"].equals(accuracies.loc["Surgformer"])
