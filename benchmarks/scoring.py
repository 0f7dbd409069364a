"""How long scoring, the bootstrap and a comparison take. The argument holds Cholec80's `truth/` and a `predicted/`."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from mosformer.config.dataset import PROTOCOLS
from mosformer.config.reports import BootstrapSettings
from mosformer.config.settings import load_dataset
from mosformer.evaluation.folders import Truth
from mosformer.evaluation.scored import Scored
from mosformer.evaluation.significance import gains_over
from mosformer.layers.timing import Stopwatch

METHODS, FPS = 5, 25


def command_seconds(*arguments: str) -> float:
    command = [sys.executable, "-m", "mosformer", *arguments, "--dataset=cholec80"]
    return Stopwatch().best(lambda: subprocess.run(command, check=True, capture_output=True), rounds=3)


def write_late_copy(scored: Scored, folder: Path, seconds: int) -> Path:
    """Another method: the same answers, given so much later."""
    folder.mkdir()
    for video, phases in scored.predicted.items():
        late = phases[np.maximum(np.arange(len(phases)) - seconds, 0)]
        rows = "".join(f"{FPS * second}\t{phase}\n" for second, phase in enumerate(late))
        (folder / f"{video}-phase.txt").write_text(f"Frame\tPhase\n{rows}")
    return folder


def main(labels: Path, predicted: Path) -> None:
    seconds = command_seconds("score", f"--truth={labels}", f"--pred={predicted}")
    print(f"mosformer score, as a whole command: {seconds:.2f} s")
    truth = Truth(labels, load_dataset("cholec80"))
    theirs, perfect = truth.score(predicted), truth.score(labels)
    for protocol in PROTOCOLS:
        resample = partial(gains_over, [theirs], [perfect], protocol, BootstrapSettings(resamples=10_000))
        print(f"10,000 resamples of {len(theirs.videos)} videos, {protocol}: {Stopwatch().seconds(resample):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        copies = [write_late_copy(theirs, Path(folder, f"late-{late}"), late) for late in range(1, METHODS)]
        seconds = command_seconds("compare", f"--truth={labels}", "--pred", *map(str, [predicted, *copies]))
    print(f"mosformer compare of {METHODS} methods, as a whole command: {seconds:.2f} s (target: under 5)")


if __name__ == "__main__":
    main(Path(sys.argv[1], "truth"), Path(sys.argv[1], "predicted"))
