"""Tuning an encoder on single pictures, which are drawn so that short phases and short operations count too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from timm.optim import param_groups_layer_decay
from torch import Tensor
from torch.nn import functional

from mosformer.config.method import TuningSettings
from mosformer.formats.phases import UNLABELLED
from mosformer.layers.cut import Top
from mosformer.layers.device import upload
from mosformer.methods.tuned.network import TunedEncoder
from mosformer.training.augmentation import ClipJitter
from mosformer.training.schedules import cosine, scale_rates
from mosformer.training.task import AUGMENTING, SHUFFLING, Batch, Draw, Rows, Task

_WARM_UP = 0.1  # of the steps
_ABSENT = 4  # the seconds that are added to each phase of a video, so that one which it lacks has a share too
_JITTER = ClipJitter(enlargements=(1, 1.3), colour=0.3, hue=0.05, degrees=15)


@dataclass(frozen=True)
class PictureBatch(Batch):
    all_priors: Tensor  # the logarithm of how often each phase is drawn from the picture's video
    all_kept: Tensor | None  # the patches that each picture of the whole batch keeps


class TuningTask(Task):
    model: TunedEncoder
    settings: TuningSettings

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        phases = len(self.model.phases)
        seconds = np.stack([np.bincount(each[each != UNLABELLED], minlength=phases) for each in self.data.labels])
        self.priors = np.log(np.sqrt(seconds + _ABSENT), dtype=np.float32)

    def list_samples(self) -> Rows:  # video, second, phase
        """Draw an epoch's pictures. Each weighs 1 / √(the seconds that its phase has in its video)."""
        candidates, weights = [], []
        for video, phases in enumerate(labels.numpy() for labels in self.data.labels):
            seconds = np.flatnonzero(phases != UNLABELLED)
            candidates.append(np.stack([np.full_like(seconds, video), seconds, phases[seconds]], axis=1))
            weights.append(np.bincount(phases[seconds])[phases[seconds]] ** -0.5)
        chances = np.concatenate(weights)
        if not len(chances):
            return np.empty((0, 3), np.int64)
        count = self.settings.pictures_per_video * len(self.data.videos)
        return self.rng(SHUFFLING).choice(np.concatenate(candidates), count, p=chances / chances.sum())

    def read(self, draw: Draw) -> NDArray[Any]:
        return np.stack([self.data.videos[video].at(second) for video, second, _ in draw.samples[draw.rows]])

    def assemble(self, draw: Draw, stored: Tensor) -> PictureBatch:
        tuned, kept = self.model.tuned, None
        if not isinstance(tuned, Top):
            stored = _JITTER(self, stored[:, None], draw)[:, 0]
        elif patches := tuned.optional_patches:
            # Leaving most patches out is the one augmentation that tokens allow, and it makes a step that much faster.
            order = self.rng(AUGMENTING, draw.step).random((len(draw.samples), patches)).argsort(axis=1)
            kept = upload(order[:, : max(round(self.settings.kept_patches * patches), 1)], stored.device)
        videos, _, phases = draw.samples.T
        rows, all_phases, priors = (upload(each, stored.device) for each in (draw.rows, phases, self.priors[videos]))
        return PictureBatch(stored, rows, all_phases, draw.counts, priors, kept)

    def loss(self, batch: PictureBatch) -> Tensor:
        kept = None if batch.all_kept is None else batch.all_kept[batch.rows]
        # Given each video's mix of phases, the network gains nothing by knowing a video by its look.
        # Its own outputs are then likelihoods, as a filter needs them.
        logits = self.model.logits(batch.inputs, kept).float() + batch.all_priors[batch.rows]
        return functional.cross_entropy(logits, batch.phases, label_smoothing=self.settings.label_smoothing)

    def optimiser(self) -> torch.optim.Optimizer:
        settings, tuned = self.settings, self.model.tuned
        groups: list[dict[str, Any]]
        if isinstance(tuned, Top):
            groups = [
                {"params": parameters, "lr_scale": settings.layer_decay**depth}
                for depth, parameters in enumerate(tuned.parameters_from_above())
            ]
        else:
            groups = param_groups_layer_decay(tuned.network, settings.weight_decay, layer_decay=settings.layer_decay)
        for group in groups:
            group["lr"] = settings.learning_rate * group.pop("lr_scale")
        groups.append({"params": list(self.model.classifier.parameters()), "lr": settings.classifier_rate})
        return torch.optim.AdamW(groups, settings.learning_rate, weight_decay=settings.weight_decay)

    def before_step(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        scale_rates(optimiser, min((step + 1) / (_WARM_UP * self.steps), cosine(step / self.steps)))
