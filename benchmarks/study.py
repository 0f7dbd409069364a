"""A study's costs: the memory of `predict` over many operations, and the speed of a long review page."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from selenium import webdriver

from benchmarks.memory import MODEL, make_video, peak_megabytes
from mosformer.datasets.video.program import find_ffmpeg
from mosformer.methods.models import save
from mosformer.methods.mosformer.network import MoSFormer
from mosformer.predict import Prediction
from mosformer.study.destinations import OutputFile
from mosformer.study.operations import Operation
from mosformer.study.results import Result
from mosformer.study.review import write_page
from tests.browser import chromium

_TIMED_IN_THE_PAGE = """
function took(action) {
  const start = performance.now();
  action();
  document.body.offsetHeight; // which makes it lay the page out
  return performance.now() - start;
}
const median = (action) => Array.from({ length: 21 }, (_, each) => took(() => action(each))).sort((a, b) => a - b)[10];
const loaded = performance.getEntriesByType("navigation")[0].domComplete;
return [loaded, median((each) => goTo(100 * each)), median((each) => setPhase(each % 2))];
"""


def memory(folder: Path) -> None:
    """With a small model, on operations of five minutes that each differ."""
    save(MoSFormer(MODEL), folder / "model")
    hour = make_video(folder, hours=1)
    for count in (10, 100):
        (cohort := folder / f"{count}/cohort").mkdir(parents=True)
        for index in range(count):
            copy = ["-i", str(hour), "-t", str(300 + index), "-c", "copy", str(cohort / f"{index}.mp4")]
            subprocess.run([find_ffmpeg(), "-loglevel", "error", *copy], check=True)
        outputs = ["-o", cohort.parent / "out.xlsx", "-o", cohort.parent / "out.html"]
        print(
            f"{count} operations: {peak_megabytes('mosformer', 'predict', folder / 'model', cohort, *outputs):.0f} MB"
        )


def page(folder: Path, browser: webdriver.Chrome) -> None:
    """Without a video, and with a transition every half minute."""
    for hours in (1, 10):
        rng, seconds = np.random.default_rng(0), 3600 * hours
        phases, confidences = np.arange(seconds) // 30 % 7, rng.random(seconds // 30, np.float32).repeat(30)
        prediction = Prediction("long", MODEL.phases, phases, confidences, caveat="made up")
        file = folder / f"{hours}.html"
        write_page(Result(Operation("long", "long", folder), prediction), OutputFile(file, file), None)
        browser.get(file.as_uri())
        times = "opens in {:.0f} ms, a jump takes {:.1f} ms and an edit {:.1f} ms".format(
            *browser.execute_script(_TIMED_IN_THE_PAGE)
        )
        print(f"{hours} h: the page has {file.stat().st_size / 1000:.0f} kB; it {times}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        memory(folder := Path(scratch))
        with chromium(folder / "browser") as browser:
            page(folder, browser)


if __name__ == "__main__":
    main()
