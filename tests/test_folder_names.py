"""Folders are named after the values of settings, whatever the defaults are."""

import json
import shutil
import subprocess
import sys
from pkgutil import resolve_name

import pytest
import yaml

from mosformer.config.method import StageSettings
from mosformer.config.section import Section, fingerprint
from mosformer.config.settings import load_settings
from mosformer.plan.plan import Plan
from tests.support import CHECKOUT

SETTINGS = {
    "preset": "paper",
    "use_datasets": "cholec80",
    "use_variants": ["baseline", "M", "usual", "longer"],
    "variants": {"usual": {"training": {"epochs": 30}}, "longer": {"training": {"epochs": 40}}},
}
PROGRAM = f"""
import json
from mosformer.config.settings import load_settings
from mosformer.config.model import TrainingSettings
from mosformer.plan.plan import Plan
runs = {{row.variant: row.runs[0].folder[-12:] for row in Plan(load_settings({SETTINGS})).comparison().panels[0].rows}}
stored = TrainingSettings.parse({{}}, "file", stored=True).model_dump()
print(json.dumps([runs, stored]))
"""


@pytest.fixture
def names():
    return {row.variant: row.runs[0].folder[-12:] for row in Plan(load_settings(SETTINGS)).comparison().panels[0].rows}


def later_release(folder, *edits):
    """Plan with an edited copy of the package. Return the runs' names, and what an old file's settings mean there."""
    shutil.copytree(CHECKOUT / "mosformer", folder / "mosformer")
    for file, old, new in edits:
        path = folder / "mosformer/config" / file
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))
    return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=folder))


def test_a_changed_default_renames_exactly_the_runs_whose_value_changes(tmp_path, names):
    later, stored = later_release(tmp_path, ("model.py", "epochs: Count = 30", "epochs: Count = 40"))
    assert names["M"] == names["usual"] != names["longer"]
    assert later == {**names, "M": names["longer"]}
    assert stored["epochs"] == 30


@pytest.mark.parametrize(("default", "is_renamed"), [(0, False), (3, True)])
def test_a_new_setting_renames_nothing_while_it_gives_the_old_behaviour(tmp_path, names, default, is_renamed):
    later, stored = later_release(
        tmp_path,
        ("model.py", "epochs: Count = 30", f"epochs: Count = 30\n    restarts: int = {default}"),
        ("baseline.yaml", ".TrainingSettings:\n", ".TrainingSettings:\n  restarts: 0\n"),
    )
    assert [later[name] != names[name] for name in names] == [is_renamed] * len(names)
    assert stored["restarts"] == 0


def test_a_users_settings_are_named_against_their_own_defaults():
    class Mine(StageSettings):
        epochs: int = 3
        rates: tuple[float, ...] = (0.1,)

    assert fingerprint(Mine()) == fingerprint({})
    assert fingerprint(Mine(epochs=10, rates=[1], patience=2)) == fingerprint(
        {"epochs": 10, "rates": [1.0], "patience": 2}
    )


def test_each_entry_of_the_baseline_is_a_setting():
    for name, entries in yaml.safe_load((CHECKOUT / "mosformer/config/baseline.yaml").read_text()).items():
        section = resolve_name(f"mosformer.{name}")
        assert issubclass(section, Section)
        assert f"{section.__module__}.{section.__name__}" == f"mosformer.{name}"
        assert entries.keys() <= section.model_fields.keys()
