"""Each video's rows become spans of whole seconds. A second has the phase of the moment at which it begins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mosformer.config.dataset import Dataset
from mosformer.config.labels import LabelFormat, Role
from mosformer.datasets.labels.columns import EVENTS, Columns
from mosformer.datasets.labels.names import is_passed_over, plain
from mosformer.datasets.labels.table import Grid
from mosformer.datasets.labels.times import (
    MISSING_ROW_GAP,
    ROWS,
    SLACK,
    Offset,
    TimeBase,
    Times,
    is_time,
    names_frame,
    read_times,
    to_number,
    usual_spacing,
)
from mosformer.errors import InputError

Numbers = NDArray[np.int64]
Seconds = NDArray[np.float64]

_ABOUT_A_SECOND = (0.9, 1.5)


class Span(NamedTuple):
    """A span is the seconds from `start` up to `stop`, which may be none, with their phase as the file spells it."""

    start: int
    stop: int
    phase: str
    place: str
    alias: str = ""  # the number beside its name, or the name beside its number


class FrameRows(NamedTuple):
    """This gives the number and the rate of rows that were read as one frame each."""

    rows: int
    fps: float
    change_on_seconds: bool  # whether phases change only where a second begins


class Annotation(NamedTuple):
    """An annotation is the spans that a file has for one video."""

    spans: list[Span]
    open_ended: bool = False  # whether the span that starts last goes on to the video's end
    frames: FrameRows | None = None
    assumed_fps: float | None = None  # if the file counts frames, and nothing in it bears out their rate


@dataclass
class Rows:
    """These are the rows of one video, with the roles of their columns."""

    grid: Grid
    columns: Columns
    time_base: TimeBase

    @cached_property
    def phases(self) -> NDArray[np.object_]:
        return self.cells(self.columns["phase"].position)

    @cached_property
    def changes(self) -> NDArray[np.bool_]:
        """Tell for each row but the first whether it has another phase than the one before."""
        return self.phases[1:] != self.phases[:-1]

    def only(self, rows: Sequence[int]) -> "Rows":
        return Rows(self.grid.only(rows), self.columns, self.time_base)

    def cells(self, position: int) -> NDArray[np.object_]:
        return np.array([cells[position] for cells in self.grid.rows], dtype=object)

    def times(self, role: Role, layout: LabelFormat) -> Times:
        """Read a column as seconds. Its heading's unit goes before that of the settings."""
        column, time_base = self.columns[role], self.time_base
        if column.unit == ROWS:
            in_seconds = layout.unit == "seconds" and not self.grid.fps
            unit = "seconds" if in_seconds else ROWS
            return read_times(self.grid, column.position, unit, time_base._replace(first_frame=0))
        is_point = role == "time" and "event" not in self.columns
        named = column.unit or (None if is_point else layout.segment_unit) or layout.unit
        if not named and self.columns["phase"].heading.casefold() == "behavior":  # BORIS writes seconds
            named = "seconds"
        has_no_heading = column.unit is None and bool(time_base.fps or self.grid.fps)
        if not named and is_point and (has_no_heading or names_frame(self.grid.rows[0][column.position])):
            named = "frames"
        if role == "duration":
            return read_times(self.grid, column.position, named, time_base._replace(first_frame=0))
        return read_times(self.grid, column.position, named, time_base, self._offset())

    def _offset(self) -> Offset:
        """Return the offset that BORIS has added to each time."""
        if "offset" not in self.columns:
            return self.grid.offset
        cells = [cell.strip() or "0" for cell in self.cells(self.columns["offset"].position)]
        for row, cell in enumerate(cells):
            if not is_time(cell):
                raise InputError(f"{self.grid.place(row)}: its time offset {cell[:60]!r} is not a number of seconds")
        return np.array([to_number(cell) for cell in cells])


def _join_spans(rows: Rows, starts: Numbers, stops: Numbers) -> list[Span]:
    phases = rows.phases
    aliases = rows.cells(rows.columns["alias"].position) if "alias" in rows.columns else None
    # Rows that go on from the one before are joined, or a file of frames would be a million spans.
    differs = rows.changes | (starts[1:] != stops[:-1])
    firsts = np.flatnonzero(np.r_[True, differs if aliases is None else differs | (aliases[1:] != aliases[:-1])])
    lasts = np.r_[firsts[1:], len(phases)] - 1
    return [
        Span(
            int(starts[first]),
            int(stops[last]),
            phases[first].strip(),
            rows.grid.place(first),
            "" if aliases is None else aliases[first].strip(),
        )
        for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True)
    ]


def _whole_seconds(times: Seconds, round_down: bool) -> Numbers:
    return (np.floor(times + SLACK) if round_down else np.ceil(times - SLACK)).astype(np.int64)


def read_spans(videos: Mapping[str, Rows], dataset: Dataset) -> dict[str, Annotation]:
    """Choose between samples, segments, change points and events, once for all the videos of a file."""
    if not videos:
        return {}
    columns, layout = next(iter(videos.values())).columns, dataset.labels
    role: Role = "time" if "time" in columns else "start"
    if "event" in columns:
        return {video: _read_events(rows, role, dataset) for video, rows in videos.items()}
    times = {video: rows.times(role, layout) for video, rows in videos.items()}
    # Beside samples, a duration is that of something else, such as the whole video.
    has_lengths = "duration" in columns and all(rows.changes.all() for rows in videos.values())
    if role == "time" and not has_lengths and not _are_change_points(videos, times, layout):
        return {video: _from_samples(rows, times[video]) for video, rows in videos.items()}
    return {
        video: _from_starts(rows, times[video], layout)._replace(assumed_fps=times[video].assumed_fps)
        for video, rows in videos.items()
    }


def _read_events(rows: Rows, role: Role, dataset: Dataset) -> Annotation:
    """Read rows that say START, STOP or POINT."""
    layout = dataset.labels
    if points := _point_events(rows, dataset):
        return _from_changes(points, points.times(role, layout), layout)
    return _from_events(rows, layout) if role == "time" else _from_starts(rows, rows.times(role, layout), layout)


def _are_change_points(videos: Mapping[str, Rows], times: Mapping[str, Times], layout: LabelFormat) -> bool:
    """Tell whether a row stands only where the phase changes. If not, rows are samples: one a second or more."""
    if layout.change_points is not None:
        return layout.change_points
    orders = {video: np.argsort(times[video].seconds, kind="stable") for video in videos}
    gaps = np.concatenate([np.diff(times[video].seconds[order]) for video, order in orders.items()])
    if not (gaps > _ABOUT_A_SECOND[1]).any():
        return False
    changes = []
    for video, rows in videos.items():
        phases = rows.phases[orders[video]]
        changed = (phases[1:] != phases[:-1]).tolist()
        changes += changed if changed[-1:] == [True] else changed[:-1]  # a last row may repeat its phase, to end it
    if usual_spacing(gaps[gaps > 0]) > _ABOUT_A_SECOND[1]:
        return 2 * sum(changes) > len(changes)
    if all(changes):
        raise InputError(
            f"{next(iter(videos.values())).grid.file}: each row has a new phase, which may last until the next row "
            "or only for its own second; set `labels.change_points` to true or false"
        )
    return False


def _from_samples(rows: Rows, times: Times) -> Annotation:
    """Read rows that each last until the next, unless rows are missing in between."""
    moments, moment_of_row = np.unique(times.seconds, return_inverse=True)
    gaps = np.diff(moments)
    spacing = usual_spacing(gaps, otherwise=min(times.tick, 1))
    if spacing > _ABOUT_A_SECOND[1]:
        raise InputError(
            f"{rows.grid.file}: its rows are {spacing:g} s apart, but each second needs one. Check `labels.unit` and "
            "`labels.fps` or, if each row lasts until the next, set `labels.change_points: true`"
        )
    ends = np.r_[np.where(gaps < MISSING_ROW_GAP * spacing, moments[1:], moments[:-1] + spacing), moments[-1] + spacing]
    one_a_second = spacing > _ABOUT_A_SECOND[0]  # then a row is for its second, from wherever within it
    spans = _join_spans(
        rows, _whole_seconds(times.seconds, one_a_second), _whole_seconds(ends[moment_of_row], one_a_second)
    )
    # Frame numbers that step by a whole second, as in 0, 25, 50, show their rate.
    assumed_fps = None if times.tick < 1 and abs(spacing - 1) < times.tick / 2 else times.assumed_fps
    if not times.in_frames or times.tick >= 1 or not len(gaps) or not np.isclose(spacing, times.tick):
        return Annotation(spans, assumed_fps=assumed_fps)
    changes = times.seconds[1:][rows.changes]
    on_seconds = bool(np.allclose(changes, changes.round(), rtol=0, atol=SLACK))
    frames = FrameRows(round(moments[-1] / times.tick) + 1, 1 / times.tick, on_seconds)
    return Annotation(spans, frames=frames, assumed_fps=assumed_fps)


def _from_changes(rows: Rows, times: Times, layout: LabelFormat) -> Annotation:
    """Read change points. The last one lasts until the video ends, unless it is blank or a repeat."""
    order = np.argsort(times.seconds, kind="stable")
    rows, starts = rows.only(order.tolist()), times.seconds[order]
    _refuse_unread_ends(rows)
    phases = [cell.strip() for cell in rows.phases]
    clashes = np.flatnonzero((np.diff(starts) == 0) & rows.changes).tolist()
    if clashes and layout.overlaps == "refuse":
        raise InputError(
            f"{rows.grid.place(clashes[0] + 1)}: two phases begin at {starts[clashes[0]]:g} s. "
            "Correct it, or set `labels.overlaps: later_wins`"
        )
    firsts = _whole_seconds(starts, layout.round_down)
    open_ended = bool(phases[-1]) and phases[-2:-1] != phases[-1:]
    stop = firsts[-1] + 1 if open_ended else np.floor(starts[-1] + SLACK) + 1
    spans = _join_spans(rows, firsts, np.r_[firsts[1:], int(stop)])
    return Annotation(spans if phases[-1] else spans[:-1], open_ended)


def _refuse_unread_ends(rows: Rows) -> None:
    """Refuse a column under an unknown heading whose times lie between each start and the next, as ends do."""
    start = rows.columns.get("time") or rows.columns["start"]
    cells = rows.cells(start.position)
    if len(cells) < 2 or not all(map(is_time, cells)):
        return
    starts = np.array(list(map(to_number, cells)))
    for position in set(range(min(map(len, rows.grid.rows)))) - {column.position for column in rows.columns.values()}:
        if all(map(is_time, others := rows.cells(position))):
            ends = np.array(list(map(to_number, others)))
            if (ends > starts).all() and (ends[:-1] <= starts[1:]).all():
                raise InputError(
                    f"{rows.grid.file}: column {position + 1} looks like the ends of segments; "
                    "give its heading in `labels.columns.end`"
                )


def _point_events(rows: Rows, dataset: Dataset) -> Rows | None:
    """Return the POINT rows if no phase is given in any other way. Each then marks where its phase begins."""
    is_point = np.array([plain(cell) == "point" for cell in rows.cells(rows.columns["event"].position)])
    if not is_point.any() or not all(is_passed_over(phase.strip(), dataset) for phase in set(rows.phases[~is_point])):
        return None
    if not dataset.labels.change_points:
        raise InputError(
            f"{rows.grid.file}: its phases are POINT events, which last no time. If each marks where its phase "
            "begins, set `labels.change_points: true`"
        )
    return rows.only(np.flatnonzero(is_point).tolist())


def _from_events(rows: Rows, layout: LabelFormat) -> Annotation:
    """Read rows that start a phase and later ones that stop it, as in BORIS. A point event lasts no time."""
    times, grid = rows.times("time", layout), rows.grid
    events = [EVENTS.get(plain(cell)) for cell in rows.cells(rows.columns["event"].position)]
    if None in events:
        raise InputError(f"{grid.place(events.index(None))}: should say START, STOP or POINT, as other rows do")
    started: dict[str, int] = {}
    pairs = []
    # A phase may stop and start again at one moment, so the file's order decides there.
    for row in np.argsort(times.seconds, kind="stable").tolist():
        phase = plain(rows.phases[row])
        if events[row] == "point":
            pairs.append((row, row))
        elif events[row] == "start" and phase not in started:
            started[phase] = row
        elif events[row] == "stop" and phase in started:
            pairs.append((started.pop(phase), row))
        else:
            fault = "starts again before it has stopped" if phase in started else "stops, but has not started"
            raise InputError(f"{grid.place(row)}: {rows.phases[row][:60]!r} {fault}")
    for row in started.values():
        raise InputError(f"{grid.place(row)}: {rows.phases[row][:60]!r} starts, but never stops")
    firsts, lasts = map(list, zip(*sorted(pairs), strict=True))
    ends = times._replace(seconds=times.seconds[lasts])
    return _between(rows.only(firsts), times.seconds[firsts], ends, layout)


def _from_starts(rows: Rows, starts: Times, layout: LabelFormat) -> Annotation:
    """Read rows that last until their end, for their duration, or else until the next row."""
    if not rows.columns.keys() & {"end", "duration"}:
        return _from_changes(rows, starts, layout)
    if "end" not in rows.columns:
        durations = rows.times("duration", layout)
        ends = durations._replace(seconds=starts.seconds + durations.seconds)
        return _between(rows, starts.seconds, ends, layout.model_copy(update={"ends": "exclusive"}))
    ends = rows.times("end", layout)
    if backwards := np.flatnonzero(ends.seconds < starts.seconds).tolist():
        start, end = (rows.grid.rows[backwards[0]][rows.columns[role].position] for role in ("start", "end"))
        raise InputError(f"{rows.grid.place(backwards[0])}: cannot run from {start} to {end}")
    return _between(rows, starts.seconds, ends, layout)


def _between(rows: Rows, starts: Seconds, ends: Times, layout: LabelFormat) -> Annotation:
    inclusive = layout.ends == "inclusive"
    if layout.ends is None:
        order = np.argsort(starts)
        gaps = (starts[order][1:] - ends.seconds[order][:-1]) / ends.tick
        inclusive = bool(np.isclose(gaps, 1).any() and not np.isclose(gaps, 0).any())
        if inclusive and ends.tick >= 1:  # a single frame is never left out on purpose, but a second may be
            raise InputError(
                f"{rows.grid.file}: segments start just after the one before ends, so an end may be a segment's last "
                "second or the first after it; set `labels.ends` to inclusive or exclusive"
            )
    stops = _whole_seconds(ends.seconds + ends.tick * inclusive, layout.round_down)
    return Annotation(_join_spans(rows, _whole_seconds(starts, layout.round_down), stops))
