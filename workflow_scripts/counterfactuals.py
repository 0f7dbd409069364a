"""Works out the cases of Table 3."""

from collections.abc import Mapping
from pathlib import Path

from mosformer.config.reports import Case
from mosformer.config.settings import phase_ids
from mosformer.errors import InputError, suggest
from mosformer.evaluation.cases import CASES, commonest, found_cases
from mosformer.evaluation.results import Results
from mosformer.formats.label_tables import read_hashes, read_label_table, split_path, timelines_path
from mosformer.formats.model_header import model_checksum
from mosformer.formats.origins import write_origin
from mosformer.formats.predictions import read_predictions
from mosformer.formats.stores import Stores
from mosformer.formats.timelines import read_timelines
from mosformer.inference.videos import on_timeline
from mosformer.layers.device import choose_device
from mosformer.methods.models import load_run
from mosformer.methods.mosformer.stream import Erasure, outcome, predict_without
from mosformer.plan.jobs import CasesJob
from mosformer.runs.comparison import Run
from mosformer.runs.origins import cases_origin
from workflow_scripts.gpu import take_gpu
from workflow_scripts.job import run


def counterfactuals(job: CasesJob, record: Path) -> None:
    results, settings = Results(job.panel), job.settings
    checksums = [model_checksum(run.stages[-1].model) for row in job.panel.rows for run in row.runs]
    origin = cases_origin(checksums, {fold: read_hashes(Path(folder)) for fold, folder in job.panel.labels.items()})
    cases = settings.cases or list(found_cases(results, settings))[: settings.found]
    CASES.write_json(record, found=not settings.cases, cases=[_work_out(case, results, job.stores) for case in cases])
    write_origin(record, origin)


def _work_out(case: Case, results: Results, stores: Mapping[str, Stores]) -> Mapping[str, object]:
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


if __name__ == "__main__":
    run(counterfactuals, first=take_gpu)
