"""Online inference: each second is recognised from that second and earlier ones only."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from tqdm import tqdm

from mosformer.errors import InputError
from mosformer.inference.videos import Second, Video, in_chunks
from mosformer.layers.device import upload
from mosformer.layers.inputs import FeatureInput

if TYPE_CHECKING:
    from mosformer.inference.model import Model

_FEATURE_SECONDS_AT_ONCE = 1024
_ROWS_AT_ONCE = 32_768  # in all the windows of a batch
_CHECKED_SECONDS = 32
_ROUNDING, _ROUNDING_IN_BF16 = 2e-3, 5e-2


class Stream(ABC):
    """A stream follows one operation. It is given each second as the network reads it, after any encoder."""

    def __init__(self, model: "Model") -> None:
        self.model: Any = model.eval()
        self.reset()

    @abstractmethod
    def reset(self) -> None:
        """Begin another operation."""

    @abstractmethod
    def step(self, second: Tensor) -> Tensor:
        """Return the probabilities of the next second's phase."""

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """Return all that it remembers, in tensors of its own whose shapes never change. Restoring copies into them."""

    def advance(self, seconds: Tensor) -> Tensor:
        """Do as `step` does for each of several seconds. A stream overrides this where all at once is faster."""
        return torch.stack([self.step(second) for second in seconds])

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Go on from a copy of an earlier `state`."""
        self.reset()
        for name, tensor in self.state().items():
            tensor.copy_(state[name])

    @contextmanager
    def inferring(self) -> Iterator[None]:
        with torch.no_grad(), self.model.precision():
            yield

    def seconds_at_once(self, batch_size: int) -> int:
        return _FEATURE_SECONDS_AT_ONCE if isinstance(self.model.input, FeatureInput) else batch_size

    def follow(self, seconds: Iterable[Second], batch_size: int) -> Iterator[Tensor]:
        """Go through one video in bounded memory, and yield the probabilities of a few seconds at a time."""
        self.reset()
        for chunk in in_chunks(seconds, self.seconds_at_once(batch_size), self.model.device):
            with self.inferring():
                probabilities = self._advance_in_parts(chunk).float()
            yield probabilities

    def _advance_in_parts(self, seconds: Tensor) -> Tensor:
        """Advance by all of `seconds`. If memory runs out on the way, go back, and take fewer at once."""
        before = {name: tensor.clone() for name, tensor in self.state().items()}
        parts = self.model.batch_limit.run(
            lambda part: self.advance(seconds[part]), len(seconds), undo=lambda: self.restore(before)
        )
        return torch.cat(parts)

    def recognise(self, videos: Sequence[Video], batch_size: int) -> list[Tensor]:
        """Return each video's probabilities, seconds × phases, on the CPU."""
        progress = tqdm(videos, desc="recognising", unit=" videos", leave=False, disable=None, delay=2)
        return [torch.cat(list(self.follow(video, batch_size))).cpu() for video in progress]

    def outputs(self, videos: Sequence[Video], batch_size: int) -> list[Video]:
        """Return videos whose features are these probabilities."""
        pairs = zip(videos, self.recognise(videos, batch_size), strict=True)
        return [video.holding(probabilities.numpy()) for video, probabilities in pairs]

    def recognise_told(self, videos: Sequence[Video], batch_size: int, history: Sequence[Tensor]) -> list[Tensor]:
        """Recognise videos with their true phases in place of the model's own past decisions."""
        raise NotImplementedError(f"{type(self).__name__} keeps no history")


class BatchedStream(Stream):
    """This stream does its work in `advance`, so that a live second and a whole video take the same path."""

    @abstractmethod
    def advance(self, seconds: Tensor) -> Tensor: ...

    def step(self, second: Tensor) -> Tensor:
        return self.advance(second[None])[0]


class Recent:
    """This buffer holds the seconds that were added last, and `reach` more. Before the video, they are zeros.

    Seconds count from the start of the video, and their numbers stay on the CPU.
    """

    def __init__(
        self, reach: int, shape: Sequence[int], device: torch.device, dtype: torch.dtype = torch.float32
    ) -> None:
        self._kept, self._count = torch.zeros(reach, *shape, dtype=dtype, device=device), torch.tensor(0)

    def add(self, values: Tensor) -> Tensor:
        """Add the next seconds, and return their numbers."""
        seconds = self._count + torch.arange(len(values))
        self._known, self._earliest = torch.cat([self._kept, values]), self._count - len(self._kept)
        self._kept, self._count = self._known[len(values) :].clone(), self._count + len(values)
        return seconds

    def __getitem__(self, seconds: Tensor) -> Tensor:
        return self._known[upload(seconds - self._earliest, self._known.device)]

    def state(self, name: str) -> dict[str, Tensor]:
        return {f"recent {name}": self._kept, f"count of {name}": self._count}


def ending_at(seconds: Tensor, rows: int, stride: int = 1) -> Tensor:
    """Return the N × rows seconds of the windows that end at N `seconds`. They may reach before second 0."""
    return seconds[:, None] - stride * torch.arange(rows - 1, -1, -1, device=seconds.device)


def windows_at(seconds: Tensor, model: "Model") -> Tensor:
    """Return the seconds of the model's windows that end at `seconds`. Near the start, the earliest one repeats."""
    earliest = seconds[:, None] % model.window_stride
    return ending_at(seconds, model.window_frames, model.window_stride).maximum(earliest)


class WindowStream(BatchedStream):
    """This stream gives a network one window of its input. A subclass may choose the window, and how it is read."""

    def reset(self) -> None:
        model = self.model
        reach = (model.window_frames - 1) * model.window_stride
        self.recent = Recent(reach, model.input.stored_shape, model.device, model.input.dtype)

    def state(self) -> dict[str, Tensor]:
        return self.recent.state("input")

    def advance(self, seconds: Tensor) -> Tensor:
        shown = self.shown(self.recent.add(seconds))
        at_once = max(_ROWS_AT_ONCE // shown.shape[1], 1)
        batches = (shown[first : first + at_once] for first in range(0, len(shown), at_once))
        logits = [self.logits(self.model.input.view(self.recent[batch]), batch) for batch in batches]
        return torch.cat(logits).float().softmax(dim=-1)

    def shown(self, seconds: Tensor) -> Tensor:
        """Return the seconds in the window of each of these."""
        return windows_at(seconds, self.model)

    def logits(self, windows: Tensor, shown: Tensor) -> Tensor:
        """Return the logits of the windows of consecutive seconds."""
        return self.model(windows)


class StackedStream(Stream):
    """This stream gives the probabilities of the one `below` to the one `above`."""

    def __init__(self, below: Stream, above: Stream) -> None:
        self.below, self.above = below, above
        super().__init__(above.model)

    def reset(self) -> None:
        self.below.reset()
        self.above.reset()

    def state(self) -> dict[str, Tensor]:
        return self.above.state() | {f"below: {name}": tensor for name, tensor in self.below.state().items()}

    def step(self, second: Tensor) -> Tensor:
        with self.below.inferring():
            probabilities = self.below.step(second).float()
        return self.above.step(probabilities)

    def follow(self, seconds: Iterable[Second], batch_size: int) -> Iterator[Tensor]:
        chunks = self.below.follow(seconds, batch_size)
        return self.above.follow((second for chunk in chunks for second in chunk.float().cpu().numpy()), batch_size)

    def recognise(self, videos: Sequence[Video], batch_size: int) -> list[Tensor]:
        return self.above.recognise(self.below.outputs(videos, batch_size), batch_size)


def require_online(model: "Model", video: Video) -> None:
    """Refuse a network whose answers change when it is given later seconds at the same time."""
    beginning, stream = video.beginning(_CHECKED_SECONDS), model.stream()
    (at_once,) = stream.recognise([beginning], _CHECKED_SECONDS)
    stream.reset()
    with stream.inferring():
        one_by_one = torch.stack([stream.step(chunk[0]) for chunk in in_chunks(beginning, 1, model.device)])
    difference = float((at_once - one_by_one.cpu()).abs().max())
    if difference > (_ROUNDING_IN_BF16 if model.mixes_precision and model.device.type == "cuda" else _ROUNDING):
        raise InputError(
            f"{model.description.method}: its probabilities differ by {difference:.2g} between single seconds and "
            "several at once, so it may see the future. Does a layer mix the batch, as without `batch_first=True`?"
        )
