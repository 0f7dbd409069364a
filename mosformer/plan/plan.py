"""The chosen variants on the chosen datasets, for every seed and fold."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from mosformer.config.labels import PredictionFormat
from mosformer.config.section import fingerprint
from mosformer.config.settings import Settings, with_count
from mosformer.errors import InputError
from mosformer.evaluation.folders import says_offline
from mosformer.methods.catalogue import find_method
from mosformer.plan.choice import (
    Recipe,
    held_out_evidence,
    recipes_at_points,
    recipes_on,
    tuned_variant,
)
from mosformer.plan.data import PlannedData
from mosformer.plan.final import PlannedFinal, card_splits, choose_final, offline_name, require_final
from mosformer.plan.folds import PlannedFold
from mosformer.plan.rows import (
    Candidates,
    PlannedRow,
    Tested,
    pair_folds,
    panel_of,
    panel_of_grid,
    require_unseen,
)
from mosformer.plan.runs import PlannedRun, path_safe
from mosformer.plan.tuning import PlannedGrid
from mosformer.plan.work import Decisions, Work
from mosformer.runs.comparison import Comparison, Row, Run

Scope = Literal["tables", "all_variants", "final"]  # the groups of targets that need different runs
SCOPES: tuple[Scope, ...] = get_args(Scope)


class OtherPredictions(NamedTuple):
    fold: PlannedFold
    folder: Path  # the user's
    layout: PredictionFormat


class Plan(Work):
    """The rows that the settings ask for, and the work behind them."""

    def __init__(self, settings: Settings, decided: Decisions | None = None, with_final: bool = False) -> None:
        super().__init__(settings, decided)
        own_folder = Path("experiments", settings.experiment) if settings.experiment else Path()
        self.tables, self.reports = self.results / own_folder, Path("reports", settings.preset, own_folder)
        self.other_predictions: dict[str, OtherPredictions] = {}
        self.finals: dict[str, PlannedFinal] = {}  # by dataset
        self.twins: dict[PlannedRun, PlannedRun] = {}  # a point's usual runs, and those that try it on the same videos
        self._rows: dict[PlannedData, list[PlannedRow]] = {}
        self._other_rows: dict[PlannedData, list[Row]] = {}
        self._grids: dict[tuple[str, str], PlannedGrid] = {}  # by variant and fold
        for name in settings.run_datasets:
            if recipes := recipes_on(settings, name, self._describe_folds):
                self._plan_rows(self._plan_data(name), recipes)
        if not self.data:
            raise InputError("there is nothing to run: every variant has been left out")
        self.table_runs = list(self.runs.values())  # The others are planned for the final models alone.
        if with_final or (decided and decided.with_final):
            self.finals = {data.name: self._plan_final(data) for data in self._rows}
        if not decided:
            pairs = {(run.fold, fold, each.learnt_from): each for (run, fold), each in self.transfers.items()}
            for (source, target, _), transfer in pairs.items():
                require_unseen(transfer, source, target)

    def comparison(self, all_ablations: bool = False) -> Comparison:
        """Describe the runs in the tables. `all_ablations` adds those on the datasets outside Table 2."""
        panels = []
        for data in self._rows:
            if rows := self._compared_rows(data, all_ablations):
                ablated = all_ablations or data.name in self.settings.ablated_datasets
                panels.append(panel_of(data, self.folds_of(data), rows, ablated))
        for_studies = {}
        for panel in panels:
            if chosen := choose_final(self.settings, panel.rows):
                offline = panel.row(offline_name(chosen))
                for_studies[panel.dataset] = offline.variant if offline and offline.is_offline else chosen
        return Comparison(panels=panels, for_studies=for_studies)

    def grids(self, scope: Scope) -> list[PlannedGrid]:
        """List the grids that must be scored before the runs of these targets are known."""
        if scope == "final":
            rows = [row for final in self.finals.values() for row in (*final.on_all, *final.tested)]
        else:
            rows = [row for data in self._rows for row in self._shown_rows(data, scope == "all_variants")]
        return list(dict.fromkeys(grid for row in rows for grid in row.grids))

    def runs_for_tables(self) -> list[PlannedRun]:
        """List the runs behind the tables, and those that tune them."""
        return self.runs_in(Comparison(panels=[*map(panel_of_grid, self.grids("tables")), *self.comparison().panels]))

    def runs_in(self, comparison: Comparison) -> list[PlannedRun]:
        """List the runs behind a comparison: those of every stage, and their cross-fitted copies."""
        rows = [row for panel in comparison.panels for row in panel.rows]
        folders = {stage for row in rows for run in row.runs for stage in run.stages}
        needed = {each for run in self.runs.values() if run.folder in folders for each in (run, *run.copied_stages)}
        return [run for run in self.runs.values() if run in needed]

    def _shown_rows(self, data: PlannedData, all_ablations: bool) -> list[PlannedRow]:
        ablated = all_ablations or data.name in self.settings.ablated_datasets
        return [row for row in self._rows[data] if ablated or not self.settings.variants[row.name].ablation]

    def _compared_rows(self, data: PlannedData, all_ablations: bool) -> list[Row]:
        rows = [*self._other_rows[data], *(row.as_compared() for row in self._shown_rows(data, all_ablations))]
        return sorted(rows, key=lambda row: row.is_offline)

    def _plan_rows(self, data: PlannedData, recipes: Mapping[str, Recipe]) -> None:
        others = [name for name, method in self.settings.other_methods.items() if method.dataset == data.name]
        self._other_rows[data] = [self._other_row(self.folds_of(data), name) for name in others]
        self._rows[data] = []
        for name, recipe in recipes.items():
            source = self._plan_data(self.settings.training_dataset(name, data.name))
            pairs = pair_folds(self.folds_of(source), self.folds_of(data))
            seeds = self.settings.seeds[:1] if self.settings.variants[name].checkpoint else self.settings.seeds
            counts: Sequence[int | None] = self.settings.training_counts(name)
            self._rows[data] += [self._plan_row(name, recipe, pairs, seeds, count) for count in counts or [None]]

    def _plan_row(
        self,
        name: str,
        recipe: Recipe,
        pairs: Sequence[tuple[PlannedFold, PlannedFold]],
        seeds: Sequence[int],
        training_videos: int | None = None,
    ) -> PlannedRow:
        """Plan a variant's runs for each seed, and for each pair of a fold to train on and one to test on."""
        tuned, candidates = tuned_variant(self.settings, recipe), []
        recipes = recipes_at_points(self.settings, name, tuned, pairs[0][0].data.name) if tuned else [recipe]
        for (whole, tested), seed in product(pairs, seeds):
            is_drawn = training_videos and training_videos != whole.count("train")
            fold = self._plan_fold(whole.narrowed(training_videos=training_videos, seed=seed)) if is_drawn else whole
            grid = self._plan_grid(tuned, fold, training_videos) if tuned else None
            points = [grid.best] if grid and not self.decided and grid.is_scored else range(len(recipes))
            tests = {}
            for point in points:
                run = self._plan_stages(fold, recipes[point], seed)
                tests[point] = Tested(run, fold if tested.data is fold.data else tested)
                if tests[point].is_elsewhere:
                    self._plan_transfer(name, tests[point])
                if grid and not grid.fold.holds_out:
                    for twin in (each for each in grid.runs[point] if each.training.seed == seed):
                        self._pair_twins(run.stages, twin.stages)
                        self._pair_twins(run.copied_stages, twin.copied_stages)
            candidates.append(Candidates(recipes, tests, grid))
        return PlannedRow(self.settings, name, training_videos, candidates)

    def _pair_twins(self, usual: Sequence[PlannedRun], tried: Sequence[PlannedRun]) -> None:
        """Either may come first, since a grid is often laid around a setting that has been trained already."""
        for run, twin in zip(usual, tried, strict=False):
            self.twins |= {run: twin, twin: run}

    def _plan_grid(self, name: str, fold: PlannedFold, training_videos: int | None) -> PlannedGrid:
        """Plan the runs that try a variant's points, on a fold without its test videos."""
        if (name, fold.id) not in self._grids:
            settings, data, variant = self.settings, fold.data, self.settings.variants[name]
            known = self.decided.tuning_videos[data.name] if self.decided else data.tuning_videos
            data.tuning_videos = known or data.list_tuning_videos()
            recipes = recipes_at_points(settings, name, name, data.name)
            # A variant that learns from the validation videos cannot be judged by them.
            is_spent = any(each.base and held_out_evidence(settings, fold, each).from_validation for each in recipes)
            held_out = settings.tuning.held_out if is_spent or fold.count("val") == 0 else 0.0
            blind = self._plan_fold(fold.narrowed(for_tuning=True, held_out=held_out))
            # Each seed draws its own training videos, and must see no others.
            seeds = [fold.subset.seed] if fold.subset else settings.tuning.seeds or settings.seeds
            runs = [[self._plan_stages(blind, recipe, seed) for seed in seeds] for recipe in recipes]
            title = with_count(variant.title or name, training_videos)
            grid = PlannedGrid(title, blind, variant.points, runs, settings.tuning, is_trusted=bool(self.decided))
            self._grids[name, fold.id] = grid
        return self._grids[name, fold.id]

    def _plan_final(self, data: PlannedData) -> PlannedFinal:
        """The offline form comes along even if its row is off, since the card needs its scores too."""
        settings, chosen = self.settings, require_final(self.settings, data.name, self._compared_rows(data, True))
        names, offline = [chosen], settings.variants.get(offline_name(chosen))
        if offline and not offline.trained_on and find_method(offline.method).looks_ahead:
            names.append(offline_name(chosen))
        recipes = recipes_on(settings, data.name, self._describe_folds, names)
        fold = self._plan_fold(PlannedFold(data, data.dataset.chosen_folds[0], trains_on_all=True))
        folds = self._plan_card_folds(data)
        pairs = [(each, each) for each in folds]
        tested = [self._plan_row(name, recipe, pairs, settings.seeds) for name, recipe in recipes.items()]
        on_all = [self._plan_row(name, recipe, [(fold, fold)], settings.seeds[:1]) for name, recipe in recipes.items()]
        return PlannedFinal(on_all, tested, fold, folds)

    def _plan_card_folds(self, data: PlannedData) -> list[PlannedFold]:
        own = self.folds_of(data)
        splits = enumerate(card_splits(data.dataset, own), start=max(fold.number for fold in own) + 1)
        folds = [PlannedFold(data, number, card_splits=each) for number, each in splits]
        return list(map(self._plan_fold, folds)) or own

    def _other_row(self, folds: Sequence[PlannedFold], name: str) -> Row:
        method, runs = self.settings.other_methods[name], []
        layout = PredictionFormat(fps=method.fps, column=method.column, prefix=f"other_methods.{name}.")
        is_offline = False
        for fold in folds:
            folder = Path(method.predictions.replace("{fold}", str(fold.number))).expanduser()
            key = f"{fold.data.name}/{path_safe(name)}-{fingerprint(fold.id, str(folder))}"
            self.other_predictions[key] = OtherPredictions(fold, folder, layout)
            is_offline |= says_offline(folder)
            runs.append(Run(folder=str(self.results / "others" / key), fold=fold.number))
        title, about = method.title or name, method.description or f"The predictions in {method.predictions}."
        return Row(
            variant=name,
            title=title,
            description=about,
            origin="predictions",
            runs=runs,
            is_users_own=True,
            is_offline=is_offline,
        )


def whole_plan(settings: Settings) -> Plan:
    """Plan the final models too, unless the settings allow none. That matters only if they are asked for."""
    try:
        return Plan(settings, with_final=True)
    except InputError:
        return Plan(settings)
