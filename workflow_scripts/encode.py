"""Stores the features of some videos: a frozen encoder's, or an earlier stage's."""

from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from mosformer.formats.files import Format, hash_once
from mosformer.formats.model_header import model_checksum
from mosformer.formats.origins import read_origin, write_origin
from mosformer.formats.stores import Features, Store, open_frames, store_path, write_store
from mosformer.layers.device import choose_device, upload
from mosformer.layers.encoder import ENCODED_AT_ONCE, Encoder, once_for_repeats
from mosformer.layers.inputs import PixelInput
from mosformer.layers.normalisation import normalisation_record, with_normalisation
from mosformer.methods.models import frozen_encoder, load_run
from mosformer.plan.jobs import EncodeJob
from mosformer.runs.origins import features_origin
from workflow_scripts.gpu import take_gpu
from workflow_scripts.job import run

PART_RECORD = Format("record of encoded videos", 1)


def encode(job: EncodeJob, record: Path) -> None:
    """The stores are not declared to Snakemake, so those that are done outlive a job that fails."""
    settings = None
    if job.frozen:
        assert job.frozen.settings.encoder
        settings = with_normalisation(job.frozen.settings.encoder, job.weights, record.parent)
        encoder = frozen_encoder(settings, PixelInput.of(job.frozen))
        encoder.load_initial_weights(job.weights)
        digest = hash_once(job.weights)
    else:
        encoder, digest = load_run(job.weights), model_checksum(job.weights)
    encoder.to(choose_device())
    for video in job.videos:
        source, target = store_path(job.sources, video), store_path(record.parent, video)
        origin = features_origin(open_frames(source).sha256 if source.exists() else None, digest)
        recorded = read_origin(target) if target.exists() else None
        if recorded is None or not origin.items() <= recorded.items():
            store = open_frames(source)
            write_store(target, _encoded(encoder, store), store.settings)
            write_origin(target, origin | normalisation_record(settings))
    PART_RECORD.write_json(record, videos=job.videos)


def _encoded(encoder: Encoder, store: Store) -> Iterator[Features]:
    plain, *_ = store.copies()
    for start in tqdm(range(0, len(store), ENCODED_AT_ONCE), store.path.stem, leave=False, disable=None):
        seconds = upload(plain[start : start + ENCODED_AT_ONCE].copy(), encoder.device)
        yield from once_for_repeats(encoder.encode_with_copies, seconds).cpu().numpy()


if __name__ == "__main__":
    run(encode, first=take_gpu)
