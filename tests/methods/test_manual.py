"""The configurations that the pages on rivals and tables give, as a user would paste them."""

import pytest
import yaml

from mosformer.config.settings import load_settings
from mosformer.plan.plan import Plan
from tests.support import documented


@pytest.fixture
def plan_from(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan(page, **more):
        return Plan(load_settings(yaml.safe_load(documented(page, "yaml")[0]) | more))

    return plan


def test_each_stage_of_a_rival_takes_its_own_settings(plan_from):
    runs = plan_from("rivals.md", use_datasets="cholec80").runs.values()
    epochs = {run.training.model.method: run.training.settings.epochs for run in runs}
    assert (epochs["tecno"], epochs["tecno_trunk"]) == (30, 10)


def test_the_rows_that_are_chosen_for_a_paper_are_all_planned(plan_from):
    plan = plan_from("tables.md", use_datasets="cholec80")
    (panel,) = plan.comparison().panels
    assert set(plan.settings.latex.rows_of("table1")) - {row.variant for row in panel.rows} == {"quoted"}
