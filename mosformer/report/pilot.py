"""What the pilots of all runs project."""

from collections.abc import Mapping
from pathlib import Path

from mosformer.formats.files import Format

PILOT_RECORD = Format("pilot record", 1)


def summarise(records: Mapping[str, Path]) -> str:
    """Tabulate each model's pilot record. Models that differ only in their seed or fold share one."""
    pilots = {model: PILOT_RECORD.read_json(path) for model, path in records.items()}
    width = max(map(len, pilots))
    lines = [f"{'run':<{width}}  samples/s    hours"]
    lines += [
        f"{model:<{width}} {each['clips_per_second']:10.1f} {each['hours']:8.2f}" for model, each in pilots.items()
    ]
    devices = sorted({each["device"] for each in pilots.values()})
    unit = "CPU-hours" if all(device.startswith("CPU") for device in devices) else "GPU-hours"
    total = sum(each["hours"] for each in pilots.values())
    return "\n".join(
        [*lines, f"Projected: {total:.2f} {unit} on {'; '.join(devices)}, from a few steps of each run.", ""]
    )
