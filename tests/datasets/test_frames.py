import pickle

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file

import mosformer
from mosformer.config.dataset import FrameSettings
from mosformer.datasets.video.frames import cut_margin
from mosformer.formats.stores import write_store
from tests.support import encode, noise
from tests.videos import ffmpeg, numbered_frames, read_numbers


def read_counters(store):
    return read_numbers(mosformer.open_frames(store)[:])


@pytest.mark.usefixtures("either_ffmpeg")
@pytest.mark.parametrize(
    ("dataset", "frames", "expected"),
    [
        ("cholec80", 101, [0, 25, 50, 75, 100]),
        ("cholec80", 100, [0, 25, 50, 75]),
        ("autolaparo", 110, [0, 25, 50, 75, 100]),
        ("bernbypass70", 113, [12, 37, 62, 87, 112]),
        ("bernbypass70", 110, [12, 37, 62, 87]),
    ],
)
def test_each_second_holds_the_datasets_frame(tmp_path, cli, dataset, frames, expected):
    source = encode(tmp_path / "counter.mp4", numbered_frames(frames))
    assert cli("extract", source, "-o", tmp_path / "store", "--dataset", dataset)[0] == 0
    assert read_counters(tmp_path / "store") == expected


def test_other_frame_rates_and_awkward_names(tmp_path, cli):
    source = encode(tmp_path / "opération: 1%d.mkv", numbered_frames(100), fps="30000/1001")
    assert cli("extract", source, "-o", tmp_path / "store")[0] == 0
    assert read_counters(tmp_path / "store") == [0, 30, 59, 89]  # frame 30 is due at 1.001 s, within rounding


def test_a_picture_that_starts_after_the_sound_keeps_the_players_clock(tmp_path, cli):
    late = ["-itsoffset", "2", "-i", encode(tmp_path / "picture.mp4", numbered_frames(60))]
    sound = ["-f", "lavfi", "-i", "sine=duration=4", "-c:v", "copy", "-c:a", "pcm_s16le"]
    ffmpeg(*late, *sound, tmp_path / "both.mkv")
    assert cli("extract", tmp_path / "both.mkv", "-o", tmp_path / "store")[0] == 0
    assert read_counters(tmp_path / "store") == [0, 0, 0, 25, 50]


def test_a_real_clip(shared, tmp_path, cli):
    assert cli("extract", shared / "data/autolaparo-clip.mp4", "-o", tmp_path / "store")[0] == 0
    frames = mosformer.open_frames(tmp_path / "store")
    assert (len(frames), frames[3].shape, frames[3].dtype) == (10, (250, 250, 3), np.uint8)
    red, _, blue = frames[:].mean(axis=(0, 1, 2))
    assert red > blue + 20


@pytest.mark.usefixtures("either_ffmpeg")
@pytest.mark.parametrize(
    ("name", "options", "kept"),
    [
        ("index-last.mp4", [], 0.6),
        ("index-first.mp4", ["-movflags", "faststart"], 0.6),
        ("video.mkv", [], 0.6),
        ("video.avi", [], 0.6),
        ("empty.mp4", [], 0),
    ],
)
def test_a_truncated_video_is_named_and_leaves_nothing(tmp_path, cli, name, options, kept):
    source = encode(tmp_path / name, noise(150, side=32), *options)
    source.write_bytes(source.read_bytes()[: int(kept * source.stat().st_size)])
    status, _, errors = cli("extract", source, "-o", tmp_path / "store")
    assert status == 2
    assert f"{source}: is truncated" in errors
    assert list(tmp_path.iterdir()) == [source]


def test_what_is_no_video_leaves_an_earlier_store_alone(tmp_path, cli):
    (source := tmp_path / "notes.avi").write_text("not a video")
    (store := tmp_path / "store").write_text("earlier")
    status, _, errors = cli("extract", source, "-o", store)
    assert (status, store.read_text()) == (2, "earlier")
    assert f"{source}: is truncated or not a video" in errors


def test_the_video_is_never_overwritten(tmp_path, cli):
    source = encode(tmp_path / "video.mp4", numbered_frames(30))
    before = source.read_bytes()
    assert cli("extract", source, "-o", source)[0] == 2
    assert source.read_bytes() == before


def test_the_margin_cut_equals_a_median_filters():
    rng = np.random.default_rng(0)
    for _ in range(10):
        frame = np.zeros((300, 533, 3), np.uint8)
        cv2.circle(frame, rng.integers((200, 100), (330, 200)).tolist(), int(rng.integers(80, 260)), (180, 60, 50), -1)
        frame[rng.random(frame.shape[:2]) < 0.2] = 255  # specks must not widen the box
        lit = cv2.medianBlur((cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) > 15).astype(np.uint8), 19)
        left, top, width, height = cv2.boundingRect(lit[:, 10:-10])
        assert np.array_equal(cut_margin(frame), frame[top : top + height, 10 + left : 10 + left + width])


@pytest.mark.parametrize(("grey", "width"), [(15, 200), (16, 380)])
def test_the_margin_is_what_is_no_brighter_than_15(grey, width):
    frame = np.full((300, 400, 3), grey, np.uint8)
    frame[:, 100:300] = 200
    assert cut_margin(frame).shape == (300, width, 3)


def test_a_black_frame_stays_whole():
    assert cut_margin(np.zeros((480, 854, 3), np.uint8)).shape == (300, 533, 3)


@pytest.fixture
def store(tmp_path):
    write_store(tmp_path / "store", noise(50), FrameSettings(size=8))
    return tmp_path / "store"


def test_a_store_is_lossless_and_plain_safetensors(store):
    assert np.array_equal(mosformer.open_frames(store)[:], noise(50))
    assert np.array_equal(load_file(store)["frames"], noise(50))


def test_a_store_goes_to_another_process_without_its_frames(store):
    sent = pickle.dumps(mosformer.open_frames(store))
    assert len(sent) < 1000
    assert np.array_equal(pickle.loads(sent)[7], noise(50)[7])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], "is truncated"),
        (lambda content: content[:100], "is not a frame store"),
        (lambda content: content.replace(b'version\\": 1', b'version\\": 9'), "format 9.*upgrade"),
    ],
)
def test_a_bad_store_is_refused(store, damage, message):
    store.write_bytes(damage(store.read_bytes()))
    with pytest.raises(mosformer.InputError, match=message):
        mosformer.open_frames(store)
