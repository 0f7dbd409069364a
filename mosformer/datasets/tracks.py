"""A dataset's further tracks of labels, such as steps and tools, for the methods that learn them beside the phases.

Those that a training reads stand in one table, which has only the videos that this training sees.
"""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mosformer.config.dataset import STEPS, Dataset, FeatureFormat, Track
from mosformer.config.section import Section, fingerprint
from mosformer.config.splits import Split, UsedSplits
from mosformer.datasets.alignment import ReadLabels, label_files_origin
from mosformer.datasets.feature_tables import read_timed_rows
from mosformer.datasets.labels.reading import describe_origin, read_labels
from mosformer.datasets.labels.times import SLACK
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.sources import Source
from mosformer.errors import InputError, list_some, noting
from mosformer.formats.origins import Origin
from mosformer.formats.phases import UNLABELLED, Phases, find_segments, is_open_ended, lengths_fit
from mosformer.formats.tables import by_track, track_series

log = logging.getLogger(__name__)

_MOST_STEPS_A_PHASE = 3  # in a synthetic operation


class WantedTracks(Section):
    """These are the tracks that a training on one fold reads."""

    name: str  # the dataset's
    dataset: Dataset  # of that fold
    tracks: dict[str, Track]
    validation_split: Split

    @property
    def key(self) -> list[object]:
        """Return what its table is named after. Tables of steps alone keep the names that they have always had."""
        datasets = [self.dataset.with_track(track) for track in self.tracks.values()]
        kinds = {name: track.multi_label for name, track in self.tracks.items() if name != STEPS}
        return [*datasets, self.validation_split, *kinds.items()]

    def videos(self, splits: UsedSplits) -> list[str]:
        return [*splits.train, *splits.of(self.validation_split)]

    def file_names(self, videos: Sequence[str]) -> list[str]:
        return [self.dataset.with_track(track).label_name(video) for track in self.tracks.values() for video in videos]

    def origin(self, splits: UsedSplits, source: Source) -> Origin:
        """Describe what `gather` reads, as far as it is at hand."""
        origin: Origin = {"videos": fingerprint(splits.train, splits.of(self.validation_split))}
        for name, track in self.tracks.items():
            dataset, prefix = self.dataset.with_track(track), "" if name == STEPS else f"{name} "
            files = label_files_origin(dataset, source, map(dataset.label_name, self.videos(splits)))
            origin |= {prefix + key: digest for key, digest in files.items()}
        return origin

    def gather(self, labels: ReadLabels, source: Source) -> ReadLabels:
        """Read the tracks of the videos whose phases are `labels`."""
        tracks = {name: self._gather_one(name, labels, source) for name in self.tracks}
        return ReadLabels(track_series(tracks), labels.splits, files={})

    def _gather_one(self, name: str, labels: ReadLabels, source: Source) -> dict[str, Phases]:
        track, videos = self.tracks[name], self.videos(labels.splits)
        dataset = self.dataset.with_track(track)
        faults: list[str] = []
        found: dict[str, Phases] = {}
        files: dict[str, SourceFile] = {}
        with noting(faults):
            files = dict(zip(videos, source.find(map(dataset.label_name, videos)), strict=True))
            found = (_read_multi_labels if track.multi_label else read_labels)(files, dataset, faults)
        if dataset.synthetic:  # Its folder is not named after its tracks, and may have been made without them.
            return {video: self._made_up(track, labels.phases[video]) for video in videos} | found
        for video, own in found.items():
            # A track may cover less than the phases do. Far more means a wrong unit, or another video.
            phases = labels.phases[video]
            is_longer = len(own) > len(phases) and not is_open_ended(phases)
            if is_longer and not lengths_fit(len(own), len(phases), dataset.length_tolerance):
                origin = describe_origin(files[video], video, dataset)
                faults.append(f"{origin}: the {name} end at {len(own)} s, but the phases at {len(phases)} s")
        if faults:
            raise InputError(_describe_faults(faults, name, self.name))
        if short := [video for video in videos if _ends_early(found[video], labels.phases[video])]:
            log.warning(
                "%s: the %s of %s end before half of their phases have passed", self.name, name, list_some(short)
            )
        return found

    def _made_up(self, track: Track, phases: Phases) -> Phases:
        steps = divide_into_steps(phases, len(self.dataset.phases), len(track.names))
        return (steps[:, None] == np.arange(len(track.names))).astype(np.int64) if track.multi_label else steps


def track_hashes(table: ReadLabels) -> dict[str, str]:
    """Return a hash of each track in each split that the table holds, as a run records them."""
    hashes = {}
    for name, labels in by_track(table.phases).items():
        own = table._replace(phases=labels)
        for split, videos in table.splits:
            if labels.keys() & set(videos):
                hashes[f"{split} {name}"] = fingerprint([(video, own.digest(video)) for video in videos])
    return hashes


def read_track_hashes(table: Path) -> dict[str, str]:
    return track_hashes(ReadLabels.read(table))


def divide_into_steps(phases: Phases, phase_count: int, step_count: int) -> Phases:
    """Make up a synthetic operation's steps. Each phase goes through steps of its own, of equal length."""
    per_phase = min(max(step_count // phase_count, 1), _MOST_STEPS_A_PHASE)
    steps = np.full(len(phases), UNLABELLED)
    for start, stop, phase in find_segments(phases):
        steps[start:stop] = (phase * per_phase + np.arange(stop - start) * per_phase // (stop - start)) % step_count
    return steps


def _read_multi_labels(files: Mapping[str, SourceFile], dataset: Dataset, faults: list[str]) -> dict[str, Phases]:
    labels = {}
    for video, file in files.items():
        with noting(faults):
            labels[video] = _read_multi_label_file(video, file, dataset)
    return labels


def _read_multi_label_file(video: str, file: SourceFile, dataset: Dataset) -> Phases:
    """Read a column of 0 and 1 for each class, as seconds × classes. A second takes the first row within it."""
    fps = dataset.labels.fps.get(video) if isinstance(dataset.labels.fps, dict) else dataset.labels.fps
    layout = FeatureFormat(rate=fps, first_frame=dataset.labels.first_frame, columns=dataset.phases)
    table = read_timed_rows(file, layout, dataset=None, rate_setting="labels.fps")
    for row, column in np.argwhere((table.values != 0) & (table.values != 1))[:1]:
        value = table.values[row, column]
        raise InputError(f"{table.grid.place(row)}: {table.headings[column]!r} should be 0 or 1, not {value:g}")
    order = np.argsort(table.seconds, kind="stable")
    times, values = table.seconds[order], table.values[order]
    for row in np.flatnonzero((times[1:] == times[:-1]) & (values[1:] != values[:-1]).any(axis=1))[:1]:
        raise InputError(f"{table.grid.place(order[row + 1])}: second {times[row]:g} is given twice, differently")
    seconds, first_rows = np.unique((times + SLACK).astype(np.int64), return_index=True)
    labels = np.full((seconds[-1] + 1, len(dataset.phases)), UNLABELLED)
    labels[seconds] = values[first_rows]
    return labels


def _ends_early(labels: Phases, phases: Phases) -> bool:
    return not is_open_ended(labels) and 2 * len(labels) < len(phases)


def _describe_faults(faults: Sequence[str], track: str, dataset: str) -> str:
    first = faults[0] if faults[0].endswith((".", "?")) else f"{faults[0]}."
    others = f" {len(faults) - 1} more of them are at fault." if len(faults) > 1 else ""
    fault = f"the {track} of {dataset}: {first}{others} Their settings are under `datasets.{dataset}"
    if track == STEPS:
        return f"{fault}.steps.labels`. To train on phases alone, set `steps: null` under `datasets.{dataset}`"
    return f"{fault}.tracks.{track}`"
