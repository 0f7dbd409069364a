from pathlib import Path

from mosformer.evaluation.folders import read_prediction_folder
from mosformer.formats.label_tables import read_hashes, read_label_table, split_path
from mosformer.formats.origins import write_origin
from mosformer.formats.predictions import write_bare_predictions
from mosformer.plan.jobs import OtherPredictionsJob
from mosformer.runs.origins import other_predictions_origin
from workflow_scripts.job import run


def read(job: OtherPredictionsJob, table: Path) -> None:
    origin = other_predictions_origin(job.folder, job.layout, read_hashes(job.labels))
    truth = read_label_table(split_path(job.labels, "test"))
    predictions = read_prediction_folder(job.folder, truth, job.dataset, job.layout)
    write_bare_predictions(table, predictions, job.dataset.phases)
    write_origin(table, origin)


if __name__ == "__main__":
    run(read)
