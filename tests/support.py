"""Small models, videos and datasets for the tests."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from mosformer.config.dataset import FrameSettings
from mosformer.config.model import TrainingSettings
from mosformer.config.section import merge
from mosformer.datasets.video.program import find_ffmpeg
from mosformer.formats.stores import open_frames, store_path, write_store
from mosformer.formats.tables import Timeline
from mosformer.inference.videos import LabelledVideos, Video
from mosformer.layers.checkpoints import numbered_phases
from mosformer.methods.catalogue import find_method
from mosformer.methods.models import build_model
from mosformer.methods.stages import parse_description
from mosformer.training.ranks import ALONE

CHECKOUT = Path(__file__).parents[1]
SIDE = 8
OFF = {"enabled": False}
RIVALS = ["TeCNO", "MTMS-TCN", "Trans-SVNet", "TMRNet", "TeSTra", "LoViT", "SKiT"]
EVIDENCE = ["HMM", "E", "E-offline"]
VARIANTS = {"baseline": {"history": OFF, "impressions": OFF}, "S": {"history": OFF}, "L": {"impressions": OFF}, "M": {}}
TINY_MODEL = {
    "window": {"frames": 4, "stride": 1, "size": SIDE},
    "backbone": {"patch_size": 4, "width": 16, "depth": 2, "heads": 2, "mlp_ratio": 1},
    "history": {"step": 3},
    "impressions": {"offsets": [4, 8]},
}
NO_AUGMENTATION = {"rand_augment": None, "min_crop_area": 1, "flip": 0, "erase": 0, "mixup_alpha": 0, "cutmix_alpha": 0}


def give_up(reason):
    """On a developer's machine a test may be skipped. In CI they all must run."""
    (pytest.fail if os.getenv("CI") else pytest.skip)(reason)


def require_program(name):
    return shutil.which(name) or give_up(f"{name} is not installed")


def describe_model(variant="M", phases=3, **overrides):
    settings = merge(merge(TINY_MODEL, VARIANTS[variant]), overrides)
    return parse_description(
        {"settings": settings, "phases": numbered_phases(phases), "frames": {"size": SIDE}}, "test"
    )


def new_model(variant="M", seed=0, **overrides):
    torch.manual_seed(seed)
    return build_model(describe_model(variant, **overrides))


def recognise(model, videos, batch_size, true_history=None):
    if true_history is None:
        return model.stream().recognise(videos, batch_size)
    return model.stream().recognise_told(videos, batch_size, true_history)


def scrambled_model(variant="M", seed=0, **overrides):
    """Unlike a new model, whose memory is silent, this one listens to every input and often changes its mind."""
    model = new_model(variant, seed, **overrides)
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1:
            torch.nn.init.normal_(parameter, std=0.05 if ".out." in name else 0.3)
    return model.eval()


def short_training(**overrides):
    return TrainingSettings(
        **merge({"epochs": 2, "batch_size": 8, "warmup_epochs": 0.5, "learning_rate": 0.01}, overrides)
    )


def noise(seconds, seed=0, side=SIDE):
    return np.random.default_rng(seed).integers(256, size=(seconds, side, side, 3), dtype=np.uint8)


def store_video(folder, name, frames, split="test", start=0):
    path = store_path(folder, name)
    write_store(path, frames, FrameSettings(size=frames.shape[1]))
    return Video(Timeline(name, split, start, len(frames)), open_frames(path))


def noisy_videos(folder, lengths, split="train"):
    """Videos of noise that go through three phases."""
    videos = [
        store_video(folder, f"{split}{index}", noise(seconds, seed=index), split)
        for index, seconds in enumerate(lengths)
    ]
    return LabelledVideos(videos, [torch.arange(seconds) * 3 // seconds for seconds in lengths])


def same_weights(first, second):
    return all(torch.equal(tensor, second.state_dict()[name]) for name, tensor in first.state_dict().items())


def encode(path, frames, *options, fps=25):
    """Write uint8 RGB frames as H.264."""
    _, height, width, _ = frames.shape
    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i pipe:".split()
    command = [find_ffmpeg(), "-y", "-loglevel", "error", *source, "-pix_fmt", "yuv420p", *options, f"file:{path}"]
    subprocess.run(command, input=frames.tobytes(), check=True)
    return path


def new_task(model, data, settings, seed=0):
    return find_method(model.description.method).task(model, data, settings, seed, ALONE)


def documented(page, language):
    """The code blocks of a page of the manual."""
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)
