"""From a dataset's source to stores and label tables."""

from mosformer.plan.jobs import StepsJob, SynthesisJob


rule synthesise:
    output:
        directory(RESULTS / "synthetic/{synthetic}"),
    log:
        LOGS / "synthesise/{synthetic}.log",
    params:
        job=lambda wildcards: SynthesisJob(dataset=pending.synthetic[wildcards.synthetic].dataset).to_json(),
    resources:
        mem_mb=growing_memory(1000),
        runtime=growing_minutes(20),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.synthesise {params.job:q} {output:q} --job-log {log:q}"


rule download:
    output:
        "{archive}",
    log:
        LOGS / "download/{archive}.log",
    params:
        job=download_job,
    localrule: True  # compute nodes are often offline
    resources:
        mem_mb=500,
        runtime="2d",
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.download {params.job:q} {output:q} --job-log {log:q}"


rule read_labels:
    input:
        lambda wildcards: pending.unread[wildcards.unread].label_archives,
        always_runs("read_labels"),
    output:
        RESULTS / "labels/{unread}/as_read.parquet",
    log:
        LOGS / "read_labels/{unread}.log",
    params:
        job=labels_job,
    priority: 2  # so that a faulty label file shows before hours of extraction
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(20),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.read_labels {params.job:q} {output:q} --job-log {log:q}"


# Only for the stages that learn steps, and only of the videos that those see.
rule read_steps:
    input:
        steps_inputs,
        always_runs("read_steps"),
    output:
        RESULTS / "steps/{steps}.parquet",
    log:
        LOGS / "read_steps/{steps}.log",
    params:
        job=lambda wildcards: StepsJob.of(pending.steps[wildcards.steps]).to_json(),
    priority: 2
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(20),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.read_steps {params.job:q} {output:q} --job-log {log:q}"


# One video's frames.
rule extract:
    input:
        input_archives,
        always_runs("extract"),
    output:
        RESULTS / "{store}.frames",
    log:
        LOGS / "extract/{store}.log",
    params:
        job=extract_job,
    threads: min(4, settings.compute.threads)
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(60),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.extract {params.job:q} {output:q} --job-log {log:q}"


# All pending files of a dataset of features, since each takes less time than starting a job does.
# Their stores lie beside the output. They are not declared, so those that are done outlive a job that fails.
rule read_features:
    input:
        feature_archives,
        always_runs("read_features"),
    output:
        touch(RESULTS / "features/{feature_files}/read.done"),
    log:
        LOGS / "read_features/{feature_files}.log",
    params:
        job=features_job,
    localrule: True  # only the main process knows which files are pending
    resources:
        mem_mb=2000,
        runtime=60,
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.extract {params.job:q} {output:q} --job-log {log:q}"


rule align:
    input:
        RESULTS / "labels/{unaligned}/as_read.parquet",
        lambda wildcards: pending.files_of(pending.unaligned[wildcards.unaligned].data),
        always_runs("align"),
    output:
        RESULTS / "labels/{unaligned}/train.parquet",
        RESULTS / "labels/{unaligned}/val.parquet",
        RESULTS / "labels/{unaligned}/test.parquet",
        RESULTS / "labels/{unaligned}/timelines.parquet",
        RESULTS / "labels/{unaligned}/hashes.json",
    log:
        LOGS / "align/{unaligned}.log",
    params:
        job=align_job,
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(20),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.align {params.job:q} {output:q} --job-log {log:q}"
