import pytest
import torch

from mosformer.methods.models import build_model, save
from mosformer.methods.stages import parse_description
from tests.study.support import NAMES
from tests.support import documented


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    """It tells the three colours apart."""
    folder = tmp_path_factory.mktemp("model")
    (folder / "by_colour.py").write_text(documented("own-method.md", "python")[1])
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        values = {"method": "by_colour:Linear", "settings": {"size": 1}, "phases": NAMES, "frames": {"size": 4}}
        model = build_model(parse_description(values, "test"))
        model.head.load_state_dict(
            {"weight": torch.cat([torch.zeros(3, 3), 2 * torch.eye(3)], 1), "bias": torch.tensor([0.5, 0, 0])}
        )
        save(model, folder / "model.safetensors")
        yield folder / "model.safetensors"


@pytest.fixture
def predict(model_file, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: cli("predict", model_file, "--trust", "by_colour", *arguments)
