"""The scores, and from them the tables, the figures and the web page. On a cluster, they share one allocation."""

from mosformer.runs.folder import RunFolder
from mosformer.stages.reports import CostJob, DocumentJob, costed_runs, scored_files, trained_files

METRICS, COSTS = TABLES / "metrics.parquet", TABLES / "costs.json"
CASES = [RESULTS / f"cases/{id}.json" for id in cases.stage.planned()]
# Each of these figures is drawn by the function of its name in mosformer/stages/reports.py.
FIGURES = ["figure2", "phases", "confusion", "agreement"]
if any(row.training_videos for panel in plan.comparison().panels for row in panel.rows):
    FIGURES.append("label_curve")


wildcard_constraints:
    table=one_of(TABLE_NAMES),


rule metrics:
    input:
        # Each run's runs/{run}/predictions.parquet and model.safetensors, and labels/{fold}/.
        after_grids("tables", lambda _: scored_files(plan.comparison().panels)),
        origin_of("tables"),
    output:
        table=METRICS,
        per_video=TABLES / "metrics_per_video.parquet",
    log:
        LOGS / "metrics.log",
    params:
        job=lambda wildcards: runs_job(),
    group:
        "report"
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:metrics - {output:q} --job-log {log:q} <<< {params.job:q}"


use rule metrics as all_variants_metrics with:
    input:
        after_grids("all_variants", lambda _: scored_files(plan.comparison(all_ablations=True).panels)),
        origin_of("all_variants"),
    output:
        table=TABLES / "all_variants/metrics.parquet",
        per_video=TABLES / "all_variants/metrics_per_video.parquet",
    log:
        LOGS / "all_variants_metrics.log",
    params:
        job=lambda wildcards: runs_job(all_ablations=True),


rule measure_costs:
    input:
        # One runs/{run}/model.safetensors for each row.
        after_grids("tables", lambda _: [RunFolder(Path(folder)).model for folder in costed_runs(plan.comparison())]),
    output:
        COSTS,
    log:
        LOGS / "measure_costs.log",
    params:
        job=lambda wildcards: CostJob(runs=costed_runs(plan.comparison()), compile=settings.compute.compile).to_json(),
    threads: threads_of_one_gpu
    resources:
        gpu=min(settings.compute.gpus, 1),
        mem_mb=settings.compute.memory_mb,
        runtime=growing_minutes(120),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:measure_costs {params.job:q} {output:q} --job-log {log:q} --gpu"


rule table:
    input:
        METRICS,
        origin_of("tables"),
        lambda wildcards: {"table3": CASES, "cost": [COSTS]}.get(wildcards.table, []),
    output:
        latex=TABLES / "{table}.tex",
        csv=report(TABLES / "{table}.csv", category="Tables", labels={"table": "{table}"}),
        markdown=TABLES / "{table}.md",
    log:
        LOGS / "table/{table}.log",
    params:
        job=lambda wildcards: report_job(
            tables=[wildcards.table], cases=CASES if wildcards.table == "table3" else [], costs=COSTS
        ),
    group:
        "report"
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:table - {output:q} --job-log {log:q} <<< {params.job:q}"


# Table 2 with every variant on every dataset: more trainings than the paper's own tables need.
use rule table as all_variants with:
    input:
        TABLES / "all_variants/metrics.parquet",
        origin_of("all_variants"),
    output:
        multiext(str(TABLES / "all_variants/table2"), ".tex", ".csv", ".md"),
    log:
        LOGS / "all_variants.log",
    params:
        job=lambda wildcards: report_job(True, TABLES / "all_variants/metrics.parquet", tables=["table2"]),


rule compile_tables:
    input:
        expand(rules.table.output.latex, table=TABLE_NAMES),
    output:
        TABLES / "tables.pdf",
    log:
        LOGS / "compile_tables.log",
    params:
        job=lambda wildcards, input: DocumentJob(tables=input, latex=settings.latex).to_json(),
    localrule: True  # where LaTeX was found
    resources:
        mem_mb=1000,
        runtime=10,
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:compile_document {params.job:q} {output:q} --job-log {log:q}"


rule figure:
    input:
        METRICS,
        origin_of("tables"),
    output:
        pdf=REPORTS / "{figure}.pdf",
        png=report(REPORTS / "{figure}.png", category="Figures", labels={"figure": "{figure}"}),
    wildcard_constraints:
        figure=one_of(FIGURES),
    log:
        LOGS / "figure/{figure}.log",
    params:
        job=lambda wildcards: report_job(),
    group:
        "report"
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:{wildcards.figure} - {output:q} --job-log {log:q} <<< {params.job:q}"


# It needs no predictions, so looking at it shows nothing of the test videos.
rule curves:
    input:
        # Each run's runs/{run}/model.safetensors, and labels/{fold}/hashes.json.
        after_grids("tables", lambda _: trained_files(plan.comparison().panels)),
        origin_of("tables"),
    output:
        pdf=REPORTS / "curves.pdf",
        png=report(REPORTS / "curves.png", category="Figures", labels={"figure": "training curves"}),
    log:
        LOGS / "curves.log",
    params:
        job=lambda wildcards: runs_job(latex=settings.latex),
    group:
        "report"
    resources:
        mem_mb=growing_memory(1000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:curves - {output:q} --job-log {log:q} <<< {params.job:q}"


rule page:
    input:
        METRICS,
        origin_of("tables"),
        CASES,
        COSTS,
        images=[REPORTS / f"{name}.png" for name in ("label_curve", "agreement", "curves") if name in (*FIGURES, "curves")],
    output:
        report(REPORTS / "index.html", category="Report", labels={"page": "everything"}),
    log:
        LOGS / "page.log",
    params:
        job=lambda wildcards, input: report_job(tables=TABLE_NAMES, cases=CASES, costs=COSTS, images=input.images),
    group:
        "report"
    resources:
        mem_mb=growing_memory(4000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:build_page - {output:q} --job-log {log:q} <<< {params.job:q}"
