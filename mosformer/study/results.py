"""What became of one operation, and why it may need a review."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from mosformer.datasets.corrections import Correction
from mosformer.errors import InputError, list_some
from mosformer.formats.model_file import ModelCard
from mosformer.formats.phases import NOT_SURGERY
from mosformer.predict import Prediction
from mosformer.study.operations import Operation

LOW_CONFIDENCE = 0.8  # of an operation's mean


@dataclass
class Result:
    """An operation with its phases. One that failed, or that is a copy, has a prediction of no seconds."""

    operation: Operation
    predicted: Prediction
    correction: Correction | None = None
    flags: Sequence[str] = ()
    problem: str = ""

    @property
    def name(self) -> str:
        return self.operation.name

    @property
    def seconds(self) -> int:
        return len(self.predicted.phases)

    @property
    def status(self) -> str:
        if not self.seconds:
            return "copy" if self.operation.copy_of else "failed"
        return "reviewed" if self.correction else "predicted"

    @property
    def confidence(self) -> float | None:
        """This is the model's mean confidence, as long as its phases stand."""
        return float(self.predicted.confidences.mean()) if self.status == "predicted" else None

    @cached_property
    def final(self) -> Prediction:
        """These are the phases that the outputs give: the correction's, if there is one, or else the model's."""
        if self.correction is None:
            return self.predicted
        phases = self.correction.phases(self.predicted.names)
        if abs(len(phases) - self.seconds) > 1:  # another model may take its frames later in each second
            raise InputError(f"{self.correction.file}: ends at {len(phases)} s, but its recording at {self.seconds} s")
        phases, confidences = np.append(phases, phases[-1])[: self.seconds], np.full(self.seconds, np.nan, np.float32)
        return self.predicted._replace(phases=phases, confidences=confidences, is_reviewed=True)

    def duration(self, phase: int) -> int:
        return int(np.count_nonzero(self.final.phases == phase))

    @property
    def total(self) -> int:
        """These are its seconds of surgery."""
        return sum(self.duration(phase) for phase, name in enumerate(self.predicted.names) if name != NOT_SURGERY)


def recording_flags(result: Result) -> list[str]:
    """Say why the recording may not be one whole operation. No review settles that."""
    restarts = [f"phases start over in {part}" for part in _parts_that_start_over(result.final)]
    return [*result.operation.flags(), *restarts]


def prediction_flags(result: Result, card: ModelCard | None) -> list[str]:
    """Say why the model's phases are in doubt, unless they have been reviewed."""
    if result.confidence is None:
        return []
    flags = ["low confidence"] if result.confidence < LOW_CONFIDENCE else []
    order, names = [each["phase_name"] for each in result.predicted.segments()], list(result.predicted.names)
    transitions = dict.fromkeys(pair for pair in pairwise(order) if NOT_SURGERY not in pair)
    if unusual := [f"{first} to {then}" for first, then in transitions if not _is_usual(first, then, names, card)]:
        flags.append(f"unusual order: {list_some(unusual, 3)}")
    always = [name for name, phase in card.phases.items() if phase.operations == card.operations] if card else []
    if missing := [name for name in always if name not in (*order, NOT_SURGERY)]:
        flags.append(f"lacks {list_some(missing, 3)}")
    return flags


def _parts_that_start_over(prediction: Prediction) -> list[str]:
    """Name the parts that may be another patient's: they begin half the phases or more before the last one ended."""
    starts = [math.ceil(part.start) for part in prediction.parts]
    is_surgery = np.array(prediction.names) != NOT_SURGERY
    of_surgery = (phases[is_surgery[phases]] for phases in np.split(prediction.phases, starts[1:]))
    pieces = zip(prediction.parts, of_surgery, strict=False)
    tenths = [(part.name, np.array_split(phases, min(len(phases), 10))) for part, phases in pieces if len(phases)]
    far_back = max(is_surgery.sum() // 2, 1)
    return [
        name
        for (_, before), (name, after) in pairwise(tenths)
        if np.median(before[-1]) - np.median(after[0]) >= far_back
    ]


def _is_usual(first: str, then: str, names: list[str], card: ModelCard | None) -> bool:
    """Only a final model knows its training videos' transitions. For any other, going back is unusual."""
    return then in card.phases[first].followed_by if card else names.index(then) > names.index(first)


def review_order(results: Sequence[Result]) -> dict[str, int]:
    """Number those that are yet to be reviewed: the flagged first, and within each group the least confident."""
    waiting = sorted((not each.flags, each.confidence, each.name) for each in results if each.confidence is not None)
    return {name: place for place, (*_, name) in enumerate(waiting, start=1)}
