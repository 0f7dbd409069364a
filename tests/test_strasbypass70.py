"""StrasBypass70 is shipped, but changes nothing until it is asked for."""

import pytest

from mosformer.config.settings import PRESETS, load_dataset, load_settings
from mosformer.plan.plan import Plan
from mosformer.plan.work import download_notice
from mosformer.report.tables import table_names


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("preset", [name for name in PRESETS if name != "features"])
def test_no_preset_uses_it(preset):
    assert "strasbypass70" not in load_settings({"preset": preset}).used_datasets


def test_it_has_the_labels_of_bern_and_no_published_figures():
    bern, strasbourg = map(load_dataset, ["bernbypass70", "strasbypass70"])
    assert (strasbourg.phases, strasbourg.steps, strasbourg.labels) == (bern.phases, bern.steps, bern.labels)
    plan = Plan(load_settings({"preset": "paper", "use_datasets": "strasbypass70"}))
    assert "strasbypass70 (212.0 GB, licence CC BY-NC-SA 4.0)" in download_notice(plan)
    (panel,) = plan.comparison().panels
    assert (panel.official, panel.official_split) == (False, True)
    assert "reproduction" not in table_names(plan.comparison())


def test_the_demo_makes_it_up():
    plan = Plan(load_settings({"use_datasets": "strasbypass70"}))
    assert [panel.synthetic for panel in plan.comparison().panels] == [True]
    assert not download_notice(plan)


def test_an_entry_of_that_name_is_laid_over_ours(caplog):
    settings = load_settings({"preset": "paper", "datasets": {"strasbypass70": {"source": "here"}}})
    assert settings.datasets["strasbypass70"] == load_dataset("strasbypass70").model_copy(update={"source": ["here"]})
    assert caplog.messages == ["strasbypass70 gets no rows until `use_datasets` names it"]
