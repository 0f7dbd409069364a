"""The rivals as the paper preset runs them: their parameters, and a step of each stage."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

from mosformer.config.settings import load_settings
from mosformer.inference.videos import LabelledVideos
from mosformer.methods.models import build_model
from mosformer.plan.plan import Plan
from mosformer.training.trainer import Trainer
from tests.methods.support import as_video, count, on_features
from tests.support import RIVALS, new_task, noise

RESNET, VIT = 23_508_032, 85_798_656
# For Cholec80's seven phases, but MTMS-TCN for BernBypass70's twelve and its steps.
PARAMETERS = {
    "tecno_trunk": 23_536_718 - 7 * (2048 + 1),  # the official one has a head for tools too
    "tecno": 132_846,
    "mtms_tcn_trunk": 23_628_923 - (2048 + 1),  # and this a thirteenth phase
    "mtms_tcn": 472_692,
    "trans_svnet_trunk": 24_560_711,
    "trans_svnet_tcn": 132_846,
    "trans_svnet": 29_568,
    "tmrnet_bank": 28_758_599,
    "tmrnet": 34_268_743,
    "lovit_trunk": VIT + 12_876_800 + 7 * (512 + 1),  # with SKiT's local transformer as its head
    "testra": 54_148_103,
    "lovit": 41_975_408,
    "skit": 13_246_408,
}
TOO_LARGE_FOR_A_TEST = ("lovit_trunk", "lovit", "skit")


def plan_of(dataset, variants=RIVALS):
    return Plan(load_settings({"preset": "paper", "use_datasets": dataset, "use_variants": variants}))


@pytest.fixture(scope="module")
def stages():
    runs = [*plan_of("cholec80").runs.values(), *plan_of("bernbypass70", "MTMS-TCN").runs.values()]
    return {run.training.model.method: run.training for run in runs}


def test_the_stage_that_three_methods_share_is_planned_once():
    assert sorted(run.training.model.method for run in plan_of("cholec80").runs.values()) == sorted(PARAMETERS)


@pytest.mark.parametrize("method", PARAMETERS)
def test_a_stage_has_the_official_parameters_and_takes_a_step(stages, method, monkeypatch):
    training, device = stages[method], "meta" if method in TOO_LARGE_FOR_A_TEST else "cpu"
    with torch.device("meta"):
        model = build_model(training.model)
    assert count(model.trained_parameters().values()) == PARAMETERS[method]
    if device == "meta":
        monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which knows no such device
    else:
        if model.feature_source is model.encoder:  # it is given that stage's features, and never runs it
            model.encoder = None
        for parameter in model.to_empty(device="cpu").state_dict(keep_vars=True).values():
            parameter.data.copy_(torch.rand(parameter.shape) / 100)

    channels, labels = model.description.channels, [torch.arange(10) // 4]
    seconds = np.random.default_rng(0).random((10, channels), np.float32) if channels else noise(10, side=250)
    data = LabelledVideos([as_video(seconds)], labels, {"steps": labels} if training.model.steps else {})
    task = new_task(model, data, training.settings.model_copy(update={"batch_size": 2}))
    trainer, given = Trainer(task, micro_batch=2), set()
    for name, parameter in model.trained_parameters().items():
        parameter.register_hook(lambda _, name=name: given.add(name))
    trainer.step(task.batch(0))
    assert given == model.trained_parameters().keys(), "on several GPUs, each needs a gradient"
    assert len(trainer.optimiser.state) == len(given)
    if device == "cpu":
        trainer.require_finite()


@pytest.mark.parametrize(
    ("stacks", "steps", "expected"),
    [(2, 46, 472_886), (1, 46, 300_091), (2, 0, 463_962)],
    ids=["full", "single", "phase"],
)
def test_the_forms_of_mtms_tcn(stacks, steps, expected):
    description = on_features("mtms_tcn", 2048, 13, stacks=stacks).description
    model = build_model(description.model_copy(update={"steps": ["step"] * steps}))
    assert count(model.parameters()) == expected


def test_skit_has_fewer_keys_on_autolaparo_unless_it_is_told_otherwise():
    def keys(dataset, **model):
        variants = {"SKiT": {"method": "skit", "model": model}}
        settings = {"preset": "paper", "use_datasets": dataset, "use_variants": "SKiT", "variants": variants}
        plan = Plan(load_settings(settings))
        return list(plan.runs.values())[-1].training.model.settings.keys, plan.comparison().panels[0].rows[0].departures

    assert keys("cholec80") == (64, [])
    assert keys("autolaparo") == (32, [])
    assert keys("autolaparo", keys=48) == (48, ["its network has other settings"])
