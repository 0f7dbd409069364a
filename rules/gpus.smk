"""Which jobs get which GPUs. A cluster decides that itself; on one machine, each card takes one job at a time."""

import os
import sys

from mosformer.plan.gpus import GpuTerms, visible_cards
from workflow_scripts.forks import start_server

CARDS = visible_cards() if workflow.is_main_process else []
GPUS_ARE_LIMITED_BY_USER = workflow.global_resources.get("gpu").value is not None

# The whole workflow may run within one of SLURM's jobs, too.
GpuTerms(
    cards=CARDS,
    asked_for=settings.compute.gpus > 0,
    reserved=settings.compute.gpus > 0 and (workflow.remote_exec or "SLURM_GPUS_ON_NODE" in os.environ),
    allow_cpu=settings.compute.allow_cpu,
).hand_down()

if not GPUS_ARE_LIMITED_BY_USER:
    workflow.register_resource("gpu", max(len(CARDS), settings.compute.gpus, 1))


def threads_beside(gpus):
    """`compute.threads`, or fewer where jobs with so many would use up the cores and leave a card idle."""
    if gpus and len(CARDS) > 1 and workflow.local_exec and (cores := workflow.resource_settings.cores):
        return min(settings.compute.threads, max(cores * gpus // len(CARDS), 1))
    return settings.compute.threads


def threads_of_one_gpu(_wildcards):
    return threads_beside(min(settings.compute.gpus, 1))


def leave_gpus_to_a_cluster():
    """Snakemake does not know its executor yet when it reads this file."""
    if not workflow.local_exec and not GPUS_ARE_LIMITED_BY_USER:
        workflow.register_resource("gpu", sys.maxsize)


def share_imports_without_gpus():
    if workflow.local_exec and not CARDS and not settings.compute.gpus and sys.platform == "linux":
        start_server()
