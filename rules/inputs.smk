"""The files that jobs wait for."""

from functools import cache
from pathlib import Path

from snakemake.io import IOFile

from mosformer.config.splits import SPLITS
from mosformer.formats.label_tables import as_read_path, hashes_path, split_path, timelines_path


def always_runs(rule_name):
    """An input without files, for rules that match only pending work: an old output must not count as done.

    It is `--forcerun`, for which a Snakefile has no words.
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


def input_archives(wildcards):
    data, video = pending.stores[wildcards.store]
    return data.archives(data.input_names([video]), "videos")


def feature_archives(wildcards):
    data = pending.feature_files[wildcards.feature_files]
    return data.archives(data.input_names(data.pending), "videos")


def hub_weights(run):
    """A local file that is missing is for the job to report."""
    return [path for path in run.outside_weights if path in plan.hub_weights]


def label_tables(fold, *splits):
    return [timelines_path(fold.folder), hashes_path(fold.folder), *(split_path(fold.folder, each) for each in splits)]


def steps_inputs(wildcards):
    steps = pending.steps[wildcards.steps]
    return [as_read_path(steps.fold.folder), *steps.archives]


def steps_table(run):
    return [run.steps.table] if run.steps else []


def training_inputs(wildcards):
    run = pending.trainings[wildcards.trained]
    read = [plan.inference_input(teacher) for teacher in run.teachers] if run.is_on_top else [plan.training_input(run)]
    earlier = [each.folder.model for each in (run.earlier, *run.cross_fitted) if each]
    return {
        "stores": [file for stores in dict.fromkeys(read) for file in pending.files_of(stores)],
        "labels": label_tables(run.fold, "train", run.validation_split),
        "steps": steps_table(run),
        "weights": hub_weights(run),
        # Not within a cluster's job, which would take those models for outputs of its own, to be made again.
        "earlier_stage": earlier if workflow.is_main_process else [],
    }


def pilot_inputs(wildcards):
    """A stage that reads another's features is timed on noise, so it waits for no training."""
    run = plan.runs[wildcards.piloted]
    stores = [] if plan.reads_trained_features(run) else pending.files_of(plan.training_input(run))
    return [*stores, *label_tables(run.fold, "train"), *steps_table(run), *hub_weights(run)]


def prediction_inputs(wildcards):
    """No labels among them, unless the variant asks for the true history."""
    tested, true_history = pending.predictions[wildcards.predictions]
    (run, fold), below = tested, plan.predictions_below(tested)
    return {
        "model": run.folder.model,
        "stores": [] if below else pending.files_of(plan.inference_input(run, fold)),
        "below": [below] if below and workflow.is_main_process else [],  # as for a training's earlier stage
        "labels": label_tables(fold, "val", "test") if true_history else label_tables(fold),
        "trained_on": label_tables(run.fold),
    }


def cases_inputs(wildcards):
    cases = pending.cases[wildcards.cases]
    stores = {file for run in cases.runs for file in pending.files_of(plan.inference_input(run))}
    return [*scored_files([cases.panel]), *sorted(stores)]


def scored_files(panels):
    runs = [(row, run) for panel in panels for row in panel.rows for run in row.runs]
    models = [stage.model for row, run in runs if row.origin != "predictions" for stage in run.stages]
    folders = [Path(folder) for panel in panels for folder in panel.labels.values()]
    labels = [path for folder in folders for path in (hashes_path(folder), *(split_path(folder, split) for split in SPLITS))]
    labels += [Path(table) for _, run in runs for table in run.steps]
    labels += [hashes_path(Path(run.elsewhere.labels)) for _, run in runs if run.elsewhere]
    return list(dict.fromkeys([*(row.predictions(run) for row, run in runs), *models, *labels]))


@cache
def require_final_models_once():
    if workflow.is_main_process:
        with exit_on_bad_input():
            require_final_models(plan)


def final_models(_wildcards):
    require_final_models_once()
    return [RESULTS / f"final/{dataset}.safetensors" for dataset in plan.finals]


def final_inputs(wildcards):
    require_final_models_once()
    final = plan.finals[wildcards.final]
    models = [run.folder.model for run in final.runs]
    return [*models, *label_tables(final.runs[0].fold, *SPLITS), *scored_files([final.held_out])]


def cases_files(table="table3"):
    return [RESULTS / "cases" / f"{id}.json" for id in pending.all_cases if table == "table3"]
