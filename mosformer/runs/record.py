"""What a job notes in its run's record, and does to its folder, before and after the work itself."""

import os
import platform
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from mosformer.config.section import Section
from mosformer.formats.files import atomic, exclusively
from mosformer.formats.origins import origin_path
from mosformer.own_code import source_files
from mosformer.runs.folder import RUN_RECORD, Basis, RunFolder, stale_error

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("mosformer", "torch", "torchvision", "timm", "numpy")
_CODE = "code"  # the folder with a copy of the user's source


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
    job = {"started": _now(), "device": device, "ranks": ranks, **_environment()}
    if basis.code:
        job["own_code"] = _keep_own_code(run, basis.code, record["jobs"])
    record["jobs"].append(job)
    RUN_RECORD.write_json(run.record, **record)
    return record


def _keep_own_code(run: RunFolder, modules: Iterable[str], jobs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Copy the user's source into the run, laid out so that it can be imported, and return what to record of it.

    The first job's copy is `code`. A later job that finds other source gets `code-2`, and so on.
    """
    files = source_files(modules)
    copy = {_place_of(module, file): file.read_bytes() for module, file in files.items()}
    folders = list(dict.fromkeys(job["own_code"]["folder"] for job in jobs if "own_code" in job))
    same = [name for name in folders if all(_holds(run.path / name / place, text) for place, text in copy.items())]
    folder = same[0] if same else f"{_CODE}-{len(folders) + 1}" if folders else _CODE
    if not same:
        shutil.rmtree(run.path / folder, ignore_errors=True)  # left by an attempt that saved nothing
        with atomic(run.path / folder) as partial:
            for place, text in copy.items():
                (partial / place).parent.mkdir(parents=True, exist_ok=True)
                (partial / place).write_bytes(text)
    by_package: dict[str, list[Path]] = defaultdict(list)
    for module, file in files.items():
        by_package[module.partition(".")[0]].append(file.resolve())
    return {"folder": folder, "packages": {package: _commit_of(own) for package, own in by_package.items()}}


def _place_of(module: str, file: Path) -> Path:
    parts = module.split(".")
    return Path(*parts, file.name) if file.stem == "__init__" else Path(*parts[:-1], file.name)


def _holds(file: Path, content: bytes) -> bool:
    return file.is_file() and file.read_bytes() == content


def _commit_of(files: Sequence[Path]) -> dict[str, Any]:
    """Return the commit of the files' repository, if they are in one, and whether any is not as it was committed."""
    folder = files[0].parent
    commit = _git(folder, "rev-parse", "HEAD")
    edits = _git(folder, "status", "--porcelain", "--untracked-files", "--ignored", "--", *map(str, files))
    return {"commit": commit, "edited": commit and edits != ""}


def close_record(run: RunFolder, record: Mapping[str, Any]) -> dict[str, Any]:
    closed = {**record, "finished": _now()}
    RUN_RECORD.write_json(run.record, **closed)
    return closed


def take_over_same_training(run: RunFolder, basis: Basis, twin: Path | None) -> None:
    """Take the model of a run with the same settings, if its data and code turn out to be the same too.

    That is an earlier edition, when a replaced video gives the same frames, or the `twin` that tried a grid's point.
    """
    if run.holds_work():
        return
    for other in map(RunFolder, [*sorted(run.path.parent.glob("[0-9]*")), *([twin] if twin else [])]):
        if other.model.exists() and not other.changes(basis):
            RUN_RECORD.write_json(run.record, **other.read_record())
            for code in other.path.glob(f"{_CODE}*"):
                shutil.copytree(code, run.path / code.name, dirs_exist_ok=True)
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


def _environment() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # run from a checkout that was never installed
            versions[library] = metadata.version(library)
    is_checkout = (_PACKAGE.parent / ".git").exists()
    commit = _git(_PACKAGE, "describe", "--always", "--dirty", "--abbrev=12") if is_checkout else None
    return {
        "commit": commit,
        "edited": commit and commit.endswith("-dirty"),
        "versions": versions,
        "host": platform.node(),
    }


def _git(folder: Path, *arguments: str) -> str | None:
    """Return what git prints, or None without git, a repository or a commit."""
    command = ["git", "--no-optional-locks", *arguments]  # Jobs run side by side, and beside the user's own git.
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
