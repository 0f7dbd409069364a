"""An encoder with other weights than timm's sees frames as those weights were trained."""

import argparse
import json
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import mosformer
from mosformer.config.method import EncoderSettings
from mosformer.datasets.hub import fetch_weights, weights_path
from mosformer.layers.normalisation import with_normalisation
from tests import easy_dataset as easy
from tests.golden.support import probabilities, released, run_folder
from tests.jobs import run_pending_jobs
from tests.methods.support import SMALL

MEAN, STD = (0.4, 0.3, 0.2), (0.3, 0.2, 0.1)
OF_TRANSFORMERS = {"image_mean": MEAN, "image_std": STD, "do_normalize": True}
TENSORS = {"weight": torch.ones(1)}


def found(weights, name=None, **settings):
    encoder = with_normalisation(EncoderSettings(name="test_vit", weights=name or str(weights), **settings), weights)
    return encoder.mean, encoder.std


@pytest.mark.parametrize(
    ("weights", "file", "content"),
    [
        ("model.safetensors", "preprocessor_config.json", OF_TRANSFORMERS),
        ("model.safetensors", "config.json", {"pretrained_cfg": {"mean": MEAN, "std": STD}}),
        ("open_clip_model.safetensors", "open_clip_config.json", {"preprocess_cfg": {"mean": MEAN, "std": STD}}),
        ("mine.safetensors", "mine.json", {"MEAN": [102, 76.5, 51], "STD": [76.5, 51, 25.5]}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_from_a_configuration_beside_the_weights(tmp_path, weights, file, content, encoding):
    save_file(TENSORS, tmp_path / weights)
    (tmp_path / file).write_text(json.dumps(content), encoding)
    assert found(tmp_path / weights) == (MEAN, STD)
    assert found(tmp_path / weights, mean=(0, 0, 0)) == ((0, 0, 0), STD)


def test_from_the_checkpoint(tmp_path):
    torch.save({"model": TENSORS, "args": argparse.Namespace(mean=np.array(MEAN), std=STD)}, tmp_path / "a.pth")
    save_file(TENSORS, tmp_path / "b", {"format": "pt", "mean": str(list(MEAN)), "std": str(list(STD))})
    assert found(tmp_path / "a.pth") == found(tmp_path / "b") == (MEAN, STD)


def test_weights_that_were_trained_without_normalisation(tmp_path):
    save_file(TENSORS, tmp_path / "a.safetensors")
    (tmp_path / "a.json").write_text(json.dumps({**OF_TRANSFORMERS, "do_normalize": False}))
    assert found(tmp_path / "a.safetensors") == ((0, 0, 0), (1, 1, 1))


def test_from_the_hub(tmp_path, monkeypatch):
    save_file(TENSORS, tmp_path / "model.safetensors")
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(OF_TRANSFORMERS))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file: (tmp_path / file).resolve(strict=True))
    fetch_weights("hf:clinic/vit.v2", copy := weights_path("hf:clinic/vit.v2", str(tmp_path)))
    assert found(copy, "hf:clinic/vit.v2") == (MEAN, STD)
    imagenet = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    assert found(copy, "hf:timm/vit_base_patch16_224.mae") == found(copy, "hf:facebook/dinov2-small") == imagenet


def test_they_are_asked_for_where_nothing_or_several_things_are_said(tmp_path):
    torch.save({"model": TENSORS, "args": argparse.Namespace(mean=None, std=None)}, tmp_path / "a.pth")
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(OF_TRANSFORMERS))  # of some other checkpoint
    with pytest.raises(mosformer.InputError, match=r"a\.pth: .* a\.json .* Set `model\.encoder\.mean`"):
        found(tmp_path / "a.pth", mean=MEAN)
    assert found(tmp_path / "a.pth", mean=MEAN, std=STD) == (MEAN, STD)
    (tmp_path / "a.json").write_text(json.dumps({**OF_TRANSFORMERS, "mean": STD, "std": STD}))
    with pytest.raises(mosformer.InputError, match="give several"):
        found(tmp_path / "a.pth")


def test_the_features_and_every_later_stage_have_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = {**SMALL["trans_svnet"]["model"], "encoder": {"name": "test_resnet", "weights": "own.pth"}}
    variant = {"method": "trans_svnet", "model": model, "training": {"epochs": 1, "tcn": {"epochs": 1}}}
    easy.write_easy_dataset(tmp_path, of_features=False, use_variants="it", variants={"it": variant})
    torch.save({"model": timm.create_model("test_resnet").state_dict(), "config": OF_TRANSFORMERS}, "own.pth")
    plan = run_pending_jobs()
    *_, last = plan.runs.values()
    encoder = mosformer.load(last.folder.model).feature_source
    assert (encoder.mean, encoder.std) == (MEAN, STD)
    frames, features = (each.folder / "a.frames" for each in (last.fold.data, plan.training_input(last)))
    expected = encoder.encode(torch.tensor(mosformer.open_frames(frames)[:]))
    assert mosformer.open_frames(features)[:] == pytest.approx(expected.numpy(), abs=1e-4)


def test_released_features_and_models_keep_what_they_were_made_with(project):
    Path("encoder.json").write_text(json.dumps(OF_TRANSFORMERS))
    store, table = released("features/*/d.frames"), run_folder("frozen") / "predictions.parquet"
    features, expected = mosformer.open_frames(store)[:].copy(), probabilities(table)
    store.unlink()
    plan = run_pending_jobs(use_variants="frozen", seeds=[0, 1])
    assert mosformer.open_frames(store)[:] == pytest.approx(features, abs=1e-4)
    assert probabilities(table) == pytest.approx(expected, abs=1e-4)
    old, new = (mosformer.load(run.folder.model).encoder for run in plan.runs.values())
    assert old.mean == new.mean != MEAN

    shutil.rmtree(store.parent)
    table.unlink()
    with pytest.raises(mosformer.InputError, match=r"was made with the mean \[0.4, 0.3, 0.2\], but the model"):
        run_pending_jobs(use_variants="frozen")
