"""Choosing the kernels of Surgformer's blocks and compiling them. Each is checked against the plain path before use.

There are two graphs, for the last block and for all others, in each of these cases: a size of micro-batch in training,
a single clip in inference, and any more clips in inference. Whatever fits none of the graphs takes the plain path.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mosformer.config.model import ModelSettings
from mosformer.errors import first_line
from mosformer.inference.model import Model
from mosformer.layers.attention import DEFAULT_KERNEL, KERNELS, Kernel
from mosformer.layers.device import (
    BF16_ERROR,
    free_memory,
    lacks_memory,
    mixed_precision,
    relative_error,
    require_close,
    working_dtype,
)
from mosformer.layers.timing import Stopwatch
from mosformer.methods.mosformer.surgformer import Block, DropPath, Surgformer

log = logging.getLogger(__name__)

_FLOAT32_ERROR = 1e-4  # relative
_MOST_GRAPHS = 64  # PyTorch counts those of all models in a process together, and would stop at 8

_ROUNDS, _CALLS = 3, 5
_LEAST_GAIN = 1.1  # over the default, so that noise seldom decides


class _Case(NamedTuple):
    training: bool
    clips: int  # in inference, 2 stands for any more than one

    @classmethod
    def of(cls, training: bool, clips: int) -> "_Case":
        return cls(training, clips if training else min(clips, 2))


class _CompiledBlocks:
    """This runs a block by a graph that has passed its check, if there is one."""

    def __init__(self) -> None:
        self.passed: dict[_Case, bool] = {}
        self.being_checked: _Case | None = None
        self.compiled: Callable[..., Any] | None = None

    def __call__(self, block: Block, cls: Tensor, patches: Tensor) -> Any:
        case = _Case.of(block.training, len(cls))
        if case != self.being_checked and not self.passed.get(case):
            return block(cls, patches)
        self.compiled = self.compiled or torch.compile(Block.forward, dynamic=False)
        if not block.training:
            for tokens in (cls, patches):
                torch._dynamo.maybe_mark_dynamic(tokens, 0)
        with self._stance():
            return self.compiled(block, cls, patches)

    def _stance(self) -> AbstractContextManager[Any]:
        if self.being_checked:
            return torch._dynamo.config.patch(recompile_limit=_MOST_GRAPHS)
        return torch.compiler.set_stance("eager_on_recompile")

    def has_failed(self, training: bool) -> bool:
        return not all(passed for case, passed in self.passed.items() if case.training == training)


def compile_blocks(model: Model, clips: Tensor, training: bool) -> bool:
    """Compile the blocks for as many clips as these, unless that has been tried. Returns whether they passed.

    In training a lack of memory is raised, since a smaller micro-batch costs less than the plain path does.
    """
    if not isinstance(backbone := model.get_submodule("backbone"), Surgformer):
        return False
    if not isinstance(blocks := backbone.run_block, _CompiledBlocks):
        blocks = backbone.run_block = _CompiledBlocks()
    for count in [len(clips)] if training else [len(clips), 1]:
        if (case := _Case.of(training, count)) not in blocks.passed and not blocks.has_failed(training):
            with _without_drop_path(model, training):
                blocks.passed[case] = _passes(model, blocks, clips[:count], case)
    return not blocks.has_failed(training)


def is_compiled(backbone: nn.Module) -> bool:
    blocks = backbone.run_block if isinstance(backbone, Surgformer) else None
    return isinstance(blocks, _CompiledBlocks) and any(blocks.passed.values())


def _passes(model: Model, blocks: _CompiledBlocks, clips: Tensor, case: _Case) -> bool:
    earlier, blocks.passed = blocks.passed, {}  # so that what it is compared with is plain
    try:
        exact = _outcomes(model, clips, micro_batch=1, rounded=False)
        plain = _outcomes(model, clips, micro_batch=1, rounded=True)
        blocks.being_checked = case
        tuned = _outcomes(model if case.training else model.inference_copy(), clips, len(clips), rounded=True)
        for ours, usual, truth in zip(tuned, plain, exact, strict=True):
            require_close(ours, truth, max(2 * relative_error(usual, truth), _FLOAT32_ERROR))
    except Exception as error:  # a missing compiler, an old card, a fault in a kernel
        if case.training and case.clips > 1 and lacks_memory(error):
            raise
        log.warning("the compiled model cannot be used, so the slower plain one is: %s", first_line(error))
        return False
    finally:
        blocks.passed, blocks.being_checked = earlier, None
    return True


@contextmanager
def _without_drop_path(model: Model, training: bool) -> Iterator[None]:
    """Run the code that training or inference will, but with nothing dropped."""
    chances = {part: part.keep_chance for part in model.modules() if isinstance(part, DropPath)}
    for part, chance in chances.items():
        part.keep_chance = torch.ones_like(chance)
    model.train(training)
    try:
        with torch.set_grad_enabled(training):
            yield
    finally:
        for part, chance in chances.items():
            part.keep_chance = chance


def _outcomes(model: Model, clips: Tensor, micro_batch: int, rounded: bool) -> list[Tensor]:
    """Return the backbone's features and, in training, a gradient that has come through all of its blocks."""
    backbone, features = model.get_submodule("backbone"), []
    gradients: list[Tensor] = []
    for part in clips.split(micro_batch):
        with mixed_precision(model.device) if rounded else nullcontext():
            features.append(backbone(part).float())
        if model.training:
            gradients += torch.autograd.grad(features[-1][:, ::2].sum(), backbone.get_parameter("pos_embed"))
    return [torch.cat(features).detach(), *([torch.stack(gradients).sum(dim=0)] if gradients else [])]


def fastest_kernel(settings: ModelSettings, clips: int, device: torch.device, training: bool) -> str:
    """Time the kernels to attend over time, and name the fastest. One that fails or gives other results is left out."""
    seconds = {}
    for name, kernel in KERNELS.items():
        try:
            inputs = _noise(settings, clips, device, training)
            _require_right(kernel, [qkv[:1] for qkv in inputs], settings.backbone.heads)
            work = partial(_attended, kernel, inputs, settings.backbone.heads)
            seconds[name] = Stopwatch(device).best(work, _ROUNDS, _CALLS)  # The first round sets the kernels up.
        except (RuntimeError, ArithmeticError) as error:
            log.info("attention over time: `%s` is left out: %s", name, first_line(error))
    inputs = []
    free_memory()
    times = ", ".join(f"{name} {1000 * each:.2f} ms" for name, each in seconds.items())
    if DEFAULT_KERNEL in seconds:
        seconds[DEFAULT_KERNEL] /= _LEAST_GAIN
    fastest = min(seconds, key=seconds.__getitem__, default=DEFAULT_KERNEL)
    log.info("attention over time: `%s` is chosen (%s)", fastest, times)
    return fastest


def _noise(settings: ModelSettings, clips: int, device: torch.device, training: bool) -> list[Tensor]:
    backbone, frames = settings.backbone, settings.window.frames
    tracks, dtype = (settings.window.size // backbone.patch_size) ** 2, working_dtype(device)
    lengths = [frames] if backbone.form == "base" else [frames // 4, frames // 2, frames]
    generator = torch.Generator(device).manual_seed(0)
    shapes = [(clips, tracks, length, 3 * backbone.width) for length in lengths]
    return [
        torch.randn(shape, generator=generator, device=device, dtype=dtype).requires_grad_(training) for shape in shapes
    ]


def _attended(kernel: Kernel, inputs: Sequence[Tensor], heads: int) -> list[Tensor]:
    """Return a kernel's outputs or, in training, its gradients."""
    with mixed_precision(inputs[0].device):
        outputs = [kernel(qkv, heads) for qkv in inputs]
    if not outputs[0].requires_grad:
        return outputs
    return list(torch.autograd.grad(outputs, inputs, [output.detach() for output in outputs]))


def _require_right(kernel: Kernel, inputs: Sequence[Tensor], heads: int) -> None:
    expected = _attended(KERNELS[DEFAULT_KERNEL], inputs, heads)
    for found, usual in zip(_attended(kernel, inputs, heads), expected, strict=True):
        require_close(found, usual, BF16_ERROR)
