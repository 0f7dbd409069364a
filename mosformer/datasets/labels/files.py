"""A label file, in whichever layout, as a track for each of its videos."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat, Role
from mosformer.datasets.labels.columns import MAX_TITLE_ROWS, Table, find_header
from mosformer.datasets.labels.grids import Grid, read_grids
from mosformer.datasets.labels.headerless import is_data, read_by_order
from mosformer.datasets.labels.headings import stated_frame_rate
from mosformer.datasets.labels.names import is_phase_name, match_names, plain
from mosformer.datasets.labels.own_reader import run_reader
from mosformer.datasets.labels.points import are_change_points, from_changes, from_samples
from mosformer.datasets.labels.scores import read_scores
from mosformer.datasets.labels.segments import from_events, from_segments, point_events
from mosformer.datasets.labels.times import ROWS, Counting, is_time, names_frame, to_number, video_of_image
from mosformer.datasets.labels.tracks import Rows, Track
from mosformer.datasets.labels.untimed import read_untimed
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, noting

READER_ADVICE = "For a format that is not built in, name a function that reads it in `labels.reader`"


class LabelFile(NamedTuple):
    origin: SourceFile
    videos: dict[str, Track]  # under "" if the file names no video
    headings: list[str]
    phase_heading: str
    observations: dict[str, str]  # for each media file that is only a part of one


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """A file of frames is a hundred thousand lists, none in a cycle. Searching them would take half of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_collection()
def parse_label_file(
    file: SourceFile, dataset: Dataset, predicted: PredictionFormat | None = None, video: str = ""
) -> LabelFile:
    """`video` is the one that the file is named after, if any."""
    layout = dataset.labels
    sheet, key = (None, None) if predicted else (layout.sheet, layout.key)
    if key and (layout.reader or not file.name.lower().endswith(".json")):
        kind = "is read by `labels.reader`" if layout.reader else "is not JSON"
        raise InputError(f"{file}: {kind}, so it has no list under {key!r} (`labels.key`)")
    if layout.reader and not predicted:
        as_returned = layout.model_copy(update={"unit": layout.unit or "seconds", "thousands": False})
        table = run_reader(layout.reader, file)
        return _read_table(table, dataset.model_copy(update={"labels": as_returned}), predicted, video)
    faults: list[str] = []
    is_known_layout = False
    with noting(faults):
        for grid in read_grids(file, sheet, partial(_may_hold_labels, dataset=dataset), key, predicted):
            has_header = False
            with noting(faults):
                table = _find_table(grid, dataset, predicted)
                has_header, is_known_layout = bool(table.headings), is_known_layout or not faults
                return _read_table(table, dataset, predicted, video)
            if has_header:  # then the cells were parted rightly, and another way could only misread them
                break
    needs_no_reader = is_known_layout or predicted or key or not file.path.is_file()
    raise InputError(faults[0] if needs_no_reader else f"{faults[0]}. {READER_ADVICE}")


def headings_read(file: SourceFile, dataset: Dataset) -> list[str]:
    """Return the headings of the columns that labels and their times are read from, or none if that fails."""
    layout = dataset.labels
    with noting([]):  # reading the labels names its faults
        for grid in read_grids(file, layout.sheet, partial(_may_hold_labels, dataset=dataset), layout.key):
            if table := find_header(grid, dataset, None):
                return [column.heading for column in table.columns.values() if column.heading]
    return []


def _may_hold_labels(sheet: Grid, dataset: Dataset) -> bool:
    """In doubt it may, so that the user is asked."""
    return any(
        is_data(cells) or any(is_phase_name(cell, dataset) for cell in cells if cell) or all(map(is_time, cells[-2:]))
        for cells in sheet.rows[:MAX_TITLE_ROWS]
    )


def _find_table(grid: Grid, dataset: Dataset, predicted: PredictionFormat | None) -> Table:
    if predicted and (scores := read_scores(grid, dataset, predicted)):
        return scores
    table = find_header(grid, dataset, predicted) or read_untimed(grid, dataset)
    return table or read_by_order(grid, dataset, predicted)


def _read_table(table: Table, dataset: Dataset, predicted: PredictionFormat | None, video: str) -> LabelFile:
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
        counting = Counting(rates[owners[name]], dataset.labels.first_frame, dataset.labels.thousands)
        if isinstance(dataset.labels.fps, dict):
            counting = counting._replace(setting=f"labels.fps.{owners[name] or 'VIDEO'}")
        rows[name] = Rows(grid, table.columns, counting)
        if predicted:
            rows[name] = _as_predicted(rows[name], predicted)
    tracks = _read_tracks(rows, dataset)
    return LabelFile(table.body.file, tracks, list(table.headings), table.columns["phase"].heading, observations)


def _read_tracks(videos: Mapping[str, Rows], dataset: Dataset) -> dict[str, Track]:
    """The videos of one file, which all have the same columns."""
    if not videos:
        return {}
    columns, layout = next(iter(videos.values())).columns, dataset.labels
    role: Role = "time" if "time" in columns else "start"
    if "event" in columns:
        return {video: _read_events(rows, role, dataset) for video, rows in videos.items()}
    times = {video: rows.times(role, layout) for video, rows in videos.items()}
    # Beside samples, a duration is that of something else, such as the whole video.
    has_lengths = "duration" in columns and all(rows.changes.all() for rows in videos.values())
    if role == "time" and not has_lengths and not are_change_points(videos, times, layout):
        return {video: from_samples(rows, times[video]) for video, rows in videos.items()}
    read = from_segments if columns.keys() & {"end", "duration"} else from_changes
    return {
        video: read(rows, times[video], layout)._replace(assumed_fps=times[video].assumed_fps)
        for video, rows in videos.items()
    }


def _read_events(rows: Rows, role: Role, dataset: Dataset) -> Track:
    layout = dataset.labels
    if points := point_events(rows, dataset):
        return from_changes(points, points.times(role, layout), layout)
    if role == "time":
        return from_events(rows, layout)
    read = from_segments if rows.columns.keys() & {"end", "duration"} else from_changes
    return read(rows, rows.times(role, layout), layout)


def _as_predicted(rows: Rows, predicted: PredictionFormat) -> Rows:
    """The settings are about the dataset's labels, and give way to what is known of someone's predictions."""
    grid, columns, counting = rows.grid, rows.columns, rows.counting
    time = columns.get("time") or columns["start"]
    fps = predicted.fps or grid.fps or counting.fps or (1 if time.unit == ROWS else None)
    first_frame = 0 if grid.rows[0][time.position].strip() == "0" else counting.first_frame
    if predicted.fps:
        grid = grid._replace(fps=grid.fps or predicted.fps)
        if "time" in columns and time.unit is None:
            columns = columns | {"time": time._replace(unit="frames")}
    return Rows(grid, columns, counting._replace(fps=fps, first_frame=first_frame, setting=f"{predicted.prefix}fps"))


def _rates(videos: list[str], dataset: Dataset) -> dict[str, float | None]:
    fps = dataset.labels.fps
    if not isinstance(fps, dict):
        return dict.fromkeys(videos, fps)
    rates = {video: fps[name] for name, matches in match_names(videos, fps, dataset).items() for video in matches}
    return {video: rates.get(video) for video in videos}


def _observations_in_parts(table: Table) -> dict[str, str]:
    """BORIS plays an observation's media files in turn, and its times run on from one to the next."""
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
