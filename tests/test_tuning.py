"""Grids, draws of the training videos, and renamed variants. tests/workflow/test_tuning.py runs them in Snakemake."""

import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mosformer.config.settings import GridSettings, load_settings
from mosformer.config.splits import Subset, UsedSplits
from mosformer.datasets.splits import read_splits
from mosformer.errors import Findings, InputError
from mosformer.evaluation.ranking import rank_points
from mosformer.formats.model_file import model_checksum
from mosformer.plan.check import check_runs
from mosformer.plan.plan import Plan
from mosformer.plan.start import plan_workflow
from mosformer.plan.work import Decisions
from mosformer.stages.train import TrainStage
from mosformer.stages.tuning import GridsStage, grids_job, report_tuning
from mosformer.training.task import Task
from tests.easy_dataset import course, write_easy_dataset, write_labels
from tests.jobs import make, plan_here, run_pending_jobs, run_tuning

RATES = [1e-9, 0.02]
TCN = {"method": "tecno", "model": {"width": 8, "layers": 2}, "training": {"epochs": 5, "min_epochs": 1}}
TUNED = {"variants": {"mine": TCN | {"grid": {"training.learning_rate": RATES}}}, "use_variants": "mine"}
WITHOUT_VALIDATION = {"datasets": {"easy": {"splits": {"train": list("abcde"), "val": []}}}}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def tuning_csv(plan):
    report_tuning(grids_job(plan, plan.grids("tables")), Path("tuning.csv"))
    return Path("tuning.csv").read_text()


def splits_of(fold):
    return read_splits(fold.dataset, fold.data.source)


@pytest.mark.parametrize("splits", [{}, WITHOUT_VALIDATION], ids=["validation videos", "held-out videos"])
def test_tuning_gives_the_same_table_without_the_test_video_or_with_it_scrambled(splits, tmp_path, monkeypatch):
    tables = []
    for fate in ("kept", "absent", "scrambled"):
        write_easy_dataset(folder := tmp_path / fate, of_features=True, **TUNED, **splits)
        monkeypatch.chdir(folder)
        if fate == "absent":
            Path("source/f.npy").unlink()
            Path("source/f-phases.csv").unlink()
        if fate == "scrambled":
            shutil.copy("source/a.npy", "source/f.npy")
            write_labels(folder, "f", course("f")[::-1])
        tables.append(tuning_csv(run_tuning()))
        assert not list(Path("results").rglob("f.*"))
    assert tables[0] == tables[1] == tables[2]
    ranked = pd.read_csv("tuning.csv")
    assert ranked.Settings.tolist() == ["training.learning_rate: 0.02", "training.learning_rate: 1e-09"]
    assert ranked.Accuracy[0] > ranked.Accuracy[1] + 20


def test_a_tuned_row_is_its_best_point_and_only_that_is_tested(here):
    write_easy_dataset(here, of_features=True, **TUNED)
    plan = run_pending_jobs()
    ((row,),) = (panel.rows for panel in plan.comparison().panels)
    (run,) = (run for run in plan.runs.values() if not run.fold.is_for_tuning)
    assert run.training.settings.learning_rate == 0.02
    assert (
        row.notes[-1]
        == "It is the best of 2 points by accuracy on the validation videos (training.learning_rate: 0.02)."
    )
    tested = [path for path in Path("results").rglob("predictions.parquet") if "f" in set(pd.read_parquet(path).video)]
    assert tested == [row.predictions(row.runs[0])]
    # It had been trained on these very videos when it was tried.
    assert run.folder.model.samefile(plan.twins[run].folder.model)

    captioned = plan_here(latex={"captions": {"tuning": "Our rates"}, "labels": {"tuning": "tab:rates"}})
    report_tuning(grids_job(captioned, captioned.grids("tables")), Path("tuning.tex"))
    assert all(each in Path("tuning.tex").read_text() for each in (r"\caption{Our rates.", r"\label{tab:rates}"))

    fixed = TCN | {"training": TCN["training"] | {"learning_rate": 0.02}}
    assert not TrainStage(plan_here(use_variants="fixed", variants={"fixed": fixed})).pending

    under_another_protocol = plan_here(datasets={"easy": {"protocol": "per-video"}})
    assert list(GridsStage(under_another_protocol).pending) == ["tables", "all_variants"]

    write_labels(here, "e", (course("e") + 1) % 3)
    assert list(GridsStage(plan_here(stale="retrain")).pending) == ["tables", "all_variants"]


def test_a_point_that_was_trained_before_there_was_a_grid_is_not_trained_again(here):
    write_easy_dataset(here, of_features=True, **TUNED)
    fixed = TCN | {"training": TCN["training"] | {"learning_rate": 0.02}}
    (usual,) = run_pending_jobs(use_variants="fixed", variants={"fixed": fixed}).runs.values()
    (grid,) = run_tuning().grids("tables")
    assert grid.runs[1][0].folder.model.samefile(usual.folder.model)


def test_held_out_videos_steer_nothing_and_the_best_point_then_trains_on_them_too(here, monkeypatch):
    monkeypatch.setattr(Task, "after_validation", lambda *_: pytest.fail("a task could lower its rate by this"))
    write_easy_dataset(here, of_features=True, **TUNED, **WITHOUT_VALIDATION)
    plan = run_pending_jobs()
    *tried, best = plan.runs.values()
    blind = splits_of(tried[0].fold)
    assert (len(blind.train), len(blind.val), blind.test) == (4, 1, [])
    assert {(run.training.settings.keep_epoch, run.training.settings.patience) for run in tried} == {("last", None)}
    assert splits_of(best.fold).train == list("abcde")
    assert model_checksum(best.folder.model) not in {model_checksum(run.folder.model) for run in tried}


def test_each_fold_tunes_on_its_own_training_videos(here):
    write_easy_dataset(here, of_features=True, **TUNED, datasets={"easy": {"random_splits": {"k_fold": 3}}})
    plan = plan_here()
    (data,) = plan.data.values()
    folds, grids = plan.folds_of(data), plan.grids("tables")
    assert len(grids) == 3
    for fold, grid in zip(folds, grids, strict=True):
        assert sorted(splits_of(grid.fold).videos) == sorted(splits_of(fold).train)


def test_a_row_on_top_follows_the_grid_below_and_is_not_judged_by_videos_that_it_learns_from(here):
    above = {"on_top_of": "mine", "training": {"fewest_videos": 2}}
    splits = {"train": list("abc"), "val": list("de")}
    write_easy_dataset(here, of_features=True, **TUNED, datasets={"easy": {"splits": splits}})
    plan = plan_here(use_variants=["mine", "E"], variants={"E": above})
    (grid,) = plan.grids("tables")
    assert plan.comparison().panels[0].row("E").notes[-1].startswith("mine is the best of 2 points")

    tuned_above = {"E": above | {"grid": {"training.epochs": [1, 2]}}}
    with pytest.raises(InputError, match="it is on top of mine, which has a grid too"):
        plan_here(use_variants="E", variants=tuned_above)
    (grid,) = plan_here(
        use_variants="E", variants={"plain": TCN, "E": tuned_above["E"] | {"on_top_of": "plain"}}
    ).grids("tables")
    blind = splits_of(grid.fold)
    assert (grid.fold.tuned_split, blind.val) == ("test", ["d", "e"])
    assert sorted([*blind.train, *blind.test]) == list("abc")


def test_the_cross_fitted_copies_of_the_best_point_are_not_trained_twice(here):
    above = {"on_top_of": "plain", "training": {"fewest_videos": 2}, "grid": {"training.epochs": [1]}}
    write_easy_dataset(here, of_features=True, variants={"plain": TCN, "E": above}, use_variants="E", cross_fit=2)
    plan = plan_here()
    usual = [run for run in plan.runs.values() if not run.fold.is_for_tuning]
    assert sum(bool(run.training.leaves_out) for run in usual) == 2
    assert [plan.twins[run].training for run in usual] == [run.training for run in usual]


def test_a_tuned_row_is_not_described_by_a_value_that_its_grid_replaces_and_null_takes_the_grid_away(here):
    write_easy_dataset(here, of_features=True, **TUNED)
    fixed = {"training": {"learning_rate": 0.5}}
    tuned, plain = (
        plan_here(variants={"mine": fixed | grid}).comparison().panels[0].rows[0] for grid in ({}, {"grid": None})
    )
    assert tuned.description.endswith("training.learning_rate: tuned.")
    assert plain.description.endswith("training.learning_rate: 0.5.")
    assert not plain.is_tuned


def test_check_builds_the_network_of_every_point(here):
    write_easy_dataset(here, of_features=True, use_variants="mine")

    def needed_bytes(*widths):
        return check_runs(plan_here(variants={"mine": TCN | {"grid": {"model.width": [*widths]}}}), {}, {}, Findings())

    assert needed_bytes(8, 64, 4) > needed_bytes(8, 6, 4)


def test_null_on_the_command_line_can_be_a_value_of_a_grid(here, monkeypatch):
    write_easy_dataset(here, of_features=True, use_variants="mine")
    monkeypatch.setenv("MOSFORMER_OVERRIDES", "")  # so that what planning hands down is taken back
    plan = plan_workflow({"variants": {"mine": TCN | {"grid": {"training.patience": ["null", "3"]}}}})
    assert [run.training.settings.patience for (run,) in plan.grids("tables")[0].runs] == [None, 3]


def test_a_final_model_is_tuned_on_all_videos_and_its_card_on_each_folds_own(here):
    write_easy_dataset(here, of_features=True, **TUNED)
    plan = plan_here(with_final=True)
    (final,) = plan.finals.values()
    (on_all,), (tested,) = final.on_all[0].grids, final.tested
    assert sorted(splits_of(on_all.fold).videos) == list("abcdef")
    for fold, grid in zip(final.tested_folds, tested.grids, strict=True):
        assert set(splits_of(grid.fold).videos).isdisjoint(splits_of(fold).test)
    make(plan, GridsStage(plan).outputs_of("final"))
    assert plan_here(with_final=True).finals["easy"].runs[0].training.settings.learning_rate == 0.02


def test_a_clusters_job_plans_what_the_main_process_did(here):
    write_easy_dataset(here, of_features=True, **TUNED)
    main = run_tuning()
    assert Plan(main.settings, Decisions(**main.decisions.changes())).comparison() == main.comparison()


def test_points_are_ranked_by_the_mean_over_seeds_and_a_missing_score_is_the_worst():
    points = [[{"accuracy": 90, "start_error": 9}, {"accuracy": 50, "start_error": 1}], [{"accuracy": 75}] * 2]
    assert rank_points(points, GridSettings()) == [1, 0]
    assert rank_points(points, GridSettings(metric="start_error")) == [0, 1]
    assert rank_points([[{"delay": 3}], [{"delay": 2}], [{"delay": 2}]], GridSettings(metric="delay")) == [1, 2, 0]


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ({"grid": {"training.lerning_rate": [1]}}, "variants.mine: training: unknown key 'lerning_rate'"),
        ({"grid": {"training.epochs": [1, 0]}}, "variants.mine: training.epochs: should be greater"),
        ({"grid": {"learning_rate": [1]}}, "should be the dotted name of a setting"),
        ({"grid": {"training.epochs": 3}}, "should have a list of values"),
        ({"grid": {"training.epochs": []}}, "at least 1 item"),
        ({"grid": {"training_videos": [2, 4]}}, "training_videos is never tuned"),
        ({"grid": {"training.keep_epoch": ["last", "best_test"]}}, "tuning sees no test video"),
        ({"training_videos": [2, 41]}, "41 cannot be drawn from the 40"),
        ({"training_videos": 1, "grid": {"training.epochs": [1]}}, "no training video would be left of 1"),
        ({"method": "evidence", "training_videos": 1}, "takes at least 2 training videos"),
    ],
)
def test_bad_grids_and_draws_are_refused(variant, message):
    with pytest.raises(InputError, match=message):
        Plan(
            load_settings(
                {"preset": "tools", "use_variants": "mine", "variants": {"mine": {"method": "tecno"} | variant}}
            )
        )


def test_draws_are_nested_differ_by_seed_and_leave_the_other_splits_alone():
    splits = UsedSplits(train="v01..v40", val="v41", test="v42")
    for seed in range(5):
        draws = [Subset(training_videos=count, seed=seed).of(splits) for count in (2, 4, 8, 40)]
        assert [len(draw.train) for draw in draws] == [2, 4, 8, 40]
        assert all(set(few.train) < set(more.train) for few, more in pairwise(draws))
        assert {(*draw.val, *draw.test) for draw in draws} == {("v41", "v42")}
    assert len({tuple(Subset(training_videos=4, seed=seed).of(splits).train) for seed in range(5)}) == 5


def test_each_number_of_training_videos_is_a_row_and_all_of_them_is_the_usual_run(here):
    write_easy_dataset(here, of_features=True, variants={"mine": TCN}, use_variants="mine")
    (usual,) = plan_here().comparison().panels[0].rows
    plan = run_pending_jobs(training_videos=[4, 1, 2])
    rows = plan.comparison().panels[0].rows
    assert [row.title for row in rows] == ["mine (1 video)", "mine (2 videos)", "mine (4 videos)"]
    assert rows[-1].runs == usual.runs
    trained = [pd.read_parquet(run.fold.folder / "train.parquet").video.nunique() for run in plan.runs.values()]
    assert trained == [1, 2, 4]
    assert not plan.comparison().stale_runs()
    assert np.unique([row.predictions(row.runs[0]) for row in rows]).size == 3


def test_a_renamed_variant_keeps_its_training_and_so_does_a_row_on_top_of_it(here):
    write_easy_dataset(here, of_features=True)

    def named(name):
        return {"variants": {name: TCN, "HMM": {"on_top_of": name}}, "use_variants": [name, "HMM"]}

    before, after = run_pending_jobs(**named("first")), plan_here(**named("second"))
    assert (list(after.runs), TrainStage(after).pending) == (list(before.runs), {})
    assert after.comparison().panels[0].row("second").title == "second"
    assert list(Plan(after.settings, after.decisions).runs) == list(before.runs)
