"""Made-up variations of a labelled operation: another pace, and the mistakes that a classifier might make on it."""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from mosformer.formats.phases import UNLABELLED

# In logits, as a tuned encoder gives them on operations that it has not seen.
_MARGIN = 2.2  # by which the true phase leads, on average
_MARGIN_FACTORS = 0.3, 1.7  # since some phases are easier than others
_BIAS = 0.6  # for or against a phase, throughout an operation
_NOISES = {0.5: 0.6, 0.02: 0.9}  # how long each lasts, as a share of a typical segment, and its deviation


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
