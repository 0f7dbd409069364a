import numpy as np
import pytest

from mosformer.config.reports import BootstrapSettings
from mosformer.evaluation.metrics import score_calibration, score_draws, score_videos
from mosformer.evaluation.results import summarise
from mosformer.evaluation.scored import Scored
from mosformer.evaluation.significance import gains_over
from mosformer.formats.phases import UNLABELLED
from mosformer.formats.tables import Timeline, read_confidences, read_predictions, write_predictions
from mosformer.stages.counterfactuals import find_case

QUICK = BootstrapSettings(resamples=1000)


def scored(**videos):
    """Each video is its truth and its prediction, with a digit for each second and - for an unlabelled one."""
    truth, predicted = (
        {
            video: np.array([-1 if digit == "-" else int(digit) for digit in pair[side]])
            for video, pair in videos.items()
        }
        for side in (0, 1)
    )
    return Scored(truth, predicted, "abcd")


@pytest.mark.parametrize(
    ("truth", "predicted", "expected"),
    [
        ("00112222", "00112222", {"segments": 3, "edit": 100, "f1_at_50": 100, "delay": 0, "missed_transitions": 0}),
        # 0 1 0 1 against 0 1: two deletions in four. The best overlaps are 2/5 for phase 0 and 3/5 for phase 1.
        (
            "0000011111",
            "0010000111",
            {"segments": 4, "edit": 50, "f1_at_25": 200 * 2 / 6, "f1_at_50": 200 / 6, "delay": 2},
        ),
        # Phase 1 is missed, and counts with its 3 s. Phase 2 is already showing when it begins.
        ("00111222", "00022222", {"edit": 200 / 3, "f1_at_50": 80, "delay": 1.5, "missed_transitions": 50}),
        # Two pieces of one true segment: only one is a hit, at an overlap of exactly a quarter.
        ("00000000", "00112200", {"edit": 25, "f1_at_25": 40, "f1_at_50": 0, "delay": 0}),
        ("00--0011", "00330011", {"true_segments": 2, "segments": 2, "edit": 100}),
    ],
)
def test_segmental_scores_of_worked_cases(truth, predicted, expected):
    scores = scored(video=(truth, predicted)).overall("pooled")
    assert {metric: scores[metric] for metric in expected} == pytest.approx(expected)


def test_the_scores_of_phases_in_a_worked_case():
    # a: 3 hits of 4 true and 3 predicted seconds. b: 1 of 2 and 2. c never occurs, and d is only predicted.
    run = scored(video=("000011", "000113"))
    expected = {"a": [4, 100, 75, 600 / 7, 75], "b": [2, 50, 50, 50, 100 / 3], "d": [0, 0, 0, 0, 0]}
    assert {phase: list(scores.values()) for phase, scores in run.per_phase().items()} == {
        phase: pytest.approx(values) for phase, values in expected.items()
    }
    overall = [run.overall("pooled")[metric] for metric in ("accuracy", "precision", "recall", "f1", "jaccard")]
    assert overall == pytest.approx([400 / 6, 50, 125 / 3, (600 / 7 + 50) / 3, (75 + 100 / 3) / 3])


@pytest.mark.parametrize("protocol", ["pooled", "per-video"])
def test_a_resample_is_scored_like_the_set_of_videos_that_it_is(protocol):
    confusions = scored(a=("0011", "0111"), b=("222220", "222300"), c=("13", "11")).confusions
    drawn = score_draws(confusions, protocol, np.array([[2.0, 1, 0]]))
    expected = score_videos(confusions[[0, 0, 1]], protocol)
    assert {metric: values[0] for metric, values in drawn.items()} == pytest.approx(
        {metric: expected[metric] for metric in drawn}
    )


def simulated(rng, videos):
    """A baseline, and a method that errs less often on the same videos, which differ in length and difficulty."""
    truth, before, after = {}, {}, {}
    for video in range(videos):
        truth[video] = rng.integers(4, size=rng.integers(50, 200))
        difficulty = rng.uniform(0.15, 0.45)
        for predicted, chance in ((before, difficulty), (after, difficulty - rng.uniform(0, 0.1))):
            predicted[video] = (truth[video] + (rng.random(len(truth[video])) < chance)) % 4
    return [Scored(truth, before, "abcd")], [Scored(truth, after, "abcd")]


@pytest.mark.parametrize("videos", [7, 40])
def test_intervals_cover_a_known_gain_about_95_times_in_100(videos):
    rng, trials = np.random.default_rng(0), 400
    known = {"accuracy": 5, "recall": 5, "jaccard": 100 * (0.75 / 1.25 - 0.7 / 1.3)}
    covered = dict.fromkeys(known, 0)
    for _ in range(trials):
        gains = gains_over(*simulated(rng, videos), "pooled", QUICK).metrics
        for metric, gain in known.items():
            covered[metric] += gains[metric].interval[0] <= gain <= gains[metric].interval[1]
    assert all(0.915 <= count / trials <= 0.975 for count in covered.values()), covered


def test_folds_are_paired_by_video():
    before = [scored(a=("0000", "0011")), scored(b=("0000", "0001")), scored(c=("00", "00"))]
    after = [scored(a=("0000", "0000")), scored(b=("0000", "0011")), scored(c=("00", "00"))]
    gains = gains_over(before, after, "pooled", QUICK)
    assert gains.metrics["accuracy"] == (pytest.approx(25 / 3), (-25, 50))
    assert (gains.won, gains.lost) == (1, 1)
    assert gains_over(before[:1], after[:1], "pooled", QUICK).metrics["accuracy"] == (50, None)


def test_spread_over_videos_is_kept_apart_from_spread_over_runs():
    runs = [scored(a=("0000", "0000"), b=("0000", "0011")), scored(a=("0000", "0001"), b=("0000", "0111"))]
    summary = summarise(runs, "pooled")
    assert (summary.mean["accuracy"], summary.mean["accuracy_std"]) == (62.5, 25)
    assert summary.spread["accuracy"] == pytest.approx(25 / 2**0.5)


def test_a_case_is_the_middle_of_the_longest_stretch_where_only_m_is_right():
    truth, baseline, ours = (np.repeat([int(digit) for digit in text], 2) for text in ("1133333", "0111111", "1133301"))
    assert find_case(truth, baseline, ours, seconds=2) == (6, [2, 3])
    assert find_case(truth, truth, ours, seconds=2) is None


def test_gaps_in_different_bins_do_not_cancel():
    confidences, is_right = np.float32([0.5, 0.5, 1, 1]), np.array([True, True, True, False])
    assert score_calibration(confidences, is_right) == {"seconds_right": 75, "confidence": 75, "calibration_error": 50}


def test_a_method_that_is_right_as_often_as_it_says_has_no_error():
    rng = np.random.default_rng(0)
    confidences = rng.uniform(0.2, 1, 200_000).astype(np.float32)
    assert score_calibration(confidences, rng.random(len(confidences)) < confidences)["calibration_error"] < 0.5


def test_only_labelled_seconds_count_wherever_a_timeline_starts(tmp_path):
    beliefs = np.float32([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]])
    write_predictions(table := tmp_path / "table", [Timeline("a", "test", 2, 5)], [beliefs], ["x", "y"])
    truth = {"a": np.array([UNLABELLED, UNLABELLED, 0, UNLABELLED, 0])}
    scores = Scored(truth, read_predictions(table), ["x", "y"], read_confidences(table)).overall("pooled")
    assert (scores["confidence"], scores["calibration_error"]) == pytest.approx((85, (10 + 80) / 2))
    assert "calibration_error" not in Scored(truth, read_predictions(table), ["x", "y"]).overall("pooled")
