"""What the rules tell their jobs, where that takes more than a line."""

from functools import cache

from mosformer.formats.label_tables import as_read_path
from mosformer.plan.downloads import download_notice
from mosformer.plan.jobs import (
    AlignJob,
    DownloadJob,
    ExtractJob,
    FilesJob,
    LabelsJob,
    MetricsJob,
    OtherPredictionsJob,
    ReportJob,
    TrainJob,
)
from mosformer.runs.record import report_code_digest


@cache
def notice():
    return download_notice(plan)


def download_job(wildcards):
    data, download = pending.archives[wildcards.archive]
    licence, accepted = data.dataset.licence, settings.accept_licences
    return DownloadJob(download=download, licence=licence, accepted=accepted, notice=notice()).to_json()


def labels_job(wildcards):
    fold = pending.unread[wildcards.unread]
    return LabelsJob(location=fold.data.location, dataset=fold.dataset).to_json()


def extract_job(wildcards, threads):
    data, video = pending.stores[wildcards.store]
    return ExtractJob.of(data, [video], threads).to_json()


def features_job(wildcards):
    data = pending.feature_files[wildcards.feature_files]
    return ExtractJob.of(data, data.pending).to_json()


def align_job(wildcards):
    fold = pending.unaligned[wildcards.unaligned]
    return AlignJob(dataset=fold.dataset, as_read=as_read_path(fold.folder), stores=fold.data.folder).to_json()


def train_job(wildcards):
    return TrainJob.of(pending.trainings[wildcards.trained], plan)


def launcher(wildcards):
    gpus = train_job(wildcards).gpus
    return ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={gpus}"] if gpus > 1 else []


def other_predictions_job(wildcards):
    fold, folder, layout = pending.others[wildcards.other]
    return OtherPredictionsJob(folder=folder, layout=layout, dataset=fold.dataset, labels=fold.folder).to_json()


def metrics_job(comparison):
    accepts, stale = settings.stale == "accept", plan.decisions.stale
    return MetricsJob(comparison=comparison, accept_stale=accepts, known_stale=stale, code=report_code_digest()).to_json()


def report_job(comparison=COMPARISON, metrics=RESULTS / "metrics.parquet", **settings_used):
    return ReportJob(comparison=comparison, metrics=metrics, **settings_used).to_json()


def files_job(wildcards, input):
    return FilesJob(files=input.files).to_json()
