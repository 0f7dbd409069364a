"""The stages that read a fold's phases and steps, and align the phases with the frames."""

from pathlib import Path

from mosformer.config.dataset import Dataset
from mosformer.config.section import Section
from mosformer.config.splits import SPLITS
from mosformer.datasets.alignment import ReadLabels, align_labels, gather_labels, label_files_origin
from mosformer.datasets.sources import Location
from mosformer.datasets.steps import StepTrack, gather_steps, steps_origin
from mosformer.formats.origins import write_origin
from mosformer.formats.tables import as_read_path
from mosformer.plan.folds import PlannedFold, PlannedSteps
from mosformer.stages import Files, WorkflowStage


class LabelsJob(Section):
    location: Location
    dataset: Dataset


def read_labels(job: LabelsJob, table: Path) -> None:
    source = job.location.open()
    origin = label_files_origin(job.dataset, source)  # first, so that an edit in between is noticed later
    gather_labels(job.dataset, source).write(table, job.dataset.phases)
    write_origin(table, origin)


class LabelsStage(WorkflowStage[PlannedFold]):
    work, outputs = read_labels, ["{results}/labels/{id}/as_read.parquet"]

    def planned(self) -> dict[str, PlannedFold]:
        return self.plan.folds

    def is_done(self, fold: PlannedFold, output: Path) -> bool:
        return fold.is_read

    def inputs(self, fold: PlannedFold) -> Files:
        """Copies among the videos are refused here, so that they stop only the targets which need this fold."""
        if not self.plan.decided:
            fold.require_no_copies()
        return fold.label_archives

    def job(self, fold: PlannedFold) -> LabelsJob:
        return LabelsJob(location=fold.data.location, dataset=fold.dataset)


class StepsJob(Section):
    location: Location
    track: StepTrack
    as_read: Path  # the fold's phases


def read_steps(job: StepsJob, table: Path) -> None:
    source, labels = job.location.open(), ReadLabels.read(job.as_read)
    origin = steps_origin(job.track, labels.splits, source)  # first, so that an edit in between is noticed later
    gather_steps(job.track, labels, source).write(table, job.track.dataset.phases)
    write_origin(table, origin)


class StepsStage(WorkflowStage[PlannedSteps]):
    work, outputs = read_steps, ["{results}/steps/{id}.parquet"]

    def planned(self) -> dict[str, PlannedSteps]:
        return self.plan.steps

    def is_done(self, steps: PlannedSteps, output: Path) -> bool:
        return steps.is_read

    def inputs(self, steps: PlannedSteps) -> Files:
        return [as_read_path(steps.fold.folder), *steps.archives]

    def job(self, steps: PlannedSteps) -> StepsJob:
        return StepsJob(location=steps.fold.data.location, track=steps.track, as_read=as_read_path(steps.fold.folder))


class AlignJob(Section):
    dataset: Dataset
    as_read: Path
    stores: Path


def align(job: AlignJob, *_tables: Path) -> None:
    align_labels(job.dataset, ReadLabels.read(job.as_read), job.stores, job.as_read.parent)


class AlignStage(WorkflowStage[PlannedFold]):
    work = align
    outputs = [
        *(f"{{results}}/labels/{{id}}/{table}.parquet" for table in (*SPLITS, "timelines")),
        "{results}/labels/{id}/hashes.json",
    ]

    def planned(self) -> dict[str, PlannedFold]:
        return self.plan.folds

    def is_done(self, fold: PlannedFold, output: Path) -> bool:
        return fold.is_aligned

    def inputs(self, fold: PlannedFold) -> Files:
        return [as_read_path(fold.folder), *self.plan.files_of(fold.data, fold.videos)]

    def job(self, fold: PlannedFold) -> AlignJob:
        return AlignJob(dataset=fold.dataset, as_read=as_read_path(fold.folder), stores=fold.data.folder)
