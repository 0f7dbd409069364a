"""The stages that give a row its predictions: from its model, or from the files of someone else's method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mosformer.config.dataset import Dataset
from mosformer.config.description import ModelDescription
from mosformer.config.labels import PredictionFormat
from mosformer.config.section import Section
from mosformer.config.splits import Split
from mosformer.datasets.features import FeatureLayout
from mosformer.datasets.source_files import SourceFile, files_digest
from mosformer.evaluation.folders import read_prediction_folder
from mosformer.formats.model_file import model_checksum
from mosformer.formats.origins import Origin, read_origin, source_record, write_origin
from mosformer.formats.stores import Stores, open_frames, store_path
from mosformer.formats.tables import (
    Timeline,
    of_splits,
    output_details,
    read_hashes,
    read_label_table,
    read_probabilities,
    read_timelines,
    split_path,
    timelines_path,
    write_bare_predictions,
    write_predictions,
)
from mosformer.methods.catalogue import METHODS
from mosformer.methods.stages import is_offline
from mosformer.plan.plan import OtherPredictions
from mosformer.plan.rows import Tested, Transfer
from mosformer.stages import Files, WorkflowStage
from mosformer.versions import LABELS_VERSION

if TYPE_CHECKING:
    from torch import Tensor

    from mosformer.inference.model import Model


class PredictJob(Section):
    model: Path
    stores: Stores
    labels: Path  # the fold's folder. Only with `true_history` are any labels read
    true_history: bool
    batch_size: int
    compile: bool
    below: Path | None = None  # the predictions of the model that it is on top of, which then need not be run
    transfer: Transfer | None = None  # if the model was trained on another dataset
    accept_stale: bool = False


def predictions_origin(checksum: str, hashes: Mapping[str, str]) -> Origin:
    """Describe what predictions are made from. Held-out labels count, as they set each timeline and M* reads them."""
    return {"model": checksum, **of_splits(hashes, ["val", "test"])}


def predict(job: PredictJob, table: Path) -> None:
    from mosformer.layers.device import choose_device
    from mosformer.methods.models import load_run

    model = load_run(job.model, job.accept_stale).to(choose_device())
    origin = predictions_origin(model_checksum(job.model), read_hashes(job.labels))
    held_out = [timeline for timeline in read_timelines(timelines_path(job.labels)) if timeline.split != "train"]
    if job.transfer:
        _require_fair_test(job.transfer, model.description.first_stage, held_out)
    probabilities = _on_top_of(job.below, model, held_out) if job.below else _recognise(job, model, held_out)
    details = output_details(model.description.caveat, is_offline(model.description))
    write_predictions(table, held_out, [beliefs.numpy() for beliefs in probabilities], model.phases, **details)
    write_origin(table, origin)


def _recognise(job: PredictJob, model: Model, timelines: Sequence[Timeline]) -> list[Tensor]:
    from mosformer.inference.stream import require_online
    from mosformer.inference.videos import read_split

    videos = model.videos_in(job.stores, timelines)
    if model.description.method not in METHODS:  # ours are held to it by the tests
        require_online(model, videos[0])
    if job.compile and model.device.type == "cuda":
        model.compile_for_inference(job.batch_size, videos[0])
    if job.true_history:
        history = [*read_split(job.labels, "val")[1], *read_split(job.labels, "test")[1]]
        return model.stream().recognise_told(videos, job.batch_size, history)
    return model.stream().recognise(videos, job.batch_size)


def _on_top_of(table: Path, model: Model, timelines: Sequence[Timeline]) -> list[Tensor]:
    import torch

    from mosformer.inference.stream import StackedStream

    outputs, stream = read_probabilities(table), model.stream()
    assert isinstance(stream, StackedStream)
    return [torch.cat(list(stream.above.follow(outputs[timeline.video], 1))).cpu() for timeline in timelines]


def _require_fair_test(transfer: Transfer, first_stage: ModelDescription, held_out: Sequence[Timeline]) -> None:
    """Check the test videos again, since planning could not see those that had yet to be downloaded."""
    timelines = read_timelines(timelines_path(transfer.source_labels))
    trained = _origins(transfer.source_stores, timelines, *transfer.learnt_from)
    transfer.require_unseen(trained, _origins(transfer.target_stores, held_out, "test"))
    if first_stage.features and first_stage.channels:
        taken = FeatureLayout(transfer.source, 0, first_stage.channels, first_stage.features.columns)
        given = FeatureLayout.of_store(open_frames(store_path(transfer.target_stores, held_out[0].video)))
        transfer.require_same_features(taken, given)


def _origins(stores: Path, timelines: Sequence[Timeline], *splits: Split) -> dict[str, Origin]:
    videos = [timeline.video for timeline in timelines if timeline.split in splits]
    return {video: read_origin(source_record(store_path(stores, video))) or {} for video in videos}


class PredictionsOf(NamedTuple):
    tested: Tested
    true_history: bool

    @property
    def table(self) -> Path:
        return self.tested.folder.predictions(self.true_history)


class PredictStage(WorkflowStage[PredictionsOf]):
    work, outputs = predict, ["{results}/runs/{id}.parquet"]

    def planned(self) -> dict[str, PredictionsOf]:
        tests = [*(Tested(run, run.fold) for run in self.plan.runs.values()), *self.plan.transfers]
        tables = [PredictionsOf(tested, true_history) for tested in tests for true_history in (False, True)]
        return {str(each.table.relative_to(self.plan.results / "runs").with_suffix("")): each for each in tables}

    def is_done(self, predictions: PredictionsOf, output: Path) -> bool:
        run, fold = predictions.tested
        return self.plan.ledger.is_current(
            output,
            predictions_origin(run.checksum, fold.all_hashes),
            lambda: predictions_origin(run.checksum, read_hashes(fold.folder)),
        )

    def inputs(self, predictions: PredictionsOf) -> Files:
        """No labels are among them, unless the variant asks for the true history."""
        plan, (run, fold) = self.plan, predictions.tested
        if below := plan.predictions_below(predictions.tested):
            read = [] if plan.decided else [below]  # A cluster's job would take it for an output of its own.
        else:
            read = plan.files_of(plan.inference_input(run, fold), fold.videos)
        labels = fold.tables("val", "test") if predictions.true_history else fold.tables()
        return [run.folder.model, *read, *labels, *run.fold.tables()]

    def job(self, predictions: PredictionsOf) -> PredictJob:
        plan = self.plan
        run, fold = predictions.tested
        return PredictJob(
            model=run.folder.model,
            stores=plan.inference_stores(run, fold),
            labels=fold.folder,
            true_history=predictions.true_history,
            batch_size=run.inference_batch_size,
            compile=plan.settings.compute.compile,
            below=plan.predictions_below(predictions.tested),
            transfer=plan.transfers.get(predictions.tested),
            accept_stale=plan.settings.stale == "accept",
        )


class OtherPredictionsJob(Section):
    folder: Path  # the user's
    layout: PredictionFormat
    dataset: Dataset
    labels: Path


def other_predictions_origin(folder: Path, layout: PredictionFormat, hashes: Mapping[str, str]) -> Origin:
    files = [SourceFile(path) for path in sorted(folder.glob("[!.]*")) if path.is_file()]
    return {
        "files": files_digest(files),
        "test labels": hashes.get("test labels"),
        "version": LABELS_VERSION,
        "fps": layout.fps,
        "column": layout.column,
    }


def read_other_predictions(job: OtherPredictionsJob, table: Path) -> None:
    origin = other_predictions_origin(job.folder, job.layout, read_hashes(job.labels))
    truth = read_label_table(split_path(job.labels, "test"))
    predictions = read_prediction_folder(job.folder, truth, job.dataset, job.layout)
    write_bare_predictions(table, predictions, job.dataset.phases)
    write_origin(table, origin)


class OtherPredictionsStage(WorkflowStage[OtherPredictions]):
    work, outputs = read_other_predictions, ["{results}/others/{id}/predictions.parquet"]

    def planned(self) -> dict[str, OtherPredictions]:
        return self.plan.other_predictions

    def is_done(self, other: OtherPredictions, output: Path) -> bool:
        fold, folder, layout = other
        return self.plan.ledger.is_current(output, other_predictions_origin(folder, layout, fold.hashes))

    def inputs(self, other: OtherPredictions) -> Files:
        return other.fold.tables("test")

    def job(self, other: OtherPredictions) -> OtherPredictionsJob:
        fold, folder, layout = other
        return OtherPredictionsJob(folder=folder, layout=layout, dataset=fold.dataset, labels=fold.folder)
