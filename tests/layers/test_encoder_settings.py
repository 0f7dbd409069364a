"""An encoder's part, mean and standard deviation."""

import pytest
import torch

import mosformer
from mosformer.config.settings import load_settings
from mosformer.methods.models import save
from mosformer.methods.stages import last_stage
from mosformer.plan.plan import Plan
from tests.support import new_model, noise

LEVELS = {"mean": [0.4, 0.3, 0.2], "std": [0.3, 0.2, 0.1]}
SURGICAL = {"name": "test_vit", "weights": "surgical.pth", "part": "student", **LEVELS}


def test_a_stored_model_normalises_frames_as_its_encoder_was_told(tmp_path):
    save(new_model(encoder={"name": "test_resnet", **LEVELS}), tmp_path / "model")
    encoder = mosformer.load(tmp_path / "model").encoder
    seen = []
    encoder.network.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    encoder.encode(pixels := torch.from_numpy(noise(2)))
    expected = (pixels / 255 - torch.tensor(LEVELS["mean"])) / torch.tensor(LEVELS["std"])
    torch.testing.assert_close(seen, [expected.permute(0, 3, 1, 2)])


@pytest.mark.parametrize(
    ("name", "size", "advice"),
    [("test_vit", 8, 160), ("maxvit_pico_rw_256", 100, 256), ("convnext_atto", 8, 224)],
)
def test_a_network_that_cannot_take_the_size_is_named(name, size, advice):
    with pytest.raises(
        mosformer.InputError, match=rf"{name} cannot take frames of {size} pixels .*for {advice} pixels"
    ):
        new_model(encoder={"name": name}, window={"size": size})


@pytest.mark.parametrize("levels", [{"mean": [124, 116, 104]}, {"mean": [0.5]}, {"std": [0.2, 0, 0.2]}])
def test_levels_are_three_numbers_up_to_one(levels):
    with pytest.raises(mosformer.InputError, match=rf"model\.encoder\.{next(iter(levels))}"):
        load_settings({"model": {"encoder": {"name": "test_vit", **levels}}})


@pytest.mark.parametrize("key", ["part", "mean", "std"])
def test_a_setting_gives_features_another_folder_only_when_it_is_set(key):
    def folders(**encoder):
        return set(Plan(load_settings({"model": {"encoder": {"name": "test_vit", **encoder}}})).features)

    assert folders(**{key: None}) == folders()
    assert folders(**{key: SURGICAL[key]}) != folders()


@pytest.mark.parametrize("method", ["mosformer", "tecno"])
@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("test_resnet", {"name": "test_resnet"}),
        ({"name": "test_vit", "weights": "other.pth"}, {"name": "test_vit", "weights": "other.pth"}),
        ({"part": "teacher"}, SURGICAL | {"part": "teacher"}),
    ],
)
def test_another_encoder_inherits_nothing_but_a_changed_one_does(method, own, expected):
    variant = {"method": method, "model": {"encoder": own}}
    settings = load_settings({"model": {"encoder": SURGICAL}, "variants": {"mine": variant}})
    assert last_stage(settings, "mine").model.encoder.changes() == expected
