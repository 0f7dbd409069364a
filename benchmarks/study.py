"""A study's costs: how fast the app answers, also while it trains, and the memory of `predict` over many operations.

Name `app` or `memory` to run only that one.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import yaml
from selenium import webdriver

from benchmarks.memory import MODEL, make_video, peak_megabytes
from mosformer.datasets.video.program import find_ffmpeg
from mosformer.methods.models import save
from mosformer.methods.mosformer.network import MoSFormer
from mosformer.study.review import as_segments
from tests.browser import chromium, resize, wait_for
from tests.study.client import App, course
from tests.study.support import film, tiny_encoder
from tests.study.surgeon import running_app
from tests.videos import ffmpeg

_OPERATIONS, _HOURS = 1000, 10
# It gives the milliseconds from the start of a page's loading until its list, or its video, has been drawn.
_NOTE_WHEN_SHOWN = """
sessionStorage.reviewer = "Benchmark";
window.shown = new Promise((resolve) => {
  const isShown = () => document.querySelector("tbody tr") || document.querySelector("video")?.readyState > 1;
  const look = () => (isShown() ? requestAnimationFrame(() => resolve(performance.now())) : setTimeout(look, 5));
  look();
});
"""
# A jump lasts from the click on a segment until the video has that picture.
_TIME_A_JUMP = """
const [share, done] = arguments, rows = document.querySelectorAll("#segments button"), start = performance.now();
document.querySelector("video").addEventListener("seeked", () => done(performance.now() - start), { once: true });
rows[Math.floor(share * rows.length)].click();
"""


def large_study(folder: Path) -> App:
    """It has three operations to train on, one of ten hours in 720p, and rows that stand for 996 of an hour."""
    for number in range(3):
        film(folder / f"recordings/labelled {number}.mp4", [(0, 20 + number), (1, 20), (2, 20)])
    picture = "testsrc=size=1280x720:rate=25:duration=20"
    ffmpeg("-f", "lavfi", "-i", picture, "-g", 50, "-pix_fmt", "yuv420p", piece := folder / "piece.mp4")
    ffmpeg("-stream_loop", 180 * _HOURS - 1, "-i", piece, "-c", "copy", folder / "recordings/long.mp4")
    study = App(folder / "study")
    study.set_up(folder / "recordings")
    (study.folder.path / "settings.yaml").write_text(yaml.safe_dump(tiny_encoder(folder)))
    for number in range(3):
        study.edit(f"labelled {number}", course(1, 0, 2, 20 + number, 3, 40 + number))
    with study.folder.writing() as db:
        for name in map(str, range(_OPERATIONS - 4)):
            parts = [{"path": name, "id": name, "bytes": 1, "start": 0}]
            db.insert("operations", study_id=name, name=name, recording=name, parts=parts, seconds=3600)
    hour, long = as_segments(np.arange(3600) // 120 % 3 + 1), as_segments(np.arange(3600 * _HOURS) // 31 % 3 + 1)
    study.add_model({name: (long if name == "long" else hour, 0.9) for name in study.rows if "labelled" not in name})
    return study


def time_pages(browser: webdriver.Chrome, address: str, long: int) -> str:
    def opening(screen: str) -> float:
        browser.get("about:blank")
        browser.get(f"{address}#/{screen}")
        return float(browser.execute_async_script("shown.then(arguments[0])"))

    listing, editor = ([opening(screen) for _ in range(5)] for screen in ("review", f"review/{long}"))
    jumps = [browser.execute_async_script(_TIME_A_JUMP, share) for share in np.random.default_rng(0).random(21)]
    times = {"the list opens": listing, "the long operation opens": editor, "a jump is shown": jumps}
    return ", ".join(f"{what} in {median(each):.0f} ms (at most {max(each):.0f})" for what, each in times.items())


def app(folder: Path) -> None:
    study = large_study(folder)
    long = study.rows["long"]["id"]
    with running_app(study.folder.path) as address, chromium(folder / "browser") as browser:
        resize(browser, 1366, 650)
        browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": _NOTE_WHEN_SHOWN})
        print(f"Idle: {time_pages(browser, address, long)}", flush=True)
        study.post("training")
        wait_for(browser, lambda: study.get("activity")["training"].get("share"), 600)
        times = time_pages(browser, address, long)
        print(f"While {study.get('activity')['training']['stage']}: {times}")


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


if __name__ == "__main__":
    for name in sys.argv[1:] or ["app", "memory"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"app": app, "memory": memory}[name](Path(scratch))
