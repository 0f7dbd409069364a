"""Micro-batches: how much of a batch goes through the model at once, and how their gradients add up."""

import logging
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from mosformer.layers.device import Lack, fewer, free_memory, within_memory
from mosformer.training.task import LOSS, Batch, Logged, Task

log = logging.getLogger(__name__)


def choose_micro_batch(task: Task, batch: Batch, wanted: int | None) -> int:
    """Return the `wanted` size, or else as many samples as can be trained on beside the optimiser's state."""
    task.model.train()
    if not task.divides_batches:
        if wanted and wanted < len(batch.rows):
            log.warning("compute.micro_batch is not used: batch normalisation needs all %d samples", len(batch.rows))
        return task.settings.batch_size
    if wanted:
        return wanted
    if task.model.device.type == "cpu":  # which kills a process instead of refusing it memory
        return task.cpu_micro_batch or task.settings.batch_size
    fitting = first_that_fits(len(batch.rows), lambda size: _rehearse_step(task, batch.parts(size)[0]))
    free_memory()  # NCCL sets itself up next
    return fitting


def first_that_fits(samples: int, attempt: Callable[[int], None]) -> int:
    size = samples
    while isinstance(lack := within_memory(partial(attempt, size)), Lack):
        size = fewer(samples, size, lack)
    return size


def _rehearse_step(task: Task, batch: Batch) -> None:
    trained = list(task.model.trained_parameters().values())
    # Adam's two moments, the accumulated gradients, and as much again for batches and fragmentation.
    reserved = [torch.empty_like(parameter) for parameter in trained for _ in range(6)]
    with task.model.precision():
        loss = task.loss(batch)
    torch.autograd.grad(loss, trained, allow_unused=True)
    del reserved


class _Loss(nn.Module):
    """DDP has to see the forward pass, and a task may call its model in any way."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.model, self.task = task.model, task

    def forward(self, batch: Batch | None) -> Tensor:
        if batch is None:
            return _zero_from(self.model.trained_parameters().values())
        with self.model.precision():
            return self.task.loss(batch)


class Gradients:
    """This accumulates a batch's gradients. Ranks exchange them during the last micro-batch's backward pass."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self._loss: nn.Module = _Loss(task)
        self._unsent: dict[Tensor, None] | None = None  # the parameters that an exchange under way still waits for
        if task.ranks.count > 1:
            self._loss = DistributedDataParallel(self._loss, gradient_as_bucket_view=True)
            # Or a forward pass that one rank does again would wait for the others. They follow after each epoch.
            self._loss.broadcast_buffers = False
            for parameter in task.model.trained_parameters().values():
                parameter.register_post_accumulate_grad_hook(self._note_sent)

    def add(self, batch: Batch, micro_batch: int) -> Tensor:
        """Add up a batch's gradients, and return its loss, summed over this rank's samples."""
        parts, summed = batch.parts(micro_batch), batch.rows.new_zeros((), dtype=torch.float64)
        is_shared = self.task.ranks.count > 1
        for part in parts:
            more_to_come = is_shared and part is not parts[-1]
            self.task.log_weight = samples = len(part.rows) if part.counts else 0
            with self._loss.no_sync() if more_to_come else nullcontext():  # type: ignore[operator]
                loss = self._loss(part)
                if is_shared and not more_to_come:
                    self._unsent = dict.fromkeys(self.task.model.trained_parameters().values())
                # DDP averages over the ranks, but the mean is to be over the whole batch.
                (loss * (samples * self.task.ranks.count / batch.size)).backward()
            self.task.logged.append(Logged(LOSS, mean := loss.detach(), samples))
            summed += samples * mean
        self._unsent, self.task.log_weight = None, 1
        return summed

    def abandon(self) -> None:
        """After a failure on this rank, send the others what they wait for. The gradients are then of no use."""
        if self.task.ranks.count == 1:
            return
        if self._unsent is None:
            self._loss(None).backward()
        elif self._unsent:
            _zero_from(self._unsent).backward()
        self._unsent = None

    def _note_sent(self, parameter: Tensor) -> None:
        if self._unsent:
            self._unsent.pop(parameter, None)


def _zero_from(parameters: Iterable[Tensor]) -> Tensor:
    """Return a loss that gives each parameter a gradient, and needs next to no memory."""
    return 0 * torch.stack([parameter.sum() for parameter in parameters]).sum()
