"""Trains one stage of any method, going on from wherever the last job stopped."""

from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import torch

from mosformer.config.splits import Split
from mosformer.datasets.features.reading import FeatureLayout
from mosformer.datasets.steps import read_step_hashes
from mosformer.formats.label_tables import read_hashes, timelines_path
from mosformer.formats.stores import open_frames, store_path
from mosformer.formats.timelines import read_timelines
from mosformer.inference.stream import require_online
from mosformer.inference.videos import LabelledVideos, open_split
from mosformer.layers.device import choose_device, device_name
from mosformer.methods.catalogue import METHODS
from mosformer.methods.models import save
from mosformer.methods.stages import Training, basis_of
from mosformer.methods.start import new_model, new_trainer, with_features_like
from mosformer.plan.jobs import TrainJob
from mosformer.runs.folder import RunFolder
from mosformer.runs.record import close_record, hand_over, locked, open_record, take_over_current_edition
from mosformer.training.loop import ResumeFolder, fit
from mosformer.training.ranks import join_ranks
from workflow_scripts.gpu import take_gpu
from workflow_scripts.job import run
from workflow_scripts.teachers import outputs_of_teachers


def train(job: TrainJob, model_file: Path) -> None:
    folder, device = RunFolder(model_file.parent), choose_device()
    splits: list[Split] = ["train", job.validation_split]
    with join_ranks(device) as ranks, locked(folder) if ranks.leads else nullcontext():
        torch.set_num_threads(max(torch.get_num_threads() // ranks.count, 1))
        if ranks.leads:
            hashes = read_hashes(job.labels, splits) | job.weights.hashes()
            if job.steps:
                hashes |= read_step_hashes(job.steps)
            basis = basis_of(job.training.model, hashes, job.training.settings)
            take_over_current_edition(folder, basis)
            record = open_record(folder, job.training, basis, job.accept_stale, device_name(device), ranks.count)
        if ranks.any(ranks.leads and not folder.kept_model.exists())[0]:
            data, validation = open_data(job)
            training = with_dataset_features(job)
            model = new_model(training, job.weights, data.videos, job.stores)
            trainer = new_trainer(model, training, data, job.compute, ranks)
            if training.model.method not in METHODS:  # now, and not only after the training
                require_online(trainer.model, data.videos[0])
            title = "/".join(folder.path.parts[-3:-1])
            fit(trainer, validation, ResumeFolder(folder), job.compute.save_every_seconds, title)
            if ranks.leads:
                closed = close_record(folder, {**record, "progress": asdict(trainer.progress)})
                save(trainer.model, folder.kept_model, **closed)
        if ranks.leads:
            hand_over(folder)


def open_data(job: TrainJob) -> tuple[LabelledVideos, LabelledVideos]:
    """What it learns from, and what it is validated on."""
    if job.is_on_top:
        return outputs_of_teachers(job), LabelledVideos([], [])
    data = open_split(job.labels, "train", job.stores, job.steps)
    if part := job.training.leaves_out:
        data = data.select(sorted(set(range(len(data.videos))).difference(part.among(len(data.videos)))))
    return data, open_split(job.labels, job.validation_split, job.stores, job.steps)


def with_dataset_features(job: TrainJob) -> Training:
    """The job's training, with the width of the dataset's features if it has any. They are alike in all videos."""
    if not job.training.model.features:
        return job.training
    first_video = read_timelines(timelines_path(job.labels))[0].video
    layout = FeatureLayout.of_store(open_frames(store_path(job.own_stores, first_video)))
    return job.training.model_copy(update={"model": with_features_like(job.training.model, layout)})


if __name__ == "__main__":
    run(train, first=take_gpu)
