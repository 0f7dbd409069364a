"""The names that other code bases give a network's tensors, and their translation to timm's and ours."""

import re
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from mosformer.formats.tensors import Weights

# Patterns and their replacements, applied in order.
Renames = Mapping[str, str | Callable[[re.Match[str]], str]]

# A TimeSformer, a ViT or DINOv2 from transformers, under the names of its files and those of version 5's modules.
_TRANSFORMERS: Renames = {
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.time_embeddings": "time_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^layernorm\.": "norm.",
    r"^(encoder\.)?layers?\.": "blocks.",
    r"attention\.q_proj": "attn.query",
    r"attention\.k_proj": "attn.key",
    r"attention\.v_proj": "attn.value",
    r"attention\.o_proj": "attn.proj",
    r"mlp\.weights_in": "mlp.fc1",
    r"mlp\.(weights_out|down_proj)": "mlp.fc2",
    r"attention\.attention\.": "attn.",
    r"attention\.output\.dense": "attn.proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"temporal_layernorm": "temporal_norm1",
    r"temporal_dense": "temporal_fc",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}
# The layers that transformers keeps apart, and that are one in timm.
_JOINED = {"qkv": ("query", "key", "value"), "fc1": ("gate_proj", "up_proj")}
_VIT: Renames = {
    r"^class_token$": "cls_token",  # VISSL
    r"^pos_embedding$": "pos_embed",
    r"^blocks\.\d+\.(\d+)\.": r"blocks.\1.",  # DINOv2 trains its blocks in chunks
}
# The rest are the names in each architecture's own code.
_CONVNEXT: Renames = {
    r"^stages\.(\d+)\.(\d+)\.": r"stages.\1.blocks.\2.",
    r"^downsample_layers\.0\.": "stem.",
    r"^downsample_layers\.(\d+)\.": r"stages.\1.downsample.",
    r"\.dwconv\.": ".conv_dw.",
    r"\.pwconv(\d)\.": r".mlp.fc\1.",
    r"\.grn\.gamma$": ".mlp.grn.weight",
    r"\.grn\.beta$": ".mlp.grn.bias",
    r"^norm\.": "head.norm.",
}
_METAFORMER: Renames = {
    r"^stages\.(\d+)\.(\d+)\.": r"stages.\1.blocks.\2.",
    r"^downsample_layers\.0\.": "stem.",
    r"^downsample_layers\.(\d+)\.": r"stages.\1.downsample.",
    r"\.(pre|post)_norm\.": ".norm.",
    r"^norm\.": "head.norm.",
}
_PVT: Renames = {
    r"^patch_embed1\.": "patch_embed.",
    r"^patch_embed(\d)\.": lambda found: f"stages.{int(found[1]) - 1}.downsample.",
    r"^block(\d)\.": lambda found: f"stages.{int(found[1]) - 1}.blocks.",
    r"^norm(\d)\.": lambda found: f"stages.{int(found[1]) - 1}.norm.",
    r"\.dwconv\.dwconv\.": ".dwconv.",
}
_SWIN: Renames = {r"^layers\.(\d)\.downsample\.": lambda found: f"layers.{int(found[1]) + 1}.downsample."}


def translate(weights: Weights, expected: Mapping[str, Tensor]) -> Weights:
    """Rename tensors from the code base that explains most of the names `expected`, if any does."""
    translations = [weights, _joined(_renamed(weights, _TRANSFORMERS))]
    translations += [_renamed(weights, renames) for renames in (_VIT, _CONVNEXT, _METAFORMER, _PVT, _SWIN)]
    best = max(translations, key=lambda translation: len(translation.keys() & expected.keys()))
    return {name: _shaped_like(tensor, expected.get(name, tensor)) for name, tensor in best.items()}


def _renamed(weights: Weights, renames: Renames) -> Weights:
    names = list(weights)
    for pattern, replacement in renames.items():
        compiled = re.compile(pattern)
        names = [compiled.sub(replacement, name) for name in names]
    if len(set(names)) < len(names):  # one tensor would silently take another's place
        return weights
    return dict(zip(names, weights.values(), strict=True))


def _joined(weights: Weights) -> Weights:
    weights = dict(weights)
    for whole, (first, *others) in _JOINED.items():
        for name in [name for name in weights if f".{first}." in name]:
            parts = [name.replace(first, part) for part in (first, *others)]
            if all(part in weights and weights[part].shape == weights[name].shape for part in parts):
                weights[name.replace(first, whole)] = torch.cat([weights.pop(part) for part in parts])
    return weights


def _shaped_like(tensor: Tensor, expected: Tensor) -> Tensor:
    """Reshape a linear layer's weight for a code base in which it is a 1×1 convolution, or the other way round."""
    return tensor.reshape(expected.shape) if tensor.squeeze().shape == expected.squeeze().shape else tensor
