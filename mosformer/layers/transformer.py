"""Transformers over time, with the norm after each residual. They are PyTorch's, whose names checkpoints use."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_SINUSOID_BASE = 10_000
_PROBSPARSE_FACTOR = 5


def sinusoid(rows: int, width: int, device: torch.device) -> Tensor:
    """The usual position code, rows × width: sines in the even channels, and cosines in the odd."""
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
    """Informer's: only the queries whose scores are the most peaked attend, and the others give the mean value."""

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
    """Updates `rows` from a `context`. Nothing is masked, so only a window's last row is an online prediction."""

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
