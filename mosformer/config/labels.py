"""The settings under a dataset's `labels`, and those of a folder of someone's predictions."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from mosformer.config.section import OWN_NAME, CountOrZero, OneOrMore, Positive, Section

Unit = Literal["seconds", "frames", "milliseconds"]
Role = Literal["video", "time", "start", "end", "duration", "phase"]


def _keys_as_text(value: Any) -> Any:
    """YAML makes numbers of names like 7."""
    return {str(key): rate for key, rate in value.items()} if isinstance(value, dict) else value


class LabelFormat(Section):
    """These settings say what label files do not. One that is not set is worked out if that is safe, or asked for."""

    file: str = Field(min_length=1)  # without `{video}`: one file for all, with a column that names the video
    unit: Unit | None = None  # of plain numbers whose heading names none
    segment_unit: Unit | None = None  # the same for segments alone
    thousands: bool | None = None  # whether 1,200 and 1.200 mean 1200
    fps: Annotated[Positive | dict[str, Positive] | None, BeforeValidator(_keys_as_text)] = None  # or one a video
    first_frame: CountOrZero = 0
    first_phase: Annotated[Literal["0", "1", "auto", "usually_1"], BeforeValidator(str)] = "auto"
    ends: Literal["inclusive", "exclusive"] | None = None
    round_down: bool = False  # a segment takes the second that it starts within, and not the one that it ends within
    overlaps: Literal["refuse", "later_wins"] = "refuse"
    not_phases: Annotated[list[int | str], OneOrMore] = []  # what marks something else, and is passed over
    columns: dict[Role, Annotated[list[str], OneOrMore]] = {}  # the headings that each may have
    sheet: str | None = None
    key: str | None = None  # which list, in a JSON file with several
    tier: str | None = None  # of an export from ELAN that has no header
    change_points: bool | None = None  # whether a row with one time lasts until the next, however far off that is
    reader: Annotated[str, Field(pattern=OWN_NAME)] | None = None  # a function from a file's path to its segments

    @property
    def common_fps(self) -> float | None:
        """Give the frame rate of all videos, or None if each has its own."""
        return None if isinstance(self.fps, dict) else self.fps


class PredictionFormat(Section):
    """These settings say how a folder of predictions differs from the dataset's labels."""

    fps: Positive | None = None  # its frames, or its rows without times, in a second
    column: str | None = None  # which column, list, sheet or tier holds the prediction
    prefix: str = "--pred-"  # what stands before `fps` and `column` where the user sets them
