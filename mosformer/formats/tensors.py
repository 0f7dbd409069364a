"""Files of tensors: ours, with a checksum, and other people's, without running any code in them."""

import argparse
import json
import pickle
import re
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from mosformer.errors import InputError
from mosformer.formats.files import METADATA_KEY, Format, atomic
from mosformer.formats.model_file import MODEL_FILE, open_safetensors

_make_numpy_scalar = np.float64().__reduce__()[0]
_make_numpy_array = np.empty(0).__reduce__()[0]
# Training scripts save their arguments, paths, learning rates and meters beside the weights. These only hold data.
_PLAIN_DATA: list[Any] = [
    argparse.Namespace,
    np.dtype,
    *(
        type(np.dtype(kind))
        for kind in (bool, np.uint8, np.uint32, np.int32, np.int64, np.float16, np.float32, np.float64)
    ),
    _make_numpy_scalar,
    (_make_numpy_scalar, "numpy.core.multiarray.scalar"),  # its name before NumPy 2
    np.ndarray,
    _make_numpy_array,
    (_make_numpy_array, "numpy.core.multiarray._reconstruct"),
    (PurePosixPath, "pathlib.PosixPath"),
    (PurePosixPath, "pathlib._local.PosixPath"),  # its name in Python 3.13
    (PureWindowsPath, "pathlib.WindowsPath"),
    (PureWindowsPath, "pathlib._local.WindowsPath"),
]

Weights = dict[str, Tensor]
OFFLINE = "offline/"  # before the names of the tensors that only a final model's offline form has


def for_saving(tensors: Mapping[str, Tensor]) -> Weights:
    """Copy tensors to the CPU, each into its own memory, since safetensors refuses tied weights and views."""
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }


def write_safetensors(path: Path, tensors: Weights, metadata: dict[str, str]) -> None:
    with atomic(path) as partial:
        try:
            save_file(tensors, partial, metadata)
        except SafetensorError as error:  # such as a full disk
            raise InputError(f"{path}: cannot be written ({error})") from None


def checksum(tensors: Mapping[str, Tensor], details: object = None) -> int:
    """Return a checksum, which safetensors lacks: it would open a file with damaged numbers."""
    total = zlib.crc32(json.dumps([sorted(tensors), details]).encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].detach().cpu().reshape(-1).view(torch.uint8).numpy().data, total)
    return total


def read_checked(path: Path, kind: Format, covered: str = "") -> tuple[Weights, dict[str, Any]]:
    """Read the tensors and details of one of our files. Its checksum covers the tensors and the detail `covered`."""
    tensors, metadata = read_safetensors(path)
    details = kind.check(metadata.get(METADATA_KEY), path)
    if details.get("checksum") != checksum(tensors, details.get(covered)):
        raise InputError(f"{path}: is damaged: its checksum is wrong")
    return tensors, details


def read_safetensors(path: Path) -> tuple[Weights, dict[str, str]]:
    with open_safetensors(path, "pt") as file:
        return {name: file.get_tensor(name) for name in list(file.keys())}, file.metadata() or {}


def read_pytorch_file(file: Path | IO[bytes], origin: object) -> Any:
    try:
        with torch.serialization.safe_globals(_PLAIN_DATA):
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        wanted = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"loading it would run {wanted[1]}" if wanted else "it is damaged, or holds more than plain data"
        raise InputError(f"{origin}: refused, because {cause}") from None
    except Exception:  # a damaged pickle can raise almost anything
        raise InputError(f"{origin}: is damaged or not a PyTorch file") from None


def read_model_file(path: Path, offline: bool = False) -> tuple[Weights, Any]:
    """Read a model's weights and description. With `offline`, read those of that form if the file holds one."""
    stored, details = read_checked(path, MODEL_FILE, covered="model")
    if not offline or "offline" not in details:
        return {name: tensor for name, tensor in stored.items() if not name.startswith(OFFLINE)}, details.get("model")
    own = {name.removeprefix(OFFLINE): tensor for name, tensor in stored.items() if name.startswith(OFFLINE)}
    return own | {name: stored[name] for name in details["offline"]["shared"]}, details["offline"]["model"]
