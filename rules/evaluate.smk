"""Online inference on the validation and test videos, and its scores."""

from mosformer.plan.jobs import CasesJob, PredictJob


rule predict:
    input:
        always_runs("predict"),
        unpack(prediction_inputs),
    output:
        RESULTS / "runs/{predictions}.parquet",
    log:
        LOGS / "predict/{predictions}.log",
    params:
        job=lambda wildcards: PredictJob.of(pending.predictions[wildcards.predictions], plan).to_json(),
    threads: threads_of_one_gpu
    resources:
        gpu=min(settings.compute.gpus, 1),
        mem_mb=settings.compute.memory_mb,
        runtime=growing_minutes(240),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.predict {params.job:q} {output:q} --job-log {log:q}"


rule read_predictions:
    input:
        lambda wildcards: label_tables(pending.others[wildcards.other].fold, "test"),
        always_runs("read_predictions"),
    output:
        RESULTS / "others/{other}/predictions.parquet",
    log:
        LOGS / "read_predictions/{other}.log",
    params:
        job=other_predictions_job,
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.read_predictions {params.job:q} {output:q} --job-log {log:q}"


rule counterfactuals:
    input:
        cases_inputs,
        always_runs("counterfactuals"),
    output:
        RESULTS / "cases/{cases}.json",
    log:
        LOGS / "counterfactuals/{cases}.log",
    params:
        job=lambda wildcards: CasesJob.of(pending.cases[wildcards.cases], plan).to_json(),
    threads: threads_of_one_gpu
    resources:
        gpu=min(settings.compute.gpus, 1),
        mem_mb=settings.compute.memory_mb,
        runtime=growing_minutes(60),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.counterfactuals {params.job:q} {output:q} --job-log {log:q}"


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
        "python -m workflow_scripts.metrics {params.job:q} {output:q} --job-log {log:q}"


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
