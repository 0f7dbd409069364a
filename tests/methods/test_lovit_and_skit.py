"""They have no official model to be held against, so their parts are held against the formulas."""

import math

import pytest
import torch
from torch.nn import functional

from mosformer.layers.temporal import ProbSparseLayer
from mosformer.methods.lovit.network import transition_map
from mosformer.methods.models import build_model
from mosformer.methods.stages import basis_of, parse_description
from tests.methods.support import (
    FUSION,
    SMALL,
    VIT_AND_HEAD,
    close,
    on_features,
    require_probabilities,
    small_model,
    small_training,
    task_on,
)
from tests.support import noise


def lively(method, **settings):
    """New weights are so small that hardly any row would affect another."""
    model = on_features(method, **{**SMALL[method]["model"], **settings})
    for parameter in model.parameters():
        if parameter.ndim == 2:
            torch.nn.init.normal_(parameter, std=0.3)
    return model.eval()


def windows_of(features, rows, stride=1):
    padded = functional.pad(features, (0, 0, (rows - 1) * stride, 0))
    return padded.unfold(0, (rows - 1) * stride + 1, 1).mT[:, ::stride]


def test_the_transition_map():
    found = transition_map(torch.tensor([0] * 100 + [1] * 100))
    assert found[[0, 92, 97, 99, 100, 113, 140, 199]].tolist() == pytest.approx(
        [0, 0, 0.6065, 1, 1, 0.6065, 0, 0], abs=1e-4
    )
    assert found[93] > 0
    assert found[139] > 0


def test_a_gap_in_the_labels_is_no_transition():
    assert not transition_map(torch.tensor([2] * 10 + [-1] * 5 + [2] * 10)).any()


def test_probsparse_attention_lets_the_most_peaked_queries_attend():
    torch.manual_seed(0)
    layer, rows = ProbSparseLayer(8, 2, 16, batch_first=True).eval(), torch.randn(1, 60, 8)
    attention, heads = layer.self_attn, []
    query, key, value = functional.linear(rows[0], attention.in_proj_weight, attention.in_proj_bias).chunk(3, dim=1)
    for head in (slice(0, 4), slice(4, 8)):
        scores = query[:, head] @ key[:, head].T / 2
        ranks = (scores.amax(dim=1) - scores.mean(dim=1)).argsort(descending=True).argsort()
        weights = torch.where(ranks[:, None] < 5 * math.ceil(math.log(60)), scores.softmax(dim=1), 1 / 60)
        heads.append(weights @ value[:, head])
    attended = layer.norm1(rows + attention.out_proj(torch.cat(heads, dim=1)))
    with torch.no_grad():  # where PyTorch's own layer would take a fused path
        close(layer(rows), layer.norm2(attended + layer.linear2(layer.linear1(attended).relu())))


@pytest.mark.parametrize("stride", [1, 3])
def test_lovit_reads_the_last_row_of_each_window_with_zeros_before_the_video(stride):
    model, features = lively("lovit", stride=stride), torch.randn(30, 3)
    require_probabilities(model, features, model(windows_of(features, 8, stride)).logits[:, -1])


def test_a_clip_sees_the_clip_before_it_but_sends_it_no_gradient():
    local, rows = lively("lovit").short, torch.randn(1, 8, 3, requires_grad=True)
    changed = rows.detach().clone()
    changed[:, 2:4] += 1
    assert (local(rows) != local(changed)).any(dim=2)[0].tolist() == [False] * 2 + [True] * 4 + [False] * 2
    local(rows)[0, 4:6, 0].sum().backward()
    assert rows.grad.any(dim=2)[0].tolist() == [False] * 4 + [True] * 2 + [False] * 2


def test_online_skit_records_the_largest_keys_of_last_rows_for_ever():
    model, features = lively("skit"), torch.randn(30, 3)
    clips = windows_of(features, 2)
    local = model.local(clips, clips)[:, -1]
    records = torch.stack([model.to_keys(local[: second + 1]).amax(dim=0) for second in range(30)])
    require_probabilities(model, features, model.merge(local, records).logits)


def test_in_training_skit_takes_no_key_from_padding_and_learns_through_the_record():
    model, windows, seconds = (
        lively("skit", keys=32),
        torch.randn(1, 8, 3, requires_grad=True),
        torch.arange(-4, 4)[None],
    )
    model(windows, seconds).logits[0, -1, 0].backward()
    assert windows.grad.any(dim=2)[0].tolist() == [False] * 4 + [True] * 4
    assert model(windows, seconds - 3).logits.isfinite().all()


def test_the_loss_is_over_the_last_clip_less_padding():
    model, features, labels = lively("lovit"), torch.randn(12, 3), torch.tensor([0] * 5 + [1] * 7)
    task = task_on(model, features, labels, batch_size=12)
    logits, transitions = model(windows_of(features, 8))
    seconds = torch.arange(12)[:, None] + torch.tensor([-1, 0])
    real = seconds >= 0
    expected = functional.cross_entropy(logits[real], labels[seconds[real]])
    expected += functional.l1_loss(transitions[real], transition_map(labels)[seconds[real]])
    close(task.loss(task.batch(0)), expected)
    close(sum(task.loss(part) * len(part.rows) / 12 for part in task.batch(0).parts(5)), expected)


def test_the_rate_rises_from_zero_and_then_falls_by_a_cosine():
    task = task_on(lively("skit"), torch.randn(16, 3), torch.zeros(16).long())
    optimiser, rates = task.optimiser(), []
    for step in (0, 5, 10, 55, 100):
        task.before_step(optimiser, step)
        rates.append(optimiser.param_groups[0]["lr"])
    assert rates == pytest.approx([0, 1.5e-4, 3e-4, (3e-4 + 1e-7) / 2, 1e-7])
    assert optimiser.defaults["nesterov"]


def test_a_sample_of_the_first_stage_spans_its_phase_so_far():
    values = {"method": "lovit_trunk", "settings": {**VIT_AND_HEAD, "trunk_frames": 3}, "phases": ["a", "b"]}
    labels = torch.tensor([0] * 4 + [1] * 11)
    batch = task_on(build_model(parse_description(values, "test")), noise(15), labels, batch_size=15).batch(0)
    windows = {window[-1]: window for window in batch.seconds.tolist()}
    assert [windows[second] for second in (1, 4, 7, 8, 14)] == [[0, 0, 1], [2, 3, 4], [5, 6, 7], [4, 6, 8], [6, 10, 14]]
    assert torch.equal(batch.phases, labels[batch.seconds])


DEEP = {**FUSION, "encoder_layers": 2, "decoder_layers": 3}


@pytest.mark.parametrize(
    ("name", "deeper"),
    [
        ("testra", {"layers": [1, 2, 3]}),
        ("lovit", {"overall": DEEP}),
        ("skit", {"local": DEEP}),
        ("lovit_trunk", {"trunk_head": DEEP}),
    ],
)
def test_stacked_layers_are_drawn_anew_and_only_such_runs_have_a_new_version(name, deeper):
    model = small_model(name, **deeper)
    matrices = [
        tuple(each.flatten().tolist()) for key, each in model.named_parameters() if ".layers." in key and each.ndim == 2
    ]
    assert len(set(matrices)) == len(matrices) > 0

    def versions(model, training):
        return basis_of(model.description, {}, training).versions

    imported = versions(model, None)
    assert versions(model, small_training(name)) == imported | {"stacked layers": 2}
    assert versions(small_model(name), small_training(name)) == imported
