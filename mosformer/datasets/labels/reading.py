"""The steps put together: a dataset's label files become one phase id a second."""

import gc
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from glob import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.columns import find_header
from mosformer.datasets.labels.layouts import find_table, may_hold_labels, run_reader
from mosformer.datasets.labels.names import is_passed_over, match_names, plain, whole_number
from mosformer.datasets.labels.segments import FrameRows, LabelFile, Span, Track, read_tracks
from mosformer.datasets.labels.table import read_grids
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some, noting, suggest
from mosformer.formats.phases import GOES_ON, UNLABELLED, Phases, ended_at, is_open_ended

log = logging.getLogger(__name__)

Matches = Mapping[str, list[str]]  # the names that a file has for each video

_READER_ADVICE = "For a format that is not built in, name a function that reads it in `labels.reader`"

_ALIAS_ADVICE = "Correct one of them, or say which column counts in `labels.columns.phase`"
_OUR_HEADINGS = {"phase", "phase_name", "confidence"}  # what `predict` writes, with phases numbered from 0


class Labelled(NamedTuple):
    """One video's phases, with their file and how its rows were counted."""

    file: SourceFile
    phases: Phases
    frames: FrameRows | None
    assumed_fps: float | None


def read_labels(
    files: Mapping[str, SourceFile],
    dataset: Dataset,
    faults: list[str] | None = None,
    predicted: PredictionFormat | None = None,
) -> dict[str, Phases]:
    """Read each video's phases from second 0 to its last labelled one. The files share one numbering of phases.

    Change points may leave the end open, for `ended_at` to settle.
    With `faults`, a bad file is noted there and left out, instead of being raised.
    """
    return {video: labelled.phases for video, labelled in read_labelled(files, dataset, faults, predicted).items()}


def read_labelled(
    files: Mapping[str, SourceFile],
    dataset: Dataset,
    faults: list[str] | None = None,
    predicted: PredictionFormat | None = None,
) -> dict[str, Labelled]:
    """Do as `read_labels` does, and keep where the phases came from and how their rows were counted."""
    uses = Counter(files.values())
    parsed: dict[SourceFile, LabelFile] = {}
    for file, video in {file: video for video, file in files.items()}.items():
        with noting(faults):
            is_own = uses[file] == 1 and "{video}" in dataset.labels.file
            parsed[file] = parse_label_file(file, dataset, predicted, video if is_own else "")
    matches = _match(parsed.values(), files, dataset)
    labels = {}
    with noting(faults):
        first_phase = _find_first_phase(parsed.values(), dataset)
        for video, file in files.items():
            with noting(faults):
                if file in parsed:
                    track = _track_of(video, parsed[file], matches[file], dataset)
                    phases = _to_phases(track, parsed[file], dataset, first_phase)
                    labels[video] = Labelled(file, phases, track.frames, track.assumed_fps)
    for file, sheet in parsed.items():
        if len(sheet.videos) > 1:
            _warn_of_unused(sheet, _unmatched(sheet, matches[file]))
    return labels


def read_one_label_file(path: Path, dataset: Dataset, video: str = "") -> Phases:
    """Read one file's phases. Where the numbering must be worked out, the label files beside it help."""
    is_own = "{video}" in dataset.labels.file
    named = video or _video_of(path, dataset)
    file = parse_label_file(SourceFile(path), dataset, video=named if is_own else "")
    files = [file]
    pattern = escape(Path(dataset.labels.file).name).replace("{video}", "*")
    if dataset.labels.first_phase not in ("0", "1") and _phase_numbers(files, dataset) and path.match(pattern):
        for neighbour in sorted(set(path.parent.glob(pattern)) - {path}):
            with noting([]):  # its faults are not this file's
                files.append(parse_label_file(SourceFile(neighbour), dataset, video=_video_of(neighbour, dataset)))
    matches = _match([file], [named], dataset)[file.origin]
    track = _track_of(named if named in matches else video, file, matches, dataset)
    if len(file.videos) > 1:
        others = _unmatched(file, matches, match_names(file.videos, dataset.videos, dataset))
        # Where the settings do not list the videos, a name is suspect only if it has this video's number.
        _warn_of_unused(file, [name for name in others if dataset.videos or _digits(name) == _digits(named)])
    phases = _to_phases(track, file, dataset, _find_first_phase(files, dataset))
    if is_open_ended(phases):
        log.warning("%s: its last phase goes on from second %d until the video ends", path, len(phases) - 2)
    return ended_at(phases, 0)


def describe_origin(file: SourceFile, video: str, dataset: Dataset) -> str:
    """Say where a video's labels stand, for messages."""
    return str(file) if "{video}" in dataset.labels.file else f"{file}, {video}"


def _video_of(path: Path, dataset: Dataset) -> str:
    prefix, found, suffix = Path(dataset.labels.file).stem.partition("{video}")
    return path.stem.removeprefix(prefix).removesuffix(suffix) if found else ""


def _digits(name: str) -> list[str]:
    return [digits.lstrip("0") for digits in re.findall(r"\d+", Path(name).stem)]


def _match(files: Collection[LabelFile], videos: Collection[str], dataset: Dataset) -> dict[SourceFile, Matches]:
    """Match each file's names with all the dataset's videos, so that no other's rows are taken for one of `videos`."""
    everyone = dataset.videos if set(videos) <= set(dataset.videos) else videos
    return {file.origin: match_names(file.videos, everyone, dataset) if len(file.videos) > 1 else {} for file in files}


def _unmatched(file: LabelFile, *matches: Matches) -> list[str]:
    return sorted(file.videos.keys() - {name for each in matches for names in each.values() for name in names})


def _warn_of_unused(file: LabelFile, names: list[str]) -> None:
    if names:
        log.warning("%s: its rows for %s are not used; is a name misspelt?", file.origin, list_some(names))


def _track_of(video: str, file: LabelFile, matches: Matches, dataset: Dataset) -> Track:
    if not file.videos:
        return Track([])
    if len(file.videos) == 1:
        [(name, track)] = file.videos.items()
        if name and video and name != video:
            matches = match_names([name], dataset.videos if video in dataset.videos else [video], dataset)
        if name == video or not video or "{video}" in dataset.labels.file:
            if matches and video not in matches:
                raise InputError(
                    f"{file.origin}: is named after {video}, but its rows name {name}; correct one of them"
                )
            return track
    if "" in file.videos:
        raise InputError(f"{file.origin}: has rows that name no video; add a column `video`, or see `labels.file`")
    if not video:
        raise InputError(f"{file.origin}: is for {list_some(list(file.videos))}; choose one with --video")
    names = matches.get(video, [])
    if len(names) > 1:
        raise InputError(f"{file.origin}: {list_some(names)} could each be {video!r}; spell its name as the video's")
    for part in [] if names else match_names(file.observations, [video], dataset).get(video, []):
        raise InputError(
            f"{file.origin}: {part} is one of several files of the observation {file.observations[part]!r}, whose "
            "times run on from file to file. Make that observation one video, and list its files in `parts`"
        )
    if not names:
        raise InputError(f"{file.origin}: has no rows for {video!r}; {suggest(video, file.videos)}")
    return file.videos[names[0]]


def _to_phases(track: Track, file: LabelFile, dataset: Dataset, first_phase: int) -> Phases:
    first_spans = {span.phase: span for span in reversed(track.spans)}
    ids = {
        spelling: _phase_id(first_spans[spelling], dataset.phases, first_phase)
        for spelling in dict.fromkeys(span.phase for span in track.spans)
        if not is_passed_over(spelling, dataset)
    }
    spans = [span for span in track.spans if span.phase in ids]
    _check_aliases(spans, file, dataset, first_phase)
    phases = np.full(max((span.stop for span in spans if span.stop > span.start), default=0), UNLABELLED)
    if not len(phases):
        raise InputError(f"{file.origin}: labels no second")
    for span in sorted(spans, key=lambda span: span.start):
        covered, phase = phases[span.start : span.stop], ids[span.phase]
        clashes = np.flatnonzero((covered != UNLABELLED) & (covered != phase))
        if len(clashes) and dataset.labels.overlaps == "refuse":
            raise InputError(
                f"{span.place}: second {span.start + clashes[0]} is given two phases, "
                f"{dataset.phases[covered[clashes[0]]]} and {dataset.phases[phase]}. "
                "Correct it, or set `labels.overlaps: later_wins`"
            )
        covered[:] = phase
    return np.append(phases, GOES_ON) if track.open_ended and track.spans[-1].phase in ids else phases


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Pause the search for cycles, which takes half the time for the hundred thousand lists of a file of frames."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_collection()
def parse_label_file(
    file: SourceFile, dataset: Dataset, predicted: PredictionFormat | None = None, video: str = ""
) -> LabelFile:
    """Read a file into a track for each of its videos. `video` is the one that the file is named after, if any."""
    layout = dataset.labels
    sheet, key = (None, None) if predicted else (layout.sheet, layout.key)
    if key and (layout.reader or not file.name.lower().endswith(".json")):
        kind = "is read by `labels.reader`" if layout.reader else "is not JSON"
        raise InputError(f"{file}: {kind}, so it has no list under {key!r} (`labels.key`)")
    if layout.reader and not predicted:
        as_returned = layout.model_copy(update={"unit": layout.unit or "seconds", "thousands": False})
        table = run_reader(layout.reader, file)
        return read_tracks(table, dataset.model_copy(update={"labels": as_returned}), predicted, video)
    faults: list[str] = []
    is_known_layout = False
    with noting(faults):
        for grid in read_grids(file, sheet, partial(may_hold_labels, dataset=dataset), key, predicted):
            has_header = False
            with noting(faults):
                table = find_table(grid, dataset, predicted)
                has_header, is_known_layout = bool(table.headings), is_known_layout or not faults
                return read_tracks(table, dataset, predicted, video)
            if has_header:  # then the cells were parted rightly, and another way could only misread them
                break
    needs_no_reader = is_known_layout or predicted or key or not file.path.is_file()
    raise InputError(faults[0] if needs_no_reader else f"{faults[0]}. {_READER_ADVICE}")


def headings_read(file: SourceFile, dataset: Dataset) -> list[str]:
    """Return the headings of the columns that labels and their times are read from, or none if that fails."""
    layout = dataset.labels
    with noting([]):  # reading the labels names its faults
        for grid in read_grids(file, layout.sheet, partial(may_hold_labels, dataset=dataset), layout.key):
            if table := find_header(grid, dataset, None):
                return [column.heading for column in table.columns.values() if column.heading]
    return []


def _phase_numbers(files: Iterable[LabelFile], dataset: Dataset) -> dict[int, SourceFile]:
    """Collect the numbers that stand for phases, and a file that has each."""
    spellings = {span.phase: file.origin for file in files for track in file.videos.values() for span in track.spans}
    return {
        number: origin
        for spelling, origin in spellings.items()
        if (number := whole_number(spelling)) is not None
        if spelling not in dataset.phases and not is_passed_over(spelling, dataset)
    }


def _find_first_phase(files: Iterable[LabelFile], dataset: Dataset) -> int:
    """Work out the number of the first phase. A video may lack either end, so all the files decide together."""
    if dataset.labels.first_phase in ("0", "1"):
        return int(dataset.labels.first_phase)
    last, seen_in = len(dataset.phases), _phase_numbers(files, dataset)
    if 0 in seen_in and last in seen_in:
        raise InputError(
            f"{seen_in[0]} has phase 0 and {seen_in[last]} has phase {last}, "
            f"but phases are numbered either 0-{last - 1} or 1-{last}"
        )
    if seen_in and 0 not in seen_in and last not in seen_in:
        doubt = f"{next(iter(seen_in.values()))}: neither phase 0 nor {last} occurs, so phases"
        if dataset.labels.first_phase == "auto":
            raise InputError(f"{doubt} could count from 0 or from 1; set `labels.first_phase`")
        log.warning("%s were taken to count from 1. If they count from 0, set `labels.first_phase: 0`", doubt)
    return 0 if 0 in seen_in else 1


def _phase_id(span: Span, names: Sequence[str], first_phase: int) -> int:
    if not span.phase:
        raise InputError(
            f"{span.place}: has no phase. If the phase above goes on, write it in this row too. "
            'If the row is unlabelled, set `labels.not_phases: [""]`'
        )
    if span.phase not in names and (number := whole_number(span.phase)) is not None:
        if 0 <= number - first_phase < len(names):
            return number - first_phase
        last = first_phase + len(names) - 1
        advice = f". If it means unlabelled, set `labels.not_phases: [{number}]`" if number < 0 else ""
        raise InputError(f"{span.place}: unknown phase {number}; phases are numbered {first_phase}-{last}{advice}")
    if (named := _id_of_name(span.phase, names)) is not None:
        return named
    if span.phase.startswith(("{", "[", "<")):
        raise InputError(
            f"{span.place}: {span.phase[:60]!r} is not a phase, but has parts of its own. {_READER_ADVICE}"
        )
    raise InputError(f"{span.place}: unknown phase {span.phase[:60]!r}; {suggest(span.phase[:60], names)}")


def _id_of_name(spelling: str, names: Sequence[str]) -> int | None:
    if spelling in names:
        return names.index(spelling)
    alike = [index for index, name in enumerate(names) if plain(name) == plain(spelling)]
    return alike[0] if len(alike) == 1 else None


def _check_aliases(spans: Sequence[Span], file: LabelFile, dataset: Dataset, first_phase: int) -> None:
    """Check that a phase's name agrees with the number beside it. Someone may have corrected only one of them."""
    is_ours = set(file.headings) >= _OUR_HEADINGS
    is_chosen = file.phase_heading in dataset.labels.columns.get("phase", [])
    pairs: dict[tuple[int, int], Span] = {}
    for span in (span for span in spans if span.alias):
        phase, alias = (_id_of_name(spelling, dataset.phases) for spelling in (span.phase, span.alias))
        named, number = (alias, whole_number(span.phase)) if phase is None else (phase, whole_number(span.alias))
        if named is not None and number is not None:
            pairs.setdefault((named, number), span)
        elif phase != alias and (is_ours or None not in (phase, alias)) and not is_chosen:
            raise InputError(f"{span.place}: {span.phase[:60]!r} stands beside {span.alias[:60]!r}. {_ALIAS_ADVICE}")
    offsets = [number - phase for phase, number in pairs]
    if any(span.phase not in dataset.phases and whole_number(span.phase) is not None for span in pairs.values()):
        expected = first_phase
    else:
        expected = 0 if is_ours else max((0, 1), key=offsets.count)
    conflicts = [(phase, number, span) for (phase, number), span in pairs.items() if number - phase != expected]
    if not conflicts:
        return
    phase, number, span = conflicts[0]
    name = dataset.phases[phase]
    conflict = f"{span.place}: {name} stands beside the number {number}, but is phase {phase + expected}"
    # A file may well number the phases in an order of its own, but then each name has one number throughout.
    is_consistent = len(pairs) == len({phase for phase, _ in pairs}) == len({number for _, number in pairs})
    if is_chosen or (is_consistent and not is_ours):
        log.warning("%s; going by the column %r", conflict, file.phase_heading)
    else:
        raise InputError(f"{conflict}. {_ALIAS_ADVICE}")
