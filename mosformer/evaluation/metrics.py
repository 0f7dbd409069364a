"""These are the formulas of the scores of seconds, segments and confidences. Shares are in percent.

scikit-learn scores the single phases. It takes 5 ms a call, and a bootstrap needs the means over phases ten thousand
times, so those are computed here for whole arrays at once. The tests compare them with scikit-learn's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mosformer.config.dataset import Protocol
from mosformer.formats.phases import Phases, find_segments

Confusion = NDArray[np.int64]  # ... × true phase × predicted phase, in seconds
Scores = NDArray[np.float64]

PHASE_METRICS = ("precision", "recall", "f1", "jaccard")

OVERLAPS = (10, 25, 50)  # intersection over union, in percent

Segments = Sequence[tuple[int, int, int]]  # start, stop, phase

BINS = 15


class Consistency(NamedTuple):
    """The counts of one video's segments and changes of phase."""

    true_segments: int
    segments: int
    edit: float
    matched: tuple[int, ...]  # at each overlap
    delays: list[int]  # one for each true transition
    missed: int


def confusion_matrix(truth: Phases, predicted: Phases, phases: int) -> Confusion:
    """Count the seconds of each true phase (rows) that were given each predicted one (columns)."""
    return np.bincount(truth * phases + predicted, minlength=phases * phases).reshape(phases, phases)


def row_shares(confusion: Confusion) -> Scores:
    """Give a confusion matrix in percent of each true phase's seconds."""
    return 100 * confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)


def count_seconds(confusion: Confusion) -> Scores:
    """Count each phase's correct, true and predicted seconds, as ... × 3 × phases. Counts may be added up."""
    counts = confusion.diagonal(axis1=-2, axis2=-1), confusion.sum(axis=-1), confusion.sum(axis=-2)
    return np.stack(counts, axis=-2).astype(np.float64)


def macro_scores(counts: Scores) -> dict[str, Scores]:
    """Score counts of seconds. Means run over the phases that occur in the truth or the prediction, and 0/0 is 0."""
    hits, true, predicted = np.moveaxis(counts, -2, 0)
    occurring = np.maximum((true + predicted > 0).sum(axis=-1), 1)
    denominators = predicted, true, (true + predicted) / 2, true + predicted - hits
    means = {
        metric: (100 * hits / np.maximum(denominator, 0.5)).sum(axis=-1) / occurring
        for metric, denominator in zip(PHASE_METRICS, denominators, strict=True)
    }
    return {"accuracy": 100 * hits.sum(axis=-1) / np.maximum(true.sum(axis=-1), 1), **means}


def score_draws(confusions: Confusion, protocol: Protocol, draws: Scores) -> dict[str, Scores]:
    """Score many sets of videos. A row of `draws` (sets × videos) says how often each video is in a set."""
    counts, sizes = count_seconds(confusions), np.maximum(draws.sum(axis=1), 1)
    scores = {metric: draws @ values / sizes for metric, values in macro_scores(counts).items()}
    if protocol == "pooled":
        pooled = macro_scores(np.tensordot(draws, counts, axes=1))
        scores |= {metric: pooled[metric] for metric in PHASE_METRICS}
    return scores


def score_videos(confusions: Confusion, protocol: Protocol) -> dict[str, float]:
    """Score one set of videos, from a confusion matrix for each."""
    scores = score_draws(confusions, protocol, np.ones((1, len(confusions))))
    spread = float(macro_scores(count_seconds(confusions))["accuracy"].std())
    return {"accuracy": 0.0, "accuracy_std": spread} | {metric: float(value) for metric, (value,) in scores.items()}


def score_each_phase(confusions: Confusion, protocol: Protocol) -> dict[int, dict[str, float]]:
    """Score each phase that occurs: over all videos joined, or as the mean over the videos in which it occurs."""
    from sklearn.metrics import jaccard_score, precision_recall_fscore_support  # which takes a second to import

    matrices = confusions.sum(axis=0, keepdims=True) if protocol == "pooled" else confusions
    videos, phases = matrices.shape[:2]
    # Each phase of each video is a class of its own, so that one call scores them all.
    video, true, predicted = np.indices(matrices.shape).reshape(3, -1)
    classes = video * phases + true, video * phases + predicted
    options = {"sample_weight": matrices.ravel(), "average": None, "zero_division": 0}
    shares = [*precision_recall_fscore_support(*classes, **options)[:3], jaccard_score(*classes, **options)]
    scores = dict(zip(PHASE_METRICS, 100 * np.reshape(shares, (-1, videos, phases)), strict=True))
    occurs = matrices.sum(axis=1) + matrices.sum(axis=2) > 0  # videos × phases
    return {
        phase: {metric: float(values[occurs[:, phase], phase].mean()) for metric, values in scores.items()}
        for phase in np.flatnonzero(occurs.any(axis=0)).tolist()
    }


def measure_consistency(truth: Phases, predicted: Phases) -> Consistency:
    """Compare one video's predicted segments with its true ones."""
    true_segments, segments = find_segments(truth), find_segments(predicted)
    delays, missed = [], 0
    for start, stop, phase in true_segments[1:]:
        shown = np.flatnonzero(predicted[start:stop] == phase)
        delays.append(int(shown[0]) if len(shown) else stop - start)  # leaving a miss out would reward it
        missed += not len(shown)
    edit = 100 * (1 - _edit_distance(true_segments, segments) / max(len(true_segments), len(segments)))
    return Consistency(len(true_segments), len(segments), edit, _matched(true_segments, segments), delays, missed)


def score_consistency(videos: Sequence[Consistency]) -> dict[str, float]:
    """Score the segments. Counts and the edit score are means over videos, and F1 and delay pool all videos."""
    all_segments = sum(video.true_segments + video.segments for video in videos)
    matched = np.sum([video.matched for video in videos], axis=0)
    delays = [delay for video in videos for delay in video.delays]
    return {
        "true_segments": float(np.mean([video.true_segments for video in videos])),
        "segments": float(np.mean([video.segments for video in videos])),
        "edit": float(np.mean([video.edit for video in videos])),
        **{
            f"f1_at_{overlap}": 200 * int(count) / all_segments
            for overlap, count in zip(OVERLAPS, matched, strict=True)
        },
        "delay": sum(delays) / max(len(delays), 1),
        "missed_transitions": 100 * sum(video.missed for video in videos) / max(len(delays), 1),
    }


def _edit_distance(true_segments: Segments, segments: Segments) -> int:
    """Compute Levenshtein's distance between the two orders of phases."""
    phases = np.array([phase for _, _, phase in segments])
    insertions = np.arange(len(phases) + 1)
    distances = insertions
    for _, _, phase in true_segments:
        best = np.r_[distances[0] + 1, np.minimum(distances[1:] + 1, distances[:-1] + (phases != phase))]
        distances = np.minimum.accumulate(best - insertions) + insertions
    return int(distances[-1])


def _matched(true_segments: Segments, segments: Segments) -> tuple[int, ...]:
    """Count the true segments that are the best match of some predicted one, by at least each overlap."""
    true_starts, true_stops, true_phases = np.array(true_segments).T
    best_overlap = np.zeros(len(true_segments))
    for start, stop, phase in segments:
        shared = (np.minimum(stop, true_stops) - np.maximum(start, true_starts)) * (true_phases == phase)
        overlaps = 100 * shared / (np.maximum(stop, true_stops) - np.minimum(start, true_starts))
        match = overlaps.argmax()
        best_overlap[match] = max(best_overlap[match], overlaps[match])
    return tuple(int((best_overlap >= overlap).sum()) for overlap in OVERLAPS)


def score_calibration(confidences: NDArray[np.float32], is_right: NDArray[np.bool_]) -> dict[str, float]:
    """Compare confidences with how often they are right. A confidence is the probability of the predicted phase."""
    bins = np.minimum(confidences * BINS, BINS - 1).astype(int)
    gaps = np.bincount(bins, weights=confidences.astype(np.float64) - is_right)
    return {
        "seconds_right": 100 * float(is_right.mean()),
        "confidence": 100 * float(confidences.mean(dtype=np.float64)),
        "calibration_error": 100 * float(np.abs(gaps).sum()) / len(confidences),
    }
