"""Inputs are judged by content. Each test replaces a real file by one with an older date, as `cp -p` would.

They start from the released project, which on its first run records the footage that it trusts.
"""

import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import cv2
import pandas as pd
import pytest
import safetensors.torch
import yaml
from safetensors.torch import load_file

import mosformer
from mosformer.config.files import read_usual_file
from mosformer.datasets.video.program import find_ffmpeg
from mosformer.errors import InputError
from mosformer.plan.start import handed_down_plan, plan_workflow
from mosformer.stages.extract import ExtractStage
from mosformer.stages.labels import AlignStage, LabelsStage
from mosformer.stages.predict import PredictStage
from mosformer.stages.train import TrainStage
from mosformer.training.trainer import Trainer
from tests.golden.support import probabilities, released, run_folder
from tests.jobs import plan_here, run_pending_jobs
from tests.workflow.support import jobs, snakemake

TABLE, RETRAIN = "results/table1.tex", ("--config", "stale=retrain")
LONG_AGO = 10**9  # seconds since 1970


def use(*variants):
    Path("config.yaml").write_text(yaml.safe_dump({**read_usual_file(), "use_variants": list(variants)}))


@pytest.fixture
def upgraded(project):
    use("M")
    run_pending_jobs()
    return project


@pytest.fixture(params=["upgraded", "made anew"])
def either(project, request):
    if request.param == "made anew":
        shutil.rmtree("results")
    use("frozen")
    run_pending_jobs()
    return project


def replace_file(path, content):
    Path(path).write_bytes(content)
    os.utime(path, (LONG_AGO, LONG_AGO))


def relabel(path):
    replace_file(path, Path(path).read_bytes().replace(b"Closure", b"Access"))


def mirror_images(folder):
    for path in Path(folder).iterdir():
        replace_file(path, cv2.imencode(".png", cv2.imread(path)[:, ::-1])[1].tobytes())


def replace_video(video):
    """By its negative, padded to the same size with a box that players pass over."""
    path = Path(f"operations/{video}.mp4")
    subprocess.run(
        [find_ffmpeg(), "-loglevel", "error", "-i", path, "-vf", "negate", "-crf", "40", "new.mp4"], check=True
    )
    spare = path.stat().st_size - Path("new.mp4").stat().st_size
    replace_file(path, Path("new.mp4").read_bytes() + spare.to_bytes(4) + b"free".ljust(spare - 4, b"\0"))


def replace_encoder():
    weights = {
        name: -tensor if tensor.ndim > 1 else tensor for name, tensor in load_file("encoder.safetensors").items()
    }
    replace_file("encoder.safetensors", safetensors.torch.save(weights))


def assert_put_right(project, variant, edition):
    """One run with `stale=retrain` gives the table and the predictions that a new project gives, and leaves no work."""
    snakemake(project, TABLE, *RETRAIN)
    metrics = pd.read_parquet("results/metrics.parquet").query("variant == @variant")
    (folder,) = set(metrics.run)
    assert Path(folder).name == str(edition)
    assert "Stale" not in Path(TABLE).read_text()
    assert jobs(project, TABLE) == {}

    ours = probabilities(Path(folder, "predictions.parquet"))
    shutil.rmtree("results")
    run_pending_jobs()
    assert ours == pytest.approx(probabilities(run_folder(variant) / "predictions.parquet"), abs=5e-3)


def test_changed_labels_make_the_runs_stale(upgraded):
    relabel("operations/a.csv")
    assert "stale, as the train labels changed" in snakemake(upgraded, TABLE, succeeds=False)
    assert_put_right(upgraded, "M", edition=2)


def test_labels_that_were_replaced_before_the_upgrade_are_noticed_too(project):
    relabel("operations/c.csv")
    assert list(plan_here(use_variants="M").stale_runs.values()) == [["the val labels"]]


def test_undoing_a_change_to_the_labels_brings_the_old_run_back(upgraded):
    original = Path("operations/a.csv").read_bytes()
    relabel("operations/a.csv")
    run_pending_jobs(stale="retrain")
    replace_file("operations/a.csv", original)
    (run,) = run_pending_jobs(stale="retrain").runs.values()
    assert [each.edition for each in run.editions()] == [1, 2]
    assert run.folder.edition == 1


def test_a_label_file_that_was_only_saved_again_changes_nothing(upgraded):
    replace_file("operations/a.csv", Path("operations/a.csv").read_bytes().replace(b"\n", b"\r\n"))
    plan = plan_here()
    assert [plan.stale_runs, LabelsStage(plan).pending, AlignStage(plan).pending] == [{}] * 3


def test_changed_labels_are_noticed_after_the_frames_were_deleted(upgraded):
    shutil.rmtree("results/sample/frames")
    assert not AlignStage(plan_here()).pending
    relabel("operations/a.csv")
    assert [run.folder.edition for run in plan_here(stale="retrain").runs.values()] == [2]


def test_test_labels_reach_only_m_star(upgraded):
    use("M", "M*")
    folder = run_folder("M")
    online, told = (
        probabilities(folder / f"{name}.parquet", "d") for name in ("predictions", "predictions_true_history")
    )
    relabel("operations/d.csv")
    assert "rule train" not in snakemake(upgraded, TABLE)
    assert probabilities(folder / "predictions.parquet", "d") == pytest.approx(online, abs=1e-5)
    assert probabilities(folder / "predictions_true_history.parquet", "d") != pytest.approx(told, abs=1e-4)
    assert pd.read_csv("results/table1.csv", index_col="Method").Accuracy["Theirs"] == pytest.approx(100 * 10 / 17)


def test_other_peoples_predictions_are_simply_read_again(upgraded):
    snakemake(upgraded, TABLE)
    assert pd.read_csv("results/table1.csv", index_col="Method").Accuracy["Theirs"] < 80
    replace_file("theirs/d.csv", Path("operations/d.csv").read_bytes())
    snakemake(upgraded, TABLE)
    assert pd.read_csv("results/table1.csv", index_col="Method").Accuracy["Theirs"] == 100


def test_replaced_encoder_weights_give_new_features(project):
    use("frozen")
    replace_encoder()
    assert "stale, as the encoder weights changed" in snakemake(project, TABLE, succeeds=False)
    assert_put_right(project, "frozen", edition=2)


def test_an_accepted_run_predicts_with_the_encoder_that_it_holds(either):
    expected = probabilities(table := run_folder("frozen") / "predictions.parquet")
    replace_encoder()
    table.unlink()
    run_pending_jobs(stale="accept")
    assert probabilities(table) == pytest.approx(expected, abs=1e-4)


def test_a_video_of_the_same_size_is_extracted_and_encoded_again(project):
    use("frozen")
    snakemake(project, TABLE)
    replace_video("a")
    assert_put_right(project, "frozen", edition=2)


def test_a_folder_of_as_many_other_images_makes_the_runs_stale(upgraded):
    mirror_images("operations/b")
    assert "stale, as the train frames changed" in snakemake(upgraded, TABLE, succeeds=False)
    assert_put_right(upgraded, "M", edition=2)


def test_a_replaced_test_video_is_predicted_again_by_the_same_model(either):
    before = probabilities(table := run_folder("frozen") / "predictions.parquet", "d")
    untouched = released("features/*/a.frames").stat().st_mtime_ns
    replace_video("d")
    (run,) = run_pending_jobs(stale="retrain").runs.values()
    assert run.folder.edition == 1
    assert probabilities(table, "d") != pytest.approx(before, abs=1e-3)
    assert released("features/*/a.frames").stat().st_mtime_ns == untouched


@pytest.mark.parametrize("deleted", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        partial(relabel, "operations/a.csv"),
        partial(replace_video, "c"),
        partial(mirror_images, "operations/b"),
        replace_encoder,
    ],
    ids=["labels", "video", "images", "encoder"],
)
def test_each_replacement_plans_a_new_edition_at_once(either, change, deleted):
    if deleted:
        shutil.rmtree("results/sample/frames")
    assert [run.folder.edition for run in plan_here(stale="retrain").runs.values()] == [1]
    change()
    assert [run.folder.edition for run in plan_here(stale="retrain").runs.values()] == [2]


def test_packing_the_source_changes_nothing_and_a_change_inside_the_archive_is_noticed(upgraded):
    def pack():
        shutil.make_archive("packed", "zip", "operations")
        return plan_here(datasets={"toy": {"source": "packed.zip"}})

    plan = pack()
    assert [ExtractStage(plan).pending, LabelsStage(plan).pending, AlignStage(plan).pending] == [{}] * 3
    plan.ledger.write()
    replace_video("a")
    mirror_images("operations/b")
    assert [store.video for store in ExtractStage(pack()).pending.values()] == ["a", "b"]


def test_a_clusters_job_goes_by_the_editions_that_were_handed_down(upgraded, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    original = Path("operations/a.csv").read_bytes()
    relabel("operations/a.csv")
    planned = TrainStage(plan_workflow({"stale": "retrain"})).pending
    replace_file("operations/a.csv", original)
    Path("config.yaml").unlink()
    assert list(TrainStage(handed_down_plan()).pending) == list(planned)
    assert f"{run_folder('M').parent.relative_to('results/sample/runs')}/2" in planned


def test_images_that_were_only_saved_again_train_nothing(upgraded, monkeypatch):
    for path in Path("operations/b").iterdir():
        replace_file(path, cv2.imencode(".png", cv2.imread(path), [cv2.IMWRITE_PNG_COMPRESSION, 0])[1].tobytes())
    monkeypatch.setattr(Trainer, "step", lambda *_: pytest.fail("it trained again"))
    (run,) = run_pending_jobs(stale="retrain").runs.values()
    assert run.folder.model.read_bytes() == run.edition(1).model.read_bytes()
    assert not plan_here().stale_runs


def test_released_predictions_do_not_pass_for_those_of_a_new_model(project):
    use("M")
    folder = run_folder("M")
    shutil.move(folder / "model.safetensors", "aside")
    shutil.rmtree(folder / "resume")
    plan = plan_here()
    assert len(PredictStage(plan).pending) == 2
    plan.ledger.write()
    shutil.move("aside", folder / "model.safetensors")  # as if the workflow had stopped right after training
    assert len(PredictStage(plan_here()).pending) == 2


def test_predictions_are_made_again_where_the_labels_cannot_be_known_to_be_the_same(upgraded):
    for folder in ("labels", "frames"):
        shutil.rmtree(f"results/sample/{folder}")
    assert len(PredictStage(plan_here()).pending) == 2


def test_a_run_that_went_on_under_a_change_stays_stale_once_that_is_undone(project):
    use("M+")
    original = Path("operations/a.csv").read_bytes()
    relabel("operations/a.csv")
    with pytest.raises(InputError, match="stale, as the train labels changed"):
        run_pending_jobs()  # the job looks for itself, as it may start days after the plan was made
    run_pending_jobs(stale="accept")
    replace_file("operations/a.csv", original)
    assert list(plan_here().stale_runs.values()) == [["the train labels"]]


def test_replaced_initial_weights_make_a_run_stale(project):
    use("official")
    replace_file("official.safetensors", Path("official.safetensors").read_bytes()[:-4] + bytes(4))
    assert list(plan_here().stale_runs.values()) == [["the initial weights"]]


def test_released_features_are_made_again_from_frames_that_had_been_deleted(project):
    use("frozen")
    shutil.rmtree("results/sample/frames")
    run_pending_jobs()
    before = mosformer.open_frames(store := released("features/*/a.frames"))[:].copy()
    replace_video("a")
    run_pending_jobs(stale="retrain")
    assert mosformer.open_frames(store)[:] != pytest.approx(before, abs=1e-3)


def test_other_footage_of_the_same_size_is_noticed_when_it_comes_unpacked(project):
    use("M")
    shutil.rmtree("results")
    run_pending_jobs(datasets={"toy": {"source": shutil.make_archive("packed", "zip", "operations")}})
    assert not ExtractStage(plan_here()).pending
    replace_video("a")
    mirror_images("operations/b")
    assert [store.video for store in ExtractStage(plan_here()).pending.values()] == ["a", "b"]


def test_a_second_copy_of_a_video_does_not_hide_that_it_was_replaced(upgraded):
    Path("operations/old").mkdir()
    shutil.copy("operations/a.mp4", "operations/old")
    assert not ExtractStage(plan_here()).pending
    replace_video("a")
    with pytest.raises(InputError, match=r"a\.mp4: could be any of operations/a\.mp4, operations/old/a\.mp4"):
        list(ExtractStage(plan_here()).pending)
