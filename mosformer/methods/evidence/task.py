"""Training on evidence from videos that its source has not seen, and calibrating on those that a member has not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from mosformer.errors import InputError
from mosformer.formats.phases import UNLABELLED
from mosformer.inference.videos import Video
from mosformer.layers.device import upload
from mosformer.methods.evidence import HMMTraining
from mosformer.methods.evidence.network import HMM
from mosformer.methods.evidence.simulation import simulated_probabilities, stretched
from mosformer.training.losses import class_weights
from mosformer.training.schedules import cosine, scale_rates
from mosformer.training.task import AUGMENTING, SHUFFLING, Batch, Draw, Rows, Task

_TEMPERATURES = np.geomspace(0.25, 32, 57)
# Neighbouring seconds are far from independent. For the plain filter, a typical segment counts as this many.
_LOOKS_A_SEGMENT = 12


@dataclass(frozen=True)
class PartedBatch(Batch):
    all_parts: Tensor  # that of each second's video


class EvidenceTask(Task):
    """On top of another model, it may be given labels without any videos. It then simulates the evidence.

    So it does if a classifier's evidence is of few videos, since it would learn the mistakes on just those.
    """

    model: HMM
    settings: HMMTraining

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        model, videos = self.model, len(self.data.labels)
        if videos < 2:
            raise InputError(f"{model.description.method}: it needs two videos to learn from, so as to hold one out")
        part_count = min(model.settings.members, videos)
        self.parts = [video % part_count for video in range(videos)]
        self.held_out = torch.arange(model.settings.members, device=model.device) % part_count  # by each member
        self.evidence = model.source.learn(self.data, self.parts, self.settings.classifier_penalty)
        self.is_simulated = model.source.is_a_classifier and len(self.evidence) < self.settings.fewest_videos
        model.chain.count(self.data.labels)
        self.typical_segment = typical_segment(self.data.labels)
        self.weights = class_weights(self, self.settings.class_weights)
        self.known, self.phases, self.part_of = self._labelled_seconds()

    def _labelled_seconds(self) -> tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.int64]]:
        """Of the videos and their stretched copies: what is known at each, its phase, and its video's part."""
        rng, videos, found = self.rng(AUGMENTING), len(self.parts), []
        copied = np.resize(rng.permutation(videos), self.settings.stretched_copies)
        for index, video in enumerate([*range(videos), *copied]):
            labels = self.data.labels[video]
            seconds = torch.arange(len(labels)) if index < videos else stretched(labels, self.settings.stretch, rng)
            known, phases = self.model.known(self._evidence_of(video, seconds, rng)).cpu(), labels[seconds]
            is_labelled = phases != UNLABELLED
            found.append(
                (known[is_labelled], phases[is_labelled], torch.full_like(phases[is_labelled], self.parts[video]))
            )
        all_known, all_phases, all_parts = (torch.cat(column).numpy() for column in zip(*found, strict=True))
        return all_known, all_phases, all_parts

    def _evidence_of(self, video: int, seconds: Tensor, rng: Generator) -> Tensor:
        if not self.is_simulated:
            return self.evidence[video][seconds]
        labels, source = self.data.labels[video][seconds], self.model.source
        views = (
            simulated_probabilities(labels, source.phases, self.typical_segment, rng)
            for _ in range(source.width // source.phases)
        )
        return torch.cat(list(views), dim=1).to(self.model.device)

    def list_samples(self) -> Rows:
        """Only their number counts: each step draws its own seconds."""
        return np.arange(self.settings.steps_per_epoch * self.settings.batch_size)

    def _drawn(self, draw: Draw) -> Rows:
        return self.rng(SHUFFLING, draw.step).integers(len(self.phases), size=len(draw.samples))

    def read(self, draw: Draw) -> NDArray[Any]:
        return self.known[self._drawn(draw)[draw.rows]]

    def assemble(self, draw: Draw, stored: Tensor) -> PartedBatch:
        drawn = self._drawn(draw)
        rows, phases, parts = (
            upload(each, stored.device) for each in (draw.rows, self.phases[drawn], self.part_of[drawn])
        )
        return PartedBatch(stored, rows, phases, draw.counts, parts)

    def loss(self, batch: PartedBatch) -> Tensor:
        logits = self.model.ensemble(batch.inputs).transpose(1, 2)  # members×phases×N
        targets = batch.phases.expand(len(logits), -1)
        losses = functional.cross_entropy(
            logits, targets, reduction="none", label_smoothing=self.settings.label_smoothing
        )
        is_seen = batch.all_parts[batch.rows] != self.held_out[:, None]
        return (losses * is_seen * self.weights[batch.phases]).mean()

    def optimiser(self) -> torch.optim.Optimizer:
        parameters, settings = self.model.ensemble.parameters(), self.settings
        return torch.optim.AdamW(parameters, settings.learning_rate, weight_decay=settings.weight_decay)

    def before_step(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        scale_rates(optimiser, cosine(step / self.steps))

    def recognise(self, videos: Sequence[Video]) -> list[Tensor]:
        return self.model.own_stream().recognise(videos, self.recognised_at_once)

    @torch.no_grad()
    def finish(self) -> None:
        """Choose the exponents and the temperature, by what each member makes of the videos that it held out."""
        model, plain = self.model.eval(), min(_LOOKS_A_SEGMENT / self.typical_segment, 1)
        choices = [(exponent, model.settings.plain_exponent) for exponent in model.settings.exponents]
        if model.source.is_a_classifier:
            choices = [(model.usual_share * plain, plain), (0, plain), *choices]
        best, temperature = (0, model.usual_temperature) if self.is_simulated else self._best_of(choices)
        model.exponent.fill_(choices[best][0])
        model.plain_exponent.fill_(choices[best][1])
        model.temperature.fill_(temperature)

    def _best_of(self, choices: Sequence[tuple[float, float]]) -> tuple[int, float]:
        """Return the most accurate pair of exponents, the ensemble's and the plain one, and its temperature."""
        model, scores, truths = self.model, [], []
        exponents = torch.tensor(choices, dtype=torch.float64, device=model.device)
        for evidence, labels, member in zip(self.evidence, self.data.labels, self.parts, strict=True):
            both = torch.stack([model(model.known(evidence))[member], model.source.plain_likelihoods(evidence)], dim=1)
            likelihoods = exponents @ both.double()  # T×choices×phases
            scores.append(model.decode(likelihoods).cpu()[labels != UNLABELLED])
            truths.append(labels[labels != UNLABELLED])
        pairs = zip(scores, truths, strict=True)
        accuracies = torch.stack(
            [(each.argmax(dim=-1) == truth[:, None]).double().mean(dim=0) for each, truth in pairs]
        )
        best = int(accuracies.nanmean(dim=0).argmax())
        return best, best_temperature(torch.cat(scores)[:, best], torch.cat(truths))


def typical_segment(courses: Sequence[Tensor]) -> float:
    """Return the median length of the labelled segments, in seconds."""
    runs = (course.unique_consecutive(return_counts=True) for course in courses)
    return float(np.median(torch.cat([lengths[phases != UNLABELLED] for phases, lengths in runs])))


def best_temperature(scores: Tensor, truth: Tensor) -> float:
    """By the Brier score. Under the cross-entropy, a few sure mistakes would make every answer unsure."""
    targets = functional.one_hot(truth, scores.shape[1])
    return float(min(_TEMPERATURES, key=lambda each: float(((scores / each).softmax(dim=1) - targets).square().sum())))
