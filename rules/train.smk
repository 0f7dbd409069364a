"""One training for each stage, dataset, variant, seed and fold. The same rules serve every method."""

from mosformer.plan.jobs import EncodeJob, FetchJob, PilotJob, PilotSummaryJob, TrainJob
from mosformer.plan.reports import piloted_runs

PILOTS = {run: RESULTS / f"pilots/{piloted}.json" for run, piloted in piloted_runs(plan).items()}


rule fetch_weights:
    output:
        "{weights}",
    log:
        LOGS / "fetch_weights/{weights}.log",
    params:
        job=lambda wildcards: FetchJob(name=pending.hub_weights[wildcards.weights]).to_json(),
    localrule: True  # compute nodes are often offline
    priority: 1
    resources:
        mem_mb=1000,
        runtime=60,
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.fetch_weights {params.job:q} {output:q} --job-log {log:q}"


# The features of some videos, from a frozen encoder or from an earlier stage. Their stores lie beside the output.
rule encode:
    input:
        lambda wildcards: pending.sources_of(pending.parts[wildcards.part]),
        lambda wildcards: pending.parts[wildcards.part].features.weights,
        always_runs("encode"),
    output:
        RESULTS / "features/{part}.json",
    log:
        LOGS / "encode/{part}.log",
    params:
        job=lambda wildcards: EncodeJob.of(pending.parts[wildcards.part]).to_json(),
    threads: threads_of_one_gpu
    resources:
        gpu=min(settings.compute.gpus, 1),
        mem_mb=growing_memory(4000),
        runtime=growing_minutes(240),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.encode {params.job:q} {output:q} --job-log {log:q}"


# The record and the resume state beside the model are not declared, or a failed job would take them along.
rule train:
    input:
        always_runs("train"),
        unpack(training_inputs),
    output:
        model=RESULTS / "runs/{trained}/model.safetensors",
    log:
        LOGS / "train/{trained}.log",
    params:
        job=lambda wildcards: train_job(wildcards).to_json(),
        launcher=launcher,
    threads: lambda wildcards: threads_beside(train_job(wildcards).gpus)
    resources:
        gpu=lambda wildcards: train_job(wildcards).gpus,
        nodes=1,
        mem_mb=settings.compute.memory_mb,
        runtime="24h",
    conda:
        "environment.yaml"
    shell:
        "python {params.launcher} -m workflow_scripts.train {params.job:q} {output:q} --job-log {log:q}"


rule import_checkpoint:
    input:
        lambda wildcards: hub_weights(pending.imports[wildcards.imported]),
    output:
        RESULTS / "runs/{imported}/model.safetensors",
    log:
        LOGS / "import_checkpoint/{imported}.log",
    params:
        job=lambda wildcards: TrainJob.of(pending.imports[wildcards.imported], plan).to_json(),
    resources:
        mem_mb=growing_memory(8000),
        runtime=growing_minutes(20),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.import_checkpoint {params.job:q} {output:q} --job-log {log:q}"


rule time_training:
    input:
        pilot_inputs,
    output:
        RESULTS / "pilots/{piloted}.json",
    log:
        LOGS / "time_training/{piloted}.log",
    params:
        job=lambda wildcards: PilotJob.of(plan.runs[wildcards.piloted], plan).to_json(),
    threads: threads_of_one_gpu
    resources:
        gpu=min(settings.compute.gpus, 1),
        mem_mb=settings.compute.memory_mb,
        runtime=growing_minutes(30),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.time_training {params.job:q} {output:q} --job-log {log:q}"


rule pilot:
    input:
        sorted(set(PILOTS.values())),
    log:
        LOGS / "pilot.log",
    params:
        job=lambda wildcards: PilotSummaryJob(records=PILOTS).to_json(),
    localrule: True
    resources:
        mem_mb=500,
        runtime=5,
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.pilot {params.job:q} --job-log {log:q}"
