import os
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from mosformer.datasets.video.program import find_ffmpeg
from mosformer.methods.models import build_model, save
from mosformer.methods.stages import parse_description
from tests.datasets.test_transport import split_by_size
from tests.study.support import NAMES, correct, film
from tests.videos import ffmpeg


def test_label_files_in_the_way_are_replaced_only_on_request(predict):
    film("ops/a.mp4", [(0, 2)])
    film("ops/b.mp4", [(1, 2)])
    Path("ops/b.csv").write_text(labels := "start,end,phase\n0,2,Access\n")
    status, _, errors = predict("ops", "-o", "ops.csv")
    assert (status, "ops/b.csv: may hold your own work" in errors) == (2, True)
    assert [file.read_text() for file in Path("ops").glob("*.csv")] == [labels]
    assert predict("ops", "-o", "ops.csv", "--overwrite")[0] == predict("ops", "-o", "ops.csv")[0] == 0
    assert pd.read_csv("ops/b.csv").phase.tolist() == [1, 1]


def test_a_split_stream_that_an_earlier_release_joined_wrongly_is_recognised_again(predict, monkeypatch):
    split_by_size(Path(), [0.36, 0.62], has_sound=False)
    kept = []
    for is_earlier_release in (True, False, False):
        with monkeypatch.context() as patch:
            if is_earlier_release:
                patch.setattr("mosformer.study.run.has_split_stream", lambda _: False)
            assert predict("op", "--join", "-o", "out/study.xlsx")[0] == 0
        kept.append(len(list(Path("out").rglob("*.parquet"))))
    assert kept == [1, 2, 2]


def test_an_input_is_never_replaced(predict, cli):
    described = {"method": "tecno", "settings": {}, "phases": NAMES, "features": {}, "channels": 2}
    save(build_model(parse_description(described, "test")), Path("model"))
    Path("feats").mkdir()
    Path("feats/a.csv").write_text(features := "second,x,y\n0,0.5,1.5\n1,2.5,3.5\n")
    Path("link.csv").symlink_to("feats/a.csv")
    assert cli("predict", "model", "feats", "-o", "out.csv")[0] == 0
    for source, output in [("feats", "feats.csv"), ("feats/a.csv", "feats/a.csv"), ("link.csv", "feats/a.csv")]:
        assert cli("predict", "model", source, "-o", output, "--overwrite")[0] == 2
    assert Path("feats/a.csv").read_text() == features

    video = film("case.review-copy.mp4", [(0, 1)], "-pix_fmt", "yuv444p")
    assert "is an input" in predict(video, "-o", "case.html", "--overwrite")[2]
    correct("case.json", "case", video, [1])
    assert "never written over" in predict(video, "-o", "case.json", "--overwrite")[2]


def edit(path):
    if path.suffix != ".xlsx":
        path.write_text(path.read_text().replace("=1+1", "mine"))
        return
    workbook = openpyxl.load_workbook(path)
    workbook.create_sheet("Mine")
    workbook.save(path)


@pytest.mark.parametrize(
    ("output", "has_records"),
    [(Path("out.csv"), True), (Path("out.vtt"), False), (Path("out.xlsx"), True), (Path("out.xlsx"), False)],
    ids=str,
)
def test_our_own_output_is_replaced_until_someone_has_worked_in_it(predict, output, has_records):
    def run():
        if not has_records:
            shutil.rmtree(".mosformer-progress", ignore_errors=True)
        return predict("case.mp4", "-o", output)[0]

    film("case.mp4", [(0, 2)])
    assert run() == run() == 0
    film("case.mp4", [(0, 3)])
    assert predict("case.mp4", "-o", output)[0] == 0
    edit(output)
    edited = output.read_bytes()
    assert (run(), output.read_bytes()) == (2, edited)


def test_pages_figures_and_videos_are_known_as_ours_without_their_records(predict):
    film("cohort/case.avi", [(0, 2)])
    outputs = [
        word for suffix in ("html", "mkv", "parquet", "json", "pdf", "png", "svg") for word in ("-o", f"out.{suffix}")
    ]
    assert predict("cohort", *outputs)[0] == 0
    shutil.rmtree(".mosformer-progress")
    assert predict("cohort", *outputs)[0] == 0


def test_a_label_sheet_with_the_workbooks_name_is_kept(predict):
    openpyxl.Workbook().save("phases.xlsx")
    assert "phases.xlsx: may hold your own work" in predict(film("case.mp4", [(0, 1)]), "-o", "phases.xlsx")[2]


def test_a_video_that_the_disk_cannot_take_is_an_error_and_is_made_by_the_next_run(predict, tmp_path):
    video = film("case.mp4", [(0, 3)], "-vf", "noise=alls=40:allf=t", "-crf", "5", side=64)
    (limited := tmp_path / "bin/ffmpeg").parent.mkdir()
    blocks = video.stat().st_size // 3 // 512
    limited.write_text(f"#!/bin/sh\ntrap '' XFSZ\nulimit -f {blocks}\nexec {find_ffmpeg()} \"$@\"\n")
    limited.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(limited.parent), prepend=os.pathsep)
        status, _, errors = predict(video, "-o", "out.mkv")
    assert (status, "File too large" in errors, list(Path().glob("**/*.mkv"))) == (2, True, [])
    assert predict(video, "-o", "out.mkv")[0] == 0
    assert len(ffmpeg("-i", "out.mkv", "-map", "0:v", "-s", "1x1", "-pix_fmt", "gray", "-f", "rawvideo", "-")) == 15
