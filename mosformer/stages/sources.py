"""The stages that bring what the user does not have: made-up datasets, archives and pretrained weights."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mosformer.config.dataset import Dataset, Download
from mosformer.config.section import Section
from mosformer.datasets.hub import fetch_weights
from mosformer.plan.data import PlannedData
from mosformer.plan.work import download_notice
from mosformer.stages import WorkflowStage


class SynthesisJob(Section):
    dataset: Dataset


def synthesise(job: SynthesisJob, folder: Path) -> None:
    from mosformer.datasets.synthetic import generate_dataset

    generate_dataset(job.dataset, folder)


class SynthesisStage(WorkflowStage[PlannedData]):
    work, outputs = synthesise, ["{results}/synthetic/{id}"]

    def planned(self) -> dict[str, PlannedData]:
        return {data.synthetic_id: data for data in self.plan.data.values() if data.synthetic_id}

    def job(self, data: PlannedData) -> SynthesisJob:
        return SynthesisJob(dataset=data.dataset)


class DownloadJob(Section):
    download: Download
    licence: str
    accepted: list[str]
    notice: str


def download_archive(job: DownloadJob, archive: Path) -> None:
    from mosformer.datasets.download import download, require_licence

    require_licence(job.licence, job.accepted, job.notice)
    print(job.notice, flush=True)
    download(job.download, archive)


class ArchiveOf(NamedTuple):
    data: PlannedData
    download: Download


class DownloadStage(WorkflowStage[ArchiveOf]):
    work, outputs = download_archive, ["{id}"]

    def planned(self) -> dict[str, ArchiveOf]:
        return {
            str(path): ArchiveOf(data, wanted)
            for data in self.plan.data.values()
            for path, wanted in data.downloads.items()
            if not path.exists()
        }

    def job(self, archive: ArchiveOf) -> DownloadJob:
        licence, accepted = archive.data.dataset.licence, self.plan.settings.accept_licences
        return DownloadJob(download=archive.download, licence=licence, accepted=accepted, notice=self.notice)

    @cached_property
    def notice(self) -> str:
        return download_notice(self.plan)


class FetchJob(Section):
    name: str  # on the hub


def fetch(job: FetchJob, weights: Path) -> None:
    fetch_weights(job.name, weights)


class FetchStage(WorkflowStage[str]):
    work, outputs = fetch, ["{id}"]

    def planned(self) -> dict[str, str]:
        return {str(path): name for path, name in self.plan.hub_weights.items() if not path.exists()}

    def job(self, name: str) -> FetchJob:
        return FetchJob(name=name)
