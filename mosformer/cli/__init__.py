"""The `mosformer` command. A subcommand's module is imported only to run it, so that `--help` answers at once."""

import logging
import os
import signal
import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from mosformer.cli.parser import build_parser
from mosformer.errors import BAD_INPUT_STATUS, InputError, describe


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["run"]:  # all that follows is Snakemake's
        return resolve_name("mosformer.cli.run:main")(words[1:])
    arguments = build_parser().parse_args(_protect_file_names(words))
    logging.basicConfig(format="mosformer: warning: %(message)s", level=logging.WARNING)
    try:
        resolve_name(f"mosformer.cli.{arguments.function}")(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"mosformer: error: {describe(error)}", file=sys.stderr)
        return BAD_INPUT_STATUS
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _protect_file_names(words: list[str]) -> list[str]:
    """A file whose name begins with a dash is not a flag."""
    return [f"./{word}" if word[:1] == "-" and "." in word and os.access(word, os.F_OK) else word for word in words]
