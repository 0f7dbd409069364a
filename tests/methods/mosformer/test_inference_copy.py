import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mosformer import Recognizer
from mosformer.layers import device
from mosformer.methods.mosformer.surgformer import Block
from tests import easy_dataset as easy
from tests.methods.support import small_model
from tests.support import noise, same_weights, scrambled_model


@pytest.fixture
def in_bf16(monkeypatch):
    monkeypatch.setattr(device, "_has_bf16", lambda _: True)


@pytest.mark.parametrize("form", ["base", "hta", "hta_kca"])
def test_it_gives_the_very_results_of_the_model_and_leaves_that_alone(in_bf16, form):
    model, untouched = (scrambled_model(backbone={"form": form}) for _ in range(2))
    clips, copy = torch.randn(3, *model.window_shape), model.inference_copy()
    with torch.no_grad(), model.precision():
        torch.testing.assert_close(copy(clips), untouched(clips), atol=0, rtol=0)
    assert same_weights(model, untouched)
    assert all(parameter.requires_grad for parameter in model.parameters())


@pytest.mark.parametrize("name", ["tecno", "tmrnet", "lovit", "skit", "tuned_encoder"])
def test_so_does_that_of_another_method(in_bf16, name):
    model, frames = small_model(name, from_pixels=True).eval(), easy.pictures("a")[::8]
    for parameter in model.parameters():
        parameter.detach().add_(0.02 * torch.randn_like(parameter))
    copy = model.inference_copy()
    ours, usual = (torch.cat(list(each.stream().follow(each.observed(frames), 4))) for each in (copy, model))
    assert torch.equal(ours, usual)
    assert torch.bfloat16 in {parameter.dtype for parameter in copy.parameters()}
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}


class Casts(TorchDispatchMode):
    """Notes the memory of each tensor that is given another type."""

    def __init__(self):
        super().__init__()
        self.sources = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten._to_copy.default:
            self.sources.add(args[0].untyped_storage().data_ptr())
        return func(*args, **kwargs or {})


def test_no_live_frame_casts_weights_or_folds(in_bf16, monkeypatch):
    model, fold, folds = scrambled_model(), Block.fold, []
    monkeypatch.setattr(Block, "fold", lambda block: folds.append(block) or fold(block))
    recognizer, weights = Recognizer(model), {parameter.data_ptr() for parameter in model.parameters()}
    casts_weights = []
    for frame in noise(3):
        with Casts() as casts:
            recognizer.step(frame)
        casts_weights.append(bool(casts.sources & weights))
    assert casts_weights == [False, False, False]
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
