"""Starting any method's training."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from mosformer.config.description import ModelDescription
from mosformer.config.method import EncoderSettings
from mosformer.config.settings import Compute
from mosformer.datasets.features import FeatureLayout
from mosformer.formats.tensors import read_model_file
from mosformer.inference.model import Model
from mosformer.inference.videos import LabelledVideos, Video
from mosformer.layers.checkpoints import Part
from mosformer.layers.device import choose_device, device_name
from mosformer.layers.normalisation import with_normalisation
from mosformer.methods.catalogue import find_method
from mosformer.methods.models import build_model
from mosformer.methods.stages import StartingWeights, Training, parse_description
from mosformer.training.micro_batches import choose_micro_batch
from mosformer.training.ranks import Ranks
from mosformer.training.trainer import Trainer

log = logging.getLogger(__name__)


def with_features_like(description: ModelDescription, layout: FeatureLayout) -> ModelDescription:
    """Give a description the width and the columns of its features, which are known only once they are read."""
    assert description.features
    update: dict[str, Any] = {"features": description.features.model_copy(update={"columns": layout.columns})}
    if description.earlier:
        update["earlier"] = with_features_like(description.earlier, layout)
    else:
        update["channels"] = layout.channels
    return description.model_copy(update=update)


def new_model(
    training: Training, weights: StartingWeights, videos: Sequence[Video] = (), stores: Path | None = None
) -> Model:
    """Build a model as it is before its first step on `videos`, which are in the folder `stores`."""
    description = training.model
    if weights.encoder and description.settings.encoder:
        encoder = with_normalisation(description.settings.encoder, weights.encoder, stores)
        description = _with_encoder(description, encoder)
    if weights.earlier:
        earlier_weights, stored = read_model_file(weights.earlier)
        first_stage = parse_description(stored, weights.earlier, stored=True).first_stage
        description = _with_encoder(description, first_stage.settings.encoder)
    torch.manual_seed(training.seed)
    model = build_model(description)
    if weights.encoder:
        model.load_encoder_weights(weights.encoder)
    if model.encoder and weights.earlier:
        model.encoder.load_state_dict(earlier_weights)
    if videos:
        model.adapt(videos)
    if weights.initial:
        model.load_initial_weights(weights.initial, Part(training.settings.initial_weights_part))
    return model


def _with_encoder(description: ModelDescription, encoder: EncoderSettings | None) -> ModelDescription:
    """Give the first stage these settings for its frozen encoder, so that the model's file has its normalisation."""
    if description.earlier:
        return description.model_copy(update={"earlier": _with_encoder(description.earlier, encoder)})
    return description.model_copy(update={"settings": description.settings.model_copy(update={"encoder": encoder})})


def new_trainer(model: Model, training: Training, data: LabelledVideos, compute: Compute, ranks: Ranks) -> Trainer:
    device = choose_device()
    if compute.gpus and device.type == "cpu" and ranks.is_main:
        log.warning("no GPU was found, so this training runs on the CPU")
    task = find_method(training.model.method).task(model.to(device), data, training.settings, training.seed, ranks)
    first_batch = task.batch(0)
    kernels = ranks.gather(model.choose_kernels(len(first_batch.rows), training=True) if ranks.is_main else {})[0]
    model.use_kernels(kernels)  # before the probe, since some need more memory than others
    micro_batch = choose_micro_batch(task, first_batch, compute.micro_batch)
    log.info("%d x %s, %d samples at once", ranks.count, device_name(device), micro_batch)
    trainer = Trainer(task, micro_batch, compiles=compute.compile and device.type == "cuda")
    trainer.use_kernels(kernels)
    return trainer
