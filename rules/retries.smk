"""Trying again: limits that grow with each attempt, and a training that outlasts any number of time limits."""

from pathlib import Path

from snakemake.jobs import Job

from mosformer.runs.folder import RunFolder


def growing_minutes(first):
    """Give each attempt three times as long as the last, up to a training's time, which the partition must allow."""
    return lambda wildcards, attempt: min(first * 3 ** (attempt - 1), minutes_of_a_training())


def growing_memory(first):
    """Give each attempt twice as many megabytes as the last, up to a training's, which a node must have."""
    return lambda wildcards, attempt: min(first * 2 ** (attempt - 1), max(first, settings.compute.memory_mb))


def minutes_of_a_training():
    """Snakemake holds a profile's limit as an expression."""
    limit = workflow.get_rule("train").resources["runtime"]
    return limit.evaluate(None, input=[], attempt=1, threads=1, rulename="train", async_run=None).value


def retries_left_by_progress(job, allowed=Job.restart_times.fget, states_seen={}):
    """Snakemake asks this when a job has failed. A training that got further than before is given the try back."""
    if job.rule.name != "train" or not allowed(job):
        return allowed(job)
    seen = states_seen.setdefault(job.output.model, set())
    seen.update(RunFolder(Path(job.output.model).parent).resume_states()[-1:])
    return allowed(job) + len(seen)


Job.restart_times = property(retries_left_by_progress)  # Snakemake has no setting for it
