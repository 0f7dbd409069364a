"""Starting, watching and stopping the process that trains and recognises, and advice on what to label."""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Lock
from typing import IO, Any, NamedTuple

from mosformer.app.cases import Case, read_cases
from mosformer.app.database import Database, StudyFolder
from mosformer.app.phases import NOT_SURGERY_ID, read_classes
from mosformer.app.tasks import DISK_FULL
from mosformer.config.section import fingerprint
from mosformer.errors import InputError
from mosformer.formats.model_file import FEWEST_HELD_OUT, HeldOut, ModelCard
from mosformer.formats.phases import NOT_SURGERY
from mosformer.report.wording import counted, durations_too_far, judge_durations
from mosformer.watch.monitor import Snapshot, read_progress
from mosformer.watch.progress import rough_duration

FEWEST_LABELLED = 3  # so that each can be tested by a model that has learnt from two others
SETTINGS_FILE = "settings.yaml"  # an expert's, which is laid over the workflow's configuration
LOG_FILE, PROGRESS_FILE = "training.log", "progress.json"
_MOST_RESTARTS = 3
_SHARE_TO_GO_BY = 2 / 3  # of the jobs, after which the workflow's own forecast is good
_BYTES_A_JOB, _FULL_BELOW_BYTES = 3 * 2**30, 2**27
# One core's time to encode a second of video, to tune on one operation, and for the other jobs of one model.
_FRAME_SECONDS, _TUNING_SECONDS, _OTHER_SECONDS = 0.02, 40, 60
_KILLED = "The training was ended from outside several times, perhaps for lack of memory. Close other programs."


class TrainedModel(NamedTuple):
    id: int
    made: str
    checksum: str
    learnt_from: str  # a digest of the labels
    phases: list[int]  # the study's id for each of its classes
    card: ModelCard  # with the names that the phases have today
    lacks: list[str]  # the phases that were added since

    @property
    def title(self) -> str:
        return f"model {self.id} of {self.made[:10]}, checksum {self.checksum}"

    @property
    def file_name(self) -> str:
        return f"model {self.id}.safetensors"

    @property
    def scores(self) -> HeldOut:
        return self.card.scores_of(is_offline=True)

    @property
    def verdict(self) -> str:
        if self.lacks:
            return f"Use its durations only after review: it was trained before you added {', '.join(self.lacks)}."
        return judge_durations(self.card, self.scores)

    @property
    def needs_review(self) -> bool:
        return self.scores.operations < FEWEST_HELD_OUT or bool(self.lacks or durations_too_far(self.card, self.scores))


def read_models(db: Database) -> dict[int, TrainedModel]:
    names, models = dict(read_classes(db)), {}
    for row in db.execute("SELECT * FROM models ORDER BY id"):
        card = _renamed(row["card"], [names[id] for id in row["phases"]])
        lacks = [name for id, name in names.items() if id not in (*row["phases"], NOT_SURGERY_ID)]
        models[row["id"]] = TrainedModel(**{**row, "card": card}, lacks=lacks)
    return models


def _renamed(card: dict[str, Any], names: Sequence[str]) -> ModelCard:
    today = dict(zip(card["phases"], names, strict=True))
    for phase in card["phases"].values():
        phase["followed_by"] = [today[name] for name in phase["followed_by"]]
    places = [(card, "phases")]
    for scores in filter(None, [card["held_out"], card.get("offline_held_out")]):
        places += [(scores, "durations"), (scores, "starts")]
    for owner, key in places:
        owner[key] = {today[name]: value for name, value in owner[key].items()}
    return ModelCard.parse(card, "a model's card")


def latest_model(db: Database) -> TrainedModel | None:
    return next(reversed(read_models(db).values()), None)


def labels_digest(cases: Sequence[Case], phases: Sequence[int]) -> str:
    """Digest all that a model learns from. Renaming an operation or a phase changes nothing."""
    done = sorted((case.id, case.status, case.segments) for case in cases if case.is_done)
    return fingerprint(done, sorted(phases))


def classes_to_learn(db: Database, cases: Sequence[Case]) -> dict[int, str]:
    """Not surgery is a class only if some operation has it."""
    used = {each["phase"] for case in cases if case.is_done for each in case.segments or []}
    return {id: name for id, name in read_classes(db) if id != NOT_SURGERY_ID or id in used}


def to_recognise(cases: Sequence[Case], model: TrainedModel | None) -> list[Case]:
    """A finished operation is never recognised again, and one under review keeps the phases that it began from."""
    waiting = [case for case in cases if case.status in ("unlabelled", "predicted", "failed")]
    return [case for case in waiting if not (model and case.predicted and case.predicted.model == model.id)]


class Trainer:
    """The worker holds a lock for as long as it lives. If it is wanted and that lock is free, it is started again."""

    def __init__(self, folder: StudyFolder) -> None:
        self.folder, self._turn, self._restarts = folder, Lock(), 0
        self._children: list[subprocess.Popen[bytes]] = []

    def start(self) -> None:
        with self._idle_lock() as lock:
            if lock:
                with self.folder.writing() as db:
                    labelled = sum(case.status == "labelled" for case in read_cases(db))
                    if labelled < FEWEST_LABELLED:
                        raise InputError(f"Label at least {FEWEST_LABELLED} operations first. You have {labelled}.")
                    db.set_setting("training", {"state": "running", "stage": "starting"})
                self._restarts = 0
                self._launch(lock)

    def stop(self) -> None:
        with self._idle_lock() as lock:
            with self.folder.writing() as db:
                if (training := db.setting("training", {})).get("state") == "running":
                    db.set_setting("training", {**training, "state": "stopped"})
            if not lock:
                with suppress(ProcessLookupError):
                    os.killpg(int((self.folder.training / "worker.pid").read_text()), signal.SIGTERM)

    def look(self) -> dict[str, Any]:
        """Say how far the work is, and resume it if it was cut off."""
        with self._idle_lock() as lock:
            with self.folder.reading() as db:
                training: dict[str, Any] = db.setting("training", {"state": "idle"})
            if lock and training["state"] == "running":
                self._restarts += 1
                if self._restarts > _MOST_RESTARTS:
                    return {"state": "failed", "problem": DISK_FULL if has_no_room(self.folder) else _KILLED}
                self._launch(lock)
        if not lock and training["state"] != "running":
            return {"state": "stopping"} if training["state"] == "stopped" else {"state": "running", "stage": "ending"}
        if training.get("stage") == "training" and (seen := read_progress(self.folder.training / PROGRESS_FILE)):
            text = f"{seen.done} of {seen.total} steps are done"
            training |= {
                "share": seen.done / seen.total,
                "time_left": _time_left(seen, training["expected"]),
                "text": text,
            }
        return training

    @contextmanager
    def _idle_lock(self) -> Iterator[IO[bytes] | None]:
        """Give the lock's file if no worker holds it."""
        self.folder.training.mkdir(exist_ok=True)
        with self._turn, (self.folder.training / "worker.lock").open("ab") as file:
            self._children = [child for child in self._children if child.poll() is None]
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                is_idle = False
            else:
                is_idle = True
            yield file if is_idle else None

    def _launch(self, lock: IO[bytes]) -> None:
        # In a group of its own it outlives the app. A session of its own would undo its low priority on Linux.
        command = [sys.executable, "-m", "mosformer.app.worker", str(self.folder.path), str(lock.fileno())]
        with (self.folder.training / LOG_FILE).open("wb") as log:
            child = subprocess.Popen(
                ["nice", "-n", "15", *command],
                cwd=self.folder.training,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                process_group=0,
            )
        (self.folder.training / "worker.pid").write_text(str(child.pid))
        self._children.append(child)


def has_no_room(folder: StudyFolder) -> bool:
    return shutil.disk_usage(folder.path).free < _FULL_BELOW_BYTES


def usable_cores() -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(min(os.cpu_count() or 1, memory // _BYTES_A_JOB), 1)


def expected_seconds(cases: Sequence[Case], earlier: TrainedModel | None) -> float:
    """Guess a training's length from its work. The frames of an earlier model's operations are encoded already."""
    done = [case for case in cases if case.is_done]
    encoded = sum(phase.seconds for phase in earlier.card.phases.values()) if earlier else 0
    frames, cores = max(sum(case.seconds for case in done) - encoded, 0), usable_cores()
    tests = min(sum(case.status == "labelled" for case in done), FEWEST_HELD_OUT)
    tunings = (tests * len(done) * _TUNING_SECONDS + (tests + 1) * _OTHER_SECONDS) / min(cores, tests + 1)
    return frames * _FRAME_SECONDS / min(cores, max(len(done), 1)) + tunings


def _time_left(seen: Snapshot, expected: float) -> str:
    """The workflow takes all trainings to be like the first, which are the longest. So the guess comes first."""
    has_forecast = seen.time_left.startswith("about")
    if seen.seconds < expected and not (has_forecast and seen.done > _SHARE_TO_GO_BY * seen.total):
        return f"roughly {rough_duration(expected - seen.seconds)} left"
    return seen.time_left if has_forecast else "taking longer than expected"


def describe_training(db: Database, cases: Sequence[Case]) -> dict[str, Any]:
    """Say what the button would do, what to label, and what the latest model is good for."""
    model, labelled = latest_model(db), sum(case.status == "labelled" for case in cases)
    models = read_models(db)
    is_current = bool(model and model.learnt_from == labels_digest(cases, list(classes_to_learn(db, cases))))
    return {
        "labelled": labelled,
        "fewest": FEWEST_LABELLED,
        "advised": FEWEST_HELD_OUT,
        "advice": _advice(cases, model if is_current else None),
        "is_current": is_current,
        "takes": rough_duration(expected_seconds(cases, model)),
        "to_recognise": len(to_recognise(cases, model if is_current else None)),
        "predictions_need_review": any(
            models[case.model].needs_review for case in cases if case.status == "predicted" and case.model
        ),
        "model": model and _describe_model(model),
    }


def _advice(cases: Sequence[Case], model: TrainedModel | None) -> str:
    """`model` is one that has learnt from all present labels, if there is one."""
    counts = Counter(case.status for case in cases)
    labelled, left = counts["labelled"], counts["unlabelled"] + counts["predicted"] + counts["in progress"]
    if (wanted := FEWEST_HELD_OUT - labelled) > 0:
        more = counted(wanted, "more operation" if labelled else "operation")
        first = f"Label {more}." if left >= wanted else f"Add more recordings, and label {more}."
        if model:
            return f"{first} Then train again: it takes {FEWEST_HELD_OUT} to tell how far a model's durations are off."
        can = "You can train now" if labelled >= FEWEST_LABELLED else f"A model can be trained from {FEWEST_LABELLED}"
        return f"{first} {can}, but it takes {FEWEST_HELD_OUT} to tell how far its durations are off."
    if not model:
        return "You have labelled enough operations to train a model, and to tell how far its durations are off."
    if model.needs_review and left > FEWEST_HELD_OUT:
        return (
            f"Review {FEWEST_HELD_OUT} more operations, the most doubtful first, and train again to improve the model."
        )
    if model.needs_review and left:
        return f"Review the {counted(left, 'remaining operation')}."
    return "You need not label any more operations."


def _describe_model(model: TrainedModel) -> dict[str, Any]:
    errors = [
        {"phase": name, "usual": round(phase.seconds / max(phase.operations, 1)), **found.model_dump()}
        for name, phase in model.card.phases.items()
        if name != NOT_SURGERY and (found := model.scores.durations.get(name))
    ]
    return {
        **{key: getattr(model, key) for key in ("id", "made", "verdict", "needs_review")},
        "operations": model.card.operations,
        "tested": model.scores.operations,
        "accuracy": model.scores.accuracy,
        "errors": errors,
    }
