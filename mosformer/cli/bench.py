"""`mosformer bench` measures this machine's speed against the targets."""

import resource
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import torch

from mosformer.bench.networks import describe_m
from mosformer.bench.rows import Row, data_rows, image_rows, model_rows
from mosformer.bench.workloads import Workloads
from mosformer.layers.device import choose_device, device_name
from mosformer.own_code import import_own


def main(arguments: Namespace) -> None:
    sys.path.append(str(Path.cwd()))  # for the peer: a console script, unlike `python -m`, leaves it out
    peer = import_own(arguments.peer, "--peer") if arguments.peer else None
    device = choose_device()
    description = describe_m(arguments.small)
    size = "small stand-ins, which the targets are not meant for" if arguments.small else "full size"
    print(f"{device_name(device)}; torch {torch.__version__}; variant M and the image networks, {size}")
    with tempfile.TemporaryDirectory() as folder:
        work = Workloads.in_folder(Path(folder), description, device)
        of_model: Iterable[Row] = [
            Row("Training, inference, live frames and features", "not measured: there is no GPU")
        ]
        if arguments.small or device.type == "cuda":
            of_model = chain(model_rows(work, description, peer), image_rows(work, arguments.small))
        for row in chain(of_model, data_rows(work, Path(folder))):
            verdict = {None: "", True: "met", False: "MISSED"}[row.met]
            print(f"{row.work:<50} {row.measured:<36} {row.target:<24} {verdict}".rstrip(), flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{'Peak main memory':<50} {peak / 2**30:.1f} GiB")
