"""Which names of phases and videos are the same, however they were typed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import PurePosixPath

from mosformer.config.dataset import Dataset

_SEPARATOR = r"[\s_'-]"
_VIDEO_SUFFIX = re.compile(r"\.(mp4|m4v|avi|mov|mkv|mpe?g|m?ts|wmv|webm)$")
_GENERAL_WORDS = re.compile(r"(?<![^\W\d_])(videos?|vid|phases?|pred(s|icted|ictions?)?|results?|logits)(?![^\W\d_])")


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without what people vary unawares. A number keeps its sign, and two numbers stay apart."""
    text = _folded(name).lstrip("'")
    sign = "-" if re.match(r"-\d", text) else ""
    return sign + "_".join(re.sub(_SEPARATOR, "", part) for part in re.split(rf"(?<=\d){_SEPARATOR}+(?=\d)", text))


def whole_number(spelling: str) -> int | None:
    """Also as spreadsheets and NumPy write one: 2.0 or 2.000e+00."""
    text = _folded(spelling)
    if not re.fullmatch(r"[-+]?[0-9]{1,18}([.,][0-9]*)?(e\+?[0-9]{2})?", text):
        return None
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() else None


def is_phase_name(spelling: str, dataset: Dataset) -> bool:
    """Whether the dataset knows the name, as a phase or as something to pass over."""
    return plain(spelling) in map(plain, [*dataset.phases, *map(str, dataset.labels.not_phases)])


def is_fraction(spelling: str) -> bool:
    """Whether it is a number that cannot be a phase's, such as a confidence."""
    return bool(re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", _folded(spelling))) and whole_number(spelling) is None


def could_be_phase(spelling: str, dataset: Dataset) -> bool:
    """Whether it names a phase, or is the number of one when they count from 0 or from 1."""
    return is_phase_name(spelling, dataset) or whole_number(spelling) in range(len(dataset.phases) + 1)


def is_passed_over(spelling: str, dataset: Dataset) -> bool:
    others = [str(other) for other in dataset.labels.not_phases]
    if not others or spelling in dataset.phases:
        return spelling in others
    number = whole_number(spelling)
    return plain(spelling) in map(plain, others) or (number is not None and number in map(whole_number, others))


def match_names(names: Iterable[str], videos: Collection[str], dataset: Dataset) -> dict[str, list[str]]:
    """The names that stand for each video: those nearest to its own, and none that fits another video as well."""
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
    """What is left to tell a video by: `Video_041-pred` is `41`."""
    return _as_file_stem(_GENERAL_WORDS.sub(" ", _folded(name)).strip(" _-.")) or plain(name)


def _as_file_stem(name: str) -> str:
    """Without folders, a video's extension, or the zeros that spreadsheets drop and add."""
    stem = _VIDEO_SUFFIX.sub("", re.split(r"[/\\]", _folded(name))[-1])
    return re.sub(r"(?<![\d.])0+(?=\d)|(?<=\d)\.0$", "", plain(stem))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).replace("\N{MINUS SIGN}", "-").casefold().strip()
