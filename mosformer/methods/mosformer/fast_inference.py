"""What makes inference fast: weights that are folded and rounded once, and a live frame as a CUDA graph.

The graph is checked against plain launches, and given up if it fails.
"""

import logging
from collections.abc import Callable
from copy import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

from mosformer.errors import first_line
from mosformer.inference.model import Model
from mosformer.layers.device import relative_error, working_dtype
from mosformer.methods.mosformer.memory import Output, Recall
from mosformer.methods.mosformer.surgformer import Block, Surgformer

log = logging.getLogger(__name__)

Network = TypeVar("Network", bound=nn.Module)

_GRAPH_ERROR = 2e-2  # a few roundings in bf16

Forward = Callable[[Tensor, Recall], Output]


def inference_copy(model: Model) -> Model:
    """It gives the very results of the model in mixed precision, and shares all other tensors with it."""
    twin, dtype = _shallow(model.eval()), working_dtype(model.device)
    with torch.no_grad():
        for name, part in model.named_children():
            # Somebody else's network may use its weights in any way.
            if name in ("head", "history", "impressions") or isinstance(part, Surgformer):
                setattr(twin, name, _rounded(part, dtype))
    return twin


def _rounded(module: Network, dtype: torch.dtype) -> Network:
    twin, children = _shallow(module), dict(module.named_children())
    if isinstance(twin, nn.Linear | nn.Conv2d):  # whose weights autocast would round
        for name, parameter in module.named_parameters(recurse=False):
            setattr(twin, name, nn.Parameter(parameter.to(dtype), requires_grad=False))
    if isinstance(twin, Block):
        weight, bias = twin.fold()
        twin.folded = weight.to(dtype), bias.to(dtype)
        del children["temporal_fc"]  # only its bias is still read, and that in float32
    for name, child in children.items():
        setattr(twin, name, _rounded(child, dtype))
    return twin


def _shallow(module: Network) -> Network:
    """Make a copy whose children and parameters can be replaced without touching the original's."""
    twin = copy(module)
    twin._modules, twin._parameters = dict(module._modules), dict(module._parameters)
    return twin


class WeightWatch:
    """Notices when a model's weights are changed in place, as loading others does."""

    def __init__(self, model: Model) -> None:
        self._weights = [each for each in model.parameters() if not each.is_inference()]  # those keep no version
        self._versions: list[int] | None = None

    def has_news(self) -> bool:
        """Tell whether the weights have changed since the last call. The first call says that they have."""
        earlier, self._versions = self._versions, [weight._version for weight in self._weights]
        return earlier != self._versions


class Replayed:
    """Runs `forward` as a CUDA graph, for inputs of one shape. A single clip is bound by launches, not by work."""

    def __init__(self, forward: Forward) -> None:
        self.forward = forward
        self.graph: torch.cuda.CUDAGraph | None = None
        self.is_tried = False

    def __call__(self, pixels: Tensor, recall: Recall) -> Output:
        if pixels.is_cuda and not self.is_tried:
            self.is_tried = True
            try:
                with torch.cuda.device(pixels.device):
                    self._capture(pixels, recall)
            except Exception as error:
                log.warning("no CUDA graph can be used, so each frame takes longer: %s", first_line(error))
        if self.graph is None:
            return self.forward(pixels, recall)
        for held, new in zip(self.inputs, (pixels, *recall), strict=True):
            held.copy_(new)
        self.graph.replay()
        return Output(*(tensor.clone() for tensor in self.output))

    def _capture(self, pixels: Tensor, recall: Recall) -> None:
        self.inputs = [tensor.clone() for tensor in (pixels, *recall)]
        arguments = self.inputs[0], Recall(*self.inputs[1:])
        aside = torch.cuda.Stream()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):  # libraries must set themselves up before the capture, and on such a stream
            expected = [self.forward(*arguments) for _ in range(3)][-1]
        torch.cuda.current_stream().wait_stream(aside)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=aside):  # its own stream would be on the first card that it was used on
            self.output = self.forward(*arguments)
        graph.replay()
        if not relative_error(self.output.features, expected.features) <= _GRAPH_ERROR:
            raise ArithmeticError("its results differ from the plain path's")
        self.graph = graph
