"""A column of numbers, clocks, timecodes or images' names becomes seconds."""

import math
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mosformer.datasets.labels.names import TIMECODE_RATES
from mosformer.datasets.labels.table import Grid
from mosformer.datasets.recordings import IMAGE_SUFFIXES
from mosformer.errors import InputError
from mosformer.formats.phases import MAX_SECONDS

_NUMBER = r"[-+]?(\d{1,18}([.,]\d*)?|[.,]\d+)([eE][-+]?\d\d?)?"
_CLOCK = r"\d{1,9}(:[0-5]?\d){1,2}([.,]\d+)?"
_TIMECODE = re.compile(r"(\d\d?):([0-5]\d):([0-5]\d)([:;])(\d\d)", re.ASCII)  # the last part counts frames
_TIME = re.compile(f"{_NUMBER}|{_CLOCK}|{_TIMECODE.pattern}", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
_SPACE_IN_NUMBER = re.compile(r"(?<=\d)[\xa0\u202f](?=\d{3}(\D|$))")  # between thousands, and never a delimiter
_PER_SECOND = {"seconds": 1, "milliseconds": 1000, "minutes": 1 / 60, "hours": 1 / 3600, "hh:mm:ss": 1, "mm:ss": 1}
_IMAGE = re.compile(r"(?P<before>.*?)(?P<number>[0-9]{1,18})(\.[a-z]+)?", re.IGNORECASE)
_IMAGE_STEM = re.compile(r".*([_/\\]|frame|image|img)[0-9]+|.*[a-z].*-[0-9]{4,}", re.IGNORECASE)
_SAME_RATE = 2e-4  # 23.98 is 23.976, but 29.97 is not 30
SLACK = 1e-6  # seconds, for rounding in division
MISSING_ROW_GAP = 1.5  # times the usual spacing, beyond which a row is missing
ROWS = "rows"  # the unit of labels without times, which are counted like frames

Offset = float | NDArray[np.float64]  # in seconds, for all rows or for each


class TimeBase(NamedTuple):
    """These are the frame rate and the other settings by which one video's numbers become seconds."""

    fps: float | None
    first_frame: int
    thousands: bool | None = None
    setting: str = "labels.fps"  # that gives `fps`, for messages


class Times(NamedTuple):
    """These are a column's times in seconds, with the way in which the file counted them."""

    seconds: NDArray[np.float64]
    tick: float  # the seconds in one of the file's units
    in_frames: bool = False
    assumed_fps: float | None = None  # if it counts frames at a rate that the file does not state


def usual_spacing(gaps: NDArray[np.float64], otherwise: float = 1.0) -> float:
    """Return the median of the gaps between rows, as one of those gaps."""
    return float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else otherwise


def is_time(cell: str) -> bool:
    return bool(_TIME.fullmatch(cell.strip()))


def is_image_name(cell: str) -> bool:
    return cell.strip().lower().endswith(IMAGE_SUFFIXES) and bool(_IMAGE.fullmatch(cell.strip()))


def names_frame(cell: str) -> bool:
    """Tell whether a cell in a column of times names an image, which there needs no extension."""
    return is_image_name(cell) or bool(_IMAGE_STEM.fullmatch(cell.strip()))


def video_of_image(cell: str) -> str:
    """Find the video in an image's name. Both `case1_0007.png` and `case1/frame_0007.png` are of `case1`."""
    image = _IMAGE.fullmatch(cell.strip())
    folders_and_stem = re.split(r"[/\\]", image["before"] if image else "")
    stem = re.sub(r"(?i)[\W_]*((?<![a-z])(frame|image|img))?[\W_]*$", "", folders_and_stem.pop())
    return stem or "".join(folders_and_stem[-1:])


def to_number(cell: str) -> float:
    """Read a number, or the seconds of h:mm:ss or mm:ss. A timecode's frames are estimated, at PAL's rate."""
    if ":" in cell and (timecode := _TIMECODE.fullmatch(cell.strip())):
        return to_number(":".join(timecode.group(1, 2, 3))) + int(timecode[5]) / TIMECODE_RATES["pal"]
    return sum(float(part) * 60**power for power, part in enumerate(reversed(cell.replace(",", ".").split(":"))))


def read_times(grid: Grid, position: int, unit: str | None, time_base: TimeBase, offset: Offset = 0.0) -> Times:
    """Read a column as seconds, less `offset`. `unit` is that of its plain numbers, as far as it is known."""
    cells = [row[position] for row in grid.rows]
    if names_frame(cells[0]):
        cells = [image["number"] if (image := _IMAGE.fullmatch(cell.strip())) else cell for cell in cells]
    joined = "".join(cells)
    if joined.isascii() and joined.isdigit() and all(cells):  # the usual case, and many times faster
        times = _count(np.fromiter(map(float, cells), float, len(cells)), unit, time_base, grid)
    elif any(_TIMECODE.fullmatch(cell.strip()) for cell in cells):
        times = _read_timecodes(cells, unit, time_base, grid)
    elif ":" in joined:
        times = _read_clock(_parse(cells, grid, unit, time_base.thousands), cells, unit, grid)
    else:
        times = _count(_parse(cells, grid, unit, time_base.thousands), unit, time_base, grid)
    times = times._replace(seconds=times.seconds - offset)
    if wild := np.flatnonzero((times.seconds < 0) | (times.seconds > MAX_SECONDS)).tolist():
        fault = "is before the video's start" if times.seconds[wild[0]] < 0 else "is beyond the limit of 24 hours"
        raise InputError(f"{grid.place(wild[0])}: {cells[wild[0]][:60]!r} {fault}")
    return times


def _parse(cells: list[str], grid: Grid, unit: str | None, thousands: bool | None) -> NDArray[np.float64]:
    cells = [_SPACE_IN_NUMBER.sub("", cell).strip() for cell in cells]
    if thousands:
        cells = [re.sub(r"[.,](?=\d{3}(\D|$))", "", cell) for cell in cells]
    wrong = next((row for row, cell in enumerate(cells) if not is_time(cell)), None)
    if wrong is not None:
        fault = "is neither a number nor a time like 01:02:03"
        if _GROUPED.fullmatch(cells[wrong]):
            fault = "is in thousands; set `labels.thousands: true`"
        raise InputError(f"{grid.place(wrong)}: {cells[wrong][:60]!r} {fault}")
    for mark in ".,":  # one may be the decimal mark, and the other stand between thousands
        marked = [row for row, cell in enumerate(cells) if mark in cell]
        look_grouped = marked and all(_GROUPED.fullmatch(cells[row]) for row in marked)
        if look_grouped and thousands is None and (len(marked) < len(cells) or unit in ("frames", "milliseconds")):
            raise InputError(
                f"{grid.place(marked[0])}: {cells[marked[0]]!r} could be a decimal or in thousands; "
                "set `labels.thousands` to true or false"
            )
    return np.array([to_number(cell) for cell in cells])


def _read_clock(numbers: NDArray[np.float64], cells: list[str], unit: str | None, grid: Grid) -> Times:
    colons = np.array([cell.count(":") for cell in cells])
    if plain := np.flatnonzero((colons == 0) & (numbers != 0)).tolist():
        raise InputError(
            f"{grid.place(plain[0])}: {cells[plain[0]]!r} stands among times like 01:02:03; write it so too"
        )
    if unit == "hh:mm" or (unit == "hours" and (colons == 1).any()):
        return Times(np.where(colons == 1, numbers * 60, numbers), 60)
    # Typed into a spreadsheet, minutes and seconds come back as hours and minutes, with no seconds.
    if ((numbers >= 3600) & (colons == 2)).any() and not (numbers[colons == 2] % 60).any():
        mistake = f"{grid.place(int(numbers.argmax()))}: a spreadsheet takes 4:10 for 4 hours and 10 minutes"
        if unit in ("mm:ss", "minutes"):
            raise InputError(
                f"{mistake}, but the heading says minutes. Write it as 0:04:10 or, if hours are meant, "
                "head the column hh:mm:ss"
            )
        if grid.counted_in == "row" and not unit:
            raise InputError(f"{mistake}. Write it as 0:04:10 or, if hours are meant, set `labels.unit: seconds`")
    return Times(numbers, 1.0)


def _read_timecodes(cells: list[str], unit: str | None, time_base: TimeBase, grid: Grid) -> Times:
    """Read timecodes. At 29.97 frames a second they fall behind the clock, unless `;` says that they drop frames."""
    codes = []
    for row, cell in enumerate(cells):
        if not (code := _TIMECODE.fullmatch(cell.strip())):
            raise InputError(
                f"{grid.place(row)}: {cell[:60]!r} stands among timecodes like 01:02:03:04; write it so too"
            )
        codes.append(code)
    fps = TIMECODE_RATES.get(unit or "") or _frame_rate(grid, time_base, f"{cells[0]!r} counts frames (hh:mm:ss:ff)")
    hours, minutes, seconds, frames = np.array([code.group(1, 2, 3, 5) for code in codes]).astype(int).T
    if beyond := np.flatnonzero(frames >= round(fps)).tolist():
        row = beyond[0]
        raise InputError(f"{grid.place(row)}: {cells[row]!r} has frame {frames[row]}, but a second has only {fps:g}")
    minutes += 60 * hours
    drops = np.array([unit == "ntsc" or code[4] == ";" for code in codes]) & (fps != round(fps))
    dropped = drops * round(fps / 15) * (minutes - minutes // 10)  # two in 30, in nine minutes out of ten
    return Times(((60 * minutes + seconds) * round(fps) + frames - dropped) / fps, 1 / fps)


def _count(numbers: NDArray[np.float64], unit: str | None, time_base: TimeBase, grid: Grid) -> Times:
    if unit not in (*_PER_SECOND, "frames", ROWS):
        raise InputError(f"{grid.place(0)}: times could be seconds or frames; set `labels.unit` to say which")
    broken = np.flatnonzero(numbers != numbers.round()).tolist()
    if unit == "mm:ss" and broken:
        raise InputError(
            f"{grid.place(broken[0])}: the heading says minutes and seconds, so write {numbers[broken[0]]:g} like 4:10"
        )
    if unit in _PER_SECOND:
        return Times(numbers / _PER_SECOND[unit], 1 / _PER_SECOND[unit])
    fps = _frame_rate(grid, time_base, "its rows have no times" if unit == ROWS else "times are in frames")
    if broken:
        raise InputError(f"{grid.place(broken[0])}: {numbers[broken[0]]:g} is not a frame number; see `labels.unit`")
    if early := np.flatnonzero(numbers < time_base.first_frame).tolist():
        raise InputError(
            f"{grid.place(early[0])}: frame {numbers[early[0]]:.0f}, but frames count from {time_base.first_frame} "
            "here. Set `labels.first_frame`, or head the column `second` for seconds from 0"
        )
    return Times(
        (numbers - time_base.first_frame) / fps, 1 / fps, in_frames=True, assumed_fps=None if grid.fps else fps
    )


def _frame_rate(grid: Grid, time_base: TimeBase, why_needed: str) -> float:
    if grid.fps and time_base.fps and not math.isclose(grid.fps, time_base.fps, rel_tol=_SAME_RATE):
        raise InputError(
            f"{grid.file}: says that it has {grid.fps:g} frames a second, but `{time_base.setting}` is "
            f"{time_base.fps:g}. Correct the one that is wrong"
        )
    if fps := time_base.fps or grid.fps:
        return fps
    raise InputError(f"{grid.place(0)}: {why_needed}, so set `{time_base.setting}` to the number of them in a second")
