"""Runs a job as `python -m workflow_scripts.job STAGE:WORK JOB OUTPUT... --job-log FILE`, where JOB is JSON."""

import argparse
import gc
import json
import logging
import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path
from pkgutil import resolve_name
from typing import get_type_hints

from mosformer.errors import BAD_INPUT_STATUS, InputError, Stopped, describe
from mosformer.formats.jobs import ENTRY_FORMAT, HEARTBEAT_SUFFIX, beating
from mosformer.runs.project_lock import hold_project
from workflow_scripts.forks import run_in_fork

log = logging.getLogger("mosformer")

_USUAL_GC_THRESHOLD = 2000


def main() -> None:
    """Call the work with its typed job and its outputs. What it logs or raises goes to the job's log."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("work", help="a function in mosformer.stages, such as train:train")
    parser.add_argument("job", help="or - for the standard input, since a list of all runs may not fit in an argument")
    parser.add_argument("outputs", type=Path, nargs="*")
    parser.add_argument("--job-log", type=Path, required=True)
    parser.add_argument("--gpu", action="store_true", help="take a card of its own, if there is any")
    arguments = parser.parse_args()
    if arguments.gpu and (status := run_in_fork()) is not None:  # These are the jobs that import torch.
        sys.exit(status)
    _start_log(arguments.job_log)
    hold_project()
    try:
        with beating(arguments.job_log.with_suffix(HEARTBEAT_SUFFIX)) if _leads() else nullcontext():
            work = resolve_name(f"mosformer.stages.{arguments.work}")
            if arguments.gpu:
                from workflow_scripts.gpu import take_gpu

                take_gpu()
                gc.freeze()
                gc.set_threshold(_USUAL_GC_THRESHOLD)  # Now that torch is imported, tensors in cycles must not pile up.
            job = json.load(sys.stdin) if arguments.job == "-" else json.loads(arguments.job)
            work(get_type_hints(work)["job"].parse(job, "the job"), *arguments.outputs)
    except (InputError, OSError) as error:
        log.error("%s", describe(error))
        sys.exit(BAD_INPUT_STATUS)
    except Stopped as stop:
        log.warning("%s", stop)
        sys.exit(128 + signal.SIGTERM)
    except Exception as error:
        log.exception("the job failed with %s: %s", type(error).__name__, error)
        sys.exit(1)
    log.info("done")


def _start_log(path: Path) -> None:
    """Everything goes to the file. Warnings and errors reach the terminal too."""
    file, terminal = logging.FileHandler(path, "a", "utf-8"), logging.StreamHandler()
    file.setFormatter(logging.Formatter(ENTRY_FORMAT))
    terminal.setFormatter(logging.Formatter("mosformer: %(levelname)s: %(message)s"))
    terminal.setLevel(logging.WARNING)
    logging.basicConfig(handlers=[file, terminal])
    logging.captureWarnings(True)
    log.setLevel(logging.INFO if _leads() else logging.WARNING)


def _leads() -> bool:
    return os.getenv("RANK", "0") == "0"


if __name__ == "__main__":
    main()
