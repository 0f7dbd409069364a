import os
import sys
from pathlib import Path

QUIET_VARIABLE = "MOSFORMER_QUIET"  # for rules/quiet.smk
_OWN_OUTPUT_FLAG = "--snakemake-output"


def workflow_folder() -> Path:
    """Inside the package if it came from a wheel, and around it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "workflow" if (package / "workflow" / "Snakefile").exists() else package.parent


def main(arguments: list[str]) -> int:
    """This process becomes Snakemake, so signals and the exit status are Snakemake's own."""
    if _OWN_OUTPUT_FLAG not in arguments:
        os.environ[QUIET_VARIABLE] = "1"
    snakefile, flags = workflow_folder() / "Snakefile", [word for word in arguments if word != _OWN_OUTPUT_FLAG]
    os.execv(
        sys.executable, [sys.executable, "-m", "snakemake", f"--snakefile={snakefile}", "--rerun-incomplete", *flags]
    )
