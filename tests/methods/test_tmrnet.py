import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

import mosformer
from mosformer.errors import InputError
from tests.methods.support import as_video, close, reference, require_probabilities, task_on


@pytest.fixture
def two_trunks(shared, tmp_path):
    """The case has other features for each stage. They are given side by side, and each LSTM reads its own half."""
    weights = load_file(shared / "reference/tmrnet.weights.safetensors")
    case = load_file(shared / "reference/tmrnet.case.safetensors")
    channels = case["features"].shape[1]
    for name, zeros in {"bank.lstm.weight_ih_l0": (channels, 0), "lstm.weight_ih_l0": (0, channels)}.items():
        weights[name] = functional.pad(weights[name], zeros)
    save_file(weights, tmp_path / "weights")
    features = torch.cat([case["features"], case["bank_features"]], dim=1)
    return mosformer.import_checkpoint(tmp_path / "weights", "tmrnet"), features, case


def test_the_official_logits_loss_and_gradients(two_trunks):
    model, features, case = two_trunks
    task = task_on(model, features, case["labels"], batch_size=100)
    batch = task.batch(0)
    assert batch.size == 48 - 9
    (loss := task.loss(batch) / batch.size).backward()  # ours is summed, as the official training's is
    close(task.banks[0], case["bank"])
    close(model.slots_of(torch.arange(48)), case["slots"])
    close(model.time_conv(task.banks[0][case["slots"]]), case["memory"])
    close(loss, case["loss"])
    close(model.lstm.weight_ih_l0.grad[:, :24], case["grad.lstm.weight_ih_l0"])
    close(model.time_conv.timeconv3.weight.grad, case["grad.time_conv.timeconv3.weight"])
    require_probabilities(model, features, case["logits"])
    require_probabilities(model.encoder, features, case["bank_logits"])


def test_the_second_stage_begins_as_the_first_and_its_lstm_learns_slowly(shared):
    model, case = reference(shared, "tmrnet")
    model.adapt([as_video(case["features"])])
    assert torch.equal(model.lstm.weight_hh_l0, model.encoder.lstm.weight_hh_l0)
    slow, _ = task_on(model, case["features"], case["labels"]).optimiser().param_groups
    assert set(slow["params"]) == set(model.lstm.parameters())


def test_its_rates_fall_when_the_validation_loss_stalls(shared):
    model, case = reference(shared, "tmrnet")
    task = task_on(model, case["features"], case["labels"], plateau_patience=2)
    ours, theirs = task.optimiser(), task.optimiser()
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(theirs, patience=2, eps=0)
    for loss in [3, 2, 2, 1.99999, 2.5, 1, 1, 1, 0.5, 1, 1, 1, 1]:
        scheduler.step(loss)
        task.after_validation(loss)
        resumed = task_on(model, case["features"], case["labels"], plateau_patience=2)
        for name, tensor in resumed.state().items():
            tensor.copy_(task.state()[name])
        (task := resumed).before_step(ours, 0)
        assert [group["lr"] for group in ours.param_groups] == pytest.approx(scheduler.get_last_lr(), rel=1e-9, abs=0)
    assert scheduler.get_last_lr()[1] == pytest.approx(5e-9, abs=0)


def test_videos_without_a_whole_clip_are_refused(shared):
    model, case = reference(shared, "tmrnet")
    with pytest.raises(InputError, match="tmrnet: the training videos are too short"):
        task_on(model, case["features"][:9], case["labels"][:9])
