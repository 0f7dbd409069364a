"""How large a gain over a reference is, by a paired bootstrap, and whether it is beyond chance, by Wilcoxon's test."""

import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import scipy  # Its subpackages take half a second each, and are imported on first use.

from mosformer.config.dataset import Protocol
from mosformer.config.reports import BootstrapSettings
from mosformer.evaluation.metrics import Scores, score_draws
from mosformer.evaluation.scored import Scored, video_accuracies

LEVEL = 0.05

_TAIL = 0.025
_DECIMALS = 9  # of a difference, so that rounding errors break no tie


class Gain(NamedTuple):
    """How much higher one score is than the reference's."""

    value: float
    interval: tuple[float, float] | None  # 95%; none from a single video


class Gains(NamedTuple):
    """A method's gains in every score, and in each video's accuracy."""

    metrics: dict[str, Gain]
    by_video: list[float]  # each video's gain in accuracy

    @property
    def won(self) -> int:
        return sum(gain > 0 for gain in self.by_video)

    @property
    def lost(self) -> int:
        return sum(gain < 0 for gain in self.by_video)


class PValues(NamedTuple):
    """A test's p-value, before and after Holm's correction."""

    uncorrected: float
    corrected: float


class Difference(NamedTuple):
    """A method's gains, with the test of whether they are chance."""

    gains: Gains
    test: PValues | None  # none from a single video


def differences_from(
    reference: Sequence[Scored],
    methods: Mapping[str, Sequence[Scored]],
    protocol: Protocol,
    settings: BootstrapSettings,
) -> dict[str, Difference]:
    """Compare methods with a reference, as one family of tests. Each has one entry for every seed and fold."""
    gains = {name: gains_over(reference, runs, protocol, settings) for name, runs in methods.items()}
    raw = {name: signed_rank_test(each.by_video) for name, each in gains.items() if len(each.by_video) > 1}
    tests = {name: PValues(raw[name], corrected) for name, corrected in holm(raw).items()}
    return {name: Difference(each, tests.get(name)) for name, each in gains.items()}


def signed_rank_test(differences: Sequence[float]) -> float:
    """Return the two-sided p. Videos without a difference are left out, as Wilcoxon did; if all are, p is 1."""
    return float(scipy.stats.wilcoxon(differences).pvalue) if any(differences) else 1.0


def fewest_to_tell(tests: int) -> int:
    """Return the fewest videos for which winning on all of them gives a corrected p below the level."""
    return next(videos for videos in count(1) if tests * 2 / 2**videos < LEVEL)


def holm(p_values: Mapping[str, float]) -> dict[str, float]:
    """Correct p-values for the number of tests, by Holm's method."""
    corrected, highest = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[name])
        corrected[name] = min(highest, 1.0)
    return corrected


def gains_over(
    baseline: Sequence[Scored], method: Sequence[Scored], protocol: Protocol, settings: BootstrapSettings
) -> Gains:
    """Bootstrap the gains of a method's runs. A video is drawn for all runs at once, so folds may share videos."""
    before, after = video_accuracies(baseline), video_accuracies(method)
    videos, count = sorted(before), len(before)
    resamples = np.random.default_rng(settings.seed).multinomial(count, [1 / count] * count, settings.resamples)
    draws = np.vstack([np.ones(count), resamples])  # the videos as they are come first
    ours, theirs = (_mean_over_runs(runs, videos, protocol, draws) for runs in (method, baseline))
    metrics = {}
    for metric in ours:
        differences = ours[metric] - theirs[metric]
        metrics[metric] = Gain(float(differences[0]), _interval(differences[1:], count) if count > 1 else None)
    return Gains(metrics, [round(after[video] - before[video], _DECIMALS) for video in videos])


def _mean_over_runs(runs: Sequence[Scored], videos: list[str], protocol: Protocol, draws: Scores) -> dict[str, Scores]:
    """Average the runs' scores for each draw. A run weighs as much as its videos were drawn, and so may drop out."""
    columns = {video: column for column, video in enumerate(videos)}
    own_draws = [draws[:, [columns[video] for video in run.videos]] for run in runs]
    scores = [score_draws(run.confusions, protocol, own) for run, own in zip(runs, own_draws, strict=True)]
    weights = [own.mean(axis=1) for own in own_draws]
    return {metric: np.average([each[metric] for each in scores], axis=0, weights=weights) for metric in scores[0]}


def _interval(differences: Scores, videos: int) -> tuple[float, float]:
    """Return the expanded percentile interval. Plain percentiles are too narrow when videos are few."""
    tail = scipy.special.ndtr(math.sqrt(videos / (videos - 1)) * scipy.special.stdtrit(videos - 1, _TAIL))
    low, high = np.quantile(differences, [tail, 1 - tail])
    return float(low), float(high)
