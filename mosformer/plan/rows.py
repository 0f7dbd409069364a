"""How planned runs become the rows of the tables, including those that are tested on another dataset."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from mosformer.config.dataset import Dataset
from mosformer.config.method import Variant
from mosformer.config.section import Section
from mosformer.config.settings import is_official
from mosformer.config.splits import Split
from mosformer.datasets.features.reading import FeatureLayout
from mosformer.errors import InputError, list_some
from mosformer.formats.origins import Origin, contents
from mosformer.plan.data import PlannedData
from mosformer.plan.folds import PlannedFold
from mosformer.plan.runs import PlannedRun
from mosformer.runs.comparison import Elsewhere, Panel, Row, Run
from mosformer.runs.folder import RunFolder


class Transfer(Section):
    """The test of a model on another dataset than it was trained on."""

    variant: str
    source: str
    target: str
    source_stores: Path
    target_stores: Path
    source_labels: Path  # the fold's folder
    learnt_from: tuple[Split, ...] = ("train",)

    def refusal(self, cause: str) -> InputError:
        return InputError(
            f"variants.{self.variant}: cannot be trained on {self.source} and tested on {self.target}: {cause}"
        )

    def require_unseen(self, trained: Mapping[str, Origin], tested: Mapping[str, Origin]) -> None:
        """Refuse test videos that were trained on. Digests decide, since many datasets have a `video01`."""
        seen = {content: video for video, origin in trained.items() for content in contents(origin)}
        twins = {video: seen[each] for video, origin in tested.items() for each in contents(origin) if each in seen}
        if twins:
            pairs = [f"{video} is {twin}" for video, twin in twins.items()]
            raise self.refusal(f"some test videos are training videos of {self.source} ({list_some(pairs)})")

    def require_same_features(self, source: FeatureLayout, target: FeatureLayout) -> None:
        if source.channels != target.channels:
            raise self.refusal(f"{source.file} has {source.channels} channels, but {target.file} has {target.channels}")
        if source.columns and target.columns and source.columns != target.columns:
            raise self.refusal(
                f"{source.file} has the columns {list_some(source.columns)}, but {target.file} has "
                f"{list_some(target.columns)}; list them in `features.columns`, and they are taken by name"
            )


class Tested(NamedTuple):
    """A run, and a fold that it is tested on."""

    run: PlannedRun
    fold: PlannedFold

    @property
    def is_elsewhere(self) -> bool:
        return self.fold is not self.run.fold

    @property
    def folder(self) -> RunFolder:
        """Return the folder of its predictions."""
        return self.run.folder.tested_on(self.fold.id) if self.is_elsewhere else self.run.folder


def pair_folds(trained: Sequence[PlannedFold], tested: Sequence[PlannedFold]) -> list[tuple[PlannedFold, PlannedFold]]:
    """Pair folds by number if both datasets run the same ones, and otherwise pair each with each."""
    pairs = list(product(trained, tested))
    if {fold.number for fold in trained} == {fold.number for fold in tested}:
        return [(source, target) for source, target in pairs if source.number == target.number]
    return pairs


def plan_transfer(variant: str, tested: Tested) -> Transfer:
    """Describe a test on another dataset, and refuse datasets whose descriptions do not go together."""
    run, source, target = tested.run, tested.run.fold, tested.fold
    transfer = Transfer(
        variant=variant,
        source=source.data.name,
        target=target.data.name,
        source_stores=source.data.folder,
        target_stores=target.data.folder,
        source_labels=source.folder,
        learnt_from=("train", "val") if run.earlier in run.teachers else ("train",),
    )
    if misfit := _phases_misfit(source.data, target.data) or _input_misfit(source.data, target.data):
        raise transfer.refusal(misfit)
    return transfer


def require_unseen(transfer: Transfer, source: PlannedFold, target: PlannedFold) -> None:
    """Refuse a test on training videos, as far as the files are at hand. The job that predicts looks again."""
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


def as_compared(tested: Tested) -> Run:
    run, elsewhere = tested.run, None
    if tested.is_elsewhere:
        elsewhere = Elsewhere(labels=str(run.fold.folder), predictions=str(tested.folder.path))
    *earlier, folder = (str(stage.folder.path) for stage in run.stages)
    steps = sorted({str(stage.steps.table) for stage in run.stages if stage.steps})
    return Run(
        folder=folder,
        seed=run.training.seed,
        fold=tested.fold.number,
        earlier=earlier,
        steps=steps,
        elsewhere=elsewhere,
    )


def describe_overrides(variant: Variant) -> str:
    """Describe a variant that comes without a description by its method and its overrides."""
    if variant.weights_of:
        return f"The weights of {variant.weights_of}."
    overrides = ", ".join(_settings({"model": variant.model, "training": variant.training}))
    return f"The method {variant.method}, with {overrides}." if overrides else f"The method {variant.method}."


def _settings(group: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in group.items():
        yield from _settings(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [f"{prefix}{key}: {value}"]


def title_with_caveat(data: PlannedData) -> str:
    title = data.dataset.title or data.name
    return f"{title} (synthetic)" if data.dataset.synthetic else title


def panel_of(data: PlannedData, folds: Sequence[PlannedFold], rows: list[Row], ablated: bool) -> Panel:
    dataset = data.dataset
    has_official_split = is_official(data.name, dataset)
    is_quoted = has_official_split and dataset.in_table1 and not dataset.features_file
    return Panel(
        dataset=data.name,
        title=dataset.title or data.name,
        phases=dataset.phases,
        protocol=dataset.protocol,
        has_folds=dataset.has_folds,
        synthetic=dataset.synthetic is not None,
        shown_as=dataset.features.shown_as if dataset.features_file else "",
        official=is_quoted,
        official_split=has_official_split and not is_quoted,
        ablated=ablated,
        labels={fold.number: str(fold.folder) for fold in folds},
        rows=rows,
    )
