"""From a file of features to one vector a second: that of the moment at which the second begins."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mosformer.config.dataset import ARRAY_SUFFIXES, Dataset, FeatureFormat
from mosformer.datasets.features.arrays import read_array
from mosformer.datasets.features.columns import TABLE_SUFFIXES, TimedRows, read_timed_rows
from mosformer.datasets.limits import MAX_SECONDS, lengths_fit
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some
from mosformer.formats.files import require_suffix
from mosformer.formats.origins import read_origin, source_record
from mosformer.formats.phases import Phases, ended_at
from mosformer.formats.stores import Features, Store

FEATURE_SUFFIXES = (*ARRAY_SUFFIXES, *TABLE_SUFFIXES)
_SLACK = 1e-6  # for rounding in division
_ABOUT_A_SECOND = (0.9, 1.1)
_GAP = 1.5  # times the usual spacing, beyond which a row is missing


class FeatureLayout(NamedTuple):
    """What was found in a video's file."""

    file: str
    seconds: int
    channels: int
    columns: list[str]  # the channels' headings; none for an array

    @classmethod
    def of_store(cls, store: Store) -> "FeatureLayout":
        """Headings need not fit in a store's header, so they are kept in its origin record."""
        origin = read_origin(source_record(store.path)) or {}
        return cls(origin.get("file", str(store.path)), len(store), store.shape[1], origin.get("columns", []))


def read_features(
    file: SourceFile, layout: FeatureFormat, dataset: Dataset | None = None
) -> tuple[Features, FeatureLayout]:
    """Read a video's features. The columns that its `dataset` takes labels from are left out."""
    require_suffix(Path(str(file)), FEATURE_SUFFIXES)
    if file.name.lower().endswith(ARRAY_SUFFIXES):
        rows, headings, rate = read_array(file, layout), [], layout.rate or 1
        if len(rows) / rate > MAX_SECONDS:
            raise InputError(
                f"{file}: its {len(rows)} rows last over 24 hours, which is the limit; see `features.rate`"
            )
        taken = (np.arange(math.ceil(len(rows) / rate - _SLACK)) * rate + _SLACK).astype(np.int64)
    else:
        table = read_timed_rows(file, layout, dataset)
        rows, headings, taken = table.values, table.headings, _row_of_each_second(table)
    with np.errstate(over="ignore"):  # what is too large becomes infinite, and is refused below
        features = np.ascontiguousarray(rows[taken], np.float32)
    if len(faults := np.argwhere(~np.isfinite(features))):
        second, channel = faults[0]
        name = repr(headings[channel]) if headings else f"channel {channel}"
        raise InputError(f"{file}: {name} is not finite at second {second}: it is {rows[taken[second], channel]}")
    return features, FeatureLayout(str(file), len(features), features.shape[1], headings)


def _row_of_each_second(table: TimedRows) -> NDArray[np.int64]:
    order = np.argsort(table.seconds, kind="stable")
    times = table.seconds[order]
    gaps = np.diff(times)
    if repeated := np.flatnonzero(gaps == 0).tolist():
        raise InputError(f"{table.grid.place(order[repeated[0] + 1])}: second {times[repeated[0]]:g} is given twice")
    spacing = float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 1.0
    if missing := np.flatnonzero(gaps > _GAP * max(spacing, 1)).tolist():
        before, after = times[missing[0]], times[missing[0] + 1]
        raise InputError(f"{table.grid.place(order[missing[0] + 1])}: rows are missing from {before:g} to {after:g} s")
    if times[0] >= 1 - _SLACK:
        raise InputError(f"{table.grid.place(order[0])}: features must begin at second 0, not at {times[0]:g} s")
    if _ABOUT_A_SECOND[0] < spacing < _ABOUT_A_SECOND[1]:  # then a row is for its second, from wherever within it
        times, spacing = np.floor(times + _SLACK), 1.0
    seconds = np.arange(math.ceil(times[-1] + spacing - _SLACK))
    return order[(np.searchsorted(times, seconds + _SLACK, side="right") - 1).clip(0)]


def find_misfits(layouts: Mapping[str, FeatureLayout], labels: Mapping[str, Phases], dataset: Dataset) -> list[str]:
    """Describe each file that does not fit its labels, or the other files."""
    faults, fitting = [], []
    for video, layout in layouts.items():
        labelled = len(ended_at(labels[video], layout.seconds)) if video in labels else layout.seconds
        if not lengths_fit(layout.seconds, labelled, dataset.length_tolerance):
            faults.append(_describe_misfit(layout, labelled, dataset))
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


def _describe_misfit(layout: FeatureLayout, labelled: int, dataset: Dataset) -> str:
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
