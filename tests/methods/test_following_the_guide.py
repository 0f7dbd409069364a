"""docs/own-method.md, followed from top to bottom in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import timm
import torch
import yaml
from safetensors.torch import save_file

import mosformer
from mosformer.config.files import read_overrides
from mosformer.config.section import merge
from mosformer.config.settings import load_settings
from mosformer.plan.plan import Plan
from mosformer.runs.folder import RunFolder
from mosformer.stages.train import TrainStage, open_data
from mosformer.training.ranks import ALONE
from tests import easy_dataset as easy
from tests.jobs import run_pending_jobs
from tests.support import CHECKOUT
from tests.training.test_curves import read_curves

PAGE = (CHECKOUT / "docs/own-method.md").read_text()
BLOCK = re.compile(r"(?:Save this as `(?P<file>[^`]+)`(?:(?!```).)*)?```(?P<language>\w+)\n(?P<text>.*?)```", re.DOTALL)


def guide_as_script(archive):
    """Each of its commands, and each file that it says to save, in their order."""
    lines = []
    for block in BLOCK.finditer(PAGE.partition("\n# Reference")[0]):
        assert block["file"] or block["language"] == "sh"
        lines.append(f"cat > {block['file']} <<'END'\n{block['text']}END" if block["file"] else block["text"])
    lines.insert(1, f'PYTHONPATH="$PYTHONPATH:{CHECKOUT}"; cp "{archive}" cholec80.zip')
    return "\n".join(lines)


def test_the_guide_leads_through_a_grid_to_an_ablation_table_beside_the_main_one(tmp_path, monkeypatch, shared):
    script = guide_as_script(shared / "data/cholec80-tools.zip")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "warning" not in done.stdout + done.stderr
    monkeypatch.chdir(tmp_path / "my-method")

    assert pd.read_csv("results/features/table1.csv").Accuracy.item() > 80  # A single second gives about 63%.
    assert len(pd.read_csv("op8.csv")) == len(pd.read_csv("data/op8-phases.csv"))

    main = pd.read_csv("results/table1.csv").set_index("Method")
    ablation = pd.read_csv("results/tools/experiments/ablation/table2.csv").set_index("Method")
    assert sorted(main.index) == ["HMM", "LSTM"]
    assert main.Accuracy["LSTM"] > 75
    ticks = ablation.loc[["One layer", "Two layers", "LSTM"], ["Second layer", "Progress loss"]]
    assert ticks.to_numpy().tolist() == [[0, 0], [1, 0], [1, 1]]
    assert ablation.Accuracy["LSTM"] == main.Accuracy["LSTM"]
    latex = Path("results/tools/experiments/ablation/table2.tex").read_text()
    assert "What a second layer and the progress loss add" in latex

    # Two points, the best one on all videos, HMM, and the two that the ablation adds.
    runs = [RunFolder(path) for path in Path("results/tools/runs/cholec80").glob("*/*")]
    assert len(runs) == 6
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "lstm", raising=False)
    plan = Plan(load_settings(read_overrides(None)))
    (best,) = (row.runs[0].stages[-1] for row in plan.comparison().panels[0].rows if row.variant == "LSTM")
    assert best.read_record()["training"]["settings"]["learning_rate"] == 0.01  # as the ablation assumes
    assert len(read_curves(best)["method/progress_loss"]) >= 5
    assert (best.path / "code/lstm.py").read_text() == Path("lstm.py").read_text()

    on_video = Plan(load_settings(read_overrides(Path("video.yaml"))))
    assert all(stage.training.model.first_stage.settings.encoder for stage in on_video.runs.values())


def test_the_method_on_pixels_starts_from_its_weights_and_learns_tools_from_augmented_frames(tmp_path, monkeypatch):
    files = {block["file"]: block["text"] for block in BLOCK.finditer(PAGE)}
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("pixels.py").write_text(files["pixels.py"])
    documented = yaml.safe_load(files["pixels.yaml"])
    (planned,) = Plan(load_settings(documented)).runs.values()
    assert len(planned.training.model.tracks["tools"]) == 7

    torch.manual_seed(1)
    save_file(pretrained := timm.create_model("test_resnet").state_dict(), "pretrained.safetensors")
    training = {"initial_weights": "pretrained.safetensors", "epochs": 12, "batch_size": 8, "learning_rate": 0.003}
    variants = merge(
        documented["variants"], {"ResNet": {"model": {"trunk": "test_resnet", "size": 32}, "training": training}}
    )
    tools = {"names": ["Hook", "Bag"], "multi_label": True, "labels": {"file": "{video}-tools.csv"}}
    settings = {"variants": variants, "use_variants": "ResNet", "datasets": {"easy": {"tracks": {"tools": tools}}}}
    easy.write_easy_dataset(tmp_path, of_features=False, **settings)
    for video in "abcde":  # The last second has no row, as in Cholec80.
        rows = (
            f"{second},{int(phase == 1)},{int(phase > 0)}\n" for second, phase in enumerate(easy.course(video)[:-1])
        )
        Path(f"source/{video}-tools.csv").write_text("second,Hook,Bag\n" + "".join(rows))
    plan = run_pending_jobs()
    (run,) = plan.runs.values()

    model, curves = mosformer.load(run.folder.model), read_curves(run.folder)
    first_layer = [weights.flatten() for weights in (model.trunk.conv1[0].weight, pretrained["conv1.0.weight"])]
    assert torch.cosine_similarity(*first_layer, dim=0) > 0.9
    assert curves["method/tool_loss"][-1][1] < curves["method/tool_loss"][0][1] / 2
    assert max(accuracy for _, accuracy in curves["validation/accuracy"]) > 90
    data, _ = open_data(TrainStage(plan).job(run))
    task = sys.modules["pixels"].Training(model, data, run.training.settings, 0, ALONE)
    augmented, task.jitter = task.batch(0), None
    assert augmented.inputs.shape == task.batch(0).inputs.shape
    assert not torch.allclose(augmented.inputs, task.batch(0).inputs, atol=0.1)
