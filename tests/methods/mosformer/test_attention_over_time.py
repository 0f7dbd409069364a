import pytest
import torch
from safetensors.torch import load_file

import mosformer
from mosformer.layers.attention import KERNELS, attend
from mosformer.methods.mosformer import compilation
from mosformer.methods.mosformer.network import MoSFormer
from mosformer.training.trainer import Trainer
from tests.support import describe_model, new_model, new_task, noisy_videos, short_training
from tests.training.support import run_job, training_job


@pytest.mark.parametrize("way", KERNELS)
@pytest.mark.parametrize(("tracks", "frames"), [(196, 4), (196, 16), (37, 8), (2, 130)])
def test_each_way_is_attention_within_each_track(way, tracks, frames):
    generator = torch.Generator().manual_seed(0)
    qkv = torch.randn(2, tracks, frames, 3 * 16, generator=generator, requires_grad=True)
    found, expected = KERNELS[way](qkv, 2), attend(*qkv.flatten(0, 1).chunk(3, dim=-1), 2).unflatten(0, (2, tracks))
    torch.testing.assert_close(found, expected)
    upstream = torch.randn(found.shape, generator=generator)
    torch.testing.assert_close(torch.autograd.grad(found, qkv, upstream), torch.autograd.grad(expected, qkv, upstream))


@pytest.mark.parametrize("way", KERNELS)
def test_each_way_gives_the_official_features(shared, way):
    model = mosformer.import_surgformer(shared / "reference/surgformer_hta.weights.safetensors", heads=4)
    case = load_file(shared / "reference/surgformer_hta.case.safetensors")
    model.use_kernels({"attention_over_time": way})
    features = model(model.input.view(case["clips"])).features
    torch.testing.assert_close(features, case["features"], atol=1e-5, rtol=0, check_dtype=False)


@pytest.mark.parametrize("way", ["cudnn", "products", "packed"])
def test_one_graph_holds_a_way_for_any_number_of_clips(way):
    graphs = []

    def attend(qkv):
        return KERNELS[way](qkv, 2)

    compiled = torch.compile(attend, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    for clips in (2, 5):
        torch._dynamo.mark_dynamic(qkv := torch.randn(clips, 6, 4, 48), 0)
        torch.testing.assert_close(compiled(qkv), attend(qkv))
    assert len(graphs) == 1


def unavailable(*_):
    raise RuntimeError("No available kernel")


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("costs", "faulty", "expected"),
    [
        ({"packed": 0.5, "products": 0.7}, {}, "packed"),
        ({"packed": 0.95}, {}, "default"),
        ({"packed": 0.5, "products": 0.7}, {"packed": unavailable}, "products"),
        ({"packed": 0.5, "products": 0.7}, {"packed": lambda qkv, _: qkv.chunk(3, dim=-1)[2] * 1}, "products"),
        ({}, dict.fromkeys(KERNELS, unavailable), "default"),
    ],
)
def test_the_clearly_fastest_sound_way_is_chosen(monkeypatch, training, costs, faulty, expected):
    clock = []
    for name, way in (KERNELS | faulty).items():
        monkeypatch.setitem(
            KERNELS, name, lambda *each, name=name, way=way: clock.append(costs.get(name, 1)) or way(*each)
        )
    monkeypatch.setattr("mosformer.layers.timing.perf_counter", lambda: sum(clock))
    monkeypatch.setattr(compilation, "free_memory", lambda: None)
    assert compilation.fastest_kernel(describe_model().settings, 2, torch.device("cpu"), training) == expected


class KilledError(Exception):
    pass


def test_a_resumed_training_keeps_its_way_and_the_record_names_it(tmp_path, monkeypatch):
    job, step, used = training_job(tmp_path, epochs=1), Trainer.step, []
    fastest = iter(["packed", "products"])

    def noting_step(trainer, batch):
        used.append(trainer.model.backbone.blocks[0].kernel)
        if len(used) == 3:
            raise KilledError
        step(trainer, batch)

    monkeypatch.setattr(MoSFormer, "choose_kernels", lambda *_, **__: {"attention_over_time": next(fastest)})
    monkeypatch.setattr(Trainer, "step", noting_step)
    with pytest.raises(KilledError):
        run_job(job, tmp_path / "run")
    record = run_job(job, tmp_path / "run").read_record()
    assert used == ["packed"] * 6
    assert record["progress"]["kernels"] == {"attention_over_time": "packed"}


def test_a_state_without_a_choice_takes_this_jobs(tmp_path):
    trainer = Trainer(new_task(new_model(), noisy_videos(tmp_path, [8]), short_training()), micro_batch=8)
    tensors, progress = trainer.state()
    del progress["kernels"]
    trainer.use_kernels({"attention_over_time": "products"})
    trainer.restore(tensors, progress)
    assert trainer.state()[1]["kernels"] == {"attention_over_time": "products"}
