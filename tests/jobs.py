"""The workflow's stages without Snakemake, in this process: starting torch takes longer than a tiny job does."""

from mosformer.config.files import read_usual_file
from mosformer.config.section import merge
from mosformer.config.settings import load_settings
from mosformer.plan.plan import Plan
from mosformer.stages.encode import EncodeStage
from mosformer.stages.extract import ExtractStage, FeatureFilesStage
from mosformer.stages.labels import AlignStage, LabelsStage, StepsStage
from mosformer.stages.predict import OtherPredictionsStage, PredictStage
from mosformer.stages.reports import scored_files
from mosformer.stages.train import ImportStage, TrainStage

UP_TO_MODELS = (
    LabelsStage,
    StepsStage,
    ExtractStage,
    FeatureFilesStage,
    AlignStage,
    TrainStage,
    ImportStage,
    EncodeStage,
)


def plan_here(with_final=False, **overrides):
    return Plan(load_settings(merge(read_usual_file(), overrides)), with_final=with_final)


def run_pending_jobs(**overrides):
    """Make every model, and the predictions that are scored, for this folder's `config.yaml`. Return the plan."""
    plan = plan_here(**overrides)
    targets, waiting = [], {}
    for stage_type in (*UP_TO_MODELS, PredictStage, OtherPredictionsStage):
        stage = stage_type(plan)
        for id, item in stage.pending.items():
            waiting |= dict.fromkeys(stage.outputs_of(id), (stage, id, stage.inputs(item)))
            targets += stage.outputs_of(id) if stage_type in UP_TO_MODELS else []

    def make(path):
        if path in waiting:
            stage, id, inputs = waiting[path]
            for output in stage.outputs_of(id):
                del waiting[output]
            for each in inputs:
                make(each)
            type(stage).work(stage.job(stage.pending[id]), *stage.outputs_of(id))

    plan.ledger.write()
    panels = [*plan.comparison().panels, *(final.held_out for final in plan.finals.values())]
    for path in [*targets, *scored_files(panels)]:
        make(path)
    return plan
