"""What holds for every method in the dictionary, and for the two that the manual shows, on each kind of input."""

from collections import Counter
from contextlib import chdir, suppress
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file

import mosformer
from mosformer.bench.cost import measure_cost
from mosformer.config.section import merge
from mosformer.methods.catalogue import METHODS, find_method
from mosformer.methods.models import save
from mosformer.methods.stages import is_offline
from mosformer.training.trainer import Trainer
from tests import easy_dataset as easy
from tests.jobs import run_pending_jobs
from tests.methods.support import SMALL, TUNING, as_video
from tests.support import documented, same_weights

SIZED = {
    **SMALL,
    "lstm:Lstm": {"model": {"size": easy.SIDE, "width": 16, "layers": 1}, "training": {"epochs": 15}},
    "window:Linear": {"model": {"size": easy.SIDE}, "training": {"batch_size": 8}},
}
# The kinds of input beside pixels and features, by the blocks of an encoder that are tuned.
ENCODERS = {"encoder": 0, "tuned": 2, "whole": "all"}
# A method runs on every input, unless it is named here.
CANNOT = {
    (method, kind) for method in METHODS if method.endswith("_trunk") for kind in ("features", "encoder", "tuned")
}
CANNOT |= {("lstm:Lstm", "pixels"), ("tuned_encoder", "features")}
MIDDLE_STAGES = ("trans_svnet_tcn", "tmrnet_bank")  # which see the other inputs as a part of their methods
CASES = [
    (method, kind)
    for method in [*METHODS, "lstm:Lstm", "window:Linear"]
    for kind in (("tuned",) if method == "tuned_encoder" else ("pixels", "encoder", "features", "tuned"))
    if (method, kind) not in CANNOT and (method not in MIDDLE_STAGES or kind == "features")
]
# Each kind of task is killed once. A method on pixels trains all of its stages, so those need no case of their own.
STAGES = {*MIDDLE_STAGES, *(method for method in METHODS if method.endswith("_trunk"))}
KILLED_ON = dict.fromkeys(["testra", "skit", "hmm", "evidence_offline"], "features") | {"lstm:Lstm": "encoder"}
FIRST_INPUT = dict(reversed(CASES))  # of those that each method can read
KILLED = [(method, KILLED_ON.get(method, kind)) for method, kind in FIRST_INPUT.items() if method not in STAGES]
KILLED += [("evidence", "tuned"), ("evidence_offline", "whole")]
CASES = list(dict.fromkeys([*KILLED, *CASES]))  # pytest shares a training among tests only by its place in the list


@pytest.fixture(scope="module", autouse=True)
def documented_methods(tmp_path_factory):
    folder = tmp_path_factory.mktemp("methods")
    for name, text in zip(["lstm", "window"], documented("own-method.md", "python")[:2], strict=True):
        (folder / f"{name}.py").write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield


def set_up(folder, method, kind):
    variant = {"method": method, **SIZED[method]}
    if kind in ENCODERS:
        torch.manual_seed(0)
        save_file(timm.create_model("test_vit", img_size=easy.SIDE).state_dict(), folder / "encoder.safetensors")
        encoder = {"name": "test_vit", "weights": "encoder.safetensors", "mean": [0.5] * 3, "std": [0.5] * 3}
        variant = merge(variant, {"model": {"encoder": {**encoder, "tuned_blocks": ENCODERS[kind], "tuning": TUNING}}})
    if kind == "tuned" and method == "evidence":  # as with few videos. The others learn from copies of the encoder
        variant = merge(variant, {"training": {"fewest_videos": 8}})
    if kind == "tuned" and method == "skit":  # which at a width of 8 learns these features only with some seeds
        variant = merge(variant, {"model": {"local": {"width": 32}}, "training": {"learning_rate": 0.005}})
    variants, compute = {"it": variant}, {"micro_batch": 8, "encoding_jobs": 2}
    if kind == "pixels" and find_method(method).learns_from_held_out:
        variants = {
            "it": {**variant, "on_top_of": "base"},
            "base": {"method": "window:Linear", **SIZED["window:Linear"]},
        }
    easy.write_easy_dataset(
        folder, kind == "features", use_variants="it", variants=variants, compute=compute, cross_fit=2
    )


def finish(folder, **overrides):
    with chdir(folder):
        *_, run = runs = run_pending_jobs(**overrides).runs.values()
    table = pd.read_parquet(folder / run.folder.predictions()).query("video == 'f'")
    return SimpleNamespace(
        model=folder / run.folder.model, probabilities=np.stack(table.probabilities), trainings=len(runs)
    )


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def trained(request, tmp_path_factory):
    set_up(folder := tmp_path_factory.mktemp("trained"), *request.param)
    found = finish(folder)
    found.case, takes_features = request.param, request.param[1] == "features"
    found.seconds = easy.features("f") if takes_features else easy.pictures("f")
    found.file = folder / "source" / ("f.npy" if takes_features else "f")
    with chdir(folder):  # whose configuration names the methods that are not ours
        yield found


def whole(model, seconds):
    return torch.cat(list(model.stream().follow(model.observed(seconds, 5), 5))).numpy()


def test_it_learns_an_easy_task(trained):
    assert (trained.probabilities.argmax(axis=1) == easy.course("f")).mean() >= 0.85


def test_streamed_equals_batched_across_a_reset_a_save_and_a_restore(trained, tmp_path):
    if find_method(trained.case[0]).looks_ahead:
        with pytest.raises(mosformer.InputError, match="offline: it needs the whole video"):
            mosformer.Recognizer(trained.model)
        return
    first, second = mosformer.Recognizer(trained.model), mosformer.Recognizer(trained.model)
    for earlier in trained.seconds[::-3]:
        first.step(earlier)
    first.reset()
    found = [first.step(each) for each in trained.seconds[:13]]
    first.save(tmp_path / "state")
    second.restore(tmp_path / "state")
    found += [second.step(each) for each in trained.seconds[13:]]
    assert [each.second for each in found] == list(range(len(trained.seconds)))
    assert np.stack([each.probabilities for each in found]) == pytest.approx(trained.probabilities, abs=1e-4)


def test_the_model_file_alone_gives_the_same_answers(trained, tmp_path, cli):
    save(mosformer.load(trained.model), tmp_path / "model")
    assert cli("predict", tmp_path / "model", trained.file, "-o", tmp_path / "out.csv")[0] == 0
    table = pd.read_csv(tmp_path / "out.csv")
    assert table.phase.tolist() == trained.probabilities.argmax(axis=1).tolist()
    assert table.confidence.to_numpy() == pytest.approx(trained.probabilities.max(axis=1), abs=1e-4)


def test_the_future_leaks_only_into_a_method_that_is_marked_as_offline(trained):
    model = mosformer.load(trained.model)
    for shared in (1, 7, 18):
        altered = np.concatenate([trained.seconds[:shared], np.roll(trained.seconds[shared:], 1, axis=-1)])
        before, after = whole(model, trained.seconds), whole(model, altered)
        assert np.array_equal(before[:shared], after[:shared]) != is_offline(model.description)
        assert not np.array_equal(before[shared:], after[shared:])


def test_its_outputs_can_be_the_features_of_another_method(trained):
    model = mosformer.load(trained.model)
    seconds = np.stack([np.asarray(second) for second in model.observed(trained.seconds, 5)])
    (video,) = model.stream().outputs([as_video(seconds)], 5)
    assert video.whole() == pytest.approx(trained.probabilities, abs=1e-4)


def test_its_cost_can_be_measured(trained, monkeypatch):
    monkeypatch.setattr("mosformer.bench.cost._MOST_FRAMES", 3)
    model = mosformer.load(trained.model)
    cost = measure_cost(model)
    assert cost.parameters == sum(weight.numel() for weight in model.parameters())
    assert cost.operations > 0
    assert (cost.live_seconds is None) == is_offline(model.description)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("trained", KILLED, ids="-".join, indirect=True)
def test_a_killed_training_resumes_to_the_same_weights_whatever_the_test_labels(trained, tmp_path, monkeypatch):
    """Every stage is ended twice, within an epoch and at its end, and has no chance to save."""
    set_up(tmp_path, *trained.case)
    easy.write_labels(tmp_path, "f", (easy.course("f") > 0).astype(int))
    usual, killed, taken = Trainer.step, set(), Counter()

    def step(trainer, batch):
        videos = tuple(video.name for video in trainer.task.data.videos)
        place = trainer.model.description.method, videos, trainer.progress.steps
        if trainer.progress.steps in (3, 2 * trainer.task.steps_per_epoch) and place not in killed:
            killed.add(place)
            raise Killed
        taken[place] += 1
        usual(trainer, batch)

    monkeypatch.setattr(Trainer, "step", step)
    again = None
    while again is None:
        with suppress(Killed):
            again = finish(tmp_path, compute={"save_every_seconds": 0})
    assert len(killed) == 2 * trained.trainings
    assert set(taken.values()) == {1}, "it began again instead of going on"
    assert same_weights(mosformer.load(again.model), mosformer.load(trained.model))
    assert np.array_equal(again.probabilities, trained.probabilities)


@pytest.mark.parametrize(("method", "kind"), sorted(CANNOT))
def test_an_input_that_a_method_cannot_read_is_named(tmp_path, method, kind):
    set_up(tmp_path, method, kind)
    with pytest.raises(
        mosformer.InputError, match=r"variants\.it: cannot run on easy: it reads \w+, and would be given"
    ):
        finish(tmp_path)


def test_the_manuals_complete_method_is_short():
    assert len(documented("own-method.md", "python")[0].splitlines()) < 70
