"""Steps: how they are read, which trainings are given them, and what a change to them makes stale."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import mosformer
from mosformer.config.settings import load_dataset, load_settings
from mosformer.datasets.alignment import gather_labels
from mosformer.datasets.labels.reading import read_labels
from mosformer.datasets.sources import Source
from mosformer.datasets.splits import read_split_pickle
from mosformer.datasets.synthetic import generate_dataset
from mosformer.plan.plan import Plan
from mosformer.stages.labels import TracksStage
from mosformer.stages.pilot import PilotStage, time_training
from tests import easy_dataset as easy
from tests import stepwise
from tests.jobs import plan_here, run_pending_jobs
from tests.workflow.support import BRIEF

STEPS = {"names": ["Cut", "Clip", "Sew", "Rinse"], "labels": {"file": "{video}-steps.csv"}}
PLAIN, LAST = "tests.stepwise:Plain", "tests.stepwise:StepsAfterPlain"
ON_BERN = {"use_variants": "mine", "variants": {"mine": {"method": "tests.stepwise:WithSteps"}}}


def write_steps(video, text="start_s,end_s,step\n2,5,Clip\n7,20,Rinse\n"):
    Path(f"source/{video}-steps.csv").write_text(text)


def expected_steps(video):
    return [-1] * 2 + [1] * 3 + [-1] * 2 + [3] * 13 + [-1] * (len(easy.course(video)) - 20)


@pytest.fixture
def with_steps(tmp_path, monkeypatch):
    """The test video has no file of steps."""
    monkeypatch.chdir(tmp_path)
    variants = {"mine": {"method": LAST}}
    easy.write_easy_dataset(tmp_path, True, use_variants="mine", variants=variants, datasets={"easy": {"steps": STEPS}})
    for video in "abcde":
        write_steps(video)
    stepwise.GIVEN.clear()


def test_bernbypass70_gives_the_official_step_of_every_second(shared):
    source, bern = Source([shared / "data/bernbypass70-labels.zip"]), load_dataset("bernbypass70")
    track = bern.of_fold(1).with_track(bern.all_tracks["steps"])
    official = {}
    for file in source.find(["val/1fps_1.pickle", "test/1fps_1.pickle"]):
        official |= read_split_pickle(file)
    files = dict(zip(track.videos, source.find(map(track.label_name, track.videos)), strict=True))
    steps = read_labels(files, track)
    seconds = [(video, frame) for video, frames in official.items() for frame in frames]
    assert sum(steps[video][frame["Original_frame_id"]] == frame["Step_gt"] for video, frame in seconds) == 133_978
    assert len(seconds) == 133_978
    named = {
        entry["label_id"]: entry["label_name"] for file in files.values() for entry in json.loads(file.read())["steps"]
    }
    assert named == {step: name for step, name in enumerate(track.phases) if step not in (35, 38, 41)}


def test_only_the_stage_that_learns_steps_is_given_them(with_steps):
    first, last = run_pending_jobs().runs.values()
    assert [mosformer.load(run.folder.model).description.steps for run in (first, last)] == [[], STEPS["names"]]
    assert stepwise.GIVEN[PLAIN, "train"].tracks == stepwise.GIVEN[PLAIN, "validation"].tracks == {}
    for role, videos in {"train": "abcd", "validation": "e"}.items():
        given = stepwise.GIVEN[LAST, role].tracks["steps"]
        assert [steps.tolist() for steps in given] == [expected_steps(video) for video in videos]
        assert given[0].dtype == torch.long


def test_steps_are_cut_to_the_timeline_and_change_points_last_to_its_end(with_steps):
    Path("source/a-phases.csv").write_text(f"start_s,end_s,phase\n3,{len(easy.course('a'))},Access\n")
    write_steps("a", "second,step\n0,Cut\n5,Clip\n12,Sew\n")
    run_pending_jobs()
    assert stepwise.GIVEN[LAST, "train"].tracks["steps"][0].tolist() == [0] * 2 + [1] * 7 + [2] * (
        len(easy.course("a")) - 12
    )


def test_steps_may_be_another_column(with_steps):
    for video in "abcde":
        rows = (f"{second},{easy.PHASES[phase]},{second % 4}\n" for second, phase in enumerate(easy.course(video)))
        Path(f"source/{video}-phases.csv").write_text("second,phase,step\n" + "".join(rows))
    steps = {"labels": {"file": "{video}-phases.csv", "columns": {"phase": "step"}}}
    run_pending_jobs(datasets={"easy": {"steps": steps}})
    given = stepwise.GIVEN[LAST, "train"]
    assert given.labels[0].tolist() == easy.course("a").tolist()
    assert given.tracks["steps"][0].tolist() == [second % 4 for second in range(len(easy.course("a")))]


def test_a_table_of_steps_is_not_taken_for_the_features_of_a_video(with_steps):
    for video in "abcde":
        Path(f"source/{video}.csv").write_text("second,x\n0,1\n")
    Path("source/f-phases.csv").unlink()
    (data,) = plan_here(datasets={"easy": {"features_file": "{video}.csv", "random_splits": {}}}).data.values()
    assert data.videos == list("abcde")


def test_a_change_to_the_steps_makes_only_the_stage_that_learned_them_stale(with_steps):
    _, last = run_pending_jobs().runs.values()
    write_steps("f", "not even a table")
    write_steps("a", "start_s;end_s;step\n2;5;Clip\n7;20;Rinse\n")
    assert not plan_here().stale_runs
    assert not TracksStage(plan_here()).pending

    write_steps("a", "start_s,end_s,step\n2,20,Sew\n")
    assert plan_here().stale_runs == {last.folder: ["the train steps"]}
    assert run_pending_jobs(stale="accept").comparison().stale_runs() == {last.folder: ["the train steps"]}
    again = run_pending_jobs(stale="retrain")
    assert [run.folder.edition for run in again.runs.values()] == [1, 2]
    shutil.rmtree("source")
    assert not plan_here().stale_runs
    assert not TracksStage(plan_here()).pending


def test_without_steps_the_method_runs_beside_its_run_with_them(with_steps):
    learned = list(plan_here().runs)
    plan = run_pending_jobs(datasets={"easy": {"steps": None}})
    assert [id in learned for id in plan.runs] == [True, False]
    assert stepwise.GIVEN[LAST, "train"].tracks == {}
    assert not Path("results/features/steps").exists()


@pytest.mark.parametrize("method", [LAST, "tests.stepwise:WithSteps"], ids=["on noise", "on data"])
def test_the_pilot_is_given_steps(with_steps, method):
    plan = run_pending_jobs(variants={"mine": {"method": method}})
    stepwise.GIVEN.clear()
    time_training(PilotStage(plan).job(list(plan.runs.values())[-1]), Path("pilot.json"))
    assert stepwise.GIVEN[method, "train"].tracks["steps"][1].tolist() == expected_steps("b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start_s,end_s,step\n2,5,Lunch\n", "b-steps.csv, line 2: unknown phase 'Lunch'"),
        ("start_s,end_s,step\n2,5000,Cut\n", "b-steps.csv: the steps end at 5000 s, but the phases at"),
    ],
)
def test_check_names_a_fault_in_the_steps_only_where_they_are_used(with_steps, cli, text, message):
    write_steps("b", text)
    status, output, _ = cli("check")
    assert status == 2
    assert re.search(f"problem: the steps of easy: .*{message}.*`steps: null`", output)
    assert cli("check", "--config", f"variants={{mine: {{method: '{PLAIN}'}}}}")[0] == 0


@pytest.mark.parametrize(
    ("labels", "message"),
    [({}, "would be read from where the phases are"), ({"fil": "x"}, "steps: labels: unknown key 'fil'")],
)
def test_bad_settings_of_steps_are_named(labels, message):
    with pytest.raises(mosformer.InputError, match=f"datasets.cholec80: .*{message}"):
        load_settings({"datasets": {"cholec80": {"steps": {**STEPS, "labels": labels}}}})


@pytest.mark.parametrize(
    ("name", "text"),
    [("{video}.csv", "start,end,label_id\n0,9000,3\n"), ("{video}.json", '[{"start": 0, "end": 9000, "label_id": 3}]')],
)
def test_the_phases_of_a_copy_without_steps_are_not_taken_for_steps(tmp_path, name, text):
    for video in "ab":
        (tmp_path / name.format(video=video)).write_text(text)
    bern = {"source": str(tmp_path), "labels": {"file": name}, "splits": {"train": "a", "test": "b"}}
    plan = Plan(
        load_settings(
            {"preset": "paper", "use_datasets": "bernbypass70", "datasets": {"bernbypass70": bern}, **ON_BERN}
        )
    )
    (steps,) = plan.tracks.values()
    with pytest.raises(mosformer.InputError, match=r"no list under 'steps'.*set `steps: null` under"):
        steps.wanted.gather(steps.fold.labels, steps.fold.data.source)


def test_a_synthetic_folder_gives_the_same_steps_whether_or_not_it_was_made_with_them(tmp_path):
    bern = {"synthetic": BRIEF, "splits": {"train": "BBP01", "test": "BBP02"}}
    plan = Plan(load_settings({"use_datasets": "bernbypass70", "datasets": {"bernbypass70": bern}, **ON_BERN}))
    (steps,), found = plan.tracks.values(), {}
    for name, dataset in {"new": steps.fold.data.dataset, "old": steps.fold.dataset}.items():
        generate_dataset(dataset, tmp_path / name)
        labels = gather_labels(steps.fold.dataset, source := Source([tmp_path / name]))
        assert bool(json.loads(source.find(["BBP01.mp4.json"])[0].read())["steps"]) == (name == "new")
        found[name] = steps.wanted.gather(labels, source).phases["BBP01"]
    assert found["new"].tolist() == found["old"].tolist()
    assert (found["new"] // 3).tolist() == labels.phases["BBP01"].tolist()
    assert np.unique(found["new"][found["new"] >= 0] % 3).tolist() == [0, 1, 2]
