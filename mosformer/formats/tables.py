"""The Parquet tables that we write: timelines, labels and predictions. Each says what it is, and in which version."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from mosformer.config.dataset import STEPS
from mosformer.config.splits import SPLITS, Split
from mosformer.errors import InputError
from mosformer.formats.files import METADATA_KEY, Format, atomic, require_file
from mosformer.formats.phases import UNLABELLED, Phases

TIMELINE_TABLE = Format("timeline table", 1)
LABEL_TABLE = Format("label table", 1)
DATA_HASHES = Format("data hashes", 1)
PREDICTION_TABLE = Format("prediction table", 1)
PHASE_COLUMNS = pa.schema({"video": pa.string(), "second": pa.int32(), "phase": pa.int16()})

Confidences = NDArray[np.float32]  # the probability of each second's predicted phase


def write_table(path: Path, table: pa.Table, kind: Format, **details: Any) -> None:
    with atomic(path) as partial, partial.open("wb") as file:  # pyarrow cannot open every name
        pq.write_table(table.replace_schema_metadata(kind.stamp(**details)), file, write_page_checksum=True)


@contextmanager
def open_parquet(stream: IO[bytes], origin: object) -> Iterator[pq.ParquetFile]:
    try:
        yield pq.ParquetFile(stream, page_checksum_verification=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{origin}: is damaged or not a Parquet file: {error}") from None


def read_table(path: Path, kind: Format) -> tuple[pa.Table, dict[str, Any]]:
    """Return a table, and the details that it was written with."""
    require_file(path)
    with path.open("rb") as stream, open_parquet(stream, path) as parquet:
        table = parquet.read()
    metadata: Mapping[bytes, bytes] = table.schema.metadata or {}
    return table, kind.check(metadata.get(METADATA_KEY.encode()), path)


@dataclass(frozen=True)
class Timeline:
    """A timeline is a video's seconds from `start` up to `stop`, which have both labels and frames."""

    video: str
    split: Split
    start: int
    stop: int


def write_timelines(path: Path, timelines: Sequence[Timeline]) -> None:
    write_table(path, pa.Table.from_pylist([asdict(timeline) for timeline in timelines]), TIMELINE_TABLE)


def read_timelines(path: Path) -> list[Timeline]:
    return [Timeline(**row) for row in read_table(path, TIMELINE_TABLE)[0].to_pylist()]


def split_path(folder: Path, split: Split) -> Path:
    return folder / f"{split}.parquet"


def timelines_path(folder: Path) -> Path:
    return folder / "timelines.parquet"


def as_read_path(folder: Path) -> Path:
    return folder / "as_read.parquet"


def hashes_path(folder: Path) -> Path:
    return folder / "hashes.json"


def read_hashes(folder: Path, splits: Iterable[Split] = SPLITS) -> dict[str, str]:
    """Return the hashes of the labels and frames of `splits`. There are none until the labels are aligned."""
    path = hashes_path(folder)
    return of_splits(DATA_HASHES.read_json(path), splits) if path.exists() else {}


def of_splits(hashes: Mapping[str, str], splits: Iterable[Split]) -> dict[str, str]:
    names = [f"{split} {kind}" for split in splits for kind in ("labels", "frames")]
    return {name: hashes[name] for name in names if name in hashes}


def write_label_table(path: Path, labels: Mapping[str, Phases], names: Sequence[str], **details: Any) -> None:
    write_table(path, _phase_rows(labels), LABEL_TABLE, phases=list(names), **details)


def _phase_rows(labels: Mapping[str, Phases]) -> pa.Table:
    tables = [PHASE_COLUMNS.empty_table()]
    for video, phases in labels.items():
        seconds = np.flatnonzero(phases != UNLABELLED)
        tables.append(pa.table([[video] * len(seconds), seconds, phases[seconds]], schema=PHASE_COLUMNS))
    return pa.concat_tables(tables)


def track_series(tracks: Mapping[str, Mapping[str, Phases]]) -> dict[str, Phases]:
    """Lay out the videos of several tracks as those of one label table.

    Steps stand under a video's own name, another track under `track/video`, and each class of a multi-label one under
    `track/class/video`.
    """
    series = {}
    for track, videos in tracks.items():
        for video, labels in videos.items():
            if labels.ndim == 1:
                series[video if track == STEPS else f"{track}/{video}"] = labels
            else:
                series |= {f"{track}/{index}/{video}": column for index, column in enumerate(labels.T)}
    return series


def by_track(series: Mapping[str, Phases]) -> dict[str, dict[str, Phases]]:
    """Undo `track_series`."""
    tracks: dict[str, dict[str, Phases]] = defaultdict(dict)
    columns: dict[tuple[str, str], dict[int, Phases]] = defaultdict(dict)
    for name, labels in series.items():
        match name.split("/"):
            case [video]:
                tracks[STEPS][video] = labels
            case [track, video]:
                tracks[track][video] = labels
            case [track, index, video]:
                columns[track, video][int(index)] = labels
    for (track, video), own in columns.items():
        tracks[track][video] = np.stack([own[index] for index in sorted(own)], axis=1)
    return dict(tracks)


def read_label_table(path: Path) -> dict[str, Phases]:
    return phases_by_video(read_table(path, LABEL_TABLE)[0])


def phases_by_video(table: pa.Table) -> dict[str, Phases]:
    """Return each video's phases from its second 0. They are unlabelled where the table has no row."""
    return _by_video(table, table["phase"].to_numpy().astype(np.int64), missing=UNLABELLED)


def _by_video(table: pa.Table, values: NDArray[Any], missing: int) -> dict[str, NDArray[Any]]:
    """Lay out a value for each of the table's rows by video and by second."""
    videos = table["video"].combine_chunks().dictionary_encode()
    owners, seconds = videos.indices.to_numpy(), table["second"].to_numpy()
    # One sort finds every video's rows. A search for each would take the square of their number.
    order, counts = np.argsort(owners, kind="stable"), np.bincount(owners)
    by_video = {}
    for video, stop, count in zip(videos.dictionary.to_pylist(), counts.cumsum(), counts, strict=True):
        rows = order[stop - count : stop]
        by_video[video] = np.full(seconds[rows].max() + 1, missing, values.dtype)
        by_video[video][seconds[rows]] = values[rows]
    return by_video


def output_details(caveat: str, is_offline: bool) -> dict[str, Any]:
    """Return what a file of predictions must say if they were not made online and from video."""
    return {key: value for key, value in {"input": caveat, "offline": is_offline}.items() if value}


def write_predictions(
    path: Path,
    timelines: Sequence[Timeline],
    probabilities: Sequence[NDArray[np.float32]],
    names: Sequence[str],
    **details: Any,
) -> None:
    tables = []
    for timeline, own in zip(timelines, probabilities, strict=True):
        seconds = np.arange(timeline.start, timeline.stop)
        table = pa.table([[timeline.video] * len(seconds), seconds, own.argmax(axis=1)], schema=PHASE_COLUMNS)
        rows = pa.FixedSizeListArray.from_arrays(own.ravel(), len(names))
        tables.append(table.append_column("probabilities", rows))
    splits = {timeline.video: timeline.split for timeline in timelines}
    write_table(path, pa.concat_tables(tables), PREDICTION_TABLE, phases=list(names), splits=splits, **details)


def read_predictions(path: Path) -> dict[str, Phases]:
    return phases_by_video(read_table(path, PREDICTION_TABLE)[0])


def write_bare_predictions(path: Path, predictions: Mapping[str, Phases], names: Sequence[str]) -> None:
    """Write someone else's predictions, which come without probabilities."""
    write_table(path, _phase_rows(predictions), PREDICTION_TABLE, phases=list(names))


def read_probabilities(path: Path) -> dict[str, NDArray[np.float32]]:
    """Return each video's probabilities on its timeline, seconds × phases."""
    rows = read_table(path, PREDICTION_TABLE)[0].to_pandas()
    return {str(video): np.stack(own["probabilities"]) for video, own in rows.groupby("video", observed=True)}


def read_confidences(path: Path) -> dict[str, Confidences]:
    """Return each video's confidences from its second 0, or nothing if the table has no probabilities."""
    table, details = read_table(path, PREDICTION_TABLE)
    if "probabilities" not in table.column_names:
        return {}
    probabilities = table["probabilities"].combine_chunks().flatten().to_numpy().reshape(-1, len(details["phases"]))
    return _by_video(table, probabilities.max(axis=1), missing=0)
