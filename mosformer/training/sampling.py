"""The tasks that methods build on. Their samples are windows of a video, or the features of whole videos."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from mosformer.errors import InputError
from mosformer.formats.phases import UNLABELLED
from mosformer.layers.device import upload
from mosformer.training.augmentation import ClipJitter
from mosformer.training.task import Batch, Draw, Places, Rows, Task

Seconds = NDArray[np.int64]  # counted from the start of a video


class WindowTask(Task):
    """A batch's `inputs` are B × the model's window × one second's input, and its `phases` are B."""

    jitter: ClipJitter | None = None  # the augmentation of its pixels

    @property
    def sample_every(self) -> int:
        """Return the seconds from one sample to the next."""
        return 1

    def list_samples(self) -> Rows:  # video, second, phase
        samples = []
        for video, phases in enumerate(labels.numpy() for labels in self.data.labels):
            seconds = np.arange(0, len(phases), self.sample_every)
            seconds = seconds[phases[seconds] != UNLABELLED]
            samples.append(np.stack([np.full_like(seconds, video), seconds, phases[seconds]], axis=1))
        return np.concatenate(samples)

    def read(self, draw: Draw) -> NDArray[Any]:
        return self.windows(draw.samples[draw.rows])

    def windows(self, samples: Rows) -> NDArray[Any]:
        frames, stride = self.model.window_frames, self.model.window_stride
        return np.stack([self.data.videos[video].window(second, frames, stride) for video, second in samples[:, :2]])

    def assemble(self, draw: Draw, stored: Tensor) -> Batch:
        rows, phases = (upload(each, stored.device) for each in (draw.rows, draw.samples[:, 2]))
        places = Places(self.data, videos=draw.samples[:, 0], seconds=draw.samples[:, 1])
        return Batch(self.augment(stored, draw), rows, phases, draw.counts, places=places)

    def augment(self, stored: Tensor, draw: Draw) -> Tensor:
        """Make the training view of this rank's windows. Without `jitter`, it is the test view."""
        return self.jitter(self, stored, draw) if isinstance(self.jitter, ClipJitter) else self.model.input.view(stored)


@dataclass(frozen=True)
class SequenceBatch(Batch):
    """This batch also knows which second each row of its windows shows."""

    all_seconds: Tensor  # that the rows of the whole batch show

    @property
    def seconds(self) -> Tensor:
        return self.all_seconds[self.rows]


class SequenceTask(WindowTask):
    """A batch's `phases` are B × `scored_rows`, the last of each window. Outside its video, a row is zeros."""

    scored_rows: int

    @abstractmethod
    def shown(self, draw: Draw) -> Seconds:
        """Return the seconds that each window of the whole batch shows."""

    def read(self, draw: Draw) -> NDArray[Any]:
        videos = [self.data.videos[video] for video in draw.samples[draw.rows, 0]]
        windows = []
        for video, seconds in zip(videos, self.shown(draw)[draw.rows], strict=True):
            windows.append(video.at(seconds.clip(0, len(video) - 1)))
            windows[-1][(seconds < 0) | (seconds >= len(video))] = 0
        return np.stack(windows)

    def assemble(self, draw: Draw, stored: Tensor) -> SequenceBatch:
        rows, phases, seconds = (
            upload(each, stored.device) for each in (draw.rows, self.phases_of(draw), self.shown(draw))
        )
        return SequenceBatch(self.augment(stored, draw), rows, phases, draw.counts, seconds)

    def phases_of(self, draw: Draw) -> NDArray[np.int64]:
        return self.at_scored_rows(self.data.labels, draw, outside=UNLABELLED)

    def at_scored_rows(self, targets: Sequence[Tensor], draw: Draw, outside: int) -> NDArray[Any]:
        """Pick the whole batch's targets from those of each video."""
        return Places(self.data, draw.samples[:, 0], self.shown(draw)[:, -self.scored_rows :]).pick(targets, outside)


class VideoTask(Task):
    """A batch's `inputs` are B × seconds × channels, and its `phases` B × seconds, with -1 where there is no label.

    Shorter videos are padded at the end, which a causal network never sees before it is done with them.
    """

    def list_samples(self) -> Rows:
        if not self.model.description.channels:
            raise InputError(f'{self.model.description.method}: whole videos are features, so set `reads = "features"`')
        return np.arange(len(self.data.videos))

    def read(self, draw: Draw) -> NDArray[Any]:
        longest = max(len(self.data.videos[video]) for video in draw.samples)
        videos = [self.data.videos[video] for video in draw.samples[draw.rows]]
        return np.stack([np.pad(video.whole(), [(0, longest - len(video)), (0, 0)]) for video in videos])

    def assemble(self, draw: Draw, stored: Tensor) -> Batch:
        lengths, seconds = [[len(self.data.videos[video])] for video in draw.samples], np.arange(stored.shape[1])
        places = Places(self.data, draw.samples, np.where(seconds < lengths, seconds, -1))
        rows, phases = (upload(each, stored.device) for each in (draw.rows, places.pick(self.data.labels)))
        return Batch(stored, rows, phases, draw.counts, places=places)
