"""Which of a folder's files is for which video."""

import logging
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.files import parse_label_file
from mosformer.datasets.labels.names import bare_name, could_be_phase, match_names
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some

log = logging.getLogger(__name__)

_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".xlsx")
_LESSER_SUFFIXES = (".npy", "")  # these may lie beside a table of the same name, which then is the one to read


class FoundFiles(NamedTuple):
    by_video: dict[str, SourceFile]
    unknown: dict[str, SourceFile]  # those that hold phases, but of no known video; by the name that they give
    stray: dict[str, SourceFile]  # those in which no phases were found


def find_files(
    folder: Path, videos: Collection[str], dataset: Dataset, predicted: PredictionFormat | None
) -> FoundFiles:
    """A file is named after its video, or names its videos in a column. One that holds no phases is passed over."""
    named = _files_by_name(folder, dataset, predicted)
    matches = match_names(named, videos, dataset)
    by_video = {}
    for video, names in matches.items():
        _require_one(folder, video, [named[name] for name in names])
        by_video[video] = named.pop(names[0])
    by_bare_name = {bare_name(video): video for video in by_video}
    unknown, stray = {}, {}
    for name, file in named.items():
        inside = _videos_inside(file, name, dataset, predicted)
        if inside is None:
            stray[name] = file
            continue
        if namesake := by_bare_name.get(bare_name(name)):
            _require_one(folder, namesake, [by_video[namesake], file])
        held = match_names(inside, videos, dataset) if predicted and any(inside) else {}
        for video in held:
            _require_one(folder, video, [by_video.setdefault(video, file), file])
        if not held:
            unknown[name] = file
    if stray:
        names = [file.name for file in stray.values()]
        log.warning("%s: passing over %s, in which no phases were found", folder, list_some(names))
    return FoundFiles(by_video, unknown, stray)


def _require_one(folder: Path, video: str, files: list[SourceFile]) -> None:
    if len(set(files)) > 1:
        raise InputError(f"{folder}: both {files[0].name} and {files[1].name} are for {video}")


def _videos_inside(
    file: SourceFile, name: str, dataset: Dataset, predicted: PredictionFormat | None
) -> list[str] | None:
    """The names in its column of videos, if any; None for a file such as a log, which holds no phases."""
    try:
        tracks = parse_label_file(file, dataset, predicted, name).videos
    except InputError:
        return None
    spellings = {span.phase for track in tracks.values() for span in track.spans}
    known = sum(could_be_phase(spelling, dataset) for spelling in spellings)
    return list(tracks) if 2 * known > len(spellings) else None


def file_names(folder: Path, dataset: Dataset) -> list[str]:
    """What stands for `{video}` in the files that are named as the dataset's label files are."""
    pattern = Path(dataset.labels.file).name
    files = _files_by_name(folder, dataset, predicted=None)
    return [name for name, file in files.items() if file.name == pattern.replace("{video}", name)]


def _files_by_name(folder: Path, dataset: Dataset, predicted: PredictionFormat | None) -> dict[str, SourceFile]:
    """By their names, less what the names of the dataset's label files add to a video's."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    pattern = Path(dataset.labels.file)
    prefix, found, suffix = pattern.stem.partition("{video}")
    suffixes = _SUFFIXES if predicted else (*_SUFFIXES, pattern.suffix.lower())
    paths = defaultdict(list)
    for path in sorted(folder.iterdir()):
        is_note = path.name.startswith((".", "~$")) or path.stem.upper() in ("README", "LICENSE")
        if not is_note and path.is_file() and path.suffix.lower() in (*suffixes, *_LESSER_SUFFIXES):
            paths[path.stem.removeprefix(prefix).removesuffix(suffix) if found else path.stem].append(path)
    if not paths:
        raise InputError(f"{folder}: holds no {', '.join(_SUFFIXES)} or .npy files")
    files = {}
    for name, alike in paths.items():
        chosen = [SourceFile(path) for path in [path for path in alike if path.suffix.lower() in suffixes] or alike]
        _require_one(folder, name, chosen)
        files[name] = chosen[0]
    return files
