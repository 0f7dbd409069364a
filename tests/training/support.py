import os
import subprocess
import sys

from mosformer.config.settings import Compute
from mosformer.formats.tables import write_label_table, write_timelines
from mosformer.inference.videos import LabelledVideos
from mosformer.methods.stages import StartingWeights, Training
from mosformer.runs.folder import RunFolder
from mosformer.stages.train import TrainJob
from mosformer.stages.train import train as run_training_job
from mosformer.training.trainer import Trainer
from tests.support import CHECKOUT, describe_model, new_task, noisy_videos, short_training

NO_VALIDATION = LabelledVideos([], [])
NO_DROPOUT = {"dropout": 0, "backbone": {"drop_path": 0}}


def train(model, data, settings, validation=NO_VALIDATION, seed=0, micro_batch=64):
    """All the steps and epochs of a training, without any files."""
    trainer = Trainer(new_task(model, data, settings, seed), micro_batch)
    for batch in trainer.task.batches():
        trainer.step(batch)
        if trainer.progress.steps % trainer.task.steps_per_epoch == 0:
            trainer.finish_epoch(validation)
    return trainer


def training_job(folder, model=None, **training):
    """What the workflow hands a training job. Each epoch's last batch has a single clip."""
    splits = {"train": noisy_videos(folder, [20, 13]), "val": noisy_videos(folder, [9, 14, 6], "val")}
    for split, data in splits.items():
        labels = {video.name: phases.numpy() for video, phases in zip(data.videos, data.labels, strict=True)}
        write_label_table(folder / f"{split}.parquet", labels, ["P1", "P2", "P3"])
    write_timelines(folder / "timelines.parquet", [video.timeline for data in splits.values() for video in data.videos])
    return TrainJob(
        training=Training(model=describe_model(**model or {}), settings=short_training(**training), seed=0),
        weights=StartingWeights(),
        labels=folder,
        validation_split="val",
        stores=folder,
        own_stores=folder,
        compute=Compute(gpus=0),
    )


def run_job(job, folder, save_every=0):
    compute = Compute(gpus=0, micro_batch=3, save_every_seconds=save_every)
    run_training_job(job.model_copy(update={"compute": compute}), RunFolder(folder).model)
    return RunFolder(folder)


def run_on_two_ranks(job, folder):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
    arguments = [job.to_json(), RunFolder(folder).model, "--job-log", folder.with_suffix(".log")]
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT)}
    subprocess.run(
        [*launcher, "-m", "workflow_scripts.job", "--gpu", "train:train", *arguments], env=environment, check=True
    )
    return RunFolder(folder)
