"""Timing a piece of work, for `mosformer bench`, the pilot, the choice of kernels and the benchmarks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter, process_time

import torch

from mosformer.layers.device import wait_for

Work = Callable[[], object]


@dataclass(frozen=True)
class Stopwatch:
    """A stopwatch waits for what is queued on its device, before it starts and before it stops."""

    device: torch.device | None = None
    counts_cpu_time: bool = False  # of this process, in place of the time that passes

    def seconds(self, work: Work, calls: int = 1, warm_ups: int = 0) -> float:
        """Return the mean time of a call."""
        for _ in range(warm_ups):
            work()
        start = self._now()
        for _ in range(calls):
            work()
        return (self._now() - start) / calls

    def best(self, work: Work, rounds: int, calls: int = 1) -> float:
        """Return that mean in the fastest of several rounds."""
        return min(self.seconds(work, calls) for _ in range(rounds))

    def in_turns(self, works: Sequence[Work], rounds: int) -> list[tuple[float, ...]]:
        """Return the times of each work. They take turns, so that whatever else runs slows them all alike."""
        return list(zip(*([self.seconds(work) for work in works] for _ in range(rounds)), strict=True))

    def _now(self) -> float:
        if self.device:
            wait_for(self.device)
        return process_time() if self.counts_cpu_time else perf_counter()
