"""The stages that fill a dataset's stores: with one frame a second, or with the features in its files."""

import logging
from pathlib import Path
from typing import NamedTuple, Self

from mosformer.config.dataset import Dataset, FrameSettings
from mosformer.config.section import Section
from mosformer.datasets.features import read_features
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.sources import Location, origin_to_record
from mosformer.formats.origins import source_record, write_origin
from mosformer.formats.stores import store_path, write_store
from mosformer.plan.data import PlannedData
from mosformer.stages import Files, WorkflowStage

log = logging.getLogger(__name__)


class ExtractJob(Section):
    location: Location
    dataset: Dataset
    videos: list[str]
    frames: FrameSettings
    threads: int

    @classmethod
    def of(cls, data: PlannedData, videos: list[str], threads: int = 1) -> Self:
        return cls(location=data.location, dataset=data.dataset, videos=videos, frames=data.frames, threads=threads)


def extract(job: ExtractJob, output: Path) -> None:
    """Write the videos' stores into the folder of `output`, which is the one store or the mark that all are done."""
    source = job.location.open()
    for video in job.videos:
        _write(source.find_input(video, job.dataset), store_path(output.parent, video), job)


def _write(file: SourceFile, store: Path, job: ExtractJob) -> None:
    from mosformer.datasets.video.extraction import extract_frames
    from mosformer.datasets.video.parts import describe_order

    if len(file.parts) > 1 or file.copies:
        log.log(logging.WARNING if file.copies else logging.INFO, "%s", describe_order(file))
    origin = origin_to_record(file, job.dataset)  # first, so that a change in between is noticed later
    if feature_format := job.dataset.feature_format:
        features, layout = read_features(file, feature_format, job.dataset)
        write_store(store, features, job.frames)
        origin |= {"file": layout.file, "columns": layout.columns}
    else:
        extract_frames(file, store, job.frames, job.threads)
        origin["colours"] = job.frames.colour_settings
    write_origin(source_record(store), origin)


class StoreOf(NamedTuple):
    data: PlannedData
    video: str


class ExtractStage(WorkflowStage[StoreOf]):
    work, outputs = extract, ["{results}/{id}.frames"]

    def planned(self) -> dict[str, StoreOf]:
        return {
            f"{data.folder.relative_to(self.plan.results)}/{video}": StoreOf(data, video)
            for data in self.plan.data.values()
            if not data.dataset.features_file
            for video in data.videos
        }

    def is_done(self, store: StoreOf, output: Path) -> bool:
        return store.video not in store.data.pending

    def inputs(self, store: StoreOf) -> Files:
        return store.data.archives(store.data.input_names([store.video]), "videos")

    def job(self, store: StoreOf, threads: int = 1) -> ExtractJob:
        return ExtractJob.of(store.data, [store.video], threads)


class FilesOf(NamedTuple):
    data: PlannedData
    videos: list[str]

    @property
    def pending(self) -> list[str]:
        return [video for video in self.data.pending if video in self.videos]


class FeatureFilesStage(WorkflowStage[FilesOf]):
    """One job reads all pending files of a dataset, since each takes less time than starting a job does."""

    work, outputs = extract, ["{results}/features/{id}.done"]

    def planned(self) -> dict[str, FilesOf]:
        return {
            f"{id}/{mark.stem}": FilesOf(data, videos)
            for id, data in self.plan.data.items()
            if data.dataset.features_file
            for mark, videos in data.parts.items()
        }

    def is_done(self, files: FilesOf, output: Path) -> bool:
        return not files.pending

    def inputs(self, files: FilesOf) -> Files:
        return files.data.archives(files.data.input_names(files.pending), "videos")

    def job(self, files: FilesOf) -> ExtractJob:
        return ExtractJob.of(files.data, files.pending)
