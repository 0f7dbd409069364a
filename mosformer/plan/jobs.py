"""What each job is told: one typed value, as JSON on its command line. Its outputs follow that."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Self

from mosformer.config.dataset import Dataset, Download, FrameSettings
from mosformer.config.labels import PredictionFormat
from mosformer.config.reports import BootstrapSettings, FigureSettings, GainsSettings, LatexSettings, Table3Settings
from mosformer.config.section import Section
from mosformer.config.settings import Compute
from mosformer.config.splits import Part, Split
from mosformer.datasets.sources import Location
from mosformer.datasets.steps import StepTrack
from mosformer.formats.label_tables import as_read_path
from mosformer.formats.stores import Stores
from mosformer.methods.stages import Description, StartingWeights, Training, basis_of
from mosformer.runs.comparison import Comparison, Panel
from mosformer.runs.record import report_code_digest
from mosformer.runs.transfers import Transfer

if TYPE_CHECKING:  # a job needs these types, and none of the planning
    from mosformer.plan.data import PlannedData
    from mosformer.plan.final import PlannedFinal
    from mosformer.plan.folds import PlannedFold, PlannedSteps
    from mosformer.plan.pending import PartOf, PredictionsOf
    from mosformer.plan.plan import Plan
    from mosformer.plan.reports import PlannedCases
    from mosformer.plan.runs import PlannedRun


class SynthesisJob(Section):
    dataset: Dataset


class DownloadJob(Section):
    download: Download
    licence: str
    accepted: list[str]
    notice: str


class FetchJob(Section):
    name: str  # on the hub


class LabelsJob(Section):
    location: Location
    dataset: Dataset


class StepsJob(Section):
    location: Location
    track: StepTrack
    as_read: Path  # the fold's phases

    @classmethod
    def of(cls, steps: "PlannedSteps") -> Self:
        return cls(location=steps.fold.data.location, track=steps.track, as_read=as_read_path(steps.fold.folder))


class ExtractJob(Section):
    location: Location
    dataset: Dataset
    videos: list[str]
    frames: FrameSettings
    threads: int

    @classmethod
    def of(cls, data: "PlannedData", videos: list[str], threads: int = 1) -> Self:
        return cls(location=data.location, dataset=data.dataset, videos=videos, frames=data.frames, threads=threads)


class AlignJob(Section):
    dataset: Dataset
    as_read: Path
    stores: Path


class EncodeJob(Section):
    frozen: Description | None  # a model that has the frozen encoder; none if `weights` is an earlier stage
    weights: Path
    sources: Path
    videos: list[str]

    @classmethod
    def of(cls, part: "PartOf") -> Self:
        features = part.features
        return cls(frozen=features.frozen, weights=features.weights, sources=features.source.folder, videos=part.videos)


class Teacher(Section):
    """A model whose outputs a training learns from, on videos that it has not seen."""

    model: Path
    stores: Stores
    batch_size: int
    left_out: Part | None = None  # of the training videos. Without one, they are the validation videos

    @classmethod
    def of(cls, run: "PlannedRun", plan: "Plan") -> Self:
        stores, left_out = _inference_stores(run, run.fold, plan), run.training.leaves_out
        return cls(model=run.folder.model, stores=stores, batch_size=run.inference_batch_size, left_out=left_out)


class TrainJob(Section):
    training: Training
    weights: StartingWeights
    labels: Path  # the fold's folder
    steps: Path | None = None  # their table, if it learns them
    validation_split: Split
    stores: Path  # that the network reads
    own_stores: Path  # the dataset's
    is_on_top: bool = False  # of another model, whose outputs it reads
    teachers: list[Teacher] = []
    compute: Compute
    accept_stale: bool = False

    @classmethod
    def of(cls, run: "PlannedRun", plan: "Plan") -> Self:
        return cls(
            training=run.training,
            weights=run.weights,
            labels=run.fold.folder,
            steps=run.steps.table if run.steps else None,
            validation_split=run.validation_split,
            stores=plan.training_input(run).folder,
            own_stores=run.fold.data.folder,
            is_on_top=run.is_on_top,
            teachers=[Teacher.of(teacher, plan) for teacher in run.teachers],
            compute=plan.settings.compute,
            accept_stale=plan.settings.stale == "accept",
        )

    @property
    def gpus(self) -> int:
        """No more than a batch has samples for. Each rank would run all teachers, which is nearly all the work."""
        return min(self.compute.gpus, 1 if self.is_on_top else self.training.settings.batch_size)


class PilotJob(Section):
    train: TrainJob
    is_last_stage: bool
    on_noise: bool = False  # in place of the features of a stage that has yet to be trained
    passes_for_others: dict[Split, int] = {}  # of inference, which the rows on top of it make
    versions: dict[str, object]  # so that the pilot is taken again once the method has changed

    @classmethod
    def of(cls, run: "PlannedRun", plan: "Plan") -> Self:
        basis = basis_of(run.training.model, {})
        is_last = all(other.earlier is not run or other.is_on_top for other in plan.table_runs)
        train = TrainJob.of(run, plan).model_copy(update={"accept_stale": False})
        versions = {**basis.versions, **basis.code}
        passes: Counter[Split] = Counter()
        for above in (other for other in plan.table_runs if other.is_on_top and other.earlier is run):
            passes.update({"train" if teacher.training.leaves_out else "val" for teacher in above.teachers})
        on_noise = plan.reads_trained_features(run)
        return cls(train=train, is_last_stage=is_last, on_noise=on_noise, passes_for_others=passes, versions=versions)


class PilotSummaryJob(Section):
    records: dict[str, Path]  # by run


class PredictJob(Section):
    model: Path
    stores: Stores
    labels: Path  # the fold's folder. Only with `true_history` are any labels read
    true_history: bool
    batch_size: int
    compile: bool
    below: Path | None = None  # the predictions of the model that it is on top of, which then need not be run
    transfer: Transfer | None = None  # if the model was trained on another dataset

    @classmethod
    def of(cls, predictions: "PredictionsOf", plan: "Plan") -> Self:
        run, fold = predictions.tested
        return cls(
            model=run.folder.model,
            stores=_inference_stores(run, fold, plan),
            labels=fold.folder,
            true_history=predictions.true_history,
            batch_size=run.inference_batch_size,
            compile=plan.settings.compute.compile,
            below=plan.predictions_below(predictions.tested),
            transfer=plan.transfers.get(predictions.tested),
        )


class OtherPredictionsJob(Section):
    folder: Path  # the user's
    layout: PredictionFormat
    dataset: Dataset
    labels: Path


class CasesJob(Section):
    panel: Panel  # with two rows: the baseline, then M
    settings: Table3Settings
    stores: dict[str, Stores]  # by a run's folder

    @classmethod
    def of(cls, cases: "PlannedCases", plan: "Plan") -> Self:
        stores = {str(run.folder.path): _inference_stores(run, run.fold, plan) for run in cases.runs}
        return cls(panel=cases.panel, settings=cases.settings, stores=stores)


class MetricsJob(Section):
    comparison: Comparison
    accept_stale: bool
    known_stale: list[str]
    code: str  # so that scores, and all that follows from them, are made again when their code changes


class ReportJob(Section):
    """For tables, figures and the page."""

    comparison: Comparison
    metrics: Path
    bootstrap: BootstrapSettings = BootstrapSettings()
    figure: FigureSettings = FigureSettings()
    gains: GainsSettings = GainsSettings()
    latex: LatexSettings = LatexSettings()
    tables: list[str] = []
    cases: list[Path] = []
    costs: Path | None = None
    curves: Path | None = None
    agreement: Path | None = None


class CostJob(Section):
    runs: list[str]  # their folders
    compile: bool


class DocumentJob(Section):
    tables: list[Path]
    latex: LatexSettings


class FinalJob(Section):
    """Each panel has the chosen row, and then its offline form if it has one."""

    trained: Panel  # on all videos
    held_out: Panel
    reviewed: int
    licences: dict[str, str]
    accept_stale: bool
    known_stale: list[str]
    code: str

    @classmethod
    def of(cls, final: "PlannedFinal", plan: "Plan") -> Self:
        return cls(
            trained=final.trained,
            held_out=final.held_out,
            reviewed=len(final.runs[0].fold.dataset.reviewed),
            licences=final.licences,
            accept_stale=plan.settings.stale == "accept",
            known_stale=plan.decisions.stale,
            code=report_code_digest(),
        )


class FilesJob(Section):
    """For a job that needs nothing but its inputs."""

    files: list[Path]


def _inference_stores(run: "PlannedRun", fold: "PlannedFold", plan: "Plan") -> Stores:
    stores = plan.inference_input(run, fold)
    return Stores(folder=stores.folder, are_encoded=stores is not fold.data)
