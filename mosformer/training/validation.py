"""What validation counts, and the score that follows from it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from mosformer.formats.phases import UNLABELLED
from mosformer.training.ranks import Ranks

_LEAST_PROBABILITY = 1e-30


class Tally(NamedTuple):
    """What validation counts in one video."""

    labelled: float  # seconds
    right: float
    loss: float  # its cross-entropy, summed over those seconds

    @classmethod
    def of(cls, probabilities: Tensor, truth: Tensor) -> Self:
        probabilities, truth = probabilities[truth != UNLABELLED].double(), truth[truth != UNLABELLED]
        of_truth = probabilities.gather(1, truth[:, None]).clamp(min=_LEAST_PROBABILITY)
        return cls(len(truth), int((probabilities.argmax(dim=1) == truth).sum()), -float(of_truth.log().sum()))

    @classmethod
    def together(cls, tallies: Iterable[Self]) -> Self:
        return cls._make(map(sum, zip(*tallies, strict=True)))


class Score(NamedTuple):
    accuracy: float  # in percent
    loss: float


def score(tallies: Sequence[Tally], places: Sequence[int], videos: int, ranks: Ranks, pooled: bool) -> Score:
    """Score all `videos` together with the other ranks. This rank has tallied those at `places`."""
    table = torch.zeros(videos, len(Tally._fields), dtype=torch.float64)
    for place, tally in zip(places, tallies, strict=True):
        table[place] = torch.tensor(tally, dtype=torch.float64)
    labelled, right, loss = ranks.sum(table).T
    accuracy = right.sum() / labelled.sum() if pooled else (right / labelled).mean()
    return Score(100 * accuracy.item(), (loss.sum() / labelled.sum()).item())
