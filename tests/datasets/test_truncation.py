"""A sound file is never called truncated, and a truncated one always is."""

import re
import struct

import pytest

from mosformer import InputError
from tests.support import encode, noise
from tests.videos import decoded, ffmpeg, numbered_frames, read_numbers, with_sound

pytestmark = pytest.mark.usefixtures("either_ffmpeg")
EVERY_SECOND = [0, 25, 50, 75, 100, 125]


def six_seconds(path, *options):
    return encode(path, numbered_frames(150), "-g", "25", *options)


def overwrite(path, landmark, distance, value):
    content = path.read_bytes()
    place = content.index(landmark) + distance
    path.write_bytes(content[:place] + value + content[place + len(value) :])


@pytest.mark.parametrize(("suffix", "seconds"), [("mkv", 2), ("mkv", 200_000), ("flv", 60), ("mp4", 60)])
def test_a_wrong_duration_changes_nothing(tmp_path, suffix, seconds):
    path = six_seconds(tmp_path / f"video.{suffix}")
    if suffix == "mkv":
        overwrite(path, b"\x44\x89\x88", 3, struct.pack(">d", 1000 * seconds))
    elif suffix == "flv":
        overwrite(path, b"duration", 9, struct.pack(">d", seconds))
    else:
        overwrite(path, b"mvhd", 20, struct.pack(">I", 1000 * seconds))
    assert read_numbers(decoded(path)) == EVERY_SECOND


def test_what_the_metadata_says_is_not_ffmpegs_word(tmp_path):
    comment = "Duration: 01:30:00.00\n[error] partial file"
    assert read_numbers(decoded(six_seconds(tmp_path / "video.mp4", "-metadata", f"comment={comment}"))) == EVERY_SECOND


@pytest.mark.parametrize("container", ["avi", "matroska"])
def test_a_file_that_states_no_size_is_sound_unless_it_is_cut(tmp_path, container):
    content = ffmpeg("-i", encode(tmp_path / "video.mp4", noise(75, side=64)), "-f", container, "-")
    (path := tmp_path / "piped").write_bytes(content)
    assert len(decoded(path)) == 3
    path.write_bytes(content[:-300])
    with pytest.raises(InputError, match="is truncated"):
        decoded(path)


def test_sound_alone_is_called_so(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "sine=duration=1", tmp_path / "sound.mp4")
    with pytest.raises(InputError, match=r"sound\.mp4: holds sound but no video"):
        decoded(tmp_path / "sound.mp4")


@pytest.mark.parametrize(
    ("name", "options", "landmark", "distance"),
    [
        ("video.mkv", ["-cluster_time_limit", "900"], b"\x1f\x43\xb6\x75", 0),
        ("video.avi", [], b"00dc....\x00\x00\x01", 0),
        ("fragments.mp4", ["-movflags", "dash+global_sidx"], b"moof", -4),
        ("video.mp4", ["-movflags", "faststart", "-c:v", "mpeg4"], b"\x00\x00\x01\xb3", 0),
    ],
)
def test_a_cut_between_two_frames_is_noticed(tmp_path, name, options, landmark, distance):
    path = six_seconds(tmp_path / name, *options)
    assert read_numbers(decoded(path)) == EVERY_SECOND
    places = [match.start() for match in re.finditer(landmark, path.read_bytes(), re.DOTALL)]
    path.write_bytes(path.read_bytes()[: places[len(places) // 2] + distance])
    with pytest.raises(InputError, match=f"{name}: is truncated"):
        decoded(path)


@pytest.mark.parametrize("suffix", ["flv", "asf"])
def test_a_sound_track_does_not_hide_a_cut(tmp_path, suffix):
    path = tmp_path / f"both.{suffix}"
    ffmpeg("-i", six_seconds(tmp_path / "video.mp4"), "-f", "lavfi", "-i", "sine=duration=6", path)
    assert len(decoded(path)) >= 6
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="is truncated"):
        decoded(path)


def test_a_longer_sound_track_is_no_cut(tmp_path):
    path = with_sound(tmp_path / "both.mkv", six_seconds(tmp_path / "video.mp4"), 20)
    assert read_numbers(decoded(path)) == EVERY_SECOND


@pytest.mark.parametrize(("spoilt", "status"), [(1, 0), (60, 2)])
def test_a_glitch_is_borne_but_a_video_full_of_errors_is_refused(tmp_path, cli, spoilt, status):
    content = bytearray(encode(tmp_path / "video.mp4", noise(100, side=64), "-g", "1").read_bytes())
    for frame in range(spoilt):
        start = len(content) // 5 + frame * len(content) // 100
        content[start : start + 40] = bytes([255]) * 40
    (tmp_path / "video.mp4").write_bytes(content)
    found, _, errors = cli("extract", tmp_path / "video.mp4", "-o", tmp_path / "store")
    assert (found, "is damaged" in errors) == (status, bool(status))
