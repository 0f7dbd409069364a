"""A study's findings: its durations by status and by group, the figure of the groups, and its reviewers' agreement."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from mosformer.app.cases import Case, per_second
from mosformer.app.phases import NOT_SURGERY_ID, Phase
from mosformer.app.statistics import (
    Described,
    Outcome,
    cohens_kappa,
    compare_samples,
    describe_sample,
    intraclass_correlation,
)
from mosformer.datasets.recordings import in_natural_order
from mosformer.errors import InputError
from mosformer.evaluation.metrics import confusion_matrix
from mosformer.evaluation.scored import Pair, agreement
from mosformer.evaluation.significance import holm
from mosformer.report import style
from mosformer.report.wording import counted
from mosformer.study.review import Segments

KINDS = ("labelled", "reviewed", "predicted")  # the statuses that have durations
TOTAL = "Total"
MOST_GROUPS = 12
_FIGURE = style.Sheet(width=7.0, height=9.0)  # inches: across both columns of a journal's page
_GROUP_COLOURS = ("#4477AA", "#EE6677", "#228833", "#CCBB44", "#66CCEE", "#AA3377")  # Paul Tol's bright scheme
_DRAWING = Lock()  # matplotlib's settings are shared by all threads


def durations(segments: Segments | None, seconds: int, phases: Sequence[Phase]) -> dict[str, int]:
    """Give each phase's seconds, and their total, in which what is not surgery has no part."""
    each_second = per_second(segments, seconds)
    found = {name: int(np.count_nonzero(each_second == id)) for id, name in phases}
    return {**found, TOTAL: sum(found.values())}


def _samples(cases: Iterable[Case], phases: Sequence[Phase]) -> dict[str, list[int]]:
    """Collect each phase's durations, over the operations in which it occurred."""
    found = [durations(case.segments, case.seconds, phases) for case in cases]
    return {name: [each[name] for each in found if each[name]] for name in [*dict(phases).values(), TOTAL]}


def summarise(cases: Sequence[Case], phases: Sequence[Phase]) -> list[dict[str, Any]]:
    by_kind = {kind: _samples((case for case in cases if case.status == kind), phases) for kind in KINDS}
    return [
        {"phase": name, **{kind: describe_sample(by_kind[kind][name])._asdict() for kind in KINDS}}
        for name in by_kind[KINDS[0]]
    ]


class ComparedPhase(NamedTuple):
    name: str
    samples: list[list[int]]  # one for each group
    outcome: Outcome | None
    corrected: float | None  # its p, after Holm's correction for the number of phases

    @property
    def described(self) -> list[Described]:
        return list(map(describe_sample, self.samples))


class GroupComparison(NamedTuple):
    column: str
    groups: dict[str, list[Case]]
    phases: list[ComparedPhase]
    without_group: int

    @property
    def caption(self) -> str:
        cases = [case for members in self.groups.values() for case in members]
        counts = {kind: sum(case.status == kind for case in cases) for kind in KINDS}
        kinds = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        sizes = ", ".join(f"{name} (n = {len(members)})" for name, members in self.groups.items())
        test = "the two-sided Mann\N{EN DASH}Whitney" if len(self.groups) == 2 else "the Kruskal\N{EN DASH}Wallis"
        unchecked = " Predicted durations are a model's, and nobody has checked them." if counts["predicted"] else ""
        others = f" Left out for want of a group: {self.without_group}." if self.without_group else ""
        return (
            f"Durations by {self.column}: {sizes}. Each dot is an operation in which the phase occurred, and boxes "
            f"show medians and quartiles. The p-values are from {test} test, after Holm's correction for "
            f"{counted(sum(bool(phase.outcome) for phase in self.phases), 'test')}. "
            f"The operations are {kinds}.{unchecked}{others}"
        )

    def as_json(self) -> dict[str, Any]:
        rows = [
            {
                "phase": phase.name,
                "groups": [each._asdict() for each in phase.described],
                "outcome": phase.outcome and {**phase.outcome._asdict(), "corrected": phase.corrected},
            }
            for phase in self.phases
        ]
        return {"groups": list(self.groups), "rows": rows, "caption": self.caption}


def compare_groups(
    cases: Sequence[Case], phases: Sequence[Phase], column: str, with_predicted: bool
) -> GroupComparison:
    counting = [case for case in cases if case.is_done or (with_predicted and case.status == "predicted")]
    names = in_natural_order({name for case in counting if (name := case.groups.get(column))})
    if not 2 <= len(names) <= MOST_GROUPS:
        which = "operations with durations" if with_predicted else "labelled and reviewed operations"
        raise InputError(
            f"By “{column}”, the {which} fall into {counted(len(names), 'group')}. "
            f"A comparison needs from 2 to {MOST_GROUPS}."
        )
    groups = {name: [case for case in counting if case.groups.get(column) == name] for name in names}
    if all(len(members) == 1 for members in groups.values()):  # Such a column may well hold the patients' names.
        raise InputError(f"By “{column}”, each operation is a group of its own, so there is nothing to compare.")
    by_group = [_samples(members, phases) for members in groups.values()]
    samples = {name: [each[name] for each in by_group] for name in by_group[0]}
    outcomes = {name: compare_samples(each) for name, each in samples.items()}
    corrected = holm({name: outcome.p for name, outcome in outcomes.items() if outcome})
    compared = [ComparedPhase(name, samples[name], outcomes[name], corrected.get(name)) for name in samples]
    return GroupComparison(column, groups, compared, len(counting) - sum(map(len, groups.values())))


def draw_groups(comparison: GroupComparison, paths: Iterable[Path]) -> None:
    """Draw a panel for each phase that occurred, with a box and its operations for each group."""
    phases = [phase for phase in comparison.phases if any(phase.samples)]
    rows = style.in_batches(phases, 4 if len(comparison.groups) <= 3 else 2)
    inches = 1.9 + style.widest_inches(comparison.groups) / 2 * _are_slanted(comparison)
    parts = [style.Part(inches, partial(_draw_row, comparison, row, len(rows[0]))) for row in rows]
    with _DRAWING:
        style.save_figure(parts, _FIGURE, paths)


def _are_slanted(comparison: GroupComparison) -> bool:
    return style.widest_inches(comparison.groups) * len(comparison.groups) > (1.3 if len(comparison.groups) <= 3 else 3)


def _draw_row(comparison: GroupComparison, phases: Sequence[ComparedPhase], width: int, strip: SubFigure) -> None:
    panels = strip.subplots(1, width, squeeze=False)[0]
    for panel, phase in zip(panels, phases, strict=False):
        _draw_phase(panel, phase)
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if _are_slanted(comparison) else {}
        panel.set_xticks(range(len(comparison.groups)), list(comparison.groups), **slant)
        p = "" if phase.corrected is None else "p < 0.001" if phase.corrected < 0.001 else f"p = {phase.corrected:.3f}"
        panel.set_title(f"{style.wrapped(phase.name, _FIGURE.width / width)}\n{p}")
    panels[0].set_ylabel("Minutes")
    for unused in panels[len(phases) :]:
        unused.set_axis_off()


def _draw_phase(panel: Axes, phase: ComparedPhase) -> None:
    for place, sample in enumerate(phase.samples):
        if not sample:
            continue
        colour, minutes = _GROUP_COLOURS[place % len(_GROUP_COLOURS)], np.array(sample) / 60
        box = {"facecolor": f"{colour}30", "edgecolor": colour, "linewidth": 0.6}
        lines: dict[str, Any] = {"whiskerprops": {"visible": False}, "medianprops": {"color": "black", "linewidth": 1}}
        panel.boxplot(
            minutes, positions=[place], widths=0.6, patch_artist=True, sym="", showcaps=False, boxprops=box, **lines
        )
        spread = np.random.default_rng(0).permutation(np.linspace(-0.2, 0.2, len(sample) + 2)[1:-1])
        panel.scatter(place + spread, minutes, s=max(12 - math.sqrt(len(sample)), 3), color=colour, lw=0, zorder=3)
    panel.set_xlim(-0.6, len(phase.samples) - 0.4)
    panel.set_ylim(0, 1.08 * max(map(max, filter(None, phase.samples))) / 60)
    panel.spines[["top", "right"]].set_visible(False)


def reviewers_agreement(cases: Sequence[Case], phases: Sequence[Phase]) -> dict[str, Any] | None:
    """Compare the two reviews of each operation that has both. Differences are the second's less the first's."""
    twice = [case for case in cases if case.is_done and case.second_status == "done"]
    if not twice:
        return None
    size, operations, confusions = max(dict(phases)) + 1, [], []
    both = {case.id: (case.heads["first"], case.heads["second"]) for case in twice}
    for case in twice:
        first, second = both[case.id]
        one, other = (per_second(each.segments, case.seconds) for each in (first, second))
        confusion = confusion_matrix(one, other, size)
        confusion[NOT_SURGERY_ID, NOT_SURGERY_ID] = 0  # or an hour of an empty theatre would pass for agreement
        confusions.append(confusion)
        names = {"name": case.name, "study_id": case.study_id, "first": first.reviewer, "second": second.reviewer}
        operations.append({"id": case.id, **names, **_by_second(confusion)})
    found = [[durations(each.segments, case.seconds, phases) for each in both[case.id]] for case in twice]
    rows = []
    for name in found[0][0]:
        pairs = [Pair(str(at), 0, one[name], other[name]) for at, (one, other) in enumerate(found)]
        if pairs := [pair for pair in pairs if pair.true or pair.predicted]:
            icc = intraclass_correlation([(pair.true, pair.predicted) for pair in pairs])
            rows.append({"phase": name, **agreement(pairs).model_dump(), "icc": icc})
    return {**_by_second(np.sum(confusions, axis=0)), "operations": operations, "phases": rows}


def _by_second(confusion: np.ndarray) -> dict[str, float | None]:
    if not confusion.any():
        return {"kappa": None, "same": None}
    return {"kappa": cohens_kappa(confusion), "same": float(np.trace(confusion) / confusion.sum())}
