"""Transport streams that are cut short, or that a recorder split into files."""

from itertools import pairwise

import numpy as np
import pytest

from mosformer.config.dataset import FrameSettings
from mosformer.config.settings import load_settings
from mosformer.datasets.recordings import recording_at
from mosformer.datasets.source_files import SourceFile, footage_digest
from mosformer.datasets.sources import origin_to_record
from mosformer.datasets.video.extraction import read_frames
from mosformer.datasets.video.parts import cut_parts, time_parts
from mosformer.formats.origins import source_record, write_origin
from mosformer.formats.stores import write_store
from mosformer.plan.plan import Plan
from mosformer.study.copies import write_small_copy
from tests.support import encode, noise
from tests.videos import decoded, ffmpeg, numbered_frames, read_numbers


@pytest.mark.parametrize(
    ("name", "spacing", "codec"), [("a.ts", 188, "libx264"), ("a.m2ts", 192, "mpeg2video"), ("b.ts", 188, "libx265")]
)
def test_a_cut_is_told_also_between_two_packets(tmp_path, name, spacing, codec):
    whole = encode(tmp_path / name, noise(6, side=64), "-c:v", codec, "-preset", "ultrafast", "-g", "1")
    assert cut_parts(SourceFile(whole)) == []
    content = whole.read_bytes()
    within_a_frame = content.rindex(b"\x00\x00\x01\xe0") // spacing * spacing + 2 * spacing
    for damaged in (content[:within_a_frame], content[: within_a_frame + 50], content[:within_a_frame] + bytes(9400)):
        whole.write_bytes(damaged)
        assert cut_parts(SourceFile(whole)) == [SourceFile(whole)]


def test_a_last_frame_that_happens_to_fill_its_packet_is_no_cut(tmp_path):
    content = encode(tmp_path / "a.ts", noise(3, side=64), "-c:v", "libx264", "-g", "1").read_bytes()
    header, padding, payload = content[-188:-184], content[-184] + 1, content[-184:]
    filler = b"\x00\x00\x01\x0c".ljust(padding - 1, b"\xff") + b"\x80"  # which H.264 allows after a frame
    assert padding > 5
    (tmp_path / "a.ts").write_bytes(
        content[:-188] + header[:3] + bytes([header[3] & ~0x20]) + payload[padding:] + filler
    )
    assert cut_parts(SourceFile(tmp_path / "a.ts")) == []


def test_other_containers_are_not_taken_for_cut_streams(tmp_path):
    assert cut_parts(SourceFile(encode(tmp_path / "a.mp4", numbered_frames(5)))) == []


def split_by_size(folder, shares, packet_bytes=192, has_sound=True):
    """Twelve seconds with a key frame every third, and the files into which a recorder would have split them."""
    every_three_seconds = ("-c:v", "libx264", "-x264-params", "keyint=30:scenecut=0")
    whole = encode(folder / "silent.m2ts", numbered_frames(120), *every_three_seconds, fps=10)
    if has_sound:
        sound = ("-f", "lavfi", "-i", "sine=duration=12", "-c:a", "ac3", "-b:a", "32k")
        ffmpeg("-i", whole, *sound, "-c:v", "copy", whole := folder / "whole.m2ts")
    content = whole.read_bytes()
    cuts = [0, *(int(share * len(content)) // packet_bytes * packet_bytes for share in shares), None]
    (folder / "op").mkdir()
    for index, (start, stop) in enumerate(pairwise(cuts)):
        (folder / "op" / f"{index:05}.MTS").write_bytes(content[start:stop])
    return SourceFile(whole), recording_at(folder / "op")


def frames(footage):
    return np.array(list(read_frames(footage, FrameSettings(size=24))))


@pytest.mark.usefixtures("either_ffmpeg")
@pytest.mark.parametrize(
    ("shares", "packet_bytes", "has_sound"), [([0.36, 0.62], 192, True), ([0.3, 0.4, 0.9], 1, False)]
)
def test_a_stream_that_was_split_by_size_gives_the_frames_of_the_whole(tmp_path, shares, packet_bytes, has_sound):
    whole, parts = split_by_size(tmp_path, shares, packet_bytes, has_sound)
    assert np.array_equal(frames(parts), frames(whole))
    assert [part.end for part in time_parts(parts)] == pytest.approx([*(12 * share for share in shares), 12], abs=1)
    assert cut_parts(parts) == []


def test_a_piece_whose_predecessor_is_lost_lasts_no_longer_than_it_did(tmp_path):
    _, recording = split_by_size(tmp_path, [0.3])
    (alone,) = time_parts(recording.parts[1])
    assert alone.end == pytest.approx(12 * 0.7, abs=0.6)


def test_the_small_copy_of_a_split_stream_shows_the_same_seconds(tmp_path):
    _, recording = split_by_size(tmp_path, [0.36, 0.62])
    write_small_copy(time_parts(recording), tmp_path / "copy.mp4")
    assert read_numbers(decoded(tmp_path / "copy.mp4")) == list(range(0, 120, 10))


@pytest.mark.parametrize("is_split", [True, False])
def test_only_a_store_that_gained_seconds_at_its_joins_is_replaced(tmp_path, monkeypatch, is_split):
    monkeypatch.chdir(tmp_path)
    _, recording = split_by_size(tmp_path, [0.4])
    for index, part in enumerate([] if is_split else recording.parts):
        encode(part.path, numbered_frames(5, index))
    splits = {"train": "op", "test": "other"}
    mine = {"source": ".", "phases": ["a", "b"], "splits": splits, "labels": {"file": "x.csv"}}
    settings = load_settings({"use_datasets": "mine", "datasets": {"mine": mine}})

    def planned():
        (data,) = Plan(settings).data.values()
        return data

    data = planned()
    write_store(data.store("op"), noise(2), data.frames)
    write_origin(source_record(data.store("op")), {**footage_digest(recording), "version": 1})
    assert ("op" in planned().pending) == is_split
    write_origin(source_record(data.store("op")), origin_to_record(recording, data.dataset))
    assert "op" not in planned().pending


def test_extracting_a_cut_stream_warns(tmp_path, cli, caplog):
    video = encode(tmp_path / "a.ts", noise(50))
    video.write_bytes(video.read_bytes()[:-1000])
    assert cli("extract", video, "-o", tmp_path / "store")[0] == 0
    assert "a.ts: breaks off within a frame" in caplog.text
