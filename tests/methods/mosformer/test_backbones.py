import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from transformers import Dinov2Config, Dinov2Model

import mosformer
from mosformer.config.settings import load_settings
from mosformer.inference.videos import LabelledVideos, Video
from mosformer.layers.inputs import PixelInput
from mosformer.methods.models import save
from mosformer.methods.stages import basis_of, last_stage
from mosformer.plan.plan import Plan
from mosformer.stages.encode import EncodeJob, encode
from tests.support import (
    CHECKOUT,
    new_model,
    noise,
    recognise,
    same_weights,
    short_training,
    store_video,
)
from tests.training.support import run_job, train, training_job

OWN = "tests.use.own_backbone:build"


@pytest.mark.parametrize(
    "settings",
    [
        {"encoder": {"name": "test_resnet"}},
        {"backbone": {"build": OWN}},
        {"encoder": {"name": "test_resnet"}, "backbone": {"build": OWN}},
    ],
)
def test_training_inference_files_and_live_use_work_unchanged(tmp_path, settings):
    model, frames = new_model(**settings), noise(15).repeat(2, axis=0)
    video = cached = store_video(tmp_path, "video", frames)
    if model.encoder:
        save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "weights")
        model.encoder.load_initial_weights(tmp_path / "weights")
        job = EncodeJob(frozen=model.description, weights=tmp_path / "weights", sources=tmp_path, videos=["video"])
        encode(job, tmp_path / "features/part.json")
        cached = Video(video.timeline, mosformer.open_frames(tmp_path / "features/video.frames"))
    untrained = new_model(**settings)
    train(
        model,
        LabelledVideos([cached], [torch.arange(30) // 10]),
        short_training(augmentation={"history_flips": 0.2, "distraction": 0.6}),
    )
    assert not same_weights(model.backbone, untrained.backbone)

    (benchmarked,) = recognise(model, [cached], 8)
    save(model, tmp_path / "model")
    recognizer = mosformer.Recognizer(mosformer.load(tmp_path / "model", trust=OWN))
    assert np.stack([recognizer.step(frame).probabilities for frame in frames]) == pytest.approx(
        benchmarked.numpy(), abs=1e-5
    )
    first_clip = PixelInput.of(model.description).view(torch.from_numpy(frames[[0, 0, 0, 0]])[None])
    torch.testing.assert_close(model(first_clip).logits.softmax(dim=1), benchmarked[:1])


def test_dinov2_under_the_hubs_names_gives_its_own_features(tmp_path):
    torch.manual_seed(0)
    original = Dinov2Model(
        Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=28, layerscale_value=0.5)
    ).eval()
    original.save_pretrained(tmp_path)
    encoder = new_model(encoder={"name": "vit_small_patch14_dinov2"}, window={"size": 28}).encoder
    encoder.load_initial_weights(tmp_path / "model.safetensors")
    frames = torch.randn(2, 3, 28, 28)
    torch.testing.assert_close(encoder(frames), original(frames).pooler_output, atol=1e-4, rtol=0)


def test_features_are_shared_by_variants_seeds_and_folds():
    plan = Plan(load_settings({"preset": "sample-laptop", "use_variants": ["baseline", "M", "M+"]}))
    assert (len(plan.runs), len({plan.training_input(run).folder for run in plan.runs.values()})) == (45, 1)


def test_naming_a_backbone_keeps_the_presets_sizes_and_is_noted():
    plan = Plan(load_settings({"preset": "sample", "variants": {"mine": {"model": {"backbone": OWN}}}}))
    assert last_stage(plan.settings, "mine").model.backbone.width == plan.settings.model.backbone.width
    assert [row.departures for row in plan.comparison().panels[0].rows] == [[], [], [], [f"the backbone is {OWN}"]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": {"build": "os:system"}}, "should be a function of `width` and `window_shape`"),
        ({"backbone": {"build": "absent:build"}}, "cannot be imported"),
        ({"encoder": {"name": "resnet81"}}, "timm has no 'resnet81'; did you mean"),
    ],
)
def test_what_is_no_backbone_or_encoder_is_refused(settings, message):
    with pytest.raises(mosformer.InputError, match=message):
        new_model(**settings)


def test_a_change_to_ones_own_backbone_makes_its_runs_stale(tmp_path, monkeypatch):
    module = Path(shutil.copy(CHECKOUT / "tests/use/own_backbone.py", tmp_path / "edited_backbone.py"))
    monkeypatch.syspath_prepend(tmp_path)
    job = training_job(tmp_path, {"backbone": {"build": "edited_backbone:build"}}, epochs=1)
    run = run_job(job, tmp_path / "run")
    assert run.changes(basis_of(job.training.model, {})) == []
    module.write_text(module.read_text().replace("GELU", "ReLU"))
    assert run.changes(basis_of(job.training.model, {})) == ["edited_backbone"]
