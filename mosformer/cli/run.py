import os
import sys
from pathlib import Path

QUIET_VARIABLE = "MOSFORMER_QUIET"  # for rules/quiet.smk
_OWN_OUTPUT_FLAG = "--snakemake-output"
# This is `python -m snakemake`, without the searches for garbage among its imports, which take a quarter of its start.
_START_SNAKEMAKE = (
    "import atexit, gc, runpy; gc.set_threshold(100_000); atexit.register(gc.freeze); "
    "runpy.run_module('snakemake', run_name='__main__', alter_sys=True)"
)


def workflow_folder() -> Path:
    """Inside the package if it came from a wheel, and around it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "workflow" if (package / "workflow" / "Snakefile").exists() else package.parent


def main(arguments: list[str]) -> int:
    """This process becomes Snakemake, so signals and the exit status are Snakemake's own."""
    if _OWN_OUTPUT_FLAG not in arguments:
        os.environ[QUIET_VARIABLE] = "1"
    snakefile, flags = workflow_folder() / "Snakefile", [word for word in arguments if word != _OWN_OUTPUT_FLAG]
    snakemake = [sys.executable, "-c", _START_SNAKEMAKE]
    os.execv(sys.executable, [*snakemake, f"--snakefile={snakefile}", "--rerun-incomplete", *flags])
