"""Learning rates that change as a training goes on."""

import math

import torch
from torch import Tensor

_DROP = 0.1
_LEAST_GAIN = 1e-4  # as a share of the best loss


def cosine(progress: float) -> float:
    """Fall from 1 to 0 along a cosine, as `progress` goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


def scale_rates(optimiser: torch.optim.Optimizer, factor: float) -> None:
    """Give each group that share of the rate that it began with."""
    for group in optimiser.param_groups:
        group["lr"] = factor * group.setdefault("initial_lr", group["lr"])


class Plateau:
    """PyTorch's `ReduceLROnPlateau`, with its state in tensors, so that it resumes like all of a task's state."""

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self.best, self.stalled, self.drops = torch.tensor(math.inf).double(), torch.tensor(0), torch.tensor(0)

    @property
    def factor(self) -> float:
        return _DROP ** int(self.drops)

    def note(self, loss: float) -> None:
        if loss < self.best * (1 - _LEAST_GAIN):
            self.best.fill_(loss)
            self.stalled.zero_()
        elif self.stalled.add_(1) > self.patience:
            self.drops.add_(1)
            self.stalled.zero_()

    def state(self) -> dict[str, Tensor]:
        return {"best validation loss": self.best, "stalled validations": self.stalled, "rate drops": self.drops}
