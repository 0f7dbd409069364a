import logging
from pathlib import Path

from mosformer.datasets.features.reading import read_features
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.sources import origin_to_record
from mosformer.datasets.video.extraction import extract_frames
from mosformer.datasets.video.parts import describe_order
from mosformer.formats.origins import source_record, write_origin
from mosformer.formats.stores import store_path, write_store
from mosformer.plan.jobs import ExtractJob
from workflow_scripts.job import run

log = logging.getLogger("mosformer")


def extract(job: ExtractJob, output: Path) -> None:
    """Write the videos' stores into the folder of `output`, which is the one store or the mark that all are done."""
    source = job.location.open()
    for video in job.videos:
        _write(source.find_input(video, job.dataset), store_path(output.parent, video), job)


def _write(file: SourceFile, store: Path, job: ExtractJob) -> None:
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
