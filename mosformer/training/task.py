"""One stage's training. Each batch depends only on the seed and its step, so not on who computes it, or when."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from mosformer.config.method import StageSettings
from mosformer.errors import InputError
from mosformer.formats.phases import UNLABELLED
from mosformer.inference.model import Model
from mosformer.inference.videos import LabelledVideos, Video
from mosformer.layers.device import prefetched, upload
from mosformer.training.ranks import Ranks

SHUFFLING, AUGMENTING = range(2)  # independent streams of random numbers
LOSS = "training/loss"  # among the curves
_BATCHES_AHEAD = 4
_LEAST_PROBABILITY = 1e-30

Rows = NDArray[np.int64]


class Draw(NamedTuple):
    """A draw is the samples of one step, and says which of them fall to this rank."""

    step: int
    samples: Rows  # of the whole batch
    rows: Rows  # where this rank's stand among them
    counts: bool  # false for the stand-in sample of a rank that a short batch has nothing for


class Places(NamedTuple):
    """These are the videos and seconds that a whole batch's labels are taken from."""

    data: LabelledVideos
    videos: Rows  # B
    seconds: Rows  # B, or B × T. They may lie outside their video

    def pick(self, targets: Sequence[Tensor], outside: int = UNLABELLED) -> NDArray[Any]:
        """Pick the batch's targets from those of each video, which have a value or a vector for each second."""
        picked = []
        for video, seconds in zip(self.videos, self.seconds.reshape(len(self.videos), -1), strict=True):
            own = targets[video].numpy()
            picked.append(own.take(seconds, axis=0, mode="clip"))
            picked[-1][(seconds < 0) | (seconds >= len(own))] = outside
        return np.stack(picked).reshape(*self.seconds.shape, *own.shape[1:])


@dataclass(frozen=True)
class Batch:
    """This part of a step's batch goes through the network at once. What no loss asks for is never uploaded."""

    inputs: Tensor
    rows: Tensor  # where they stand in the whole batch
    all_phases: Tensor  # the labels of the whole batch
    counts: bool
    places: Places | None = field(default=None, kw_only=True)  # from the tasks that users build on

    @property
    def phases(self) -> Tensor:
        """These are the labels of `inputs`."""
        return self.all_phases[self.rows]

    @property
    def videos(self) -> Tensor:
        """Each sample is from the video with this place in the task's `video_names`."""
        return self._own(self._places.videos)

    @property
    def seconds(self) -> Tensor:
        """Each of `phases` is the label of this second, counted from the first that the model sees of its video."""
        return self._own(self._places.seconds)

    @property
    def lengths(self) -> Tensor:
        """Each sample's operation lasts this many seconds."""
        return self._own(np.array([len(self._places.data.videos[video]) for video in self._places.videos]))

    @property
    def tracks(self) -> dict[str, Tensor]:
        """These are the labels of the same seconds on each further track. A multi-label one adds an axis of classes."""
        return {name: self._own(self._places.pick(labels)) for name, labels in self._places.data.tracks.items()}

    @property
    def size(self) -> int:
        """This is the size of the whole batch."""
        return len(self.all_phases)

    def labelled_by(self, track: str) -> Self:
        """Return this batch with a track in the place of its phases."""
        labels = self._places.pick(self._places.data.tracks[track])
        return replace(self, all_phases=upload(labels, self.rows.device))

    def parts(self, micro_batch: int) -> list[Self]:
        pairs = zip(self.inputs.split(micro_batch), self.rows.split(micro_batch), strict=True)
        return [replace(self, inputs=inputs, rows=rows) for inputs, rows in pairs]

    @property
    def _places(self) -> Places:
        assert self.places, "its task did not say where the samples are from"
        return self.places

    def _own(self, of_all: NDArray[Any]) -> Tensor:
        return upload(of_all, self.rows.device)[self.rows]


class VideoScore(NamedTuple):
    """These are the sums from which one validation video's accuracy and loss follow."""

    labelled: float  # seconds
    right: float
    loss: float  # its cross-entropy, summed over those seconds

    @classmethod
    def of(cls, probabilities: Tensor, truth: Tensor) -> Self:
        probabilities, truth = probabilities[truth != UNLABELLED].double(), truth[truth != UNLABELLED]
        of_truth = probabilities.gather(1, truth[:, None]).clamp(min=_LEAST_PROBABILITY)
        return cls(len(truth), int((probabilities.argmax(dim=1) == truth).sum()), -float(of_truth.log().sum()))

    @classmethod
    def together(cls, scores: Iterable[Self]) -> Self:
        return cls._make(map(sum, zip(*scores, strict=True)))


class Logged(NamedTuple):
    """This is a value for the curves. A tensor stays on its device until they take their next point."""

    name: str
    value: Tensor | float
    weight: int  # in the mean


class Task(ABC):
    """A task is all that the loop asks of a method: batches, a loss, an optimiser, validation and its state."""

    cpu_micro_batch: int | None = None  # the whole batch
    shuffles = True
    pools_validation = False  # whether accuracy is over all validation seconds, and not a mean over videos
    keeps_later_of_equals = True  # among epochs that validate equally well

    def __init__(self, model: Model, data: LabelledVideos, settings: StageSettings, seed: int, ranks: Ranks) -> None:
        self.model: Any = model
        self.settings: Any = settings
        self.data, self.seed, self.ranks = data, seed, ranks
        self.logged: list[Logged] = []
        self.log_weight = 1  # While `loss` runs, it is the number of its samples.
        self.samples = self.list_samples()
        if not len(self.samples):
            raise InputError(f"{model.description.method}: the training videos are too short to give it any sample")
        self.steps_per_epoch = math.ceil(len(self.samples) / settings.batch_size)
        self.steps = self.steps_per_epoch * settings.epochs
        self.recognised_at_once = settings.batch_size  # in validation, until memory runs out

    @abstractmethod
    def list_samples(self) -> Rows:
        """List the samples of an epoch, one in each row."""

    @abstractmethod
    def read(self, draw: Draw) -> NDArray[Any]:
        """Read a step's stored input. This runs ahead of the step, in a thread."""

    @abstractmethod
    def assemble(self, draw: Draw, stored: Tensor) -> Batch:
        """Make the batch from what was read, which is on the model's device by now."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor:
        """Return the mean loss of `batch.inputs`."""

    @abstractmethod
    def optimiser(self) -> torch.optim.Optimizer:
        """Return a new optimiser over parameters of the model."""

    def before_step(self, optimiser: torch.optim.Optimizer, step: int) -> None:  # noqa: B027
        """Clip the gradients, or set the rate. That must follow from `step` alone, or a resumed run would differ."""

    def after_step(self, batch: Any) -> None:  # noqa: B027
        """Update the task's own state, once the optimiser has stepped."""

    def state(self) -> dict[str, Tensor]:
        """Return the tensors that it keeps between steps. Resuming copies into them."""
        return {}

    def recognise(self, videos: Sequence[Video]) -> list[Tensor]:
        """Return each validation video's probabilities. They are computed online, as in the test."""
        return self.model.stream().recognise(videos, self.recognised_at_once)

    def score_videos(self, validation: LabelledVideos) -> list[VideoScore]:
        """Score each validation video."""
        probabilities = self.recognise(validation.videos)
        return [VideoScore.of(found, truth) for found, truth in zip(probabilities, validation.labels, strict=True)]

    def after_validation(self, loss: float) -> None:  # noqa: B027
        """Update the task's own state from the mean cross-entropy of the validation seconds."""

    def finish(self) -> None:  # noqa: B027
        """Complete the model, which now has the weights of the kept epoch."""

    def log(self, name: str, value: Tensor | float) -> None:
        """Add a value to the curve `method/name`, which shows means. It does not wait for the GPU."""
        if isinstance(value, Tensor) and value.numel() != 1:
            raise InputError(
                f"{self.model.description.method}: `log` takes one number, but {name!r} has the shape "
                f"{tuple(value.shape)}; log its mean"
            )
        kept = value.detach().clone() if isinstance(value, Tensor) else float(value)
        self.logged.append(Logged(f"method/{name}", kept, self.log_weight))

    @property
    def video_names(self) -> list[str]:
        """These are the names of the training videos."""
        return [video.name for video in self.data.videos]

    @property
    def divides_batches(self) -> bool:
        """Tell whether micro-batches give the same step. With batch normalisation they do not."""
        modules = self.model.modules()
        return not any(isinstance(module, _BatchNorm) and module.training for module in modules)

    def rng(self, stream: int, *keys: int) -> Generator:
        return np.random.default_rng([self.seed, stream, *keys])

    def batch(self, step: int) -> Batch:
        return self._finish(*self._read_ahead(step))

    def batches(self, first_step: int = 0) -> Iterator[Batch]:
        """Threads read them ahead. All the rest happens on the device, beside the step before."""
        return prefetched(self._batches(first_step), self.model.device)

    def _batches(self, first_step: int) -> Iterator[Batch]:
        with ThreadPoolExecutor(_BATCHES_AHEAD) as readers:
            steps = range(first_step, self.steps)
            ahead = deque(readers.submit(self._read_ahead, step) for step in steps[:_BATCHES_AHEAD])
            for step in steps:
                if step + _BATCHES_AHEAD < self.steps:
                    ahead.append(readers.submit(self._read_ahead, step + _BATCHES_AHEAD))
                yield self._finish(*ahead.popleft().result())

    def _read_ahead(self, step: int) -> tuple[Draw, Tensor]:
        epoch, position = divmod(step, self.steps_per_epoch)
        size = self.settings.batch_size
        order = _order(len(self.samples), self.seed, epoch) if self.shuffles else np.arange(len(self.samples))
        samples = self.samples[order[position * size : (position + 1) * size]]
        own = np.array_split(np.arange(len(samples)), self.ranks.count)[self.ranks.rank]
        draw = Draw(step, samples, own if len(own) else np.zeros(1, np.int64), counts=len(own) > 0)
        stored = torch.from_numpy(self.read(draw))
        return draw, stored.pin_memory() if self.model.device.type == "cuda" else stored

    def _finish(self, draw: Draw, stored: Tensor) -> Batch:
        return self.assemble(draw, upload(stored, self.model.device))


@lru_cache(maxsize=2)
def _order(samples: int, seed: int, epoch: int) -> Rows:
    return np.random.default_rng([seed, SHUFFLING, epoch]).permutation(samples)
