"""An image encoder with a tuned top, and a linear classifier on its features."""

import logging
from pathlib import Path

from torch import Tensor, nn

from mosformer.config.description import ModelDescription
from mosformer.inference.model import Model
from mosformer.inference.stream import BatchedStream, Stream
from mosformer.layers.cut import Top
from mosformer.layers.encoder import ENCODED_AT_ONCE, once_for_repeats
from mosformer.layers.image_encoders import ImageEncoder, cut_encoder
from mosformer.layers.inputs import PixelInput

log = logging.getLogger(__name__)


class TunedEncoder(Model):
    """It reads the tokens of its frozen `encoder` or, if all blocks are tuned, the frames themselves."""

    mixes_precision, mixed_layers = True, ("tuned", "classifier")
    tuned: Top | ImageEncoder

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        if self.settings.encoder.is_tuned_whole:
            self.tuned = ImageEncoder(self.settings.encoder, PixelInput.of(description)).requires_grad_(True)
            self.feature_channels = self.tuned.feature_channels
        else:
            self.tuned = cut_encoder(self.settings.encoder, self.settings.size).top
            self.feature_channels = self.tuned.width
        self.classifier = nn.Linear(self.feature_channels, len(self.phases))
        # A random classifier would send noise into the pretrained layers in the first steps.
        nn.init.zeros_(self.classifier.weight)
        nn.init.zeros_(self.classifier.bias)

    def load_encoder_weights(self, path: Path) -> None:
        super().load_encoder_weights(path)
        if isinstance(self.tuned, ImageEncoder):
            self.tuned.load_initial_weights(path)
        elif state := cut_encoder(self.settings.encoder, self.settings.size, path).top.state_dict():
            self.tuned.load_state_dict(state)
        else:
            log.warning("%s is no ViT or ConvNeXt, so only a classifier on it is trained", self.settings.encoder.name)

    def embed(self, inputs: Tensor, kept: Tensor | None = None) -> Tensor:
        """N normalised frames, or N pictures' flat tokens, to their features."""
        if isinstance(self.tuned, ImageEncoder):
            return self.tuned(inputs)
        return self.tuned(inputs.float().unflatten(1, self.tuned.token_shape), kept).float()

    def features(self, seconds: Tensor) -> Tensor:
        return self.embed(self.input.view(seconds))

    def forward(self, frames: Tensor) -> Tensor:
        """Normalised ...×3×H×W to ...×channels, as a frozen encoder does."""
        flat = frames.flatten(end_dim=-4)
        return self.embed(self.encoder(flat) if self.encoder else flat).unflatten(0, frames.shape[:-3])

    def logits(self, inputs: Tensor, kept: Tensor | None = None) -> Tensor:
        return self.classifier(self.embed(inputs, kept))

    def stream(self) -> Stream:
        return PictureStream(self)


class PictureStream(BatchedStream):
    """Each second stands alone, so nothing is remembered."""

    def reset(self) -> None:
        pass

    def state(self) -> dict[str, Tensor]:
        return {}

    def advance(self, seconds: Tensor) -> Tensor:
        return self.model.classifier(once_for_repeats(self.model.features, seconds)).float().softmax(dim=-1)

    def seconds_at_once(self, batch_size: int) -> int:
        return ENCODED_AT_ONCE
