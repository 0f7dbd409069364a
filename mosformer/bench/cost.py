"""What a model costs: its parameters, its operations for a second of video, and its time for a live frame."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from mosformer.config.description import ModelDescription
from mosformer.inference.model import Model
from mosformer.layers.timing import Stopwatch
from mosformer.live import Recognizer
from mosformer.methods.stages import is_offline

_FEWEST_FRAMES, _MOST_FRAMES, _ENOUGH_SECONDS = 3, 20, 1.0


class Cost(NamedTuple):
    parameters: int
    operations: int
    live_seconds: float | None  # none for a model that looks ahead


def measure_cost(model: Model, compile: bool = True) -> Cost:
    """Measure a model on its device. None of this depends on what the input shows, so it is given noise."""
    model.requires_grad_(False)  # the counter stumbles over a layer that is given a view of a trainable weight
    seconds = noise(model.description, seconds=2)  # which differ, as a picture that stands still is encoded once
    parameters = sum(parameter.numel() for parameter in model.parameters())
    operations = _operations_a_second(model, seconds)  # first, since the counter does not see into compiled code
    if is_offline(model.description):
        return Cost(parameters, operations, None)
    recognizer = Recognizer(model, compile=compile)
    return Cost(parameters, operations, _median_seconds(lambda: recognizer.step(seconds[0])))


def noise(description: ModelDescription, seconds: int) -> np.ndarray:
    """Return seconds of noise, in the form in which a model's input is stored."""
    first, rng = description.first_stage, np.random.default_rng(0)
    if first.features:
        return rng.random((seconds, first.channels or 0), np.float32)
    return rng.integers(256, size=(seconds, first.frames.size, first.frames.size, 3), dtype=np.uint8)


def _operations_a_second(model: Model, seconds: np.ndarray) -> int:
    """Count the operations that two seconds take beyond one, so that starting a stream is left out."""

    def operations(count: int) -> int:
        return count_operations(lambda: list(model.stream().follow(model.observed(seconds[:count], 1), 1)))

    return operations(2) - operations(1)


def _median_seconds(step: Callable[[], object]) -> float:
    step()  # to warm up
    times: list[float] = []
    while len(times) < _FEWEST_FRAMES or (len(times) < _MOST_FRAMES and sum(times) < _ENOUGH_SECONDS):
        times.append(Stopwatch().seconds(step))
    return statistics.median(times)


def count_operations(work: Callable[[], object]) -> int:
    """Count the operations of matrix products and convolutions, without fused kernels, which hide theirs."""
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            sdpa_kernel(SDPBackend.MATH),
            torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
            torch.backends.cudnn.flags(enabled=False),
            FlopCounterMode(display=False) as counter,
        ):
            work()
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
    return counter.get_total_flops()
