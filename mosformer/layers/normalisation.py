"""The mean and standard deviation with which an encoder's weights were trained.

Other values give worse features without any error, so they are found in the checkpoint or its configuration, or asked
for. The stores of features record what was found, and every later job that uses those stores keeps to it.
"""

import argparse
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mosformer.config.description import IMAGENET_MEAN, IMAGENET_STD
from mosformer.config.method import EncoderSettings
from mosformer.datasets.hub import HUB_PREFIX, configurations_of
from mosformer.errors import InputError
from mosformer.formats.files import hash_once
from mosformer.formats.model_file import is_safetensors, read_metadata
from mosformer.formats.origins import Origin, read_origin
from mosformer.formats.tensors import read_pytorch_file

Normalisation = tuple[tuple[float, ...], tuple[float, ...]]  # the mean and the standard deviation

_KEYS, _RECORDED_AS = ("mean", "std"), "normalisation"
_MEAN_KEY = re.compile(r"(\w+_)?mean")  # such as transformers' `image_mean`
_DEEPEST = 5  # a pickled dictionary may hold itself


def with_normalisation(settings: EncoderSettings, weights: Path, features: Path | None = None) -> EncoderSettings:
    """Fill in what the settings leave open, as the stores in `features` were made or else as the weights say.

    What is still open afterwards means timm's value, as for timm's own weights and for stores that record none.
    """
    if not settings.weights or (settings.mean and settings.std):
        return settings
    for origin in map(read_origin, sorted(features.glob("*.frames")) if features else []):
        if origin and origin.get("weights") == hash_once(weights):
            return EncoderSettings.parse(settings.changes() | origin.get(_RECORDED_AS, {}), features)
    stated = dict(zip(_KEYS, _stated(settings.weights, weights), strict=True))
    return EncoderSettings.parse(stated | settings.changes(), weights)


def normalisation_record(settings: EncoderSettings | None) -> Origin:
    """Return what the origin of a store says of the normalisation of its frames."""
    levels = {key: value for key, value in (settings.changes() if settings else {}).items() if key in _KEYS}
    return {_RECORDED_AS: levels} if levels else {}


def require_same_normalisation(encoder: Any, store: Path) -> None:
    """Refuse features that were made anew with other values than a finished model's frozen `encoder` has."""
    recorded = (read_origin(store) or {}).get(_RECORDED_AS, {})
    for key, levels in recorded.items():
        if not np.allclose(levels, own := getattr(encoder, key)):
            raise InputError(
                f"{store.parent}: was made with the {key} {levels}, but the model was trained with {list(own)}. "
                "Set `model.encoder.mean` and `model.encoder.std`, which trains anew beside the old runs"
            )


def _stated(name: str, weights: Path) -> Normalisation:
    found = _known(name) or {each for content in _contents(weights) for each in _normalisations_in(content)}
    if len(found) == 1:
        return found.pop()
    if found:
        fault = (
            f"it and its configuration give several ({'; '.join(f'{mean} and {std}' for mean, std in sorted(found))})"
        )
    else:
        fault = f"neither it nor a {configurations_of(weights)[0].name} beside it gives them"
    raise InputError(
        f"{weights}: the mean and standard deviation of its training frames are needed, and {fault}. "
        "Set `model.encoder.mean` and `model.encoder.std`. "
        f"ImageNet's are {list(IMAGENET_MEAN)} and {list(IMAGENET_STD)}"
    )


def _known(name: str) -> set[Normalisation]:
    """Return the values of a repository on the hub that needs no configuration."""
    import timm  # it takes seconds

    if name.startswith(f"{HUB_PREFIX}facebook/dinov2-"):
        return {(IMAGENET_MEAN, IMAGENET_STD)}
    if (in_timm := name.removeprefix(f"{HUB_PREFIX}timm/")) != name and in_timm in timm.list_pretrained():
        configuration: Any = timm.get_pretrained_cfg(in_timm)
        return {(configuration.mean, configuration.std)}
    return set()


def _contents(weights: Path) -> Iterator[Any]:
    if is_safetensors(weights):
        metadata = {}
        for key, text in read_metadata(weights).items():
            with suppress(ValueError):  # most of its values are plain text
                metadata[key] = json.loads(text)
        yield metadata
    else:
        yield read_pytorch_file(weights, weights)
    for path in filter(Path.is_file, configurations_of(weights)):
        try:
            yield json.loads(path.read_bytes())
        except ValueError as error:
            raise InputError(f"{path}: is not valid JSON ({error})") from None


def _normalisations_in(content: Any, depth: int = 0) -> Iterator[Normalisation]:
    content = vars(content) if isinstance(content, argparse.Namespace) else content
    if not isinstance(content, Mapping) or depth > _DEEPEST:
        return
    entries = {str(key).lower(): value for key, value in content.items()}
    if entries.get("do_normalize") is False:
        yield (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
        return
    for key, value in entries.items():
        mean, std = _levels(value), _levels(entries.get(key.removesuffix("mean") + "std"))
        if _MEAN_KEY.fullmatch(key) and mean and std:
            white = 255 if max(std) > 1 else 1
            yield tuple(round(each / white, 6) for each in mean), tuple(round(each / white, 6) for each in std)
        yield from _normalisations_in(value, depth + 1)


def _levels(value: Any) -> list[float]:
    """Return the numbers for red, green and blue, or none if `value` is anything else."""
    levels = value.tolist() if isinstance(value, np.ndarray) else value
    are_three = isinstance(levels, list | tuple) and len(levels) == 3
    return list(levels) if are_three and all(isinstance(each, int | float) for each in levels) else []
