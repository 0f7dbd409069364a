"""What a job notes in its run's record, and does to its folder, before and after the work itself."""

import os
import platform
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from mosformer.config.section import Section
from mosformer.formats.files import atomic, exclusively
from mosformer.formats.origins import origin_path
from mosformer.runs.folder import RUN_RECORD, Basis, RunFolder, stale_error

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("mosformer", "torch", "torchvision", "timm", "numpy")


def locked(run: RunFolder) -> AbstractContextManager[None]:
    return exclusively(run.path / "lock", "working on this run")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def open_record(
    run: RunFolder, training: Section | None, basis: Basis, accept_stale: bool, device: str, ranks: int = 1
) -> dict[str, Any]:
    """Note this job in the run's record, which goes on naming the code and data that the run began with."""
    for leftover in run.path.glob("resume/.*"):  # of a job that was killed while writing
        leftover.unlink()
    if not run.holds_work():
        origin_path(run.record).unlink(missing_ok=True)
        settings = training and training.model_dump(mode="json")
        record: dict[str, Any] = {"training": settings, **basis._asdict(), "went_on_despite": [], "jobs": []}
    elif (changes := run.changes(basis)) and not accept_stale:
        raise stale_error({run: changes})
    else:
        record = {**run.read_record(), "went_on_despite": changes}
    record["jobs"].append({"started": _now(), "device": device, "ranks": ranks, **environment()})
    RUN_RECORD.write_json(run.record, **record)
    return record


def close_record(run: RunFolder, record: Mapping[str, Any]) -> dict[str, Any]:
    closed = {**record, "finished": _now()}
    RUN_RECORD.write_json(run.record, **closed)
    return closed


def take_over_same_training(run: RunFolder, basis: Basis, twin: Path | None = None) -> None:
    """Take the model of a run with the same settings, if its data and code turn out to be the same too.

    That is an earlier edition, when a replaced video gives the same frames, or the `twin` that tried a grid's point.
    """
    if run.holds_work():
        return
    for other in map(RunFolder, [*sorted(run.path.parent.glob("[0-9]*")), *([twin] if twin else [])]):
        if other.model.exists() and not other.changes(basis):
            RUN_RECORD.write_json(run.record, **other.read_record())
            _link(other.model, run.kept_model)
            return


def hand_over(run: RunFolder) -> None:
    _link(run.kept_model, run.model)
    for state in run.resume_states():
        state.unlink()


def _link(original: Path, copy: Path) -> None:
    with atomic(copy) as partial:
        try:
            os.link(original, partial)
        except OSError:  # a file system without hard links
            shutil.copyfile(original, partial)


def environment() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        try:
            versions[library] = metadata.version(library)
        except metadata.PackageNotFoundError:  # run from a checkout that was never installed
            continue
    commit = _commit()
    return {
        "commit": commit,
        "edited": commit and commit.endswith("-dirty"),
        "versions": versions,
        "host": platform.node(),
    }


def _commit() -> str | None:
    if not (_PACKAGE.parent / ".git").exists():
        return None
    try:
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
        return subprocess.run(command, cwd=_PACKAGE, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
