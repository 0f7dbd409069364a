"""What the rivals share: networks that begin with a trunk, causal networks, and the reading of official weights."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mosformer.config.description import ModelDescription
from mosformer.errors import InputError, list_some
from mosformer.formats.model_file import is_safetensors, read_metadata
from mosformer.formats.tensors import Weights
from mosformer.inference.model import Model
from mosformer.inference.stream import BatchedStream, Recent, Stream, ending_at
from mosformer.layers.checkpoints import read_checkpoint
from mosformer.layers.device import mixed_precision
from mosformer.layers.inputs import FeatureInput, PixelInput, channels_last
from mosformer.layers.temporal import Cache
from mosformer.methods.common import PlateauTraining
from mosformer.training.augmentation import ClipJitter
from mosformer.training.losses import cross_entropy
from mosformer.training.sampling import WindowTask
from mosformer.training.schedules import Plateau, scale_rates
from mosformer.training.task import Batch

log = logging.getLogger(__name__)

CROPPED_FROM_250 = 250 / 224
_OF_LOSSES = re.compile(r"b?ce_loss\.|log_vars")  # what a training script keeps beside its network

Imported = tuple[dict[str, Any], Weights]  # a model's description, and its weights under our names


class TrunkModel(Model):
    """This model's trunk sees each frame alone, and `classify` reads a window of the results. Features need none."""

    enlargement, antialias = 1.0, True  # see `PixelInput`
    mixed_layers = ("trunk",)

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        self.trunk: nn.Module
        if description.channels:
            self.trunk, self.feature_channels = nn.Identity(), description.channels
        else:
            from mosformer.layers.image_encoders import create_image_network  # timm takes seconds

            self.initial_weights_layer = "trunk"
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


class TrunkStream(BatchedStream):
    """This stream passes each frame through the trunk once, however many windows it is in."""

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


class SubsampledTask(WindowTask):
    """This task trains on windows that end every `sample_every` seconds, as its settings say."""

    @property
    def sample_every(self) -> int:
        return self.settings.sample_every


class PlateauTask(SubsampledTask):
    """This is the training that Trans-SVNet and TMRNet give their trunks."""

    pools_validation = True
    jitter = ClipJitter((CROPPED_FROM_250, CROPPED_FROM_250), colour=0.1, hue=0.05, degrees=5)
    settings: PlateauTraining

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.plateau = Plateau(self.settings.plateau_patience)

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


class CausalNetwork(Model):
    """This network is stacks of causal convolutions over features, of which each refines the one before."""

    stacks: Any

    def empty_cache(self, videos: int) -> Cache:
        return [stack.empty_cache(videos) for stack in self.stacks]

    def forward_cached(self, features: Tensor, cache: Cache) -> tuple[list[Tensor], Cache]:
        """Turn the B×T×channels that follow `cache` into logits, stacks×B×T×classes, for phases and for any steps."""
        raise NotImplementedError

    def outputs(self, features: Tensor) -> list[Tensor]:
        """Return those logits for whole videos, which are T×channels or B×T×channels."""
        (channels,) = self.input.shape
        if features.ndim not in (2, 3) or features.shape[-1] != channels or not features.is_floating_point():
            raise InputError(
                f"features should be floats of shape (T, {channels}) or (B, T, {channels}), "
                f"not {features.dtype} of shape {tuple(features.shape)}"
            )
        if features.ndim == 2:
            return [logits[:, 0] for logits in self.outputs(features[None])]
        return self.forward_cached(features, self.empty_cache(len(features)))[0]

    def stream(self) -> "CausalStream":
        return CausalStream(self)


class CausalStream(BatchedStream):
    """This stream remembers the last inputs of each layer of a causal network."""

    def reset(self) -> None:
        self.cache: Cache = self.model.empty_cache(videos=1)

    def state(self) -> dict[str, Tensor]:
        return {
            f"stack {stack} layer {layer}": inputs
            for stack, layers in enumerate(self.cache)
            for layer, inputs in enumerate(layers)
        }

    def last_logits(self, seconds: Tensor) -> Tensor:
        """Advance, and return the last stack's logits, with any spare outputs after the phases."""
        (stacks, *_), self.cache = self.model.forward_cached(seconds[None], self.cache)
        return stacks[-1, 0]

    def advance(self, seconds: Tensor) -> Tensor:
        return self.last_logits(seconds)[:, : len(self.model.phases)].softmax(dim=-1)


class OfficialFiles:
    """These are a rival's official weights. `rename` is given each file's tensors, for stages that share names."""

    def __init__(self, files: Sequence[Path], rename: Callable[[Weights], Weights] = dict) -> None:
        self.origin = list_some(files)
        self.tensors: Weights = {}
        self._metadata: dict[str, str] = {}
        for file in files:
            tensors = rename({name: each for name, each in read_checkpoint(file).items() if not _OF_LOSSES.match(name)})
            if repeated := sorted(tensors.keys() & self.tensors.keys()):
                raise InputError(
                    f"{file}: another of the files has {list_some(repeated, most=3)} too; give each stage once"
                )
            self.tensors |= tensors
            self._metadata |= read_metadata(file) if is_safetensors(file) else {}

    def require(self, name: str, part: str) -> Tensor:
        if name not in self.tensors:
            raise InputError(f"{self.origin}: has no {part}: it lacks {name!r}")
        return self.tensors[name]

    def count(self, prefix: str) -> int:
        """Count the numbered layers under a name."""
        return len({name.removeprefix(prefix).split(".")[0] for name in self.tensors if name.startswith(prefix)})

    def has(self, pattern: str) -> bool:
        return any(re.match(pattern, name) for name in self.tensors)

    def settings(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings that no tensor tells, from the files' metadata or else as they were given."""
        given = {name: value for name, value in options.items() if value is not None}
        stated = {name: self._metadata[name] for name in options if name in self._metadata}
        for name, value in stated.items():
            if str(given.get(name, value)) != value:
                log.warning("%s: says that its %s is %s, so %s is not used", self.origin, name, value, given[name])
        return given | stated

    def renamed(self, renames: Mapping[str, str | None]) -> Weights:
        """Rename each tensor by the first pattern that matches the start of its name. None leaves it out."""
        weights = {}
        for name, tensor in self.tensors.items():
            pattern = next((pattern for pattern in renames if re.match(pattern, name)), "")
            if (replacement := renames.get(pattern, "")) is not None:
                weights[re.sub(pattern, replacement, name, count=1)] = tensor
        return weights


def without_trunk(channels: int) -> dict[str, Any]:
    """Return the entries of a stage's description which say that it takes a dataset's features."""
    return {"features": {}, "channels": channels}
