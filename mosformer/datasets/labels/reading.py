"""From a dataset's label files to one phase id a second."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping
from glob import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.files import LabelFile, parse_label_file
from mosformer.datasets.labels.names import is_passed_over, match_names
from mosformer.datasets.labels.open_ends import GOES_ON, ended_at, is_open_ended
from mosformer.datasets.labels.phase_ids import check_twins, find_first_phase, phase_id, phase_numbers
from mosformer.datasets.labels.tracks import FrameRows, Track
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some, noting, suggest
from mosformer.formats.phases import UNLABELLED, Phases

log = logging.getLogger(__name__)

Matches = Mapping[str, list[str]]  # the names that a file has for each video


class Labelled(NamedTuple):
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
    """Each video's phases from second 0 to its last labelled one. The files share one numbering of phases.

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
    """As `read_labels`, with where the phases came from and how their rows were counted."""
    uses = Counter(files.values())
    parsed: dict[SourceFile, LabelFile] = {}
    for file, video in {file: video for video, file in files.items()}.items():
        with noting(faults):
            is_own = uses[file] == 1 and "{video}" in dataset.labels.file
            parsed[file] = parse_label_file(file, dataset, predicted, video if is_own else "")
    matches = _match(parsed.values(), files, dataset)
    labels = {}
    with noting(faults):
        first_phase = find_first_phase(parsed.values(), dataset)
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
    """One file's phases. Where the numbering must be worked out, the label files beside it help."""
    is_own = "{video}" in dataset.labels.file
    named = video or _video_of(path, dataset)
    file = parse_label_file(SourceFile(path), dataset, video=named if is_own else "")
    files = [file]
    pattern = escape(Path(dataset.labels.file).name).replace("{video}", "*")
    if dataset.labels.first_phase not in ("0", "1") and phase_numbers(files, dataset) and path.match(pattern):
        for neighbour in sorted(set(path.parent.glob(pattern)) - {path}):
            with noting([]):  # its faults are not this file's
                files.append(parse_label_file(SourceFile(neighbour), dataset, video=_video_of(neighbour, dataset)))
    matches = _match([file], [named], dataset)[file.origin]
    track = _track_of(named if named in matches else video, file, matches, dataset)
    if len(file.videos) > 1:
        others = _unmatched(file, matches, match_names(file.videos, dataset.videos, dataset))
        # Where the settings do not list the videos, a name is suspect only if it has this video's number.
        _warn_of_unused(file, [name for name in others if dataset.videos or _digits(name) == _digits(named)])
    phases = _to_phases(track, file, dataset, find_first_phase(files, dataset))
    if is_open_ended(phases):
        log.warning("%s: its last phase goes on from second %d until the video ends", path, len(phases) - 2)
    return ended_at(phases, 0)


def describe_origin(file: SourceFile, video: str, dataset: Dataset) -> str:
    return str(file) if "{video}" in dataset.labels.file else f"{file}, {video}"


def _video_of(path: Path, dataset: Dataset) -> str:
    prefix, found, suffix = Path(dataset.labels.file).stem.partition("{video}")
    return path.stem.removeprefix(prefix).removesuffix(suffix) if found else ""


def _digits(name: str) -> list[str]:
    return [digits.lstrip("0") for digits in re.findall(r"\d+", Path(name).stem)]


def _match(files: Collection[LabelFile], videos: Collection[str], dataset: Dataset) -> dict[SourceFile, Matches]:
    """The dataset's other videos take part, so that none of their rows is taken for one of `videos`."""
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
        spelling: phase_id(first_spans[spelling], dataset.phases, first_phase)
        for spelling in dict.fromkeys(span.phase for span in track.spans)
        if not is_passed_over(spelling, dataset)
    }
    spans = [span for span in track.spans if span.phase in ids]
    check_twins(spans, file, dataset, first_phase)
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
