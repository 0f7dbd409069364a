"""Features in NumPy, PyTorch and safetensors files. No code in a file is run."""

import io
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from mosformer.config.dataset import FeatureFormat
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some, suggest

_USUAL_KEYS = ("features", "feature", "feats")


def read_array(file: SourceFile, layout: FeatureFormat) -> NDArray[Any]:
    """Read a file's array as rows × channels."""
    with file.open() as stream:
        content = io.BytesIO(stream.read())
    is_numpy = file.name.lower().endswith((".npy", ".npz"))
    array = _choose(_read_numpy(content, file) if is_numpy else _read_tensors(content, file), file, layout.key)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{file}: holds {array.dtype.name} values, not real numbers")
    shape = array.shape
    if array.ndim > 2:
        array = array.squeeze()  # a batch of one, or a pooled map of 1×1
    if array.ndim != 2 or not array.size:
        raise InputError(f"{file}: should be seconds × channels, but has the shape {shape}")
    return array.T if layout.channels_first else array


def _read_numpy(content: IO[bytes], file: SourceFile) -> dict[str, NDArray[Any]]:
    try:
        loaded = np.load(content, allow_pickle=False)
        return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except Exception as error:  # a damaged file can raise almost anything
        if "pickle" in str(error):
            raise InputError(f"{file}: refused, as it is no plain array, and unpickling it could run code") from None
        raise InputError(f"{file}: is damaged or not a NumPy file ({error})") from None


def _read_tensors(content: io.BytesIO, file: SourceFile) -> dict[str, NDArray[Any]]:
    # Here, since torch takes seconds and the other kinds do without it.
    import safetensors.torch
    import torch

    from mosformer.formats.tensors import read_pytorch_file

    if file.name.lower().endswith(".safetensors"):
        try:
            loaded: Any = safetensors.torch.load(content.getvalue())
        except safetensors.SafetensorError as error:
            raise InputError(f"{file}: is damaged or not a safetensors file ({error})") from None
    else:
        loaded = read_pytorch_file(content, file)
    named = loaded if isinstance(loaded, Mapping) else {"": loaded}
    tensors = {str(name): value.detach().to_dense() for name, value in named.items() if torch.is_tensor(value)}
    arrays = {str(name): value for name, value in named.items() if isinstance(value, np.ndarray)}
    return arrays | {
        name: (each.float() if each.is_floating_point() else each).numpy() for name, each in tensors.items()
    }


def _choose(arrays: Mapping[str, NDArray[Any]], file: SourceFile, key: str | None) -> NDArray[Any]:
    if not arrays:
        raise InputError(f"{file}: holds no array, neither at the top nor under a name")
    if key is not None and "" not in arrays:
        if key not in arrays:
            raise InputError(f"{file}: has no array {key!r} (`features.key`); {suggest(key, arrays)}")
        return arrays[key]
    likely = [name for name in arrays if name.lower() in _USUAL_KEYS] or [
        name for name, array in arrays.items() if array.ndim > 1
    ]
    if len(arrays) > 1 and len(likely) != 1:
        raise InputError(f"{file}: holds the arrays {list_some(list(arrays))}; choose one in `features.key`")
    return arrays[(likely or list(arrays))[0]]
