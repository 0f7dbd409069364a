"""What only a device decides: the kernels of attention and of augmentation, and the order of work on two streams."""

from itertools import islice

import pytest
import torch

from mosformer.bench.networks import IMAGE_STAGES
from mosformer.layers.attention import DEFAULT_KERNEL, KERNELS
from mosformer.layers.device import mixed_precision
from tests.gpu.support import CPU, DEVICE, ON_GPU, error, in_bf16, seeded_model
from tests.methods.support import easy_videos, small_training
from tests.support import new_task

TRACKS, HEADS, WIDTH = 196, 2, 128  # heads of 64 channels, as at full size


def attention(way, qkv):
    with mixed_precision(qkv.device):
        output = KERNELS[way](qkv.requires_grad_(), HEADS)
    return output, *torch.autograd.grad(output, qkv, output.detach())


@pytest.mark.parametrize("way", KERNELS)
def test_a_way_to_attend_over_time_in_bf16(way):
    for frames in (4, 8, 16):
        qkv = torch.randn(2, TRACKS, frames, 3 * WIDTH, generator=torch.Generator().manual_seed(0)).bfloat16()
        truths = attention(DEFAULT_KERNEL, qkv.float())
        with in_bf16():
            found = attention(way, qkv.to(DEVICE))
        assert max(map(error, found, truths)) < 0.02


def augmenting_task(name, device):
    """Without erasing, whose noise depends on the device."""
    model, every = seeded_model(name).to(device), {"rand_augment": "rand-m7-n4-mstd0.5-inc1", "erase": 0}
    settings = small_training(name, augmentation=every) if name == "mosformer" else small_training(name)
    return new_task(model, easy_videos(model), settings)


@pytest.mark.parametrize("name", ["mosformer", *(stage.method for stage in IMAGE_STAGES)])
def test_augmented_batches_are_those_of_the_cpu(name):
    """A few pixels may be rounded, or fall on an edge, in another way."""
    ours, theirs = augmenting_task(name, DEVICE), augmenting_task(name, CPU)
    for step in range(3):
        assert error(ours.batch(step).inputs, theirs.batch(step).inputs) < 0.05


@pytest.mark.parametrize("name", ["mosformer", "tmrnet_bank"])
def test_batches_that_are_made_beside_a_busy_device_are_not_read_too_early_or_overwritten(name):
    task = augmenting_task(name, DEVICE)
    ballast, copies = torch.eye(4096 if ON_GPU else 8, device=DEVICE), []
    for batch in islice(task.batches(), 8):
        early = batch.inputs.clone()
        for _ in range(10):  # so that the CPU runs ahead
            ballast = ballast @ ballast
        copies.append((early, batch.inputs.clone()))
    for step, pair in enumerate(copies):
        for copy in pair:
            torch.testing.assert_close(copy, task.batch(step).inputs)
