"""Where the model runs, whether it can run there, and in what precision."""

import gc
import logging
import math
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from mosformer.errors import InputError, first_line

log = logging.getLogger(__name__)

INSTALL_ADVICE = (
    "The default build of torch needs NVIDIA's driver 580 or newer, and a card newer than the V100. "
    "With an older driver or card, install the build for CUDA 12.6 with `make install TORCH=cu126` (docs/install.md)"
)

BF16_ERROR = 2e-2  # the relative one of a few roundings

Item = TypeVar("Item")
Result = TypeVar("Result")

# Only PyTorch's own allocator raises `OutOfMemoryError`. What allocates for itself has words of its own.
_LACK_OF_MEMORY = re.compile(
    r"out of memory"  # CUDA, NCCL and Triton
    r"|CUDA_ERROR_OUT_OF_MEMORY"
    r"|(CUBLAS|CUDNN)_STATUS_\w*(ALLOC_FAILED|ALLOCATION_FAILED|NOT_INITIALIZED)"  # the last, without room for a handle
    r"|unable to find (an engine|a valid cuDNN algorithm)",  # for a convolution, without room for any workspace
    re.IGNORECASE,
)


def gpu_fault(index: int = 0) -> str | None:
    """Run a kernel on that GPU, and return why it failed, if it did. Seeing a card does not mean having code for it."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is a build for the CPU alone"
    with warnings.catch_warnings(action="ignore"):  # they say at length what the error says
        try:
            ones = torch.ones(8, 8, device=torch.device("cuda", index))
            (ones @ ones).sum().item()
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            cause = first_line(error).partition(". ")[0]
            return f"torch {torch.__version__} cannot use a GPU here: {cause}"
    return None


def choose_device() -> torch.device:
    """Return this process's GPU, or the CPU if there is none."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    index = int(os.getenv("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise InputError(f"compute.gpus: this job sees only {torch.cuda.device_count()} GPUs")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def named_device(name: str | torch.device | None) -> torch.device:
    """Return the device that a user names as `cpu`, `cuda` or `cuda:N`. The default is a GPU, if there is one."""
    device = choose_device() if name is None else _device_of(name)
    if device.type == "cuda" and (fault := gpu_fault(device.index)):
        raise InputError(f"{fault}. {INSTALL_ADVICE}. Or choose the device `cpu`")
    return device


def _device_of(name: str | torch.device) -> torch.device:
    if str(name) == "cpu":
        return torch.device("cpu")
    if not (card := re.fullmatch(r"cuda(?::(\d+))?", str(name))):
        raise InputError(f"device {str(name)!r}: should be cpu, cuda, or a card like cuda:1")
    if not torch.cuda.is_available():
        raise InputError(f"device {name}: PyTorch {torch.__version__} finds no GPU that it can use; `cpu` needs none")
    index = int(card[1]) if card[1] else torch.cuda.current_device()
    if index >= torch.cuda.device_count():
        raise InputError(f"device {name}: the last GPU here is cuda:{torch.cuda.device_count() - 1}")
    return torch.device("cuda", index)


def device_name(device: torch.device) -> str:
    if device.type == "cpu":
        threads = torch.get_num_threads()
        return "CPU, 1 thread" if threads == 1 else f"CPU, {threads} threads"
    card = torch.cuda.get_device_properties(device)
    return f"{card.name}, {card.total_memory / 2**30:.0f} GiB"


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def lacks_memory(error: BaseException) -> bool:
    """Tell whether an error, or one that the compiler has wrapped in it, says that the device's memory ran out."""
    if isinstance(error, torch.OutOfMemoryError) or _LACK_OF_MEMORY.search(str(error)):
        return True
    inner = getattr(error, "inner_exception", None) or error.__cause__
    return inner is not None and lacks_memory(inner)


def free_memory() -> None:
    """Give up what a failed attempt left, and PyTorch's cache, from which cuBLAS, cuDNN and NCCL cannot take."""
    gc.collect()
    torch.cuda.empty_cache()


class Lack(NamedTuple):
    """This stands for an out-of-memory error, without the tensors that its traceback holds."""

    message: str


def within_memory(work: Callable[[], Result]) -> Result | Lack:
    """Return what `work` returns. If memory runs out, free what it held and return a `Lack`."""
    try:
        return work()
    except Exception as error:
        if not lacks_memory(error):
            raise
        lack = Lack(first_line(error))
    free_memory()  # only here is the error gone, whose traceback holds the tensors
    return lack


def fewer(samples: int, size: int, lack: Lack) -> int:
    """Return the largest size below `size` that divides the samples as evenly as it can."""
    if (size := min(size, samples)) == 1:
        raise InputError(f"the GPU has too little memory for even one sample: {lack.message}")
    parts = math.ceil(samples / (size - 1))
    return math.ceil(samples / parts)


class BatchLimit:
    """This limits how many samples go through a network at once in inference. It falls when memory runs out."""

    def __init__(self) -> None:
        self.most = sys.maxsize

    def run(
        self, work: Callable[[slice], Result], samples: int, undo: Callable[[], object] = lambda: None
    ) -> list[Result]:
        """Do `work` on all samples, in as few parts as fit. After a failure, `undo` is called, and all begin again."""

        def in_parts() -> list[Result]:
            size = min(self.most, samples)
            return [work(slice(first, first + size)) for first in range(0, samples, size)]

        while isinstance(results := within_memory(in_parts), Lack):
            self.most = fewer(samples, self.most, results)
            log.warning("the GPU's memory ran out, so the work goes on with %d samples at once", self.most)
            undo()
        return results


def mixed_precision(device: torch.device) -> torch.autocast:
    """Return a context that computes in bf16 on a GPU that has it, and in float32 everywhere else."""
    # Without the cache of cast weights, which a CUDA graph would go on reading after it was freed.
    return torch.autocast(device.type, torch.bfloat16, enabled=_has_bf16(device), cache_enabled=False)


def working_dtype(device: torch.device) -> torch.dtype:
    """Return the type of matrix products in mixed precision."""
    return torch.bfloat16 if _has_bf16(device) else torch.float32


def relative_error(found: Tensor, truth: Tensor) -> float:
    return float((found.float() - truth.float()).norm() / truth.float().norm())


def require_close(found: Tensor, truth: Tensor, bound: float) -> None:
    if not (error := relative_error(found, truth)) <= bound:
        raise ArithmeticError(f"its results are off by {error:.1e}")


@cache
def _has_bf16(device: torch.device) -> bool:
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        supported = torch.cuda.is_bf16_supported(including_emulation=False)
    if not supported:
        log.warning("%s has no bf16, so the model runs in float32, which is several times slower", device_name(device))
    return supported


def upload(array: Tensor | ArrayLike, device: torch.device) -> Tensor:
    """Send `array` to `device` without waiting for the work that is queued there."""
    tensor = torch.as_tensor(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def upload_together(arrays: Sequence[NDArray[Any]], device: torch.device) -> list[Tensor]:
    """Send several arrays in one transfer. They hold float32, or bytes in multiples of four."""
    joined = upload(np.concatenate([array.reshape(-1).view(np.uint8) for array in arrays]), device)
    parts = zip(joined.split([array.nbytes for array in arrays]), arrays, strict=True)
    return [part.view(getattr(torch, array.dtype.name)).view(array.shape) for part, array in parts]


def prefetched(items: Iterator[Item], device: torch.device) -> Iterator[Item]:
    """Make each item on a second stream of the device, while the first still works on the item before.

    An item may be used until the next is asked for. On a CPU the streams do nothing.
    """
    backend = torch.get_device_module(device)
    main = backend.current_stream(device)
    aside = backend.Stream(device) if device.type == "cuda" else backend.Stream()
    aside.wait_stream(main)
    while True:
        with backend.stream(aside):
            item = next(items, None)  # the one before is held until here, as the device may still be reading it
        if item is None:
            return
        main.wait_stream(aside)
        aside.wait_stream(main)  # the next may take the memory of those before, once the work on them is done
        yield item
