"""An operation in several files gives the seconds of the whole."""

import shutil
import zipfile
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from mosformer.config.dataset import Dataset, FrameSettings
from mosformer.config.settings import load_settings
from mosformer.datasets.recordings import in_natural_order, recording_at
from mosformer.datasets.source_files import footage_digest, recording_id
from mosformer.datasets.sources import Source
from mosformer.datasets.video.extraction import read_frames
from mosformer.datasets.video.parts import describe_order
from mosformer.errors import InputError
from mosformer.plan.plan import Plan
from tests.support import encode
from tests.videos import decoded, numbered_frames, read_numbers, with_sound

SIZE = 96


def numbers(footage, offset=0.0):
    return read_numbers(list(read_frames(footage, FrameSettings(size=SIZE, offset=offset))))


def cut(folder, cuts, fps, suffixes=(".mp4",)):
    folder.mkdir(parents=True, exist_ok=True)
    for index, (start, stop) in enumerate(pairwise(cuts)):
        name = f"part {index + 1}{suffixes[index % len(suffixes)]}"
        encode(folder / name, numbered_frames(stop - start, start, zoom=1 + index % 2), fps=fps)
    return recording_at(folder)


def stand_ins(folder):
    """Two parts that can be found and told apart, but not decoded."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("part 1.mp4", "part 2.mp4"):
        (folder / name).write_text(name)
    return recording_at(folder)


def part_names(recording):
    return [part.name for part in recording.parts]


@pytest.mark.parametrize(
    ("fps", "offset", "suffixes"),
    [
        ("25", 0.5, [".mkv", ".ts", ".mov"]),
        ("30000/1001", 0, [".avi", ".mkv", ".mp4"]),
    ],
)
def test_three_parts_cut_anywhere_give_the_frames_of_the_whole(tmp_path, fps, offset, suffixes):
    rng = np.random.default_rng(len(fps) + len(suffixes))
    cuts = [0, *sorted(rng.choice(range(5, 195, 3), 2, replace=False).tolist()), 200]
    whole = read_numbers(decoded(encode(tmp_path / "whole.mp4", numbered_frames(200), fps=fps), offset=offset))
    assert numbers(cut(tmp_path / "parts", cuts, fps, suffixes), offset) == whole


def test_time_does_not_drift_over_many_parts_of_which_some_hold_no_second(tmp_path):
    cuts = [0, 20, 30, 31, 50, 70, 90, 110, 130, 150, 170, 181]
    assert numbers(cut(tmp_path, cuts, 30, [".mkv"])) == list(range(0, 181, 30))


def test_parts_may_differ_in_frame_rate_and_a_longer_sound_does_not_count(tmp_path):
    (folder := tmp_path / "parts").mkdir()
    with_sound(folder / "1.mkv", encode(tmp_path / "silent.mkv", numbered_frames(15), fps=10), seconds=3)
    encode(folder / "2.mp4", numbered_frames(8, 100), fps=Fraction(4))
    assert numbers(recording_at(folder)) == [0, 10, 102, 106]


@pytest.mark.parametrize(
    "names",
    [
        ["case.mp4", "case (2).mkv", "case (10).mp4", "part 2.mp4", "Part 3.avi", "part 10.mp4"],
        ["GX010042.MP4", "GX020042.MP4", "GX100042.MP4", "GH010043.MP4", "GX010044.MP4"],
        ["GOPR0042.MP4", "GP010042.MP4", "GP020042.MP4", "GOPR0043.MP4"],
        ["MOV009.MOD", "MOV00A.MOD", "MOV00F.MOD", "MOV010.MOD"],
    ],
)
def test_parts_are_in_the_order_in_which_they_were_recorded(names):
    assert in_natural_order(sorted(names, reverse=True)) == names


@pytest.mark.parametrize("copy", ["part 2 (1).mp4", "Copy of part 2.mp4"])
@pytest.mark.parametrize("place", ["case", "case.zip"])
def test_a_copy_of_a_part_counts_once(tmp_path, place, copy):
    stand_ins(tmp_path / "case")
    shutil.copy(tmp_path / "case/part 2.mp4", tmp_path / "case" / copy)
    shutil.make_archive(tmp_path / "case", "zip", tmp_path, "case")
    found = (
        Source([tmp_path / place]).find_input("case", dataset()) if place != "case" else recording_at(tmp_path / place)
    )
    assert part_names(found) == ["part 1.mp4", "part 2.mp4"]
    assert f"{copy} is left out, since it is a copy of part 2.mp4" in describe_order(found)


def test_a_part_whose_link_leads_nowhere_is_not_passed_over(tmp_path):
    cut(tmp_path / "case", [0, 5], 5)
    (tmp_path / "case/part 2.mp4").symlink_to("unplugged/2.mp4")
    for found in (recording_at(tmp_path / "case"), Source([tmp_path]).find_input("case", dataset())):
        with pytest.raises(InputError, match=r"part 2\.mp4: is a link to unplugged/2\.mp4, which does not exist"):
            numbers(found)


@pytest.mark.parametrize(("name", "message"), [("part 2.mp4", "part 2.mp4: "), ("part 1.mkv", "the same part twice")])
def test_a_bad_part_is_named_and_not_skipped(tmp_path, name, message):
    cut(tmp_path, [0, 10, 20], 5)
    (tmp_path / name).write_text("no video")
    with pytest.raises(InputError, match=message):
        numbers(recording_at(tmp_path))


def dataset(**settings):
    return Dataset(phases=["a", "b"], labels={"file": "x.csv"}, splits={"train": "case", "test": "other"}, **settings)


@pytest.mark.parametrize("settings", [{}, {"video_file": "{video}/*"}, {"video_file": "{video}"}])
def test_a_datasets_video_may_be_a_folder_also_in_an_archive(tmp_path, settings):
    parts = stand_ins(tmp_path / "source/case")
    with zipfile.ZipFile(tmp_path / "source.zip", "w") as archive:
        for part in parts.parts:
            archive.write(part.path, f"deep/case/{part.name}")
    for place in ("source", "source.zip"):
        found = Source([tmp_path / place]).find_input("case", dataset(**settings))
        assert recording_id(found) == recording_id(parts)


def test_parts_are_decoded_from_an_archive(tmp_path):
    cut(tmp_path / "case", [0, 7, 20], 5)
    source = Source([shutil.make_archive(tmp_path / "all", "zip", tmp_path, "case")])
    assert numbers(source.find_input("case", dataset())) == [0, 5, 10, 15]


def test_listed_parts_keep_their_order_and_a_change_to_any_is_noticed(tmp_path):
    stand_ins(tmp_path)
    source = Source([tmp_path])
    forwards, backwards = (
        source.find_input("case", dataset(parts={"case": ["part 1.mp4", "part 2.mp4"][::step]})) for step in (1, -1)
    )
    assert part_names(backwards) == ["part 2.mp4", "part 1.mp4"]
    before = footage_digest(forwards)
    assert footage_digest(backwards) != before
    (tmp_path / "part 2.mp4").write_text("other data")
    assert footage_digest(forwards) != before
    with pytest.raises(InputError, match=r"part 3\.mp4: not found"):
        source.find_input("case", dataset(parts={"case": ["part 1.mp4", "part 3.mp4"]}))


@pytest.mark.parametrize("source", ["labelled", "labelled.zip"])
def test_operations_are_found_as_folders_as_videos_beside_them_and_as_lists(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    for name in ("a/1.mp4", "a/2.mp4", "b/y.mp4", "b/x.mp4", "c.mp4", "d.avi", "e1.mp4", "e2.mp4"):
        (tmp_path / "labelled" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "labelled" / name).touch()
    shutil.make_archive("labelled", "zip", base_dir="labelled")
    parts = {"b": ["y.mp4", "x.mp4"], "e": ["e1.mp4", "e2.mp4"]}
    mine = {
        "source": source,
        "video_file": "{video}/*",
        "parts": parts,
        "phases": ["a", "b"],
        "random_splits": {"test": 0.2},
    }
    settings = load_settings({"use_datasets": "mine", "datasets": {"mine": {**mine, "labels": {"file": "x.csv"}}}})
    (data,) = Plan(settings).data.values()
    assert {video: len(data.input_at_hand(video).parts) for video in data.videos} == {
        "a": 2,
        "b": 2,
        "c": 0,
        "d": 0,
        "e": 2,
    }


@pytest.mark.parametrize("link", ["c", "site 2.1", "more.zip"])
def test_splits_are_not_drawn_while_a_link_in_the_source_leads_nowhere(tmp_path, monkeypatch, link):
    monkeypatch.chdir(tmp_path)
    for name in ("a.mp4", "b.mp4"):
        (tmp_path / name).touch()
    (tmp_path / link).symlink_to("unplugged")
    mine = {"source": ".", "phases": ["a", "b"], "random_splits": {"test": 0.5}, "labels": {"file": "x.csv"}}
    with pytest.raises(InputError, match=f"videos may be missing, as the link {link} leads nowhere"):
        Plan(load_settings({"use_datasets": "mine", "datasets": {"mine": mine}}))


def test_a_video_is_not_left_out_in_silence_for_its_extension(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    for name in ("a.mp4", "a.avi", "b.mp4", "c.MOV"):
        (tmp_path / name).touch()
    mine = {"source": ".", "phases": ["a", "b"], "random_splits": {"test": 0.5}, "labels": {"file": "x.csv"}}

    def videos(**settings):
        (data,) = Plan(load_settings({"use_datasets": "mine", "datasets": {"mine": mine | settings}})).data.values()
        return data.videos

    assert videos(video_file="{video}/*") == ["a", "b", "c"]
    assert caplog.text == ""
    assert videos() == ["a", "b"]
    assert "mine leaves out c.MOV, since" in caplog.text
