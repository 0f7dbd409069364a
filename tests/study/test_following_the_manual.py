"""docs/study-commands.md, followed as a new user would."""

import getpass
import os
import shutil
import subprocess
import sys
from datetime import time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import yaml
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

from mosformer.config.section import merge
from mosformer.formats.model_file import read_card, read_metadata
from tests.browser import downloaded, find, press
from tests.study.support import film, sheet, tiny_encoder
from tests.support import CHECKOUT, documented

PHASES = ["Access", "Dissection", "Closure"]


def record(folder, lengths, cut):
    """In two parts, of which the first ends within the first phase."""
    film(folder / "part 9.mp4", [(0, cut)])
    film(folder / "part 10.mkv", [(0, lengths[0] - cut), (1, lengths[1]), (2, lengths[2])], side=48, fps=10)


def test_from_recordings_to_a_corrected_workbook_and_a_model_that_has_learnt_from_it(tmp_path, browser, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (train, predict), (described, corrections) = (
        documented("study-commands.md", "sh"),
        map(yaml.safe_load, documented("study-commands.md", "yaml")),
    )
    workbook = openpyxl.Workbook()
    workbook.active.append(["Video", "Start", "End", "Phase"])
    for case in range(1, 4):
        record(Path(f"labelled/case {case}"), lengths := [5 + case, 12, 9 - case], cut=1.2 * case)
        for phase, length, end in zip(PHASES, lengths, np.cumsum(lengths), strict=True):
            workbook.active.append([f"case {case}", time(second=end - length), time(second=end), phase])
    workbook.save("labelled/phases.xlsx")
    record(Path("cohort/Meier"), [7, 10, 6], cut=1.8)  # or its first part would be that of a labelled one
    film("cohort/Novak.avi", [(0, 6), (1, 11), (2, 8)])
    small = tiny_encoder(tmp_path)  # which is all that differs from the page

    def shell(commands):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        subprocess.run(
            ["bash", "-ec", commands], env={**os.environ, "PATH": path, "PYTHONPATH": str(CHECKOUT)}, check=True
        )

    def durations(id):
        return sheet("study/durations.xlsx").loc[id, ["Status", *(f"{name} (s)" for name in PHASES)]].tolist()

    Path("config.yaml").write_text(yaml.safe_dump(merge(described, small)))
    shell(train)
    model = Path("results/laptop/final/mine.safetensors")
    said = str(read_metadata(model)) + model.with_suffix(".md").read_text()
    assert not [private for private in ("case ", tmp_path.name, "results/", getpass.getuser()) if private in said]

    shell(predict)
    ids = pd.read_csv("key.csv", index_col="name").study_id
    assert (durations(ids["Meier"]), durations(ids["Novak"])) == (["predicted", 7, 10, 6], ["predicted", 6, 11, 8])
    assert sheet("study/durations.xlsx", "Errors").index.tolist() == 2 * PHASES

    browser.get(Path("study/review.html").absolute().as_uri())
    browser.find_element(By.LINK_TEXT, ids["Meier"]).click()
    find(browser, "#segments")
    press(browser, "n", Keys.RIGHT, Keys.RIGHT, "b")
    Path("study/corrections").mkdir()
    shutil.move(downloaded(browser, "#save"), "study/corrections")
    shell(predict)
    assert (durations(ids["Meier"]), durations(ids["Novak"])) == (["reviewed", 9, 8, 6], ["predicted", 6, 11, 8])

    before = read_card(model)
    Path("config.yaml").write_text(yaml.safe_dump(merge(merge(described, small), corrections)))
    shell(train.splitlines()[-1])
    after = read_card(model)
    assert (before.operations, after.operations, after.reviewed) == (3, 4, 1)
    assert [after.phases[name].seconds - before.phases[name].seconds for name in PHASES] == [9, 8, 6]
