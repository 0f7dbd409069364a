"""Recognising the phases of one recording, and the formats in which they are written."""

import csv
import html
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from mosformer.config.description import ModelDescription
from mosformer.datasets.features import FEATURE_SUFFIXES, read_features
from mosformer.datasets.recordings import recording_at
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.decoding import ROUNDING_SLACK_SECONDS
from mosformer.datasets.video.extraction import look_through, read_frames, read_live_frames
from mosformer.datasets.video.parts import TimedPart
from mosformer.errors import InputError
from mosformer.formats.files import FIGURE_SUFFIXES, Format, atomic, write_text
from mosformer.formats.phases import Phases, find_segments
from mosformer.formats.stores import Features
from mosformer.formats.tables import output_details, write_table
from mosformer.inference.model import Model
from mosformer.inference.videos import Second
from mosformer.report.table_files import inert
from mosformer.skimming import GLANCE_EVERY, Halves, skim

STANDARD_INPUT = Path("-")
VIDEO_PREDICTION = Format("video prediction", 1)
_BATCH_SIZES = {"cuda": 24, "cpu": 4}


class Part(NamedTuple):
    name: str
    start: float  # in the operation, in seconds


class Prediction(NamedTuple):
    """The phase of each second of one recording."""

    video: str
    names: Sequence[str]
    phases: Phases = np.empty(0, np.int64)
    confidences: NDArray[np.float32] = np.empty(0, np.float32)
    caveat: str = ""  # what its input was, if not video
    is_offline: bool = False
    parts: Sequence[Part] = ()  # if it was joined from some
    is_reviewed: bool = False  # then its phases are a person's, and its confidences are NaN

    @property
    def marks(self) -> list[str]:
        """Say how it differs from what an online model gives."""
        return [mark for mark, holds in {"offline": self.is_offline, "reviewed": self.is_reviewed}.items() if holds]

    @property
    def title(self) -> str:
        marks = "; ".join(filter(None, [self.caveat, *self.marks]))
        return f"{self.video} ({marks})" if marks else self.video

    @property
    def details(self) -> dict[str, Any]:
        return output_details(self.caveat, self.is_offline) | dict.fromkeys(self.marks, True)

    def place(self, second: int) -> dict[str, Any]:
        """Give the part that a second falls in, and the time within that part."""
        if not self.parts:
            return {}
        part = self.parts[bisect_right(self.parts, second + ROUNDING_SLACK_SECONDS, key=lambda part: part.start) - 1]
        return {"part": part.name, "part_second": round(max(second - part.start, 0.0), 3)}

    def segments(self) -> Iterator[dict[str, Any]]:
        for start, end, phase in find_segments(self.phases):
            confidence = None if self.is_reviewed else round(float(self.confidences[start:end].mean()), 4)
            yield {
                "start": start,
                "end": end,
                "phase": phase,
                "phase_name": self.names[phase],
                "confidence": confidence,
                **self.place(start),
            }


def read_seconds(path: Path, model: ModelDescription) -> Iterable[Second]:
    """Read frames or features as they were prepared in training, before any encoder."""
    if model.features:
        return _read_features(path, model.first_stage)
    if path == STANDARD_INPUT:
        return read_live_frames(model.frames)
    return read_frames(recording_at(path, join=False), model.frames)


def _read_features(path: Path, model: ModelDescription) -> Features:
    assert model.features
    if path.suffix.lower() not in FEATURE_SUFFIXES:
        kinds = ", ".join(FEATURE_SUFFIXES)
        raise InputError(f"{path}: this model takes {model.features.shown_as}, not video: a file such as {kinds}")
    features, layout = read_features(SourceFile(path), model.features)
    if layout.channels != model.channels:
        hint = "; time and channels may be the other way round" if layout.seconds == model.channels else ""
        raise InputError(f"{path}: has {layout.channels} channels, but the model takes {model.channels}{hint}")
    return features


def predict_seconds(
    model: Model, seconds: Iterable[Second], compile: bool = True
) -> tuple[Phases, NDArray[np.float32]]:
    """Give each second's phase and confidence. The frames pass through in batches, and are not kept."""
    batch_size, halves = _make_ready(model, compile), Halves(model)
    return _most_likely(halves.stream.follow(halves.look_at(seconds, batch_size), batch_size))


def predict_by_skimming(
    model: Model, recording: SourceFile, parts: Sequence[TimedPart] = (), compile: bool = True
) -> tuple[Phases, NDArray[np.float32]]:
    """Give nearly the same from a fraction of the frames, for a model that `can_skim`."""
    use = partial(skim, model, batch_size=_make_ready(model, compile))
    skimmed = look_through(recording, model.description.frames, use, GLANCE_EVERY, torch.get_num_threads(), parts)
    return _most_likely([skimmed.probabilities])


def _make_ready(model: Model, compile: bool) -> int:
    """Compile the model where that pays, and return its batch size."""
    batch_size = _BATCH_SIZES.get(model.device.type, 1)
    if compile and model.device.type == "cuda":
        model.compile_for_inference(batch_size)
    return batch_size


def _most_likely(probabilities: Iterable[Tensor]) -> tuple[Phases, NDArray[np.float32]]:
    phases, confidences = array("h"), array("f")
    for beliefs in probabilities:
        confidence, phase = beliefs.max(dim=1)
        phases.extend(phase.tolist())
        confidences.extend(confidence.tolist())
    return np.array(phases, np.int64), np.array(confidences, np.float32)


def _write_csv(prediction: Prediction, path: Path) -> None:
    with atomic(path) as unfinished, unfinished.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["second", "phase", "phase_name", "confidence", *prediction.place(0), *prediction.marks])
        marks = ["true"] * len(prediction.marks)
        for second, (phase, confidence) in enumerate(zip(prediction.phases, prediction.confidences, strict=True)):
            place = (inert(str(cell)) for cell in prediction.place(second).values())
            shown = "" if prediction.is_reviewed else f"{confidence:.6f}"
            writer.writerow([second, phase, inert(prediction.names[phase]), shown, *place, *marks])


def _write_parquet(prediction: Prediction, path: Path) -> None:
    columns = {
        "second": pa.array(range(len(prediction.phases)), pa.int32()),
        "phase": pa.array(prediction.phases, pa.int16()),
        "phase_name": pa.array(prediction.names).take(prediction.phases),
        "confidence": prediction.confidences,
    }
    for key in prediction.place(0):
        columns[key] = [prediction.place(second)[key] for second in range(len(prediction.phases))]
    write_table(path, pa.table(columns), VIDEO_PREDICTION, phases=list(prediction.names), **prediction.details)


def _write_json(prediction: Prediction, path: Path) -> None:
    details = {"video": prediction.video, "phases": prediction.names, "unit": "seconds", **prediction.details}
    VIDEO_PREDICTION.write_json(path, **details, segments=list(prediction.segments()))


def write_subtitles(prediction: Prediction, path: Path) -> None:
    def clock(second: int) -> str:
        return f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}.000"

    def one_line(name: str) -> str:
        return html.escape(" ".join(name.split()), quote=False)

    cues = (
        f"{clock(each['start'])} --> {clock(each['end'])}\n{one_line(each['phase_name'])}\n"
        for each in prediction.segments()
    )
    notes = [f"NOTE The input was {one_line(prediction.caveat)}.\n"] if prediction.caveat else []
    notes += ["NOTE Offline: the model saw the whole operation.\n"] if prediction.is_offline else []
    notes += ["NOTE Reviewed: these are the phases of a saved correction.\n"] if prediction.is_reviewed else []
    write_text(path, "\n".join(["WEBVTT\n", *notes, *cues]))


def _write_ribbon(prediction: Prediction, path: Path) -> None:
    from mosformer.report.ribbons import RibbonGroup, draw_ribbons  # matplotlib takes a second to import

    ribbon = "Reviewed" if prediction.is_reviewed else "Predicted", prediction.phases
    draw_ribbons([RibbonGroup(prediction.title, prediction.names, {"": [ribbon]})], path)


WRITERS: dict[str, Callable[[Prediction, Path], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".json": _write_json,
    ".vtt": write_subtitles,
    **dict.fromkeys(FIGURE_SUFFIXES, _write_ribbon),
}
