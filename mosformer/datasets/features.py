"""The reading of files of features, which a dataset may have in place of videos.

A file holds an array or a table, and no code in it is run. It becomes one vector a second: that of the moment at which
the second begins. Labels that stand beside the features in a table are kept out.
"""

import io
import logging
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mosformer.config.dataset import ARRAY_SUFFIXES, Dataset, FeatureFormat
from mosformer.config.labels import Role
from mosformer.datasets.labels.columns import below_title, could_be_read, headings_of
from mosformer.datasets.labels.names import NAME_WORDS, TRUTH_WORDS, heading_role, heading_unit, heading_words
from mosformer.datasets.labels.reading import headings_read
from mosformer.datasets.labels.table import MAX_TITLE_ROWS, Grid, read_grids
from mosformer.datasets.labels.times import MISSING_ROW_GAP, SLACK, TimeBase, read_times, usual_spacing
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some, suggest
from mosformer.formats.files import require_suffix
from mosformer.formats.origins import read_origin, source_record
from mosformer.formats.phases import MAX_SECONDS, Phases, ended_at, lengths_fit
from mosformer.formats.stores import Features, Store

log = logging.getLogger(__name__)

FEATURE_SUFFIXES = (*ARRAY_SUFFIXES, ".csv", ".tsv", ".txt", ".xlsx", ".json", ".parquet")
# A heading like `s` or `min` may as well be a feature's, so it is the time only where none of these is.
_CLEARLY_TIME = {"time", "timestamp", "frame", "frames", "second", "seconds"}
_YES_AND_NO = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_NOT_FINITE = ("nan", "inf", "-inf")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_LABEL_WORDS = {*TRUTH_WORDS, *NAME_WORDS, "ground", "y", "phase", "label", "class", "step"}
_ABOUT_A_SECOND = (0.9, 1.1)
_USUAL_KEYS = ("features", "feature", "feats")


class FeatureLayout(NamedTuple):
    """The length and the channels of one video's features."""

    file: str
    seconds: int
    channels: int
    columns: list[str]  # the channels' headings; none for an array

    @classmethod
    def of_store(cls, store: Store) -> "FeatureLayout":
        """Describe a store. Its headings are in its origin record, since they need not fit in its header."""
        origin = read_origin(source_record(store.path)) or {}
        return cls(origin.get("file", str(store.path)), len(store), store.shape[1], origin.get("columns", []))


class TimedRows(NamedTuple):
    """A table's channels, with the time of each row."""

    grid: Grid  # the rows below the header
    seconds: NDArray[np.float64]
    values: NDArray[np.float64]  # rows × channels
    headings: list[str]  # of the channels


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
    spacing = usual_spacing(gaps)
    if missing := np.flatnonzero(gaps > MISSING_ROW_GAP * max(spacing, 1)).tolist():
        before, after = times[missing[0]], times[missing[0] + 1]
        raise InputError(f"{table.grid.place(order[missing[0] + 1])}: rows are missing from {before:g} to {after:g} s")
    if times[0] >= 1 - SLACK:
        raise InputError(f"{table.grid.place(order[0])}: features must begin at second 0, not at {times[0]:g} s")
    if _ABOUT_A_SECOND[0] < spacing < _ABOUT_A_SECOND[1]:  # then a row is for its second, from wherever within it
        times, spacing = np.floor(times + SLACK), 1.0
    seconds = np.arange(math.ceil(times[-1] + spacing - SLACK))
    return order[(np.searchsorted(times, seconds + SLACK, side="right") - 1).clip(0)]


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


def read_timed_rows(
    file: SourceFile, layout: FeatureFormat, dataset: Dataset | None, rate_setting: str = "features.rate"
) -> TimedRows:
    """Find the header by its time column, and read the rows below it."""
    for grid in read_grids(file, None, _has_time_column):
        for row in range(min(len(grid.rows), MAX_TITLE_ROWS)):
            headings = headings_of(grid, row)
            if len(headings) > 1 and (times := _time_columns(headings)):
                withheld = _withheld_columns(headings, file, dataset) if dataset else []
                return _read_rows(below_title(grid, row), headings, times, withheld, layout, rate_setting)
    raise InputError(f"{file}: has no header with a time column, such as `second` or `frame`, beside its features")


def _has_time_column(sheet: Grid) -> bool:
    return any(len(cells) > 1 and _time_columns(cells) for cells in sheet.rows[:MAX_TITLE_ROWS])


def _role(heading: str) -> Role | None:
    """Return a heading's role. One with a number, like `class_3` or `t0`, has none: it is one channel of many."""
    return None if re.search(r"\d", heading) else heading_role(heading_words(heading))


def _time_columns(headings: Sequence[str]) -> list[int]:
    """Find the columns of times, the best one first. Seconds need no frame rate, so they go before frames."""
    possible = [position for position, heading in enumerate(headings) if _role(heading) == "time"]
    clear = [position for position in possible if heading_words(headings[position]) & _CLEARLY_TIME]
    return sorted(clear, key=lambda position: _unit(headings[position]) == "frames") or possible[:1]


def _unit(heading: str) -> str:
    return heading_unit(heading_words(heading)) or "seconds"


def _channels(
    body: Grid, headings: list[str], times: Collection[int], withheld: list[str], layout: FeatureFormat
) -> list[int]:
    file = body.file
    if layout.columns:
        return [_position_of(name, headings, file) for name in layout.columns]
    # A column without a heading is the index that pandas writes.
    channels = [at for at, name in enumerate(headings) if name and at not in times and _role(name) != "video"]
    channels = [at for at in channels if headings[at] not in withheld]
    if remarks := [at for at in channels if not any(_may_be_number(cells[at]) for cells in body.rows)]:
        log.warning(
            "%s: has no numbers under %s, which is passed over", file, list_some([headings[at] for at in remarks])
        )
        channels = [at for at in channels if at not in remarks]
    if labels := [headings[at] for at in channels if _role(headings[at]) == "phase" or _says_truth(headings[at])]:
        raise InputError(
            f"{file}: its column {labels[0]!r} looks like the labels, which a model must not see; "
            "list the features in `features.columns`"
        )
    if not channels:
        raise InputError(f"{file}: has no column of features beside its time")
    return channels


def _position_of(name: str, headings: list[str], file: SourceFile) -> int:
    found = [at for at, heading in enumerate(headings) if heading == name] or [
        at for at, heading in enumerate(headings) if heading.casefold() == name.casefold()
    ]
    if len(found) != 1:
        fault = "twice" if found else f"nowhere; {suggest(name, headings)}"
        raise InputError(f"{file}: the column {name!r} is needed, and stands {fault}")
    return found[0]


def _read_rows(
    body: Grid, headings: list[str], times: list[int], withheld: list[str], layout: FeatureFormat, rate_setting: str
) -> TimedRows:
    if not body.rows:
        raise InputError(f"{body.file}: has no rows below its header")
    for row, cells in enumerate(body.rows):
        if len(cells) > len(headings):
            raise InputError(f"{body.place(row)}: has {len(cells)} cells, but the header has {len(headings)}")
        cells += [""] * (len(headings) - len(cells))
    channels, unit = _channels(body, headings, times, withheld, layout), _unit(headings[times[0]])
    if unit == "frames" and layout.rate is None:
        raise InputError(f"{body.file}: times are in frames, so set `{rate_setting}` to the number of them in a second")
    time_base = TimeBase(layout.rate, layout.first_frame or 0, setting=rate_setting)
    seconds = read_times(body, times[0], unit, time_base).seconds
    for at in channels:
        _refuse_thousands(body, at)
    values = [[_number(body, row, at, headings[at]) for at in channels] for row in range(len(body.rows))]
    return TimedRows(body, seconds, np.array(values), [headings[at] for at in channels])


def _number(body: Grid, row: int, position: int, heading: str) -> float:
    cell = body.rows[row][position].strip()
    try:
        return float(_YES_AND_NO.get(cell.lower(), cell).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        fault = f"{cell[:60]!r}, which is not a number" if cell else "empty"
        raise InputError(f"{body.place(row)}: {heading!r} is {fault}") from None


def _may_be_number(cell: str) -> bool:
    return bool(re.search(r"\d", cell)) or cell.strip().lower() in (*_YES_AND_NO, *_NOT_FINITE)


def _refuse_thousands(body: Grid, position: int) -> None:
    """Refuse commas that stand only in some cells, and only where they could part thousands."""
    with_commas = [row for row, cells in enumerate(body.rows) if "," in cells[position]]
    cells = [body.rows[row][position].strip() for row in with_commas]
    if 0 < len(cells) < len(body.rows) and all(map(_THOUSANDS.fullmatch, cells)):
        raise InputError(
            f"{body.place(with_commas[0])}: {cells[0]!r} could be a decimal or in thousands; write it without a comma"
        )


def _label_columns(headings: Sequence[str], file: SourceFile | None, dataset: Dataset) -> list[str]:
    """Return those of a feature table's `headings` that give the labels of any track, or their times."""
    names = []
    for track in _tracks(dataset):
        columns = track.labels.columns
        if _shares_file(track):
            names += [name for listed in columns.values() for name in listed]
            if file and not track.labels.reader and any(map(could_be_read, headings)):
                names += headings_read(file, track)
        elif not dataset.features.columns:
            names += columns.get("phase", [])
    found = [heading for heading in headings if any(_is_same_column(heading, name) for name in names)]
    return found + _marked_columns([heading for heading in headings if heading not in found], dataset)


def _marked_columns(headings: Sequence[str], dataset: Dataset) -> list[str]:
    """Return the columns of multi-label tracks, unless `features.columns` is set or there are no others."""
    tracks = [track for track in dataset.all_tracks.values() if track.multi_label and not dataset.features.columns]
    names = {name.casefold() for track in tracks if _shares_file(dataset.with_track(track)) for name in track.names}
    others = [
        each for each in headings if each and each.casefold() not in names and _role(each) not in ("time", "video")
    ]
    return [heading for heading in headings if heading.casefold() in names and others]


def _says_truth(heading: str) -> bool:
    """Tell whether it is a heading like `gt`, `y_true` or `Ground truth`."""
    words = heading_words(heading)
    return bool(words & TRUTH_WORDS) and words <= _LABEL_WORDS and not any(map(str.isdigit, heading))


def _hides_label_columns(dataset: Dataset) -> bool:
    """Tell whether the user's own code takes labels from the tables, so that any column may hold them."""
    return not dataset.features.columns and any(_shares_file(each) and each.labels.reader for each in _tracks(dataset))


def holds_labels(headings: Sequence[str], file: SourceFile | None, dataset: Dataset) -> bool:
    """Tell whether a store with these columns, made by an earlier release or other settings, may hold the labels."""
    if not headings:
        return False
    is_suspect = not dataset.features.columns and any(map(_says_truth, headings))
    return is_suspect or _hides_label_columns(dataset) or bool(_label_columns(headings, file, dataset))


def _withheld_columns(headings: Sequence[str], file: SourceFile, dataset: Dataset) -> list[str]:
    """Return the `_label_columns`, once the settings are known to leave them out."""
    if _hides_label_columns(dataset):
        raise InputError(
            f"{file}: `labels.reader` takes the labels from it, and a model must not see their column; "
            "list the features in `features.columns`"
        )
    withheld = _label_columns(headings, file, dataset)
    for heading in withheld:
        if heading.casefold() in map(str.casefold, dataset.features.columns):
            raise InputError(
                f"{file}: labels or their times are read from its column {heading!r}, which a model must not see; "
                "take it out of `features.columns`"
            )
    return withheld


def _tracks(dataset: Dataset) -> Iterator[Dataset]:
    yield dataset
    yield from (dataset.with_track(track) for track in dataset.all_tracks.values() if not track.multi_label)


def _shares_file(dataset: Dataset) -> bool:
    """Tell whether labels and features are in one file. `{video}.csv` also finds `tables/{video}.csv`."""
    patterns = (PurePosixPath(pattern.casefold()).parts[::-1] for pattern in (dataset.labels.file, dataset.input_file))
    return all(one == other for one, other in zip(*patterns, strict=False))


def _is_same_column(heading: str, name: str) -> bool:
    """Tell whether two headings give the same labels, as `stage_id` and `stage` do."""
    difference = heading_words(heading) ^ heading_words(name)
    is_alias = bool(difference) and difference <= NAME_WORDS and not any(map(str.isdigit, heading))
    return is_alias or heading.casefold() == name.casefold()
