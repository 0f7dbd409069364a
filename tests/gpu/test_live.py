"""Each method from pixels, with all its stages: a second at a time, against a whole video in batches."""

import numpy as np
import pytest
import torch

from mosformer import Recognizer
from mosformer.methods.catalogue import METHODS
from mosformer.methods.mosformer.stream import MoSFormerStream
from tests import easy_dataset as easy
from tests.gpu.support import DEVICE, ON_GPU, SPREAD_IN_BF16, in_bf16, in_float32, seeded_model, share_of_spread, steady
from tests.support import noise, scrambled_model

ONLINE = [name for name, method in METHODS.items() if not method.looks_ahead]
FRAMES = easy.pictures("a")[::2]


def difference(name, **settings):
    model = seeded_model(name, from_pixels=True, **settings).to(DEVICE)
    recognizer = Recognizer(model, compile=False)
    live = torch.from_numpy(np.stack([recognizer.step(frame).probabilities for frame in FRAMES]))
    return share_of_spread(live, torch.cat(list(model.stream().follow(model.observed(FRAMES, 5), 5))).cpu())


@pytest.mark.parametrize("name", ONLINE)
def test_in_float32_they_are_the_same(name):
    with in_float32():
        assert difference(name) < 0.01


@pytest.mark.parametrize("name", [name for name in ONLINE if not METHODS[name].learns_from_held_out])
def test_in_bf16_they_differ_by_rounding(name):
    """The HMM and E are left out: their only part in bf16 is the model below them."""
    with in_bf16():
        assert difference(name, **steady(name)) < SPREAD_IN_BF16


def test_a_cuda_graph_is_used_on_a_gpu_and_gives_the_results_of_plain_launches():
    model = scrambled_model().to(DEVICE)
    graphed, plain = MoSFormerStream(model), MoSFormerStream(model, graphed=False)
    for frame in torch.from_numpy(noise(30)).to(DEVICE):
        torch.testing.assert_close(graphed.step(frame), plain.step(frame), atol=1e-3, rtol=0)
    assert (graphed.forward.graph is not None) == ON_GPU
