"""A GPU's memory runs out in prediction or encoding, which go on with fewer seconds at once."""

import pytest
import torch

from mosformer.errors import InputError
from mosformer.layers import device
from tests import easy_dataset as easy
from tests.methods.support import small_model

FRAMES = easy.pictures("a")[:20]


@pytest.fixture(autouse=True)
def without_searches_for_garbage(monkeypatch):
    monkeypatch.setattr(device, "free_memory", lambda: None)


def with_room_for(room, layer):
    def refuse_more(_, inputs):
        if len(inputs[0]) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")

    layer.register_forward_pre_hook(refuse_more)


def probabilities(model):
    return torch.cat(list(model.stream().follow(model.observed(iter(FRAMES), 8), 8)))


# All but the first layer come after a part of the stream's state has changed.
@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("tecno", "encoder.trunk"),
        ("mosformer", "head"),
        ("evidence", "encoder.head"),
        ("tmrnet", "fc_c"),
        ("skit", "heads"),
    ],
)
def test_prediction_goes_on_to_the_same_answers(caplog, name, layer):
    cramped, usual = (small_model(name, from_pixels=True).eval() for _ in range(2))
    with_room_for(3, cramped.get_submodule(layer))
    torch.testing.assert_close(probabilities(cramped), probabilities(usual), atol=1e-5, rtol=0)
    assert caplog.messages[-1].startswith("the GPU's memory ran out, so the work goes on with")
    assert len(set(caplog.messages)) == len(caplog.messages), "a size that failed was tried again"


def test_so_does_encoding_with_copies():
    cramped, usual = (small_model("mtms_tcn_trunk").eval() for _ in range(2))
    with_room_for(3, cramped.trunk)
    frames = torch.from_numpy(FRAMES)
    torch.testing.assert_close(cramped.encode_with_copies(frames), usual.encode_with_copies(frames), atol=1e-5, rtol=0)


def test_without_room_for_one_second_the_cause_is_named():
    model = small_model("tecno", from_pixels=True)
    with_room_for(0, model.encoder.trunk)
    with pytest.raises(InputError, match="too little memory for even one sample: CUDA out of memory"):
        probabilities(model)
