"""What a heading says: the role of its column, a unit and a frame rate."""

import re
from collections.abc import Sequence

from mosformer.config.labels import PredictionFormat, Role
from mosformer.errors import InputError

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


def heading_words(heading: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", _RATE_IN_HEADING.sub("", heading)).lower()
    return set(re.findall(r"[^\W\d_]+", _JOINED_WORDS.sub(r"\1 \2", spaced)))


def heading_role(words: set[str]) -> Role | None:
    for role, names in _ROLE_WORDS.items():
        if words & names and words <= names | FILLERS | ({"phase"} if role in ("start", "end", "duration") else set()):
            return role
    time_words = {"time", "timestamp"} if words & _DOUBTFUL_UNITS else _TIME_WORDS
    return "time" if words & time_words and words <= FILLERS else None


def heading_unit(words: set[str]) -> str:
    """A unit, or the form of a clock; empty if the heading names neither."""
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
    """The rate in a title or a heading, such as `# fps: 30` or `Frame (30 fps)`."""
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
        rivals = " or ".join(repr(names[at]) for at in left[:10])
        raise InputError(f"{place}: the prediction could be {rivals}; say which with `{layout.prefix}column`")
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
