from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional

import mosformer
from mosformer.config.section import merge
from mosformer.config.settings import load_settings
from mosformer.formats.phases import UNLABELLED
from mosformer.formats.tables import Timeline
from mosformer.inference.videos import LabelledVideos, Video
from mosformer.methods.models import build_model
from mosformer.methods.protocol import Stage
from mosformer.methods.stages import parse_description
from mosformer.methods.tecno import TeCNOMethod, TeCNOTraining
from mosformer.plan.plan import Plan
from mosformer.report.wording import row_notes
from mosformer.stages.train import TrainStage
from mosformer.training.augmentation import warp
from mosformer.training.losses import balanced_weights, weighted_cross_entropy
from mosformer.training.task import Batch
from tests import easy_dataset as easy
from tests.jobs import plan_here, run_pending_jobs
from tests.methods.support import close, renamed
from tests.support import new_task, noise, same_weights
from tests.training.support import run_on_two_ranks

SMALL = {
    "enabled": True,
    "model": {"trunk": "test_resnet", "size": easy.SIDE, "width": 8, "layers": 2},
    "training": {"epochs": 2, "trunk": {"initial_weights": None, "epochs": 2, "batch_size": 16}},
}


@pytest.fixture
def reference(shared):
    model = mosformer.import_checkpoint(shared / "reference/tecno.weights.safetensors", "tecno")
    return model, load_file(shared / "reference/tecno.case.safetensors")


@pytest.mark.parametrize(("softmax_twice", "name"), [(False, "loss"), (True, "loss_released")])
def test_the_official_logits_loss_and_gradient(reference, softmax_twice, name):
    model, case = reference
    data = LabelledVideos([Video(Timeline("video", "train", 0, 80), case["features"].numpy())], [case["labels"]])
    task = new_task(model, data, TeCNOTraining(softmax_twice=softmax_twice))
    task.weights = case["class_weights"].float()
    (loss := task.loss(task.batch(0))).backward()
    close(model(case["features"]).stacks, case["logits"])
    close(loss, case[name].squeeze())
    if not softmax_twice:
        close(model.stage1.conv_1x1.weight.grad, case["grad.stage1.conv_1x1.weight"])


def test_the_official_logits_second_by_second(reference):
    model, case = reference
    past, streamed = model.empty_cache(1), []
    for second in case["features"]:
        (stacks,), past = model.forward_cached(second[None, None], past)
        streamed.append(stacks[:, 0])
    close(torch.cat(streamed, dim=1), case["logits"])
    recognizer = mosformer.Recognizer(model)
    found = np.stack([recognizer.step(second).probabilities for second in case["features"]])
    close(torch.from_numpy(found), case["logits"][-1].softmax(dim=-1))


def full_size():
    plan = Plan(load_settings({"preset": "paper", "use_datasets": "cholec80", "use_variants": "TeCNO"}))
    return [run.training for run in plan.runs.values()]


def test_its_recipe_is_the_official_one_and_owes_nothing_to_mosformers():
    first, second = full_size()
    trunk, tcn = first.settings, second.settings
    assert (trunk.learning_rate, trunk.batch_size, trunk.min_epochs, trunk.epochs, trunk.warp) == (5e-4, 80, 6, 15, 0.7)
    assert (tcn.learning_rate, tcn.batch_size, tcn.min_epochs, tcn.epochs, tcn.patience) == (7e-5, 1, 12, 16, 3)
    assert (trunk.initial_weights, tcn.initial_weights) == ("hf:timm/resnet50.tv_in1k", None)
    assert (first.model.mean, first.model.std) == ((0.3456, 0.2281, 0.2233), (0.2528, 0.2135, 0.2104))


def test_it_sees_1021_seconds():
    torch.manual_seed(0)
    model = build_model(parse_description({"method": "tecno", "settings": {}, "phases": ["a", "b"], "channels": 3}, ""))
    features = torch.randn(1100, 3, dtype=torch.float64, requires_grad=True)
    model.double().eval()(features).logits[-1, 0].backward()
    assert features.grad.any(dim=1).nonzero().min() == 1100 - 1021


def test_balanced_weights_leave_an_absent_phase_out_of_the_median():
    labels = [torch.tensor([0] * 8 + [UNLABELLED] * 5 + [1] * 2), torch.tensor([3] * 4 + [4] * 12)]
    assert balanced_weights(labels, 5).tolist() == [6 / 8, 6 / 2, 1, 6 / 4, 6 / 12]


def test_the_weighted_loss_is_the_same_however_its_batch_is_divided():
    torch.manual_seed(0)
    logits, phases, weights = torch.randn(5, 3), torch.tensor([0, 0, 1, 2, 2]), torch.tensor([0.2, 3.0, 1.0])
    parts = Batch(logits, torch.arange(5), phases, counts=True).parts(2)
    divided = sum(weighted_cross_entropy(part.inputs, part, weights) * len(part.rows) / 5 for part in parts)
    close(divided, functional.cross_entropy(logits, phases, weights))


def test_a_warp_turns_scales_and_shifts_about_the_centre():
    frames = torch.zeros(4, 1, 20, 20)
    frames[..., 9:11, 13:15] = 1  # four pixels right of the centre
    shifts, scales, degrees = [[0, 0], [0.1, -0.1], [0, 0], [0, 0]], [1, 1, 1.5, 1], [0, 0, 0, 90.0]
    warped = warp(frames, torch.tensor(shifts), torch.tensor(scales), torch.tensor(degrees))[:, 0]
    from_centre = torch.arange(20) - 9.5
    across, down = ((warped.sum(dim=axis) * from_centre).sum(dim=1) / warped.sum(dim=(1, 2)) for axis in (1, 2))
    assert across.tolist() == pytest.approx([4, 6, 6, 0], abs=0.01)
    assert down.tolist() == pytest.approx([0, -2, 0, -4], abs=0.01)


@pytest.fixture
def from_pixels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    easy.write_easy_dataset(tmp_path, of_features=False, use_variants="TeCNO", variants={"TeCNO": SMALL})


def test_seven_in_ten_frames_are_warped(from_pixels):
    first, _ = plan_here().runs.values()
    model, frames = build_model(first.training.model), noise(400, side=easy.SIDE)
    data = LabelledVideos(
        [Video(Timeline("video", "train", 0, 400), frames[:1].repeat(400, 0))], [torch.zeros(400).long()]
    )
    inputs = new_task(model, data, first.training.settings.model_copy(update={"batch_size": 400})).batch(0).inputs
    is_plain = (inputs - model.input.view(torch.from_numpy(frames[:1]))).abs().flatten(1).amax(dim=1) < 1e-3
    assert is_plain.double().mean() == pytest.approx(0.3, abs=0.06)


def test_variants_share_a_first_stage_but_folds_and_seeds_never_share_its_features(from_pixels):
    wider = merge(SMALL, {"method": "tecno", "model": {"width": 16}})
    folds = {"easy": {"random_splits": {"k_fold": 3}}}
    plan = plan_here(use_variants=["TeCNO", "wider"], variants={"wider": wider}, seeds=[0, 1], datasets=folds)
    assert Counter(run.name for run in plan.runs.values()) == {"tecno_trunk": 6, "TeCNO": 6, "wider": 6}
    assert len({features.folder for features in plan.features.values()}) == 6
    for features in plan.features.values():
        assert {(run.fold, run.training.seed) for run in features.readers} == {
            (features.made_by.fold, features.made_by.training.seed)
        }


@pytest.mark.slow
def test_both_stages_train_on_two_ranks(from_pixels, tmp_path):
    plan = run_pending_jobs()
    first, second = plan.runs.values()
    shared = [run_on_two_ranks(TrainStage(plan).job(run), tmp_path / run.name) for run in (first, second)]
    # Each rank normalises its own share of a batch of frames, but a step of the second stage is one video.
    assert shared[0].read_record()["progress"]["losses"][-1] < shared[0].read_record()["progress"]["losses"][0]
    assert same_weights(mosformer.load(shared[1].model), mosformer.load(second.folder.model))
    on_four = plan_here(compute={"gpus": 4})
    assert [TrainStage(on_four).job(run).gpus for run in on_four.runs.values()] == [4, 1]


@pytest.mark.parametrize(
    ("overrides", "note"),
    [
        ({}, "without tool labels"),
        ({"model": {"encoder": "test_vit"}}, "first stage, the trained ResNet-50, is left out; a frozen test_vit"),
        (
            {"datasets": {"easy": {"features_file": "{video}.npy"}}},
            "first stage, the trained ResNet-50, is left out; its network has",
        ),
    ],
)
def test_the_table_says_where_the_first_stage_is_left_out(from_pixels, overrides, note):
    plan = plan_here(**overrides)
    (row,) = plan.comparison().panels[0].rows
    assert note in " ".join(row_notes(row, stale=()))
    assert len(plan.runs) == (1 if overrides else 2)


def as_lightning_saves(weights, path):
    torch.save({"state_dict": renamed(weights, {"": "model."}) | {"ce_loss.weight": torch.ones(3)}, "epoch": 3}, path)
    return path


def test_official_files_of_both_stages_become_a_model_and_a_row(from_pixels, tmp_path):
    *_, run = run_pending_jobs().runs.values()
    ours = mosformer.load(run.folder.model)
    first_stage = renamed(ours.encoder.state_dict(), {r"trunk\.": "model."}) | {"fc_tool.weight": torch.zeros(7, 4)}
    files = (
        as_lightning_saves(first_stage, tmp_path / "1.ckpt"),
        as_lightning_saves(ours.trained_state(), tmp_path / "2.ckpt"),
    )
    assert same_weights(mosformer.import_checkpoint(files, "tecno", trunk="test_resnet", size=easy.SIDE), ours)

    as_lightning_saves(first_stage | ours.trained_state(), tmp_path / "both.ckpt")
    official = {"method": "tecno", "checkpoint": "both.ckpt", "model": SMALL["model"]}
    (imported,) = run_pending_jobs(use_variants="official", variants={"official": official}).runs.values()
    theirs, expected = (np.stack(pd.read_parquet(each.folder.predictions()).probabilities) for each in (imported, run))
    assert theirs == pytest.approx(expected, abs=1e-5)

    with pytest.raises(mosformer.InputError, match=r"2\.ckpt: has no image network, so it needs a dataset of features"):
        run_pending_jobs(use_variants="official", variants={"official": {**official, "checkpoint": "2.ckpt"}})
    with pytest.raises(mosformer.InputError, match=r"1\.ckpt: has no second stage of TeCNO"):
        mosformer.import_checkpoint(files[0], "tecno")
    with pytest.raises(mosformer.InputError, match="tecno has no option 'heads'"):
        mosformer.import_checkpoint(files, "tecno", heads=2)
    with pytest.raises(mosformer.InputError, match="unknown method 'TeCNO'; did you mean 'tecno'"):
        mosformer.import_checkpoint(files, "TeCNO")


def test_the_first_stage_stays_frozen_while_the_second_trains(from_pixels):
    _, second = plan_here().runs.values()
    model = build_model(second.training.model).train()
    assert model.stage1.training
    assert not any(module.training for module in model.encoder.modules())


def test_both_stages_weigh_phases_by_their_training_videos(from_pixels):
    labels = [torch.tensor([0] * 6 + [1] * 3 + [2])]
    data = LabelledVideos([Video(Timeline("video", "train", 0, 10), noise(10))], labels)
    for run in plan_here().runs.values():
        assert new_task(build_model(run.training.model), data, run.training.settings).weights.tolist() == [0.5, 1, 3]


def test_a_second_stage_is_keyed_by_its_first(from_pixels, monkeypatch):
    """Also where the first stage's settings are not among its own, as may be so in a user's method."""
    _, before = plan_here().runs
    other = Stage("tecno_trunk", {"trunk": "test_resnet"}, {"epochs": 1})
    monkeypatch.setattr(TeCNOMethod, "earlier_stage", lambda *_: other)
    assert before not in plan_here().runs
