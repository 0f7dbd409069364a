"""What `mosformer check` says of videos and their stores. These tests start from the released project."""

import re
import shutil
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

import mosformer
from mosformer.config.dataset import FrameSettings
from mosformer.config.files import read_usual_file
from mosformer.config.section import merge
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.frames import prepare_frame
from mosformer.formats.stores import write_store
from mosformer.migrations import RELEASED_FRAMES_CODE
from mosformer.migrations import frames as earlier_stores
from tests.golden.support import released
from tests.jobs import plan_here, run_pending_jobs
from tests.support import encode
from tests.videos import (
    B_FRAMES,
    RED,
    RED_AS_BT601,
    behind_another_stream,
    changing_form,
    ffmpeg,
    flat_colour,
    numbered_frames,
    stereo_frames,
    with_gaps,
    with_sound,
)

RELEASED_FILTERS = "settb=AVTB,setpts='PTS-STARTPTS*lt(STARTT,0.5)-501000',fps=1:round=up:start_time=0"


def store_as_released(video, store, settings):
    """With that release's ffmpeg command and header, for a `frame_offset` of 0.5."""
    folder = store.with_name("pictures")
    folder.mkdir()
    ffmpeg("-i", video, "-filter_complex", f"[0:V:0]{RELEASED_FILTERS}", "-pix_fmt", "rgb24", folder / "%03d.ppm")
    frames = [prepare_frame(cv2.imread(path, cv2.IMREAD_COLOR_RGB), settings) for path in sorted(folder.iterdir())]
    shutil.rmtree(folder)
    write_store(store, frames, settings, extent=video.stat().st_size, code=RELEASED_FRAMES_CODE)
    return mosformer.open_frames(store)


def plain(folder):
    return encode(folder / "plain.mp4", numbered_frames(20), *B_FRAMES, fps=5)


MISREAD = {
    "gap": lambda folder: with_gaps(folder / "gap.ts", 100, [(10, 80)]),
    "late picture": lambda folder: with_sound(folder / "late.ts", plain(folder), 6, picture_delay=2),
    "resolution": lambda folder: changing_form(folder / "larger.mp4"),
    "pixel format": lambda folder: changing_form(folder / "444.mkv", "-pix_fmt", "yuv444p", zoom=1),
    "default stream": lambda folder: behind_another_stream(folder / "two.mkv", plain(folder), 20, default=1),
    "B-frames": lambda folder: encode(folder / "slow.avi", numbered_frames(10), *B_FRAMES, fps=2),
}
READ_RIGHTLY = {
    "plain": plain,
    "short gap": lambda folder: with_sound(folder / "both.ts", with_gaps(folder / "gap.mkv", 50, [(10, 30)]), 10),
}
SETTINGS = FrameSettings(size=12, offset=0.5)


@pytest.mark.parametrize("kind", MISREAD)
def test_each_kind_of_misread_video_is_found(tmp_path, kind):
    video = MISREAD[kind](tmp_path)
    store = store_as_released(video, tmp_path / "store", SETTINGS)
    assert not earlier_stores.holds_same_frames(store, SourceFile(video))


@pytest.mark.parametrize("kind", READ_RIGHTLY)
def test_an_ordinary_video_is_not_decoded_in_full_and_is_read_only_once(tmp_path, monkeypatch, kind):
    video = READ_RIGHTLY[kind](tmp_path)
    store = store_as_released(video, tmp_path / "store", SETTINGS)
    assert np.array_equal(store[:], list(earlier_stores.read_frames(SourceFile(video), SETTINGS)))
    for function in ("read_frames", "open_video"):
        monkeypatch.delattr(earlier_stores, function)
        assert earlier_stores.holds_same_frames(store, SourceFile(video))


def configure(**toy):
    overrides = {"use_variants": ["M", "frozen"], "datasets": {"toy": toy}}
    Path("config.yaml").write_text(yaml.safe_dump(merge(read_usual_file(), overrides)))


def planned_data():
    (data,) = plan_here().data.values()
    return data


def stores():
    return {path: path.read_bytes() for path in Path("results/sample").glob("frames/*/*.frames")}


def test_a_misread_store_stays_until_the_advice_is_followed(project, cli):
    # The released store of `a` is that of the first stream, and a player shows the second.
    video, store = Path("operations/a.mp4"), mosformer.open_frames(released("frames/*/a.frames"))
    streams = ("-map", "0", "-map", "0", "-c:v:0", "copy", "-filter:v:1", "negate")
    ffmpeg("-i", video, *streams, "-disposition:0", "0", "-disposition:1", "default", "two.mp4")
    Path("two.mp4").replace(video)
    write_store(store.path, store[:], store.settings, extent=video.stat().st_size, code=RELEASED_FRAMES_CODE)
    configure()
    before, features = stores(), released("features/*/a.frames").read_bytes()

    status, output, _ = cli("check")
    assert status == 0
    assert re.findall(r"(\w)\.frames: .* would now give other frames", output) == ["a"]
    assert (planned_data().pending, plan_here().stale_runs) == ([], {})

    configure(**yaml.safe_load(re.search(r"set `(extract_again: .*?)`", output)[1]))
    run_pending_jobs()
    assert [path.name for path, content in stores().items() if content != before[path]] == ["a.frames"]
    assert released("features/*/a.frames").read_bytes() != features
    assert list(plan_here().stale_runs.values()) == [["the train frames"]] * 2
    assert planned_data().pending == []
    assert "other frames" not in cli("check")[1]


def test_extract_again_takes_only_the_datasets_videos(project, cli):
    configure(extract_again="aa")
    assert "datasets.toy.extract_again: unknown video 'aa'; did you mean 'a'?" in cli("check")[2]


def test_a_store_of_images_stays_when_their_video_comes_to_light(project, cli):
    configure()
    encode(Path("operations/b.MP4"), numbered_frames(18), "-f", "mp4", fps=1)
    assert planned_data().pending == []
    assert "b.MP4 would now give other frames" in cli("check")[1]
    configure(extract_again="b")
    assert planned_data().pending == ["b"]


def untagged_hd_video():
    ffmpeg("-stream_loop", "18", "-i", flat_colour("red.mp4", "1280x720", "bt709"), "-c", "copy", "operations/d.mp4")


def test_a_project_keeps_its_colours_and_names_until_the_advice_is_followed(project, cli):
    configure()
    folder = planned_data().folder
    assert "colours" not in cli("check")[1]
    untagged_hd_video()
    run_pending_jobs()
    assert mosformer.open_frames(folder / "d.frames")[0][6, 6].tolist() == pytest.approx(RED_AS_BT601, abs=3)
    advice = re.search(r"the frames of d keep the colours .* set `(.*?)`", cli("check")[1])[1]
    shutil.rmtree(folder)
    assert planned_data().frames.untagged_hd_colour == "bt601"

    configure(**yaml.safe_load(advice))
    assert (planned_data().frames.untagged_hd_colour, planned_data().folder == folder) == ("bt709", False)
    assert "colours" not in cli("check")[1]


def test_a_new_project_gets_the_players_colours_and_they_reach_the_model(project, cli):
    configure()
    names = list(plan_here(use_variants="M").runs)
    shutil.rmtree("results")
    untagged_hd_video()
    assert "colours" not in cli("check")[1]
    plan = run_pending_jobs(use_variants="M")
    assert list(plan.runs) == names
    assert mosformer.open_frames(planned_data().store("d"))[0][6, 6].tolist() == pytest.approx(RED, abs=3)
    (run,) = plan.runs_in(plan.comparison())
    assert mosformer.load(run.folder.model).description.frames.untagged_hd_colour == "bt709"
    shutil.rmtree(planned_data().folder)
    assert planned_data().frames.untagged_hd_colour == "bt709"


def test_a_store_with_both_eyes_is_named(project, cli):
    configure()
    store = mosformer.open_frames(released("frames/*/a.frames"))
    assert "stereo" not in cli("check")[1]
    write_store(
        store.path, stereo_frames(len(store)), store.settings, extent=store.details["extent"], results_version=1
    )
    assert "toy: a looks like a stereo recording" in cli("check")[1]


def test_a_wrong_duration_is_not_held_against_the_labels(project, cli):
    configure()
    ffmpeg("-i", "operations/d.mp4", "-c", "copy", "d.mkv")
    before, marker, after = Path("d.mkv").read_bytes().partition(b"\x44\x89\x88")
    Path("operations/d.mp4").write_bytes(before + marker + struct.pack(">d", 5_400_000) + after[8:])
    status, output, _ = cli("check")
    assert (status, "the labels end" in output) == (0, False)


def test_a_video_whose_extension_is_in_capitals_is_counted(project, cli):
    shutil.rmtree("operations/b")
    shutil.copy("operations/a.mp4", "operations/e.MP4")
    shutil.copy("operations/a.csv", "operations/e.csv")
    configure(random_splits={"val": 0.25, "test": 0.25})
    assert "toy: of 4 videos, 4 are at hand and 4 have labels" in cli("check")[1]
