"""A job's log, which the job writes and the quiet run reads, and the heartbeat beside it."""

import re
from pathlib import Path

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


def read_log(path: Path) -> str:
    """Its whole lines. It is empty until the job has started."""
    try:
        text = path.read_text("utf-8", errors="replace")
    except OSError:
        return ""
    return text[: text.rfind("\n") + 1]


def messages(log: str, level: str) -> list[str]:
    """Those of one level, without their tracebacks."""
    _, *parts = _ENTRY_START.split(log)
    entries = zip(parts[::2], parts[1::2], strict=True)
    return [
        re.split(r"\n[ +]*(?:Exception Group )?Traceback \(", text)[0].strip() for own, text in entries if own == level
    ]


def failure_to_start(printed: str) -> str | None:
    """The last error among a job's imports. The job has no log by then, so only what it printed has the traceback."""
    return next(reversed(_FAILED_IMPORT.findall(printed)), None)


def cluster_fault(printed: str) -> str | None:
    """Return the line of a cluster's log that best explains why its job failed."""
    lines = (line for pattern in _CLUSTER_FAULTS for line in re.findall(pattern, printed, re.MULTILINE))
    return next((line.strip("* ") for line in lines), None)
