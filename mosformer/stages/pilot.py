"""The stage that times a few steps of each training, and projects the hours that all will take."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tabulate import tabulate

from mosformer.config.method import StageSettings
from mosformer.config.section import Section, fingerprint
from mosformer.config.splits import Split
from mosformer.formats.files import Format
from mosformer.formats.tables import Timeline, read_timelines, timelines_path
from mosformer.methods.stages import basis_of
from mosformer.plan.plan import Plan
from mosformer.plan.runs import PlannedRun
from mosformer.stages import Files, WorkflowStage
from mosformer.stages.train import TrainJob, TrainStage, with_dataset_features

if TYPE_CHECKING:
    from mosformer.inference.model import Model
    from mosformer.inference.videos import LabelledVideos
    from mosformer.training.task import Task
    from mosformer.training.trainer import Trainer

PILOT_RECORD = Format("pilot record", 1)
_WARM_UP_STEPS, _TIMED_STEPS = 3, 20
_TIMED_SECONDS, _LEAST_SECONDS_A_VIDEO = 240, 10


class PilotJob(Section):
    train: TrainJob
    is_last_stage: bool
    on_noise: bool = False  # in place of the features of a stage that has yet to be trained
    passes_for_others: dict[Split, int] = {}  # of inference, which the rows on top of it make
    versions: dict[str, object]  # so that the pilot is taken again once the method has changed


def time_training(job: PilotJob, record: Path) -> None:
    from mosformer.inference.videos import open_split
    from mosformer.layers.device import device_name
    from mosformer.methods.start import new_model, new_trainer
    from mosformer.training.ranks import ALONE

    train, training = job.train, with_dataset_features(job.train)
    weights = train.weights.model_copy(update={"earlier": None})  # the stage before may not be trained yet
    if job.on_noise:
        model = new_model(training, weights)
        data = _stand_in_features(model, train)
    else:
        data = open_split(train.labels, "train", train.stores, train.tracks)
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


def seconds_a_step(trainer: Trainer) -> float:
    from mosformer.layers.timing import Stopwatch

    warm_ups, batches = min(_WARM_UP_STEPS, trainer.task.steps - 1), trainer.task.batches()
    steps = min(_TIMED_STEPS, trainer.task.steps - warm_ups)
    seconds = Stopwatch(trainer.model.device).seconds(lambda: trainer.step(next(batches)), steps, warm_ups)
    trainer.require_finite()
    return seconds


def seconds_a_frame(task: Task) -> float:
    """Time one frame of online inference, with as many videos side by side as a batch holds."""
    from mosformer.layers.timing import Stopwatch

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


def _stand_in_features(model: Model, job: TrainJob) -> LabelledVideos:
    """A pilot must not wait for the stage before it to be trained, and noise takes as long as its features would."""
    from mosformer.inference.videos import LabelledVideos, Video, read_split, read_tracks

    timelines, labels = read_split(job.labels, "train")
    a_second = (len(model.phases),) if job.is_on_top else model.input.stored_shape
    shape = max(timeline.stop for timeline in timelines), *a_second
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    altered = [noise] * (model.feature_source.altered_copies if model.feature_source else 0)
    return LabelledVideos(
        [Video(timeline, noise, altered) for timeline in timelines], labels, read_tracks(job.tracks, timelines)
    )


class PilotStage(WorkflowStage[PlannedRun]):
    work, outputs = time_training, ["{results}/pilots/{id}.json"]

    def planned(self) -> dict[str, PlannedRun]:
        return self.plan.runs

    def is_done(self, run: PlannedRun, output: Path) -> bool:
        """Snakemake decides, so that a pilot is taken again when its job changes."""
        return False

    def inputs(self, run: PlannedRun) -> Files:
        """A stage that reads another's features is timed on noise, so it waits for no training."""
        plan = self.plan
        stores = [] if plan.reads_trained_features(run) else plan.files_of(plan.training_input(run), run.fold.videos)
        tracks = [run.tracks.table] if run.tracks else []
        return [*stores, *run.fold.tables("train"), *tracks, *plan.weights_to_fetch(run)]

    def job(self, run: PlannedRun) -> PilotJob:
        plan = self.plan
        basis = basis_of(run.training.model, {})
        is_last = all(other.earlier is not run or other.is_on_top for other in plan.table_runs)
        train = TrainStage(plan).job(run).model_copy(update={"accept_stale": False})
        versions = {**basis.versions, **basis.code}
        passes: Counter[Split] = Counter()
        for above in (other for other in plan.table_runs if other.is_on_top and other.earlier is run):
            passes.update({"train" if teacher.training.leaves_out else "val" for teacher in above.teachers})
        on_noise = plan.reads_trained_features(run)
        return PilotJob(
            train=train, is_last_stage=is_last, on_noise=on_noise, passes_for_others=passes, versions=versions
        )


def piloted_runs(plan: Plan) -> dict[str, str]:
    """Map each trained run to the one whose pilot stands for it. The two differ only in seed or fold."""
    firsts: dict[tuple[str, str, str], str] = {}
    return {
        run.id: firsts.setdefault((run.fold.data.name, run.name, fingerprint(*_recipe(run))), run.id)
        for run in plan.runs_for_tables()
        if not run.checkpoint
    }


def _recipe(run: PlannedRun) -> tuple[object, ...]:
    subset = run.fold.subset
    return run.training.model, run.training.settings, *([subset.training_videos, subset.held_out] if subset else [])


class PilotSummaryJob(Section):
    records: dict[str, Path]  # by run


def pilot(job: PilotSummaryJob) -> None:
    print(summarise(job.records))


def summarise(records: Mapping[str, Path]) -> str:
    """Tabulate each model's pilot record. Models that differ only in their seed or fold share one."""
    pilots = {model: PILOT_RECORD.read_json(path) for model, path in records.items()}
    rows = [(model, each["clips_per_second"], each["hours"]) for model, each in pilots.items()]
    table = tabulate(rows, ["run", "samples/s", "hours"], "plain", floatfmt=["", ".1f", ".2f"])
    devices = sorted({each["device"] for each in pilots.values()})
    unit = "CPU-hours" if all(device.startswith("CPU") for device in devices) else "GPU-hours"
    total = sum(each["hours"] for each in pilots.values())
    return f"{table}\nProjected: {total:.2f} {unit} on {'; '.join(devices)}, from a few steps of each run.\n"
