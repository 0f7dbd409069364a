"""The stage that works out the cases of Table 3, in which phases are erased from MoSFormer's history."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mosformer.config.method import DEFAULT_METHOD
from mosformer.config.reports import Case, Table3Settings
from mosformer.config.section import Section, fingerprint
from mosformer.config.settings import phase_ids
from mosformer.errors import InputError, suggest
from mosformer.evaluation.results import Results
from mosformer.formats.model_file import model_checksum
from mosformer.formats.origins import Origin, write_origin
from mosformer.formats.phases import UNLABELLED, Phases, find_segments
from mosformer.formats.stores import Stores
from mosformer.formats.tables import (
    read_hashes,
    read_label_table,
    read_predictions,
    read_timelines,
    split_path,
    timelines_path,
)
from mosformer.migrations import in_folder_name
from mosformer.plan.plan import Plan
from mosformer.plan.runs import PlannedRun
from mosformer.report.tables import CASES
from mosformer.runs.comparison import Comparison, Panel, Run
from mosformer.stages import Files, WorkflowStage
from mosformer.stages.reports import scored_files
from mosformer.versions import CASES_VERSION

log = logging.getLogger(__name__)

_WITHOUT_LOOKS = {"title": "", "description": "", "is_ours": False}


class CasesJob(Section):
    panel: Panel  # with two rows: the baseline, then M
    settings: Table3Settings
    stores: dict[str, Stores]  # by a run's folder


def cases_origin(checksums: Iterable[str], hashes: Mapping[int, Mapping[str, str]]) -> Origin:
    """Describe what the cases are made from: the models of all runs, and the hashes of each fold."""
    of_folds = {f"fold {fold} {name}": digest for fold, named in hashes.items() for name, digest in named.items()}
    return {f"model {index}": checksum for index, checksum in enumerate(checksums)} | of_folds


def counterfactuals(job: CasesJob, record: Path) -> None:
    results, settings = Results(job.panel), job.settings
    checksums = [model_checksum(run.stages[-1].model) for row in job.panel.rows for run in row.runs]
    origin = cases_origin(checksums, {fold: read_hashes(Path(folder)) for fold, folder in job.panel.labels.items()})
    cases = settings.cases or list(found_cases(results, settings))[: settings.found]
    CASES.write_json(record, found=not settings.cases, cases=[_work_out(case, results, job.stores) for case in cases])
    write_origin(record, origin)


def commonest(phases: Phases) -> int:
    return int(np.bincount(phases - UNLABELLED).argmax()) + UNLABELLED


def find_case(truth: Phases, baseline: Phases, ours: Phases, seconds: int) -> tuple[int, list[int]] | None:
    """Find the start of a clip where the baseline is wrong and M is right, and the phases to erase.

    The video is cut into clips. Of the longest stretch of such clips, each within one phase, the middle one is
    taken. As in the paper's cases, the phases after the baseline's answer are erased, up to the true one.
    """
    clips = [slice(start, start + seconds) for start in range(0, len(truth) - seconds + 1, seconds)]
    is_case = [
        len(set(truth[clip])) == 1
        and truth[clip.start] != UNLABELLED
        and commonest(baseline[clip]) != truth[clip.start] == commonest(ours[clip])
        for clip in clips
    ]
    if not (stretches := find_segments(np.where(is_case, 0, UNLABELLED))):
        return None
    first, stop, _ = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
    clip = clips[(first + stop) // 2]
    true_phase = int(truth[clip.start])
    return clip.start, list(range(min(commonest(baseline[clip]) + 1, true_phase), true_phase + 1))


def found_cases(results: Results, settings: Table3Settings) -> Iterator[Case]:
    """Yield a case for each test video that has one."""
    panel = results.panel
    for video, truth in results.test_labels.items():
        baseline, ours = (results.scored(row, results.first_run(row, video)).predicted[video] for row in panel.rows)
        if found := find_case(truth, baseline, ours, settings.seconds):
            start, erased = found
            erase = [panel.phases[phase] for phase in erased]
            yield Case(dataset=panel.dataset, video=video, start=start, end=start + settings.seconds, erase=erase)


def _work_out(case: Case, results: Results, stores: Mapping[str, Stores]) -> Mapping[str, object]:
    from mosformer.inference.videos import on_timeline
    from mosformer.layers.device import choose_device
    from mosformer.methods.models import load_run
    from mosformer.methods.mosformer.stream import Erasure, outcome, predict_without

    panel, origin = results.panel, f"table3.cases: {case.video}"
    baseline, ours = (
        results.first_run(row, case.video) if case.video in results.test_labels else row.runs[0] for row in panel.rows
    )
    labels = Path(panel.labels[baseline.fold])
    timelines = {timeline.video: timeline for timeline in read_timelines(timelines_path(labels))}
    if case.video not in timelines:
        raise InputError(f"{origin}: is not a video of {panel.dataset}; {suggest(case.video, timelines)}")
    timeline = timelines[case.video]
    if not timeline.start <= case.start < case.end <= timeline.stop:
        raise InputError(f"{origin}: {case.start}-{case.end} s is not within {timeline.start}-{timeline.stop} s")
    erased = tuple(phase_ids(case.erase, panel.phases, origin))

    def answer(compared: Run, erasure: Erasure = ()) -> int:
        folder = compared.stages[-1]
        saved = read_predictions(folder.predictions()).get(case.video)
        if saved is not None and not erasure:
            return commonest(saved[case.start : case.end])
        model = load_run(folder.model).to(choose_device())
        history = None if saved is None else on_timeline(saved, timeline)
        (video,) = model.videos_in(stores[compared.folder], [timeline])
        clip = case.start - timeline.start, case.end - timeline.start
        return outcome(predict_without(model, video, *clip, [erasure], history)[erasure]).phase

    truth = read_label_table(split_path(labels, timeline.split))[case.video]
    return {
        "video": case.video,
        "split": timeline.split,
        "start": case.start,
        "end": case.end,
        "erased": erased,
        "baseline": answer(baseline),
        "M": answer(ours),
        "after": answer(ours, erased),
        "truth": commonest(truth[case.start : case.end]),
    }


class PlannedCases(NamedTuple):
    runs: list[PlannedRun]
    panel: Panel  # with the baseline and M alone
    settings: Table3Settings


def plan_cases(plan: Plan) -> dict[str, PlannedCases]:
    """Plan the cases by id. Titles and other rows are left out, so that changing them runs no model again."""
    planned, settings = {}, plan.settings.table3
    for panel in plan.comparison().panels:
        data = next(data for data in plan.data.values() if data.name == panel.dataset)
        rows = [row.model_copy(update=_WITHOUT_LOOKS) for name in ("baseline", "M") if (row := panel.row(name))]
        named = [case for case in settings.cases if case.dataset == panel.dataset and case.video in data.dataset.videos]
        for case in settings.cases:
            if case.dataset == panel.dataset and case not in named:
                log.warning("table3.cases: %s is not a video of %s, and is left out", case.video, case.dataset)
        is_ours = all(plan.settings.variants[row.variant].method == DEFAULT_METHOD for row in rows)
        if panel.has_cases and is_ours and (named or panel.ablated):
            bare = {"title": "", "shown_as": "", "protocol": "pooled", "official": False, "ablated": True, "rows": rows}
            panel, own = panel.model_copy(update=bare), settings.model_copy(update={"cases": named})
            key = fingerprint(panel, own, in_folder_name("cases", CASES_VERSION))
            planned[f"{panel.dataset}/{key}"] = PlannedCases(plan.runs_in(Comparison(panels=[panel])), panel, own)
    return planned


class CasesStage(WorkflowStage[PlannedCases]):
    work, outputs = counterfactuals, ["{results}/cases/{id}.json"]

    def planned(self) -> dict[str, PlannedCases]:
        return self._cases

    @cached_property
    def _cases(self) -> dict[str, PlannedCases]:
        return plan_cases(self.plan)  # only once, since it may warn

    def is_done(self, cases: PlannedCases, output: Path) -> bool:
        if not output.exists():
            return False
        by_folder, folds = {str(run.folder.path): run for run in cases.runs}, {run.fold for run in cases.runs}
        checksums = [by_folder[run.folder].checksum for row in cases.panel.rows for run in row.runs]
        return self.plan.ledger.is_current(
            output,
            cases_origin(checksums, {fold.number: fold.all_hashes for fold in folds}),
            lambda: cases_origin(checksums, {fold.number: read_hashes(fold.folder) for fold in folds}),
        )

    def inputs(self, cases: PlannedCases) -> Files:
        stores = {file for run in cases.runs for file in self.plan.files_of(self.plan.inference_input(run))}
        return [*scored_files([cases.panel]), *sorted(stores)]

    def job(self, cases: PlannedCases) -> CasesJob:
        stores = {str(run.folder.path): self.plan.inference_stores(run, run.fold) for run in cases.runs}
        return CasesJob(panel=cases.panel, settings=cases.settings, stores=stores)
