"""The scores of a set of predictions. Our runs and anyone's files are scored by this same code."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from mosformer.config.dataset import Protocol
from mosformer.evaluation.metrics import (
    Consistency,
    confusion_matrix,
    count_seconds,
    macro_scores,
    measure_consistency,
    score_calibration,
    score_consistency,
    score_each_phase,
    score_videos,
)
from mosformer.formats.model_file import Agreement
from mosformer.formats.phases import UNLABELLED, Phases
from mosformer.formats.tables import Confidences

Quantity = Literal["duration", "start"]
QUANTITIES: tuple[Quantity, ...] = get_args(Quantity)
_LIMIT_IN_DEVIATIONS = 1.96


class Scored:
    """Predictions, scored on the labelled seconds of `truth`. Only a video's last second may lack a prediction."""

    def __init__(
        self,
        truth: Mapping[str, Phases],
        predicted: Mapping[str, Phases],
        phases: Sequence[str],
        confidences: Mapping[str, Confidences] | None = None,
    ) -> None:
        self.confidences = confidences or {}
        self.truth, self.predicted, self.phases, self.videos = truth, predicted, phases, list(truth)
        self._pairs = [_labelled_seconds(truth[video], predicted[video]) for video in self.videos]
        self.confusions = np.stack([confusion_matrix(*pair, len(phases)) for pair in self._pairs])

    @cached_property
    def _consistency(self) -> list[Consistency]:
        return [measure_consistency(*pair) for pair in self._pairs]

    @cached_property
    def accuracies(self) -> dict[str, float]:
        """Give each video's accuracy, in percent."""
        return dict(zip(self.videos, macro_scores(count_seconds(self.confusions))["accuracy"].tolist(), strict=True))

    @cached_property
    def _calibration(self) -> dict[str, float]:
        if not self.confidences:
            return {}
        labelled = [
            self.confidences[video][_labelled(self.truth[video], self.predicted[video])] for video in self.videos
        ]
        return score_calibration(np.concatenate(labelled), np.concatenate([np.equal(*pair) for pair in self._pairs]))

    def first_seconds(self, video: str) -> tuple[Phases, Phases]:
        """Find the first labelled second in which each phase is true, and the first in which it is predicted."""
        truth, predicted = self.truth[video], self.predicted[video]
        labelled, phases = _labelled(truth, predicted), np.arange(len(self.phases))[:, None]
        true, found = (labelled[(each[labelled] == phases).argmax(axis=1)] for each in (truth, predicted))
        return true, found

    def overall(self, protocol: Protocol) -> dict[str, float]:
        """Score all the videos together."""
        return score_videos(self.confusions, protocol) | score_consistency(self._consistency) | self._calibration

    def all_metrics(self, protocol: Protocol) -> dict[str, float]:
        """Name every score as `metrics.parquet` does, where `recall_P1` is that of the first phase."""
        scores = self.overall(protocol) | score_durations(self)
        for phase, found in score_each_phase(self.confusions, protocol).items():
            scores |= {f"{metric}_P{phase + 1}": value for metric, value in found.items()}
        for (true, predicted), seconds in np.ndenumerate(self.confusions.sum(axis=0)):
            scores[f"confusion_P{true + 1}_P{predicted + 1}"] = float(seconds)
        return scores

    def per_video(self) -> dict[str, dict[str, float]]:
        """Score each video alone."""
        scores = macro_scores(count_seconds(self.confusions))
        return {
            video: {metric: float(values[index]) for metric, values in scores.items()}
            | score_consistency([self._consistency[index]])
            for index, video in enumerate(self.videos)
        }

    def per_phase(self) -> dict[str, dict[str, float]]:
        """Score the phases that occur, over all videos joined."""
        seconds = self.confusions.sum(axis=(0, 2))
        return {
            self.phases[phase]: {"seconds": float(seconds[phase]), **scores}
            for phase, scores in score_each_phase(self.confusions, "pooled").items()
        }


def video_accuracies(runs: Sequence[Scored]) -> dict[str, float]:
    """Average each video's accuracy over the runs that test it."""
    found = defaultdict(list)
    for run in runs:
        for video, accuracy in run.accuracies.items():
            found[video].append(accuracy)
    return {video: float(np.mean(accuracies)) for video, accuracies in found.items()}


def _labelled(truth: Phases, predicted: Phases) -> NDArray[np.intp]:
    return np.flatnonzero(truth[: len(predicted)] != UNLABELLED)


def _labelled_seconds(truth: Phases, predicted: Phases) -> tuple[Phases, Phases]:
    labelled = _labelled(truth, predicted)
    if len(predicted) < len(truth) - 1 or (predicted[labelled] == UNLABELLED).any():
        raise ValueError("a labelled second has no prediction")
    return truth[labelled], predicted[labelled]


class Pair(NamedTuple):
    """The true and the predicted duration or start of one phase in one video, in seconds."""

    video: str
    phase: int
    true: int
    predicted: int


def find_pairs(runs: Iterable[Scored], quantity: Quantity) -> list[Pair]:
    """Pair the true and predicted values. A duration needs the phase on either side, and a start needs it on both."""
    pairs = []
    for run in runs:
        for video, confusion in zip(run.videos, run.confusions, strict=True):
            true, predicted = confusion.sum(axis=1), confusion.sum(axis=0)
            phases = np.flatnonzero(true + predicted if quantity == "duration" else true * predicted)
            if quantity == "start":
                true, predicted = run.first_seconds(video)
            pairs += [Pair(video, int(phase), int(true[phase]), int(predicted[phase])) for phase in phases]
    return pairs


def agreement(pairs: Sequence[Pair]) -> Agreement:
    """Compute the mean error, the bias and, from two videos or more, Bland and Altman's limits of agreement.

    Each phase of a video counts once, however many runs test it. The limits are for the error of a single run,
    so the variance among the runs is added to that among their means.
    """
    by_video = defaultdict(list)
    for pair in pairs:
        by_video[pair.video, pair.phase].append(pair.predicted - pair.true)
    described = [(np.mean(errors), np.abs(errors).mean(), np.var(errors)) for errors in by_video.values()]
    means, sizes, within = np.transpose(described)
    operations, bias, limits = len({pair.video for pair in pairs}), float(means.mean()), None
    if operations > 1:
        reach = _LIMIT_IN_DEVIATIONS * float(np.sqrt(means.var(ddof=1) + within.mean()))
        limits = bias - reach, bias + reach
    return Agreement(operations=operations, error=float(sizes.mean()), bias=bias, limits=limits)


def by_phase(pairs: Sequence[Pair]) -> dict[int, Agreement]:
    """Compute the agreement for each phase that has a pair."""
    phases = sorted({pair.phase for pair in pairs})
    return {phase: agreement([pair for pair in pairs if pair.phase == phase]) for phase in phases}


def as_metrics(found: Agreement) -> dict[str, float]:
    limits = {"lower_limit": found.limits[0], "upper_limit": found.limits[1]} if found.limits else {}
    return {"error": found.error, "bias": found.bias, **limits}


def score_durations(run: Scored) -> dict[str, float]:
    """Name the errors as metrics: `duration_error` over all phases, `duration_error_P1` for the first, and so on."""
    scores: dict[str, float] = {}
    for quantity in QUANTITIES:
        pairs = find_pairs([run], quantity)
        groups = {f"_P{phase + 1}": found for phase, found in by_phase(pairs).items()}
        for suffix, found in ({"": agreement(pairs), **groups} if pairs else {}).items():
            scores |= {f"{quantity}_{name}{suffix}": value for name, value in as_metrics(found).items()}
    del scores["duration_bias"]  # one phase gains what another loses, so over all phases it is always 0
    return scores
