import logging
from pathlib import Path

from mosformer.datasets.features.reading import read_features
from mosformer.datasets.sources import origin_to_record
from mosformer.datasets.video.extraction import extract_frames
from mosformer.datasets.video.parts import describe_order
from mosformer.formats.origins import source_record, write_origin
from mosformer.formats.stores import write_store
from mosformer.plan.jobs import ExtractJob
from workflow_scripts.job import run

log = logging.getLogger("mosformer")


def extract(job: ExtractJob, store: Path) -> None:
    file = job.location.open().find_input(job.video, job.dataset)
    if len(file.parts) > 1 or file.copies:
        log.warning("%s", describe_order(file))  # so that it reaches the terminal
    origin = origin_to_record(file, job.dataset)  # first, so that a change in between is noticed later
    if feature_format := job.dataset.feature_format:
        features, layout = read_features(file, feature_format, job.dataset)
        write_store(store, features, job.frames)
        origin |= {"file": layout.file, "columns": layout.columns}
    else:
        extract_frames(file, store, job.frames, job.threads)
        origin["colours"] = job.frames.colour_settings
    write_origin(source_record(store), origin)


if __name__ == "__main__":
    run(extract)
