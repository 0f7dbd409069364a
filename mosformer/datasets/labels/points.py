"""Rows with one time each: samples, one a second or more, or only the points where the phase changes."""

from collections.abc import Mapping

import numpy as np

from mosformer.config.labels import LabelFormat
from mosformer.datasets.labels.times import Times, is_time, to_number
from mosformer.datasets.labels.tracks import SLACK_SECONDS, FrameRows, Rows, Seconds, Track, join_spans, whole_seconds
from mosformer.errors import InputError

_ABOUT_A_SECOND = (0.9, 1.5)
_GAP = 1.5  # times the usual spacing, beyond which a row is missing


def _spacing(gaps: Seconds, tick: float) -> float:
    return float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else min(tick, 1)


def are_change_points(videos: Mapping[str, Rows], times: Mapping[str, Times], layout: LabelFormat) -> bool:
    """Whether a row stands only where the phase changes. If not, rows are samples: one a second or more."""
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
    if _spacing(gaps[gaps > 0], 1) > _ABOUT_A_SECOND[1]:
        return 2 * sum(changes) > len(changes)
    if all(changes):
        raise InputError(
            f"{next(iter(videos.values())).grid.file}: each row has a new phase, which may last until the next row "
            "or only for its own second; set `labels.change_points` to true or false"
        )
    return False


def from_samples(rows: Rows, times: Times) -> Track:
    """Each row lasts until the next, unless rows are missing in between."""
    moments, moment_of_row = np.unique(times.seconds, return_inverse=True)
    gaps = np.diff(moments)
    spacing = _spacing(gaps, times.tick)
    if spacing > _ABOUT_A_SECOND[1]:
        raise InputError(
            f"{rows.grid.file}: its rows are {spacing:g} s apart, but each second needs one. Check `labels.unit` and "
            "`labels.fps` or, if each row lasts until the next, set `labels.change_points: true`"
        )
    ends = np.r_[np.where(gaps < _GAP * spacing, moments[1:], moments[:-1] + spacing), moments[-1] + spacing]
    one_a_second = spacing > _ABOUT_A_SECOND[0]  # then a row is for its second, from wherever within it
    spans = join_spans(
        rows, whole_seconds(times.seconds, one_a_second), whole_seconds(ends[moment_of_row], one_a_second)
    )
    # Frame numbers that step by a whole second, as in 0, 25, 50, show their rate.
    assumed_fps = None if times.tick < 1 and abs(spacing - 1) < times.tick / 2 else times.assumed_fps
    if not times.in_frames or times.tick >= 1 or not len(gaps) or not np.isclose(spacing, times.tick):
        return Track(spans, assumed_fps=assumed_fps)
    changes = times.seconds[1:][rows.changes]
    on_seconds = bool(np.allclose(changes, changes.round(), rtol=0, atol=SLACK_SECONDS))
    frames = FrameRows(round(moments[-1] / times.tick) + 1, 1 / times.tick, on_seconds)
    return Track(spans, frames=frames, assumed_fps=assumed_fps)


def from_changes(rows: Rows, times: Times, layout: LabelFormat) -> Track:
    """Each row lasts until the next. So does the last until the video ends, unless it is blank or a repeat."""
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
    firsts = whole_seconds(starts, layout.round_down)
    open_ended = bool(phases[-1]) and phases[-2:-1] != phases[-1:]
    stop = firsts[-1] + 1 if open_ended else np.floor(starts[-1] + SLACK_SECONDS) + 1
    spans = join_spans(rows, firsts, np.r_[firsts[1:], int(stop)])
    return Track(spans if phases[-1] else spans[:-1], open_ended)


def _refuse_unread_ends(rows: Rows) -> None:
    """A column whose times lie between each start and the next holds the ends, under a heading that we do not know."""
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
