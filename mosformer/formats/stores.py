"""Stores: one video's frames, or its features, in one lossless, memory-mapped file.

A store is a safetensors file with the one tensor `frames`. Its header has a fixed length, so that frames can
be written as they come and counted afterwards.
"""

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mosformer.config.dataset import FrameSettings
from mosformer.config.section import Section
from mosformer.errors import InputError
from mosformer.formats.files import METADATA_KEY, Format, atomic, require_file

Pixels = NDArray[np.uint8]  # ... × H × W × 3, RGB
Features = NDArray[np.float32]  # ... × channels

FRAME_STORE = Format("frame store", 1)
_HEADER_BYTES = 4096
_LENGTH_BYTES = 8
_DTYPES = {"U8": "uint8", "F16": "float16", "F32": "float32"}


class _Header(NamedTuple):
    stamp: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def _read_header(path: Path) -> _Header:
    require_file(path)
    with path.open("rb") as stream:
        header_bytes = stream.read(_HEADER_BYTES)
    try:
        header = json.loads(header_bytes[_LENGTH_BYTES:])
        stamp, tensor = header["__metadata__"][METADATA_KEY], header["frames"]
        return _Header(stamp, tuple(map(int, tensor["shape"])), np.dtype(_DTYPES[tensor["dtype"]]))
    except (ValueError, TypeError, LookupError):
        raise InputError(f"{path}: is not a frame store, or its header is damaged") from None


class Store:
    """A store is a read-only sequence, in which `store[s]` is second s."""

    def __init__(self, path: Path, header: _Header) -> None:
        self.path, self.shape, self.dtype = path, header.shape, header.dtype
        self.details = FRAME_STORE.check(header.stamp, path)
        self.settings = FrameSettings.parse(self.details.get("settings"), path)
        expected, found = _HEADER_BYTES + self.dtype.itemsize * math.prod(self.shape), path.stat().st_size
        if found != expected:
            raise InputError(f"{path}: is truncated or damaged: it has {found} bytes, not {expected}")
        self._frames = self._map()

    def _map(self) -> NDArray[Any]:
        return np.asarray(np.memmap(self.path, self.dtype, "r", _HEADER_BYTES, self.shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, seconds: Any) -> NDArray[Any]:
        return self._frames[seconds]

    def __reduce__(self) -> tuple[Callable[[Path], "Store"], tuple[Path]]:
        # Another process maps the file again, instead of being sent a copy of every frame.
        return open_frames, (self.path,)

    def copies(self) -> "list[Store | NDArray[Any]]":
        """Return all its seconds, and then those of each augmented copy that was stored with them."""
        has_copies = self._frames.ndim == 3  # seconds × copies × channels
        return list(self._frames.swapaxes(0, 1)) if has_copies else [self]

    @property
    def sha256(self) -> str:
        return self.details["sha256"]


class FrameStore(Store):
    """Each second is uint8 H×W×3, in RGB."""


class FeatureStore(Store):
    """Each second is a float32 vector."""


class TokenStore(Store):
    """Each second is a float16 vector: the tokens below an encoder's tuned blocks."""

    def __getitem__(self, seconds: Any) -> NDArray[Any]:
        # Pages that were read count as the process's memory until their map is closed, and tokens are large.
        return self._map()[seconds]


class Stores(Section):
    """This names a folder with a store for each video."""

    folder: Path
    are_encoded: bool = False  # whether they hold an encoder's features, and not the dataset's own input


def store_path(folder: Path, video: str) -> Path:
    return folder / f"{video}.frames"


def open_frames(store: str | os.PathLike[str]) -> Store:
    """Open a frame store. `open_frames(store)[s]` is second s, as uint8 H×W×3 in RGB, or as its features."""
    header = _read_header(path := Path(store))
    return {"uint8": FrameStore, "float16": TokenStore, "float32": FeatureStore}[header.dtype.name](path, header)


def write_store(path: Path, frames: Iterable[NDArray[Any]], settings: FrameSettings, **details: Any) -> int:
    """Write a store, and return the number of its seconds."""
    with atomic(path) as partial, partial.open("wb") as stream:
        stream.seek(_HEADER_BYTES)
        seconds, digest = 0, hashlib.sha256()
        for frame in frames:
            stream.write(pixels := frame.tobytes())
            digest.update(pixels)
            seconds += 1
        header = {
            "__metadata__": FRAME_STORE.stamp(settings=settings.model_dump(), sha256=digest.hexdigest(), **details),
            "frames": {
                "dtype": next(code for code, dtype in _DTYPES.items() if frame.dtype == dtype),
                "shape": [seconds, *frame.shape],
                "data_offsets": [0, stream.tell() - _HEADER_BYTES],
            },
        }
        json_bytes = _HEADER_BYTES - _LENGTH_BYTES
        stream.seek(0)
        stream.write(json_bytes.to_bytes(_LENGTH_BYTES, "little"))
        stream.write(json.dumps(header).encode().ljust(json_bytes))
    return seconds
