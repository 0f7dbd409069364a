"""Where the evidence comes from: a few numbers a second, each from 0 to 1."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mosformer.formats.phases import UNLABELLED
from mosformer.inference.videos import LabelledVideos
from mosformer.layers.device import upload
from mosformer.training.losses import inverse_root_weights

_MOST_FITTED_SECONDS = 20_000  # neighbours are nearly alike
_ITERATIONS = 60
_BIAS_PENALTY = 2e-4  # keeps that of an absent phase finite
_VIEWS = 2
_LEAST_PROBABILITY = 0.01  # that counts, so that a few sure mistakes cannot overrule all else
_CHANNELS_PENALTY = 1e-3


class RunningSum(NamedTuple):
    """This is the sum of a video's features so far."""

    sum: Tensor
    seconds: Tensor

    @classmethod
    def zero(cls, channels: int, device: torch.device) -> "RunningSum":
        zeros = torch.zeros(channels, dtype=torch.float64, device=device)
        return cls(zeros, zeros.new_zeros(()))


class Source(nn.Module):
    """A source turns T × `channels` features into T × `width` evidence."""

    channels: int
    width: int
    is_a_classifier = True  # whose evidence is the phases' probabilities, once or several times over

    def __init__(self, phases: int) -> None:
        super().__init__()
        self.phases = phases

    def learn(self, data: LabelledVideos, parts: Sequence[int], penalty: float) -> list[Tensor]:
        """Fit it to these videos, and return the evidence of each."""
        raise NotImplementedError

    def plain_likelihoods(self, evidence: Tensor) -> Tensor:
        """Return the phases' log-likelihoods by each second alone, for the plain filter."""
        return (evidence.unflatten(-1, (-1, self.phases)) + _LEAST_PROBABILITY).log().mean(dim=-2)


class Outputs(Source):
    """This evidence is another model's probabilities. Only models of release fdc567f scale them."""

    lowest: Tensor
    span: Tensor

    def __init__(self, channels: int, phases: int) -> None:
        super().__init__(phases)
        self.channels = self.width = channels
        self.register_buffer("lowest", torch.zeros(channels))
        self.register_buffer("span", torch.ones(channels))

    def forward(self, features: Tensor, total: RunningSum) -> tuple[Tensor, RunningSum]:
        return self.scaled(features), total

    def scaled(self, features: Tensor) -> Tensor:
        return ((features - self.lowest) / self.span).clamp(0, 1)

    def learn(self, data: LabelledVideos, parts: Sequence[int], penalty: float) -> list[Tensor]:
        return list(map(self.scaled, _features(data, self.span.device)))


class Channels(Outputs):
    """This evidence is the input itself, such as tools. Each channel's range in training becomes 0 to 1."""

    is_a_classifier = False
    plain_weight: Tensor
    plain_bias: Tensor

    def __init__(self, channels: int, phases: int) -> None:
        super().__init__(channels, phases)
        self.register_buffer("plain_weight", torch.zeros(channels, phases))
        self.register_buffer("plain_bias", torch.zeros(phases))

    def learn(self, data: LabelledVideos, parts: Sequence[int], penalty: float) -> list[Tensor]:
        features = list(_features(data, self.span.device))
        lowest, highest = torch.cat(features).aminmax(dim=0)
        self.lowest.copy_(lowest)
        self.span.copy_((highest - lowest).where(highest > lowest, 1))
        evidence, chosen = list(map(self.scaled, features)), _fitted_seconds(data)
        samples, phases = (_gather(each, chosen).to(self.span.device) for each in (evidence, data.labels))
        shares = _shares(data, chosen).to(phases.device)[:, None]
        weights, biases = _regress(samples[None], phases, shares / shares.sum(), self.phases, _CHANNELS_PENALTY)
        self.plain_weight.copy_(weights.view_as(self.plain_weight))
        self.plain_bias.copy_(biases.flatten())
        return evidence

    def plain_likelihoods(self, evidence: Tensor) -> Tensor:
        return (evidence @ self.plain_weight + self.plain_bias).log_softmax(dim=-1)


class Classifier(Source):
    """This evidence is the phases' probabilities by two logistic regressions, on two views of the features.

    One is the features themselves. The other is their difference from their mean so far, which takes off the look that
    each operation has, but also some of a long phase's own.
    """

    mean: Tensor
    deviation: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, channels: int, phases: int) -> None:
        super().__init__(phases)
        self.channels, self.width = channels, _VIEWS * phases
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))
        self.register_buffer("weight", torch.zeros(_VIEWS, channels, phases))
        self.register_buffer("bias", torch.zeros(_VIEWS, 1, phases))

    def forward(self, features: Tensor, total: RunningSum) -> tuple[Tensor, RunningSum]:
        views, total = self._views(features, total)
        return _probabilities(views, self.weight, self.bias), total

    def learn(self, data: LabelledVideos, parts: Sequence[int], penalty: float) -> list[Tensor]:
        """Return each video's evidence from a classifier that has not seen its part. The one kept has seen all.

        On its own training videos a classifier is nearly always right, and a memory would learn to trust it.
        """
        device, chosen = self.mean.device, _fitted_seconds(data)
        self._standardise_by(_gather(_features(data, device), chosen))
        views = torch.cat([each[:, seconds] for each, seconds in zip(self._all_views(data), chosen, strict=True)], 1)
        phases = _gather(data.labels, chosen)
        part_of = torch.cat([torch.full_like(seconds, part) for part, seconds in zip(parts, chosen, strict=True)])

        is_seen = part_of[:, None] != torch.arange(max(parts) + 2)  # the last classifier holds out nothing
        shares = is_seen * _shares(data, chosen)[:, None]
        shares = (shares / shares.sum(dim=0)).to(device)
        weights, biases = _regress(views, phases.to(device), shares, self.phases, penalty / len(parts))
        self.weight.copy_(weights[:, :, -1])
        self.bias.copy_(biases[:, :, -1])
        return [
            _probabilities(each, weights[:, :, part], biases[:, :, part])
            for each, part in zip(self._all_views(data), parts, strict=True)
        ]

    def _standardise_by(self, samples: Tensor) -> None:
        deviation, mean = torch.std_mean(samples, dim=0, correction=0)
        self.mean.copy_(mean)
        self.deviation.copy_(deviation.where(deviation > 0, 1))

    def _views(self, features: Tensor, total: RunningSum) -> tuple[Tensor, RunningSum]:
        """Turn T×channels into views×T×channels."""
        standardised = (features - self.mean) / self.deviation
        sums = total.sum + standardised.cumsum(dim=0, dtype=torch.float64)
        seconds = total.seconds + torch.arange(1, len(features) + 1, device=features.device)
        centred = standardised - (sums / seconds[:, None]).float()
        return torch.stack([standardised, centred]), RunningSum(sums[-1].clone(), seconds[-1].clone())

    def _all_views(self, data: LabelledVideos) -> Iterator[Tensor]:
        for features in _features(data, self.mean.device):
            yield self._views(features, RunningSum.zero(self.channels, features.device))[0]


def _features(data: LabelledVideos, device: torch.device) -> Iterator[Tensor]:
    """Read one video at a time, since all of them may not fit in memory."""
    return (upload(video.whole().copy(), device) for video in data.videos)


def _fitted_seconds(data: LabelledVideos) -> list[Tensor]:
    """Return the labelled seconds of each video that a regression is fitted on."""
    stride = math.ceil(sum(int((labels != UNLABELLED).sum()) for labels in data.labels) / _MOST_FITTED_SECONDS)
    return [(labels != UNLABELLED).nonzero()[::stride, 0] for labels in data.labels]


def _shares(data: LabelledVideos, chosen: Sequence[Tensor]) -> Tensor:
    """Weigh the chosen seconds so that all phases count alike, and no long operation decides what one looks like."""
    shares, phases = _gather(map(inverse_root_weights, data.labels), chosen), _gather(data.labels, chosen)
    return shares / phases.bincount(shares)[phases]


def _gather(videos: Iterable[Tensor], chosen: Sequence[Tensor]) -> Tensor:
    return torch.cat([each[seconds] for each, seconds in zip(videos, chosen, strict=True)])


def _probabilities(views: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.baddbmm(bias, views, weight).softmax(dim=-1).transpose(0, 1).flatten(start_dim=1)


def _regress(views: Tensor, labels: Tensor, shares: Tensor, phases: int, penalty: float) -> tuple[Tensor, Tensor]:
    """Fit all classifiers in one pass over the samples. A column of `shares` weighs the samples for one of them.

    The weights are views × channels × classifiers × phases, and the biases have 1 in place of the channels.
    """
    classifiers = shares.shape[1]
    weights, biases = (
        views.new_zeros(len(views), rows, classifiers, phases, requires_grad=True) for rows in (views.shape[-1], 1)
    )
    optimiser = torch.optim.LBFGS([weights, biases], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")
    targets = functional.one_hot(labels, phases)[:, None] * shares[..., None]

    def objective() -> Tensor:
        optimiser.zero_grad()
        logits = torch.baddbmm(biases.flatten(start_dim=2), views, weights.flatten(start_dim=2))
        loss = -(logits.unflatten(-1, (classifiers, phases)).log_softmax(dim=-1) * targets).sum()
        loss += (penalty * weights.square().sum() + _BIAS_PENALTY * biases.square().sum()) / 2
        loss.backward()
        return loss.detach()

    optimiser.step(objective)
    return weights.detach(), biases.detach()
