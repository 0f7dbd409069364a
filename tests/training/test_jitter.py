from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as torchvision

from mosformer.methods.models import build_model
from mosformer.methods.stages import parse_description
from mosformer.training.augmentation import jitter_colours
from mosformer.training.ranks import Ranks
from tests.methods.support import CLIPS, task_on
from tests.support import noise


def test_colours_change_as_torchvision_changes_them():
    torch.manual_seed(0)
    frames, factors = torch.rand(4, 3, 6, 6), torch.rand(4, 4) - torch.tensor([-0.5, -0.5, -0.5, 0.5])[:, None]
    frames[:, :, 0] = 0.5  # grey has no hue
    found = jitter_colours(255 * frames, *factors[..., None, None, None]) / 255
    changes = [getattr(torchvision, f"adjust_{name}") for name in ("brightness", "contrast", "saturation", "hue")]
    for frame, own, ours in zip(frames, factors.T.tolist(), found, strict=True):
        for change, factor in zip(changes, own, strict=True):
            frame = change(frame, factor)
        torch.testing.assert_close(ours, frame, atol=1e-4, rtol=0)


@pytest.fixture
def task():
    """On clips of two frames of one picture, stored at 18 pixels and seen at 16."""
    values = {"method": "tmrnet_bank", "settings": CLIPS, "phases": ["a", "b"], "mean": (0, 0, 0), "std": (1, 1, 1)}
    model = build_model(parse_description(values, "test"))
    return task_on(model, noise(1, side=18).repeat(301, 0) // 2, torch.zeros(301).long(), batch_size=300)


def test_the_test_view_is_the_centre(task):
    picture = torch.from_numpy(task.data.videos[0].whole()[:1])
    torch.testing.assert_close(task.model.input.view(picture), picture.permute(0, 3, 1, 2)[..., 1:17, 1:17] / 255)


def test_crop_mirror_and_brightness_are_drawn_apart_from_each_other(task):
    task.jitter = replace(task.jitter, hue=0, degrees=0)
    clips, picture = task.batch(0).inputs, torch.from_numpy(task.data.videos[0].whole()[0]).permute(2, 0, 1) / 255
    crops = picture.unfold(1, 16, 1).unfold(2, 16, 1).flatten(1, 2).transpose(0, 1)
    views = torch.cat([crops, crops.flip(-1)]).flatten(1)
    nearest = torch.cdist(clips[:, 0].flatten(1), views).argmin(dim=1)
    brightness = clips[:, 0].flatten(1).mean(dim=1) / views[nearest].mean(dim=1)
    assert set(nearest.tolist()) == set(range(18))
    assert [brightness.min(), brightness.max()] == pytest.approx([0.9, 1.1], abs=0.01)
    assert abs(np.corrcoef(nearest >= 9, brightness)[0, 1]) < 0.15


def test_a_draw_holds_for_its_whole_clip_and_on_any_rank(task):
    whole = task.batch(0).inputs
    assert torch.equal(whole[:, 0], whole[:, 1])
    assert (whole[:, 0, :, 0, 0] == 0).all(dim=1).any(), "a turn leaves a corner black"
    task.ranks = Ranks(rank=1, count=2)
    torch.testing.assert_close(task.batch(0).inputs, whole[150:])


def test_clips_of_several_enlargements_are_each_cut_from_their_own(task):
    task.jitter = replace(task.jitter, enlargements=(1, 1.25), colour=0, hue=0, degrees=0)
    picture, views = torch.from_numpy(task.data.videos[0].whole()[:1]), []
    for side in range(16, 21):
        crops = task.model.input.scale(picture, side)[0].unfold(1, 16, 1).unfold(2, 16, 1).flatten(1, 2).transpose(0, 1)
        views.append(torch.cat([crops, crops.flip(-1)]).flatten(1) / 255)
    clips = task.batch(0).inputs[:, 0].flatten(1)
    errors, sides = torch.stack([torch.cdist(clips, each, p=np.inf).amin(dim=1) for each in views]).min(dim=0)
    assert errors.max() < 1e-4
    assert set(sides.tolist()) == set(range(5))


def test_the_trunk_gets_its_frames_with_channels_last(task):
    found = []
    task.model.trunk.register_forward_pre_hook(lambda _, inputs: found.append(inputs[0].stride(1)))
    task.model(task.batch(0).inputs[:2])
    assert found == [1]
