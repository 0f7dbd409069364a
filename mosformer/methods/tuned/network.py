"""An image encoder that is tuned under a linear classifier, on single pictures."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timm.optim import param_groups_layer_decay
from torch import Tensor, nn
from torch.nn import functional

from mosformer.config.description import ModelDescription
from mosformer.config.method import TuningSettings
from mosformer.formats.phases import UNLABELLED
from mosformer.inference.model import Model
from mosformer.inference.stream import BatchedStream, Stream
from mosformer.layers.cut import Top
from mosformer.layers.device import upload
from mosformer.layers.encoder import ENCODED_AT_ONCE, once_for_repeats
from mosformer.layers.image_encoders import ImageEncoder, LowerPart, cut_encoder
from mosformer.layers.inputs import PixelInput
from mosformer.training.augmentation import ClipJitter
from mosformer.training.losses import inverse_root_weights
from mosformer.training.sampling import WindowTask
from mosformer.training.schedules import cosine, scale_rates
from mosformer.training.task import AUGMENTING, SHUFFLING, Batch, Draw, Rows

log = logging.getLogger(__name__)

_WARM_UP = 0.1  # of the steps
_ABSENT = 4  # the seconds that are added to each phase of a video, so that one which it lacks has a share too
_JITTER = ClipJitter(enlargements=(1, 1.3), colour=0.3, hue=0.05, degrees=15)

ParameterGroups = list[dict[str, Any]]


class TunedEncoder(Model):
    """This model is the `tuned` layers of an image network, and a linear classifier on their features."""

    mixes_precision, mixed_layers = True, ("tuned", "classifier")
    optional_patches = 0  # the number of patches, if a training step may leave some of them out

    def __init__(self, description: ModelDescription, tuned: nn.Module, width: int) -> None:
        super().__init__(description)
        self.tuned, self.feature_channels = tuned, width
        self.classifier = nn.Linear(width, len(self.phases))
        # A random classifier would send noise into the pretrained layers in the first steps.
        nn.init.zeros_(self.classifier.weight)
        nn.init.zeros_(self.classifier.bias)

    def embed(self, inputs: Tensor, kept: Tensor | None = None) -> Tensor:
        """Turn N pictures, as the tuned layers read them, into features. `kept` names the only patches to look at."""
        raise NotImplementedError

    def parameter_groups(self, settings: TuningSettings) -> ParameterGroups:
        """Group the tuned parameters by layer, each with the `lr_scale` by which its learning rate has decayed."""
        raise NotImplementedError

    def features(self, seconds: Tensor) -> Tensor:
        return self.embed(self.input.view(seconds))

    def forward(self, frames: Tensor) -> Tensor:
        """Turn normalised ...×3×H×W into ...×channels, as a frozen encoder does."""
        flat = frames.flatten(end_dim=-4)
        return self.embed(self.encoder(flat) if self.encoder else flat).unflatten(0, frames.shape[:-3])

    def stream(self) -> Stream:
        return PictureStream(self)


class TunedTop(TunedEncoder):
    """This form tunes the last blocks, which read the tokens of the frozen lower part."""

    tuned: Top
    encoder: LowerPart

    def __init__(self, description: ModelDescription) -> None:
        settings: Any = description.settings
        top = cut_encoder(settings.encoder, settings.size).top
        super().__init__(description, top, top.width)
        self.optional_patches = top.optional_patches

    def load_encoder_weights(self, path: Path) -> None:
        pretrained = self.encoder.load_lower_part(path).state_dict()
        self.tuned.load_state_dict(pretrained)
        if not pretrained:
            log.warning("%s is no ViT or ConvNeXt, so only a classifier on it is trained", self.settings.encoder.name)

    def embed(self, inputs: Tensor, kept: Tensor | None = None) -> Tensor:
        return self.tuned(inputs.float().unflatten(1, self.tuned.token_shape), kept).float()

    def parameter_groups(self, settings: TuningSettings) -> ParameterGroups:
        layers = enumerate(self.tuned.parameters_from_above())
        return [{"params": parameters, "lr_scale": settings.layer_decay**depth} for depth, parameters in layers]


class TunedWhole(TunedEncoder):
    """This form tunes the whole image network, which reads the frames themselves."""

    tuned: ImageEncoder

    def __init__(self, description: ModelDescription) -> None:
        assert description.settings.encoder
        whole = ImageEncoder(description.settings.encoder, PixelInput.of(description)).requires_grad_(True)
        super().__init__(description, whole, whole.feature_channels)

    def load_encoder_weights(self, path: Path) -> None:
        self.tuned.load_initial_weights(path)

    def embed(self, inputs: Tensor, kept: Tensor | None = None) -> Tensor:
        return self.tuned(inputs)

    def parameter_groups(self, settings: TuningSettings) -> ParameterGroups:
        return param_groups_layer_decay(self.tuned.network, settings.weight_decay, layer_decay=settings.layer_decay)


def build(description: ModelDescription) -> TunedEncoder:
    assert description.settings.encoder
    return TunedWhole(description) if description.settings.encoder.is_tuned_whole else TunedTop(description)


class PictureStream(BatchedStream):
    """This stream judges each second alone, so it remembers nothing."""

    def reset(self) -> None:
        pass

    def state(self) -> dict[str, Tensor]:
        return {}

    def advance(self, seconds: Tensor) -> Tensor:
        return self.model.classifier(once_for_repeats(self.model.features, seconds)).float().softmax(dim=-1)

    def seconds_at_once(self, batch_size: int) -> int:
        return ENCODED_AT_ONCE


@dataclass(frozen=True)
class PictureBatch(Batch):
    all_priors: Tensor  # the logarithm of how often each phase is drawn from the picture's video
    all_kept: Tensor | None  # the patches that each picture of the whole batch keeps


class TuningTask(WindowTask):
    """This task draws single pictures so that short phases and short operations count too."""

    model: TunedEncoder
    settings: TuningSettings

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        phases = len(self.model.phases)
        seconds = np.stack([np.bincount(each[each != UNLABELLED], minlength=phases) for each in self.data.labels])
        self.priors = np.log(np.sqrt(seconds + _ABSENT), dtype=np.float32)

    def list_samples(self) -> Rows:  # video, second, phase
        if not len(labelled := super().list_samples()):
            return labelled
        weights = [inverse_root_weights(labels, torch.float64)[labels != UNLABELLED] for labels in self.data.labels]
        chances, count = np.concatenate(weights), self.settings.pictures_per_video * len(self.data.videos)
        return self.rng(SHUFFLING).choice(labelled, count, p=chances / chances.sum())

    def augment(self, stored: Tensor, draw: Draw) -> Tensor:
        return (_JITTER(self, stored, draw) if isinstance(self.model.input, PixelInput) else stored)[:, 0]

    def assemble(self, draw: Draw, stored: Tensor) -> PictureBatch:
        priors = upload(self.priors[draw.samples[:, 0]], stored.device)
        return PictureBatch(**vars(super().assemble(draw, stored)), all_priors=priors, all_kept=self._kept(draw))

    def _kept(self, draw: Draw) -> Tensor | None:
        """Draw the patches to keep. That is the one augmentation that tokens allow, and it makes a step much faster."""
        if not (patches := self.model.optional_patches):
            return None
        order = self.rng(AUGMENTING, draw.step).random((len(draw.samples), patches)).argsort(axis=1)
        return upload(order[:, : max(round(self.settings.kept_patches * patches), 1)], self.model.device)

    def loss(self, batch: PictureBatch) -> Tensor:
        features = self.model.embed(batch.inputs, None if batch.all_kept is None else batch.all_kept[batch.rows])
        # Given each video's mix of phases, the network gains nothing by knowing a video by its look.
        # Its own outputs are then likelihoods, as a filter needs them.
        logits = self.model.classifier(features).float() + batch.all_priors[batch.rows]
        return functional.cross_entropy(logits, batch.phases, label_smoothing=self.settings.label_smoothing)

    def optimiser(self) -> torch.optim.Optimizer:
        settings = self.settings
        groups = self.model.parameter_groups(settings)
        for group in groups:
            group["lr"] = settings.learning_rate * group.pop("lr_scale")
        groups.append({"params": list(self.model.classifier.parameters()), "lr": settings.classifier_rate})
        return torch.optim.AdamW(groups, settings.learning_rate, weight_decay=settings.weight_decay)

    def before_step(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        scale_rates(optimiser, min((step + 1) / (_WARM_UP * self.steps), cosine(step / self.steps)))
