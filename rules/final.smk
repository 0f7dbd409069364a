"""The model to use, trained on all labelled videos, and its card."""

from mosformer.plan.jobs import FinalJob


rule final_model:
    input:
        final_inputs,
    output:
        model=RESULTS / "final/{final}.safetensors",
        card=RESULTS / "final/{final}.md",
    log:
        LOGS / "final_model/{final}.log",
    params:
        job=lambda wildcards: FinalJob.of(plan.finals[wildcards.final], plan).to_json(),
    resources:
        mem_mb=growing_memory(8000),
        runtime=growing_minutes(20),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.final {params.job:q} {output:q} --job-log {log:q}"


rule final:
    input:
        final_models,
