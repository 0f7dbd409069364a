"""The forms in which one video's prediction is written."""

import csv
import html
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mosformer.datasets.video.decoding import ROUNDING_SLACK_SECONDS
from mosformer.formats.files import FIGURE_SUFFIXES, Format, atomic, write_text
from mosformer.formats.parquet import write_table
from mosformer.formats.phases import Phases, find_segments
from mosformer.formats.predictions import output_details
from mosformer.report.plain_text import inert

VIDEO_PREDICTION = Format("video prediction", 1)


class Part(NamedTuple):
    name: str
    start: float  # in the operation, in seconds


class Prediction(NamedTuple):
    video: str
    names: Sequence[str]
    phases: Phases
    confidences: NDArray[np.float32]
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
        """The part that a second falls in, and the time within that part."""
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


def _write_csv(prediction: Prediction, path: Path) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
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
