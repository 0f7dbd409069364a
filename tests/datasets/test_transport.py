"""Transport streams that are cut short, or that a recorder split into files."""

import pytest

from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.transport import cut_parts
from tests.support import encode, noise
from tests.videos import numbered_frames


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
