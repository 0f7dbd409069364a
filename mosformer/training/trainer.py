"""A training in progress: its steps, its validation, and all that it needs to go on after a stop."""

import logging
import operator
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from mosformer.config.method import StageSettings
from mosformer.errors import InputError
from mosformer.inference.model import Model
from mosformer.inference.videos import LabelledVideos
from mosformer.layers.device import Lack, fewer, within_memory
from mosformer.training.micro_batches import Gradients
from mosformer.training.task import Batch, Task, VideoScore

log = logging.getLogger(__name__)


@dataclass
class Progress:
    """This is how far a training has got. With the seed, `steps` fixes its schedule and every random draw."""

    steps: int = 0
    losses: list[float] = field(default_factory=list)  # one an epoch
    accuracies: list[float | None] = field(default_factory=list)  # likewise; none if it was not validated
    best_epoch: int | None = None  # from 1
    seconds: float = 0.0  # spent on it, over all jobs
    kernels: dict[str, str] = field(default_factory=dict)  # as chosen by the first job that had a choice


class Trainer:
    """This trains a task's model in place. `micro_batch` samples go through it at once, whatever the batch size.

    If it `compiles`, it does so at the first whole batch, and again if the micro-batch has had to be lowered.
    """

    def __init__(self, task: Task, micro_batch: int, compiles: bool = False) -> None:
        self.task, self.micro_batch, self.compiles = task, micro_batch, compiles
        self._compiled_sizes: set[int] = set()
        self.model: Model = task.model
        self.settings: StageSettings = task.settings
        self.ranks, self.optimiser = task.ranks, task.optimiser()
        optimised = {parameter for group in self.optimiser.param_groups for parameter in group["params"]}
        if not optimised <= set(self.model.parameters()):
            raise InputError(
                f"{self.model.description.method}: its optimiser has a parameter that is not the model's, "
                "and would be lost on resuming; make it an attribute of the model"
            )
        task.logged.clear()  # of the trial steps that chose the micro-batch
        self.gradients = Gradients(task)
        self.progress = Progress()
        self.epoch_loss = torch.zeros((), dtype=torch.float64, device=self.model.device)  # summed over its samples
        self.best_weights: dict[str, Tensor] = {}
        self.only_watches = False  # whether the task is told nothing of how validation went

    def step(self, batch: Batch) -> None:
        """Take one step of the optimiser, without waiting for the GPU."""
        at_once, logged_before = self.micro_batch, len(self.task.logged)
        while True:
            summed = within_memory(partial(self._add_gradients, batch, at_once))
            if has_failed := isinstance(summed, Lack):
                at_once = self._fewer_at_once(batch, at_once, summed)
                self.gradients.abandon()
            if not self.ranks.any(has_failed)[0]:
                break
            self.optimiser.zero_grad()  # and all ranks take the same batch again
            del self.task.logged[logged_before:]

        self.task.before_step(self.optimiser, self.progress.steps)
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.progress.steps += 1
        self.task.after_step(batch)
        self.epoch_loss += self.ranks.sum(cast(Tensor, summed))

    def _is_whole(self, batch: Batch) -> bool:
        return batch.size == min(self.settings.batch_size, len(self.task.samples))

    def _add_gradients(self, batch: Batch, at_once: int) -> Tensor:
        if self.compiles and self._is_whole(batch):
            self._compile_for(batch)
        self.model.train()
        seeds = np.random.SeedSequence([self.task.seed, self.progress.steps, self.ranks.rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        return self.gradients.add(batch, at_once)

    def _compile_for(self, batch: Batch) -> None:
        for inputs in batch.inputs.split(self.micro_batch):
            if len(inputs) not in self._compiled_sizes:
                self.model.compile_for_training(inputs)
                self._compiled_sizes.add(len(inputs))

    def _fewer_at_once(self, batch: Batch, at_once: int, lack: Lack) -> int:
        samples = len(batch.rows)
        if not self.task.divides_batches:
            raise InputError(
                f"the GPU has too little memory for {samples} samples, which batch normalisation needs at once; "
                f"lower the stage's `batch_size`, or raise `compute.gpus`: {lack.message}"
            )
        at_once = fewer(samples, at_once, lack)
        log.warning("the GPU's memory ran out, so training goes on with %d samples at once", at_once)
        if self._is_whole(batch):  # an epoch's short last batch would set it far too low
            self.micro_batch = at_once
        return at_once

    def use_kernels(self, choices: Mapping[str, str]) -> None:
        """Choose the model's kernels. They are saved with the state, and hold again when that is restored."""
        self.progress.kernels = dict(choices)
        self.model.use_kernels(choices)

    def require_finite(self) -> None:
        weights = nn.utils.get_total_norm([each.detach() for each in self.model.trained_parameters().values()])
        if not (self.epoch_loss + weights).isfinite():
            raise InputError(
                f"the loss or the weights stopped being finite by step {self.progress.steps}; "
                "lower `training.learning_rate`"
            )

    def finish_epoch(self, validation: LabelledVideos) -> dict[str, float]:
        """Validate if that is due, note the epoch, and return its scores by the names of their curves."""
        progress, settings = self.progress, self.settings
        epoch = len(progress.losses) + 1
        self.ranks.broadcast(self.model.buffers())  # batch statistics, which each rank has updated by itself
        is_due = epoch % settings.validate_every == 0 or epoch == settings.epochs
        scores = self._validate(validation) if validation.videos and is_due else {}
        accuracy = scores.get("accuracy")
        beats = operator.ge if self.task.keeps_later_of_equals else operator.gt
        before = [earlier for earlier in progress.accuracies if earlier is not None]
        is_best = accuracy is not None and all(beats(accuracy, earlier) for earlier in before)
        if is_best and settings.keep_epoch != "last":
            progress.best_epoch = epoch
            self.best_weights = {name: value.to("cpu", copy=True) for name, value in self.model.trained_state().items()}
        progress.losses.append(self.epoch_loss.item() / len(self.task.samples))
        progress.accuracies.append(accuracy)
        self.epoch_loss.zero_()
        is_test = any(video.timeline.split == "test" for video in validation.videos)  # with `keep_epoch: best_test`
        return {f"{'test' if is_test else 'validation'}/{name}": value for name, value in scores.items()}

    @property
    def is_finished(self) -> bool:
        """Tell whether all epochs are done, or validation has stalled for longer than its patience."""
        settings, epochs = self.settings, len(self.progress.losses)
        validated = {epoch: value for epoch, value in enumerate(self.progress.accuracies, 1) if value is not None}
        if settings.patience and settings.keep_epoch != "last" and epochs in validated:
            last_gain = max(validated, key=validated.__getitem__)
            if epochs >= settings.min_epochs and epochs - last_gain >= settings.patience:
                return True
        return epochs >= settings.epochs

    def _validate(self, validation: LabelledVideos) -> dict[str, float]:
        own = self.ranks.share_of([len(video) for video in validation.videos])
        task = self.task
        while isinstance(scores := within_memory(partial(task.score_videos, validation.select(own))), Lack):
            task.recognised_at_once = fewer(task.recognised_at_once, task.recognised_at_once, scores)
            log.warning("the GPU's memory ran out, so validation begins again with %d at once", task.recognised_at_once)
        table = torch.zeros(len(validation.videos), len(VideoScore._fields), dtype=torch.float64)
        for video, score in zip(own, scores, strict=True):
            table[video] = torch.tensor(score, dtype=torch.float64)
        labelled, right, loss = self.ranks.sum(table).T
        mean_loss = (loss.sum() / labelled.sum()).item()
        if not self.only_watches:
            task.after_validation(mean_loss)
        accuracy = right.sum() / labelled.sum() if task.pools_validation else (right / labelled).mean()
        return {"accuracy": 100 * accuracy.item(), "loss": mean_loss}

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        groups = {
            "model": self.model.trained_state(),
            "best": self.best_weights,
            "memory": self.task.state(),
            "epoch": {"loss": self.epoch_loss},
        }
        for name, parameter in self.model.trained_parameters().items():
            for key, value in self.optimiser.state.get(parameter, {}).items():
                if torch.is_tensor(value):
                    groups.setdefault(f"optimiser {name}", {})[key] = value
                elif value is not None:  # some optimisers count their steps in plain numbers
                    groups.setdefault(f"numbers {name}", {})[key] = torch.from_numpy(np.array(value))
        tensors = {f"{group}/{name}": tensor for group, named in groups.items() for name, tensor in named.items()}
        return tensors, asdict(self.progress)

    def restore(self, tensors: Mapping[str, Tensor], progress: Mapping[str, Any]) -> None:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            group, name = key.split("/", maxsplit=1)
            groups[group][name] = tensor
        for name, own in self.task.state().items():
            if groups["memory"][name].shape != own.shape:
                raise InputError(
                    "the training videos have changed in length, so this run cannot go on; set `stale: retrain`"
                )
            own.copy_(groups["memory"][name])
        self.model.load_state_dict({**self.model.state_dict(), **groups["model"]})
        self.best_weights = groups["best"]
        self.epoch_loss.copy_(groups["epoch"]["loss"])
        self._restore_optimiser(groups)
        chosen_now, self.progress = self.progress.kernels, Progress(**progress)
        self.use_kernels(self.progress.kernels or chosen_now)

    def _restore_optimiser(self, groups: Mapping[str, Mapping[str, Tensor]]) -> None:
        names = {parameter: name for name, parameter in self.model.named_parameters()}
        in_order = [names[parameter] for group in self.optimiser.param_groups for parameter in group["params"]]
        moments = {
            index: {key: value.clone() for key, value in groups[f"optimiser {name}"].items()}
            | {key: value.tolist() for key, value in groups[f"numbers {name}"].items()}
            for index, name in enumerate(in_order)
        }
        state = {index: values for index, values in moments.items() if values}
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state})
