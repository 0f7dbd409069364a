"""The whole configuration: what the package ships, then a preset, then the user's overrides."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from mosformer.config.dataset import Dataset, Name
from mosformer.config.files import USUAL_FILE, read_overrides
from mosformer.config.method import DEFAULT_METHOD, Counts, EncoderSettings, Point, Variant
from mosformer.config.model import ModelSettings, TrainingSettings, spell_out
from mosformer.config.reports import (
    QUOTED_ROWS,
    BootstrapSettings,
    FigureSettings,
    GainsSettings,
    LatexSettings,
    OtherMethod,
    Table2Settings,
    Table3Settings,
)
from mosformer.config.section import (
    BelowOne,
    Count,
    CountOrZero,
    Distinct,
    NonNegative,
    OneOrMore,
    Section,
    merge,
    read_own_yaml,
)
from mosformer.errors import InputError, suggest

log = logging.getLogger(__name__)


class Preset(NamedTuple):
    files: list[str]  # that it is laid together from
    is_for_features: bool = False  # it runs the datasets of features, unless others are named


PRESETS = {
    "demo": Preset(["demo"]),
    "sample": Preset(["sample"]),
    "paper": Preset(["paper"]),
    "laptop": Preset(["small-rivals", "laptop"]),
    "sample-laptop": Preset(["small-rivals", "laptop", "sample-laptop"]),
    "features": Preset(["small-rivals", "features"], is_for_features=True),
    "tools": Preset(["small-rivals", "features", "tools"], is_for_features=True),
}
Seeds = Annotated[list[CountOrZero], OneOrMore, Distinct, Field(min_length=1)]
Parts = Annotated[Count, Field(ge=2)]
_KINDS_OF_SPLITS = ("random_splits", "splits", "split_files")  # a dataset goes by the first that is set
_SHIPPED = Path(__file__).parents[1] / "presets"


class Compute(Section):
    """What a training or inference job takes of the machine. No output is named after these."""

    gpus: CountOrZero = 1  # of a training, with one process each
    allow_cpu: bool = False  # where there is a GPU that torch cannot use
    threads: Count = 8
    memory_mb: Count = 48_000
    micro_batch: Count | None = None  # as many clips as fit
    compile: bool = True  # on a GPU
    encoding_jobs: Count = 8  # among which the videos of one set of features are shared
    save_every_seconds: NonNegative = 300
    tensorboard: bool = True  # whether a training writes its curves


class FinalSettings(Section):
    variant: str | None = None  # that is trained on all labelled videos


class GridSettings(Section):
    """How the points of every variant's grid are ranked."""

    metric: Literal[
        "accuracy", "precision", "recall", "f1", "jaccard", "edit", "f1_at_10", "f1_at_25", "f1_at_50",
        "delay", "missed_transitions", "calibration_error", "duration_error", "start_error",
    ] = "accuracy"  # fmt: skip
    held_out: Annotated[BelowOne, Field(gt=0)] = 0.25  # of the training videos, where there are no validation videos
    seeds: Seeds | None = None  # those of the tables

    @property
    def lower_is_better(self) -> bool:
        return self.metric.endswith(("delay", "missed_transitions", "error"))


class Settings(Section):
    preset: str
    experiment: Name | None = None  # whose tables and figures have a folder of their own
    seeds: Seeds = [0]
    training_videos: Counts = []  # each number gives a row of every variant
    tuning: GridSettings = GridSettings()
    frame_size: Count = 250
    datasets: dict[Name, Dataset]
    use_datasets: Annotated[list[str], OneOrMore] | None = None  # all but those that wait to be named
    download_folder: str = "data"
    accept_licences: Annotated[list[str], OneOrMore] = []
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    tuned_encoder: EncoderSettings | None = None  # that E and the HMM read on video, if `model` has no encoder
    variants: dict[str, Variant]
    use_variants: Annotated[list[str], OneOrMore] | None = None  # the enabled ones
    add_variants: Annotated[list[str], OneOrMore] = []  # to the enabled ones
    # Into how many parts the training videos are divided, for rows on top of another: on all datasets, or by dataset.
    cross_fit: Parts | dict[str, Parts] | None = None
    other_methods: dict[str, OtherMethod] = {}
    compute: Compute = Compute()
    stale: Literal["stop", "retrain", "accept"] = "stop"
    final: FinalSettings = FinalSettings()
    table2: Table2Settings = Table2Settings()
    table3: Table3Settings = Table3Settings()
    figure2: FigureSettings = FigureSettings()
    bootstrap: BootstrapSettings = BootstrapSettings()
    gains: GainsSettings = GainsSettings()
    latex: LatexSettings = LatexSettings()

    @field_validator("experiment", mode="before")
    @classmethod
    def _as_text(cls, name: Any) -> Any:
        return str(name) if isinstance(name, int) else name

    @field_validator("variants", "other_methods", mode="before")
    @classmethod
    def _name_with_text(cls, entries: Any) -> Any:
        return {str(name): entry for name, entry in entries.items()} if isinstance(entries, Mapping) else entries

    @field_validator("use_variants", "add_variants", mode="before")
    @classmethod
    def _list_with_text(cls, names: Any) -> Any:
        return [str(name) for name in names] if isinstance(names, list) else names and str(names)

    @model_validator(mode="after")
    def _check_dataset_names(self) -> Self:
        named: dict[str, Iterable[str]] = {
            "use_datasets": self.use_datasets or [],
            "table2.datasets": self.table2.datasets,
            "table3.cases": [case.dataset for case in self.table3.cases],
            "figure2.named": self.figure2.named,
            "cross_fit": self.cross_fit if isinstance(self.cross_fit, dict) else [],
            **{f"variants.{name}.datasets": each.datasets or [] for name, each in self.variants.items()},
            **{f"variants.{name}.shown_on": each.shown_on or [] for name, each in self.variants.items()},
            **{
                f"variants.{name}.trained_on": [each.trained_on]
                for name, each in self.variants.items()
                if each.trained_on
            },
            **{f"other_methods.{name}.dataset": [each.dataset] for name, each in self.other_methods.items()},
        }
        for key, names in named.items():
            for name in names:
                if name not in self.datasets:
                    raise ValueError(f"{key}: unknown dataset {name!r}; {suggest(name, self.datasets)}")
        for name, dataset in self.datasets.items():
            for key in dataset.changes().keys() & {"reviewed", "trains_on_all", "subset"}:
                raise ValueError(f"datasets.{name}: unknown key {key!r}")
        for case in self.table3.cases:
            phase_ids(case.erase, self.datasets[case.dataset].phases, "table3.cases")
        return self

    @model_validator(mode="after")
    def _check_variants(self) -> Self:
        trained = [name for name, variant in self.variants.items() if not (variant.weights_of or variant.checkpoint)]
        for name, variant in self.variants.items():
            for key, other in {"weights_of": variant.weights_of, "on_top_of": variant.on_top_of}.items():
                if other and other not in trained:
                    raise ValueError(
                        f"variants.{name}.{key}: {other!r} is not a trained variant; {suggest(other, trained)}"
                    )
            if name in self.other_methods:
                raise ValueError(
                    f"other_methods.{name}: a variant has that name already. Give the predictions another name; "
                    "their `title` may be any"
                )
        for name in self.use_variants or []:
            if name not in ("all", *self.variants):
                raise ValueError(f"use_variants: unknown variant {name!r}; {suggest(name, ['all', *self.variants])}")
        for name in self.add_variants:
            if name not in self.variants:
                raise ValueError(f"add_variants: unknown variant {name!r}; {suggest(name, self.variants)}")
        if (final := self.final.variant) and final not in trained:
            raise ValueError(f"final.variant: {final!r} is not a trained variant; {suggest(final, trained)}")
        if not self.used_datasets and self.use_datasets is None:
            raise ValueError(f"the preset {self.preset!r} is for datasets of features; give one a `features_file`")
        if not self.run_datasets:
            raise ValueError("there is nothing to run: no enabled variant is for any of `use_datasets`")
        return self

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        for tested in self.run_datasets:
            for name in [tested, *(self.training_dataset(variant, tested) for variant in self.variants_on(tested))]:
                if self.datasets[name].synthetic and self.datasets[name].source:
                    raise ValueError(
                        f"datasets.{name}.source: would not be read, since {name} is made up under the preset "
                        f"{self.preset!r}. For real data, set `preset: laptop` or `preset: paper`, or give this "
                        "dataset `synthetic: null`"
                    )
        return self

    @model_validator(mode="after")
    def _check_row_names(self) -> Self:
        rows = [*self.variants, *self.other_methods]
        rows += [with_count(name, count) for name in self.variants for count in self.training_counts(name)]
        shipped = list(_read_shipped("variants")["variants"])
        with_quoted = [*rows, QUOTED_ROWS, *(f"{QUOTED_ROWS} {name}" for name in shipped)]
        named = {f"latex.rows.{table}": (names, with_quoted) for table, names in self.latex.rows.items()}
        named |= {f"latex.{key}": (names, rows) for key, names in self.latex.named_rows.items()}
        named["gains.reference"] = [self.gains.reference], rows
        for key, (names, known) in named.items():
            for name in names:
                if name not in (*known, *shipped):
                    raise ValueError(f"{key}: unknown row {name!r}; {suggest(name, known)}")
        return self

    @property
    def used_datasets(self) -> list[str]:
        if self.use_datasets is not None:
            return [name for name in self.datasets if name in self.use_datasets]
        needs_features = PRESETS[self.preset].is_for_features
        fitting = [name for name, dataset in self.datasets.items() if dataset.features_file or not needs_features]
        return [name for name in fitting if not self.datasets[name].only_if_named]

    @property
    def run_datasets(self) -> list[str]:
        return [name for name in self.used_datasets if self.variants_on(name)]

    @property
    def ablated_datasets(self) -> list[str]:
        wanted = self.table2.datasets or [name for name, dataset in self.datasets.items() if dataset.in_table2]
        return [name for name in self.run_datasets if name in wanted] or self.run_datasets

    def variants_on(self, dataset: str) -> list[str]:
        return [name for name in self.variants if self._is_used(name, dataset) and self._is_for(name, dataset)]

    def training_dataset(self, variant: str, tested_on: str) -> str:
        row = self.variants[variant]
        return row.trained_on or self.variants[row.weights_of or variant].trained_on or tested_on

    def training_counts(self, variant: str) -> list[int]:
        """List the numbers of training videos at which a variant has rows. It is empty if it trains on all."""
        row = self.variants[variant]
        trained = self.variants[row.weights_of or variant]
        return [] if row.checkpoint else sorted(row.training_videos or trained.training_videos or self.training_videos)

    def at(self, points: Mapping[str, Point]) -> Self:
        """Return these settings with some variants at a point of their grid."""
        moved = {name: self.variants[name].at(point) for name, point in points.items()}
        return self.model_copy(update={"variants": self.variants | moved})

    def cross_fit_parts(self, dataset: str) -> int:
        """Return into how many parts the training videos are divided, or 0 without cross-fitting."""
        return self.cross_fit.get(dataset, 0) if isinstance(self.cross_fit, dict) else self.cross_fit or 0

    def _is_for(self, variant: str, dataset: str) -> bool:
        row = self.variants[variant]
        if row.datasets is not None:
            return dataset in row.datasets
        return not (row.weights_of and row.trained_on == dataset)  # where it would only repeat that other row

    def _is_used(self, variant: str, dataset: str) -> bool:
        if self.use_variants is not None:
            return variant in self.use_variants or (self.use_variants == ["all"] and "all" not in self.variants)
        row = self.variants[variant]
        if variant in (*self.add_variants, self.final.variant):
            return True
        if row.enabled != "on_synthetic":
            return bool(row.enabled)
        synthetic = [name for name in self.used_datasets if self.datasets[name].synthetic]
        if row.shown_on is None:
            return dataset in synthetic
        return dataset in ([name for name in synthetic if name in row.shown_on] or synthetic[:1])


def with_count(name: str, training_videos: int | None) -> str:
    """Name the row of a variant that is trained on so many videos."""
    return f"{name} ({training_videos} {'video' if training_videos == 1 else 'videos'})" if training_videos else name


def phase_ids(names: Iterable[str], phases: Sequence[str], origin: str) -> list[int]:
    """Return the ids of phases that the user gave by name, or as P1, P2, ..."""
    known = {f"P{index + 1}": index for index in range(len(phases))} | {name: phases.index(name) for name in phases}
    for name in names:
        if name not in known:
            raise InputError(f"{origin}: unknown phase {name!r}; {suggest(name, known)}")
    return [known[name] for name in names]


def load_settings(overrides: Mapping[str, Any], origin: object = "configuration") -> Settings:
    preset = overrides.get("preset", "demo")
    if str(preset) not in PRESETS:
        raise InputError(f"{origin}: preset: unknown preset {preset!r}; {suggest(str(preset), PRESETS)}")
    values: dict[str, Any] = {"preset": preset}
    for name in ("datasets", "variants", *PRESETS[preset].files):
        values = merge(values, _read_shipped(name))
    model = {"model": spell_out(overrides["model"])} if "model" in overrides else {}
    values = _lay_over(values, {**overrides, **model})
    _require_shipped_methods(_group(values, "variants"), origin)
    _require_stated_methods(_group(values, "variants"), origin)
    settings = Settings.parse(values, origin)
    _warn_of_unnamed(settings, overrides.get("datasets", {}))
    return settings


def _lay_over(shipped: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the user's settings over ours, without those of ours that would overrule or contradict them."""
    values = deepcopy(shipped)
    for name, dataset in values["datasets"].items():
        chosen = next(filter(_group(overrides, "datasets", name).get, _KINDS_OF_SPLITS), _KINDS_OF_SPLITS[0])
        for kind in _KINDS_OF_SPLITS[: _KINDS_OF_SPLITS.index(chosen)]:
            dataset.pop(kind, None)
    for name, variant in values.get("variants", {}).items():
        if "method" in variant and _group(overrides, "variants", name).get("checkpoint"):
            variant.pop("model", None)  # a preset's small sizes are not those of a rival's official weights
            variant.pop("training", None)
    return merge(values, overrides)


def _require_shipped_methods(variants: Mapping[str, Any], origin: object) -> None:
    """The tables show a shipped row under its published name, so it must run that method."""
    for name, shipped in _read_shipped("variants")["variants"].items():
        trained = _group(variants, str(_group(variants, name).get("weights_of") or name))
        expected, found = shipped.get("method", DEFAULT_METHOD), trained.get("method", DEFAULT_METHOD)
        if trained and found != expected:
            raise InputError(
                f"{origin}: variants.{name}: {name} is the shipped row of the method {expected}, but these settings "
                f"would run {found}. Give your variant another name"
            )


def _require_stated_methods(variants: Mapping[str, Any], origin: object) -> None:
    """A variant called `TeCNO long` without a `method` would be MoSFormer, which its name denies."""
    rivals = {name: row["method"] for name, row in _read_shipped("variants")["variants"].items() if "method" in row}
    for name in variants:
        if _group(variants, name).keys() & {"method", "weights_of"}:
            continue
        for rival in sorted(rivals, key=len, reverse=True):
            # Any letter case and punctuation count, except for a single letter, which must be a word as it is.
            spelling = rf"(?i)(?<![a-z]){'[-_ ]?'.join(rival.split('-'))}(?![a-z])" if rival[1:] else rf"\b{rival}\b"
            if re.search(spelling, str(name)):
                raise InputError(
                    f"{origin}: variants.{name}: is named after {rival}, but would run MoSFormer. "
                    f"Add `method: {rivals[rival]}`, or `method: {DEFAULT_METHOD}` if that is what you mean"
                )


def _group(values: Any, *keys: str) -> Mapping[str, Any]:
    """Return the group of settings under these keys. Anything else there is left for validation to report."""
    for key in keys:
        values = values.get(key) if isinstance(values, Mapping) else None
    return values if isinstance(values, Mapping) else {}


def _warn_of_unnamed(settings: Settings, described: Iterable[str]) -> None:
    """Warn of a dataset that will not run, although the user has set it up or asked for a row on it."""
    expected = {*described, *(name for variant in settings.variants.values() for name in variant.datasets or [])}
    for name, dataset in settings.datasets.items():
        if dataset.only_if_named and name in expected and settings.use_datasets is None:
            log.warning("%s gets no rows until `use_datasets` names it", name)


def load_dataset(name: str, overrides: Any = None, origin: object = "configuration") -> Dataset:
    """Return a dataset as its makers publish it, or as a configuration's `datasets` describe it in `overrides`."""
    overrides = overrides if isinstance(overrides, Mapping) else {}
    own = {"datasets": {name: overrides[name]} if name in overrides else {}}
    datasets = _lay_over(_read_shipped("datasets"), own)["datasets"]
    if name not in datasets:
        raise InputError(f"unknown dataset {name!r}; {suggest(name, [*datasets, *map(str, overrides)])}")
    return Dataset.parse(datasets[name], f"{origin}: datasets.{name}")


def find_dataset(name: str, file: Path | None) -> Dataset:
    """Look a dataset up in the user's configuration. Only `datasets` is read, so other faults are not in the way."""
    return load_dataset(name, read_overrides(file).get("datasets") or {}, file or USUAL_FILE)


@cache
def _read_shipped(name: str) -> dict[str, Any]:
    return read_own_yaml(_SHIPPED / f"{name}.yaml")


def is_shipped(variant: str) -> bool:
    """Tell whether this is one of our rows, though perhaps with other settings."""
    return variant in _read_shipped("variants")["variants"]


def is_official(name: str, dataset: Dataset) -> bool:
    """Tell whether `dataset` is real, and has the phases, splits and protocol of its makers."""
    official = load_dataset(name) if name in _read_shipped("datasets")["datasets"] else None
    compared = ("synthetic", "phases", "random_splits", "splits", "split_files", "chosen_folds", "protocol")
    if official is None or dataset.labels.not_phases != official.labels.not_phases:
        return False
    return all(getattr(dataset, key) == getattr(official, key) for key in compared)
