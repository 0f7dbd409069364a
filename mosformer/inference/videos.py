"""Videos as a model sees them: on their timelines, second by second or in windows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mosformer.config.splits import Split
from mosformer.errors import InputError
from mosformer.formats.phases import UNLABELLED, Phases, ended_at
from mosformer.formats.stores import Features, Pixels, Store, open_frames, store_path
from mosformer.formats.tables import Timeline, by_track, read_label_table, read_timelines, split_path, timelines_path
from mosformer.layers.device import upload

Second = Pixels | Features  # as it is stored
_READ_AT_ONCE = 256  # seconds


def window_seconds(second: int, frames: int, stride: int) -> NDArray[np.int64]:
    """Return the seconds that the window ending at `second` shows. Near the start, the earliest one repeats."""
    strides_back = np.arange(frames - 1, -1, -1)
    return second - stride * np.minimum(strides_back, second // stride)


@dataclass(frozen=True)
class Video:
    """This is a video without its labels. Its seconds count from the start of its timeline."""

    timeline: Timeline
    store: Store | NDArray[Any]
    altered: Sequence[Store | NDArray[Any]] = ()  # the features of its copies, if the stage before makes any

    @property
    def name(self) -> str:
        return self.timeline.video

    def __len__(self) -> int:
        return self.timeline.stop - self.timeline.start

    def __iter__(self) -> Iterator[Second]:
        for start in range(self.timeline.start, self.timeline.stop, _READ_AT_ONCE):
            yield from self.store[start : min(start + _READ_AT_ONCE, self.timeline.stop)]

    def whole(self) -> NDArray[Any]:
        return self.store[self.timeline.start : self.timeline.stop]

    def window(self, second: int, frames: int, stride: int) -> NDArray[Any]:
        return self.at(window_seconds(second, frames, stride))

    def at(self, seconds: NDArray[np.int64]) -> NDArray[Any]:
        return self.store[self.timeline.start + seconds]

    def holding(self, features: NDArray[Any]) -> "Video":
        """Return it with these features, one for each second of its timeline, in place of its store."""
        return Video(replace(self.timeline, start=0, stop=len(self)), features)

    def beginning(self, seconds: int) -> "Video":
        return replace(self, timeline=replace(self.timeline, stop=self.timeline.start + min(seconds, len(self))))


class LabelledVideos(NamedTuple):
    videos: Sequence[Video]
    labels: Sequence[Tensor]  # each timeline's phases
    tracks: Mapping[str, Sequence[Tensor]] = {}  # and its labels on each further track that the model learns

    def select(self, indices: Sequence[int]) -> "LabelledVideos":
        def chosen(each: Sequence[Any]) -> list[Any]:
            return [each[index] for index in indices] if each else []

        tracks = {name: chosen(labels) for name, labels in self.tracks.items()}
        return LabelledVideos(chosen(self.videos), chosen(self.labels), tracks)

    def with_altered_copies(self) -> "LabelledVideos":
        """Each copy is a video of its own, with the labels of its original."""
        copies = [
            (index, Video(video.timeline, store))
            for index, video in enumerate(self.videos)
            for store in (video.store, *video.altered)
        ]
        return self.select([index for index, _ in copies])._replace(videos=[video for _, video in copies])


def on_timeline(phases: Phases, timeline: Timeline) -> Tensor:
    return torch.from_numpy(phases[timeline.start : timeline.stop])


def open_videos(timelines: Sequence[Timeline], stores: Path) -> list[Video]:
    videos = []
    for timeline in timelines:
        store = open_frames(store_path(stores, timeline.video))
        if len(store) < timeline.stop:
            raise InputError(f"{store.path}: ends before its timeline, at {len(store)} s")
        plain, *altered = store.copies()
        videos.append(Video(timeline, plain, altered))
    return videos


def read_split(labels_folder: Path, split: Split) -> tuple[list[Timeline], list[Tensor]]:
    """Read a split's timelines, and the phases on each."""
    labels = read_label_table(split_path(labels_folder, split))
    timelines = [timeline for timeline in read_timelines(timelines_path(labels_folder)) if timeline.split == split]
    return timelines, [on_timeline(labels[timeline.video], timeline) for timeline in timelines]


def read_tracks(table: Path | None, timelines: Sequence[Timeline]) -> dict[str, Sequence[Tensor]]:
    """Read the further tracks on each timeline, which they need not fill. Without a table there are none."""
    tracks = by_track(read_label_table(table)) if table else {}
    return {name: [_filled(labels[each.video], each) for each in timelines] for name, labels in tracks.items()}


def _filled(labels: Phases, timeline: Timeline) -> Tensor:
    own = ended_at(labels, timeline.stop)[: timeline.stop]
    filled = np.full((timeline.stop, *own.shape[1:]), UNLABELLED, np.float32 if own.ndim > 1 else np.int64)
    filled[: len(own)] = own
    return on_timeline(filled, timeline)


def open_split(labels_folder: Path, split: Split, stores: Path, tracks: Path | None = None) -> LabelledVideos:
    timelines, labels = read_split(labels_folder, split)
    return LabelledVideos(open_videos(timelines, stores), labels, read_tracks(tracks, timelines))


def in_chunks(seconds: Iterable[Second], length: int, device: torch.device) -> Iterator[Tensor]:
    remaining = iter(seconds)
    while chunk := list(islice(remaining, length)):
        yield upload(np.stack(chunk), device)
