"""An offline model glances at a recording, and looks closely only around transitions and doubts."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from mosformer import skimming
from mosformer.inference.videos import LabelledVideos
from mosformer.methods.catalogue import METHODS
from mosformer.methods.models import build_model, save
from mosformer.methods.stages import parse_description
from mosformer.predict import predict_seconds
from mosformer.skimming import Halves, can_skim, skim
from mosformer.training.trainer import Trainer
from tests.methods.support import SMALL, as_video, close, small_model
from tests.support import encode, new_task, noise

pytestmark = pytest.mark.slow
SIDE = 16
COLOURS = np.array([(200, 40, 40), (40, 200, 40), (40, 40, 200)])
ENCODER = {"encoder": {"name": "test_vit"}, "size": SIDE}


def describe(method, settings, earlier=None):
    return {"method": method, "settings": settings, "phases": list("abc"), "frames": {"size": SIDE}, "earlier": earlier}


def pictures(course, seed=0):
    """Each second has another, in its phase's colour."""
    grain = np.random.default_rng(seed).integers(-30, 30, (len(course), SIDE, SIDE, 3))
    return (COLOURS[course][:, None, None] + grain).astype(np.uint8)


@cache
def by_colour():
    """This is E-offline behind a frozen encoder."""
    torch.manual_seed(0)
    small = SMALL["evidence_offline"]
    model = build_model(parse_description(describe("evidence_offline", small["model"] | ENCODER), "test"))
    courses = [np.repeat([0, 1, 2], 20 + seed) for seed in range(5)]
    videos = [as_video(list(model.observed(pictures(course, seed)))) for seed, course in enumerate(courses)]
    data = LabelledVideos(videos, list(map(torch.tensor, courses)))
    trainer = Trainer(new_task(model, data, METHODS["evidence_offline"].training_settings(**small["training"])), 256)
    for batch in trainer.task.batches():
        trainer.step(batch)
    trainer.task.finish()
    return model.eval()


class InMemory:
    def __init__(self, frames):
        self.frames, self.asked, self.rough_seconds = frames, [], range(0, len(frames), 8)

    def glances(self):
        return ((second, self.frames[second]) for second in [*range(0, len(self.frames) - 1, 4), len(self.frames) - 1])

    def frames_at(self, seconds):
        self.asked += seconds
        return iter(self.frames[seconds])


@pytest.mark.parametrize("lengths", [(101, 102, 103), (150, 5, 80), (1, 0, 0), (2, 90, 1)])
def test_transitions_fall_on_the_same_seconds_as_in_the_full_pass(lengths):
    course = np.repeat([0, 1, 2], lengths)
    reader = InMemory(pictures(course, seed=9))
    phases, _ = predict_seconds(by_colour(), reader.frames)
    skimmed = skim(by_colour(), reader, 4)
    assert skimmed.probabilities.argmax(dim=1).tolist() == phases.tolist()
    exact_glances = {second for second, _ in reader.glances()} - set(reader.rough_seconds)
    assert sorted(reader.asked) == sorted(set(np.flatnonzero(skimmed.is_close)) - exact_glances)
    assert len(reader.asked) < 40
    if min(lengths) > 2:
        assert phases.tolist() == course.tolist()


def test_a_short_recording_is_looked_at_whole():
    assert skim(by_colour(), InMemory(pictures(np.repeat([0, 1], 30))), 4).is_close.all()


def test_doubts_and_transitions_get_a_close_look_and_nothing_else():
    probabilities = torch.tensor([[1.0, 0]] * 20 + [[0.55, 0.45]] + [[1, 0]] * 29 + [[0, 1]] * 20)
    assert np.flatnonzero(skimming._needs_close_look(probabilities)).tolist() == [*range(16, 25), *range(46, 55)]


@pytest.mark.parametrize("blocks", [2, "all"])
@pytest.mark.parametrize("methods", [["evidence"], ["hmm", "evidence_offline"]])
def test_the_halves_of_a_model_on_a_tuned_encoder_give_its_answers(blocks, methods):
    values = describe("tuned_encoder", ENCODER | {"encoder": {"name": "test_vit", "tuned_blocks": blocks}})
    for method in methods:
        values = describe(method, {}, values)
    torch.manual_seed(0)
    model, frames = build_model(parse_description(values, "test")).eval(), noise(11, SIDE)
    halves, threads = Halves(model), torch.get_num_threads()
    nn.init.normal_(halves.encoder.classifier.weight)
    outputs = np.stack(list(halves.look_at(frames, 4)))
    assert outputs.shape == (11, 3)
    close(torch.cat(list(halves.stream.follow(outputs, 4))), model.stream().recognise([observed(model, frames)], 4)[0])
    assert torch.get_num_threads() == threads
    assert can_skim(model) == ("evidence_offline" in methods)


def observed(model, frames):
    return as_video(list(model.observed(frames)))


def test_models_on_windows_of_pixels_or_on_features_are_not_skimmed():
    assert not can_skim(small_model("evidence_offline", from_pixels=True))
    assert not can_skim(small_model("evidence_offline"))


def test_predict_skims_unless_told_otherwise_and_keeps_the_better_result(tmp_path, cli, monkeypatch):
    course, looked_at = np.repeat([0, 1, 2], [61, 70, 50]), []
    (tmp_path / "op").mkdir()
    for number, part in enumerate(np.split(pictures(course), [90]), start=1):
        encode(tmp_path / f"op/part {number}.mp4", part.repeat(5, axis=0), "-g", "7", fps=5)
    save(by_colour(), tmp_path / "model")
    look_at = Halves.look_at

    def counted(halves, seconds, batch_size):
        return look_at(halves, (looked_at.append(1) or second for second in seconds), batch_size)

    def seconds_seen(*options):
        looked_at.clear()
        outputs = "-o", tmp_path / "out.csv", "-o", tmp_path / "out.xlsx"
        assert cli("predict", tmp_path / "model", tmp_path / "op", "--join", *outputs, *options)[0] == 0
        assert pd.read_csv(tmp_path / "out.csv").phase.tolist() == course.tolist()
        return len(looked_at)

    monkeypatch.setattr(Halves, "look_at", counted)
    assert 0 < seconds_seen() < len(course) / 2
    assert [seconds_seen(), seconds_seen("--exact"), seconds_seen()] == [0, len(course), 0]
