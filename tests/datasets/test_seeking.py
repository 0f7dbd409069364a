"""Seeking gives the frames that decoding the whole recording gives, whatever its key frames and its clock."""

import gc
from collections import Counter

import av
import numpy as np
import pytest

from mosformer.config.dataset import FrameSettings
from mosformer.config.settings import load_settings
from mosformer.datasets.recordings import recording_at
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.extraction import extract_frames, look_through, read_frames
from mosformer.datasets.video.seeking import SeekingReader, in_parallel
from mosformer.errors import InputError
from mosformer.formats.stores import open_frames
from mosformer.plan.plan import Plan
from tests.support import encode
from tests.videos import (
    changing_form,
    ffmpeg,
    flat_colour,
    numbered_frames,
    read_numbers,
    stereo_frames,
    with_gaps,
    with_sound,
)

pytestmark = pytest.mark.slow
SETTINGS = FrameSettings(size=96)


def h264(keyint, more="bframes=0"):
    return "-c:v", "libx264", "-x264-params", f"keyint={keyint}:min-keyint=1:scenecut=0:b-adapt=0:{more}"


def film(path, *options, seconds=30, fps=10, first=0):
    return encode(path, numbered_frames(round(seconds * float(fps)), first), *options, fps=fps)


def look(footage, settings=SETTINGS):
    """Return whether it could seek, the glances by their seconds, and the frames of all seconds."""

    def use(reader):
        glances = dict(reader.glances())
        frames = list(reader.frames_at(range(max(glances) + 1)))
        assert all(np.array_equal(glances[each], frames[each]) for each in glances.keys() - set(reader.rough_seconds))
        return isinstance(reader, SeekingReader), glances, frames

    return look_through(footage, settings, use, every=4, threads=2)


def check(footage, seeks, offset=0.0):
    settings = FrameSettings(size=96, offset=offset)
    exact = read_numbers(list(read_frames(footage, settings)))
    did_seek, glances, frames = look(footage, settings)
    assert (did_seek, read_numbers(frames)) == (seeks, exact)
    assert min(glances) == 0
    assert np.diff(list(glances)).max() <= 6
    assert len(glances) < 0.5 * len(exact)
    for second, number in zip(glances, read_numbers(list(glances.values())), strict=True):
        assert (exact[second - 1] if second else 0) <= number <= exact[second]


@pytest.mark.parametrize(
    ("name", "options", "seeks"),
    [
        ("each second.mp4", h264(10), True),
        ("b-frames.mp4", h264(13, "bframes=3"), True),
        ("open groups.mkv", h264(16, "bframes=3:open-gop=1"), True),
        ("open groups.ts", h264(16, "bframes=3:open-gop=1"), True),
        ("every five seconds.mov", h264(50), True),
        ("irregular.mp4", (*h264(999, "bframes=2"), "-force_key_frames", "0.3,2.2,2.5,7,17.1,18,21.9,27"), True),
        ("hevc.mp4", ("-c:v", "libx265", "-x265-params", "keyint=12:log-level=none"), True),
        ("vp9.webm", ("-c:v", "libvpx-vp9", "-g", "12", "-deadline", "realtime"), True),
        ("mjpeg.avi", ("-c:v", "mjpeg", "-strict", "-1"), True),
        ("mpeg2.m2ts", ("-c:v", "mpeg2video", "-g", "12", "-bf", "2"), True),
        ("rare.mp4", h264(150), False),
        ("one key frame.mp4", h264(999), False),
        ("b-frames.avi", h264(10, "bframes=3"), False),
        ("bare.h264", h264(10), False),
        ("no whole key frames.ts", h264(10, "bframes=0:intra-refresh=1"), False),
    ],
)
def test_any_key_frames_give_the_right_seconds(tmp_path, name, options, seeks):
    check(SourceFile(film(tmp_path / name, *options)), seeks)


@pytest.mark.parametrize(("fps", "offset"), [(29.97, 0.0), (25, 0.5), (1, 0.0)])
def test_any_rate_and_offset(tmp_path, fps, offset):
    check(SourceFile(film(tmp_path / "a.mp4", *h264(round(fps)), seconds=41.3, fps=fps)), True, offset)


@pytest.mark.parametrize(("suffix", "delay"), [("mkv", 0.3), ("mkv", 2.4), ("ts", 2.4)])
def test_gaps_and_a_late_first_picture(tmp_path, suffix, delay):
    silent = with_gaps(tmp_path / f"silent.{suffix}", 200, [(33, 71)], *h264(5))
    check(SourceFile(with_sound(tmp_path / f"a.{suffix}", silent, 45, delay)), True)


def test_recordings_that_begin_between_key_frames(tmp_path):
    ffmpeg("-ss", 2.7, "-i", film(tmp_path / "whole.mp4", *h264(20, "bframes=3")), "-c", "copy", tmp_path / "cut.mp4")
    check(SourceFile(tmp_path / "cut.mp4"), True)
    stream = film(tmp_path / "whole.ts", *h264(20)).read_bytes()
    (tmp_path / "cut.ts").write_bytes(stream[188 * 40 :])
    check(SourceFile(tmp_path / "cut.ts"), True)


def test_a_clock_that_starts_again_is_left_to_ffmpeg(tmp_path):
    halves = [film(tmp_path / "half.ts", *h264(10), seconds=15, first=first).read_bytes() for first in (0, 150)]
    (tmp_path / "a.ts").write_bytes(b"".join(halves))
    check(SourceFile(tmp_path / "a.ts"), False)


def test_a_change_of_resolution_gives_the_pixels_of_the_full_pass(tmp_path):
    footage = SourceFile(changing_form(tmp_path / "a.mkv", "-g", "1"))
    assert np.array_equal(look(footage)[2], list(read_frames(footage, SETTINGS)))


@pytest.mark.parametrize("offset", [0.0, 0.5])
def test_parts_follow_one_another(tmp_path, offset):
    for name, first, seconds in [("part 1.mp4", 0, 21.3), ("part 2.mkv", 213, 0.1), ("part 3.ts", 214, 24.5)]:
        film(tmp_path / name, *h264(10, "bframes=2"), seconds=seconds, first=first)
    check(recording_at(tmp_path), True, offset)


def test_a_stream_that_was_split_at_any_byte(tmp_path):
    stream = film(tmp_path / "00000.ts", *h264(30)).read_bytes()
    cut = len(stream) // 188 // 2 * 188 + 188 * 5
    (tmp_path / "00000.ts").write_bytes(stream[:cut])
    (tmp_path / "00001.ts").write_bytes(stream[cut:])
    check(recording_at(tmp_path), True)


@pytest.mark.parametrize("colours", ["players", "bt601"])
@pytest.mark.parametrize("is_tagged", [True, False])
def test_colours_are_the_same(tmp_path, colours, is_tagged):
    ffmpeg("-stream_loop", 8, "-i", flat_colour(tmp_path / "1.mp4", "1280x720", "bt709", is_tagged), "-c", "copy",
           path := tmp_path / "9.mp4")  # fmt: skip
    settings = FrameSettings(size=4).with_colours(colours)
    did_seek, _, frames = look(SourceFile(path), settings)
    assert did_seek
    assert np.abs(np.array(frames, int) - list(read_frames(SourceFile(path), settings))).max() <= 1


def test_a_turned_stereo_video_is_set_upright_and_pointed_out(tmp_path, caplog):
    plain = encode(tmp_path / "plain.mp4", stereo_frames(30, axis=1), *h264(1), fps=1)
    ffmpeg("-i", plain, "-c", "copy", "-metadata:s:v", "rotate=180", path := tmp_path / "turned.mp4")
    did_seek, _, frames = look(SourceFile(path))
    assert did_seek
    assert "looks like a stereo recording" in caplog.text
    assert np.abs(np.array(frames, int) - list(read_frames(SourceFile(path), SETTINGS))).max() <= 2


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_truncated_recording_is_refused(tmp_path, name):
    content = film(tmp_path / name, *h264(10), "-movflags", "faststart").read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 3 // 4])
    with pytest.raises(InputError, match="is truncated"):
        look(SourceFile(tmp_path / name))


def test_damage_that_is_met_on_the_way_is_refused(tmp_path):
    content = bytearray(film(tmp_path / "a.mp4", *h264(10), seconds=60).read_bytes())
    content[len(content) // 3 : len(content) // 2] = bytes(len(content) // 2 - len(content) // 3)
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        look(SourceFile(tmp_path / "a.mp4"))


@pytest.mark.parametrize("keyint", [10, 999])
def test_a_sparse_store_repeats_each_picture_until_the_next(tmp_path, keyint):
    path = film(tmp_path / "a.mp4", *h264(keyint), seconds=11)
    assert extract_frames(SourceFile(path), tmp_path / "store", FrameSettings(size=96, every=4)) == 11
    assert read_numbers(open_frames(tmp_path / "store")[:]) == [*[0] * 4, *[40] * 4, 80, 80, 100]


def test_a_dataset_keeps_sparse_stores_apart_from_whole_ones(tmp_path, monkeypatch):
    def data(**more):
        settings = {"preset": "laptop", "use_datasets": "cholec80", "datasets": {"cholec80": more}}
        (planned,) = Plan(load_settings(settings)).data.values()
        return planned

    monkeypatch.chdir(tmp_path)
    whole, sparse = data(), data(frames_every=4)
    assert (whole.frames.every, sparse.frames.every) == (1, 4)
    assert whole.folder != sparse.folder


def test_no_picture_waits_for_the_garbage_collector(tmp_path):
    footage = SourceFile(film(tmp_path / "a.mp4", *h264(10)))
    look(footage)
    gc.collect()
    gc.disable()
    try:
        look(footage)
        held = Counter(type(each) for each in gc.get_objects())
    finally:
        gc.enable()
    gc.collect()
    left = Counter(type(each) for each in gc.get_objects())
    assert not {av.filter.Graph, av.VideoFrame, av.VideoCodecContext} & (held - left).keys()


def test_parallel_work_keeps_its_order_and_reads_only_a_little_ahead():
    items = iter(range(100))
    results = in_parallel(lambda item: -item, items, threads=2)
    assert [next(results) for _ in range(10)] == list(range(0, -10, -1))
    assert next(items) < 20
