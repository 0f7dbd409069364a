"""A Markov chain over the phases. All probabilities here are logarithms."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mosformer.formats.phases import UNLABELLED

# These are added to the counts, so that what no training video showed stays possible.
_UNSEEN = 0.05  # a first or last phase, or a step back
_UNSEEN_JUMP = 1e-5  # any other transition, which a spell of wrong evidence would otherwise force too easily
_SHORTCUT = 2  # how many times likelier a jump is than the likeliest way round


class Chain(nn.Module):
    start: Tensor
    transitions: Tensor  # from × to
    end: Tensor

    def __init__(self, phases: int) -> None:
        super().__init__()
        self.register_buffer("start", torch.zeros(phases, dtype=torch.float64).log_softmax(dim=0))
        self.register_buffer("transitions", self.start.repeat(phases, 1))
        self.register_buffer("end", torch.zeros(phases, dtype=torch.float64))

    def count(self, videos: Sequence[Tensor]) -> None:
        """Estimate the chain from each video's phases. Unlabelled seconds are passed over."""
        phases = len(self.start)
        labelled = [labels[labels != UNLABELLED] for labels in videos]
        firsts = torch.cat([labels[:1] for labels in labelled]).bincount(minlength=phases)
        lasts = torch.cat([labels[-1:] for labels in labelled]).bincount(minlength=phases)
        pairs = torch.cat([labels[:-1] * phases + labels[1:] for labels in labelled]).bincount(minlength=phases**2)
        pairs = pairs.view(phases, phases).double()
        is_plausible = (pairs.T > 0) | torch.eye(phases, dtype=torch.bool)
        counts = firsts + _UNSEEN, pairs + torch.where(is_plausible, _UNSEEN, _UNSEEN_JUMP), lasts + _UNSEEN
        for probabilities, counted in zip((self.start, self.transitions, self.end), counts, strict=True):
            probabilities.copy_(counted.double().log().log_softmax(dim=-1))
        self._allow_shortcuts()

    def _allow_shortcuts(self) -> None:
        """Make it likelier to skip a phase than to spend a second in it, so that an absent phase stays absent."""
        is_change = ~torch.eye(len(self.start), dtype=torch.bool, device=self.start.device)
        changes = self.transitions.where(is_change, -math.inf)
        for phase in range(len(changes)):
            detours = changes[:, phase, None] + changes[phase] + math.log(_SHORTCUT)
            changes = changes.maximum(detours).where(is_change, -math.inf)
        self.transitions.copy_(changes.where(is_change, self.transitions).log_softmax(dim=-1))

    def filter(self, likelihoods: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        """Return each second's posterior given those up to it, T × ... × phases, and the next second's prior."""
        posteriors, chances = [], self.transitions.exp()
        for likelihood in likelihoods:
            posteriors.append((prior + likelihood).log_softmax(dim=-1))
            prior = (posteriors[-1].exp() @ chances).log()
        return torch.stack(posteriors), prior

    def best_paths(self, likelihoods: Tensor) -> Tensor:
        """Return the probability of the best path through each second and phase. The argmax is Viterbi's path."""
        before = _best_before(likelihoods, self.start, self.transitions)
        after = _best_before(likelihoods.flip(0), self.end, self.transitions.T).flip(0)
        return before + likelihoods + after


def _best_before(likelihoods: Tensor, start: Tensor, transitions: Tensor) -> Tensor:
    """Return the probability of the best path into each second and phase."""
    best = [start.expand_as(likelihoods[0])]
    for likelihood in likelihoods[:-1]:
        best.append(((best[-1] + likelihood)[..., None] + transitions).amax(dim=-2))
    return torch.stack(best)
