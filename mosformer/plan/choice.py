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
from mosformer.methods.tuned import TUNED_ENCODER, tuning_before
from mosformer.plan.folds import PlannedFold

log = logging.getLogger(__name__)

_USUAL_BASE = "baseline"
_PARTS_OF_FINAL = 5
_PARTS_OF_TUNING = 3  # copies of a tuned encoder are cheap enough to be made unasked


class Recipe(NamedTuple):
    """How a variant is trained on one dataset."""

    variant: str  # that it has its weights from, which is mostly itself
    last: Stage
    base: "Recipe | None" = None  # of the variant, or the tuned encoder, that it is on top of
    checkpoint: str | list[str] | None = None


class HeldOutEvidence(NamedTuple):
    """Where a row on top of another finds outputs for videos which that one has not seen. There may be none."""

    parts: Sequence[Part] = ()  # of the training videos, each of which a copy leaves out
    from_validation: bool = False


def recipes_on(
    settings: Settings, dataset: str, folds_of: Callable[[str], Sequence[Dataset]], names: Sequence[str] = ()
) -> dict[str, Recipe]:
    """Of the used variants, or of `names`, that can run.

    One line says why some cannot, unless the user must have meant them to.
    """
    settings = settings.at({name: variant.points[0] for name, variant in settings.variants.items() if variant.grid})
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
            obstacle = _lack_of_videos(folds_of(source))
        if obstacle:
            left_out[obstacle].append(name)
        else:
            recipes[name] = recipe
    for obstacle, (*others, name) in left_out.items():
        rows = f"{', '.join(others)} and {name} are" if others else f"{name} is"
        log.warning("%s left out on %s: %s", rows, dataset, obstacle)
    return recipes


def tuned_variant(settings: Settings, recipe: Recipe) -> str | None:
    """Name the variant whose grid decides a recipe: its own, or the one that it is on top of."""
    names = [each.variant for each in (recipe, recipe.base) if each]
    tuned = [name for name in names if name in settings.variants and settings.variants[name].grid]
    if len(tuned) > 1:
        raise InputError(
            f"variants.{tuned[0]}.grid: it is on top of {tuned[1]}, which has a grid too. Tune {tuned[1]} first, and "
            "replace its grid by its best settings"
        )
    return tuned[0] if tuned else None


def recipes_at_points(settings: Settings, name: str, tuned: str, dataset: str) -> list[Recipe]:
    """Return the recipe of the variant `name` at each point in the grid of `tuned`."""
    recipes = []
    for point in settings.variants[tuned].points:
        at_point = settings.at({tuned: point})
        recipes.append(recipe := _recipe(at_point, name, dataset))
        if obstacle := _obstacle(at_point, recipe, dataset):
            raise InputError(f"variants.{tuned}.grid: with {point}, {name} cannot run on {dataset}: {obstacle}")
        if name == tuned and recipe.last.training.keep_epoch == "best_test":
            raise InputError(f"variants.{tuned}.grid: tuning sees no test video, so `keep_epoch` cannot be best_test")
    return recipes


def require_enough_videos(recipe: Recipe, fold: PlannedFold) -> None:
    """Refuse a subset of a fold that a recipe cannot be trained on."""
    if fold.count("train") == 1 and find_method(recipe.last.method).learns_from_held_out:
        raise InputError(
            f"variants.{recipe.variant}: it holds out videos, which takes at least 2 training videos, and would have 1 "
            f"on {fold.data.name}; raise `training_videos`{' or lower `tuning.held_out`' if fold.holds_out else ''}"
        )


def held_out_evidence(settings: Settings, fold: PlannedFold, recipe: Recipe) -> HeldOutEvidence:
    """Choose the first source that has enough videos, so that no copy is trained in vain. In this order, they are:

    the cross-fitting that the user asks for, the validation videos, cross-fitting a tuned encoder unasked, and for a
    final model one copy that leaves out a fifth.
    """
    assert recipe.base
    training, asked = fold.count("train"), settings.cross_fit_parts(fold.data.name)

    def are_enough(videos: int | None) -> bool:  # Splits that are still in their makers' files have enough.
        return videos is None or videos >= recipe.last.training.fewest_videos

    def cross_fitted(parts: int) -> HeldOutEvidence:
        parts = min(parts, training or parts)
        return HeldOutEvidence([Part(index=index, of=parts) for index in range(parts)])

    if asked and are_enough(training):
        return cross_fitted(asked)
    if are_enough(fold.count("val")):
        return HeldOutEvidence(from_validation=True)
    if recipe.base.last.method == TUNED_ENCODER and are_enough(training):
        return cross_fitted(_PARTS_OF_TUNING)
    fifth = Part(index=0, of=_PARTS_OF_FINAL)
    if fold.trains_on_all and are_enough(len(fifth.among(training or 0))):
        return HeldOutEvidence([fifth])
    return HeldOutEvidence()


def _recipe(settings: Settings, name: str, dataset: str) -> Recipe:
    trained, stage = settings.variants[name].weights_of or name, last_stage(settings, name, dataset)
    base, checkpoint = settings.variants[trained].on_top_of, settings.variants[trained].checkpoint
    is_video = not settings.datasets[dataset].features_file
    reads_evidence = find_method(stage.method).learns_from_held_out
    if not base and is_video and not stage.model.encoder and reads_evidence:
        base = _USUAL_BASE
        try:
            find_method(stage.method).check(stage, settings.variants[trained].model_copy(update={"on_top_of": base}))
        except ValueError as error:
            raise InputError(f"variants.{trained}: on {dataset} it is on top of {base}, so {error}") from None
    if base:
        below = Recipe(base, last_stage(settings, base, dataset))
    elif is_video and reads_evidence and (tuning := tuning_before(stage)):
        below = Recipe(TUNED_ENCODER, tuning)
    else:
        return Recipe(trained, stage, checkpoint=checkpoint)
    # Any image encoder is the base's.
    bare = stage.model.model_copy(update={"encoder": None, "size": type(stage.model)().size})
    return Recipe(trained, stage._replace(model=bare), below)


def _obstacle(settings: Settings, recipe: Recipe, dataset: str) -> str | None:
    if not recipe.base:
        return obstacle_on(settings.datasets[dataset], recipe.last)
    name = recipe.base.variant
    if not (base := settings.variants.get(name)):  # the tuned encoder, which every video suits
        return None
    if base.checkpoint or base.weights_of or base.trained_on or base.true_history:
        return f"{name}, whose outputs would be the evidence, is not an online model that is trained on this dataset"
    if find_method(base.method).learns_from_held_out:
        return f"{name}, whose outputs would be the evidence, is itself a model of evidence"
    obstacle = obstacle_on(settings.datasets[dataset], recipe.base.last)
    return obstacle and f"the evidence would be the outputs of {name}, but {obstacle}"


def _lack_of_videos(folds: Sequence[Dataset]) -> str | None:
    """Splits that are still in their makers' files have enough."""
    if any(fold.splits and len(fold.splits.train) < 2 for fold in folds):
        return "holding out videos takes at least 2 training videos, and it has 1"
    return None
