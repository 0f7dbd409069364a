"""The operations that the full-size models ask of a GPU, and the bytes that these read and write. It needs no GPU.

They are those of the plain path in bf16, with an attention as one operation. Compiling fuses many of them.
"""

from collections.abc import Iterator, Sequence
from statistics import mean
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from benchmarks.fake_cuda import Work, fake_cuda, to_fake
from benchmarks.methods import models
from mosformer.bench.cost import noise
from mosformer.bench.networks import IMAGE_STAGES, describe_m
from mosformer.formats.tables import Timeline
from mosformer.inference.model import Model
from mosformer.inference.videos import LabelledVideos, Video
from mosformer.live import Recognizer
from mosformer.methods.catalogue import METHODS
from mosformer.methods.models import build_model
from mosformer.training.ranks import ALONE
from mosformer.training.task import Task
from mosformer.training.trainer import Trainer

_SECONDS, _BATCHES = 6000, 50


def task_of(model: Model) -> Task:
    black = np.broadcast_to(np.uint8(0), (_SECONDS, *model.input.stored_shape))
    labels = torch.from_numpy(np.arange(_SECONDS) * len(model.phases) // _SECONDS)
    data = LabelledVideos([Video(Timeline("black", "train", 0, _SECONDS), black)], [labels])
    method = METHODS[model.description.method]
    return method.task(model, data, method.training_settings(), 0, ALONE)


def batches(model: Model) -> list[Work]:
    """Each has other draws, and so other operations."""
    with fake_cuda() as gpu:
        task = task_of(to_fake(model))
        task.batch(0)
        return [gpu.count(lambda step=step: task.batch(step)) for step in range(_BATCHES)]  # type: ignore[misc]


def step(model: Model) -> Work:
    """Autograd needs a driver for CUDA's tensors, so these fake ones say that they are on the CPU."""
    with fake_cuda() as gpu, patch("mosformer.layers.device._has_bf16", return_value=True):
        task = task_of(to_fake(model, torch.device("cpu")))
        trainer, batch = Trainer(task, task.settings.batch_size), task.batch(0)
        trainer.step(batch)
        return gpu.count(lambda: trainer.step(batch))


def _fused_attention(query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any) -> Any:
    """Without a card to ask, PyTorch would spell it out in a dozen operations."""
    return torch.ops.aten._scaled_dot_product_efficient_attention(query, key, value, None, False)[0]


def live_frame(model: Model) -> Work:
    """It is counted as plain launches, since a CUDA graph needs a card."""
    (frame,) = noise(model.description, seconds=1)
    with (
        fake_cuda() as gpu,
        patch("torch.nn.functional.scaled_dot_product_attention", _fused_attention),
        patch("mosformer.methods.mosformer.stream.CudaGraphed", lambda forward: forward),
    ):
        recognizer = Recognizer(to_fake(model), compile=False)
        recognizer.step(frame)
        return gpu.count(lambda: recognizer.step(frame))


def rows() -> Iterator[tuple[str, Sequence[Work]]]:
    m = describe_m(small=False)
    yield "M: a training step, at batch 24", [step(build_model(m))]
    yield "M: augmenting its batch", batches(build_model(m))
    for name, model in models("paper"):
        if name != "baseline":
            yield f"{name}: a live frame", [live_frame(model)]
    for stage in IMAGE_STAGES:
        yield f"{stage.title}: augmenting its batch", batches(stage.build(small=False))


def main() -> None:
    print("| Work | Operations | At most | Casts of weights | GB read and written | Of them transposed |")
    print("| --- " * 6 + "|")
    for name, works in rows():
        operations, casts = [work.operations.total() for work in works], max(work.weight_casts for work in works)
        moved, transposed = (mean(getattr(work, part) for work in works) / 1e9 for part in ("bytes", "transposed"))
        cells = f"{mean(operations):,.0f} | {max(operations):,} | {casts:,} | {moved:.1f} | {transposed:.1f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
