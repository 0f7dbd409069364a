"""Rows that are trained on one dataset and tested on another."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import timm
import torch

import mosformer
from mosformer.config.reports import BootstrapSettings
from mosformer.config.settings import load_settings
from mosformer.evaluation.long_form import write_metrics
from mosformer.formats.tables import read_predictions
from mosformer.plan.plan import Plan
from mosformer.plan.work import Decisions
from mosformer.report.tables import Tables
from mosformer.stages.counterfactuals import plan_cases
from mosformer.stages.predict import PredictStage
from tests import easy_dataset as easy
from tests.jobs import plan_here, run_pending_jobs
from tests.workflow.support import BRIEF, configure, jobs

PLAIN = {"method": "tests.stepwise:Plain", "training": {"epochs": 4}}
TRAVELS = {"weights_of": "mine", "trained_on": "easy"}
OTHER = {
    "source": "other",
    "phases": easy.PHASES,
    "labels": {"file": "{video}-phases.csv"},
    "splits": {"train": ["p"], "test": ["a", "q"]},  # its `a` is another video than the one that is trained on
}
LIKE = {"p": "p", "a": "r", "q": "q"}


@pytest.fixture
def two_datasets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(variant=PLAIN, of_features=True):
        other = {**OTHER, "features_file": "{video}.npy"} if of_features else OTHER
        easy.write_easy_dataset(
            tmp_path,
            of_features,
            use_datasets=["easy", "other"],
            use_variants=["mine", "travels"],
            datasets={"easy": {"title": "Easy"}, "other": other},
            variants={"mine": {**variant, "datasets": "easy"}, "travels": TRAVELS},
        )
        for video, like in LIKE.items():
            Path("other", video).mkdir(parents=True)
            write_labels(video, easy.course(like))
            np.save(f"other/{video}.npy", easy.features(like))
            for second, picture in enumerate([] if of_features else easy.pictures(like)):
                cv2.imwrite(f"other/{video}/{second}.png", picture[..., ::-1])

    return write


def write_labels(video, phases):
    rows = (f"{second},{easy.PHASES[phase]}\n" for second, phase in enumerate(phases))
    Path(f"other/{video}-phases.csv").write_text("second,phase\n" + "".join(rows))


def travelled(plan):
    return plan.comparison().panels[-1].row("travels")


def pending_elsewhere(plan):
    return [each for each in PredictStage(plan).pending.values() if each.tested.is_elsewhere and not each.true_history]


def tables_of(plan):
    write_metrics(plan.comparison(), Path("metrics.parquet"), Path("per_video.parquet"))
    return Tables(plan.comparison(), Path("metrics.parquet"), BootstrapSettings(resamples=100))


def test_it_is_the_run_of_the_ordinary_row_and_is_marked_in_every_table(two_datasets):
    two_datasets()
    plan = run_pending_jobs()
    (run,), (at_home, elsewhere) = plan.runs.values(), plan.comparison().panels
    assert [row.variant for row in (*at_home.rows, *elsewhere.rows)] == ["mine", "travels"]
    assert at_home.rows[0].runs[0].folder == elsewhere.rows[0].runs[0].folder == str(run.folder.path)
    assert list(plan_here(use_datasets="other").runs) == [run.id]
    tables = tables_of(plan)
    assert tables.datasets[1].summary(elsewhere.rows[0]).mean["accuracy"] == 100
    for table in (tables.table1(), tables.gains(), tables.consistency(), tables.protocols()):
        assert [list(block.lines[0].notes) for block in table.blocks] == [
            [],
            ["Trained on Easy, and only tested on this dataset."],
        ]


TECNO = {
    "method": "tecno",
    "model": {"trunk": "test_resnet", "size": 16, "width": 4, "layers": 2},
    "training": {"epochs": 1, "min_epochs": 1, "trunk": {"initial_weights": None, "epochs": 1, "batch_size": 32}},
}
FROZEN = {**PLAIN, "model": {"size": 16, "encoder": {"name": "test_resnet", "weights": "encoder.pth"}}}


@pytest.mark.parametrize(
    ("variant", "stored"), [(TECNO, ["easy"]), (FROZEN, ["easy", "other"])], ids=["stages", "frozen"]
)
def test_from_pixels_it_predicts_what_its_model_file_does(two_datasets, variant, stored):
    two_datasets(variant, of_features=False)
    weights = timm.create_model("test_resnet", num_classes=0).state_dict()
    torch.save({"model": weights, "mean": [0.5] * 3, "std": [0.5] * 3}, "encoder.pth")
    plan = run_pending_jobs(use_datasets="other")
    assert [panel.dataset for panel in plan.comparison().panels] == ["other"]
    assert [features.data.name for features in plan.features.values()] == stored
    row = travelled(plan)
    recognizer = mosformer.Recognizer(row.runs[0].stages[-1].model)
    live = [recognizer.step(picture).phase for picture in easy.pictures("q")]
    assert read_predictions(row.predictions(row.runs[0]))["q"].tolist() == live


def test_the_tested_dataset_decides_the_predictions_and_the_other_the_run(two_datasets):
    two_datasets()
    (run,) = run_pending_jobs(use_datasets="other").runs.values()
    write_labels("p", easy.course("p")[::-1])
    assert (plan_here().stale_runs, pending_elsewhere(plan_here())) == ({}, [])
    np.save("other/q.npy", -easy.features("q"))
    assert not plan_here().stale_runs
    assert len(pending_elsewhere(plan_here())) == 1
    assert not run_pending_jobs(use_datasets="other").comparison().stale_runs()

    easy.write_labels(Path(), "a", easy.course("a")[::-1])
    accepted = run_pending_jobs(use_datasets="other", stale="accept")
    assert accepted.stale_runs == accepted.comparison().stale_runs() == {run.folder: ["the train labels"]}
    main = plan_here(stale="retrain")
    worker = Plan(main.settings, Decisions(**json.loads(main.decisions.to_json())))
    (job,), (told,) = ([PredictStage(plan).job(each) for each in pending_elsewhere(plan)] for plan in (main, worker))
    assert job == told
    assert job.model == run.edition(2).model


@pytest.mark.parametrize(
    ("trained", "tested", "pairs"),
    [([0], [0, 1], [(0, 0), (0, 1)]), ([0, 1], [1, 0], [(0, 0), (1, 1)]), ([1, 2], [0], [(1, 0), (2, 0)])],
)
def test_folds_are_paired_by_number_or_else_each_with_each(trained, tested, pairs):
    folds = {"bernbypass70": {"folds": trained}, "strasbypass70": {"folds": tested}}
    variants = {"travels": {"model": {"dropout": 0}, "trained_on": "bernbypass70"}}
    overrides = {"use_datasets": "strasbypass70", "use_variants": "travels", "seeds": [0, 1]}
    plan = Plan(load_settings({**overrides, "datasets": folds, "variants": variants}))
    assert [(run.fold.number, fold.number) for run, fold in plan.transfers] == [
        pair for pair in pairs for _ in range(2)
    ]
    assert len(plan.runs) == 2 * len(trained)
    assert len(set(map(travelled(plan).predictions, travelled(plan).runs))) == 2 * len(pairs)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"phases": ["Access", "Closure", "Dissection"]}, "Dissection, Closure stand in another order"),
        ({"phases": ["Access", "Dissection", "Rest"]}, "only easy has Closure; only other has Rest"),
        ({"features_file": None}, "easy has features, but other has video"),
    ],
)
def test_datasets_that_do_not_go_together_are_refused_by_name(two_datasets, other, message):
    two_datasets()
    with pytest.raises(
        mosformer.InputError, match=f"travels: cannot be trained on easy and tested on other: .*{message}"
    ):
        plan_here(datasets={"other": other})


def test_the_margin_must_be_cut_alike_but_the_offset_is_each_datasets_own():
    variants = {"travels": {"weights_of": "M", "trained_on": "bernbypass70"}}
    settings = {"use_datasets": "strasbypass70", "variants": variants}
    assert Plan(load_settings({**settings, "datasets": {"strasbypass70": {"frame_offset": 0}}})).transfers
    with pytest.raises(mosformer.InputError, match="is cut in strasbypass70, but not in bernbypass70"):
        Plan(load_settings({**settings, "datasets": {"strasbypass70": {"cut_margin": True}}}))


def test_another_width_is_refused_by_check_and_by_the_job(two_datasets, cli):
    two_datasets()
    for video, like in LIKE.items():
        np.save(f"other/{video}.npy", easy.features(like)[:, :2])
    assert "tested on other: source/a.npy has 3 channels, but other/p.npy has 2" in cli("check")[1]
    with pytest.raises(mosformer.InputError, match=r"easy has 3 channels, but other/a\.npy has 2"):
        run_pending_jobs()


def test_a_test_video_that_was_trained_on_is_refused_by_the_plan_and_by_the_job(two_datasets, monkeypatch):
    two_datasets()
    for name in ("{}.npy", "{}-phases.csv"):
        shutil.copy(Path("source", name.format("b")), Path("other", name.format("q")))
    message = r"some test videos are training videos of easy \(q is b\)"
    with pytest.raises(mosformer.InputError, match=message):
        plan_here()
    monkeypatch.setattr("mosformer.plan.plan.require_unseen", lambda *_: None)  # as before a download
    with pytest.raises(mosformer.InputError, match=message):
        run_pending_jobs()


def test_it_gives_no_counterfactual_cases_and_stands_beside_no_quoted_figure(two_datasets):
    moved = {"use_datasets": "strasbypass70", "variants": {"M": {"trained_on": "bernbypass70"}}}
    plan = Plan(load_settings(moved))
    assert not plan_cases(plan)
    assert plan.comparison().panels[0].row("M*").trained_on == "BernBypass70 (synthetic)"

    two_datasets()
    tables = tables_of(run_pending_jobs())
    for results in tables.datasets:
        rows = [results.panel.rows[0].model_copy(update={"variant": "M", "is_users_own": False})]
        results.panel = results.panel.model_copy(update={"dataset": "cholec80", "official": True, "rows": rows})
    assert [len(block.lines) for block in tables.reproduction().blocks] == [3, 0]


def test_the_workflow_trains_once_and_reads_steps_only_of_the_dataset_trained_on(tmp_path):
    configure(
        tmp_path,
        use_datasets="strasbypass70",
        use_variants="travels",
        datasets={
            "bernbypass70": {"synthetic": BRIEF, "split_files": {"videos": "BBP01..BBP04"}},
            "strasbypass70": {"synthetic": BRIEF, "split_files": {"videos": "SBP01..SBP04"}, "folds": [0, 1]},
        },
        variants={"travels": {"method": "tests.stepwise:WithSteps", "trained_on": "bernbypass70"}},
    )
    planned = jobs(tmp_path, "results/table1.tex")
    assert [planned[rule] for rule in ("read_labels", "read_steps", "train", "predict")] == [3, 1, 1, 2]
