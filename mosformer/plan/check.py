"""`mosformer check` finds all that can be known to be wrong before any GPU time is spent."""

import logging
import math
import shutil
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from mosformer.config.section import fingerprint
from mosformer.config.splits import SPLITS
from mosformer.datasets.corrections import reviewed_labels
from mosformer.datasets.download import require_licence
from mosformer.datasets.features import FeatureLayout
from mosformer.datasets.labels.reading import read_labels
from mosformer.datasets.splits import read_splits
from mosformer.errors import Findings, list_some, noting
from mosformer.formats.phases import Phases
from mosformer.inference.model import Model
from mosformer.layers.device import INSTALL_ADVICE, device_name, gpu_fault
from mosformer.methods.models import import_for_dataset
from mosformer.methods.stages import StartingWeights
from mosformer.methods.start import new_model, with_features_like
from mosformer.plan.check_inputs import check_features, check_videos
from mosformer.plan.data import PlannedData
from mosformer.plan.features import PlannedFeatures
from mosformer.plan.gpus import visible_cards
from mosformer.plan.plan import Plan
from mosformer.plan.runs import PlannedRun
from mosformer.plan.work import download_notice, missing_downloads
from mosformer.runs.folder import STALE_ADVICE, describe_stale

# Three resume states while one is written, each with the weights, two moments and the best weights.
_COPIES_WHILE_TRAINING = 12
_UNKNOWN_FEATURES = FeatureLayout("", seconds=0, channels=1, columns=[])


def check_plan(plan: Plan) -> Findings:
    findings, log = Findings(), logging.getLogger("mosformer")
    log.handlers, log.propagate = [findings], False
    try:
        needs: Counter[Path] = Counter()
        layouts: dict[PlannedData, FeatureLayout] = {}
        seconds: dict[PlannedData, dict[str, int]] = {}
        for data in plan.data.values():
            downloads = missing_downloads(plan, data)
            awaited = {kind for download in downloads.values() for kind in download.holds}
            labels = {} if data.dataset.synthetic or "labels" in awaited else _check_labels(plan, data, findings)
            if data.dataset.features_file:
                found = {} if "videos" in awaited else check_features(data, labels, findings)
                seconds[data] = {video: layout.seconds for video, layout in found.items()}
                if found:
                    layouts[data] = next(iter(found.values()))
                a_second = 4 * layouts[data].channels if found else 0
            else:
                seconds[data] = check_videos(data, labels, "videos" in awaited, findings)
                a_second = 3 * data.frames.size**2
            needs[plan.results] += a_second * sum(seconds[data].get(video, 0) for video in data.pending)
            for path, download in downloads.items():
                needs[path.parent] += download.expected_bytes or 0
        for fold in plan.folds.values():
            with noting(findings.problems):
                fold.require_no_copies()
        _check_downloads(plan, findings)
        _check_transfers(plan, layouts, findings)
        needs[plan.results] += check_runs(plan, layouts, seconds, findings)
        _check_disks(needs, findings)
        _check_devices(plan, findings)
    finally:
        log.handlers, log.propagate = [], True
    return findings


def _check_labels(plan: Plan, data: PlannedData, findings: Findings) -> dict[str, Phases]:
    dataset, source = data.dataset, data.source
    with noting(findings.problems):
        source.find(map(dataset.label_name, dataset.own_videos))
    found = {video: source.matches(dataset.label_name(video)) for video in dataset.own_videos}
    labels = read_labels({video: files[0] for video, files in found.items() if files}, dataset, findings.problems)
    with noting(findings.problems):
        labels |= reviewed_labels(dataset)
    for fold in plan.folds_of(data):
        with noting(findings.problems):
            splits = read_splits(fold.dataset, source)
            for split in SPLITS:
                seen = [np.unique(labels[video]) for video in splits.of(split) if video in labels]
                absent = [name for phase, name in enumerate(dataset.phases) if not any(phase in each for each in seen)]
                if seen and absent:
                    where = f"{split} split of fold {fold.number}" if dataset.has_folds else f"{split} split"
                    findings.warnings.append(f"{data.name}: the {where} lacks {list_some(absent)}")
    for tracks in plan.tracks_of(data):
        with noting(findings.problems):
            if not tracks.is_read and (phases := tracks.fold.labels):
                tracks.wanted.gather(phases, source)
    return labels


def _check_downloads(plan: Plan, findings: Findings) -> None:
    if notice := download_notice(plan):
        findings.facts.append(notice)
    for data in plan.data.values():
        with noting(findings.problems):
            if missing_downloads(plan, data):
                require_licence(
                    data.dataset.licence, plan.settings.accept_licences, f"{data.name}: {data.dataset.licence}."
                )
    findings.facts += [f"To download: {name}" for path, name in plan.hub_weights.items() if not path.exists()]


def _check_transfers(plan: Plan, layouts: Mapping[PlannedData, FeatureLayout], findings: Findings) -> None:
    for (run, fold), transfer in plan.transfers.items():
        with noting(findings.problems):
            if run.fold.data in layouts and fold.data in layouts:
                transfer.require_same_features(layouts[run.fold.data], layouts[fold.data])


def _check_disks(needs: Counter[Path], findings: Findings) -> None:
    disks: dict[int, tuple[Path, list[Path]]] = {}
    for path in needs:
        existing = next(each for each in (path.absolute(), *path.absolute().parents) if each.exists())
        disks.setdefault(existing.stat().st_dev, (existing, []))[1].append(path)
    for existing, paths in disks.values():
        needed, free = sum(needs[path] for path in paths), shutil.disk_usage(existing).free
        line = f"disk of {list_some(paths)}: up to {_gigabytes(needed)} needed, {_gigabytes(free)} free"
        (findings.problems if needed > free else findings.facts).append(line)


def _gigabytes(size: int) -> str:
    """Round up, so that a small need does not read as none."""
    return f"{math.ceil(size / 1e8) / 10} GB"


def _check_devices(plan: Plan, findings: Findings) -> None:
    compute = plan.settings.compute
    # The driver counts cards that torch does not see, such as with a build for the CPU.
    faults = {index: gpu_fault(index) for index in range(torch.cuda.device_count() or len(visible_cards()))}
    gpus = [torch.device("cuda", index) for index, fault in faults.items() if not fault]
    findings.facts.append(f"devices: {'; '.join(map(device_name, [*gpus, torch.device('cpu')]))}")
    for fault in dict.fromkeys(fault for fault in faults.values() if fault and compute.gpus):
        (findings.warnings if compute.allow_cpu else findings.problems).append(f"{fault}. {INSTALL_ADVICE}")
    if len(gpus) < compute.gpus:
        findings.warnings.append(
            f"`compute.gpus` is {compute.gpus}, but this machine has {len(gpus)}; a cluster's nodes may, "
            "and the pilot tries theirs"
        )


class Sizes(NamedTuple):
    """The bytes that a run takes on disk."""

    trained_weights: int = 0
    features_a_second: int = 0  # that are stored for it


def check_runs(
    plan: Plan,
    layouts: Mapping[PlannedData, FeatureLayout],
    seconds: Mapping[PlannedData, Mapping[str, int]],
    findings: Findings,
) -> int:
    """Check the runs, and return the bytes that the unfinished ones and their features need if all train at once."""
    if plan.outdated_runs:
        found = findings.problems if plan.settings.stale == "stop" else findings.warnings
        found.append(f"{describe_stale(plan.outdated_runs)}. {STALE_ADVICE}")
    runs = plan.runs_for_tables()
    unfinished = [run for run in runs if not run.folder.model.exists()]
    findings.facts.append(f"{len(unfinished)} of {len(runs)} models have yet to be made")
    sizes = _try_each_kind(plan, unfinished, layouts, findings)
    features = _feature_bytes(plan, sizes, seconds)
    if features:
        findings.facts.append(f"the stored features will take {_gigabytes(features)}")
    return _COPIES_WHILE_TRAINING * sum(size.trained_weights for size in sizes.values()) + features


def _try_each_kind(
    plan: Plan, runs: list[PlannedRun], layouts: Mapping[PlannedData, FeatureLayout], findings: Findings
) -> dict[PlannedRun, Sizes]:
    """One model is built for all the runs of a variant, unless their networks or their features may differ."""

    def kind_of(run: PlannedRun) -> tuple[str, str, PlannedData | None]:
        model = run.training.model
        return run.name, fingerprint(model.settings), run.fold.data if model.features else None

    kinds = {run: kind_of(run) for run in runs}
    sizes = {}
    for kind, run in {kind: run for run, kind in kinds.items()}.items():
        with noting(findings.problems):
            sizes[kind] = _try_model(plan, run, layouts.get(run.fold.data, _UNKNOWN_FEATURES))
    return {run: sizes.get(kind, Sizes()) for run, kind in kinds.items()}


def _try_model(plan: Plan, run: PlannedRun, layout: FeatureLayout) -> Sizes:
    """Build a run's model with all the weights that are at hand."""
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
