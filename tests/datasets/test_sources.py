import shutil
import zipfile

import cv2
import numpy as np
import pytest

from mosformer import InputError, open_frames
from mosformer.config.dataset import FrameSettings
from mosformer.config.settings import load_dataset
from mosformer.datasets.source_files import SourceFile, footage_digest
from mosformer.datasets.sources import Source
from mosformer.datasets.video.extraction import extract_frames
from mosformer.study.operations import find_operations
from tests.support import describe_model, encode, noise


def make_zip(path, *members):
    with zipfile.ZipFile(path, "w") as archive:
        for member in members:
            archive.writestr(member, f"content of {member}")
    return path


def test_files_are_found_at_any_depth_in_folders_and_archives(tmp_path):
    (deep := tmp_path / "Task 1" / "videos").mkdir(parents=True)
    (deep / "01.mp4").write_text("on disk")
    (deep / "circle").symlink_to(tmp_path)
    make_zip(tmp_path / "more.zip", "wrapper/videos/02.mp4", "01.mp4")
    contents = [file.read() for file in Source([tmp_path]).find(["01.mp4", "02.mp4"])]
    assert contents == [b"on disk", b"content of wrapper/videos/02.mp4"]


def test_missing_files_are_all_named(tmp_path):
    with pytest.raises(InputError, match=r"b\.txt, c\.txt: not found in .*data\.zip"):
        Source([make_zip(tmp_path / "data.zip", "a.txt")]).find(["a.txt", "b.txt", "c.txt"])


def test_a_missing_source_says_where_to_get_it(tmp_path):
    with pytest.raises(InputError, match=r"nowhere does not exist.*Ask the makers"):
        Source([tmp_path / "nowhere"], "Ask the makers.").find(["a.txt"])


def test_a_truncated_archive_is_named(tmp_path):
    archive = make_zip(tmp_path / "data.zip", "a.txt")
    archive.write_bytes(archive.read_bytes()[:40])
    with pytest.raises(InputError, match=r"data\.zip is truncated"):
        Source([archive]).find(["a.txt"])


def test_two_candidates_are_not_guessed_between(tmp_path):
    with pytest.raises(InputError, match="could be any of"):
        Source([make_zip(tmp_path / "data.zip", "old/a.txt", "new/a.txt")]).find(["a.txt"])


def test_a_damaged_entry_leaves_no_copy(tmp_path):
    archive = make_zip(tmp_path / "data.zip", "a.mp4")
    archive.write_bytes(archive.read_bytes().replace(b"content", b"CONTENT"))
    with pytest.raises(InputError, match=r"data\.zip/a\.mp4: cannot be taken out of the archive"):
        extract_frames(Source([archive]).find(["a.mp4"])[0], tmp_path / "store", FrameSettings())
    assert list(tmp_path.iterdir()) == [archive]


@pytest.mark.parametrize("zipped", [False, True])
def test_a_copy_that_is_already_images_stands_in_for_the_videos(tmp_path, zipped):
    (folder := tmp_path / "copy/frames/video01").mkdir(parents=True)
    for second, frame in enumerate(noise(12)):
        cv2.imwrite(folder / f"video01_{second + 1}.png", frame[..., ::-1])
    source = Source([shutil.make_archive(tmp_path / "copy", "zip", tmp_path / "copy") if zipped else tmp_path / "copy"])
    extract_frames(
        *source.find([source.input_name("video01", load_dataset("cholec80"))]),
        tmp_path / "store",
        FrameSettings(size=8),
    )
    assert np.array_equal(open_frames(tmp_path / "store")[:], noise(12))


def test_the_letter_case_of_an_extension_hides_no_file(tmp_path):
    for name in ("c1.avi", "c2.AVI", "c3.avi", "c3.AVI", "C4.Avi", "c5.NPY"):
        (tmp_path / name).write_text(name)
    make_zip(tmp_path / "more.zip", "videos/c6.AVI")
    source = Source([tmp_path])
    assert source.videos_like("{video}.avi") == ["C4", "c1", "c2", "c3", "c6"]
    assert source.videos_like("videos/{video}.avi") == ["c6"]
    assert source.videos_like("{video}.npy") == ["c5"]
    found = source.find(["c1.AVI", "c2.avi", "c3.avi", "c3.AVI", "c5.npy"])
    assert [file.name for file in found] == ["c1.avi", "c2.AVI", "c3.avi", "c3.AVI", "c5.NPY"]
    assert source.matches("c4.avi") == []


def test_videos_may_be_named_by_their_folders(tmp_path):
    source = Source([make_zip(tmp_path / "data.zip", "all/op1/video.mp4", "all/op2/video.MP4", "all/op3/notes.txt")])
    assert source.videos_like("{video}/video.mp4") == ["op1", "op2"]


def write_images(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name, picture in zip(names, noise(len(names)), strict=True):
        cv2.imwrite(folder / name, picture)
    return folder


def test_thumbnails_are_not_found_as_a_video(tmp_path):
    write_images(tmp_path / "video01", "1.png")
    write_images(tmp_path / "video02", "1.png", "2.png")
    (tmp_path / "video02.MP4").touch()
    write_images(tmp_path / "videos", "op1.png", "op2.png")
    (tmp_path / "videos/op1.mov").touch()
    (tmp_path / "videos/op2.mov").touch()
    source, dataset = Source([tmp_path]), load_dataset("cholec80")
    assert source.matches(source.input_name("video01", dataset)) == []
    assert [file.name for file in source.matches(source.input_name("video02", dataset))] == ["video02.MP4"]
    assert source.image_folders() == ["video02"]


@pytest.mark.parametrize(("video", "images"), [("op.mp4", 1), ("op.mp4", 3), ("op.h264", 3), ("op.unheard-of", 1)])
def test_thumbnails_are_not_extracted_in_place_of_the_video_beside_them(tmp_path, cli, video, images):
    folder = write_images(tmp_path / "op", *(f"{number}.png" for number in range(images)))
    encode(folder / video, noise(250), "-f", "h264" if video.endswith("h264") else "mp4")
    status, _, errors = cli("extract", folder, "-o", tmp_path / "store")
    assert status == 2
    assert f"also holds {video}; name the video itself" in errors


@pytest.mark.parametrize("zipped", [False, True])
def test_an_image_for_every_second_may_lie_beside_its_video(tmp_path, zipped):
    encode(write_images(tmp_path / "all/op", "1.png", "2.png", "3.png") / "full.mp4", noise(75))
    source = Source([shutil.make_archive(tmp_path / "all", "zip", tmp_path / "all") if zipped else tmp_path / "all"])
    assert extract_frames(*source.find(["op"]), tmp_path / "store", FrameSettings()) == 3


@pytest.mark.parametrize("copy", ["0002 (1).png", "0002 copy 2.png", "0002 - Copy.png", "0002.jpg"])
def test_a_copy_of_an_image_is_named_with_its_original(tmp_path, cli, copy):
    folder = write_images(tmp_path / "op", "0000.png", "0001.png", "0002.png", "0003.png", copy)
    errors = cli("extract", folder, "-o", tmp_path / "store")[2]
    assert "have the same number" in errors
    assert copy in errors
    assert "0002.png" in errors


def test_images_may_be_counted_in_brackets(tmp_path, cli):
    folder = write_images(tmp_path / "op", "op1.png", "op1 (2).png", "op1 (3).png")
    assert cli("extract", folder, "-o", tmp_path / "store", "--size", "8")[0] == 0
    assert np.array_equal(open_frames(tmp_path / "store")[:], noise(3)[..., ::-1])


def test_a_large_video_is_sampled_from_all_over(tmp_path):
    content = bytearray(np.random.default_rng(0).bytes(4 * 2**20))
    (path := tmp_path / "video.mp4").write_bytes(content)
    digests = [footage_digest(SourceFile(path))]
    for start in range(0, len(content), len(content) // 8):  # each eighth in turn
        content[start : start + len(content) // 8] = bytes(len(content) // 8)
        path.write_bytes(content)
        digests.append(footage_digest(SourceFile(path)))
    assert len({digest["sample"] for digest in digests}) == 9


def test_a_dataset_and_predict_find_the_same_recordings_in_a_folder(tmp_path):
    names = ["a/part 10.MP4", "a/part 2.mov", "a/.part 3.mp4", "a/cover.jpg", "b/only.mkv", "c.AVI", "._c.AVI", "d.txt"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    operations, _ = find_operations(tmp_path, describe_model(), cohort=True)
    assert {each.name: [each.recording] for each in operations} == Source([tmp_path]).operations
    assert [[part.name for part in each.recording.parts] for each in operations] == [
        ["part 2.mov", "part 10.MP4"],
        ["only.mkv"],
        [],
    ]
