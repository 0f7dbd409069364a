"""Imports point against the flow of data, and only what is about one method by nature knows that method."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import CHECKOUT

# Each may import those before it.
ORDER = (
    *("errors", "versions", "formats.files", "config", "own_code", "formats", "datasets", "migrations"),
    *("runs", "layers", "inference", "training", "methods", "evaluation", "report", "plan"),
    *("live", "export", "skimming", "predict", "study", "bench", "stages", "watch", "app", "cli"),
)
SHARED_BY_METHODS = {"catalogue", "models", "protocol", "stages", "start", "tuned"}
# A method may use what the rivals have in common, and the method that its paper builds on.
BUILDS_ON = {"trans_svnet": "tecno", "skit": "lovit", "testra": "lovit"}
ABOUT_MOSFORMER = ("mosformer/bench/", "mosformer/cli/model.py", "mosformer/stages/counterfactuals.py")


def imports(folder, pattern="*.py"):
    """Each file with each module of ours that it imports, wherever in the file."""
    for path in sorted((CHECKOUT / folder).rglob(pattern)):
        for module in re.findall(r"^\s*(?:from|import) mosformer\.([\w.]+)", path.read_text(), re.MULTILINE):
            yield str(path.relative_to(CHECKOUT)), module


def place(module):
    return ORDER.index(max((name for name in ORDER if f"{module}.".startswith(f"{name}.")), key=len))


def test_imports_point_one_way():
    found = [(file, module) for file, module in imports("mosformer") if not file.startswith("mosformer/__")]
    assert len(found) > 300
    upward = [(file, module) for file, module in found if place(module) > place(file[10:-3].replace("/", "."))]
    assert upward == []


def test_no_method_is_known_outside_its_own_files_and_the_dictionary():
    found = [*imports("mosformer"), *imports("workflow_scripts"), *imports("rules", "*.smk")]
    methods = [(file, module.split(".")[1]) for file, module in found if module.startswith("methods.")]
    assert ("mosformer/methods/catalogue.py", "tecno") in methods
    assert [
        (file, method)
        for file, method in methods
        if method not in SHARED_BY_METHODS
        if not file.startswith((f"mosformer/methods/{method}", "mosformer/methods/catalogue.py"))
        if not (file.startswith("mosformer/methods/") and method in ("common", BUILDS_ON.get(file.split("/")[2])))
        if not (method == "mosformer" and file.startswith(ABOUT_MOSFORMER))
    ] == []


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        (
            "import mosformer.cli.scores, mosformer.report.tables, mosformer.stages.reports",
            {"torch", "snakemake"},
        ),
        (
            "from mosformer.plan.start import plan_workflow; "
            "from mosformer.stages import counterfactuals, encode, extract, final, labels, pilot, predict, sources; "
            "predict.PredictStage(plan_workflow({'preset': 'paper', 'use_variants': 'all'})).pending",
            {"torch", "av", "cv2", "matplotlib", "snakemake"},
        ),
        ("import mosformer.watch.outcome", {"torch", "matplotlib", "sklearn", "scipy.special"}),
        (
            "import mosformer.stages.train, mosformer.methods.start, mosformer.cli.bench",
            {"av", "ffmpeg", "cv2", "snakemake"},
        ),
        (
            "import mosformer.stages.predict, mosformer.methods.models, mosformer.methods.mosformer.network",
            {"timm", "torchvision"},
        ),
    ],
    ids=["scoring", "planning", "ending a run", "training", "predicting"],
)
def test_modules_import_only_what_they_need(tmp_path, program, unwanted):
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT)}
    loaded = subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True).stdout
    assert unwanted.isdisjoint(loaded.split())
