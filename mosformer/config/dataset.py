"""The description of a dataset: its phases, files, splits and protocol."""

from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from mosformer.config.labels import LabelFormat
from mosformer.config.section import (
    BelowOne,
    Count,
    CountOrZero,
    Distinct,
    OneOrMore,
    Positive,
    Probability,
    Section,
    merge,
)
from mosformer.config.splits import SPLITS, RandomSplits, Split, SplitFiles, Splits, Subset

Protocol = Literal["pooled", "per-video"]
PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)
Content = Literal["videos", "labels"]
ColourMatrix = Literal["bt601", "bt709"]
Colours = Literal["players", "bt601"]
Eye = Literal["left", "right", "top", "bottom"]

MAX_PHASES = 256
STEPS = "steps"  # the name of that track
ARRAY_SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".safetensors")
Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]  # it becomes part of a path
Parts = Annotated[list[str], OneOrMore, Distinct, Field(min_length=1)]  # one video's files, in order
Classes = Annotated[list[str], Field(min_length=2, max_length=MAX_PHASES), Distinct]  # in the order of their ids
# These settings of a dataset have no bearing on its frames, phases or splits.
_INCIDENTAL = {
    *("title", "only_if_named", "in_table1", "in_table2", "source", "downloads", "licence", "where_to_get"),
    *("protocol", "folds", "extract_again", "steps", "tracks", "corrections", "default_colours"),
}


def _require_video_field(pattern: str) -> str:
    if pattern.count("{video}") != 1:
        raise ValueError(f"{pattern!r} should hold '{{video}}' once")
    return pattern


class FrameSettings(Section):
    """These say how a video becomes one square picture a second."""

    size: Count = 250
    cut_margin: bool = False
    offset: BelowOne = 0.0  # second s is the frame on screen at s + offset
    eye: Eye | None = None  # the half that is taken of a stereo recording
    untagged_hd_colour: ColourMatrix = "bt601"  # for HD video that names no colour matrix
    ignores_colour_tag: bool = False  # whether video that names one is decoded as BT.601 all the same
    every: Count = 1  # seconds, about, from one picture of a store to the next. `predict` takes no notice of it

    def with_colours(self, colours: Colours) -> Self:
        matrix = "bt709" if colours == "players" else "bt601"
        return self.model_copy(update={"untagged_hd_colour": matrix, "ignores_colour_tag": colours == "bt601"})

    def with_eye(self, eye: Eye | Literal["both"] | None) -> Self:
        """Return these settings with the value of `--eye`, if it was given."""
        return self.model_copy(update={"eye": None if eye == "both" else eye or self.eye})

    @property
    def colour_settings(self) -> dict[str, Any]:
        return self.model_dump(include={"untagged_hd_colour", "ignores_colour_tag"})


class FeatureFormat(Section):
    """These say what files of features leave unsaid."""

    rate: Positive | None = None  # an array's rows a second; or the frames a second, where a table counts frames
    first_frame: CountOrZero | None = None  # where a table counts frames
    channels_first: bool = False  # whether arrays are channels × time
    key: str | None = None  # which array, in a file with several
    columns: Annotated[list[str], OneOrMore, Distinct] = []  # which of a table's; all but its time
    shown_as: str = Field(default="features", min_length=1)  # what every output calls the input


class Download(Section):
    """This is a zip archive on the web."""

    url: str = Field(pattern=r"^https?://[^/]")
    holds: Annotated[list[Content], OneOrMore] = ["videos", "labels"]
    size: Count | None = None  # in bytes, exactly
    sha256: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")] | None = None
    about_gb: Positive | None = None  # for telling the user, where the exact size is not known
    file: Name | None = None

    @property
    def file_name(self) -> str:
        name = self.file or PurePosixPath(urlsplit(self.url).path).name.lstrip(".") or "download"
        return name if name.lower().endswith(".zip") else f"{name}.zip"

    @property
    def expected_bytes(self) -> int | None:
        return self.size or (round(self.about_gb * 1e9) if self.about_gb else None)


class Synthetic(Section):
    seconds_per_phase: Annotated[Count, Field(ge=4)] = 20
    seed: CountOrZero = 0


class Steps(Section):
    """Steps are a second track of labels, for the methods that learn one beside the phases."""

    names: Classes
    labels: dict[str, Any]  # laid over the dataset's `labels`

    def layout(self, of_phases: LabelFormat, setting: str = STEPS) -> LabelFormat:
        # A number that is no phase may well be a step.
        inherited = of_phases.model_dump(exclude={"not_phases"})
        return LabelFormat.parse(merge(inherited, self.labels), setting, under="labels")


class Track(Steps):
    """This is any further track of labels. A second has one of its classes or, if it is multi-label, any number."""

    names: Annotated[list[str], Field(min_length=1, max_length=MAX_PHASES), Distinct]
    multi_label: bool = False  # Its files are then tables, in which `names` are the headings of columns of 0 and 1.

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if len(self.names) < 2 and not self.multi_label:
            raise ValueError("needs two `names` to choose from, or `multi_label: true` for a column of 0 and 1")
        return self


class Corrections(Section):
    """Operations that were corrected in the review page join the training videos."""

    folder: str  # of the saved files
    recordings: str = ""  # the folder that `mosformer predict` was given, unless `parts` lists their files


class Reviewed(Section):
    correction: str
    recording: str


class Dataset(Section):
    title: str = ""
    only_if_named: bool = False  # in `use_datasets`
    in_table1: bool = False  # of the paper, whose figures are then quoted beside those of its official split
    in_table2: bool = False  # of the paper, so that the ablations run on it unless `table2.datasets` says otherwise
    source: Annotated[list[str], OneOrMore] = []  # without one, `downloads` are fetched
    downloads: list[Download] = []
    licence: str = ""
    where_to_get: str = ""
    synthetic: Synthetic | None = None
    phases: Classes
    protocol: Protocol = "pooled"
    video_file: Annotated[str, AfterValidator(_require_video_field)] = "{video}.mp4"
    parts: dict[str, Parts] = {}
    features_file: Annotated[str, AfterValidator(_require_video_field)] | None = None  # in place of `video_file`
    features: FeatureFormat = FeatureFormat()
    cut_margin: bool = False
    frame_offset: BelowOne = 0.0
    frames_every: Count = 1  # seconds. Above 1, only key frames are decoded, and each is repeated until the next
    eye: Eye | None = None
    colours: Colours | None = None  # those of its existing stores, or else `default_colours`
    default_colours: Colours = "players"  # a published dataset has those of its makers' own extraction
    untagged_hd_colour: ColourMatrix | None = None  # the older form of `colours`, after which folders are named
    extract_again: Annotated[list[str], OneOrMore] = []  # the videos whose stores from an earlier release are replaced
    labels: LabelFormat
    steps: Steps | None = None
    tracks: dict[Name, Track | None] = {}  # null takes away a preset's
    corrections: Corrections | None = None
    length_tolerance: Probability = 0.05
    # The first of these three that is set counts, so that a user's can replace a preset's.
    random_splits: RandomSplits | None = None
    splits: Splits | None = None
    split_files: SplitFiles | None = None
    folds: Annotated[list[CountOrZero], OneOrMore, Distinct] = []  # all of a k-fold, and else fold 0
    # The plan sets these three.
    reviewed: dict[str, Reviewed] = {}  # what it finds under `corrections`
    trains_on_all: bool = False
    subset: Subset | None = None

    @model_validator(mode="after")
    def _check_splits(self) -> Self:
        if not (self.random_splits or self.splits or self.split_files):
            raise ValueError("needs `splits`, with lists of `train` and `test` videos, or `random_splits`")
        available = (self.random_splits.k_fold or 1) if self.random_splits else 1 if self.splits else None
        if available and max(self.folds, default=0) >= available:
            raise ValueError(f"`folds` count from 0, and these splits have only {available}")
        return self

    @model_validator(mode="after")
    def _check_downloads(self) -> Self:
        if len({download.file_name for download in self.downloads}) < len(self.downloads):
            raise ValueError("two `downloads` would be saved under one name; give them each a `file`")
        return self

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        if self.features_file and self.synthetic:
            raise ValueError("`features_file` is set, but this dataset is made up as video; set `synthetic: null`")
        if self.features_file and self.parts:
            raise ValueError("`parts` lists video files, but this dataset has a `features_file`")
        if self.features.changes() and not self.features_file:
            raise ValueError("`features` says how the files of `features_file` are read, and that is not set")
        return self

    @model_validator(mode="after")
    def _check_tracks(self) -> Self:
        for name in self.tracks.keys() & {STEPS, "labels", "frames"}:
            raise ValueError(f"a track cannot be called {name!r}; steps are set under `steps`, beside `tracks`")
        for name, track in self.all_tracks.items():
            setting = STEPS if name == STEPS else f"tracks.{name}"
            layout, places = track.layout(self.labels, setting), ("file", "key", "columns", "sheet", "tier", "reader")
            if track.multi_label and "{video}" not in layout.file:
                raise ValueError(f"`{setting}` is multi-label, so its `labels.file` should hold '{{video}}'")
            if not track.multi_label and all(getattr(layout, each) == getattr(self.labels, each) for each in places):
                raise ValueError(
                    f"the {name} would be read from where the phases are; give `{setting}.labels` another `file`, "
                    f"`key` or `columns.phase`, or set `{setting}: null`"
                )
        return self

    @property
    def all_tracks(self) -> dict[str, Track]:
        """These are its tracks of labels beside the phases, with the steps among them."""
        steps = {STEPS: Track(**dict(self.steps))} if self.steps else {}
        return steps | {name: track for name, track in self.tracks.items() if track}

    @property
    def input_file(self) -> str:
        """This is the pattern of the files that a model is given: videos, or their features."""
        return self.features_file or self.video_file

    @property
    def feature_format(self) -> FeatureFormat | None:
        """A dataset of video has none. A table counts frames as the label files do, unless it is told otherwise."""
        if not self.features_file:
            return None
        if self.features_file.lower().endswith(ARRAY_SUFFIXES):
            return self.features
        as_in_labels = {"rate": self.labels.common_fps, "first_frame": self.labels.first_frame}
        return FeatureFormat(**{**as_in_labels, **self.features.changes()})

    @property
    def has_folds(self) -> bool:
        return bool(self.random_splits.k_fold) if self.random_splits else not self.splits

    @property
    def chosen_folds(self) -> list[int]:
        return self.folds or list(range((self.random_splits and self.random_splits.k_fold) or 1))

    @property
    def videos(self) -> list[str]:
        return [*self.own_videos, *self.reviewed]

    @property
    def own_videos(self) -> list[str]:
        """These are the videos that its source holds, and its label files describe."""
        splits = self.random_splits or self.splits or self.split_files
        assert splits
        return splits.videos

    def input_name(self, video: str) -> str:
        return self.input_file.replace("{video}", video)

    def label_name(self, video: str) -> str:
        return self.labels.file.replace("{video}", video)

    def split_names(self) -> dict[Split, str]:
        """Return the files that hold a fold's splits. There are none if the description lists them."""
        is_blind = self.subset and self.subset.for_tuning and not self.trains_on_all
        read = [split for split in SPLITS if not (is_blind and split == "test")]
        return {} if self.splits else {split: getattr(self.split_files, split) for split in read}

    def without_incidentals(self) -> "Dataset":
        """Return this description with only the settings that its frames, phases and splits follow from."""
        values = self.model_dump(exclude=_INCIDENTAL)
        del values["features"]["shown_as"]
        values["untagged_hd_colour"] = self.untagged_hd_colour or "bt601"
        return Dataset.parse(values, "dataset", stored=True)  # so that no default of theirs reaches a folder's name

    def stated_frames(self, size: int) -> FrameSettings:
        """Return the settings that folders are named after. They hold colours only if this description states some."""
        frames = FrameSettings(
            size=size,
            cut_margin=self.cut_margin,
            offset=self.frame_offset,
            eye=self.eye,
            every=self.frames_every,
            untagged_hd_colour=self.untagged_hd_colour or "bt601",
        )
        return frames.with_colours(self.colours) if self.colours else frames

    @property
    def states_colours(self) -> bool:
        return bool(self.colours or self.untagged_hd_colour)

    def new_frames(self, size: int) -> FrameSettings:
        """Return how its videos become frames, where it has no stores yet."""
        stated = self.stated_frames(size)
        return stated if self.states_colours else stated.with_colours(self.default_colours)

    def of_fold(self, fold: int) -> "Dataset":
        """Return this description without incidentals, with one fold's `splits` or `split_files` and no others."""
        splits = self.splits
        if drawn := self.random_splits:
            splits = Splits.parse(drawn.draw(fold), f"random_splits of {len(drawn.videos)} videos")
        files = self.split_files.of_fold(fold) if self.split_files and not splits else None
        return self.without_incidentals().model_copy(
            update={"random_splits": None, "splits": splits, "split_files": files}
        )

    def with_track(self, track: Track) -> "Dataset":
        """Return this description with a track in the place of the phases, so that the same readers serve both."""
        return self.model_copy(update={"phases": track.names, "labels": track.layout(self.labels)})
