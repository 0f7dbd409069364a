"""The chosen variants on the chosen datasets, for every seed and fold."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from mosformer.config.dataset import Dataset, Download
from mosformer.config.description import ModelDescription
from mosformer.config.labels import PredictionFormat
from mosformer.config.section import Section, fingerprint
from mosformer.config.settings import Settings, with_count
from mosformer.config.splits import Part
from mosformer.datasets.hub import HUB_PREFIX, weights_path
from mosformer.errors import InputError
from mosformer.evaluation.folders import says_offline
from mosformer.formats.origins import Ledger
from mosformer.formats.stores import Stores
from mosformer.methods.catalogue import find_method
from mosformer.methods.protocol import Stage
from mosformer.methods.stages import Training, stages_on
from mosformer.plan.choice import (
    Recipe,
    held_out_evidence,
    recipes_at_points,
    recipes_on,
    require_enough_videos,
    tuned_variant,
)
from mosformer.plan.data import PlannedData
from mosformer.plan.features import PlannedFeatures
from mosformer.plan.final import PlannedFinal, card_splits, choose_final, offline_name, require_final
from mosformer.plan.folds import PlannedFold, PlannedSteps
from mosformer.plan.rows import (
    Candidates,
    PlannedRow,
    Tested,
    Transfer,
    pair_folds,
    panel_of,
    panel_of_grid,
    plan_transfer,
    require_unseen,
)
from mosformer.plan.runs import PlannedRun, RunIds, path_safe, validation_split
from mosformer.plan.tuning import PlannedGrid
from mosformer.runs.comparison import Comparison, Row, Run, StalePolicy
from mosformer.runs.folder import RunFolder

Scope = Literal["tables", "all_variants", "final"]  # the groups of targets that need different runs
SCOPES: tuple[Scope, ...] = get_args(Scope)


class Decisions(Section):
    """What the main process has judged, for a cluster's jobs to go by."""

    editions: dict[str, int] = {}  # of the runs that are not in their first
    stale: list[str] = []  # the folders of stale runs
    encode_for_themselves: list[str] = []  # the runs whose model holds another encoder than their features had
    with_final: bool = False
    renamed: dict[str, str] = {}  # the ids of the runs that are in the folder of another name
    tuning_videos: dict[str, list[str]] = {}  # by dataset


class OtherPredictions(NamedTuple):
    fold: PlannedFold
    folder: Path  # the user's
    layout: PredictionFormat


class Plan:
    """All the work that the settings ask for, keyed by the ids in the outputs' paths.

    A cluster's job passes what the main process has `decided`, and then nothing is judged by its content.
    """

    def __init__(self, settings: Settings, decided: Decisions | None = None, with_final: bool = False) -> None:
        self.settings, self.decided, self.ledger = settings, decided, Ledger()
        self.results = Path("results", settings.preset)
        own_folder = Path("experiments", settings.experiment) if settings.experiment else Path()
        self.tables, self.reports = self.results / own_folder, Path("reports", settings.preset, own_folder)
        self.data: dict[str, PlannedData] = {}
        self.folds: dict[str, PlannedFold] = {}
        self.steps: dict[str, PlannedSteps] = {}
        self.runs: dict[str, PlannedRun] = {}
        self.features: dict[str, PlannedFeatures] = {}
        self.transfers: dict[Tested, Transfer] = {}
        self.hub_weights: dict[Path, str] = {}
        self.other_predictions: dict[str, OtherPredictions] = {}
        self.finals: dict[str, PlannedFinal] = {}  # by dataset
        self._described: dict[str, PlannedData] = {}
        self.twins: dict[PlannedRun, PlannedRun] = {}  # for a point's runs, those that tried it on the same videos
        self._rows: dict[PlannedData, list[PlannedRow]] = {}
        self._other_rows: dict[PlannedData, list[Row]] = {}
        self._grids: dict[tuple[str, str], PlannedGrid] = {}  # by variant and fold
        self._ids = RunIds(self.results / "runs", decided.renamed if decided else None)
        self._inputs: dict[PlannedRun, PlannedData | PlannedFeatures] = {}
        self._features_elsewhere: dict[Tested, PlannedFeatures] = {}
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

    def folds_of(self, data: PlannedData) -> list[PlannedFold]:
        return [fold for fold in self.folds.values() if fold.data is data and fold.is_for_tables]

    def steps_of(self, data: PlannedData) -> list[PlannedSteps]:
        return [steps for steps in self.steps.values() if steps.fold.data is data]

    def training_input(self, run: PlannedRun) -> PlannedData | PlannedFeatures:
        return self._inputs[run]

    def inference_input(self, run: PlannedRun, fold: PlannedFold | None = None) -> PlannedData | PlannedFeatures:
        """Return the stores that a run is tested on, in its own fold or in that of another dataset."""
        tested = Tested(run, fold or run.fold)
        if run.id in self.decisions.encode_for_themselves:
            return tested.fold.data
        return self._features_elsewhere.get(tested, tested.fold.data) if tested.is_elsewhere else self._inputs[run]

    def predictions_below(self, tested: Tested) -> Path | None:
        """Return the table with the outputs of the run below, if a run on top can read those and need not run it."""
        run = tested.run
        if not run.is_on_top or tested.is_elsewhere or run.id in self.decisions.encode_for_themselves:
            return None
        assert run.earlier
        return run.earlier.folder.predictions()

    def inference_stores(self, run: PlannedRun, fold: PlannedFold) -> Stores:
        stores = self.inference_input(run, fold)
        return Stores(folder=stores.folder, are_encoded=stores is not fold.data)

    def files_of(self, stores: PlannedData | PlannedFeatures, videos: Collection[str] | None = None) -> list[Path]:
        """List what a job waits for before it reads these videos' stores, or all. For features, those are records."""
        videos = stores.videos if videos is None else videos
        if isinstance(stores, PlannedData) and not stores.dataset.features_file:
            return [stores.store(video) for video in videos]
        if self.decided:
            return []
        pending = set(stores.pending)
        # One that is done is kept among the inputs, or Snakemake would see them change.
        return [
            path
            for path, own in stores.parts.items()
            if pending.intersection(videos, own) or (path.exists() and pending.isdisjoint(own))
        ]

    def weights_to_fetch(self, run: PlannedRun) -> list[Path]:
        """List a run's weights from the hub. A local file that is missing is for its job to report."""
        return [path for path in run.outside_weights if path in self.hub_weights]

    def reads_trained_features(self, run: PlannedRun) -> bool:
        """Tell whether a run reads what another trained model makes: its features, or its outputs."""
        stores = self._inputs[run]
        return run.is_on_top or (isinstance(stores, PlannedFeatures) and stores.made_by is not None)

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

    @cached_property
    def stale_runs(self) -> dict[RunFolder, list[str]]:
        return {run.folder: changes for run in self.runs.values() if (changes := run.changes())}

    @cached_property
    def outdated_runs(self) -> dict[RunFolder, list[str]]:
        """Return the stale runs, and those that will be stale once their replaced videos have been read."""
        return {run.folder: changes for run in self.runs.values() if (changes := run.changes_with_replaced_files())}

    @cached_property
    def decisions(self) -> Decisions:
        return self.decided or Decisions(
            editions={id: run.folder.edition for id, run in self.runs.items() if run.folder.edition > 1},
            with_final=bool(self.finals),
            renamed=self._ids.renamed,
            tuning_videos={data.name: data.tuning_videos for data in self.data.values() if data.tuning_videos},
            stale=[str(folder.path) for folder in self.stale_runs],
            encode_for_themselves=[
                id for id, run in self.runs.items() if run.folder.holds_work() and run.has_other_encoder()
            ],
        )

    @property
    def stale_policy(self) -> StalePolicy:
        return StalePolicy(is_accepted=self.settings.stale == "accept", planned=self.decisions.stale)

    def _shown_rows(self, data: PlannedData, all_ablations: bool) -> list[PlannedRow]:
        ablated = all_ablations or data.name in self.settings.ablated_datasets
        return [row for row in self._rows[data] if ablated or not self.settings.variants[row.name].ablation]

    def _compared_rows(self, data: PlannedData, all_ablations: bool) -> list[Row]:
        rows = [*self._other_rows[data], *(row.as_compared() for row in self._shown_rows(data, all_ablations))]
        return sorted(rows, key=lambda row: row.is_offline)

    def _describe_data(self, name: str) -> PlannedData:
        """Describe a dataset once, though it may have rows of its own and also be trained on for another's."""
        if name not in self._described:
            self._described[name] = PlannedData(name, self.settings, self.results, self.ledger)
        return self._described[name]

    def _describe_folds(self, name: str) -> list[Dataset]:
        dataset = self._describe_data(name).dataset
        return [dataset.of_fold(number) for number in dataset.chosen_folds]

    def _plan_data(self, name: str) -> PlannedData:
        data = self._describe_data(name)
        if data.id not in self.data:
            self.data[data.id] = data
            folds = (PlannedFold(data, number) for number in data.dataset.chosen_folds)
            self.folds |= {fold.id: fold for fold in folds}
        return data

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
                    twins = [each for each in grid.runs[point] if each.training.seed == seed]
                    self.twins |= {a: b for twin in twins for a, b in zip(run.stages, twin.stages, strict=False)}
            candidates.append(Candidates(recipes, tests, grid))
        return PlannedRow(self.settings, name, training_videos, candidates)

    def _plan_fold(self, fold: PlannedFold) -> PlannedFold:
        return self.folds.setdefault(fold.id, fold)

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

    def _plan_transfer(self, variant: str, tested: Tested) -> None:
        """A frozen encoder's features are shared. A trained stage's would be read once, so they are not stored."""
        self.transfers[tested] = plan_transfer(variant, tested)
        if isinstance(own := self._inputs[tested.run], PlannedFeatures) and own.frozen:
            reader = next(stage for stage in tested.run.stages if stage.encoder_weights)
            planned = PlannedFeatures.of_frozen_encoder(reader, tested.fold.data, own.part_count)
            self._features_elsewhere[tested] = self.features.setdefault(planned.id, planned)

    def _plan_stages(self, fold: PlannedFold, recipe: Recipe, seed: int, leaves_out: Part | None = None) -> PlannedRun:
        if fold.subset:
            require_enough_videos(recipe, fold)
        if recipe.base:
            evidence = held_out_evidence(self.settings, fold, recipe)
            base = self._plan_stages(fold, recipe.base, seed)
            copies = [self._plan_stages(fold, recipe.base, seed, part) for part in evidence.parts]
            teachers = [base] if evidence.from_validation else copies
            return self._plan_run(fold, recipe.variant, recipe.last, seed, base, teachers=teachers)
        checkpoint = recipe.checkpoint
        *earlier_stages, last = [recipe.last] if checkpoint else stages_on(fold.dataset, recipe.last)
        earlier = None
        for stage in earlier_stages:
            earlier = self._plan_run(fold, stage.method, stage, seed, earlier, leaves_out=leaves_out)
        name = f"{recipe.variant} in part" if leaves_out else recipe.variant
        return self._plan_run(fold, name, last, seed, earlier, checkpoint, leaves_out)

    def _plan_run(
        self,
        fold: PlannedFold,
        name: str,
        stage: Stage,
        seed: int,
        earlier: PlannedRun | None,
        checkpoint: str | list[str] | None = None,
        leaves_out: Part | None = None,
        teachers: Sequence[PlannedRun] = (),
    ) -> PlannedRun:
        if fold.only_watches:
            stage = stage._replace(training=stage.training.model_copy(update={"keep_epoch": "last", "patience": None}))
        method, encoder = find_method(stage.method), None if checkpoint or earlier else stage.model.encoder
        initial = None if checkpoint else stage.training.initial_weights
        files = [checkpoint] if isinstance(checkpoint, str) else checkpoint or []
        steps = fold.data.dataset.steps if method.learns_steps else None
        description = ModelDescription(
            method=stage.method,
            settings=stage.model,
            phases=fold.dataset.phases,
            steps=steps.names if steps else [],
            frames=fold.data.frames,
            mean=method.mean,
            std=method.std,
            features=fold.data.dataset.feature_format,
            earlier=earlier.training.model if earlier else None,
        )
        run = PlannedRun(
            name,
            fold,
            Training(model=description, settings=stage.training, seed=seed, leaves_out=leaves_out),
            earlier,
            teachers,
            checkpoint,
            checkpoint_files=[self._weights(file) for file in files],
            initial_weights=self._weights(initial) if initial else None,
            encoder_weights=self._weights(encoder.weights_name) if encoder else None,
            steps=self._plan_steps(fold, stage) if steps and not checkpoint else None,
            ids=self._ids,
            retrain_if_stale=self.settings.stale == "retrain",
            decided_editions=self.decided.editions if self.decided else None,
        )
        if run.id not in self.runs:
            self.runs[run.id], self._inputs[run] = run, self._plan_input(run)
        return self.runs[run.id]

    def _plan_steps(self, fold: PlannedFold, stage: Stage) -> PlannedSteps:
        steps = PlannedSteps.of(fold, validation_split(stage.training))
        return self.steps.setdefault(steps.id, steps)

    def _plan_input(self, run: PlannedRun) -> PlannedData | PlannedFeatures:
        parts = self.settings.compute.encoding_jobs
        if run.earlier and find_method(run.training.model.method).runs_earlier_stage:
            return self._inputs[run.earlier]
        if run.earlier:
            planned = PlannedFeatures.of_stage(run.earlier, self._inputs[run.earlier], parts)
        elif (encoder := run.training.model.settings.encoder) and run.encoder_weights and not encoder.is_tuned_whole:
            planned = PlannedFeatures.of_frozen_encoder(run, run.fold.data, parts)
        else:
            return run.fold.data
        features = self.features.setdefault(planned.id, planned)
        features.readers.append(run)
        return features

    def _weights(self, name: str) -> Path:
        path = weights_path(name, self.settings.download_folder)
        if name.startswith(HUB_PREFIX):
            self.hub_weights[path] = name
        return path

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


def missing_downloads(plan: Plan, data: PlannedData) -> dict[Path, Download]:
    needed = [archive for fold in plan.folds_of(data) if not fold.is_read for archive in fold.label_archives]
    needed += [archive for steps in plan.steps_of(data) if not steps.is_read for archive in steps.archives]
    needed += data.archives(data.input_names(data.pending), "videos")
    return {path: download for path, download in data.downloads.items() if str(path) in needed and not path.exists()}


def download_notice(plan: Plan) -> str:
    """Say what is about to be downloaded, with its licences and its size."""
    lines, total = [], 0
    for data in plan.data.values():
        if downloads := missing_downloads(plan, data):
            size = sum(download.expected_bytes or 0 for download in downloads.values())
            amount = f"{size / 1e9:.1f} GB" if size else "size unknown"
            licence = data.dataset.licence or "not stated"
            lines.append(f"{data.name} ({amount}, licence {licence}) to {data.location.places[0]}")
            total += size
    return f"To download, {total / 1e9:.1f} GB in all: {'; '.join(lines)}." if lines else ""
