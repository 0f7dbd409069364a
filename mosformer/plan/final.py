"""The model to use: one variant, trained on all of a dataset's labelled videos."""

from collections.abc import Sequence
from typing import NamedTuple

from mosformer.config.dataset import Dataset
from mosformer.config.settings import Settings
from mosformer.config.splits import RandomSplits, Splits
from mosformer.datasets.hub import HUB_PREFIX
from mosformer.errors import InputError, list_some
from mosformer.formats.model_file import FEWEST_HELD_OUT
from mosformer.plan.folds import PlannedFold
from mosformer.plan.rows import PlannedRow, panel_of
from mosformer.plan.runs import PlannedRun
from mosformer.runs.comparison import Panel, Row

_PREFERRED = ("E", "M+", "M")
_HUB_LICENCES = {
    "facebook/dinov2-small": "Apache 2.0",
    "facebook/timesformer-base-finetuned-k400": "CC BY-NC 4.0",
    "timm/resnet50.tv_in1k": "BSD 3-Clause",
    "timm/vit_base_patch14_dinov2.lvd142m": "Apache 2.0",
    "timm/vit_base_patch16_224.orig_in21k_ft_in1k": "Apache 2.0",
}


class PlannedFinal(NamedTuple):
    """Each list has the chosen variant's row, and then that of its offline form."""

    on_all: list[PlannedRow]
    tested: list[PlannedRow]
    fold: PlannedFold  # that trains on all videos
    tested_folds: list[PlannedFold]

    @property
    def runs(self) -> list[PlannedRun]:
        return [row.tests[0].run for row in self.on_all]

    @property
    def trained(self) -> Panel:
        return panel_of(self.fold.data, [self.fold], [row.as_compared() for row in self.on_all], ablated=False)

    @property
    def held_out(self) -> Panel:
        return panel_of(self.fold.data, self.tested_folds, [row.as_compared() for row in self.tested], ablated=False)

    @property
    def licences(self) -> dict[str, str]:
        """A file of weights goes unnamed, since its path may tell of a person."""
        licences = {"The data": self.runs[0].fold.data.dataset.licence or "not stated"}
        for stage in (stage.training for run in self.runs for stage in run.stages):
            encoder = stage.model.settings.encoder
            for name in filter(None, [encoder.weights_name if encoder else None, stage.settings.initial_weights]):
                if name.startswith(HUB_PREFIX):
                    name = name.removeprefix(HUB_PREFIX)
                    licences[f"The weights {name}"] = _HUB_LICENCES.get(name, "see their page on the Hugging Face hub")
                else:
                    licences["Weights from a file"] = "not known; ask whoever made them"
        return licences


def card_splits(dataset: Dataset, folds: Sequence[PlannedFold]) -> list[Splits]:
    """Return splits that test every video in turn, but only if the dataset's own test too few for a card."""
    tested, videos = [fold.count("test") for fold in folds], dataset.own_videos
    if None in tested or sum(filter(None, tested)) >= min(FEWEST_HELD_OUT, len(videos)) or len(videos) < 3:
        return []
    drawn = RandomSplits(videos=videos, k_fold=(count := min(FEWEST_HELD_OUT, len(videos))))
    return [Splits(**drawn.draw(fold)) for fold in range(count)]


def choose_final(settings: Settings, rows: Sequence[Row]) -> str | None:
    """By a fixed order, and never by scores."""
    trained = [row.variant for row in rows if row.origin == "trained" and not row.training_videos]
    wanted = [settings.final.variant] if settings.final.variant else [*_PREFERRED, *trained]
    return next((name for name in wanted if name in trained), None)


def require_final(settings: Settings, dataset: str, rows: Sequence[Row]) -> str:
    if chosen := choose_final(settings, rows):
        return chosen
    wanted = f"final.variant: {settings.final.variant} is not" if settings.final.variant else "final: no variant is"
    raise InputError(f"{wanted} trained on {dataset}, whose rows are {list_some([row.variant for row in rows])}")


def offline_name(variant: str) -> str:
    return f"{variant}-offline"
