"""Corrections: the label files that the review page saves, and the training videos that they add to a dataset."""

import json
import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from pydantic import AwareDatetime, Field, model_validator

from mosformer.config.dataset import Dataset, Reviewed
from mosformer.config.section import Count, CountOrZero, Section
from mosformer.config.splits import UsedSplits
from mosformer.datasets.recordings import list_folder, recording_at, walk
from mosformer.datasets.source_files import SourceFile, recording_id
from mosformer.datasets.sources import Source
from mosformer.errors import InputError, list_some
from mosformer.formats.files import Format
from mosformer.formats.phases import MAX_SECONDS, Phases

log = logging.getLogger(__name__)

CORRECTION = Format("correction", 1)
CORRECTION_SUFFIX = ".corrected.json"
_NAMES = "[!.]*.corrected*.json"  # a browser calls a second one "NAME.corrected (1).json"
_MOST_BYTES = 2**23  # which is more than a segment for each second of a day takes


class Segment(Section):
    start: CountOrZero
    end: Count = Field(le=MAX_SECONDS)
    phase_name: str


class Saved(Section):
    """This is the content of a correction's file."""

    video: str
    recording: str  # its id, by content
    saved: AwareDatetime
    replaces: list[AwareDatetime] | None = None  # when those were saved that it was made from
    unit: str = "seconds"  # for the readers of label files
    segments: list[Segment] = Field(min_length=1)

    @model_validator(mode="after")
    def _leave_no_gap(self) -> Self:
        reached = 0
        for number, segment in enumerate(self.segments, start=1):
            if segment.start != reached or segment.end <= reached:
                raise ValueError(f"segment {number} should start at {reached} s, and end after that")
            reached = segment.end
        return self


class Correction(NamedTuple):
    file: Path
    content: Saved

    def phases(self, names: Sequence[str]) -> Phases:
        segments = self.content.segments
        if unknown := sorted({segment.phase_name for segment in segments}.difference(names)):
            raise InputError(
                f"{self.file}: has the phases {list_some(unknown)}, which are not among {list_some(names)}"
            )
        ids = np.array([names.index(segment.phase_name) for segment in segments], np.int64)
        return ids.repeat([segment.end - segment.start for segment in segments])


def is_correction(path: Path) -> bool:
    """Tell a correction by its name or, once it has been renamed, by its content."""
    if ".json" not in path.name.lower() or path.name.startswith(".") or path.is_dir():
        return False
    if path.match(_NAMES):
        return True
    with suppress(OSError, ValueError, RecursionError):
        content = json.loads(path.read_bytes()) if path.stat().st_size <= _MOST_BYTES else None
        return isinstance(content, dict) and content.get("format") == CORRECTION.name
    return False


def read_correction(path: Path) -> Correction:
    return Correction(path, Saved.parse(CORRECTION.read_json(path), path))


def read_corrections(folders: Iterable[Path], also_in: Iterable[Path] = ()) -> dict[str, list[Correction]]:
    """Read all corrections in `folders` at any depth, and directly in `also_in`, by the id of their recording."""
    within = {file for top in set(folders) for folder in walk(top) for file in folder.files}
    files = {file for file in within.union(*(folder.glob("*") for folder in set(also_in))) if is_correction(file)}
    if others := sorted(within - files):
        log.warning("%s: passed over, since the review page did not save them as corrections", list_some(others))
    by_recording: dict[str, list[Correction]] = {}
    for correction in map(read_correction, sorted(files)):
        by_recording.setdefault(correction.content.recording, []).append(correction)
    return by_recording


def final_correction(corrections: Sequence[Correction]) -> Correction:
    """Choose among one recording's corrections. Two that differ, of which neither was made from the other, conflict."""
    final = [each for each in corrections if not any(_supersedes(other, each) for other in corrections)]
    if any(each.content.segments != final[0].content.segments for each in final):
        files = " and ".join(str(each.file) for each in final)
        raise InputError(f"{files}: correct the same recording in different ways; keep the one that is right")
    for each in corrections:
        if each.content.segments != final[0].content.segments and final[0].content.replaces is None:
            log.warning("%s: is not used, since %s was saved later", each.file, final[0].file)
    return final[0]


def _supersedes(later: Correction, earlier: Correction) -> bool:
    if later.content.saved <= earlier.content.saved:
        return False
    if later.content.segments == earlier.content.segments:
        return True
    if later.content.replaces is not None:
        return earlier.content.saved in later.content.replaces
    # Files of release fdc567f do not say what they replace, but a browser numbers those that it saves again.
    return len({re.sub(r" ?\(\d+\)(?=\.json$)", "", str(each.file)) for each in (later, earlier)}) == 1


def find_reviewed(dataset: Dataset, source: Source) -> dict[str, Reviewed]:
    """Pair each correction with its recording. That is found by content, since the correction may bear a study id."""
    assert dataset.corrections
    folder, recordings = (
        Path(each).expanduser() for each in (dataset.corrections.folder, dataset.corrections.recordings)
    )
    for missing in (each for each in (folder, recordings) if not each.is_dir()):
        raise InputError(f"{missing}: no such folder, but `corrections` names it")
    by_recording = {id: final_correction(found) for id, found in read_corrections([folder]).items()}
    at_hand = _by_id(recordings) if by_recording and dataset.corrections.recordings else {}
    reviewed: dict[str, Reviewed] = {}
    for id, (file, content) in by_recording.items():
        if content.video in dataset.parts and content.video not in dataset.own_videos:
            listed = source.find_input(content.video, dataset)
            at_hand[recording_id(listed)] = listed
        if id not in at_hand:
            raise InputError(f"{file}: the recording that it corrects is not in {recordings}, or has changed since")
        if twin := _same_in_dataset(at_hand[id], dataset, source):
            log.warning("%s: is left out, since its recording is %s, which the dataset has labels for", file, twin)
        elif content.video in (*dataset.own_videos, *reviewed):
            raise InputError(f"{file}: another recording is called {content.video!r} too; change `video` in this file")
        else:
            UsedSplits.parse({"train": content.video}, file)  # the name becomes part of a path
            reviewed[content.video] = Reviewed(correction=str(file), recording=str(at_hand[id].path))
    return dict(sorted(reviewed.items()))


def reviewed_labels(dataset: Dataset) -> dict[str, Phases]:
    return {
        video: read_correction(Path(reviewed.correction)).phases(dataset.phases)
        for video, reviewed in dataset.reviewed.items()
    }


def _by_id(folder: Path) -> dict[str, SourceFile]:
    """Index the recordings in a folder by their content, and also the folder itself as one operation."""
    found, listed = {}, list_folder(folder)
    for recording in map(recording_at, [folder, *sorted([*listed.files, *listed.subfolders])]):
        with suppress(InputError, OSError):  # such as a folder of something else
            found[recording_id(recording)] = recording
    return found


def _same_in_dataset(recording: SourceFile, dataset: Dataset, source: Source) -> str | None:
    """Find a video of the dataset that has any part in common with the recording. It might be a test video."""
    parts = recording.parts or (recording,)
    sizes, ids = {part.extent for part in parts}, set(map(recording_id, parts))
    for video in dataset.own_videos:
        for own in source.inputs(video, dataset):
            if any(part.extent in sizes and recording_id(part) in ids for part in own.parts or [own]):
                return video
    return None
