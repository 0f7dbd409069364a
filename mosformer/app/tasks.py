"""Work that takes longer than a click should, and so goes on in a thread while the page asks how far it is."""

import errno
import logging
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from threading import Thread
from typing import Any

from mosformer.datasets.recordings import as_unicode
from mosformer.errors import InputError, describe, first_line

log = logging.getLogger(__name__)

Report = Callable[[str, float], None]  # is told what is being done, and the share that is behind
DISK_FULL = "The disk with the study's folder is full. Free some space, and try again. Nothing that was saved is lost."


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def in_plain_words(error: BaseException) -> str:
    if is_disk_full(error):
        return DISK_FULL
    if isinstance(error, InputError | OSError):
        return as_unicode(describe(error))
    if isinstance(error, sqlite3.OperationalError):
        return f"The study's database cannot be used just now: {error}. Is its drive connected, and has it room?"
    log.error("unexpected error", exc_info=error)
    return as_unicode(f"Something went wrong that should not have: {first_line(error)}")


@dataclass
class Task:
    kind: str
    id: int = field(default_factory=count(1).__next__)
    text: str = "Starting"
    share: float = 0.0
    is_running: bool = True
    result: Any = None
    problem: str = ""


class Tasks(dict[int, Task]):
    def start(self, kind: str, work: Callable[[Report], Any]) -> Task:
        task = Task(kind)

        def report(text: str, share: float) -> None:
            task.text, task.share = text, share

        def run() -> None:
            try:
                task.result = work(report)
            except Exception as error:
                task.problem = in_plain_words(error)
            task.is_running = False

        self[task.id] = task
        Thread(target=run, daemon=True).start()
        return task

    def latest(self) -> list[Task]:
        """List those that run, and the last of each kind."""
        tasks = list(self.values())
        last = {task.kind: task for task in tasks}
        return [task for task in tasks if task.is_running or last[task.kind] is task]
