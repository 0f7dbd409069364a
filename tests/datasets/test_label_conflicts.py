"""What a label file says of itself is used, or its conflict with the settings is named."""

import json
import tracemalloc

import numpy as np
import openpyxl
import pytest

from mosformer import InputError
from mosformer.config.dataset import Dataset
from mosformer.datasets.alignment import ReadLabels, gather_labels, overlap
from mosformer.datasets.labels.reading import read_labels, read_one_label_file
from mosformer.datasets.labels.workbooks import read_sheets
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.sources import Source
from mosformer.formats.phases import UNLABELLED
from mosformer.predict import WRITERS, Prediction

PHASES = ["Access", "Cut", "Closure"]


def dataset(videos=("a", "b"), **labels):
    splits = {"train": videos[0], "test": list(videos[1:])}
    return Dataset(phases=PHASES, labels={"file": "{video}.csv", **labels}, splits=splits)


@pytest.fixture
def read(tmp_path):
    def run(text, name="a.csv", **labels):
        (tmp_path / name).write_text(text, "utf-8")
        return read_one_label_file(tmp_path / name, dataset(**labels)).tolist()

    return run


@pytest.mark.parametrize("other", [-1, "-1"])
@pytest.mark.parametrize("spelling", ["-1", "-1.0", "\N{MINUS SIGN}1"])
def test_a_number_keeps_its_sign(read, spelling, other):
    assert read(f"second,phase\n0,{spelling}\n1,1\n2,3", not_phases=[other]) == [UNLABELLED, 0, 2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps({"fps": 30, "segments": [{"start_frame": 0, "end_frame": 60, "label": "Cut"}]})),
        ("a.json", json.dumps({"info": {"frameRate": 30}, "labels": ["Cut"] * 60})),
        ("a.csv", "start frame,end frame,FPS,phase\n0,60,30.0,Cut"),
        ("a.csv", "Frame rate,30\nstart frame,end frame,phase\n0,60,Cut"),
        ("a.csv", "start (frames at 30 fps),end (frames at 30 fps),phase\n0,60,Cut"),
    ],
    ids=["key", "nested key", "column", "title", "heading"],
)
def test_a_stated_frame_rate_is_used_or_its_conflict_named(read, name, text):
    assert read(text, name) == read(text, name, fps=30) == [1, 1]
    with pytest.raises(InputError, match=r"30 frames a second, but `labels\.fps` is 29\.97"):
        read(text, name, fps=29.97)


def test_a_frame_rate_has_no_bearing_on_seconds(read):
    assert read("start (s),end (s),fps,phase\n0,2,30,Cut", fps=5) == [1, 1]


def test_a_video_without_a_frame_rate_is_named(read):
    with pytest.raises(InputError, match=r"set `labels\.fps\.a`"):
        read("frame,phase\n0,Cut", fps={"b": 25})


@pytest.mark.parametrize("correction", ["2", "Closure", "Closur"])
def test_a_correction_to_our_own_csv_is_never_lost(tmp_path, read, correction):
    WRITERS[".csv"](Prediction("a", PHASES, np.array([0, 1]), np.ones(2, np.float32)), path := tmp_path / "out.csv")
    assert read(path.read_text()) == [0, 1]
    corrected = path.read_text().replace("1,1,Cut", f"1,{correction},Cut")
    with pytest.raises(InputError, match=r"line 3: .*Cut.* stands beside.*labels\.columns\.phase"):
        read(corrected)
    if correction != "Closur":
        assert read(corrected, columns={"phase": "phase"}) == [0, 2]


def test_a_name_has_one_number_throughout(read, caplog):
    assert read("second,label_id,label\n0,1,Access\n1,2,Cut") == [0, 1]
    assert not caplog.text
    assert read("second,label_id,label\n0,0,Access\n1,2,Cut\n2,1,Closure") == [0, 1, 2]
    assert "line 3: Cut stands beside the number 2, but is phase 1" in caplog.text
    with pytest.raises(InputError, match="line 3: Access stands beside the number 1"):
        read("second,label_id,label\n0,0,Access\n1,1,Access")


@pytest.mark.parametrize("videos", [("P1_12", "P11_2"), ("1", "01"), ("a_b", "ab"), ("x", "X"), ("-1", "1")])
def test_two_names_are_never_taken_for_one(tmp_path, videos):
    described, file = dataset(videos, file="all.csv"), SourceFile(tmp_path / "all.csv")
    first = f"video,from,to,phase\n{videos[0]},0:00,0:01,Access\n"
    file.path.write_text(f"{first}{videos[1]},0:00,0:01,Closure")
    np.testing.assert_equal(read_labels(dict.fromkeys(videos, file), described), {videos[0]: [0], videos[1]: [2]})
    file.path.write_text(first)
    with pytest.raises(InputError, match="has no rows for"):
        read_labels({videos[1]: file}, described)


def test_rows_that_match_no_video_get_a_warning(tmp_path, caplog):
    rows = "case 1,0:00,0:01,Cut\ncsae 1,0:01,0:02,Cut\ncase 2,0:00,0:01,Cut"
    (path := tmp_path / "all.csv").write_text(f"video,from,to,phase\n{rows}")
    assert read_one_label_file(path, dataset(["case 1", "case 2"], file="all.csv"), "case 1").tolist() == [1]
    assert "its rows for csae 1 are not used" in caplog.text


def test_a_file_whose_rows_name_another_video_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("video,second,phase\nb,0,Cut")
    with pytest.raises(InputError, match="is named after a, but its rows name b"):
        read_labels({"a": SourceFile(path)}, dataset())


def test_blank_rows_among_labels_without_times(read, caplog):
    assert read("Access\n\nCut", fps=1, not_phases=[""]) == [0, UNLABELLED, 1]
    assert read("Access\n\nCut", fps=1) == [0, 1]
    assert "blank rows take no time" in caplog.text
    with pytest.raises(InputError, match="entry 2: has no phase"):
        read('["Access", null, "Cut"]', "a.json", fps=1)


def test_the_last_change_point_lasts_as_long_as_the_video(tmp_path):
    (tmp_path / "all.csv").write_text("video,second,phase\na,2,Access\na,5,Cut\nb,0,Closure")
    described = dataset(file="all.csv")
    gather_labels(described, Source([tmp_path])).write(tmp_path / "labels.parquet", PHASES)
    labels = ReadLabels.read(tmp_path / "labels.parquet")
    assert overlap(labels.phases["a"], 100, described, "all.csv") == (2, 100)
    assert labels.up_to("a", 100).tolist() == [UNLABELLED] * 2 + [0] * 3 + [1] * 95
    assert labels.up_to("b", 4).tolist() == [2] * 4
    with pytest.raises(InputError, match="the labels end at 6 s, but the video at 3 s"):
        overlap(labels.phases["a"], 3, described, "all.csv")


def test_a_sheet_of_notes_is_passed_over_but_a_second_table_is_not(tmp_path):
    workbook, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    workbook.active.append(["Labelled by Ann", "in May"])
    workbook.create_sheet("Ann").append(["0:00", "0:01", "Cut"])
    workbook.save(path)
    assert read_one_label_file(path, dataset()).tolist() == [1]
    workbook.create_sheet("Ben").append(["0:00", "0:01", "Closure"])
    workbook.save(path)
    with pytest.raises(InputError, match=r"has the sheets Ann, Ben; choose one in `labels\.sheet`"):
        read_one_label_file(path, dataset())
    assert read_one_label_file(path, dataset(sheet="Ben")).tolist() == [2]


def test_a_workbook_costs_only_what_its_filled_cells_do(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Start (s)", "End (s)", "Phase"])
    for row in range(200):
        workbook.active.append([row, row + 1, "Cut"])
    for row in [2, *range(100, 202)]:
        workbook.active.cell(row, 16384, "a note" if row > 2 else " ")
    workbook.save(path := tmp_path / "a.xlsx")
    assert read_one_label_file(path, dataset()).tolist() == [1] * 200
    tracemalloc.start()
    try:
        read_sheets(path.read_bytes(), path, None)
        assert tracemalloc.get_traced_memory()[1] < 200 * 16384  # a byte for each cell, where a list takes eight
    finally:
        tracemalloc.stop()
