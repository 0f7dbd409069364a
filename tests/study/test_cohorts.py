import os
import shutil
import zipfile
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import openpyxl
import pandas as pd
import pytest

import mosformer
from mosformer.methods.models import save
from mosformer.study import run
from mosformer.study.operations import Operation
from tests.study.support import COLOURS, GREY, NAMES, correct, durations, film, sheet


@pytest.fixture
def cohort(predict):
    film("cohort/Meier/part 2.mp4", [(0, 2.4)])
    film("cohort/Meier/part 10.mkv", [(0, 0.6), (1, 4), (2, 2)], side=48, fps=10)
    film("cohort/=2+2.mp4", [(0, 2), (2, 3)])
    return "cohort", "--cohort"


@pytest.fixture
def recognised(monkeypatch):
    """The operations that have gone through the model."""
    titles, usual = [], Operation.read
    monkeypatch.setattr(Operation, "read", lambda self, model: titles.append(self.title) or usual(self, model))
    return titles


def test_the_workbook_tells_an_absent_phase_from_a_failure_and_keeps_names_as_text(cohort, predict, recognised):
    Path("cohort/broken.mp4").write_text("no video")
    status, output, errors = predict(*cohort, "-o", "study.xlsx", "-o", "out.csv", "-o", "out.json")
    assert (status, "broken.mp4: is truncated or not a video" in errors) == (2, True)
    assert "part 2.mp4, part 10.mkv" in output
    assert "[3/3, about" in errors
    assert sorted(recognised) == ["=2+2.mp4", "Meier", "broken.mp4"]

    table = sheet()
    assert table.Status.to_dict() == {"=2+2": "predicted", "broken": "failed", "Meier": "predicted"}
    assert (durations(table, "Meier"), durations(table, "=2+2")) == ([3, 4, 2], [2, 0, 3])
    assert np.isnan([*durations(table, "broken"), table["Total (s)"]["broken"]]).all()
    assert "broken.mp4" in table.Problem["broken"]
    summary = sheet(name="Summary")
    assert summary.loc[[*NAMES, "Total"], "Mean (s)"].tolist() == [2.5, 4, 2.5, 7]
    assert summary.loc["Total"].tolist() == [2, 7, 2.8, 5, 6, 7, 8, 9]
    assert sheet(name="Segments").loc["Meier", "Start in part (s)"].tolist() == [0, 0.6, 4.6]
    cells = [cell for each in openpyxl.load_workbook("study.xlsx") for row in each.rows for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}

    assert sorted(path.stem for path in Path("out").glob("*.csv")) == ["=2+2", "Meier"]
    seconds = pd.read_csv("out/Meier.csv")
    assert (seconds.part[2:4].tolist(), seconds.part_second[2:4].tolist()) == (["part 2.mp4", "part 10.mkv"], [2, 0.6])
    assert list(pd.read_csv("out/=2+2.csv")) == ["second", "phase", "phase_name", "confidence"]


def test_without_a_flag_subfolders_get_a_warning(cohort, predict, caplog):
    assert predict("cohort", "-o", "out.csv")[0] == 0
    assert "the videos in Meier are passed over; --cohort" in caplog.text
    assert [path.name for path in Path("out").iterdir()] == ["=2+2.csv"]


def test_the_doubtful_and_the_disordered_are_flagged_and_come_first(predict):
    for name, course in {"a": [(0, 2), (1, 2)], "b": [(1, 2), (0, 2)], "c": [(0, 1), (GREY, 1)]}.items():
        film(f"cohort/{name}.mp4", course)
    predict("cohort", "-o", "study.xlsx")
    assert sheet()["Review order"].tolist() == [3, 2, 1]
    assert sheet().Flags.fillna("").tolist() == ["", "unusual order: </script> to =1+1", "low confidence"]


def test_a_stopped_run_goes_on_but_not_with_another_recording_or_model(cohort, predict, recognised, model_file, cli):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "prediction_flags", Mock(side_effect=KeyboardInterrupt))
        assert predict(*cohort, "-o", "study.xlsx")[0] == 130
    predict(*cohort, "-o", "study.xlsx")
    predict(*cohort, "-o", "study.xlsx", "-o", "out.parquet")
    assert recognised == ["=2+2.mp4", "Meier"]
    assert pd.read_parquet("out/Meier.parquet").part.unique().tolist() == ["part 2.mp4", "part 10.mkv"]

    film("cohort/Meier/part 2.mp4", [(1, 2.4)])
    predict(*cohort, "-o", "study.xlsx", "-o", "out.parquet")
    assert recognised[2:] == ["Meier"]
    assert pd.read_parquet("out/Meier.parquet").phase.tolist() == [1] * 7 + [2] * 2

    other = mosformer.load(model_file, trust="by_colour")
    other.head.bias.data[0] = 100
    save(other, Path("other"))
    cli("predict", "other", "--trust", "by_colour", *cohort, "-o", "study.xlsx")
    assert durations(sheet(), "Meier") == [9, 0, 0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"start": 1', '"start": 0', "segment 2 should start at 1 s"),
        ("=1+1", "Closure", "has the phases Closure"),
        ('"end": 9', '"end": 90', "ends at 90 s, but its recording at 9 s"),
        ("{", "", "is not a mosformer correction"),
    ],
)
def test_a_bad_correction_is_named(cohort, predict, old, new, message):
    correct(path := Path("corrections/Meier.corrected.json"), "Meier", "cohort/Meier", [1, 2, 9])
    path.write_text(path.read_text().replace(old, new))
    status, _, errors = predict(*cohort, "-o", "study.xlsx")
    assert (status, f"{path}: " in errors, message in errors) == (2, True, True)


def test_with_study_ids_no_output_holds_a_name(predict):
    metadata = ("-metadata", "title=Meier", "-metadata:s:v", "title=Meier", "-metadata:s:v", "handler_name=Meier")
    in_the_stream = ("-bsf:v", f"h264_metadata=sei_user_data={'ab' * 16}+Meier")
    for colour, name in enumerate(["Meier/Meier 1.mp4", "Meier/Meier 2.mp4", "=Meier.mp4"]):
        film(f"cohort of Meier/{name}", [(colour, 2)], *metadata, *in_the_stream)
    shutil.copy("cohort of Meier/=Meier.mp4", "cohort of Meier/Copy of =Meier.mp4")
    correct("out/corrections/old.json", "S1", film("gone.mp4", [(0, 1)]), [1])
    for left_by_a_killed_run in (".partial-x/chapters.txt", ".partial-x/0.mkv", ".partial-1-Meier.mkv"):
        (file := Path("out/study", left_by_a_killed_run)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("Meier")
    Path("cohort of Meier/Meier broken.mp4").write_text("no video")
    outputs = [
        word for suffix in ("xlsx", "html", "mkv", "csv", "json", "svg") for word in ("-o", f"out/study.{suffix}")
    ]
    command = "cohort of Meier", "--cohort", "--study-ids", "key.csv", *outputs
    assert "Meier" not in predict(*command)[1]
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    assert sum(path.suffix in (".mkv", ".mp4") for path in files) == 4
    with zipfile.ZipFile("out/study.xlsx") as workbook:
        contents = [*map(workbook.read, workbook.namelist()), *(path.read_bytes() + bytes(path) for path in files)]
    assert not any(b"Meier" in content for content in contents)

    key = pd.read_csv("key.csv", index_col="name").study_id
    assert sorted([*key, key["'=Meier"] + " (copy 1)"]) == sheet("out/study.xlsx").index.tolist()
    Path("key.csv").write_text(f"study_id;name;age\nP1;Meier;50\n{key.iloc[0]};=Meier\n")  # as Excel saves it
    predict(*command)
    assert {"P1", key.iloc[0]} < set(sheet("out/study.xlsx").index)
    assert pd.read_csv("key.csv").age[0] == 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cohort", "--cohort", "-o", "cohort.mkv"], "would be taken for recordings"),
        (["cohort/Meier", "--join", "-o", "cohort/Meier/all.mkv"], "would be taken for recordings"),
        (["cohort/Meier/part 10.mkv", "-o", "cohort/Meier/part 10.mkv"], "is an input"),
        (["cohort/=2+2.mp4", "-o", "cohort/Meier/part 10.mkv"], "may hold your own work"),
        (["cohort", "-o", "out.csv", "--study-ids", "out/key.csv"], "must be kept apart"),
        (["cohort", "-o", "out.csv", "--offline"], "has no offline form"),
        (["-", "-o", "out.html"], "needs a video file"),
    ],
)
def test_what_would_do_harm_or_cannot_work_is_refused(cohort, predict, arguments, message):
    assert message in predict(*arguments)[2]
    assert [path.name for path in Path().iterdir()] == ["cohort"]


def test_ids_stay_through_a_move_but_a_name_that_recurs_gets_another(predict, caplog):
    def id_in(batch):
        assert predict(batch, "--study-ids", "key.csv", "-o", "study.xlsx", "-o", "study.csv")[0] == 0
        return sheet().index.item()

    film("first/a;b=c#d.mp4", [(0, 1)])
    film("second/a;b=c#d.mp4", [(1, 1)])
    predict("first", "-o", "study.csv")
    correct("corrections/May/done.json", "a;b=c#d", "first/a;b=c#d.mp4", [1])
    first = id_in("first")
    assert "corrections/May/done.json, study/a;b=c#d.csv: still named after recordings" in caplog.text
    assert id_in(Path("first").rename("moved")) == first != id_in("second")


def test_a_pages_copy_is_no_part_deeper_videos_are_named_and_any_file_name_will_do(predict, caplog):
    name = os.fsdecode(b"M\xfcller")
    predict(film(f"cohort/{name}/1.avi", [(0, 2)]), "-o", f"cohort/{name}/1.html")
    film("cohort/other/1.mp4", [(0, 1)])
    film("cohort/other/card 2/2.mp4", [(0, 1)])
    assert predict("cohort", "--cohort", "-o", "study.xlsx", "-o", "study.html")[0] == 0
    assert sheet()["Total (s)"].to_dict() == {"Müller": 2, "other": 1}
    assert "card 2/2.mp4: passed over" in caplog.text


def test_a_folder_of_images_gets_a_video_for_its_page(predict):
    Path("images").mkdir()
    for second in range(3):
        cv2.imwrite(f"images/{second}.png", np.tile(COLOURS[second, ::-1], (31, 45, 1)))
    assert predict("images", "-o", "case.html")[0] == 0
    predict("case.review-copy.mp4", "-o", "again.csv")
    assert pd.read_csv("again.csv").phase.tolist() == [0, 1, 2]
