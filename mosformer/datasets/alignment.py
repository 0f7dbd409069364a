"""From a dataset's label files and stores to the folder of tables that training and scoring read."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mosformer.config.dataset import Dataset
from mosformer.config.section import fingerprint
from mosformer.config.splits import SPLITS, Split, UsedSplits
from mosformer.datasets.corrections import reviewed_labels
from mosformer.datasets.features import FeatureLayout, find_mismatches
from mosformer.datasets.labels.reading import describe_origin, read_labels
from mosformer.datasets.source_files import SourceFile, files_digest
from mosformer.datasets.sources import Source
from mosformer.datasets.splits import label_names, read_splits, require_no_copies
from mosformer.errors import InputError
from mosformer.formats.origins import Origin, write_origin
from mosformer.formats.phases import QUIET_MISMATCH_SECONDS, UNLABELLED, Phases, ended_at, lengths_fit
from mosformer.formats.stores import Store, open_frames, store_path
from mosformer.formats.tables import (
    DATA_HASHES,
    LABEL_TABLE,
    Timeline,
    hashes_path,
    phases_by_video,
    read_table,
    split_path,
    timelines_path,
    write_label_table,
    write_timelines,
)
from mosformer.own_code import own_code_digests
from mosformer.versions import LABELS_VERSION

log = logging.getLogger(__name__)


class ReadLabels(NamedTuple):
    """These are a fold's labels as its files give them, before they are cut to the videos."""

    phases: dict[str, Phases]
    splits: UsedSplits
    files: dict[str, str]  # where each video's come from, for messages

    def write(self, path: Path, names: Sequence[str]) -> None:
        write_label_table(path, self.phases, names, splits=self.splits.model_dump(), origins=self.files)

    @classmethod
    def read(cls, path: Path) -> "ReadLabels":
        table, details = read_table(path, LABEL_TABLE)
        return cls(phases_by_video(table), UsedSplits(**details["splits"]), details["origins"])

    def up_to(self, video: str, seconds: int) -> Phases:
        return ended_at(self.phases[video], seconds)[:seconds]

    def digest(self, video: str) -> str:
        return hashlib.sha256(self.phases[video].tobytes()).hexdigest()

    def equals(self, other: "ReadLabels") -> bool:
        return self.splits == other.splits and all(self.digest(video) == other.digest(video) for video in self.phases)


def gather_labels(dataset: Dataset, source: Source) -> ReadLabels:
    """Read all label and split files. It needs no video, so faults show before extraction."""
    splits = read_splits(dataset, source)
    own = [video for video in splits.videos if video not in dataset.reviewed]
    files = dict(zip(own, source.find(map(dataset.label_name, own)), strict=True))
    origins = {video: describe_origin(file, video, dataset) for video, file in files.items()}
    origins |= {video: reviewed.correction for video, reviewed in dataset.reviewed.items()}
    return ReadLabels(read_labels(files, dataset) | reviewed_labels(dataset), splits, origins)


def label_files_origin(dataset: Dataset, source: Source, names: Iterable[str] = ()) -> Origin:
    """Describe the files that `gather_labels` reads, or just those with these `names`, as far as they are at hand."""
    files = [file for name in names or label_names(dataset, source) for file in source.matches(name)]
    files = [file for file in files if file.path.exists()]
    if not files:
        return {}
    if not names:
        files += [SourceFile(Path(reviewed.correction)) for reviewed in dataset.reviewed.values()]
    reader = {"reader": own_code_digests([dataset.labels.reader])} if dataset.labels.reader else {}
    return {"files": files_digest(files), "version": LABELS_VERSION, **reader}


def alignment_origin(labels: ReadLabels, store_digests: Mapping[str, str]) -> Origin:
    """Describe what each hash follows from, so that a change is noticed even after some stores were deleted."""
    origin: Origin = {}
    for split in SPLITS:
        videos = labels.splits.of(split)
        origin[f"{split} labels"] = fingerprint([(video, labels.digest(video)) for video in videos])
        origin |= {f"{split} frames/{video}": store_digests[video] for video in videos if video in store_digests}
    return origin


def align_labels(dataset: Dataset, labels: ReadLabels, stores_folder: Path, folder: Path) -> None:
    """Cut the labels to the videos. Each split gets its own table, so that a job is given only those it needs."""
    stores = {video: open_frames(store_path(stores_folder, video)) for video in labels.splits.videos}
    require_no_copies(labels.splits, {video: {"store": store.sha256} for video, store in stores.items()}, folder.name)
    if dataset.features_file:
        layouts = {video: FeatureLayout.of_store(store) for video, store in stores.items()}
        if misfits := find_mismatches(layouts, labels.phases, dataset):
            others = f". `mosformer check` names {len(misfits) - 1} more" if len(misfits) > 1 else ""
            raise InputError(misfits[0] + others)
    timelines = [
        Timeline(video, split, *overlap(labels.phases[video], len(stores[video]), dataset, labels.files[video]))
        for split in SPLITS
        for video in labels.splits.of(split)
    ]
    hashes: dict[str, str] = {}
    for split in SPLITS:
        aligned = {each.video: labels.up_to(each.video, each.stop) for each in timelines if each.split == split}
        write_label_table(split_path(folder, split), aligned, dataset.phases)
        hashes |= split_hashes(split, labels, stores)
    write_timelines(timelines_path(folder), timelines)
    DATA_HASHES.write_json(hashes_path(folder), **hashes)
    write_origin(hashes_path(folder), alignment_origin(labels, {video: stores[video].sha256 for video in stores}))


def split_hashes(split: Split, labels: ReadLabels, stores: Mapping[str, Store]) -> dict[str, str]:
    """Return the hashes of a split's aligned labels and of its stores, as a run records them."""
    of_labels, of_frames = hashlib.sha256(), hashlib.sha256()
    for video in labels.splits.of(split):
        aligned = _up_to_last_label(labels.up_to(video, len(stores[video])))
        of_labels.update(f"{video} {len(aligned)} ".encode() + aligned.tobytes())
        of_frames.update(stores[video].sha256.encode())
    return {f"{split} labels": of_labels.hexdigest(), f"{split} frames": of_frames.hexdigest()}


def _up_to_last_label(phases: Phases) -> Phases:
    return phases[: np.flatnonzero(phases != UNLABELLED).max(initial=-1) + 1]


def overlap(phases: Phases, video_seconds: int, dataset: Dataset, origin: object) -> tuple[int, int]:
    """Return the first labelled second, and the second after the last labelled one that has a frame."""
    phases = ended_at(phases, video_seconds)
    lengths = f"{origin}: the labels end at {len(phases)} s, but the video at {video_seconds} s"
    if not lengths_fit(len(phases), video_seconds, dataset.length_tolerance):
        raise InputError(
            f"{lengths}. That is over {dataset.length_tolerance * 100:g}% apart (`length_tolerance`): "
            "one of them is cut short, or they do not belong together"
        )
    labelled = np.flatnonzero(phases[:video_seconds] != UNLABELLED)
    if not len(labelled):
        raise InputError(f"{lengths}, and no labelled second has a frame")
    if abs(len(phases) - video_seconds) > QUIET_MISMATCH_SECONDS:
        log.warning("%s; using the overlap", lengths)
    return int(labelled[0]), int(labelled[-1]) + 1
