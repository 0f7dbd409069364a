"""TeSTra. A window is the slots of the long memory, oldest first, and then the seconds of the work memory."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from mosformer.config.description import ModelDescription
from mosformer.formats.phases import UNLABELLED
from mosformer.inference.model import Model
from mosformer.inference.stream import Stream, WindowStream, ending_at
from mosformer.layers.checkpoints import numbered_phases
from mosformer.layers.device import upload
from mosformer.layers.temporal import decoder_stack, sinusoid
from mosformer.methods.common.network import Imported, OfficialFiles, without_trunk
from mosformer.methods.testra import TeSTraSettings, TeSTraTraining
from mosformer.training.losses import cross_entropy
from mosformer.training.sampling import Seconds, SequenceBatch, SequenceTask
from mosformer.training.schedules import cosine, scale_rates
from mosformer.training.task import AUGMENTING, Draw, Rows

_FIRST_RATE = 0.3  # as a share, before the warm-up


class TeSTra(Model):
    settings: TeSTraSettings

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        settings, (channels,), width = self.settings, self.input.shape, self.settings.width
        self.window_frames = settings.long_slots * settings.long_stride + settings.work_seconds
        self.feature_head_long, self.feature_head_work = nn.Linear(channels, width), nn.Linear(channels, width)
        self.enc_queries: Any = nn.ModuleList(nn.Embedding(count, width) for count in settings.queries)
        *of_long_memory, self.dec_modules = (
            decoder_stack(layers, width, settings.heads, settings.feed_forward, settings.dropout, "relu")
            for layers in settings.layers
        )
        self.enc_modules = nn.ModuleList(of_long_memory)
        self.dropout, self.classifier = nn.Dropout(settings.dropout), nn.Linear(width, len(self.phases))

    def forward(self, windows: Tensor, seconds: Tensor) -> Tensor:
        """Return the work memory's logits, B×work×phases, from B×rows×channels and the `seconds` that they show."""
        slots, rows = self.settings.long_slots, self.settings.work_seconds
        summary = self.summarise(windows[:, :slots], seconds[:, :slots])
        work = self.feature_head_work(windows[:, slots:]).relu()
        work = self.dropout(work + sinusoid(rows, self.settings.width, work.device))
        later = nn.Transformer.generate_square_subsequent_mask(rows, work.device, work.dtype)
        later_in_memory = functional.pad(later, (summary.shape[1], 0))
        memory = torch.cat([summary, work], dim=1)
        return self.classifier(self.dec_modules(work, memory, later, later_in_memory, tgt_is_causal=True))

    def summarise(self, slots: Tensor, seconds: Tensor) -> Tensor:
        long = self.feature_head_long(slots).relu()
        first, second = (queries.weight.expand(len(long), -1, -1) for queries in self.enc_queries)
        ages = torch.arange(long.shape[1] - 1, -1, -1, device=long.device, dtype=long.dtype)
        kernel = ((self.settings.decay or 1) ** ages + 1e-10).log().expand(first.shape[1], -1)
        # Of the slots that hold second 0, all but the newest are hidden.
        hidden = functional.pad(torch.where(seconds[:, 1:] == 0, -math.inf, 0).to(long.dtype), (0, 1))
        summary = self.enc_modules[0](first, long, memory_mask=kernel, memory_key_padding_mask=hidden)
        return self.enc_modules[1](second, summary)

    def stream(self) -> Stream:
        return TeSTraStream(self)


class TeSTraStream(WindowStream):
    """In this stream, the first seconds share one work memory, whose rows to come repeat the latest."""

    def shown(self, seconds: Tensor) -> Tensor:
        settings = self.model.settings
        starts = (seconds - settings.work_seconds + 1).clip(min=0)
        long = ending_at(starts - settings.long_stride, settings.long_slots, settings.long_stride).clip(min=0)
        work = torch.minimum(starts[:, None] + torch.arange(settings.work_seconds), seconds[:, None])
        return torch.hstack([long, work])

    def logits(self, windows: Tensor, shown: Tensor) -> Tensor:
        rows = shown[:, -1].clip(max=self.model.settings.work_seconds - 1)
        logits = self.model(windows, upload(shown, windows.device))
        return logits[torch.arange(len(rows), device=windows.device), upload(rows, windows.device)]


class TeSTraTask(SequenceTask):
    """This task cuts every video into work memories, from another offset in each epoch."""

    settings: TeSTraTraining

    @property
    def scored_rows(self) -> int:  # type: ignore[override]
        return self.model.settings.work_seconds

    def list_samples(self) -> Rows:  # video, and the start of a work memory before the offset
        starts = [range(0, self._last_start(video) + 1, self.scored_rows) for video in range(len(self.data.videos))]
        return np.array([(video, start) for video, own in enumerate(starts) for start in own])

    def _last_start(self, video: int) -> int:
        return max(len(self.data.videos[video]) - self.scored_rows, 0)

    def _starts(self, draw: Draw) -> Seconds:
        limits = [min(self._last_start(video) + 1, self.scored_rows) for video in range(len(self.data.videos))]
        offsets = self.rng(AUGMENTING, draw.step // self.steps_per_epoch).integers(limits)
        return draw.samples[:, 1] + offsets[draw.samples[:, 0]]

    def shown(self, draw: Draw) -> Seconds:
        slots, stride, starts = self.model.settings.long_slots, self.model.settings.long_stride, self._starts(draw)
        long = np.linspace(starts - stride * slots, starts - 1, slots, axis=1).astype(np.int64).clip(min=0)
        return np.hstack([long, starts[:, None] + np.arange(self.scored_rows)])

    def phases_of(self, draw: Draw) -> NDArray[np.int64]:
        """Return the labels, without those of a work memory that its offset pushes past the video's end."""
        fits = self._starts(draw) <= [self._last_start(video) for video in draw.samples[:, 0]]
        return np.where(fits[:, None], super().phases_of(draw), UNLABELLED)

    def loss(self, batch: SequenceBatch) -> Tensor:
        return cross_entropy(self.model(batch.inputs, batch.seconds), batch)

    def optimiser(self) -> torch.optim.Optimizer:
        settings, trained = self.settings, self.model.trained_parameters().values()
        return torch.optim.Adam(trained, settings.learning_rate, weight_decay=settings.weight_decay)

    def before_step(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        warm = self.settings.warmup_epochs * self.steps_per_epoch
        ramp = _FIRST_RATE + (1 - _FIRST_RATE) * step / warm if step < warm else 1
        scale_rates(optimiser, ramp * cosine(step / self.steps))


def read_official(files: Sequence[Path], decay: float | None = None, **sizes: int | None) -> Imported:
    """Read official weights, which have no trunk. They serve with any kernel, so `decay` overrides the metadata."""
    official, part = OfficialFiles(files), "weights of TeSTra"
    width, channels = official.require("feature_head_long.input_linear.0.weight", part).shape
    unstated = dict.fromkeys(["heads", "work_seconds", "long_slots", "long_stride", "decay"]) | sizes
    settings = {
        "width": width,
        "feed_forward": len(official.require("dec_modules.layers.0.linear1.weight", part)),
        "queries": [len(official.require(f"enc_queries.{stack}.weight", part)) for stack in range(2)],
        "layers": [official.count(f"{stack}.layers.") for stack in ("enc_modules.0", "enc_modules.1", "dec_modules")],
        **official.settings(unstated),
        **({} if decay is None else {"decay": decay}),
    }
    phases = numbered_phases(len(official.require("classifier.weight", part)))
    weights = official.renamed({r"(feature_head_\w+)\.input_linear\.0": r"\1", r"pos_encoding\.pe": None})
    return {"settings": settings, "phases": phases, **without_trunk(channels)}, weights
