"""Whether peak memory grows with the input: extraction, training and `mosformer predict`, each at 1x and 10x."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from mosformer.config.settings import Compute, load_settings
from mosformer.datasets.video.program import find_ffmpeg
from mosformer.formats.stores import store_path, write_store
from mosformer.formats.tables import Timeline, split_path, timelines_path, write_label_table, write_timelines
from mosformer.methods.models import save
from mosformer.methods.mosformer.network import MoSFormer
from mosformer.methods.stages import StartingWeights, Training, parse_description
from mosformer.stages.train import TrainJob

SAMPLE_SECONDS = (1734, 2840, 5829)  # the sample's training videos
PHASES = list("1234567")
# The sample's frames, with a model small enough to go through ten times the sample in minutes.
MODEL = parse_description(
    {
        "settings": {"window": {"frames": 4, "size": 16}, "backbone": {"width": 16, "depth": 1, "heads": 1}},
        "phases": PHASES,
        "frames": {"size": load_settings({"preset": "sample"}).frame_size},
    },
    "benchmark",
)


def peak_megabytes(*arguments: object) -> float:
    """A Python process's own memory. Pages of mapped files are left out: the system takes those back at will."""
    peak = 0
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("RssAnon"))])
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"{arguments[0]} failed")
    return peak / 1024


def make_video(folder: Path, hours: int) -> Path:
    minute, video = folder / "minute.mp4", folder / f"{hours}h.mp4"
    ffmpeg = [find_ffmpeg(), "-y", "-loglevel", "error"]
    subprocess.run([*ffmpeg, "-f", "lavfi", "-i", "testsrc2=size=96x72:rate=1:duration=60", minute], check=True)
    subprocess.run([*ffmpeg, "-stream_loop", str(60 * hours - 1), "-i", minute, "-c", "copy", video], check=True)
    return video


def extraction(folder: Path, scale: int) -> float:
    size = MODEL.frames.size
    return peak_megabytes("mosformer", "extract", make_video(folder, scale), "-o", folder / "store", "--size", size)


def prediction(folder: Path, scale: int) -> float:
    save(MoSFormer(MODEL), folder / "model")
    return peak_megabytes("mosformer", "predict", folder / "model", make_video(folder, scale), "-o", folder / "out.csv")


def training(folder: Path, scale: int) -> float:
    timelines = [Timeline(f"video{index}", "train", 0, seconds) for index, seconds in enumerate(SAMPLE_SECONDS * scale)]
    frame = np.zeros((MODEL.frames.size, MODEL.frames.size, 3), np.uint8)
    for timeline in timelines:
        write_store(store_path(folder, timeline.video), [frame] * timeline.stop, MODEL.frames)
    write_timelines(timelines_path(folder), timelines)
    labels = {timeline.video: np.arange(timeline.stop) * len(PHASES) // timeline.stop for timeline in timelines}
    write_label_table(split_path(folder, "train"), labels, PHASES)
    write_label_table(split_path(folder, "val"), {}, PHASES)
    settings = {"epochs": 1, "sample_every": 4, "augmentation": {"rand_augment": None}}
    job = TrainJob(
        training=Training.parse({"model": MODEL, "settings": settings, "seed": 0}, "benchmark"),
        weights=StartingWeights(),
        labels=folder,
        validation_split="val",
        stores=folder,
        own_stores=folder,
        compute=Compute(gpus=0, micro_batch=24),
    )
    model = folder / "run/model.safetensors"
    return peak_megabytes(
        "workflow_scripts.job", "--gpu", "train:train", job.to_json(), model, "--job-log", folder / "log"
    )


if __name__ == "__main__":
    for work, one in ((extraction, "1 hour"), (training, "the sample"), (prediction, "1 hour")):
        peaks = []
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                peaks.append(work(Path(folder), scale))
        print(
            f"{work.__name__}: {peaks[0]:.0f} MB for {one}, {peaks[1]:.0f} MB for 10x: {peaks[1] / peaks[0]:.2f}x",
            flush=True,
        )
