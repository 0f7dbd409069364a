"""The one error that users are meant to see, and help in wording it."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches

BAD_INPUT_STATUS = 2


class InputError(ValueError):
    """A file or setting cannot be used. The message names it and the cause."""


class NewerFormatError(InputError):
    """A file is sound, but was written by a later release."""


class Stopped(Exception):
    """A job was asked to stop, and has saved its work."""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def describe(error: InputError | OSError) -> str:
    """One line for the user: the file, then the cause."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


@contextmanager
def noting(faults: list[str] | None) -> Iterator[None]:
    """Add bad input to `faults` and go on, for those who want to hear of all at once. Without a list, raise it."""
    try:
        yield
    except (InputError, OSError) as error:
        if faults is None:
            raise
        faults.append(describe(error))


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    by_lower_case = {name.lower(): name for name in known}
    if nearest := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[nearest[0]]!r}?"
    return f"choose from {', '.join(by_lower_case.values())}"


def list_some(items: Sequence[object], most: int = 10) -> str:
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


@dataclass(eq=False)  # a handler must be hashable
class Findings(logging.Handler):
    """What `mosformer check` has found, with the warnings that were logged meanwhile."""

    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__init__(logging.WARNING)

    def emit(self, record: logging.LogRecord) -> None:
        self.warnings.append(record.getMessage())
