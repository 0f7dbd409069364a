"""Synthetic operations with what makes the real problem hard, written as videos and labels in a dataset's layout."""

import colorsys
import json
import pickle
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import ffmpeg
import numpy as np
from numpy.random import Generator

from mosformer.config.dataset import Dataset
from mosformer.datasets.tracks import divide_into_steps
from mosformer.datasets.video.program import find_ffmpeg
from mosformer.formats.files import atomic
from mosformer.formats.phases import UNLABELLED, Phases, find_segments
from mosformer.formats.stores import Pixels

WIDTH, HEIGHT = 64, 48
PICTURES_PER_SECOND = 5

_SKIP_CHANCE = 0.15
_RECUR_CHANCE = 0.15
_BLOCK_CHANCE = 0.03  # of a blocked view beginning, each second
_TWIN_DISTANCE = 3
_TWIN_HUE_SHIFT = 0.02  # less than the hue varies from one video to the next
_VIDEO_HUE_SPREAD = 0.015

VIDEO_FPS = 25
_FOLDS = 5


def draw_course(phases: int, seconds_per_phase: int, rng: Generator) -> Phases:
    """Draw the phases in their usual order, except that some are skipped and some come back."""
    order = [0]
    for phase in range(1, phases):
        if phase < phases - 1 and rng.random() < _SKIP_CHANCE:
            continue
        order.append(phase)
        if rng.random() < _RECUR_CHANCE:
            order.append(int(rng.choice([earlier for earlier in order if earlier != phase])))
    lengths = np.ceil(seconds_per_phase * rng.uniform(0.5, 1.5, len(order))).astype(int)
    return np.repeat(order, lengths)


def _hues(phases: int) -> list[float]:
    """Return each phase's tissue colour. Every third phase from the fifth on nearly repeats an earlier one."""
    twins = range(_TWIN_DISTANCE + 1, phases, _TWIN_DISTANCE)
    distinct = [phase for phase in range(phases) if phase not in twins]
    hues = {phase: index / len(distinct) for index, phase in enumerate(distinct)}
    for twin in twins:
        original = twin - _TWIN_DISTANCE
        hues[twin] = hues[original if original in distinct else original - 1] + _TWIN_HUE_SHIFT
    return [hues[phase] for phase in range(phases)]


def film(course: Phases, phases: int, rng: Generator) -> Iterator[Pixels]:
    """Yield each second's pictures: drifting tissue and a moving instrument, seen through a round endoscope."""
    y, x = (np.mgrid[:HEIGHT, :WIDTH] - np.array([HEIGHT, WIDTH])[:, None, None] / 2) / (HEIGHT / 2)
    in_view = (np.hypot(x, y) < rng.uniform(1.0, 1.25))[..., None]
    hue_shift, saturation, light = rng.normal(0, _VIDEO_HUE_SPREAD), *rng.uniform((0.45, 0.6), (0.75, 0.95))
    colours = [colorsys.hsv_to_rgb((hue + hue_shift) % 1, saturation, light) for hue in _hues(phases)]
    folds = rng.uniform(2, 6, 2)

    blocked_until = 0
    for second, phase in enumerate(course):
        time = second + np.arange(PICTURES_PER_SECOND)[:, None, None] / PICTURES_PER_SECOND
        shade = 0.8 + 0.2 * np.sin(folds[0] * x + 0.7 * time) * np.cos(folds[1] * y - 0.4 * time)
        pictures = shade[..., None] * colours[phase]
        pictures[(abs(y - x * np.sin(0.9 * time)) < 0.12) & (x > 0.4 * np.cos(time))] = 0.8
        if rng.random() < _BLOCK_CHANCE:
            blocked_until = second + int(rng.integers(2, 8))
        if second < blocked_until:
            pictures = 0.6 * shade[..., None]  # smoke
        pictures = (pictures + rng.normal(0, 0.02, (HEIGHT, WIDTH, 3))) * in_view
        yield (255 * pictures.clip(0, 1)).astype(np.uint8)


def generate_dataset(dataset: Dataset, folder: Path) -> None:
    assert dataset.synthetic
    phases, in_segments = len(dataset.phases), dataset.labels.file.endswith(".json")
    labels = {}
    with atomic(folder) as root:
        for index, video in enumerate(dataset.videos):
            rng = np.random.default_rng([dataset.synthetic.seed, index])
            course = draw_course(phases, dataset.synthetic.seconds_per_phase, rng)
            _write_video(_prepare(root / "videos" / dataset.input_name(video)), film(course, phases, rng))
            labels[video] = course.copy()
            if in_segments:  # such labels often start late
                labels[video][: rng.integers(3)] = UNLABELLED
            text = (_as_segments if in_segments else _as_table)(labels[video], dataset)
            _prepare(root / _label_folder(dataset) / dataset.label_name(video)).write_text(text, "utf-8")
        for fold in range(_FOLDS):
            _write_split_files(root / "labels", labels, dataset, fold)


def _prepare(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _label_folder(dataset: Dataset) -> str:
    """Imitate the published layouts. Labels that come with split files lie in the same top folder as those."""
    if dataset.split_files:
        return str(Path("labels", *Path(dataset.split_files.train).parent.parts[:1], "labels_by70"))
    return "phase_annotations" if dataset.labels.file == "{video}-phase.txt" else "labels"


def _write_video(path: Path, seconds: Iterable[Pixels]) -> None:
    (
        ffmpeg.input("pipe:", f="rawvideo", pix_fmt="rgb24", s=f"{WIDTH}x{HEIGHT}", r=PICTURES_PER_SECOND)
        .filter("fps", VIDEO_FPS)
        .output(f"file:{path}", vcodec="libx264", preset="ultrafast", pix_fmt="yuv420p", threads=1)
        .global_args("-loglevel", "error")
        .run(find_ffmpeg(), input=b"".join(pictures.tobytes() for pictures in seconds))
    )


def _as_table(phases: Phases, dataset: Dataset) -> str:
    layout = dataset.labels
    # Cholec80 names its phases, and AutoLaparo numbers them from 1.
    spellings = dataset.phases if layout.first_phase == "0" else range(1, len(dataset.phases) + 1)
    rows = enumerate(phases.repeat(round(layout.common_fps or 1)), start=layout.first_frame)
    return "Frame\tPhase\n" + "".join(f"{frame}\t{spellings[phase]}\n" for frame, phase in rows)


def _as_segments(phases: Phases, dataset: Dataset) -> str:
    others = [_entry(4, 6, "not a phase", int(other)) for other in dataset.labels.not_phases]
    steps = []
    if dataset.steps:
        names = dataset.steps.names
        steps = _entries(divide_into_steps(phases, len(dataset.phases), len(names)), names)
    return json.dumps({dataset.labels.key or "phases": _entries(phases, dataset.phases) + others, "steps": steps})


def _entries(labels: Phases, names: Sequence[str]) -> list[dict[str, object]]:
    return [_entry(start, stop, names[label], label) for start, stop, label in find_segments(labels)]


def _entry(start: int, stop: int, name: str, label: int) -> dict[str, object]:
    return {"start": 1000 * start + 360, "end": 1000 * stop + 360, "label_name": name, "label_id": label}


def _write_split_files(folder: Path, labels: dict[str, Phases], dataset: Dataset, fold: int) -> None:
    """Write splits in BernBypass70's proportions, 4:1:2. Each fold moves them on by a seventh."""
    if dataset.random_splits or dataset.splits:
        return
    count = len(labels)
    videos = np.roll(list(labels), fold * round(count / 7))
    parts = np.split(videos, [round(count * 4 / 7), round(count * 5 / 7)])
    for name, part in zip(dataset.of_fold(fold).split_names().values(), parts, strict=True):
        frames = {
            video: [
                {"Original_frame_id": second, "Phase_gt": phase}
                for second, phase in enumerate(labels[video].tolist())
                if phase != UNLABELLED
            ]
            for video in part.tolist()
        }
        _prepare(folder / name).write_bytes(pickle.dumps(frames))
