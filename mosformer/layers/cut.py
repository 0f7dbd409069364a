"""An image network cut in two: a lower part that stays frozen, and a top that is tuned on the lower part's tokens."""

from typing import Any, NamedTuple

import torch
from timm.models import ConvNeXt, VisionTransformer
from torch import Tensor, nn

from mosformer.errors import InputError


class Top(nn.Module):
    """The top is the layers above the cut, which turn a picture's tokens into its features."""

    def __init__(self, layers: nn.Module, token_shape: torch.Size, width: int) -> None:
        super().__init__()
        self.layers, self.token_shape, self.width = layers, token_shape, width

    def forward(self, tokens: Tensor, kept: Tensor | None = None) -> Tensor:
        """Turn N × `token_shape` into N × `width`. A top that can do without some patches reads the `kept` ones."""
        return self.layers(tokens)

    def parameters_from_above(self) -> list[list[nn.Parameter]]:
        """Return those of each layer that has any, the last one first. What follows the layers counts to that."""
        _, *below = [own for layer in self.layers.children() if (own := list(layer.parameters()))][::-1] or [[]]
        taken = {parameter for layer in below for parameter in layer}
        return [[parameter for parameter in self.parameters() if parameter not in taken], *below]

    @property
    def optional_patches(self) -> int:
        """Return the number of patches, if any of them may be left out, and else 0."""
        return 0


class TransformerTop(Top):
    """This top is a ViT's last blocks. Its features are any cls token, beside the mean of the patches."""

    layers: nn.ModuleList

    def __init__(self, network: Any, blocks: int, frame: Tensor) -> None:
        tokens, arguments = _inputs_of_blocks(network, blocks, frame)
        self.prefixes = network.num_prefix_tokens
        super().__init__(
            nn.ModuleList(network.blocks[-blocks:]), tokens.shape[1:], tokens.shape[-1] * (2 if self.prefixes else 1)
        )
        self.norm = network.fc_norm if isinstance(network.norm, nn.Identity) else network.norm
        # Rotary and relative positions are arguments of each block. Only a plain ViT has them in its tokens.
        self.positions = nn.ModuleList(map(_as_buffers, arguments))
        self.is_plain = isinstance(network, VisionTransformer)

    def forward(self, tokens: Tensor, kept: Tensor | None = None) -> Tensor:
        if kept is not None:
            prefixes, patches = tokens.tensor_split([self.prefixes], dim=1)
            tokens = torch.cat([prefixes, patches.take_along_dim(kept[..., None], dim=1)], dim=1)
        for block, positions in zip(self.layers, self.positions, strict=True):
            tokens = block(tokens, **dict(positions.named_buffers()))
        tokens = self.norm(tokens)
        mean = tokens[:, self.prefixes :].mean(dim=1)
        return torch.cat([tokens[:, 0], mean], dim=1) if self.prefixes else mean

    @property
    def optional_patches(self) -> int:
        return self.token_shape[0] - self.prefixes if self.is_plain else 0


class _Tokens(nn.Module):
    """This is a ViT without its last blocks and its norm."""

    def __init__(self, network: Any, blocks: int) -> None:
        super().__init__()
        network.blocks, network.norm = network.blocks[:-blocks], nn.Identity()
        self.network = network

    def forward(self, frames: Tensor) -> Tensor:
        return self.network.forward_features(frames)


class Cut(NamedTuple):
    lower: nn.Module
    top: Top


@torch.no_grad()
def cut(network: Any, blocks: int, size: int) -> Cut:
    """Take a timm network apart below its last `blocks`. One that is no ViT or ConvNeXt is all lower part."""
    frame = torch.zeros(1, 3, size, size)
    network.eval()
    if isinstance(network, ConvNeXt):
        stages: Any = network.stages
        layers = [network.stem, *(layer for stage in stages for layer in (stage.downsample, *stage.blocks))]
        places = [layers.index(block) for stage in stages for block in stage.blocks]
        _require_blocks(blocks, len(places))
        lower = nn.Sequential(*layers[: places[-blocks]])
        upper = nn.Sequential(*layers[places[-blocks] :], network.norm_pre, network.head)
        tokens = lower(frame)
        return Cut(lower, Top(upper, tokens.shape[1:], upper(tokens).shape[1]))
    if is_vit(network):
        _require_blocks(blocks, len(network.blocks))
        top = TransformerTop(network, blocks, frame)
        return Cut(_Tokens(network, blocks), top)
    shape = network(frame).shape[1:]
    return Cut(network, Top(nn.Identity(), shape, shape[0]))


def is_vit(network: nn.Module) -> bool:
    return all(hasattr(network, part) for part in ("blocks", "norm", "fc_norm", "num_prefix_tokens"))


def _require_blocks(wanted: int, present: int) -> None:
    if wanted > present:
        raise InputError(f"model.encoder.tuned_blocks: is {wanted}, but the encoder has only {present} blocks")


def _inputs_of_blocks(network: Any, blocks: int, frame: Tensor) -> tuple[Tensor, list[dict[str, Any]]]:
    """Return the tokens that reach the last `blocks`, and the keyword arguments that each of those is given."""
    calls = []
    hooks = [
        block.register_forward_pre_hook(lambda _, inputs, named: calls.append((inputs[0], named)), with_kwargs=True)
        for block in network.blocks[-blocks:]
    ]
    network.forward_features(frame)
    for hook in hooks:
        hook.remove()
    return calls[0][0], [named for _, named in calls]


def _as_buffers(arguments: dict[str, Any]) -> nn.Module:
    holder = nn.Module()
    for name, value in arguments.items():
        if isinstance(value, Tensor):
            holder.register_buffer(name, value.clone(memory_format=torch.contiguous_format))
    return holder
