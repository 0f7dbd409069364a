"""Evidence, then what is known of it at each second, then an ensemble that reads that, then a chain over the phases.

The chain also reads each second's evidence directly. Without the ensemble, that is the plain filter.
"""

from collections.abc import Iterable, Iterator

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
from mosformer.methods.evidence.memory import Memory
from mosformer.methods.evidence.sources import Channels, Classifier, Outputs, Source, Total

_FEW_CHANNELS = 32
_SECONDS_AT_ONCE = 1024


class EnsembleLinear(nn.Module):
    """Each member's own linear layer: N×inputs, or members×N×inputs, to members×N×outputs."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-1, 1) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs @ self.weight + self.bias


class HMM(Model):
    """It knows this second's evidence alone, and reads it with a logistic regression."""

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

    def known(self, evidence: Tensor, memory: Memory | None = None) -> Tensor:
        """What the ensemble reads at each second. They are a whole video's, unless they go on from a `memory`."""
        memory = memory or self.new_memory()
        return torch.cat([evidence, memory.add(evidence)], dim=1) if memory else evidence

    def forward(self, known: Tensor) -> Tensor:
        """Each member's log-probabilities: members×N×phases."""
        return self.ensemble(known).log_softmax(dim=-1)

    def decode(self, likelihoods: Tensor) -> Tensor:
        """A whole video's log-likelihoods, T × ... × phases, to the scores of its phases."""
        return self.chain.filter(likelihoods, self.chain.start)[0]

    def likelihoods(self, known: Tensor) -> Tensor:
        plain = self.source.plain_likelihoods(known[:, : self.source.width])
        return self.exponent * self(known).mean(dim=0).double() + self.plain_exponent * plain.double()

    def probabilities(self, scores: Tensor) -> Tensor:
        return (scores / self.temperature).softmax(dim=-1).float()

    @property
    def input(self) -> PixelInput | FeatureInput:
        return self.encoder.input if isinstance(self.encoder, Model) else super().input

    def own_stream(self) -> Stream:
        """On top of another model, it is given that one's probabilities."""
        return FilterStream(self)

    def stream(self) -> Stream:
        own = self.own_stream()
        return StackedStream(self.encoder.stream(), own) if isinstance(self.encoder, Model) else own

    def compile_for_inference(self, batch_size: int, video: Video | None = None) -> None:
        if isinstance(self.encoder, Model):
            self.encoder.compile_for_inference(batch_size, video)


class OnlineMemory(HMM):
    settings: MemorySettings
    directions = 1
    usual_share = 0.6

    def layers(self) -> list[nn.Module]:
        settings, channels = self.settings, self.source.width
        known = channels + self.directions * Memory.width(settings.horizons, channels)
        return [
            EnsembleLinear(settings.members, known, settings.width),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            EnsembleLinear(settings.members, settings.width, len(self.phases)),
        ]

    def new_memory(self) -> Memory:
        return Memory(self.settings.horizons, self.source.width, self.device)


class OfflineMemory(OnlineMemory):
    directions = 2
    usual_share, usual_temperature = 0.0, 1.5

    def known(self, evidence: Tensor, memory: Memory | None = None) -> Tensor:
        return torch.cat([super().known(evidence), self.new_memory().add(evidence.flip(0)).flip(0)], dim=1)

    def decode(self, likelihoods: Tensor) -> Tensor:
        return self.chain.best_paths(likelihoods)

    def own_stream(self) -> Stream:
        return WholeVideoStream(self)


class FilterStream(BatchedStream):
    def reset(self) -> None:
        model = self.model
        self.total, self.memory = Total.zero(model.source.channels, model.device), model.new_memory()
        self.prior = model.chain.start.clone()

    def state(self) -> dict[str, Tensor]:
        own = {"sum of features": self.total.sum, "seconds summed": self.total.seconds, "prior": self.prior}
        return own | (self.memory.state() if self.memory else {})

    def advance(self, seconds: Tensor) -> Tensor:
        model = self.model
        evidence, self.total = model.source(seconds, self.total)
        scores, self.prior = model.chain.filter(model.likelihoods(model.known(evidence, self.memory)), self.prior)
        return model.probabilities(scores)

    def seconds_at_once(self, batch_size: int) -> int:
        return _SECONDS_AT_ONCE


class WholeVideoStream(Stream):
    """It answers once the video has ended, and holds only the evidence until then."""

    def reset(self) -> None:
        self.total = Total.zero(self.model.source.channels, self.model.device)

    def state(self) -> dict[str, Tensor]:
        return {}

    def step(self, second: Tensor) -> Tensor:
        raise InputError("this model is offline: it needs the whole video")

    def follow(self, seconds: Iterable[Second], batch_size: int) -> Iterator[Tensor]:
        self.reset()
        model, evidence = self.model, []
        for chunk in in_chunks(seconds, _SECONDS_AT_ONCE, model.device):
            found, self.total = model.source(chunk, self.total)
            evidence.append(found)
        if evidence:
            with self.inferring():
                scores = model.decode(model.likelihoods(model.known(torch.cat(evidence))))
            yield model.probabilities(scores)
