"""docs/own-method.md, followed from top to bottom in an empty folder."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import yaml

from mosformer.config.settings import load_settings
from mosformer.plan.plan import Plan
from tests.support import CHECKOUT, documented


def test_the_guide_leads_to_a_row_in_table_1_and_to_predictions(tmp_path, monkeypatch):
    make_project, make_data, train, predict, _elsewhere = documented("own-method.md", "sh")
    configuration, for_real_data = documented("own-method.md", "yaml")
    files = {"gru.py": documented("own-method.md", "python")[0], "config.yaml": configuration}
    saving = [f"cat > {name} <<'END'\n{text}END\n" for name, text in files.items()]
    this_checkout = f'PYTHONPATH="$PYTHONPATH:{CHECKOUT}"\n'
    script = "".join([make_project, this_checkout, make_data, *saving, train, predict])
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "warning" not in done.stdout + done.stderr

    monkeypatch.chdir(tmp_path / "my-method")
    accuracy = pd.read_csv("results/table1.csv").set_index("Method").Accuracy
    assert len(accuracy) == 2
    assert accuracy["GRU"] > 80  # A single second gives about 63%.
    assert len(pd.read_csv("op8.csv")) == len(pd.read_csv("data/op8-phases.csv"))

    monkeypatch.syspath_prepend(Path.cwd())
    (panel,) = Plan(load_settings(yaml.safe_load(for_real_data))).comparison().panels
    assert [row.variant for row in panel.rows] == ["TeCNO", "GRU"]
