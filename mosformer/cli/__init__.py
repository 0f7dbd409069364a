"""The `mosformer` command. A subcommand's module is imported only to run it, so that `--help` answers at once."""

import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from pkgutil import resolve_name
from typing import NoReturn

from mosformer.cli.parser import build_parser
from mosformer.errors import BAD_INPUT_STATUS, InputError, describe

QUIET_VARIABLE = "MOSFORMER_QUIET"  # for rules/quiet.smk
_OWN_OUTPUT_FLAG = "--snakemake-output"
# This is `python -m snakemake`, without the searches for garbage among its imports, which take a quarter of its start.
_START_SNAKEMAKE = (
    "import atexit, gc, runpy; gc.set_threshold(100_000); atexit.register(gc.freeze); "
    "runpy.run_module('snakemake', run_name='__main__', alter_sys=True)"
)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["run"]:  # all that follows is Snakemake's
        _run_workflow(words[1:])
    arguments = build_parser().parse_args(_protect_file_names(words))
    logging.basicConfig(format="mosformer: warning: %(message)s", level=logging.WARNING)
    try:
        with _lasting_objects() if argv is None else nullcontext():  # A program that calls this keeps its own ways.
            command = resolve_name(f"mosformer.cli.{arguments.function}")
        command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"mosformer: error: {describe(error)}", file=sys.stderr)
        return BAD_INPUT_STATUS
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


@contextmanager
def _lasting_objects() -> Iterator[None]:
    """Importing torch makes a million of them. Searching them for garbage, then and at exit, would take a second."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)


def workflow_folder() -> Path:
    """Return the Snakefile's folder, which is inside the package if that came from a wheel, and else around it."""
    package = Path(__file__).parents[1]
    return package / "workflow" if (package / "workflow" / "Snakefile").exists() else package.parent


def _run_workflow(arguments: list[str]) -> NoReturn:
    """This process becomes Snakemake, so signals and the exit status are Snakemake's own."""
    if _OWN_OUTPUT_FLAG not in arguments:
        os.environ[QUIET_VARIABLE] = "1"
    snakefile, flags = workflow_folder() / "Snakefile", [word for word in arguments if word != _OWN_OUTPUT_FLAG]
    snakemake = [sys.executable, "-c", _START_SNAKEMAKE]
    os.execv(sys.executable, [*snakemake, f"--snakefile={snakefile}", "--rerun-incomplete", *flags])


def _protect_file_names(words: list[str]) -> list[str]:
    """A file whose name begins with a dash is not a flag."""
    return [f"./{word}" if word[:1] == "-" and "." in word and os.access(word, os.F_OK) else word for word in words]
