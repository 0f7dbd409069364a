"""Prediction tables: each second's phase and probabilities."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mosformer.formats.files import Format
from mosformer.formats.label_tables import PHASE_COLUMNS, phase_rows, phases_by_video
from mosformer.formats.parquet import read_table, write_table
from mosformer.formats.phases import UNLABELLED, Phases
from mosformer.formats.timelines import Timeline

PREDICTION_TABLE = Format("prediction table", 1)
Confidences = NDArray[np.float32]  # the probability of each second's predicted phase


def output_details(caveat: str, is_offline: bool) -> dict[str, Any]:
    """What a file of predictions says of how they were made, where it is not online and from video."""
    return {key: value for key, value in {"input": caveat, "offline": is_offline}.items() if value}


def write_predictions(
    path: Path,
    timelines: Sequence[Timeline],
    probabilities: Sequence[NDArray[np.float32]],
    names: Sequence[str],
    **details: Any,
) -> None:
    tables = []
    for timeline, beliefs in zip(timelines, probabilities, strict=True):
        seconds = np.arange(timeline.start, timeline.stop)
        table = pa.table([[timeline.video] * len(seconds), seconds, beliefs.argmax(axis=1)], schema=PHASE_COLUMNS)
        rows = pa.FixedSizeListArray.from_arrays(beliefs.ravel(), len(names))
        tables.append(table.append_column("probabilities", rows))
    write_table(path, pa.concat_tables(tables), PREDICTION_TABLE, phases=list(names), **details)


def read_predictions(path: Path) -> dict[str, Phases]:
    return phases_by_video(read_table(path, PREDICTION_TABLE)[0])


def write_bare_predictions(path: Path, predictions: Mapping[str, Phases], names: Sequence[str]) -> None:
    """Someone else's, which come without probabilities."""
    write_table(path, phase_rows(predictions), PREDICTION_TABLE, phases=list(names))


def read_probabilities(path: Path) -> dict[str, NDArray[np.float32]]:
    """Return each video's probabilities on its timeline, seconds × phases."""
    rows = read_table(path, PREDICTION_TABLE)[0].to_pandas()
    return {str(video): np.stack(own["probabilities"]) for video, own in rows.groupby("video", observed=True)}


def read_confidences(path: Path) -> dict[str, Confidences]:
    """Each video's from its second 0, and 0 where the table has no row. Nothing if it has no probabilities."""
    table, details = read_table(path, PREDICTION_TABLE)
    if "probabilities" not in table.column_names:
        return {}
    probabilities = table["probabilities"].combine_chunks().flatten().to_numpy().reshape(-1, len(details["phases"]))
    highest = probabilities.max(axis=1)
    row_numbers = phases_by_video(table.drop_columns("phase").append_column("phase", [np.arange(len(table))]))
    return {video: np.where(rows == UNLABELLED, 0, highest[rows]) for video, rows in row_numbers.items()}
