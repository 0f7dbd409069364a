"""One training for each stage, dataset, variant, seed and fold. The same rules serve every method."""

from mosformer.stages.encode import EncodeStage
from mosformer.stages.pilot import PilotStage, PilotSummaryJob, piloted_runs
from mosformer.stages.sources import FetchStage
from mosformer.stages.train import ImportStage, TrainStage

fetches = Jobs(FetchStage)
encodings = Jobs(EncodeStage)
trainings = Jobs(TrainStage)
imports = Jobs(ImportStage)
pilots = Jobs(PilotStage)
PILOTS = {run: RESULTS / f"pilots/{piloted}.json" for run, piloted in piloted_runs(plan).items()}


rule fetch_weights:
    output:
        "{id}",
    wildcard_constraints:
        id=fetches.ids,
    log:
        LOGS / "fetch_weights/{id}.log",
    params:
        job=fetches.job,
    localrule: True  # compute nodes are often offline
    priority: 1
    resources:
        mem_mb=1000,
        runtime=60,
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job sources:fetch {params.job:q} {output:q} --job-log {log:q}"


# The features of some videos, from a frozen encoder or from an earlier stage. Their stores lie beside the output.
rule encode:
    input:
        encodings.inputs(
            RESULTS / "frames/{dataset}/{video}.frames",
            RESULTS / "features/{dataset}/{part}",
            RESULTS / "runs/{run}/model.safetensors",
            "{encoder_weights}",
        ),
        always_runs("encode"),
    output:
        RESULTS / "features/{id}.json",
    wildcard_constraints:
        id=encodings.ids,
    log:
        LOGS / "encode/{id}.log",
    params:
        job=encodings.job,
    threads: threads_of_one_gpu
    resources:
        gpu=min(settings.compute.gpus, 1),
        mem_mb=growing_memory(4000),
        runtime=growing_minutes(240),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job encode:encode {params.job:q} {output:q} --job-log {log:q} --gpu"


# The record and the resume state beside the model are not declared, or a failed job would take them along.
rule train:
    input:
        trainings.inputs(
            RESULTS / "frames/{dataset}/{video}.frames",
            RESULTS / "features/{dataset}/{part}",
            RESULTS / "labels/{fold}/{table}",
            RESULTS / "steps/{fold}.parquet",
            DOWNLOADS / "weights/{name}",
            RESULTS / "runs/{run}/model.safetensors",  # of the stages before it
        ),
        always_runs("train"),
    output:
        model=RESULTS / "runs/{id}/model.safetensors",
    wildcard_constraints:
        id=trainings.ids,
    log:
        LOGS / "train/{id}.log",
    params:
        job=trainings.job,
        launcher=launcher,
    threads: lambda wildcards: threads_beside(gpus_of_training(wildcards))
    resources:
        gpu=gpus_of_training,
        nodes=1,
        mem_mb=settings.compute.memory_mb,
        runtime="24h",
    conda:
        "environment.yaml"
    shell:
        "python {params.launcher} -m workflow_scripts.job train:train {params.job:q} {output:q} --job-log {log:q} --gpu"


rule import_checkpoint:
    input:
        imports.inputs(DOWNLOADS / "weights/{name}"),
    output:
        RESULTS / "runs/{id}/model.safetensors",
    wildcard_constraints:
        id=imports.ids,
    log:
        LOGS / "import_checkpoint/{id}.log",
    params:
        job=imports.job,
    resources:
        mem_mb=growing_memory(8000),
        runtime=growing_minutes(20),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job train:import_as_run {params.job:q} {output:q} --job-log {log:q}"


rule time_training:
    input:
        pilots.inputs(
            RESULTS / "frames/{dataset}/{video}.frames",
            RESULTS / "features/{dataset}/{part}",
            RESULTS / "labels/{fold}/{table}",
            RESULTS / "steps/{fold}.parquet",
            DOWNLOADS / "weights/{name}",
        ),
    output:
        RESULTS / "pilots/{id}.json",
    wildcard_constraints:
        id=pilots.ids,
    log:
        LOGS / "time_training/{id}.log",
    params:
        job=pilots.job,
    threads: threads_of_one_gpu
    resources:
        gpu=min(settings.compute.gpus, 1),
        mem_mb=settings.compute.memory_mb,
        runtime=growing_minutes(30),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job pilot:time_training {params.job:q} {output:q} --job-log {log:q} --gpu"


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
        "python -m workflow_scripts.job pilot:pilot {params.job:q} --job-log {log:q}"
