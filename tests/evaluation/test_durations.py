import numpy as np
import pytest

from mosformer.evaluation.scored import Pair, Scored, agreement, find_pairs, score_durations
from mosformer.formats.phases import UNLABELLED

PHASES = ["a", "b", "c", "never"]


def scored(**videos):
    truth, predicted = ({video: np.array(pair[side]) for video, pair in videos.items()} for side in (0, 1))
    return Scored(truth, predicted, PHASES)


def test_errors_bias_and_limits_by_hand():
    scores = score_durations(
        scored(
            one=([0, 0, 1, 1, 2, 2], [0, 0, 0, 0, 1, 1]),  # c is missed
            two=([UNLABELLED, 0, 1, 0, 1, 1], [1, 0, 0, 0, 0, 1]),  # a recurs, and second 0 does not count
            three=([0, 0, 0, 1], [0, 0, 1, 2]),  # c is invented
        )
    )
    assert [scores[f"duration_{name}_P1"] for name in ("error", "bias")] == pytest.approx([5 / 3, 1])  # +2, +2, -1
    assert (scores["duration_lower_limit_P1"], scores["duration_upper_limit_P1"]) == pytest.approx(
        (1 - 1.96 * 3**0.5, 1 + 1.96 * 3**0.5)
    )
    assert (scores["duration_error_P3"], scores["duration_bias_P3"]) == (1.5, -0.5)
    assert (scores["start_error_P2"], scores["start_bias_P2"]) == pytest.approx((2, 4 / 3))  # +2, +3, -1
    assert scores["duration_error"] == 10 / 8
    assert not [name for name in scores if name.endswith("P4") or (name.startswith("start") and name.endswith("P3"))]


def test_several_seeds_on_one_operation_give_no_limits():
    runs = [scored(one=([0, 0, 1], predicted)) for predicted in ([0, 1, 1], [0, 0, 1])]
    found = agreement(find_pairs(runs, "duration"))
    assert (found.operations, found.error, found.limits) == (1, 0.5, None)


def test_seeds_do_not_count_as_operations_in_the_limits():
    once = [Pair("a", 0, 10, 14), Pair("b", 0, 10, 8), Pair("c", 0, 10, 10)]
    assert agreement(3 * once) == agreement(once)
    varying = agreement([Pair(video, 0, 10, predicted) for video in "ab" for predicted in (7, 13)])
    assert varying.limits == pytest.approx((-1.96 * 3, 1.96 * 3))


def test_each_phase_is_scored_as_its_protocol_says():
    both = scored(one=([0, 0, 0, 1], [0, 0, 1, 1]), two=([0, 0], [0, 2]), three=([1, 1], [1, 1]))
    names = ("recall_P1", "precision_P2", "jaccard_P2", "f1_P3", "confusion_P1_P3", "confusion_P3_P1")
    pooled, per_video = (both.all_metrics(protocol) for protocol in ("pooled", "per-video"))
    assert [pooled[name] for name in names] == pytest.approx([60, 75, 75, 0, 1, 0])
    # Each of a and b occurs in two videos, and the third does not count for it.
    assert [per_video[name] for name in names] == pytest.approx([(200 / 3 + 50) / 2, 75, 75, 0, 1, 0])
    assert not {"recall_P4", "duration_bias"} & pooled.keys()
