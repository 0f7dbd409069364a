from itertools import pairwise, product

import pytest
import torch

from mosformer.formats.phases import UNLABELLED
from mosformer.methods.evidence.chain import Chain


def tiny_case(seed):
    torch.manual_seed(seed)
    phases, seconds = 2 + seed % 2, 1 + seed % 6
    chain = Chain(phases)
    chain.count([torch.randint(phases, (9,)) for _ in range(3)])
    return chain, 2 * torch.randn(seconds, phases, dtype=torch.float64)


def every_path(chain, likelihoods):
    """With its log-probability."""
    seconds, phases = likelihoods.shape
    return {
        path: chain.start[path[0]]
        + sum(chain.transitions[pair] for pair in pairwise(path))
        + sum(likelihoods[pair] for pair in enumerate(path))
        for path in product(range(phases), repeat=seconds)
    }


@pytest.mark.parametrize("seed", range(12))
def test_the_filter_equals_a_sum_over_every_path(seed):
    chain, likelihoods = tiny_case(seed)
    for second, posterior in enumerate(chain.filter(likelihoods, chain.start)[0]):
        sums = torch.zeros_like(posterior)
        for path, score in every_path(chain, likelihoods[: second + 1]).items():
            sums[path[-1]] += score.exp()
        torch.testing.assert_close(posterior.exp(), sums / sums.sum())


@pytest.mark.parametrize("seed", range(12))
def test_viterbis_path_is_the_best_of_every_path(seed):
    chain, likelihoods = tiny_case(seed)
    paths = {path: score + chain.end[path[-1]] for path, score in every_path(chain, likelihoods).items()}
    found = chain.best_paths(likelihoods)
    assert tuple(found.argmax(dim=1).tolist()) == max(paths, key=paths.get)
    for second, phase in product(*map(range, likelihoods.shape)):
        best = max(score for path, score in paths.items() if path[second] == phase)
        torch.testing.assert_close(found[second, phase], best)


def test_transitions_are_counted_within_videos_and_over_unlabelled_seconds():
    chain = Chain(2)
    chain.count([torch.tensor([UNLABELLED, 0, 0, UNLABELLED, 1]), torch.tensor([0, 0])])
    assert chain.start.exp().tolist() == pytest.approx([2.05 / 2.1, 0.05 / 2.1])
    assert chain.transitions.exp().flatten().tolist() == pytest.approx([2.05 / 3.05, 1 / 3.05, 0.5, 0.5], abs=1e-4)
    assert chain.end.exp().tolist() == pytest.approx([0.5, 0.5])


def test_an_order_that_training_never_showed_stays_possible():
    chain, course = Chain(4), torch.tensor([3, 2, 0, 2]).repeat_interleave(30)
    chain.count([torch.arange(3).repeat_interleave(1000)] * 40)
    likelihoods = torch.eye(4, dtype=torch.float64)[course] * 2
    assert torch.equal(chain.best_paths(likelihoods).argmax(dim=1), course)
    assert torch.equal(chain.filter(likelihoods, chain.start)[0].argmax(dim=1)[29::30], course[29::30])


@pytest.mark.parametrize("course", [[0, 2, 3, 4], [0, 4], [0, 1, 4, 2]])
def test_a_phase_that_an_operation_skips_gets_no_second(course):
    chain, course = Chain(5), torch.tensor(course).repeat_interleave(50)
    chain.count([torch.arange(5).repeat_interleave(200)] * 4)
    assert torch.equal(chain.best_paths(torch.eye(5, dtype=torch.float64)[course]).argmax(dim=1), course)
