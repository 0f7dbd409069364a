"""Importing an official Surgformer, and starting a training from a TimeSformer, a ViT or a model of our own."""

import logging
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mosformer.config.model import WindowSettings
from mosformer.errors import InputError
from mosformer.formats.model_file import is_model_file
from mosformer.formats.tensors import Weights, read_model_file
from mosformer.inference.model import Model
from mosformer.layers.checkpoints import Part, find_network, numbered_phases, read_checkpoint, refuse_part, require_fit

log = logging.getLogger(__name__)

_VIT_HEAD_WIDTH = 64


def read_surgformer(
    files: Sequence[Path], heads: int | None = None, stride: int = WindowSettings().stride
) -> tuple[dict[str, Any], Weights]:
    path, *others = files
    if others:
        raise InputError(f"{others[0]}: a Surgformer checkpoint is one file")
    weights = read_checkpoint(path)
    try:
        description = _read_sizes(weights, heads, stride, path)
    except KeyError as error:
        raise InputError(f"{path}: is not a Surgformer checkpoint: it lacks {error}") from None
    ours = {name if name.startswith("head.") else f"backbone.{name}": tensor for name, tensor in weights.items()}
    return description, ours


def _read_sizes(weights: Weights, heads: int | None, stride: int, path: Path) -> dict[str, Any]:
    width, patch_size = len(weights["patch_embed.proj.weight"]), weights["patch_embed.proj.weight"].shape[-1]
    if heads is None and width % _VIT_HEAD_WIDTH:
        raise InputError(f"{path}: the number of heads cannot be told from a width of {width}; pass `heads`")
    hierarchical = "blocks.0.temporal_attn.qkv_4.weight" in weights
    backbone = {
        "form": "hta_kca" if "blocks.0.norm_cls.weight" in weights else "hta" if hierarchical else "base",
        "patch_size": patch_size,
        "width": width,
        "depth": len({name.split(".")[1] for name in weights if name.startswith("blocks.")}),
        "heads": width // _VIT_HEAD_WIDTH if heads is None else heads,
        "mlp_ratio": len(weights["blocks.0.mlp.fc1.weight"]) / width,
    }
    window = {
        "frames": weights["time_embed"].numel() // width,
        "stride": stride,
        "size": math.isqrt(weights["pos_embed"].numel() // width - 1) * patch_size,
    }
    off = {"enabled": False}
    return {
        "settings": {"window": window, "backbone": backbone, "history": off, "impressions": off},
        "phases": numbered_phases(len(weights["head.weight"])),
    }


def start_from(model: Model, path: Path, part: Part) -> None:
    """Start `model` from a checkpoint. Weights that are missing, spare or of another size are an error."""
    if is_model_file(path):
        refuse_part(path, part)
        loaded = _from_our_model(model, path)
    else:
        loaded = _from_backbone(model.get_submodule("backbone"), path, part)
    model.load_state_dict(loaded, strict=False)
    # A part is named once, unless only some of its tensors are new.
    parts = {name.split(".")[0] for name in loaded}
    new = [
        name if name.split(".")[0] in parts else name.split(".")[0]
        for name in model.trained_state()
        if name not in loaded
    ]
    log.info("%s: loaded %d tensors; left new: %s", path, len(loaded), ", ".join(dict.fromkeys(new)) or "nothing")


def _from_our_model(model: Model, path: Path) -> Weights:
    """Take all weights that both models have. What belongs to single phases is kept only if the phases are the same."""
    (weights, source), own = read_model_file(path), model.trained_state()
    require_fit(_of_backbone(own), _of_backbone(weights), path)
    if (heads := source["settings"]["backbone"]["heads"]) != model.settings.backbone.heads:
        raise InputError(f"{path}: does not fit the model: it has {heads} heads; set `model.backbone.heads`")
    by_phase = () if source["phases"] == model.phases else ("head.", "history.phase_embed")
    return {name: tensor for name, tensor in weights.items() if name in own and not name.startswith(by_phase)}


def _of_backbone(weights: Weights) -> Weights:
    return {name: tensor for name, tensor in weights.items() if name.startswith("backbone.")}


def _from_backbone(backbone: nn.Module, path: Path, part: Part) -> Weights:
    own = backbone.state_dict()
    found = find_network(path, own, part)
    weights = dict(found.weights)
    if any(".temporal_" in name for name in own) and not any(".temporal_" in name for name in weights):
        weights |= _time_from_space(weights)
    if any(".qkv_4." in name for name in own):
        weights = _copy_to_all_scales(weights)
    if "time_embed" in weights.keys() & own.keys() and weights["time_embed"].shape != own["time_embed"].shape:
        del weights["time_embed"]  # learned for another number of frames
    new = [name for name in own if name not in weights and (name == "time_embed" or ".norm_cls." in name)]
    require_fit(own, weights | {name: own[name] for name in new}, path, found.advice)
    found.report(path)
    return {f"backbone.{name}": tensor for name, tensor in weights.items()}


def _time_from_space(weights: Weights) -> Weights:
    """Make time branches for an image ViT: copies of the spatial ones, silenced by a zero `temporal_fc`."""
    time = {}
    for name, tensor in weights.items():
        if spatial := re.fullmatch(r"(blocks\.\d+)\.((?:attn|norm1)\..*)", name):
            time[f"{spatial[1]}.temporal_{spatial[2]}"] = tensor
        if ".attn.proj." in name:
            time[name.replace("attn.proj", "temporal_fc")] = torch.zeros_like(tensor)
    return time


def _copy_to_all_scales(weights: Weights) -> Weights:
    return {
        re.sub(r"(temporal_attn\.(?:qkv|proj))\.", rf"\1_{scale}.", name): tensor
        for name, tensor in weights.items()
        for scale in (4, 8, 16)
    }
