"""Checkpoints with a trunk, laid out as the rivals' own code saves them."""

import logging

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

import mosformer
from mosformer.methods.models import build_model
from mosformer.methods.stages import parse_description
from tests import easy_dataset as easy
from tests.jobs import plan_here, run_pending_jobs
from tests.methods.support import RESNET, SMALL, as_video, describe, reference, renamed, require_probabilities
from tests.support import same_weights

# From our names to the official ones, for each stage.
LAYOUTS = {
    "mtms_tcn": [
        {r"trunk\.": "model.", r"heads\.0": "fc_phase"},
        {r"stacks\.0": "stage1", r"stacks\.1": "stage2", r"heads\.0\.0": "stage1_ph", r"heads\.1\.0": "stage2_ph"},
    ],
    "trans_svnet": [
        {"trunk": "share"},
        {},
        {
            r"over_window\.pos_ffn": "transformer.encoder.layers.0.pos_ffn.fc",
            r"from_window\.pos_ffn": "transformer.decoder.layers.0.pos_ffn.fc",
            "over_window": "transformer.encoder.layers.0.enc_self_attn",
            "from_window": "transformer.decoder.layers.0.dec_enc_attn",
        },
    ],
    "tmrnet": [{"trunk": "share"}, {"trunk": "share"}],
}


@pytest.fixture(params=LAYOUTS)
def saved(request, tmp_path, monkeypatch):
    """A model with random weights, its files, and the variant that it is of."""
    monkeypatch.chdir(tmp_path)
    variant = {"method": request.param, **SMALL[request.param]}
    easy.write_easy_dataset(tmp_path, of_features=False, use_variants="it", variants={"it": variant})
    *_, run = plan_here().runs.values()
    stage = model = build_model(run.training.model).eval()
    files = []
    for layout in reversed(LAYOUTS[request.param]):
        files.append(tmp_path / f"{len(files)}.pth")
        torch.save(renamed(renamed(stage.trained_state(), layout), {"": "module."}), files[-1])
        stage = stage.encoder
    return model, files, variant


def options_of(variant):
    return {name: value for name, value in variant["model"].items() if name in (*RESNET, "window", "clip", "slots")}


def test_a_file_for_each_stage_in_any_order_or_one_for_all(saved, tmp_path):
    model, files, variant = saved
    joined = {}
    for file in files:
        prefix = "bank." if variant["method"] == "tmrnet" and file is files[-1] else ""
        joined |= renamed(torch.load(file), {r"module\.": prefix})
    save_file(joined, tmp_path / "all.safetensors")
    for given in (files, files[::-1], tmp_path / "all.safetensors"):
        found = mosformer.import_checkpoint(given, variant["method"], **options_of(variant))
        assert same_weights(found, model)
        assert found.description.settings == model.description.settings


def test_they_become_a_row_that_is_stale_once_any_of_them_changes(saved):
    model, files, variant = saved
    official = {"method": variant["method"], "model": variant["model"], "checkpoint": [file.name for file in files]}
    overrides = {"use_variants": "official", "variants": {"official": official}}
    (run,) = run_pending_jobs(**overrides).runs.values()
    found = np.stack(pd.read_parquet(run.folder.predictions()).query("video == 'f'").probabilities)
    seconds = np.stack(list(model.observed(easy.pictures("f"), 8)))
    assert found == pytest.approx(model.stream().recognise([as_video(seconds)], 8)[0].numpy(), abs=1e-5)
    assert not plan_here(**overrides).stale_runs
    torch.save({name: tensor + 1 for name, tensor in torch.load(files[1]).items()}, files[1])
    assert list(plan_here(**overrides).stale_runs.values()) == [["the weights in file 2"]]


def test_a_missing_or_repeated_stage_is_named(saved):
    _, files, variant = saved
    with pytest.raises(mosformer.InputError, match=r"has no (second|third) stage of"):
        mosformer.import_checkpoint(files[1:], variant["method"], **options_of(variant))
    with pytest.raises(mosformer.InputError, match=r"0\.pth: another of the files has .* give each stage once"):
        mosformer.import_checkpoint([*files, files[0]], variant["method"], **options_of(variant))


def test_sizes_come_from_tensors_then_metadata_then_keywords_then_defaults(shared, tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        stated = reference(shared, "testra", heads=8)[0].settings
    assert (stated.width, stated.queries, stated.layers, stated.heads, stated.long_slots) == (
        32,
        (4, 6),
        (1, 2, 2),
        4,
        10,
    )
    assert "says that its heads is 4, so 8 is not used" in caplog.text

    weights = load_file(shared / "reference/testra.weights.safetensors") | {"pos_encoding.pe": torch.zeros(5000, 1, 32)}
    torch.save({"epoch": 25, "model_state_dict": weights, "optimizer_state_dict": {"state": {}}}, tmp_path / "a.pth")
    given = mosformer.import_checkpoint(tmp_path / "a.pth", "testra", heads=8).settings
    assert (given.width, given.heads, given.long_slots, given.work_seconds, given.decay) == (32, 8, 512, 32, None)


def test_weights_without_a_trunk_become_a_row_on_features(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["mtms_tcn", "trans_svnet", "tmrnet"]
    variants = {
        name: {"method": name, "checkpoint": str(shared / f"reference/{name}.weights.safetensors")} for name in names
    }
    easy.write_easy_dataset(tmp_path, of_features=True, variants=variants)
    features = np.random.default_rng(0).random((100, 24), np.float32)
    for video in (video for videos in easy.SPLITS.values() for video in videos):
        np.save(f"source/{video}.npy", features[: len(easy.course(video))])
    for name, phases in zip(names, (12, 7, 7), strict=True):
        more = {"easy": {"phases": easy.PHASES + [f"Other {index}" for index in range(phases - 3)]}}
        (run,) = run_pending_jobs(use_variants=name, datasets=more).runs.values()
        model = mosformer.load(run.folder.model)
        assert model.phases == more["easy"]["phases"]
        assert mosformer.Recognizer(model).step(features[0]).probabilities.shape == (phases,)


@pytest.mark.parametrize("method", ["lovit", "skit"])
def test_a_reconstruction_has_no_official_weights(shared, method):
    with pytest.raises(mosformer.InputError, match="has no official weights"):
        reference(shared, "testra", method)


@pytest.mark.parametrize(("first_stack", "options"), [("stage1_phase", {}), ("stage1", {"phases": 3})])
@pytest.mark.parametrize("method", ["tecno", "trans_svnet"])
def test_outputs_that_anticipate_feed_the_network_but_are_no_phases(tmp_path, method, first_stack, options):
    torch.manual_seed(0)
    values = describe(method, **SMALL[method]) | {"phases": list("abcdef")}
    if method == "trans_svnet":
        values["earlier"]["phases"] = values["phases"]
        options = {**options, "window": 3}
    whole = build_model(parse_description(values, "test")).eval()
    names = {r"encoder\.": "", "stage1": first_stack, **LAYOUTS["trans_svnet"][-1]}
    torch.save(renamed(whole.state_dict(), names), tmp_path / "tcn.pth")
    model, features = mosformer.import_checkpoint(tmp_path / "tcn.pth", method, **options), torch.randn(20, 3)
    assert model.phases == ["P1", "P2", "P3"]
    torch.testing.assert_close(model(features).logits, expected := whole(features).logits[:, :3])
    require_probabilities(model, features, expected)
    with pytest.raises(mosformer.InputError, match="has 6 outputs, which cannot be 7 phases"):
        mosformer.import_checkpoint(tmp_path / "tcn.pth", method, phases=7)
