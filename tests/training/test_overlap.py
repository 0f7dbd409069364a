"""The order of the work on a GPU's two streams, as told by stand-ins for them."""

from contextlib import contextmanager
from types import SimpleNamespace

import torch

from mosformer.layers.device import prefetched


def test_a_batch_is_made_beside_the_step_before_and_kept_until_its_own_is_waited_for(monkeypatch):
    events, current = [], ["main"]

    def stream(name):
        return SimpleNamespace(name=name, wait_stream=lambda other: events.append(f"{name} waits for {other.name}"))

    @contextmanager
    def using(stream):
        current.append(stream.name)
        yield
        current.pop()

    class Batch:
        def __init__(self, step):
            self.step = step
            events.append(f"batch {step} on {current[-1]}")

        def __del__(self):
            events.append(f"batch {self.step} is free")

    cuda = SimpleNamespace(current_stream=lambda _: stream("main"), Stream=lambda _: stream("aside"), stream=using)
    monkeypatch.setattr(torch, "get_device_module", lambda _: cuda)
    batches = prefetched(map(Batch, range(2)), torch.device("cuda", 0))
    for _ in range(2):
        events.append(f"step {next(batches).step} on {current[-1]}")
    both_wait = ["main waits for aside", "aside waits for main"]
    assert events == [
        *("aside waits for main", "batch 0 on aside", *both_wait, "step 0 on main"),
        *("batch 1 on aside", "batch 0 is free", *both_wait, "step 1 on main"),
    ]
