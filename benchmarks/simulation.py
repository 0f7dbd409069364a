"""Simulated evidence over real timelines: features that are as misleading as a frozen encoder's, at no cost."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.signal import lfilter

from mosformer.config.dataset import FrameSettings
from mosformer.formats.phases import Phases
from mosformer.formats.stores import open_frames, store_path, write_store
from mosformer.formats.tables import Timeline
from mosformer.inference.videos import LabelledVideos, Video

WIDTH = 64
_LOOK_ALIKES = {3: 1, 5: 3}  # as in Cholec80, where the two dissections and the cleaning show the same tool
_LIKENESS = 0.7
# How strongly a video's look differs, beside the phase's own: as a whole, by phase, by frame, and drifting.
_BY_VIDEO, _BY_PHASE, _BY_FRAME = 1.5, 1.3, 0.3
_DRIFTS = {15: 1.2, 120: 1.0}  # by the seconds that they last


def read_courses(timelines: Path, dataset: str = "cholec80") -> list[Phases]:
    """In the order of their names, from a CSV file of `dataset, video, start_s, end_s, phase`."""
    courses: dict[str, list[int]] = defaultdict(list)
    with timelines.open() as file:
        for row in csv.DictReader(file):
            if row["dataset"] == dataset:
                courses[row["video"]] += [int(row["phase"])] * (int(row["end_s"]) - int(row["start_s"]))
    return [np.array(courses[video]) for video in sorted(courses)]


def count_phases(courses: Sequence[Phases]) -> int:
    return int(np.concatenate(courses).max()) + 1


def simulate(courses: Sequence[Phases], numbers: range, seed: int, folder: Path, width: int = WIDTH) -> LabelledVideos:
    """The videos are numbered from 1."""
    looks = np.random.default_rng(seed).standard_normal((count_phases(courses), width))
    for phase, twin in _LOOK_ALIKES.items():
        looks[phase] = _LIKENESS * looks[twin] + np.sqrt(1 - _LIKENESS**2) * looks[phase]
    videos, labels = [], []
    for number in numbers:
        name, rng = f"video{number:02}", np.random.default_rng([seed, number])
        course = courses[number - 1]
        own_looks = looks + _BY_VIDEO * rng.standard_normal(width) + _BY_PHASE * rng.standard_normal(looks.shape)
        features = own_looks[course] + _BY_FRAME * rng.standard_normal((len(course), width))
        for seconds, strength in _DRIFTS.items():
            kept = np.exp(-1 / seconds)
            features += strength * lfilter(
                [np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal(features.shape), axis=0
            )
        write_store(store_path(folder, name), features.astype(np.float32), FrameSettings())
        videos.append(Video(Timeline(name, "train", 0, len(course)), open_frames(store_path(folder, name))))
        labels.append(torch.from_numpy(course))
    return LabelledVideos(videos, labels)
