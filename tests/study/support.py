import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import timm
import torch
from safetensors.torch import save_file

from mosformer.datasets.recordings import recording_at
from mosformer.datasets.source_files import recording_id
from tests.support import encode

NAMES = ["=1+1", "</script>", "a;b=c#d"]
COLOURS = np.array([(200, 40, 40), (40, 200, 40), (40, 40, 200), (120, 116, 104)], np.uint8)
GREY = 3  # which no phase looks like


def film(path, course, *options, fps=5, side=32):
    """`course` has a colour and its seconds for each stretch."""
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_encoded(path.suffix, tuple(course), options, fps, side))
    return path


@cache
def _encoded(suffix, course, options, fps, side):
    colours = np.concatenate([COLOURS[[colour] * round(seconds * fps)] for colour, seconds in course])
    frames = np.tile(colours[:, None, None], (1, side, side, 1))
    with TemporaryDirectory() as folder:
        return encode(Path(folder, f"film{suffix}"), frames, *options, fps=fps).read_bytes()


def sheet(workbook="study.xlsx", name="Operations"):
    return pd.read_excel(workbook, sheet_name=name, index_col=0)


def durations(table, operation):
    return table.loc[operation, [f"{name} (s)" for name in NAMES]].tolist()


def correct(path, video, recording, ends, saved="2026-01-01T00:00:00Z", **more):
    """As the review page saves it. Each phase lasts until its end."""
    segments = [
        {"start": start, "end": end, "phase_name": name}
        for start, end, name in zip([0, *ends], ends, NAMES, strict=False)
    ]
    content = {"video": video, "recording": recording_id(recording_at(Path(recording))), "saved": saved, **more}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps({"format": "correction", "version": 1, **content, "segments": segments}))


def tiny_encoder(folder):
    """The settings that put a tiny encoder from a file in the place of the pretrained one."""
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit").state_dict(), weights := folder / "encoder.safetensors")
    return {
        "frame_size": 32,
        "model": {
            "encoder": {"name": "test_vit", "weights": str(weights), "mean": [0.5] * 3, "std": [0.5] * 3},
            "window": {"size": 32},
        },
        "compute": {"encoding_jobs": 1},
    }
