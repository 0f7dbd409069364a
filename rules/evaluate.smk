"""Online inference on the validation and test videos."""

from mosformer.stages.counterfactuals import CasesStage
from mosformer.stages.predict import OtherPredictionsStage, PredictStage

predictions = Jobs(PredictStage)
other_predictions = Jobs(OtherPredictionsStage)
cases = Jobs(CasesStage)


rule predict:
    input:
        predictions.inputs(
            RESULTS / "runs/{run}/model.safetensors",
            RESULTS / "frames/{dataset}/{video}.frames",
            RESULTS / "features/{dataset}/{part}",
            RESULTS / "labels/{fold}/{table}",
            RESULTS / "runs/{run}/{predictions}.parquet",  # of a model that it is on top of
        ),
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
        other_predictions.inputs(RESULTS / "labels/{fold}/{table}"),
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
        cases.inputs(
            RESULTS / "runs/{run}/model.safetensors",
            RESULTS / "runs/{run}/{predictions}.parquet",
            RESULTS / "frames/{dataset}/{video}.frames",
            RESULTS / "features/{dataset}/{part}",
            RESULTS / "labels/{fold}/{table}",
            RESULTS / "steps/{fold}.parquet",
        ),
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
