"""The part of `mosformer check` that is about the runs: whether their models can be built, and the disk they need."""

from collections.abc import Mapping
from typing import NamedTuple

from mosformer.datasets.features.reading import FeatureLayout
from mosformer.errors import Findings, noting
from mosformer.inference.model import Model
from mosformer.methods.models import import_for_dataset
from mosformer.methods.stages import StartingWeights
from mosformer.methods.start import new_model, with_features_like
from mosformer.plan.data import PlannedData
from mosformer.plan.features import PlannedFeatures
from mosformer.plan.plan import Plan
from mosformer.plan.runs import PlannedRun
from mosformer.runs.folder import STALE_ADVICE, describe_stale

# Three resume states while one is written, each with the weights, two moments and the best weights.
_COPIES_WHILE_TRAINING = 12
_UNKNOWN_FEATURES = FeatureLayout("", seconds=0, channels=1, columns=[])


class Sizes(NamedTuple):
    """In bytes."""

    trained_weights: int = 0
    features_a_second: int = 0  # that are stored for it


def check_runs(
    plan: Plan,
    layouts: Mapping[PlannedData, FeatureLayout],
    seconds: Mapping[PlannedData, Mapping[str, int]],
    findings: Findings,
) -> int:
    """Returns the bytes that the unfinished runs need, if all train at once, with the features that they read."""
    if plan.outdated_runs:
        found = findings.problems if plan.settings.stale == "stop" else findings.warnings
        found.append(f"{describe_stale(plan.outdated_runs)}. {STALE_ADVICE}")
    runs = plan.runs_in(plan.comparison())
    unfinished = [run for run in runs if not run.folder.model.exists()]
    findings.facts.append(f"{len(unfinished)} of {len(runs)} models have yet to be made")
    sizes = _try_each_kind(plan, unfinished, layouts, findings)
    features = _feature_bytes(plan, sizes, seconds)
    if features:
        findings.facts.append(f"what encoders and earlier stages store will take {features / 1e9:.1f} GB")
    return _COPIES_WHILE_TRAINING * sum(size.trained_weights for size in sizes.values()) + features


def _try_each_kind(
    plan: Plan, runs: list[PlannedRun], layouts: Mapping[PlannedData, FeatureLayout], findings: Findings
) -> dict[PlannedRun, Sizes]:
    """One model is built for all the runs of a variant, unless their datasets' features may differ in width."""
    kinds = {run: (run.name, run.fold.data if run.training.model.features else None) for run in runs}
    sizes = {}
    for kind, run in {kind: run for run, kind in kinds.items()}.items():
        with noting(findings.problems):
            sizes[kind] = _try_model(plan, run, layouts.get(run.fold.data, _UNKNOWN_FEATURES))
    return {run: sizes.get(kind, Sizes()) for run, kind in kinds.items()}


def _try_model(plan: Plan, run: PlannedRun, layout: FeatureLayout) -> Sizes:
    """Builds it with all the weights that are at hand."""
    to_fetch = {path for path in run.outside_weights if path in plan.hub_weights and not path.exists()}
    description = run.training.model
    if description.features:
        description = with_features_like(description, layout)
    if run.checkpoint:
        if not to_fetch:
            import_for_dataset(run.checkpoint_files, description)
        return Sizes()
    initial, encoder = (None if path in to_fetch else path for path in (run.initial_weights, run.encoder_weights))
    training = run.training.model_copy(update={"model": description})
    model = new_model(
        training, StartingWeights(initial=initial, encoder=encoder), stores=plan.training_input(run).folder
    )
    return Sizes(sum(parameter.nbytes for parameter in model.trained_parameters().values()), _stored_a_second(model))


def _stored_a_second(model: Model) -> int:
    source = model.feature_source
    return source.stored_as.itemsize * source.feature_channels * (1 + source.altered_copies) if source else 0


def _feature_bytes(
    plan: Plan, sizes: Mapping[PlannedRun, Sizes], seconds: Mapping[PlannedData, Mapping[str, int]]
) -> int:
    """Runs that share their features count them once."""
    readers = {plan.training_input(run): run for run in sizes}
    readers |= {plan.inference_input(run, fold): run for run, fold in plan.transfers if run in sizes}
    return sum(
        sizes[run].features_a_second * seconds[stores.data].get(video, 0)
        for stores, run in readers.items()
        if isinstance(stores, PlannedFeatures)
        for video in stores.pending
    )
