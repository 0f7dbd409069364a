"""Recognising a whole recording from few of its seconds: a glance every few, and a close look where it matters.

A model is taken in two halves: what looks at each picture alone, and the stream that follows its outputs over time.
Between the seconds that were looked at, these outputs are interpolated. So this is only for models that look ahead.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from mosformer.datasets.video.extraction import Reader
from mosformer.datasets.video.seeking import in_parallel
from mosformer.formats.stores import Features
from mosformer.inference.model import Model
from mosformer.inference.stream import StackedStream, Stream
from mosformer.inference.videos import Second
from mosformer.layers.encoder import Encoder
from mosformer.methods.stages import is_offline
from mosformer.methods.tuned import TUNED_ENCODER

GLANCE_EVERY = 4  # seconds
_MARGIN = GLANCE_EVERY  # seconds that get a close look on each side of a transition or a doubt
_SHORT = 60  # seconds. Skimming so short a recording would save no time to speak of, so all of it gets a close look
_SURE = 0.7  # a confidence that leaves no doubt


class Halves:
    """This is a model, taken apart into what looks at single pictures and the `stream` that follows them."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.classifier, self.stream = _without_classifier(model.stream())

    @property
    def encoder(self) -> Encoder | None:
        """This is the last part that makes features of single pictures. A network over windows of pixels has none."""
        return self.classifier.model if self.classifier else self.model.feature_source

    def look_at(self, seconds: Iterable[Second], batch_size: int) -> Iterator[Second]:
        """Give what `stream` reads of each second, while the next ones are being decoded.

        On a CPU each core takes a batch of its own. Threads that share one would spin while a decoder has their core.
        """
        if self.encoder is None or self.model.device.type != "cpu":
            yield from self._look_at(seconds, batch_size)
            return
        threads, remaining = torch.get_num_threads(), iter(seconds)
        batches, alone = iter(lambda: list(islice(remaining, batch_size)), []), partial(torch.set_num_threads, 1)
        try:
            for outputs in in_parallel(lambda batch: list(self._look_at(batch, batch_size)), batches, threads, alone):
                yield from outputs
        finally:
            torch.set_num_threads(threads)  # for the threads that start later

    def _look_at(self, seconds: Iterable[Second], batch_size: int) -> Iterable[Second]:
        observed = self.model.observed(seconds, batch_size)
        if self.classifier is None:
            return observed
        return (second for chunk in self.classifier.follow(observed, batch_size) for second in chunk.cpu().numpy())


def _without_classifier(stream: Stream) -> tuple[Stream | None, Stream]:
    """Take a tuned encoder's classifier from the bottom of a stack of streams, if it is there."""
    if not isinstance(stream, StackedStream):
        return None, stream
    if stream.below.model.description.method == TUNED_ENCODER:
        return stream.below, stream.above
    classifier, below = _without_classifier(stream.below)
    return classifier, StackedStream(below, stream.above)


class Skimmed(NamedTuple):
    probabilities: Tensor  # seconds × phases
    is_close: NDArray[np.bool_]  # whether each second had a close look


def can_skim(model: Model) -> bool:
    return is_offline(model.description) and not model.description.features and Halves(model).encoder is not None


def skim(model: Model, reader: Reader, batch_size: int) -> Skimmed:
    """Look closely until no transition and no doubt is left that rests on glances."""
    halves = Halves(model)
    outputs, is_seen = _glance(halves, reader, batch_size)
    is_exact, is_close = is_seen.copy(), np.full_like(is_seen, len(is_seen) <= _SHORT)
    is_exact[list(reader.rough_seconds)] = False
    while True:
        _interpolate(outputs, is_seen | is_exact)
        probabilities = torch.cat(list(halves.stream.follow(outputs, batch_size))).cpu()
        is_close |= _needs_close_look(probabilities)
        if not (seconds := np.flatnonzero(is_close & ~is_exact).tolist()):
            return Skimmed(probabilities, is_close)
        found = halves.look_at(reader.frames_at(seconds), batch_size)
        progress = tqdm(found, "a closer look", len(seconds), unit=" s", leave=False, disable=None, delay=2)
        outputs[seconds], is_exact[seconds] = list(progress), True


def _glance(halves: Halves, reader: Reader, batch_size: int) -> tuple[Features, NDArray[np.bool_]]:
    """Return room for the outputs of every second, and which of the seconds have theirs."""
    seconds = []

    def frames() -> Iterator[Second]:
        for second, frame in reader.glances():
            seconds.append(second)
            yield frame

    found = np.stack(list(halves.look_at(frames(), batch_size)))
    outputs, is_seen = np.zeros((seconds[-1] + 1, found.shape[1]), np.float32), np.zeros(seconds[-1] + 1, bool)
    outputs[seconds], is_seen[seconds] = found, True
    return outputs, is_seen


def _interpolate(outputs: Features, is_known: NDArray[np.bool_]) -> None:
    """Fill in the other seconds, in place. The first and the last are known."""
    known, missing = np.flatnonzero(is_known), np.flatnonzero(~is_known)
    places = np.searchsorted(known, missing)
    before, after = known[places - 1], known[places]
    share = ((missing - before) / (after - before)).astype(np.float32)[:, None]
    outputs[missing] = (1 - share) * outputs[before] + share * outputs[after]


def _needs_close_look(probabilities: Tensor) -> NDArray[np.bool_]:
    confidences, phases = probabilities.max(dim=1)
    is_open = (confidences < _SURE) | (phases.diff(prepend=phases[:1]) != 0)
    return np.convolve(is_open.numpy(), np.ones(2 * _MARGIN + 1))[_MARGIN:-_MARGIN] > 0
