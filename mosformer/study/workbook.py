"""A study's durations as a workbook. Each column is one line here: its heading, and how its cell is found."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import mean, stdev
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.worksheet.worksheet import Worksheet

from mosformer.config.description import ModelDescription
from mosformer.datasets.recordings import as_unicode
from mosformer.errors import list_some
from mosformer.formats.model_file import Agreement, HeldOut, ModelCard
from mosformer.formats.phases import NOT_SURGERY
from mosformer.methods.stages import is_offline
from mosformer.report.wording import NOT_A_DEVICE, describe_held_out, judge_durations
from mosformer.study.results import LOW_CONFIDENCE, Result, review_order

Item = TypeVar("Item")
Cell = str | float | None
Row = Sequence[Cell]
Columns = list[tuple[str, Callable[[Item], Cell]]]

CREATOR = "mosformer"
SHEETS = ("Operations", "Segments", "Summary", "Errors", "About")
ABOUT_DURATIONS = (
    "All seconds of a phase are added up, also where it recurs. One that did not occur has 0, and an operation that "
    "failed has empty cells. What is not surgery is in no total. A summary is over the operations in which a phase "
    "occurred."
)
_NARROWEST, _WIDEST = 11, 70  # characters


def write_workbook(
    path: Path, results: Sequence[Result], phases: Sequence[str], scores: HeldOut | None, about: Mapping[str, str]
) -> None:
    sheets: dict[str, Sequence[Row]] = {
        "Operations": operations_table(results, phases),
        "Segments": segments_table(results),
        "Summary": summary_table(results, phases),
        **({"Errors": errors_table(scores)} if scores else {}),
        "About": [("Item", "Value"), *about.items()],
    }
    save_sheets(path, sheets)


def save_sheets(file: Path | IO[bytes], sheets: Mapping[str, Sequence[Row]]) -> None:
    workbook = openpyxl.Workbook()
    workbook.properties.creator = CREATOR
    workbook.remove(workbook.worksheets[0])
    for title, rows in sheets.items():
        _fill(workbook.create_sheet(title), rows)
    workbook.save(file)


def table(columns: Columns[Item], items: Iterable[Item]) -> list[Row]:
    return [[heading for heading, _ in columns], *([cell(item) for _, cell in columns] for item in items)]


def operations_table(results: Sequence[Result], phases: Sequence[str]) -> list[Row]:
    """A phase that did not occur lasted 0 s. An operation that failed has empty cells."""

    def duration(phase: int, result: Result) -> int | None:
        return result.duration(phase) if result.seconds else None

    order = review_order(results)
    durations = {name: (f"{name} (s)", partial(duration, phase)) for phase, name in enumerate(phases)}
    aside = [durations.pop(NOT_SURGERY)] if NOT_SURGERY in durations else []
    columns: Columns[Result] = [
        ("Operation", lambda result: result.name),
        ("Status", lambda result: result.status),
        *durations.values(),
        ("Total (s)", lambda result: result.total if result.seconds else None),
        *aside,
        ("Confidence", lambda result: result.confidence and round(result.confidence, 3)),
        ("Review order", lambda result: order.get(result.name)),
        ("Flags", lambda result: "; ".join(result.flags)),
        ("Problem", lambda result: result.problem),
    ]
    return table(columns, results)


def segments_table(results: Sequence[Result]) -> list[Row]:
    columns: Columns[dict[str, Any]] = [
        ("Operation", lambda segment: segment["result"].name),
        ("Status", lambda segment: segment["result"].status),
        ("Phase", lambda segment: segment["phase_name"]),
        ("Start (s)", lambda segment: segment["start"]),
        ("End (s)", lambda segment: segment["end"]),
        ("Duration (s)", lambda segment: segment["end"] - segment["start"]),
        ("Confidence", lambda segment: segment["confidence"]),
        ("Part", lambda segment: segment.get("part")),
        ("Start in part (s)", lambda segment: segment.get("part_second")),
    ]
    return table(columns, ({**segment, "result": each} for each in results for segment in each.final.segments()))


class _Durations(NamedTuple):
    phase: str
    seconds: list[int]


def summary_table(results: Sequence[Result], phases: Sequence[str]) -> list[Row]:
    """Describe each phase's durations, over the operations in which it occurred."""

    def percentile(rank: int) -> Callable[[_Durations], Cell]:
        return lambda row: float(np.percentile(row.seconds, rank)) if row.seconds else None

    columns: Columns[_Durations] = [
        ("Phase", lambda row: row.phase),
        ("Operations with it", lambda row: len(row.seconds)),
        ("Mean (s)", lambda row: round(mean(row.seconds), 1) if row.seconds else None),
        ("SD (s)", lambda row: round(stdev(row.seconds), 1) if len(row.seconds) > 1 else None),
        ("Minimum (s)", percentile(0)),
        ("Lower quartile (s)", percentile(25)),
        ("Median (s)", percentile(50)),
        ("Upper quartile (s)", percentile(75)),
        ("Maximum (s)", percentile(100)),
    ]
    durations = [(name, [each.duration(phase) for each in results]) for phase, name in enumerate(phases)]
    durations = [*(row for row in durations if row[0] != NOT_SURGERY), ("Total", [each.total for each in results])]
    return table(columns, (_Durations(name, list(filter(None, seconds))) for name, seconds in durations))


class _Error(NamedTuple):
    phase: str
    quantity: str
    found: Agreement


def errors_table(scores: HeldOut) -> list[Row]:
    columns: Columns[_Error] = [
        ("Phase", lambda row: row.phase),
        ("Error in", lambda row: row.quantity),
        ("Held-out operations", lambda row: row.found.operations),
        ("Mean absolute error (s)", lambda row: round(row.found.error, 1)),
        ("Bias (s)", lambda row: round(row.found.bias, 1)),
        ("Lower limit of agreement (s)", lambda row: row.found.limits and round(row.found.limits[0], 1)),
        ("Upper limit of agreement (s)", lambda row: row.found.limits and round(row.found.limits[1], 1)),
    ]
    quantities = {"duration": scores.durations, "start": scores.starts}
    rows = [_Error(name, what, found) for what, by_phase in quantities.items() for name, found in by_phase.items()]
    return table(columns, rows)


def describe_study(
    results: Sequence[Result], model: ModelDescription, checksum: str, card: ModelCard | None, unused: Sequence[Path]
) -> dict[str, str]:
    """Say how the results were made, for the sheet About. `unused` has the corrections of other recordings."""
    is_anonymous = results[0].operation.is_anonymous
    counts, scores = Counter(each.status for each in results), card.scores_of(is_offline(model)) if card else None
    order = "never seen in training" if card else "back to an earlier phase"
    copies = [f"{counts['copy']} left out as copies"] if counts["copy"] else []
    files = "" if is_anonymous else f": {list_some([as_unicode(file.name) for file in unused])}"
    return {
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, by mosformer {version('mosformer')}",
        "Operations": ", ".join([*(f"{counts[each]} {each}" for each in ("predicted", "reviewed", "failed")), *copies]),
        **({"Corrections not used": f"{len(unused)}, made for other recordings than these{files}"} if unused else {}),
        "Method": scores.title if scores else model.method,
        "Mode": "Offline: it saw each whole operation" if is_offline(model) else "Online: it saw no later second",
        "Model checksum": checksum,
        "Input": model.caveat or "video, one frame a second",
        "Trained on": f"{card.dataset}, {card.operations} operations" if card else "not recorded in this model file",
        **({"Verdict": judge_durations(card, scores)} if card and scores else {}),
        "Accuracy": _accuracy(scores),
        "Durations": ABOUT_DURATIONS,
        "Status": "A reviewed operation has the phases of its saved correction, and a predicted one the model's.",
        "Flags": f"Low confidence is a mean below {LOW_CONFIDENCE}. An unusual order has a transition {order}.",
        "Names": "Study ids. The pictures themselves are not made anonymous." if is_anonymous else "Those of the files",
        "Use": NOT_A_DEVICE,
    }


def _accuracy(scores: HeldOut | None) -> str:
    if scores is None:
        return "Not recorded in this model file. One from the target `final` brings its held-out errors along."
    errors = "The sheet Errors has that recipe's errors, as predicted minus true."
    return " ".join([describe_held_out(scores), errors, *scores.notes])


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
