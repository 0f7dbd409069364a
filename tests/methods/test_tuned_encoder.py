"""Cutting an encoder in two, the tokens between the parts, and how the top is tuned."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from mosformer.bench.cost import count_operations, measure_cost
from mosformer.config.dataset import FrameSettings
from mosformer.config.method import TuningSettings
from mosformer.config.settings import load_settings
from mosformer.errors import InputError
from mosformer.formats.stores import Stores, open_frames, write_store
from mosformer.inference.videos import LabelledVideos
from mosformer.layers import checkpoints
from mosformer.layers.cut import cut, is_vit
from mosformer.layers.encoder import once_for_repeats
from mosformer.methods.catalogue import METHODS
from mosformer.methods.protocol import HAS_TUNABLE_TOP, Stage
from mosformer.methods.stages import StartingWeights, Training, last_stage, parse_description
from mosformer.methods.start import new_model
from mosformer.plan.plan import Plan
from tests import easy_dataset as easy
from tests.methods.support import as_video, close
from tests.support import new_task, noise, store_video

SMALL_VIT = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 3, "num_heads": 2}
VITS = ["vit_small_patch14_dinov2", "vit_small_patch14_reg4_dinov2", "vit_base_patch16_siglip_224"]
VITS += ["vit_small_patch16_dinov3", "vit_relpos_small_patch16_224", "deit_tiny_distilled_patch16_224"]


@pytest.mark.parametrize("name", VITS)
def test_the_two_parts_of_a_vit_give_its_tokens(name):
    torch.manual_seed(0)
    network, frames = timm.create_model(name, num_classes=0, **SMALL_VIT).eval(), torch.randn(2, 3, 32, 32)
    for key, parameter in network.named_parameters():
        if "gamma" in key:  # which start near zero, and would hide the blocks
            parameter.detach().fill_(1)
    tokens, prefixes = network.forward_features(frames), network.num_prefix_tokens
    tokens = network.fc_norm(tokens) if isinstance(network.norm, torch.nn.Identity) else tokens
    lower, top = cut(network, 2, 32)
    features = top(lower(frames))
    assert (len(top.layers), features.shape[1]) == (2, top.width)
    close(features[:, -32:], tokens[:, prefixes:].mean(dim=1))
    if prefixes:
        close(features[:, :32], tokens[:, 0])


@pytest.mark.parametrize(("name", "blocks"), [("test_convnext", 1), ("test_convnext", 4), ("test_resnet", 2)])
def test_the_two_parts_of_a_convolutional_network_give_its_features(name, blocks):
    network, frames = timm.create_model(name, num_classes=0).eval(), torch.randn(2, 3, 64, 64)
    whole = network(frames)
    lower, top = cut(network, blocks, 64)
    close(top(lower(frames)), whole)
    assert bool(list(top.parameters())) == (name == "test_convnext")
    assert set(lower.parameters()).isdisjoint(top.parameters())


def test_more_blocks_than_there_are_is_an_error():
    with pytest.raises(InputError, match="tuned_blocks: is 4, but the encoder has only 3 blocks"):
        cut(timm.create_model(VITS[0], **SMALL_VIT), 4, 32)


@pytest.fixture
def pretrained(tmp_path):
    torch.manual_seed(1)
    save_file(weights := timm.create_model("test_vit", img_size=32).state_dict(), tmp_path / "vit.safetensors")
    encoder = {"name": "test_vit", "tuned_blocks": 2}
    values = {"method": "tuned_encoder", "settings": {"encoder": encoder, "size": 32}, "phases": easy.PHASES}
    training = Training(model=parse_description(values, "test"), settings={}, seed=0)
    return new_model(training, StartingWeights(encoder=tmp_path / "vit.safetensors")), weights


def test_both_parts_start_from_the_checkpoint_and_only_the_top_is_trained(pretrained):
    model, weights = pretrained
    assert torch.equal(model.tuned.layers[1].attn.qkv.weight, weights["blocks.5.attn.qkv.weight"])
    assert torch.equal(model.encoder.network.network.blocks[3].attn.qkv.weight, weights["blocks.3.attn.qkv.weight"])
    assert {name.split(".")[0] for name in model.trained_parameters()} == {"tuned", "classifier"}


def test_the_checkpoint_is_read_once(pretrained, tmp_path, monkeypatch):
    read, files = checkpoints.read_safetensors, []
    monkeypatch.setattr(checkpoints, "read_safetensors", lambda file: files.append(file) or read(file))
    pretrained[0].load_encoder_weights(tmp_path / "vit.safetensors")
    assert len(files) == 1


def test_frames_without_stored_tokens_are_encoded_only_as_they_are_read(pretrained, tmp_path):
    model, frames, encoded = pretrained[0].eval(), noise(43, side=32), []
    timeline, tokens = store_video(tmp_path, "v", frames, start=3).timeline, model.observe(torch.from_numpy(frames[3:]))
    model.encoder.register_forward_pre_hook(lambda _, inputs: encoded.append(len(inputs[0])))
    (video,) = model.videos_in(Stores(folder=tmp_path), [timeline])
    next(iter(video))
    assert encoded == [32]
    assert video.whole() == pytest.approx(tokens.numpy(), abs=5e-3)
    assert video.window(9, frames=2, stride=4) == pytest.approx(tokens[[5, 9]].numpy(), abs=5e-3)


@pytest.mark.parametrize(
    ("name", "said"),
    [("resnet50", "a frozen resnet50 encodes the frames"), ("convnext_tiny", "with its top tuned on the training")],
)
def test_the_tables_call_an_encoder_tuned_only_if_it_has_a_top(name, said):
    settings = {"encoder": {"name": name, "tuned_blocks": 4}}
    model = parse_description({"method": "tuned_encoder", "settings": settings, "phases": easy.PHASES}, "test")
    (departure,) = METHODS["evidence"].departures(Stage("tuned_encoder", model.settings, None), model)
    assert said in departure


@pytest.mark.parametrize("name", ["eva02_tiny_patch14_224", "convnextv2_atto", "mobilevit_xxs", "pit_ti_224"])
def test_its_name_tells_whether_a_network_has_a_top(name):
    with torch.device("meta"):
        network = timm.create_model(name)
    assert bool(HAS_TUNABLE_TOP.match(name)) == (isinstance(network, timm.models.ConvNeXt) or is_vit(network))


def test_called_on_frames_it_gives_the_features_that_are_stored(pretrained):
    model, stored = pretrained[0].eval(), torch.randint(256, (2, 3, 32, 32, 3), dtype=torch.uint8)
    close(model(model.encoder.pixels.view(stored)).flatten(0, 1), model.encode(model.observe(stored.flatten(0, 1))))


def test_short_phases_are_drawn_more_often_than_they_last_and_the_outputs_favour_none(pretrained):
    model, labels = pretrained[0], torch.tensor([0, 1, 2]).repeat_interleave(torch.tensor([1600, 400, 400]))
    data = LabelledVideos([as_video(np.zeros((2400, model.input.channels), np.float16))], [labels])
    task = new_task(model, data, TuningSettings(pictures_per_video=2000, batch_size=2000, label_smoothing=0))
    assert np.bincount(task.samples[:, 2]) / 2000 == pytest.approx([0.5, 0.25, 0.25], abs=0.03)
    task.loss(task.batch(0)).backward()
    assert model.classifier.bias.grad.abs().max() < 0.03, "blank pictures should teach it no preference"


def test_lower_blocks_learn_more_slowly(pretrained):
    model = pretrained[0]
    data = LabelledVideos([as_video(np.zeros((1, model.input.channels), np.float16))], [torch.tensor([0])])
    groups = new_task(model, data, TuningSettings(learning_rate=1, layer_decay=0.5)).optimiser().param_groups
    rates = {parameter: group["lr"] for group in groups for parameter in group["params"]}
    assert rates.keys() == set(model.trained_parameters().values())
    assert [rates[layer.attn.qkv.weight] for layer in model.tuned.layers] == [0.5, 1]


def test_its_cost_counts_the_tuned_blocks_too(pretrained):
    model = pretrained[0].eval()
    of_a_frame = count_operations(lambda: model.classifier(model(torch.zeros(1, 3, 32, 32))))
    assert measure_cost(model).operations == of_a_frame


def test_as_a_row_of_its_own_it_is_tuned_as_the_encoder_says():
    variants = {"alone": {"method": "tuned_encoder", "training": {"epochs": 3}}}
    model = {"encoder": {"tuning": {"learning_rate": 0.5, "epochs": 2}}}
    stage = last_stage(load_settings({"preset": "laptop", "model": model, "variants": variants}), "alone")
    assert (stage.training.learning_rate, stage.training.epochs) == (0.5, 3)


def test_the_rows_of_a_fold_and_seed_share_one_tuning():
    variants = {name: {"model": {"encoder": {"tuned_blocks": 4}}} for name in ("TeCNO", "Trans-SVNet")}
    chosen = {"use_variants": ["E", *variants], "variants": variants, "seeds": [0]}
    runs = Plan(load_settings({"preset": "sample-laptop", **chosen})).runs.values()
    assert sum(run.training.model.method == "tuned_encoder" for run in runs) == 5


def test_tokens_that_were_read_do_not_stay_mapped(tmp_path):
    write_store(tmp_path / "v.frames", np.arange(12, dtype=np.float16).reshape(4, 3), FrameSettings())
    store = open_frames(tmp_path / "v.frames")
    assert store[1:3].tolist() == [[3, 4, 5], [6, 7, 8]]
    assert not np.shares_memory(store[1:3], store[1:3])


def test_a_picture_that_stands_still_is_encoded_once():
    given, seconds = [], torch.tensor([[1], [1], [2], [2], [2], [1]])
    assert torch.equal(once_for_repeats(lambda new: given.append(len(new)) or 2 * new, seconds), 2 * seconds)
    assert given == [3]
