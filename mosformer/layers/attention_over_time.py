"""Equivalent ways to attend along many short tracks. Fused kernels work in tiles of up to 128 tokens, and a track has
4 to 16, so the fastest way depends on the card.

Each takes queries, keys and values as B×K×T×3D, for K tracks of T frames in each of B clips, and returns B×K×T×D.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

_TILE = 128  # tokens

Way = Callable[[Tensor, int], Tensor]  # of those and the number of heads


def _by_head(qkv: Tensor, heads: int, length: int) -> tuple[Tensor, ...]:
    """Split into queries, keys and values, each sequences×heads×length×d."""
    return tuple(
        part.transpose(1, 2) for part in qkv.reshape(-1, length, 3, heads, qkv.shape[-1] // 3 // heads).unbind(2)
    )


def _joined(attended: Tensor, qkv: Tensor) -> Tensor:
    return attended.transpose(1, 2).reshape(*qkv.shape[:-1], -1)


def _default(qkv: Tensor, heads: int) -> Tensor:
    """Attend with whichever kernel PyTorch prefers."""
    query, key, value = _by_head(qkv, heads, qkv.shape[2])
    return _joined(functional.scaled_dot_product_attention(query, key, value), qkv)


def _with_kernel(kernel: SDPBackend, qkv: Tensor, heads: int) -> Tensor:
    with sdpa_kernel([kernel, SDPBackend.MATH], set_priority=True):  # the second runs on any device
        return _default(qkv, heads)


def _products(qkv: Tensor, heads: int) -> Tensor:
    query, key, value = (part.flatten(0, 1) for part in _by_head(qkv, heads, qkv.shape[2]))
    # The compiler would recognise `query @ key.mT * scale`, and put PyTorch's kernel back in place of all this.
    scores = torch.baddbmm(query.new_zeros(()), query, key.mT, beta=0, alpha=query.shape[-1] ** -0.5)
    return _joined((scores.softmax(dim=-1).to(value.dtype) @ value).unflatten(0, (-1, heads)), qkv)


def _packed(qkv: Tensor, heads: int) -> Tensor:
    """As many tracks as fit a tile make one sequence, in which each sees only itself."""
    _, tracks, frames, _ = qkv.shape
    together = max([1] + [count for count in range(1, _TILE // frames + 1) if tracks % count == 0])
    track = torch.arange(together * frames, device=qkv.device) // frames
    query, key, value = _by_head(qkv, heads, together * frames)
    return _joined(functional.scaled_dot_product_attention(query, key, value, track[:, None] == track), qkv)


DEFAULT_WAY = "default"
# Runs record these names.
WAYS: dict[str, Way] = {
    DEFAULT_WAY: _default,
    "flash": partial(_with_kernel, SDPBackend.FLASH_ATTENTION),
    "efficient": partial(_with_kernel, SDPBackend.EFFICIENT_ATTENTION),
    "cudnn": partial(_with_kernel, SDPBackend.CUDNN_ATTENTION),
    "products": _products,
    "packed": _packed,
}
