"""MoSFormer's training: mixed clips in random order, with history from the labels and impressions from a cache."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from mosformer.config.model import TrainingSettings
from mosformer.inference.videos import Video
from mosformer.layers.device import upload
from mosformer.layers.inputs import PixelInput
from mosformer.methods.mosformer.compilation import is_compiled
from mosformer.methods.mosformer.memory import Memory
from mosformer.methods.mosformer.network import MoSFormer
from mosformer.methods.mosformer.surgformer import Surgformer
from mosformer.training.augmentation import augment, mix
from mosformer.training.sampling import WindowTask
from mosformer.training.schedules import cosine
from mosformer.training.task import AUGMENTING, Batch, Draw, Rows

_MIXING, _DISTRACTING, _FLIPPING = range(2, 5)  # streams of random numbers, after those of every task
_MOST_INVENTED_STEPS = 11

_REFERENCE_BATCH = 64


class MixupPart(NamedTuple):
    """This names the seconds that went into each clip of the whole batch, and their share of it."""

    share: float
    videos: Tensor
    seconds: Tensor
    phases: Tensor


@dataclass(frozen=True)
class MixedBatch(Batch):
    mixup_parts: list[MixupPart]  # the dominant one first
    flips: Tensor | None  # B×phases: where not 0, the history's entry is erased, or invented with that many steps


class MoSFormerTask(WindowTask):
    cpu_micro_batch = 2
    divides_batches = True
    model: MoSFormer
    settings: TrainingSettings

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.memory = Memory.from_labels(self.model, self.data.labels)
        # Each clip's final cls, in the step that is under way.
        self._tokens = torch.zeros(self.settings.batch_size, self.model.head.in_features, device=self.model.device)

    @property
    def sample_every(self) -> int:
        return self.settings.sample_every

    def read(self, draw: Draw) -> NDArray[Any]:
        return self.windows(draw.samples[_with_partners(draw)])

    def assemble(self, draw: Draw, stored: Tensor) -> MixedBatch:
        settings, device, size = self.settings.augmentation, stored.device, len(draw.samples)
        needed = _with_partners(draw)
        views = self._views(stored, needed, draw.step)
        clips, partners = views[upload(np.searchsorted(needed, [draw.rows, _partners(draw)]), device)]
        if settings.distraction:
            shares = self.rng(_DISTRACTING, draw.step).uniform(0, settings.distraction, size)[draw.rows]
            clips = clips.lerp(partners, upload(shares, device).float().view(-1, *[1] * (clips.ndim - 1)))
        can_cut = isinstance(self.model.input, PixelInput)
        mixed, share = mix(clips, partners, settings, self.rng(_MIXING, draw.step), can_cut)
        samples = upload(draw.samples, device)
        mixup_parts = [MixupPart(share, *samples.T)]
        if share < 1:
            mixup_parts.append(MixupPart(1 - share, *samples.roll(1, dims=0).T))
        mixup_parts.sort(key=lambda each: each.share, reverse=True)
        flips = upload(self._flips(size, draw.step), device) if settings.history_flips else None
        return MixedBatch(mixed, upload(draw.rows, device), mixup_parts[0].phases, draw.counts, mixup_parts, flips)

    def _views(self, stored: Tensor, rows: Rows, step: int) -> Tensor:
        if not isinstance(seen_as := self.model.input, PixelInput):
            return stored
        return augment(stored, self.settings.augmentation, seen_as, [self.rng(AUGMENTING, step, row) for row in rows])

    def _flips(self, clips: int, step: int) -> Rows:
        rng, shape = self.rng(_FLIPPING, step), (clips, len(self.model.phases))
        is_flipped = rng.random(shape) < self.settings.augmentation.history_flips
        return is_flipped * rng.integers(1, _MOST_INVENTED_STEPS + 1, shape)

    def loss(self, batch: MixedBatch) -> Tensor:
        recalls, targets, rows = [], [], batch.rows
        for share, videos, seconds, phases in batch.mixup_parts:
            recall = self.memory.recall(videos[rows], seconds[rows])
            recalls.append((share, recall if batch.flips is None else recall.flipped(batch.flips[rows])))
            targets.append(share * functional.one_hot(phases[rows], len(self.model.phases)))
        logits, features = self.model(batch.inputs, recalls)
        if batch.counts:
            self._tokens[rows] = features.detach().float()
        smoothing, target = self.settings.label_smoothing, torch.stack(targets).sum(dim=0)
        return functional.cross_entropy(logits.float(), target, reduction="none", label_smoothing=smoothing).mean()

    def optimiser(self) -> torch.optim.Optimizer:
        return build_optimiser(self.model, self.settings)

    def before_step(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        rate = learning_rate(step, self.steps_per_epoch, self.settings)
        for group in optimiser.param_groups:
            group["lr"] = rate * group["rate_scale"]

    def after_step(self, batch: MixedBatch) -> None:
        """Store the impressions only now, on all ranks alike, so that it does not matter how a batch was divided."""
        dominant = batch.mixup_parts[0]
        self.memory.store_impressions(dominant.videos, dominant.seconds, self.ranks.sum(self._tokens)[: batch.size])
        self._tokens.zero_()

    def recognise(self, videos: Sequence[Video]) -> list[Tensor]:
        if videos and is_compiled(self.model.backbone):  # for training, so compilation is wanted, and works
            self.model.compile_for_inference(self.recognised_at_once, videos[0])
        return super().recognise(videos)

    def state(self) -> dict[str, Tensor]:
        """Return the impressions. The history follows from the labels."""
        return {name: tensor for name, tensor in self.memory.state().items() if name != "spent"}


def _partners(draw: Draw) -> Rows:
    """Return the clip that each one is mixed with, which is the one before it in the whole batch."""
    return (draw.rows - 1) % len(draw.samples)


def _with_partners(draw: Draw) -> Rows:
    return np.union1d(draw.rows, _partners(draw))


def build_optimiser(model: MoSFormer, settings: TrainingSettings) -> torch.optim.AdamW:
    layers = model.backbone.layers() if isinstance(model.backbone, Surgformer) else []
    layers_above = {parameter: len(layers) - index for index, layer in enumerate(layers) for parameter in layer}
    groups: dict[tuple[int, bool], list[nn.Parameter]] = defaultdict(list)
    for name, parameter in model.trained_parameters().items():
        decays = parameter.ndim > 1 and not name.endswith(("token", "_embed"))
        groups[layers_above.get(parameter, 0), decays].append(parameter)
    return torch.optim.AdamW(
        [
            {
                "params": parameters,
                "rate_scale": settings.layer_decay**distance,
                "weight_decay": settings.weight_decay if decays else 0.0,
            }
            for (distance, decays), parameters in groups.items()
        ],
        betas=(0.9, 0.999),
        eps=1e-8,
        fused=True,
    )


def learning_rate(step: int, steps_per_epoch: int, settings: TrainingSettings) -> float:
    """Return the rate after a linear warm-up from 0, and then a cosine down to the final rate."""
    scale = settings.batch_size / _REFERENCE_BATCH
    peak, final = scale * settings.learning_rate, scale * settings.final_learning_rate
    epoch = step / steps_per_epoch
    if epoch < settings.warmup_epochs:
        return peak * epoch / settings.warmup_epochs
    progress = (epoch - settings.warmup_epochs) / (settings.epochs - settings.warmup_epochs)
    return final + (peak - final) * cosine(progress)
