"""A few steps of each stage as a job takes them, with validation, a stop and a resume."""

import signal
from contextlib import nullcontext

import pytest
import torch

from mosformer.config.settings import Compute
from mosformer.errors import Stopped
from mosformer.methods.catalogue import METHODS
from mosformer.methods.stages import Training
from mosformer.methods.start import new_trainer
from mosformer.runs.folder import RunFolder
from mosformer.training.loop import fit
from mosformer.training.ranks import ALONE
from mosformer.training.trainer import Trainer
from tests.gpu.support import DEVICE, ON_GPU, error, in_bf16, joined, seeded_model
from tests.methods.support import easy_videos, small_training

# Of the way that the weights go. A GPU may add in another order each time, even when it is asked not to.
MOST_DRIFT = 0.02

pytestmark = pytest.mark.filterwarnings("ignore:.*deterministic")


@pytest.fixture(autouse=True)
def repeatable():
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


def start(name):
    model, few = seeded_model(name), {"steps_per_epoch": 2} if METHODS[name].learns_from_held_out else {}
    training = Training(
        model=model.description, settings=small_training(name, epochs=2, keep_epoch="last", **few), seed=0
    )
    return new_trainer(model, training, easy_videos(model, "ab"), Compute(gpus=int(ON_GPU), compile=False), ALONE)


def finish(trainer, folder):
    fit(trainer, easy_videos(trainer.model, "e"), RunFolder(folder), Compute(save_every_seconds=1e9, tensorboard=False))


def weights(trainer):
    return joined(trainer.model.trained_parameters().values())


def drift(name, folder):
    """Between a training that goes on in memory, and one that goes on from its file."""
    stopped = start(name)
    initial, step = weights(stopped), stopped.step

    def step_and_stop(batch):
        step(batch)
        if stopped.progress.steps == 3:
            signal.raise_signal(signal.SIGTERM)

    stopped.step = step_and_stop
    with pytest.raises(Stopped):
        finish(stopped, folder / "stopped")
    finish(stopped, folder / "in-memory")
    finish(resumed := start(name), folder / "stopped")
    assert resumed.model.device == DEVICE
    assert resumed.progress.steps == stopped.progress.steps > 3
    assert resumed.progress.accuracies[-1] is not None
    return error(weights(resumed) - initial, weights(stopped) - initial)


@pytest.mark.parametrize("name", METHODS)
def test_a_resumed_training_ends_where_it_would_have(name, tmp_path):
    with nullcontext() if ON_GPU else in_bf16():  # a card uses bf16 by itself, if it has it
        assert drift(name, tmp_path) <= (MOST_DRIFT if ON_GPU else 0)


def test_a_lost_state_of_the_optimiser_would_be_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "_restore_optimiser", lambda *_: None)
    assert drift("mosformer", tmp_path) > MOST_DRIFT
