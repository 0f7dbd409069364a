import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pandas as pd
import pytest

from mosformer.datasets.source_files import SourceFile, recording_id
from mosformer.errors import InputError
from mosformer.study.ids import assign_ids
from mosformer.study.operations import Operation, find_operations


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("Müller 1", "study_id,name\nA1,Müller\N{NO-BREAK SPACE}1\n"),
        ("Mu\N{COMBINING DIAERESIS}ller 1", "study_id,name\nA1,Müller 1\n"),
        ("Müller 1", "Name;Study ID\nMüller 1;A1\n"),
        ("Müller 1", "age,name,study_id\n50,Müller 1,A1\n"),
    ],
)
def test_a_typed_key_gives_its_id_to_the_name_that_looks_the_same(tmp_path, name, key):
    (tmp_path / "key.csv").write_text(key, encoding="utf-8")
    (video := tmp_path / f"{name}.mp4").write_bytes(b"video")
    assert assign_ids([Operation(name, name, video, False)], tmp_path / "key.csv") == {name: "A1"}


def test_two_recordings_whose_names_look_the_same_keep_two_ids(tmp_path):
    operations = [Operation(name, name, tmp_path / f"{name}.mp4") for name in ("a 1", "a\N{NO-BREAK SPACE}1")]
    ids = assign_ids(operations, tmp_path / "key.csv")
    assert len(set(ids.values())) == 2
    assert assign_ids(operations, tmp_path / "key.csv") == ids


def ids_in(folder, key):
    operations, _ = find_operations(folder, SimpleNamespace(features=None), cohort=True)
    return assign_ids(operations, key)


@pytest.fixture
def ids(tmp_path):
    """Writes the files, each with the content that it is given, and gives the ids of all in the folder."""

    def write(files):
        for name, content in files.items():
            (file := tmp_path / "cohort" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(content)
        return ids_in(tmp_path / "cohort", tmp_path / "key.csv")

    return write


def test_an_id_follows_the_content_and_not_the_name(ids, tmp_path):
    first = ids({"VID001.mp4": "Abel"})["VID001"]
    second = ids({"VID001.mp4": "Berg"})["VID001"]
    assert first != second
    assert ids({"renamed.mp4": "Abel"}) == {"renamed": first, "VID001": second}
    key = pd.read_csv(tmp_path / "key.csv", index_col="study_id")
    assert (len(key), key.name[first], key.renamed_to[first]) == (2, "VID001", "renamed")

    key.loc[second, "recording"] = ""
    key.to_csv(tmp_path / "key.csv")
    assert ids({"VID001.mp4": "Berg, in full"})["VID001"] == second


def test_an_operation_keeps_its_id_with_another_part_and_while_it_cannot_be_read(ids, tmp_path):
    first = ids({"Abel/1.mp4": "a", "Abel/2.mp4": "b"})
    assert ids({"Abel/3.mp4": "c"}) == first
    (tmp_path / "cohort/Abel/4.mp4").symlink_to("nowhere")
    assert ids({}) == first


def test_a_released_key_still_finds_parts_that_are_now_put_in_another_order(ids, tmp_path):
    ids({f"Abel/{name}.MP4": name for name in ("GX010042", "GX010043", "GX020042")})
    parts = tuple(map(SourceFile, sorted((tmp_path / "cohort/Abel").iterdir())))
    digest = recording_id(SourceFile(tmp_path, parts=parts))
    (tmp_path / "key.csv").write_text(f"study_id,name,folder,recording\nS1,Abel,/elsewhere,#{digest}\n")
    assert ids({}) == {"Abel": "S1"}


def test_typed_ids_are_used_however_the_name_is_written(ids, tmp_path):
    (tmp_path / "key.csv").write_text("study_id,name\nA,Novak.avi\nB,müller\nC,123\nD,Möller\n", encoding="utf-8")
    (tmp_path / "key.csv").chmod(0o600)
    names = ["Novak.avi", os.fsdecode(b"M\xfcller.mp4"), "000123.mp4", os.fsdecode(b"M\xf6ller.mp4")]
    found = ids({name: str(number) for number, name in enumerate(names)})
    assert found == {"Novak": "A", "Müller": "B", "000123": "C", "Möller": "D"}
    assert (tmp_path / "key.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("typed", "names", "message"),
    [
        ("123", ["0123.mp4", "00123.mp4"], "'123' could mean A for .*0123 or A for .*0123"),
        ("Mueller", ["Müller.mp4"], "has 'Mueller', but the recording is called 'Müller'"),
    ],
)
def test_a_typed_name_in_doubt_is_refused(ids, tmp_path, typed, names, message):
    (tmp_path / "key.csv").write_text(key := f"study_id,name\nA,{typed}\n")
    with pytest.raises(InputError, match=message):
        ids({name: name for name in names})
    assert (tmp_path / "key.csv").read_text() == key


def test_commands_that_share_a_key_keep_each_others_rows(tmp_path):
    batches = [tmp_path / f"batch {number}" for number in range(8)]
    for batch in batches:
        batch.mkdir()
        (batch / f"{batch.name}.mp4").write_text(batch.name)
    with ThreadPoolExecutor(len(batches)) as commands:
        given = list(commands.map(ids_in, batches, [tmp_path / "key.csv"] * len(batches)))
    key = pd.read_csv(tmp_path / "key.csv", index_col="name").study_id
    assert key.to_dict() == {name: id for each in given for name, id in each.items()}
