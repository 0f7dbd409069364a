"""Training on evidence from videos that its source has not seen, and calibrating on those that a member has not."""

import math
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
from mosformer.training.losses import class_weights
from mosformer.training.schedules import cosine, scale_rates
from mosformer.training.task import AUGMENTING, SHUFFLING, Batch, Draw, Rows, Task

_TEMPERATURES = np.geomspace(0.25, 32, 57)
# Neighbouring seconds are far from independent. For the plain filter, a typical segment counts as this many.
_LOOKS_A_SEGMENT = 12

# Simulated evidence is in logits, as a tuned encoder gives them on operations that it has not seen.
_MARGIN = 2.2  # by which the true phase leads, on average
_MARGIN_FACTORS = 0.3, 1.7  # since some phases are easier than others
_BIAS = 0.6  # for or against a phase, throughout an operation
_NOISES = {0.5: 0.6, 0.02: 0.9}  # how long each lasts, as a share of a typical segment, and its deviation


@dataclass(frozen=True)
class EnsembleBatch(Batch):
    all_parts: Tensor  # that of each second's video


class EvidenceTask(Task):
    """This task trains the ensemble. Given labels without any videos, it simulates the evidence.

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
        model.chain.count(self.data.labels)
        self.typical_segment = typical_segment(self.data.labels)
        self.weights = class_weights(self, self.settings.class_weights)
        self.inputs, self.phases, self.part_of = self._labelled_seconds()
        if not self.needs_ensemble:
            self.finish()  # so that validation does not read it either

    @property
    def is_simulated(self) -> bool:
        return self.model.source.is_a_classifier and len(self.data.videos) < self.settings.fewest_videos

    @property
    def needs_ensemble(self) -> bool:
        """Tell whether the ensemble can get any weight. If not, a step an epoch stands in for its training."""
        return not self.is_simulated or self.model.usual_share > 0

    def _labelled_seconds(self) -> tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.int64]]:
        """List the ensemble's input, the phase and the part at each second of the videos and their stretched copies."""
        rng, videos, found = self.rng(AUGMENTING), len(self.parts), []
        copied = np.resize(rng.permutation(videos), self.settings.stretched_copies if self.needs_ensemble else 0)
        for index, video in enumerate([*range(videos), *copied]):
            labels = self.data.labels[video]
            seconds = torch.arange(len(labels)) if index < videos else stretched(labels, self.settings.stretch, rng)
            inputs, phases = self.model.ensemble_inputs(self._evidence_of(video, seconds, rng)).cpu(), labels[seconds]
            is_labelled = phases != UNLABELLED
            found.append(
                (inputs[is_labelled], phases[is_labelled], torch.full_like(phases[is_labelled], self.parts[video]))
            )
        all_inputs, all_phases, all_parts = (torch.cat(column).numpy() for column in zip(*found, strict=True))
        return all_inputs, all_phases, all_parts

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
        """List placeholders, of which only the number counts, since each step draws its own seconds."""
        return np.arange(self.settings.batch_size * (self.settings.steps_per_epoch if self.needs_ensemble else 1))

    def _drawn(self, draw: Draw) -> Rows:
        return self.rng(SHUFFLING, draw.step).integers(len(self.phases), size=len(draw.samples))

    def read(self, draw: Draw) -> NDArray[Any]:
        return self.inputs[self._drawn(draw)[draw.rows]]

    def assemble(self, draw: Draw, stored: Tensor) -> EnsembleBatch:
        drawn = self._drawn(draw)
        rows, phases, parts = (
            upload(each, stored.device) for each in (draw.rows, self.phases[drawn], self.part_of[drawn])
        )
        return EnsembleBatch(stored, rows, phases, draw.counts, parts)

    def loss(self, batch: EnsembleBatch) -> Tensor:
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
            of_member = model(model.ensemble_inputs(evidence))[member]
            both = torch.stack([of_member, model.source.plain_likelihoods(evidence)], dim=1)
            likelihoods = exponents @ both.double()  # T×choices×phases
            scores.append(model.decode(likelihoods).cpu()[labels != UNLABELLED])
            truths.append(labels[labels != UNLABELLED])
        pairs = zip(scores, truths, strict=True)
        accuracies = torch.stack(
            [(each.argmax(dim=-1) == truth[:, None]).double().mean(dim=0) for each, truth in pairs]
        )
        best = int(accuracies.nanmean(dim=0).argmax())
        return best, best_temperature(torch.cat(scores)[:, best], torch.cat(truths))


def stretched(labels: Tensor, spread: float, rng: Generator) -> Tensor:
    """Return the seconds of a copy in which each segment has a pace of its own."""
    seconds, start = [], 0
    for length in labels.unique_consecutive(return_counts=True)[1].tolist():
        new_length = math.ceil(length * math.exp(rng.normal(0, spread)))
        seconds.append(start + torch.arange(new_length) * length // new_length)
        start += length
    return torch.cat(seconds)


def simulated_probabilities(labels: Tensor, phases: int, typical_segment: float, rng: Generator) -> Tensor:
    """Return what an uncertain classifier might make of each second, T×phases. Its mistakes come in spells."""
    truth = functional.one_hot(labels.clamp(min=0), phases) * (labels != UNLABELLED)[:, None]
    logits = _MARGIN * rng.uniform(*_MARGIN_FACTORS, phases) * truth.numpy() + rng.normal(0, _BIAS, phases)
    for share, deviation in _NOISES.items():
        kept = math.exp(-1 / (share * typical_segment))  # of the noise, from one second to the next
        noise = rng.normal(0, deviation, logits.shape)
        for second in range(1, len(noise)):
            noise[second] = kept * noise[second - 1] + math.sqrt(1 - kept**2) * noise[second]
        logits += noise
    return torch.from_numpy(logits.astype(np.float32)).softmax(dim=1)


def typical_segment(videos: Sequence[Tensor]) -> float:
    """Return the median length of the labelled segments, in seconds."""
    runs = (labels.unique_consecutive(return_counts=True) for labels in videos)
    return float(np.median(torch.cat([lengths[phases != UNLABELLED] for phases, lengths in runs])))


def best_temperature(scores: Tensor, truth: Tensor) -> float:
    """Minimise the Brier score. Under the cross-entropy, a few sure mistakes would make every answer unsure."""
    targets = functional.one_hot(truth, scores.shape[1])
    return float(min(_TEMPERATURES, key=lambda each: float(((scores / each).softmax(dim=1) - targets).square().sum())))
