"""A few training steps on the real data, and what they say of the whole training's cost."""

import math
from collections.abc import Sequence
from itertools import cycle, islice

from mosformer.config.method import StageSettings
from mosformer.config.splits import Split
from mosformer.formats.tables import Timeline
from mosformer.layers.timing import Stopwatch
from mosformer.training.task import Task
from mosformer.training.trainer import Trainer

_WARM_UP_STEPS, _TIMED_STEPS = 3, 20
_TIMED_SECONDS, _LEAST_SECONDS_A_VIDEO = 240, 10


def seconds_a_step(trainer: Trainer) -> float:
    warm_ups, batches = min(_WARM_UP_STEPS, trainer.task.steps - 1), trainer.task.batches()
    steps = min(_TIMED_STEPS, trainer.task.steps - warm_ups)
    seconds = Stopwatch(trainer.model.device).seconds(lambda: trainer.step(next(batches)), steps, warm_ups)
    trainer.require_finite()
    return seconds


def seconds_a_frame(task: Task) -> float:
    """Time one frame of online inference, with as many videos side by side as a batch holds."""
    count = task.settings.batch_size
    length = max(_TIMED_SECONDS // count, _LEAST_SECONDS_A_VIDEO)
    videos = [video.beginning(length) for video in islice(cycle(task.data.videos), count)]
    return Stopwatch().seconds(lambda: task.recognise(videos), warm_ups=1) / sum(map(len, videos))


def frames_to_recognise(
    settings: StageSettings, timelines: Sequence[Timeline], validated: Split, encodings: int
) -> int:
    """Count the frames of all validations, and of `encodings` passes over all videos or else one over the held-out."""
    passes = {"train": encodings, "val": encodings or 1, "test": encodings or 1}
    passes[validated] += math.ceil(settings.epochs / settings.validate_every)
    return sum(passes[timeline.split] * (timeline.stop - timeline.start) for timeline in timelines)
