"""A dataset's steps: a second track of labels, in a table of its own with just the videos that a training sees."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mosformer.config.dataset import Dataset
from mosformer.config.section import Section, fingerprint
from mosformer.config.splits import Split, UsedSplits
from mosformer.datasets.alignment import ReadLabels, label_files_origin
from mosformer.datasets.labels.reading import describe_origin, read_labels
from mosformer.datasets.sources import Source
from mosformer.errors import InputError, list_some
from mosformer.formats.origins import Origin
from mosformer.formats.phases import UNLABELLED, Phases, find_segments, is_open_ended, lengths_fit

log = logging.getLogger(__name__)

_MOST_STEPS_A_PHASE = 3  # in a synthetic operation


class StepTrack(Section):
    """The steps that one fold's trainings read."""

    name: str  # the dataset's
    dataset: Dataset  # with the steps in the place of the phases
    phase_count: int
    validation_split: Split

    def videos(self, splits: UsedSplits) -> list[str]:
        return [*splits.train, *splits.of(self.validation_split)]


def gather_steps(track: StepTrack, labels: ReadLabels, source: Source) -> ReadLabels:
    """`labels` are the fold's phases."""
    faults: list[str] = []
    videos = track.videos(labels.splits)
    steps, origins = _read(track.dataset, videos, source, faults)
    if track.dataset.synthetic:
        # Its folder is not named after the steps, and may have been made without them.
        counts = track.phase_count, len(track.dataset.phases)
        steps = {video: divide_into_steps(labels.phases[video], *counts) for video in videos} | steps
    elif faults := faults + _find_overruns(steps, origins, labels, track.dataset):
        raise InputError(_describe_faults(faults, track.name))
    if short := [video for video in videos if _ends_early(steps[video], labels.phases[video])]:
        log.warning("%s: the steps of %s end before half of their phases have passed", track.name, list_some(short))
    return ReadLabels(steps, labels.splits, origins)


def steps_origin(track: StepTrack, splits: UsedSplits, source: Source) -> Origin:
    """What `gather_steps` reads, as far as it is at hand."""
    videos = track.videos(splits)
    files = label_files_origin(track.dataset, source, map(track.dataset.label_name, videos))
    return {"videos": fingerprint(splits.train, splits.of(track.validation_split)), **files}


def step_hashes(steps: ReadLabels) -> dict[str, str]:
    """Of the splits that `steps` holds, as a run records them."""
    return {
        f"{split} steps": fingerprint([(video, steps.digest(video)) for video in videos])
        for split, videos in steps.splits
        if set(videos) & steps.phases.keys()
    }


def read_step_hashes(table: Path) -> dict[str, str]:
    return step_hashes(ReadLabels.read(table))


def _read(
    dataset: Dataset, videos: Sequence[str], source: Source, faults: list[str]
) -> tuple[dict[str, Phases], dict[str, str]]:
    """Each video's steps, and where they come from."""
    try:
        files = dict(zip(videos, source.find(map(dataset.label_name, videos)), strict=True))
    except InputError as error:
        faults.append(str(error))
        return {}, {}
    origins = {video: describe_origin(file, video, dataset) for video, file in files.items()}
    return read_labels(files, dataset, faults), origins


def _find_overruns(
    steps: dict[str, Phases], origins: dict[str, str], labels: ReadLabels, dataset: Dataset
) -> list[str]:
    """Steps may cover less than the phases do. Far more means a wrong unit, or another video."""
    return [
        f"{origins[video]}: the steps end at {len(own)} s, but the phases at {len(phases)} s"
        for video, own in steps.items()
        if not is_open_ended(phases := labels.phases[video])
        if len(own) > len(phases) and not lengths_fit(len(own), len(phases), dataset.length_tolerance)
    ]


def _ends_early(steps: Phases, phases: Phases) -> bool:
    return not is_open_ended(steps) and 2 * len(steps) < len(phases)


def _describe_faults(faults: Sequence[str], dataset: str) -> str:
    first = faults[0] if faults[0].endswith((".", "?")) else f"{faults[0]}."
    others = f" {len(faults) - 1} more of them are at fault." if len(faults) > 1 else ""
    return (
        f"the steps of {dataset}: {first}{others} Their settings are under `datasets.{dataset}.steps.labels`. "
        f"To train on phases alone, set `steps: null` under `datasets.{dataset}`"
    )


def divide_into_steps(course: Phases, phase_count: int, step_count: int) -> Phases:
    """Make up a synthetic operation's steps. Each phase goes through steps of its own, of equal length."""
    per_phase = min(max(step_count // phase_count, 1), _MOST_STEPS_A_PHASE)
    steps = np.full(len(course), UNLABELLED)
    for start, stop, phase in find_segments(course):
        steps[start:stop] = (phase * per_phase + np.arange(stop - start) * per_phase // (stop - start)) % step_count
    return steps
