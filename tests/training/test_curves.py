"""The curves that TensorBoard shows of a training, read as TensorBoard reads them."""

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mosformer.config.settings import Compute
from mosformer.errors import InputError
from mosformer.methods.mosformer.task import MoSFormerTask
from mosformer.runs.folder import RunFolder
from mosformer.training import loop
from mosformer.training.trainer import Trainer
from tests.support import new_model, new_task, noisy_videos, short_training

OURS = {"training/loss", "training/learning_rate", "training/samples_per_second", "training/epoch"}


def read_curves(run):
    events = EventAccumulator(str(run.path / "tensorboard"), size_guidance={"scalars": 0}).Reload()
    return {name: [(each.step, each.value) for each in events.Scalars(name)] for name in events.Tags()["scalars"]}


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Trains for two epochs of five steps, with a point after every second step. Each epoch ends with one sample."""
    data, validation = noisy_videos(tmp_path, [20, 13]), noisy_videos(tmp_path, [9], "val")
    monkeypatch.setattr(loop, "_STEPS_BETWEEN_POINTS", 2)
    usual = MoSFormerTask.loss

    def loss(self, batch):
        self.log("phase", batch.phases.float().mean())
        return usual(self, batch)

    monkeypatch.setattr(MoSFormerTask, "loss", loss)

    def run(name, dies_at=None, **compute):
        trainer = Trainer(new_task(new_model("baseline"), data, short_training()), micro_batch=3)
        trainer.task.after_step = lambda _: 1 / (trainer.progress.steps != dies_at)
        loop.fit(trainer, validation, folder := RunFolder(tmp_path / name), Compute(**compute))
        return folder, trainer

    return run


def test_they_hold_the_losses_the_rate_the_scores_the_speed_and_a_methods_own_values(train):
    run, trainer = train("run")
    curves, progress = read_curves(run), trainer.progress
    assert curves.keys() == OURS | {"validation/accuracy", "validation/loss", "method/phase"}
    steps, losses = zip(*curves["training/loss"], strict=True)
    assert steps == (1, 3, 4, 5, 7, 9)
    assert (16 * losses[0] + 16 * losses[1] + losses[2]) / 33 == pytest.approx(progress.losses[0])
    assert dict(curves["validation/accuracy"]) == pytest.approx({5: progress.accuracies[0], 10: progress.accuracies[1]})
    assert curves["training/learning_rate"][-1][1] == pytest.approx(trainer.optimiser.param_groups[-1]["lr"])
    # The micro-batches have 3, 3 and 2 samples, and count accordingly.
    first_phases = torch.cat([trainer.task.batch(step).phases for step in (0, 1)])
    assert curves["method/phase"][0] == (1, pytest.approx(first_phases.float().mean()))


@pytest.mark.parametrize("dies_at", [3, 9], ids=["before any state", "after one"])
def test_what_a_killed_job_wrote_after_its_last_state_is_replaced(train, dies_at):
    with pytest.raises(ZeroDivisionError):
        train("killed", dies_at)
    resumed, whole = (read_curves(train(name)[0]) for name in ("killed", "whole"))
    for curves in (resumed, whole):
        curves["training/samples_per_second"] = [step for step, _ in curves["training/samples_per_second"]]
    assert resumed == whole


def test_they_can_be_turned_off(train):
    run, trainer = train("run", tensorboard=False)
    assert [path.name for path in run.path.iterdir()] == ["resume"]
    assert not trainer.task.logged


def test_a_logged_tensor_is_one_number_as_it_was_then(tmp_path):
    task, value = new_task(new_model("baseline"), noisy_videos(tmp_path, [9]), short_training()), torch.ones(1)
    task.log("gate", value)
    value += 1
    assert float(task.logged[0].value) == 1
    with pytest.raises(InputError, match=r"'gates' has the shape \(2,\); log its mean"):
        task.log("gates", torch.ones(2))
