"""The stages that make a run's model: by a training that goes on where the last job stopped, or from a checkpoint."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Self

from mosformer.config.section import Section
from mosformer.config.settings import Compute
from mosformer.config.splits import Part, Split
from mosformer.datasets.features import FeatureLayout
from mosformer.datasets.tracks import read_track_hashes
from mosformer.errors import InputError
from mosformer.formats.stores import Stores, open_frames, store_path
from mosformer.formats.tables import Timeline, read_hashes, read_timelines, timelines_path
from mosformer.methods.catalogue import METHODS
from mosformer.methods.stages import StartingWeights, Training, basis_of
from mosformer.plan.plan import Plan
from mosformer.plan.runs import PlannedRun
from mosformer.runs.folder import RunFolder
from mosformer.runs.record import close_record, hand_over, locked, open_record, take_over_same_training
from mosformer.stages import Files, WorkflowStage

if TYPE_CHECKING:
    from torch import Tensor

    from mosformer.inference.videos import LabelledVideos, Video

log = logging.getLogger(__name__)

_STAND_INS = 2  # one is held out at times


class Teacher(Section):
    """A model whose outputs a training learns from, on videos that it has not seen."""

    model: Path
    stores: Stores
    batch_size: int
    left_out: Part | None = None  # of the training videos. Without one, they are the validation videos

    @classmethod
    def of(cls, run: PlannedRun, plan: Plan) -> Self:
        stores, left_out = plan.inference_stores(run, run.fold), run.training.leaves_out
        return cls(model=run.folder.model, stores=stores, batch_size=run.inference_batch_size, left_out=left_out)


class TrainJob(Section):
    training: Training
    weights: StartingWeights
    labels: Path  # the fold's folder
    tracks: Path | None = None  # the table of its further labels, if it learns any
    validation_split: Split
    only_watches: bool = False  # whether its validation videos must steer nothing
    stores: Path  # that the network reads
    own_stores: Path  # the dataset's
    is_on_top: bool = False  # of another model, whose outputs it reads
    teachers: list[Teacher] = []
    twin: Path | None = None  # the folder of a run that may have had the very same training, when a grid was tried
    compute: Compute
    accept_stale: bool = False

    @property
    def gpus(self) -> int:
        """Take no more GPUs than a batch has samples, and one with teachers, since each rank would run them all."""
        return min(self.compute.gpus, 1 if self.is_on_top else self.training.settings.batch_size)


def train(job: TrainJob, model_file: Path) -> None:
    import torch

    from mosformer.inference.stream import require_online
    from mosformer.layers.device import choose_device, device_name
    from mosformer.methods.models import save
    from mosformer.methods.start import new_model, new_trainer
    from mosformer.training.loop import fit
    from mosformer.training.ranks import join_ranks

    folder, device = RunFolder(model_file.parent), choose_device()
    splits: list[Split] = ["train", job.validation_split]
    with join_ranks(device) as ranks, locked(folder) if ranks.is_main else nullcontext():
        torch.set_num_threads(max(torch.get_num_threads() // ranks.count, 1))
        if ranks.is_main:
            hashes = read_hashes(job.labels, splits) | job.weights.hashes()
            if job.tracks:
                hashes |= read_track_hashes(job.tracks)
            basis = basis_of(job.training.model, hashes, job.training.settings)
            take_over_same_training(folder, basis, job.twin)
            record = open_record(folder, job.training, basis, job.accept_stale, device_name(device), ranks.count)
        if ranks.any(ranks.is_main and not folder.kept_model.exists())[0]:
            data, validation = open_data(job)
            training = with_dataset_features(job)
            model = new_model(training, job.weights, data.videos, job.stores)
            trainer = new_trainer(model, training, data, job.compute, ranks)
            trainer.only_watches = job.only_watches
            if training.model.method not in METHODS:  # now, and not only after the training
                require_online(trainer.model, data.videos[0])
            fit(trainer, validation, folder, job.compute)
            if ranks.is_main:
                closed = close_record(folder, {**record, "progress": asdict(trainer.progress)})
                save(trainer.model, folder.kept_model, **closed)
        if ranks.is_main:
            hand_over(folder)


def open_data(job: TrainJob) -> tuple[LabelledVideos, LabelledVideos]:
    """Open the videos that a training learns from, and those that it is validated on."""
    from mosformer.inference.videos import LabelledVideos, open_split

    if job.is_on_top:
        return outputs_of_teachers(job), LabelledVideos([], [])
    data = open_split(job.labels, "train", job.stores, job.tracks)
    if part := job.training.leaves_out:
        data = data.select(sorted(set(range(len(data.videos))).difference(part.among(len(data.videos)))))
    return data, open_split(job.labels, job.validation_split, job.stores, job.tracks)


def with_dataset_features(job: TrainJob) -> Training:
    """Return the job's training with the width of the dataset's features, which are alike in all videos."""
    from mosformer.methods.start import with_features_like

    if not job.training.model.features:
        return job.training
    first_video = read_timelines(timelines_path(job.labels))[0].video
    layout = FeatureLayout.of_store(open_frames(store_path(job.own_stores, first_video)))
    return job.training.model_copy(update={"model": with_features_like(job.training.model, layout)})


def outputs_of_teachers(job: TrainJob) -> LabelledVideos:
    """Return their outputs on unseen videos or, where there are no teachers, the training labels alone."""
    from mosformer.inference.videos import LabelledVideos, read_split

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
    """Choose a few training videos for each phase that the unseen ones lack, or it would never be predicted."""
    import torch

    chosen, present = set(), torch.cat(list(unseen)).unique().tolist()
    for phase, name in enumerate(names):
        if phase not in present and (having := [index for index, labels in enumerate(training) if phase in labels]):
            log.warning("no held-out video has %s, so it is learnt from training videos; `cross_fit` avoids that", name)
            chosen.update(having[:_STAND_INS])
    return sorted(chosen)


def _outputs(teacher: Teacher, timelines: Sequence[Timeline], job: TrainJob) -> list[Video]:
    from mosformer.layers.device import choose_device
    from mosformer.methods.models import load_run

    model = load_run(teacher.model).to(choose_device())
    videos = model.videos_in(teacher.stores, timelines)
    if job.compute.compile and model.device.type == "cuda":
        model.compile_for_inference(teacher.batch_size, videos[0])
    return model.stream().outputs(videos, teacher.batch_size)


class TrainStage(WorkflowStage[PlannedRun]):
    work, outputs = train, ["{results}/runs/{id}/model.safetensors"]

    def planned(self) -> dict[str, PlannedRun]:
        return {f"{id}/{run.folder.edition}": run for id, run in self.plan.runs.items() if not run.checkpoint}

    def inputs(self, run: PlannedRun) -> Files:
        plan = self.plan
        read = [plan.inference_input(each) for each in run.teachers] if run.is_on_top else [plan.training_input(run)]
        earlier = [each.folder.model for each in (run.earlier, *run.cross_fitted) if each]
        return [
            *(file for stores in dict.fromkeys(read) for file in plan.files_of(stores, run.fold.videos)),
            *run.fold.tables("train", run.validation_split),
            *([run.tracks.table] if run.tracks else []),
            *plan.weights_to_fetch(run),
            # A cluster's job would take those models for outputs of its own, to be made again.
            *([] if plan.decided else earlier),
        ]

    def job(self, run: PlannedRun) -> TrainJob:
        plan = self.plan
        return TrainJob(
            training=run.training,
            weights=run.weights,
            labels=run.fold.folder,
            tracks=run.tracks.table if run.tracks else None,
            validation_split=run.validation_split,
            only_watches=run.fold.only_watches,
            stores=plan.training_input(run).folder,
            own_stores=run.fold.data.folder,
            is_on_top=run.is_on_top,
            teachers=[Teacher.of(teacher, plan) for teacher in run.teachers],
            twin=plan.twins[run].folder.path if run in plan.twins else None,
            compute=plan.settings.compute,
            accept_stale=plan.settings.stale == "accept",
        )


def import_as_run(job: TrainJob, model_file: Path) -> None:
    from mosformer.layers.device import device_name
    from mosformer.methods.models import import_for_dataset, save

    folder, files = RunFolder(model_file.parent), job.weights.checkpoint
    model = import_for_dataset(files, job.training.model)
    with locked(folder):
        basis = basis_of(job.training.model, job.weights.hashes())
        record = open_record(folder, None, basis, job.accept_stale, device_name(model.device))
        names = ", ".join(file.name for file in files)
        save(model, folder.kept_model, **close_record(folder, {**record, "checkpoint": names}))
        hand_over(folder)


class ImportStage(TrainStage):
    """An official checkpoint becomes a run's model."""

    work = import_as_run

    def planned(self) -> dict[str, PlannedRun]:
        return {f"{id}/{run.folder.edition}": run for id, run in self.plan.runs.items() if run.checkpoint}

    def inputs(self, run: PlannedRun) -> Files:
        return self.plan.weights_to_fetch(run)
