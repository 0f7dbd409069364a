"""Adding recordings to a study: finding the files, proposing how they form operations, and measuring those."""

import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from mosformer.app.cases import Case, describe_part, read_case, read_cases, read_every_case
from mosformer.app.database import Database, StudyFolder
from mosformer.app.phases import Line
from mosformer.app.regrouping import former_owners, hand_on_study_id, inherit
from mosformer.app.tasks import Report
from mosformer.datasets.recordings import Folder, as_unicode, in_natural_order, joined_by_name, list_folder, walk
from mosformer.datasets.source_files import SourceFile, recording_id
from mosformer.datasets.video.decoding import ROUNDING_SLACK_SECONDS
from mosformer.datasets.video.parts import as_streams
from mosformer.datasets.video.playback import open_video
from mosformer.errors import InputError, describe, list_some
from mosformer.formats.phases import lengths_fit
from mosformer.study.ids import new_id
from mosformer.study.operations import BREAKS_OFF, Operation, loose_series, numbered_alike, require_one_series

log = logging.getLogger(__name__)

_DRIVES = ("/Volumes", "/media", "/run/media", "/mnt")
_STATED_LENGTH_TOLERANCE = 0.02


class Grouped(BaseModel):
    """An operation as the user has confirmed it."""

    name: Line
    files: list[Any] = Field(min_length=1)  # their paths, which need not be Unicode


def browse(folder: StudyFolder, path: str) -> dict[str, Any]:
    """Describe a folder for the picker. It gives the names of folders, and nothing of any file."""
    here = Path(path or folder.path.parent).expanduser().absolute()
    if not here.is_dir() or not os.access(here, os.R_OK):
        raise InputError(as_unicode(f"{here}: is not a folder that you can open"))
    listed = list_folder(here)
    places = {"Home": Path.home(), "This study": folder.path, "This computer": Path(here.anchor)}
    places |= {f"Drives in {each}": Path(each) for each in _DRIVES if list_folder(Path(each)).subfolders}

    def entry(place: Path, name: str = "") -> dict[str, str]:
        return {"path": str(place), "name": as_unicode(name or place.name or place.anchor)}

    return {
        "trail": [entry(each) for each in [*reversed(here.parents), here]],
        "places": [entry(place, name) for name, place in places.items()],
        "folders": [entry(here / name) for name in in_natural_order(each.name for each in listed.subfolders)],
        "videos": len(listed.videos),
    }


def propose(folder: StudyFolder, top: Path, report: Report) -> dict[str, Any]:
    """Look at all videos below `top`, and say how they seem to form operations. Known ones that moved are followed."""
    own = (folder.training, folder.cache, folder.exports)
    folders = [each for each in walk(top) if each.videos and not any(map(each.path.resolve().is_relative_to, own))]
    videos = [video for each in folders for video in each.videos]
    if not videos:
        raise InputError(as_unicode(f"There are no videos in {top}, or in any folder within it."))
    files, left_out = {}, []
    for index, video in enumerate(videos):
        report(f"Looking at {as_unicode(video.name)}", index / len(videos))
        try:
            files[video] = _look_at(video, top)
        except (InputError, OSError) as error:
            why = as_unicode(describe(error)).removeprefix(as_unicode(f"{video}: "))
            left_out.append({"name": as_unicode(str(video.relative_to(top))), "kind": "damaged", "why": f"It {why}."})
    with folder.writing() as db:
        cases, owners = read_cases(db), former_owners(db)
        found_again = sum(
            _follow(folder, db, case, {each["id"]: path for path, each in files.items()}) for case in cases
        )
    in_study = {part["id"]: (case.name, folder.path / part["path"]) for case in read(folder) for part in case.parts}
    originals = {id: name for id, (name, _) in in_study.items()}
    new, known = {}, {}
    for video in sorted(files, key=lambda video: (-len(video.parts), len(video.name))):  # A copy's name is longer.
        file = files[video]
        if file["id"] not in originals:
            originals[file["id"]] = file["name"]
            new[video] = {**file, "was_in": owners[file["id"]].name if file["id"] in owners else ""}
        elif file["id"] in in_study and in_study[file["id"]][1] == video:
            known[video] = in_study[file["id"]][0]
        else:
            left_out.append({"name": file["name"], "kind": "copy", "why": f"It is a copy of {originals[file['id']]}."})
    groups = [group for each in folders for group in _groups(each, top, [v for v in each.videos if v in new])]
    loose = {*known, *(parts[0] for _, parts in groups if not parts[1:])}
    numbered = [series for each in folders for series in numbered_alike([v for v in each.videos if v in loose])]
    operations = [
        {
            "name": name,
            "files": [new[video] for video in parts],
            "hints": _hints(parts, numbered, top, known),
        }
        for name, (_, parts) in zip(_distinct_names(groups, cases), groups, strict=True)
    ]
    return {"operations": operations, "left_out": left_out, "known": len(known), "found_again": found_again}


def read(folder: StudyFolder) -> list[Case]:
    with folder.reading() as db:
        return read_cases(db)


def _look_at(video: Path, top: Path) -> dict[str, Any]:
    id = recording_id(SourceFile(video))
    with open_video(SourceFile(video)) as (_, playback):
        name = as_unicode(str(video.relative_to(top)))
        return {"path": str(video), "name": name, "id": id, "seconds": round(playback.header.seconds)}


def _follow(folder: StudyFolder, db: Database, case: Case, by_id: dict[str, Path]) -> bool:
    """Note where a missing recording is now."""
    if not case.absence(folder) or not any(part["id"] in by_id for part in case.parts):
        return False
    for part in (part for part in case.parts if part["id"] in by_id):
        part |= describe_part(folder, by_id[part["id"]])
    db.update("operations", case.id, parts=case.parts, problem="")
    return True


def _groups(folder: Folder, top: Path, videos: Sequence[Path]) -> Iterator[tuple[str, list[Path]]]:
    """A folder below the top is one operation if its videos are plainly one series, as it is for `predict`."""
    by_name = {video.name: video for video in videos}
    videos = [by_name[name] for name in in_natural_order(by_name)]
    if videos and folder.path != top and len(folder.videos) == len(videos):
        with suppress(InputError):
            require_one_series(joined_by_name(SourceFile(folder.path), map(SourceFile, videos)))
            yield folder.path.name, videos
            return
    series = {parts[0]: (name, parts) for name, parts in loose_series(videos).items()}
    for video in videos:
        if video in series:
            yield series[video]
        elif not any(video in parts for _, parts in series.values()):
            yield video.stem, [video]


def _distinct_names(groups: Sequence[tuple[str, list[Path]]], cases: Sequence[Case]) -> Iterator[str]:
    """Recorders use their names again, so one that recurs gets its folder's before it."""
    taken = {case.name.casefold() for case in cases}
    uses = Counter([*taken, *(name.casefold() for name, _ in groups)])
    for own, (first, *_) in groups:
        place = first.parent.parent if own == first.parent.name else first.parent
        name = stem = " ".join(as_unicode(own if uses[own.casefold()] == 1 else f"{place.name} {own}").split())
        number = 1
        while name.casefold() in taken:
            name = f"{stem} ({(number := number + 1)})"
        taken.add(name.casefold())
        yield name


def _hints(
    parts: Sequence[Path], numbered: Sequence[Sequence[Path]], top: Path, known: Mapping[Path, str]
) -> list[str]:
    """`known` has the files that are in the study, with their operations' names."""
    hints = Operation.of_files("", parts).flags()
    alike = [each for series in numbered if parts[0] in series for each in series if each != parts[0]]
    if new := [as_unicode(each.name) for each in alike if each not in known]:
        hints.append(f"may be one operation with {list_some(new, 3)}")
    beside = [each for each in known if each.parent == parts[0].parent != top]
    for names in ({known[each] for each in files if each in known} for files in (alike, beside)):
        if len(names) == 1:
            way = "If so, cancel, take that out, and add this folder again, which keeps its phases"
            return [*hints, f"may be a part of {names.pop()}, which is in the study already. {way}"]
    return hints


def add_operations(folder: StudyFolder, grouped: Sequence[Grouped], report: Report) -> None:
    with folder.reading() as db:
        former = former_owners(db)
    rows = []
    for index, each in enumerate(grouped):
        report(f"Adding {each.name}", index / len(grouped))
        paths = [Path(str(file)) for file in each.files]
        parts, operation = [describe_part(folder, path) for path in paths], Operation.of_files(each.name, paths, True)
        row: dict[str, Any] = {"name": each.name, "recording": operation.id, "parts": parts}
        has_a_past = any(former[part["id"]].seconds for part in parts if part["id"] in former)
        rows.append(row | _measure(operation, parts) if has_a_past else row)  # The others can wait.
    with folder.writing() as db:
        cases, everything = read_cases(db), read_every_case(db)
        names, ids = {case.name.casefold() for case in cases}, {case.study_id for case in everything}
        owners = {part["id"]: case.name for case in cases for part in case.parts}
        earlier = {case.recording: case.id for case in everything}
        for row in sorted(rows, key=lambda row: row["recording"] not in earlier):  # Those have first claim to an id.
            if not (name := row["name"]) or name.casefold() in names:
                raise InputError(f"Two operations are called “{name}”." if name else "Each operation needs a name.")
            for part in row["parts"]:
                if part["id"] in owners:
                    raise InputError(f"{name} has a file that is already a part of {owners[part['id']]}.")
                owners[part["id"]] = name
            names.add(name.casefold())
            if id := earlier.get(row["recording"]):
                db.update("operations", id, **row, taken_out=0, problem="")
            else:
                ids.add(study_id := new_id(ids))
                id = db.insert("operations", study_id=study_id, **row)
            if any(part["id"] in former for part in row["parts"]):
                heir = read_case(db, id)
                hand_on_study_id(db, heir, former, is_back=row["recording"] in earlier)
                inherit(db, heir, former)


def measured(folder: StudyFolder, case: Case) -> Case:
    """Return the operation with its length. Finding that takes a pass over its files, and so is done once."""
    if case.seconds:
        return case
    case.require_recording(folder)
    try:
        found = _measure(case.operation(folder, is_anonymous=True), case.parts)
    except InputError as error:
        with folder.writing() as db:
            db.update("operations", case.id, problem=as_unicode(str(error)))
        raise
    with folder.writing() as db:
        db.update("operations", case.id, **found, problem="")
        return read_case(db, case.id)


def _measure(operation: Operation, parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    timed = operation.timed_parts
    is_cut = any(
        not lengths_fit(length, max(each.playback.header.seconds, length), _STATED_LENGTH_TOLERANCE)
        for each in as_streams(timed)
        if (length := each.end - each.start) and not each.playback.header.is_broadcast
    )
    return {
        "parts": [{**part, "start": each.start} for part, each in zip(parts, timed, strict=True)],
        "seconds": max(math.ceil(timed[-1].end - ROUNDING_SLACK_SECONDS), 1),
        "flags": list(dict.fromkeys([*operation.flags(), *[BREAKS_OFF] * is_cut])),
    }


def measure_all(folder: StudyFolder, then: Callable[[Case], None], report: Report) -> None:
    waiting = [case for case in read(folder) if not case.seconds and not case.problem]
    for index, case in enumerate(waiting):
        report(f"Checking {case.name}", index / len(waiting))
        with suppress(InputError, OSError):  # The list shows what is wrong with it.
            with folder.reading() as db:
                current = read_case(db, case.id)
            then(measured(folder, current))
