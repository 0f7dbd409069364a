"""The process that trains a model through the workflow, and then recognises the operations that have no phases yet.

It keeps nothing in memory that matters. Started again after any kind of end, it goes on where it was.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import yaml

from mosformer.app.cases import Case, per_second, read_case, read_cases
from mosformer.app.database import StudyFolder, now
from mosformer.app.recordings import measured
from mosformer.app.tasks import DISK_FULL, in_plain_words
from mosformer.app.training import (
    LOG_FILE,
    PROGRESS_FILE,
    SETTINGS_FILE,
    TrainedModel,
    classes_to_learn,
    expected_seconds,
    has_no_room,
    labels_digest,
    latest_model,
    read_models,
    to_recognise,
    usable_cores,
)
from mosformer.config.files import USUAL_FILE, read_yaml
from mosformer.config.section import merge
from mosformer.datasets.corrections import CORRECTION, CORRECTION_SUFFIX
from mosformer.errors import InputError, Stopped
from mosformer.formats.files import atomic, write_text
from mosformer.formats.model_file import model_checksum, read_card
from mosformer.formats.phases import find_segments
from mosformer.inference.model import Model
from mosformer.layers.device import named_device
from mosformer.methods.models import load
from mosformer.predict import Prediction
from mosformer.skimming import GLANCE_EVERY
from mosformer.study.results import Result, prediction_flags, recording_flags
from mosformer.study.review import as_segments
from mosformer.study.run import recognise
from mosformer.watch.monitor import PROGRESS_VARIABLE
from mosformer.watch.progress import rough_duration

_SECONDS_TO_STOP = 20


def work(folder: StudyFolder, lock: int) -> None:
    with folder.reading() as db:
        cases, model = read_cases(db), latest_model(db)
        classes, trained = classes_to_learn(db, cases), db.setting("training").get("model")
    digest = labels_digest(cases, list(classes))
    if not model or (model.learnt_from != digest and model.id != trained):
        (folder.training / PROGRESS_FILE).unlink(missing_ok=True)
        _tell(folder, stage="training", expected=expected_seconds(cases, model))
        _write_project(folder, [case for case in cases if case.is_done], classes)
        model = _keep_model(folder, _run_workflow(folder, cases, lock), digest, list(classes))
    _recognise(folder, model)


def _tell(folder: StudyFolder, state: str = "running", **news: object) -> None:
    with folder.writing() as db:
        if db.setting("training")["state"] != "running":
            raise Stopped
        db.set_setting("training", {"state": state, **news})


def _name(case: Case) -> str:
    return f"operation-{case.id}"


def _write_project(folder: StudyFolder, cases: Sequence[Case], classes: Mapping[int, str]) -> None:
    """Write the labels and the configuration. Reviewed operations are corrections, which are never tested on."""
    places = {"labelled": folder.training / "labels", "reviewed": folder.training / "corrections"}
    for place in places.values():
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir()
    for case in cases:
        case.require_recording(folder)
        segments = [
            {"start": start, "end": end, "phase_name": classes[phase]}
            for start, end, phase in find_segments(per_second(case.segments, case.seconds))
        ]
        saved = {"video": _name(case), "recording": case.recording, "saved": case.heads["first"].time}
        file = places[case.status] / f"{_name(case)}{CORRECTION_SUFFIX}"
        CORRECTION.write_json(file, **saved, unit="seconds", segments=segments)
    parts = {_name(case): list(map(str, case.paths(folder))) for case in cases}
    dataset = {
        "title": "this study",
        "source": ["labels", *(path for paths in parts.values() for path in paths)],
        "parts": parts,
        "frames_every": GLANCE_EVERY,
        "phases": list(classes.values()),
        "labels": {"file": f"{{video}}{CORRECTION_SUFFIX}"},
        "corrections": {"folder": "corrections"},
        "random_splits": {"videos": [_name(case) for case in cases if case.status == "labelled"]},
    }
    ours = {"preset": "laptop", "use_variants": ["E", "E-offline"], "use_datasets": "study", "stale": "retrain"}
    own = read_yaml(file) if (file := folder.path / SETTINGS_FILE).exists() else {}
    write_text(folder.training / USUAL_FILE, yaml.safe_dump(merge({**ours, "datasets": {"study": dataset}}, own)))


def _run_workflow(folder: StudyFolder, cases: Sequence[Case], lock: int) -> Path:
    progress = folder.training / PROGRESS_FILE
    command = [sys.executable, "-m", "mosformer", "run", "--cores", str(usable_cores()), "final"]
    # It shares the lock, so that no second one starts if this process alone is killed.
    workflow = subprocess.Popen(command, env={**os.environ, PROGRESS_VARIABLE: str(progress)}, pass_fds=[lock])
    try:
        status = workflow.wait()
    except Stopped:  # The whole group was told, and the jobs are saving their work.
        with suppress(subprocess.TimeoutExpired):
            workflow.wait(_SECONDS_TO_STOP)
        raise
    if status:
        raise InputError(_why_it_failed(folder, cases))
    return folder.training / "results" / read_yaml(folder.training / USUAL_FILE)["preset"] / "final/study.safetensors"


def _why_it_failed(folder: StudyFolder, cases: Sequence[Case]) -> str:
    if has_no_room(folder):
        return DISK_FULL
    log = folder.training / LOG_FILE
    errors = re.findall(r"mosformer: error: (.*)", log.read_text(errors="replace"))
    names = {_name(case): case.name for case in cases}
    cause = re.sub(r"operation-\d+", lambda found: names.get(found[0], found[0]), errors[0]) if errors else "no reason"
    return f"The training failed: {cause.rstrip('.')}. The details are in {log}."


def _keep_model(folder: StudyFolder, file: Path, digest: str, phases: list[int]) -> TrainedModel:
    card = read_card(file)
    assert card
    with folder.writing() as db:
        row = {"checksum": model_checksum(file), "learnt_from": digest, "card": card.model_dump(mode="json")}
        id = db.insert("models", made=now(), phases=phases, **row)
        model = read_models(db)[id]
        for suffix in (".safetensors", ".md"):
            with atomic((folder.models / model.file_name).with_suffix(suffix)) as copy:
                shutil.copyfile(file.with_suffix(suffix), copy)
        db.set_setting("training", {**db.setting("training"), "stage": "recognising", "model": id})
    return model


def _recognise(folder: StudyFolder, trained: TrainedModel) -> None:
    with folder.reading() as db:
        waiting = to_recognise(read_cases(db), trained)
    offline = trained.card.offline_held_out is not None
    model = load(folder.models / trained.file_name, offline).to(named_device(None))
    sizes, start, problems = [sum(part["bytes"] for part in case.parts) for case in waiting], monotonic(), []
    for index, case in enumerate(waiting):
        done, progress = sum(sizes[:index]), dict[str, Any]()
        if done:
            progress["time_left"] = f"about {rough_duration((monotonic() - start) * sum(sizes[index:]) / done)} left"
        text = f"{case.name}, {index + 1} of {len(waiting)}"
        _tell(folder, stage="recognising", model=trained.id, text=text, share=done / sum(sizes), **progress)
        try:
            case.require_recording(folder)
            _recognise_one(folder, measured(folder, case), model, trained)
        except InputError as error:
            problems.append(f"{case.name}: {in_plain_words(error)}")
            if not case.absence(folder):
                with folder.writing() as db:
                    db.update("operations", case.id, problem=in_plain_words(error))
    _tell(folder, "done", recognised=len(waiting) - len(problems), problems=problems)


def _recognise_one(folder: StudyFolder, case: Case, model: Model, trained: TrainedModel) -> None:
    operation = case.operation(folder, is_anonymous=True)
    phases, confidences = recognise(model, operation)
    seconds = np.minimum(np.arange(case.seconds), len(phases) - 1)  # since it may count one more, or one less
    phases, confidences = phases[seconds], confidences[seconds]
    parts = case.named_parts(is_anonymous=True)
    result = Result(operation, Prediction(case.study_id, list(trained.card.phases), phases, confidences, parts=parts))
    flags = [flag for flag in recording_flags(result) if flag not in case.flags]
    with folder.writing() as db:
        if read_case(db, case.id).work():  # Someone has begun on it meanwhile.
            return
        db.update("operations", case.id, problem="")
        db.execute("DELETE FROM predictions WHERE operation = ?", [case.id])
        db.insert(
            "predictions",
            operation=case.id,
            model=trained.id,
            confidence=result.confidence,
            flags=[*flags, *prediction_flags(result, trained.card)],
            segments=as_segments(np.array(trained.phases)[phases]),
            confidences=confidences.astype("<f4").tobytes(),
        )


def _on_stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Stopped


def main(path: str, lock: str) -> None:
    folder = StudyFolder(Path(path))
    signal.signal(signal.SIGTERM, _on_stop)
    try:
        work(folder, int(lock))
    except Stopped:
        os.killpg(0, signal.SIGKILL)  # whatever is left of its own group
    except Exception as error:
        with suppress(Stopped):
            _tell(folder, "failed", problem=in_plain_words(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
