"""The right network is taken from a checkpoint that holds more, wherever weights are loaded."""

import os

import pytest
import timm
import torch

from mosformer import InputError
from mosformer.layers.checkpoints import Part
from mosformer.methods.models import build_model, save
from mosformer.methods.stages import StartingWeights, Training, parse_description
from mosformer.methods.start import new_model as start_model
from mosformer.methods.tecno import TrunkTraining
from tests.layers.support import LAYOUTS, SPARE, dino, drawn, holds, new_encoder, saved, under
from tests.support import describe_model, new_model, short_training

TRUNK = parse_description({"method": "tecno_trunk", "settings": {"trunk": "test_resnet"}, "phases": ["P1"]}, "test")


def loader_and_network(kind):
    if kind == "backbone":
        return (model := new_model()), model.backbone
    if kind == "trunk":
        return (model := build_model(TRUNK)), model.trunk
    return (encoder := new_encoder(kind)), encoder.network


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["test_vit", "test_resnet", "backbone", "trunk"])
def test_every_layout_gives_the_right_network(tmp_path, kind, layout):
    loader, network = loader_and_network(kind)
    wanted = drawn(network)
    loader.load_initial_weights(saved(tmp_path, LAYOUTS[layout](wanted, drawn(network, seed=1))))
    assert holds(network, wanted)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("fault", ["lacks", "has no place for", "has the wrong shape for"])
def test_a_network_that_fits_in_part_is_an_error_even_beside_a_whole_one(tmp_path, layout, fault):
    encoder = new_encoder("test_vit")
    wanted = drawn(encoder.network)
    if fault == "lacks":
        del wanted["norm.bias"]
    else:
        wanted["fc_norm.bias" if fault == "has no place for" else "norm.bias"] = SPARE
    with pytest.raises(InputError, match=rf"weights\.pth: does not fit the model: it {fault} (fc_)?norm\.bias"):
        encoder.load_initial_weights(saved(tmp_path, LAYOUTS[layout](wanted, drawn(encoder.network, seed=1))))


def test_the_log_says_what_was_taken_and_left_and_how_to_choose(tmp_path, caplog):
    encoder = new_encoder("test_vit")
    weights = drawn(encoder.network)
    with caplog.at_level("INFO"):
        encoder.load_initial_weights(saved(tmp_path, dino(weights, weights)))
    assert (
        f"took {len(weights)} tensors from teacher.backbone; "
        f"left student ({len(weights) + 1} tensors), teacher.head.mlp.0.weight, dino_loss.center. "
        "Beside teacher.backbone, `model.encoder.part` can choose student.module.backbone"
    ) in caplog.text


@pytest.mark.parametrize("part", ["student", "student.module.backbone", "module"])
def test_an_encoders_setting_chooses_the_student(tmp_path, part):
    encoder = new_encoder("test_vit", part=part)
    student = drawn(encoder.network)
    encoder.load_initial_weights(saved(tmp_path, dino(drawn(encoder.network, seed=1), student)))
    assert holds(encoder.network, student)


@pytest.mark.parametrize(
    ("description", "settings", "module"),
    [(describe_model(), short_training, "backbone"), (TRUNK, TrunkTraining, "trunk")],
)
def test_a_trainings_setting_chooses_the_student(tmp_path, description, settings, module):
    network = build_model(description).get_submodule(module)
    student = drawn(network)
    training = Training(model=description, settings=settings(initial_weights_part="student"), seed=0)
    model = start_model(training, StartingWeights(initial=saved(tmp_path, dino(drawn(network, seed=1), student))))
    assert holds(model.get_submodule(module), student)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (None, r"holds several networks \(encoder_q, encoder_k\); choose one with `model.encoder.part`"),
        ("teacher", "in 'teacher', which `model.encoder.part` names; it has one in encoder_q, encoder_k"),
    ],
)
def test_an_open_choice_is_never_guessed(tmp_path, part, message):
    encoder = new_encoder("test_resnet", part=part)
    both = under("encoder_q.", drawn(encoder.network)) | under("encoder_k.", drawn(encoder.network, seed=1))
    with pytest.raises(InputError, match=message):
        encoder.load_initial_weights(saved(tmp_path, both))


@pytest.mark.parametrize("kind", ["backbone", "trunk"])
def test_our_own_files_have_no_parts(tmp_path, kind):
    model, _ = loader_and_network(kind)
    save(model, tmp_path / "model")
    with pytest.raises(InputError, match=r"has no parts; set `training\.initial_weights_part` to null"):
        model.load_initial_weights(tmp_path / "model", Part("student"))


def test_a_video_network_as_an_encoder_loses_its_time_and_says_so(tmp_path, caplog):
    encoder = new_encoder("test_vit")
    spatial = drawn(encoder.network)
    video = spatial | {"time_embed": SPARE, "blocks.0.temporal_fc.weight": SPARE}
    encoder.load_initial_weights(saved(tmp_path, dino(video, video)))
    assert holds(encoder.network, spatial)
    assert "is a video network, whose 2 tensors over time are left out" in caplog.text


def test_a_masked_autoencoder_starts_a_backbone_with_its_own_features(tmp_path):
    vit = timm.models.VisionTransformer(8, 4, embed_dim=16, depth=2, num_heads=2, mlp_ratio=1, num_classes=0)
    (model := new_model().eval()).load_initial_weights(
        saved(tmp_path, LAYOUTS["masked autoencoder"](vit.state_dict(), None))
    )
    frames = torch.randn(2, 3, 8, 8)
    torch.testing.assert_close(
        model.backbone(frames[:, None].expand(-1, 4, -1, -1, -1)), vit(frames), atol=1e-5, rtol=0
    )


def test_code_beside_sound_weights_is_refused_and_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    encoder = new_encoder("test_vit")
    with pytest.raises(InputError, match="refused"):
        encoder.load_initial_weights(saved(tmp_path, {"teacher": drawn(encoder.network), "args": MakesFolder()}))
    assert not (tmp_path / "ran").exists()


def test_a_dictionary_that_holds_itself_is_read_once(tmp_path):
    encoder = new_encoder("test_vit")
    content = {"net": drawn(encoder.network)}
    content["itself"] = content
    encoder.load_initial_weights(saved(tmp_path, content))
    assert holds(encoder.network, content["net"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"epoch": 3}, "holds no weights"),
        ([1], "holds no weights"),
        ({"other": SPARE}, "does not fit.*lacks cls_token"),
    ],
)
def test_a_file_without_such_a_network(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"weights\.pth: {message}"):
        new_encoder("test_vit").load_initial_weights(saved(tmp_path, content))
