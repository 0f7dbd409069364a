"""What is scored in someone's file of predictions: which column, at which rate, and with which marks."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mosformer.formats.tables import read_predictions
from mosformer.predict import WRITERS, Prediction
from tests import easy_dataset as easy
from tests.jobs import plan_here, run_pending_jobs

PHASES = ["Access", "Cut", "Closure"]
TRUTH = np.repeat([0, 1, 2], [100, 200, 100])
WRONG = (TRUTH + 1) % 3


def write(path, header, *columns):
    path.parent.mkdir(exist_ok=True)
    rows = [header] * bool(header) + [",".join(map(str, row)) for row in zip(*columns, strict=True)]
    path.write_text("\n".join(rows))


@pytest.fixture
def run(tmp_path, monkeypatch, cli):
    """Runs a command against a truth of 25 frames a second, whose labels are headed `stage`."""
    monkeypatch.chdir(tmp_path)
    labels = {"file": "{video}.csv", "fps": 25, "first_phase": 0, "columns": {"phase": "stage"}}
    dataset = {"phases": PHASES, "labels": labels, "splits": {"train": "b", "test": "a"}}
    (tmp_path / "config.yaml").write_text(json.dumps({"datasets": {"mine": dataset}}))
    write(tmp_path / "truth/a.csv", "frame,stage", range(0, 10_000, 25), TRUTH)
    (tmp_path / "pred").mkdir()
    return lambda command, *options: cli(command, "--truth", "truth", "--dataset", "mine", *options)


@pytest.fixture
def score(run):
    """The accuracy, or else the error."""

    def accuracy(*options):
        status, output, errors = run("score", "--pred", "pred", "--json", *options)
        return errors if status else json.loads(output)["accuracy"]

    return accuracy


@pytest.mark.parametrize(
    "header", ["phase,y_pred", "y_true,y_pred", "stage,PredictedClass", "gt,phase", "ground truth,output", "step,phase"]
)
def test_the_headings_tell_the_prediction_from_the_truth(tmp_path, score, header):
    write(tmp_path / "pred/a.csv", f"second,{header}", range(400), TRUTH, WRONG)
    assert score() == 0


@pytest.mark.parametrize("header", ["phase,output", "phase,label", "stage,Vorhersage", "pred,pred_smoothed"])
@pytest.mark.parametrize(
    "second_column", [WRONG, WRONG.astype(float), np.take(PHASES, WRONG)], ids=["0", "0.0", "name"]
)
def test_two_columns_that_could_be_the_prediction_are_ambiguous(tmp_path, score, header, second_column):
    write(tmp_path / "pred/a.csv", f"second,{header}", range(400), TRUTH, second_column)
    first, second = header.split(",")
    assert f"a.csv, line 1: the prediction could be {first!r} or {second!r}; say which with `--pred-column`" in score()
    assert (score("--pred-column", first), score("--pred-column", second)) == (100, 0)


def test_a_chosen_column_must_be_there(tmp_path, score):
    write(tmp_path / "pred/a.csv", "second,phase", range(400), TRUTH)
    assert "`--pred-column` is 'output'" in score("--pred-column", "output")


def test_columns_that_hold_no_phases_are_no_rivals(tmp_path, score):
    others = np.zeros(400, int), np.ones(400), np.linspace(0, 1, 400), ["fine"] * 400
    write(tmp_path / "pred/a.csv", ",second,phase,fold,confidence,pred_h,note", range(400), range(400), WRONG, *others)
    assert score() == 0


@pytest.mark.parametrize("heading", ["stage", "truth"])
@pytest.mark.parametrize("scores", ["p0,p1,p2", "prob_Access,prob_Cut,prob_Closure"])
def test_scores_go_before_the_truth_beside_them(tmp_path, score, heading, scores):
    write(tmp_path / "pred/a.csv", f"second,{heading},{scores}", range(400), TRUTH, *(0.9 * np.eye(3)[WRONG]).T)
    assert score() == 0


@pytest.mark.parametrize("others", [[WRONG.astype(float)], [np.full(400, 0.5), WRONG]])
def test_a_second_column_of_phases_needs_a_header(tmp_path, score, others):
    write(tmp_path / "pred/a.csv", "", range(0, 10_000, 25), TRUTH, *others)
    assert "give the file a header" in score()


def test_lists_and_sheets_are_chosen_as_columns_are(tmp_path, score):
    path = tmp_path / "pred/a.json"
    path.write_text(json.dumps({"fps": 1, "labels": TRUTH.tolist(), "predictions": WRONG.tolist()}))
    assert score() == 0
    path.write_text(path.read_text().replace("predictions", "output"))
    assert "could be 'labels' or 'output'" in score()
    assert score("--pred-column", "output") == 0
    path.unlink()
    workbook = openpyxl.Workbook()
    for title, phases in {"Labels": TRUTH, "Predicted": WRONG}.items():
        sheet = workbook.create_sheet(title)
        for row in [("second", "phase"), *enumerate(phases.tolist())]:
            sheet.append(row)
    workbook.save(path.with_suffix(".xlsx"))
    assert score() == 0


@pytest.mark.parametrize("rate", [5, 24, 30])
@pytest.mark.parametrize("layout", ["frames", "no times", "segments"])
def test_predictions_at_another_rate_are_never_scored_against_the_wrong_seconds(tmp_path, score, rate, layout):
    bounds = rate * np.array([0, 100, 300, 400])
    tables = {
        "frames": ("Frame,Phase", range(400 * rate), TRUTH.repeat(rate)),
        "no times": ("", TRUTH.repeat(rate)),
        "segments": ("start frame,end frame,phase", bounds[:-1], bounds[1:], PHASES),
    }
    write(tmp_path / "pred/a.csv", *tables[layout])
    for options in ([], ["--partial"]):
        assert f"would fit at {rate} a second. Give the folder's rate with `--pred-fps`" in score(*options)
        assert score("--pred-fps", rate, *options) == 100


def test_a_part_of_a_video_is_scored_once_its_rate_is_confirmed(tmp_path, score):
    write(tmp_path / "pred/a.csv", "Frame,Phase", range(5000), np.zeros(5000, int))
    assert score("--partial", "--pred-fps", 25) == 50


def test_a_rate_that_contradicts_the_file_is_refused(tmp_path, score):
    write(tmp_path / "pred/a.csv", "Frame (5 fps),Phase", range(2000), TRUTH.repeat(5))
    assert score() == 100
    assert "5 frames a second, but `--pred-fps` is 10" in score("--pred-fps", 10)


def test_each_folder_of_a_comparison_has_its_own_rate_and_column(tmp_path, run):
    write(tmp_path / "slow/a.csv", "Frame,Phase", range(800), TRUTH.repeat(2))
    write(tmp_path / "fast/a.csv", "Frame,Phase,out", range(2000), TRUTH.repeat(5), WRONG.repeat(5))
    options = ["--pred", "slow", "fast", "--pred-fps", "slow=2", "--pred-fps", 5, "--pred-column", "fast=out"]
    methods = json.loads(run("compare", *options, "--json")[1])["methods"]
    assert [each["scores"]["accuracy"] for each in methods.values()] == [100, 0]
    assert "did you mean 'slow'" in run("compare", "--pred", "slow", "--pred-fps", "slw=2")[2]
    assert "should be greater than 0" in run("compare", "--pred", "slow", "--pred-fps", 0)[2]


def write_as_predict(path, phases, names=PHASES, **marks):
    WRITERS[path.suffix](Prediction(path.stem, names, phases, np.ones(len(phases)), **marks), path)


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_offline_predictions_are_marked_and_not_ranked(tmp_path, run, name):
    write_as_predict(tmp_path / "live" / name, WRONG)
    write_as_predict(tmp_path / "later" / name, TRUTH, is_offline=True)
    text = " ".join(run("compare", "--pred", "live", "later")[1].split())
    assert "Offline: it sees the whole operation" in text
    assert "live has an accuracy of 0.0%" in text
    methods = json.loads(run("compare", "--pred", "live", "later", "--json")[1])["methods"]
    assert [each["offline"] for each in methods.values()] == [False, True]
    assert "offline" in run("score", "--pred", "later")[1]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.xlsx", lambda table, path: table.to_excel(path, index=False)),
        ("a.json", lambda table, path: table.to_json(path, orient="records")),
        ("a.csv", lambda table, path: table.replace({True: "WAHR"}).to_csv(path, sep=";", encoding="utf-16")),
    ],
)
@pytest.mark.parametrize("is_offline", [True, False])
def test_the_mark_survives_being_saved_by_another_program(tmp_path, run, name, save, is_offline):
    table = pd.DataFrame({"second": range(400), "phase": np.take(PHASES, TRUTH), "Offline": is_offline})
    save(table, tmp_path / "pred" / name)
    status, output, _ = run("score", "--pred", "pred")
    assert (status, "offline" in output) == (0, is_offline)


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_a_reviewers_corrections_are_never_scored_as_the_model(tmp_path, score, name):
    write_as_predict(tmp_path / "pred" / name, TRUTH, is_reviewed=True)
    assert f"{name}: holds a reviewer's phases" in score()


def test_the_workflow_reads_other_methods_in_the_same_way(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    easy.write_easy_dataset(tmp_path, of_features=True, use_variants="HMM")
    course = easy.course("f")
    write(tmp_path / "theirs/f.csv", "Frame,Phase,out", range(5 * len(course)), course.repeat(5), 2 - course.repeat(5))
    write_as_predict(tmp_path / "later/f.csv", course, is_offline=True, names=easy.PHASES)
    for column, expected in {"out": 2 - course, "Phase": course}.items():
        theirs = {"dataset": "easy", "predictions": "theirs", "fps": 5, "column": column}
        others = {"Theirs": theirs, "Later": {"dataset": "easy", "predictions": "later"}}
        run_pending_jobs(other_methods=others)
        (panel,) = plan_here(other_methods=others).comparison().panels
        row = panel.row("Theirs")
        assert read_predictions(row.predictions(row.runs[0]))["f"].tolist() == expected.tolist()
    assert (row.is_offline, panel.row("Later").is_offline) == (False, True)
