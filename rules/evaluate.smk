"""Online inference on the validation and test videos, and its scores."""

from mosformer.stages.counterfactuals import CasesStage
from mosformer.stages.predict import OtherPredictionsStage, PredictStage
from mosformer.stages.reports import scored_files

predictions = Jobs(PredictStage)
other_predictions = Jobs(OtherPredictionsStage)
cases = Jobs(CasesStage)


rule predict:
    input:
        predictions.inputs,  # runs/<run>/model.safetensors, stores and labels/<fold>/timelines.parquet
        always_runs("predict"),
    output:
        RESULTS / "runs/{id}.parquet",
    wildcard_constraints:
        id=predictions.ids,
    log:
        LOGS / "predict/{id}.log",
    params:
        job=predictions.job,
    threads: threads_of_one_gpu
    resources:
        gpu=min(settings.compute.gpus, 1),
        mem_mb=settings.compute.memory_mb,
        runtime=growing_minutes(240),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job predict:predict {params.job:q} {output:q} --job-log {log:q} --gpu"


rule read_predictions:
    input:
        other_predictions.inputs,  # labels/<fold>/test.parquet
        always_runs("read_predictions"),
    output:
        RESULTS / "others/{id}/predictions.parquet",
    wildcard_constraints:
        id=other_predictions.ids,
    log:
        LOGS / "read_predictions/{id}.log",
    params:
        job=other_predictions.job,
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job predict:read_other_predictions {params.job:q} {output:q} --job-log {log:q}"


rule counterfactuals:
    input:
        cases.inputs,  # the models, predictions, stores and labels of the baseline and M
        always_runs("counterfactuals"),
    output:
        RESULTS / "cases/{id}.json",
    wildcard_constraints:
        id=cases.ids,
    log:
        LOGS / "counterfactuals/{id}.log",
    params:
        job=cases.job,
    threads: threads_of_one_gpu
    resources:
        gpu=min(settings.compute.gpus, 1),
        mem_mb=settings.compute.memory_mb,
        runtime=growing_minutes(60),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job counterfactuals:counterfactuals {params.job:q} {output:q} --job-log {log:q} --gpu"


# Every table and figure comes after this rule, which refuses stale runs unless they were accepted.
rule metrics:
    input:
        scored_files(COMPARISON.panels),
        runs_without_record("metrics", RESULTS / "metrics.parquet"),
    output:
        table=RESULTS / "metrics.parquet",
        per_video=RESULTS / "metrics_per_video.parquet",
    log:
        LOGS / "metrics.log",
    params:
        job=lambda wildcards: metrics_job(COMPARISON),
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:metrics {params.job:q} {output:q} --job-log {log:q}"


use rule metrics as all_variants_metrics with:
    input:
        scored_files(WITH_ALL_ABLATIONS.panels),
        runs_without_record("all_variants_metrics", RESULTS / "all_variants/metrics.parquet"),
    output:
        table=RESULTS / "all_variants/metrics.parquet",
        per_video=RESULTS / "all_variants/metrics_per_video.parquet",
    log:
        LOGS / "all_variants_metrics.log",
    params:
        job=lambda wildcards: metrics_job(WITH_ALL_ABLATIONS),
