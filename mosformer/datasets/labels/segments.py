"""Segments: rows with a start and an end or a duration, and pairs of rows that start and stop a phase."""

import numpy as np

from mosformer.config.dataset import Dataset
from mosformer.config.labels import LabelFormat
from mosformer.datasets.labels.columns import EVENTS
from mosformer.datasets.labels.names import is_passed_over, plain
from mosformer.datasets.labels.times import Times
from mosformer.datasets.labels.tracks import Rows, Seconds, Track, join_spans, whole_seconds
from mosformer.errors import InputError


def point_events(rows: Rows, dataset: Dataset) -> Rows | None:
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


def from_events(rows: Rows, layout: LabelFormat) -> Track:
    """One row starts a phase and a later one stops it, as in BORIS. A point event lasts no time."""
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


def from_segments(rows: Rows, starts: Times, layout: LabelFormat) -> Track:
    if "end" not in rows.columns:
        durations = rows.times("duration", layout)
        ends = durations._replace(seconds=starts.seconds + durations.seconds)
        return _between(rows, starts.seconds, ends, layout.model_copy(update={"ends": "exclusive"}))
    ends = rows.times("end", layout)
    if backwards := np.flatnonzero(ends.seconds < starts.seconds).tolist():
        start, end = (rows.grid.rows[backwards[0]][rows.columns[role].position] for role in ("start", "end"))
        raise InputError(f"{rows.grid.place(backwards[0])}: cannot run from {start} to {end}")
    return _between(rows, starts.seconds, ends, layout)


def _between(rows: Rows, starts: Seconds, ends: Times, layout: LabelFormat) -> Track:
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
    stops = whole_seconds(ends.seconds + ends.tick * inclusive, layout.round_down)
    return Track(join_spans(rows, whole_seconds(starts, layout.round_down), stops))
