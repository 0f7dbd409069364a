"""Telling the parts of one operation from the recordings of several patients."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise

from mosformer.datasets.recordings import counted_stem
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.parts import time_parts
from mosformer.errors import InputError, list_some

# The words before a number that say what it counts.
_PATIENTS = re.compile(r"\b(pat|pt|p|patient\w*|pa[cz]iente|case|cas|caso|fall|op|operation|surgery|subject|id|mrn) $")
_PARTS = re.compile(r"\b(part|parte|partie|teil|chapter|clip|seg|segment|vid|mov|mvi|img|dsc) $")
_PART_NUMBER = re.compile(r"((?<![a-z])(part|parte|partie|teil|chapter)[\W_]*|^gopro \d+ )\d+$")
_DATE = re.compile(r"(?<!\d)(20\d\d\D?[01]\d\D?[0-3]\d|[0-3]?\d\D[0-3]?\d\D20\d\d)(?!\d)")
_DATE_AND_TIME = re.compile(r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D{0,4}(\d\d)\D?(\d\d)(?:\D?(\d\d))?")
_LONGEST_PAUSE_SECONDS = 15 * 60


def require_one_series(recording: SourceFile) -> None:
    """Refuse a folder whose videos are not plainly the parts of one operation."""
    stems = [counted_stem(part.name) for part in recording.parts]
    if len(stems) < 2 or all(stem.startswith("GoPro ") for stem in stems):
        return
    times = [time for stem in stems if (time := _time_in(stem))]
    if len(set(times)) == len(stems):
        is_series = _is_named_alike(stems) and _follow_on(recording, times)
    else:
        is_series = bool(_counter(stems))
    if not is_series:
        raise InputError(
            f"{recording}: {list_some([part.name for part in recording.parts], 4)} are not plainly the parts of one "
            "operation. If they are, call them `part 1`, `part 2` and so on. If each is an operation, give `predict` "
            "the folder that holds them, without --join"
        )


def skips_a_number(recording: SourceFile) -> bool:
    """Tell whether the parts' names suggest that one between them is missing."""
    stems = [counted_stem(part.name) for part in recording.parts]
    counter = _counter(stems) if len(stems) > 1 else ()
    return bool(counter) and counter[-1] - counter[0] >= len(counter)


def are_named_as_parts(first: str, second: str) -> bool:
    """Tell whether two files' names say that they belong together, as `Meier part 1` and `Meier part 2` do."""
    one, other = (_PART_NUMBER.subn(r"\1", counted_stem(name).casefold()) for name in (first, second))
    return one == other and one[1] > 0


def _split(stem: str) -> tuple[tuple[str, ...], list[int]]:
    """Give a name's numbers, and the words before each and after the last. A lone letter at its end counts too."""
    plain = re.sub(r"[\W_]+", " ", stem.casefold()).strip()
    plain = re.sub(r"(?<=[\d ])[a-z]$", lambda letter: f" {ord(letter[0]) - ord('a') + 1}", plain)
    pieces = re.split(r"(\d+)", plain)
    return tuple(piece.strip() for piece in pieces[::2]), list(map(int, pieces[1::2]))


def _is_named_alike(stems: Sequence[str]) -> bool:
    """The first may lack its number, as in `case`, `case (2)`."""
    first, *others = (_split(stem)[0] for stem in stems)
    return len(set(others)) == 1 and others[0] in (first, (*first, ""))


def _counter(stems: Sequence[str]) -> tuple[int, ...]:
    """Find the one number that counts the parts, if any does. It may skip some only if its word says `part` or so."""
    if not _is_named_alike(stems) or len({date[0] for stem in stems if (date := _DATE.search(stem))}) > 1:
        return ()
    words, numbers = _split(stems[-1])[0], [_split(stem)[1] for stem in stems]
    if is_first_bare := len(numbers[0]) < len(numbers[1]):
        numbers[0].append(min(numbers[1][-1] - 1, 1))
    varying = [(place, column) for place, column in enumerate(zip(*numbers, strict=True)) if len(set(column)) > 1]
    if len(varying) != 1:
        return ()
    place, counter = varying[0]
    if _PARTS.search(word := f"{words[place]} "):
        return counter if len(set(counter)) == len(counter) else ()
    is_unbroken = all(later == earlier + 1 for earlier, later in pairwise(counter))
    return counter if is_unbroken and (is_first_bare or not _PATIENTS.search(word)) else ()


def _time_in(stem: str) -> datetime | None:
    with suppress(ValueError):  # the digits are something else
        if found := _DATE_AND_TIME.search(stem):
            year, month, day, hour, minute, second = map(int, found.groups("0"))
            return datetime(year, month, day, hour, minute, second)
    return None


def _follow_on(recording: SourceFile, times: Sequence[datetime]) -> bool:
    """A day's patients are named by their times too, but with long pauses. The time may be a file's start or end."""
    lengths = [part.end - part.start for part in time_parts(recording)]
    return all(
        0 < (later - earlier).total_seconds() <= max(both) + _LONGEST_PAUSE_SECONDS
        for (earlier, later), both in zip(pairwise(times), pairwise(lengths), strict=True)
    )
