"""The backbone: a video transformer with divided time and space attention (Yang et al., 2024).

Shapes: B clips, T frames, K patches a frame, width D.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from mosformer.config.model import BackboneSettings, WindowSettings
from mosformer.layers.attention import DEFAULT_KERNEL, KERNELS, Attention, HierarchicalAttention, Mlp, PatchEmbed

NORM_EPS = 1e-6
TOKEN_STD = 0.02


def learned_token(*shape: int) -> nn.Parameter:
    return nn.Parameter(nn.init.trunc_normal_(torch.empty(shape), std=TOKEN_STD))


class DropPath(nn.Module):
    """This is stochastic depth by row. Unlike timm's, its rate is a tensor, so that blocks share one compilation."""

    keep_chance: Tensor

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.register_buffer("keep_chance", torch.tensor(1 - rate, device="cpu"), persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        if not self.training:
            return rows
        kept = torch.rand(len(rows), *[1] * (rows.ndim - 1), device=rows.device) < self.keep_chance
        return rows * (kept / self.keep_chance).to(rows.dtype)


class Block(nn.Module):
    """A block attends over time, then over space, and then applies an MLP."""

    def __init__(self, settings: BackboneSettings, drop_path: float, is_last: bool) -> None:
        super().__init__()
        width, heads = settings.width, settings.heads
        self.is_last = is_last  # nothing reads its patches, so it spares their space attention and MLP
        self.temporal_norm1 = nn.LayerNorm(width, NORM_EPS)
        self.temporal_attn = (Attention if settings.form == "base" else HierarchicalAttention)(width, heads)
        self.temporal_fc = nn.Linear(width, width)
        self.norm1 = nn.LayerNorm(width, NORM_EPS)
        self.attn = Attention(width, heads)
        self.norm_cls = nn.LayerNorm(width, NORM_EPS) if settings.form == "hta_kca" else None
        self.norm2 = nn.LayerNorm(width, NORM_EPS)
        self.mlp = Mlp(width, round(width * settings.mlp_ratio))
        self.drop_path = DropPath(drop_path)  # its rows: patch positions in time, frames in space, clips in the MLP
        self.kernel = DEFAULT_KERNEL  # to attend over time
        self.folded: tuple[Tensor, Tensor] | None = None  # what `fold` gives, where the weights no longer change

    def forward(self, cls: Tensor, patches: Tensor) -> tuple[Tensor, Tensor]:  # B×D, B×T×K×D
        patches = patches + self._over_time(patches)
        space = self._over_space(cls, patches)
        cls = cls + self._merge(space[:, :, 0])
        kept = self.drop_path(cls.new_ones(len(cls), 1))  # one draw for a clip's cls and patches alike
        cls = cls + kept * self.mlp(self.norm2(cls))
        if not self.is_last:
            patches = patches + space[:, :, 1:]
            patches = patches + kept[..., None, None] * self.mlp(self.norm2(patches))
        return cls, patches

    def fold(self) -> tuple[Tensor, Tensor]:
        """Join temporal attention's last projection and temporal_fc into one layer, but for the latter's bias."""
        first, second = self.temporal_attn.last_projection, self.temporal_fc
        with torch.autocast(second.weight.device.type, enabled=False):  # so that the weights are rounded only once
            return second.weight @ first.weight, second.weight @ first.bias

    def _over_time(self, patches: Tensor) -> Tensor:
        tracks = self.temporal_attn.over_time(self.temporal_norm1(patches.transpose(1, 2)), KERNELS[self.kernel])
        tracks = functional.linear(tracks.flatten(0, 1), *(self.folded or self.fold()))  # BK×T×D
        # Dropping scales rows, so it may as well come after the weights of temporal_fc, though not after its bias.
        tracks = self.drop_path(tracks) + self.temporal_fc.bias
        return tracks.unflatten(0, (len(patches), -1)).transpose(1, 2)

    def _over_space(self, cls: Tensor, patches: Tensor) -> Tensor:  # to B×T×(1+K)×D
        clips, frames, _, width = patches.shape
        tokens = torch.cat([cls[:, None, None].expand(clips, frames, 1, width), patches], dim=2)
        attention = self.attn.of_first if self.is_last else self.attn
        return self.drop_path(attention(self.norm1(tokens.flatten(0, 1)))).unflatten(0, (clips, frames))

    def _merge(self, cls: Tensor) -> Tensor:  # B×T×D to B×D
        if self.norm_cls is None:
            return cls.mean(dim=1)
        cls = self.norm_cls(cls)
        likeness_to_last = (cls * cls[:, -1:]).sum(dim=-1, keepdim=True)
        return (likeness_to_last.softmax(dim=1) * cls).sum(dim=1)


def _run_plainly(block: Block, cls: Tensor, patches: Tensor) -> tuple[Tensor, Tensor]:
    return block(cls, patches)


class Surgformer(nn.Module):
    def __init__(self, settings: BackboneSettings, window: WindowSettings) -> None:
        super().__init__()
        self.patch_embed = PatchEmbed(window.size, settings.patch_size, settings.width)
        self.cls_token = learned_token(1, 1, settings.width)
        self.pos_embed = learned_token(1, 1 + self.patch_embed.num_patches, settings.width)
        self.time_embed = nn.Parameter(torch.zeros(1, window.frames, settings.width))
        rise = settings.drop_path / max(settings.depth - 1, 1)
        self.blocks = nn.ModuleList(
            Block(settings, index * rise, is_last=index == settings.depth - 1) for index in range(settings.depth)
        )
        self.norm = nn.LayerNorm(settings.width, NORM_EPS)
        self.run_block: Callable[..., tuple[Tensor, Tensor]] = _run_plainly  # until they are compiled

    def forward(self, clips: Tensor, added_to_cls: Tensor | None = None) -> Tensor:
        """Turn B×T×3×H×W into the final cls token, B×D."""
        patches = self.patch_embed(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])
        patches = patches + self.pos_embed[:, None, 1:] + self.time_embed[:, :, None]
        cls = (self.cls_token[:, 0] + self.pos_embed[:, 0]).repeat(len(clips), 1)
        if added_to_cls is not None:
            cls = cls + added_to_cls
        for block in self.blocks:
            cls, patches = self.run_block(block, cls, patches)
        return self.norm(cls)

    def use_temporal_kernel(self, kernel: str) -> None:
        for block in self.modules():
            if isinstance(block, Block) and block.kernel != kernel:
                block.kernel, self.run_block = kernel, _run_plainly  # any graphs were for the other kernel

    def layers(self) -> list[list[nn.Parameter]]:
        """Return the parameters whose learning rate decays towards the input, from the input upwards."""
        embeddings = [self.cls_token, self.pos_embed, self.time_embed, *self.patch_embed.parameters()]
        return [embeddings, *(list(block.parameters()) for block in self.blocks)]
