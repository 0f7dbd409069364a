"""The app without a browser: the requests that its pages make."""

import json
import time
from pathlib import Path

import numpy as np
from werkzeug.test import Client

from mosformer.app.database import StudyFolder
from mosformer.app.playback import Playlists
from mosformer.app.routes import OpenStudy
from mosformer.app.server import create_app
from mosformer.app.training import Trainer
from tests.study.support import NAMES

ADDRESS = "http://127.0.0.1:1234"


class Refused(Exception):
    pass


def eventually(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end
        time.sleep(0.03)
    return found


def course(*starts):
    """Each phase's id, and its start."""
    return [{"start": start, "phase": phase} for phase, start in zip(starts[::2], starts[1::2], strict=True)]


class App:
    def __init__(self, path):
        self.folder = StudyFolder(Path(path))
        self.folder.prepare()
        self.study = OpenStudy(self.folder, Trainer(self.folder), Playlists(self.folder))
        self.client = Client(create_app(self.study, 1234, "secret"))

    def request(self, path, **options):
        return self.client.open(f"/secret/{path}", base_url=ADDRESS, buffered=True, **options)

    def ask(self, path, **options):
        """If that starts a task, this waits for its result."""
        found = self.request(path, **options).json
        if isinstance(found, dict) and "is_running" in found:
            task = self.study.tasks[found["id"]]
            eventually(lambda: not task.is_running)
            if task.problem:
                raise Refused(task.problem)
            return task.result
        if isinstance(found, dict) and found.keys() == {"problem"}:
            raise Refused(found["problem"])
        return found

    def get(self, path, **query):
        return self.ask(path, query_string=query)

    def post(self, path, /, **content):
        return self.ask(path, method="POST", json=content)

    def upload(self, path, *files, **options):
        fields = {"reviewer": "Ann", "options": json.dumps(options)}
        return self.ask(path, method="POST", data={"files": [Path(file).open("rb") for file in files], **fields})

    def set_up(self, recordings="recordings", names=NAMES):
        self.post("phases", was=[], phases=[{"name": name} for name in names])
        return self.add(recordings)

    def add(self, recordings):
        found = self.post("proposals", path=str(recordings))
        grouped = [{"name": each["name"], "files": [f["path"] for f in each["files"]]} for each in found["operations"]]
        self.post("operations", operations=grouped)
        eventually(lambda: not any(task.is_running for task in self.study.tasks.values()))
        return found

    @property
    def rows(self):
        return {row["name"]: row for row in self.get("study")["operations"]}

    def path_of(self, name):
        return f"operations/{self.rows[name]['id']}"

    def open(self, name, mode="review"):
        return self.get(self.path_of(name), mode=mode)

    def edit(self, name, segments, is_done=True, mode="review", **more):
        opened = self.open(name, mode)
        edit = {key: opened[key] for key in ("track", "base", "model")} | {"reviewer": "Ann", "action": "An edit"}
        return self.post(f"{self.path_of(name)}/edits", **edit | more, segments=segments, is_done=is_done)

    def cover(self, name, own=(), shared=()):
        """As a tab does that has seen no rectangle yet."""
        self.post(f"{self.path_of(name)}/covers", was={"own": [], "shared": []}, covers={"own": own, "shared": shared})

    def export(self, kind, *names, **options):
        id = self.post("exports", kind=kind, operations=[self.rows[name]["id"] for name in names], **options)
        return next(Path(each["path"]) for each in self.get("study")["exports"] if each["id"] == id)

    def add_model(self, predictions, errors=()):
        """Store what the worker would: each operation's segments and confidence, and each phase's error."""
        scores = {"title": "E", "notes": [], "operations": 5, "runs": 1, "accuracy": 90, "jaccard": 80}
        phases = {name: {"operations": 3, "seconds": 30, "followed_by": NAMES} for name in NAMES}
        card = {"dataset": "", "operations": 3, "reviewed": 0, "phases": phases, "licences": {}}
        durations = {
            name: {"operations": 5, "error": each, "bias": 0, "limits": None}
            for name, each in zip(NAMES, errors, strict=False)
        }
        card["held_out"] = {**scores, "durations": durations, "starts": {}}
        rows = self.rows
        with self.folder.writing() as db:
            model = db.insert(
                "models", made="2026-01-01", checksum="c0ffee", learnt_from="", phases=[1, 2, 3], card=card
            )
            for name, (segments, confidence) in predictions.items():
                each_second = np.full(rows[name]["seconds"], confidence, "<f4").tobytes()
                row = [rows[name]["id"], model, confidence, [], segments, each_second]
                db.execute("REPLACE INTO predictions VALUES (?, ?, ?, ?, ?, ?)", row)
