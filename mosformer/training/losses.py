"""Losses over the labelled seconds of a batch, which come out the same however it is shared among ranks."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from mosformer.errors import InputError
from mosformer.formats.phases import UNLABELLED
from mosformer.training.task import Batch, Task


def class_weights(task: Task, kind: Literal["balanced", "equal"]) -> Tensor:
    """Return each phase's weight in the loss, counted on the task's training videos alone."""
    phases = len(task.model.phases)
    weights = balanced_weights(task.data.labels, phases) if kind == "balanced" else torch.ones(phases)
    return weights.to(task.model.device)


def balanced_weights(labels: Sequence[Tensor], phases: int) -> Tensor:
    """Divide the median of the phases' counts by each one's own. An absent phase does not count, and gets 1."""
    joined = torch.cat(list(labels))
    counts = joined[joined != UNLABELLED].bincount(minlength=phases).float()
    if not counts.any():
        raise InputError("no second of the training videos has a label on one of the tracks that are learned")
    return torch.where(counts > 0, counts[counts > 0].quantile(0.5) / counts, 1.0)


def inverse_root_weights(labels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Weigh each second of one video by 1 / √(the seconds that its phase has in that video)."""
    _, phase, seconds = labels.unique(return_inverse=True, return_counts=True)
    return seconds[phase].to(dtype) ** -0.5


def weighted_cross_entropy(logits: Tensor, batch: Batch, weights: Tensor) -> Tensor:
    """Return the cross-entropy of logits ...×phases, with a weight for each phase."""
    summed = functional.cross_entropy(
        logits.float().flatten(end_dim=-2), batch.phases.flatten(), weights, ignore_index=UNLABELLED, reduction="sum"
    )
    all_weights = (weights[batch.all_phases] * (batch.all_phases != UNLABELLED)).sum()
    return _as_share_of(summed, all_weights, batch)


def cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    return weighted_cross_entropy(logits, batch, torch.ones(logits.shape[-1], device=logits.device))


def mean_where_labelled(losses: Tensor, batch: Batch) -> Tensor:
    """Average a loss that is given for each of `batch.phases` over those that are labelled."""
    summed = (losses * (batch.phases != UNLABELLED)).sum()
    return _as_share_of(summed, (batch.all_phases != UNLABELLED).sum(), batch)


def _as_share_of(summed: Tensor, whole_weight: Tensor, batch: Batch) -> Tensor:
    """The trainer weighs each part by its samples, which is undone here. A batch without any label has no loss."""
    return summed / whole_weight.where(whole_weight > 0, 1) * (batch.size / len(batch.rows))
