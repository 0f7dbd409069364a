"""Operations that were corrected in the review page, as further training videos of a dataset."""

import logging
from contextlib import suppress
from pathlib import Path

from mosformer.config.dataset import Dataset, Reviewed
from mosformer.config.splits import UsedSplits
from mosformer.datasets.recordings import recording_at
from mosformer.datasets.source_files import SourceFile, recording_id
from mosformer.datasets.sources import Source
from mosformer.errors import InputError
from mosformer.formats.corrections import final_correction, read_correction, read_corrections
from mosformer.formats.phases import Phases

log = logging.getLogger(__name__)


def find_reviewed(dataset: Dataset, source: Source) -> dict[str, Reviewed]:
    """Each recording is found by its content, since its correction may bear a study id."""
    assert dataset.corrections
    folder, recordings = (
        Path(each).expanduser() for each in (dataset.corrections.folder, dataset.corrections.recordings)
    )
    for missing in (each for each in (folder, recordings) if not each.is_dir()):
        raise InputError(f"{missing}: no such folder, but `corrections` names it")
    by_recording = {id: final_correction(found) for id, found in read_corrections([folder]).items()}
    at_hand = _by_id(recordings) if by_recording else {}
    reviewed: dict[str, Reviewed] = {}
    for id, (file, content) in by_recording.items():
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
    """What is in the folder, and the folder itself as one operation."""
    found = {}
    for recording in map(recording_at, [folder, *sorted(folder.glob("[!.]*"))]):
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
