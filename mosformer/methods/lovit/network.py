"""LoViT, and the heads and training that SKiT takes from it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mosformer.config.description import ModelDescription
from mosformer.formats.phases import UNLABELLED
from mosformer.inference.model import Model
from mosformer.inference.stream import Stream, WindowStream, ending_at
from mosformer.layers.device import upload
from mosformer.layers.temporal import Fusion, ProbSparseLayer
from mosformer.methods.common.network import SubsampledTask, TrunkModel
from mosformer.methods.lovit import FusionSettings, HistorySettings, LoViTSettings, ViTSettings, WarmCosineTraining
from mosformer.training.augmentation import ClipJitter
from mosformer.training.losses import cross_entropy, mean_where_labelled
from mosformer.training.sampling import Seconds, SequenceBatch, SequenceTask
from mosformer.training.schedules import cosine, scale_rates
from mosformer.training.task import Draw

_AFTER_A_CHANGE, _BEFORE_A_CHANGE = 13, 2  # the transition map's standard deviations, in seconds
_MAP_WIDTH = 64
_LAST_RATE = 1e-7


def fusion(settings: FusionSettings, context: int, rows: int, dropout: float, **options: Any) -> Fusion:
    return Fusion((context, rows), settings.width, settings.heads, settings.layers, dropout, **options)


def initialise(module: nn.Module) -> None:
    if isinstance(module, nn.Conv1d):
        nn.init.kaiming_normal_(module.weight)
    elif isinstance(module, nn.Linear):
        nn.init.normal_(module.weight, std=0.01)
        nn.init.zeros_(module.bias)
    elif isinstance(module, nn.MultiheadAttention):
        nn.init.normal_(module.in_proj_weight, std=0.01)


class WarmCosineTask(SubsampledTask, SequenceTask):
    settings: WarmCosineTraining

    def optimiser(self) -> torch.optim.Optimizer:
        settings, trained = self.settings, self.model.trained_parameters().values()
        if settings.optimiser == "adam":
            return torch.optim.Adam(trained, settings.learning_rate, weight_decay=settings.weight_decay)
        return torch.optim.SGD(trained, settings.learning_rate, 0.9, weight_decay=settings.weight_decay, nesterov=True)

    def before_step(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        warm, last = self.settings.warmup_epochs * self.steps_per_epoch, _LAST_RATE / self.settings.learning_rate
        if step < warm:
            scale_rates(optimiser, step / warm)
        else:
            scale_rates(optimiser, last + (1 - last) * cosine((step - warm) / (self.steps - warm)))


class Trunk(TrunkModel):
    enlargement = 248 / 224
    settings: ViTSettings

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        head, channels = self.settings.trunk_head, self.feature_channels
        self.window_frames = self.settings.trunk_frames
        self.fusion = fusion(head, channels, channels, dropout=0.1).apply(initialise)
        self.classifier = nn.Linear(head.width, len(self.phases)).apply(initialise)

    def classify_all(self, clips: Tensor) -> Tensor:  # B×frames×channels to B×frames×phases
        return self.classifier(self.fusion(clips, clips))

    def classify(self, clips: Tensor) -> Tensor:
        return self.classify_all(clips)[:, -1]


class TrunkTask(WarmCosineTask):
    """A sample's frames span its phase so far. Labels choose them, so only training may sample in this way."""

    cpu_micro_batch = 1
    jitter = ClipJitter((Trunk.enlargement, 280 / 224), colour=0.1, hue=0.1, degrees=0)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.scored_rows = self.model.window_frames
        self.phase_ages = [_ages(labels)[0].numpy() for labels in self.data.labels]

    def shown(self, draw: Draw) -> Seconds:
        windows = []
        for video, second, _ in draw.samples:
            stride = max(-(-self.phase_ages[video][second] // self.scored_rows), 1)
            windows.append(second - stride * np.arange(self.scored_rows)[::-1])
        return np.stack(windows).clip(min=0)

    def loss(self, batch: SequenceBatch) -> Tensor:
        return cross_entropy(self.model.classify_all(self.model.embed(batch.inputs)), batch)


def _ages(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Count the seconds since each second's phase began, and until it ends. A phase lasts through unlabelled gaps."""
    seconds = torch.arange(len(labels))
    last_labelled = seconds.where(labels != UNLABELLED, 0).cummax(dim=0).values
    _, lengths = labels[last_labelled].unique_consecutive(return_counts=True)
    stops = lengths.cumsum(dim=0)
    return seconds - (stops - lengths).repeat_interleave(lengths), stops.repeat_interleave(lengths) - 1 - seconds


def transition_map(labels: Tensor) -> Tensor:
    """Return how near each second is to a change of phase. It looks ahead, so it is only ever a target."""
    since, until = _ages(labels)
    seconds = torch.arange(len(labels))
    after = _bell(since, _AFTER_A_CHANGE) * (since < seconds)
    before = _bell(until, _BEFORE_A_CHANGE) * (until < seconds.flip(0))
    return after.maximum(before)


def _bell(distances: Tensor, deviation: int) -> Tensor:
    return (-distances.square() / (2 * deviation**2)).exp() * (distances <= 3 * deviation)


class Rows(NamedTuple):
    logits: Tensor  # B×rows×phases
    transitions: Tensor  # B×rows


class Heads(nn.Module):
    def __init__(self, width: int, phases: int) -> None:
        super().__init__()
        self.phases = nn.Linear(width, phases)
        self.transitions = nn.Sequential(
            nn.Linear(width, _MAP_WIDTH), nn.ReLU(), nn.LayerNorm(_MAP_WIDTH), nn.Linear(_MAP_WIDTH, 1)
        )

    def forward(self, rows: Tensor) -> Rows:
        return Rows(self.phases(rows), self.transitions(rows)[..., 0])


class LocalTransformer(nn.Module):
    """This transformer reads each clip by itself, and then beside the clip before it."""

    def __init__(self, settings: FusionSettings, channels: int, clip: int, dropout: float) -> None:
        super().__init__()
        self.clip = clip
        self.within = fusion(settings, channels, channels, dropout)
        self.across = fusion(settings, settings.width, settings.width, dropout)

    def forward(self, rows: Tensor) -> Tensor:  # B×rows×channels to B×rows×width
        clips = rows.reshape(-1, self.clip, rows.shape[-1])
        read = self.within(clips, clips)
        before = functional.pad(read.detach().reshape(len(rows), -1, read.shape[-1]), (0, 0, self.clip, -self.clip))
        return self.across(before.reshape(read.shape), read).reshape(*rows.shape[:2], -1)


class LoViT(Model):
    mixes_precision, mixed_layers = True, ("short", "long", "overall", "merge_local", "merge_overall", "heads")
    settings: LoViTSettings

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        settings, (channels,), dropout = self.settings, self.input.shape, self.settings.dropout
        self.window_frames, self.window_stride = settings.rows, settings.stride
        short, long, overall, head = (getattr(settings, part).width for part in ("local", "long", "overall", "head"))
        self.short = LocalTransformer(settings.local, channels, settings.clip, dropout)
        self.long = LocalTransformer(settings.long, short, settings.long_clip, dropout)
        self.overall = fusion(settings.overall, long, long, dropout, encoder_layer=ProbSparseLayer)
        self.merge_local = fusion(settings.head, long, short, dropout)
        self.merge_overall = fusion(settings.head, overall, head, dropout)
        self.heads = Heads(head, len(self.phases))
        self.apply(initialise)

    def forward(self, windows: Tensor, seconds: Tensor | None = None) -> Rows:
        """Predict the rows of the last clip from B×rows×channels. It need not be told which `seconds` are padding."""
        short = self.short(windows)
        long = self.long(short)
        last_short, last_long = short[:, -self.settings.clip :], long[:, -self.settings.long_clip :]
        return self.heads(self.merge_overall(self.overall(long, last_long), self.merge_local(last_long, last_short)))

    def stream(self) -> Stream:
        return LoViTStream(self)


class LoViTStream(WindowStream):
    """This stream's clips end at the second in question, so each second needs the whole network again."""

    def shown(self, seconds: Tensor) -> Tensor:
        return ending_at(seconds, self.model.window_frames, self.model.window_stride)

    def logits(self, windows: Tensor, shown: Tensor) -> Tensor:
        return self.model(windows).logits[:, -1]


@dataclass(frozen=True)
class TransitionBatch(SequenceBatch):
    all_transitions: Tensor


class HistoryTask(WarmCosineTask):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.history: HistorySettings = self.model.settings
        self.scored_rows = self.history.clip
        self.transitions = [transition_map(labels) for labels in self.data.labels]
        self.cpu_micro_batch = max(HistorySettings().rows // self.history.rows, 1)  # a full one takes 3 GB

    def shown(self, draw: Draw) -> Seconds:
        return ending_at(torch.tensor(draw.samples[:, 1]), self.history.rows, self.history.stride).numpy()

    def assemble(self, draw: Draw, stored: Tensor) -> TransitionBatch:
        transitions = upload(self.at_scored_rows(self.transitions, draw, outside=0), stored.device)
        return TransitionBatch(**vars(super().assemble(draw, stored)), all_transitions=transitions)

    def loss(self, batch: TransitionBatch) -> Tensor:
        logits, transitions = self.model(batch.inputs, batch.seconds)
        errors = (transitions.float() - batch.all_transitions[batch.rows]).abs()
        return cross_entropy(logits, batch) + mean_where_labelled(errors, batch)
