"""The workflow's stages without Snakemake, in this process: starting torch takes longer than a tiny job does."""

from mosformer.config.files import read_usual_file
from mosformer.config.section import merge
from mosformer.config.settings import load_settings
from mosformer.plan.plan import Plan
from mosformer.stages.encode import EncodeStage
from mosformer.stages.extract import ExtractStage, FeatureFilesStage
from mosformer.stages.labels import AlignStage, LabelsStage, TracksStage
from mosformer.stages.predict import OtherPredictionsStage, PredictStage
from mosformer.stages.reports import scored_files
from mosformer.stages.train import ImportStage, TrainStage
from mosformer.stages.tuning import GridsStage

UP_TO_MODELS = (
    LabelsStage,
    TracksStage,
    ExtractStage,
    FeatureFilesStage,
    AlignStage,
    TrainStage,
    ImportStage,
    EncodeStage,
)


def plan_here(with_final=False, **overrides):
    return Plan(load_settings(merge(read_usual_file(), overrides)), with_final=with_final)


def make(plan, paths):
    """Run the pending jobs that these files need, each after those that its stage says it waits for."""
    waiting = {}
    for stage in (stage_type(plan) for stage_type in (*UP_TO_MODELS, PredictStage, OtherPredictionsStage, GridsStage)):
        for id, item in stage.pending.items():
            waiting |= dict.fromkeys(stage.outputs_of(id), (stage, id, item))

    def visit(path):
        if path in waiting:
            stage, id, item = waiting[path]
            for output in stage.outputs_of(id):
                del waiting[output]
            for each in stage.inputs(item):
                visit(each)
            type(stage).work(stage.job(item), *stage.outputs_of(id))

    plan.ledger.write()
    for path in paths:
        visit(path)


def run_tuning(**overrides):
    """Score the grids of the tables, and return the plan with their best points."""
    plan = plan_here(**overrides)
    make(plan, GridsStage(plan).outputs_of("tables"))
    return plan_here(**overrides)


def run_pending_jobs(**overrides):
    """Make every model, and the predictions that are scored, for this folder's `config.yaml`. Return the plan."""
    plan = plan_here(**overrides)
    if scopes := list((grids := GridsStage(plan)).pending):
        make(plan, [grids.outputs_of(scope)[0] for scope in scopes])
        plan = plan_here(**overrides)
    stages = [stage_type(plan) for stage_type in UP_TO_MODELS]
    models = [path for stage in stages for id in stage.pending for path in stage.outputs_of(id)]
    panels = [*plan.comparison().panels, *(final.held_out for final in plan.finals.values())]
    make(plan, [*models, *scored_files(panels)])
    return plan
