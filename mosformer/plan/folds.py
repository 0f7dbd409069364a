"""Where a fold's phases and further tracks go, whether they are current, and the hashes that they will then have."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from mosformer.config.dataset import Dataset, Track
from mosformer.config.section import fingerprint
from mosformer.config.splits import SPLITS, Split, Splits, Subset
from mosformer.datasets.alignment import ReadLabels, alignment_origin, gather_labels, label_files_origin, split_hashes
from mosformer.datasets.splits import label_names, read_splits, require_no_copies
from mosformer.datasets.tracks import WantedTracks, track_hashes
from mosformer.errors import InputError
from mosformer.formats.origins import REPLACED, Origin, differences
from mosformer.formats.stores import open_frames
from mosformer.formats.tables import as_read_path, hashes_path, read_hashes, split_path, timelines_path
from mosformer.plan.data import PlannedData


@dataclass(frozen=True, eq=False)
class PlannedFold:
    """One division of a dataset into training, validation and test videos."""

    data: PlannedData
    number: int
    trains_on_all: bool = False  # of its videos, as a final model does
    card_splits: Splits | None = None  # in place of the dataset's, to test a final model's recipe on more videos
    subset: Subset | None = None

    @cached_property
    def dataset(self) -> Dataset:
        own = {"splits": self.card_splits} if self.card_splits else {"trains_on_all": self.trains_on_all}
        return self.data.dataset.of_fold(self.described_by).model_copy(update=own | {"subset": self.subset})

    @property
    def described_by(self) -> int:
        """Name the dataset's fold that describes it. A card's are numbered beyond those that the dataset has."""
        return self.data.dataset.chosen_folds[0] if self.card_splits else self.number

    @property
    def is_for_tables(self) -> bool:
        """Tell whether it is one of the dataset's own folds, whole."""
        return not (self.trains_on_all or self.card_splits or self.subset)

    @property
    def is_for_tuning(self) -> bool:
        return bool(self.subset and self.subset.for_tuning)

    @property
    def holds_out(self) -> bool:
        """Tell whether a grid's points are scored on some of its training videos, and not on validation videos."""
        return bool(self.subset and self.subset.held_out)

    @property
    def only_watches(self) -> bool:
        """Tell whether its validation videos must steer nothing, since the point that wins will have none."""
        return self.holds_out and self.count("val") == 0

    @property
    def tuned_split(self) -> Split:
        """Name the split on which a grid's points are scored. `Subset.of` says why that may be called test."""
        return "test" if self.holds_out and not self.only_watches else "val"

    @property
    def videos(self) -> list[str]:
        """List the videos whose stores its jobs wait for."""
        is_blind = self.is_for_tuning and not (self.trains_on_all or self.card_splits)
        return self.data.tuning_videos if is_blind else self.data.videos

    def narrowed(self, **changes: object) -> Self:
        """Return this fold with these fields of its `Subset` changed."""
        return replace(self, subset=(self.subset or Subset()).model_copy(update=changes))

    def count(self, split: Split) -> int | None:
        """Return the number of videos in a split, unless their list is still in its makers' files.

        Videos that are held out for tuning count nowhere.
        """
        dataset = self.dataset
        if self.trains_on_all:
            whole = len(dataset.videos) if split == "train" else 0
        elif dataset.splits:
            whole = len(dataset.splits.of(split)) + (len(dataset.reviewed) if split == "train" else 0)
        elif split == "train" and self.subset and self.subset.training_videos:
            whole = self.subset.training_videos
        else:
            return None
        return self.subset.count_trained(whole) if split == "train" and self.subset else whole

    @cached_property
    def id(self) -> str:
        return f"{self.data.name}-{fingerprint(self.data.id, self.dataset)}"

    @property
    def folder(self) -> Path:
        return self.data.root / "labels" / self.id

    def tables(self, *splits: Split) -> list[Path]:
        """List the files with its timelines and hashes, and with the labels of these splits."""
        labels = [split_path(self.folder, split) for split in splits]
        return [timelines_path(self.folder), hashes_path(self.folder), *labels]

    @property
    def label_archives(self) -> list[str]:
        return self.data.archives(label_names(self.dataset, self.data.source), "labels")

    def require_no_copies(self) -> None:
        """Refuse copies among the files at hand, before any work is spent. The job that aligns labels looks again."""
        if self.card_splits:  # Its videos are those of the dataset's own folds.
            return
        try:
            splits = self.labels.splits if self.is_read and self.labels else read_splits(self.dataset, self.data.source)
            origins = self.data.origins(splits.videos)
        except (InputError, OSError):  # which is for the job that reads the file to report
            return
        require_no_copies(splits, origins, self.data.name)

    @cached_property
    def is_read(self) -> bool:
        """Files that have changed are read here and now, since the change may be none that matters."""
        if self._stored_labels is None:
            return False
        table, origin = as_read_path(self.folder), label_files_origin(self.dataset, self.data.source)
        if self.data.ledger.is_current(table, origin):
            return True
        if self._labels_in_files is None or not self._labels_in_files.equals(self._stored_labels):
            return False
        self.data.ledger.note(table, origin)
        return True

    @property
    def labels(self) -> ReadLabels | None:
        """Return the labels as they will be once they are read, or None if they cannot be read yet."""
        return self._stored_labels if self.is_read else self._labels_in_files

    @property
    def is_aligned(self) -> bool:
        tables = [timelines_path(self.folder), *(split_path(self.folder, split) for split in SPLITS)]
        stored = read_hashes(self.folder)
        return bool(stored) and all(path.exists() for path in tables) and self.is_read and self.hashes == stored

    @property
    def all_hashes(self) -> dict[str, str]:
        """Return the hashes with REPLACED for each unknown one, for outputs that are cheap enough to make again."""
        return {f"{split} {kind}": REPLACED for split in SPLITS for kind in ("labels", "frames")} | self.hashes

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Return the hashes of each split's labels and frames. One that will change, but is not known, is REPLACED."""
        hashes, digests, labels = read_hashes(self.folder), self.data.digests, self.labels
        if labels is None:
            return dict.fromkeys(hashes, REPLACED)
        expected = alignment_origin(labels, digests)
        changed = [name for name, digest in expected.items() if digest == REPLACED]
        if hashes:
            changed += differences(self.data.ledger.recorded(hashes_path(self.folder), self._presumed_origin), expected)
        hashes |= {name.partition("/")[0]: REPLACED for name in changed}
        for split in SPLITS:
            if set(videos := labels.splits.of(split)).isdisjoint(self.data.pending):
                hashes |= split_hashes(split, labels, {video: open_frames(self.data.store(video)) for video in videos})
        return hashes

    def _presumed_origin(self) -> Origin:
        return alignment_origin(self._stored_labels, self.data.digests) if self._stored_labels else {}

    @cached_property
    def _stored_labels(self) -> ReadLabels | None:
        table = as_read_path(self.folder)
        return ReadLabels.read(table) if table.exists() else None

    @cached_property
    def _labels_in_files(self) -> ReadLabels | None:
        """Read the files, or return None if they cannot be read yet. A fault in them is for their job to report."""
        try:
            return gather_labels(self.dataset, self.data.source)
        except (InputError, OSError):
            return None


@dataclass(frozen=True, eq=False)
class PlannedTracks:
    """The table of the further labels, such as steps, that some trainings on a fold read."""

    fold: PlannedFold
    wanted: WantedTracks

    @classmethod
    def of(cls, fold: PlannedFold, tracks: dict[str, Track], validation_split: Split) -> Self:
        dataset = fold.data.dataset.of_fold(fold.described_by)
        return cls(
            fold, WantedTracks(name=fold.data.name, dataset=dataset, tracks=tracks, validation_split=validation_split)
        )

    @cached_property
    def id(self) -> str:
        return f"{self.fold.data.name}-{fingerprint(self.fold.id, *self.wanted.key)}"

    @property
    def table(self) -> Path:
        return self.fold.data.root / "steps" / f"{self.id}.parquet"

    @property
    def archives(self) -> list[str]:
        wanted, labels = self.wanted, self.fold.labels
        videos = wanted.videos(labels.splits) if labels else wanted.dataset.videos
        return self.fold.data.archives(wanted.file_names(videos), "labels")

    @cached_property
    def is_read(self) -> bool:
        """Files that have changed are read here and now, since the change may be to their phases alone."""
        if self._stored is None or self.fold.labels is None:
            return False
        origin = self.wanted.origin(self.fold.labels.splits, self.fold.data.source)
        if self.fold.data.ledger.is_current(self.table, origin):
            return True
        if self._in_files is None or track_hashes(self._in_files) != track_hashes(self._stored):
            return False
        self.fold.data.ledger.note(self.table, origin)
        return True

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Return the hashes of the tracks. One that will change, but is not known yet, is REPLACED."""
        if tracks := self._stored if self.is_read else self._in_files:
            return track_hashes(tracks)
        return dict.fromkeys(track_hashes(self._stored), REPLACED) if self._stored else {}

    @cached_property
    def _stored(self) -> ReadLabels | None:
        return ReadLabels.read(self.table) if self.table.exists() else None

    @cached_property
    def _in_files(self) -> ReadLabels | None:
        """Read the files, or return None if they cannot be read yet. A fault in them is for their job to report."""
        try:
            return self.fold.labels and self.wanted.gather(self.fold.labels, self.fold.data.source)
        except (InputError, OSError):
            return None
