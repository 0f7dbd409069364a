"""What joins the rules to the stages in mosformer/stages/."""

import re
from functools import cache

from mosformer.plan.start import require_final_models


def one_of(ids):
    return "|".join(map(re.escape, ids)) or "(?!)"


class Jobs:
    """A stage's pending jobs, in the terms of its rule. The wildcard `id` matches only those."""

    def __init__(self, stage_type):
        self.stage = stage_type(plan)
        with exit_on_bad_input():
            self.ids = one_of(self.stage.pending)

    def item(self, wildcards):
        return self.stage.pending[wildcards.id]

    def inputs(self, *patterns):
        """Return the files that a job waits for. Its stage picks them, among those that the rule's patterns allow."""
        allowed = re.compile("|".join(re.sub(r"\\{\w+\\}", ".+", re.escape(str(each))) for each in patterns))

        def files(wildcards):
            with exit_on_bad_input():
                picked = list(dict.fromkeys(map(str, self.stage.inputs(self.item(wildcards)))))
            if undeclared := [file for file in picked if not allowed.fullmatch(file)]:
                raise ValueError(f"{undeclared[0]} is none of the inputs that its rule shows")
            return picked

        return files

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
