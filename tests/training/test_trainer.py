import numpy as np
import pytest
import timm.optim
import torch

from mosformer.config.method import StageSettings
from mosformer.formats.phases import UNLABELLED
from mosformer.formats.tables import Timeline
from mosformer.inference.videos import LabelledVideos, Video
from mosformer.methods.models import build_model
from mosformer.methods.mosformer.task import MoSFormerTask
from mosformer.methods.stages import parse_description
from mosformer.methods.tecno import TrunkTraining
from mosformer.training.micro_batches import choose_micro_batch
from mosformer.training.ranks import ALONE
from mosformer.training.sampling import VideoTask
from mosformer.training.task import Task
from mosformer.training.trainer import Trainer
from tests.support import new_model, new_task, noisy_videos, same_weights, short_training
from tests.training.support import run_job, training_job


@pytest.mark.parametrize(
    ("settings", "epochs", "kept"),
    [
        ({"patience": 2}, 4, 4),  # a tie is no gain, though it is kept
        ({"patience": 2, "min_epochs": 5}, 7, 5),
        ({"patience": 2, "keep_epoch": "last"}, 8, None),
        ({}, 8, 8),
    ],
)
def test_training_stops_once_validation_has_stalled(tmp_path, monkeypatch, settings, epochs, kept):
    accuracies = iter([40.0, 70.0, 60.0, 70.0, 75.0, 50.0, 50.0, 90.0])
    monkeypatch.setattr(Trainer, "_validate", lambda *_: {"accuracy": next(accuracies)})
    job = training_job(tmp_path, epochs=8, batch_size=33, **settings)
    progress = run_job(job, tmp_path / "run", save_every=1000).read_record()["progress"]
    assert (len(progress["losses"]), progress["best_epoch"]) == (epochs, kept)


def test_an_optimiser_that_counts_in_plain_numbers_is_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(MoSFormerTask, "optimiser", lambda task: timm.optim.AdamP(task.model.parameters()))
    monkeypatch.setattr(MoSFormerTask, "before_step", lambda *_: None)
    data = noisy_videos(tmp_path, [20])
    first, second = (Trainer(new_task(new_model(), data, short_training()), micro_batch=8) for _ in range(2))
    first.step(first.task.batch(0))
    second.restore(*first.state())
    for trainer in (first, second):
        trainer.step(trainer.task.batch(1))
    assert second.optimiser.state[second.model.head.weight]["step"] == 2
    assert same_weights(first.model, second.model)


class Summing(VideoTask):
    def loss(self, batch):
        return batch.inputs.sum()

    def optimiser(self):
        raise AssertionError


def test_whole_videos_of_a_batch_are_padded_with_unlabelled_seconds():
    model = build_model(parse_description({"method": "tecno", "settings": {}, "phases": ["a", "b"], "channels": 2}, ""))
    videos = [Video(Timeline("video", "train", 1, stop), np.ones((9, 2), np.float32)) for stop in (3, 5)]
    data = LabelledVideos(videos, [torch.ones(len(video)).long() for video in videos])
    batch = Summing(model, data, StageSettings(batch_size=2), 0, ALONE).batch(0)
    assert sorted(batch.phases.tolist()) == [[1, 1, -1, -1], [1, 1, 1, 1]]
    assert torch.equal(batch.inputs[..., 0] == 1, batch.phases == 1)


def test_a_network_with_batch_normalisation_takes_its_batch_whole(tmp_path):
    description = {"method": "tecno_trunk", "settings": {"trunk": "test_resnet", "size": 8}, "phases": list("abc")}
    data = noisy_videos(tmp_path, [20])
    with_it = new_task(build_model(parse_description(description, "")), data, TrunkTraining(batch_size=8))
    without = new_task(new_model(), data, short_training())
    assert [choose_micro_batch(task, task.batch(0), wanted=3) for task in (with_it, without)] == [8, 3]


def test_validation_leaves_unlabelled_seconds_out(tmp_path, monkeypatch):
    data = noisy_videos(tmp_path, [12])
    data.labels[0][:2] = UNLABELLED
    monkeypatch.setattr(Task, "recognise", lambda *_: [torch.tensor([[1.0, 0, 0]] * 12)])
    trainer = Trainer(new_task(new_model(), data, short_training()), micro_batch=8)
    trainer.finish_epoch(data)
    assert trainer.progress.accuracies == [pytest.approx(100 * 2 / 10)]
