"""The runs that the tables and figures compare."""

from pathlib import Path
from typing import Literal

from mosformer.config.dataset import Protocol
from mosformer.config.section import Section
from mosformer.datasets.tracks import read_track_hashes
from mosformer.formats.model_file import model_checksum
from mosformer.formats.tables import read_hashes
from mosformer.runs.folder import EARLIER_STAGE, RunFolder, stale_error


class Run(Section):
    folder: str
    seed: int = 0
    fold: int = 0  # that it is tested on
    earlier: list[str] = []  # the folders of the stages before it, the first one first
    steps: list[str] = []  # the tables of the steps and other tracks that its stages learned
    labels: str = ""  # the folder of the fold that it was trained on, if that is not the panel's
    predictions: str = ""  # their folder, if it is tested on another dataset

    @property
    def stages(self) -> list[RunFolder]:
        return [RunFolder(Path(folder)) for folder in (*self.earlier, self.folder)]


class Row(Section):
    """A row is one variant, or someone else's method, on one dataset."""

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
    is_tuned: bool = False  # whether a grid decides its settings
    training_videos: int | None = None  # if it is trained on a draw of so many
    curve: str = ""  # the title that it shares with the same variant's rows for other numbers of videos

    def predictions(self, run: Run) -> Path:
        return RunFolder(Path(run.predictions or run.folder)).predictions(self.true_history)


class Panel(Section):
    """A panel is one dataset of a table or figure."""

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

    @property
    def has_cases(self) -> bool:
        """Tell whether it has the rows for Table 3. A tuned row will not do, since its runs are not known in time."""
        return all(row and not (row.trained_on or row.is_tuned) for row in map(self.row, ("baseline", "M")))

    def trained_labels(self, run: Run) -> Path:
        """Return the folder of the fold that a run was trained on."""
        return Path(run.labels or self.labels[run.fold])

    def row(self, variant: str) -> Row | None:
        return next((row for row in self.rows if row.variant == variant), None)


class Comparison(Section):
    panels: list[Panel]
    for_studies: dict[str, str] = {}  # by dataset, the row whose durations are given phase by phase

    def stale_runs(self) -> dict[RunFolder, list[str]]:
        """Judge the runs by their inputs as they now stand. Those may have been made only after the plan was."""
        stale = {}
        for panel in self.panels:
            for run in (run for row in panel.rows if row.origin != "predictions" for run in row.runs):
                hashes, changed = read_hashes(panel.trained_labels(run)), []
                for table in run.steps:
                    hashes |= read_track_hashes(Path(table))
                for stage in run.stages:
                    changed += stage.changed_data(hashes)
                    hashes[EARLIER_STAGE] = model_checksum(stage.model)
                if changed:
                    stale[run.stages[-1]] = changed
        return stale


class StalePolicy(Section):
    """This is what a job that reports on runs is told of stale ones."""

    is_accepted: bool = False
    planned: list[str] = []  # the folders of those that the plan found

    def require_current(self, comparison: Comparison) -> set[str]:
        """Refuse stale runs unless they are accepted, and return the folders of those that are."""
        if (stale := comparison.stale_runs()) and not self.is_accepted:
            raise stale_error(stale)
        return {*self.planned, *(str(folder.path) for folder in stale)}
