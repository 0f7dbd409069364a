import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as torchvision

import mosformer
from mosformer.formats.stores import open_frames, store_path
from mosformer.inference.videos import LabelledVideos, open_split
from mosformer.methods.models import build_model
from mosformer.methods.stages import parse_description
from mosformer.report.wording import row_notes
from tests import easy_dataset as easy
from tests.jobs import run_pending_jobs
from tests.methods.support import RESNET, SMALL, as_video, close, reference, require_probabilities, task_on
from tests.support import new_task, noise

FORMS = ["mtms_tcn", "mtms_tcn_single", "mtms_tcn_phase"]


@pytest.mark.parametrize("form", FORMS)
def test_the_official_logits_loss_and_gradient(shared, form):
    model, case = reference(shared, form, "mtms_tcn")
    task = task_on(model, case["features"], case["labels"], case.get("step_labels"))
    task.weights = [case[name].float() for name in ("class_weights", "step_class_weights") if name in case]
    (loss := task.loss(task.batch(0))).backward()
    found = model(case["features"])
    close(found.stacks, case["logits"])
    close(found.steps, case.get("step_logits"))
    close(loss, case["loss"])
    close(model.stacks[0].conv_1x1.weight.grad, case["grad.stage1.conv_1x1.weight"])
    require_probabilities(model, case["features"], case["logits"][-1])


def test_the_thirteenth_official_output_is_passed_over_for_twelve_phases(shared):
    model, case = reference(shared, "mtms_tcn", phases=12)
    assert len(model.phases) == 12
    require_probabilities(model, case["features"], case["logits"][-1, :, :12])
    with pytest.raises(mosformer.InputError, match="has 13 outputs for phases, which cannot be 5"):
        reference(shared, "mtms_tcn", phases=5)


def test_validation_counts_phases_and_steps_together(shared):
    model, case = reference(shared, "mtms_tcn")
    phases, steps = case["logits"][-1].argmax(dim=1), case["step_logits"][-1].argmax(dim=1)
    steps[:30], phases[:5] = (steps[:30] + 1) % 46, -1
    task = task_on(model, case["features"], phases, steps)
    (score,) = task.score_videos(LabelledVideos([as_video(case["features"])], [phases], {"steps": [steps]}))
    assert (score.labelled, score.right) == (75 + 80, 75 + 50)


@pytest.fixture
def trunk():
    values = {"method": "mtms_tcn_trunk", "settings": RESNET, "phases": ["a", "b"], "steps": ["x", "y", "z"]}
    return build_model(parse_description({**values, "mean": (0, 0, 0), "std": (1, 1, 1)}, "test"))


def test_an_epoch_of_the_first_stage_has_four_fixed_copies_of_each_frame(trunk):
    pixels = noise(3, side=easy.SIDE)
    batch = task_on(trunk, pixels, torch.tensor([0, 1, 1]), torch.tensor([2, 0, 1]), batch_size=12).batch(0)
    plain = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    copies = [plain, plain.flip(-1), torchvision.adjust_saturation(plain, 3), torchvision.rotate(plain, 30)]
    distances = torch.cdist(batch.inputs.flatten(1), torch.cat(copies).flatten(1), p=float("inf"))
    assert distances.amin(dim=1).max() < 1e-4
    assert sorted(distances.argmin(dim=1).tolist()) == list(range(12))
    seconds = distances.argmin(dim=1) % 3
    assert batch.all_phases.tolist() == torch.tensor([0, 1, 1])[seconds].tolist()
    assert batch.tracks["steps"].tolist() == torch.tensor([2, 0, 1])[seconds].tolist()


def test_the_first_stage_learns_its_steps_with_balanced_weights(trunk):
    task = task_on(trunk, noise(7, side=easy.SIDE), torch.tensor([0] * 7), torch.tensor([0, 0, 0, 0, 1, 1, 2]))
    task.loss(task.batch(0)).backward()
    assert task.weights[1].tolist() == [0.5, 1, 2]
    assert trunk.heads[1].weight.grad.abs().sum() > 0


def test_the_second_stage_trains_on_four_copies_and_is_tested_on_the_plain_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variants = {"MTMS-TCN": SMALL["mtms_tcn"]}
    easy.write_easy_dataset(tmp_path, of_features=False, use_variants="MTMS-TCN", variants=variants)
    plan = run_pending_jobs(variants={"MTMS-TCN": {"training": {"epochs": 1, "trunk": {"epochs": 1}}}})
    _, run = plan.runs.values()
    model, folder = mosformer.load(run.folder.model), plan.training_input(run).folder
    task = new_task(model, open_split(run.fold.folder, "train", folder), run.training.settings)
    assert task.steps_per_epoch == 4 * len(easy.SPLITS["train"])
    pictures = torch.from_numpy(easy.pictures("a"))
    assert open_frames(store_path(folder, "a")).shape == (len(pictures), 4, model.description.channels)
    mirrored, plain = (model.observe(each).numpy() for each in (pictures.flip(2), pictures))
    assert np.stack([video.whole() for video in task.data.videos[:2]]) == pytest.approx(
        np.stack([plain, mirrored]), abs=1e-4
    )
    assert "phase-only form" in row_notes(plan.comparison().panels[0].rows[0], stale=())[0]
