"""The settings of tables and figures. None of them leads to any training."""

import re
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from mosformer.config.section import Count, CountOrZero, Distinct, OneOrMore, Positive, Section
from mosformer.errors import suggest

_SCORES = ("Method", "Accuracy", "Precision", "Recall", "Jaccard", "F1", "Jaccard/F1")
# Each table's possible headings, so that a mistyped one is found before any training.
TABLE_COLUMNS = {
    "table1": _SCORES,
    "table2": (*_SCORES, "Videos", "p"),
    "table3": ("Clip", "Truth", "Baseline", "M", "Erased", "M after erasing"),
    "cost": ("Method", "Accuracy", "Parameters (M)", "GFLOP a second", "Training (min)", "Live frame (ms)"),
    "consistency": ("Method", "Segments", "True", "Edit", "F1@10", "F1@25", "F1@50", "Delay (s)", "Missed"),
    "calibration": ("Method", "Right", "Confidence", "Calibration error"),
    "durations": ("Method", "Phase", "Duration error", "Duration bias", "Start error", "Start bias"),
    "protocols": (*_SCORES, "Protocol"),
    "gains": (*_SCORES, "Videos", "p"),
    "reproduction": (*_SCORES, "Source"),
}
TABLE_NAMES = tuple(TABLE_COLUMNS)
QUOTED_ROWS = "quoted"
Layout = Literal["lncs", "ieee", "wide"]
# YAML reads a variant that is called 60 as a number.
RowName = Annotated[str, BeforeValidator(lambda name: str(name) if isinstance(name, int | float) else name)]
Names = Annotated[list[RowName], OneOrMore, Distinct]


class Page(NamedTuple):
    """The room that a layout has for a table or figure, in millimetres."""

    widths: tuple[int, ...]  # the first that can hold it is taken
    height: int


PAGES: dict[Layout, Page] = {"lncs": Page((122,), 190), "ieee": Page((88, 181), 230), "wide": Page((181,), 230)}


class LatexSettings(Section):
    layout: Layout = "lncs"
    bare: bool = False  # the `tabular` alone, without a float or a caption
    cite: dict[RowName, str] = {}  # by row, its key in the bibliography
    rows: dict[str, Names] = {}  # by table, or for `all`
    columns: dict[str, Names] = {}  # by table

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for key, known in {"rows": ("all", "figure2", *TABLE_NAMES), "columns": TABLE_NAMES}.items():
            for name in getattr(self, key).keys() - set(known):
                raise ValueError(f"{key}: unknown table {name!r}; {suggest(name, known)}")
        for table, names in self.columns.items():
            for name in names:
                if name.casefold() not in map(str.casefold, TABLE_COLUMNS[table]):
                    raise ValueError(f"columns.{table}: unknown column {name!r}; {suggest(name, TABLE_COLUMNS[table])}")
        for row, key in self.cite.items():
            if not re.fullmatch(r"[\w:./+-]+(, ?[\w:./+-]+)*", key):
                raise ValueError(f"cite.{row}: {key!r} is not a key; write just what stands within \\cite{{}}")
        return self

    def rows_of(self, table: str) -> list[str]:
        """List the rows that are chosen for a table. The list is empty if all are wanted."""
        return self.rows.get(table, self.rows.get("all", []))


class GainsSettings(Section):
    reference: RowName = "baseline"


class Table2Settings(Section):
    datasets: Annotated[list[str], OneOrMore] = []  # the paper's if it is run, and else all


class Case(Section):
    """A clip, from `start` up to `end` in seconds, and the phases to erase from the history."""

    dataset: str
    video: str
    start: CountOrZero
    end: Count
    erase: Annotated[list[str], OneOrMore]  # by name, or as P1, P2, ...

    @model_validator(mode="after")
    def _run_forwards(self) -> Self:
        if self.end <= self.start:
            raise ValueError(f"cannot run from {self.start} s to {self.end} s")
        return self


class Table3Settings(Section):
    cases: list[Case] = []
    found: CountOrZero = 4  # how many to look for, where none of `cases` applies
    seconds: Count = 30  # the length of those


class FigureSettings(Section):
    videos: Count = 2  # drawn from each dataset's test split
    seed: CountOrZero = 0
    named: dict[str, Annotated[list[str], OneOrMore]] = {}  # by dataset, instead of a draw


class BootstrapSettings(Section):
    resamples: Annotated[Count, Field(ge=100, le=1_000_000)] = 10_000
    seed: CountOrZero = 0


class OtherMethod(Section):
    dataset: str
    predictions: str  # a folder with one file a video; `{fold}` stands for the fold
    title: str = ""
    description: str = ""
    fps: Positive | None = None  # of its frames, if that is not the labels'
    column: str | None = None  # that holds the prediction, where several could
