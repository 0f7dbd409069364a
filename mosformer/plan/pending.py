"""The work that has yet to be done, judged by content.

Snakemake goes by dates and by its own records. Those miss a file that was replaced by an older one, and would throw
away a week's training after a `touch`. So each rule that is costly, or that reads users' files, matches only what is
pending here, and is then always run. What is current has no rule, so nothing can make Snakemake delete it.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from mosformer.config.dataset import Download
from mosformer.formats.label_tables import read_hashes
from mosformer.formats.origins import Origin, read_origin
from mosformer.plan.data import PlannedData
from mosformer.plan.features import PlannedFeatures
from mosformer.plan.plan import OtherPredictions, Plan
from mosformer.plan.reports import PlannedCases, plan_cases
from mosformer.plan.rows import Tested
from mosformer.runs.folder import RunFolder
from mosformer.runs.origins import cases_origin, other_predictions_origin, predictions_origin

Item = TypeVar("Item")


class StoreOf(NamedTuple):
    data: PlannedData
    video: str


class ArchiveOf(NamedTuple):
    data: PlannedData
    download: Download


class PartOf(NamedTuple):
    features: PlannedFeatures
    videos: list[str]


class PredictionsOf(NamedTuple):
    tested: Tested
    true_history: bool

    @property
    def table(self) -> Path:
        return self.tested.folder.predictions(self.true_history)


class Pending:
    """Each dictionary is keyed by its rule's wildcard. In a cluster's job all is pending: it does as it was told."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.all_cases = plan, plan_cases(plan)
        datasets = plan.data.values()
        self.synthetic = self._select(
            {data.synthetic_id: data for data in datasets if data.synthetic_id},
            lambda data: Path(*data.location.places).exists(),
        )
        self.archives = {
            str(path): ArchiveOf(data, download)
            for data in datasets
            for path, download in data.downloads.items()
            if not path.exists()
        }
        self.hub_weights = {str(path): name for path, name in plan.hub_weights.items() if not path.exists()}
        self.stores = self._select(
            {
                f"{data.folder.relative_to(plan.results)}/{video}": StoreOf(data, video)
                for data in datasets
                for video in data.dataset.videos
            },
            lambda store: store.video not in store.data.pending,
        )
        self.feature_files = self._select(
            {data.id: data for data in datasets if data.dataset.features_file}, lambda data: not data.pending
        )
        self.unread = self._select(plan.folds, lambda fold: fold.is_read)
        self.unaligned = self._select(plan.folds, lambda fold: fold.is_aligned)
        self.steps = self._select(plan.steps, lambda steps: steps.is_read)
        self.parts = self._select(
            {
                f"{id}/{part}": PartOf(features, videos)
                for id, features in plan.features.items()
                for part, videos in features.parts.items()
            },
            lambda part: set(part.videos).isdisjoint(part.features.pending),
        )
        runs = {f"{id}/{run.folder.edition}": run for id, run in plan.runs.items()}
        unmade = self._select(runs, lambda run: run.folder.model.exists())
        self.trainings = {id: run for id, run in unmade.items() if not run.checkpoint}
        self.imports = {id: run for id, run in unmade.items() if run.checkpoint}
        tests = [*(Tested(run, run.fold) for run in runs.values()), *plan.transfers]
        predictions = [PredictionsOf(tested, true_history) for tested in tests for true_history in (False, True)]
        self.predictions = self._select(
            {str(each.table.relative_to(plan.results / "runs").with_suffix("")): each for each in predictions},
            self._is_predicted,
        )
        self.others = {
            id: other for id, other in plan.other_predictions.items() if plan.decided or not self._is_read(id, other)
        }
        self.cases = {
            id: cases for id, cases in self.all_cases.items() if plan.decided or not self._is_found(id, cases)
        }

    def files_of(self, stores: PlannedData | PlannedFeatures, videos: Collection[str] | None = None) -> list[Path]:
        """What a job waits for before it reads these videos' stores, or all: for features, their jobs' records."""
        videos = stores.videos if videos is None else videos
        if isinstance(stores, PlannedFeatures):
            records = {stores.folder / f"{part}.json": own for part, own in stores.parts.items()}
            outdated = {path for path in records if f"{stores.id}/{path.stem}" in self.parts}
        elif stores.dataset.features_file:
            records = {stores.folder / "read.done": stores.videos}
            outdated = set(records) if stores.id in self.feature_files else set()
        else:
            return [stores.store(video) for video in videos]
        unmade = set() if self.plan.decided else set(videos).intersection(stores.pending)
        # One that exists is kept among the inputs, or Snakemake would see them change.
        return [
            path
            for path, own in records.items()
            if unmade.intersection(own) or (path.exists() and path not in outdated)
        ]

    def sources_of(self, part: PartOf) -> list[Path]:
        """Frames whose features are done may stay deleted."""
        videos = [] if self.plan.decided else [video for video in part.videos if video in part.features.pending]
        return self.files_of(part.features.source, videos)

    def _select(self, items: Mapping[str, Item], is_done: Callable[[Item], bool]) -> dict[str, Item]:
        return {id: item for id, item in items.items() if self.plan.decided or not is_done(item)}

    def _is_current(self, output: Path, expected: Origin, presume: Callable[[], Origin]) -> bool:
        return expected.items() <= self.plan.ledger.recorded(output, presume).items()

    def _is_predicted(self, predictions: PredictionsOf) -> bool:
        (run, fold), table = predictions.tested, predictions.table
        return table.exists() and self._is_current(
            table,
            predictions_origin(run.checksum, fold.all_hashes),
            lambda: predictions_origin(run.checksum, read_hashes(fold.folder)),
        )

    def _is_read(self, id: str, other: OtherPredictions) -> bool:
        table = RunFolder(self.plan.results / "others" / id).predictions()
        return table.exists() and read_origin(table) == other_predictions_origin(
            other.folder, other.layout, other.fold.hashes
        )

    def _is_found(self, id: str, cases: PlannedCases) -> bool:
        record, folds = self.plan.results / "cases" / f"{id}.json", {run.fold for run in cases.runs}
        by_folder = {str(run.folder.path): run for run in cases.runs}
        runs = [by_folder[run.folder] for row in cases.panel.rows for run in row.runs]
        return record.exists() and self._is_current(
            record,
            cases_origin([run.checksum for run in runs], {fold.number: fold.all_hashes for fold in folds}),
            lambda: cases_origin(
                [run.checksum for run in runs], {fold.number: read_hashes(fold.folder) for fold in folds}
            ),
        )
