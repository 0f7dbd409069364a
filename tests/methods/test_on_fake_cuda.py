"""Every method beside a GPU that is not there: all tensors meet on one device, and the CPU never waits for it."""

from unittest.mock import patch

import pytest
import torch

from benchmarks.fake_cuda import CUDA, fake_cuda, to_fake
from mosformer.inference.videos import LabelledVideos
from mosformer.layers.device import upload
from mosformer.methods.catalogue import METHODS
from mosformer.methods.tecno.network import TeCNOTask
from mosformer.training.trainer import Trainer
from tests import easy_dataset as easy
from tests.methods.support import as_video, easy_videos, small_model, small_training
from tests.support import new_task


def waits_in_a_step(name, **settings):
    """With its batch. The step before it may wait, as it fills caches and the optimiser's state."""
    model = small_model(name, **settings)
    data = easy_videos(model)
    if name == "tuned_encoder" and model.encoder:
        tokens = [model.encoder.encode_with_copies(torch.from_numpy(easy.pictures(video))) for video in "abc"]
        data = LabelledVideos([as_video(each) for each in tokens], data.labels)

    def backward(loss):  # the real one needs a driver
        assert (loss.device, loss.requires_grad) == (CUDA, True)
        for parameter in model.trained_parameters().values():
            parameter.grad = torch.empty_like(parameter)

    with fake_cuda() as gpu, patch("torch.Tensor.backward", backward):
        task = new_task(to_fake(model), data, small_training(name, batch_size=2))
        trainer = Trainer(task, micro_batch=2)
        trainer.step(task.batch(0))
        return gpu.count(lambda: trainer.step(task.batch(1))).waits


@pytest.mark.parametrize("name", METHODS)
def test_a_training_step_never_waits(name):
    assert waits_in_a_step(name) == []


def test_nor_does_tuning_a_top_on_stored_tokens():
    assert waits_in_a_step("tuned_encoder", encoder={"tuned_blocks": 2}, size=32) == []


def test_nor_does_logging_a_value_or_asking_a_batch_for_more_than_its_phases():
    model = small_model("tecno")
    data = easy_videos(model)
    with fake_cuda() as gpu:
        task = new_task(to_fake(model), data._replace(tracks={"steps": data.labels}), small_training("tecno"))
        batch = task.batch(0)
        total = gpu.count(
            lambda: task.log("sum", (batch.videos + batch.lengths + batch.seconds + batch.tracks["steps"]).sum())
        )
        assert (total.waits, task.logged[0].value.device) == ([], CUDA)


def test_nor_does_any_of_mosformers_augmentations():
    model = small_model("mosformer")
    every = {"rand_augment": "rand-m7-n4-mstd0.5-inc1", "erase": 0.5, "distraction": 0.5}
    data, settings = easy_videos(model), small_training("mosformer", augmentation=every)
    with fake_cuda() as gpu:
        task = new_task(to_fake(model), data, settings)
        task.batch(0)
        assert gpu.count(lambda: [task.batch(step) for step in range(1, 4)]).waits == []


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if not method.looks_ahead])
def test_nor_does_a_live_second(name):
    model = small_model(name)
    seconds = easy.features("a") if model.description.first_stage.features else easy.pictures("a")
    with fake_cuda() as gpu:
        stream = to_fake(model).stream()

        def step():
            with stream.inferring():
                assert stream.step(model.observe(upload(seconds[:1], CUDA))[0]).device == CUDA

        step()
        assert gpu.count(step).waits == []


@pytest.mark.parametrize(("name", "settings"), [("mtms_tcn", {}), ("mosformer", {"encoder": {"name": "test_vit"}})])
def test_nor_does_extracting_features_with_copies_or_by_a_frozen_encoder(name, settings):
    encoder = small_model(name, from_pixels=True, **settings).encoder
    with fake_cuda() as gpu:
        frames = upload(easy.pictures("a")[:2], CUDA)
        assert to_fake(encoder).encode_with_copies(frames).device == CUDA
        assert gpu.count(lambda: encoder.encode_with_copies(frames)).waits == []


def test_an_offline_model_keeps_a_whole_video_on_the_device():
    model = small_model("evidence_offline")
    with fake_cuda():
        (probabilities,) = to_fake(model).stream().follow(easy.features("a")[:3], 3)
        assert (probabilities.device, probabilities.shape) == (CUDA, (3, 3))


def with_faulty_loss(monkeypatch, fault):
    sound = TeCNOTask.loss
    monkeypatch.setattr(TeCNOTask, "loss", lambda task, batch: (fault(batch.inputs.flatten()), sound(task, batch))[1])


WAITS = {
    "reading a value": lambda values: values[0].item(),
    "branching on one": lambda values: bool(values.any()),
    "copying to the CPU": lambda values: values.cpu(),
    "copying to the device": lambda values: torch.ones(3).to(values.device),
    "making a tensor of a list": lambda values: torch.tensor([1, 2], device=values.device),
    "indexing with a list": lambda values: values[[0, 2]],
}


@pytest.mark.parametrize("fault", WAITS.values(), ids=WAITS)
def test_a_wait_would_be_seen(monkeypatch, fault):
    with_faulty_loss(monkeypatch, fault)
    assert len(waits_in_a_step("tecno")) == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [(lambda values: values + torch.ones(len(values)), "cuda:0.* cpu"), (lambda values: values[values > 0], "nonzero")],
    ids=["a tensor on the wrong device", "a size that is a value"],
)
def test_these_would_be_refused(monkeypatch, fault, message):
    with_faulty_loss(monkeypatch, fault)
    with pytest.raises(RuntimeError, match=message):
        waits_in_a_step("tecno")
