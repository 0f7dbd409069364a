"""Recognises the validation and test videos."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from mosformer.config.description import ModelDescription
from mosformer.config.splits import Split
from mosformer.datasets.features.reading import FeatureLayout
from mosformer.formats.label_tables import read_hashes, timelines_path
from mosformer.formats.model_header import model_checksum
from mosformer.formats.origins import Origin, read_origin, source_record, write_origin
from mosformer.formats.predictions import output_details, read_probabilities, write_predictions
from mosformer.formats.stores import open_frames, store_path
from mosformer.formats.timelines import Timeline, read_timelines
from mosformer.inference.model import Model
from mosformer.inference.stream import StackedStream, require_online
from mosformer.inference.videos import read_split
from mosformer.layers.device import choose_device
from mosformer.methods.catalogue import METHODS
from mosformer.methods.models import load_run
from mosformer.methods.stages import is_offline
from mosformer.plan.jobs import PredictJob
from mosformer.runs.origins import predictions_origin
from mosformer.runs.transfers import Transfer
from workflow_scripts.gpu import take_gpu
from workflow_scripts.job import run


def predict(job: PredictJob, table: Path) -> None:
    model = load_run(job.model).to(choose_device())
    origin = predictions_origin(model_checksum(job.model), read_hashes(job.labels))
    held_out = [timeline for timeline in read_timelines(timelines_path(job.labels)) if timeline.split != "train"]
    if job.transfer:
        _require_fair_test(job.transfer, model.description.first_stage, held_out)
    probabilities = _on_top_of(job.below, model, held_out) if job.below else _recognise(job, model, held_out)
    details = output_details(model.description.caveat, is_offline(model.description))
    write_predictions(table, held_out, [beliefs.numpy() for beliefs in probabilities], model.phases, **details)
    write_origin(table, origin)


def _recognise(job: PredictJob, model: Model, timelines: Sequence[Timeline]) -> list[Tensor]:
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
    outputs, stream = read_probabilities(table), model.stream()
    assert isinstance(stream, StackedStream)
    return [torch.cat(list(stream.above.follow(outputs[timeline.video], 1))).cpu() for timeline in timelines]


def _require_fair_test(transfer: Transfer, first_stage: ModelDescription, held_out: Sequence[Timeline]) -> None:
    """Planning cannot tell while videos have yet to be downloaded."""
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


if __name__ == "__main__":
    run(predict, first=take_gpu)
