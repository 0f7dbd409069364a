"""These tests run on a GPU if there is one, and else on the CPU, which shows that the tests themselves work."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest
import torch

from mosformer.layers.device import choose_device
from mosformer.methods.catalogue import METHODS
from mosformer.methods.mosformer.network import MoSFormer
from tests.methods.support import SMALL, small_model

CPU, DEVICE = torch.device("cpu"), choose_device()
ON_GPU = DEVICE.type == "cuda"
SPREAD_IN_BF16 = 0.25  # see `share_of_spread`


@contextmanager
def in_float32():
    """Also without TF32, to which cuDNN would round."""
    with (
        patch("mosformer.layers.device._has_bf16", return_value=False),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        yield


@contextmanager
def in_bf16():
    """Wherever a GPU would use it. A CPU is made to do the same."""
    if ON_GPU and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this card has no bf16")
    with patch("mosformer.layers.device._has_bf16", return_value=True):
        yield


def seeded_model(name, from_pixels=False, **settings):
    """On the CPU. A new MoSFormer's memory and a new tuned encoder's classifier are silent, so they are drawn again."""
    if SMALL[name]["model"].get("trunk") == "test_resnet":
        settings["size"] = 64  # a CPU's bf16 convolutions give wrong gradients where a map has one pixel
    if METHODS[name].learns_from_held_out:
        settings["exponents"] = [20]  # untrained, its chain would else hardly follow the input
    model = small_model(name, from_pixels, **settings)
    for part in model.modules():
        for parameter in part.parameters() if isinstance(part, MoSFormer) else []:
            if parameter.ndim > 1:
                torch.nn.init.normal_(parameter, std=parameter.shape[1:].numel() ** -0.5)
    if name == "tuned_encoder":
        model.classifier.reset_parameters()
    return model.eval()


def steady(name):
    """Rounding may tip a decision, and so change MoSFormer's history. With these settings no video here has any."""
    return {"history": {"step": 60}} if name == "mosformer" else {}


def joined(tensors):
    return torch.cat([tensor.detach().cpu().double().flatten() for tensor in tensors])


def error(found, truth):
    """Relative to the truth's size."""
    return float((joined([found]) - joined([truth])).norm() / joined([truth]).norm())


def share_of_spread(found, truth):
    """The largest error of probabilities, over their largest change within the video. Untrained, that is small."""
    return float((found - truth).abs().max() / (truth.amax(dim=0) - truth.amin(dim=0)).max())


def loss_and_gradient(task, batch):
    model = task.model.train()
    with model.precision():
        loss = task.loss(batch)
    gradient = joined(torch.autograd.grad(loss, list(model.trained_parameters().values())))
    return {"loss": loss.detach(), "gradient": gradient}
