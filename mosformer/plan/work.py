"""The datasets, folds, runs and features that a plan needs, what each of them reads, and which runs are stale."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from mosformer.config.dataset import STEPS, Dataset, Download, Track
from mosformer.config.description import ModelDescription
from mosformer.config.section import Section
from mosformer.config.settings import Settings
from mosformer.config.splits import Part
from mosformer.datasets.hub import HUB_PREFIX, weights_path
from mosformer.formats.origins import Ledger
from mosformer.formats.stores import Stores
from mosformer.methods.catalogue import find_method
from mosformer.methods.protocol import Stage
from mosformer.methods.stages import Training, stages_on, tracks_for
from mosformer.plan.choice import (
    Recipe,
    held_out_evidence,
    require_enough_videos,
)
from mosformer.plan.data import PlannedData
from mosformer.plan.features import PlannedFeatures
from mosformer.plan.folds import PlannedFold, PlannedTracks
from mosformer.plan.rows import (
    Tested,
    Transfer,
    plan_transfer,
)
from mosformer.plan.runs import PlannedRun, RunIds, validation_split
from mosformer.runs.comparison import StalePolicy
from mosformer.runs.folder import RunFolder


class Decisions(Section):
    """What the main process has judged, for a cluster's jobs to go by."""

    editions: dict[str, int] = {}  # of the runs that are not in their first
    stale: list[str] = []  # the folders of stale runs
    encode_for_themselves: list[str] = []  # the runs whose model holds another encoder than their features had
    with_final: bool = False
    renamed: dict[str, str] = {}  # the ids of the runs that are in the folder of another name
    tuning_videos: dict[str, list[str]] = {}  # by dataset


class Work:
    """All the work that has been planned, keyed by the ids in the outputs' paths.

    A cluster's job passes what the main process has `decided`, and then nothing is judged by its content.
    """

    def __init__(self, settings: Settings, decided: Decisions | None = None) -> None:
        self.settings, self.decided, self.ledger = settings, decided, Ledger()
        self.results = Path("results", settings.preset)
        self.data: dict[str, PlannedData] = {}
        self.folds: dict[str, PlannedFold] = {}
        self.tracks: dict[str, PlannedTracks] = {}
        self.runs: dict[str, PlannedRun] = {}
        self.features: dict[str, PlannedFeatures] = {}
        self.transfers: dict[Tested, Transfer] = {}
        self.hub_weights: dict[Path, str] = {}
        self._described: dict[str, PlannedData] = {}
        self._ids = RunIds(self.results / "runs", decided.renamed if decided else None)
        self._inputs: dict[PlannedRun, PlannedData | PlannedFeatures] = {}
        self._features_elsewhere: dict[Tested, PlannedFeatures] = {}

    def folds_of(self, data: PlannedData) -> list[PlannedFold]:
        return [fold for fold in self.folds.values() if fold.data is data and fold.is_for_tables]

    def tracks_of(self, data: PlannedData) -> list[PlannedTracks]:
        return [tracks for tracks in self.tracks.values() if tracks.fold.data is data]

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
            with_final=any(fold.trains_on_all for fold in self.folds.values()),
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

    def _plan_fold(self, fold: PlannedFold) -> PlannedFold:
        return self.folds.setdefault(fold.id, fold)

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
        tracks = tracks_for(stage, fold.data.name, fold.data.dataset)
        description = ModelDescription(
            method=stage.method,
            settings=stage.model,
            phases=fold.dataset.phases,
            steps=tracks[STEPS].names if STEPS in tracks else [],
            tracks={name: tracks[name].names for name in method.tracks},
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
            tracks=self._plan_tracks(fold, tracks, stage) if tracks and not checkpoint else None,
            ids=self._ids,
            retrain_if_stale=self.settings.stale == "retrain",
            decided_editions=self.decided.editions if self.decided else None,
        )
        if run.id not in self.runs:
            self.runs[run.id], self._inputs[run] = run, self._plan_input(run)
        return self.runs[run.id]

    def _plan_tracks(self, fold: PlannedFold, tracks: dict[str, Track], stage: Stage) -> PlannedTracks:
        planned = PlannedTracks.of(fold, tracks, validation_split(stage.training))
        return self.tracks.setdefault(planned.id, planned)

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


def missing_downloads(plan: Work, data: PlannedData) -> dict[Path, Download]:
    needed = [archive for fold in plan.folds_of(data) if not fold.is_read for archive in fold.label_archives]
    needed += [archive for tracks in plan.tracks_of(data) if not tracks.is_read for archive in tracks.archives]
    needed += data.archives(data.input_names(data.pending), "videos")
    return {path: download for path, download in data.downloads.items() if str(path) in needed and not path.exists()}


def download_notice(plan: Work) -> str:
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
