"""The runs that the settings ask for, the folder that each is in, and why one is stale."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mosformer.config.method import StageSettings
from mosformer.config.section import fingerprint
from mosformer.config.splits import Split
from mosformer.formats.model_file import model_checksum
from mosformer.formats.origins import REPLACED
from mosformer.methods.catalogue import find_method
from mosformer.methods.stages import StartingWeights, Training, basis_of
from mosformer.plan.folds import PlannedFold, PlannedTracks
from mosformer.runs.folder import EARLIER_STAGE, ENCODER_WEIGHTS, Basis, RunFolder, cross_fitted_copy


class RunIds:
    """Finds a run by the key of its settings, so that a variant keeps its training under any name."""

    def __init__(self, runs: Path, decided: Mapping[str, str] | None = None) -> None:
        self.renamed = dict(decided or {})  # the ids of the runs that are not in the folder of their own name
        self._runs, self._is_decided = runs, decided is not None
        self._first: dict[tuple[str, str], str] = {}
        for folder in [] if self._is_decided else sorted(runs.glob("*/*-*")):
            if _editions_in(folder):
                self._first.setdefault((folder.parent.name, folder.name.rpartition("-")[2]), folder.name)

    def find(self, dataset: str, name: str, key: str) -> str:
        own = f"{dataset}/{path_safe(name)}-{key}"
        if not self._is_decided:
            first = f"{dataset}/{self._first.setdefault((dataset, key), own.partition('/')[2])}"
            if first != own and not _editions_in(self._runs / own):
                self.renamed[own] = first
        return self.renamed.get(own, own)


def _editions_in(folder: Path) -> list[RunFolder]:
    """List a run's editions that hold any work, oldest first."""
    editions = [RunFolder(path) for path in folder.glob("*") if path.name.isdecimal()]
    return sorted(filter(RunFolder.holds_work, editions), key=lambda run: run.edition)


@dataclass(frozen=True, eq=False)
class PlannedRun:
    """One stage's training. Its folder holds numbered editions: more than one once it was retrained."""

    name: str  # its variant's. An earlier stage has its method's, so that variants share it
    fold: PlannedFold
    training: Training
    earlier: "PlannedRun | None"
    teachers: Sequence["PlannedRun"]  # whose outputs it learns from, on unseen videos: `earlier`, or copies of that
    checkpoint: str | list[str] | None  # what it is imported from, instead of being trained
    checkpoint_files: list[Path]
    initial_weights: Path | None
    encoder_weights: Path | None
    tracks: PlannedTracks | None  # if it learns any beside the phases
    ids: RunIds
    retrain_if_stale: bool
    decided_editions: Mapping[str, int] | None  # in a cluster's job, which judges nothing itself

    @cached_property
    def id(self) -> str:
        # The fold's key stands for the features' format, and the earlier run's for its description.
        named = {"frames": self.fold.data.stated_frames, "features": None, "earlier": None}
        model = self.training.model.model_copy(update=named)
        recipe = [self.checkpoint, model] if self.checkpoint else [self.training.model_copy(update={"model": model})]
        key = fingerprint(
            self.fold.id, *recipe, *(part.id for part in (self.earlier, self.tracks, *self.cross_fitted) if part)
        )
        return self.ids.find(self.fold.data.name, self.name, key)

    @property
    def stages(self) -> list["PlannedRun"]:
        return [*self.earlier.stages, self] if self.earlier else [self]

    @property
    def copied_stages(self) -> list["PlannedRun"]:
        return [stage for copy in self.cross_fitted for stage in copy.stages]

    @property
    def is_on_top(self) -> bool:
        """Whether it reads the outputs of `earlier`, which is another variant or a tuned encoder."""
        return self.earlier is not None and find_method(self.training.model.method).learns_from_held_out

    @property
    def cross_fitted(self) -> list["PlannedRun"]:
        """These are the copies of `earlier` that each leave out a part of the training videos."""
        return [teacher for teacher in self.teachers if teacher is not self.earlier]

    @property
    def inference_batch_size(self) -> int:
        return (
            self.earlier.inference_batch_size if self.earlier and self.is_on_top else self.training.settings.batch_size
        )

    @property
    def validation_split(self) -> Split:
        return validation_split(self.training.settings)

    @property
    def weights(self) -> StartingWeights:
        earlier = self.earlier.folder.model if self.earlier else None
        return StartingWeights(
            initial=self.initial_weights,
            checkpoint=self.checkpoint_files,
            encoder=self.encoder_weights,
            earlier=earlier,
            cross_fitted=[copy.folder.model for copy in self.cross_fitted],
        )

    @property
    def outside_weights(self) -> list[Path]:
        """List the files that it takes from the hub or from the user."""
        return [path for path in (*self.checkpoint_files, self.initial_weights, self.encoder_weights) if path]

    def edition(self, number: int) -> RunFolder:
        return RunFolder(self.fold.data.root / "runs" / self.id / str(number))

    def editions(self) -> list[RunFolder]:
        return _editions_in(self.edition(1).path.parent)

    @cached_property
    def folder(self) -> RunFolder:
        """Choose the newest current edition. Without one, choose a new edition to retrain, or else the newest."""
        if self.decided_editions is not None:
            return self.edition(self.decided_editions.get(self.id, 1))
        if not (editions := self.editions()):
            return self.edition(1)
        fallback = self.edition(editions[-1].edition + 1) if self.retrain_if_stale else editions[-1]
        return next((run for run in reversed(editions) if not run.changes(self._basis)), fallback)

    @cached_property
    def checksum(self) -> str:
        """Return its model's checksum, or REPLACED if the model has yet to be made."""
        made = [path for path in (self.folder.model, self.folder.kept_model) if path.exists()]
        return model_checksum(made[0]) if made else REPLACED

    @cached_property
    def _basis(self) -> Basis:
        data = self.weights.hashes() | ({} if self.checkpoint else self.fold.hashes)
        if self.tracks:
            data |= self.tracks.hashes
        if self.earlier:
            data[EARLIER_STAGE] = self.earlier.checksum
        data |= {cross_fitted_copy(index): copy.checksum for index, copy in enumerate(self.cross_fitted)}
        return basis_of(self.training.model, data, None if self.checkpoint else self.training.settings)

    def changes(self) -> list[str]:
        """List why `folder` is stale. An input that has yet to be made anew is judged once it has been."""
        if not self.folder.holds_work():
            return []
        known = {name: digest for name, digest in self._basis.data.items() if digest != REPLACED}
        inherited = [change for run in (self.earlier, *self.cross_fitted) if run for change in run.changes()]
        changes = self.folder.changes(self._basis._replace(data=known))
        if not changes and self._basis.code.keys() - self.folder.read_record()["code"].keys():
            self.fold.data.ledger.note(self.folder.record, self._basis.code)  # so that an edit to those is noticed too
        return list(dict.fromkeys([*inherited, *changes]))

    def changes_with_replaced_files(self) -> list[str]:
        """Add to `changes` the files that were replaced. Only if they give the same frames again is it current."""
        if not self.folder.holds_work() or self.fold.labels is None:
            return self.changes()
        return list(dict.fromkeys([*self.changes(), *self.folder.changed_data(self.fold.hashes)]))

    def has_other_encoder(self) -> bool:
        """Tell whether its finished model holds other weights than those that its features are now made with."""
        current = {
            name: digest for name, digest in self._basis.data.items() if name in (ENCODER_WEIGHTS, EARLIER_STAGE)
        }
        # One that runs the stage before reads that stage's features.
        held = self.earlier if find_method(self.training.model.method).runs_earlier_stage else None
        inherited = held is not None and held.has_other_encoder()
        return self.folder.model.exists() and (inherited or bool(self.folder.changed_data(current)))


def validation_split(settings: StageSettings) -> Split:
    return "test" if settings.keep_epoch == "best_test" else "val"


def path_safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name.replace("*", "star").replace("+", "plus"))[:40]
