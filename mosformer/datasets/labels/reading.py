"""The steps are put together here: a dataset's label files become one phase id a second."""

import gc
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from glob import escape
from pathlib import Path
from typing import NamedTuple

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.columns import Table, find_header
from mosformer.datasets.labels.layouts import may_hold_labels, read_by_order, read_untimed, run_reader
from mosformer.datasets.labels.names import match_names
from mosformer.datasets.labels.phase_ids import READER_ADVICE, find_first_phase, phase_numbers, to_phase_ids
from mosformer.datasets.labels.predictions import read_scores
from mosformer.datasets.labels.segments import FrameRows
from mosformer.datasets.labels.table import Grid, read_grids
from mosformer.datasets.labels.videos import (
    LabelFile,
    annotation_of,
    match_videos,
    read_videos,
    unmatched_names,
    warn_of_unused,
)
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, noting
from mosformer.formats.phases import Phases, ended_at, is_open_ended

log = logging.getLogger(__name__)


class Labelled(NamedTuple):
    """These are one video's phases, with their file and the way in which its rows were counted."""

    file: SourceFile
    phases: Phases
    frames: FrameRows | None
    assumed_fps: float | None


def read_labels(
    files: Mapping[str, SourceFile], dataset: Dataset, faults: list[str] | None = None
) -> dict[str, Phases]:
    """Read each video's phases from second 0 to its last labelled one. The files share one numbering of phases.

    Change points may leave the end open, for `ended_at` to settle.
    With `faults`, a bad file is noted there and left out, instead of being raised.
    """
    return {video: labelled.phases for video, labelled in read_labelled(files, dataset, faults).items()}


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
    matches = match_videos(parsed.values(), files, dataset)
    labels = {}
    with noting(faults):
        first_phase = find_first_phase(parsed.values(), dataset)
        for video, file in files.items():
            with noting(faults):
                if file in parsed:
                    annotation = annotation_of(video, parsed[file], matches[file], dataset)
                    phases = to_phase_ids(annotation, parsed[file], dataset, first_phase)
                    labels[video] = Labelled(file, phases, annotation.frames, annotation.assumed_fps)
    for file, content in parsed.items():
        if len(content.videos) > 1:
            warn_of_unused(content, unmatched_names(content, matches[file]))
    return labels


def read_one_label_file(path: Path, dataset: Dataset, video: str = "") -> Phases:
    """Read one file's phases. Where the numbering must be worked out, the label files beside it help."""
    is_own = "{video}" in dataset.labels.file
    named = video or _video_of(path, dataset)
    file = parse_label_file(SourceFile(path), dataset, video=named if is_own else "")
    files = [file]
    pattern = escape(Path(dataset.labels.file).name).replace("{video}", "*")
    if dataset.labels.first_phase not in ("0", "1") and phase_numbers(files, dataset) and path.match(pattern):
        for neighbour in sorted(set(path.parent.glob(pattern)) - {path}):
            with noting([]):  # its faults are not this file's
                files.append(parse_label_file(SourceFile(neighbour), dataset, video=_video_of(neighbour, dataset)))
    matches = match_videos([file], [named], dataset)[file.origin]
    annotation = annotation_of(named if named in matches else video, file, matches, dataset)
    if len(file.videos) > 1:
        others = unmatched_names(file, matches, match_names(file.videos, dataset.videos, dataset))
        # Where the settings do not list the videos, a name is suspect only if it has this video's number.
        warn_of_unused(file, [name for name in others if dataset.videos or _digits(name) == _digits(named)])
    phases = to_phase_ids(annotation, file, dataset, find_first_phase(files, dataset))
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
    """Read a file into the spans of each of its videos. `video` is the one that the file is named after, if any."""
    layout = dataset.labels
    sheet, key = (None, None) if predicted else (layout.sheet, layout.key)
    if key and (layout.reader or not file.name.lower().endswith(".json")):
        kind = "is read by `labels.reader`" if layout.reader else "is not JSON"
        raise InputError(f"{file}: {kind}, so it has no list under {key!r} (`labels.key`)")
    if layout.reader and not predicted:
        as_returned = layout.model_copy(update={"unit": layout.unit or "seconds", "thousands": False})
        table = run_reader(layout.reader, file)
        return read_videos(table, dataset.model_copy(update={"labels": as_returned}), predicted, video)
    # Text may be split in several ways. The first that works is taken, and else the likeliest one's fault is named.
    faults: list[str] = []
    is_known_layout = False
    with noting(faults):
        for grid in read_grids(file, sheet, partial(may_hold_labels, dataset=dataset), key, predicted):
            has_header = False
            with noting(faults):
                table = _find_table(grid, dataset, predicted)
                has_header, is_known_layout = bool(table.headings), is_known_layout or not faults
                return read_videos(table, dataset, predicted, video)
            if has_header:  # then the cells were parted rightly, and another way could only misread them
                break
    needs_no_reader = is_known_layout or predicted or key or not file.path.is_file()
    raise InputError(faults[0] if needs_no_reader else f"{faults[0]}. {READER_ADVICE}")


def _find_table(grid: Grid, dataset: Dataset, predicted: PredictionFormat | None) -> Table:
    """Try each layout in turn. Columns are known by their order only where nothing else fits."""
    return (
        (predicted and read_scores(grid, dataset, predicted))
        or find_header(grid, dataset, predicted)
        or read_untimed(grid, dataset)
        or read_by_order(grid, dataset, predicted)
    )


def headings_read(file: SourceFile, dataset: Dataset) -> list[str]:
    """Return the headings of the columns that labels and their times are read from, or none if that fails."""
    layout = dataset.labels
    with noting([]):  # reading the labels names its faults
        for grid in read_grids(file, layout.sheet, partial(may_hold_labels, dataset=dataset), layout.key):
            if table := find_header(grid, dataset, None):
                return [column.heading for column in table.columns.values() if column.heading]
    return []
