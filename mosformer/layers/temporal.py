"""Networks over a video's seconds, under the names that checkpoints use: causal convolutions, and transformers.

The convolutions take a whole video or its next few seconds, since all that a layer needs of the past is its last
inputs. The transformers are PyTorch's, with the norm after each residual.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Cache = list[list[Tensor]]  # each layer's last inputs, stack by stack

_SINUSOID_BASE = 10_000
_PROBSPARSE_FACTOR = 5


class CausalLayer(nn.Module):
    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.reach = 2 * dilation  # its taps read t - 2d, t - d and t
        self.conv_dilated = nn.Conv1d(width, width, 3, dilation=dilation)
        self.conv_1x1 = nn.Conv1d(width, width, 1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: Tensor, cache: Tensor) -> tuple[Tensor, Tensor]:  # B×W×T and B×W×reach, each in and out
        joined = torch.cat([cache, hidden], dim=-1)
        branch = self.dropout(self.conv_1x1(self.conv_dilated(joined).relu()))
        return hidden + branch, joined[..., -self.reach :]


class CausalStack(nn.Module):
    """This is one stage of a causal TCN: residual convolutions whose dilation doubles from layer to layer."""

    def __init__(self, channels: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.conv_1x1 = nn.Conv1d(channels, width, 1)
        self.layers = nn.ModuleList(CausalLayer(width, 2**index, dropout) for index in range(layers))

    def empty_cache(self, videos: int) -> list[Tensor]:
        """Return every layer's inputs before second 0. They are zeros, which differs from features of zeros."""
        weight = self.conv_1x1.weight
        return [weight.new_zeros(videos, len(weight), 2 * 2**index) for index in range(len(self.layers))]

    def forward(self, inputs: Tensor, cache: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Turn B×channels×T into B×W×T, and also return the cache for the seconds that follow."""
        hidden, new_cache = self.conv_1x1(inputs), []
        for layer, earlier in zip(self.layers, cache, strict=True):
            hidden, kept = layer(hidden, earlier)
            new_cache.append(kept)
        return hidden, new_cache


def sinusoid(rows: int, width: int, device: torch.device) -> Tensor:
    """Return the usual position code, rows × width: sines in the even channels, and cosines in the odd."""
    channels = torch.arange(width, device=device)
    angles = torch.arange(rows, device=device)[:, None] * _SINUSOID_BASE ** (-(channels - channels % 2) / width)
    return torch.where(channels % 2 == 0, angles.sin(), angles.cos())


def decoder_stack(
    layers: int, width: int, heads: int, feed_forward: int, dropout: float, activation: str
) -> nn.TransformerDecoder:
    new_layer = partial(nn.TransformerDecoderLayer, width, heads, feed_forward, dropout, activation, batch_first=True)
    return _deepened(nn.TransformerDecoder(new_layer(), 1, nn.LayerNorm(width)), new_layer, layers)


def _deepened(stack: Any, new_layer: Callable[[], nn.Module], layers: int) -> Any:
    """Add layers with weights of their own to a stack of one. PyTorch would make them all copies of the first."""
    stack.layers.extend(new_layer() for _ in range(layers - 1))
    stack.num_layers = layers
    return stack


class ProbSparseLayer(nn.TransformerEncoderLayer):
    """In Informer's layer, only the queries with the most peaked scores attend. The others give the mean value."""

    def forward(self, src: Tensor, *_masks: Any, **_named_masks: Any) -> Tensor:
        rows = self.norm1(src + self.dropout1(self._attend(src)))
        return self.norm2(rows + self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(rows))))))

    def _attend(self, rows: Tensor) -> Tensor:
        attention, count = self.self_attn, rows.shape[1]
        projected = functional.linear(rows, attention.in_proj_weight, attention.in_proj_bias)
        query, key, value = projected.unflatten(-1, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)  # B×heads×N×d
        with torch.no_grad(), torch.autocast(rows.device.type, enabled=False):  # bf16 would make ties of close ranks
            scores = query.float() @ key.float().mT
            peakedness = scores.amax(dim=-1) - scores.mean(dim=-1)
        best = peakedness.topk(min(_PROBSPARSE_FACTOR * math.ceil(math.log(count)), count)).indices
        places = best[..., None].expand(-1, -1, -1, query.shape[-1])
        dropout = attention.dropout if self.training else 0
        attended = functional.scaled_dot_product_attention(query.gather(2, places), key, value, dropout_p=dropout)
        output = value.mean(dim=2, keepdim=True).expand_as(value).scatter(2, places, attended)
        return attention.out_proj(output.transpose(1, 2).flatten(2))


class RowEmbedding(nn.Module):
    def __init__(self, channels: int, width: int, dropout: float) -> None:
        super().__init__()
        self.convolution, self.dropout = nn.Conv1d(channels, width, 3, padding=1), nn.Dropout(dropout)

    def forward(self, rows: Tensor) -> Tensor:
        embedded = self.convolution(rows.mT).mT
        return self.dropout(embedded + sinusoid(embedded.shape[1], embedded.shape[2], rows.device))


class Fusion(nn.Module):
    """This transformer updates `rows` from a `context`. Nothing is masked, so only the last row is online."""

    def __init__(
        self,
        channels: tuple[int, int],  # of the context, and of the rows
        width: int,
        heads: int,
        layers: tuple[int, int],  # of the encoder, and of the decoder
        dropout: float,
        encoder_layer: type[nn.TransformerEncoderLayer] = nn.TransformerEncoderLayer,
    ) -> None:
        super().__init__()
        self.embed_context, self.embed_rows = (RowEmbedding(each, width, dropout) for each in channels)
        new_layer = partial(encoder_layer, width, heads, 2 * width, dropout, "gelu", batch_first=True)
        encoder = nn.TransformerEncoder(new_layer(), 1, nn.LayerNorm(width), enable_nested_tensor=False)
        self.encoder = _deepened(encoder, new_layer, layers[0])
        self.decoder = decoder_stack(layers[1], width, heads, 2 * width, dropout, "gelu")

    def forward(self, context: Tensor, rows: Tensor) -> Tensor:  # B×M×channels and B×N×channels to B×N×width
        return self.decoder(self.embed_rows(rows), self.encoder(self.embed_context(context)))
