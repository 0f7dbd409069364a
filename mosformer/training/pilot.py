"""A few training steps on the real data, and what they say of the whole training's cost."""

import math
from collections.abc import Sequence
from itertools import cycle, islice
from time import perf_counter

from mosformer.config.method import StageSettings
from mosformer.config.splits import Split
from mosformer.formats.tables import Timeline
from mosformer.layers.device import wait_for
from mosformer.training.task import Task
from mosformer.training.trainer import Trainer

_WARM_UP_STEPS, _TIMED_STEPS = 3, 20
_TIMED_SECONDS, _LEAST_SECONDS_A_VIDEO = 240, 10


def seconds_a_step(trainer: Trainer) -> float:
    untimed, start = min(_WARM_UP_STEPS, trainer.task.steps - 1), perf_counter()
    for batch in islice(trainer.task.batches(), _WARM_UP_STEPS + _TIMED_STEPS):
        trainer.step(batch)
        if trainer.progress.steps == untimed:
            wait_for(trainer.model.device)
            start = perf_counter()
    trainer.require_finite()  # which waits for the device
    return (perf_counter() - start) / (trainer.progress.steps - untimed)


def seconds_a_frame(task: Task) -> float:
    """Time one frame of online inference, with as many videos side by side as a batch holds."""
    count = task.settings.batch_size
    length = max(_TIMED_SECONDS // count, _LEAST_SECONDS_A_VIDEO)
    videos = [video.beginning(length) for video in islice(cycle(task.data.videos), count)]
    task.recognise(videos)  # to warm up
    start = perf_counter()
    task.recognise(videos)
    return (perf_counter() - start) / sum(map(len, videos))


def frames_to_recognise(
    settings: StageSettings, timelines: Sequence[Timeline], validated: Split, encodings: int
) -> int:
    """Count the frames of all validations, and of `encodings` passes over all videos or else one over the held-out."""
    passes = {"train": encodings, "val": encodings or 1, "test": encodings or 1}
    passes[validated] += math.ceil(settings.epochs / settings.validate_every)
    return sum(passes[timeline.split] * (timeline.stop - timeline.start) for timeline in timelines)
