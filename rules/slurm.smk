"""Repairs to SLURM's executor plugins, which have no settings for them. `make test-cluster` tries each one."""

import os
import shlex
import shutil

import snakemake_executor_plugin_slurm as slurm_plugin

from mosformer.runs.slurm import job_states, squeue_command


async def query_states(command, logger, query=slurm_plugin.query_job_status):
    """Ask both squeue and sacct, since the plugin waits for ever on some answers of either, and on none."""
    run_name = shlex.split(command)[-1]
    recorded, _ = await query(slurm_plugin.query_job_status_sacct(run_name), logger)
    queued, seconds = await query(squeue_command(run_name), logger)
    return job_states(queued, recorded), seconds or 0


def leave_the_outer_job(delete_variables=slurm_plugin.delete_slurm_environment):
    """When Snakemake itself runs in a job, the plugin forgets that job, but also where SLURM's configuration is."""
    kept = {name: value for name, value in os.environ.items() if name.startswith("SLURM_CONF")}
    delete_variables()
    os.environ.update(kept)


slurm_plugin.query_job_status = query_states
slurm_plugin.delete_slurm_environment = leave_the_outer_job

# Within a job, the job-step plugin drops SLURM_CONF before it calls srun. Our srun puts it back.
if workflow.remote_exec and "SLURM_CONF" in os.environ and "MOSFORMER_SRUN" not in os.environ:
    os.environ.update(MOSFORMER_SRUN=shutil.which("srun") or "", MOSFORMER_SLURM_CONF=os.getenv("SLURM_CONF"))
    os.environ.update(PATH=os.pathsep.join([os.path.join(workflow.basedir, "rules/bin"), *os.get_exec_path()]))
