"""What a user's own method is told when it goes wrong, and when it is stale."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mosformer
from mosformer.stages.final import FinalStage, final
from tests import easy_dataset as easy
from tests.jobs import make, plan_here, run_pending_jobs
from tests.support import CHECKOUT, documented


@pytest.fixture
def own(tmp_path, monkeypatch):
    """Installs the manual's method on windows, with some edits, as a package that passes on what a module defines."""
    package = re.sub(r"\W", "_", tmp_path.name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / package).mkdir()
    (tmp_path / package / "__init__.py").write_text("from .parts import Linear")

    def install(*edits, of_features=True):
        text = documented("own-method.md", "python")[1]
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / package / "parts.py").write_text(text)
        if not (tmp_path / "source").exists():
            variant = {"method": f"{package}:Linear", "training": {"epochs": 1}}
            easy.write_easy_dataset(tmp_path, of_features, use_variants="mine", variants={"mine": variant})
        return package

    return install


def test_an_edit_to_the_module_that_defines_it_makes_its_runs_stale_but_a_comment_does_not(own):
    package = own()
    run_pending_jobs()
    own(("class Training", "# Hm.\nclass Training"))
    assert not plan_here().stale_runs
    own(("lr=0.05", "lr=0.5"))
    assert list(plan_here().stale_runs.values()) == [[f"{package}.parts"]]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("windows.flatten(1)", "(windows + windows.flip(0)).flatten(1)"), "so it may see the future"),
        (("self.model.parameters()", "[*self.model.parameters(), nn.Parameter(torch.ones(1))]"), "is not the model's"),
        (
            ("        self.head =", "        self.encoder = nn.ReLU()\n        self.head ="),
            "`encoder` is a part of every model",
        ),
    ],
    ids=["future", "parameter", "name"],
)
def test_a_mistake_that_would_go_unnoticed_is_refused_before_any_training(own, edit, message):
    own(edit)
    with pytest.raises(mosformer.InputError, match=message):
        run_pending_jobs()
    assert not list(Path().rglob("*.safetensors"))


ON_A_TRUNK = (
    "Recipe, Network, Training\n",
    """Recipe, Network, Training

    def earlier_stage(self, stage, has_features):
        model, training = {"trunk": "test_resnet", "size": 16}, {"initial_weights": None, "epochs": 1}
        return mosformer.Stage("tecno_trunk", model, training)
""",
)


def test_it_can_follow_one_of_our_stages(own):
    own(ON_A_TRUNK, of_features=False)
    first, last = run_pending_jobs().runs.values()
    assert mosformer.load(last.folder.model).input.shape == (mosformer.load(first.folder.model).feature_channels,)


def test_an_earlier_stage_that_cannot_read_the_dataset_is_named(own):
    own(ON_A_TRUNK)
    with pytest.raises(mosformer.InputError, match="its first stage is tecno_trunk, and it reads pixels"):
        plan_here()


WITH_A_HELPER = (
    ("import mosformer\n", "import mosformer\n\nfrom . import helper\n"),
    ("windows.flatten(1)", "helper.flat(windows)"),
)


@pytest.fixture
def helper(own):
    """The file of a module that the method imports."""
    path = Path(own(*WITH_A_HELPER), "helper.py")
    path.write_text("def flat(windows):\n    return windows.flatten(1)\n")
    return path


def negate(helper):
    helper.write_text(helper.read_text().replace("return ", "return -"))


def test_an_edit_to_a_module_that_it_imports_makes_its_runs_stale(helper):
    run_pending_jobs()
    negate(helper)
    assert list(plan_here().stale_runs.values()) == [[f"{helper.parent}.helper"]]


def test_code_that_is_edited_during_the_training_predicts_nothing_with_its_weights(helper):
    (run,) = (plan := plan_here()).runs.values()
    make(plan, [run.folder.model])
    plan = plan_here()
    negate(helper)
    with pytest.raises(mosformer.InputError, match=r"stale, as \w+\.helper changed"):
        make(plan, [run.folder.predictions()])
    make(plan_here(stale="accept"), [run.folder.predictions()])


def test_a_second_method_and_unread_settings_leave_its_runs_and_model_files_current(own):
    def with_settings(fields):
        return (
            ("class Network", f"class Settings(mosformer.NetworkSettings):\n    {fields}\n\n\nclass Network"),
            ("class Linear(mosformer.Method):\n", "class Linear(mosformer.Method):\n    model_settings = Settings\n"),
        )

    package = own(*with_settings("heads: int = 2; layers: int = 2"))
    (run,) = run_pending_jobs().runs.values()
    second = ("class Training", "class Deeper(Network):\n    window_frames = 4\n\n\nclass Training")
    own(*with_settings("layers: list[int] = [2, 2]; dropout: float = 0.1"), second)
    for module in (package, f"{package}.parts"):
        del sys.modules[module]
    plan = plan_here()
    assert (list(plan.runs), plan.stale_runs) == ([run.id], {})
    assert mosformer.load(run.folder.model).settings.layers == [2, 2]


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout.strip()


def test_a_run_keeps_the_users_commit_and_source_from_which_its_answers_can_be_had_back(helper, cli):
    package = str(helper.parent)
    git("init")
    git("add", package)
    git("commit", "-m", "Add the method")
    (first,) = run_pending_jobs().runs.values()
    assert cli("predict", first.folder.model, "source/f.npy", "-o", "then.csv")[0] == 0
    negate(helper)
    (second,) = run_pending_jobs(stale="retrain").runs.values()
    for run, is_edited in ((first, False), (second, True)):
        (job,) = run.folder.read_record()["jobs"]
        packages = {package: {"commit": git("rev-parse", "HEAD"), "edited": is_edited}}
        assert job["own_code"] == {"folder": "code", "packages": packages}
    assert (second.folder.path / "code" / helper).read_text() == helper.read_text()

    shutil.rmtree(package)
    environment = {**os.environ, "PYTHONPATH": f"{first.folder.path / 'code'}{os.pathsep}{CHECKOUT}"}
    command = [sys.executable, "-m", "mosformer", "predict", first.folder.model, "source/f.npy", "-o", "now.csv"]
    subprocess.run(command, env=environment, check=True)
    assert Path("now.csv").read_text() == Path("then.csv").read_text()


def test_a_job_that_goes_on_with_other_source_keeps_that_too(helper):
    (run,) = run_pending_jobs().runs.values()
    original = helper.read_text()
    for text in (original, original + "# Hm.\n", original):
        helper.write_text(text)
        run.folder.model.unlink()
        run_pending_jobs()
    jobs = run.folder.read_record()["jobs"]
    assert [job["own_code"]["folder"] for job in jobs] == ["code", "code", "code-2", "code"]
    assert jobs[0]["own_code"]["packages"] == {str(helper.parent): {"commit": None, "edited": None}}
    assert [(run.folder.path / name / helper).read_text() == original for name in ("code", "code-2")] == [True, False]


@pytest.mark.parametrize("edited", ["helper", "parts"])
def test_old_weights_do_not_run_under_new_code_unless_that_is_asked_for(helper, cli, edited):
    (run,) = run_pending_jobs().runs.values()
    command = ("predict", run.folder.model, "source/f.npy", "-o", "f.csv")
    assert cli(*command)[0] == 0
    negate(helper.with_stem(edited))
    status, _, errors = cli(*command)
    assert status == 2
    assert f"{helper.parent}.{edited} changed since" in errors
    with pytest.raises(mosformer.InputError, match="changed since"):
        mosformer.Recognizer(run.folder.model)
    assert cli(*command, "--accept-stale")[0] == 0


def test_a_model_file_imports_only_a_module_that_is_trusted(own, cli, monkeypatch):
    package = own()
    (run,) = run_pending_jobs().runs.values()
    Path("elsewhere").mkdir()
    model, features = shutil.copy(run.folder.model, "elsewhere/model").rpartition("/")[2], "../source/f.npy"
    monkeypatch.chdir("elsewhere")
    for module in (package, f"{package}.parts"):
        monkeypatch.delitem(sys.modules, module)

    for trust in ((), package[:-1], [f"{package}.parts"]):
        with pytest.raises(mosformer.InputError, match=f"`--trust {package}`"):
            mosformer.load(model, trust=trust)
    for command in (["predict", "-o", "f.csv"], ["predict", "--live"], ["explain", "--start", 0]):
        status, _, errors = cli(*command, model, features)
        assert (status, f"`--trust {package}`" in errors) == (2, True)
    assert package not in sys.modules

    assert mosformer.load(model, trust=package).phases == easy.PHASES
    assert mosformer.Recognizer(model, trust=[package]).description.phases == easy.PHASES
    for flags in (["-o", "f.csv"], ["--live"]):
        assert cli("predict", model, features, *flags, "--trust", package)[0] == 0


def test_a_backbone_needs_trust_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"model": {"backbone": "tests.use.own_backbone:build"}, "training": {"epochs": 1}}
    easy.write_easy_dataset(tmp_path, of_features=True, use_variants="baseline", **settings)
    (run,) = run_pending_jobs().runs.values()
    assert mosformer.load(run.folder.model).phases == easy.PHASES
    Path("config.yaml").unlink()
    with pytest.raises(mosformer.InputError, match=r"`--trust tests\.use\.own_backbone`"):
        mosformer.load(run.folder.model)
    assert mosformer.load(run.folder.model, trust="tests.use").phases == easy.PHASES


def test_a_final_model_knows_its_code_too(helper):
    plan = run_pending_jobs(with_final=True)
    final(FinalStage(plan).job(plan.finals["easy"]), Path("final.safetensors"), Path("card.md"))
    assert mosformer.load("final.safetensors").phases == easy.PHASES
    negate(helper)
    with pytest.raises(mosformer.InputError, match="helper changed since"):
        mosformer.load("final.safetensors")
