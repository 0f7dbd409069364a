"""The GPUs of this machine, found without torch, and what the workflow tells its jobs about them."""

import json
import os
import subprocess
from itertools import takewhile
from pathlib import Path
from typing import Self

from mosformer.config.section import Section

_VARIABLE = "MOSFORMER_GPUS"
_DEVICE_FILES = Path("/dev")


class GpuTerms(Section):
    """What a job may expect of the GPUs.

    They reach jobs through the environment, since a changed parameter would make Snakemake repeat a pilot.
    """

    cards: list[str] = []  # that jobs on one machine share, as CUDA_VISIBLE_DEVICES names them
    asked_for: bool = False
    reserved: bool = False  # on a cluster
    allow_cpu: bool = False

    def hand_down(self) -> None:
        os.environ[_VARIABLE] = self.to_json()

    @classmethod
    def handed_down(cls) -> Self:
        return cls.parse(json.loads(os.getenv(_VARIABLE, "{}")), _VARIABLE)


def visible_cards() -> list[str]:
    """List the cards that the user has chosen, or else all by UUID, since CUDA and nvidia-smi number them apart."""
    if (chosen := os.getenv("CUDA_VISIBLE_DEVICES")) is not None:
        names = [name.strip() for name in chosen.split(",")]
        # CUDA, too, reads no further than the first name that is no card, such as -1.
        return list(takewhile(lambda name: name.isdecimal() or name.startswith(("GPU-", "MIG-")), names))
    try:
        command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.split()
    except (OSError, subprocess.SubprocessError):  # it fails behind a driver that was upgraded without a restart
        return [str(index) for index, _ in enumerate(_DEVICE_FILES.glob("nvidia[0-9]*"))]
