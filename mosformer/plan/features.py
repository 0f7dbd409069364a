"""The features that runs read: a frozen encoder's, or those of an earlier stage."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from mosformer.config.description import ModelDescription
from mosformer.config.section import fingerprint
from mosformer.formats.files import hash_once
from mosformer.formats.origins import REPLACED, Origin
from mosformer.formats.stores import store_path
from mosformer.migrations import in_folder_name
from mosformer.plan.data import PlannedData, open_planned_store
from mosformer.plan.runs import PlannedRun
from mosformer.runs.folder import ENCODER_WEIGHTS
from mosformer.versions import FEATURES_VERSION


@dataclass(eq=False)
class PlannedFeatures:
    """They are made in a few parts, since a job for each video would spend its time starting."""

    id: str
    data: PlannedData
    source: "PlannedData | PlannedFeatures"  # the stores that they are made from
    weights: Path  # a frozen encoder's, or the earlier stage's model file
    frozen: ModelDescription | None  # a model that has the frozen encoder
    part_count: int
    made_by: PlannedRun | None  # the earlier stage
    readers: list[PlannedRun] = field(default_factory=list)

    @classmethod
    def of_frozen_encoder(cls, reader: PlannedRun, data: PlannedData, part_count: int) -> Self:
        """They are shared by all methods, seeds and folds that have the same encoder."""
        model, version = reader.training.model, in_folder_name("features", FEATURES_VERSION)
        key = fingerprint(data.id, model.settings.encoder, model.settings.input_size, version)
        assert reader.encoder_weights
        return cls(f"{data.name}-{key}", data, data, reader.encoder_weights, model, part_count, None)

    @classmethod
    def of_stage(cls, run: PlannedRun, source: "PlannedData | PlannedFeatures", part_count: int) -> Self:
        """They are keyed by its run. It has seen labels, so sharing them between folds would leak test labels."""
        data = run.fold.data
        key = fingerprint(run.id, run.folder.edition)
        return cls(f"{data.name}-{key}", data, source, run.folder.model, None, part_count, run)

    @property
    def folder(self) -> Path:
        return self.data.root / "features" / self.id

    @property
    def videos(self) -> list[str]:
        return self.made_by.fold.videos if self.made_by else self.data.videos

    @property
    def parts(self) -> dict[Path, list[str]]:
        """Return the videos of each job, by the file which marks that job as done."""
        parts = {}
        for prefix, videos in self.data.in_groups(self.videos).items():
            count = min(self.part_count, len(videos))
            for index in range(count):
                parts[self.folder / f"{prefix}part-{index + 1}-of-{count}.json"] = videos[index::count]
        return parts

    @cached_property
    def digests(self) -> dict[str, str]:
        """Each store's hash, or REPLACED if what it was made from has changed. One that is not there has none."""
        digests = {}
        for video in self.videos:
            if (store := open_planned_store(store_path(self.folder, video))) is not None:
                expected = features_origin(self.source.digests.get(video), self._weights_digest)
                is_current = self.data.ledger.is_current(store.path, expected, partial(self._presumed_origin, video))
                digests[video] = store.sha256 if is_current else REPLACED
        return digests

    @cached_property
    def pending(self) -> list[str]:
        return [video for video in self.videos if self.digests.get(video, REPLACED) == REPLACED]

    @cached_property
    def _weights_digest(self) -> str | None:
        if self.made_by:
            return self.made_by.checksum
        return hash_once(self.weights) if self.weights.is_file() else None

    def _presumed_origin(self, video: str) -> Origin:
        source = open_planned_store(store_path(self.source.folder, video))
        return features_origin(None if source is None else source.sha256, self._presumed_weights)

    @cached_property
    def _presumed_weights(self) -> str | None:
        """Those of the first run that read the features: a later one may have been given them after a change."""
        records = [run.read_record() for reader in self.readers for run in reader.editions()]
        records.sort(key=lambda record: record["jobs"][0]["started"])
        return records[0]["data"].get(ENCODER_WEIGHTS, self._weights_digest) if records else self._weights_digest


def features_origin(source: str | None, weights: str | None) -> Origin:
    """Describe what features are made from: the digests of a video's store and of the weights, where known."""
    return {name: digest for name, digest in {"source": source, "weights": weights}.items() if digest}
