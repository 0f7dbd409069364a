import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mosformer.config.model import AugmentationSettings
from mosformer.formats.phases import UNLABELLED
from mosformer.inference.videos import window_seconds
from mosformer.layers.inputs import PixelInput
from mosformer.training.augmentation import augment, draw_box, mix
from tests.support import (
    NO_AUGMENTATION,
    describe_model,
    new_model,
    new_task,
    noise,
    noisy_videos,
    short_training,
    store_video,
)


@pytest.mark.parametrize(
    ("second", "expected"), [(0, [0] * 16), (9, [1] * 14 + [5, 9]), (100, list(range(40, 101, 4)))]
)
def test_the_window(second, expected):
    assert window_seconds(second, frames=16, stride=4).tolist() == expected


def test_windows_begin_at_the_timelines_start(tmp_path):
    video = store_video(tmp_path, "late", noise(20), start=10)
    assert np.array_equal(video.window(1, frames=4, stride=1), noise(20)[[10, 10, 10, 11]])


def test_the_test_view_is_normalised_and_not_antialiased():
    frame = torch.zeros(1, 32, 32, 3, dtype=torch.uint8)
    frame[:, :, ::4] = 255  # stripes that sampling passes between, and that antialiasing would smear
    expected = -torch.tensor([0.485, 0.456, 0.406]) / torch.tensor([0.229, 0.224, 0.225])
    torch.testing.assert_close(new_model().input.view(frame), expected[None, :, None, None].expand(1, 3, 8, 8))


def test_augmentation_is_drawn_once_for_all_frames_of_a_clip():
    settings, still = AugmentationSettings(erase=0), torch.from_numpy(noise(1, side=16).repeat(4, axis=0))
    rngs = list(map(np.random.default_rng, range(40)))
    clips = augment(still.expand(40, *still.shape), settings, PixelInput.of(describe_model()), rngs)
    assert torch.equal(clips, clips[:, :1].expand_as(clips))
    assert len(clips.unique(dim=0)) == 40


def test_a_clip_is_augmented_in_a_batch_as_it_is_alone():
    settings, seen_as = AugmentationSettings(), PixelInput.of(describe_model())
    pixels = torch.from_numpy(noise(48 * 2, side=20)).unflatten(0, (48, 2))
    together = augment(pixels, settings, seen_as, list(map(np.random.default_rng, range(48))))
    alone = [augment(clip[None], settings, seen_as, [np.random.default_rng(row)]) for row, clip in enumerate(pixels)]
    assert (together - torch.cat(alone)).abs().flatten(1).mean(dim=1).max() < 1e-3


def test_a_crop_is_resized_as_it_would_be_by_itself():
    settings = AugmentationSettings(rand_augment=None, min_crop_area=0.05, flip=1, erase=0)
    pixels, seen_as = torch.from_numpy(noise(2, side=20)), PixelInput.of(describe_model())
    found = augment(pixels.expand(30, *pixels.shape), settings, seen_as, list(map(np.random.default_rng, range(30))))
    for seed, clip in enumerate(found):
        rows, columns = draw_box(20, (0.05, 1), 4 / 3, np.random.default_rng(seed))
        torch.testing.assert_close(clip, seen_as.view(pixels[:, rows, columns]).flip(-1), atol=1e-4, rtol=0)


class Counting(TorchDispatchMode):
    operations = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.operations += not func.is_view
        return func(*args, **kwargs or {})


def test_the_papers_batch_takes_under_150_operations_on_average(tmp_path):
    task = new_task(new_model(), noisy_videos(tmp_path, [240]), short_training(batch_size=24))
    with Counting() as counted:
        for step in range(20):
            task.batch(step)
    assert 50 < counted.operations / 20 < 150


def test_crops_keep_to_their_area_and_ratio():
    rng = np.random.default_rng(0)
    heights, widths = np.array([np.ones((250, 250))[draw_box(250, (0.7, 1), 4 / 3, rng)].shape for _ in range(500)]).T
    assert 0.69 < (heights * widths).min() / 250**2 < 0.72
    assert 1.25 < (widths / heights).max() < 1.35


def test_a_mixed_clip_holds_its_stated_share():
    clips = torch.arange(2.0)[:, None, None, None, None].expand(2, 4, 3, 32, 32)
    cutmixes = 0
    for seed in range(200):
        mixed, share = mix(clips, clips.flip(0), AugmentationSettings(), np.random.default_rng(seed), can_cut=True)
        assert mixed[1].mean() == pytest.approx(share, abs=1e-5)
        assert torch.equal(mixed[:, 0], mixed[:, -1])
        cutmixes += len(mixed[1].unique()) == 2
    assert 80 < cutmixes < 120


def test_cutmix_pastes_as_much_as_surgformers_recipe():
    clip, settings, rng = torch.zeros(1, 1, 1, 224, 224), AugmentationSettings(mixup_alpha=0), np.random.default_rng(0)
    pasted = [1 - mix(clip, clip, settings, rng, can_cut=True)[1] for _ in range(3000)]
    assert np.mean(pasted) == pytest.approx(0.32, abs=0.015)


def test_the_clip_with_the_larger_share_comes_first(tmp_path):
    training = short_training(augmentation={**NO_AUGMENTATION, "cutmix_alpha": 1}, epochs=20)
    data = noisy_videos(tmp_path, [12])
    task = new_task(new_model(), data, training)
    plain = new_task(task.model, data, short_training(augmentation=NO_AUGMENTATION, epochs=20))
    partner_leads = 0
    for mixed, unmixed in zip(task.batches(), plain.batches(), strict=True):
        dominant, own = mixed.mixup_parts[0], unmixed.mixup_parts[0]
        is_own = torch.equal(dominant.seconds, own.seconds)
        clips = unmixed.inputs if is_own else unmixed.inputs.roll(1, dims=0)
        assert (mixed.inputs == clips).float().mean() >= dominant.share >= 0.5
        partner_leads += not is_own
    assert partner_leads


def test_each_labelled_second_comes_once_an_epoch_in_a_new_order(tmp_path):
    data = noisy_videos(tmp_path, [12, 9])
    data.labels[0][3:5] = UNLABELLED
    task, seen = new_task(new_model(), data, short_training(augmentation=NO_AUGMENTATION)), []
    for batch in task.batches():
        (own,) = batch.mixup_parts
        seen += zip(own.videos.tolist(), own.seconds.tolist(), strict=True)
    labelled = [(0, second) for second in range(12) if second not in (3, 4)] + [(1, second) for second in range(9)]
    assert sorted(seen[:19]) == sorted(seen[19:]) == labelled
    assert seen[:19] != seen[19:]


def test_m_plus_flips_entries_and_blends_clips_but_keeps_the_labels(tmp_path):
    data = noisy_videos(tmp_path, [400])
    plain, corrupted = (
        new_task(new_model(), data, short_training(batch_size=400, augmentation={**NO_AUGMENTATION, **extra})).batch(0)
        for extra in ({}, {"history_flips": 0.2, "distraction": 0.6})
    )
    torch.testing.assert_close(corrupted.mixup_parts, plain.mixup_parts)
    assert plain.flips is None
    assert (corrupted.flips > 0).double().mean() == pytest.approx(0.2, abs=0.03)
    shares = (corrupted.inputs - plain.inputs).flatten(1).norm(dim=1) / (
        plain.inputs.roll(1, 0) - plain.inputs
    ).flatten(1).norm(dim=1)
    assert (shares.min(), shares.max()) == pytest.approx((0, 0.6), abs=0.01)
