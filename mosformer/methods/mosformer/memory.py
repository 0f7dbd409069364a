"""The memory of the surgery: what has been seen and decided so far, and the networks that sum it up in a vector.

Training and inference share it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mosformer.config.model import ModelSettings
from mosformer.formats.phases import UNLABELLED
from mosformer.inference.model import Model
from mosformer.layers.attention import Attention, Mlp
from mosformer.methods.mosformer.surgformer import NORM_EPS, learned_token

_EMPTY = -1


class Recall(NamedTuple):
    """This is what the memory holds for each of B clips."""

    steps: Tensor  # B×phases, whole steps spent in each phase
    present: Tensor  # B×phases, the history's mask
    impressions: Tensor  # B×offsets×D
    cached: Tensor  # B×offsets, the impressions' mask

    def flipped(self, flips: Tensor) -> "Recall":
        """Erase each entry of the history where `flips` is not 0 or, if it is absent, invent that many steps."""
        return self._replace(steps=torch.where(flips > 0, flips, self.steps), present=self.present ^ (flips > 0))


class Output(NamedTuple):
    logits: Tensor  # B×phases
    features: Tensor  # B×D: the final cls, before dropout. It becomes the second's impression.


class Memory:
    """This holds the history and impressions of several videos. Seconds count from the start of each timeline.

    Each video has a ring of slots, one a second. Training reaches any second at any time, and so takes a slot
    for each. In time order a ring as long as the furthest offset is enough, however long the video.
    """

    def __init__(self, model: Model, ring_lengths: Sequence[int]) -> None:
        settings, slots, device = model.settings, sum(ring_lengths), model.device
        self._history = settings.history
        self._keeps_impressions = settings.impressions.enabled
        offsets = settings.impressions.offsets if self._keeps_impressions else []
        self._offsets = torch.tensor(offsets, dtype=torch.long, device=device)
        self._lengths = torch.tensor(ring_lengths, device=device)
        self._starts = self._lengths.cumsum(0) - self._lengths
        # Seconds in each phase, up to and including the slot's second.
        self._spent = torch.zeros(slots, len(model.phases), dtype=torch.long, device=device)
        self._tokens = torch.zeros(slots if offsets else 0, settings.backbone.width, device=device)
        self._token_seconds = torch.full((slots,), _EMPTY, device=device)

    @classmethod
    def online(cls, model: Model, videos: int, lookahead: int) -> "Memory":
        """Make an empty memory for videos that will be seen in time order, up to `lookahead` seconds at once."""
        return cls(model, [max(model.settings.impressions.offsets) + lookahead] * videos)

    @classmethod
    def from_labels(cls, model: Model, labels: Sequence[Tensor]) -> "Memory":
        """Make a memory that holds the true history of every second, and no impressions yet."""
        memory = cls(model, [len(phases) for phases in labels])
        memory._spent = torch.cat([memory._one_hot(phases).cumsum(0) for phases in labels]).to(model.device)
        return memory

    def recall(self, videos: Tensor, seconds: Tensor) -> Recall:
        """Return what is known at each of `seconds`, which is only what came before it."""
        return Recall(*self.history(videos, seconds), *self._impressions(videos, seconds))

    def history(self, videos: Tensor, seconds: Tensor) -> tuple[Tensor, Tensor]:
        spent = self._spent_before(videos, seconds)
        steps = spent // self._history.step
        return steps, (steps if self._history.present_from == "first_step" else spent) > 0

    def _impressions(self, videos: Tensor, seconds: Tensor) -> tuple[Tensor, Tensor]:
        earlier = seconds[:, None] - self._offsets
        slots = self._slots(videos[:, None], earlier)
        cached = (earlier >= 0) & (self._token_seconds[slots] == earlier)
        return torch.where(cached[..., None], self._tokens[slots], 0.0), cached

    def store_phases(self, videos: Tensor, seconds: Tensor, phases: Tensor) -> None:
        """Extend the history of V videos by their next N seconds each. All three are V×N."""
        before = self._spent_before(videos[:, :1], seconds[:, :1])
        self._spent[self._slots(videos, seconds)] = before + self._one_hot(phases).cumsum(dim=1)

    def store_impressions(self, videos: Tensor, seconds: Tensor, tokens: Tensor) -> None:
        if self._keeps_impressions:
            slots = self._slots(videos, seconds)
            self._tokens[slots] = tokens.detach().float()
            self._token_seconds[slots] = seconds

    def _spent_before(self, videos: Tensor, seconds: Tensor) -> Tensor:
        """Return the seconds that were spent in each phase before these."""
        return self._spent[self._slots(videos, seconds - 1)] * (seconds > 0)[..., None]

    def state(self) -> dict[str, Tensor]:
        """Return the memory's own tensors, to be saved or copied into."""
        return {"spent": self._spent, "tokens": self._tokens, "token_seconds": self._token_seconds}

    def _slots(self, videos: Tensor, seconds: Tensor) -> Tensor:
        return self._starts[videos] + seconds % self._lengths[videos]

    def _one_hot(self, phases: Tensor) -> Tensor:
        """Encode phases so that an unlabelled second counts towards none."""
        return functional.one_hot(phases.clamp(min=0), self._spent.shape[1]) * (phases != UNLABELLED)[..., None]


def sinusoid(positions: Tensor, width: int) -> Tensor:
    """Return the usual position code, with sines in the even channels and cosines in the odd ones."""
    angles = (
        positions[..., None] * (-math.log(10_000) / width * torch.arange(0, width, 2, device=positions.device)).exp()
    )
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)[..., :width]


class MaskedBlock(nn.Module):
    def __init__(self, width: int, heads: int, mlp_ratio: float) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, NORM_EPS)
        self.attn = Attention(width, heads)
        self.norm2 = nn.LayerNorm(width, NORM_EPS)
        self.mlp = Mlp(width, round(width * mlp_ratio))

    def forward(self, tokens: Tensor, visible: Tensor | None = None) -> Tensor:
        tokens = tokens + self.attn(self.norm1(tokens), visible)
        return tokens + self.mlp(self.norm2(tokens))


class Summariser(nn.Module):
    """In this transformer, a learned token attends to itself and to the visible entries, which may be none."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        width, heads, mlp_ratio = settings.backbone.width, settings.backbone.heads, settings.backbone.mlp_ratio
        self.token = learned_token(1, 1, width)
        self.blocks = nn.ModuleList(MaskedBlock(width, heads, mlp_ratio) for _ in range(settings.memory_depth))
        self.out = nn.Linear(width, width)
        # So that every variant begins as the baseline.
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def summarise(self, entries: Tensor, visible: Tensor) -> Tensor:  # B×N×D and B×N to B×D
        tokens = torch.cat([entries, self.token.expand(len(entries), -1, -1)], dim=1)
        visible = functional.pad(visible, (0, 1), value=True)
        for block in self.blocks:
            tokens = block(tokens, visible)
        return self.out(tokens[:, -1])


class HistoryEncoder(Summariser):
    def __init__(self, settings: ModelSettings, phases: int) -> None:
        super().__init__(settings)
        # As large as the sinusoid, which would otherwise drown out which phase an entry is.
        self.phase_embed = nn.Parameter(torch.randn(phases, settings.backbone.width))

    def forward(self, recall: Recall) -> Tensor:
        entries = self.phase_embed + sinusoid(recall.steps, self.phase_embed.shape[1])
        return self.summarise(entries, recall.present)


class ImpressionEncoder(Summariser):
    def forward(self, recall: Recall) -> Tensor:
        return self.summarise(recall.impressions, recall.cached)
