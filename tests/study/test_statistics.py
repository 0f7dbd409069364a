"""The study's statistics, against published worked examples."""

import pytest

from mosformer.app.statistics import cohens_kappa, compare_samples, describe_sample, intraclass_correlation
from mosformer.evaluation.scored import Pair, agreement


def test_kappa_of_cohen_1960():
    assert cohens_kappa([[88, 14, 18], [10, 40, 10], [2, 6, 12]]) == pytest.approx(0.492, abs=5e-4)
    assert cohens_kappa([[5, 0], [0, 0]]) is None


def test_icc_of_shrout_and_fleiss_1979():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert intraclass_correlation(ratings) == pytest.approx(0.29, abs=5e-3)
    assert (intraclass_correlation([[1, 2]]), intraclass_correlation([[3, 3], [3, 3]])) == (None, None)


def test_limits_of_bland_and_altman_1986():
    """They give a mean difference of -2.1 l/min between two peak flow meters, with a standard deviation of 38.8."""
    wright = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
    mini = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
    found = agreement([Pair(str(subject), 0, *both) for subject, both in enumerate(zip(mini, wright, strict=True))])
    assert (found.bias, (found.limits[1] - found.bias) / 1.96) == pytest.approx((-2.1, 38.8), abs=0.05)


def test_mann_whitney_of_hollander_and_wolfe_1973():
    """Their permeabilities of the chorioamnion, which R's manual repeats, give a one-sided p of 0.1272."""
    at_term = [0.80, 0.83, 1.89, 1.04, 1.45, 1.38, 1.91, 1.64, 0.73, 1.46]
    _, statistic, p = compare_samples([at_term, [1.15, 0.88, 0.90, 0.74, 1.21]])
    assert (statistic, p / 2) == pytest.approx((35, 0.1272), abs=5e-5)


def test_kruskal_wallis_of_hollander_and_wolfe_1973():
    """Their half-times of mucociliary clearance, which R's manual repeats too."""
    _, statistic, p = compare_samples([[2.9, 3.0, 2.5, 2.6, 3.2], [3.8, 2.7, 4.0, 2.4], [2.8, 3.4, 3.7, 2.2, 2.0]])
    assert (statistic, p) == pytest.approx((0.77143, 0.68), abs=5e-5)
    assert compare_samples([[1, 1], [1], [1]]) is None
    assert compare_samples([[1, 2], [], [3]]).test.startswith("Kruskal"), "as the figure's caption says"


@pytest.mark.parametrize(("count", "ranks"), [(5, None), (6, (1, 6)), (10, (2, 9)), (20, (6, 15)), (100, (40, 61))])
def test_the_interval_of_a_median_has_the_ranks_of_the_sign_tests_table(count, ranks):
    assert describe_sample(range(count, 0, -1)).interval == ranks
