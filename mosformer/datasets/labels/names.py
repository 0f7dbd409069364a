"""This module says what the words in a file mean: headings, and the names of phases and videos, however typed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat, Role
from mosformer.datasets.recordings import VIDEO_SUFFIXES
from mosformer.errors import InputError

_SEPARATOR = r"[\s_'-]"
_VIDEO_SUFFIX = re.compile(f"({'|'.join(map(re.escape, VIDEO_SUFFIXES))})$")
_GENERAL_WORDS = re.compile(r"(?<![^\W\d_])(videos?|vid|phases?|pred(s|icted|ictions?)?|results?|logits)(?![^\W\d_])")

PREDICTION_WORDS = {"prediction", "predictions", "predicted", "predict", "pred", "preds", "ypred", "yhat"}
TRUTH_WORDS = {"gt", "truth", "groundtruth", "true", "ytrue", "target", "targets", "actual"}
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "seconds"),
    **dict.fromkeys(("frame", "frames"), "frames"),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), "milliseconds"),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), "minutes"),
    **dict.fromkeys(("h", "hour", "hours"), "hours"),
}
_SHORT_UNITS = {"hh": "hours", "hr": "hours", "hrs": "hours", "m": "minutes", "mm": "minutes", "ss": "seconds"}
_DOUBTFUL_UNITS = {"hr", "hrs", "m"}  # without a word like `start`, more likely a heart rate or metres
_TIME_WORDS = {*_UNITS, "time", "timestamp", "timecode", "t"}
TIMECODE_RATES = {"pal": 25.0, "ntsc": 30000 / 1001}
NAME_WORDS = {"id", "idx", "index", "name", "no", "nr", "number"}
FILLERS = {*_TIME_WORDS, *_SHORT_UNITS, *TIMECODE_RATES, *NAME_WORDS, "ff", "tc", "smpte", "in", "surgical"}
_ROLE_WORDS: dict[Role, set[str]] = {
    "start": {"start", "begin", "from", "onset"},
    "end": {"end", "stop", "to", "until", "finish"},
    "duration": {"duration"},
    "phase": {"phase", "label", "step", "class", *PREDICTION_WORDS},
    "video": {"video", "file", "filename", "case", "operation"},
}
_JOINED_WORDS = re.compile(r"\b(start|begin|end|stop|frame|video|phase)(time|frame|secs?|ms|idx?|no|name)\b")
_RATE = r"(\d{1,4}(?:[.,]\d+)?)"
_RATE_IN_HEADING = re.compile(rf"(?:\bat )?{_RATE} ?fps\b", re.IGNORECASE)
_RATE_AFTER_NAME = re.compile(rf"\b(?:fps|frame[ _]?rate)[\s:=,;\"]+{_RATE}", re.IGNORECASE)


def as_text(value: Any) -> str:
    """Write a cell's value as a text file would hold it."""
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return "" if value is None else str(value)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Drop from a name what people vary unawares. A number keeps its sign, and two numbers stay apart."""
    text = _folded(name).lstrip("'")
    sign = "-" if re.match(r"-\d", text) else ""
    return sign + "_".join(re.sub(_SEPARATOR, "", part) for part in re.split(rf"(?<=\d){_SEPARATOR}+(?=\d)", text))


def whole_number(spelling: str) -> int | None:
    """Read a whole number, also as spreadsheets and NumPy write one: 2.0 or 2.000e+00."""
    text = _folded(spelling)
    if not re.fullmatch(r"[-+]?[0-9]{1,18}([.,][0-9]*)?(e\+?[0-9]{2})?", text):
        return None
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() else None


def is_phase_name(spelling: str, dataset: Dataset) -> bool:
    """Tell whether the dataset knows the name, as a phase or as something to pass over."""
    return plain(spelling) in map(plain, [*dataset.phases, *map(str, dataset.labels.not_phases)])


def is_fraction(spelling: str) -> bool:
    """Tell whether it is a number that cannot be a phase's, such as a confidence."""
    return bool(re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", _folded(spelling))) and whole_number(spelling) is None


def could_be_phase(spelling: str, dataset: Dataset) -> bool:
    """Tell whether it names a phase, or is the number of one when they count from 0 or from 1."""
    return is_phase_name(spelling, dataset) or whole_number(spelling) in range(len(dataset.phases) + 1)


def is_passed_over(spelling: str, dataset: Dataset) -> bool:
    """Tell whether `labels.not_phases` lists it."""
    others = [str(other) for other in dataset.labels.not_phases]
    if not others or spelling in dataset.phases:
        return spelling in others
    number = whole_number(spelling)
    return plain(spelling) in map(plain, others) or (number is not None and number in map(whole_number, others))


def match_names(names: Iterable[str], videos: Collection[str], dataset: Dataset) -> dict[str, list[str]]:
    """Find the names that stand for each video: those nearest to its own, and none that fits another as well."""
    spellings = [(video, name) for video in videos for name in (video, PurePosixPath(dataset.input_name(video)).name)]
    matched: dict[str, list[str]] = {}
    unmatched = dict.fromkeys(names)
    for simplify in (str, plain, _as_file_stem, bare_name):
        owners = defaultdict(set)
        for video, spelling in spellings:
            owners[simplify(spelling)].add(video)
        found = defaultdict(list)
        for name in list(unmatched):
            fitting = owners[simplify(name)]
            if len(fitting) == 1 and (video := min(fitting)) not in matched:
                found[video].append(name)
                del unmatched[name]
        matched |= found
    return matched


def bare_name(name: str) -> str:
    """Keep only what tells a video from the others: `Video_041-pred` becomes `41`."""
    return _as_file_stem(_GENERAL_WORDS.sub(" ", _folded(name)).strip(" _-.")) or plain(name)


def _as_file_stem(name: str) -> str:
    """Drop folders, a video's extension, and the zeros that spreadsheets drop and add."""
    stem = _VIDEO_SUFFIX.sub("", re.split(r"[/\\]", _folded(name))[-1])
    return re.sub(r"(?<![\d.])0+(?=\d)|(?<=\d)\.0$", "", plain(stem))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).replace("\N{MINUS SIGN}", "-").casefold().strip()


def heading_words(heading: str) -> set[str]:
    """Split a heading like `startFrame` or `Start (s)` into its words, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", _RATE_IN_HEADING.sub("", heading)).lower()
    return set(re.findall(r"[^\W\d_]+", _JOINED_WORDS.sub(r"\1 \2", spaced)))


def heading_role(words: set[str]) -> Role | None:
    """Return the role that a heading's words name, or None if any of them is unknown."""
    for role, names in _ROLE_WORDS.items():
        if words & names and words <= names | FILLERS | ({"phase"} if role in ("start", "end", "duration") else set()):
            return role
    time_words = {"time", "timestamp"} if words & _DOUBTFUL_UNITS else _TIME_WORDS
    return "time" if words & time_words and words <= FILLERS else None


def heading_unit(words: set[str]) -> str:
    """Return the unit or the form of clock that a heading names, or an empty string."""
    if standards := words & TIMECODE_RATES.keys():
        return standards.pop()
    units = {unit for word in words if (unit := _UNITS.get(word) or _SHORT_UNITS.get(word))}
    if {"hours", "minutes"} <= units:
        return "hh:mm:ss" if "seconds" in units else "hh:mm"
    if {"minutes", "seconds"} <= units:
        return "mm:ss"
    if units == {"seconds", "milliseconds"}:  # ELAN's ss.msec
        return "seconds"
    return units.pop() if len(units) == 1 else ""


def names_frame_rate(words: set[str]) -> bool:
    is_named = bool(words & {"fps", "framerate"}) or {"frame", "rate"} <= words
    return is_named and words <= {"fps", "framerate", "frame", "frames", "rate", "s", "video"}


def stated_frame_rate(text: str) -> float | None:
    """Find the rate in a title or a heading, such as `# fps: 30` or `Frame (30 fps)`."""
    rate = _RATE_AFTER_NAME.search(text) or _RATE_IN_HEADING.search(text)
    return (float(rate[1].replace(",", ".")) or None) if rate else None


def choose_prediction(names: Sequence[str], contents: Sequence[object], layout: PredictionFormat, place: object) -> int:
    """Return which column, list or sheet is the prediction. Any other may be the truth, so none is guessed."""
    words = [heading_words(name) for name in names]
    left = [at for at, name in enumerate(names) if name.casefold() == (layout.column or "").casefold()]
    left = left or [at for at, each in enumerate(words) if not each & TRUTH_WORDS] or list(range(len(names)))
    left = [at for at in left if words[at] & PREDICTION_WORDS] or left
    if any(words[at] & {"phase", "phases"} for at in left):
        left = [at for at in left if not words[at] & {"step", "steps"}] or left
    if any(contents[at] != contents[left[0]] for at in left[1:]):
        candidates = " or ".join(repr(names[at]) for at in left[:10])
        raise InputError(f"{place}: the prediction could be {candidates}; say which with `{layout.prefix}column`")
    return left[0]


def rejoin_headings(cells: Sequence[str]) -> list[str]:
    """Put headings like `Start (s)` and `phase name` together again, after they were split at spaces."""
    headings: list[str] = []
    for cell in cells:
        if headings and _continues(headings[-1], cell):
            headings[-1] += f" {cell}"
        else:
            headings.append(cell)
    return headings


def _continues(heading: str, cell: str) -> bool:
    if cell.startswith(("(", "[")):
        return True
    words = heading_words(cell)
    takes_unit = heading_role(heading_words(heading)) in ("start", "end")
    return bool(words) and words <= (FILLERS - _DOUBTFUL_UNITS if takes_unit else {"id", "name"})
