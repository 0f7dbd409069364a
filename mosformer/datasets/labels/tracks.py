"""A table's rows as spans of whole seconds. A second has the phase of the moment at which it begins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mosformer.config.labels import LabelFormat, Role
from mosformer.datasets.labels.columns import Columns
from mosformer.datasets.labels.grids import Grid
from mosformer.datasets.labels.times import ROWS, Counting, Offset, Times, is_time, names_frame, read_times, to_number
from mosformer.errors import InputError

SLACK_SECONDS = 1e-6  # for rounding in division

Numbers = NDArray[np.int64]
Seconds = NDArray[np.float64]


class Span(NamedTuple):
    """The seconds from `start` up to `stop`, which may be none, have `phase`, as the file spells it."""

    start: int
    stop: int
    phase: str
    place: str
    twin: str = ""  # the number beside its name, or the name beside its number


class FrameRows(NamedTuple):
    """Of rows that were taken for one frame each, several to the second."""

    rows: int
    fps: float
    change_on_seconds: bool  # whether phases change only where a second begins


class Track(NamedTuple):
    """One video's part of a file."""

    spans: list[Span]
    open_ended: bool = False  # whether the span that starts last goes on to the video's end
    frames: FrameRows | None = None
    assumed_fps: float | None = None  # if the file counts frames, and nothing in it bears out their rate


@dataclass
class Rows:
    """One video's rows."""

    grid: Grid
    columns: Columns
    counting: Counting

    @cached_property
    def phases(self) -> NDArray[np.object_]:
        return self.cells(self.columns["phase"].position)

    @cached_property
    def changes(self) -> NDArray[np.bool_]:
        """Whether each row but the first has another phase than the one before."""
        return self.phases[1:] != self.phases[:-1]

    def only(self, rows: Sequence[int]) -> "Rows":
        return Rows(self.grid.only(rows), self.columns, self.counting)

    def cells(self, position: int) -> NDArray[np.object_]:
        return np.array([cells[position] for cells in self.grid.rows], dtype=object)

    def times(self, role: Role, layout: LabelFormat) -> Times:
        column, counting = self.columns[role], self.counting
        if column.unit == ROWS:
            in_seconds = layout.unit == "seconds" and not self.grid.fps
            unit = "seconds" if in_seconds else ROWS
            return read_times(self.grid, column.position, unit, counting._replace(first_frame=0))
        is_point = role == "time" and "event" not in self.columns
        named = column.unit or (None if is_point else layout.segment_unit) or layout.unit
        if not named and self.columns["phase"].heading.casefold() == "behavior":  # BORIS writes seconds
            named = "seconds"
        has_no_heading = column.unit is None and bool(counting.fps or self.grid.fps)
        if not named and is_point and (has_no_heading or names_frame(self.grid.rows[0][column.position])):
            named = "frames"
        if role == "duration":
            return read_times(self.grid, column.position, named, counting._replace(first_frame=0))
        return read_times(self.grid, column.position, named, counting, self._offset())

    def _offset(self) -> Offset:
        """BORIS adds an observation's offset to each of its times."""
        if "offset" not in self.columns:
            return self.grid.offset
        cells = [cell.strip() or "0" for cell in self.cells(self.columns["offset"].position)]
        for row, cell in enumerate(cells):
            if not is_time(cell):
                raise InputError(f"{self.grid.place(row)}: its time offset {cell[:60]!r} is not a number of seconds")
        return np.array([to_number(cell) for cell in cells])


def join_spans(rows: Rows, starts: Numbers, stops: Numbers) -> list[Span]:
    phases = rows.phases
    twins = rows.cells(rows.columns["twin"].position) if "twin" in rows.columns else None
    # Rows that go on from the one before are joined, or a file of frames would be a million spans.
    differs = rows.changes | (starts[1:] != stops[:-1])
    firsts = np.flatnonzero(np.r_[True, differs if twins is None else differs | (twins[1:] != twins[:-1])])
    lasts = np.r_[firsts[1:], len(phases)] - 1
    return [
        Span(
            int(starts[first]),
            int(stops[last]),
            phases[first].strip(),
            rows.grid.place(first),
            "" if twins is None else twins[first].strip(),
        )
        for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True)
    ]


def whole_seconds(times: Seconds, round_down: bool) -> Numbers:
    return (np.floor(times + SLACK_SECONDS) if round_down else np.ceil(times - SLACK_SECONDS)).astype(np.int64)
