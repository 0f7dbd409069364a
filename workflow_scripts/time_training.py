from pathlib import Path

import numpy as np

from mosformer.formats.label_tables import timelines_path
from mosformer.formats.timelines import read_timelines
from mosformer.inference.model import Model
from mosformer.inference.videos import LabelledVideos, Video, open_split, read_split, read_steps
from mosformer.layers.device import device_name
from mosformer.methods.start import new_model, new_trainer
from mosformer.plan.jobs import PilotJob, TrainJob
from mosformer.report.pilot import PILOT_RECORD
from mosformer.training.pilot import frames_to_recognise, seconds_a_frame, seconds_a_step
from mosformer.training.ranks import ALONE
from workflow_scripts.gpu import take_gpu
from workflow_scripts.job import run
from workflow_scripts.train import with_dataset_features


def time_training(job: PilotJob, record: Path) -> None:
    train, training = job.train, with_dataset_features(job.train)
    weights = train.weights.model_copy(update={"earlier": None})  # the stage before may not be trained yet
    if job.on_noise:
        model = new_model(training, weights)
        data = _stand_in_features(model, train)
    else:
        data = open_split(train.labels, "train", train.stores, train.steps)
        model = new_model(training, weights, data.videos, train.stores)
    trainer = new_trainer(model, training, data, train.compute, ALONE)
    a_step, a_frame = seconds_a_step(trainer), seconds_a_frame(trainer.task)
    timelines = read_timelines(timelines_path(train.labels))
    encodings = 0 if job.is_last_stage else 1 + model.altered_copies
    frames = frames_to_recognise(training.settings, timelines, train.validation_split, encodings)
    frames += sum(job.passes_for_others.get(each.split, 0) * (each.stop - each.start) for each in timelines)
    PILOT_RECORD.write_json(
        record,
        device=device_name(model.device),
        clips_per_second=training.settings.batch_size / a_step,
        hours=(trainer.task.steps * a_step + frames * a_frame) / 3600,
    )


def _stand_in_features(model: Model, job: TrainJob) -> LabelledVideos:
    """A pilot must not wait for the stage before it to be trained, and noise takes as long as its features would."""
    timelines, labels = read_split(job.labels, "train")
    a_second = (len(model.phases),) if job.is_on_top else model.input.stored_shape
    shape = max(timeline.stop for timeline in timelines), *a_second
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    altered = [noise] * (model.feature_source.altered_copies if model.feature_source else 0)
    return LabelledVideos(
        [Video(timeline, noise, altered) for timeline in timelines], labels, read_steps(job.steps, timelines)
    )


if __name__ == "__main__":
    run(time_training, first=take_gpu)
