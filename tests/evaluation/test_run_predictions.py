"""`score` and `compare` read the Parquet files that the workflow and `predict` write."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from mosformer.config.settings import load_dataset
from mosformer.evaluation.folders import read_prediction_folder
from mosformer.formats.tables import PREDICTION_TABLE, Timeline, write_predictions, write_table
from mosformer.predict import WRITERS, Prediction
from tests.evaluation.test_score import write_folder

PHASES = load_dataset("cholec80").phases
TRUTH = {video: np.repeat([0, 1, 2], 200) for video in ("video01", "video41", "video42", "video43")}
LATE = np.repeat([0, 1, 2], [230, 170, 200])  # 30 s of P2 go to P1


def write_run(folder, test=("video41", "video42"), predicted=LATE, names=PHASES, **details):
    timelines = [Timeline(video, "test", 0, len(predicted)) for video in test]
    sure = 0.9 * np.eye(len(names), dtype=np.float32)
    beliefs = [sure[np.full(600, 6)], *[sure[predicted]] * len(test)]
    write_predictions(
        folder / "predictions.parquet", [Timeline("video01", "val", 0, 600), *timelines], beliefs, names, **details
    )
    (folder / "run.json").write_text("{}")
    return folder / "predictions.parquet"


@pytest.fixture
def run(tmp_path, cli):
    truth = write_folder(tmp_path / "truth", TRUTH)
    return lambda command, *words: cli(command, "--truth", truth, "--dataset", "cholec80", "--pred", *words)


@pytest.mark.parametrize("name", ["", "predictions.parquet"])
def test_a_runs_test_videos_are_scored_with_the_errors_in_durations(run, tmp_path, caplog, name):
    write_run(tmp_path / "run")
    scores = json.loads(run("score", tmp_path / "run" / name, "--json", "--details")[1])
    assert list(scores["per_video"]) == ["video41", "video42"]
    wanted = {"accuracy": 95, "confidence": 90, "duration_error": 20, "duration_bias_P2": -30, "start_error": 10}
    assert {metric: scores[metric] for metric in wanted} == pytest.approx(wanted)
    assert "duration_error 20.00 s" in " ".join(run("score", tmp_path / "run" / name, "--details")[1].split())
    assert caplog.text == ""


def test_phases_go_by_their_names_and_labels_may_outlast_a_video_a_little(run, tmp_path):
    table = write_run(tmp_path / "run", predicted=6 - TRUTH["video41"][:-2], names=PHASES[::-1])
    assert json.loads(run("score", table, "--json")[1])["accuracy"] == 100


def test_the_dataset_tells_the_test_videos_of_a_table_that_does_not(run, tmp_path, caplog):
    table = write_run(tmp_path / "run")
    write_table(table, pq.read_table(table), PREDICTION_TABLE, phases=PHASES)
    (config := tmp_path / "own.yaml").write_text(
        "preset: paper\ndatasets: {cholec80: {splits: {train: video02, val: video01, test: video41..video42}}}"
    )
    assert json.loads(run("score", table, "--json", "--configfile", config)[1])["accuracy"] == pytest.approx(95)
    assert json.loads(run("score", table, "--json")[1])["accuracy"] == pytest.approx(190 / 3)
    assert caplog.text.count("does not say which of its videos are validation videos") == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"names": [*PHASES[:6], "Suturing"]}, "has the phases Suturing, which the dataset lacks"),
        ({"test": ["video41", "video77"]}, "has no labels for video77"),
        ({"test": []}, "has no test videos"),
        ({"predicted": LATE[:300]}, "has no prediction for seconds 300, 301"),
    ],
)
def test_a_table_that_does_not_go_with_the_labels_is_refused(run, tmp_path, change, message):
    status, _, error = run("score", table := write_run(tmp_path / "run", **change))
    assert (status, message in error, str(table) in error) == (2, True, True)


def test_a_damaged_table_is_named(run, tmp_path):
    table = write_run(tmp_path / "run")
    table.write_bytes(table.read_bytes()[:-20])
    assert f"{table}: is damaged" in run("score", table)[2]


def test_runs_and_the_files_of_predict_are_compared(run, tmp_path):
    for video in ("video41", "video42"):
        whole = Prediction(video, PHASES, TRUTH[video], np.ones(600, np.float32), is_offline=True)
        WRITERS[".parquet"](whole, tmp_path / f"predicted/{video}.parquet")
    named = [f"run={write_run(tmp_path / 'run')}", tmp_path / "predicted", "--partial"]
    methods = json.loads(run("compare", *named, "--json", "--durations", tmp_path / "durations.md")[1])["methods"]
    assert [(each["scores"]["duration_error"], each["offline"]) for each in methods.values()] == [
        (20, False),
        (0, True),
    ]
    assert "| run | CalotTriangleDissection | 30 | -30" in (tmp_path / "durations.md").read_text()
    assert "run All 20 " in " ".join(run("compare", *named)[1].split())


def test_a_run_of_another_project_can_be_among_the_other_methods(tmp_path):
    write_run(tmp_path)
    found = read_prediction_folder(tmp_path, {"video42": TRUTH["video42"]}, load_dataset("cholec80"))
    assert {video: phases.tolist() for video, phases in found.items()} == {"video42": LATE.tolist()}
