"""These tests and the benchmark need only the packages that training does."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.gpu.report import NO_GPU, REPORT
from tests.gpu.support import ON_GPU
from tests.support import CHECKOUT

HIDDEN = ("snakemake", "av", "ffmpeg", "imageio_ffmpeg", "openpyxl", "selenium", "tensorboard")
# Python runs this first in every process. A module that is None can be neither imported nor found.
SITE = f"import sys\nsys.modules.update(dict.fromkeys({HIDDEN}))\n"
# Every file is collected, and every method runs. The rest takes long, and imports nothing more.
CHOSEN = "test_precision or (test_live and float32) or (test_training and tmrnet_bank) or official"


@pytest.mark.skipif(ON_GPU, reason="it is about the checkout, and would run the benchmark a second time")
def test_the_report_is_written_without_the_workflows_programs_or_test_data(tmp_path):
    checkout = tmp_path / "checkout"
    for folder in ("mosformer", "tests", "workflow_scripts"):
        shutil.copytree(CHECKOUT / folder, checkout / folder)
    shutil.copy(CHECKOUT / "pyproject.toml", checkout)
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(SITE)
    kept = {name: value for name, value in os.environ.items() if name in ("HOME", "OMP_NUM_THREADS", "LD_LIBRARY_PATH")}
    environment = {**kept, "PYTHONPATH": str(site), "PATH": str(site)}

    command = [sys.executable, "-m", "tests.gpu.report", "-k", CHOSEN]
    process = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)

    assert process.returncode == 0, process.stdout + process.stderr
    report = (checkout / REPORT).read_text()
    assert re.search(r"\d\d passed, 1 skipped.*One live frame.*Extracting features.*Benchmark: done", report, re.DOTALL)
    for expected in (NO_GPU, "there is no test data", "not measured: av is not installed"):
        assert expected in report
    assert str(checkout) not in report
