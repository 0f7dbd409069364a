import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from mosformer import InputError
from mosformer.config.dataset import Download
from mosformer.config.settings import load_settings
from mosformer.datasets import download as module
from mosformer.datasets.download import download
from mosformer.datasets.synthetic import generate_dataset
from mosformer.formats.files import exclusively
from mosformer.plan.plan import Plan
from tests.workflow.support import configure, jobs, snakemake


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # with a fixed date, or its hash would vary
    return buffer.getvalue()


ARCHIVE = zipped({"video.mp4": np.random.default_rng(0).bytes(1_000_000)})
SHA256 = hashlib.sha256(ARCHIVE).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Answers each request with the next mood in `server.moods`, and properly once there are none left."""

    def do_GET(self):
        content, mood = self.server.content, self.server.moods.pop(0) if self.server.moods else "fine"
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        tag = f'"{len(content)}"'
        if isinstance(mood, int) or start >= len(content):
            return self.answer(mood if isinstance(mood, int) else 416, {"Retry-After": "7"}, b"")
        if mood in ("page", "disguised page"):
            return self.answer(
                200, {"Content-Type": "text/html" if mood == "page" else "application/zip"}, b"\n<!DOCTYPE html>Sign in"
            )
        if mood == "no ranges" or self.headers.get("If-Range", tag) != tag:
            start = 0
        headers = {"ETag": tag, "Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
        return self.answer(206 if start else 200, headers, content[start:], 70_000 if mood == "drop" else None)

    def answer(self, status, headers, body, sent=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:sent])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.moods, server.starts, server.pauses = ARCHIVE, [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}/data.zip"
        monkeypatch.setattr(module, "sleep", server.pauses.append)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def target(tmp_path):
    return tmp_path / "data.zip"


def test_dropped_connections_go_on_from_where_they_stopped(server, target):
    server.moods = ["drop"] * 13  # more than it would bear without progress
    download(Download(url=server.url, size=len(ARCHIVE), sha256=SHA256.upper()), target)
    assert target.read_bytes() == ARCHIVE
    assert server.starts == sorted(set(server.starts))
    assert json.loads(target.with_suffix(".zip.json").read_text())["sha256"] == SHA256


def test_a_server_that_ignores_ranges(server, target):
    server.moods = ["drop", "no ranges"]
    download(Download(url=server.url), target)
    assert server.starts[1] > 0
    assert target.read_bytes() == ARCHIVE


def test_a_busy_server_is_given_time(server, target):
    server.moods = [429, 503, 503, 503, 429]
    download(Download(url=server.url), target)
    assert target.read_bytes() == ARCHIVE
    assert server.pauses == [7, 7, 7, 8, 16]


def test_what_arrived_outlives_giving_up_but_is_never_spliced(server, target):
    server.moods = ["drop", *[503] * 11]
    with pytest.raises(InputError, match=r"gave up after 11 tries.*503"):
        download(Download(url=server.url), target)
    server.content = zipped({"other.mp4": bytes(500_000)})
    download(Download(url=server.url), target)
    assert server.starts[-1] > 0
    assert target.read_bytes() == server.content


@pytest.mark.parametrize(
    ("moods", "expected", "message"),
    [
        (["page"], {}, "an HTML page"),
        (["disguised page"], {}, "an HTML page"),
        ([404], {}, "answered 404"),
        ([], {"size": 5}, f"offers {len(ARCHIVE)} bytes"),
        ([], {"sha256": "0" * 64}, f"its sha256 is {SHA256}"),
    ],
)
def test_the_wrong_thing_is_refused_by_name(server, target, moods, expected, message):
    server.moods = moods
    with pytest.raises(InputError, match=f"{server.url}: .*{message}"):
        download(Download(url=server.url, **expected), target)
    assert not target.exists()
    download(Download(url=server.url), target)
    assert target.read_bytes() == ARCHIVE


def test_a_second_download_of_the_same_file_is_kept_out(server, target):
    with exclusively(target.with_name(".data.zip.lock"), ""), pytest.raises(InputError, match="already downloading"):
        download(Download(url=server.url), target)
    assert not server.starts


def test_the_workflow_downloads_only_once_the_licence_is_accepted(server, tmp_path):
    generate_dataset(load_settings(configure(tmp_path)).datasets["cholec80"], made := tmp_path / "made")
    # Entries that try to leave their folder are found by their last name, like any others.
    server.content = zipped({f"../../{path.name}": path.read_bytes() for path in made.glob("*/*")})
    (work := tmp_path / "a/b").mkdir(parents=True)
    settings = configure(
        work, datasets={"cholec80": {"synthetic": None, "downloads": [{"url": server.url, "about_gb": 2}]}}
    )
    (fold,) = Plan(load_settings(settings)).folds

    refusal = snakemake(work, target := f"results/demo/labels/{fold}/test.parquet", succeeds=False)
    assert "2.0 GB, licence CC BY-NC-SA 4.0" in refusal
    assert not server.starts
    snakemake(work, target, "--config", "accept_licences=CC BY-NC-SA 4.0")
    assert {"download", "extract", "align"}.isdisjoint(jobs(work))
    assert list(tmp_path.rglob("*.mp4")) == list(made.rglob("*.mp4"))
