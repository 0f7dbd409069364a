"""The model to use, trained on all labelled videos, and its card."""

from mosformer.stages.final import FinalStage

finals = Jobs(FinalStage)


rule final_model:
    input:
        after_grids(
            "final",
            finals.inputs(
                RESULTS / "runs/{run}/model.safetensors",
                RESULTS / "runs/{run}/{predictions}.parquet",
                RESULTS / "labels/{fold}/{table}",
                RESULTS / "steps/{fold}.parquet",
            ),
        ),
        origin_of("final"),
        no_obstacle_to_final_models,
    output:
        model=TABLES / "final/{id}.safetensors",
        card=TABLES / "final/{id}.md",
    wildcard_constraints:
        id=finals.ids,
    log:
        LOGS / "final_model/{id}.log",
    params:
        job=finals.job,
    resources:
        mem_mb=growing_memory(8000),
        runtime=growing_minutes(20),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job final:final {params.job:q} {output:q} --job-log {log:q}"


rule final:
    input:
        no_obstacle_to_final_models,
        expand(TABLES / "final/{dataset}.safetensors", dataset=plan.finals),
