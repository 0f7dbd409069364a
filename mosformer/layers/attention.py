"""The parts of a video transformer, under the names of the official checkpoints.

timm has some of them, but importing it takes longer than many a prediction does.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mosformer.layers.attention_over_time import Way


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, visible: Tensor | None = None) -> Tensor:
    """Attend with B×N×D inputs, and return the heads joined but not projected. `visible` (B×N) masks tokens."""
    query, key, value = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    mask = None if visible is None else visible[:, None, None, :]
    return functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)


def self_attend(qkv: Tensor, heads: int, visible: Tensor | None = None) -> Tensor:  # B×N×3D to B×N×D
    query, key, value = qkv.chunk(3, dim=-1)
    return attend(query, key, value, heads, visible)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor, visible: Tensor | None = None) -> Tensor:
        return self.proj(self_attend(self.qkv(tokens), self.heads, visible))

    def of_first(self, tokens: Tensor) -> Tensor:  # B×N×D to B×1×D
        """Compute the output of the first token alone."""
        width, weight, bias = tokens.shape[-1], self.qkv.weight, self.qkv.bias
        query = functional.linear(tokens[:, :1], weight[:width], bias[:width])
        key, value = functional.linear(tokens, weight[width:], bias[width:]).chunk(2, dim=-1)
        return self.proj(attend(query, key, value, self.heads))

    @property
    def last_projection(self) -> nn.Linear:
        return self.proj

    def over_time(self, tracks: Tensor, way: Way) -> Tensor:  # B×K×T×D
        """Attend along each track, and leave the last projection to the caller."""
        return way(self.qkv(tracks), self.heads)


class HierarchicalAttention(nn.Module):
    """Attention over the last quarter, the last half and all of the frames. The names are those of T = 16."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv_4, self.qkv_8, self.qkv_16 = (nn.Linear(width, 3 * width) for _ in range(3))
        self.proj_4, self.proj_8, self.proj_16 = (nn.Linear(width, width) for _ in range(3))

    @property
    def last_projection(self) -> nn.Linear:
        return self.proj_16

    def over_time(self, tracks: Tensor, way: Way) -> Tensor:  # B×K×T×D
        """Attend along each track, and leave the last projection to the caller."""
        frames = tracks.shape[2]
        quarter = way(self.qkv_4(tracks[:, :, -frames // 4 :]), self.heads)
        half = way(self.qkv_8(tracks[:, :, -frames // 2 :]), self.heads)
        whole = way(self.qkv_16(tracks), self.heads)
        half = _average_into_second_half(half, self.proj_4(quarter))
        return _average_into_second_half(whole, self.proj_8(half))


def _average_into_second_half(longer: Tensor, shorter: Tensor) -> Tensor:
    early, late = longer.chunk(2, dim=2)
    return torch.cat([early, (late + shorter) / 2], dim=2)


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(tokens)))


class PatchEmbed(nn.Module):
    def __init__(self, size: int, patch_size: int, width: int) -> None:
        super().__init__()
        self.num_patches = (size // patch_size) ** 2
        self.proj = nn.Conv2d(3, width, patch_size, stride=patch_size)

    def forward(self, frames: Tensor) -> Tensor:  # B×3×H×W to B×patches×width
        # Sums keep the strides of their first term, so a transposed view would be copied again in every block.
        return self.proj(frames).flatten(start_dim=2).transpose(1, 2).contiguous()
