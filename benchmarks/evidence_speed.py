"""How long E takes behind stored features: to train on 40 operations, and to recognise an hour.

The features are simulated, as wide as the laptop preset's. The argument is a CSV file of Cholec80's timelines.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.simulation import count_phases, read_courses, simulate
from benchmarks.trials import train
from mosformer.inference.videos import LabelledVideos, Video
from mosformer.layers.timing import Stopwatch

ENCODER, WIDTH, HOUR = "vit_small_patch14_dinov2", 384, 3600


def measure(variant: str, data: LabelledVideos, phases: int, hour: Video) -> None:
    watch, models = Stopwatch(), []
    training = watch.seconds(lambda: models.append(train(variant, data, phases, seed=0, encoder=ENCODER)))
    recognising = watch.seconds(lambda: models[0].stream().recognise([hour], batch_size=1))
    print(f"{variant}: trains in {training:.1f} s, and an hour takes {recognising:.2f} s")


def main(timelines: Path) -> None:
    courses = read_courses(timelines)
    with tempfile.TemporaryDirectory() as folder:
        data = simulate(courses, range(1, 41), 0, Path(folder), WIDTH)
        hour = next(video for video in data.videos if len(video) >= HOUR).beginning(HOUR)
        for variant in ("HMM", "E", "E-offline"):
            measure(variant, data, count_phases(courses), hour)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
