"""The app's server, as its pages use it."""

import json
import re
import shutil
import zipfile
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mosformer.app import recordings, worker
from mosformer.app.database import StudyFolder
from mosformer.app.training import Trainer, _advice, latest_model
from mosformer.errors import InputError
from mosformer.study import copies
from tests.study.client import ADDRESS, App, Refused, course, eventually
from tests.study.support import NAMES, correct, durations, film, sheet
from tests.support import encode
from tests.videos import ffmpeg, numbered_frames, read_numbers, with_sound

LENGTHS = {"Abel": 10, "Berg": 11, "Costa": 12, "Dahl": 13}


@pytest.fixture
def empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return App("study")


@pytest.fixture
def app(empty):
    for name, seconds in LENGTHS.items():
        film(f"recordings/{name}.mp4", [(0, 3), (1, 3), (2, seconds - 6)], "-metadata", f"title={name}")
    empty.set_up()
    return empty


def pixels(video, side=32):
    return np.frombuffer(ffmpeg("-i", video, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"), np.uint8).reshape(
        -1, side, side, 3
    )


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/secret/study", {"Origin": ADDRESS, "Sec-Fetch-Site": "same-origin"}, 200),
        ("/study", {}, 403),
        ("/", {}, 403),
        ("/secre/study", {}, 403),
        ("/secret/study", {"Origin": "http://127.0.0.1:1235"}, 403),
        ("/secret/study", {"Origin": "null"}, 403),
        ("/secret/study", {"Sec-Fetch-Site": "cross-site"}, 403),
        ("/secret/study", {"Host": "other.test:1234"}, 403),
        ("/secret/static/../database.py", {}, 404),
        ("/secret/editor/..%2Freview.py", {}, 404),
        ("/secret/exports/1/study.sqlite", {}, 404),
    ],
)
def test_it_answers_only_its_own_pages_and_only_with_its_own_files(empty, path, headers, status):
    assert empty.client.get(path, base_url=ADDRESS, headers=headers).status_code == status


def test_files_are_grouped_and_copies_and_damage_are_pointed_out(empty):
    names = [
        "Abel/VID002",
        "Abel/VID001",
        "April/video01",
        "April/video02",
        "May/video01",
        "Berg part 1",
        "Berg part 10",
    ]
    for seconds, name in enumerate(names, start=1):
        film(f"recordings/{name}.mp4", [(0, seconds)])
    shutil.copy("recordings/Abel/VID001.mp4", "recordings/stray.mp4")
    Path("recordings/broken.mp4").write_text("no video")
    whole = film("whole.mp4", [(1, 20)], "-vf", "noise=alls=40:allf=t", "-movflags", "faststart").read_bytes()
    Path("recordings/cut.mp4").write_bytes(whole[: len(whole) // 2])
    before = {file: file.read_bytes() for file in Path("recordings").rglob("*.mp4")}

    found = empty.set_up()
    assert {each["name"]: each["kind"] for each in found["left_out"]} == {"broken.mp4": "damaged", "stray.mp4": "copy"}
    assert {name: (row["parts"], row["flags"]) for name, row in empty.rows.items()} == {
        "Abel": (["VID001.mp4", "VID002.mp4"], []),
        "video01": (["video01.mp4"], []),
        "video02": (["video02.mp4"], []),
        "May": (["video01.mp4"], []),
        "Berg": (["Berg part 1.mp4", "Berg part 10.mp4"], ["a part may be missing"]),
        "cut": (["cut.mp4"], ["the recording breaks off"]),
    }
    film("recordings/later.mp4", [(2, 2)])
    again = empty.add("recordings")
    assert ([each["name"] for each in again["operations"]], again["known"]) == (["later"], 8)
    assert all(file.read_bytes() == content for file, content in before.items())


def test_numbered_loose_files_are_proposed_apart_with_a_hint_unless_patients_are_counted(empty):
    for seconds, name in enumerate(["Abel_1", "Abel_2", "Berg_1", "case_1", "case_2"], start=1):
        film(f"recordings/{name}.mp4", [(0, seconds)])
    assert {each["name"]: each["hints"] for each in empty.post("proposals", path="recordings")["operations"]} == {
        "Abel_1": ["may be one operation with Abel_2.mp4"],
        "Abel_2": ["may be one operation with Abel_1.mp4"],
        **{name: [] for name in ("Berg_1", "case_1", "case_2")},
    }


def history(app, name):
    return [row["action"] for row in app.get(f"{app.path_of(name)}/history", track="first")]


def test_an_operation_that_is_taken_out_comes_back_as_it_was(app):
    app.edit("Abel", course(1, 0))
    row, path = app.rows["Abel"], app.path_of("Abel")
    app.post(f"{path}/removal")
    assert "Abel" not in app.rows
    with pytest.raises(Refused, match="no longer in the study"):
        app.get(path, mode="label")
    app.add("recordings")
    assert (app.rows["Abel"], history(app, "Abel")) == (row, ["An edit"])


def test_each_file_keeps_its_phases_when_a_part_is_added_and_when_an_operation_is_split(empty):
    app, corner = empty, [0.5, 0, 0.5, 0.25]
    for number in (2, 3):
        film(f"recordings/Abel part {number}.mp4", [(0, 2 * number)])
    app.set_up()
    app.edit("Abel", course(1, 0, 0, 3, 2, 5))
    app.edit("Abel", course(3, 0), mode="second")
    app.cover("Abel", own=[corner])
    app.post(f"{app.path_of('Abel')}/remarks", field="note", was="", text="Bled", reviewer="Ann")
    study_id, before = app.rows["Abel"]["study_id"], history(app, "Abel")

    film("recordings/Abel part 1.mp4", [(0, 2)])
    (proposed,) = app.post("proposals", path="recordings")["operations"]
    assert proposed["hints"][0].startswith("may be a part of Abel")
    app.post(f"{app.path_of('Abel')}/removal")
    app.add("recordings")
    kept = [app.rows["Abel"][key] for key in ("status", "study_id", "note", "covers")]
    assert (kept, history(app, "Abel")[1:]) == (["in progress", study_id, "Bled", [corner]], before)
    assert app.open("Abel")["segments"] == course(-1, 0, 1, 2, 0, 5, 2, 7)
    assert app.open("Abel", "second")["segments"] == course(-1, 0, 3, 2)

    app.edit("Abel", course(3, 0, 1, 3, 0, 5, 2, 8))
    app.post(f"{app.path_of('Abel')}/removal")
    files = sorted(str(file.absolute()) for file in Path("recordings").iterdir())
    app.post("operations", operations=[{"name": "Abel", "files": files[1:]}, {"name": "Berg", "files": files[:1]}])
    assert [row["segments"] for row in app.rows.values()] == [course(3, 0, 1, 1, 0, 3, 2, 6), course(3, 0)]
    assert (app.rows["Abel"]["study_id"], history(app, "Abel").count("Note: Bled")) == (study_id, 1)


def regroup(app, **operations):
    """Take all operations out, and add these with the files of those names."""
    for name in app.rows:
        app.post(f"{app.path_of(name)}/removal")
    files = {name: [str(Path(f"recordings/{each}.mp4").absolute()) for each in own] for name, own in operations.items()}
    app.post("operations", operations=[{"name": name, "files": own} for name, own in files.items()])
    eventually(lambda: not any(task.is_running for task in app.study.tasks.values()))


@pytest.mark.parametrize("lead", [2.4, 2.6])
def test_what_is_not_surgery_stays_whole_behind_a_part_that_ends_within_a_second(empty, lead):
    film("recordings/b.mp4", [(0, 8)])
    empty.set_up()
    empty.edit("b", course(1, 0, 0, 3, 2, 5))
    film("recordings/a.mp4", [(1, lead)])
    regroup(empty, Abel="ab")
    assert empty.open("Abel")["segments"][2:] == course(0, 5, 2, 8)


def test_phases_that_were_discarded_do_not_come_back_with_an_earlier_grouping(empty):
    film("recordings/a.mp4", [(0, 4)])
    film("recordings/b.mp4", [(1, 5)])
    empty.set_up()
    regroup(empty, Abel="ab")
    empty.edit("Abel", course(1, 0, 2, 6))
    regroup(empty, Abel="a", Berg="b")
    for name in empty.rows:
        empty.edit(name, None, False)
    regroup(empty, Abel="ab")
    assert empty.rows["Abel"]["status"] == "unlabelled"


def test_a_study_id_stays_with_its_patient_through_a_wrong_join(empty):
    for name, seconds in {"a": 40, "b": 3, "c": 2}.items():
        film(f"recordings/{name}.mp4", [(0, seconds)])
    empty.set_up()
    empty.edit("b", course(1, 0))
    ids = {name: row["study_id"] for name, row in empty.rows.items()}
    regroup(empty, joined="ab")
    assert empty.rows["joined"]["study_id"] == ids["b"]
    regroup(empty, other="ca", b="b")
    assert empty.rows["b"]["study_id"] == ids["b"] != empty.rows["other"]["study_id"]
    regroup(empty, a="a", b="b", c="c")
    assert {name: row["study_id"] for name, row in empty.rows.items()} == ids


def test_a_missing_recording_is_named_and_found_again_and_a_copied_folder_is_a_backup(app):
    app.edit("Abel", course(1, 0, 2, 4))
    Path("recordings").rename("moved")
    assert re.search(r"recordings/Abel.mp4 is missing.*Set up", app.get(f"{app.path_of('Abel')}/video")["problem"])
    with pytest.raises(Refused, match="is missing"):
        app.export("videos", "Abel")
    assert app.add("moved")["found_again"] == 4
    backup = App(shutil.copytree("study", "backup"))
    assert (backup.open("Abel")["segments"], backup.get("missing")) == (course(1, 0, 2, 4), {})
    assert eventually(lambda: backup.get(f"{app.path_of('Abel')}/video")["sources"])


def test_another_patients_file_in_a_recordings_place_is_never_played(app):
    video, file = f"{app.path_of('Abel')}/video", Path("recordings/Abel.mp4")
    assert eventually(lambda: app.get(video)["sources"])
    own = file.read_bytes()
    shutil.copytree("recordings", "archive")
    file.write_bytes(own.replace(b"Abel", b"Eder"))  # of the same size
    assert "has changed" in app.get(video)["problem"]
    assert app.add("archive")["found_again"] == 1
    for each in (app, App("study")):
        assert eventually(lambda each=each: each.get(video)["sources"])
        assert each.request(f"{video}/0").data == own


def test_a_database_of_a_later_release_or_of_another_program_is_left_alone(empty):
    with empty.folder.writing() as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="upgrade mosformer"):
        App("study")
    empty.folder.file.write_text("no database" * 100)
    with pytest.raises(InputError, match="cannot be opened"):
        App("study")


def test_a_database_of_version_1_opens(app):
    with app.folder.writing() as db:
        db.execute("ALTER TABLE operations DROP COLUMN taken_out")
        db.execute("PRAGMA user_version = 1")
    assert list(App("study").rows) == list(LENGTHS)


def test_a_full_disk_is_said_in_plain_words_and_loses_nothing(app, monkeypatch):
    def without_room(folder, connect=StudyFolder._connect):
        db = connect(folder)
        db.execute("PRAGMA max_page_count = 1")  # with which SQLite fails as it does on a full disk
        return db

    app.edit("Abel", course(1, 0))
    monkeypatch.setattr(StudyFolder, "_connect", without_room)
    with pytest.raises(Refused, match="disk with the study's folder is full"):
        app.edit("Abel", course(2, 0), action="long " * 10_000)
    assert app.open("Abel")["segments"] == course(1, 0)


def test_phases_can_be_renamed_and_reordered_but_not_removed_once_used(app):
    app.edit("Abel", course(1, 0, 2, 4))
    was = [[id, name] for id, name in enumerate(NAMES, start=1)]
    for phases, message in [([(2, "b"), (3, "c")], "has been used"), ([(1, "a"), (2, "A ")], "Two phases are called")]:
        with pytest.raises(Refused, match=message):
            app.post("phases", was=was, phases=[{"id": id, "name": name} for id, name in phases])
    app.post("phases", was=was, phases=[{"id": 2, "name": "b"}, {"name": "new"}, {"id": 1, "name": "a"}])
    assert [(row["phase"], row["labelled"]["median"]) for row in app.get("summary")][:3] == [
        ("b", 6),
        ("new", None),
        ("a", 4),
    ]


def test_the_verdict_follows_phases_that_are_renamed_or_added_and_the_model_that_predicted(app):
    app.add_model({"Abel": (course(1, 0), 0.9)}, errors=[100, 1, 2])
    phases = [{"id": id, "name": name} for id, name in enumerate("abc", start=1)]
    app.post("phases", was=list(enumerate(NAMES, start=1)), phases=phases)
    assert "the mean error of a was over" in app.get("study")["training"]["model"]["verdict"]
    errors = sheet(app.export("results") / "durations.xlsx", "Errors of model 1")["Mean absolute error (s)"]
    assert errors.to_dict() == {"a": 100, "b": 1, "c": 2}

    app.add_model({"Berg": (course(1, 0), 0.9)}, errors=[1, 1, 1])
    training = app.get("study")["training"]
    assert (training["model"]["needs_review"], training["predictions_need_review"]) == (False, True)
    app.post("phases", was=list(enumerate("abc", start=1)), phases=[*phases, {"name": "d"}])
    model = app.get("study")["training"]["model"]
    assert model["needs_review"]
    assert model["verdict"].endswith("before you added d.")


def test_the_advice_asks_for_nothing_that_is_done_or_cannot_be_done(app):
    for name in ("Abel", "Berg", "Costa"):
        app.edit(name, course(1, 0))
    cases = recordings.read(app.folder)
    assert _advice(cases, None).startswith("Add more recordings, and label 2 more operations. You can train")
    assert "Then train again" in _advice(cases, Mock())


def test_an_operation_whose_recognition_failed_is_tried_again(app, monkeypatch):
    for name in ("Abel", "Berg", "Costa"):
        app.edit(name, course(1, 0))
    app.add_model({})
    with app.folder.reading() as db:
        model = latest_model(db)
    answers = [InputError("The drive did not answer."), (np.ones(13, np.int64), np.ones(13, np.float32))]
    monkeypatch.setattr(worker, "load", Mock())
    monkeypatch.setattr(worker, "recognise", Mock(side_effect=answers))
    monkeypatch.setattr(Trainer, "_launch", lambda *_: worker._recognise(app.folder, model))
    app.post("training")
    assert (app.rows["Dahl"]["status"], app.get("study")["training"]["to_recognise"]) == ("failed", 1)
    app.post("training")
    assert [app.rows["Dahl"][key] for key in ("status", "problem", "segments")] == ["predicted", "", course(2, 0)]


def test_a_clash_is_kept_until_it_is_settled_and_an_edit_that_is_sent_again_is_none(app):
    first = app.edit("Abel", course(1, 0), base=0)
    assert app.edit("Abel", course(1, 0), base=0) == first
    theirs = app.edit("Abel", course(2, 0), base=0, reviewer="Ben")
    assert (theirs["clashes"], app.rows["Abel"]["clashes"], app.open("Abel")["segments"]) == (
        True,
        ["first"],
        course(1, 0),
    )
    app.post(
        f"{app.path_of('Abel')}/clashes/{theirs['id']}", track="first", base=first["id"], takes_it=True, reviewer="Ann"
    )
    assert (app.rows["Abel"]["clashes"], app.open("Abel")["segments"]) == ([], course(2, 0))
    assert [row["reviewer"] for row in app.get(f"{app.path_of('Abel')}/history", track="first")] == [
        "Ben",
        "Ben",
        "Ann",
    ]

    note = {"field": "note", "was": "", "reviewer": "Ann"}
    assert [app.post(f"{app.path_of('Abel')}/remarks", **note, text=text)["theirs"] for text in "ab"] == [None, "a"]
    for segments in (course(1, 1), course(1, 0, 2, 10), course(9, 0), course(-1, 0)):
        with pytest.raises(Refused):
            app.edit("Abel", segments)


def test_the_most_doubtful_come_first_and_people_can_go_back_to_the_model(app):
    app.add_model({name: (course(1, 0, 3, 5), sure) for name, sure in {"Abel": 0.9, "Berg": 0.5, "Costa": 0.7}.items()})
    names = {row["id"]: name for name, row in app.rows.items()}
    assert [names[id] for id in app.get("study")["queues"]["review"]] == ["Berg", "Costa", "Abel"]
    statuses = []
    for segments, is_done in [(course(2, 0), False), (course(2, 0), True), (None, False)]:
        app.edit("Abel", segments, is_done)
        statuses.append(app.rows["Abel"]["status"])
    assert (statuses, app.open("Abel")["segments"]) == (["in progress", "reviewed", "predicted"], course(1, 0, 3, 5))
    app.edit("Abel", course(2, 0))
    for name, mode in [("Abel", "second"), ("Berg", "label")]:
        blind = app.open(name, mode)
        assert (blind["segments"], blind["prediction"], blind["head"]) == (course(-1, 0), None, None)


def test_the_other_steps_hide_an_operation_from_whoever_is_reviewing_it_blind(app):
    def listed(reviewer):
        return [row["segments"] for row in app.get("study", reviewer=reviewer)["operations"][:2]]

    app.add_model({"Abel": (course(3, 0), 0.9), "Berg": (course(3, 0), 0.9)})
    app.edit("Abel", course(1, 0))
    app.edit("Abel", course(2, 0), False, mode="second", reviewer="Ben")
    assert (listed("Ben"), listed("Ann")) == ([None, course(3, 0)], [course(1, 0), course(3, 0)])
    for mode in ("label", "review"):
        with pytest.raises(Refused, match="blind review of Abel"):
            app.get(app.path_of("Abel"), mode=mode, reviewer="Ben")
    assert app.get(app.path_of("Abel"), mode="second", reviewer="Ben")["segments"] == course(2, 0)
    app.edit("Abel", course(2, 0), mode="second", reviewer="Ben")
    assert listed("Ben")[0] == app.get(app.path_of("Abel"), mode="review", reviewer="Ben")["segments"] == course(1, 0)


def test_the_agreement_is_of_the_seconds_and_of_each_duration(app):
    app.edit("Abel", course(0, 0, 1, 2, 2, 6))
    app.edit("Abel", course(0, 0, 1, 2, 2, 8), mode="second", reviewer="Ben")
    app.edit("Berg", course(1, 0))
    app.edit("Berg", course(2, 0), False, mode="second")
    found = app.get("agreement")
    assert (found["same"], found["kappa"], len(found["operations"])) == (0.75, 0.5, 1)
    assert [(row["phase"], row["bias"]) for row in found["phases"]] == [(NAMES[0], 2), (NAMES[1], -2), ("Total", 0)]


def test_the_workbook_keeps_the_kinds_apart_and_a_new_model_changes_no_review_and_no_export(app):
    app.add_model({name: (course(1, 0, 3, 5), 0.9) for name in ("Berg", "Costa")})
    app.edit("Abel", course(0, 0, 1, 2, 2, 6))
    app.edit("Berg", course(1, 0, 3, 4))
    app.post(f"{app.path_of('Dahl')}/remarks", field="excluded", was="", text="Mrs Dahl refused", reviewer="Ann")
    Path("groups.csv").write_text(
        "My study\n\nNo.;Case;Level\n1;abel.mp4;=Resident\n2;Berg;Chief\n3;Costa;chief\n4;Eder;Chief\n"
    )
    assert app.upload("groups", "groups.csv") == {"matched": 3, "columns": ["Level", "No."], "unknown": "Eder"}
    first = app.export("results", column="Level", with_predicted=True, with_names=True)
    table = sheet(book := first / "durations.xlsx")
    assert table.Status.tolist() == ["labelled", "reviewed", "predicted", "excluded"]
    assert (durations(table, "Abel"), table["Total (s)"]["Abel"], table["Not surgery (s)"]["Abel"]) == ([4, 4, 0], 8, 2)
    totals = sheet(book, "Summary").query("Phase == 'Total'")["Median (s)"].to_dict()
    assert totals == {"labelled": 8, "reviewed": 11, "predicted": 12, "labelled and reviewed": 9.5}
    assert sheet(book, "Groups").loc["Total", "Median (s)"].tolist() == [8, 11.5]
    assert "model 1 of 2026-01-01, checksum c0ffee" in sheet(book, "About").Value["Model"]
    assert {cell.data_type for each in openpyxl.load_workbook(book) for row in each.rows for cell in row} == {"s", "n"}
    before = {file: file.read_bytes() for file in first.iterdir()}
    assert {file.suffix for file in before} == {".xlsx", ".pdf", ".png", ".svg", ".txt"}

    app.add_model({name: (course(2, 0), 0.9) for name in ("Berg", "Costa")})
    second = app.export("results")
    table, ids = sheet(second / "durations.xlsx"), {name: row["study_id"] for name, row in app.rows.items()}
    assert (durations(table, ids["Berg"]), durations(table, ids["Costa"])) == ([4, 0, 7], [0, 12, 0])
    assert (table.Model[ids["Berg"]], table.Model[ids["Costa"]]) == (1, 2)
    assert {file: file.read_bytes() for file in first.iterdir()} == before
    with zipfile.ZipFile(second / "durations.xlsx") as packed:
        assert not re.search("|".join(LENGTHS), "".join(packed.read(name).decode() for name in packed.namelist()))


def test_a_running_number_is_never_taken_for_the_operations_of_a_sheet_of_groups(empty):
    for number in (1, 2, 3):
        film(f"recordings/video0{number}.mp4", [(0, number)])
    empty.set_up()

    def levels(heading, name, first="No."):
        rows = [f"{at},{name.format(number)},level {number}" for at, number in enumerate([3, 1, 2], start=1)]
        Path("groups.csv").write_text("\n".join([f"{first},{heading},Level", *rows]))
        empty.upload("groups", "groups.csv")
        return [case.groups["Level"] for case in recordings.read(empty.folder)]

    assert levels("Recording", "video0{}.mp4") == levels("Case", "{}") == ["level 1", "level 2", "level 3"]
    with pytest.raises(Refused, match="columns 1 and 2 could both"):
        levels("ID", "{}")
    with pytest.raises(Refused, match="columns 1 and 2 could both"):
        levels("ID", "{}", first="Case no.")
    with pytest.raises(Refused, match="only the numbers in its column 1"):
        levels("Recording", "theatre {} final")
    assert levels("ID", "{}", first="Operation") == ["level 3", "level 1", "level 2"]


def test_a_missing_value_is_no_group_and_a_number_is_one_however_it_is_written(app):
    Path("groups.csv").write_text("Case,Year\nAbel,2\nBerg,2.0\nCosta,n/a\nDahl,#N/A\n")
    app.upload("groups", "groups.csv")
    assert [case.groups.get("Year") for case in recordings.read(app.folder)] == ["2", "2", None, None]


def test_a_column_of_patients_names_does_not_become_the_groups_of_an_export(app):
    for name in ("Abel", "Berg"):
        app.edit(name, course(1, 0))
    Path("list.csv").write_text("Case,Patient\nAbel,Anna Abel\nBerg,Bo Berg\n")
    (column,) = app.upload("groups", "list.csv")["columns"]
    with pytest.raises(Refused, match="a group of its own"):
        app.export("results", column=column)


def test_shared_videos_hide_what_is_not_surgery_and_unreviewed_ones_are_asked_about(app):
    app.edit("Abel", course(1, 0, 0, 4, 3, 6))
    app.cover("Abel", own=[[0.5, 0, 0.5, 0.25]])
    both = [app.rows[name]["id"] for name in ("Abel", "Berg")]
    assert app.post("exports", kind="videos", operations=both) == {"unreviewed": ["Berg"]}
    assert not app.folder.exports.exists()
    for kind in ("videos", "colleague"):
        place = app.export(kind, "Abel", "Berg", accepts_unreviewed=True)
        assert not [file for file in place.iterdir() if re.search(b"Abel|Berg", file.read_bytes() + bytes(file))]
        frames = pixels(place / f"{app.rows['Abel']['study_id']}.review-copy.mp4")
        assert np.flatnonzero(frames.max(axis=(1, 2, 3)) < 16).tolist() == list(range(16, 30)), "after 3 s, until 6 s"
        assert frames[:, :8, 16:].mean(axis=3).max() < 24 < frames[:15, 12:].mean(axis=3).min()


def exported_frames(app, name):
    return pixels(next(app.export("videos", name, accepts_unreviewed=True).glob("*.mp4")))


def test_a_cover_for_all_reaches_later_recordings_and_no_other_tab_removes_one_unseen(app):
    corner, foot = [0.5, 0, 0.5, 0.25], [0, 0.75, 1, 0.25]
    app.cover("Berg", own=[foot])
    with pytest.raises(Refused, match="another tab"):
        app.cover("Berg", own=[corner])
    app.cover("Abel", shared=[corner])
    with pytest.raises(Refused, match="another tab"):
        app.cover("Costa", shared=[foot])
    assert (app.rows["Berg"]["covers"], app.get("study")["covers"]) == ([foot], [corner])
    film("recordings/later.mp4", [(0, 2)])
    app.add("recordings")
    frames = exported_frames(app, "later")
    assert frames[:, :8, 16:].mean(axis=3).max() < 24 < frames[:, 12:].mean(axis=3).min()


def test_what_an_unsettled_version_marks_as_not_surgery_is_hidden_too(app):
    for mode, start in [("review", 2), ("second", 7)]:
        app.edit("Abel", course(1, 0), mode=mode)
        assert app.edit("Abel", course(1, 0, 0, start, 1, start + 1), mode=mode, base=0, reviewer="Ben")["clashes"]
    is_black = exported_frames(app, "Abel").max(axis=(1, 2, 3)) < 16
    assert np.flatnonzero(is_black).tolist() == [*range(6, 15), *range(31, 40)]


def test_labels_come_in_as_sheets_as_frames_and_from_boris(app):
    rows = [["abel.mp4", "0:00:00", "0:00:04", NAMES[0]], ["abel.mp4", "0:00:04", "0:00:10", "not surgery"]]
    rows += [["Berg", "0:00:02", "0:00:06", NAMES[1]], ["Nobody", "0:00:00", "0:00:06", NAMES[1]]]
    pd.DataFrame(rows, columns=["Video", "Start", "End", "Phase"]).to_csv("all.csv", index=False)
    Path("Costa_labels.txt").write_text("Frame\tPhase\n" + "".join(f"{n}\t{NAMES[n // 20]}\n" for n in range(60)))
    Path("Dahl.tsv").write_text(f"Behavior\tStart (s)\tStop (s)\n{NAMES[2]}\t0.000\t12.800\n")
    Path("Eder.tsv").write_text(Path("Dahl.tsv").read_text())
    found = app.upload("imports", "all.csv", "Costa_labels.txt", "Dahl.tsv", "Eder.tsv")
    assert [problem.partition(":")[0] for problem in found["problems"]] == ["Eder.tsv", "all.csv"]
    assert {name: (row["status"], row["segments"]) for name, row in app.rows.items()} == {
        "Abel": ("labelled", course(1, 0, 0, 4)),
        "Berg": ("in progress", course(-1, 0, 2, 2, -1, 6)),
        "Costa": ("labelled", course(1, 0, 2, 4, 3, 8)),
        "Dahl": ("labelled", course(3, 0)),
    }
    outcomes = {row["name"]: row["outcome"] for row in app.upload("imports", "all.csv", gaps="not surgery")["rows"]}
    assert outcomes == {"Abel": "known", "Berg": "clash"}
    (problem,) = app.upload("imports", "Costa_labels.txt", fps=1)["problems"]
    assert problem.startswith("Costa_labels.txt: its labels end at 60 s, but Costa at 12 s")
    assert problem.endswith("set the option “Frames a second”")


def test_the_corrections_and_the_key_of_predict_come_in_and_the_key_goes_back(app, predict):
    predict("recordings", "--study-ids", "key.csv", "-o", "out.xlsx")
    correct("done.corrected.json", "S1", "recordings/Berg.mp4", [1, 2, 11])
    assert app.upload("imports", "key.csv", "done.corrected.json")["problems"] == []
    ids = pd.read_csv("key.csv", index_col="name").study_id.to_dict()
    assert {name: row["study_id"] for name, row in app.rows.items()} == ids
    assert (app.rows["Berg"]["status"], app.open("Berg")["segments"]) == ("reviewed", course(1, 0, 2, 1, 3, 2))
    Path("from the app.csv").write_bytes(app.request("key.csv").data)
    predict("recordings", "--study-ids", "from the app.csv", "-o", "out.xlsx")
    assert set(sheet("out.xlsx").index) == set(ids.values())


def test_of_a_correction_that_release_fdc567f_saved_twice_the_later_is_taken(app):
    correct("S1.corrected.json", "S1", "recordings/Berg.mp4", [1, 2, 11])
    correct("S1.corrected (1).json", "S1", "recordings/Berg.mp4", [3, 4, 11], saved="2026-01-02T00:00:00Z")
    app.upload("imports", "S1.corrected.json", "S1.corrected (1).json")
    assert app.open("Berg")["segments"] == course(1, 0, 2, 3, 3, 4)


def colleague_works_on(folder, phase=3, is_done=True, saves=("Monday",)):
    """Gives what their page held."""
    page = (folder / "Open me.html").read_text()
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    work = [{**each, "segments": course(phase, 0), "is_done": is_done} for each in data["operations"]]
    saved = {"reviewer": "Cy", "saved": saves[-1], "saved_before": saves[:-1]}
    Path("work.json").write_text(json.dumps({**data["stamp"], **saved, "operations": work}))
    return data["operations"]


def test_a_blind_colleague_neither_sees_nor_replaces_an_earlier_second_review(app):
    app.edit("Abel", course(1, 0))
    app.edit("Abel", course(2, 0), mode="second", reviewer="Ben")
    (seen,) = colleague_works_on(app.export("colleague", "Abel", is_blind=True))
    assert (seen["segments"], seen["is_done"]) == (course(-1, 0), False)
    assert [row["outcome"] for row in app.upload("imports", "work.json")["rows"]] == ["clash"]
    assert app.rows["Abel"]["second_reviewer"] == "Ben"


def test_a_colleagues_work_clashes_with_edits_that_were_made_meanwhile(app):
    colleague_works_on(app.export("colleague", "Abel", "Berg", accepts_unreviewed=True))
    app.edit("Berg", course(1, 0))
    outcomes = [{row["name"]: row["outcome"] for row in app.upload("imports", "work.json")["rows"]} for _ in range(2)]
    assert outcomes == [{"Abel": "done", "Berg": "clash"}, {"Abel": "known", "Berg": "known"}]
    assert (app.rows["Abel"]["reviewer"], app.open("Berg")["segments"]) == ("Cy", course(1, 0))
    flags = sheet(app.export("results", with_names=True) / "durations.xlsx").Flags.dropna().to_dict()
    assert flags == {"Berg": "its first review has a clash that is not settled"}


def test_a_colleagues_work_comes_in_though_one_of_its_operations_has_left_and_the_study_is_an_older_backup(app):
    backup = App(shutil.copytree("study", "backup"))
    app.edit("Abel", course(1, 0))
    app.edit("Berg", course(1, 0))
    first, _ = colleague_works_on(app.export("colleague", "Abel", "Berg", with_names=True))
    backup.post(f"{backup.path_of(first['title'])}/removal")
    found = backup.upload("imports", "work.json")
    assert ([(row["name"], row["outcome"]) for row in found["rows"]], len(found["problems"])) == ([("Berg", "done")], 1)


def test_a_colleagues_file_replaces_only_the_unfinished_work_that_it_goes_on_from(app):
    folder, outcomes = app.export("colleague", "Abel", accepts_unreviewed=True), []
    for phase, saves in [(1, "a"), (2, "ab"), (2, "ab"), (1, "a"), (3, "c")]:  # The last is from another browser.
        colleague_works_on(folder, phase, False, list(saves))
        outcomes += [row["outcome"] for row in app.upload("imports", "work.json")["rows"]]
    assert (outcomes, app.open("Abel")["segments"]) == (["open", "open", "known", "clash", "clash"], course(2, 0))


def test_each_part_is_played_as_it_is_or_repacked_or_in_pieces_and_all_on_one_clock(empty, monkeypatch):
    Path("recordings/case").mkdir(parents=True)
    encode("recordings/case/part 1.mp4", numbered_frames(12), fps=5)
    with_sound("recordings/case/part 2.mts", encode("silent.mp4", numbered_frames(20, 12), fps=5), seconds=4)
    encode("recordings/case/part 3.avi", numbered_frames(650, 32), "-q:v", "2", fps=5)
    empty.set_up()
    encoded, usual = [], copies._encoded_together
    monkeypatch.setattr(
        copies, "_encoded_together", lambda parts, *a, **k: encoded.extend(parts) or usual(parts, *a, **k)
    )
    path = f"{empty.path_of('case')}/video"
    sources = eventually(lambda: not (found := empty.get(path))["is_preparing"] and found)["sources"]
    assert [part.file.name for part in encoded] == ["part 3.avi"]
    assert [source["start"] for source in sources] == pytest.approx([0, 2.4, 6.4, 66.4, 126.4])
    for source in sources:
        Path("clip.mp4").write_bytes(empty.request(source["urls"][0]).data)
        raw = ffmpeg("-ss", 1, "-i", "clip.mp4", "-frames:v", 1, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
        assert read_numbers(np.frombuffer(raw, np.uint8).reshape(1, 64, -1, 3)) == [round(5 * (source["start"] + 1))]
    assert empty.request(sources[0]["urls"][0]).data == Path("recordings/case/part 1.mp4").read_bytes()
    assert eventually(lambda: App("study").get(path)["sources"]) == sources
    assert len(encoded) == 1, "the copies are kept"
