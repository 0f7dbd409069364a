"""A table's rows are split by the video that they name, and those names are matched with the dataset's videos."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import NamedTuple

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.columns import Table
from mosformer.datasets.labels.names import match_names, plain, stated_frame_rate
from mosformer.datasets.labels.segments import Annotation, Rows, read_spans
from mosformer.datasets.labels.table import Grid
from mosformer.datasets.labels.times import ROWS, TimeBase, is_time, names_frame, to_number, video_of_image
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some, suggest

log = logging.getLogger(__name__)

Matches = Mapping[str, list[str]]  # the names that a file has for each video


class LabelFile(NamedTuple):
    """This is what a file holds, before its spellings of phases and videos are matched with the dataset's."""

    origin: SourceFile
    videos: dict[str, Annotation]  # under "" if the file names no video
    headings: list[str]
    phase_heading: str
    observations: dict[str, str]  # for each media file that is only a part of one


def read_videos(table: Table, dataset: Dataset, predicted: PredictionFormat | None, video: str) -> LabelFile:
    """Split a table's rows by video, and turn each video's into spans."""
    observations = _observations_in_parts(table)
    grids = _by_video(table, observations, dataset)
    owners = {name: video if video and len(grids) == 1 else name for name in grids}
    rates = _rates(list(owners.values()), dataset)
    rows = {}
    for name, grid in grids.items():
        if "fps" in table.columns:
            grid = grid._replace(
                fps=stated_frame_rate(f"fps {grid.rows[0][table.columns['fps'].position]}") or grid.fps
            )
        time_base = TimeBase(rates[owners[name]], dataset.labels.first_frame, dataset.labels.thousands)
        if isinstance(dataset.labels.fps, dict):
            time_base = time_base._replace(setting=f"labels.fps.{owners[name] or 'VIDEO'}")
        rows[name] = Rows(grid, table.columns, time_base)
        if predicted:
            rows[name] = _as_predicted(rows[name], predicted)
    videos = read_spans(rows, dataset)
    return LabelFile(table.body.file, videos, list(table.headings), table.columns["phase"].heading, observations)


def _as_predicted(rows: Rows, predicted: PredictionFormat) -> Rows:
    """Put what is known of someone's predictions in the place of the settings of the dataset's labels."""
    grid, columns, time_base = rows.grid, rows.columns, rows.time_base
    time = columns.get("time") or columns["start"]
    fps = predicted.fps or grid.fps or time_base.fps or (1 if time.unit == ROWS else None)
    first_frame = 0 if grid.rows[0][time.position].strip() == "0" else time_base.first_frame
    if predicted.fps:
        grid = grid._replace(fps=grid.fps or predicted.fps)
        if "time" in columns and time.unit is None:
            columns = columns | {"time": time._replace(unit="frames")}
    return Rows(grid, columns, time_base._replace(fps=fps, first_frame=first_frame, setting=f"{predicted.prefix}fps"))


def _rates(videos: list[str], dataset: Dataset) -> dict[str, float | None]:
    fps = dataset.labels.fps
    if not isinstance(fps, dict):
        return dict.fromkeys(videos, fps)
    rates = {video: fps[name] for name, matches in match_names(videos, fps, dataset).items() for video in matches}
    return {video: rates.get(video) for video in videos}


def _observations_in_parts(table: Table) -> dict[str, str]:
    """Find the media files that BORIS played in turn, with times that run on, and give each one's observation."""
    columns = table.columns
    if not {"observation", "video"} <= columns.keys():
        return {}
    time, lengths = columns.get("time") or columns["start"], columns.get("media lengths")
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    joined = set()
    for cells in table.body.rows:
        observation, media = (cells[columns[role].position].strip() for role in ("observation", "video"))
        if is_time(cells[time.position]):
            times[observation][media].append(to_number(cells[time.position]))
        if lengths and ";" in cells[lengths.position]:
            joined.add(observation)
    for observation, by_media in times.items():
        spans = sorted((min(each), max(each)) for each in by_media.values())
        if len(spans) > 1 and all(before[1] <= after[0] > before[0] for before, after in pairwise(spans)):
            joined.add(observation)
    return {media: observation for observation in sorted(joined) for media in times[observation]}


def _by_video(table: Table, observations: Mapping[str, str], dataset: Dataset) -> dict[str, Grid]:
    body, time = table.body, table.columns.get("time")
    if not body.rows:
        return {}
    if "video" in table.columns:
        names = [cells[table.columns["video"].position].strip() for cells in body.rows]
        if observations:
            own = [cells[table.columns["observation"].position].strip() for cells in body.rows]
            names = [each if each in observations.values() else name for name, each in zip(names, own, strict=True)]
    elif time and names_frame(body.rows[0][time.position]):
        names = [video_of_image(cells[time.position]) for cells in body.rows]
    else:
        return {"": body}
    # Spellings of one name are joined, unless the dataset itself has videos that differ by no more.
    namesakes = Counter(map(plain, dataset.videos)) if len(set(names)) > 1 else Counter()
    rows: dict[str, list[int]] = defaultdict(list)
    spellings: dict[str, str] = {}
    video = ""
    for row, name in enumerate(names):
        video = name or video  # merged cells are filled in only once
        rows[video if namesakes[plain(video)] > 1 else spellings.setdefault(plain(video), video)].append(row)
    return {video: body.only(chosen) for video, chosen in rows.items()}


def match_videos(files: Collection[LabelFile], videos: Collection[str], dataset: Dataset) -> dict[SourceFile, Matches]:
    """Match each file's names with all the dataset's videos, so that no other's rows are taken for one of `videos`."""
    everyone = dataset.videos if set(videos) <= set(dataset.videos) else videos
    return {file.origin: match_names(file.videos, everyone, dataset) if len(file.videos) > 1 else {} for file in files}


def unmatched_names(file: LabelFile, *matches: Matches) -> list[str]:
    return sorted(file.videos.keys() - {name for each in matches for names in each.values() for name in names})


def warn_of_unused(file: LabelFile, names: list[str]) -> None:
    if names:
        log.warning("%s: its rows for %s are not used; is a name misspelt?", file.origin, list_some(names))


def annotation_of(video: str, file: LabelFile, matches: Matches, dataset: Dataset) -> Annotation:
    """Return the part of a file that is about one video."""
    if not file.videos:
        return Annotation([])
    if len(file.videos) == 1:
        [(name, annotation)] = file.videos.items()
        if name and video and name != video:
            matches = match_names([name], dataset.videos if video in dataset.videos else [video], dataset)
        if name == video or not video or "{video}" in dataset.labels.file:
            if matches and video not in matches:
                raise InputError(
                    f"{file.origin}: is named after {video}, but its rows name {name}; correct one of them"
                )
            return annotation
    if "" in file.videos:
        raise InputError(f"{file.origin}: has rows that name no video; add a column `video`, or see `labels.file`")
    if not video:
        raise InputError(f"{file.origin}: is for {list_some(list(file.videos))}; choose one with --video")
    names = matches.get(video, [])
    if len(names) > 1:
        raise InputError(f"{file.origin}: {list_some(names)} could each be {video!r}; spell its name as the video's")
    if names:
        return file.videos[names[0]]
    if parts := match_names(file.observations, [video], dataset).get(video):
        raise InputError(
            f"{file.origin}: {parts[0]} is one of several files of the observation {file.observations[parts[0]]!r}, "
            "whose times run on from file to file. Make that observation one video, and list its files in `parts`"
        )
    raise InputError(f"{file.origin}: has no rows for {video!r}; {suggest(video, file.videos)}")
