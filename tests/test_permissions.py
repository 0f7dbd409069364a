"""Colleagues who share a folder can read each other's files, as far as the umask allows."""

import os
import stat

import numpy as np
import pytest
import torch

import mosformer
from mosformer.formats.files import atomic, write_text
from mosformer.formats.origins import write_origin
from mosformer.formats.tables import write_label_table
from mosformer.methods.models import save
from mosformer.runs.folder import RunFolder
from mosformer.training.loop import ResumeFolder
from tests.support import new_model, noise, store_video
from tests.training.support import run_job, training_job


def write_privately(folder):
    with atomic(folder / "private") as partial:
        partial.touch(mode=0o600)


WRITERS = {
    "model": lambda folder: save(new_model(), folder / "model.safetensors"),
    "resume state": lambda folder: ResumeFolder(RunFolder(folder)).save(1, {"weight": torch.ones(2)}, {}),
    "recogniser state": lambda folder: mosformer.Recognizer(new_model().eval()).save(folder / "state"),
    "store": lambda folder: store_video(folder, "video", noise(2)),
    "table": lambda folder: write_label_table(folder / "labels.parquet", {"video": np.zeros(2, int)}, ["P1"]),
    "record": lambda folder: write_origin(folder / "output", {}),
    "text": lambda folder: write_text(folder / "page.html", "text"),
    "any private writer": write_privately,
}


@pytest.fixture(params=[(0o022, 0o644), (0o002, 0o664), (0o077, 0o600)], ids=["022", "002", "077"])
def usual_mode(request):
    umask, mode = request.param
    before = os.umask(umask)
    yield mode
    os.umask(before)


def file_modes(folder):
    return [stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_has_the_permissions_that_the_umask_asks_for(tmp_path, usual_mode, kind):
    WRITERS[kind](tmp_path)
    assert file_modes(tmp_path) == [usual_mode]


def test_so_has_all_that_a_training_leaves(tmp_path, usual_mode):
    run = run_job(training_job(tmp_path, epochs=1), tmp_path / "run")
    assert run.model.exists()
    assert set(file_modes(tmp_path)) == {usual_mode}
