"""docs/own-dataset.md, followed as a new user would: with the wheel, in a folder far from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from datetime import time

import numpy as np
import openpyxl
import pandas as pd
import pytest
import timm
import torch
import yaml
from safetensors.torch import save_file

from mosformer.config.section import merge
from tests.support import CHECKOUT, OFF, documented, encode

PHASES = ["Access", "Dissection", "Closure"]
COLOURS = np.array([(200, 40, 40), (40, 200, 40), (40, 40, 200)], np.uint8)
# All that differs from the page: a tiny encoder from a file, a short training, and a backbone of the user's own.
SMALL = {
    "frame_size": 32,
    "model": {
        "encoder": {"name": "test_vit", "weights": "encoder.safetensors", "mean": [0.5] * 3, "std": [0.5] * 3},
        "window": {"size": 32, "frames": 1},
    },
    "training": {"epochs": 12, "sample_every": 1, "batch_size": 16, "learning_rate": 0.01},
    "variants": {"baseline": OFF, "M*": OFF, "M": OFF, "M+": {"model": {"backbone": "own_backbone:build"}}},
}


def install_wheel(folder):
    """Into an environment of its own, which borrows only the dependencies from this one."""
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=CHECKOUT, check=True)
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", *folder.glob("*.whl")], check=True)
    (next(folder.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))


def film(path, lengths):
    encode(path, np.tile(COLOURS.repeat(lengths, axis=0)[:, None, None], (1, 32, 32, 1)), fps=1)


def test_from_videos_and_a_spreadsheet_to_a_table_and_subtitles(tmp_path):
    set_up, use = documented("own-dataset.md", "sh")
    install_wheel(tmp_path / "environment")
    (work := tmp_path / "work/operations").mkdir(parents=True)

    def shell(commands):
        environment = {
            **os.environ,
            "PATH": f"{tmp_path}/environment/bin:{os.environ['PATH']}",
            "PYTHONPATH": str(work.parent),
        }
        subprocess.run(["bash", "-ec", commands], cwd=work.parent, env=environment, check=True)

    shell(set_up)
    assert (work.parent / "profiles/slurm/config.yaml").exists()
    workbook = openpyxl.Workbook()
    workbook.active.append(["Video", "Start", "End", "Phase"])
    for case in range(1, 5):
        film(work / f"case {case}.mp4", lengths := [5 + case, 12, 9 - case])
        for phase, length, end in zip(PHASES, lengths, np.cumsum(lengths), strict=True):
            workbook.active.append([f"case {case}", time(second=end - length), time(second=end), phase])
    workbook.save(work / "phases.xlsx")
    film(work.parent / "new.mp4", [7, 10, 4])
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit").state_dict(), work.parent / "encoder.safetensors")
    shutil.copy(CHECKOUT / "tests/use/own_backbone.py", work.parent)
    described = yaml.safe_load(documented("own-dataset.md", "yaml")[0])
    (work.parent / "config.yaml").write_text(yaml.safe_dump(merge(described, SMALL)))
    shell(use)

    assert pd.read_csv(work.parent / "results/table1.csv").Accuracy.tolist() == pytest.approx([100] * 3, abs=10)
    cues = re.findall(r"00:00:(\d\d).000 --> .*\n(.*)", (work.parent / "new.vtt").read_text())
    assert cues == [("00", "Access"), ("07", "Dissection"), ("17", "Closure")]


def test_help_imports_no_library():
    program = "import sys, mosformer.cli; mosformer.cli.build_parser().format_help(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    assert {"numpy", "pydantic", "yaml", "torch"}.isdisjoint(loaded.split())
