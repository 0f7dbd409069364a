"""Which GPU a job gets, and what it does with one that it cannot use. The cards are stand-ins."""

import os
import subprocess
import sys

import pytest
import torch

from mosformer import InputError
from mosformer.layers.device import gpu_fault
from mosformer.plan.gpus import GpuTerms, visible_cards
from tests.easy_dataset import write_easy_dataset
from tests.jobs import plan_here, run_pending_jobs
from tests.support import CHECKOUT
from tests.workflow.support import configure, mosformer_run
from workflow_scripts.gpu import take_gpu

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """To work in, with an environment that jobs may change."""
    monkeypatch.chdir(tmp_path)
    for variable in ("MOSFORMER_GPUS", "CUDA_VISIBLE_DEVICES", "LOCAL_RANK", "SLURM_GPUS_ON_NODE"):
        monkeypatch.setenv(variable, "")
        monkeypatch.delenv(variable)
    return tmp_path


@pytest.fixture
def two_cards(folder, monkeypatch):
    (program := folder / "bin/nvidia-smi").parent.mkdir()
    program.write_text("#!/bin/sh\necho GPU-first\necho GPU-second\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)


@pytest.fixture
def unusable_card(monkeypatch):
    """Makes kernels fail. torch sees a card that it has no code for, but none behind an old driver."""

    def ones(*_, **__):
        raise RuntimeError(f"{NO_KERNEL}\nCUDA kernel errors might be asynchronously reported")

    def install(is_seen):
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: is_seen)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch, "ones", ones)

    return install


def test_two_local_jobs_run_at_once_on_different_cards(folder, two_cards):
    write_easy_dataset(folder, of_features=True, use_variants="M", training={"epochs": 1})
    run_pending_jobs()
    model = {"backbone": "tests.workflow.meeting_backbone:build"}
    changes = {
        "seeds": [1, 2],
        "variants": {"M": {"model": model}},
        "compute": {"gpus": 1, "threads": 8, "allow_cpu": True},
    }
    models = [run.folder.model for run in plan_here(**changes).runs.values()]
    output = mosformer_run(folder, *models, "--config", *(f"{key}={value}" for key, value in changes.items()))
    assert sorted(path.read_text() for path in folder.glob("*.card")) == ["GPU-first", "GPU-second"]
    assert output.count("so this job runs on the CPU") == 1


def test_a_card_is_shared_only_once_all_are_taken(monkeypatch):
    monkeypatch.setattr("workflow_scripts.gpu.gpu_fault", lambda _: None)
    GpuTerms(cards=["2", "5"]).hand_down()
    taken = []
    for _ in range(4):
        take_gpu()
        taken.append(os.environ["CUDA_VISIBLE_DEVICES"])
    assert taken == ["2", "5", "2", "5"]


def test_no_import_asks_cuda_for_its_cards_before_a_job_has_chosen_one():
    # Without these two functions, any use of CUDA fails.
    program = (
        "import torch; torch._C._cuda_getDeviceCount = torch._C._cuda_init = None\n"
        "import workflow_scripts.gpu; from mosformer.stages import counterfactuals, encode, pilot, predict, reports"
    )
    subprocess.run([sys.executable, "-c", program], cwd=CHECKOUT, check=True)


@pytest.mark.parametrize(
    ("chosen", "cards"), [(None, ["GPU-first", "GPU-second"]), ("3, 1", ["3", "1"]), ("", []), ("0,-1,1", ["0"])]
)
def test_the_users_choice_of_cards_is_kept(two_cards, monkeypatch, chosen, cards):
    if chosen is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert visible_cards() == cards


def test_cards_are_counted_where_nvidia_smi_fails(folder, two_cards, monkeypatch):
    (folder / "bin/nvidia-smi").write_text("#!/bin/sh\necho Driver/library version mismatch\nexit 18\n")
    for name in ("nvidia3", "nvidiactl"):
        (folder / name).touch()
    monkeypatch.setattr("mosformer.plan.gpus._DEVICE_FILES", folder)
    assert visible_cards() == ["0"]


@pytest.mark.parametrize(
    ("terms", "is_seen"), [({"reserved": True}, False), ({"cards": ["0"]}, True), ({"cards": ["0"]}, False)]
)
def test_a_job_stops_at_a_gpu_that_it_cannot_use(unusable_card, terms, is_seen):
    unusable_card(is_seen)
    GpuTerms(asked_for=True, **terms).hand_down()
    with pytest.raises(InputError, match=f"{NO_KERNEL}. The .*TORCH=cu126.*`compute.allow_cpu: true`$"):
        take_gpu()


def test_the_cpu_can_be_allowed(unusable_card, caplog):
    unusable_card(is_seen=False)
    GpuTerms(asked_for=True, reserved=True, allow_cpu=True).hand_down()
    take_gpu()
    assert "so this job runs on the CPU" in caplog.text


@pytest.mark.parametrize("terms", [{"asked_for": True, "allow_cpu": True}, {"asked_for": False}])
def test_a_job_that_may_use_the_cpu_starts_again_without_a_card_that_torch_would_use(unusable_card, monkeypatch, terms):
    unusable_card(is_seen=True)
    environments = []
    monkeypatch.setattr(os, "execve", lambda _program, _arguments, environment: environments.append(environment))
    GpuTerms(cards=["0"], **terms).hand_down()
    take_gpu()
    assert [(each["CUDA_VISIBLE_DEVICES"], each["MOSFORMER_GPUS"]) for each in environments] == [("", "{}")]


def test_a_build_for_the_cpu_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    assert gpu_fault().endswith("is a build for the CPU alone")


@pytest.mark.parametrize(("allow_cpu", "passes"), [(False, False), (True, True)])
@pytest.mark.parametrize("is_seen", [True, False])
def test_check_runs_a_kernel(folder, unusable_card, cli, allow_cpu, passes, is_seen):
    configure(folder, compute={"gpus": 1, "allow_cpu": allow_cpu})
    unusable_card(is_seen)
    status, *said = cli("check")
    assert (status == 0) == passes
    assert NO_KERNEL in "".join(said)
    assert "devices: CPU" in "".join(said)


def test_allowing_the_cpu_names_no_other_run(folder):
    configure(folder)
    assert plan_here(compute={"allow_cpu": True}).runs.keys() == plan_here().runs.keys()


def test_another_build_of_torch_is_installed_before_all_else():
    recipe = subprocess.run(
        ["make", "--dry-run", "--always-make", "install", "TORCH=cu126"], cwd=CHECKOUT, capture_output=True, text=True
    ).stdout
    assert recipe.index("/whl/cu126' torch torchvision") < recipe.index("--editable")
