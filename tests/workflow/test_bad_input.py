import re

import pytest

from mosformer.config.settings import load_settings
from mosformer.datasets.synthetic import generate_dataset
from tests.workflow.support import configure, jobs, mosformer_run, snakemake


@pytest.fixture
def own_copy(tmp_path):
    """A working folder that is set up to read a user's copy of Cholec80, in `mine/`."""
    generate_dataset(load_settings(configure(tmp_path)).datasets["cholec80"], tmp_path / "mine")
    configure(tmp_path, datasets={"cholec80": {"synthetic": None, "source": "mine"}})
    return tmp_path


def test_a_bad_setting_stops_before_any_job(tmp_path):
    configure(tmp_path, training={"epoch": 2})
    output = snakemake(tmp_path, succeeds=False)
    assert "unknown key 'epoch'; did you mean 'epochs'?" in output
    assert "Traceback" not in output
    assert not (tmp_path / "results").exists()


def test_a_configuration_in_utf16_is_read(tmp_path):
    (tmp_path / "config.yaml").write_text("use_datasets: cholec80\r\nvariants:\r\n", "utf-16")
    assert jobs(tmp_path)["synthesise"] == 1


def test_a_missing_label_file_is_named(own_copy):
    (own_copy / "mine/phase_annotations/video02-phase.txt").unlink()
    assert "video02-phase.txt: not found in mine" in snakemake(own_copy, succeeds=False)
    assert not list(own_copy.rglob("*.parquet"))


def test_a_truncated_video_is_named_and_kept(own_copy):
    video = own_copy / "mine/videos/video02.mp4"
    video.write_bytes(video.read_bytes()[:5000])
    output = mosformer_run(own_copy, succeeds=False)
    cause, log = re.search(r"^mosformer: error: extract cholec80/video02: (.*)\n  Log: (.*)$", output, re.M).groups()
    assert cause.startswith("mine/videos/video02.mp4: is truncated")
    assert cause in (own_copy / log).read_text()
    assert output.count("is truncated") == 1
    assert not re.search("Traceback|Exception|Error in rule", output)
    assert re.search(r"Failed: extract cholec80/video02.\nStopped after \d+ of \d+ jobs.*\n$", output)
    assert video.stat().st_size == 5000
    assert not list(own_copy.rglob("*video02.frames"))
