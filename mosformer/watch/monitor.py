"""The monitor follows the jobs of a run, and shows their progress, the time left, warnings and failures."""

import json
import os
import sys
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean, median
from threading import Event, RLock, Thread
from time import monotonic
from typing import NamedTuple

from tqdm import tqdm

from mosformer.errors import list_some
from mosformer.formats.files import write_text
from mosformer.formats.jobs import STOPPED, cluster_fault, failure_to_start, read_log
from mosformer.watch.progress import WatchedJob, rough_duration

PROGRESS_VARIABLE = "MOSFORMER_PROGRESS"  # names a file for the progress, where a program watches and not a person
# These can outlast all other jobs together, so those say nothing about them.
_LONG_RULES = ("download", "train")
_JOBS_ON_A_TERMINAL, _JOBS_IN_A_LINE = 6, 2
_PARTS_OF_A_RUN, _PATIENCE_SECONDS = 5, 600
_SECONDS_BETWEEN_POLLS, _SECONDS_ON_A_CLUSTER = 0.5, 10
_WARNINGS_A_RULE = 3
_NO_REASON = "it gave no reason, so it may have been killed, such as for lack of memory"


class RunningJob(NamedTuple):
    """This is a job that has run for some `seconds`."""

    rule: str
    seconds: float
    seconds_left: float | None  # if the job says so itself


class Forecast:
    """This estimates a run's remaining time from its jobs so far."""

    def __init__(self, jobs_by_rule: Mapping[str, int]) -> None:
        self.unfinished = Counter(jobs_by_rule)
        self._took: dict[str, list[float]] = defaultdict(list)
        self._most_at_once: Counter[str] = Counter()

    def note_running(self, rules: Sequence[str]) -> None:
        self._most_at_once |= Counter(rules)

    def note_finished(self, rule: str, seconds: float) -> None:
        self.unfinished[rule] -= 1
        self._took[rule].append(seconds)

    def time_left(self, running: Sequence[RunningJob]) -> str:
        """Estimate it, taking each rule's jobs to last as long, and to run as many at once, as they have so far."""
        any_job = median([seconds for took in self._took.values() for seconds in took] or [0])
        total, is_lower_bound = 0.0, False
        for rule, count in (+self.unfinished).items():
            own = [job for job in running if job.rule == rule]
            known = [
                *self._took[rule],
                *(job.seconds + job.seconds_left for job in own if job.seconds_left is not None),
            ]
            usual = fmean(known) if known else any_job
            is_lower_bound |= not known and rule in _LONG_RULES
            left = [max(usual - job.seconds, 0) if job.seconds_left is None else job.seconds_left for job in own]
            at_once = self._most_at_once[rule] or max(len(running), 1)
            total += max([(sum(left) + (count - len(own)) * usual) / at_once, *left])
        if not total:
            return "time left not known yet"
        return f"{'at least' if is_lower_bound else 'about'} {rough_duration(total)} left"


class Snapshot(NamedTuple):
    """This is the progress of a whole run at one moment."""

    done: int
    total: int
    seconds: float
    time_left: str
    running: Sequence[str]

    @property
    def summary(self) -> str:
        return f"{self.done}/{self.total} jobs in {rough_duration(self.seconds)}, {self.time_left}"

    def some_running(self, most: int) -> list[str]:
        more = len(self.running) - most
        return [*self.running[:most], f"and {more} more"] if more > 0 else list(self.running)


class Screen(ABC):
    """A screen is where the monitor shows how far a run has got."""

    @abstractmethod
    def show(self, snapshot: Snapshot) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Take away whatever should not stay once the run has ended."""


def open_screen() -> Screen:
    if file := os.getenv(PROGRESS_VARIABLE):
        return ProgressFile(Path(file))
    return Terminal() if sys.stderr.isatty() and os.getenv("TERM") != "dumb" else Lines()


def say(text: str) -> None:
    """Print a line, above the progress bar if there is one."""
    tqdm.write(text, file=sys.stderr)


class Terminal(Screen):
    """This screen redraws a bar, and under it a line for each running job."""

    def __init__(self) -> None:
        self._bar = tqdm(total=1, bar_format="|{bar:24}| {desc}", leave=False, dynamic_ncols=True)
        self._lines: list[tqdm] = []

    def show(self, snapshot: Snapshot) -> None:
        self._bar.n, self._bar.total = snapshot.done, snapshot.total
        self._bar.set_description_str(snapshot.summary)
        running = snapshot.some_running(_JOBS_ON_A_TERMINAL)
        while len(self._lines) < len(running):
            self._lines.append(tqdm(bar_format="  {desc}", leave=False, dynamic_ncols=True))
        for index, line in enumerate(self._lines):
            line.set_description_str(running[index] if index < len(running) else "")

    def close(self) -> None:
        for line in (*reversed(self._lines), self._bar):
            line.close()


class Lines(Screen):
    """This screen prints a line for each fifth of the jobs, and after silences that grow: about 20 in a week."""

    def __init__(self) -> None:
        self._part, self._seconds = 0, 0.0

    def show(self, snapshot: Snapshot) -> None:
        part = _PARTS_OF_A_RUN * snapshot.done // snapshot.total
        is_due = part > self._part or snapshot.seconds - self._seconds >= max(_PATIENCE_SECONDS, self._seconds / 2)
        if is_due and snapshot.running:
            self._part, self._seconds = part, snapshot.seconds
            say(f"{snapshot.summary}. Running: {'; '.join(snapshot.some_running(_JOBS_IN_A_LINE))}")


class ProgressFile(Screen):
    """This screen keeps the latest snapshot in a file, for `read_progress`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def show(self, snapshot: Snapshot) -> None:
        with suppress(OSError):  # a full disk is for the jobs to report
            write_text(self.path, json.dumps(snapshot._asdict()))


def read_progress(path: Path) -> Snapshot | None:
    with suppress(FileNotFoundError):
        return Snapshot(**json.loads(path.read_text()))
    return None


class Monitor:
    """The monitor may be told of jobs from any thread, and polls the running ones from a thread of its own."""

    def __init__(self, jobs_by_rule: Mapping[str, int], run_log: Path, on_a_cluster: bool = False) -> None:
        self.total, self.done = sum(jobs_by_rule.values()), 0
        self._run_log, self._on_a_cluster = run_log, on_a_cluster
        self._forecast, self._screen = Forecast(jobs_by_rule), open_screen()
        self._running: dict[int, WatchedJob] = {}
        self._failed: dict[int, WatchedJob] = {}
        self._warnings: dict[str, set[str]] = defaultdict(set)  # by rule
        self._start, self._lock, self._closed = monotonic(), RLock(), Event()
        self._thread = Thread(target=self._keep_polling, daemon=True)
        self._thread.start()

    def started(self, id: int, job: WatchedJob) -> None:
        with self._lock:
            if self._failed.pop(id, None):
                say(f"Trying again: {job.name}")
            self._running[id] = job
            self._forecast.note_running([each.rule for each in self._running.values()])

    def finished(self, id: int) -> None:
        with self._lock:
            self.done += 1
            job = self._running.pop(id)
            self._forecast.note_finished(job.rule, job.seconds)
            self._pass_on_warnings(job)

    def failed(self, ids: Iterable[int], verdict: str = "", cluster_logs: Sequence[str] = ()) -> None:
        """Report a failed job or group. A cluster's `verdict` is the cause unless a job has logged its own."""
        with self._lock:
            jobs = {id: self._running.pop(id) for id in ids if id in self._running}
            causes = {id: errors[0] for id, job in jobs.items() if (errors := job.logged("ERROR"))}
            for job in jobs.values():
                self._pass_on_warnings(job)
            for id, cause in causes.items():
                self._report(id, jobs[id], cause, [jobs[id].log])
            if jobs and not causes:
                id, job = next(iter(jobs.items()))
                printed = [*map(Path, cluster_logs), self._run_log]
                fault = None if job.has_begun() else failure_to_start("".join(map(read_log, printed)))
                cause = f"it could not start: {fault}" if fault else verdict or _likely_cause(job)
                if not fault and cluster_logs:
                    cause = _with_cluster_fault(verdict, Path(cluster_logs[0])) or cause
                self._report(id, job, cause, [job.log, *printed])

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._screen.close()

    def ending(self) -> str:
        """Say how the run went."""
        unsaid = sum(max(len(warnings) - _WARNINGS_A_RULE, 0) for warnings in self._warnings.values())
        lines = [f"mosformer: warning: the logs have {unsaid} more warnings"] if unsaid else []
        if self.done == self.total:
            return "\n".join([*lines, f"Done in {rough_duration(monotonic() - self._start)}."])
        if self._failed:
            lines.append(f"Failed: {list_some([job.name for job in self._failed.values()], most=3)}.")
        return "\n".join(
            [*lines, f"Stopped after {self.done} of {self.total} jobs. The same command goes on from here."]
        )

    def poll(self) -> None:
        with self._lock:
            polled = {job: job.poll() for job in self._running.values()}
            for job in polled:
                self._pass_on_warnings(job)
            queued = [job for job in polled if self._on_a_cluster and not job.has_begun()]
            running = [progress.text for job, progress in polled.items() if job not in queued]
            running += [f"{job.name} (queued)" for job in queued]
            left = self._forecast.time_left(
                [RunningJob(job.rule, job.seconds, progress.seconds_left) for job, progress in polled.items()]
            )
            self._screen.show(Snapshot(self.done, self.total, monotonic() - self._start, left, running))

    def _keep_polling(self) -> None:
        while not self._closed.wait(_SECONDS_ON_A_CLUSTER if self._on_a_cluster else _SECONDS_BETWEEN_POLLS):
            self.poll()

    def _report(self, id: int, job: WatchedJob, cause: str, logs: Iterable[Path | None]) -> None:
        self._failed[id] = job
        written = [str(log) for log in logs if log and log.exists()]
        say(f"mosformer: error: {job.name}: {cause}\n  Log: {', '.join(written)}")

    def _pass_on_warnings(self, job: WatchedJob) -> None:
        """Show each warning once, and only a rule's first few, since there may be one for every video."""
        for warning in job.logged("WARNING"):
            if not any(warning in given for given in self._warnings.values()):
                self._warnings[job.rule].add(warning)
                if len(self._warnings[job.rule]) <= _WARNINGS_A_RULE:
                    say(f"mosformer: warning: {job.name}: {warning}")


def _likely_cause(job: WatchedJob) -> str:
    was_stopped = any(warning.startswith(STOPPED) for warning in job.logged("WARNING"))
    return "it was told to stop, and has saved its work" if was_stopped else _NO_REASON


def _with_cluster_fault(verdict: str, cluster_log: Path) -> str:
    if "FAILED" in verdict and not cluster_log.exists():
        return f"{verdict} It left no log. Can the nodes write to {cluster_log.parent}?"
    fault = cluster_fault(read_log(cluster_log))
    return f"{verdict} Its log says: {fault}".strip() if fault else verdict
