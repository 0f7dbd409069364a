"""Video for the editor. A recording is played as it is if browsers can, and otherwise from a copy made on demand."""

import json
import shutil
import tempfile
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any

from mosformer.app.cases import Case
from mosformer.app.database import StudyFolder
from mosformer.app.tasks import in_plain_words
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.parts import TimedPart, as_streams, time_parts
from mosformer.formats.files import write_text
from mosformer.study.copies import COPIES_VERSION, Clip, as_it_is, repacked, small_pieces

_MOST_CACHED_BYTES = 20 * 2**30
_PATIENCE_SECONDS = 0.5  # after which the editor is given what there is so far
_FORSAKEN_AFTER_SECONDS = 20


@dataclass
class Preparation:
    clips: list[Clip] = field(default_factory=list)
    ended: Event = field(default_factory=Event)
    problem: str = ""
    last_wanted: float = field(default_factory=monotonic)


class Playlists:
    """The clips of each operation, which together play it from end to end."""

    def __init__(self, folder: StudyFolder) -> None:
        self.folder, self._turn = folder, Lock()
        self._preparations: dict[str, Preparation] = {}

    def describe(self, case: Case) -> dict[str, Any]:
        """List the clips that are ready, and see to it that the others are being made."""
        if absence := case.absence(self.folder):
            return {"sources": [], "is_preparing": False, "problem": absence}
        found = self._preparation(case)
        has_ended = found.ended.wait(_PATIENCE_SECONDS)
        sources = [clip.as_source(f"operations/{case.id}/video/{index}") for index, clip in enumerate(found.clips)]
        return {"sources": sources, "is_preparing": not has_ended, "problem": found.problem}

    def file(self, case: Case, index: int) -> Path | None:
        case.require_recording(self.folder)
        found = self._preparation(case)
        if index >= len(found.clips):  # as after the app was started again
            found.ended.wait(_PATIENCE_SECONDS)
        return found.clips[index].file if index < len(found.clips) else None

    def look_ahead(self, case: Case) -> None:
        """List the clips of an operation that needs no copy, so that it opens at once even the first time."""
        times = pairwise([*(part["start"] for part in case.parts), case.seconds])
        clips = [as_it_is(SourceFile(path), *next(times)) for path in case.paths(self.folder)]
        with self._turn:
            if all(clips) and case.recording not in self._preparations:
                self._keep(filter(None, clips), self._place(case))

    def _place(self, case: Case) -> Path:
        return self.folder.cache / f"{case.recording}-{COPIES_VERSION}"

    def _preparation(self, case: Case) -> Preparation:
        with self._turn:
            found = self._preparations.get(case.recording)
            if not found or found.problem or not self._still_show(case, found.clips):
                found = self._preparations[case.recording] = Preparation()
                Thread(target=self._prepare, args=(case, found), daemon=True).start()
            found.last_wanted = monotonic()
            return found

    def _prepare(self, case: Case, preparation: Preparation) -> None:
        place = self._place(case)
        try:
            preparation.clips += self._kept(case, place)
            if not preparation.clips:
                self._make(case, place, preparation)
        except Exception as error:
            preparation.problem = in_plain_words(error)
        preparation.ended.set()

    def _still_show(self, case: Case, clips: Iterable[Clip]) -> bool:
        """Where a recording was before it moved, another patient's may lie by now."""
        own, place = case.paths(self.folder), self._place(case)
        return all((file in own or file.is_relative_to(place)) and file.exists() for file, *_ in clips)

    def _kept(self, case: Case, place: Path) -> list[Clip]:
        with suppress(FileNotFoundError):
            rows = json.loads((index := place / "clips.json").read_text())
            clips = [Clip(self.folder.path / path, *others) for path, *others in rows]
            with suppress(OSError):  # A full disk does not keep it from playing.
                index.touch()
            return clips if self._still_show(case, clips) else []
        return []

    def _make(self, case: Case, place: Path, preparation: Preparation) -> None:
        shutil.rmtree(place, ignore_errors=True)
        self._make_room()
        with closing(_clips(as_streams(time_parts(case.operation(self.folder).recording)), place)) as clips:
            for clip in clips:
                preparation.clips.append(clip)
                with self._turn:
                    if self._is_forsaken(preparation):
                        del self._preparations[case.recording]
                        return
        self._keep(preparation.clips, place)

    def _keep(self, clips: Iterable[Clip], place: Path) -> None:
        rows = [[self.folder.stored_path(clip.file), *clip[1:]] for clip in clips]
        write_text(place / "clips.json", json.dumps(rows))

    def _is_forsaken(self, preparation: Preparation) -> bool:
        """A copy that nobody looks at any more gives way to one that somebody waits for."""
        latest = max(each.last_wanted for each in self._preparations.values() if not each.ended.is_set())
        return latest - preparation.last_wanted > _FORSAKEN_AFTER_SECONDS

    def _make_room(self) -> None:
        """Delete the copies that were used longest ago."""
        total = 0
        for index in sorted(self.folder.cache.glob("*/clips.json"), key=lambda file: -file.stat().st_mtime):
            size = sum(file.stat().st_size for file in index.parent.glob("*/*"))
            if size and (total := total + size) > _MOST_CACHED_BYTES:
                shutil.rmtree(index.parent, ignore_errors=True)


def _clips(parts: list[TimedPart], place: Path) -> Generator[Clip, None, None]:
    for part in parts:
        if clip := as_it_is(part.file, part.start, part.end):
            yield clip
            continue
        place.mkdir(parents=True, exist_ok=True)
        own = Path(tempfile.mkdtemp(dir=place))  # which no ffmpeg of a killed app is still writing to
        if clip := repacked(part, own):
            yield clip
        else:
            yield from small_pieces(part, own)
