"""Writes release-2.zip: a project folder with a study, and what release fdc567f computed from it.

It uses that release's modules, so it runs only with a checkout of it first on PYTHONPATH. All data is made up.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import timm
import torch
import yaml
from safetensors.torch import save_file

import mosformer
from mosformer.cli import main
from mosformer.config.settings import load_settings
from mosformer.datasets.digests import recording_id
from mosformer.datasets.source_files import SourceFile
from mosformer.formats.corrections import CORRECTION
from mosformer.plan.plan import Plan
from mosformer.plan.reports import plan_cases
from tests.jobs import run_pending_jobs
from tests.support import documented

RELEASE = Path(mosformer.__file__).parents[1]
PHASES = ["Access", "Dissection", "Closure"]
COURSES = {"a": [6, 9, 5], "b": [4, 7, 7], "c": [5, 6, 5], "d": [7, 6, 6], "e": [5, 8, 4], "f": [6, 5, 7]}
COLOURS = np.array([(190, 70, 60), (70, 180, 80), (60, 80, 190)])
DATASET = {
    "source": "operations",
    "phases": PHASES,
    "labels": {"file": "{video}.csv"},
    "splits": {"train": ["a", "b", "c"], "val": ["e", "f"], "test": "d"},
}
ENCODER = {"name": "test_efficientnet_ln", "weights": "encoder.safetensors", "mean": [0.5] * 3, "std": [0.25] * 3}
BRIEF = {"epochs": 2, "steps_per_epoch": 10, "batch_size": 32}
MEMORY = {
    "model": {"members": 2, "width": 8, "horizons": [2, 8]},
    "training": {**BRIEF, "stretched_copies": 2},
}
SETTINGS = {
    "preset": "laptop",
    "frame_size": 12,
    "use_datasets": ["video", "features"],
    "datasets": {"video": DATASET, "features": {**DATASET, "features_file": "{video}.npy", "features": {"rate": 1}}},
    "model": {
        "window": {"frames": 4, "stride": 2, "size": 8},
        "encoder": ENCODER,
        "backbone": {"patch_size": 4, "width": 8, "mlp_ratio": 1},
    },
    "training": {"epochs": 2, "batch_size": 8, "sample_every": 1},
    "use_variants": ["baseline", "TeCNO", "HMM", "E", "E-offline", "E on top", "own"],
    "variants": {
        "baseline": {"datasets": "features"},
        "TeCNO": {"method": "tecno", "model": {"width": 4, "layers": 2}, "training": {"epochs": 2, "min_epochs": 1}},
        "HMM": {"method": "hmm", "datasets": "features", "model": {"members": 2}, "training": BRIEF},
        "E": {"method": "evidence", **MEMORY},
        "E-offline": {"method": "evidence_offline", **MEMORY},
        "E on top": {"method": "evidence", "on_top_of": "baseline", "datasets": "features", **MEMORY},
        "own": {"method": "own_method:Linear", "datasets": "features", "training": {"epochs": 2}},
    },
}


def write_operations():
    Path("operations").mkdir()
    for number, (video, lengths) in enumerate(COURSES.items()):
        rng, phases = np.random.default_rng(number), np.repeat(range(3), lengths)
        blocks = COLOURS[phases.repeat(2), None, None] + rng.integers(-50, 50, (2 * len(phases), 3, 4, 3))
        pictures = blocks.astype(np.uint8).repeat(8, 1).repeat(8, 2)
        encoding = f"-f rawvideo -pix_fmt rgb24 -s 32x24 -r 2 -i pipe: -pix_fmt yuv420p operations/{video}.mp4"
        subprocess.run(["ffmpeg", "-loglevel", "error", *encoding.split()], input=pictures.tobytes(), check=True)
        features = np.eye(3, 5)[phases] + rng.normal(0, 0.6, (len(phases), 5))
        np.save(f"operations/{video}.npy", features.astype(np.float32))
        rows = [f"{second},{PHASES[phase]}\n" for second, phase in enumerate(phases)]
        Path(f"operations/{video}.csv").write_text("second,phase\n" + "".join(rows))


def write_encoder():
    """Its numbers repeat, so that the archive stays small."""
    weights, cycle = timm.create_model(ENCODER["name"], num_classes=0).state_dict(), torch.randn(101)
    for tensor in weights.values():
        if tensor.ndim > 1:
            tensor.copy_(cycle[torch.arange(tensor.numel()) % len(cycle)].view(tensor.shape) / 4)
    save_file(weights, ENCODER["weights"])


def write_own_method():
    """The manual's method on windows, with a helper module that it imports."""
    text = documented("own-method.md", "python")[1].replace("windows.flatten(1)", "own_layers.flat(windows)")
    Path("own_method.py").write_text(text.replace("import mosformer\n", "import mosformer\nimport own_layers\n"))
    Path("own_layers.py").write_text("def flat(windows):\n    return windows.flatten(1)\n")


def live_probabilities(dataset, seconds):
    recognizer = mosformer.Recognizer(f"results/laptop/final/{dataset}.safetensors")
    for second in seconds[:11]:
        recognizer.step(second)
    recognizer.save(f"{dataset}.state")
    return [recognizer.step(second).probabilities.tolist() for second in seconds[11:]]


def write_study():
    """Two operations under study ids, of which one has been corrected."""
    Path("cohort").mkdir()
    shutil.copy("operations/d.mp4", "cohort/first.mp4")
    shutil.copy("operations/e.mp4", "cohort/second.mp4")
    Path("key.csv").write_text("study_id,name\nS1,first\nS2,second\n")
    Path("study/corrections").mkdir(parents=True)
    CORRECTION.write_json(
        Path("study/corrections/S1.corrected.json"),
        video="S1",
        recording=recording_id(SourceFile(Path("cohort/first.mp4"))),
        saved="2026-01-01T12:00:00Z",
        segments=[{"start": 0, "end": 3, "phase_name": "Access"}, {"start": 3, "end": 19, "phase_name": "Closure"}],
    )
    command = "results/laptop/final/video.safetensors cohort --study-ids key.csv -o study/all.xlsx -o study/all.csv"
    assert not main(["predict", *command.split()])


def folders(preset):
    plan = Plan(load_settings({"preset": preset, "use_variants": "all"}))
    return sorted([*plan.data, *plan.folds, *plan.steps, *plan.features, *plan.runs, *plan_cases(plan)])


def write_project(expected):
    torch.manual_seed(0)
    write_operations()
    write_encoder()
    write_own_method()
    Path("config.yaml").write_text(yaml.safe_dump(SETTINGS))
    plan = run_pending_jobs(with_final=True)
    command = [sys.executable, "-m", "snakemake", "--snakefile", RELEASE / "Snakefile", "--cores", "1"]
    subprocess.run([*command, "results/table1.tex", "final"], check=True)
    frames = mosformer.open_frames(next(data for data in plan.data.values() if data.name == "video").store("d"))
    seconds = {"video": frames[:], "features": np.load("operations/d.npy")}
    live = {dataset: live_probabilities(dataset, each) for dataset, each in seconds.items()}
    (expected / "live.json").write_text(json.dumps(live))
    for dataset, suffix in {"video": "mp4", "features": "npy"}.items():
        model, output = f"results/laptop/final/{dataset}.safetensors", f"{expected}/{dataset}-offline.parquet"
        assert not main(["predict", model, f"operations/d.{suffix}", "--offline", "-o", output])
    write_study()


if __name__ == "__main__":
    target = Path(__file__).absolute().with_name("release-2.zip")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for folder in ("project", "expected"):
            Path(folder).mkdir()
        names = {preset: folders(preset) for preset in ("demo", "sample", "paper", "laptop", "sample-laptop", "tools")}
        Path("expected/folders.json").write_text(json.dumps(names))
        with chdir("project"):
            sys.path.append(str(Path.cwd()))
            write_project(Path("../expected").absolute())
        with zipfile.ZipFile(target, "w") as archive:
            for path in sorted(Path().rglob("*")):
                is_kept = {".snakemake", "__pycache__", "resume"}.isdisjoint(path.parts) or "metadata" in path.parts
                if path.is_file() and is_kept and path.suffix != ".log" and path.name != "lock":
                    archive.writestr(zipfile.ZipInfo(str(path)), path.read_bytes(), zipfile.ZIP_LZMA)
