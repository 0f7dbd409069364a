"""Recognising an operation as it happens."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from mosformer.config.dataset import FrameSettings
from mosformer.config.description import ModelDescription
from mosformer.datasets.video.frames import prepare_frame
from mosformer.errors import InputError
from mosformer.formats.files import Format
from mosformer.formats.stores import Features, Pixels
from mosformer.formats.tensors import checksum, for_saving, read_checked, write_safetensors
from mosformer.inference.model import Model
from mosformer.layers.device import named_device, upload
from mosformer.methods.models import Modules, load
from mosformer.methods.stages import is_offline

LIVE_STATE = Format("recogniser state", 1)


@dataclass(frozen=True)
class Recognition:
    second: int
    phase: int
    phase_name: str
    confidence: float
    probabilities: NDArray[np.float32]  # one a phase


class Recognizer:
    """A recognizer follows one operation, and is given one frame a second.

    Without a `device`, a model stays where it is, and a model file goes to a GPU if there is one.
    On a GPU the model is compiled first, unless `compile` is false. `trust` and `accept_stale` are as for `load`.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str],
        *,
        device: str | torch.device | None = None,
        compile: bool = True,
        trust: Modules = (),
        accept_stale: bool = False,
    ) -> None:
        self._model = model if isinstance(model, Model) else load(model, trust=trust, accept_stale=accept_stale)
        if device is not None or not isinstance(model, Model):
            self._model.to(named_device(device))
        if is_offline(self._model.description):
            origin = model.description.method if isinstance(model, Model) else model
            raise InputError(f"{origin}: this model is offline: it needs the whole video, so it cannot be used live")
        if compile and self._model.device.type == "cuda":
            self._model.compile_for_inference(batch_size=1)
        self.reset()

    def step(self, frame: ArrayLike) -> Recognition:
        """Recognise the next second from its frame: uint8 H×W×3 in RGB, of any size, as the camera gives it.

        A frame of the very size that the model's frame stores have is taken to come from one, and is not cut again.
        A model of features takes the second's vector instead.
        """
        first = self._model.description.first_stage
        prepared = _prepare_features(frame, first) if first.features else _prepare_frame(frame, first.frames)
        observed = self._network.observe(upload(np.array([prepared]), self._model.device))
        with self._stream.inferring():
            probabilities = self._stream.step(observed[0]).float().cpu().numpy()
        second, phase = int(self._spent.sum()), int(probabilities.argmax())
        self._spent[phase] += 1
        return Recognition(second, phase, self._model.phases[phase], float(probabilities[phase]), probabilities)

    @property
    def description(self) -> ModelDescription:
        return self._model.description

    @property
    def history(self) -> dict[str, int]:
        """Return the seconds that each phase has been given so far."""
        return {
            name: seconds for name, seconds in zip(self._model.phases, self._spent.tolist(), strict=True) if seconds
        }

    def reset(self) -> None:
        """Begin another operation."""
        self._network = self._model.inference_copy()
        self._stream = self._network.stream()
        self._spent = torch.zeros(len(self._model.phases), dtype=torch.long)

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write the state of the operation so far. It may hold the last minute's frames."""
        tensors = for_saving(self._state())
        stamp = LIVE_STATE.stamp(model=self._model_checksum, checksum=checksum(tensors))
        write_safetensors(Path(file), tensors, stamp)

    def restore(self, file: str | os.PathLike[str]) -> None:
        """Go on from a state that `save` wrote with the same model."""
        tensors, details = read_checked(path := Path(file), LIVE_STATE)
        if details.get("model") != self._model_checksum:
            raise InputError(f"{path}: was saved with another model")
        for name, tensor in self._state().items():
            tensor.copy_(tensors[name])

    def _state(self) -> dict[str, torch.Tensor]:
        return {"seconds_in_phases": self._spent, **self._stream.state()}

    @cached_property
    def _model_checksum(self) -> int:
        # A state that an earlier release saved names the tensors that the model had then.
        weights = self._model.state_dict()
        return checksum({name: tensor for name, tensor in weights.items() if name not in self._model.added_tensors})


def _prepare_frame(picture: ArrayLike, settings: FrameSettings) -> Pixels:
    frame = np.asarray(picture)
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise InputError(f"a frame should be uint8 of shape (H, W, 3), not {frame.dtype} of shape {frame.shape}")
    return frame if frame.shape[:2] == (settings.size,) * 2 else prepare_frame(frame, settings)


def _prepare_features(vector: Any, model: ModelDescription) -> Features:
    features = vector.detach().float().cpu().numpy() if torch.is_tensor(vector) else np.asarray(vector)
    if features.dtype.kind not in "biuf" or features.shape != (model.channels,):
        raise InputError(
            f"this model takes a second's features, numbers of shape ({model.channels},), "
            f"not {features.dtype} of shape {features.shape}"
        )
    if not np.isfinite(features := features.astype(np.float32)).all():
        raise InputError(f"channel {np.argmin(np.isfinite(features))} of this second's features is not finite")
    return features
