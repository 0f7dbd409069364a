"""The app is killed again and again, while edits arrive and a model is trained."""

import multiprocessing
import random
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Thread

import requests
import yaml

from mosformer.app.server import serve
from mosformer.config.section import merge
from mosformer.formats.model_file import read_card
from tests.study.client import App, course, eventually
from tests.study.support import film, tiny_encoder
from tests.study.surgeon import end_worker

QUICK = {"use_variants": "HMM", "model": {"encoder": {"tuned_blocks": 0}}}  # It takes half as many jobs.


def keep_editing(session, address, base, confirmed):
    with suppress(requests.RequestException):
        for number in count(len(confirmed)):
            segments = course(1, 0, 2, 1 + number % 7, 3, 10 + base % 5)
            edit = {"base": base, "segments": segments, "reviewer": "Ann", "action": f"edit {number}"}
            answer = session.post(f"{address}/edits", json=edit).json()
            confirmed[base := answer["id"]] = segments
            time.sleep(0.01)


def test_no_confirmed_edit_is_lost_and_the_training_ends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(6):
        film(f"recordings/case {number}/part 1.mp4", [(0, 5 + number)])
        film(f"recordings/case {number}/part 2.mp4", [(1, 6), (2, 4 + number)])
    app = App("study")  # through which the test looks, beside the one that is killed
    app.set_up()
    for number in range(4):  # The last is as if reviewed.
        app.edit(f"case {number}", course(1, 0, 2, 5 + number, 3, 11 + number), model=0 if number == 3 else None)
    Path("study/settings.yaml").write_text(yaml.safe_dump(merge(tiny_encoder(tmp_path), QUICK)))

    processes = multiprocessing.get_context("forkserver")  # so that torch is imported only once
    processes.set_forkserver_preload(["mosformer.app.server"])
    session, rng, confirmed, addresses = requests.Session(), random.Random(0), {}, set()
    session.trust_env = False

    def ask(path):
        with suppress(requests.RequestException, FileNotFoundError):
            return session.get(Path("study/.address").read_text() + path).json()
        return None

    def state():
        return eventually(lambda: ask("activity"))["training"]["state"]

    def start():
        (process := processes.Process(target=serve, args=(tmp_path / "study", None, False))).start()
        state()
        addresses.add(address := Path("study/.address").read_text())
        return process, address

    process, address = start()
    try:
        session.post(f"{address}training")
        for kill in range(20):
            if kill == 5:
                session.post(f"{address}training/stop")
                eventually(lambda: state() == "stopped")
                session.post(f"{address}training")
            assert state() == "running"
            if kill == 15:
                eventually(lambda: ask("activity")["training"].get("share"), 600)
            before, path = len(confirmed), app.path_of("case 4")
            editor = Thread(target=keep_editing, args=(session, address + path, app.open("case 4")["base"], confirmed))
            editor.start()
            eventually(lambda before=before: len(confirmed) > before)
            time.sleep(rng.uniform(0, 0.3))
            process.kill()
            process.join()
            if kill in (10, 15):  # as in a power cut
                end_worker("study")
            editor.join()
            process, address = start()
        eventually(lambda: time.sleep(0.5) or state() != "running", 1200)
        assert ask("activity")["training"] == {"state": "done", "recognised": 1, "problems": []}
    finally:
        process.kill()
        end_worker("study")

    assert {id: app.get(f"revisions/{id}")["segments"] for id in confirmed} == confirmed
    assert (app.rows["case 4"]["clashes"], len(addresses)) == ([], 1), "an open tab can go on"
    assert app.rows["case 5"]["status"] == "predicted"
    card = read_card(Path("study/models/model 1.safetensors"))
    assert (card.operations, card.reviewed, card.held_out.operations) == (4, 1, 3)
