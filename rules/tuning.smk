"""The scores of grids, the record of what reports are made from, and the report on tuning."""

from mosformer.stages.origins import ReportOriginStage
from mosformer.stages.tuning import GridsStage, grids_job

grids = Jobs(GridsStage)
report_origins = Jobs(ReportOriginStage)


rule score_grids:
    input:
        grids.inputs(
            RESULTS / "runs/{run}/predictions.parquet",
            RESULTS / "runs/{run}/model.safetensors",
            RESULTS / "labels/{fold}/{table}",
            RESULTS / "steps/{fold}.parquet",
        ),
        always_runs("score_grids"),
    output:
        touch(RESULTS / "grids/{id}.done"),
    wildcard_constraints:
        id=grids.ids,
    log:
        LOGS / "score_grids/{id}.log",
    params:
        job=grids.job,
    localrule: True  # only the main process knows which grids are pending
    resources:
        mem_mb=2000,
        runtime=10,
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job tuning:score_grids - {output:q} --job-log {log:q} <<< {params.job:q}"


# Only where it is needed, since a cluster's jobs go through all rules of a workflow that has a checkpoint.
if workflow.is_main_process and grids.stage.pending:

    checkpoint best_points:
        input:
            RESULTS / "grids/{id}.done",
        output:
            touch(RESULTS / "grids/{id}.chosen"),
        localrule: True


rule record_origin:
    input:
        lambda wildcards: after_grids(report_origins.item(wildcards).scope, lambda _: [])(wildcards),
        always_runs("record_origin"),
    output:
        "{id}.origin.json",
    wildcard_constraints:
        id=report_origins.ids,
    log:
        LOGS / "record_origin/{id}.log",
    params:
        job=report_origins.job,
    localrule: True
    resources:
        mem_mb=500,
        runtime=5,
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job origins:record_origin {params.job:q} {output:q} --job-log {log:q}"


rule report_tuning:
    input:
        after_grids("tables", scores_of_grids),
        origin_of("tables"),
    output:
        multiext(str(TABLES / "tuning"), ".tex", ".csv", ".md"),
        multiext(str(REPORTS / "tuning"), ".pdf", ".png"),
    log:
        LOGS / "report_tuning.log",
    params:
        job=lambda wildcards: grids_job(plan, plan.grids("tables")).to_json(),
    resources:
        mem_mb=growing_memory(1000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job tuning:report_tuning - {output:q} --job-log {log:q} <<< {params.job:q}"
