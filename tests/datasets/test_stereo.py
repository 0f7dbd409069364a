"""A stereo recording is noticed, and one of its eyes can be taken."""

import numpy as np
import pytest

import mosformer
from mosformer.config.settings import load_dataset
from tests.support import encode
from tests.videos import numbered_frames, stereo_frames


@pytest.fixture
def extract(tmp_path, cli):
    def run(frames, *options):
        video = encode(tmp_path / "video.mp4", frames, "-crf", "5", fps=1)
        assert cli("extract", video, "-o", tmp_path / "store", "--size", 16, *options)[0] == 0
        return mosformer.open_frames(tmp_path / "store")[:].astype(int)

    return run


@pytest.mark.parametrize(("axis", "eyes"), [(2, ("left", "right")), (1, ("top", "bottom"))])
def test_both_eyes_get_a_warning_and_one_gives_its_own_frames(extract, caplog, axis, eyes):
    frames = stereo_frames(2, axis)
    for eye, half in zip(eyes, np.split(frames, 2, axis), strict=True):
        assert np.abs(extract(frames, "--eye", eye) - extract(half)).mean() < 3
    assert caplog.text == ""
    extract(frames)
    assert "video.mp4: looks like a stereo recording, with the same scene in both halves" in caplog.text
    assert f"`eye: {eyes[0]}`" in caplog.text


def test_half_of_a_recording_in_mono_gets_a_warning(extract, caplog):
    extract(stereo_frames(2)[:, :, :64], "--eye", "left")
    assert "does not look like a stereo recording" in caplog.text


def test_stripes_are_not_stereo_and_no_second_is_lost_in_looking(extract, caplog):
    assert len(extract(numbered_frames(2, 65))) == 2
    assert len(extract(stereo_frames(1)[:, :, :1].repeat(64, axis=2).repeat(110, axis=0))) == 110
    assert caplog.text == ""


def test_a_datasets_eye_reaches_its_frames():
    assert load_dataset("cholec80", {"cholec80": {"eye": "right"}}).new_frames(250).eye == "right"
