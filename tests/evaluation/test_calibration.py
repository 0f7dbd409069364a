import numpy as np
import pytest

from mosformer.evaluation.metrics import score_calibration
from mosformer.evaluation.scored import Scored
from mosformer.formats.phases import UNLABELLED
from mosformer.formats.predictions import read_confidences, read_predictions, write_predictions
from mosformer.formats.timelines import Timeline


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
