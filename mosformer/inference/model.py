"""The base of every method's network."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from mosformer.config.description import ModelDescription
from mosformer.errors import InputError
from mosformer.formats.model_file import is_model_file
from mosformer.formats.stores import Stores, store_path
from mosformer.formats.tables import Timeline
from mosformer.formats.tensors import read_model_file
from mosformer.inference.stream import Stream, WindowStream
from mosformer.inference.videos import Second, Video, in_chunks, open_videos
from mosformer.layers.checkpoints import DEFAULT_PART, Part, find_network, refuse_part, require_fit
from mosformer.layers.encoder import ENCODED_AT_ONCE, Encoder
from mosformer.layers.inputs import FeatureInput, PixelInput
from mosformer.layers.normalisation import require_same_normalisation

_FROZEN = re.compile(r"encoder\.")


class Model(Encoder):
    """A network with its description. Its frozen `encoder`, if it has one, holds all the stages before it."""

    # The window that it sees, unless it has a stream of its own.
    window_frames = 1
    window_stride = 1  # seconds
    # Those that the files of earlier releases lack. They start with values that leave such a model's answers alone.
    added_tensors: tuple[str, ...] = ()

    def __init__(self, description: ModelDescription) -> None:
        super().__init__()
        self.description = description
        self.settings: Any = description.settings

    @property
    def phases(self) -> list[str]:
        return self.description.phases

    @property
    def input(self) -> PixelInput | FeatureInput:
        """What the network itself reads, after any encoder."""
        channels = self.description.channels
        return FeatureInput(channels) if channels else PixelInput.of(self.description)

    def stream(self) -> Stream:
        """A new stream. This one shows `forward` a batch of windows, and expects their logits."""
        return WindowStream(self)

    def adapt(self, training_videos: Sequence[Video]) -> None:
        """Take what is not learned here from the training videos, or from the stage before. It precedes training."""

    def load_initial_weights(self, path: Path, part: Part = DEFAULT_PART) -> None:
        """From one of our model files, or from a checkpoint with the same names."""
        own = self.trained_state()
        if is_model_file(path):
            refuse_part(path, part)
            weights = {name: tensor for name, tensor in read_model_file(path)[0].items() if not _FROZEN.match(name)}
            weights = {name: own[name] for name in self.added_tensors if name in own} | weights
            require_fit(own, weights, path)
        else:
            found = find_network(path, own, part, spare=_FROZEN)
            weights = found.weights
            require_fit(own, weights, path, found.advice)
            found.report(path)
        self.load_state_dict(weights, strict=False)

    def load_encoder_weights(self, path: Path) -> None:
        """Fill its image encoder from the checkpoint that the settings name."""
        if self.encoder:
            self.encoder.load_initial_weights(path)

    def choose_kernels(self, samples: int, training: bool) -> dict[str, str]:
        """For each thing that it can compute in several ways, the fastest on its device for that many at once."""
        return {}

    def use_kernels(self, choices: Mapping[str, str]) -> None:
        """Compute in those ways from now on."""

    def compile_for_training(self, inputs: Tensor) -> None:
        """Make training on micro-batches of the size of `inputs` faster on a GPU, and check that on these."""

    def compile_for_inference(self, batch_size: int, video: Video | None = None) -> None:
        """The same for inference, with a check on `video` if one is at hand."""

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def trained_state(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if not _FROZEN.match(name)}

    def videos_in(self, stores: Stores, timelines: Sequence[Timeline]) -> list[Video]:
        """As the network reads them. Where the stores have yet to go through its encoder, that is done here."""
        videos = open_videos(timelines, stores.folder)
        first = self.description.first_stage
        for video in videos if first.features and not stores.are_encoded else []:
            if (width := video.store.shape[1]) != first.channels:
                raise InputError(
                    f"{video.name}: its features have {width} channels, but the model takes {first.channels}"
                )
        if stores.are_encoded and first.settings.encoder:
            for video in videos:
                require_same_normalisation(self.feature_source, store_path(stores.folder, video.name))
        if stores.are_encoded or self.feature_source is None:
            return videos
        return [video.holding(np.stack(list(self.observed(video)))) for video in videos]

    def observed(self, seconds: Iterable[Second], batch_size: int = ENCODED_AT_ONCE) -> Iterable[Second]:
        """A video's own seconds as the network reads them: through the encoder, if there is one."""
        if self.feature_source is None:
            return seconds
        chunks = in_chunks(seconds, batch_size, self.device)
        return (features for chunk in chunks for features in self.observe(chunk).cpu().numpy())


def require_features(features: Tensor, channels: int) -> None:
    """For a network that users call on whole videos."""
    if features.ndim not in (2, 3) or features.shape[-1] != channels or not features.is_floating_point():
        raise InputError(
            f"features should be floats of shape (T, {channels}) or (B, T, {channels}), "
            f"not {features.dtype} of shape {tuple(features.shape)}"
        )
