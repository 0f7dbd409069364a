"""Variants: the rows of the tables, as the package ships them and as users lay theirs over them."""

from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from mosformer.config.section import OneOrMore, Section

DEFAULT_METHOD = "mosformer"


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
    checkpoint: str | list[str] | None = None  # official weights, used without training: a file, or one a stage
    weights_of: str | None = None
    trained_on: str | None = None  # the dataset that it is trained on, if not each that it is tested on
    on_top_of: str | None = None  # the variant whose outputs are its evidence
    true_history: bool = False

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        if self.weights_of and (self.model or self.training or self.checkpoint or self.method != DEFAULT_METHOD):
            raise ValueError("a variant with `weights_of` cannot set `method`, `model`, `training` or `checkpoint`")
        if self.checkpoint and (self.training or self.true_history):
            raise ValueError("a variant with a `checkpoint` cannot set `training` or `true_history`")
        if self.on_top_of and (self.checkpoint or self.weights_of):
            raise ValueError("a variant with `on_top_of` is trained, so it cannot set `checkpoint` or `weights_of`")
        if self.checkpoint and self.trained_on:
            raise ValueError("a variant with a `checkpoint` is not trained, so it cannot set `trained_on`")
        return self
