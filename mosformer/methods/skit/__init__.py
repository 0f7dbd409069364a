"""SKiT (Liu et al., 2023), as we reconstruct it: a local transformer, and the largest value of each key so far."""

from typing import Any

from mosformer.config.description import ModelDescription
from mosformer.config.section import Count
from mosformer.methods.lovit import RECONSTRUCTION, HistorySettings, HistoryTraining, OnLoViTsTrunk, stacking_version
from mosformer.methods.protocol import Stage, deferred


class SKiTSettings(HistorySettings):
    keys: Count = 64


class SKiTMethod(OnLoViTsTrunk):
    model_settings, training_settings = SKiTSettings, HistoryTraining
    dataset_defaults = {"autolaparo": {"model": {"keys": 32}}}
    network = deferred(f"{__name__}.network:SKiT")
    task = deferred("mosformer.methods.lovit.network:HistoryTask")

    def part_versions(self, description: Any, training: Any) -> dict[str, int]:
        return stacking_version(*description.settings.local.layers)

    def notes(self, stage: Stage, description: ModelDescription) -> list[str]:
        return [RECONSTRUCTION, *super().notes(stage, description)]
