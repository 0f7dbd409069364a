import pytest
import torch

from mosformer.methods.models import save
from mosformer.methods.mosformer.stream import predict_without
from tests.support import noise, recognise, scrambled_model, store_video


def test_an_empty_edit_reproduces_the_prediction_and_erasing_moves_it(tmp_path):
    model, video = scrambled_model(), store_video(tmp_path, "video", noise(50))
    (saved,) = recognise(model, [video], 8)
    commonest = int(saved[:30].argmax(dim=1).mode().values)
    for history in (None, saved.argmax(dim=1)):
        found = predict_without(model, video, 30, 45, [(commonest,), ()], history)
        torch.testing.assert_close(found[()], saved[30:45], atol=1e-5, rtol=0)
        assert not torch.allclose(found[(commonest,)], saved[30:45], atol=1e-3)


def test_erasing_edits_only_the_masks(tmp_path):
    model, video, seen = scrambled_model(), store_video(tmp_path, "video", noise(31)), []
    model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[1][0][1]))
    predict_without(model, video, 30, 31, [(0, 1, 2)])
    edited, original = seen[-2:]
    assert original.present.any()
    assert not edited.present.any()
    torch.testing.assert_close(edited._replace(present=original.present), original)


@pytest.mark.parametrize(
    ("variant", "options", "status", "expected"),
    [
        ("M", ["--start", 10, "--end", 15, "--erase", "P1", "P3"], 0, "P1,P3"),
        ("M", ["--start", 10], 2, "ends at 20 s, before the clip does"),
        ("M", ["--start", 10, "--erase", "P9"], 2, "unknown phase 'P9'"),
        ("S", ["--start", 10], 2, "has no history"),
    ],
)
def test_explain(tmp_path, cli, variant, options, status, expected):
    save(scrambled_model(variant), tmp_path / "model")
    found, *printed = cli("explain", tmp_path / "model", store_video(tmp_path, "video", noise(20)).store.path, *options)
    assert found == status
    assert expected in "".join(printed)
