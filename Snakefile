"""From surgical video to the paper's tables and figures. Settings are in config.yaml."""

from snakemake.utils import min_version

min_version("9.27")

include: "rules/setup.smk"
include: "rules/stages.smk"
include: "rules/report_inputs.smk"
include: "rules/gpus.smk"
include: "rules/slurm.smk"
include: "rules/retries.smk"
include: "rules/data.smk"
include: "rules/train.smk"
include: "rules/evaluate.smk"
include: "rules/tuning.smk"
include: "rules/report.smk"
include: "rules/publish.smk"
include: "rules/final.smk"
include: "rules/quiet.smk"


rule all:
    default_target: True
    input:
        [shown(TABLES / f"{table}.tex") for table in TABLE_NAMES],
        [shown(TABLES / "tables.pdf")] if shutil.which("pdflatex") else [],
        [shown(REPORTS / f"{figure}.pdf") for figure in (*FIGURES, "curves")],
        shown(REPORTS / "index.html"),
        TABLES / "figure2.pdf",
        [shown(TABLES / "tuning.tex"), shown(REPORTS / "tuning.pdf")] if plan.grids("tables") else [],


rule tuning:
    input:
        shown(TABLES / "tuning.tex"),
        shown(REPORTS / "tuning.pdf"),


onstart:
    plan.ledger.write()
    leave_gpus_to_a_cluster()
    share_imports_without_gpus()
    if not workflow.local_exec:
        note_use_of_a_cluster()
    logger.info(f"Preset '{settings.preset}': outputs go to {TABLES}/ and {REPORTS}/")
