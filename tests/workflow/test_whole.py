import json
import shutil

import pandas as pd
import pytest

import mosformer
from mosformer.runs.folder import RunFolder
from tests.support import same_weights
from tests.workflow.support import configure, jobs, mosformer_run, snakemake


def run_of(finished, variant):
    return RunFolder(finished.folder / finished.panel.row(variant).runs[0].folder)


def test_the_tables_and_figures_are_built(finished):
    folder = finished.folder
    for name in (
        "table1",
        "table2",
        "table3",
        "phases",
        "confusion",
        "consistency",
        "calibration",
        "durations",
        "protocols",
    ):
        for suffix in (".tex", ".csv", ".md"):
            table = (folder / "results" / name).with_suffix(suffix).read_text()
            assert table == (folder / "results/demo" / name).with_suffix(suffix).read_text()
            assert "synthetic" in table
    assert (folder / "reports/figure2.pdf").read_bytes().startswith(b"%PDF")
    assert (folder / "reports/figure2.png").read_bytes().startswith(b"\x89PNG")
    for name in ("agreement", "phases", "confusion"):
        assert (folder / f"reports/{name}.png").read_bytes().startswith(b"\x89PNG")
    assert not list(folder.rglob(".partial-*"))


def test_the_metrics_are_long_form_and_follow_from_the_predictions(finished):
    metrics = pd.read_parquet(finished.folder / "results/metrics.parquet")
    assert list(metrics) == ["dataset", "variant", "run", "seed", "fold", "split", "protocol", "metric", "value"]
    always = metrics[
        ~metrics.metric.str.contains(r"^(?:duration|start)_|_P\d")
    ]  # those depend on which phases are predicted
    assert len(always) == 4 * 2 * 2 * always.metric.nunique()  # variants, splits, protocols
    assert {"duration_error", "duration_bias_P1", "start_error", "recall_P1", "confusion_P1_P2"} <= set(metrics.metric)

    truth = pd.read_parquet(finished.folder / finished.panel.labels[0] / "test.parquet")
    both = truth.merge(pd.read_parquet(run_of(finished, "M").predictions()), on=["video", "second"])
    accuracy = 100 * (both.phase_x == both.phase_y).groupby(both.video).mean().mean()
    reported = metrics.query("variant == 'M' and split == 'test' and metric == 'accuracy'").value
    assert reported.tolist() == pytest.approx([accuracy] * 2)
    assert both.probabilities.map(sum).tolist() == pytest.approx([1] * len(truth), abs=1e-5)


def test_a_run_records_what_it_was_made_from(finished):
    run = run_of(finished, "M")
    record = run.read_record()
    assert mosformer.load(run.model).phases[0] == "preparation"
    assert (record["training"]["seed"], record["training"]["settings"]["epochs"]) == (0, 1)
    assert set(record["data"]) == {"train labels", "train frames", "val labels", "val frames"}
    assert (record["versions"], record["code"]) == ({"mosformer": 1, "CutMix": 2, "frames": 1}, {})
    assert {"commit", "edited"} <= record["jobs"][0].keys()
    assert record["jobs"][0]["versions"]["torch"]
    assert record["progress"]["seconds"] > 0
    assert not run.resume_states()


def test_explain_without_an_edit_gives_the_saved_prediction(finished, cli):
    run, labels = run_of(finished, "M"), finished.folder / finished.panel.labels[0]
    begin = pd.read_parquet(labels / "timelines.parquet").query("video == 'BBP04'").start.item()
    (video,) = finished.folder.glob("results/demo/synthetic/*/videos/BBP04.mp4")
    _, output, _ = cli("explain", run.model, video, "--begin", begin, "--start", 20, "--end", 25, "--json")
    saved = pd.read_parquet(run.predictions()).query("video == 'BBP04' and 20 <= second < 25").probabilities
    assert json.loads(output)["edits"][0]["probabilities"] == pytest.approx(sum(saved) / 5, abs=1e-6)


def test_a_second_run_does_nothing(finished):
    assert "Nothing to be done" in snakemake(finished.folder)


def test_snakemakes_own_report(finished, tmp_path):
    snakemake(finished.folder, "--report", tmp_path / "report.html")
    assert "figure2.png" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("target", "more", "trainings"),
    [("results/table1.tex", [], 8), ("all_variants", [], 12), ("results/table1.tex", ["use_variants=[M, TeCNO]"], 9)],
)
def test_the_papers_graph_plans_without_data(tmp_path, target, more, trainings):
    planned = jobs(tmp_path, target, "--config", "preset=paper", *more)
    assert (planned["train"], planned["extract"], planned["download"]) == (trainings, 171, 4)
    assert not (tmp_path / "data").exists()


def test_null_on_the_command_line_unsets_a_setting(tmp_path):
    assert "fetch_weights" not in jobs(tmp_path, "--config", "preset=paper", "training={initial_weights: null}")


def test_seeds_folds_and_a_sweep_fan_out(tmp_path):
    sweep = {f"step {step}": {"model": {"history": {"step": step}}} for step in (2, 6, 8)}
    configure(
        tmp_path,
        use_datasets="bernbypass70",
        datasets={"bernbypass70": {"folds": [0, 3]}},
        seeds=[1, 2, 3],
        variants=sweep,
    )
    planned = jobs(tmp_path)
    assert (planned["extract"], planned["align"], planned["train"], planned["predict"]) == (21, 2, 4 * 6, 5 * 6)


def test_both_stages_of_tecno_are_on_the_page_and_in_its_model_file(finished):
    (run,) = finished.panel.row("TeCNO").runs
    first, last = (mosformer.load(finished.folder / stage.model) for stage in run.stages)
    assert same_weights(last.encoder, first)
    page = (finished.folder / "reports/index.html").read_text()
    assert all(f"Seed 0, fold 0, stage {number}" in page for number in (1, 2))
    assert all(str(stage.path) in page for stage in run.stages)


def test_the_pilot_times_every_stage_and_trains_none(moved):
    shutil.rmtree(moved / "results/demo/runs")
    shutil.rmtree(moved / "results/demo/features")
    output = mosformer_run(moved, "pilot", "--config", "use_variants=TeCNO")
    hours = {path.stem: json.loads(path.read_text())["hours"] for path in moved.glob("results/demo/pilots/*/*.json")}
    assert sorted(name.split("-")[0] for name in hours) == ["TeCNO", "tecno_trunk"]
    assert f"Projected: {sum(hours.values()):.2f} CPU-hours" in output.replace("GPU-hours", "CPU-hours")
    assert not (moved / "results/demo/runs").exists()
