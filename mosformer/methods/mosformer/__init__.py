"""MoSFormer (Ding et al., 2025): Surgformer with a memory of the surgery so far."""

from typing import Any, cast

from mosformer.config.dataset import Dataset
from mosformer.config.description import ModelDescription
from mosformer.config.method import Variant
from mosformer.config.model import ModelSettings, TrainingSettings, spell_out
from mosformer.config.section import merge
from mosformer.config.settings import Settings
from mosformer.datasets.hub import HUB_PREFIX
from mosformer.methods.protocol import Method, Stage, deferred


class MoSFormerMethod(Method):
    model_settings = ModelSettings
    training_settings = TrainingSettings
    network = deferred(f"{__name__}.network:MoSFormer")
    task = deferred(f"{__name__}.task:MoSFormerTask")
    read_official = deferred(f"{__name__}.checkpoints:read_surgformer")

    def settings_for(self, variant: Variant, common: Settings) -> dict[str, Any]:
        """Lay the variant over the top-level `model` and `training`, which are this method's."""
        overrides = {"model": spell_out(variant.model), "training": variant.training}
        return merge(common.model_dump(include={"model", "training"}), overrides)

    def check(self, stage: Stage, variant: Variant) -> None:
        stage.model.check_window()
        impressions, every = stage.model.impressions, stage.training.sample_every
        if impressions.enabled and any(offset % every for offset in impressions.offsets):
            raise ValueError(
                f"model.impressions.offsets must be multiples of training.sample_every ({every}), "
                "since only the seconds trained on leave an impression"
            )
        if not stage.model.history.enabled:
            super().check(stage, variant)

    def obstacle(self, stage: Stage, dataset: Dataset) -> str | None:
        weights = stage.training.initial_weights or ""
        if dataset.features_file and weights.startswith(HUB_PREFIX):
            return f"it starts from {weights}, which reads pixels; use the preset `features`"
        return None

    def departures(self, stage: Stage, description: ModelDescription) -> list[str]:
        backbone, augmentation = stage.model.backbone, stage.training.augmentation
        applies = {
            "a small temporal transformer takes Surgformer's place": description.features and not backbone.build,
            f"the backbone is {backbone.build}": backbone.build,
            "its history is corrupted in training": augmentation.history_flips,
            "other clips are blended into its own in training": augmentation.distraction,
        }
        return [*super().departures(stage, description), *(departure for departure, holds in applies.items() if holds)]

    def part_versions(self, description: ModelDescription, training: TrainingSettings) -> dict[str, int]:
        sees_pixels = not (description.features or description.settings.encoder)
        return {"CutMix": 2} if sees_pixels and training.augmentation.cutmix_alpha else {}

    def own_code(self, settings: ModelSettings) -> list[str]:
        return [settings.backbone.build] if settings.backbone.build else []

    def has_only_stored_tensors(self, description: ModelDescription) -> bool:
        return not description.settings.encoder and not self.own_code(cast(ModelSettings, description.settings))

    def official_options(self, settings: ModelSettings, phases: int | None = None) -> dict[str, Any]:
        return {"heads": settings.backbone.heads, "stride": settings.window.stride}
