"""Whether an output is current: by its origin, which is the digests of what it was made from.

Stores, labels, features, runs, predictions and reports are all judged by `differences` between the origin that was
recorded and the one that they would have now. A run's is in its record. The others stand in small files beside the
outputs, and not within, so that one from an earlier release can be given a record untouched.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mosformer.formats.files import Format

ORIGIN_RECORD = Format("origin record", 1)
# In place of the digest of an input that is about to be made anew. It equals no recorded one.
REPLACED = "replaced"

Origin = dict[str, Any]


def origin_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.origin.json")


def read_origin(output: Path) -> Origin | None:
    path = origin_path(output)
    return ORIGIN_RECORD.read_json(path)["origin"] if path.exists() else None


def write_origin(output: Path, origin: Mapping[str, Any]) -> None:
    ORIGIN_RECORD.write_json(origin_path(output), origin=origin)


def differences(recorded: Mapping[str, Any], expected: Mapping[str, Any]) -> list[str]:
    """List the inputs that have changed. One that is not at hand, or was not recorded, counts as unchanged."""
    return [name for name, digest in recorded.items() if expected.get(name, digest) != digest]


def contents(origin: Mapping[str, Any]) -> list[object]:
    """Return the marks of a video's content. Two videos that have one in common are copies of each other."""
    of_file = [(name, origin[name], origin.get("extent")) for name in ("sample", "crc32") if name in origin]
    return [*of_file, origin["store"]] if "store" in origin else [*of_file]


def source_record(store: Path) -> Path:
    """Return the path that stands for a dataset's store here, since its record must outlive the store's folder."""
    return store.parents[2] / "sources" / store.parent.name / store.stem


class Ledger:
    """This holds the origin records during planning. It keeps new ones back, since planning writes nothing."""

    def __init__(self) -> None:
        self._unwritten: dict[Path, Origin] = {}

    def recorded(self, output: Path, presume: Callable[[], Origin] | None = None) -> Origin:
        """Return what `output` was made from. If an earlier release made it without a record, `presume` says so."""
        origin = self._unwritten.get(output) or read_origin(output)
        if origin is None and presume:
            origin = {name: digest for name, digest in presume().items() if digest != REPLACED}
            self.note(output, origin)
        return origin or {}

    def is_current(self, output: Path, expected: Origin, presume: Callable[[], Origin] | None = None) -> bool:
        """Tell whether `output` is there, and is known to be made from all that is `expected`."""
        if not output.exists():
            return False
        recorded = self.recorded(output, presume)
        return expected.keys() <= recorded.keys() and not differences(recorded, expected)

    def note(self, output: Path, origin: Origin) -> None:
        self._unwritten[output] = origin

    def write(self) -> None:
        """Write the new records before any job starts, so that later changes are noticed against them."""
        for output, origin in self._unwritten.items():
            write_origin(output, origin)
