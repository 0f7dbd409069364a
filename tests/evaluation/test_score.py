import json

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, jaccard_score, precision_score, recall_score

SKLEARN = {"precision": precision_score, "recall": recall_score, "f1": f1_score, "jaccard": jaccard_score}


def write_folder(folder, videos):
    folder.mkdir(exist_ok=True)
    for video, phases in videos.items():
        rows = "".join(f"{25 * second}\t{phase}\n" for second, phase in enumerate(phases))
        (folder / f"{video}-phase.txt").write_text(rows)
    return folder


@pytest.fixture
def score(tmp_path, cli):
    def run(truth, predicted, *options):
        truth, predicted = write_folder(tmp_path / "truth", truth), write_folder(tmp_path / "predicted", predicted)
        return cli("score", "--truth", truth, "--pred", predicted, "--dataset", "cholec80", "--json", *options)

    return run


def test_the_scores_of_real_predictions(real_predictions, cli):
    # `test_compare.py` has their pooled scores.
    folders = ["--truth", real_predictions / "truth", "--pred", real_predictions / "predicted", "--dataset", "cholec80"]
    scores = json.loads(cli("score", *folders, "--json", "--details", "--protocol", "per-video")[1])
    found = [scores[metric] for metric in ("accuracy", "accuracy_std", *SKLEARN)]
    assert found == pytest.approx([86.9414, 9.3188, 83.4152, 83.0657, 81.1533, 71.2647], abs=5e-5)
    assert (scores["true_segments"], scores["segments"]) == (6.875, 57.45)
    assert np.mean([phase["jaccard"] for phase in scores["per_phase"].values()]) == pytest.approx(68.8202, abs=5e-5)
    assert np.mean([video["f1"] for video in scores["per_video"].values()]) == pytest.approx(81.1533, abs=5e-5)


def test_it_draws_ribbons(score, tmp_path):
    score({"a": [0, 1], "b": [1, 2]}, {"a": [0, 0], "b": [1, 1]}, "--ribbons", tmp_path / "ribbons.svg")
    assert "<!-- Predicted -->" in (tmp_path / "ribbons.svg").read_text()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("protocol", ["pooled", "per-video"])
def test_scores_agree_with_scikit_learn(score, protocol, seed):
    rng = np.random.default_rng(seed)
    truth, predicted = {}, {}
    for video in range(rng.integers(1, 5)):
        seconds = rng.integers(1, 40)
        truth[video] = rng.choice(rng.integers(7, size=3), seconds)  # some phases never occur
        predicted[video] = np.where(
            rng.random(seconds) < 0.6, truth[video], rng.choice(rng.integers(7, size=2), seconds)
        )

    pairs = list(zip(truth.values(), predicted.values(), strict=True))
    accuracies = [accuracy_score(*pair) for pair in pairs]
    expected = {"accuracy": np.mean(accuracies), "accuracy_std": np.std(accuracies)}
    if protocol == "pooled":
        pairs = [(np.concatenate(list(truth.values())), np.concatenate(list(predicted.values())))]
    for metric, function in SKLEARN.items():
        expected[metric] = np.mean([function(*pair, average="macro", zero_division=0) for pair in pairs])
    scores = json.loads(score(truth, predicted, "--protocol", protocol)[1])
    assert {metric: scores[metric] / 100 for metric in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        ({"a": [0] * 9}, "has no predictions for b"),
        ({"a": [0] * 9, "b": [1] * 9, "c": [1]}, "has no labels for c"),
        ({"a": [0] * 9, "b": [1] * 7}, "b-phase.txt: has no prediction for seconds 7, 8"),
        ({"a": [0] * 9, "b": [1] * 20}, "the predictions end at 20 s, but the labels at 9 s"),
    ],
)
def test_what_is_missing_is_named(score, predicted, message):
    status, output, errors = score({"a": [0] * 9, "b": [1] * 9}, predicted)
    assert (status, output) == (2, "")
    assert message in errors


def test_one_missing_last_second_is_a_warning(score, caplog):
    status, output, _ = score({"a": [0, 0, 1]}, {"a": [0, 1]})
    assert (status, json.loads(output)["accuracy"]) == (0, 50)
    assert "the last second is missing" in caplog.text


def test_partial_scores_what_was_predicted(score):
    assert json.loads(score({"a": [0, 1, 1, 1], "b": [0]}, {"a": [0, 0]}, "--partial")[1])["accuracy"] == 50


@pytest.mark.parametrize(
    ("text", "expected"), [("Frame,Phase,Prediction\n0,0,1", '"accuracy": 0.0'), ("0 0 1", "give the file a header")]
)
def test_the_truth_in_a_prediction_file_is_never_what_is_scored(score, tmp_path, text, expected):
    (write_folder(tmp_path / "predicted", {}) / "a.csv").write_text(text)
    assert expected in "".join(score({"a": [0]}, {})[1:])
