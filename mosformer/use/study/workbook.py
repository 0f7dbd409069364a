"""A study's durations, as a workbook."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.worksheet.worksheet import Worksheet

from mosformer.formats.files import atomic
from mosformer.formats.model_card import Agreement, HeldOut
from mosformer.use.study.cases import Outcome, review_order

Row = Sequence[str | float | None]
CREATOR = "mosformer"
SHEETS = ("Operations", "Segments", "Summary", "Errors", "About")
_NARROWEST, _WIDEST = 11, 70  # characters


def write_workbook(
    path: Path, outcomes: Sequence[Outcome], phases: Sequence[str], scores: HeldOut | None, about: Mapping[str, str]
) -> None:
    workbook = openpyxl.Workbook()
    workbook.properties.creator = CREATOR
    workbook.remove(workbook.worksheets[0])
    sheets = {
        "Operations": _operations(outcomes, phases),
        "Segments": _segments(outcomes),
        "Summary": _summary(outcomes, phases),
        **({"Errors": _errors(scores)} if scores else {}),
        "About": [("Item", "Value"), *about.items()],
    }
    for title, rows in sheets.items():
        _fill(workbook.create_sheet(title), rows)
    with atomic(path) as partial:
        workbook.save(partial)


def _operations(outcomes: Sequence[Outcome], phases: Sequence[str]) -> Iterator[Row]:
    """A phase that did not occur lasted 0 s. An operation that failed has empty cells."""
    yield [
        "Operation",
        "Status",
        *(f"{name} (s)" for name in phases),
        "Total (s)",
        "Confidence",
        "Review order",
        "Flags",
        "Problem",
    ]
    order = review_order(outcomes)
    for each in outcomes:
        seconds = (
            [*map(each.duration, range(len(phases))), each.seconds] if each.segments else [None] * (len(phases) + 1)
        )
        confidence = each.confidence and round(each.confidence, 3)
        yield [each.name, each.status, *seconds, confidence, order.get(each.name), "; ".join(each.flags), each.problem]


def _segments(outcomes: Sequence[Outcome]) -> Iterator[Row]:
    yield [
        "Operation",
        "Status",
        "Phase",
        "Start (s)",
        "End (s)",
        "Duration (s)",
        "Confidence",
        "Part",
        "Start in part (s)",
    ]
    for outcome in outcomes:
        for each in outcome.segments:
            times = each["start"], each["end"], each["end"] - each["start"]
            yield [
                outcome.name,
                outcome.status,
                each["phase_name"],
                *times,
                each["confidence"],
                each.get("part"),
                each.get("part_second"),
            ]


def _summary(outcomes: Sequence[Outcome], phases: Sequence[str]) -> Iterator[Row]:
    """Over the operations in which the phase occurred."""
    spread = ["Minimum (s)", "Lower quartile (s)", "Median (s)", "Upper quartile (s)", "Maximum (s)"]
    yield ["Phase", "Operations with it", "Mean (s)", "SD (s)", *spread]
    columns = [(name, [each.duration(phase) for each in outcomes]) for phase, name in enumerate(phases)]
    for name, durations in [*columns, ("Total", [each.seconds for each in outcomes])]:
        if not (seconds := list(filter(None, durations))):
            yield [name, 0]
            continue
        deviation = round(float(np.std(seconds, ddof=1)), 1) if len(seconds) > 1 else None
        quartiles = np.percentile(seconds, [0, 25, 50, 75, 100]).tolist()
        yield [name, len(seconds), round(float(np.mean(seconds)), 1), deviation, *quartiles]


def _errors(scores: HeldOut) -> Iterator[Row]:
    def cells(found: Agreement) -> list[float]:
        return [round(value, 1) for value in (found.error, found.bias, *(found.limits or ()))]

    limits = ["Lower limit of agreement (s)", "Upper limit of agreement (s)"]
    yield ["Phase", "Error in", "Held-out operations", "Mean absolute error (s)", "Bias (s)", *limits]
    for quantity, by_phase in {"duration": scores.durations, "start": scores.starts}.items():
        for name, found in by_phase.items():
            yield [name, quantity, found.operations, *cells(found)]


def _fill(sheet: Worksheet, rows: Iterable[Row]) -> None:
    widths: dict[str, int] = {}
    for number, row in enumerate(rows, start=1):
        for column, value in enumerate(row, start=1):
            if value is None or value == "":
                continue
            cell = sheet.cell(
                number, column, ILLEGAL_CHARACTERS_RE.sub(" ", value) if isinstance(value, str) else value
            )
            if isinstance(value, str):
                cell.data_type = "s"  # or one like =1+1 would be a formula, and #N/A an error
                if len(value) > _WIDEST:
                    cell.alignment = Alignment(wrap_text=True, vertical="top")
            if number == 1:
                cell.font = Font(bold=True)
            widths[cell.column_letter] = max(widths.get(cell.column_letter, _NARROWEST), len(str(value)) + 3)
    for letter, width in widths.items():
        sheet.column_dimensions[letter].width = min(width, _WIDEST)
    sheet.freeze_panes = "B2"
