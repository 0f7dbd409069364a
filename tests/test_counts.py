"""The benchmark that counts what is asked of a GPU."""

import pytest
import torch

from benchmarks import counts
from benchmarks.fake_cuda import CUDA, Work, fake_cuda
from mosformer.layers.encoder import Encoder
from mosformer.methods.catalogue import METHODS
from mosformer.methods.models import build_model
from tests.methods.support import small_model
from tests.support import describe_model


def test_operations_and_bytes_are_counted_but_not_views_nor_work_on_the_cpu():
    with fake_cuda() as gpu:
        matrix, row = torch.ones(10, 20, device=CUDA), torch.ones(20, device=CUDA)
        assert gpu.count(lambda: (matrix.T[2:].unsqueeze(0), torch.ones(3) + 1)) == Work()
        assert gpu.count(lambda: matrix.bfloat16()) == Work({"_to_copy": 1}, bytes=200 * (4 + 2))
        assert gpu.count(lambda: matrix + row.expand(10, 20)) == Work({"add": 1}, bytes=4 * (200 + 20 + 200))
        assert gpu.count(lambda: matrix.T + 1) == Work({"add": 1}, bytes=1600, transposed=1600)


def test_mosformer_transposes_nothing_in_a_step_or_a_live_frame():
    step, frame = (work(build_model(describe_model())) for work in (counts.step, counts.live_frame))
    assert step.operations["native_layer_norm_backward"] > 0
    assert frame.operations["_scaled_dot_product_efficient_attention"] > 0
    assert (step.transposed, frame.transposed) == (0, 0)


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if not method.looks_ahead])
def test_a_live_frame_casts_no_weights(name):
    assert counts.live_frame(small_model(name, from_pixels=True)).weight_casts == 0


def test_casts_of_weights_would_be_seen(monkeypatch):
    monkeypatch.setattr(Encoder, "round_weights", lambda *_: None)
    assert counts.live_frame(small_model("tecno", from_pixels=True)).weight_casts > 10
