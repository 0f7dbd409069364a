"""The evidence, the memory of it, and what is learnt from videos that were held out."""

import math

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from mosformer.errors import InputError
from mosformer.formats.phases import UNLABELLED
from mosformer.inference.videos import LabelledVideos
from mosformer.methods.catalogue import METHODS
from mosformer.methods.evidence import MemoryTraining
from mosformer.methods.evidence.network import Memory
from mosformer.methods.evidence.sources import Channels, Classifier, RunningSum
from mosformer.methods.evidence.task import best_temperature, simulated_probabilities, stretched, typical_segment
from mosformer.training.trainer import Trainer
from tests.methods.support import as_video, close, on_features, small_model
from tests.support import new_task

CPU = torch.device("cpu")


def videos(count, channels, signal, seconds=60):
    """Noise, with the phase written into the first channels at the strength of `signal`."""
    rng, labels = np.random.default_rng(0), [torch.arange(seconds) * 3 // seconds for _ in range(count)]
    features = [rng.standard_normal((seconds, channels)) + signal * np.eye(3, channels)[each] for each in labels]
    return LabelledVideos([as_video(each.astype(np.float32)) for each in features], labels)


def fitted(method, data, channels, **settings):
    model = on_features(method, channels, **settings)
    training = METHODS[method].training_settings(epochs=1, stretched_copies=0)
    trainer = Trainer(new_task(model, data, training), 256)
    for batch in trainer.task.batches():
        trainer.step(batch)
    trainer.task.finish()
    return model


@pytest.mark.parametrize("at_once", [1, 7, 300])
def test_the_memory_holds_fading_means_and_their_peaks(at_once):
    torch.manual_seed(0)
    evidence, horizons = torch.rand(300, 2), [0.01, 3, 500]
    memory, kept = Memory(horizons, 2, CPU), torch.tensor([[math.exp(-1 / each)] for each in horizons])
    means = peaks = torch.zeros(3, 2)
    for second, found in zip(evidence, torch.cat([memory.add(part) for part in evidence.split(at_once)]), strict=True):
        means = kept * means + (1 - kept) * second
        peaks = peaks.maximum(means)
        close(found, torch.cat([means.sqrt(), peaks]).flatten())


@pytest.mark.parametrize("method", ["hmm", "evidence"])
def test_the_live_state_is_small_and_does_not_grow(method):
    stream, sizes = on_features(method, channels=7, phases=7).stream(), set()
    for _ in range(3):
        with stream.inferring():
            stream.advance(torch.rand(200, 7))
        sizes.add(sum(tensor.untyped_storage().nbytes() for tensor in stream.state().values()))
    assert len(sizes) == 1
    assert sizes.pop() < 1000


@pytest.mark.parametrize(
    ("channels", "phases", "evidence", "source"),
    [
        (7, 7, "auto", Channels),
        (46, 46, "auto", Channels),
        (384, 7, "auto", Classifier),
        (384, 7, "channels", Channels),
        (7, 7, "classifier", Classifier),
    ],
)
def test_the_default_evidence_suits_the_input(channels, phases, evidence, source):
    assert isinstance(on_features("evidence", channels, phases, evidence=evidence).source, source)


def test_channels_give_the_same_evidence_in_any_unit():
    data = videos(2, 3, signal=1)
    scaled = LabelledVideos(
        [as_video(video.whole() * np.float32([100, 1, 0]) - 5) for video in data.videos], data.labels
    )
    usual, other = (torch.cat(Channels(3, 3).learn(each, [0, 1], 0)) for each in (data, scaled))
    close(other[:, :2], usual[:, :2])
    assert (usual.min(), usual.max(), other[:, 2].abs().max()) == (0, 1, 0)


def test_the_classifier_is_scikit_learns_weighted_logistic_regression():
    data = videos(4, 5, signal=1)
    data.labels[0][:15] = 2
    classifier = Classifier(5, 3)
    classifier.learn(data, [0, 1, 2, 3], penalty=0.2)
    features, labels = np.concatenate([video.whole() for video in data.videos]), torch.cat(list(data.labels))
    standardised = (features - features.mean(axis=0)) / features.std(axis=0)
    weights = np.concatenate([np.bincount(each)[each] ** -0.5 for each in data.labels])
    weights /= 3 * np.bincount(labels, weights)[labels]
    theirs = LogisticRegression(C=4 / 0.2).fit(standardised, labels, weights)
    ours = classifier(torch.from_numpy(features), RunningSum.zero(5, CPU))[0][:, :3]
    assert ours.numpy() == pytest.approx(theirs.predict_proba(standardised), abs=5e-3)


def test_the_memory_learns_from_a_classifier_that_has_not_seen_the_video():
    """In pure noise, a classifier finds the phases of just those videos that it was fitted on."""
    data, classifier = videos(4, 600, signal=0), Classifier(600, 3)
    unseen = classifier.learn(data, [0, 1, 0, 1], penalty=0.2)
    seen = [classifier(torch.tensor(video.whole()), RunningSum.zero(600, CPU))[0] for video in data.videos]
    right = [
        (torch.cat(each)[:, :3].argmax(dim=1) == torch.cat(list(data.labels))).float().mean() for each in (unseen, seen)
    ]
    assert right[0] < 0.45
    assert right[1] > 0.95


def test_a_member_learns_nothing_from_the_videos_that_it_holds_out():
    model = on_features("evidence", members=3)
    task = new_task(model, videos(3, 3, signal=1), MemoryTraining())
    task.part_of[:] = 1
    task.loss(task.batch(0)).backward()
    assert [bool(gradient.any()) for gradient in model.ensemble[0].weight.grad] == [True, False, True]


@pytest.mark.parametrize("method", ["hmm", "evidence", "evidence_offline"])
@pytest.mark.parametrize("channels", [3, 40])
def test_unlabelled_seconds_and_a_phase_that_never_comes_do_no_harm(method, channels):
    data = videos(3, channels, signal=4)
    for labels in data.labels:
        labels[labels == 1] = UNLABELLED
    data.labels[0][:] = UNLABELLED
    (found,) = fitted(method, data, channels).stream().recognise(data.videos[:1], 1)
    assert found.isfinite().all()
    assert found.argmax(dim=1)[[15, 59]].tolist() == [0, 2]


@pytest.mark.parametrize("method", ["hmm", "evidence", "evidence_offline"])
def test_the_mistakes_on_a_few_videos_are_not_learnt(method):
    """In one long video, the first phase looks like the last. That must not change what the look of the last means."""
    data, long = videos(4, 3, signal=4), videos(1, 3, signal=4, seconds=600)
    misleading = long.videos[0].whole().copy()
    misleading[:200] = misleading[400:]
    data = LabelledVideos([*data.videos[:3], as_video(misleading)], [*data.labels[:3], *long.labels])
    model = fitted(method, data, 3, evidence="classifier")
    assert model.plain_exponent == pytest.approx(12 / 20)
    assert model.exponent < model.plain_exponent
    (found,) = model.stream().recognise(videos(5, 3, signal=4).videos[4:], 1)
    assert (found.argmax(dim=1) == data.labels[0]).float().mean() > 0.9


@pytest.mark.parametrize(("method", "steps"), [("hmm", 6), ("evidence_offline", 6), ("evidence", 600)])
def test_an_ensemble_that_will_have_no_weight_is_not_trained(method, steps):
    model = on_features(method, evidence="classifier")
    assert new_task(model, videos(3, 3, signal=4), METHODS[method].training_settings()).steps == steps


def test_nor_is_it_run_offline():
    model = fitted("evidence_offline", data := videos(3, 3, signal=4), 3, evidence="classifier")
    model.ensemble.register_forward_hook(lambda *_: pytest.fail("it ran"))
    (found,) = model.stream().recognise(data.videos[:1], 1)
    assert (found.argmax(dim=1) == data.labels[0]).float().mean() > 0.9


def test_with_many_videos_the_memory_counts_where_it_knows_more_than_the_plain_filter():
    """The model below always takes the first phase for the last, and the last for the first."""
    rng, labels = np.random.default_rng(0), torch.tensor([0, 1, 2, 1, 2]).repeat_interleave(20)
    looks = np.float32([[0.3, 0.1, 0.6], [0.1, 0.8, 0.1], [0.6, 0.1, 0.3]])[labels]
    data = LabelledVideos([as_video(looks + rng.random(looks.shape, np.float32) / 20) for _ in range(8)], [labels] * 8)
    torch.manual_seed(0)
    model = small_model("evidence", from_pixels=True)
    task = new_task(model, data, MemoryTraining(epochs=2, stretched_copies=0))
    trainer = Trainer(task, 256)
    for batch in task.batches():
        trainer.step(batch)
    task.finish()
    assert (task.recognise(data.videos[:1])[0].argmax(dim=1) == labels).float().mean() > 0.9


def test_simulated_mistakes_come_in_spells_and_leave_the_truth_ahead():
    labels = (torch.arange(6000) // 200) % 3
    right = simulated_probabilities(labels, 3, 200, np.random.default_rng(0)).argmax(dim=1) == labels
    assert 0.55 < right.float().mean() < 0.95
    assert (~right[1:])[~right[:-1]].float().mean() > 0.6


def test_the_typical_segment_is_the_median_of_the_labelled_ones():
    courses = [
        torch.tensor([0, UNLABELLED, 1]).repeat_interleave(torch.tensor(each)) for each in ([2, 50, 4], [6, 1, 9])
    ]
    assert typical_segment(courses) == 5


def test_one_video_is_too_few():
    with pytest.raises(InputError, match="needs two videos"):
        new_task(on_features("evidence"), videos(1, 3, signal=1), MemoryTraining())


def test_the_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    logits = 2 * torch.randn(5000, 4)
    truth = torch.distributions.Categorical(logits=logits).sample()
    assert best_temperature(5 * logits, truth) == pytest.approx(5, rel=0.1)


def test_on_evidence_that_says_nothing_the_confidence_is_low():
    data = videos(8, 3, signal=0)
    rng = np.random.default_rng(0)
    data = LabelledVideos(data.videos, [torch.tensor(rng.permutation(3).repeat(20)) for _ in data.videos])
    model = fitted("evidence_offline", data, 3)
    found = model.stream().recognise(videos(12, 3, signal=0).videos[8:], 1)
    assert torch.cat(found).amax(dim=1).mean() < 0.5


def test_a_stretched_copy_keeps_the_order_and_every_segment():
    labels = torch.tensor([0, 1, UNLABELLED, 0]).repeat_interleave(torch.tensor([50, 1, 9, 20]))
    copies = [stretched(labels, 1, np.random.default_rng(seed)) for seed in range(20)]
    assert all(labels[each].unique_consecutive().tolist() == [0, 1, UNLABELLED, 0] for each in copies)
    assert all((each.diff() >= 0).all() for each in copies)
    assert min(map(len, copies)) < 80 < max(map(len, copies))
