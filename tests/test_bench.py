from itertools import count
from types import SimpleNamespace

import pytest

from mosformer.bench import extraction, workloads
from mosformer.bench.rows import image_rows, official_operations
from mosformer.config.model import ModelSettings
from mosformer.errors import InputError
from mosformer.layers import timing

PEER = """
from torch import nn

def build():
    return nn.Sequential(nn.Flatten(), nn.Linear(16 * 3 * 32 * 32, 7))
"""


def test_the_official_models_operations():
    assert official_operations(ModelSettings()) == pytest.approx(0.918e12, abs=0.001e12)


def test_every_row_is_measured(tmp_path, monkeypatch, cli):
    """All work is really done, but on a clock that ticks once between two looks, so each figure is known."""
    (tmp_path / "some_peer.py").write_text(PEER)
    monkeypatch.chdir(tmp_path)
    for module, name, value in [
        (workloads, "_SECONDS", 72),
        (workloads, "_STEPS", 2),
        (workloads, "_WARM_UP_STEPS", 1),
        (timing, "perf_counter", count().__next__),
        (extraction, "_LOOPS", 1),
        (extraction, "_TRIES", 1),
    ]:
        monkeypatch.setattr(module, name, value)
    status, output, _ = cli("bench", "--small", "--peer", "some_peer:build")
    small = ModelSettings(window={"size": 32}, backbone={"width": 32, "depth": 2, "heads": 2})
    limit = 30 * 2 * 1024**3 / official_operations(small)
    assert status == 0
    assert [(line[50:87].strip(), line[112:].strip()) for line in output.splitlines()[1:-1]] == [
        (f"{limit:,.0f} clips/s", ""),
        ("48.0 clips/s (1.00x plain eager)", ""),
        (f"{3 * 48 / limit:.0%}", "MISSED"),
        ("0.0%", "met"),
        ("72.0 clips/s (1.00x plain eager)", ""),
        (f"{72 / limit:.0%}", "MISSED"),
        ("100%", "met"),
        ("20.00 ms (1.00x plain eager)", ""),
        ("0.0%", "met"),
        ("0.0%", "met"),
        ("1.00x", "MISSED"),
        ("1.50x", "MISSED"),
        ("1.00x", "MISSED"),
        *((f"{2 * frames} frames/s, 0.0% lost to data", "") for frames in (80, 64, 100, 40 * 2, 8 * 2)),
        *[("72 frames/s", "")] * 4,
        ("216 clips/s", "MISSED"),
        ("1.00x", "met"),
    ]


def test_a_stage_that_does_not_fit_the_card_leaves_the_other_rows(monkeypatch):
    def training(model):
        if model.description.method == "tmrnet_bank":
            raise InputError("the GPU has too little memory")
        return workloads.TrainingRate(clips=5, waiting=0, micro_batch=1)

    work = SimpleNamespace(device="cpu", training=training, feature_extraction=lambda _: 3)
    measured = [row.measured for row in image_rows(work, small=True)]
    assert measured[3:6] == [
        "not measured: the GPU has too little memory",
        "10 frames/s, 0.0% lost to data",
        "3 frames/s",
    ]
