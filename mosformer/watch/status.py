"""What is done, running, stale and left, from the files alone."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from tabulate import tabulate

from mosformer.errors import list_some
from mosformer.formats.jobs import HEARTBEAT_SUFFIX, read_heartbeat
from mosformer.plan.plan import Plan
from mosformer.plan.runs import PlannedRun
from mosformer.runs.folder import STALE_ADVICE, describe_stale
from mosformer.stages.predict import PredictStage
from mosformer.watch.progress import TrainingProgress, job_name, live_progress, rough_duration, saved_progress

_STATES = ("done", "running", "stopped", "stale", "left")
_HEADINGS = ["Training", "Seed", "Fold", "State", "Epoch", "Accuracy", "Time"]


class Status:
    """This is what `mosformer status` prints."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.running = plan, _running_jobs(plan.results / "logs")
        # Those of `final` and `all_variants` count once they have begun.
        compared = set(plan.runs_for_tables())
        states = {run: self._state(run) for run in plan.runs.values()}
        self.states = {run: state for run, state in states.items() if run in compared or state != "left"}

    def describe(self) -> str:
        rows = [self._row(run) for run in self.states]
        columns = {heading: cells for heading, *cells in zip(_HEADINGS, *rows, strict=True) if any(cells)}
        table = tabulate(columns, "keys", "plain", disable_numparse=True)
        return "\n\n".join([f"Preset {self.plan.settings.preset}", table, "\n".join(self._summary())])

    def _state(self, run: PlannedRun) -> str:
        if f"train/{run.id}/{run.folder.edition}" in self.running:
            return "running"
        if run.folder in self.plan.outdated_runs:
            return "stale"
        if run.folder.model.exists():
            return "done"
        return "stopped" if run.folder.holds_work() else "left"

    def _row(self, run: PlannedRun) -> list[str]:
        progress = live_progress(run.folder) or saved_progress(run.folder, run.training.settings.epochs)
        is_numbered = run.fold.data.dataset.has_folds or run.fold.card_splits
        fold = "all" if run.fold.trains_on_all else str(run.fold.number) if is_numbered else ""
        fold = f"{fold} tuning".strip() if run.fold.is_for_tuning else fold
        return [run.id, str(run.training.seed), fold, self.states[run], *_progress_cells(progress, run)]

    def _summary(self) -> Iterator[str]:
        plan, counts = self.plan, Counter(self.states.values())
        rows = [row for panel in plan.comparison().panels for row in panel.rows]
        wanted = {row.predictions(run) for row in rows for run in row.runs if row.origin != "predictions"}
        unpredicted = [each.tested for each in PredictStage(plan).pending.values() if each.table in wanted]
        # Stores that were deleted come back only if a job needs them.
        needed = {tested.fold.data for tested in unpredicted}
        needed |= {run.fold.data for run in self.states if not run.folder.model.exists()}
        if videos := sum(len(data.videos) for data in needed):
            yield f"Videos:       {videos - sum(len(data.pending) for data in needed)} of {videos} extracted"
        yield f"Trainings:    {', '.join(f'{counts[state]} {state}' for state in _STATES if counts[state])}"
        yield f"Predictions:  {len(wanted) - len(unpredicted)} of {len(wanted)} made"
        yield f"Tables:       {self._tables()}"
        yield f"Running:      {list_some(list(self.running.values())) or 'nothing'}"
        for logs in sorted(plan.results.parent.glob("*/logs")):
            if logs.parent != plan.results and _running_jobs(logs):
                yield f"Jobs of another preset are running: add `--config preset={logs.parent.name}` to see them."
        outdated = plan.outdated_runs
        if stale := {run.folder: outdated[run.folder] for run in self.states if run.folder in outdated}:
            yield f"\n{describe_stale(stale)}. {STALE_ADVICE}."

    def _tables(self) -> str:
        table = self.plan.tables / "table1.tex"
        if not table.exists():
            return "not made yet"
        return f"last made on {datetime.fromtimestamp(table.stat().st_mtime):%Y-%m-%d at %H:%M}, in {table.parent}/"


def _running_jobs(logs: Path) -> dict[str, str]:
    """Return the names of the running jobs, by the place of their logs."""
    beats = [path for path in sorted(logs.rglob(f"*{HEARTBEAT_SUFFIX}")) if read_heartbeat(path)]
    return {path.relative_to(logs).with_suffix("").as_posix(): job_name(path, logs) for path in beats}


def _progress_cells(progress: TrainingProgress | None, run: PlannedRun) -> list[str]:
    if not progress:
        return ["", "", ""]
    if progress.seconds_left:
        time = f"{'up to ' if run.training.settings.patience else ''}{rough_duration(progress.seconds_left)} left"
    else:
        time = f"took {rough_duration(progress.seconds)}" if run.folder.model.exists() else ""
    return [
        f"{progress.epoch}/{progress.epochs}",
        "" if progress.accuracy is None else f"{progress.accuracy:.1f}",
        time,
    ]
