"""Writes release-1.zip: a project folder with every kind of file, and what release 9fd33ab computed from it.

It uses that release's modules, so it runs only with a checkout of it first on PYTHONPATH. All data is made up.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import zipfile
from contextlib import chdir, suppress
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
import yaml
from safetensors.torch import save_file

import mosformer
from mosformer.cli import main
from mosformer.config.runs import TrainingFiles
from mosformer.config.settings import load_settings
from mosformer.data.batches import TrainingBatches
from mosformer.data.clips import open_labelled_videos
from mosformer.data.download import DOWNLOAD_RECORD
from mosformer.engine import training_jobs
from mosformer.engine.training import Trainer
from mosformer.errors import Stopped
from mosformer.plan.plan import Plan
from mosformer.plan.reports import plan_cases

RELEASE = Path(mosformer.__file__).parents[1]
PHASES = ["Access", "Dissection", "Closure"]
COURSES = {"a": [6, 9, 5], "b": [4, 7, 7], "c": [5, 6, 5], "d": [7, 6, 6]}  # seconds in each phase
COLOURS = np.array([(190, 70, 60), (70, 180, 80), (60, 80, 190)])
SETTINGS = {
    "preset": "sample",
    "frame_size": 12,
    "use_datasets": "toy",
    "datasets": {
        "toy": {
            "source": "operations",
            "phases": PHASES,
            "cut_margin": True,
            "frame_offset": 0.5,
            "labels": {"file": "{video}.csv"},
            "splits": {"train": ["a", "b"], "val": "c", "test": "d"},
        }
    },
    "model": {
        "window": {"frames": 4, "stride": 2, "size": 8},
        "backbone": {"patch_size": 4, "width": 8, "depth": 2, "heads": 2, "mlp_ratio": 1},
        "history": {"step": 3},
        "impressions": {"offsets": [4, 8]},
        "memory_depth": 1,
    },
    "training": {
        "epochs": 3,
        "batch_size": 8,
        "sample_every": 1,
        "learning_rate": 0.05,
        "layer_decay": 0.75,
        "augmentation": {"erase": 0.25},
    },
    "variants": {
        "M+": {"enabled": True},
        "frozen": {"model": {"encoder": {"name": "test_efficientnet_ln", "weights": "encoder.safetensors"}}},
    },
    "other_methods": {"Theirs": {"dataset": "toy", "predictions": "theirs"}},
    "table3": {"cases": [{"dataset": "toy", "video": "d", "start": 10, "end": 13, "erase": "P1"}]},
    "compute": {"micro_batch": 3},
}
STOPPED_AT_STEP = 7


def write_operations():
    for number, (video, lengths) in enumerate(COURSES.items()):
        rng, phases = np.random.default_rng(number), np.repeat(range(3), lengths)
        blocks = COLOURS[phases.repeat(2), None, None] + rng.integers(-50, 50, (2 * len(phases), 3, 3, 3))
        pictures = np.pad(blocks.astype(np.uint8).repeat(8, 1).repeat(8, 2), [(0, 0), (0, 0), (4, 4), (0, 0)])
        Path("operations").mkdir(exist_ok=True)
        if video == "b":
            Path("operations/b").mkdir()
            for second, picture in enumerate(pictures[::2]):
                cv2.imwrite(f"operations/b/{second:03}.png", picture[..., ::-1])
        else:
            encoding = f"-f rawvideo -pix_fmt rgb24 -s 32x24 -r 2 -i pipe: -pix_fmt yuv420p operations/{video}.mp4"
            subprocess.run(["ffmpeg", "-loglevel", "error", *encoding.split()], input=pictures.tobytes(), check=True)
        rows = [f"{second},{PHASES[phase]}\n" for second, phase in enumerate(phases)]
        Path(f"operations/{video}.csv").write_text("second,phase\n" + "".join(rows[2 if video in "ad" else 0 :]))
    Path("theirs").mkdir()
    Path("theirs/d.csv").write_text("second,phase\n" + "".join(f"{at},{PHASES[at // 8]}\n" for at in range(19)))


def write_encoder():
    """Its numbers repeat, so that the archive stays small."""
    weights, cycle = timm.create_model("test_efficientnet_ln", num_classes=0).state_dict(), torch.randn(101)
    for tensor in weights.values():
        if tensor.ndim > 1:
            tensor.copy_(cycle[torch.arange(tensor.numel()) % len(cycle)].view(tensor.shape) / 4)
    save_file(weights, "encoder.safetensors")


def snakemake(*targets):
    command = [sys.executable, "-m", "snakemake", "--snakefile", RELEASE / "Snakefile", "--cores", "2"]
    subprocess.run([*command, *targets], check=True)


def training_files(model):
    labels = {f"{name}_labels": model.fold.folder / f"{split}.parquet" for name, split in SPLITS.items()}
    return TrainingFiles(stores=model.stores_folder, timelines=model.fold.folder / "timelines.parquet", **labels)


SPLITS = {"train": "train", "validation": "val"}


def stop_halfway(model, compute):
    usual = Trainer.step

    def step(trainer, batch):
        if trainer.progress.steps == STOPPED_AT_STEP - 1:
            os.kill(os.getpid(), signal.SIGTERM)
        usual(trainer, batch)

    Trainer.step = step
    with suppress(Stopped):
        training_jobs.train(model.training, training_files(model), compute, model.edition(1), accept_stale=False)


def first_batches(model):
    files = training_files(model)
    data = open_labelled_videos(files.train_labels, files.timelines, files.stores)
    batches = TrainingBatches(data, model.training.model, model.training.settings, 0, torch.device("cpu"))
    tensors = {}
    for step in (0, 4, 5):  # an epoch's first, its short last, and the next epoch's first
        dominant = batches[step].ingredients[0]
        tensors[f"{step}/clips"], tensors[f"{step}/flips"] = batches[step].clips.half(), batches[step].flips
        tensors[f"{step}/samples"] = torch.stack(dominant[1:])
        tensors[f"{step}/share"] = torch.tensor(dominant.share)
    return {name: tensor.contiguous() for name, tensor in tensors.items()}


def live_probabilities(model, state):
    recognizer, frames = mosformer.Recognizer(model.run.model), mosformer.open_frames(model.fold.data.store("d"))
    for frame in frames[:11]:
        recognizer.step(frame)
    recognizer.save(state)
    return [recognizer.step(frame).probabilities.tolist() for frame in frames[11:]]


def folders(preset):
    plan = Plan(load_settings({"preset": preset}))
    return {
        "synthetic": sorted(data.synthetic_id for data in plan.data.values() if data.synthetic_id),
        "frames": sorted(plan.data),
        "labels": sorted(plan.folds),
        "features": sorted({model.features_id for model in plan.models.values() if model.features_id}),
        "runs": sorted(model.id for model in plan.models_in(plan.comparison())),
        "cases": sorted(plan_cases(plan)),
    }


def write_project(expected):
    torch.manual_seed(0)
    write_operations()
    write_encoder()
    Path("config.yaml").write_text(yaml.safe_dump(SETTINGS))
    snakemake("results/table1.tex", "results/table3.tex", "pilot")
    models = {model.variant: model for model in Plan(load_settings(SETTINGS)).models.values()}

    weights = mosformer.load(models["baseline"].run.model).state_dict()
    save_file({name.removeprefix("backbone."): tensor for name, tensor in weights.items()}, "official.safetensors")
    SETTINGS["variants"]["official"] = {"checkpoint": "official.safetensors"}
    Path("config.yaml").write_text(yaml.safe_dump(SETTINGS))
    snakemake("results/table1.tex")

    shutil.copy("results/table1.csv", expected)
    shutil.move(models["M+"].run.path, expected / "M+")
    shutil.rmtree(expected / "M+/resume")
    stop_halfway(models["M+"], load_settings(SETTINGS).compute)
    save_file(first_batches(models["M+"]), expected / "batches.safetensors")
    live = {name: live_probabilities(models[name], f"{name}.state") for name in ("M", "frozen")}
    (expected / "live.json").write_text(json.dumps(live))
    for suffix in ("parquet", "json"):
        main(["predict", str(models["M"].run.model), "operations/d.mp4", "-o", f"d.{suffix}"])
    DOWNLOAD_RECORD.write_json(Path("archive.zip.json"), url="https://example.org/archive.zip", size=1, sha256="0" * 64)


if __name__ == "__main__":
    target = Path(__file__).absolute().with_name("release-1.zip")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        names = {preset: folders(preset) for preset in ("demo", "sample", "paper", "laptop", "sample-laptop")}
        target.with_name("folders.json").write_text(json.dumps(names, indent=2) + "\n")
        for folder in ("project", "expected"):
            Path(folder).mkdir()
        with chdir("project"):
            write_project(Path("../expected").absolute())
        with zipfile.ZipFile(target, "w") as archive:
            for path in sorted(Path().rglob("*")):
                is_kept = ".snakemake" not in path.parts or "metadata" in path.parts
                if path.is_file() and is_kept and path.suffix != ".log" and path.name != "lock":
                    archive.writestr(zipfile.ZipInfo(str(path)), path.read_bytes(), zipfile.ZIP_LZMA)
