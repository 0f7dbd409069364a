"""The stages that read a fold's phases and further tracks, and align the phases with the frames."""

from pathlib import Path

from mosformer.config.dataset import Dataset
from mosformer.config.section import Section
from mosformer.config.splits import SPLITS
from mosformer.datasets.alignment import ReadLabels, align_labels, gather_labels, label_files_origin
from mosformer.datasets.sources import Location
from mosformer.datasets.tracks import WantedTracks
from mosformer.formats.origins import write_origin
from mosformer.formats.tables import as_read_path
from mosformer.plan.folds import PlannedFold, PlannedTracks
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


class TracksJob(Section):
    location: Location
    wanted: WantedTracks
    as_read: Path  # the fold's phases


def read_tracks(job: TracksJob, table: Path) -> None:
    source, labels = job.location.open(), ReadLabels.read(job.as_read)
    origin = job.wanted.origin(labels.splits, source)  # first, so that an edit in between is noticed later
    job.wanted.gather(labels, source).write(table, names=[])
    write_origin(table, origin)


class TracksStage(WorkflowStage[PlannedTracks]):
    work, outputs = read_tracks, ["{results}/steps/{id}.parquet"]

    def planned(self) -> dict[str, PlannedTracks]:
        return self.plan.tracks

    def is_done(self, tracks: PlannedTracks, output: Path) -> bool:
        return tracks.is_read

    def inputs(self, tracks: PlannedTracks) -> Files:
        return [as_read_path(tracks.fold.folder), *tracks.archives]

    def job(self, tracks: PlannedTracks) -> TracksJob:
        return TracksJob(
            location=tracks.fold.data.location, wanted=tracks.wanted, as_read=as_read_path(tracks.fold.folder)
        )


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
