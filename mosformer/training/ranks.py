"""The processes that share a training: those that torchrun started, or just this one."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import Tensor, distributed

# Long enough for one rank to validate a long video, or write the resume state, while the others wait.
_PATIENCE = timedelta(hours=12)

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    """This is one process's place among those that share a training."""

    rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def sum(self, tensor: Tensor) -> Tensor:
        if self.count > 1:
            distributed.all_reduce(tensor)
        return tensor

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Give every rank the main one's values."""
        if self.count > 1:
            for tensor in tensors:
                distributed.broadcast(tensor, src=0)

    def gather(self, value: Value) -> list[Value]:
        """Return each rank's value, the main one's first. They travel on the CPU."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def any(self, *flags: bool) -> list[bool]:
        """Tell for each flag whether any rank has raised it. They travel on the CPU, so no GPU is waited for."""
        if self.count == 1:
            return list(flags)
        return (self.sum(torch.tensor(flags, dtype=torch.int32)) > 0).tolist()

    def share_of(self, costs: Sequence[int]) -> list[int]:
        """Return this rank's items, where the dearest that is left always goes to the rank with the least to do."""
        loads, own = [0] * self.count, []
        for item in sorted(range(len(costs)), key=lambda item: -costs[item]):
            idlest = loads.index(min(loads))
            loads[idlest] += costs[item]
            if idlest == self.rank:
                own.append(item)
        return own


ALONE = Ranks()


@contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    if int(os.getenv("WORLD_SIZE", "1")) == 1:
        yield Ranks()
        return
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    yield Ranks(distributed.get_rank(), distributed.get_world_size())
    distributed.destroy_process_group()
