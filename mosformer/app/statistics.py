"""The statistics of a study: how well two reviewers agree, and whether groups of operations differ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

Sample = Sequence[float]
_TAIL = 0.025
_MOST_FOR_AN_EXACT_TEST = 50


def cohens_kappa(confusion: ArrayLike) -> float | None:
    """There is none if both reviewers gave one and the same class throughout."""
    shares = np.asarray(confusion) / np.sum(confusion)
    by_chance = shares.sum(axis=0) @ shares.sum(axis=1)
    return float((np.trace(shares) - by_chance) / (1 - by_chance)) if by_chance < 1 else None


def intraclass_correlation(ratings: ArrayLike) -> float | None:
    """This is Shrout and Fleiss's ICC(2,1), the absolute agreement of single raters. Ratings are subjects × raters."""
    table = np.asarray(ratings, float)
    subjects, raters = table.shape
    if subjects < 2:
        return None
    rows, columns = table.mean(axis=1, keepdims=True), table.mean(axis=0)
    of_subjects, of_raters = raters * rows.var(ddof=1), subjects * columns.var(ddof=1)
    of_error = np.square(table - rows - columns + table.mean()).sum() / ((subjects - 1) * (raters - 1))
    total = of_subjects + (raters - 1) * of_error + raters * (of_raters - of_error) / subjects
    return float((of_subjects - of_error) / total) if total > 0 else None


class Described(NamedTuple):
    operations: int
    median: float | None = None
    quartiles: tuple[float, float] | None = None
    interval: tuple[float, float] | None = None  # of the median; it takes six values to reach 95%


def describe_sample(sample: Sample) -> Described:
    """The median's interval lies between two of the values, and assumes nothing of their distribution."""
    if not (values := sorted(sample)):
        return Described(0)
    lower, median, upper = np.percentile(values, [25, 50, 75]).tolist()
    rank = int(stats.binom.ppf(_TAIL, len(values), 0.5))
    return Described(len(values), median, (lower, upper), (values[rank - 1], values[-rank]) if rank else None)


class Outcome(NamedTuple):
    test: str
    statistic: float
    p: float


def compare_samples(samples: Sequence[Sample]) -> Outcome | None:
    """Test two groups by Mann and Whitney, and more by Kruskal and Wallis. That holds even if some are empty."""
    groups, samples = len(samples), [sample for sample in samples if len(sample)]
    values = [value for sample in samples for value in sample]
    if len(samples) < 2 or len(set(values)) < 2:
        return None
    if groups > 2:
        return Outcome("Kruskal\N{EN DASH}Wallis H", *map(float, stats.kruskal(*samples)))
    is_exact = len(set(values)) == len(values) and max(map(len, samples)) < _MOST_FOR_AN_EXACT_TEST
    found = stats.mannwhitneyu(*samples, method="exact" if is_exact else "asymptotic")
    return Outcome("Mann\N{EN DASH}Whitney U", *map(float, found))
