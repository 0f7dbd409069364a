"""A table's header tells which column holds what."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat, Role
from mosformer.datasets.labels.names import (
    FILLERS,
    PREDICTION_WORDS,
    TRUTH_WORDS,
    choose_prediction,
    could_be_phase,
    heading_role,
    heading_unit,
    heading_words,
    is_fraction,
    names_frame_rate,
    plain,
    rejoin_headings,
    stated_frame_rate,
)
from mosformer.datasets.labels.table import MAX_TITLE_ROWS, Grid
from mosformer.datasets.labels.times import ROWS, is_image_name, is_time, names_frame, to_number
from mosformer.errors import InputError, suggest

# The alias gives the phase once more: as a number beside its name, or the other way round.
Detail = Literal["alias", "event", "fps", "offset", "observation", "media lengths"]

EVENTS = {"start": "start", "begin": "start", "stop": "stop", "end": "stop", "point": "point"}
_ESSENTIAL = ("video", "time", "start", "end", "phase", "event")  # the cells that no row may lack
# Annotation tools use these headings. They count only where no heading says `phase` or `video` more plainly.
_TOOLS_PHASES = {"behavior", "behaviour", "annotation", "stage", "action", "activity"}
_TOOLS_VIDEOS = ("media file", "media file name", "media file path", "observation id")
# What else stands beside predictions, and may look like a phase's number.
_NO_PHASES = re.compile(r"conf(idence)?|prob(s|a|ability)?|scores?|correct|fold|seed|epoch|part|fps|rate|offset")
_SAMPLED_ROWS = 100
_BORIS_OFFSET = plain("Time offset (s)")
_BORIS_DETAILS: dict[str, Detail] = {
    _BORIS_OFFSET: "offset",
    plain("Observation id"): "observation",
    plain("Media duration (s)"): "media lengths",
}
_ELAN_TIMES = ("begin time - ", "end time - ", "duration - ")


class Column(NamedTuple):
    """A column is known by its place in the table, and by what its heading says."""

    position: int
    unit: str | None = None  # that the heading names; empty if there is a heading and it names none
    heading: str = ""


Columns = dict[Role | Detail, Column]


class Table(NamedTuple):
    """A table is a grid whose columns have known roles."""

    columns: Columns
    body: Grid  # the rows below any title and header. All of them reach all the columns
    headings: Sequence[str] = ()


def make_table(body: Grid, phases: Sequence[str], times: Sequence[str] = (), videos: Sequence[str] = ()) -> Table:
    """Make a table of these columns. Without `times`, a label's time is its place in the list."""
    columns: Columns = {"time": Column(0, None if times else ROWS), "phase": Column(1)}
    cells = [times or list(map(str, range(len(phases)))), phases]
    if videos:
        columns["video"] = Column(2)
        cells.append(videos)
    return Table(columns, body._replace(rows=list(map(list, zip(*cells, strict=True)))))


def headings_of(grid: Grid, row: int) -> list[str]:
    """Return a row's cells as headings, which may have spaces in them."""
    cells = grid.rows[row]
    return rejoin_headings(cells) if grid.split_at_spaces else [cell.strip() for cell in cells]


def find_header(grid: Grid, dataset: Dataset, predicted: PredictionFormat | None) -> Table | None:
    """Find the header among the top rows. A file may hold both truth and prediction; `predicted` says which to take."""
    for row in range(min(len(grid.rows), MAX_TITLE_ROWS)):
        if columns := _read_header(grid, row, dataset, predicted):
            headings = headings_of(grid, row)
            columns |= _event_column(headings, grid.rows[row + 1 : row + MAX_TITLE_ROWS], columns)
            return Table(columns, require_cells(below_title(grid, row), columns, len(headings)), headings)
    return None


def below_title(grid: Grid, last: int) -> Grid:
    """Return the rows after `last`, with any frame rate and offset that those up to it state."""
    rates = (stated_frame_rate(" ".join(cells)) for cells in grid.rows[: last + 1])
    pairs = (cells for cells in grid.rows[: last + 1] if len(cells) == 2)
    offsets = (to_number(value) for name, value in pairs if plain(name) == _BORIS_OFFSET and is_time(value))
    return grid.below(last)._replace(fps=grid.fps or next(filter(None, rates), None), offset=next(offsets, 0.0))


def _read_header(grid: Grid, row: int, dataset: Dataset, predicted: PredictionFormat | None) -> Columns | None:
    """Return the columns that a row heads, or None unless they include a time and a phase."""
    layout, headings, place = dataset.labels, headings_of(grid, row), grid.place(row)
    first = grid.rows[row + 1] if row + 1 < len(grid.rows) else []
    first = [cell.strip() for cell in first] + [""] * (len(headings) - len(first))
    chosen = {heading.casefold(): role for role, names in layout.columns.items() for heading in names}
    found = _candidates(headings, first, chosen, is_shared="{video}" not in layout.file)
    if not found.keys() & {"start", "time"}:
        return None
    if predicted:
        found["phase"] = _prediction_columns(grid, row, found, dataset, predicted)
    if not found.get("phase"):
        return None
    for role, names in layout.columns.items():
        if not predicted and role not in {chosen.get(heading.casefold()) for heading in headings}:
            raise InputError(f"{place}: `labels.columns.{role}` is {names[0]!r}; {suggest(names[0], headings)}")
    if "start" not in found and any(is_time(first[column.position]) for column in found.get("end", [])):
        found["start"] = found.pop("time")
    unused: tuple[Role, ...] = ("time", "duration") if {"start", "end"} <= found.keys() else ("end",)
    if "time" in found and "time" not in unused:
        unused = ("start", "end")
    columns: Columns = {
        role: _choose(role, candidates, first, chosen, place)
        for role, candidates in found.items()
        if role not in unused
    }
    if aliases := [column for column in found["phase"] if _are_aliases(column, columns["phase"])]:
        columns["alias"] = aliases[0]
    taken = {column.position for column in columns.values()}
    for position, heading in enumerate(headings):
        words = heading_words(heading)
        if position not in taken and names_frame_rate(words):
            columns["fps"] = Column(position)
        elif position not in taken and (detail := _BORIS_DETAILS.get(plain(heading))):
            columns[detail] = Column(position, "seconds")
        elif words in ({"unit"}, {"time", "unit"}) and (unit := heading_unit(heading_words(first[position]))):
            columns = {role: column._replace(unit=column.unit or unit) for role, column in columns.items()}
    return columns


def _event_column(headings: Sequence[str], rows: Sequence[Sequence[str]], columns: Columns) -> Columns:
    """Find the column, whatever its heading, in which half of the rows or more say START, STOP or POINT."""
    if rows:
        for position in sorted(set(range(len(headings))) - {column.position for column in columns.values()}):
            if 2 * sum(plain(cells[position]) in EVENTS for cells in rows if cells[position:]) >= len(rows):
                return {"event": Column(position)}
    return {}


def _candidates(
    headings: Sequence[str], first: Sequence[str], chosen: dict[str, Role], is_shared: bool
) -> dict[Role, list[Column]]:
    """List the columns that could have each role. `first` is the row below the headings."""
    found: dict[Role, list[Column]] = defaultdict(list)
    otherwise: dict[Role, list[Column]] = defaultdict(list)
    unknown = []
    for position, heading in enumerate(headings):
        words = heading_words(heading)
        column = Column(position, heading_unit(words), heading)
        role = chosen.get(heading.casefold()) or heading_role(words)
        if role in (None, "video") and is_image_name(first[position]):
            otherwise["time"].append(column)
        elif role:
            found[role].append(column)
        elif words & _TOOLS_PHASES and len(words - {"id", "name"}) == 1:
            otherwise["phase"].append(column)
        elif is_shared and heading.casefold() in _TOOLS_VIDEOS:
            otherwise["video"] = [column]  # the media file stands after the observation, and is the better name
        else:
            unknown.append(column)
    if not (otherwise | found).keys() & {"time", "start"}:
        otherwise["time"] = [column for column in unknown if names_frame(first[column.position])]
    if any(heading.casefold().startswith(_ELAN_TIMES) for heading in headings):  # ELAN heads a column with its tier
        otherwise["phase"] += [column for column in unknown if column.heading.casefold() != "file path"]
    return {role: columns for role, columns in (otherwise | found).items() if columns}


def could_be_read(heading: str) -> bool:
    """Tell whether a column with this heading could give labels or their times, though no setting names it."""
    words = heading_words(heading)
    return bool(heading_role(words) or words & _TOOLS_PHASES)


def _prediction_columns(
    grid: Grid, row: int, found: dict[Role, list[Column]], dataset: Dataset, predicted: PredictionFormat
) -> list[Column]:
    """Find the prediction and its alias. Any column that holds phases could be it, whatever its heading."""
    headings, rows, known = headings_of(grid, row), grid.rows[row + 1 :], found.get("phase", [])
    taken = {column.position for columns in found.values() for column in columns}
    others = [Column(at, "", heading) for at, heading in enumerate(headings) if at not in taken and (heading or at)]
    if predicted.column:
        named = [column for column in known + others if column.heading.casefold() == predicted.column.casefold()]
        if named:
            return named
        if known and grid.counted_in != "entry" and grid.title.casefold() != predicted.column.casefold():
            setting = f"`{predicted.prefix}column` is {predicted.column!r}"
            raise InputError(f"{grid.place(row)}: {setting}; {suggest(predicted.column, headings)}")

    def cells_of(column: Column, step: int = len(rows) // _SAMPLED_ROWS + 1) -> list[str]:
        return [cells[column.position].strip() for cells in rows[::step] if cells[column.position :]]

    def says(column: Column, words: set[str]) -> bool:
        return bool(heading_words(column.heading) & words)

    def holds_phases(column: Column) -> bool:
        cells = list(filter(None, cells_of(column)))
        return 2 * sum(could_be_phase(cell, dataset) for cell in cells) > len(cells)

    def is_alias(one: Column, other: Column) -> bool:
        return _are_aliases(one, other) and all(map(is_time, cells_of(one))) != all(map(is_time, cells_of(other)))

    if not known and not any(says(column, PREDICTION_WORDS | TRUTH_WORDS) for column in others):
        return []
    lists_of_scores = [column for column in others if any(cell.startswith("[") for cell in cells_of(column))]
    others = [column for column in others if not any(map(_NO_PHASES.fullmatch, heading_words(column.heading)))]
    whole = [column for column in known + others if not any(map(is_fraction, cells_of(column)))]
    choices = [column for column in whole if column in known or says(column, PREDICTION_WORDS) or holds_phases(column)]
    if all(says(column, TRUTH_WORDS) for column in choices):
        choices = [column for column in whole if column in known or not says(column, TRUTH_WORDS)]
    choices += [column for column in lists_of_scores if choices and column not in choices]
    choices = [column for at, column in enumerate(choices) if not any(is_alias(column, each) for each in choices[:at])]
    if not choices:
        return known
    contents = [cells_of(column, step=1) if choices[1:] else [] for column in choices]
    best = choices[choose_prediction([column.heading for column in choices], contents, predicted, grid.place(row))]
    return [best, *(column for column in whole if is_alias(column, best))]


def _choose(role: Role, candidates: list[Column], first: Sequence[str], chosen: dict[str, Role], place: str) -> Column:
    def preference(column: Column) -> tuple[bool, ...]:
        words = heading_words(column.heading)
        is_prediction, is_chosen = bool(words & PREDICTION_WORDS), column.heading.casefold() in chosen
        by_purpose = (is_chosen, not is_prediction, "phase" in words)
        # Names need no numbering and times no frame rate, so they go first.
        return (*by_purpose, "name" in words, column.unit != "frames", bool(column.unit))

    highest = max(map(preference, candidates))
    best = [column for column in candidates if preference(column) == highest]
    # ELAN can write the same time in several forms.
    if len(best) > 1 and not all(column.heading.casefold().startswith(_ELAN_TIMES) for column in best):
        names = [column for column in best if not is_time(first[column.position])]
        if role == "phase" and len(best) == 2 and len(names) == 1 and _are_aliases(*best):
            return names[0]
        headings = " or ".join(repr(column.heading) for column in best[:10])
        raise InputError(f"{place}: the {role} could be {headings}; say which in `labels.columns.{role}`")
    return best[0]


def _are_aliases(one: Column, other: Column) -> bool:
    """Tell whether two headings name one thing, as `phase` and `phase_name` do, but not `phase` and `step`."""
    first, second = heading_words(one.heading), heading_words(other.heading)
    return bool((first ^ second) & FILLERS) and (first ^ second) <= FILLERS | {"phase", "label", "class"}


def require_cells(body: Grid, columns: Columns, headings: int | None) -> Grid:
    """Pad the rows that lack only optional cells, and refuse those whose cells may have moved."""
    reach, phase = max(column.position for column in columns.values()) + 1, columns["phase"].position
    if set(map(len, body.rows)) <= {headings or reach}:
        return body
    essential = {role: column for role, column in columns.items() if role in _ESSENTIAL}
    needed = max(column.position for column in essential.values()) + 1
    for row, cells in enumerate(body.rows):
        # Where spaces part the cells, they also part the words of a name.
        if body.split_at_spaces and phase + 1 == (headings or needed) <= len(cells) and not is_time(cells[phase]):
            cells[phase:] = [" ".join(cells[phase:])]
        if len(cells) == phase == needed - 1:
            cells.append("")  # which `not_phases` may allow
        # In text, a cell too many may have moved the others along. In a sheet, it is a note in the margin.
        if len(cells) < needed or (body.delimiter and len(cells) > (headings or len(cells))):
            expected = f"the {headings} columns of the header" if headings else " and ".join(essential)
            raise InputError(f"{body.place(row)}: expected {expected}, found {' '.join(cells)[:60]!r}")
        cells += [""] * (reach - len(cells))
    return body
