"""One operation of a study, and why it may need a review."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.parts import TimedPart, time_parts
from mosformer.errors import InputError, list_some
from mosformer.formats.corrections import Correction
from mosformer.formats.model_card import ModelCard
from mosformer.formats.phases import find_segments
from mosformer.use.outputs import Prediction

LOW_CONFIDENCE = 0.8  # of an operation's mean
_DOUBTFUL, _DOUBTFUL_SHARE_OF_MEDIAN = 0.6, 0.9  # of a second's confidence
_LEAST_DOUBTFUL_SECONDS = _LONGEST_LULL_SECONDS = 10


@dataclass
class Case:
    name: str
    recording: SourceFile
    recording_id: str
    prediction: Prediction  # the model's
    correction: Correction | None
    is_anonymous: bool
    flags: Sequence[str] = ()  # about its recording, which no review settles

    @cached_property
    def timed_parts(self) -> list[TimedPart]:
        return time_parts(self.recording)

    @cached_property
    def result(self) -> Prediction:
        """With the correction, if there is one."""
        if self.correction is None:
            return self.prediction
        phases, seconds = self.correction.phases(self.prediction.names), len(self.prediction.phases)
        if abs(len(phases) - seconds) > 1:  # another model may take its frames later in each second
            raise InputError(f"{self.correction.file}: ends at {len(phases)} s, but its recording at {seconds} s")
        phases, confidences = np.append(phases, phases[-1])[:seconds], np.full(seconds, np.nan, np.float32)
        return self.prediction._replace(phases=phases, confidences=confidences, is_reviewed=True)

    @property
    def warnings(self) -> list[str]:
        """These flags say that the recording may not be one whole operation."""
        return [*self.flags, *(f"phases start over in {part}" for part in _parts_that_start_over(self.result))]

    @property
    def doubt_below(self) -> float:
        """Lower where the model is never sure, or the whole operation would be one doubtful stretch."""
        return min(_DOUBTFUL, _DOUBTFUL_SHARE_OF_MEDIAN * float(np.median(self.prediction.confidences)))

    def doubtful_stretches(self) -> list[tuple[int, int]]:
        stretches: list[tuple[int, int]] = []
        for start, end, is_doubtful in find_segments((self.prediction.confidences < self.doubt_below).astype(np.int64)):
            if is_doubtful:
                goes_on = stretches and start - stretches[-1][1] <= _LONGEST_LULL_SECONDS
                stretches.append((stretches.pop()[0] if goes_on else start, end))
        return [(start, end) for start, end in stretches if end - start >= _LEAST_DOUBTFUL_SECONDS]


class Outcome(NamedTuple):
    """What is kept of an operation until the cohort is done."""

    name: str
    status: str = "failed"  # or predicted, reviewed or copy
    segments: Sequence[dict[str, Any]] = ()
    confidence: float | None = None  # the model's mean
    flags: Sequence[str] = ()
    problem: str = ""

    @property
    def seconds(self) -> int:
        return self.segments[-1]["end"] if self.segments else 0

    def duration(self, phase: int) -> int:
        return sum(each["end"] - each["start"] for each in self.segments if each["phase"] == phase)


def outcome_of(case: Case, card: ModelCard | None) -> Outcome:
    segments, confidence = list(case.result.segments()), float(case.prediction.confidences.mean())
    flags = case.warnings
    if case.correction:
        return Outcome(case.name, "reviewed", segments, flags=flags)
    flags += ["low confidence"] if confidence < LOW_CONFIDENCE else []
    order, names = [each["phase_name"] for each in segments], list(case.prediction.names)
    if unusual := [
        f"{first} to {then}"
        for first, then in dict.fromkeys(pairwise(order))
        if not _is_usual(first, then, names, card)
    ]:
        flags.append(f"unusual order: {list_some(unusual, 3)}")
    always = [name for name, phase in card.phases.items() if phase.operations == card.operations] if card else []
    if missing := [name for name in always if name not in order]:
        flags.append(f"lacks {list_some(missing, 3)}")
    return Outcome(case.name, "predicted", segments, confidence, flags)


def _parts_that_start_over(result: Prediction) -> list[str]:
    """Name the parts that may be another patient's: they begin half the phases or more before the last one ended."""
    starts = [math.ceil(part.start) for part in result.parts]
    pieces = zip(result.parts, np.split(result.phases, starts[1:]), strict=False)
    tenths = [(part.name, np.array_split(phases, min(len(phases), 10))) for part, phases in pieces if len(phases)]
    far_back = max(len(result.names) // 2, 1)
    return [
        name
        for (_, before), (name, after) in pairwise(tenths)
        if np.median(before[-1]) - np.median(after[0]) >= far_back
    ]


def _is_usual(first: str, then: str, names: list[str], card: ModelCard | None) -> bool:
    """Only a final model knows its training videos' transitions. For any other, going back is unusual."""
    return then in card.phases[first].followed_by if card else names.index(then) > names.index(first)


def review_order(outcomes: Sequence[Outcome]) -> dict[str, int]:
    """Of those that are yet to be reviewed: the flagged first, and within each group the least confident."""
    waiting = sorted((not each.flags, each.confidence, each.name) for each in outcomes if each.confidence is not None)
    return {name: place for place, (*_, name) in enumerate(waiting, start=1)}
