"""Online inference with a memory of the model's own decisions, and what it would have said with another history.

Videos advance side by side. When they are too few to fill a batch, each takes several seconds at once, on the
guess that its phase goes on. Seconds whose history turns out otherwise are done again, so the result is exact.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from mosformer.errors import first_line
from mosformer.inference.model import Model
from mosformer.inference.stream import Stream, windows_at
from mosformer.inference.videos import Second, Video
from mosformer.layers.device import BF16_ERROR, require_close, upload
from mosformer.methods.mosformer.memory import Memory, Output, Recall

log = logging.getLogger(__name__)

_BATCH_SIZE = 16

Forward = Callable[[Tensor, Recall], Output]
Erasure = tuple[int, ...]  # phases


class Lanes:
    """This is a batch of videos in progress. Each has a lane, with its recent frames, its memory and its position."""

    def __init__(self, model: Model, count: int = 1, *, lookahead: int) -> None:
        impressions, device = model.settings.impressions, model.device
        self.model = model.inference_copy()
        # No second may need the impression of another in its own batch.
        self.lookahead = min(lookahead, *impressions.offsets) if impressions.enabled else lookahead
        self.memory = Memory.online(model, count, self.lookahead)
        self.frames = _frame_rings(model, count, self.lookahead)
        self.last_phases = torch.zeros(count, dtype=torch.long, device=device)
        self.shown, self.decided = np.zeros(count, np.int64), np.zeros(count, np.int64)

    def restart(self, lane: int) -> None:
        """Begin another video in a lane. Its rings need no clearing, as every slot is written before it is read."""
        self.shown[lane] = self.decided[lane] = 0

    def state(self) -> dict[str, Tensor]:
        """Return the lanes' own tensors, to be saved or copied into."""
        counters = {"shown": torch.from_numpy(self.shown), "decided": torch.from_numpy(self.decided)}
        return {"frames": self.frames, **counters, **self.memory.state()}

    def waiting(self, lane: int) -> int:
        return int(self.shown[lane] - self.decided[lane])

    def show_next(self, lane: int, seconds: Iterator[Second], count: int) -> None:
        """Add up to `count` of the lane's next frames, or their features."""
        if chunk := list(islice(seconds, count)):
            slots = (self.shown[lane] + np.arange(len(chunk))) % self.frames.shape[1]
            self.frames[lane, upload(slots, self.model.device)] = upload(np.stack(chunk), self.model.device)
            self.shown[lane] += len(chunk)

    def run_model(self, pixels: Tensor, recall: Recall) -> Output:
        def run_part(part: slice) -> Output:
            return _run(self.model, pixels[part], Recall._make(each[part] for each in recall))

        return Output._make(map(torch.cat, zip(*self.model.batch_limit.run(run_part, len(pixels)), strict=True)))

    def inputs(self, lanes: Sequence[int], length: int) -> tuple[Tensor, Recall]:
        """Return the windows and the memory of each lane's next `length` seconds."""
        videos, seconds = (each.flatten() for each in self._places(lanes, length))
        pixels = self.frames[videos[:, None], windows_at(seconds, self.model) % self.frames.shape[1]]
        return pixels, self.memory.recall(videos, seconds)

    def decide(self, lanes: Sequence[int], length: int = 1, true_phases: Tensor | None = None) -> list[Tensor]:
        """Return the probabilities of each lane's next seconds: at least one, and at most `length`.

        History goes on with the model's own predictions, unless `true_phases` (lanes × length) are given.
        """
        videos, seconds = self._places(lanes, length)
        guess = self.last_phases[videos] if true_phases is None else true_phases
        self.memory.store_phases(videos, seconds, guess)
        pixels, guessed = self.inputs(lanes, length)
        output = self.run_model(pixels, guessed)
        probabilities = output.logits.float().softmax(dim=-1).unflatten(0, videos.shape)
        self.memory.store_impressions(videos.flatten(), seconds.flatten(), output.features)

        accepted = np.full(len(lanes), length)
        if true_phases is None and self.model.settings.history.enabled:
            phases = probabilities.argmax(dim=-1)
            self.memory.store_phases(videos, seconds, phases)
            self.last_phases[videos[:, 0]] = phases[:, -1]
            if length > 1:
                steps, present = self.memory.history(videos.flatten(), seconds.flatten())
                alike = ((steps == guessed.steps) & (present == guessed.present)).all(dim=1)
                accepted = alike.view(videos.shape).cumprod(dim=1).sum(dim=1).cpu().numpy()
        self.decided[lanes] += accepted
        return [of_lane[:count] for of_lane, count in zip(probabilities, accepted, strict=True)]

    def follow(
        self, videos: Sequence[Iterable[Second]], batch_size: int, true_history: Sequence[Tensor] | None = None
    ) -> Iterator[tuple[int, Tensor]]:
        """Take `videos` from start to end. Yields a video's index and the probabilities of its next seconds."""
        queue = enumerate(map(iter, videos))
        running = dict(enumerate(islice(queue, len(self.shown))))
        while running:
            length = min(max(round(batch_size / len(running)), 1), self.lookahead)
            for lane, (_, frames) in list(running.items()):
                self.show_next(lane, frames, max(length - self.waiting(lane), 0))
            if ended := [lane for lane in running if not self.waiting(lane)]:
                for lane in ended:
                    del running[lane]
                    if following := next(queue, None):
                        running[lane] = following
                        self.restart(lane)
                continue
            length = min(length, *map(self.waiting, running))
            truth = None
            if true_history is not None:
                rows = [true_history[video][self.decided[lane] :][:length] for lane, (video, _) in running.items()]
                truth = upload(torch.stack(rows), self.model.device)
            for (video, _), chunk in zip(running.values(), self.decide(list(running), length, truth), strict=True):
                yield video, chunk

    def _places(self, lanes: Sequence[int], length: int) -> tuple[Tensor, Tensor]:  # lanes×length each
        places = np.broadcast_arrays(np.array(lanes)[:, None], self.decided[lanes][:, None] + np.arange(length))
        videos, seconds = upload(np.stack(places), self.model.device)
        return videos, seconds


def _frame_rings(model: Model, count: int, lookahead: int) -> Tensor:
    """Make room for the recent frames of `count` videos. Second s of each has the slot s modulo the ring's length."""
    length = (model.window_frames - 1) * model.window_stride + lookahead
    return torch.zeros(count, length, *model.input.stored_shape, dtype=model.input.dtype, device=model.device)


def _run(model: Model, pixels: Tensor, recall: Recall) -> Output:
    clips = model.input.view(pixels)
    with torch.no_grad(), model.precision():
        return model(clips, [(1.0, recall)])


class CudaGraphed:
    """This runs `forward` as a CUDA graph, for inputs of one shape, since a single clip is bound by launches."""

    def __init__(self, forward: Forward) -> None:
        self.forward = forward
        self.graph: torch.cuda.CUDAGraph | None = None
        self.is_tried = False

    def __call__(self, pixels: Tensor, recall: Recall) -> Output:
        if pixels.is_cuda and not self.is_tried:
            self.is_tried = True
            try:
                with torch.cuda.device(pixels.device):
                    self._capture(pixels, recall)
            except Exception as error:
                log.warning("no CUDA graph can be used, so each frame takes longer: %s", first_line(error))
        if self.graph is None:
            return self.forward(pixels, recall)
        for held, new in zip(self.inputs, (pixels, *recall), strict=True):
            held.copy_(new)
        self.graph.replay()
        return Output(*(tensor.clone() for tensor in self.output))

    def _capture(self, pixels: Tensor, recall: Recall) -> None:
        self.inputs = [tensor.clone() for tensor in (pixels, *recall)]
        arguments = self.inputs[0], Recall(*self.inputs[1:])
        aside = torch.cuda.Stream()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):  # libraries must set themselves up before the capture, and on such a stream
            expected = [self.forward(*arguments) for _ in range(3)][-1]
        torch.cuda.current_stream().wait_stream(aside)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=aside):  # its own stream would be on the first card that it was used on
            self.output = self.forward(*arguments)
        graph.replay()
        require_close(self.output.features, expected.features, BF16_ERROR)
        self.graph = graph


class MoSFormerStream(Stream):
    """This stream's live step uses tensors alone, so it can be exported. Recorded videos go through `Lanes`."""

    def __init__(self, model: Model, graphed: bool = True) -> None:
        self.graphed = graphed
        super().__init__(model)

    def reset(self) -> None:
        self.frames, self.memory = _frame_rings(self.model, 1, lookahead=1), Memory.online(self.model, 1, lookahead=1)
        self.now = torch.zeros(1, dtype=torch.long, device=self.model.device)
        self.forward: Forward | None = None  # made by the first step, since a recorded video takes none

    def state(self) -> dict[str, Tensor]:
        return {"frames": self.frames, "decided": self.now, **self.memory.state()}

    def step(self, second: Tensor) -> Tensor:
        if self.forward is None:
            plain = partial(_run, self.model.inference_copy())
            self.forward = CudaGraphed(plain) if self.graphed else plain
        video, now, ring = torch.zeros_like(self.now), self.now, self.frames.shape[1]
        self.frames[video, now % ring] = second[None]
        window = self.frames[video[:, None], windows_at(now, self.model) % ring]
        logits, features = self.forward(window, self.memory.recall(video, now))
        probabilities = logits.float().softmax(dim=-1)
        self.memory.store_impressions(video, now, features)
        self.memory.store_phases(video[None], now[None], probabilities.argmax(dim=-1)[None])
        self.now = now + 1
        return probabilities[0]

    def follow(self, seconds: Iterable[Second], batch_size: int) -> Iterator[Tensor]:
        return (chunk for _, chunk in Lanes(self.model, lookahead=batch_size).follow([seconds], batch_size))

    def recognise(
        self, videos: Sequence[Video], batch_size: int, history: Sequence[Tensor] | None = None
    ) -> list[Tensor]:
        lanes = Lanes(self.model, min(len(videos), batch_size), lookahead=batch_size)
        phases, done = len(self.model.phases), [0] * len(videos)
        probabilities = [torch.empty(len(video), phases, device=self.model.device) for video in videos]
        with tqdm(total=sum(map(len, videos)), desc="recognising", unit=" s", leave=False, disable=None) as progress:
            for video, chunk in lanes.follow(videos, batch_size, history):
                probabilities[video][done[video] : done[video] + len(chunk)] = chunk
                done[video] += len(chunk)
                progress.update(len(chunk))
        return [of_video.cpu() for of_video in probabilities]

    recognise_told = recognise


class Outcome(NamedTuple):
    phase: int  # the commonest prediction
    probabilities: list[float]  # the mean over the clip


def predict_without(
    model: Model,
    frames: Iterable[Second],
    start: int,
    end: int,
    erasures: Sequence[Erasure],
    history: Tensor | None = None,
) -> dict[Erasure, Tensor]:
    """Return the probabilities of the seconds from `start` up to `end`, under each erasure.

    Only the history's masks are edited: steps and impressions stay those of the unedited run. That run makes its
    own history, unless `history` gives the phases that it predicted when it was first made.
    `frames` are as the network reads them, after any encoder. If they end too soon, EOFError says after how many.
    """
    lanes, stream = Lanes(model, lookahead=_BATCH_SIZE), iter(frames)
    for _ in lanes.follow([islice(stream, start)], _BATCH_SIZE, None if history is None else [history]):
        pass
    probabilities: dict[Erasure, list[Tensor]] = {erasure: [] for erasure in erasures}
    for second in range(start, end):
        lanes.show_next(0, stream, 1)
        if not lanes.waiting(0):
            raise EOFError(int(lanes.shown[0]))
        pixels, recall = lanes.inputs([0], 1)
        for erasure, found in probabilities.items():
            present = recall.present.clone()
            present[:, list(erasure)] = False
            found.append(lanes.run_model(pixels, recall._replace(present=present)).logits.float().softmax(dim=-1))
        lanes.decide([0], 1, None if history is None else history[None, second : second + 1].to(model.device))
    return {erasure: torch.cat(found).cpu() for erasure, found in probabilities.items()}


def outcome(probabilities: Tensor) -> Outcome:
    return Outcome(int(probabilities.argmax(dim=1).bincount().argmax()), probabilities.mean(dim=0).tolist())
