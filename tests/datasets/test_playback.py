"""Second s is what a player shows at time s."""

import struct

import numpy as np
import pytest

import mosformer
from mosformer.datasets.video.program import VideoFile
from tests.support import encode, noise
from tests.videos import (
    B_FRAMES,
    RED,
    RED_AS_BT601,
    behind_another_stream,
    changing_form,
    decoded,
    flat_colour,
    numbered_frames,
    read_numbers,
    with_gaps,
    with_sound,
)

pytestmark = pytest.mark.usefixtures("either_ffmpeg")


@pytest.mark.parametrize("seed", range(6))
def test_random_gaps_leave_every_second_right(tmp_path, seed):
    rng = np.random.default_rng(seed)
    fps, suffix = int(rng.choice([2, 5, 10])), ["ts", "mkv", "mp4"][seed % 3]
    count = 80 * fps
    ends = np.sort(rng.choice(np.arange(2 * fps, count - fps), 4, replace=False))
    gaps = ends.reshape(2, 2).tolist()
    codec = ("-c:v", rng.choice(["libx264", "mpeg4"]), "-bf", str(rng.choice([0, 3])))
    path = with_gaps(tmp_path / f"gaps.{suffix}", count, gaps, *codec, fps=fps)
    if seed >= 3:
        path = with_sound(tmp_path / f"sound.{suffix}", path, 80)
    offset = float(rng.choice([0, 0.5]))

    kept = [frame for frame in range(count) if not any(first <= frame <= last for first, last in gaps)]
    on_screen = [max(frame for frame in kept if frame <= (second + offset) * fps) for second in range(80)]
    assert read_numbers(decoded(path, offset=offset)) == on_screen


def test_a_gap_may_last_longer_than_ten_minutes(tmp_path):
    path = with_gaps(tmp_path / "gap.ts", 710, [(5, 704)], fps=1)
    assert read_numbers(decoded(path)) == [0, 1, 2, 3, *[4] * 701, *range(705, 710)]


@pytest.mark.parametrize("clocks", [(0, 0, 0), (0, 5000, 0)])
def test_joined_transport_streams_follow_one_another(tmp_path, clocks):
    with (tmp_path / "joined.ts").open("wb") as joined:
        for index, clock in enumerate(clocks):
            # ffmpeg takes the length from the last 250 kB.
            options = ("-output_ts_offset", str(clock), "-muxrate", "2M")
            joined.write(encode(tmp_path / "part.ts", numbered_frames(10, 10 * index), *options, fps=5).read_bytes())
    assert read_numbers(decoded(tmp_path / "joined.ts")) == [0, 5, 10, 15, 20, 25]


def test_a_transport_stream_keeps_the_clock_of_its_sound(tmp_path):
    video = encode(tmp_path / "video.mp4", numbered_frames(15), fps=5)
    path = with_sound(tmp_path / "late.ts", video, 5, picture_delay=1.9)
    assert read_numbers(decoded(path)) == [0, 0, 0, 5, 10]


def test_a_transport_stream_may_be_joined_between_key_frames(tmp_path, caplog):
    every_four_seconds = ("-c:v", "libx264", "-x264-params", "keyint=100:scenecut=0")
    content = encode(tmp_path / "whole.ts", numbered_frames(200), *every_four_seconds).read_bytes()
    (tmp_path / "late.ts").write_bytes(content[len(content) // 188 // 8 * 188 :])
    numbers = read_numbers(decoded(tmp_path / "late.ts"))
    assert numbers[-1] >= 175
    assert np.diff(numbers[-4:]).tolist() == [25, 25, 25]
    assert caplog.text == ""


@pytest.mark.parametrize("suffix", ["avi", "asf", "mp4"])
def test_b_frames_delay_no_picture(tmp_path, suffix):
    path = encode(tmp_path / f"slow.{suffix}", numbered_frames(10), *B_FRAMES, fps=2)
    assert read_numbers(decoded(path)) == [0, 2, 4, 6, 8]


@pytest.mark.parametrize(
    ("name", "zoom", "options"), [("larger.mp4", 2, []), ("larger.ts", 3, []), ("444.ts", 1, ["-pix_fmt", "yuv444p"])]
)
def test_a_change_of_form_keeps_the_clock_and_the_pictures(tmp_path, name, zoom, options):
    pictures = decoded(changing_form(tmp_path / name, *options, zoom=zoom))
    assert read_numbers(pictures) == [0, 5, 10, 12, 20, 25, 30]
    assert np.abs(pictures[-1].astype(int) - numbered_frames(1, 30)[0]).mean() < 8


def turn(path, a, b, c, d):
    content = path.read_bytes()
    matrix = content.index(b"tkhd") + 44
    numbers = struct.pack(">5i", *(round(each * 2**16) for each in (a, b, 0, c, d)))
    path.write_bytes(content[:matrix] + numbers + content[matrix + 20 :])
    return path


def test_a_rotated_video_may_change_its_resolution(tmp_path):
    pictures = decoded(turn(changing_form(tmp_path / "video.mp4"), 0, 1, -1, 0))
    assert read_numbers(np.rot90(pictures, axes=(1, 2))) == [0, 5, 10, 12, 20, 25, 30]


def test_a_video_at_an_odd_angle_may_change_its_resolution(tmp_path):
    pictures = decoded(turn(changing_form(tmp_path / "video.mp4"), 0.9962, 0.0872, -0.0872, 0.9962))
    assert read_numbers(pictures) == [0, 5, 10, 12, 20, 25, 30]


@pytest.mark.parametrize(
    ("matrix", "pixels"),
    [
        ((0, 1, -1, 0), "yuv422p10le"),
        ((0, -1, 1, 0), "yuv420p"),
        ((0, 1, 1, 0), "yuv420p"),
        ((0, -1, -1, 0), "yuv420p"),
        ((-1, 0, 0, -1), "yuv420p"),
        ((-1, 0, 0, 1), "yuv422p"),
        ((1, 0, 0, -1), "yuv420p"),
        ((0.866, 0.5, -0.5, 0.866), "yuv420p"),
        ((-0.6, -0.8, 0.8, -0.6), "yuv422p"),
    ],
)
def test_a_video_is_turned_exactly_as_ffmpeg_turns_it(tmp_path, matrix, pixels):
    path = turn(encode(tmp_path / "video.mp4", noise(1, side=32), "-pix_fmt", pixels, fps=1), *matrix)
    (picture,) = decoded(path)
    assert picture.tobytes() == VideoFile(str(path)).run("", "-pix_fmt rgb24 -f rawvideo -").output


@pytest.mark.parametrize(("name", "frames", "default"), [("two.mkv", 15, 1), ("two.mp4", 15, 1), ("thumb.mkv", 1, 0)])
def test_the_default_stream_is_taken_unless_it_is_a_thumbnail(tmp_path, name, frames, default):
    video = encode(tmp_path / "video.mp4", numbered_frames(15), fps=5)
    assert read_numbers(decoded(behind_another_stream(tmp_path / name, video, frames, default))) == [0, 5, 10]


@pytest.mark.parametrize(
    ("size", "matrix", "is_tagged", "dataset", "expected"),
    [
        ("1280x720", "bt709", False, "mine", RED),
        ("1280x720", "bt709", False, None, RED),
        ("1280x720", "bt709", True, "mine", RED),
        ("1280x720", "smpte170m", True, "mine", RED),
        ("720x576", "smpte170m", False, "mine", RED),
        ("1280x720", "bt709", False, "cholec80", RED_AS_BT601),
        ("64x48", "bt709", True, "autolaparo", RED_AS_BT601),
        ("64x48", "bt709", True, "strasbypass70", RED),
    ],
)
def test_colours_follow_a_datasets_makers_or_else_players(tmp_path, cli, size, matrix, is_tagged, dataset, expected):
    path = flat_colour(tmp_path / "red.mp4", size, matrix, is_tagged)
    mine = "{phases: [a, b], labels: {file: x.csv}, splits: {train: a, test: b}}"
    (config := tmp_path / "config.yaml").write_text(f"datasets: {{mine: {mine}, strasbypass70: {{colours: players}}}}")
    options = ("--dataset", dataset, "--configfile", config) if dataset else ()
    assert cli("extract", path, "-o", tmp_path / "store", *options)[0] == 0
    assert mosformer.open_frames(tmp_path / "store")[0][9, 9].tolist() == pytest.approx(expected, abs=3)
