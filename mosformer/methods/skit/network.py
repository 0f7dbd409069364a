"""SKiT. In training, every row of the history gives a key. Online, each second gives one, and it is never forgotten."""

import math

import torch
from torch import Tensor, nn

from mosformer.config.description import ModelDescription
from mosformer.inference.model import Model
from mosformer.inference.stream import Stream
from mosformer.methods.lovit.network import Heads, LoViTStream, Rows, fusion, initialise
from mosformer.methods.skit import SKiTSettings


def _projection(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.LayerNorm(outputs))


class SKiT(Model):
    mixes_precision, mixed_layers = True, ("local", "to_keys", "expand", "feed_forward", "heads")
    settings: SKiTSettings

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        settings, (channels,), width = self.settings, self.input.shape, self.settings.local.width
        self.window_frames, self.window_stride = settings.clip, settings.stride
        self.local = fusion(settings.local, channels, channels, settings.dropout)
        self.to_keys, self.expand = _projection(width, settings.keys), _projection(settings.keys, width)
        self.norm1, self.feed_forward, self.norm2 = nn.LayerNorm(width), _projection(width, width), nn.LayerNorm(width)
        self.heads = Heads(width, len(self.phases))
        self.apply(initialise)

    def forward(self, windows: Tensor, seconds: Tensor) -> Rows:
        """Predict the rows of the last clip from B×rows×channels and the `seconds` that they show."""
        clip, is_padding = self.settings.clip, (seconds < 0)[..., None]
        clips = windows.reshape(-1, clip, windows.shape[-1])
        local = self.local(clips, clips).reshape(*windows.shape[:2], -1)
        record = self.to_keys(local).masked_fill(is_padding, -math.inf).cummax(dim=1).values
        return self.merge(local[:, -clip:], record.masked_fill(is_padding, 0)[:, -clip:])

    def merge(self, local: Tensor, record: Tensor) -> Rows:
        merged = self.norm1(local + self.expand(record))
        return self.heads(self.norm2(merged + self.feed_forward(merged)))

    def stream(self) -> Stream:
        return SKiTStream(self)


class SKiTStream(LoViTStream):
    def reset(self) -> None:
        super().reset()
        self.record = torch.full([self.model.settings.keys], -math.inf, device=self.model.device)

    def state(self) -> dict[str, Tensor]:
        return {**super().state(), "record": self.record}

    def logits(self, windows: Tensor, shown: Tensor) -> Tensor:
        local = self.model.local(windows, windows)[:, -1]
        records = self.model.to_keys(local).maximum(self.record).cummax(dim=0).values
        self.record = records[-1].clone()
        return self.model.merge(local, records).logits
