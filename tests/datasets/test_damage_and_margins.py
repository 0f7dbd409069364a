import numpy as np
import pytest

from mosformer.datasets.video.frames import cut_margin
from tests.support import encode, noise


@pytest.mark.parametrize(("grey", "width"), [(15, 200), (16, 380)])
def test_the_margin_is_what_is_no_brighter_than_15(grey, width):
    frame = np.full((300, 400, 3), grey, np.uint8)
    frame[:, 100:300] = 200
    assert cut_margin(frame).shape == (300, width, 3)


@pytest.mark.parametrize(("spoilt", "status"), [(1, 0), (60, 2)])
def test_a_glitch_is_borne_but_a_video_full_of_errors_is_refused(tmp_path, cli, spoilt, status):
    content = bytearray(encode(tmp_path / "video.mp4", noise(100, side=64), "-g", "1").read_bytes())
    for frame in range(spoilt):
        start = len(content) // 5 + frame * len(content) // 100
        content[start : start + 40] = bytes([255]) * 40
    (tmp_path / "video.mp4").write_bytes(content)
    found, _, errors = cli("extract", tmp_path / "video.mp4", "-o", tmp_path / "store")
    assert (found, "is damaged" in errors) == (status, bool(status))
