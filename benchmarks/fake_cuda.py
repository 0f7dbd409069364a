"""A GPU that is not there. Its tensors have a device, a type, a shape and strides, but no values.

Tensors on the CPU stay real. So code runs as it would beside a card, with CUDA's rules for mixed precision and for
tensors on different devices, and all that it asks of the card is counted. No kernel is chosen, and none runs.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeVar
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mosformer.layers import device, inputs

CUDA = torch.device("cuda", 0)

_WITHOUT_WORK = {"_unsafe_view", "device", "empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_READING_WHAT_THEY_GIVE = {"gather", "index", "index_select"}
_WRITING_WHAT_THEY_TAKE = {"index_put_", "_index_put_impl_"}

Network = TypeVar("Network", bound=nn.Module)


@dataclass
class Work:
    operations: Counter[str] = field(default_factory=Counter)  # by name, without those that only make a view
    bytes: int = 0  # that they read and write
    transposed: int = 0  # those of them in norms and sums whose tensors do not have their last axis innermost
    weight_casts: int = 0  # how many of them only give a weight another type
    waits: list[str] = field(default_factory=list)  # the operations at which the CPU waits for the device


class FakeDevice(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.work = Work()

    def count(self, action: Callable[[], object]) -> Work:
        self.work = Work()
        action()
        counted, self.work = self.work, Work()
        return counted

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        given = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        target = kwargs.get("device") or torch.device("cpu")
        if target.type != "cuda" and not any(isinstance(each, FakeTensor) for each in given):
            with unset_fake_temporarily():
                return func(*args, **kwargs)
        if _waits(name, args, kwargs):
            self.work.waits.append(name)
        if name == "_local_scalar_dense":
            return 1.0 if args[0].is_floating_point() else 1
        if name == "_to_copy" and _to_cpu(args[0], kwargs):
            with unset_fake_temporarily():
                return torch.ones(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype)
        result = func(*args, **kwargs)
        if not func.is_view and name not in _WITHOUT_WORK and torch.Tag.inplace_view not in func.tags:
            self._note(name, given, [each for each in tree_leaves(result) if isinstance(each, Tensor)])
        return result

    def _note(self, name: str, given: list[Tensor], made: list[Tensor]) -> None:
        if name in _READING_WHAT_THEY_GIVE:
            given = [*given[1:], *made]
        elif name in _WRITING_WHAT_THEY_TAKE:
            given, made = given[1:], given[-1:]
        self.work.operations[name] += 1
        self.work.weight_casts += name == "_to_copy" and isinstance(given[0], nn.Parameter)
        self.work.bytes += sum(map(_bytes, given + made))
        if name in ("add", "native_layer_norm", "native_layer_norm_backward"):
            self.work.transposed += sum(_bytes(each) for each in given + made if _is_transposed(each))


def _to_cpu(source: Tensor, options: dict[str, Any]) -> bool:
    return source.is_cuda and options.get("device") == torch.device("cpu")


def _waits(name: str, args: Any, options: dict[str, Any]) -> bool:
    """Reading a value waits, and so does a blocking copy in either direction.

    So does a result whose size is a value, such as that of `unique`, but fake tensors refuse those by themselves.
    """
    if name == "_to_copy":
        return options.get("device", args[0].device).type != args[0].device.type and not options.get("non_blocking")
    if name == "copy_":
        return args[0].device != args[1].device and args[1].ndim > 0 and not any(args[2:])
    if name == "index" or name in _WRITING_WHAT_THEY_TAKE:
        indices = [index for index in args[1] if index is not None]
        is_masked_fill = name != "index" and len(indices) == 1 and args[2].numel() == 1 and not args[2].is_cuda
        has_mask = any(index.dtype == torch.bool for index in indices)
        return any(index.device != args[0].device for index in indices) or (has_mask and not is_masked_fill)
    return name == "_local_scalar_dense"


def _bytes(tensor: Tensor) -> int:
    """An expanded tensor is read once."""
    count = 1
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        count *= size if stride else 1
    return count * tensor.element_size()


def _is_transposed(tensor: Tensor) -> bool:
    return tensor.ndim > 1 and tensor.shape[-1] > 1 and tensor.stride(-1) > 1


class _Generator(torch.Generator):
    """On the CPU, whatever device it is asked for."""

    def __new__(cls, _device: object = None) -> "_Generator":
        return super().__new__(cls)


def _lstm(lstm: Any, clips: Tensor) -> tuple[Tensor, None]:
    """It meets the weights, and has the right shape. The real one asks the driver."""
    return clips @ lstm.weight_ih_l0[: lstm.hidden_size].T, None


@contextmanager
def fake_cuda() -> Iterator[FakeDevice]:
    """Each thread has its own modes, so batches are to be made with `Task.batch`, and not read ahead."""
    stand_ins = {
        "torch.Tensor.pin_memory": lambda tensor: tensor,
        "torch.Generator": _Generator,
        "torch.nn.LSTM.forward": _lstm,
        "torch.cuda.device": nullcontext,
        "torch.cuda.is_bf16_supported": lambda **_: True,
        "torch.cuda.amp.common.amp_definitely_not_available": lambda: False,
    }
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(name, stand_in))
        for cached in (device._has_bf16, inputs._levels):  # nothing fake may outlive this, nor anything real mislead it
            cached.cache_clear()
            stack.callback(cached.cache_clear)
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        yield stack.enter_context(FakeDevice())


def to_fake(network: Network, where: torch.device = CUDA) -> Network:
    """In place, as `network.to(where)`, which cannot put a fake tensor into a real parameter."""

    def fake(tensor: Tensor) -> Tensor:
        return torch.empty_like(tensor.detach().to(CUDA), device=where)

    for module in network.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            setattr(module, name, nn.Parameter(fake(parameter), parameter.requires_grad))
        for name, buffer in list(module.named_buffers(recurse=False)):
            setattr(module, name, fake(buffer))
    return network
