"""The networks that are timed, with random weights: at full size, or small enough for a CPU."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from mosformer.config.description import ModelDescription
from mosformer.config.method import EncoderSettings
from mosformer.inference.model import Model
from mosformer.layers.encoder import Encoder
from mosformer.layers.inputs import PixelInput
from mosformer.methods.models import build_model, frozen_encoder
from mosformer.methods.stages import parse_description

_SMALL_M = {"window": {"size": 32}, "backbone": {"width": 32, "depth": 2, "heads": 2}}
_SMALL_RESNET = {"trunk": "test_resnet", "size": 32}
_SMALL_VIT = {"trunk": "test_vit", "size": 32, "trunk_frames": 2, "trunk_head": {"width": 16, "heads": 2}}
_LAPTOP_ENCODER, _LAPTOP_SIZE = "vit_small_patch14_dinov2", 168


def _describe(method: str, small_settings: Mapping[str, Any], small: bool) -> ModelDescription:
    sizes = {"settings": small_settings, "frames": {"size": 36}} if small else {"settings": {}}
    return parse_description({"method": method, **sizes, "phases": list("1234567")}, "bench")


def describe_m(small: bool) -> ModelDescription:
    return _describe("mosformer", _SMALL_M, small)


class ImageStage(NamedTuple):
    """This is a rival's stage that learns from pixels."""

    title: str
    method: str
    small_settings: Mapping[str, Any]

    def build(self, small: bool) -> Model:
        return build_model(_describe(self.method, self.small_settings, small))


_TECNO = ImageStage("TeCNO's ResNet-50", "tecno_trunk", _SMALL_RESNET)
_MTMS_TCN = ImageStage("MTMS-TCN's ResNet-50", "mtms_tcn_trunk", _SMALL_RESNET)
_LOVIT = ImageStage("LoViT's ViT-B", "lovit_trunk", _SMALL_VIT)
IMAGE_STAGES = (
    _TECNO,
    _MTMS_TCN,
    ImageStage("Trans-SVNet's ResNet-50", "trans_svnet_trunk", _SMALL_RESNET),
    ImageStage("TMRNet's ResNet-50 and LSTM", "tmrnet_bank", {**_SMALL_RESNET, "width": 16, "clip": 2}),
    _LOVIT,
)


def encoders(small: bool) -> Iterator[tuple[str, Encoder]]:
    """Yield each kind of encoder whose features the workflow stores, with its title."""
    yield "ResNet-50", _TECNO.build(small)
    yield "MTMS-TCN's four copies", _MTMS_TCN.build(small)
    yield "ViT-B", _LOVIT.build(small)
    name, size = ("test_vit", 32) if small else (_LAPTOP_ENCODER, _LAPTOP_SIZE)
    pixels = replace(PixelInput.of(describe_m(small)), size=size)
    yield "frozen DINOv2-S", frozen_encoder(EncoderSettings(name=name), pixels)
