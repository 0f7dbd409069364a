"""The settings of tables and figures. None of them leads to any training."""

import re
from itertools import accumulate
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mosformer.config.section import Count, CountOrZero, Distinct, OneOrMore, Positive, Section
from mosformer.errors import suggest

_SCORES = ("Method", "Accuracy", "Precision", "Recall", "Jaccard", "F1", "Jaccard/F1")
_PHASES = tuple(f"P{number}" for number in range(1, 100))
# Each table's possible headings, so that a mistyped one is found before any training.
TABLE_COLUMNS = {
    "table1": _SCORES,
    "table2": (*_SCORES, "Videos", "p"),
    "table3": ("Clip", "Truth", "Baseline", "M", "Erased", "M after erasing"),
    "phases": ("Method", *_PHASES),
    "confusion": ("Method", "True phase", *_PHASES),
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
_KEY = r"[\w:./+-]+"  # of a citation or a label
Layout = Literal["lncs", "ieee", "wide"]
# YAML reads a variant that is called 60 as a number.
RowName = Annotated[str, BeforeValidator(lambda name: str(name) if isinstance(name, int | float) else name)]
Names = Annotated[list[RowName], OneOrMore, Distinct]


class Page(NamedTuple):
    """The room that a layout has for a table or figure, in millimetres."""

    widths: tuple[int, ...]  # the first that can hold it is taken
    height: int


PAGES: dict[Layout, Page] = {"lncs": Page((122,), 190), "ieee": Page((88, 181), 230), "wide": Page((181,), 230)}


def _check_latex(source: str) -> str:
    """Refuse the slips that would break a whole table, before any training and with the setting's name."""
    if re.search(r"[\x00-\x09\x0b-\x1f\x85\xa0\u2028\u2029]", source):
        raise ValueError(f"{source!r} has lost a backslash, as it does in YAML's double quotes; use single quotes")
    marks = re.sub(r"\\.", "", source)
    depths = list(accumulate((mark == "{") - (mark == "}") for mark in marks))
    if min(depths, default=0) < 0 or any(depths[-1:]) or marks.count("$") % 2:
        raise ValueError(f"'{source}' has a {{, }} or $ without its partner")
    for mark in set(marks) & set("%&#"):
        raise ValueError(f"'{source}' is LaTeX, in which {mark} is written \\{mark}")
    return " ".join(source.split())


Latex = Annotated[str, Field(min_length=1), AfterValidator(_check_latex)]


class Caption(Section):
    """A table's caption, as plain text, as LaTeX or as both. Where LaTeX cannot be shown, the text is."""

    text: str = ""
    latex: Latex | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, values: object) -> object:
        return {"text": values} if isinstance(values, str) else values


class LatexSettings(Section):
    """How the tables and figures are set for a paper."""

    layout: Layout = "lncs"
    bare: bool = False  # the `tabular` alone, without a float or a caption
    cite: dict[RowName, str] = {}  # by row, its key in the bibliography
    rows: dict[str, Names] = {}  # by table, or for `all`
    columns: dict[str, Names] = {}  # by table
    captions: dict[str, Caption] = {}  # by table
    labels: dict[str, str] = {}  # by table
    ticks: dict[str, dict[RowName, Names]] = {}  # by table, each component with the rows that have it
    titles: dict[RowName, Latex] = {}  # by row
    headings: dict[RowName, Latex] = {}  # by a column's plain heading
    preamble: str = ""  # of tables.pdf, for the packages and macros that the user's LaTeX needs
    phase_score: Literal["precision", "recall", "f1", "jaccard"] | None = None  # else the protocol's

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        further = {"rows": ["all", "figure2"], "columns": [], "captions": ["tuning"], "labels": ["tuning"], "ticks": []}
        for key, others in further.items():
            tables = [*others, *TABLE_NAMES]
            for name in getattr(self, key).keys() - set(tables):
                raise ValueError(f"{key}: unknown table {name!r}; {suggest(name, tables)}")
        return self

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        for table, components in self.ticks.items():
            for name in components.keys() & {"", "Dataset", "Notes", *TABLE_COLUMNS[table]}:
                raise ValueError(f"ticks.{table}: {name!r} cannot head a column of ticks; choose another heading")
        columns = {table: (*own, *self.ticks.get(table, ())) for table, own in TABLE_COLUMNS.items()}
        for table, names in self.columns.items():
            for name in names:
                if name.casefold() not in map(str.casefold, columns[table]):
                    raise ValueError(f"columns.{table}: unknown column {name!r}; {suggest(name, columns[table])}")
        headings = [heading for own in columns.values() for heading in own]
        for name in self.headings.keys() - set(headings):
            known = [heading for heading in headings if heading not in _PHASES]
            raise ValueError(f"headings: unknown column {name!r}; {suggest(name, known)}")
        return self

    @model_validator(mode="after")
    def _check_keys_of_latex(self) -> Self:
        for row, key in self.cite.items():
            if not re.fullmatch(rf"{_KEY}(, ?{_KEY})*", key):
                raise ValueError(f"cite.{row}: {key!r} is not a key; write just what stands within \\cite{{}}")
        for table, label in self.labels.items():
            if not re.fullmatch(_KEY, label):
                raise ValueError(f"labels.{table}: {label!r} is not a label; write just what stands within \\label{{}}")
        return self

    @property
    def named_rows(self) -> dict[str, list[str]]:
        """List the measured rows that each setting names, so that a mistyped one can be found."""
        ticked = {
            f"ticks.{table}.{component}": rows
            for table, components in self.ticks.items()
            for component, rows in components.items()
        }
        return {"cite": list(self.cite), "titles": list(self.titles), **ticked}

    def rows_of(self, table: str) -> list[str]:
        """List the rows that are chosen for a table. The list is empty if all are wanted."""
        return self.rows.get(table, self.rows.get("all", []))


class GainsSettings(Section):
    """The row from which gains are measured."""

    reference: RowName = "baseline"


class Table2Settings(Section):
    """The datasets on which the ablations are run."""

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
    """The clips of Table 3, or how they are searched for."""

    cases: list[Case] = []
    found: CountOrZero = 4  # how many to look for, where none of `cases` applies
    seconds: Count = 30  # the length of those


class FigureSettings(Section):
    """The test videos that Figure 2 shows."""

    videos: Count = 2  # drawn from each dataset's test split
    seed: CountOrZero = 0
    named: dict[str, Annotated[list[str], OneOrMore]] = {}  # by dataset, instead of a draw


class BootstrapSettings(Section):
    """How the intervals of gains are drawn."""

    resamples: Annotated[Count, Field(ge=100, le=1_000_000)] = 10_000
    seed: CountOrZero = 0


class OtherMethod(Section):
    """Someone else's predictions, which get a row in the tables."""

    dataset: str
    predictions: str  # a folder with one file a video; `{fold}` stands for the fold
    title: str = ""
    description: str = ""
    fps: Positive | None = None  # of its frames, if that is not the labels'
    column: str | None = None  # that holds the prediction, where several could
