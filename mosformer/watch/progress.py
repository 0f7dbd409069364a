"""How far a job has got, as its log and the files that it is writing tell."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from mosformer.datasets.download import partial_path
from mosformer.errors import InputError
from mosformer.formats.jobs import HEARTBEAT_SUFFIX, messages, read_heartbeat, read_log
from mosformer.formats.model_file import RESUME_STATE, read_details
from mosformer.runs.folder import RunFolder

_KEY = r"-[0-9a-f]{10}\b"


def rough_duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{max(round(seconds), 1)} s"
    if minutes < 90:
        return f"{minutes} min"
    if minutes < 48 * 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes / (24 * 60):.1f} days"


def job_name(log: Path, logs: Path) -> str:
    """Name a job by its rule and subject, without the keys of folders, as in `train cholec80/M`."""
    rule, _, subject = log.relative_to(logs).with_suffix("").as_posix().partition("/")
    if rule in ("train", "import_checkpoint", "predict"):
        subject = re.sub(rf"{_KEY}/\d+|/predictions$", "", subject)
    return f"{rule} {re.sub(rf'{_KEY}|^frames/', '', subject)}".strip()


class TrainingProgress(NamedTuple):
    """This is how far one training has got."""

    epoch: int  # that it is in, or ended with
    epochs: int  # at most, since it may stop early
    accuracy: float | None  # in its last validation or, once it has ended, in that of the epoch that was kept
    seconds: float
    seconds_left: float | None  # none until there is a pace to go by


def live_progress(run: RunFolder) -> TrainingProgress | None:
    """Return the progress of the job that is training a run now, if there is one."""
    if not (beat := read_heartbeat(run.heartbeat)):
        return None
    progress = beat["progress"]
    seconds = beat["earlier_seconds"] + beat["seconds"]
    return _unfinished(progress, beat["epochs"], seconds, done=progress["steps"] / beat["all_steps"])


def saved_progress(run: RunFolder, epochs: int) -> TrainingProgress | None:
    """Return the progress in a run's trained model, or else in the state that the next job goes on from."""
    if run.model.exists() or run.kept_model.exists():
        progress = run.read_record().get("progress")
        return _finished(progress, epochs) if progress else None
    for state in reversed(run.resume_states()):
        with suppress(InputError, OSError):  # damaged, or replaced just now
            progress = read_details(state, RESUME_STATE)["progress"]
            return _unfinished(progress, epochs, progress["seconds"], done=len(progress["losses"]) / epochs)
    return None


def _finished(progress: Mapping[str, Any], epochs: int) -> TrainingProgress:
    last = len(progress["losses"])
    kept = progress["best_epoch"] or last
    return TrainingProgress(last, epochs, progress["accuracies"][kept - 1], progress["seconds"], seconds_left=0)


def _unfinished(progress: Mapping[str, Any], epochs: int, seconds: float, done: float) -> TrainingProgress:
    accuracy = next((each for each in reversed(progress["accuracies"]) if each is not None), None)
    left = seconds * (1 - done) / done if done else None
    return TrainingProgress(min(len(progress["losses"]) + 1, epochs), epochs, accuracy, seconds, left)


class JobProgress(NamedTuple):
    """This is a line on a running job, with its own estimate of the time left."""

    text: str
    seconds_left: float | None = None


class WatchedJob:
    """This is a running job, as its log shows it."""

    def __init__(self, rule: str, name: str, log: Path | None) -> None:
        self.rule, self.name, self.log = rule, name, log
        self._start = monotonic()
        self._earlier_log = read_log(log) if log else ""  # of the last try, until Snakemake has deleted it

    @property
    def seconds(self) -> float:
        return monotonic() - self._start

    def logged(self, level: str) -> list[str]:
        return messages(self._own_log(), level)

    def has_begun(self) -> bool:
        return not self.log or bool(self._own_log() or read_heartbeat(self.log.with_suffix(HEARTBEAT_SUFFIX)))

    def poll(self) -> JobProgress:
        return JobProgress(self.name)

    def _own_log(self) -> str:
        return read_log(self.log).removeprefix(self._earlier_log) if self.log else ""


class WatchedTraining(WatchedJob):
    """This job also tells its epoch, accuracy and time left."""

    def __init__(self, name: str, log: Path, run: RunFolder) -> None:
        super().__init__("train", name, log)
        self.run = run

    def poll(self) -> JobProgress:
        if not (progress := live_progress(self.run)):
            return super().poll()
        text = f"{self.name}, epoch {progress.epoch}/{progress.epochs}"
        if progress.accuracy is not None:
            text += f", accuracy {progress.accuracy:.1f}%"
        if progress.seconds_left:
            text += f", {rough_duration(progress.seconds_left)} left"
        return JobProgress(text, progress.seconds_left)


class WatchedDownload(WatchedJob):
    """This job also tells how much of its archive has arrived."""

    def __init__(self, log: Path, archive: Path, expected_bytes: int | None) -> None:
        super().__init__("download", f"download {archive.name}", log)
        self.archive, self.expected_bytes = archive, expected_bytes
        self._bytes_before = self._bytes()

    def poll(self) -> JobProgress:
        arrived = self._bytes()
        if not self.expected_bytes or arrived <= self._bytes_before:
            return JobProgress(f"{self.name}, {arrived / 1e9:.1f} GB so far")
        left = self.seconds * max(self.expected_bytes - arrived, 0) / (arrived - self._bytes_before)
        return JobProgress(f"{self.name}, {arrived / 1e9:.1f} of {self.expected_bytes / 1e9:.1f} GB", left)

    def _bytes(self) -> int:
        try:
            return partial_path(self.archive).stat().st_size
        except FileNotFoundError:
            return 0
