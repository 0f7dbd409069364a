"""Downloading an archive over a connection that cannot be trusted to last."""

import logging
import re
import shutil
import zipfile
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path
from time import sleep

import requests
import tenacity
from tqdm import tqdm

from mosformer.config.dataset import Download
from mosformer.errors import InputError
from mosformer.formats.files import Format, exclusively, sha256_of

log = logging.getLogger(__name__)

DOWNLOAD_RECORD = Format("download record", 1)
_TRIES = 11  # in a row that get no further
_LONGEST_PAUSE_SECONDS = 3600
_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 2**16
_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}


class _TryAgain(Exception):
    """This fault may pass. The server may have asked for a `pause` first."""

    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


_PASSING_FAULTS = (_TryAgain, requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)


def download(wanted: Download, target: Path) -> None:
    """Fetch and check `target`. What has arrived outlives any failure, and the next call goes on from it."""
    partial = partial_path(target)
    with exclusively(target.with_name(f".{target.name}.lock"), f"downloading {target.name}"):
        if target.exists():
            return
        _fetch_patiently(wanted, partial)
        size, sha256 = partial.stat().st_size, sha256_of(partial)
        if fault := _mismatch(wanted, partial, size, sha256):
            raise InputError(f"{wanted.url}: refused, as {fault}. It is kept as {partial}; delete that to start afresh")
        DOWNLOAD_RECORD.write_json(target.with_name(f"{target.name}.json"), url=wanted.url, size=size, sha256=sha256)
        partial.replace(target)
        _version_path(partial).unlink(missing_ok=True)


def _mismatch(wanted: Download, partial: Path, size: int, sha256: str) -> str | None:
    if wanted.size and size != wanted.size:
        return f"{size} bytes arrived, not {wanted.size}"
    if wanted.sha256 and sha256 != wanted.sha256.lower():
        return f"its sha256 is {sha256}, not {wanted.sha256}"
    return None if zipfile.is_zipfile(partial) else "it is not a zip archive"


def partial_path(target: Path) -> Path:
    return target.with_name(f".{target.name}.part")


def _fetch_patiently(wanted: Download, partial: Path) -> None:
    """Give up only after many tries in a row have got no further."""
    partial.touch()
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_PASSING_FAULTS),
        stop=tenacity.stop_after_attempt(_TRIES),
        wait=_pause,
        sleep=sleep,
        before_sleep=lambda state: log.warning(
            "%s: %s; trying again in %d s", wanted.url, _fault(state), state.upcoming_sleep
        ),
        reraise=True,
    )
    is_whole = False
    try:
        while not is_whole:
            is_whole = retrying(_fetch_beyond, wanted, partial, partial.stat().st_size)
    except _PASSING_FAULTS as error:
        raise InputError(f"{wanted.url}: gave up after {_TRIES} tries ({error})") from None


def _fault(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _pause(state: tenacity.RetryCallState) -> float:
    """Double the pause each time, and wait at least as long as the server asks."""
    asked = getattr(_fault(state), "pause", 0)
    return min(max(tenacity.wait_exponential()(state), asked), _LONGEST_PAUSE_SECONDS)


def _fetch_beyond(wanted: Download, partial: Path, size: int) -> bool:
    """Return whether all has arrived. A try that breaks off counts as a failure only if it did not get past `size`."""
    try:
        _fetch(wanted, partial)
    except _PASSING_FAULTS:
        if partial.stat().st_size <= size:
            raise
        return False
    return True


def _version_path(partial: Path) -> Path:
    return partial.with_suffix(".version")


def _fetch(wanted: Download, partial: Path) -> None:
    have, version = partial.stat().st_size, _version_path(partial)
    headers = {"Accept-Encoding": "identity"}
    if have:
        headers["Range"] = f"bytes={have}-"
        if version.exists() and version.read_text():  # so that two versions of the file are never spliced
            headers["If-Range"] = version.read_text()
    with requests.get(wanted.url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and have:
            return  # there is no more to come
        start, total = _check_response(response, wanted, have)
        if total and (free := shutil.disk_usage(partial.parent).free) < total - have:
            raise InputError(
                f"{partial.parent}: {(total - have) / 1e9:.1f} GB are to come, but {free / 1e9:.1f} GB free"
            )
        chunks = response.iter_content(_CHUNK_BYTES)
        first = next(chunks, b"")
        if not start and re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)", first, re.IGNORECASE):
            raise _web_page(wanted)
        progress = tqdm(None, wanted.file_name, total, initial=start, unit="B", unit_scale=True, disable=None)
        with partial.open("r+b") as stream, progress:
            stream.truncate(stream.seek(start))
            tag = response.headers.get("ETag", "")
            version.write_text(tag if tag.startswith('"') else response.headers.get("Last-Modified", ""))
            progress.update(stream.write(first))
            for chunk in chunks:
                progress.update(stream.write(chunk))
    if partial.stat().st_size < (total or 0):
        raise _TryAgain(f"the server stopped after {partial.stat().st_size} of {total} bytes")


def _check_response(response: requests.Response, wanted: Download, have: int) -> tuple[int, int | None]:
    """Return where in the file the response starts, and the whole file's size if that is known."""
    answer = f"the server answered {response.status_code} {response.reason}"
    if response.status_code in _PASSING_STATUSES:
        asked = response.headers.get("Retry-After", "")
        raise _TryAgain(answer, float(asked) if asked.isdigit() else 0)
    if not response.ok:
        raise InputError(f"{wanted.url}: {answer}")
    if "html" in response.headers.get("Content-Type", ""):
        raise _web_page(wanted)
    start, stated = 0, response.headers.get("Content-Length", "")  # a server that ignores ranges starts again
    if response.status_code == HTTPStatus.PARTIAL_CONTENT:
        part = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
        if not part or int(part[1]) > have:
            raise InputError(f"{wanted.url}: the server sent another part of the file than was asked for")
        start, stated = int(part[1]), part[2]
    total = int(stated) if stated.isdigit() else wanted.size
    if total != (wanted.size or total):
        raise InputError(f"{wanted.url}: the server offers {total} bytes, but the download's `size` is {wanted.size}")
    return start, total


def _web_page(wanted: Download) -> InputError:
    return InputError(f"{wanted.url}: the server sent an HTML page, not the archive; the link may need a login")


def require_licence(licence: str, accepted: Iterable[str], notice: str) -> None:
    if licence and licence not in accepted:
        raise InputError(f'{notice} Read the licence and, if you accept it, set `accept_licences: ["{licence}"]`')
