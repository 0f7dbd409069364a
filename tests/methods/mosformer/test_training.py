from copy import deepcopy

import numpy as np
import pytest
import torch

import mosformer
from mosformer.config.description import ModelDescription
from mosformer.config.model import TrainingSettings
from mosformer.config.settings import load_settings
from mosformer.inference.videos import LabelledVideos
from mosformer.methods.mosformer.network import MoSFormer
from mosformer.methods.mosformer.task import build_optimiser, learning_rate
from mosformer.methods.stages import last_stage
from mosformer.training.trainer import Trainer
from tests.support import (
    NO_AUGMENTATION,
    new_model,
    new_task,
    noise,
    noisy_videos,
    recognise,
    same_weights,
    scrambled_model,
    short_training,
    store_video,
)
from tests.training.support import NO_DROPOUT, run_job, train, training_job


def test_the_same_seed_gives_the_same_numbers(tmp_path):
    data, models = noisy_videos(tmp_path, [20, 13]), []
    for seed in (0, 0, 1):
        models.append(new_model())
        train(models[-1], data, short_training(), seed=seed)
    assert same_weights(models[0], models[1])
    assert not same_weights(models[0], models[2])


def test_the_micro_batch_does_not_change_the_recipe(tmp_path):
    data = noisy_videos(tmp_path, [20, 13])
    whole, divided = (
        train(new_model(**NO_DROPOUT), data, short_training(), micro_batch=size).progress.losses for size in (8, 3)
    )
    assert divided == pytest.approx(whole, abs=1e-5)


def test_a_step_caches_the_token_of_each_dominant_clip(tmp_path):
    trainer = Trainer(new_task(new_model(), noisy_videos(tmp_path, [40]), short_training()), micro_batch=8)
    trainer.step(batch := trainer.task.batch(0))
    cached = trainer.task.memory.recall(torch.zeros(40, dtype=torch.long), torch.arange(40) + 4).cached[:, 0]
    assert cached.nonzero()[:, 0].tolist() == sorted(batch.mixup_parts[0].seconds.tolist())


@pytest.mark.parametrize(("keep_epoch", "expected"), [("best_val", 1), ("last", 2)])
def test_the_kept_epoch(tmp_path, monkeypatch, keep_epoch, expected):
    validated = []

    def validate(trainer, _):
        validated.append(deepcopy(trainer.model))
        return {"accuracy": [40.0, 70.0, 60.0][len(validated) - 1]}

    monkeypatch.setattr(Trainer, "_validate", validate)
    run = run_job(training_job(tmp_path, epochs=5, validate_every=2, keep_epoch=keep_epoch), tmp_path / "run", 1000)
    assert run.read_record()["progress"]["accuracies"] == [None, 40, None, 70, 60]
    assert [index for index, each in enumerate(validated) if same_weights(mosformer.load(run.model), each)] == [
        expected
    ]


def test_validation_is_run_online(tmp_path):
    data, model = noisy_videos(tmp_path, [90]), scrambled_model()
    torch.nn.init.normal_(model.history.out.weight)
    (accuracy,) = train(model, data, short_training(epochs=1), validation=data).progress.accuracies
    online, told = (
        100 * (recognise(model, data.videos, 8, history)[0].argmax(dim=1) == data.labels[0]).double().mean()
        for history in (None, data.labels)
    )
    assert accuracy == pytest.approx(online)
    assert online != told


def test_layer_decay_and_weight_decay():
    model = new_model(backbone={"depth": 12})
    names = {parameter: name for name, parameter in model.named_parameters()}
    groups = build_optimiser(model, TrainingSettings()).param_groups
    found = {names[each]: (group["rate_scale"], group["weight_decay"]) for group in groups for each in group["params"]}
    assert len(found) == len(names)
    assert found["backbone.patch_embed.proj.weight"] == (0.75**13, 0.05)
    assert found["backbone.pos_embed"] == found["backbone.cls_token"] == (0.75**13, 0)
    assert found["backbone.blocks.0.mlp.fc1.weight"] == (0.75**12, 0.05)
    assert found["backbone.blocks.11.mlp.fc1.bias"] == (0.75, 0)
    assert found["head.weight"] == found["history.blocks.0.attn.qkv.weight"] == (1, 0.05)
    assert found["history.phase_embed"] == found["impressions.token"] == found["backbone.norm.weight"] == (1, 0)


def test_the_schedule():
    rates = [learning_rate(step, 100, TrainingSettings()) * 64 / 24 for step in (0, 250, 500, 1750, 3000)]
    assert rates == pytest.approx([0, 2.5e-4, 5e-4, (5e-4 + 1e-6) / 2, 1e-6])


def look_alike_operations(folder, split, count):
    """Phase 0 leads to phase 2, and 1 to 3. Those two look the same, and a neutral phase 4 comes in between."""
    rng = np.random.default_rng(count)
    looks = np.array([(200, 50, 50), (50, 200, 50), (50, 50, 200), (50, 50, 200), (128, 128, 128)])
    videos, labels = [], []
    for index in range(count):
        phases = np.repeat([index % 2, 4, 2 + index % 2], [rng.integers(9, 13), 4, 16])
        frames = looks[phases][:, None, None] + rng.normal(0, 5, (len(phases), 8, 8, 3))
        videos.append(store_video(folder, f"{split}{index}", frames.astype(np.uint8)))
        labels.append(torch.from_numpy(phases))
    return LabelledVideos(videos, labels)


@pytest.mark.parametrize(("variant", "lowest", "highest"), [("baseline", 0.35, 0.65), ("L", 0.9, 1), ("S", 0.9, 1)])
def test_only_memory_tells_look_alike_phases_apart(tmp_path, variant, lowest, highest):
    model = new_model(variant, phases=5, impressions={"offsets": [8, 16, 24]}, **NO_DROPOUT)
    settings = short_training(epochs=10, batch_size=16, learning_rate=0.02, augmentation=NO_AUGMENTATION)
    train(model, look_alike_operations(tmp_path, "train", 8), settings)

    test = look_alike_operations(tmp_path, "test", 10)
    correct = torch.cat(recognise(model, test.videos, 10)).argmax(dim=1) == (truth := torch.cat(test.labels))
    look_alike = (truth == 2) | (truth == 3)
    assert correct[~look_alike].double().mean() > 0.9
    assert lowest <= correct[look_alike].double().mean() <= highest


@pytest.mark.slow
def test_the_papers_full_size_m_trains_and_infers(tmp_path):
    recipe = last_stage(load_settings({"preset": "paper", "training": {"batch_size": 1, "warmup_epochs": 0}}), "M")
    model = MoSFormer(ModelDescription(settings=recipe.model, phases=list("1234567")))
    data = LabelledVideos([store_video(tmp_path, "video", noise(1, side=250))], [torch.tensor([3])])
    trainer = Trainer(new_task(model, data, recipe.training), micro_batch=1)
    trainer.step(trainer.task.batch(0))
    assert model.history.out.weight.any()
    assert model.impressions.out.weight.any()
    (probabilities,) = recognise(model, data.videos, 1)
    assert probabilities.shape == (1, 7)
    assert probabilities.sum() == pytest.approx(1)
