"""Runs that are tested on another dataset than they are trained on."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from mosformer.config.dataset import Dataset
from mosformer.errors import list_some
from mosformer.plan.data import PlannedData
from mosformer.plan.folds import PlannedFold
from mosformer.plan.runs import PlannedRun
from mosformer.runs.folder import RunFolder
from mosformer.runs.transfers import Transfer


class Tested(NamedTuple):
    """A run, and a fold that it is tested on."""

    run: PlannedRun
    fold: PlannedFold

    @property
    def is_elsewhere(self) -> bool:
        return self.fold is not self.run.fold

    @property
    def folder(self) -> RunFolder:
        """That of its predictions."""
        return self.run.folder.tested_on(self.fold.id) if self.is_elsewhere else self.run.folder


def pair_folds(trained: Sequence[PlannedFold], tested: Sequence[PlannedFold]) -> list[tuple[PlannedFold, PlannedFold]]:
    """Each with its namesake where both datasets run the same folds, and else each with each."""
    pairs = list(product(trained, tested))
    if {fold.number for fold in trained} == {fold.number for fold in tested}:
        return [(source, target) for source, target in pairs if source.number == target.number]
    return pairs


def plan_transfer(variant: str, tested: Tested) -> Transfer:
    """Refuses datasets whose descriptions do not go together."""
    run, source, target = tested.run, tested.run.fold, tested.fold
    transfer = Transfer(
        variant=variant,
        source=source.data.name,
        target=target.data.name,
        source_stores=source.data.folder,
        target_stores=target.data.folder,
        source_labels=source.folder,
        learnt_from=("train", "val") if run.is_on_top and not run.cross_fitted else ("train",),
    )
    if misfit := _phases_misfit(source.data, target.data) or _input_misfit(source.data, target.data):
        raise transfer.refusal(misfit)
    return transfer


def require_unseen(transfer: Transfer, source: PlannedFold, target: PlannedFold) -> None:
    """As far as the files are at hand, so that no training is spent first. The job that predicts looks again."""
    if source.labels and target.labels:
        trained = [video for split in transfer.learnt_from for video in source.labels.splits.of(split)]
        tested = target.labels.splits.test
        transfer.require_unseen(source.data.origins(trained), target.data.origins(tested))


def _phases_misfit(source: PlannedData, target: PlannedData) -> str | None:
    ours, theirs = source.dataset.phases, target.dataset.phases
    if ours == theirs:
        return None
    if set(ours) == set(theirs):
        moved = [name for name, other in zip(ours, theirs, strict=True) if name != other]
        return f"their phases differ: {list_some(moved, len(moved))} stand in another order"
    sides = {source.name: _lacking(ours, theirs), target.name: _lacking(theirs, ours)}
    differences = "; ".join(f"only {name} has {', '.join(own)}" for name, own in sides.items() if own)
    return f"their phases differ: {differences}. Name the datasets to test it on in its `datasets`"


def _lacking(names: Sequence[str], others: Sequence[str]) -> list[str]:
    return [name for name in names if name not in others]


def _input_misfit(source: PlannedData, target: PlannedData) -> str | None:
    """The offset and the colour matrix say how a dataset's own videos are read rightly, so they may differ."""
    if _input_kind(source.dataset) != _input_kind(target.dataset):
        return f"{source.name} has {_input_kind(source.dataset)}, but {target.name} has {_input_kind(target.dataset)}"
    if source.frames.cut_margin != target.frames.cut_margin:
        cut, whole = (source, target) if source.frames.cut_margin else (target, source)
        return f"the black margin is cut in {cut.name}, but not in {whole.name}; give both the same `cut_margin`"
    return None


def _input_kind(dataset: Dataset) -> str:
    return "features" if dataset.features_file else "video"
