import json
from pathlib import Path

import pandas as pd
import pytest

from mosformer.config.dataset import Dataset
from mosformer.datasets.corrections import read_corrections
from mosformer.datasets.labels.reading import read_one_label_file
from tests.study.support import NAMES, correct, durations, film, sheet

EARLIER, LATER = "2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z"


@pytest.fixture
def video(predict):
    return film("cohort/Meier.mp4", [(0, 3), (1, 2), (2, 1)])


@pytest.mark.parametrize("file", ["corrections/Anna/May/Meier.corrected.json", "corrections/done.JSON", "done.json"])
def test_a_correction_is_found_in_a_subfolder_and_under_any_name(predict, video, file):
    correct(file, "its name at the time", video, [1, 2, 6])
    predict("cohort", "-o", "study.xlsx")
    assert (sheet().Status["Meier"], durations(sheet(), "Meier")) == ("reviewed", [1, 1, 4])


def test_a_link_that_leads_in_a_circle_repeats_no_correction(video):
    correct("corrections/Meier.corrected.json", "Meier", video, [1, 2, 6])
    Path("corrections/again").symlink_to(".")
    (found,) = read_corrections([Path("corrections")]).values()
    assert [each.file for each in found] == [Path("corrections/Meier.corrected.json")]


def test_every_output_has_the_corrected_phases(predict, video):
    command = (
        "cohort",
        *(word for suffix in ("csv", "parquet", "json", "vtt", "svg") for word in ("-o", f"out.{suffix}")),
    )
    predict(*command)
    ribbon = Path("out/Meier.svg").read_bytes()
    correct("corrections/Meier.corrected.json", "Meier", video, [1, 2, 6])
    assert predict(*command)[0] == 0
    for table in (pd.read_csv("out/Meier.csv"), pd.read_parquet("out/Meier.parquet")):
        assert (table.phase.tolist(), table.confidence.count()) == ([0, 1, 2, 2, 2, 2], 0)
    dataset = Dataset(phases=NAMES, labels={"file": "{video}.csv"}, splits={"train": "a", "test": "b"})
    assert read_one_label_file(Path("out/Meier.csv"), dataset).tolist() == [0, 1, 2, 2, 2, 2]
    segments = json.loads(Path("out/Meier.json").read_text())
    assert (segments["reviewed"], [each["end"] for each in segments["segments"]]) == (True, [1, 2, 6])
    assert "00:00:02.000 --> 00:00:06.000" in Path("out/Meier.vtt").read_text()
    assert Path("out/Meier.svg").read_bytes() != ribbon


def test_what_is_not_used_is_named(predict, video, caplog):
    correct("corrections/Gone.corrected.json", "Gone", film("gone.mp4", [(0, 1)]), [1])
    correct("corrections/Meier.corrected.json", "Meier", video, [1, 2, 6])
    Path("corrections/Meier.txt").write_text("0 to 3: Access")
    film(video, [(1, 6)])
    predict("cohort", "-o", "study.xlsx")
    assert sheet().Status["Meier"] == "predicted"
    assert sheet(name="About").Value["Corrections not used"].endswith("Gone.corrected.json, Meier.corrected.json")
    assert all(name in caplog.text for name in ("Gone.corrected.json", "Meier.corrected.json", "Meier.txt"))


@pytest.mark.parametrize(
    ("file", "more", "conflicts"),
    [
        ("Meier.corrected (1).json", {"replaces": [EARLIER]}, False),
        ("Meier.corrected (1).json", {"replaces": []}, True),
        ("Meier.corrected (1).json", {}, False),  # as release fdc567f saved it
        ("Meier.corrected by Ben.json", {}, True),
    ],
)
def test_a_later_correction_counts_only_if_it_was_made_from_the_earlier(predict, video, file, more, conflicts):
    correct("corrections/Meier.corrected.json", "Meier", video, [4, 5, 6], EARLIER)
    correct(f"corrections/{file}", "Meier", video, [1, 2, 6], LATER, **more)
    status, _, errors = predict("cohort", "-o", "study.xlsx")
    if conflicts:
        assert (status, sheet().Status["Meier"]) == (2, "failed")
        assert f"{file} and corrections/Meier.corrected.json: correct the same recording" in errors
    else:
        assert (status, durations(sheet(), "Meier")) == (0, [1, 1, 4])
