"""What skimming gains, and what it changes. MODEL has an offline form, as the laptop preset's `final` model does.

`record` encodes a video as a recorder would. `speed` times whole commands on it. `agreement` compares the phases with
those of the full pass.
"""

import os
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from mosformer import load
from mosformer.datasets.recordings import recording_at
from mosformer.datasets.video.extraction import Reader, look_through, read_frames
from mosformer.datasets.video.program import ffmpeg_command
from mosformer.datasets.video.seeking import SeekingReader
from mosformer.formats.phases import Phases, find_segments
from mosformer.inference.model import Model
from mosformer.layers.timing import Stopwatch
from mosformer.predict import predict_seconds
from mosformer.skimming import GLANCE_EVERY, skim

# 1080p in the High profile at 10 Mbit/s, with grain and a key frame each second.
_PICTURE = "scale=1920:1080,fps=25,noise=c0s=8:c0f=t"
_ENCODING = "-an -c:v libx264 -preset ultrafast -x264-params deblock=1:cabac=1:8x8dct=1 -profile:v high -g 25"
_RATE = "-b:v 10M -maxrate 10M -bufsize 10M"
_BATCH_SIZE = 4


def record(video: Path, recording: Path) -> None:
    options = "-vf", _PICTURE, *_ENCODING.split(), *_RATE.split()
    subprocess.run(ffmpeg_command("-i", str(video), *options, str(recording)), check=True)


def speed(model: Path, video: Path) -> None:
    def timed(title: str, command: list[str]) -> float:
        before = os.times()
        seconds = Stopwatch().seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))
        after = os.times()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        print(f"{title}: {seconds:.1f} s, and {cpu:.1f} s of CPU time", flush=True)
        return seconds

    with tempfile.TemporaryDirectory() as folder:
        predict = [sys.executable, "-m", "mosformer", "predict", str(model), str(video), "--offline"]
        ours = timed("predict --offline", [*predict, "-o", f"{folder}/phases.csv"])
    decoding = timed("ffmpeg, decoding every frame", ffmpeg_command("-i", str(video), "-an", "-f", "null", "-"))
    print(f"predict is {decoding / ours:.1f} times as fast", flush=True)
    skimmed_phases(load(model, offline=True), video)


def skimmed_phases(model: Model, video: Path) -> Phases:
    """Return them, and print how much of the video that took."""

    def use(reader: Reader) -> Phases:
        probabilities, is_close = skim(model, reader, _BATCH_SIZE)
        decoded = reader.decoded_frames / reader.all_frames if isinstance(reader, SeekingReader) else 1
        print(f"{video}: {is_close.mean():.1%} of the seconds looked at closely, {decoded:.1%} of the frames decoded")
        return probabilities.argmax(dim=1).numpy()

    return look_through(recording_at(video), model.description.frames, use, GLANCE_EVERY)


def agreement(model_file: Path, video: Path) -> None:
    model = load(model_file, offline=True)
    exact, _ = predict_seconds(model, read_frames(recording_at(video), model.description.frames))
    print(compare(exact, skimmed_phases(model, video)))


def compare(exact: Phases, skimmed: Phases) -> str:
    ours, theirs = (np.array(list(find_segments(phases))) for phases in (skimmed, exact))  # start, end, phase
    same = f"{np.mean(exact == skimmed):.2%} of {len(exact)} seconds have the full pass's phase"
    if not np.array_equal(ours[:, 2], theirs[:, 2]):
        return f"{same}; the orders of phases differ, with {len(ours) - 1} transitions against {len(theirs) - 1}"
    return f"{same}; its {len(theirs) - 1} transitions are at most {np.abs(ours - theirs).max()} s away"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for function, files in {record: "VIDEO RECORDING", speed: "MODEL VIDEO", agreement: "MODEL VIDEO"}.items():
        command = commands.add_parser(function.__name__, usage=f"%(prog)s {files}")
        command.add_argument("files", nargs=2, type=Path, help=files)
        command.set_defaults(function=function)
    arguments = parser.parse_args()
    arguments.function(*arguments.files)


if __name__ == "__main__":
    main()
