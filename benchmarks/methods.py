"""What each method costs: its parameters, its operations for a second of video, and its time for a live frame.

The first table is at full size, from pixels. For the second, a stream really runs for ten hours, which on a CPU only
the small networks of the `features` preset can. `--aged paper` takes the full ones there too.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator

import torch

from mosformer.bench.cost import count_operations, noise
from mosformer.config.settings import load_settings
from mosformer.datasets.features import FeatureLayout
from mosformer.inference.model import Model
from mosformer.layers.device import choose_device, device_name
from mosformer.layers.timing import Stopwatch
from mosformer.methods.models import build_model
from mosformer.methods.start import with_features_like
from mosformer.plan.plan import Plan

ROWS = ["baseline", "M", "TeCNO", "MTMS-TCN", "Trans-SVNet", "TMRNet", "TeSTra", "LoViT", "SKiT", "HMM", "E"]
HOUR, TOOLS = 3600, 7
_AGED_AT_ONCE = 60  # seconds


def models(preset: str) -> Iterator[tuple[str, Model]]:
    """For Cholec80, with random weights."""
    plan = Plan(load_settings({"preset": preset, "use_datasets": "cholec80", "use_variants": ROWS, "cross_fit": 2}))
    for run in plan.runs.values():
        if run.name in ROWS and not run.training.leaves_out:
            description = run.training.model
            if description.features:
                description = with_features_like(description, FeatureLayout("", HOUR, TOOLS, columns=[]))
            yield run.name, build_model(description).to(choose_device()).eval().requires_grad_(False)


def live(model: Model, age: int) -> Callable[[], None]:
    """Return a function that recognises one more second of a stream."""
    model = model.inference_copy()
    stream, frame = model.stream(), torch.from_numpy(noise(model.description, 1))
    with stream.inferring():
        for _ in range(age // _AGED_AT_ONCE):
            seconds = torch.from_numpy(noise(model.description, _AGED_AT_ONCE))
            stream.advance(model.observe(seconds.to(model.device)))

    def step() -> None:
        with stream.inferring():
            stream.step(model.observe(frame.to(model.device))[0])

    return step


def parameters(model: Model) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aged", default="tools", choices=["tools", "paper"], help="the second table's preset")
    aged, watch = parser.parse_args().aged, Stopwatch(choose_device())
    print(f"On {device_name(choose_device())}\n")
    print("| Method | Parameters, in all stages | GFLOP a second | A live frame (ms) |\n| --- | --- | --- | --- |")
    for name, model in models("paper"):
        step = live(model, age=0)
        took = 1000 * statistics.median([watch.seconds(step) for _ in range(4)][1:])
        print(f"| {name} | {parameters(model):,} | {count_operations(step) / 1e9:.1f} | {took:.0f} |", flush=True)
    print("\n| Method | Parameters | At one hour (ms) | At ten (ms) | Ratio |\n| --- | --- | --- | --- | --- |")
    for name, model in models(aged):
        turns = watch.in_turns([live(model, HOUR), live(model, 10 * HOUR)], rounds=200)
        early, late = (1000 * statistics.median(times) for times in turns)
        print(f"| {name} | {parameters(model):,} | {early:.2f} | {late:.2f} | {late / early:.2f} |", flush=True)


if __name__ == "__main__":
    main()
