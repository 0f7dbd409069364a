"""The stage that stores the features of some videos: a pretrained encoder's, or those of a method's earlier stage."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tqdm import tqdm

from mosformer.config.section import Section
from mosformer.formats.files import Format, hash_once
from mosformer.formats.model_file import model_checksum
from mosformer.formats.origins import read_origin, write_origin
from mosformer.formats.stores import Features, Store, open_frames, store_path, write_store
from mosformer.methods.stages import Description
from mosformer.plan.features import PlannedFeatures, features_origin
from mosformer.stages import Files, WorkflowStage

if TYPE_CHECKING:
    from mosformer.layers.encoder import Encoder

PART_RECORD = Format("record of encoded videos", 1)


class EncodeJob(Section):
    frozen: Description | None  # a model that has the frozen encoder; none if `weights` is an earlier stage
    weights: Path
    sources: Path
    videos: list[str]
    accept_stale: bool = False


def encode(job: EncodeJob, record: Path) -> None:
    """The stores are not declared to Snakemake, so those that are done outlive a job that fails."""
    from mosformer.layers.device import choose_device
    from mosformer.layers.inputs import PixelInput
    from mosformer.layers.normalisation import normalisation_record, with_normalisation
    from mosformer.methods.models import frozen_encoder, load_run

    settings = None
    if job.frozen:
        assert job.frozen.settings.encoder
        settings = with_normalisation(job.frozen.settings.encoder, job.weights, record.parent)
        encoder = frozen_encoder(settings, PixelInput.of(job.frozen))
        encoder.load_initial_weights(job.weights)
        digest = hash_once(job.weights)
    else:
        encoder, digest = load_run(job.weights, job.accept_stale), model_checksum(job.weights)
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
    from mosformer.layers.device import upload
    from mosformer.layers.encoder import ENCODED_AT_ONCE, once_for_repeats

    plain, *_ = store.copies()
    for start in tqdm(range(0, len(store), ENCODED_AT_ONCE), store.path.stem, leave=False, disable=None):
        seconds = upload(plain[start : start + ENCODED_AT_ONCE].copy(), encoder.device)
        yield from once_for_repeats(encoder.encode_with_copies, seconds).cpu().numpy()


class PartOf(NamedTuple):
    features: PlannedFeatures
    videos: list[str]


class EncodeStage(WorkflowStage[PartOf]):
    work, outputs = encode, ["{results}/features/{id}.json"]

    def planned(self) -> dict[str, PartOf]:
        return {
            f"{id}/{record.stem}": PartOf(features, videos)
            for id, features in self.plan.features.items()
            for record, videos in features.parts.items()
        }

    def is_done(self, part: PartOf, output: Path) -> bool:
        return set(part.videos).isdisjoint(part.features.pending)

    def inputs(self, part: PartOf) -> Files:
        """Frames whose features are done may stay deleted."""
        videos = [] if self.plan.decided else [video for video in part.videos if video in part.features.pending]
        return [*self.plan.files_of(part.features.source, videos), part.features.weights]

    def job(self, part: PartOf) -> EncodeJob:
        features = part.features
        return EncodeJob(
            frozen=features.frozen,
            weights=features.weights,
            sources=features.source.folder,
            videos=part.videos,
            accept_stale=self.plan.settings.stale == "accept",
        )
