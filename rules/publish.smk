"""The copies at the top level, which are of the preset that was built last. An experiment leaves them alone."""

from mosformer.stages.publish import FilesJob


rule publish_metrics:
    input:
        origin_of_copies,
        files=rules.metrics.output,
    output:
        "results/metrics.parquet",
        "results/metrics_per_video.parquet",
    log:
        LOGS / "publish/metrics.log",
    params:
        job=lambda wildcards, input: FilesJob(files=input.files).to_json(),
    localrule: True
    resources:
        mem_mb=500,
        runtime=5,
    conda:
        "environment.yaml"
    shell:
        "python -m workflow_scripts.job publish:publish {params.job:q} {output:q} --job-log {log:q}"


use rule publish_metrics as publish_table with:
    input:
        origin_of_copies,
        files=multiext(str(TABLES / "{table}"), ".tex", ".csv", ".md"),
        metrics=rules.publish_metrics.output,  # so that the two are always of one preset
    output:
        multiext("results/{table}", ".tex", ".csv", ".md"),
    log:
        LOGS / "publish/{table}.log",


use rule publish_metrics as publish_tuning with:
    input:
        origin_of_copies,
        files=multiext(str(TABLES / "tuning"), ".tex", ".csv", ".md"),
    output:
        multiext("results/tuning", ".tex", ".csv", ".md"),
    log:
        LOGS / "publish/tuning_table.log",


use rule publish_metrics as publish_tables with:
    input:
        origin_of_copies,
        files=[TABLES / "tables.pdf"],
    output:
        "results/tables.pdf",
    log:
        LOGS / "publish/tables.log",


use rule publish_metrics as publish_figure with:
    input:
        origin_of_copies,
        files=multiext(str(REPORTS / "{figure}"), ".pdf", ".png"),
    output:
        multiext("reports/{figure}", ".pdf", ".png"),
    wildcard_constraints:
        figure=one_of([*FIGURES, "curves", "tuning"]),
    log:
        LOGS / "publish/{figure}.log",


use rule publish_metrics as publish_page with:
    input:
        origin_of_copies,
        files=[REPORTS / "index.html"],
    output:
        "reports/index.html",
    log:
        LOGS / "publish/page.log",


use rule publish_metrics as ribbons_beside_tables with:
    input:
        files=[REPORTS / "figure2.pdf"],
    output:
        TABLES / "figure2.pdf",
    log:
        LOGS / "publish/ribbons_beside_tables.log",
