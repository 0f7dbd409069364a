"""How wrong each phase's duration and start are, as Bland and Altman measure agreement."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from mosformer.evaluation.scored import Scored
from mosformer.formats.model_card import Agreement

Quantity = Literal["duration", "start"]
QUANTITIES: tuple[Quantity, ...] = get_args(Quantity)
_LIMIT_IN_DEVIATIONS = 1.96


class Pair(NamedTuple):
    """The true and the predicted duration or start of one phase in one video, in seconds."""

    video: str
    phase: int
    true: int
    predicted: int


def find_pairs(runs: Iterable[Scored], quantity: Quantity) -> list[Pair]:
    """A duration counts where the truth or the prediction has the phase. A start, its first second, needs both."""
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
    """Compute the mean error, the bias and, from two videos or more, the limits of agreement."""
    errors = np.array([pair.predicted - pair.true for pair in pairs])
    operations, bias = len({pair.video for pair in pairs}), float(errors.mean())
    reach = _LIMIT_IN_DEVIATIONS * float(errors.std(ddof=1)) if operations > 1 else None
    limits = None if reach is None else (bias - reach, bias + reach)
    return Agreement(operations=operations, error=float(np.abs(errors).mean()), bias=bias, limits=limits)


def by_phase(pairs: Sequence[Pair]) -> dict[int, Agreement]:
    phases = sorted({pair.phase for pair in pairs})
    return {phase: agreement([pair for pair in pairs if pair.phase == phase]) for phase in phases}


def score_durations(run: Scored) -> dict[str, float]:
    """Name the errors as metrics: `duration_error` over all phases, `duration_error_P1` for the first, and so on."""
    scores: dict[str, float] = {}
    for quantity in QUANTITIES:
        pairs = find_pairs([run], quantity)
        groups = {f"_P{phase + 1}": found for phase, found in by_phase(pairs).items()}
        for suffix, found in ({"": agreement(pairs), **groups} if pairs else {}).items():
            values = {"error": found.error, "bias": found.bias}
            if found.limits:
                values["lower_limit"], values["upper_limit"] = found.limits
            scores |= {f"{quantity}_{name}{suffix}": value for name, value in values.items()}
    return scores
