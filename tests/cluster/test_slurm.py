"""Run by `make test-cluster`, beside a SLURM of its own."""

import os
import re
import subprocess
import sys
import time

import pytest

from mosformer.config.settings import load_settings
from mosformer.plan.plan import Plan
from mosformer.runs.folder import RunFolder
from mosformer.runs.project_lock import note_use_of_a_cluster
from mosformer.stages.tuning import GridsStage
from tests import easy_dataset as easy
from tests.jobs import make, plan_here, run_pending_jobs
from tests.support import CHECKOUT, OFF
from tests.test_tuning import TUNED
from tests.workflow.support import configure, mosformer_run_command, snakemake_command
from tests.workflow.test_trying_again import START

QUICK_POLLS = "--slurm-init-seconds-before-status-checks 1 --seconds-between-status-checks 1"
ON_THE_CLUSTER = ["--profile", CHECKOUT / "profiles/slurm", *QUICK_POLLS.split(), "--latency-wait", "5"]
CANCELLATIONS = 2
PREEMPT = ["sbatch", "--partition=urgent", "--gpus=2", "--mem=10", "--output=/dev/null", "--wrap=true"]


@pytest.fixture(autouse=True)
def on_the_test_cluster(tmp_path, monkeypatch):
    assert os.getenv("CLUSTER_STATE"), "these tests submit and cancel jobs, so they run only under `make test-cluster`"
    monkeypatch.chdir(tmp_path)


def running_trainings():
    jobs = subprocess.run(["squeue", "-h", "-t", "RUNNING", "-o", "%i %k"], check=True, capture_output=True, text=True)
    return [line.split()[0] for line in jobs.stdout.splitlines() if "rule_train" in line]


def test_a_cancelled_and_preempted_two_rank_training_still_ends_in_the_table(tmp_path, cli):
    compute = {"gpus": 2, "allow_cpu": True, "threads": 2, "save_every_seconds": 1}
    settings = configure(tmp_path, variants={"M*": OFF}, training={"epochs": 60, "batch_size": 4}, compute=compute)
    (model,) = Plan(load_settings(settings)).runs.values()
    run = RunFolder(tmp_path / model.folder.path)

    # One retry for two cancellations: it is enough only if progress gives the try back.
    options = [*ON_THE_CLUSTER, "--retries", "1"]
    cancelled, deadline = [], time.monotonic() + 1800
    with (tmp_path / "output").open("w") as output:
        workflow = subprocess.Popen(mosformer_run_command("results/table1.tex", *options), stdout=output, stderr=output)
    reached, statuses = [], []
    while workflow.poll() is None and time.monotonic() < deadline:
        jobs, newest = set(running_trainings()) - set(cancelled), run.resume_states()[-1:]
        if not jobs:
            reached = newest
        elif newest > reached and len(cancelled) < CANCELLATIONS:
            statuses.append(cli("status")[1])
            cancelled.append(jobs.pop())
            subprocess.run(["scancel", cancelled[0]] if len(cancelled) == 1 else PREEMPT, check=True)
        time.sleep(0.2)
    workflow.kill()

    printed = (tmp_path / "output").read_text()
    assert workflow.wait() == 0, printed
    assert printed.count("SLURM status is: 'CANCELLED'") == printed.count("Trying again: train") == CANCELLATIONS
    assert "RuntimeWarning" not in printed
    assert re.search("error: train .* DUE TO PREEMPTION", printed)
    assert re.search(r"^MoSFormer .*\n\nTables: +results/table1.tex\n\Z", printed, re.MULTILINE)
    assert [bool(re.search(r"running +\d+/60", status)) for status in statuses] == [True] * CANCELLATIONS
    assert "MoSFormer" in (tmp_path / "results/table1.tex").read_text()
    record = run.read_record()
    assert [job["ranks"] for job in record["jobs"]] == [2] * (CANCELLATIONS + 1)
    assert len(record["progress"]["losses"]) == 60
    (log,) = tmp_path.glob("results/demo/logs/train/**/*.log")
    assert "going on from step" in log.read_text()


def test_all_three_stages_of_a_method_are_retrained_in_jobs_of_their_own(tmp_path, monkeypatch):
    brief = {
        "model": {"trunk": "test_resnet", "size": 16},
        "training": {"epochs": 1, "tcn": {"epochs": 1, "trunk": {"initial_weights": None, "epochs": 2}}},
    }
    compute = {"gpus": 2, "allow_cpu": True, "encoding_jobs": 1}
    settings = {"use_variants": "Trans-SVNet", "variants": {"Trans-SVNet": brief}, "compute": compute}
    easy.write_easy_dataset(tmp_path, of_features=False, **settings)
    run_pending_jobs()
    easy.write_labels(tmp_path, "a", easy.course("a")[::-1])
    stages = [run.folder for run in plan_here(stale="retrain").runs.values()]

    options = [*ON_THE_CLUSTER, "--retries", "0", "--config", "stale=retrain"]
    monkeypatch.setenv("SLURM_JOB_ID", "1")  # as when Snakemake itself was submitted
    workflow = subprocess.run(snakemake_command(stages[-1].model, *options), capture_output=True, text=True)
    assert workflow.returncode == 0, workflow.stderr
    assert [run.edition for run in stages] == [2, 2, 2]
    assert [[job["ranks"] for job in run.read_record()["jobs"]] for run in stages] == [[2], [1], [1]]
    assert not plan_here().stale_runs


def test_the_jobs_after_a_grid_is_scored_take_its_best_point(tmp_path):
    easy.write_easy_dataset(tmp_path, of_features=True, **TUNED)
    stage = GridsStage(plan := plan_here())
    make(plan, stage.inputs(stage.pending["tables"]))

    command = snakemake_command("results/table1.tex", *ON_THE_CLUSTER, "--retries", "0")
    workflow = subprocess.run(command, capture_output=True, text=True)
    assert workflow.returncode == 0, workflow.stderr
    assert "(training.learning_rate: 0.02)" in (tmp_path / "results/table1.csv").read_text()
    assert len(list(tmp_path.glob("results/features/runs/*/*/1/predictions.parquet"))) == 2 + 1


def test_gpu_jobs_are_submitted_side_by_side_and_stop_at_once_without_a_usable_gpu(tmp_path):
    settings = {"use_variants": "M", "training": {"epochs": 1}, "compute": {"gpus": 1}}
    easy.write_easy_dataset(tmp_path, of_features=True, **settings)
    run_pending_jobs()
    runs = [run.folder for run in plan_here(seeds=[1, 2]).runs.values()]

    options = [*ON_THE_CLUSTER, "--retries", "0", "--config", "seeds=[1, 2]"]
    command = snakemake_command(*(run.model for run in runs), *options)
    workflow = subprocess.run(command, capture_output=True, text=True)
    events = re.findall("has been submitted|Error in rule train", workflow.stderr)
    assert events[:3] == ["has been submitted", "has been submitted", "Error in rule train"], workflow.stderr
    logs = [log.read_text() for log in tmp_path.glob("results/features/logs/train/**/*.log")]
    assert [bool(re.search("ERROR torch .*TORCH=cu126.*compute.allow_cpu", log)) for log in logs] == [True, True]
    assert not [run for run in runs if run.record.exists()]


def test_a_killed_run_stays_locked_only_while_slurm_has_its_jobs(tmp_path):
    (lock := tmp_path / ".snakemake/locks/0.output.lock").parent.mkdir(parents=True)
    lock.touch()
    note_use_of_a_cluster()
    start = [sys.executable, "-c", START]
    submit = ["sbatch", "--parsable", "--hold", "--mem=10", "--wrap=true"]
    ours = subprocess.check_output([*submit, "--comment=rule_train"], text=True).strip()
    subprocess.run([*submit, "--comment=rule_train", "--chdir=/"], check=True)
    subprocess.run(submit, check=True)  # such as the one that runs Snakemake
    assert f"still has its jobs {ours}." in subprocess.run(start, capture_output=True, text=True).stderr
    assert lock.exists()
    subprocess.run(["scancel", ours], check=True)
    subprocess.run(start, check=True)
    assert not lock.exists()
