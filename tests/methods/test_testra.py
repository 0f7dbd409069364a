import math

import pytest
import torch
from torch.nn import functional

from tests.methods.support import SMALL, close, on_features, reference, require_probabilities, task_on


@pytest.mark.parametrize(("kernel", "options"), [("box", {"decay": 1}), ("decay", {})])
def test_the_official_logits_and_gradients(shared, kernel, options):
    model, case = reference(shared, "testra", **options)
    seconds = model.stream().shown(torch.arange(4, 52))
    close(seconds, case["window_seconds"])
    logits = model(case["features"][seconds], seconds)
    functional.cross_entropy(logits.mT, case["labels"][seconds[:, -5:]]).backward()
    close(logits, case[f"{kernel}.window_logits"])
    close(model.enc_queries[0].weight.grad, case[f"{kernel}.grad.enc_queries.0.weight"])
    close(model.feature_head_long.weight.grad, case[f"{kernel}.grad.feature_head_long.input_linear.0.weight"])
    require_probabilities(model, case["features"], case[f"{kernel}.online_logits"])


def numbered(seconds, **training):
    """A task on a video whose features are the numbers of its seconds."""
    model = on_features("testra", channels=1, **SMALL["testra"]["model"])
    return task_on(model, torch.arange(float(seconds))[:, None], torch.arange(seconds) % 3, **training)


def test_each_epoch_cuts_a_video_into_work_memories_from_another_offset():
    offsets = set()
    for batch in numbered(22, epochs=20).batches():
        is_used = (batch.phases >= 0).all(dim=1)
        assert (batch.phases[~is_used] == -1).all()
        work = batch.inputs[is_used, 5:, 0].long()
        assert torch.equal(batch.phases[is_used], work % 3)
        offsets.add(offset := int(work.min()))
        assert sorted(work.flatten().tolist()) == list(range(offset, 22 - (22 - offset) % 4))
        for start, long in zip(work[:, 0].tolist(), batch.inputs[is_used, :5, 0].tolist(), strict=True):
            assert long == [max(int(start - 10 + 9 * slot / 4), 0) for slot in range(5)]
    assert offsets == {0, 1, 2, 3}


def test_a_video_that_is_shorter_than_the_work_memory_is_trained_on():
    task = numbered(3)
    assert task.batch(0).phases.tolist() == [[0, 1, 2, -1]]
    assert task.loss(task.batch(0)).isfinite()


def test_its_rate_is_a_cosine_times_a_ramp():
    task = numbered(22)
    optimiser = task.optimiser()
    for step, ramp in [(0, 0.3), (5, 0.65), (10, 1), (20, 1)]:
        task.before_step(optimiser, step)
        assert optimiser.param_groups[0]["lr"] == pytest.approx(7e-5 * ramp * (1 + math.cos(math.pi * step / 25)) / 2)
