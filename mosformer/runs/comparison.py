"""The runs that the tables and figures compare."""

from pathlib import Path
from typing import Literal

from mosformer.config.dataset import Protocol
from mosformer.config.section import Section
from mosformer.runs.folder import RunFolder


class Elsewhere(Section):
    """The folders of a run that is tested on another dataset than it was trained on."""

    labels: str  # the folder of the fold that it was trained on
    predictions: str  # the folder of those on this dataset


class Run(Section):
    folder: str
    seed: int = 0
    fold: int = 0  # that it is tested on
    earlier: list[str] = []  # the folders of the stages before it, the first one first
    steps: list[str] = []  # the tables of the steps that its stages learned
    elsewhere: Elsewhere | None = None

    @property
    def stages(self) -> list[RunFolder]:
        return [RunFolder(Path(folder)) for folder in (*self.earlier, self.folder)]


class Row(Section):
    """One variant, or someone else's method, on one dataset."""

    variant: str
    title: str
    description: str = ""
    is_ours: bool = False  # and not a re-run of other people's method
    origin: Literal["trained", "borrowed", "checkpoint", "predictions"] = "trained"
    runs: list[Run]
    true_history: bool = False
    trained_on: str = ""  # that dataset's title, if it is another
    is_offline: bool = False  # it looks ahead
    on_top_of: str = ""  # the title of the variant whose outputs it reads
    chosen_on_test: bool = False
    departures: list[str] = []  # from the paper's method
    is_users_own: bool = False  # so that it is not taken for a re-run of a quoted row with the same name
    notes: list[str] = []  # what else its method has to say

    def predictions(self, run: Run) -> Path:
        folder = run.elsewhere.predictions if run.elsewhere else run.folder
        return RunFolder(Path(folder)).predictions(self.true_history)


class Panel(Section):
    """One dataset of a table or figure."""

    dataset: str
    title: str
    phases: list[str]
    protocol: Protocol
    has_folds: bool
    synthetic: bool
    shown_as: str = ""  # what its input is called, if that is not video
    official: bool  # whether published scores can stand beside ours
    official_split: bool = False  # where none can: on features, or on a dataset that is not in the paper
    ablated: bool  # whether it is in Table 2
    labels: dict[int, str]  # each fold's folder
    rows: list[Row]

    @property
    def caveat(self) -> str:
        """Return the remark that must stand beside its name, if its input is not real video."""
        return "synthetic" if self.synthetic else f"{self.shown_as}, not video" if self.shown_as else ""

    def row(self, variant: str) -> Row | None:
        return next((row for row in self.rows if row.variant == variant), None)


class Comparison(Section):
    panels: list[Panel]
    for_studies: dict[str, str] = {}  # by dataset, the row whose durations are given phase by phase
