"""The workflow's jobs without Snakemake, in this process: starting torch takes longer than a tiny job does."""

from mosformer.config.files import read_usual_file
from mosformer.config.section import merge
from mosformer.config.settings import load_settings
from mosformer.formats.label_tables import as_read_path
from mosformer.plan.jobs import (
    AlignJob,
    EncodeJob,
    ExtractJob,
    LabelsJob,
    OtherPredictionsJob,
    PredictJob,
    StepsJob,
    TrainJob,
)
from mosformer.plan.pending import Pending
from mosformer.plan.plan import Plan
from workflow_scripts import (
    align,
    encode,
    extract,
    import_checkpoint,
    predict,
    read_labels,
    read_predictions,
    read_steps,
    train,
)


def plan_here(with_final=False, **overrides):
    return Plan(load_settings(merge(read_usual_file(), overrides)), with_final=with_final)


def run_pending_jobs(**overrides):
    """All that leads to predictions, for the `config.yaml` of the working folder. Returns the plan."""
    pending = Pending(plan := plan_here(**overrides))
    plan.ledger.write()
    for fold in pending.unread.values():
        read_labels.read(LabelsJob(location=fold.data.location, dataset=fold.dataset), as_read_path(fold.folder))
    for steps in pending.steps.values():
        read_steps.read(StepsJob.of(steps), steps.table)
    for store in pending.stores.values():
        extract.extract(ExtractJob.of(store.data, [store.video]), store.data.store(store.video))
    for fold in pending.unaligned.values():
        align.align(AlignJob(dataset=fold.dataset, as_read=as_read_path(fold.folder), stores=fold.data.folder))

    def make_features(features):
        for id, part in pending.parts.items():
            if part.features is features:
                encode.encode(EncodeJob.of(part), plan.results / f"features/{id}.json")

    for run in plan.runs.values():  # earlier stages come first
        make_features(plan.training_input(run))
        if not run.folder.model.exists():
            make = import_checkpoint.import_as_run if run.checkpoint else train.train
            make(TrainJob.of(run, plan), run.folder.model)
    for run, fold in plan.transfers:
        make_features(plan.inference_input(run, fold))
    rows = [row for panel in plan.comparison().panels for row in panel.rows]
    rows += [row for final in plan.finals.values() for row in final.held_out.rows]
    wanted = {row.predictions(run) for row in rows for run in row.runs}
    wanted |= {plan.predictions_below(each.tested) for each in pending.predictions.values() if each.table in wanted}
    for id, predictions in pending.predictions.items():
        if (table := plan.results / f"runs/{id}.parquet") in wanted:
            predict.predict(PredictJob.of(predictions, plan), table)
    for id, (fold, folder, layout) in pending.others.items():
        job = OtherPredictionsJob(folder=folder, layout=layout, dataset=fold.dataset, labels=fold.folder)
        read_predictions.read(job, plan.results / f"others/{id}/predictions.parquet")
    return plan
