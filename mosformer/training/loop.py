"""The training loop, which can be stopped at any moment, and the saved states that it goes on from."""

import logging
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Any

from torch import Tensor
from tqdm import tqdm

from mosformer.config.settings import Compute
from mosformer.errors import InputError, NewerFormatError, Stopped
from mosformer.formats.jobs import STOPPED, beating
from mosformer.formats.model_file import RESUME_STATE
from mosformer.formats.tensors import Weights, checksum, for_saving, read_checked, write_safetensors
from mosformer.inference.videos import LabelledVideos
from mosformer.runs.folder import RunFolder
from mosformer.training.curves import Curves, open_curves
from mosformer.training.trainer import Trainer

log = logging.getLogger(__name__)

_STEPS_BETWEEN_POINTS = 50  # of the curves. Reading the loss means waiting for the GPU


class ResumeFolder:
    """This holds a run's saved states. It keeps the newest two, in case one is damaged."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self._last_sound: Path | None = None

    def save(self, step: int, tensors: Mapping[str, Tensor], progress: Mapping[str, Any]) -> None:
        tensors = for_saving(tensors)
        path = self.run.resume_state(step)
        write_safetensors(path, tensors, RESUME_STATE.stamp(progress=progress, checksum=checksum(tensors, progress)))
        if path != self._last_sound:
            for other in set(self.run.resume_states()) - {path, self._last_sound}:
                other.unlink()
        self._last_sound = path

    def load(self) -> tuple[Weights, dict[str, Any]] | None:
        """Return the newest state that is sound, or none if the training has not begun."""
        paths = self.run.resume_states()
        for path in reversed(paths):
            try:
                tensors, details = read_checked(path, RESUME_STATE, covered="progress")
            except NewerFormatError:
                raise
            except InputError as error:
                log.warning("%s; trying the state before it", error)
            else:
                self._last_sound = path
                return tensors, details["progress"]
        if paths:
            raise InputError(f"{paths[0].parent}: every resume state is damaged; delete the folder to start again")
        return None


def fit(trainer: Trainer, validation: LabelledVideos, run: RunFolder, compute: Compute) -> None:
    """Train to the end, and leave the model with the weights of the kept epoch."""
    resume, title = ResumeFolder(run), "/".join(run.path.parts[-3:-1])
    if state := resume.load():
        trainer.restore(*state)
        log.info("going on from step %d of %d", trainer.progress.steps, trainer.task.steps)
    progress, epochs, steps_per_epoch = trainer.progress, trainer.settings.epochs, trainer.task.steps_per_epoch
    batches = trainer.task.batches(progress.steps)
    with (
        _noting_sigterm() as asked_to_stop,
        _showing_progress(trainer, run) if trainer.ranks.is_main else nullcontext(),
        open_curves(trainer, run.path / "tensorboard" if compute.tensorboard else None) as curves,
    ):
        saver = _Saver(trainer, resume, curves, compute.save_every_seconds, asked_to_stop)
        while not trainer.is_finished:
            epoch = len(progress.losses) + 1
            label, left = f"{title} epoch {epoch}/{epochs}".strip(), epoch * steps_per_epoch - progress.steps
            hidden = None if trainer.ranks.is_main else True
            with tqdm(islice(batches, left), label, left, leave=False, disable=hidden) as bar:
                for batch in bar:
                    trainer.step(batch)
                    if progress.steps % _STEPS_BETWEEN_POINTS == 0:
                        curves.add_steps()
                        trainer.require_finite()
                    saver.save_if_due()
            saver.save()  # validation takes minutes, and cannot stop halfway
            curves.add_epoch(trainer.finish_epoch(validation))
            loss, accuracy = progress.losses[-1], progress.accuracies[-1]
            log.info("%s: loss %.4f%s", label, loss, "" if accuracy is None else f", accuracy {accuracy:.1f}%")
        saver.note_time()
    if trainer.best_weights:
        trainer.model.load_state_dict(trainer.best_weights, strict=False)
    trainer.task.finish()


@dataclass
class _Saver:
    """This saves a training's state at intervals, and when the job is asked to stop."""

    trainer: Trainer
    resume: ResumeFolder
    curves: Curves
    interval: float
    asked_to_stop: Event
    last_time: float = field(default_factory=time.monotonic)

    def note_time(self) -> None:
        earlier, self.last_time = self.last_time, time.monotonic()
        self.trainer.progress.seconds += self.last_time - earlier

    def save_if_due(self) -> None:
        is_due = time.monotonic() - self.last_time >= self.interval
        is_due, must_stop = self.trainer.ranks.any(is_due, self.asked_to_stop.is_set())
        if is_due or must_stop:
            self.save()
        if must_stop:
            self.trainer.ranks.any(True)  # were one to leave before the state is written, torchrun would end all
            raise Stopped(f"{STOPPED} {self.trainer.progress.steps}; the next job goes on from there")

    def save(self) -> None:
        self.curves.add_steps()
        self.curves.flush()  # The next job goes on after these points, so they must not be lost.
        self.trainer.require_finite()
        self.note_time()
        if self.trainer.ranks.is_main:
            self.resume.save(self.trainer.progress.steps, *self.trainer.state())
        self.note_time()
        self.curves.restart_clock()


def _showing_progress(trainer: Trainer, run: RunFolder) -> AbstractContextManager[None]:
    """Keep a file of the training's progress up to date, for `mosformer status` and `mosformer run`."""
    fixed = {
        "epochs": trainer.settings.epochs,
        "all_steps": trainer.task.steps,
        "earlier_seconds": trainer.progress.seconds,
    }
    return beating(run.heartbeat, lambda: {**fixed, "progress": asdict(trainer.progress)})


@contextmanager
def _noting_sigterm() -> Iterator[Event]:
    received = Event()
    previous = signal.signal(signal.SIGTERM, lambda *_: received.set())
    try:
        yield received
    finally:
        signal.signal(signal.SIGTERM, previous)
