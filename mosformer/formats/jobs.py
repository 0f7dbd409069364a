"""What a running job leaves for those who watch it: its log, and a heartbeat.

A heartbeat is a file that a process keeps fresh, so that others see from any host that it is alive. A lock would not
do: to test it is to take it, and a job that started at that moment would be refused.
"""

import os
import re
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

from mosformer.errors import InputError
from mosformer.formats.files import Format

ENTRY_FORMAT = "%(asctime)s %(levelname)s %(message)s"
HEARTBEAT_SUFFIX = ".running"
STOPPED = "stopped at step"  # how the warning of a training that has saved its work begins
_ENTRY_START = re.compile(r"^\d{4}-\d\d-\d\d [\d:,]+ ([A-Z]+) ", re.MULTILINE)
_FAILED_IMPORT = re.compile(r'workflow_scripts/\w+\.py", line \d+, in <module>\n(?: .*\n)+(\S.*)')
# The lines of a cluster's log that can explain a failure, the most telling first. Every failure has an exit code.
_CLUSTER_FAULTS = (
    r"(?:slurmstepd\S*|^\[[-\d:.T]+\] )(?:: )?error: (.*(?:DUE TO|oom.kill).*)",
    r"^((?:srun|slurmstepd\S*): (?:error|fatal): (?!.*Exited with exit code).*)",
    r"^(mosformer: error: .*)",
    r"^(/\S+: .*(?:not found|No such file|Permission denied|Killed|Segmentation fault|Illegal instruction).*)",
    r"^([\w.]+(?:Error|Exception): .+)",
)

HEARTBEAT = Format("heartbeat", 1)
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 30
_DEAD_AFTER_SECONDS = 180  # NFS may show a file as it was a minute ago


def read_log(path: Path) -> str:
    """Return a log's whole lines. There are none until the job has started."""
    try:
        text = path.read_text("utf-8", errors="replace")
    except OSError:
        return ""
    return text[: text.rfind("\n") + 1]


def messages(log: str, level: str) -> list[str]:
    """List a log's messages of one level, without their tracebacks."""
    _, *parts = _ENTRY_START.split(log)
    entries = zip(parts[::2], parts[1::2], strict=True)
    return [
        re.split(r"\n[ +]*(?:Exception Group )?Traceback \(", text)[0].strip() for own, text in entries if own == level
    ]


def failure_to_start(printed: str) -> str | None:
    """Find the last error among a job's imports. The job has no log by then, so only its output can tell."""
    return next(reversed(_FAILED_IMPORT.findall(printed)), None)


def cluster_fault(printed: str) -> str | None:
    """Return the line of a cluster's log that best explains why its job failed."""
    lines = (line for pattern in _CLUSTER_FAULTS for line in re.findall(pattern, printed, re.MULTILINE))
    return next((line.strip("* ") for line in lines), None)


@contextmanager
def beating(path: Path, details: Callable[[], Mapping[str, Any]] = dict) -> Iterator[None]:
    """Keep `path` fresh while the block runs, with the `details` of that moment and the `seconds` since it began."""
    start, ended = time.monotonic(), Event()

    def beat() -> None:
        with suppress(OSError):  # a full disk is for the work itself to report
            seconds = time.monotonic() - start
            HEARTBEAT.write_json(path, host=socket.gethostname(), pid=os.getpid(), seconds=seconds, **details())

    def keep_beating() -> None:
        pause: float = _SHORTEST_PAUSE_SECONDS
        while not ended.wait(pause):
            beat()
            pause = min(1.02 * pause, _LONGEST_PAUSE_SECONDS)  # a job of days should not keep a shared disk busy

    beat()
    thread = Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        with suppress(OSError):
            path.unlink()


def read_heartbeat(path: Path) -> dict[str, Any] | None:
    """Return a heartbeat's details, or None if no process keeps it fresh. A killed one leaves its file behind."""
    try:
        age, beat = time.time() - path.stat().st_mtime, HEARTBEAT.read_json(path)
    except (InputError, OSError):
        return None
    has_ended = beat["host"] == socket.gethostname() and not _exists(beat["pid"])
    return None if has_ended or age > _DEAD_AFTER_SECONDS else beat


def _exists(pid: int) -> bool:
    try:
        with suppress(PermissionError):  # a colleague's
            os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
