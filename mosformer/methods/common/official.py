"""A rival's official weights, which are one file or one for each stage, and the sizes that can be told from them."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from mosformer.errors import InputError, list_some
from mosformer.formats.model_file import is_safetensors, read_metadata
from mosformer.formats.tensors import Weights
from mosformer.layers.checkpoints import read_checkpoint

log = logging.getLogger(__name__)

_OF_LOSSES = re.compile(r"b?ce_loss\.|log_vars")  # what a training script keeps beside its network

Imported = tuple[dict[str, Any], Weights]  # a model's description, and its weights under our names


class OfficialFiles:
    """`rename` is for a method whose stages use the same names: it is given each file's tensors by themselves."""

    def __init__(self, files: Sequence[Path], rename: Callable[[Weights], Weights] = dict) -> None:
        self.origin = list_some(files)
        self.tensors: Weights = {}
        self._metadata: dict[str, str] = {}
        for file in files:
            tensors = rename({name: each for name, each in read_checkpoint(file).items() if not _OF_LOSSES.match(name)})
            if repeated := sorted(tensors.keys() & self.tensors.keys()):
                raise InputError(
                    f"{file}: another of the files has {list_some(repeated, most=3)} too; give each stage once"
                )
            self.tensors |= tensors
            self._metadata |= read_metadata(file) if is_safetensors(file) else {}

    def require(self, name: str, part: str) -> Tensor:
        if name not in self.tensors:
            raise InputError(f"{self.origin}: has no {part}: it lacks {name!r}")
        return self.tensors[name]

    def count(self, prefix: str) -> int:
        """Count the numbered layers under a name."""
        return len({name.removeprefix(prefix).split(".")[0] for name in self.tensors if name.startswith(prefix)})

    def has(self, pattern: str) -> bool:
        return any(re.match(pattern, name) for name in self.tensors)

    def settings(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings that no tensor tells, from the files' metadata or else as they were given."""
        given = {name: value for name, value in options.items() if value is not None}
        stated = {name: self._metadata[name] for name in options if name in self._metadata}
        for name, value in stated.items():
            if str(given.get(name, value)) != value:
                log.warning("%s: says that its %s is %s, so %s is not used", self.origin, name, value, given[name])
        return given | stated

    def renamed(self, renames: Mapping[str, str | None]) -> Weights:
        """Rename each tensor by the first pattern that matches the start of its name. None leaves it out."""
        weights = {}
        for name, tensor in self.tensors.items():
            pattern = next((pattern for pattern in renames if re.match(pattern, name)), "")
            if (replacement := renames.get(pattern, "")) is not None:
                weights[re.sub(pattern, replacement, name, count=1)] = tensor
        return weights


def without_trunk(channels: int) -> dict[str, Any]:
    """Return the entries of a stage's description which say that it takes a dataset's features."""
    return {"features": {}, "channels": channels}
