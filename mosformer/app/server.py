"""The app's server. It answers only this computer, and only requests that know the secret in its address."""

import errno
import logging
import os
import secrets
import shlex
import shutil
import socket
import sys
import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

import waitress
from filelock import FileLock, Timeout
from flask import Flask, Response, request
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from mosformer.app.database import StudyFolder
from mosformer.app.playback import Playlists
from mosformer.app.routes import OpenStudy, routes
from mosformer.app.tasks import in_plain_words, is_disk_full
from mosformer.app.training import Trainer
from mosformer.errors import InputError

HOST = "127.0.0.1"
_ADDRESS_FILE = ".address"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # A browser's cache is no place for patients' names and pictures.
}
_REFUSAL = "This is a study of mosformer. Open it at the whole address that `mosformer study` has printed."


def create_app(study: OpenStudy, port: int, secret: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.extensions["study"] = study
    app.config["MAX_FORM_PARTS"] = None  # A folder may hold a label file for each of thousands of operations.
    app.register_blueprint(routes, url_prefix=f"/{secret}")

    @app.before_request
    def refuse_strangers() -> Response | None:
        """The host's name is checked too, since a site can point a name of its own at this computer."""
        own, given = f"{HOST}:{port}", request.path.split("/")[1]
        is_ours = (
            secrets.compare_digest(given.encode(errors="replace"), secret.encode())
            and request.headers.get("Host") == own
            and request.headers.get("Origin", f"http://{own}") == f"http://{own}"
            and request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        )
        return None if is_ours else Response(_REFUSAL, 403, mimetype="text/plain")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(Exception)
    def explain(error: Exception) -> tuple[dict[str, str], int]:
        if isinstance(error, HTTPException):
            return {"problem": error.description or error.name}, error.code or 500
        if isinstance(error, ValidationError):
            fault = error.errors()[0]
            return {"problem": f"{'.'.join(map(str, fault['loc'])) or error.title}: {fault['msg']}"}, 400
        status = 400 if isinstance(error, InputError) else 507 if is_disk_full(error) else 500
        return {"problem": in_plain_words(error)}, status

    return app


def serve(path: Path, port: int | None, opens_browser: bool) -> None:
    """Run the app until it is told to quit. If this study is open already, only show the way to it."""
    folder = StudyFolder(path)
    folder.prepare()
    try:
        lock = FileLock(folder.path / ".lock", blocking=False).acquire()
    except Timeout:
        _announce((folder.path / _ADDRESS_FILE).read_text(), "This study is open already, at", opens_browser)
        return
    with lock:
        listener, secret = _listen(folder, port)
        for leftover in [*folder.exports.glob(".partial-*"), *folder.cache.glob(".partial-*")]:
            shutil.rmtree(leftover, ignore_errors=True)
        study, port = OpenStudy(folder, Trainer(folder), Playlists(folder)), listener.getsockname()[1]
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = waitress.create_server(
            create_app(study, port, secret), sockets=[listener], threads=8, outbuf_overflow=2**22
        )
        address = f"http://{HOST}:{port}/{secret}/"
        with suppress(OSError):  # On a full disk it must still open, to say so.
            _leave_the_way_back(folder, address)
        Thread(target=server.run, daemon=True).start()
        study.measure()
        study.trainer.look()
        _announce(address, "The study is open at", opens_browser)
        with suppress(KeyboardInterrupt):
            study.quit.wait()
            time.sleep(0.3)  # for the answer to reach the page
        if study.trainer.look()["state"] == "running":
            print("The training goes on in the background. Open the study again to watch it, or to stop it.")


def _listen(folder: StudyFolder, port: int | None) -> tuple[socket.socket, str]:
    """Take the last address again if it is free, so that an open tab goes on and can save what it still holds."""
    with suppress(OSError, ValueError):
        last = urlsplit((folder.path / _ADDRESS_FILE).read_text())
        if last.port and port in (None, last.port) and (secret := last.path.strip("/")):
            return socket.create_server((HOST, last.port)), secret
    try:
        return socket.create_server((HOST, port or 0)), secrets.token_urlsafe(24)
    except (OSError, OverflowError) as error:
        cause = "is in use" if getattr(error, "errno", 0) == errno.EADDRINUSE else "cannot be used"
        raise InputError(f"--port: {port} {cause}; leave the flag out to take any free one") from None


def _leave_the_way_back(folder: StudyFolder, address: str) -> None:
    """Note the address for its owner alone, and leave a file that opens the study without a terminal."""
    with os.fdopen(os.open(folder.path / _ADDRESS_FILE, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        file.write(address)
        file.truncate()  # If it were emptied first, a kill at that moment would leave open tabs without their app.
    starter = folder.path / f"Open the study.{'command' if sys.platform == 'darwin' else 'sh'}"
    starter.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m mosformer study "$(dirname "$0")"\n')
    starter.chmod(0o755)


def _announce(address: str, words: str, opens_browser: bool) -> None:
    print(f"{words} {address}", flush=True)
    if opens_browser:
        webbrowser.open(address)
