"""Online surgical phase recognition with a memory of the surgery so far."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mosformer.errors import InputError

if TYPE_CHECKING:
    from mosformer.config.method import NetworkSettings, StageSettings
    from mosformer.formats.stores import open_frames
    from mosformer.inference.model import Model
    from mosformer.inference.stream import Stream
    from mosformer.live import Recognizer
    from mosformer.methods.models import import_checkpoint, import_surgformer, load
    from mosformer.methods.protocol import Method, Stage
    from mosformer.training.augmentation import ClipJitter
    from mosformer.training.sampling import VideoTask, WindowTask

__all__ = [
    "ClipJitter",
    "InputError",
    "Method",
    "Model",
    "NetworkSettings",
    "Recognizer",
    "Stage",
    "StageSettings",
    "Stream",
    "VideoTask",
    "WindowTask",
    "import_checkpoint",
    "import_surgformer",
    "load",
    "open_frames",
]

# Imported on first use, because torch takes seconds and most commands do not need it.
_MODULES = {
    "ClipJitter": "training.augmentation",
    "Method": "methods.protocol",
    "Model": "inference.model",
    "NetworkSettings": "config.method",
    "Recognizer": "live",
    "Stage": "methods.protocol",
    "StageSettings": "config.method",
    "Stream": "inference.stream",
    "VideoTask": "training.sampling",
    "WindowTask": "training.sampling",
    "import_checkpoint": "methods.models",
    "import_surgformer": "methods.models",
    "load": "methods.models",
    "open_frames": "formats.stores",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'mosformer' has no attribute {name!r}")
    return getattr(import_module(f"mosformer.{_MODULES[name]}"), name)
