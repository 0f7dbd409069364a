"""The base of every method's network."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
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
    """A model is a network with its description. Its frozen `encoder`, if it has one, holds all earlier stages."""

    # The window that it sees, unless it has a stream of its own.
    window_frames = 1
    window_stride = 1  # seconds
    initial_weights_layer = ""  # the name of the layer that a checkpoint fills, if it is not for the whole model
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
        """Return the kind of input that the network itself reads, after any encoder."""
        channels = self.description.channels
        return FeatureInput(channels) if channels else PixelInput.of(self.description)

    def stream(self) -> Stream:
        """Return a new stream. This one gives `forward` a batch of windows, and expects their logits."""
        return WindowStream(self)

    def adapt(self, training_videos: Sequence[Video]) -> None:
        """Take what is not learned here from the training videos, or from the stage before. It precedes training."""

    def load_initial_weights(self, path: Path, part: Part = DEFAULT_PART) -> None:
        """Load the weights of one of our model files, or of a checkpoint with the same names."""
        own = self.trained_state()
        if is_model_file(path):
            refuse_part(path, part)
            weights = {name: tensor for name, tensor in read_model_file(path)[0].items() if not _FROZEN.match(name)}
            weights = {name: own[name] for name in self.added_tensors if name in own} | weights
            require_fit(own, weights, path)
        elif name := self.initial_weights_layer:
            from mosformer.layers.image_encoders import load_image_weights  # timm takes seconds to import

            if (layer := dict(self.named_modules()).get(name)) is None:
                raise InputError(f"{self.description.method}: `initial_weights_layer` is {name!r}, which is no layer")
            load_image_weights(layer, path, part)
            return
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
        """Name the fastest kernel for each operation that has several, on its device and at that batch size."""
        return {}

    def use_kernels(self, choices: Mapping[str, str]) -> None:
        """Compute in those ways from now on."""

    def compile_for_training(self, inputs: Tensor) -> None:
        """Make training on micro-batches of the size of `inputs` faster on a GPU, and check that on these."""

    def compile_for_inference(self, batch_size: int, video: Video | None = None) -> None:
        """Make inference on such batches faster on a GPU, and check that on `video` if one is at hand."""

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def trained_state(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if not _FROZEN.match(name)}

    def videos_in(self, stores: Stores, timelines: Sequence[Timeline]) -> list[Video]:
        """Open videos as the network reads them. Stores that have yet to go through its encoder do so when read."""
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
        return [_EncodedVideo(video.timeline, video.store, model=self) for video in videos]

    def observed(self, seconds: Iterable[Second], batch_size: int = ENCODED_AT_ONCE) -> Iterable[Second]:
        """Pass a video's own seconds through the encoder, if there is one."""
        if self.feature_source is None:
            return seconds
        chunks = in_chunks(seconds, batch_size, self.device)
        return (features for chunk in chunks for features in self.observe(chunk).cpu().numpy())


@dataclass(frozen=True, kw_only=True)
class _EncodedVideo(Video):
    """This video goes through a model's encoder as it is read, since its tokens may not fit in memory."""

    model: Model

    def __iter__(self) -> Iterator[Second]:
        return iter(self.model.observed(super().__iter__()))

    def at(self, seconds: NDArray[np.int64]) -> NDArray[Any]:
        return np.stack(list(self.model.observed(super().at(seconds))))

    def whole(self) -> NDArray[Any]:
        return np.stack(list(self))
