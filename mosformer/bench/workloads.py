"""The work that is timed, on frames of noise. Each function returns a rate, warm-up and compilation left out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from mosformer.config.description import ModelDescription
from mosformer.config.model import TrainingSettings, WindowSettings
from mosformer.formats.stores import open_frames, write_store
from mosformer.formats.tables import Timeline
from mosformer.inference.model import Model
from mosformer.inference.videos import LabelledVideos, Video, in_chunks
from mosformer.layers.device import free_memory, mixed_precision
from mosformer.layers.encoder import ENCODED_AT_ONCE, Encoder
from mosformer.layers.timing import Stopwatch
from mosformer.methods.catalogue import find_method
from mosformer.methods.mosformer.network import MoSFormer
from mosformer.methods.mosformer.stream import MoSFormerStream
from mosformer.training.micro_batches import choose_micro_batch, first_that_fits
from mosformer.training.ranks import ALONE
from mosformer.training.trainer import Trainer

BATCH = TrainingSettings().batch_size
_SECONDS, _STEPS, _WARM_UP_STEPS = 720, 12, 3


class TrainingRate(NamedTuple):
    clips: float  # a second
    waiting: float  # the share of the time by which it is slower than on a batch that is ready
    micro_batch: int


@dataclass(frozen=True)
class Workloads:
    video: Video
    device: torch.device

    @classmethod
    def in_folder(cls, folder: Path, model: ModelDescription, device: torch.device) -> "Workloads":
        rng, side = np.random.default_rng(0), model.frames.size
        write_store(
            folder / "noise",
            (rng.integers(256, size=(side, side, 3), dtype=np.uint8) for _ in range(_SECONDS)),
            model.frames,
        )
        return cls(Video(Timeline("noise", "train", 0, _SECONDS), open_frames(folder / "noise")), device)

    def rate(self, work: Callable[[], object], amount: float, repeats: int = 1, warm_ups: int = 1) -> float:
        return amount / Stopwatch(self.device).seconds(work, repeats, warm_ups)

    def matrix_rate(self) -> float:
        """Return the operations a second in a matrix product, in the precision that the model runs in."""
        side = 8192 if self.device.type == "cuda" else 1024
        with mixed_precision(self.device):
            matrix = torch.randn(side, side, device=self.device) @ torch.eye(side, device=self.device)
        return self.rate(lambda: matrix @ matrix, 2 * side**3, repeats=30, warm_ups=5)

    def training(self, model: Model, compiled: bool = False) -> TrainingRate:
        """Time a method's own recipe, on enough copies of the video that no batch is an epoch's short last one."""
        free_memory()  # of the work before, which would lower the micro-batch
        method = find_method(model.description.method)
        settings = method.training_settings()
        size = settings.batch_size
        copies = math.ceil((_WARM_UP_STEPS + _STEPS) * size / (_SECONDS - model.window_frames))
        data = LabelledVideos([self.video] * copies, [torch.arange(_SECONDS) * len(model.phases) // _SECONDS] * copies)
        task = method.task(model, data, settings, 0, ALONE)
        ready = task.batch(0)
        micro_batch = choose_micro_batch(task, ready, None if self.device.type == "cuda" else size)
        trainer, batches = Trainer(task, micro_batch, compiles=compiled), task.batches()
        whole = self.rate(lambda: trainer.step(next(batches)), size, _STEPS, _WARM_UP_STEPS)
        waiting = max(1 - whole / self.rate(lambda: trainer.step(ready), size, _STEPS), 0)
        return TrainingRate(whole, waiting, trainer.micro_batch)

    def feature_extraction(self, encoder: Encoder) -> float:
        """Return the seconds of video that go from the store to features on the CPU in a second."""

        def encode() -> None:
            for chunk in in_chunks(self.video, ENCODED_AT_ONCE, self.device):
                encoder.encode_with_copies(chunk).cpu()

        encoder.eval()
        return self.rate(encode, _SECONDS)

    def many_videos(self, model: MoSFormer, compiled: bool) -> float:
        if compiled:
            model.compile_for_inference(BATCH, self.video)
        videos, stream = [self.video.beginning(_SECONDS // BATCH)] * BATCH, model.stream()
        return self.rate(lambda: stream.recognise(videos, BATCH), _SECONDS)

    def one_video(self, model: MoSFormer) -> float:
        stream = model.stream()
        return self.rate(lambda: stream.recognise([self.video], BATCH), _SECONDS)

    def live(self, model: MoSFormer, graphed: bool) -> float:
        stream, frames = MoSFormerStream(model, graphed), in_chunks(self.video, 1, self.device)
        return self.rate(lambda: stream.step(next(frames)[0]).cpu(), 1, repeats=50, warm_ups=5)

    def clip_reading(self, window: WindowSettings) -> float:
        seconds = np.random.default_rng(0).permutation(_SECONDS)

        def read_all() -> None:
            for second in seconds:
                self.video.window(second, window.frames, window.stride)

        return self.rate(read_all, _SECONDS, repeats=3)

    def peer(self, peer: nn.Module, ours: MoSFormer) -> tuple[float, float, float]:
        """Return the peer's rates in training, in inference and for one clip, on a batch that is ready."""
        clips, optimiser = ours.first_clips(self.video, BATCH).contiguous(), torch.optim.AdamW(peer.parameters())

        def step(micro_batch: int) -> None:
            optimiser.zero_grad()
            for part in clips.split(micro_batch):
                with mixed_precision(self.device):
                    logits = peer(part)
                functional.cross_entropy(logits.float(), logits.argmax(dim=1)).backward()
            optimiser.step()

        def infer(count: int) -> None:
            with torch.no_grad(), mixed_precision(self.device):
                peer(clips[:count]).cpu()

        peer.to(self.device).train()
        fitting = first_that_fits(BATCH, step)
        training = self.rate(lambda: step(fitting), BATCH, _STEPS)
        peer.eval()
        return training, self.rate(lambda: infer(BATCH), BATCH, _STEPS), self.rate(lambda: infer(1), 1, 50, 5)
