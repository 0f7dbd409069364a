"""Evidence, then what is known of it at each second, then an ensemble that reads that, then a chain over the phases.

The chain also reads each second's evidence directly. Without the ensemble, that is the plain filter.
"""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor, nn

from mosformer.config.description import ModelDescription
from mosformer.errors import InputError
from mosformer.inference.model import Model
from mosformer.inference.stream import BatchedStream, StackedStream, Stream
from mosformer.inference.videos import Second, Video, in_chunks
from mosformer.layers.inputs import FeatureInput, PixelInput
from mosformer.methods.evidence import HMMSettings, MemorySettings
from mosformer.methods.evidence.chain import Chain
from mosformer.methods.evidence.sources import Channels, Classifier, Outputs, RunningSum, Source

_FEW_CHANNELS = 32
_SECONDS_AT_ONCE = 1024
_REMEMBERED_AT_ONCE = 128  # seconds. The work grows with the square of this


class Memory:
    """The memory keeps exponential moving averages of one video's evidence, and the highest that each has been."""

    def __init__(self, horizons: Sequence[float], channels: int, device: torch.device) -> None:
        self.horizons = torch.tensor(horizons, dtype=torch.float64, device=device)
        self.means = torch.zeros(len(horizons), channels, dtype=torch.float64, device=device)
        self.peaks = torch.zeros_like(self.means)

    @staticmethod
    def width(horizons: Sequence[float], channels: int) -> int:
        return 2 * len(horizons) * channels

    def state(self) -> dict[str, Tensor]:
        return {"fading means": self.means, "peaks": self.peaks}

    def add(self, evidence: Tensor) -> Tensor:
        """Turn T×channels into what is remembered after each of these seconds, T×width."""
        return torch.cat([self._add(part) for part in evidence.double().split(_REMEMBERED_AT_ONCE)])

    def _add(self, evidence: Tensor) -> Tensor:
        seconds = torch.arange(len(evidence), device=evidence.device)
        kept = (-1 / self.horizons).exp()[:, None, None]  # of a mean, from one second to the next
        shares = ((1 - kept) * kept ** (seconds[:, None] - seconds).clamp(min=0)).tril()
        means = shares @ evidence + kept ** (seconds[:, None] + 1) * self.means[:, None]  # horizons×T×channels
        highest = means.cummax(dim=1).values if len(evidence) > 1 else means  # a live step goes to ONNX, which lacks it
        peaks = highest.maximum(self.peaks[:, None])
        self.means, self.peaks = means[:, -1].clone(), peaks[:, -1].clone()
        # A root keeps a brief sighting visible in a long mean.
        remembered = torch.cat([means.sqrt(), peaks])
        return remembered.transpose(0, 1).flatten(start_dim=1).float()


class EnsembleLinear(nn.Module):
    """This is a linear layer for each member, from N×inputs or members×N×inputs to members×N×outputs."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-1, 1) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs @ self.weight + self.bias


class HMM(Model):
    """The HMM reads this second's evidence alone, with a logistic regression, and filters the result."""

    settings: HMMSettings
    exponent: Tensor  # of the ensemble's likelihoods
    plain_exponent: Tensor
    temperature: Tensor
    added_tensors = ("plain_exponent", "chain.end", "source.plain_weight", "source.plain_bias")
    # Where videos are too few to choose them: what the ensemble counts beside the plain filter, and the temperature.
    usual_share, usual_temperature = 0.0, 2.0

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        self.source, self.chain = self._source(), Chain(len(self.phases))
        self.ensemble = nn.Sequential(*self.layers())
        self.register_buffer("exponent", torch.tensor(float(self.settings.exponents[0])))
        self.register_buffer("plain_exponent", torch.tensor(0.0))
        self.register_buffer("temperature", torch.tensor(1.0))

    def _source(self) -> Source:
        phases, wanted = len(self.phases), self.settings.evidence
        if self.description.earlier:
            return Outputs(phases, phases)
        (channels,) = self.input.shape
        are_few = channels <= max(_FEW_CHANNELS, phases) and not self.settings.encoder
        as_they_are = are_few if wanted == "auto" else wanted == "channels"
        return Channels(channels, phases) if as_they_are else Classifier(channels, phases)

    def layers(self) -> list[nn.Module]:
        return [EnsembleLinear(self.settings.members, self.source.width, len(self.phases))]

    def new_memory(self) -> Memory | None:
        return None

    def ensemble_inputs(self, evidence: Tensor, memory: Memory | None = None) -> Tensor:
        """Return what the ensemble reads at each second. They are a whole video's, unless a `memory` precedes them."""
        memory = memory or self.new_memory()
        return torch.cat([evidence, memory.add(evidence)], dim=1) if memory else evidence

    def forward(self, inputs: Tensor) -> Tensor:
        """Return each member's log-probabilities, members×N×phases."""
        return self.ensemble(inputs).log_softmax(dim=-1)

    def decode(self, likelihoods: Tensor) -> Tensor:
        """Turn a whole video's log-likelihoods, T × ... × phases, into the scores of its phases."""
        return self.chain.filter(likelihoods, self.chain.start)[0]

    def likelihoods(self, evidence: Tensor, memory: Memory | None = None) -> Tensor:
        """Return the log-likelihoods that the chain reads: the ensemble's, and those of each second's own evidence."""
        of_ensemble = self(self.ensemble_inputs(evidence, memory)).mean(dim=0).double()
        return self.exponent * of_ensemble + self.plain_likelihoods(evidence)

    def plain_likelihoods(self, evidence: Tensor) -> Tensor:
        return self.plain_exponent * self.source.plain_likelihoods(evidence).double()

    def probabilities(self, scores: Tensor) -> Tensor:
        return (scores / self.temperature).softmax(dim=-1).float()

    @property
    def input(self) -> PixelInput | FeatureInput:
        return self.encoder.input if isinstance(self.encoder, Model) else super().input

    def own_stream(self) -> Stream:
        """Return the stream of this stage alone. On top of another model, it is given that one's probabilities."""
        return FilterStream(self)

    def stream(self) -> Stream:
        own = self.own_stream()
        return StackedStream(self.encoder.stream(), own) if isinstance(self.encoder, Model) else own

    def compile_for_inference(self, batch_size: int, video: Video | None = None) -> None:
        if isinstance(self.encoder, Model):
            self.encoder.compile_for_inference(batch_size, video)


class OnlineMemory(HMM):
    """E is the HMM with an MLP that reads the memory of the evidence too."""

    settings: MemorySettings
    directions = 1
    usual_share = 0.6

    def layers(self) -> list[nn.Module]:
        settings, channels = self.settings, self.source.width
        inputs = channels + self.directions * Memory.width(settings.horizons, channels)
        return [
            EnsembleLinear(settings.members, inputs, settings.width),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            EnsembleLinear(settings.members, settings.width, len(self.phases)),
        ]

    def new_memory(self) -> Memory:
        return Memory(self.settings.horizons, self.source.width, self.device)


class OfflineMemory(OnlineMemory):
    """E-offline also has a memory of what is still to come, and decodes with Viterbi's algorithm."""

    directions = 2
    usual_share, usual_temperature = 0.0, 1.5

    def ensemble_inputs(self, evidence: Tensor, memory: Memory | None = None) -> Tensor:
        return torch.cat([super().ensemble_inputs(evidence), self.new_memory().add(evidence.flip(0)).flip(0)], dim=1)

    def likelihoods(self, evidence: Tensor, memory: Memory | None = None) -> Tensor:
        """Leave the ensemble out where it has no weight, as after a training on few videos."""
        return super().likelihoods(evidence) if self.exponent else self.plain_likelihoods(evidence)

    def decode(self, likelihoods: Tensor) -> Tensor:
        return self.chain.best_paths(likelihoods)

    def own_stream(self) -> Stream:
        return WholeVideoStream(self)


class FilterStream(BatchedStream):
    def reset(self) -> None:
        model = self.model
        self.total, self.memory = RunningSum.zero(model.source.channels, model.device), model.new_memory()
        self.prior = model.chain.start.clone()

    def state(self) -> dict[str, Tensor]:
        own = {"sum of features": self.total.sum, "seconds summed": self.total.seconds, "prior": self.prior}
        return own | (self.memory.state() if self.memory else {})

    def advance(self, seconds: Tensor) -> Tensor:
        model = self.model
        evidence, self.total = model.source(seconds, self.total)
        scores, self.prior = model.chain.filter(model.likelihoods(evidence, self.memory), self.prior)
        return model.probabilities(scores)

    def seconds_at_once(self, batch_size: int) -> int:
        return _SECONDS_AT_ONCE


class WholeVideoStream(Stream):
    """This stream answers once the video has ended, and holds only the evidence until then."""

    def reset(self) -> None:
        pass

    def state(self) -> dict[str, Tensor]:
        return {}

    def step(self, second: Tensor) -> Tensor:
        raise InputError("this model is offline: it needs the whole video")

    def follow(self, seconds: Iterable[Second], batch_size: int) -> Iterator[Tensor]:
        model, evidence = self.model, []
        total = RunningSum.zero(model.source.channels, model.device)
        for chunk in in_chunks(seconds, _SECONDS_AT_ONCE, model.device):
            found, total = model.source(chunk, total)
            evidence.append(found)
        if evidence:
            with self.inferring():
                scores = model.decode(model.likelihoods(torch.cat(evidence)))
            yield model.probabilities(scores)
