"""Makes an official checkpoint a run's model."""

from pathlib import Path

from mosformer.layers.device import device_name
from mosformer.methods.models import import_for_dataset, save
from mosformer.methods.stages import basis_of
from mosformer.plan.jobs import TrainJob
from mosformer.runs.folder import RunFolder
from mosformer.runs.record import close_record, hand_over, locked, open_record
from workflow_scripts.job import run


def import_as_run(job: TrainJob, model_file: Path) -> None:
    folder, files = RunFolder(model_file.parent), job.weights.checkpoint
    model = import_for_dataset(files, job.training.model)
    with locked(folder):
        basis = basis_of(job.training.model, job.weights.hashes())
        record = open_record(folder, None, basis, job.accept_stale, device_name(model.device))
        names = ", ".join(file.name for file in files)
        save(model, folder.kept_model, **close_record(folder, {**record, "checkpoint": names}))
        hand_over(folder)


if __name__ == "__main__":
    run(import_as_run)
