"""What turns each second into features for a later network: an image encoder, or an earlier stage."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from itertools import chain, pairwise
from pathlib import Path
from typing import Self, TypeVar

import torch
from torch import Tensor, nn

from mosformer.layers.device import BatchLimit, mixed_precision, working_dtype

ENCODED_AT_ONCE = 32  # seconds
# Autocast rounds all weights of these layers. A subclass may compute with its weights first, so it does not count.
_ROUNDED = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.MultiheadAttention, nn.modules.linear.NonDynamicallyQuantizableLinear)

Network = TypeVar("Network", bound=nn.Module)


class Encoder(nn.Module):
    """An encoder turns each second, by itself, into features. Every model is one."""

    feature_channels: int
    altered_copies = 0  # fixed ones of each video, on whose features the next stage trains as well
    mixes_precision = False  # whether it runs in bf16 on a GPU
    mixed_layers: tuple[str, ...] = ()  # the names of those that only ever run in mixed precision
    stored_as = torch.float32  # the type of its features in a store

    def __init__(self) -> None:
        super().__init__()
        self.encoder: Encoder | None = None  # the one before it, which is frozen
        self.runs_encoder = False  # itself, on the input that they share, instead of being given its features
        self.batch_limit = BatchLimit()
        self.is_inference_copy = False

    @property
    def feature_source(self) -> "Encoder | None":
        """Return the encoder whose features this network is given, if there is one."""
        return self.encoder.feature_source if self.encoder is not None and self.runs_encoder else self.encoder

    def features(self, seconds: Tensor) -> Tensor:
        """Turn N seconds, as they are stored for this network, into N×feature_channels."""
        raise NotImplementedError(f"{type(self).__name__} has no `features`, so no stage can follow it")

    def altered_features(self, seconds: Tensor) -> list[Tensor]:
        """Return the features of each of its `altered_copies` of these seconds."""
        return []

    def load_initial_weights(self, path: Path) -> None:
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    def precision(self) -> AbstractContextManager[object]:
        return mixed_precision(self.device) if self.mixes_precision else nullcontext()

    def inference_copy(self) -> Self:
        """Return a copy whose `mixed_layers` have weights that are rounded once, and not by autocast in each call.

        It gives the same results, and shares all other tensors. It does not follow later changes to the weights.
        """
        if self.is_inference_copy:
            return self
        twin = _shallow(self.eval())
        twin.is_inference_copy, twin.encoder = True, self.encoder and self.encoder.inference_copy()
        with torch.no_grad():
            twin.round_weights(working_dtype(self.device))
        return twin

    def round_weights(self, dtype: torch.dtype) -> None:
        """Replace the `mixed_layers` of a new inference copy."""
        for name, layer in list(self.named_children()):
            if name in self.mixed_layers:
                setattr(self, name, _rounded(layer, dtype))

    def encode(self, seconds: Tensor) -> Tensor:
        return self._in_parts(self.features, seconds).float()

    def encode_with_copies(self, seconds: Tensor) -> Tensor:
        """Return N×channels or, if it has altered copies, N×copies×channels with the plain one first."""

        def with_copies(part: Tensor) -> Tensor:
            plain, altered = self.features(part), self.altered_features(part)
            return torch.stack([plain, *altered], dim=1) if altered else plain

        return self._in_parts(with_copies, seconds).to(self.stored_as)

    def _in_parts(self, function: Callable[[Tensor], Tensor], seconds: Tensor) -> Tensor:
        with torch.no_grad(), self.precision():
            return torch.cat(self.batch_limit.run(lambda part: function(seconds[part]), len(seconds)))

    def observe(self, seconds: Tensor) -> Tensor:
        """Pass N seconds of the dataset's own input through the encoders that come before this network."""
        source = self.feature_source
        return seconds if source is None else once_for_repeats(source.encode, source.observe(seconds))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.encoder is not None:
            self.encoder.eval()
        return self


def _rounded(module: Network, dtype: torch.dtype) -> Network:
    twin = _shallow(module)
    if type(module) in _ROUNDED:
        for name, parameter in module.named_parameters(recurse=False):
            setattr(twin, name, nn.Parameter(parameter.to(dtype), requires_grad=False))
    for name, child in module.named_children():
        setattr(twin, name, _rounded(child, dtype))
    return twin


def _shallow(module: Network) -> Network:
    """Make a copy whose children and parameters can be replaced without touching the original's."""
    twin = copy(module)
    twin._modules, twin._parameters = dict(module._modules), dict(module._parameters)
    return twin


def once_for_repeats(function: Callable[[Tensor], Tensor], seconds: Tensor) -> Tensor:
    """Apply `function` to N seconds, but only once to a picture that stands still. A GPU would lose more by waiting."""
    if seconds.device.type != "cpu" or len(seconds) == 1:
        return function(seconds)
    is_new = torch.tensor([True, *(not torch.equal(*pair) for pair in pairwise(seconds))])
    return function(seconds) if is_new.all() else function(seconds[is_new])[is_new.cumsum(dim=0) - 1]
