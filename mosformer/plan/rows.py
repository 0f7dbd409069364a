"""How planned runs become the rows of the tables, including those that are tested on another dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

from mosformer.config.dataset import Dataset
from mosformer.config.method import Variant, describe_point
from mosformer.config.section import Section
from mosformer.config.settings import Settings, is_official, is_shipped, with_count
from mosformer.config.splits import Split
from mosformer.datasets.features import FeatureLayout
from mosformer.errors import InputError, list_some
from mosformer.formats.origins import Origin, contents
from mosformer.methods.catalogue import find_method
from mosformer.plan.choice import Recipe
from mosformer.plan.data import PlannedData
from mosformer.plan.folds import PlannedFold
from mosformer.plan.runs import PlannedRun
from mosformer.plan.tuning import PlannedGrid, describe_tuning
from mosformer.runs.comparison import Panel, Row, Run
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
        return self.fold.data is not self.run.fold.data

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
    run = tested.run
    *earlier, folder = (str(stage.folder.path) for stage in run.stages)
    tracks = sorted({str(stage.tracks.table) for stage in run.stages if stage.tracks})
    return Run(
        folder=folder,
        seed=run.training.seed,
        fold=tested.fold.number,
        earlier=earlier,
        steps=tracks,
        labels=str(run.fold.folder) if tested.is_elsewhere or run.fold.subset else "",
        predictions=str(tested.folder.path) if tested.is_elsewhere else "",
    )


class Candidates(NamedTuple):
    """What may stand in a row for one fold and seed: a run for each point of its grid, or else a single one."""

    recipes: Sequence[Recipe]
    tests: Mapping[int, Tested]  # by point. Once the grid is scored, only the best is planned
    grid: PlannedGrid | None

    @property
    def chosen(self) -> tuple[Recipe, Tested]:
        best = self.grid.best if self.grid else 0
        return self.recipes[best], self.tests[best]


@dataclass(frozen=True)
class PlannedRow:
    """A variant on one dataset. Which runs it shows may depend on grids that have yet to be scored."""

    settings: Settings
    name: str  # the variant's
    training_videos: int | None
    candidates: Sequence[Candidates]  # for each fold and seed

    @property
    def grids(self) -> list[PlannedGrid]:
        return list(dict.fromkeys(each.grid for each in self.candidates if each.grid))

    @property
    def tests(self) -> list[Tested]:
        return [each.chosen[1] for each in self.candidates]

    def as_compared(self) -> Row:
        variant, recipe = self.settings.variants[self.name], self.candidates[0].chosen[0]
        tests = self.tests
        first, is_elsewhere, is_trained = tests[0].run, tests[0].is_elsewhere, not variant.checkpoint
        stage, method, description = recipe.last, find_method(recipe.last.method), first.training.model
        base = self.settings.variants.get(recipe.base.variant) if recipe.base else None
        title, is_borrowed = variant.title or self.name, variant.weights_of or is_elsewhere
        has_seen_test = any(each.validation_split == "test" for each in first.stages)
        notes = method.notes(stage, description) if is_trained else []
        return Row(
            variant=with_count(self.name, self.training_videos),
            title=with_count(title, self.training_videos),
            description=variant.description or describe_overrides(variant),
            is_ours=variant.group == "ours",
            origin="checkpoint" if variant.checkpoint else "borrowed" if is_borrowed else "trained",
            runs=[as_compared(tested) for tested in tests],
            trained_on=title_with_caveat(first.fold.data) if is_elsewhere else "",
            on_top_of=(base.title or recipe.base.variant) if recipe.base and base else "",
            true_history=variant.true_history,
            is_offline=method.looks_ahead,
            chosen_on_test=is_trained and has_seen_test and not is_elsewhere,
            departures=method.departures(stage, description) if is_trained or description.features else [],
            notes=[*notes, *describe_tuning(self.grids, with_count(title, self.training_videos))],
            is_users_own=not is_shipped(self.name),
            is_tuned=bool(self.grids),
            training_videos=self.training_videos,
            curve=title if self.training_videos else "",
        )


def panel_of_grid(grid: PlannedGrid) -> Panel:
    """Describe a grid as a comparison of its points, on the fold that they are tried on."""
    rows = [
        Row(variant=str(index), title=describe_point(point), runs=[as_compared(Tested(run, run.fold)) for run in seeds])
        for index, (point, seeds) in enumerate(zip(grid.points, grid.runs, strict=True))
    ]
    return panel_of(grid.fold.data, [grid.fold], rows, ablated=False)


def describe_overrides(variant: Variant) -> str:
    """Describe a variant that comes without a description by its method and its overrides."""
    if variant.weights_of:
        return f"The weights of {variant.weights_of}."
    shown = variant.at(dict.fromkeys(variant.grid, "tuned"))  # The grid replaces the variant's own values.
    overrides = describe_point({"model": shown.model, "training": shown.training})
    return f"The method {variant.method}, with {overrides}." if overrides else f"The method {variant.method}."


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
