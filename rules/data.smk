"""From a dataset's source to stores and label tables."""

from mosformer.stages.extract import ExtractStage, FeatureFilesStage
from mosformer.stages.labels import AlignStage, LabelsStage, TracksStage
from mosformer.stages.sources import DownloadStage, SynthesisStage

synthesis = Jobs(SynthesisStage)
downloads = Jobs(DownloadStage)
label_files = Jobs(LabelsStage)
track_files = Jobs(TracksStage)
extractions = Jobs(ExtractStage)
feature_files = Jobs(FeatureFilesStage)
alignments = Jobs(AlignStage)


rule synthesise:
    output:
        directory(RESULTS / "synthetic/{id}"),
    wildcard_constraints:
        id=synthesis.ids,
    log:
        LOGS / "synthesise/{id}.log",
    params:
        job=synthesis.job,
    resources:
        mem_mb=growing_memory(1000),
        runtime=growing_minutes(20),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job sources:synthesise {params.job:q} {output:q} --job-log {log:q}"


rule download:
    output:
        "{id}",
    wildcard_constraints:
        id=downloads.ids,
    log:
        LOGS / "download/{id}.log",
    params:
        job=downloads.job,
    localrule: True  # compute nodes are often offline
    resources:
        mem_mb=500,
        runtime="2d",
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job sources:download_archive {params.job:q} {output:q} --job-log {log:q}"


rule read_labels:
    input:
        label_files.inputs(
            DOWNLOADS / "{dataset}/{archive}.zip",
            RESULTS / "synthetic/{dataset}",
        ),
        always_runs("read_labels"),
    output:
        RESULTS / "labels/{id}/as_read.parquet",
    wildcard_constraints:
        id=label_files.ids,
    log:
        LOGS / "read_labels/{id}.log",
    params:
        job=label_files.job,
    priority: 2  # so that a faulty label file shows before hours of extraction
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(20),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job labels:read_labels {params.job:q} {output:q} --job-log {log:q}"


# Only for the stages that learn steps or other tracks, and only of the videos that those see.
rule read_steps:
    input:
        track_files.inputs(
            RESULTS / "labels/{fold}/as_read.parquet",
            DOWNLOADS / "{dataset}/{archive}.zip",
            RESULTS / "synthetic/{dataset}",
        ),
        always_runs("read_steps"),
    output:
        RESULTS / "steps/{id}.parquet",
    wildcard_constraints:
        id=track_files.ids,
    log:
        LOGS / "read_steps/{id}.log",
    params:
        job=track_files.job,
    priority: 2
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(20),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job labels:read_tracks {params.job:q} {output:q} --job-log {log:q}"


# One video's frames.
rule extract:
    input:
        extractions.inputs(
            DOWNLOADS / "{dataset}/{archive}.zip",
            RESULTS / "synthetic/{dataset}",
        ),
        always_runs("extract"),
    output:
        RESULTS / "{id}.frames",
    wildcard_constraints:
        id=extractions.ids,
    log:
        LOGS / "extract/{id}.log",
    params:
        job=lambda wildcards, threads: extractions.stage.job(extractions.item(wildcards), threads).to_json(),
    threads: min(4, settings.compute.threads)
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(60),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job extract:extract {params.job:q} {output:q} --job-log {log:q}"


# All pending files of a dataset of features, since each takes less time than starting a job does.
# Their stores lie beside the output. They are not declared, so those that are done outlive a job that fails.
rule read_features:
    input:
        feature_files.inputs(DOWNLOADS / "{dataset}/{archive}.zip"),
        always_runs("read_features"),
    output:
        touch(RESULTS / "features/{id}.done"),
    wildcard_constraints:
        id=feature_files.ids,
    log:
        LOGS / "read_features/{id}.log",
    params:
        job=feature_files.job,
    localrule: True  # only the main process knows which files are pending
    resources:
        mem_mb=2000,
        runtime=60,
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job extract:extract {params.job:q} {output:q} --job-log {log:q}"


rule align:
    input:
        alignments.inputs(
            RESULTS / "labels/{id}/as_read.parquet",
            RESULTS / "frames/{dataset}/{video}.frames",
            RESULTS / "features/{dataset}/{part}",
        ),
        always_runs("align"),
    output:
        RESULTS / "labels/{id}/train.parquet",
        RESULTS / "labels/{id}/val.parquet",
        RESULTS / "labels/{id}/test.parquet",
        RESULTS / "labels/{id}/timelines.parquet",
        RESULTS / "labels/{id}/hashes.json",
    wildcard_constraints:
        id=alignments.ids,
    log:
        LOGS / "align/{id}.log",
    params:
        job=alignments.job,
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(20),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job labels:align {params.job:q} {output:q} --job-log {log:q}"
