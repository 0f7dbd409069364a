"""Image networks from timm, and the encoder that is made of one."""

import logging
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import timm.data
import torch
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer
from timm.models.metaformer import StarReLU
from torch import Tensor, nn

from mosformer.config.method import EncoderSettings
from mosformer.errors import InputError, first_line, suggest
from mosformer.formats.tensors import Weights
from mosformer.layers.checkpoints import Part, find_network, require_fit
from mosformer.layers.cut import Cut, Top, cut
from mosformer.layers.encoder import Encoder
from mosformer.layers.inputs import PixelInput, channels_last

log = logging.getLogger(__name__)

_RELU = "_relu"  # after the name of one of timm's MetaFormers, which has no such form
_OVER_TIME = re.compile(r"time_embed$|blocks\.\d+\.temporal_")  # what a TimeSformer has beyond a ViT


def create_image_network(name: str, size: int, origin: str) -> tuple[nn.Module, int]:
    """Return a network without a classifier and with random weights, and the width of its features."""
    architecture = name.split(".")[0]
    if architecture.endswith(_RELU) and architecture.removesuffix(_RELU) in timm.list_models(module="metaformer"):
        with_stars, width = create_image_network(name.replace(_RELU, "", 1), size, origin)
        _replace_star_relus(with_stars)
        return with_stars, width
    # Never a name like `hf-hub:...`, with which a model file could make timm go online.
    if architecture not in timm.list_models():
        raise InputError(f"{origin}: timm has no {name!r}; {suggest(name, timm.list_models())[:200]}")
    try:
        usual = timm.get_pretrained_cfg(name)
    except RuntimeError as error:  # an unknown tag
        raise InputError(f"{origin}: {error}") from None
    usual_size = usual.input_size[-1] if usual else None
    try:
        network = _create_for_size(name, size)
        if size != usual_size:  # most networks notice a wrong size only when they are run
            with torch.no_grad():
                network.eval()(torch.zeros(1, 3, size, size))
    except (AssertionError, RuntimeError, ValueError, ArithmeticError) as error:
        advice = f"It was made for {usual_size} pixels. " if usual_size else ""
        raise InputError(
            f"{origin}: {name} cannot take frames of {size} pixels ({first_line(error)}). "
            f"{advice}Set `model.size` or, for MoSFormer, `model.window.size`"
        ) from None
    return network.train(), int(getattr(network, "head_hidden_size", network.num_features))


def _create_for_size(name: str, size: int) -> Any:
    try:
        return timm.create_model(name, num_classes=0, img_size=size)
    except TypeError:  # a convolutional network is not told its size
        return timm.create_model(name, num_classes=0)


def _replace_star_relus(network: nn.Module) -> None:
    for name, module in list(network.named_modules()):
        if isinstance(module, StarReLU):
            network.set_submodule(name, nn.ReLU())


def load_image_weights(network: nn.Module, path: Path, part: Part) -> None:
    """Fill all of a timm network from a checkpoint."""
    own = network.state_dict()
    found = find_network(path, own, part)
    over_time = [name for name in found.weights if name not in own and _OVER_TIME.match(name)]
    weights = {name: tensor for name, tensor in found.weights.items() if name not in over_time}
    found = replace(found, weights=weights, left=[*found.left, *(found.prefix + name for name in over_time)])
    # These only count steps, and older files lack them.
    counters = {name: tensor for name, tensor in own.items() if name.endswith(".num_batches_tracked")}
    weights = counters | weights
    if isinstance(network, VisionTransformer) and "pos_embed" in weights:
        weights["pos_embed"] = _positions_for(network, weights["pos_embed"])
    require_fit(own, weights, path, _advice_on_activations(network, weights) or found.advice)
    network.load_state_dict(weights)
    found.report(path)
    if over_time:
        log.warning(
            "%s: is a video network, whose %d tensors over time are left out, so it sees each frame alone. "
            "As `training.initial_weights` of MoSFormer it keeps them",
            path,
            len(over_time),
        )


def _positions_for(network: VisionTransformer, positions: Tensor) -> Tensor:
    """Resample position embeddings from another size. Those that are no square grid stay, and will not fit."""
    prefixes = 0 if network.no_embed_class else network.num_prefix_tokens
    if positions.ndim != 3 or (patches := positions.shape[1] - prefixes) < 1 or math.isqrt(patches) ** 2 != patches:
        return positions
    return resample_abs_pos_embed(positions, list(network.patch_embed.grid_size), num_prefix_tokens=prefixes)


def _advice_on_activations(network: nn.Module, weights: Weights) -> str:
    scales = [f"{name}.scale" for name, module in network.named_modules() if isinstance(module, StarReLU)]
    if scales and weights.keys().isdisjoint(scales):
        return f"If it has ReLU in place of StarReLU, as SurgeNet's CAFormer has, add `{_RELU}` to the network's name"
    return ""


def cut_encoder(settings: EncoderSettings, size: int, weights: Path | None = None) -> Cut:
    """Build an encoder's network, and cut it below its tuned blocks."""
    assert isinstance(settings.tuned_blocks, int)
    network, _ = create_image_network(settings.name, size, "model.encoder")
    if weights:
        load_image_weights(network, weights, _part(settings))
    return cut(network, settings.tuned_blocks, size)


def _part(settings: EncoderSettings) -> Part:
    return Part(settings.part, "model.encoder.part")


class ImageEncoder(Encoder):
    """This encoder is a whole image network, which is frozen unless a later stage trains it."""

    mixes_precision, mixed_layers = True, ("network",)
    scale: Tensor
    shift: Tensor

    def __init__(self, settings: EncoderSettings, pixels: PixelInput) -> None:
        super().__init__()
        self.settings, self.pixels = settings, pixels
        self.network, self.feature_channels = create_image_network(settings.name, pixels.size, "model.encoder")
        # Frames come normalised in our way, and it may have been trained in another.
        timms = timm.data.resolve_model_data_config(self.network)
        self.mean, self.std = settings.mean or timms["mean"], settings.std or timms["std"]
        mean, std, own_mean, own_std = torch.tensor([pixels.mean, pixels.std, self.mean, self.std])[..., None, None]
        self.register_buffer("scale", std / own_std, persistent=False)
        self.register_buffer("shift", (mean - own_mean) / own_std, persistent=False)
        self.requires_grad_(False).eval()

    def forward(self, frames: Tensor) -> Tensor:  # normalised ...×3×H×W to ...×channels
        features = self.network(channels_last(frames.flatten(end_dim=-4) * self.scale + self.shift))
        return features.float().unflatten(0, frames.shape[:-3])

    def load_initial_weights(self, path: Path) -> None:
        load_image_weights(self.network, path, _part(self.settings))
        self.report_normalisation(path)

    def report_normalisation(self, path: Path) -> None:
        log.info("%s: frames are normalised with the mean %s and the std %s", path, list(self.mean), list(self.std))

    def features(self, seconds: Tensor) -> Tensor:
        return self(self.pixels.view(seconds))


class LowerPart(ImageEncoder):
    """This is the frozen part of an encoder whose top is tuned. It gives a picture's tokens, flat and in float16."""

    stored_as = torch.float16

    def __init__(self, settings: EncoderSettings, pixels: PixelInput) -> None:
        super().__init__(settings, pixels)
        assert isinstance(settings.tuned_blocks, int)
        self.network, top = cut(self.network, settings.tuned_blocks, pixels.size)
        self.feature_channels = top.token_shape.numel()

    def load_initial_weights(self, path: Path) -> None:
        self.load_lower_part(path)

    def load_lower_part(self, path: Path) -> Top:
        """Take the weights below the cut from a checkpoint, and return its layers above the cut."""
        lower, top = cut_encoder(self.settings, self.pixels.size, path)
        self.network.load_state_dict(lower.state_dict())
        self.report_normalisation(path)
        return top

    def forward(self, frames: Tensor) -> Tensor:  # normalised N×3×H×W to N×channels
        # They are rounded also where they are not stored, so that a live second gets the same answer.
        largest = torch.finfo(self.stored_as).max
        return super().forward(frames).flatten(start_dim=1).clamp(-largest, largest).to(self.stored_as)
