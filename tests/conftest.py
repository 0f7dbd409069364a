import json
import os
import re
import zipfile
from pathlib import Path

import pytest

from mosformer.cli import main
from mosformer.config.description import IMAGENET_MEAN, IMAGENET_STD
from mosformer.runs.folder import RUN_RECORD, RunFolder
from tests.support import CHECKOUT, give_up

# A test is slow if it has one of these fixtures, lies under one of these paths, or is marked so.
SLOW_FIXTURES = {"browser", "finished", "full_report", "trained"}
SLOW_PATHS = (
    # These run the workflow, or the product from end to end.
    "workflow/",
    "golden/test_release_",
    "methods/test_following_the_guide.py",
    "methods/test_own_methods.py",
    "methods/test_rivals_in_the_workflow.py",
    "methods/evidence/test_in_the_workflow.py",
    "study/",
    "use/test_own_dataset.py",
    # These compile, start several processes, or build every method.
    "test_bench.py",
    "test_counts.py",
    "methods/test_full_size.py",
    "methods/test_on_fake_cuda.py",
    "methods/mosformer/test_compilation.py",
    "methods/mosformer/test_graphs.py",
    "training/test_lack_of_memory.py",
    "training/test_survival.py",
    # These run ffmpeg or LaTeX many times.
    "datasets/test_playback.py",
    "datasets/test_truncation.py",
    "report/test_layouts.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the slow tests, and send those that share a finished workflow, report or training to one worker."""
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames) or item.nodeid.removeprefix("tests/").startswith(SLOW_PATHS):
            item.add_marker(pytest.mark.slow)
        for fixture in {"finished", "full_report"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(fixture))
        if "trained" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(re.sub(r"\W", "-", str(item.callspec.params["trained"]))))


@pytest.fixture(scope="session")
def shared():
    """Reference cases and samples of the real datasets, which their licence keeps out of the repository."""
    folder = Path(os.getenv("MOSFORMER_TEST_DATA", CHECKOUT.parent / "shared"))
    if not (folder / "reference").is_dir():
        give_up(f"there is no test data in {folder}; name its folder in MOSFORMER_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def real_predictions(shared, tmp_path_factory):
    """A real model's output for Cholec80's test videos, in `predicted/`, beside `truth/`."""
    folder = tmp_path_factory.mktemp("predictions")
    with zipfile.ZipFile(shared / "data/cholec80-predictions.zip") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def cli(capsys):
    """Runs the `mosformer` command, and returns its status, output and errors."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def released_project(tmp_path, monkeypatch):
    """The working folder, as release 9fd33ab left it. What that release went on to compute is in `../expected`."""
    with zipfile.ZipFile(CHECKOUT / "tests/golden/release-1.zip") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def project(released_project):
    """The same, made current: its encoder has a configuration, and its runs count as made with today's CutMix."""
    for path in Path("results").glob("*/runs/*/*/1/run.json"):
        record = RunFolder(path.parent).read_record()
        RUN_RECORD.write_json(path, **record | {"versions": record["versions"] | {"CutMix": 2}})
    Path("encoder.json").write_text(json.dumps({"mean": IMAGENET_MEAN, "std": IMAGENET_STD}))
    return released_project


@pytest.fixture
def browser(tmp_path_factory):
    from tests.browser import chromium  # tests/gpu runs without selenium

    with chromium(tmp_path_factory.mktemp("browser")) as driver:
        yield driver
