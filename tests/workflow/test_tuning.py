"""The target `tuning`, the tables that wait for it, and experiments."""

from pathlib import Path

import pandas as pd

from tests.easy_dataset import write_easy_dataset
from tests.jobs import plan_here, run_pending_jobs
from tests.test_tuning import TCN, TUNED
from tests.workflow.support import jobs, mosformer_run


def test_from_tuning_without_test_data_to_tables_and_an_experiment_beside_them(tmp_path, monkeypatch):
    write_easy_dataset(tmp_path, of_features=True, **TUNED)
    monkeypatch.chdir(tmp_path)
    test_files = list(Path("source").glob("f[.-]*"))
    for path in test_files:
        path.rename(path.name)
    output = mosformer_run(tmp_path, "tuning")
    assert output.index("learning_rate: 0.02") < output.index("learning_rate: 1e-09")
    assert Path("reports/tuning.png").exists()
    assert not jobs(tmp_path, "tuning")

    # A third point is tried first, and then only the winner is tested, all in one command.
    for path in test_files:
        Path(path.name).rename(path)
    wider = "variants={mine: {grid: {training.learning_rate: [1e-9, 1e-8, 0.02]}}}"
    output = mosformer_run(tmp_path, "results/table1.tex", "--config", wider)
    assert "Done in" in output
    (notes,) = pd.read_csv("results/table1.csv").Notes
    assert "the best of 3 points by accuracy on the validation videos (training.learning_rate: 0.02)" in notes
    assert len(list(Path("results").rglob("predictions.parquet"))) == 3 + 1
    assert not jobs(tmp_path, "results/table1.tex", "--config", wider)

    main = {path: path.read_bytes() for path in Path("results").glob("**/table1.[tcm]*")}
    experiment = [
        "--config",
        "experiment=few",
        "use_variants=plain",
        f"variants={{plain: {TCN}}}",
        "training_videos=[1,2]",
    ]
    assert "are in results/features/experiments/few/" in mosformer_run(
        tmp_path, "results/table1.tex", *experiment, succeeds=False
    )
    own = ["results/features/experiments/few/table1.tex", "reports/features/experiments/few/label_curve.pdf"]
    mosformer_run(tmp_path, *own, *experiment)
    assert pd.read_csv(own[0].replace(".tex", ".csv")).Method.tolist() == ["plain (1 video)", "plain (2 videos)"]
    assert {path: path.read_bytes() for path in main} == main
    assert not jobs(tmp_path, "results/table1.tex", "--config", wider)


def test_a_final_model_waits_for_its_grids_before_any_point_is_trained_for_it(tmp_path, monkeypatch):
    write_easy_dataset(tmp_path, of_features=True, **TUNED)
    monkeypatch.chdir(tmp_path)
    tried = [run for grid in plan_here(with_final=True).grids("final") for seeds in grid.runs for run in seeds]
    assert jobs(tmp_path, "final")["train"] == len(tried)


def test_a_comparison_may_be_longer_than_an_argument_of_a_command(tmp_path, monkeypatch):
    """Linux allows 128 kB, which is some 600 runs. Two rows with a long description stand in for those."""
    mine = TCN | {"description": "It's long. " * 7000, "training_videos": [1, 2]}
    write_easy_dataset(tmp_path, of_features=True, variants={"mine": mine}, use_variants="mine")
    monkeypatch.chdir(tmp_path)
    assert len(run_pending_jobs().comparison().to_json()) > 2**17
    mosformer_run(tmp_path, "results/table1.tex")
    assert pd.read_csv("results/table1.csv").Method.tolist() == ["mine (1 video)", "mine (2 videos)"]


def test_the_training_curves_need_no_predictions(tmp_path):
    write_easy_dataset(tmp_path, of_features=True, variants={"mine": TCN}, use_variants="mine")
    assert not jobs(tmp_path, "reports/curves.pdf").keys() & {"predict", "metrics"}
