"""Training the laptop preset's rows without the workflow, and comparing them."""

from collections.abc import Mapping, Sequence

import torch

from mosformer.config.description import ModelDescription
from mosformer.config.reports import BootstrapSettings
from mosformer.config.settings import load_settings
from mosformer.evaluation.results import summarise
from mosformer.evaluation.scored import Scored
from mosformer.evaluation.significance import gains_over
from mosformer.inference.model import Model
from mosformer.inference.videos import LabelledVideos
from mosformer.methods.catalogue import find_method
from mosformer.methods.models import build_model
from mosformer.methods.stages import last_stage
from mosformer.training.ranks import ALONE
from mosformer.training.trainer import Trainer

SEEDS = (0, 1, 2)
_ENCODER = "test_vit"  # timm's smallest. It is never run: it only sets the width of the features


def train(variant: str, data: LabelledVideos, phases: int, seed: int, encoder: str = _ENCODER) -> Model:
    """On features as wide as the encoder's. MoSFormer's rows take fewer epochs where the videos are many."""
    epochs = 2 if len(data.videos) >= 40 else 6
    frozen = {"encoder": {"name": encoder, "weights": None, "tuned_blocks": 0}, "window": {"size": 224}}
    settings = load_settings({"preset": "laptop", "model": frozen, "training": {"epochs": epochs}})
    stage, names = last_stage(settings, variant), list(map(str, range(phases)))
    torch.manual_seed(seed)
    model = build_model(ModelDescription(method=stage.method, settings=stage.model, phases=names))
    task = find_method(stage.method).task(model, data, stage.training, seed, ALONE)
    trainer = Trainer(task, stage.training.batch_size)
    for batch in task.batches():
        trainer.step(batch)
    task.finish()
    return model


def score(model: Model, test: LabelledVideos) -> Scored:
    names, found = [video.name for video in test.videos], model.stream().recognise(test.videos, batch_size=64)
    truth = {name: labels.numpy() for name, labels in zip(names, test.labels, strict=True)}
    return Scored(
        truth, {name: each.argmax(dim=1).numpy() for name, each in zip(names, found, strict=True)}, model.phases
    )


def print_comparison(title: str, rows: Mapping[str, Sequence[Scored]], against: Sequence[str]) -> None:
    """Each row has one entry a seed and fold. Its gain in accuracy is given over those of `against` above it."""
    headings = ["Accuracy", "Jaccard", "Segments", *(f"Over {other}" for other in against)]
    print(f"\n| {title} | {' | '.join(headings)} |\n|{' --- |' * (len(headings) + 1)}")
    for index, (name, runs) in enumerate(rows.items()):
        scores = summarise(runs, "pooled").mean
        cells = [f"{scores[metric]:.1f}" for metric in ("accuracy", "jaccard", "segments")]
        cells += [_gain(rows[other], runs) if other in list(rows)[:index] else "" for other in against]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _gain(theirs: Sequence[Scored], ours: Sequence[Scored]) -> str:
    value, interval = gains_over(theirs, ours, "pooled", BootstrapSettings()).metrics["accuracy"]
    return f"{value:+.1f}" + (" [{:+.1f}, {:+.1f}]".format(*interval) if interval else "")
