"""Every kind of file that release 9fd33ab wrote opens, and its project folder carries on."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mosformer
from mosformer.config.settings import load_dataset
from mosformer.datasets.download import DOWNLOAD_RECORD
from mosformer.datasets.labels.reading import read_one_label_file
from mosformer.evaluation.long_form import METRICS_TABLE, VIDEO_METRICS_TABLE
from mosformer.formats.tables import read_table
from mosformer.plan.start import plan_workflow
from mosformer.predict import VIDEO_PREDICTION
from mosformer.report.tables import CASES
from mosformer.stages.pilot import PILOT_RECORD
from tests.golden.support import EXPECTED, probabilities, released, run_folder
from tests.jobs import plan_here, run_pending_jobs
from tests.workflow.support import jobs, snakemake

KEPT = ("**/*.frames", "labels/*/*", "runs/**/model.safetensors", "runs/**/*.parquet", "cases/*/*")
REPORTING = {"record_origin", "read_predictions", "metrics", "table", "publish_metrics", "publish_table", "total"}


@pytest.mark.parametrize("variant", ["M", "frozen"])
def test_a_recognisers_state_goes_on(project, variant):
    recognizer = mosformer.Recognizer(run_folder(variant) / "model.safetensors")
    recognizer.restore(f"{variant}.state")
    found = [recognizer.step(frame) for frame in mosformer.open_frames(released("frames/*/d.frames"))[11:]]
    expected = json.loads((EXPECTED / "live.json").read_text())[variant]
    assert [each.second for each in found] == list(range(11, 19))
    assert np.stack([each.probabilities for each in found]) == pytest.approx(np.array(expected), abs=1e-4)
    assert sum(recognizer.history.values()) == 19


def test_the_small_records_and_tables_open(project):
    assert DOWNLOAD_RECORD.read_json(Path("archive.zip.json"))["size"] == 1
    assert PILOT_RECORD.read_json(released("pilots/toy/M-*.json"))["hours"] > 0
    assert CASES.read_json(released("cases/toy/*.json"))["cases"][0]["video"] == "d"
    assert "Theirs" in read_table(released("metrics.parquet"), METRICS_TABLE)[0]["variant"].to_pylist()
    assert "d" in read_table(released("metrics_per_video.parquet"), VIDEO_METRICS_TABLE)[0]["video"].to_pylist()
    table, details = read_table(Path("d.parquet"), VIDEO_PREDICTION)
    dataset = load_dataset("cholec80", {"cholec80": {"phases": details["phases"]}})
    assert read_one_label_file(Path("d.json"), dataset).tolist() == table["phase"].to_pylist()


def test_predict_gives_the_released_output(project, cli):
    assert cli("predict", run_folder("M") / "model.safetensors", "operations/d.mp4", "-o", "new.parquet")[0] == 0
    ours, theirs = pd.read_parquet("new.parquet"), pd.read_parquet("d.parquet")
    assert list(ours) == list(theirs)
    assert ours.confidence.to_numpy() == pytest.approx(theirs.confidence.to_numpy(), abs=1e-2)


def test_the_project_carries_on(project):
    kept = [path for pattern in KEPT for path in Path("results/sample").glob(pattern)]
    before = {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in kept}
    files = set(Path().glob("[!.]*/**/*"))
    planned = jobs(project, "results/table1.tex", "results/table3.tex")
    # The half-finished run, and Table 3 as it was: its cases are not worked out again.
    assert {rule: count for rule, count in planned.items() if rule not in REPORTING} == {"train": 1, "predict": 1}
    assert set(Path().glob("[!.]*/**/*")) == files, "a dry run wrote something"

    snakemake(project, "results/table1.tex")
    record, expected = (json.loads((run / "run.json").read_text()) for run in (run_folder("Mplus"), EXPECTED / "M+"))
    assert len(record["jobs"]) == 2
    assert len(record["progress"]["losses"]) == len(expected["progress"]["losses"])
    assert {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in kept} == before
    tables = (
        pd.read_csv(path).query("Method != 'MoSFormer+'") for path in ("results/table1.csv", EXPECTED / "table1.csv")
    )
    pd.testing.assert_frame_equal(*(table.set_index("Method").sort_index() for table in tables))


def test_a_half_finished_run_ends_as_it_would_have(project, released_cutmix):
    run_pending_jobs(use_variants="M+")
    record, expected = (json.loads((run / "run.json").read_text()) for run in (run_folder("Mplus"), EXPECTED / "M+"))
    assert record["progress"]["losses"] == pytest.approx(expected["progress"]["losses"], abs=2e-3)
    assert probabilities(run_folder("Mplus") / "predictions.parquet") == pytest.approx(
        probabilities(EXPECTED / "M+/predictions.parquet"), abs=5e-3
    )


def test_only_the_runs_that_cutmix_touched_are_stale(released_project):
    stale = {run.name: run.changes() for run in plan_here().runs.values()}
    assert stale == {"frozen": [], "official": []} | {
        name: ["the results of CutMix"] for name in ("baseline", "M", "M+")
    }


def test_a_run_from_other_code_than_the_releases_is_stale(released_project):
    record = json.loads((path := run_folder("M") / "run.json").read_text())
    record["code"]["mosformer/engine/optimiser.py"] = "edited"
    path.write_text(json.dumps(record))
    with pytest.raises(mosformer.InputError, match=r"toy/M-\w+/1: stale, as the results of mosformer"):
        plan_workflow({"use_variants": "M"})
