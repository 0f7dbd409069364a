"""Which variants can run on a dataset, and on top of which other one."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mosformer.config.dataset import Dataset
from mosformer.config.settings import Settings, is_shipped
from mosformer.config.splits import Part
from mosformer.errors import InputError
from mosformer.methods.catalogue import find_method
from mosformer.methods.protocol import Stage
from mosformer.methods.stages import last_stage, obstacle_on
from mosformer.plan.folds import PlannedFold

log = logging.getLogger(__name__)

_USUAL_BASE = "baseline"
_ADVISED_PARTS = 5


class Recipe(NamedTuple):
    """How a variant is trained on one dataset."""

    variant: str  # that it has its weights from, which is mostly itself
    last: Stage
    base: "Recipe | None" = None  # of the variant that it is on top of


def recipes_on(
    settings: Settings, dataset: str, folds_of: Callable[[str], Sequence[Dataset]], names: Sequence[str] = ()
) -> dict[str, Recipe]:
    """Of the used variants, or of `names`, that can run.

    One line says why some cannot, unless the user must have meant them to.
    """
    recipes, left_out = {}, defaultdict(list)
    for name in names or settings.variants_on(dataset):
        variant, source = settings.variants[name], settings.training_dataset(name, dataset)
        recipe = _recipe(settings, name, source)
        obstacle = None if variant.checkpoint else _obstacle(settings, recipe, source)
        if obstacle and source != dataset:
            raise InputError(f"variants.{name}: cannot be trained on {source}: {obstacle}")
        if obstacle and (variant.on_top_of or not is_shipped(name)):
            raise InputError(f"variants.{name}: cannot run on {dataset}: {obstacle}. Or list its `datasets`")
        if not obstacle and find_method(recipe.last.method).learns_from_held_out:
            obstacle = _lack_of_videos(recipe, folds_of(source), settings.cross_fit_parts(source))
        if obstacle:
            left_out[obstacle].append(name)
        else:
            recipes[name] = recipe
    for obstacle, (*others, name) in left_out.items():
        rows = f"{', '.join(others)} and {name} are" if others else f"{name} is"
        log.warning("%s left out on %s: %s", rows, dataset, obstacle)
    return recipes


def left_out_parts(settings: Settings, fold: PlannedFold) -> list[Part]:
    """One for each copy of the variant below. A final model has no validation videos, so it needs at least one."""
    if (count := settings.cross_fit_parts(fold.data.name)) or not fold.trains_on_all:
        return [Part(index=index, of=count) for index in range(count)]
    return [Part(index=0, of=min(_ADVISED_PARTS, len(fold.dataset.videos) - 1))]


def _recipe(settings: Settings, name: str, dataset: str) -> Recipe:
    trained, stage = settings.variants[name].weights_of or name, last_stage(settings, name, dataset)
    base = settings.variants[trained].on_top_of
    has_features = settings.datasets[dataset].features_file or stage.model.encoder
    if not base and not has_features and find_method(stage.method).learns_from_held_out:
        base = _USUAL_BASE
        try:
            find_method(stage.method).check(stage, settings.variants[trained].model_copy(update={"on_top_of": base}))
        except ValueError as error:
            raise InputError(f"variants.{trained}: on {dataset} it is on top of {base}, so {error}") from None
    if not base:
        return Recipe(trained, stage)
    # Any frozen encoder is the base's.
    bare = stage.model.model_copy(update={"encoder": None, "size": type(stage.model)().size})
    return Recipe(trained, stage._replace(model=bare), Recipe(base, last_stage(settings, base, dataset)))


def _obstacle(settings: Settings, recipe: Recipe, dataset: str) -> str | None:
    if not recipe.base:
        return obstacle_on(settings.datasets[dataset], recipe.last)
    name, base = recipe.base.variant, settings.variants[recipe.base.variant]
    if base.checkpoint or base.weights_of or base.trained_on or base.true_history:
        return f"{name}, whose outputs would be the evidence, is not an online model that is trained on this dataset"
    if find_method(base.method).learns_from_held_out:
        return f"{name}, whose outputs would be the evidence, is itself a model of evidence"
    obstacle = obstacle_on(settings.datasets[dataset], recipe.base.last)
    return obstacle and f"the evidence would be the outputs of {name}, but {obstacle}"


def _lack_of_videos(recipe: Recipe, folds: Sequence[Dataset], parts: int) -> str | None:
    """Splits that are still in their makers' files have enough."""
    for splits in (fold.splits for fold in folds if fold.splits):
        if recipe.base and not parts:
            if len(splits.val) < 2:
                advised = max(min(_ADVISED_PARTS, len(splits.train)), 2)
                return (
                    f"it has {'only one validation video' if splits.val else 'no validation videos'} to learn from "
                    f"the outputs of {recipe.base.variant} on; set `cross_fit: {advised}`, "
                    f"which trains {recipe.base.variant} {advised} more times"
                )
        elif len(splits.train) < (needed := parts if recipe.base else 2):
            return f"holding out videos takes at least {needed} training videos, and it has {len(splits.train)}"
    return None
