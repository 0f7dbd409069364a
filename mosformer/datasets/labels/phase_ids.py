"""A video's spans become one phase id a second, whether the file gives its phases by name or by number."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np

from mosformer.config.dataset import Dataset
from mosformer.datasets.labels.names import is_passed_over, plain, whole_number
from mosformer.datasets.labels.segments import Annotation, Span
from mosformer.datasets.labels.videos import LabelFile
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, suggest
from mosformer.formats.phases import GOES_ON, UNLABELLED, Phases

log = logging.getLogger(__name__)

READER_ADVICE = "For a format that is not built in, name a function that reads it in `labels.reader`"
_ALIAS_ADVICE = "Correct one of them, or say which column counts in `labels.columns.phase`"
_OUR_HEADINGS = {"phase", "phase_name", "confidence"}  # what `predict` writes, with phases numbered from 0


def to_phase_ids(annotation: Annotation, file: LabelFile, dataset: Dataset, first_phase: int) -> Phases:
    first_spans = {span.phase: span for span in reversed(annotation.spans)}
    ids = {
        spelling: _phase_id(first_spans[spelling], dataset.phases, first_phase)
        for spelling in dict.fromkeys(span.phase for span in annotation.spans)
        if not is_passed_over(spelling, dataset)
    }
    spans = [span for span in annotation.spans if span.phase in ids]
    _check_aliases(spans, file, dataset, first_phase)
    phases = np.full(max((span.stop for span in spans if span.stop > span.start), default=0), UNLABELLED)
    if not len(phases):
        raise InputError(f"{file.origin}: labels no second")
    for span in sorted(spans, key=lambda span: span.start):
        covered, phase = phases[span.start : span.stop], ids[span.phase]
        clashes = np.flatnonzero((covered != UNLABELLED) & (covered != phase))
        if len(clashes) and dataset.labels.overlaps == "refuse":
            raise InputError(
                f"{span.place}: second {span.start + clashes[0]} is given two phases, "
                f"{dataset.phases[covered[clashes[0]]]} and {dataset.phases[phase]}. "
                "Correct it, or set `labels.overlaps: later_wins`"
            )
        covered[:] = phase
    return np.append(phases, GOES_ON) if annotation.open_ended and annotation.spans[-1].phase in ids else phases


def phase_numbers(files: Iterable[LabelFile], dataset: Dataset) -> dict[int, SourceFile]:
    """Collect the numbers that stand for phases, and a file that has each."""
    spellings = {
        span.phase: file.origin for file in files for annotation in file.videos.values() for span in annotation.spans
    }
    return {
        number: origin
        for spelling, origin in spellings.items()
        if (number := whole_number(spelling)) is not None
        if spelling not in dataset.phases and not is_passed_over(spelling, dataset)
    }


def find_first_phase(files: Iterable[LabelFile], dataset: Dataset) -> int:
    """Work out the number of the first phase. A video may lack either end, so all the files decide together."""
    if dataset.labels.first_phase in ("0", "1"):
        return int(dataset.labels.first_phase)
    last, seen_in = len(dataset.phases), phase_numbers(files, dataset)
    if 0 in seen_in and last in seen_in:
        raise InputError(
            f"{seen_in[0]} has phase 0 and {seen_in[last]} has phase {last}, "
            f"but phases are numbered either 0-{last - 1} or 1-{last}"
        )
    if seen_in and 0 not in seen_in and last not in seen_in:
        doubt = f"{next(iter(seen_in.values()))}: neither phase 0 nor {last} occurs, so phases"
        if dataset.labels.first_phase == "auto":
            raise InputError(f"{doubt} could count from 0 or from 1; set `labels.first_phase`")
        log.warning("%s were taken to count from 1. If they count from 0, set `labels.first_phase: 0`", doubt)
    return 0 if 0 in seen_in else 1


def _phase_id(span: Span, names: Sequence[str], first_phase: int) -> int:
    if not span.phase:
        raise InputError(
            f"{span.place}: has no phase. If the phase above goes on, write it in this row too. "
            'If the row is unlabelled, set `labels.not_phases: [""]`'
        )
    if span.phase not in names and (number := whole_number(span.phase)) is not None:
        if 0 <= number - first_phase < len(names):
            return number - first_phase
        last = first_phase + len(names) - 1
        advice = f". If it means unlabelled, set `labels.not_phases: [{number}]`" if number < 0 else ""
        raise InputError(f"{span.place}: unknown phase {number}; phases are numbered {first_phase}-{last}{advice}")
    if (named := _id_of_name(span.phase, names)) is not None:
        return named
    if span.phase.startswith(("{", "[", "<")):
        raise InputError(f"{span.place}: {span.phase[:60]!r} is not a phase, but has parts of its own. {READER_ADVICE}")
    raise InputError(f"{span.place}: unknown phase {span.phase[:60]!r}; {suggest(span.phase[:60], names)}")


def _id_of_name(spelling: str, names: Sequence[str]) -> int | None:
    if spelling in names:
        return names.index(spelling)
    alike = [index for index, name in enumerate(names) if plain(name) == plain(spelling)]
    return alike[0] if len(alike) == 1 else None


def _check_aliases(spans: Sequence[Span], file: LabelFile, dataset: Dataset, first_phase: int) -> None:
    """Check that a phase's name agrees with the number beside it. Someone may have corrected only one of them."""
    is_ours = set(file.headings) >= _OUR_HEADINGS
    is_chosen = file.phase_heading in dataset.labels.columns.get("phase", [])
    pairs: dict[tuple[int, int], Span] = {}
    for span in (span for span in spans if span.alias):
        phase, alias = (_id_of_name(spelling, dataset.phases) for spelling in (span.phase, span.alias))
        named, number = (alias, whole_number(span.phase)) if phase is None else (phase, whole_number(span.alias))
        if named is not None and number is not None:
            pairs.setdefault((named, number), span)
        elif phase != alias and (is_ours or None not in (phase, alias)) and not is_chosen:
            raise InputError(f"{span.place}: {span.phase[:60]!r} stands beside {span.alias[:60]!r}. {_ALIAS_ADVICE}")
    offsets = [number - phase for phase, number in pairs]
    if any(span.phase not in dataset.phases and whole_number(span.phase) is not None for span in pairs.values()):
        expected = first_phase
    else:
        expected = 0 if is_ours else max((0, 1), key=offsets.count)
    conflicts = [(phase, number, span) for (phase, number), span in pairs.items() if number - phase != expected]
    if not conflicts:
        return
    phase, number, span = conflicts[0]
    name = dataset.phases[phase]
    conflict = f"{span.place}: {name} stands beside the number {number}, but is phase {phase + expected}"
    # A file may well number the phases in an order of its own, but then each name has one number throughout.
    is_consistent = len(pairs) == len({phase for phase, _ in pairs}) == len({number for _, number in pairs})
    if is_chosen or (is_consistent and not is_ours):
        log.warning("%s; going by the column %r", conflict, file.phase_heading)
    else:
        raise InputError(f"{conflict}. {_ALIAS_ADVICE}")
