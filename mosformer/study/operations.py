"""Finding the operations in what `predict` was given, and telling one patient's files from another's."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import pairwise, permutations
from mimetypes import guess_type
from pathlib import Path

from mosformer.config.description import ModelDescription
from mosformer.datasets.features import FEATURE_SUFFIXES
from mosformer.datasets.recordings import (
    Folder,
    as_unicode,
    counted_stem,
    in_natural_order,
    joined,
    list_folder,
    recording_at,
    videos_below,
)
from mosformer.datasets.source_files import SourceFile, recording_id
from mosformer.datasets.video.extraction import read_frames
from mosformer.datasets.video.parts import TimedPart, cut_parts, time_parts
from mosformer.errors import InputError, list_some
from mosformer.inference.videos import Second
from mosformer.predict import STANDARD_INPUT, read_seconds

log = logging.getLogger(__name__)

# The words before a number that say what it counts.
_PATIENTS = re.compile(
    r"\b(pat|pt|p|patient\w*|pa[cz]iente|case|cas|caso|fall|op|operation|surgery|subject|id|mrn|video) $"
)
_PARTS = re.compile(r"\b(part|parte|partie|teil|chapter|clip|seg|segment|vid|mov|mvi|img|dsc) $")
_PART_NUMBER = re.compile(r"((?<![a-z])(part|parte|partie|teil|chapter)[\W_]*|^gopro \d+ )\d+$", re.IGNORECASE)
_DATE = re.compile(r"(?<!\d)(20\d\d\D?[01]\d\D?[0-3]\d|[0-3]?\d\D[0-3]?\d\D20\d\d)(?!\d)")
_DATE_AND_TIME = re.compile(r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D{0,4}(\d\d)\D?(\d\d)(?:\D?(\d\d))?")
_LONGEST_PAUSE_SECONDS = 15 * 60
BREAKS_OFF = "the recording breaks off"


@dataclass(eq=False)
class Operation:
    """One recording that `predict` was given: a video, a folder of its parts or of images, or a file of features."""

    name: str  # of its outputs in a cohort, and of its row
    title: str  # within its outputs
    path: Path
    is_joined: bool = False
    is_anonymous: bool = False  # then its name and title are a study id
    copy_of: "Operation | None" = None  # another one that holds all of this one
    overlaps: list["Operation"] = field(default_factory=list)  # others that hold some of its parts
    siblings: list["Operation"] = field(default_factory=list)  # others that are named like further parts of it
    parts: Sequence[Path] = ()  # in their order, if they are not simply the videos in the folder `path`

    @classmethod
    def of_files(cls, name: str, files: Sequence[Path], is_anonymous: bool = False) -> "Operation":
        parts = files if len(files) > 1 else ()
        return cls(name, name, files[0], bool(parts), is_anonymous, parts=parts)

    @property
    def stem(self) -> str:
        return self.name if self.parts else _stem(self.path)

    @cached_property
    def recording(self) -> SourceFile:
        if self.parts:
            return joined(SourceFile(self.path.parent), list(map(SourceFile, self.parts)))
        return recording_at(self.path, self.is_joined)

    @cached_property
    def id(self) -> str:
        """This is the digest of its content. It is empty if there is none to read, which is reported in its turn."""
        with suppress(InputError, OSError):
            return recording_id(self.recording) if self.recording.extent else ""
        return ""

    @cached_property
    def part_ids(self) -> list[str]:
        if not self.id:
            return []
        return [recording_id(part) for part in self.recording.parts if part.extent] or [self.id]

    def files(self) -> list[Path]:
        """List the files that may be read for it."""
        if not self.path.is_dir():
            return list(self.parts) or [self.path]
        return list_folder(self.path).videos if self.is_joined else list_folder(self.path).images

    @cached_property
    def timed_parts(self) -> list[TimedPart]:
        return time_parts(self.recording)

    def part_names(self) -> list[str]:
        names = [as_unicode(part.name) for part in self.recording.parts]
        return [f"part {index + 1}" for index in range(len(names))] if self.is_anonymous else names

    def read(self, model: ModelDescription) -> Iterable[Second]:
        if self.is_joined:
            return read_frames(self.recording, model.frames, self.timed_parts)
        return read_seconds(self.path, model)

    def flags(self) -> list[str]:
        """Say why its recording may be too short or too long."""
        videos = videos_below(self.path) if self.is_joined else []
        if deeper := [video for video in videos if video.parent != self.path]:
            log.warning("%s: passed over, since only the videos directly in a folder are its parts", list_some(deeper))
        flags = {
            BREAKS_OFF: cut_parts(self.recording),
            "a part may be missing": _skips_a_number(self.recording),
            "videos in deeper folders are left out": deeper,
            "a copy of a part is left out": self.recording.copies,
            f"may be one operation with {list_some([other.name for other in self.siblings], 3)}": self.siblings,
            **{f"shares a part with {other.name}": True for other in self.overlaps},
        }
        return [flag for flag, holds in flags.items() if holds]


def find_operations(
    path: Path, model: ModelDescription, join: bool = False, cohort: bool = False
) -> tuple[list[Operation], bool]:
    """Find the operations, and tell whether they are a cohort, which a folder with one video is too."""
    if path == STANDARD_INPUT:
        return [Operation("standard input", "standard input", path)], False
    if join and model.features:
        raise InputError(f"{path}: --join is for videos, but this model takes {model.features.shown_as}")
    if cohort and not path.is_dir():
        raise InputError(f"{path}: is not a folder, which --cohort needs")
    listed = list_folder(path)
    subfolders = [] if model.features else listed.subfolders
    folders = [each for each in subfolders if videos_below(each)]
    names = list_some([folder.name for folder in folders])
    if join and folders:
        raise InputError(
            f"{path}: --join takes the parts of one operation, but there are more videos in {names}; "
            "for a folder of operations, use --cohort"
        )
    if cohort and folders:
        if others := [each.name for each in subfolders if each not in folders]:
            log.warning("%s: no videos are in %s, so there are no results for them", path, list_some(others))
        found = [*folders, *listed.videos]
    elif join and listed.videos:
        found = []
    else:
        if folders:
            log.warning("%s: the videos in %s are passed over; --cohort takes each as one operation", path, names)
        found = _files_in(listed, model)
    if not found:
        name, title = as_unicode(_stem(path)), as_unicode(path.absolute().name)
        return [Operation(name, title, path, is_joined=join and bool(listed.videos))], False
    series = loose_series(listed.videos) if cohort and not model.features else {}
    stems = {each: _stem(each) for each in [*found, *_dangling_links(listed)]}
    for name, (first, *further) in series.items():
        stems = {each: name if each == first else stem for each, stem in stems.items() if each not in further}
    by_name, parts_from = _by_name(stems), {parts[0]: parts for parts in series.values()}
    operations = [
        Operation.of_files(name, parts_from[each])
        if (each := by_name[name]) in parts_from
        else Operation(name, as_unicode(each.name), each, cohort and each in folders)
        for name in in_natural_order(by_name)
    ]
    _mark_copies(operations)
    _mark_siblings([each for each in operations if not each.copy_of])
    return operations, True


def loose_series(videos: Sequence[Path]) -> dict[str, list[Path]]:
    """Gather a folder's videos whose names say that they are parts, as `Meier part 1` and `Meier part 2` do."""
    by_name, by_whole = {video.name: video for video in videos}, defaultdict(list)
    for name in in_natural_order(by_name):
        if whole := _whole_of(name):
            by_whole[whole].append(by_name[name])

    def title(first: Path) -> str:
        stem = _PART_NUMBER.sub(lambda found: "" if found[2] else found[1], counted_stem(first.name))
        return stem.strip(" _-.,") or first.absolute().parent.name

    series = [parts for parts in by_whole.values() if len(parts) > 1]
    uses = Counter(title(parts[0]) for parts in series)
    return {title(parts[0]) if uses[title(parts[0])] == 1 else parts[0].stem: parts for parts in series}


def numbered_alike(videos: Sequence[Path]) -> list[list[Path]]:
    """Gather videos such as `Meier_1` and `Meier_2`, whose numbers may count parts as well as operations."""
    by_name, by_rest = {video.name: video for video in videos}, defaultdict(list)
    for name in in_natural_order(by_name):
        by_rest[re.sub(r"[\W_]*\d+\W*$", "", counted_stem(name).casefold())].append(by_name[name])
    return [each for each in by_rest.values() if each[1:] and _counter([counted_stem(video.name) for video in each])]


def _whole_of(name: str) -> str:
    """Give what the parts of one whole have in common, or nothing if this name is not that of a part."""
    whole, is_part = _PART_NUMBER.subn(r"\1", counted_stem(name).casefold())
    return re.sub(r"[\W_]+", " ", whole).strip() if is_part else ""


def _dangling_links(folder: Folder) -> list[Path]:
    """List the links that lead nowhere. Each may have been an operation, unless it is named like a document."""
    return [file for file in folder.files if not file.exists() and not guess_type(file.name)[0]]


def _files_in(folder: Folder, model: ModelDescription) -> list[Path]:
    if not folder.path.is_dir():
        return []
    if not model.features:
        return folder.recordings()
    if features := [file for file in folder.files if file.suffix.lower() in FEATURE_SUFFIXES]:
        return features
    raise InputError(f"{folder.path}: holds no files of features, which this model takes in place of videos")


def _stem(path: Path) -> str:
    return path.absolute().name if path.is_dir() else path.stem


def _by_name(wanted: Mapping[Path, str]) -> dict[str, Path]:
    """Give each a name of its own, also on a disk that knows no letter case."""
    stems = {path: as_unicode(stem) for path, stem in wanted.items()}
    uses, taken, named = Counter(stems.values()), Counter[str](), {}
    for path, stem in stems.items():
        name = stem if uses[stem] == 1 else as_unicode(path.name)
        while taken[name.casefold()]:
            taken[name.casefold()] += 1
            name = f"{name} ({taken[name.casefold()]})"
        taken[name.casefold()], named[name] = 1, path
    return named


def _mark_copies(operations: Sequence[Operation]) -> None:
    """Of several with the same content, one counts. A copy's name often holds the original's, so that comes first."""

    def precedence(operation: Operation) -> tuple[int, int]:
        return -len(set(operation.part_ids)), sum(other.name in operation.name for other in operations)

    counted: list[Operation] = []
    for operation in sorted(operations, key=precedence):
        parts = set(operation.part_ids)
        sharing = [other for other in counted if not parts.isdisjoint(other.part_ids)]
        operation.copy_of = next((other for other in sharing if parts.issubset(other.part_ids)), None)
        if not operation.copy_of:
            counted.append(operation)
            for other in sharing:
                operation.overlaps.append(other)
                other.overlaps.append(operation)


def _mark_siblings(operations: Sequence[Operation]) -> None:
    """Note those that were not joined, though their names say that they belong together."""
    wholes = {each: _whole_of(each.path.name) for each in operations}
    for one, other in permutations([each for each, whole in wholes.items() if whole], 2):
        if wholes[one] == wholes[other]:
            one.siblings.append(other)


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
            "this folder itself, with --cohort"
        )


def _skips_a_number(recording: SourceFile) -> bool:
    """Tell whether the parts' names suggest that one between them is missing."""
    stems = [counted_stem(part.name) for part in recording.parts]
    counter = _counter(stems) if len(stems) > 1 else ()
    return bool(counter) and counter[-1] - counter[0] >= len(counter)


def _split(stem: str) -> tuple[tuple[str, ...], list[int]]:
    """Give a name's numbers, and the words before each and after the last. A lone letter at its end counts too."""
    plain = re.sub(r"[\W_]+", " ", stem.casefold()).strip()
    plain = re.sub(r"(?<=[\d ])[a-z]$", lambda letter: f" {ord(letter[0]) - ord('a') + 1}", plain)
    pieces = re.split(r"(\d+)", plain)
    return tuple(piece.strip() for piece in pieces[::2]), list(map(int, pieces[1::2]))


def _is_named_alike(stems: Sequence[str]) -> bool:
    """Tell whether the names differ only in numbers. The first may lack its own, as in `case`, `case (2)`."""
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
