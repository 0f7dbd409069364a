"""What turns each second into features for a later network: an image encoder, or an earlier stage."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, pairwise
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from mosformer.layers.device import mixed_precision

ENCODED_AT_ONCE = 32  # seconds


class Encoder(nn.Module):
    feature_channels: int
    altered_copies = 0  # fixed ones of each video, on whose features the next stage trains as well
    mixes_precision = False  # whether it runs in bf16 on a GPU
    stored_as = torch.float32  # the type of its features in a store

    def __init__(self) -> None:
        super().__init__()
        self.encoder: Encoder | None = None  # the one before it, which is frozen
        self.runs_encoder = False  # itself, on the input that they share, instead of being given its features

    @property
    def feature_source(self) -> "Encoder | None":
        """The encoder whose features this network is given, if there is one."""
        return self.encoder.feature_source if self.encoder is not None and self.runs_encoder else self.encoder

    def features(self, seconds: Tensor) -> Tensor:
        """N seconds, as they are stored for this network, to N×feature_channels. Each second stands alone."""
        raise NotImplementedError(f"{type(self).__name__} has no `features`, so no stage can follow it")

    def altered_features(self, seconds: Tensor) -> list[Tensor]:
        """Those of each of its `altered_copies` of these seconds."""
        return []

    def load_initial_weights(self, path: Path) -> None:
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    def precision(self) -> AbstractContextManager[object]:
        return mixed_precision(self.device) if self.mixes_precision else nullcontext()

    def encode(self, seconds: Tensor) -> Tensor:
        with torch.no_grad(), self.precision():
            return self.features(seconds).float()

    def encode_with_copies(self, seconds: Tensor) -> Tensor:
        """N×channels or, if it has altered copies, N×copies×channels with the plain one first."""
        with torch.no_grad(), self.precision():
            plain, altered = self.features(seconds), self.altered_features(seconds)
        return (torch.stack([plain, *altered], dim=1) if altered else plain).to(self.stored_as)

    def observe(self, seconds: Tensor) -> Tensor:
        """N seconds of the dataset's own input, through the encoders that come before this network."""
        source = self.feature_source
        return seconds if source is None else once_for_repeats(source.encode, source.observe(seconds))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.encoder is not None:
            self.encoder.eval()
        return self


def once_for_repeats(function: Callable[[Tensor], Tensor], seconds: Tensor) -> Tensor:
    """Apply `function` to N seconds, but only once to a picture that stands still. A GPU would lose more by waiting."""
    if seconds.device.type != "cpu" or len(seconds) == 1:
        return function(seconds)
    is_new = torch.tensor([True, *(not torch.equal(*pair) for pair in pairwise(seconds))])
    return function(seconds) if is_new.all() else function(seconds[is_new])[is_new.cumsum(dim=0) - 1]
