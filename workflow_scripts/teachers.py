"""The part of a training on top of another variant that runs that variant."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor

from mosformer.errors import InputError
from mosformer.formats.timelines import Timeline
from mosformer.inference.videos import LabelledVideos, Video, read_split
from mosformer.layers.device import choose_device
from mosformer.methods.models import load_run
from mosformer.plan.jobs import Teacher, TrainJob

log = logging.getLogger("mosformer")

_STAND_INS = 2  # one is held out at times


def outputs_of_teachers(job: TrainJob) -> LabelledVideos:
    """Return their outputs on unseen videos or, where there are no teachers, the training labels alone."""
    if not job.teachers:
        return LabelledVideos([], read_split(job.labels, "train")[1])
    videos, labels = [], []
    for teacher in job.teachers:
        timelines, phases = read_split(job.labels, "train" if teacher.left_out else "val")
        unseen = teacher.left_out.among(len(timelines)) if teacher.left_out else range(len(timelines))
        if not unseen:
            raise InputError(f"{teacher.model}: no video was held out from it; see the setting `cross_fit`")
        videos += _outputs(teacher, [timelines[index] for index in unseen], job)
        labels += [phases[index] for index in unseen]
    timelines, phases = read_split(job.labels, "train")
    if stand_ins := _with_lacking_phases(phases, labels, job.training.model.phases):
        videos += _outputs(job.teachers[0], [timelines[index] for index in stand_ins], job)
        labels += [phases[index] for index in stand_ins]
    return LabelledVideos(videos, labels)


def _with_lacking_phases(training: Sequence[Tensor], unseen: Sequence[Tensor], names: Sequence[str]) -> list[int]:
    """A few training videos for each phase that the unseen ones lack. It would never be predicted otherwise."""
    chosen, present = set(), torch.cat(list(unseen)).unique().tolist()
    for phase, name in enumerate(names):
        if phase not in present and (having := [index for index, labels in enumerate(training) if phase in labels]):
            log.warning("no held-out video has %s, so it is learnt from training videos; `cross_fit` avoids that", name)
            chosen.update(having[:_STAND_INS])
    return sorted(chosen)


def _outputs(teacher: Teacher, timelines: Sequence[Timeline], job: TrainJob) -> list[Video]:
    model = load_run(teacher.model).to(choose_device())
    videos = model.videos_in(teacher.stores, timelines)
    if job.compute.compile and model.device.type == "cuda":
        model.compile_for_inference(teacher.batch_size, videos[0])
    return model.stream().outputs(videos, teacher.batch_size)
