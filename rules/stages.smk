"""What joins the rules to the stages in mosformer/stages/."""

import re
from functools import cache

from snakemake.io import IOFile

from mosformer.plan.start import require_final_models
from mosformer.stages.reports import MetricsJob, ReportJob, report_code_digest


def one_of(ids):
    return "|".join(map(re.escape, ids)) or "(?!)"


wildcard_constraints:
    table=one_of(TABLES),
    figure="figure2|curves|agreement",


class Jobs:
    """A stage's pending jobs, in the terms of its rule. The wildcard `id` matches only those."""

    def __init__(self, stage_type):
        self.stage = stage_type(plan)
        with exit_on_bad_input():
            self.ids = one_of(self.stage.pending)

    def item(self, wildcards):
        return self.stage.pending[wildcards.id]

    def inputs(self, wildcards):
        return list(dict.fromkeys(self.stage.inputs(self.item(wildcards))))

    def job(self, wildcards):
        return self.stage.job(self.item(wildcards)).to_json()


def always_runs(rule_name):
    """Return an input without files that forces a rule, so that an old output of pending work does not count as done.

    It does what `--forcerun` does, which a Snakefile has no public way to ask for.
    """

    def force(_wildcards):
        if workflow.is_main_process:
            workflow.dag.forcerules.add(workflow.get_rule(rule_name))
        return []

    return force


def runs_without_record(rule_name, output):
    """Snakemake notices changed parameters by its record in .snakemake/. Were that deleted, it would keep old scores."""

    def force_if_unrecorded(wildcards):
        is_unrecorded = workflow.is_main_process and workflow.persistence.metadata(IOFile(str(output))) is None
        return always_runs(rule_name)(wildcards) if is_unrecorded else []

    return force_if_unrecorded


@cache
def require_final_models_once():
    with exit_on_bad_input():
        require_final_models(plan)


def no_obstacle_to_final_models(_wildcards):
    """This input has no files. Snakemake asks for it only if a target needs a final model."""
    if workflow.is_main_process:
        require_final_models_once()
    return []


def gpus_of_training(wildcards):
    return trainings.stage.job(trainings.item(wildcards)).gpus


def launcher(wildcards):
    gpus = gpus_of_training(wildcards)
    return ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={gpus}"] if gpus > 1 else []


def metrics_job(comparison):
    accepts, stale = settings.stale == "accept", plan.decisions.stale
    return MetricsJob(comparison=comparison, accept_stale=accepts, known_stale=stale, code=report_code_digest()).to_json()


def report_job(comparison=COMPARISON, metrics=RESULTS / "metrics.parquet", **settings_used):
    return ReportJob(comparison=comparison, metrics=metrics, **settings_used).to_json()
