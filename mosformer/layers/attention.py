"""The parts of a video transformer, under the names of the official checkpoints.

timm has some of them, but importing it takes longer than many a prediction does.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

_TILE = 128  # the most tokens that a fused kernel takes at once

# It attends along K tracks of T frames in each of B clips: from B×K×T×3D and the number of heads to B×K×T×D.
Kernel = Callable[[Tensor, int], Tensor]


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, visible: Tensor | None = None) -> Tensor:
    """Attend with B×N×D inputs, and return the heads joined but not projected. `visible` (B×N) masks tokens."""
    query, key, value = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    mask = None if visible is None else visible[:, None, None, :]
    return functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)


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
    """Pack as many tracks as fit a tile into one sequence, in which each sees only itself."""
    _, tracks, frames, _ = qkv.shape
    together = max([1] + [count for count in range(1, _TILE // frames + 1) if tracks % count == 0])
    track = torch.arange(together * frames, device=qkv.device) // frames
    query, key, value = _by_head(qkv, heads, together * frames)
    return _joined(functional.scaled_dot_product_attention(query, key, value, track[:, None] == track), qkv)


DEFAULT_KERNEL = "default"
# These are equivalent. A track has only 4 to 16 tokens, so the fastest depends on the card. Runs record the names.
KERNELS: dict[str, Kernel] = {
    DEFAULT_KERNEL: _default,
    "flash": partial(_with_kernel, SDPBackend.FLASH_ATTENTION),
    "efficient": partial(_with_kernel, SDPBackend.EFFICIENT_ATTENTION),
    "cudnn": partial(_with_kernel, SDPBackend.CUDNN_ATTENTION),
    "products": _products,
    "packed": _packed,
}


class Attention(nn.Module):
    """This is multi-head self-attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor, visible: Tensor | None = None) -> Tensor:
        query, key, value = self.qkv(tokens).chunk(3, dim=-1)
        return self.proj(attend(query, key, value, self.heads, visible))

    def of_first(self, tokens: Tensor) -> Tensor:  # B×N×D to B×1×D
        """Compute the output of the first token alone."""
        width, weight, bias = tokens.shape[-1], self.qkv.weight, self.qkv.bias
        query = functional.linear(tokens[:, :1], weight[:width], bias[:width])
        key, value = functional.linear(tokens, weight[width:], bias[width:]).chunk(2, dim=-1)
        return self.proj(attend(query, key, value, self.heads))

    @property
    def last_projection(self) -> nn.Linear:
        return self.proj

    def over_time(self, tracks: Tensor, kernel: Kernel) -> Tensor:  # B×K×T×D
        """Attend along each track, and leave the last projection to the caller."""
        return kernel(self.qkv(tracks), self.heads)


class HierarchicalAttention(nn.Module):
    """This attends over the last quarter, the last half and all of the frames. Its names are those of T = 16."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv_4, self.qkv_8, self.qkv_16 = (nn.Linear(width, 3 * width) for _ in range(3))
        self.proj_4, self.proj_8, self.proj_16 = (nn.Linear(width, width) for _ in range(3))

    @property
    def last_projection(self) -> nn.Linear:
        return self.proj_16

    def over_time(self, tracks: Tensor, kernel: Kernel) -> Tensor:  # B×K×T×D
        """Attend along each track, and leave the last projection to the caller."""
        frames = tracks.shape[2]
        quarter = kernel(self.qkv_4(tracks[:, :, -frames // 4 :]), self.heads)
        half = kernel(self.qkv_8(tracks[:, :, -frames // 2 :]), self.heads)
        whole = kernel(self.qkv_16(tracks), self.heads)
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
