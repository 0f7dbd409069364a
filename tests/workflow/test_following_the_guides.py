"""The guides whose trainings take hours or days. Their commands are run in an empty folder, and plan all the jobs."""

import re
import shlex
import shutil
from pathlib import Path
from textwrap import dedent

import pytest

from mosformer.config.files import read_overrides
from mosformer.config.settings import load_settings
from mosformer.plan.plan import Plan
from tests.support import CHECKOUT, documented
from tests.workflow.support import mosformer_run


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def commands(page):
    return [shlex.split(block)[1:] for block in documented(page, "sh")]


def planned_jobs(command):
    assert command[0] == "run"
    output = mosformer_run(Path(), *command[1:], "--executor", "dryrun", "--quiet", "rules")
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", output, re.MULTILINE)}


def test_reproducing_the_paper(cli):
    init, check, pilot, run, status = commands("cluster.md")
    assert cli(*init)[0] == 0
    Path("config.yaml").write_text(dedent(documented("cluster.md", "yaml")[0]))
    _, findings, _ = cli(*check)
    assert "To download, 227.9 GB" in findings
    assert all("AutoLaparo" in line or "disk" in line for line in findings.splitlines() if line.startswith("problem"))
    assert planned_jobs(pilot)["time_training"] == planned_jobs(run)["train"] == 8
    assert "Trainings:    8 left" in cli(*status)[1]
    assert len(Plan(load_settings(read_overrides(None))).runs) == 12


def test_tuning_label_curves_and_experiments(shared):
    shutil.copy(shared / "data/cholec80-tools.zip", "cholec80.zip")
    for name, text in zip(["config.yaml", "depth.yaml"], documented("tuning.md", "yaml"), strict=True):
        Path(name).write_text(text)
    tuning, table, curve, experiment = map(planned_jobs, commands("tuning.md"))
    assert (tuning["train"], tuning["predict"], "metrics" in tuning) == (3, 3, False)
    assert (table["train"], table["best_points"]) == (3, 1)  # The others are planned once the grid is scored.
    assert curve["train"] == 3 * 3
    assert (experiment["train"], "publish_table" in experiment) == (2, False)


def test_the_search_for_the_rivals_rates_tries_the_rates_that_they_have():
    tuned = Plan(load_settings(read_overrides(CHECKOUT / "benchmarks/rates.yaml")))
    shipped = Plan(load_settings({"preset": "tools", "use_variants": tuned.settings.use_variants}))
    grids = tuned.grids("tables")
    tried = [stage.training for grid in grids for (run,) in grid.runs for stage in run.stages]
    assert [len(grid.points) for grid in grids] == [3] * 7
    assert all(run.training in tried for run in shipped.runs.values())
