"""The tables, the figures and the web page."""

from mosformer.runs.folder import RunFolder
from mosformer.stages.reports import CostJob, DocumentJob, costed_runs

COSTS, COSTED_RUNS = RESULTS / "costs.json", costed_runs(COMPARISON)
CASES = [RESULTS / f"cases/{id}.json" for id in cases.stage.planned()]
FOR_TABLES = {"bootstrap": settings.bootstrap, "gains": settings.gains, "latex": settings.latex}


rule measure_costs:
    input:
        [RunFolder(Path(folder)).model for folder in COSTED_RUNS],
    output:
        COSTS,
    log:
        LOGS / "measure_costs.log",
    params:
        job=CostJob(runs=COSTED_RUNS, compile=settings.compute.compile).to_json(),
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
        RESULTS / "metrics.parquet",
        lambda wildcards: CASES if wildcards.table == "table3" else [],
        lambda wildcards: [COSTS] if wildcards.table == "cost" else [],
    output:
        latex=RESULTS / "{table}.tex",
        csv=report(RESULTS / "{table}.csv", category="Tables", labels={"table": "{table}"}),
        markdown=RESULTS / "{table}.md",
    log:
        LOGS / "table/{table}.log",
    params:
        job=lambda wildcards: report_job(
            tables=[wildcards.table], cases=CASES if wildcards.table == "table3" else [], costs=COSTS, **FOR_TABLES
        ),
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:table {params.job:q} {output:q} --job-log {log:q}"


# Table 2 with every variant on every dataset: more trainings than the paper's own tables need.
use rule table as all_variants with:
    input:
        RESULTS / "all_variants/metrics.parquet",
    output:
        multiext(str(RESULTS / "all_variants/table2"), ".tex", ".csv", ".md"),
    log:
        LOGS / "all_variants.log",
    params:
        job=lambda wildcards: report_job(
            WITH_ALL_ABLATIONS, RESULTS / "all_variants/metrics.parquet", tables=["table2"], **FOR_TABLES
        ),


rule compile_tables:
    input:
        expand(rules.table.output.latex, table=TABLES),
    output:
        RESULTS / "tables.pdf",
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


rule figure2:
    input:
        RESULTS / "metrics.parquet",
    output:
        pdf=REPORTS / "figure2.pdf",
        png=report(REPORTS / "figure2.png", category="Figures", labels={"figure": "ribbons"}),
    log:
        LOGS / "figure2.log",
    params:
        job=lambda wildcards: report_job(figure=settings.figure2, latex=settings.latex),
    resources:
        mem_mb=growing_memory(2000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:figure2 {params.job:q} {output:q} --job-log {log:q}"


rule curves:
    input:
        RESULTS / "metrics.parquet",
    output:
        pdf=REPORTS / "curves.pdf",
        png=report(REPORTS / "curves.png", category="Figures", labels={"figure": "training curves"}),
    log:
        LOGS / "curves.log",
    params:
        job=lambda wildcards: report_job(latex=settings.latex),
    resources:
        mem_mb=growing_memory(1000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:curves {params.job:q} {output:q} --job-log {log:q}"


rule agreement:
    input:
        RESULTS / "metrics.parquet",
    output:
        pdf=REPORTS / "agreement.pdf",
        png=report(REPORTS / "agreement.png", category="Figures", labels={"figure": "agreement of durations"}),
    log:
        LOGS / "agreement.log",
    params:
        job=lambda wildcards: report_job(latex=settings.latex),
    resources:
        mem_mb=growing_memory(1000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:agreement {params.job:q} {output:q} --job-log {log:q}"


rule page:
    input:
        RESULTS / "metrics.parquet",
        CASES,
        COSTS,
        REPORTS / "curves.png",
        REPORTS / "agreement.png",
    output:
        report(REPORTS / "index.html", category="Report", labels={"page": "everything"}),
    log:
        LOGS / "page.log",
    params:
        job=lambda wildcards: report_job(
            tables=TABLES,
            cases=CASES,
            costs=COSTS,
            curves=REPORTS / "curves.png",
            agreement=REPORTS / "agreement.png",
            **FOR_TABLES,
        ),
    resources:
        mem_mb=growing_memory(4000),
        runtime=growing_minutes(10),
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job reports:build_page {params.job:q} {output:q} --job-log {log:q}"
