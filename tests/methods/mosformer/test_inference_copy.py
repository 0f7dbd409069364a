import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mosformer import Recognizer
from mosformer.layers import device
from mosformer.methods.mosformer.fast_inference import inference_copy
from mosformer.methods.mosformer.surgformer import Block
from tests.support import noise, same_weights, scrambled_model


@pytest.fixture
def in_bf16(monkeypatch):
    monkeypatch.setattr(device, "_has_bf16", lambda _: True)


@pytest.mark.parametrize("form", ["base", "hta", "hta_kca"])
def test_it_gives_the_very_results_of_the_model_and_leaves_that_alone(in_bf16, form):
    model, untouched = (scrambled_model(backbone={"form": form}) for _ in range(2))
    clips, copy = torch.randn(3, *model.window_shape), inference_copy(model)
    with torch.no_grad(), model.precision():
        torch.testing.assert_close(copy(clips), untouched(clips), atol=0, rtol=0)
    assert same_weights(model, untouched)
    assert all(parameter.requires_grad for parameter in model.parameters())


class Casts(TorchDispatchMode):
    """Notes the memory of each tensor that is given another type."""

    def __init__(self):
        super().__init__()
        self.sources = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten._to_copy.default:
            self.sources.add(args[0].untyped_storage().data_ptr())
        return func(*args, **kwargs or {})


def test_only_the_first_live_frame_casts_weights_and_folds(in_bf16, monkeypatch):
    model, fold, folds = scrambled_model(), Block.fold, []
    monkeypatch.setattr(Block, "fold", lambda block: folds.append(block) or fold(block))
    recognizer, weights = Recognizer(model), {parameter.data_ptr() for parameter in model.parameters()}
    casts_weights = []
    for frame in noise(3):
        with Casts() as casts:
            recognizer.step(frame)
        casts_weights.append(bool(casts.sources & weights))
    assert casts_weights == [True, False, False]
    assert len(folds) == len(model.backbone.blocks)


def copy_data(model, other):
    for ours, theirs in zip(model.parameters(), other.parameters(), strict=True):
        ours.data.copy_(theirs)


@pytest.mark.parametrize(
    "take_weights",
    [
        lambda model, other: model.load_state_dict(other.state_dict()),
        lambda model, other: model.load_state_dict(other.state_dict(), assign=True),
        copy_data,
    ],
)
def test_a_recognizer_follows_weights_that_are_put_into_its_model(take_weights):
    model, other, frame = scrambled_model(), scrambled_model(seed=1), noise(1)[0]
    recognizer = Recognizer(model)
    recognizer.step(frame)
    take_weights(model, other)
    recognizer.reset()
    assert recognizer.step(frame).probabilities.tolist() == Recognizer(other).step(frame).probabilities.tolist()


def test_a_model_that_was_made_in_inference_mode_can_be_used_live():
    expected = Recognizer(scrambled_model()).step(noise(1)[0]).probabilities
    with torch.inference_mode():
        assert Recognizer(scrambled_model()).step(noise(1)[0]).probabilities == pytest.approx(expected, abs=1e-6)
