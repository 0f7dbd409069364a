import re

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

import mosformer
from mosformer.config.section import merge
from mosformer.formats.tables import Timeline
from mosformer.inference.videos import LabelledVideos, Video
from mosformer.layers.checkpoints import numbered_phases
from mosformer.methods.catalogue import METHODS
from mosformer.methods.models import build_model
from mosformer.methods.mosformer.surgformer import DropPath
from mosformer.methods.protocol import Stage
from mosformer.methods.stages import parse_description
from tests import easy_dataset as easy
from tests.support import TINY_MODEL, new_task

RESNET, VIT = ({"trunk": name, "size": easy.SIDE} for name in ("test_resnet", "test_vit"))
STACKS, CLIPS = {**RESNET, "width": 8, "layers": 2}, {**RESNET, "width": 8, "clip": 2}
FUSION = {"width": 8, "heads": 2, "encoder_layers": 1, "decoder_layers": 1}
VIT_AND_HEAD = {**VIT, "trunk_frames": 2, "trunk_head": FUSION}
HISTORY = {**VIT_AND_HEAD, "rows": 8, "clip": 2, "local": FUSION}

TRUNK = {"initial_weights": None, "epochs": 6, "batch_size": 16, "learning_rate": 0.002}
FOUR_COPIES = {**TRUNK, "epochs": 3, "batch_size": 32, "sample_every": 2}
SGD = {**TRUNK, "epochs": 4, "learning_rate": 0.01, "pretrained_rate": 0.001}
TCN = {"epochs": 12, "learning_rate": 0.02}
ADAM = {"optimiser": "adam", "epochs": 3, "warmup_epochs": 0.5, "batch_size": 16, "learning_rate": 0.02}
ON_VIT = {"trunk": {**ADAM, "initial_weights": None, "learning_rate": 0.005}}
BRIEF = {"epochs": 3, "steps_per_epoch": 20, "batch_size": 32, "fewest_videos": 2}
TUNING = {"epochs": 3, "pictures_per_video": 32, "batch_size": 16, "learning_rate": 0.002, "classifier_rate": 0.02}
MEMORY = {"model": {"horizons": [1, 4], "width": 16}, "training": {**BRIEF, "stretched_copies": 4}}

# Each method, sized for the easy dataset.
SMALL = {
    "mosformer": {
        "model": merge(TINY_MODEL, {"window": {"size": easy.SIDE}, "backbone": {"patch_size": 8, "depth": 1}}),
        "training": {
            "epochs": 6,
            "batch_size": 16,
            "sample_every": 1,
            "learning_rate": 0.04,
            "augmentation": {"rand_augment": None, "history_flips": 0.2},
        },
    },
    "tecno": {"model": STACKS, "training": {**TCN, "trunk": TRUNK}},
    "tecno_trunk": {"model": RESNET, "training": TRUNK},
    "mtms_tcn": {"model": STACKS, "training": {**TCN, "epochs": 8, "trunk": FOUR_COPIES}},
    "mtms_tcn_trunk": {"model": RESNET, "training": FOUR_COPIES},
    "trans_svnet": {
        "model": {**STACKS, "heads": 2, "window": 3},
        "training": {**TCN, "epochs": 8, "learning_rate": 0.05, "tcn": {**TCN, "epochs": 6, "trunk": SGD}},
    },
    "trans_svnet_tcn": {"model": STACKS, "training": {**TCN, "trunk": SGD}},
    "trans_svnet_trunk": {"model": RESNET, "training": SGD},
    "tmrnet": {"model": {**CLIPS, "slots": 4}, "training": {**SGD, "epochs": 3, "bank": SGD}},
    "tmrnet_bank": {"model": CLIPS, "training": SGD},
    "testra": {
        "model": {
            **VIT_AND_HEAD,
            **{"width": 8, "heads": 2, "feed_forward": 8, "dropout": 0.05, "queries": [2, 2], "layers": [1, 1, 1]},
            **{"work_seconds": 4, "long_slots": 5, "long_stride": 2},
        },
        "training": {**ON_VIT, "epochs": 6, "warmup_epochs": 1, "batch_size": 8, "learning_rate": 0.02},
    },
    "lovit": {
        "model": {**HISTORY, "long_clip": 4, "long": FUSION, "overall": FUSION, "head": FUSION, "dropout": 0},
        "training": {**ADAM, **ON_VIT, "epochs": 4, "learning_rate": 0.01},
    },
    "lovit_trunk": {"model": VIT_AND_HEAD, "training": ON_VIT["trunk"]},
    "skit": {"model": {**HISTORY, "keys": 4}, "training": {**ADAM, **ON_VIT}},
    "tuned_encoder": {
        "model": {"encoder": {"name": "test_vit", "tuned_blocks": "all"}, "size": easy.SIDE},
        "training": TUNING,
    },
    "hmm": {"model": {}, "training": BRIEF},
    "evidence": MEMORY,
    "evidence_offline": MEMORY,
}


def describe(name, model, training, from_pixels=False):
    """On pixels if it can take them, and else on features or, `from_pixels`, behind the stages that make them."""
    method = METHODS[name]
    has_features = method.reads == "features" and not from_pixels
    stage = Stage(name, method.model_settings(**model), method.training_settings(**training))
    values = {"method": name, "settings": model, "phases": easy.PHASES, "mean": method.mean, "std": method.std}
    values["frames"] = {"size": easy.SIDE}
    if earlier := method.earlier_stage(stage, has_features):
        return values | {"earlier": describe(earlier.method, earlier.model, earlier.training.model_dump(), from_pixels)}
    if from_pixels and method.learns_from_held_out:
        return values | {"earlier": describe("mosformer", **SMALL["mosformer"])}
    return values | ({"features": {}, "channels": 3} if has_features else {})


def small_model(name, from_pixels=False, **settings):
    """With seeded weights, in every stage."""
    torch.manual_seed(0)
    values = describe(name, merge(SMALL[name]["model"], settings), SMALL[name]["training"], from_pixels)
    return build_model(parse_description(values, "test"))


def small_training(name, **overrides):
    return METHODS[name].training_settings(**merge(SMALL[name]["training"], overrides))


def easy_videos(model, names="abc"):
    """As the model's own network reads them."""
    seconds = easy.features if model.description.channels else easy.pictures
    labels = [torch.tensor(easy.course(name)) for name in names]
    return LabelledVideos([as_video(seconds(name)) for name in names], labels)


def without_dropout(model):
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0
        elif isinstance(module, nn.MultiheadAttention):
            module.dropout = 0
        elif isinstance(module, DropPath):
            module.keep_chance.fill_(1)
    return model


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0, check_dtype=False)


def count(parameters):
    return sum(parameter.numel() for parameter in parameters)


def renamed(weights, renames):
    for pattern, replacement in renames.items():
        weights = {re.sub(f"^{pattern}", replacement, name): tensor for name, tensor in weights.items()}
    return weights


def reference(shared, name, method=None, **options):
    model = mosformer.import_checkpoint(shared / f"reference/{name}.weights.safetensors", method or name, **options)
    return model, load_file(shared / f"reference/{name}.case.safetensors")


def as_video(seconds):
    return Video(Timeline("video", "train", 0, len(seconds)), np.asarray(seconds))


def task_on(model, seconds, labels, steps=None, **training):
    """On one video."""
    data = LabelledVideos([as_video(seconds)], [labels], {} if steps is None else {"steps": [steps]})
    return new_task(model, data, METHODS[model.description.method].training_settings(**training))


def on_features(method, channels=3, phases=3, **settings):
    torch.manual_seed(0)
    description = {"method": method, "settings": settings, "phases": numbered_phases(phases), "channels": channels}
    return build_model(parse_description({**description, "features": {}}, "test"))


def require_probabilities(model, features, logits):
    """Of the whole video, of a few seconds at a time, and live. Logits are compared apart from their common shift."""
    recognizer, stream = mosformer.Recognizer(model), model.stream()
    with stream.inferring():
        in_parts = torch.cat([stream.advance(part) for part in features.split(7)])
    live = torch.from_numpy(np.stack([recognizer.step(second).probabilities for second in features]))
    for found in (stream.recognise([as_video(features)], 1)[0], in_parts, live):
        close(found.log(), logits.log_softmax(dim=-1))
