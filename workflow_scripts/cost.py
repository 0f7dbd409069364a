"""Measures all models in one job, so that their times are from the same machine."""

from pathlib import Path

from mosformer.bench.cost import measure_cost
from mosformer.layers.device import choose_device, device_name
from mosformer.methods.models import load_run
from mosformer.plan.jobs import CostJob
from mosformer.report.tables import COSTS
from mosformer.runs.folder import RunFolder
from workflow_scripts.gpu import take_gpu
from workflow_scripts.job import run


def measure(job: CostJob, costs: Path) -> None:
    device, models = choose_device(), {}
    for folder in job.runs:
        models[folder] = measure_cost(load_run(RunFolder(Path(folder)).model).to(device), job.compile)._asdict()
    COSTS.write_json(costs, device=device_name(device), models=models)


if __name__ == "__main__":
    run(measure, first=take_gpu)
