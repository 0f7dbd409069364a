import shutil
from pathlib import Path

import pytest

from mosformer.datasets.recordings import recording_at
from mosformer.errors import InputError, noting
from mosformer.study.operations import require_one_series
from tests.study.support import film, sheet


def folder_of(folder, names):
    for name in names.split(", "):
        (folder / f"{name}.mp4").write_text(name)
    return recording_at(folder)


@pytest.mark.parametrize(
    ("names", "is_series"),
    [
        ("VID001, VID002", True),
        ("part 2, Part_10", True),
        ("00000, 00001, 00002", True),
        ("case, case (2), case (3)", True),
        ("case 7a, case 7b", True),
        ("patient 12 teil 1, patient 12 teil 2", True),
        ("GX010042, GX020042, GX010043", True),
        ("Abel, Berg, Costa", False),
        ("Abel 1, Berg 2", False),
        ("patient1, patient2, patient3", False),
        ("Case A, Case B", False),
        ("video01, video02", False),
        ("104233, 771902", False),
        ("case 1 part 1, case 1 part 2, case 2 part 1", False),
        ("2024-04-01, 2024-04-02", False),
        ("01.04.2024, 02.04.2024", False),
    ],
)
def test_only_what_is_plainly_one_series_is_joined(tmp_path, names, is_series):
    faults = []
    with noting(faults):
        require_one_series(folder_of(tmp_path, names))
    assert ["are not plainly the parts of one operation" in fault for fault in faults] == [True] * (not is_series)


def test_parts_that_are_named_by_their_times_must_follow_on(tmp_path):
    film(tmp_path / "20240401_083000.mp4", [(0, 1)])
    film(tmp_path / "20240401_083100.mp4", [(1, 1)])
    require_one_series(recording_at(tmp_path))
    film(tmp_path / "20240401_113000.mp4", [(2, 1)])
    with pytest.raises(InputError, match="not plainly"):
        require_one_series(recording_at(tmp_path))


def test_a_folder_of_patients_is_never_one_operation(predict):
    for colour, name in enumerate(["Abel", "Berg", "Costa"]):
        film(f"cohort/April/{name}.mp4", [(colour, 1)])
    assert "not plainly" in predict("cohort/April", "--join", "-o", "study.xlsx")[2]
    assert "not plainly" in predict("cohort/April", "--join", "--live")[2]
    assert "use --cohort" in predict("cohort", "--join", "-o", "study.xlsx")[2]
    assert predict("cohort", "--cohort", "-o", "study.xlsx")[0] == 2
    assert sheet().Status.to_dict() == {"April": "failed"}
    assert predict("cohort/April", "--cohort", "-o", "study.xlsx")[0] == 0
    assert sheet().index.tolist() == ["Abel", "Berg", "Costa"]


def test_a_joined_operation_whose_phases_start_over_or_that_lacks_a_part_is_flagged(predict, caplog):
    film("case/VID001.mp4", [(0, 2), (1, 1)])
    film("case/VID002.mp4", [(1, 1), (2, 2)])
    film("case/VID004.mp4", [(0, 1), (1, 2), (2, 1)])
    predict("case", "--join", "-o", "study.xlsx")
    assert sheet().Flags["case"].startswith("a part may be missing; phases start over in VID004.mp4; unusual order")
    assert caplog.messages == ["case: a part may be missing; phases start over in VID004.mp4"]


def test_parts_that_lie_loose_in_a_cohort_count_once(predict):
    for seconds, name in enumerate(["Dr. Abel part 1", "Dr. Abel part 2", "Berg part 1", "part 1", "Part_2"], start=1):
        film(f"cohort/{name}.mp4", [(0, seconds)])
    predict("cohort", "--cohort", "-o", "study.xlsx")
    assert sheet()["Total (s)"].to_dict() == {"Berg part 1": 3, "cohort": 9, "Dr. Abel": 3}
    predict("cohort", "-o", "each file.xlsx")
    assert sheet("each file.xlsx").Flags["Dr. Abel part 1"] == "may be one operation with Dr. Abel part 2"


def test_copies_count_once_and_nothing_that_is_missing_goes_unnoticed(predict):
    film("cohort/Abel.mp4", [(0, 2)])
    film("cohort/Berg/1.mp4", [(0, 1)])
    film("cohort/Berg/2.mp4", [(1, 3)])
    film("cohort/Dahl/1.mp4", [(1, 1)])
    for original, copy in {"Abel": "A copy of Abel", "Berg/1": "Berg/1 (1)", "Berg/2": "stray"}.items():
        shutil.copy(f"cohort/{original}.mp4", f"cohort/{copy}.mp4")
    for link in ("Costa.mp4", "Dahl/2.mp4", "Eder", "notes.pdf"):
        Path("cohort", link).symlink_to("unplugged")
    whole = film("Falk.ts", [(0, 4)], "-vf", "noise=alls=40:allf=t", "-bf", "0", side=64).read_bytes()
    Path("cohort/Falk.ts").write_bytes(whole[: len(whole) // 376 * 188 + 100])

    assert predict("cohort", "--cohort", "-o", "study.xlsx", "-o", "out.csv")[0] == 2
    table = sheet().fillna({"Flags": ""})
    assert {name: (row.Status, row.Flags) for name, row in table.iterrows()} == {
        "A copy of Abel": ("copy", "copy of Abel"),
        "Abel": ("predicted", ""),
        "Berg": ("predicted", "a copy of a part is left out"),
        "Costa": ("failed", ""),
        "Dahl": ("failed", ""),
        "Eder": ("failed", ""),
        "Falk": ("predicted", "the recording breaks off"),
        "stray": ("copy", "copy of a part of Berg"),
    }
    assert (table["Total (s)"]["Berg"], sheet(name="Summary")["Operations with it"]["Total"]) == (4, 3)
    assert sorted(file.stem for file in Path("out").iterdir()) == ["Abel", "Berg", "Falk"]
