"""What all readers and writers of files share: atomic writes, locks, text decoding and format versions."""

import hashlib
import json
import logging
import math
import os
import shutil
import socket
import stat
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import charset_normalizer
from filelock import FileLock, Timeout

from mosformer.errors import InputError, NewerFormatError

log = logging.getLogger(__name__)

METADATA_KEY = "mosformer"
FIGURE_SUFFIXES = (".pdf", ".png", ".svg")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, which becomes `target` if the block succeeds.

    A file gets the permissions of any new file in that folder, whatever its writer gave it.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{os.getpid()}-{target.name}")
    try:
        yield partial
        if partial.is_file():
            with partial.open("rb") as written:
                os.fsync(written.fileno())  # or a power cut could leave the new name with no content
            _give_usual_permissions(partial)
        partial.replace(target)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def _give_usual_permissions(file: Path) -> None:
    """Give a file the permissions of any new one. safetensors, for one, lets only the owner read what it writes."""
    # Asking for the umask means changing it, under all threads. A new file shows it, and a folder's default ACL too.
    probe = file.with_name(file.name.replace(".partial-", ".probe-", 1))
    probe.touch()
    usual = stat.S_IMODE(probe.stat().st_mode)
    probe.unlink()
    if stat.S_IMODE(file.stat().st_mode) != usual:
        with suppress(PermissionError):  # a hard link to a colleague's file, or a file system without permissions
            file.chmod(usual)


@contextmanager
def exclusively(lock: Path, work: str) -> Iterator[None]:
    """Keep a second process from `work`. The system frees the lock when its holder ends, however it ends."""
    holder = lock.with_name(f"{lock.name}.holder")
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(lock, blocking=False, fallback_to_soft=False))
        except Timeout:
            who = holder.read_text() if holder.exists() else "another process"
            raise InputError(f"{lock.parent}: {who} is already {work}; wait for it, or end it") from None
        except (OSError, NotImplementedError) as error:
            log.warning("%s: cannot be locked (%s), so a second job would go unnoticed", lock, error)
        write_text(holder, f"process {os.getpid()} on {socket.gethostname()}")
        held.callback(holder.unlink, missing_ok=True)
        yield


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, "utf-8")


def require_file(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path}: is a link to {path.readlink()}, which does not exist")
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}")


def require_suffix(path: Path, known: Collection[str]) -> None:
    if path.suffix.lower() not in known:
        raise InputError(f"{path}: its extension chooses the format, and should be one of {', '.join(known)}")


def require_writable(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'cannot be written'}")


def decode_text(content: bytes, origin: object) -> str:
    """Read Unicode, or the Western encoding in which Excel saves a CSV file."""
    # With next to no sample to judge the language by, the first encoding that fits is taken, and nothing is guessed.
    text = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if text is None:
        raise InputError(f"{origin}: is not text in a known encoding; save it as UTF-8")
    return str(text)


@dataclass(frozen=True)
class Format:
    """A format is a kind of file that we write. Its name and version are stored in the file's metadata."""

    name: str
    version: int

    def stamp(self, **details: Any) -> dict[str, str]:
        return {METADATA_KEY: json.dumps({"format": self.name, "version": self.version, **details})}

    def write_json(self, path: Path, **details: Any) -> None:
        write_text(path, json.dumps({"format": self.name, "version": self.version, **details}, indent=2) + "\n")

    def read_json(self, path: Path) -> dict[str, Any]:
        require_file(path)
        return self.check(path.read_bytes(), path)

    def check(self, stamp: str | bytes | None, path: Path) -> dict[str, Any]:
        """Return the details in a file's stamp, or refuse a format that this release cannot read."""
        try:
            details = dict(json.loads(stamp or ""))
            name, version = details.pop("format"), int(details.pop("version"))
        except (ValueError, TypeError, KeyError):
            raise InputError(f"{path}: is not a mosformer {self.name}") from None
        if name != self.name:
            raise InputError(f"{path}: is a {name}, not a {self.name}")
        if version > self.version:
            raise NewerFormatError(
                f"{path}: has {name} format {version}, but this release reads up to {self.version}; upgrade mosformer"
            )
        return details


def hash_once(path: Path) -> str:
    """Hash a file only once while it is unchanged, since many runs start from the same large one."""
    return _hash(path.resolve(), path.stat().st_ctime_ns)


@cache
def _hash(path: Path, _unchanged_while: int) -> str:
    return sha256_of(path)
