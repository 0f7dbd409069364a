"""The settings that every method has, and the variant that names a method and overrides them."""

from collections.abc import Mapping
from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mosformer.config.section import (
    BelowOne,
    Count,
    CountOrZero,
    Distinct,
    NonNegative,
    OneOrMore,
    Positive,
    Probability,
    Section,
    merge,
)

PartName = Annotated[str, Field(min_length=1)]  # keys in a checkpoint, joined by dots
_Deviation = Annotated[Positive, Field(le=1)]
DEFAULT_METHOD = "mosformer"
Counts = Annotated[list[Count], OneOrMore, Distinct]
Point = dict[str, Any]  # one value for each setting of a grid, by its dotted name


class StageSettings(Section):
    """A variant's `training`: what the loop reads."""

    initial_weights: Annotated[str, Field(min_length=1)] | None = None
    initial_weights_part: PartName | None = None  # of a checkpoint with several networks; by default the teacher
    epochs: Count = 10
    batch_size: Count = 1  # windows or whole videos, over all GPUs
    validate_every: Count = 1  # epochs
    keep_epoch: Literal["best_val", "last", "best_test"] = "best_val"
    patience: Count | None = None  # stop after this many epochs without a gain in validation accuracy
    min_epochs: Count = 1  # but not before this many


class TuningSettings(StageSettings):
    """How an encoder is tuned."""

    epochs: Count = 1
    pictures_per_video: Count = 1600  # that are drawn, and that each epoch goes through
    batch_size: Count = 32
    keep_epoch: Literal["best_val", "last"] = "last"
    learning_rate: Positive = 2e-4
    classifier_rate: Positive = 1e-3
    layer_decay: Annotated[Positive, Field(le=1)] = 0.8  # of the rate, from each block to the one below
    weight_decay: NonNegative = 0.05
    label_smoothing: BelowOne = 0.05
    kept_patches: Annotated[Positive, Field(le=1)] = 0.25  # the share of a ViT's stored patches that a step sees


class EncoderSettings(Section):
    """A pretrained image encoder, which turns each frame into features for the network."""

    name: str = Field(min_length=1)  # in timm
    weights: str | None = None  # timm's own on the hub
    part: PartName | None = None  # of a checkpoint with several networks; by default the teacher
    # Of red, green and blue, from 0 to 1, as the weights were trained. By default they come with the weights.
    mean: tuple[Probability, Probability, Probability] | None = None
    std: tuple[_Deviation, _Deviation, _Deviation] | None = None
    # How many of its last blocks are tuned on the training labels. By default, the method that reads it decides.
    tuned_blocks: CountOrZero | Literal["all"] | None = None
    tuning: TuningSettings | None = None

    @property
    def is_tuned_whole(self) -> bool:
        return self.tuned_blocks == "all"

    @property
    def weights_name(self) -> str:
        return self.weights or f"hf:timm/{self.name}"


class BaseNetworkSettings(Section):
    encoder: EncoderSettings | None = None

    @property
    def input_size(self) -> int:
        """The side in pixels at which the network, or its encoder, sees a frame."""
        raise NotImplementedError


class NetworkSettings(BaseNetworkSettings):
    """A variant's `model`."""

    size: Count = 224

    @property
    def input_size(self) -> int:
        return self.size


def describe_point(point: Mapping[str, Any], prefix: str = "") -> str:
    """Write settings on one line, each with its dotted name."""
    described = (
        describe_point(value, f"{prefix}{name}.") if isinstance(value, Mapping) else f"{prefix}{name}: {value}"
        for name, value in point.items()
    )
    return ", ".join(filter(None, described))


def spell_out_encoder(model: Any) -> Any:
    """Expand `encoder: name`, before it is laid over other settings.

    An encoder with its own name and weights takes nothing from the one below it, which describes other weights.
    """
    if not isinstance(model, Mapping):
        return model
    encoder = model.get("encoder")
    if isinstance(encoder, str):
        encoder = {"name": encoder, "weights": None}
    if isinstance(encoder, Mapping) and {"name", "weights"} <= encoder.keys():
        return {**model, "encoder": {"part": None, "mean": None, "std": None, **encoder}}
    return model


class Variant(Section):
    """A method and its overrides."""

    enabled: bool | Literal["on_synthetic"] = True
    shown_on: Annotated[list[str], OneOrMore] | None = None  # which synthetic datasets `on_synthetic` means; all
    title: str = ""
    description: str = ""  # a line on it, for the page
    group: Literal["re-run", "ours"] = "ours"  # in the tables
    datasets: Annotated[list[str], OneOrMore] | None = None  # all of them
    ablation: bool = False  # run only on the datasets of Table 2
    method: str = DEFAULT_METHOD
    model: dict[str, Any] = {}
    training: dict[str, Any] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}  # the values to try, by a setting's dotted name
    training_videos: Counts = []  # each number is a row. By default, those of the top-level setting
    checkpoint: str | list[str] | None = None  # official weights, used without training: a file, or one a stage
    weights_of: str | None = None
    trained_on: str | None = None  # the dataset that it is trained on, if not each that it is tested on
    on_top_of: str | None = None  # the variant whose outputs are its evidence
    true_history: bool = False

    @property
    def points(self) -> list[Point]:
        """List every combination of the grid's values. Without a grid, that is one empty point."""
        return [dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())]

    def at(self, point: Point) -> Self:
        """Return this variant with a point's values laid over its own."""
        values = {"model": self.model, "training": self.training}
        for name, value in point.items():
            for key in reversed(name.split(".")):
                value = {key: value}
            values = merge(values, value)
        return self.model_copy(update=values)

    @field_validator("grid", mode="before")
    @classmethod
    def _check_grid(cls, grid: Any) -> Any:
        for name, values in grid.items() if isinstance(grid, Mapping) else []:
            if name in ("training_videos", "seeds"):
                raise ValueError(f"{name} is never tuned; set it outside the grid")
            if str(name).partition(".")[0] not in ("model", "training"):
                raise ValueError(f"{name!r} should be the dotted name of a setting, such as training.learning_rate")
            if not isinstance(values, list):
                raise ValueError(f"{name} should have a list of values, not {values!r}")
            if "." not in name and not all(isinstance(value, Mapping) for value in values):
                raise ValueError(f"each value of {name} should be a group of `key: value` settings")
        return {} if grid is None else grid  # Groups are merged, so only null can take a grid away.

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        if self.grid and (self.checkpoint or self.weights_of):
            raise ValueError("a variant with `checkpoint` or `weights_of` is not trained, so it cannot have a `grid`")
        if self.checkpoint and self.training_videos:
            raise ValueError("a variant with a `checkpoint` is not trained, so it cannot set `training_videos`")
        if self.weights_of and (self.model or self.training or self.checkpoint or self.method != DEFAULT_METHOD):
            raise ValueError("a variant with `weights_of` cannot set `method`, `model`, `training` or `checkpoint`")
        if self.checkpoint and (self.training or self.true_history):
            raise ValueError("a variant with a `checkpoint` cannot set `training` or `true_history`")
        if self.on_top_of and (self.checkpoint or self.weights_of):
            raise ValueError("a variant with `on_top_of` is trained, so it cannot set `checkpoint` or `weights_of`")
        if self.checkpoint and self.trained_on:
            raise ValueError("a variant with a `checkpoint` is not trained, so it cannot set `trained_on`")
        return self
