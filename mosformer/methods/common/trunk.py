"""A network that begins with a trunk, and the training that Trans-SVNet and TMRNet give theirs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mosformer.config.description import ModelDescription
from mosformer.formats.model_file import is_model_file
from mosformer.inference.model import Model
from mosformer.inference.stream import BatchedStream, Recent, Stream, ending_at
from mosformer.layers.checkpoints import DEFAULT_PART, Part
from mosformer.layers.device import mixed_precision
from mosformer.layers.inputs import FeatureInput, PixelInput, channels_last
from mosformer.methods.common import PlateauTraining
from mosformer.training.augmentation import ClipJitter
from mosformer.training.losses import cross_entropy
from mosformer.training.sampling import WindowTask
from mosformer.training.schedules import Plateau, scale_rates
from mosformer.training.task import Batch, Draw

CROPPED_FROM_250 = 250 / 224


class TrunkModel(Model):
    """Its trunk sees each frame alone, and `classify` reads a window of the results. On features it has no trunk."""

    enlargement, antialias = 1.0, True  # see `PixelInput`
    mixed_layers = ("trunk",)

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        self.trunk: nn.Module
        if description.channels:
            self.trunk, self.feature_channels = nn.Identity(), description.channels
        else:
            from mosformer.layers.image_encoders import create_image_network  # timm takes seconds

            self.trunk, self.feature_channels = create_image_network(
                self.settings.trunk, self.settings.size, "model.trunk"
            )

    @property
    def input(self) -> PixelInput | FeatureInput:
        plain = super().input
        if isinstance(plain, FeatureInput):
            return plain
        return replace(plain, enlargement=self.enlargement, antialias=self.antialias)

    def classify(self, clips: Tensor) -> Tensor:
        """Turn B × window × the trunk's features into the logits of each window's last second."""
        raise NotImplementedError

    def forward(self, windows: Tensor) -> Tensor:  # normalised B×window×3×H×W to logits
        return self.classify(self.embed(windows))

    def embed(self, windows: Tensor) -> Tensor:
        """Turn normalised B×T×3×H×W into B×T×channels. Only the trunk runs in bf16, as an LSTM would take float16."""
        frames = windows.flatten(0, 1)
        # Batch normalisation refuses a single value a channel, which one small frame comes down to.
        padded = torch.cat([frames] * 2) if self.training and len(frames) == 1 else frames
        if not self.description.channels:
            padded = channels_last(padded)
        with mixed_precision(self.device):
            return self.trunk(padded)[: len(frames)].float().unflatten(0, windows.shape[:2])

    def features(self, seconds: Tensor) -> Tensor:
        return self.embed(self.input.view(seconds[None]))[0]

    def stream(self) -> Stream:
        return TrunkStream(self)

    def load_initial_weights(self, path: Path, part: Part = DEFAULT_PART) -> None:
        """Load the weights of an image network, or of a trained stage like this one."""
        if is_model_file(path) or self.description.channels:
            super().load_initial_weights(path, part)
        else:
            from mosformer.layers.image_encoders import load_image_weights

            load_image_weights(self.trunk, path, part)


class TrunkStream(BatchedStream):
    """Each frame goes through the trunk once, however many windows it is in."""

    def reset(self) -> None:
        self.recent = Recent(self.model.window_frames - 1, [self.model.feature_channels], self.model.device)

    def state(self) -> dict[str, Tensor]:
        return self.recent.state("features")

    def clips(self, seconds: Tensor) -> Tensor:
        """Return the window of features that ends at each new second. Near the start, second 0 repeats."""
        added = self.recent.add(self.model.features(seconds))
        return self.recent[ending_at(added, self.model.window_frames).clip(min=0)]

    def advance(self, seconds: Tensor) -> Tensor:
        return self.model.classify(self.clips(seconds)).softmax(dim=-1)


class PlateauTask(WindowTask):
    pools_validation = True
    jitter = ClipJitter((CROPPED_FROM_250, CROPPED_FROM_250), colour=0.1, hue=0.05, degrees=5)
    settings: PlateauTraining

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.plateau = Plateau(self.settings.plateau_patience)

    @property
    def sample_every(self) -> int:
        return self.settings.sample_every

    def augment(self, stored: Tensor, draw: Draw) -> Tensor:
        return self.jitter(self, stored, draw)

    def logits(self, batch: Any) -> Tensor:
        return self.model(batch.inputs)

    def loss(self, batch: Batch) -> Tensor:
        return batch.size * cross_entropy(self.logits(batch), batch)

    def pretrained_layers(self) -> list[nn.Module]:
        return [self.model.trunk]

    def optimiser(self) -> torch.optim.Optimizer:
        settings, slow = self.settings, dict.fromkeys(nn.ModuleList(self.pretrained_layers()).parameters())
        groups: list[dict[str, Any]] = [
            {"params": list(slow), "lr": settings.pretrained_rate},
            {"params": [each for each in self.model.trained_parameters().values() if each not in slow]},
        ]
        return torch.optim.SGD(groups, settings.learning_rate, momentum=0.9, weight_decay=settings.weight_decay)

    def before_step(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        scale_rates(optimiser, self.plateau.factor)

    def after_validation(self, loss: float) -> None:
        self.plateau.note(loss)

    def state(self) -> dict[str, Tensor]:
        return self.plateau.state()
