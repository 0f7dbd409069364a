"""A dataset may have files of features in place of videos. Each holds an array or a table, and no code in it is run.

A file becomes one vector a second: that of the moment at which the second begins.
"""

import io
import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mosformer.config.dataset import ARRAY_SUFFIXES, Dataset, FeatureFormat
from mosformer.datasets.feature_tables import read_timed_rows, row_of_each_second
from mosformer.datasets.labels.times import SLACK
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some, suggest
from mosformer.formats.files import require_suffix
from mosformer.formats.origins import read_origin, source_record
from mosformer.formats.phases import MAX_SECONDS, Phases, ended_at, lengths_fit
from mosformer.formats.stores import Features, Store

FEATURE_SUFFIXES = (*ARRAY_SUFFIXES, ".csv", ".tsv", ".txt", ".xlsx", ".json", ".parquet")
_USUAL_KEYS = ("features", "feature", "feats")


class FeatureLayout(NamedTuple):
    """A layout gives the length and the channels of one video's features."""

    file: str
    seconds: int
    channels: int
    columns: list[str]  # the channels' headings; none for an array

    @classmethod
    def of_store(cls, store: Store) -> "FeatureLayout":
        """Describe a store. Its headings are in its origin record, since they need not fit in its header."""
        origin = read_origin(source_record(store.path)) or {}
        return cls(origin.get("file", str(store.path)), len(store), store.shape[1], origin.get("columns", []))


def read_features(
    file: SourceFile, layout: FeatureFormat, dataset: Dataset | None = None
) -> tuple[Features, FeatureLayout]:
    """Read a video's features. The columns that its `dataset` takes labels from are left out."""
    require_suffix(Path(str(file)), FEATURE_SUFFIXES)
    if file.name.lower().endswith(ARRAY_SUFFIXES):
        rows, headings, rate = _read_array(file, layout), [], layout.rate or 1
        if len(rows) / rate > MAX_SECONDS:
            raise InputError(
                f"{file}: its {len(rows)} rows last over 24 hours, which is the limit; see `features.rate`"
            )
        taken = (np.arange(math.ceil(len(rows) / rate - SLACK)) * rate + SLACK).astype(np.int64)
    else:
        table = read_timed_rows(file, layout, dataset)
        rows, headings, taken = table.values, table.headings, row_of_each_second(table)
    with np.errstate(over="ignore"):  # what is too large becomes infinite, and is refused below
        features = np.ascontiguousarray(rows[taken], np.float32)
    if len(faults := np.argwhere(~np.isfinite(features))):
        second, channel = faults[0]
        name = repr(headings[channel]) if headings else f"channel {channel}"
        raise InputError(f"{file}: {name} is not finite at second {second}: it is {rows[taken[second], channel]}")
    return features, FeatureLayout(str(file), len(features), features.shape[1], headings)


def find_mismatches(layouts: Mapping[str, FeatureLayout], labels: Mapping[str, Phases], dataset: Dataset) -> list[str]:
    """Describe each file that does not fit its labels, or the other files."""
    faults, fitting = [], []
    for video, layout in layouts.items():
        labelled = len(ended_at(labels[video], layout.seconds)) if video in labels else layout.seconds
        if not lengths_fit(layout.seconds, labelled, dataset.length_tolerance):
            faults.append(_describe_length_mismatch(layout, labelled, dataset))
        else:
            fitting.append(layout)
    kinds = Counter((layout.channels, *layout.columns) for layout in fitting)
    usual = max(fitting, key=lambda layout: kinds[(layout.channels, *layout.columns)], default=None)
    return faults + [fault for layout in fitting if usual and (fault := _describe_difference(layout, usual, dataset))]


def _describe_difference(layout: FeatureLayout, usual: FeatureLayout, dataset: Dataset) -> str | None:
    if layout.channels != usual.channels:
        hint = f". {_turn_advice(dataset)}" if layout.seconds == usual.seconds and not layout.columns else ""
        return (
            f"{layout.file}: has {layout.channels} channels, but {usual.file} has {usual.channels}; "
            f"all videos need the same width{hint}"
        )
    if layout.columns != usual.columns:
        return (
            f"{layout.file}: has the columns {list_some(layout.columns)}, but {usual.file} has "
            f"{list_some(usual.columns)}; list them in `features.columns`, and they are taken by name"
        )
    return None


def _describe_length_mismatch(layout: FeatureLayout, labelled: int, dataset: Dataset) -> str:
    lengths = f"{layout.file}: its features end at {layout.seconds} s, but its labels at {labelled} s"
    seconds_if_turned = layout.channels / (dataset.features.rate or 1)
    if not layout.columns and lengths_fit(seconds_if_turned, labelled, dataset.length_tolerance):
        return f"{lengths}, which its {layout.channels} channels would fit. {_turn_advice(dataset)}"
    return (
        f"{lengths}. That is over {dataset.length_tolerance * 100:g}% apart (`length_tolerance`): "
        "one of them is cut short, or `features.rate` is wrong"
    )


def _turn_advice(dataset: Dataset) -> str:
    turned = str(not dataset.features.channels_first).lower()
    return f"If time and channels are the other way round, transpose it, or set `features.channels_first: {turned}`"


def _read_array(file: SourceFile, layout: FeatureFormat) -> NDArray[Any]:
    """Read a file's array as rows × channels."""
    with file.open() as stream:
        content = io.BytesIO(stream.read())
    is_numpy = file.name.lower().endswith((".npy", ".npz"))
    array = _choose(_read_numpy(content, file) if is_numpy else _read_tensors(content, file), file, layout.key)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{file}: holds {array.dtype.name} values, not real numbers")
    shape = array.shape
    if array.ndim > 2:
        array = array.squeeze()  # a batch of one, or a pooled map of 1×1
    if array.ndim != 2 or not array.size:
        raise InputError(f"{file}: should be seconds × channels, but has the shape {shape}")
    return array.T if layout.channels_first else array


def _read_numpy(content: IO[bytes], file: SourceFile) -> dict[str, NDArray[Any]]:
    try:
        loaded = np.load(content, allow_pickle=False)
        return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except Exception as error:  # a damaged file can raise almost anything
        if "pickle" in str(error):
            raise InputError(f"{file}: refused, as it is no plain array, and unpickling it could run code") from None
        raise InputError(f"{file}: is damaged or not a NumPy file ({error})") from None


def _read_tensors(content: io.BytesIO, file: SourceFile) -> dict[str, NDArray[Any]]:
    # Here, since torch takes seconds and the other kinds do without it.
    import safetensors.torch
    import torch

    from mosformer.formats.tensors import read_pytorch_file

    if file.name.lower().endswith(".safetensors"):
        try:
            loaded: Any = safetensors.torch.load(content.getvalue())
        except safetensors.SafetensorError as error:
            raise InputError(f"{file}: is damaged or not a safetensors file ({error})") from None
    else:
        loaded = read_pytorch_file(content, file)
    named = loaded if isinstance(loaded, Mapping) else {"": loaded}
    tensors = {str(name): value.detach().to_dense() for name, value in named.items() if torch.is_tensor(value)}
    arrays = {str(name): value for name, value in named.items() if isinstance(value, np.ndarray)}
    return arrays | {
        name: (each.float() if each.is_floating_point() else each).numpy() for name, each in tensors.items()
    }


def _choose(arrays: Mapping[str, NDArray[Any]], file: SourceFile, key: str | None) -> NDArray[Any]:
    if not arrays:
        raise InputError(f"{file}: holds no array, neither at the top nor under a name")
    if key is not None and "" not in arrays:
        if key not in arrays:
            raise InputError(f"{file}: has no array {key!r} (`features.key`); {suggest(key, arrays)}")
        return arrays[key]
    likely = [name for name in arrays if name.lower() in _USUAL_KEYS] or [
        name for name, array in arrays.items() if array.ndim > 1
    ]
    if len(arrays) > 1 and len(likely) != 1:
        raise InputError(f"{file}: holds the arrays {list_some(list(arrays))}; choose one in `features.key`")
    return arrays[(likely or list(arrays))[0]]
