"""What is remembered of the evidence: its fading means, and the highest that each has been."""

from collections.abc import Sequence

import torch
from torch import Tensor

_AT_ONCE = 128  # seconds. The work grows with the square of this


class Memory:
    """Of one video's evidence, which is from 0 to 1."""

    def __init__(self, horizons: Sequence[float], channels: int, device: torch.device) -> None:
        self.horizons = torch.tensor(horizons, dtype=torch.float64, device=device)
        self.means = torch.zeros(len(horizons), channels, dtype=torch.float64, device=device)
        self.peaks = torch.zeros_like(self.means)

    @staticmethod
    def width(horizons: Sequence[float], channels: int) -> int:
        return 2 * len(horizons) * channels

    def state(self) -> dict[str, Tensor]:
        return {"fading means": self.means, "peaks": self.peaks}

    def add(self, evidence: Tensor) -> Tensor:
        """T×channels to what is remembered after each of these seconds, T×width."""
        return torch.cat([self._add(part) for part in evidence.double().split(_AT_ONCE)])

    def _add(self, evidence: Tensor) -> Tensor:
        seconds = torch.arange(len(evidence), device=evidence.device)
        kept = (-1 / self.horizons).exp()[:, None, None]  # of a mean, from one second to the next
        shares = ((1 - kept) * kept ** (seconds[:, None] - seconds).clamp(min=0)).tril()
        means = shares @ evidence + kept ** (seconds[:, None] + 1) * self.means[:, None]  # horizons×T×channels
        highest = means.cummax(dim=1).values if len(evidence) > 1 else means  # a live step goes to ONNX, which lacks it
        peaks = highest.maximum(self.peaks[:, None])
        self.means, self.peaks = means[:, -1].clone(), peaks[:, -1].clone()
        # A root keeps a brief sighting visible in a long mean.
        remembered = torch.cat([means.sqrt(), peaks])
        return remembered.transpose(0, 1).flatten(start_dim=1).float()
