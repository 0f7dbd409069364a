"""Gives a job's process a GPU of its own, and stops a job that would train on the CPU for weeks instead."""

import logging
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from mosformer.errors import InputError
from mosformer.layers.device import INSTALL_ADVICE, gpu_fault
from mosformer.plan.gpus import GpuTerms

log = logging.getLogger("mosformer")

_PLACES = Path(".snakemake/gpus")
_HELD = ExitStack()
_CPU_ADVICE = "To run on the CPU all the same, set `compute.allow_cpu: true`"


def take_gpu() -> None:
    """It must come before any use of CUDA, which reads CUDA_VISIBLE_DEVICES only once."""
    terms = GpuTerms.handed_down()
    if len(terms.cards) >= max(int(os.getenv("WORLD_SIZE", "1")), 2):
        card = _claim(terms.cards)
        os.environ.update(CUDA_VISIBLE_DEVICES=card, LOCAL_RANK="0")  # each rank sees only its own
        log.info("running on GPU %s", card)
    if terms.reserved or terms.cards:
        _require_working_gpu(terms)


def _claim(cards: Sequence[str]) -> str:
    """Take the first free card. One gets a second job only where Snakemake runs more jobs than there are cards."""
    places = ((card, f"{socket.gethostname()}-{index}-{card}") for index in count() for card in cards)
    return next(card for card, place in places if _lock(_PLACES / place.replace("/", "-")))


def _lock(file: Path) -> bool:
    """Tell whether it was free. It is then held until this process ends, however it ends."""
    try:
        _HELD.enter_context(FileLock(file, blocking=False, fallback_to_soft=False))
    except Timeout:
        return False
    except (OSError, NotImplementedError) as error:
        raise InputError(
            f"{file.parent}: cannot be locked ({error}), so jobs cannot share out the GPUs. "
            "Work on another file system, or choose one card with CUDA_VISIBLE_DEVICES"
        ) from None
    return True


def _require_working_gpu(terms: GpuTerms) -> None:
    # A rank beyond the cards is for `choose_device` to report.
    index = min(int(os.getenv("LOCAL_RANK", "0")), max(torch.cuda.device_count() - 1, 0))
    if not (fault := gpu_fault(index)):
        return
    would_be_used = torch.cuda.is_available()
    if terms.asked_for and not terms.allow_cpu:
        raise InputError(f"{fault}. {INSTALL_ADVICE}. {_CPU_ADVICE}")
    if terms.asked_for or would_be_used:
        log.warning("%s, so this job runs on the CPU. %s", fault, INSTALL_ADVICE)
    if would_be_used:  # only a new process forgets a card that it has seen
        GpuTerms().hand_down()
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "CUDA_VISIBLE_DEVICES": ""})
