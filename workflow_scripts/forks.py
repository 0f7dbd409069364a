"""Lets the jobs on one machine share their imports, which take a small training longer than its work does.

The workflow starts a server, which imports torch once. A job's process hands its arguments and its streams to a fork of
that server, and waits for it. A job that the server does not take runs by itself. CUDA does not survive a fork, and
neither do the libraries of macOS, so this is only for the CPUs of Linux.
"""

import atexit
import gc
import json
import os
import runpy
import select
import signal
import socket
import struct
import sys
import threading
from contextlib import suppress
from importlib import import_module
from subprocess import DEVNULL, PIPE, Popen
from uuid import uuid4

_ADDRESS = "MOSFORMER_FORKS"
_SHARED = ("timm", "pandas", "mosformer.methods.start", "mosformer.stages.predict", "mosformer.stages.train")
_STREAMS = (0, 1, 2)


def start_server() -> None:
    """Start the server for this process's jobs. If this process is killed, its standard input closes, and it ends."""
    os.environ[_ADDRESS] = f"mosformer-{uuid4()}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0{os.environ[_ADDRESS]}")  # Such a name is no file, so a kill leaves nothing behind.
        listener.listen()
        command = [sys.executable, "-m", __name__, str(listener.fileno())]
        # An import that fails there fails again in the job, which reports it.
        server = Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, pass_fds=[listener.fileno()])
    atexit.register(server.terminate)


def run_in_fork() -> int | None:
    """Have a fork run this process's job, and return its exit status. Return None if none has taken it."""
    if not (address := os.environ.pop(_ADDRESS, "")):
        return None
    with socket.socket(socket.AF_UNIX) as server, server.makefile() as answers:
        try:
            server.connect(f"\0{address}")
            if not _is_this_users(server):
                return None
            socket.send_fds(server, [b" "], _STREAMS)
            server.sendall(json.dumps([sys.argv, sys.executable, dict(os.environ)]).encode() + b"\n")
            fork = int(answers.readline())
        except (ConnectionError, ValueError):
            return None
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to the fork too.
        signal.signal(signal.SIGTERM, lambda *_: _ask_to_stop(fork))
        return int(answers.read() or 128 + signal.SIGKILL)


def _ask_to_stop(fork: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(fork, signal.SIGTERM)


def _is_this_users(connection: socket.socket) -> bool:
    credentials = struct.Struct("iII")
    _, user, _ = credentials.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size))
    return bool(user == os.geteuid())


def _serve(listener: socket.socket) -> None:
    """Fork for each job that has the environment of the first, since libraries read theirs when they are imported."""
    first = None
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as job, job.makefile() as request:
            if not _is_this_users(job):
                continue
            streams = socket.recv_fds(job, 1, len(_STREAMS))[1]
            arguments, python, environment = json.loads(request.readline())
            if first is None:
                first = environment
                _import_shared(environment)
            if (python, environment) == (sys.executable, first) and not os.fork():
                listener.close()
                _run(job, arguments, streams)
                return
            for stream in streams:
                os.close(stream)


def _import_shared(environment: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
    for name in _SHARED:
        import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Each fork reports to its own job, so nobody waits for it here.


def _run(job: socket.socket, arguments: list[str], streams: list[int]) -> None:
    """Stand in for a job's process, and die if that is killed."""
    import numpy as np
    import torch

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for stream, own in zip(streams, _STREAMS, strict=True):
        os.dup2(stream, own)
    sys.stdout.reconfigure(line_buffering=os.isatty(1))  # type: ignore[union-attr]
    np.random.seed()  # or else what no seed governs would be alike in all forks
    torch.seed()
    job.sendall(b"%d\n" % os.getpid())
    # The copy stays open until this process has ended, and only then does the job.
    threading.Thread(target=_die_with, args=[job.dup()], daemon=True).start()
    sys.argv = arguments
    job.sendall(b"%d" % _status_of_job())


def _status_of_job() -> int:
    """Run the job, and give the status with which Python would end."""
    try:
        runpy.run_module("workflow_scripts.job", run_name="__main__")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    return 0


def _die_with(job: socket.socket) -> None:
    with suppress(ConnectionError):
        job.recv(1)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
