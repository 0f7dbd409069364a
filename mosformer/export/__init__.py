"""Writing a model's live step as an ONNX file. It is a trace of the very stream that `Recognizer` runs."""

import json
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import Any, Literal, NamedTuple

import numpy as np
import onnx_ir
import onnxruntime
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mosformer.config.dataset import Eye, FrameSettings
from mosformer.config.description import ModelDescription
from mosformer.errors import InputError, first_line
from mosformer.export.frames import prepare_in_graph
from mosformer.formats.files import Format, atomic
from mosformer.formats.model_file import model_checksum
from mosformer.inference.model import Model
from mosformer.live import Recognizer
from mosformer.methods.catalogue import EXPORTED, METHODS, find_method
from mosformer.methods.stages import is_offline

LIVE_STEP = Format("live step", 1)

_OPSET = 18
_TOLERANCE = 1e-4  # of a probability
_FEWEST_STEPS, _MOST_STEPS, _ENOUGH_SECONDS = 8, 1000, 60  # of the check
_CAMERA = 360, 640  # the height and width of its frames
_NEXT = "next_"


class Check(NamedTuple):
    """This says how closely an exported file followed `Recognizer`."""

    steps: int
    difference: float  # the largest, in any probability


class LiveStep(nn.Module):
    """This is one second as a pure function. It restores a stream from the state, steps it, and returns its state.

    The state of a new operation is all zeros. Its first tensor counts the seconds, and the others are the stream's.
    """

    def __init__(self, model: Model, frames: FrameSettings | None) -> None:
        super().__init__()
        self.model, self.frames = model.inference_copy(), frames
        self.start = {name: tensor.detach().clone() for name, tensor in self.model.stream().state().items()}
        self.not_zero_at_start = {name for name, tensor in self.start.items() if tensor.any()}

    def forward(self, second: Tensor, state: list[Tensor]) -> tuple[Tensor, ...]:
        seconds, remembered = state[0], dict(zip(self.start, state[1:], strict=True))
        for name in sorted(self.not_zero_at_start):
            remembered[name] = torch.where(seconds[0] == 0, self.start[name], remembered[name])
        stream = self.model.stream()
        stream.restore(remembered)
        prepared = prepare_in_graph(second, self.frames) if self.frames else second
        probabilities = stream.step(self.model.observe(prepared[None])[0]).float()
        return probabilities, seconds + 1, *(stream.state()[name].clone() for name in self.start)

    def zero_state(self) -> dict[str, Tensor]:
        """Return the state of a new operation, under names that suit any runtime."""
        own = {"state_" + re.sub(r"\W+", "_", name): torch.zeros_like(tensor) for name, tensor in self.start.items()}
        return {"seconds": torch.zeros(1, dtype=torch.long), **own}


def export_model(model: Model, file: Path, target: Path, eye: Eye | Literal["both"] | None = None) -> Check:
    """Write the live step of the model from `file`. The result is kept only if it follows `Recognizer`."""
    _require_exportable(model.description, file)
    first = model.description.first_stage
    step = LiveStep(model, None if first.features else first.frames.with_eye(eye)).eval()
    with atomic(target) as partial:
        try:
            graph = _trace(step)
            graph.metadata_props.update(_metadata(step, file))
            onnx_ir.save(graph, partial, format="protobuf")
            session = _open(partial)
        except OSError:
            raise
        except Exception as error:  # a user's method may do anything, and the exporter has many errors
            cause = first_line(error.__cause__ or error)
            raise InputError(f"{file}: the step of {model.description.method} cannot be traced: {cause}") from None
        return _check(session, model, step, file)


def _require_exportable(description: ModelDescription, file: Path) -> None:
    if is_offline(description):
        raise InputError(f"{file}: {description.method} is offline: it needs the whole video, so it has no live step")
    if description.method in METHODS and description.method not in EXPORTED:
        raise InputError(f"{file}: {description.method} cannot be exported; only {', '.join(EXPORTED)} and yours can")
    if description.earlier and find_method(description.method).runs_earlier_stage:
        _require_exportable(description.earlier, file)


def _trace(step: LiveStep) -> onnx_ir.Model:
    state = step.zero_state()
    if step.frames:
        name, second = "frame", torch.zeros(*_CAMERA, 3, dtype=torch.uint8)
    else:
        name, second = "features", torch.zeros(step.model.description.first_stage.channels or 0)
    with torch.no_grad(), _quietly():
        step(second, list(state.values()))  # fills caches, which would otherwise keep tensors of the trace
        program = torch.onnx.export(
            step,
            (second, list(state.values())),
            input_names=[name, *state],
            output_names=["probabilities", *(_NEXT + name for name in state)],
            dynamic_shapes=(dict.fromkeys([0, 1], torch.export.Dim.AUTO) if step.frames else None, [None] * len(state)),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program
    if step.frames:
        program.model.graph.inputs[0].shape = onnx_ir.Shape(["height", "width", 3])
    _to_float32(program.model.graph)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # they hold stack traces, with the paths on this machine
    return program.model


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the exporter's remarks on its own workings, and the half-made graph that it prints when it fails."""
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _to_float32(graph: onnx_ir.Graph) -> None:
    """Replace float64, which TensorRT lacks. E uses it so that long batches of seconds agree with single ones."""
    double, single = onnx_ir.DataType.DOUBLE, onnx_ir.DataType.FLOAT
    for value in [*graph.inputs, *graph.initializers.values(), *(out for node in graph for out in node.outputs)]:
        if value.dtype == double:
            value.dtype = single
            if value.const_value is not None:
                value.const_value = onnx_ir.tensor(value.const_value.numpy().astype(np.float32), name=value.name)
    for node in graph:
        for name, attribute in list(node.attributes.items()):
            if name == "to" and attribute.value == double:
                node.attributes[name] = onnx_ir.AttrInt64(name, single)
            elif attribute.type == onnx_ir.AttributeType.TENSOR and attribute.value.dtype == double:
                rounded = onnx_ir.tensor(attribute.value.numpy().astype(np.float32))
                node.attributes[name] = onnx_ir.AttrTensor(name, rounded)


def _metadata(step: LiveStep, file: Path) -> dict[str, str]:
    description = step.model.description
    first = description.first_stage
    if step.frames:
        matrix = step.frames.untagged_hd_colour.upper().replace("BT", "BT.")
        colours = f"Decode HD video that names no colour matrix as {matrix}."
        given = "Give one frame a second as `frame`: uint8, height x width x 3, RGB, uncropped and of any size. "
        given += "Decode all video as BT.601, whatever it names." if step.frames.ignores_colour_tag else colours
    else:
        assert first.features
        given = f"Give one vector a second as `features`: {first.channels} finite float32, in the units of training."
        given += f" Their order is {', '.join(first.features.columns)}." if first.features.columns else ""
    state = f"Begin each operation with zeros in all other inputs. Then feed each output `{_NEXT}NAME` back as `NAME`."
    return {
        "phases": json.dumps(description.phases),
        "left_to_caller": f"{given} {state}",
        **LIVE_STEP.stamp(
            method=description.method, model=model_checksum(file), frames=step.frames and step.frames.model_dump()
        ),
    }


def _open(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or its idle threads would slow torch's
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _check(session: onnxruntime.InferenceSession, model: Model, step: LiveStep, file: Path) -> Check:
    """Run the file beside `Recognizer`, for as many steps as take about a minute."""
    given, recognizer = session.get_inputs()[0], Recognizer(model)
    zeros = step.zero_state().items()
    state = {name: (tensor.float() if tensor.dtype == torch.float64 else tensor).numpy() for name, tensor in zeros}
    outputs = ["probabilities", *(_NEXT + name for name in state)]
    check, deadline = Check(0, 0.0), monotonic() + _ENOUGH_SECONDS
    for second in islice(_made_up_input(model.description.first_stage), _MOST_STEPS):
        found, *following = session.run(outputs, {given.name: second, **state})
        state = dict(zip(state, following, strict=True))
        # OpenCV rounds differently on some processors, and that is no fault of the file.
        prepared = prepare_in_graph(torch.from_numpy(second), step.frames).numpy() if step.frames else second
        difference = float(np.abs(found - recognizer.step(prepared).probabilities).max())
        if not difference <= _TOLERANCE:
            raise InputError(
                f"{file}: the export of {model.description.method} differs from Recognizer by {difference:.1e} at "
                f"second {check.steps}, so it is not kept. Is all that its stream remembers in `state()`?"
            )
        check = Check(check.steps + 1, max(check.difference, difference))
        if check.steps >= _FEWEST_STEPS and monotonic() > deadline:
            break
    return check


def _made_up_input(first: ModelDescription) -> Iterator[NDArray[Any]]:
    """Yield random features, or frames of coloured tiles. A network would take all frames of pure noise for one."""
    rng = np.random.default_rng(0)
    while True:
        if first.features:
            yield rng.random(first.channels, np.float32)
        else:
            tile = rng.choice([10, 40, 120])
            colours = rng.integers(256, size=(_CAMERA[0] // tile, _CAMERA[1] // tile, 3)) * rng.random(3)
            yield colours.astype(np.uint8).repeat(tile, axis=0).repeat(tile, axis=1)
