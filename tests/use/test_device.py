"""Choosing where `predict` and `Recognizer` run, and whether they compile."""

import cv2
import pytest
import torch

import mosformer
from mosformer.layers.device import named_device
from mosformer.methods.models import save
from mosformer.methods.mosformer.network import MoSFormer
from tests.support import noise, scrambled_model


@pytest.fixture
def predict(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(scrambled_model(), tmp_path / "model.safetensors")
    (tmp_path / "images").mkdir()
    for second, picture in enumerate(noise(3)):
        cv2.imwrite(f"images/{second}.png", picture)
    return lambda *flags: cli("predict", "model.safetensors", "images", *flags)


@pytest.fixture
def two_cards(monkeypatch):
    for name, answer in {"is_available": True, "device_count": 2, "current_device": 0}.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    monkeypatch.setattr("mosformer.layers.device.gpu_fault", lambda _: None)


def test_a_card_is_chosen_by_its_number(two_cards):
    assert [str(named_device(name)) for name in ("cuda", "cuda:1", torch.device("cpu"))] == ["cuda:0", "cuda:1", "cpu"]
    with pytest.raises(mosformer.InputError, match="the last GPU here is cuda:1"):
        named_device("cuda:2")


def test_a_card_that_runs_no_kernel_is_refused_with_what_to_install(two_cards, monkeypatch):
    monkeypatch.setattr("mosformer.layers.device.gpu_fault", lambda index: f"no kernel image for card {index}")
    with pytest.raises(mosformer.InputError, match=r"no kernel image for card 1\. .*TORCH=cu126"):
        named_device("cuda:1")


@pytest.mark.parametrize("output", [["--live"], ["-o", "out.csv"]])
def test_the_cpu_can_be_chosen_beside_a_gpu(predict, two_cards, output):
    assert predict(*output, "--device", "cpu")[0] == 0


@pytest.mark.parametrize("output", [["--live"], ["-o", "out.csv"]])
@pytest.mark.parametrize(("device", "cause"), [("cuda", "finds no GPU"), ("gpu", "should be cpu, cuda")])
def test_a_device_that_cannot_be_used_is_refused(predict, monkeypatch, output, device, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    status, _, errors = predict(*output, "--device", device)
    assert status == 2
    assert cause in errors


class CompilingError(Exception):
    pass


class StreamingError(Exception):
    pass


@pytest.mark.parametrize("output", [["--live"], ["-o", "out.csv"]])
@pytest.mark.parametrize(("flags", "first"), [([], CompilingError), (["--no-compile"], StreamingError)])
def test_on_a_gpu_it_compiles_first_unless_told_not_to(predict, monkeypatch, output, flags, first):
    def raising(error):
        def method(*_, **__):
            raise error

        return method

    monkeypatch.setattr(MoSFormer, "device", torch.device("cuda", 0))
    monkeypatch.setattr("mosformer.layers.device._has_bf16", lambda _: True)
    monkeypatch.setattr(MoSFormer, "compile_for_inference", raising(CompilingError))
    monkeypatch.setattr(MoSFormer, "stream", raising(StreamingError))
    with pytest.raises(first):
        predict(*output, *flags, "--device", "cpu")
