"""`mosformer export`, and the manual's loop that runs its files without torch."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import mosformer
from mosformer.config.dataset import FrameSettings
from mosformer.datasets.video.frames import prepare_frame
from mosformer.export.frames import prepare_in_graph
from mosformer.methods.models import build_model, save
from mosformer.methods.stages import parse_description
from tests import easy_dataset as easy
from tests.methods.support import on_features, small_model
from tests.support import OFF, TINY_MODEL, documented, scrambled_model

STEPS = 1000
ON_VIT = {"size": 32, "encoder": {"name": "test_vit"}}
ON_FEATURES = {"features": {"columns": ["Hook", "Clipper", "Bag"]}, "channels": 3}

# It gives the manual's loop its frames, and notes the probabilities that the loop finds for each.
AROUND_THE_LOOP = """
import sys
import numpy

sys.modules["torch"] = sys.modules["mosformer"] = sys.modules["cv2"] = None

def frames():
    found = []
    for second in numpy.load("seconds.npz").values():
        yield second
        found.append(probabilities)
    numpy.save("found.npy", found)

one_frame_a_second = frames()
"""


@pytest.fixture(autouse=True)
def own_methods(tmp_path, monkeypatch):
    """Works in a folder with the manual's two methods, and with two changes that spoil the first."""
    lstm, window, *_ = documented("own-method.md", "python")
    answer = "return self.advance(second[None])[0]"
    modules = {
        "exported_lstm": lstm,
        "exported_window": window,
        "forgetful": lstm.replace('{"hidden": self.hidden, "cell": self.cell}', "{}"),
        "branching": lstm.replace(answer, f"{answer} if second.sum() > 1 else torch.ones(3) / 3"),
    }
    for name, text in modules.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mosformer.export._MOST_STEPS", 8)


@pytest.fixture
def export(cli, tmp_path):
    def run(model, *options):
        save(model, tmp_path / "model.safetensors")
        trust = ["--trust", model.description.method.partition(":")[0], "--accept-stale"]
        return cli("export", "model.safetensors", "-o", "model.onnx", *trust, *options)

    return run


def stirred(method, settings, **values):
    """A model in which no weight is zero, so that every part has a say."""
    torch.manual_seed(0)
    values = {"method": method, "settings": settings, "phases": easy.PHASES, "frames": {"size": 36}, **values}
    model = build_model(parse_description(values, "test"))
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point() and "chain" not in name and not tensor.any():
            tensor.normal_(std=0.3)
    if hasattr(model, "chain"):
        model.chain.count([torch.arange(60) // 5 % 3])
        model.plain_exponent.fill_(0.3)
    return model.eval()


def e_on_a_tuned_encoder():
    settings = {"size": 32, "encoder": {"name": "test_vit", "tuned_blocks": 2}}
    earlier = {"method": "tuned_encoder", "settings": settings, "phases": easy.PHASES, "frames": {"size": 36}}
    return stirred("evidence", {}, earlier=earlier)


MODELS = {
    "E on a frozen encoder": lambda: stirred("evidence", ON_VIT),
    "E on a tuned encoder": e_on_a_tuned_encoder,
    "HMM on features": lambda: stirred("hmm", {}, **ON_FEATURES),
    "TeCNO": lambda: small_model("tecno", from_pixels=True),
    "M": lambda: scrambled_model(backbone={"form": "hta_kca"}, window={"stride": 3}),
    "baseline": lambda: scrambled_model("baseline", backbone={"form": "base", "depth": 1}),
    "L on features": lambda: stirred("mosformer", {**TINY_MODEL, "impressions": OFF}, **ON_FEATURES),
    "the manual's LSTM": lambda: stirred("exported_lstm:Lstm", {}, **ON_FEATURES),
    "the manual's windows": lambda: stirred("exported_window:Linear", {}, **ON_FEATURES),
}


def camera_frame(rng, height, width):
    """Noise of one tint, within a dark margin of any width."""
    frame = (rng.random((height, width, 3)) * rng.integers(60, 256, 3)).astype(np.uint8)
    top, bottom, left, right = (rng.random(4) * [height, height, width, width] / 4).astype(int)
    frame[:top] = frame[height - bottom :] = frame[:, :left] = frame[:, width - right :] = rng.integers(14, 17)
    return frame


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_manuals_loop_follows_recognizer_in_a_process_without_torch(export, tmp_path, name):
    model, rng = MODELS[name](), np.random.default_rng(1)
    status, output, errors = export(model)
    assert (status, errors) == (0, "")
    assert output.startswith("model.onnx: follows Recognizer within")

    first = model.description.first_stage
    if first.features:
        seconds = rng.normal(size=(STEPS, first.channels)).astype(np.float32)
    else:
        sizes = [(48, 64), (27, 21), (first.frames.size,) * 2]
        seconds = [camera_frame(rng, *sizes[second % 3]) for second in range(STEPS)]
    np.savez("seconds.npz", *seconds)
    (loop,) = [block for block in documented("using-a-model.md", "python") if "onnxruntime" in block]
    printed = subprocess.run([sys.executable, "-c", AROUND_THE_LOOP + loop], check=True, stdout=subprocess.PIPE).stdout

    recognizer = mosformer.Recognizer(model)
    expected = np.stack([recognizer.step(second).probabilities for second in seconds])
    assert np.ptp(expected[STEPS // 2 :], axis=0).max() > 0.001, "the model should listen to its input"
    assert np.abs(np.load("found.npy") - expected).max() < 1e-4
    assert printed.decode().split()[-2] == model.phases[expected[-1].argmax()]
    assert str(tmp_path.parent).encode() not in (content := (tmp_path / "model.onnx").read_bytes())
    assert b"site-packages" not in content


@pytest.mark.parametrize("eye", [None, "left", "right", "top", "bottom"])
@pytest.mark.parametrize("cut_margin", [False, True])
def test_frames_are_prepared_to_the_same_pixels_as_in_training(eye, cut_margin):
    rng, settings = np.random.default_rng(0), FrameSettings(size=50, eye=eye, cut_margin=cut_margin)
    frames = [camera_frame(rng, *size) for size in [(481, 853), (100, 100), (31, 50)]]
    for frame in [*frames, np.zeros((60, 80, 3), np.uint8)]:
        assert np.array_equal(prepare_in_graph(torch.from_numpy(frame), settings), prepare_frame(frame, settings))


@pytest.mark.slow
def test_the_file_takes_one_eye_and_cuts_off_the_margin(export):
    frames = {"size": 36, "cut_margin": True}
    model, rng = stirred("exported_window:Linear", {"size": 36}, frames=frames), np.random.default_rng(0)
    assert export(model, "--eye", "right")[0] == 0
    session = onnxruntime.InferenceSession("model.onnx")
    state = {each.name: np.zeros(each.shape, each.type[7:-1]) for each in session.get_inputs()[1:]}
    for size in [(1080, 1920), (75, 101)]:
        frame = camera_frame(rng, *size)
        ((kept,),) = session.run(["next_state_recent_input"], {"frame": frame, **state})
        assert np.array_equal(kept, prepare_frame(frame, FrameSettings(**frames, eye="right")))


@pytest.mark.slow
def test_the_file_says_what_it_takes_and_has_no_float64(export):
    assert export(stirred("evidence", {}, **ON_FEATURES))[0] == 0
    onnx.checker.check_model(file := onnx.load("model.onnx"), full_check=True)
    metadata = {each.key: each.value for each in file.metadata_props}
    assert json.loads(metadata["phases"]) == easy.PHASES
    assert "Their order is Hook, Clipper, Bag." in metadata["left_to_caller"]
    inputs, outputs = ([each.name for each in tensors] for tensors in (file.graph.input, file.graph.output))
    assert (inputs[:2], outputs) == (["features", "seconds"], ["probabilities", *(f"next_{n}" for n in inputs[1:])])
    values = [*file.graph.input, *file.graph.value_info, *file.graph.output]
    assert onnx.TensorProto.DOUBLE not in {each.type.tensor_type.elem_type for each in values}


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("testra", "testra cannot be exported; only mosformer"),
        ("evidence_offline", "evidence_offline is offline"),
    ],
)
def test_other_methods_are_refused_by_name(export, tmp_path, method, message):
    status, _, errors = export(on_features(method) if "offline" in method else small_model(method))
    assert status == 2
    assert f"model.safetensors: {message}" in errors
    assert not (tmp_path / "model.onnx").exists()


def test_so_is_e_on_top_of_one(export):
    assert "tmrnet cannot be exported" in export(stirred("hmm", {}, earlier=small_model("tmrnet").description))[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "message"), [("forgetful", "differs from Recognizer by"), ("branching", "cannot be traced: ")]
)
def test_a_failed_export_leaves_the_earlier_file(export, tmp_path, module, message):
    (tmp_path / "model.onnx").write_text("earlier")
    status, output, errors = export(stirred(f"{module}:Lstm", {}, **ON_FEATURES))
    assert (status, output, len(errors.splitlines())) == (2, "", 1)
    assert f"{module}:Lstm {message}" in errors
    assert [path.read_text() for path in tmp_path.glob("*.onnx")] == ["earlier"]


def test_the_model_is_never_the_output(cli):
    assert "should be one of .onnx" in cli("export", "model.safetensors", "-o", "model.safetensors")[2]
