"""A training's curves, as files for TensorBoard."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mosformer.training.task import LOSS
from mosformer.training.trainer import Trainer

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_SECONDS_BETWEEN_FLUSHES = 5


class Curves:
    """This turns what all ranks have logged since the last point into the next one. Only the main rank writes.

    Steps count from 0. A mean stands at the last step that it covers, and a validation at the step that follows it.
    So what a stopped job wrote after its last saved state is just what stands at the step that the next job begins
    with, or later, and TensorBoard is told to drop that.
    """

    def __init__(self, trainer: Trainer, writer: "SummaryWriter | None") -> None:
        self.trainer, self.writer = trainer, writer
        self._since = time.perf_counter()

    def add_steps(self) -> None:
        """Add a point for the steps since the last one. This waits for the GPU."""
        means, samples = self._take_means()
        if samples:
            means["training/learning_rate"] = max(float(group["lr"]) for group in self.trainer.optimiser.param_groups)
            means["training/samples_per_second"] = samples / (time.perf_counter() - self._since)
        self._write(means, self.trainer.progress.steps - 1)

    def add_epoch(self, scores: Mapping[str, float]) -> None:
        progress = self.trainer.progress
        self._write({**self._take_means()[0], **scores, "training/epoch": len(progress.losses)}, progress.steps)

    def flush(self) -> None:
        if self.writer:
            self.writer.flush()

    def restart_clock(self) -> None:
        """Leave the time since the last point out of the speed."""
        self._since = time.perf_counter()

    def _take_means(self) -> tuple[dict[str, float], float]:
        """Return the mean of each logged name over all ranks, and the number of samples that were trained on."""
        logged = self.trainer.task.logged
        own = [(name, float(value), weight) for name, value, weight in logged if weight]
        logged.clear()
        sums: dict[str, float] = defaultdict(float)
        weights: dict[str, float] = defaultdict(float)
        for of_rank in self.trainer.ranks.gather(own):
            for name, value, weight in of_rank:
                sums[name] += weight * value
                weights[name] += weight
        return {name: total / weights[name] for name, total in sums.items()}, weights[LOSS]

    def _write(self, values: Mapping[str, float], step: int) -> None:
        if self.writer:
            for name, value in values.items():
                self.writer.add_scalar(name, value, step)
        self.restart_clock()


@contextmanager
def open_curves(trainer: Trainer, folder: Path | None) -> Iterator[Curves]:
    """Go on with the curves in `folder` from the trainer's step. Without a folder, nothing is written."""
    if folder is None or not trainer.ranks.is_main:
        yield Curves(trainer, None)
        return
    from torch.utils.tensorboard import SummaryWriter  # A training without curves does not need the package.

    steps = trainer.progress.steps
    if not steps:  # An attempt that saved nothing may have had other code.
        shutil.rmtree(folder, ignore_errors=True)
    with SummaryWriter(str(folder), purge_step=steps or None, flush_secs=_SECONDS_BETWEEN_FLUSHES) as writer:
        if not steps:
            for name, settings in {"model": trainer.model.settings, "training": trainer.settings}.items():
                writer.add_text(f"settings/{name}", f"```\n{settings.model_dump_json(indent=2)}\n```", 0)
        yield Curves(trainer, writer)
