"""A training job on two processes: over NCCL on two cards, or over Gloo on the CPU."""

import pytest
import torch

import mosformer
from mosformer.config.settings import Compute
from mosformer.methods.start import new_model
from mosformer.plan.gpus import GpuTerms, visible_cards
from mosformer.runs.folder import RunFolder
from mosformer.stages.train import train
from tests.gpu.support import ON_GPU, error, joined
from tests.training.support import NO_DROPOUT, run_on_two_ranks, training_job


@pytest.mark.skipif(ON_GPU and torch.cuda.device_count() < 2, reason="NCCL needs two cards")
@pytest.mark.parametrize("sees_one_card", [False, True] if ON_GPU else [False])  # on a cluster, and on one machine
def test_two_ranks_learn_what_one_does(tmp_path, monkeypatch, sees_one_card):
    """On cards the two also compile. On a CPU, bf16 gives an error of 0.05 here, and a rank that is lost 0.4."""
    job, alone = training_job(tmp_path, NO_DROPOUT, keep_epoch="last"), RunFolder(tmp_path / "alone")
    train(job.model_copy(update={"compute": Compute(gpus=0, compile=False, tensorboard=False)}), alone.model)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOSFORMER_GPUS", GpuTerms(cards=visible_cards() if sees_one_card else []).to_json())
    shared = run_on_two_ranks(
        job.model_copy(update={"compute": Compute(gpus=0, tensorboard=False)}), tmp_path / "shared"
    )

    (recorded,) = shared.read_record()["jobs"]
    assert recorded["ranks"] == 2
    assert recorded["device"].startswith("CPU") != ON_GPU
    initial = joined(new_model(job.training, job.weights).parameters())
    found, truth = (joined(mosformer.load(run.model).parameters()) - initial for run in (shared, alone))
    assert error(found, truth) < (0.2 if ON_GPU else 0.01)
    assert "cannot be used" not in (tmp_path / "shared.log").read_text()
