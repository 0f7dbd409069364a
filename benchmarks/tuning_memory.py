"""The peak memory of tuning the laptop preset's encoder on 5 videos and on 50, each in a process of its own.

Every video is the same store of made-up tokens, mapped once for each. All batches are read, and a few are trained on.
"""

import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

from mosformer.config.dataset import FrameSettings
from mosformer.config.description import ModelDescription
from mosformer.config.settings import load_settings
from mosformer.formats.stores import store_path, write_store
from mosformer.formats.tables import Timeline
from mosformer.inference.videos import LabelledVideos, open_videos
from mosformer.methods.catalogue import find_method
from mosformer.methods.models import build_model
from mosformer.methods.stages import last_stage
from mosformer.methods.tuned import tuning_before
from mosformer.training.ranks import ALONE
from mosformer.training.trainer import Trainer

SECONDS, PHASES, TRAINED_STEPS = 2000, 7, 3


def peak_megabytes(videos: int) -> float:
    stage = tuning_before(last_stage(load_settings({"preset": "laptop"}), "E"))
    assert stage
    model = build_model(ModelDescription(method=stage.method, settings=stage.model, phases=list("abcdefg")))
    with tempfile.TemporaryDirectory() as folder:
        tokens = np.random.default_rng(0).standard_normal(model.input.shape).astype(np.float16)
        write_store(store_path(Path(folder), "video"), [tokens] * SECONDS, FrameSettings())
        opened = open_videos([Timeline("video", "train", 0, SECONDS)] * videos, Path(folder))
        data = LabelledVideos(opened, [torch.arange(SECONDS) * PHASES // SECONDS] * videos)
        trainer = Trainer(find_method(stage.method).task(model, data, stage.training, 0, ALONE), 32)
        for step, batch in enumerate(trainer.task.batches()):
            if step < TRAINED_STEPS:
                trainer.step(batch)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main() -> None:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        few, many = pool.map(peak_megabytes, (5, 50))
    print(f"5 videos: {few:.0f} MB. 50 videos: {many:.0f} MB, which is {many / few:.2f} times as much")


if __name__ == "__main__":
    main()
