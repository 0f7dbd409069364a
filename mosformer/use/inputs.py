"""Any file as a model takes it: footage, or for a model of features, a file of those."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from mimetypes import guess_type
from pathlib import Path

from mosformer.config.description import ModelDescription
from mosformer.datasets.features.reading import FEATURE_SUFFIXES, read_features
from mosformer.datasets.recordings import Folder, as_unicode, in_natural_order, list_folder, recording_at, videos_below
from mosformer.datasets.source_files import SourceFile, recording_id
from mosformer.datasets.video.extraction import read_frames, read_live_frames
from mosformer.datasets.video.parts import TimedPart, time_parts
from mosformer.errors import InputError, list_some
from mosformer.formats.stores import Features
from mosformer.inference.videos import Second

log = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")


@dataclass(eq=False)
class Operation:
    """One recording that `predict` was given: a video, a folder of its parts or of images, or a file of features."""

    name: str  # of its outputs in a cohort, and of its row
    title: str  # within its outputs
    path: Path
    is_joined: bool = False
    copy_of: "Operation | None" = None  # another one that holds all of this one
    overlaps: list["Operation"] = field(default_factory=list)  # others that hold some of its parts

    @property
    def stem(self) -> str:
        return _stem(self.path)

    @cached_property
    def recording(self) -> SourceFile:
        return recording_at(self.path, self.is_joined)

    @cached_property
    def id(self) -> str:
        """This is the digest of its content. It is empty if there is none to read, which is reported in its turn."""
        with suppress(InputError, OSError):
            return recording_id(self.recording) if self.recording.extent else ""
        return ""

    @cached_property
    def part_ids(self) -> list[str]:
        if not self.id:
            return []
        return [recording_id(part) for part in self.recording.parts if part.extent] or [self.id]

    def files(self) -> list[Path]:
        """List the files that may be read for it."""
        if not self.path.is_dir():
            return [self.path]
        return list_folder(self.path).videos if self.is_joined else list_folder(self.path).images

    def videos_left_out(self) -> list[Path]:
        """List the videos in deeper folders, which are no parts of it."""
        return [video for video in videos_below(self.path) if video.parent != self.path] if self.is_joined else []


def find_operations(
    path: Path, model: ModelDescription, join: bool = False, cohort: bool = False
) -> tuple[list[Operation], bool]:
    """Find the operations, and tell whether they are a cohort, which a folder with one video is too."""
    if path == STANDARD_INPUT:
        return [Operation("standard input", "standard input", path)], False
    if join and model.features:
        raise InputError(f"{path}: --join is for videos, but this model takes {model.features.shown_as}")
    if cohort and not path.is_dir():
        raise InputError(f"{path}: is not a folder, which --cohort needs")
    listed = list_folder(path)
    subfolders = [] if model.features else listed.subfolders
    folders = [each for each in subfolders if videos_below(each)]
    names = list_some([folder.name for folder in folders])
    if join and folders:
        raise InputError(
            f"{path}: --join takes the parts of one operation, but there are more videos in {names}; "
            "for a folder of operations, use --cohort"
        )
    if cohort and folders:
        if others := [each.name for each in subfolders if each not in folders]:
            log.warning("%s: no videos are in %s, so there are no results for them", path, list_some(others))
        found = [*folders, *listed.videos]
    elif join and listed.videos:
        found = []
    else:
        if folders:
            log.warning("%s: the videos in %s are passed over; --cohort takes each as one operation", path, names)
        found = _files_in(listed, model)
    if not found:
        name, title = as_unicode(_stem(path)), as_unicode(path.absolute().name)
        return [Operation(name, title, path, is_joined=join and bool(listed.videos))], False
    by_name = _by_name(list(dict.fromkeys([*found, *_dangling_links(listed)])))
    operations = [
        Operation(name, as_unicode(by_name[name].name), by_name[name], cohort and by_name[name] in folders)
        for name in in_natural_order(by_name)
    ]
    _mark_copies(operations)
    return operations, True


def _dangling_links(folder: Folder) -> list[Path]:
    """Each may have led to an operation, unless its name is that of a document."""
    return [file for file in folder.files if not file.exists() and not guess_type(file.name)[0]]


def _files_in(folder: Folder, model: ModelDescription) -> list[Path]:
    if not folder.path.is_dir():
        return []
    if not model.features:
        return folder.recordings()
    if features := [file for file in folder.files if file.suffix.lower() in FEATURE_SUFFIXES]:
        return features
    raise InputError(f"{folder.path}: holds no files of features, which this model takes in place of videos")


def _stem(path: Path) -> str:
    return path.absolute().name if path.is_dir() else path.stem


def _by_name(paths: list[Path]) -> dict[str, Path]:
    """Give each a name of its own, also on a disk that knows no letter case."""
    stems = {path: as_unicode(_stem(path)) for path in paths}
    uses, taken, named = Counter(stems.values()), Counter[str](), {}
    for path, stem in stems.items():
        name = stem if uses[stem] == 1 else as_unicode(path.name)
        while taken[name.casefold()]:
            taken[name.casefold()] += 1
            name = f"{name} ({taken[name.casefold()]})"
        taken[name.casefold()], named[name] = 1, path
    return named


def _mark_copies(operations: Sequence[Operation]) -> None:
    """Of several with the same content, one counts. A copy's name often holds the original's, so that comes first."""

    def precedence(operation: Operation) -> tuple[int, int]:
        return -len(set(operation.part_ids)), sum(other.name in operation.name for other in operations)

    counted: list[Operation] = []
    for operation in sorted(operations, key=precedence):
        parts = set(operation.part_ids)
        sharing = [other for other in counted if not parts.isdisjoint(other.part_ids)]
        operation.copy_of = next((other for other in sharing if parts.issubset(other.part_ids)), None)
        if not operation.copy_of:
            counted.append(operation)
            for other in sharing:
                operation.overlaps.append(other)
                other.overlaps.append(operation)


def read_seconds(path: Path, model: ModelDescription) -> Iterable[Second]:
    """Prepared as they were in training, but not yet through any encoder."""
    if model.features:
        return _read_features(path, model.first_stage)
    if path == STANDARD_INPUT:
        return read_live_frames(model.frames)
    return read_frames(recording_at(path, join=False), model.frames)


def read_operation(operation: Operation, model: ModelDescription) -> tuple[Iterable[Second], Sequence[TimedPart]]:
    """Its seconds, and its parts if it is joined from some."""
    if not operation.is_joined:
        return read_seconds(operation.path, model), []
    parts = time_parts(recording := operation.recording)
    return read_frames(recording, model.frames, parts), parts


def _read_features(path: Path, model: ModelDescription) -> Features:
    assert model.features
    if path.suffix.lower() not in FEATURE_SUFFIXES:
        kinds = ", ".join(FEATURE_SUFFIXES)
        raise InputError(f"{path}: this model takes {model.features.shown_as}, not video: a file such as {kinds}")
    features, layout = read_features(SourceFile(path), model.features)
    if layout.channels != model.channels:
        hint = "; time and channels may be the other way round" if layout.seconds == model.channels else ""
        raise InputError(f"{path}: has {layout.channels} channels, but the model takes {model.channels}{hint}")
    return features
