"""How the time to read labels grows: each layout at one size and at ten times that size, within one run."""

import json
import logging
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from openpyxl import Workbook

from mosformer.config.dataset import Dataset
from mosformer.datasets.labels.reading import read_labels
from mosformer.datasets.source_files import SourceFile
from mosformer.layers.timing import Stopwatch

PHASES = ["Access", "Dissection", "Closure"]
REPEATS = 5
OPERATION_FRAMES = 15_000  # from 10 to 100 minutes at 25 fps, as Cholec80's operations last


def _write_lines(path: Path, header: str, lines: Iterable[str]) -> None:
    path.write_text("\n".join([header, *lines]))


def frames(path: Path, size: int) -> None:
    _write_lines(path, "Frame\tPhase", (f"{frame}\t{PHASES[frame // 2500 % 3]}" for frame in range(size)))


def without_times(path: Path, size: int) -> None:
    _write_lines(path, "Phase", (PHASES[frame // 2500 % 3] for frame in range(size)))


def segments(path: Path, size: int) -> None:
    _write_lines(path, "Start (s),End (s),Phase", (f"{2 * at},{2 * at + 2},{PHASES[at % 3]}" for at in range(size)))


def events(path: Path, size: int) -> None:
    pairs = (f"{2 * at},{PHASES[at % 3]},START\n{2 * at + 2},{PHASES[at % 3]},STOP" for at in range(size))
    _write_lines(path, "Time,Behavior,Status", pairs)


def change_points(path: Path, size: int) -> None:
    rows = (f"Case_{video};{1000 * at};{name}" for video in range(size) for at, name in enumerate(PHASES))
    _write_lines(path, "Video;Frame;Phase", rows)


def activitynet(path: Path, size: int) -> None:
    annotations = [{"label": name, "segment": [40 * at, 40 * at + 40]} for at, name in enumerate(PHASES)]
    database = {f"case{video}": {"annotations": annotations} for video in range(size)}
    path.write_text(json.dumps({"database": database}))


def wide_workbook(path: Path, size: int) -> None:
    """Every row has a formatted, empty cell far to the right. Both the rows and that distance grow."""
    workbook = Workbook()
    workbook.active.append(["Start", "End", "Phase"])
    for at in range(size):
        workbook.active.append([2 * at, 2 * at + 2, PHASES[at % 3]])
    for row in range(1, size + 1):
        workbook.active.cell(row, 8 * size).number_format = "0.00"
    workbook.save(path)


class Case(NamedTuple):
    title: str
    write: Callable[[Path, int], None]
    suffix: str
    size: int
    counts_videos: bool = False  # whether the size is the number of videos in one file


CASES = [
    Case("a row for each frame", frames, ".txt", OPERATION_FRAMES),
    Case("labels without times", without_times, ".txt", OPERATION_FRAMES),
    Case("segments", segments, ".csv", 1000),
    Case("start and stop rows", events, ".csv", 1000),
    Case("change points, by video", change_points, ".csv", 100, counts_videos=True),
    Case("ActivityNet, by video", activitynet, ".json", 100, counts_videos=True),
    Case("wide workbook", wide_workbook, ".xlsx", 200),
]


def prepare(case: Case, size: int, folder: Path) -> Callable[[], object]:
    path = folder / f"{case.write.__name__}{size}{case.suffix}"
    case.write(path, size)
    videos = [f"case{video}" for video in range(size if case.counts_videos else 1)]
    labels = {"file": path.name if case.counts_videos else "{video}", "fps": 25, "segment_unit": "seconds"}
    description = {"phases": PHASES, "labels": labels, "splits": {"train": videos, "test": "other"}}
    return partial(read_labels, dict.fromkeys(videos, SourceFile(path)), Dataset.parse(description, case.title))


def main() -> None:
    logging.disable(logging.WARNING)
    watch = Stopwatch(counts_cpu_time=True)
    print(f"{'layout':<26}{'size':>8}{'1x (ms)':>10}{'10x (ms)':>10}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            read_small, read_large = (prepare(case, size, Path(folder)) for size in (case.size, 10 * case.size))
            # The two sizes take turns of equal length, so that other work on the machine affects both alike.
            turns = [(watch.seconds(read_small, 10), watch.seconds(read_large, 1)) for _ in range(REPEATS)]
            small, large = map(min, zip(*turns, strict=True))
            print(f"{case.title:<26}{case.size:>8}{1000 * small:>10.1f}{1000 * large:>10.1f}{large / small:>7.1f}")


if __name__ == "__main__":
    main()
