"""A GPU's memory runs out, in the words that its libraries have for it, and training goes on."""

import weakref
from datetime import timedelta

import pytest
import torch
from torch import distributed, multiprocessing
from torch._dynamo.exc import BackendCompilerFailed

from mosformer.errors import InputError
from mosformer.layers import device
from mosformer.methods.mosformer.task import MoSFormerTask
from mosformer.training.micro_batches import first_that_fits
from mosformer.training.ranks import Ranks
from mosformer.training.trainer import Trainer
from tests.support import new_model, new_task, noisy_videos, same_weights, short_training
from tests.training.support import NO_DROPOUT

CUBLAS = "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"


def caused_by(cause):
    error = RuntimeError("Failed to run autotuning code block")
    error.__cause__ = cause
    return error


LACKS = [
    torch.OutOfMemoryError(),
    RuntimeError(CUBLAS),
    RuntimeError("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    RuntimeError("FIND was unable to find an engine to execute this computation"),
    RuntimeError("Unable to find a valid cuDNN algorithm to run convolution"),
    RuntimeError("Triton Error [CUDA]: out of memory"),
    BackendCompilerFailed(print, torch.OutOfMemoryError(), None),
    caused_by(torch.OutOfMemoryError()),
]


@pytest.fixture(autouse=True)
def without_searches_for_garbage(monkeypatch):
    """Each takes half a second among all that the tests import."""
    monkeypatch.setattr(device, "free_memory", lambda: None)


def with_room_for(room, error):
    def attempt(size):
        if size > room:
            raise error

    return attempt


@pytest.mark.parametrize(("room", "expected"), [(30, 24), (23, 12), (7, 6), (5, 5), (1, 1)])
def test_the_micro_batch_is_the_largest_even_division_that_fits(room, expected):
    assert first_that_fits(24, with_room_for(room, torch.OutOfMemoryError)) == expected


@pytest.mark.parametrize("error", LACKS)
def test_the_probe_knows_each_way_to_say_it(error):
    assert first_that_fits(24, with_room_for(9, error)) == 8


@pytest.mark.parametrize("message", ["CUDA error: an illegal memory access", "out of resource: shared memory"])
def test_other_errors_are_not_taken_for_it(message):
    with pytest.raises(RuntimeError, match=message):
        first_that_fits(24, with_room_for(9, RuntimeError(message)))


def test_without_room_for_one_sample_the_cause_is_named():
    with pytest.raises(InputError, match=r"too little memory for even one sample: .*ALLOC_FAILED"):
        first_that_fits(24, with_room_for(0, RuntimeError(CUBLAS)))


def run_out_once(model, where, after_calls=0):
    """Among the blocks, so that a backward pass has left some of its gradients and not others."""
    calls = iter(range(1000))

    def fail(*_):
        raise RuntimeError(CUBLAS)

    def look(_block, _inputs, outputs):
        if next(calls) == after_calls:
            fail() if where == "forward" else outputs[0].register_hook(fail)

    model.backbone.blocks[0].register_forward_hook(look)


@pytest.fixture
def trainers(tmp_path):
    data = noisy_videos(tmp_path, [20, 9])
    return [Trainer(new_task(new_model(), data, short_training()), micro_batch=4) for _ in range(2)]


@pytest.mark.parametrize("where", ["forward", "backward"])
def test_a_step_is_done_again_as_if_its_micro_batch_had_been_smaller(trainers, caplog, where):
    disturbed, usual = trainers
    run_out_once(disturbed.model, where, after_calls=3)  # in the second part of the second step
    for step in range(3):
        usual.micro_batch = 3 if step else 4
        for trainer in trainers:
            trainer.step(trainer.task.batch(step))
    assert caplog.messages == ["the GPU's memory ran out, so training goes on with 3 samples at once"]
    assert same_weights(disturbed.model, usual.model)
    torch.testing.assert_close(disturbed.state()[0], usual.state()[0], atol=0, rtol=0)


def test_a_short_last_batch_that_runs_out_leaves_the_micro_batch_as_it_is(trainers, caplog):
    trainer = trainers[0]
    run_out_once(trainer.model, "forward")
    trainer.step(trainer.task.batch(trainer.task.steps_per_epoch - 1))
    assert (trainer.progress.steps, trainer.micro_batch, len(caplog.messages)) == (1, 4, 1)


def test_what_a_failed_attempt_held_is_free_before_the_next(trainers):
    trainer, block = trainers[0], trainers[0].model.backbone.blocks[0]
    activations, held = [], []
    block.register_forward_pre_hook(lambda *_: held.append(any(each() is not None for each in activations)))
    block.norm2.register_forward_hook(lambda _, inputs, __: activations.append(weakref.ref(inputs[0])))
    run_out_once(trainer.model, "backward")
    trainer.step(trainer.task.batch(0))
    assert held == [False] * 4  # the attempt that failed, and three parts


def test_a_batch_that_cannot_be_divided_is_refused_with_advice(trainers, monkeypatch):
    monkeypatch.setattr(MoSFormerTask, "divides_batches", False)
    run_out_once(trainers[0].model, "forward")
    with pytest.raises(InputError, match="for 8 samples, which batch normalisation needs at once; lower"):
        trainers[0].step(trainers[0].task.batch(0))


def test_validation_goes_on_with_fewer_at_once(trainers):
    cramped, usual = trainers
    attempt = with_room_for(2, RuntimeError(CUBLAS))
    cramped.model.backbone.register_forward_pre_hook(lambda _, inputs: attempt(len(inputs[0])))
    for trainer in trainers:
        trainer.finish_epoch(trainer.task.data)
    assert cramped.model.batch_limit.most == 2
    assert cramped.progress.accuracies == usual.progress.accuracies


def train_as_rank(rank, folder):
    torch.set_num_threads(1)
    device.free_memory = lambda: None
    store, patience = distributed.FileStore(str(folder / "store"), 2), timedelta(minutes=2)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=patience)
    (own := folder / str(rank)).mkdir()
    data, ranks = noisy_videos(own, [24]), Ranks(rank, 2)
    assert ranks.gather({"chosen by": rank}) == [{"chosen by": 0}, {"chosen by": 1}]

    def outcome(*failure):
        model = new_model(**NO_DROPOUT)
        trainer = Trainer(MoSFormerTask(model, data, short_training(epochs=1), 0, ranks), micro_batch=2)
        if failure and rank == 1:
            run_out_once(model, *failure)
        for batch in trainer.task.batches():
            trainer.step(batch)
        assert trainer.micro_batch == (1 if failure and rank == 1 else 2)
        return trainer.epoch_loss, model.head.weight, model.backbone.pos_embed

    expected = outcome()
    for where in ("forward", "backward"):
        for after_calls in range(
            4
        ):  # both parts of the first step, and of the second, in which DDP rebuilds its buffers
            torch.testing.assert_close(outcome(where, after_calls), expected, atol=2e-5, rtol=0)
    distributed.destroy_process_group()
    (own / "done").touch()


def test_when_one_rank_runs_out_all_take_the_batch_again(tmp_path):
    multiprocessing.spawn(train_as_rank, (tmp_path,), nprocs=2)
    assert len(list(tmp_path.glob("*/done"))) == 2
