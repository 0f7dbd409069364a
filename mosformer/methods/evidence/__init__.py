"""E, a memory of the evidence and not of decisions; E-offline, which also looks ahead; and the classical HMM filter."""

from typing import Annotated, Any, Literal

from pydantic import Field

from mosformer.config.description import ModelDescription
from mosformer.config.method import NetworkSettings, StageSettings, Variant
from mosformer.config.section import BelowOne, Count, CountOrZero, NonNegative, OneOrMore, Positive, merge
from mosformer.config.settings import Settings
from mosformer.methods.protocol import Method, Stage, deferred
from mosformer.methods.tuned import USUAL_BLOCKS

# Neighbouring seconds are far from independent, so each one's likelihood is raised to a power.
Exponents = Annotated[list[Positive], OneOrMore, Field(min_length=1)]


class HMMSettings(NetworkSettings):
    evidence: Literal["auto", "channels", "classifier"] = "auto"
    members: Annotated[Count, Field(ge=2)] = 5  # of the ensemble. Each holds out one part of the videos
    exponents: Exponents = [0.01, 0.03, 0.1, 0.3]  # the best on held-out videos is kept
    plain_exponent: NonNegative = 0  # of each second's own evidence, beside those


class MemorySettings(HMMSettings):
    horizons: Annotated[list[Positive], OneOrMore, Field(min_length=1)] = [2, 8, 32, 128, 512]  # seconds
    width: Count = 64
    dropout: BelowOne = 0.3
    exponents: Exponents = [0.5]
    plain_exponent: NonNegative = 0.3


class OfflineSettings(MemorySettings):
    exponents: Exponents = [0.3]
    plain_exponent: NonNegative = 0


class HMMTraining(StageSettings):
    epochs: Count = 6
    steps_per_epoch: Count = 100  # however many videos there are
    batch_size: Count = 256  # seconds
    keep_epoch: Literal["best_val", "last"] = "last"
    learning_rate: Positive = 5e-2
    weight_decay: NonNegative = 0
    label_smoothing: BelowOne = 0
    class_weights: Literal["balanced", "equal"] = "balanced"  # which makes its outputs likelihoods
    stretched_copies: CountOrZero = 0  # of videos, in which each phase lasts longer or shorter
    stretch: NonNegative = 0.4  # the standard deviation of that factor's logarithm
    classifier_penalty: Positive = 0.2  # on its squared weights, over the number of videos
    fewest_videos: Annotated[Count, Field(ge=2)] = 8  # of a classifier's held-out evidence. With fewer it is simulated


class MemoryTraining(HMMTraining):
    learning_rate: Positive = 1e-2
    weight_decay: NonNegative = 0.05
    label_smoothing: BelowOne = 0.03
    class_weights: Literal["balanced", "equal"] = "equal"
    stretched_copies: CountOrZero = 25


class HMMMethod(Method):
    model_settings: type[HMMSettings] = HMMSettings
    training_settings: type[HMMTraining] = HMMTraining
    version = 2
    reads = "features"
    tuned_blocks = USUAL_BLOCKS
    learns_from_held_out = runs_earlier_stage = True
    network = deferred(f"{__name__}.network:HMM")
    task = deferred(f"{__name__}.task:EvidenceTask")

    def settings_for(self, variant: Variant, common: Settings) -> dict[str, Any]:
        if not common.model.encoder and common.tuned_encoder:
            model = common.model.model_copy(update={"encoder": common.tuned_encoder})
            common = common.model_copy(update={"model": model})
        values = super().settings_for(variant, common)
        reads_frozen_features = values["model"].get("encoder") and variant.model.get("evidence", "auto") != "auto"
        return merge(values, {"model": {"encoder": {"tuned_blocks": 0}}}) if reads_frozen_features else values

    def check(self, stage: Stage, variant: Variant) -> None:
        super().check(stage, variant)
        if variant.on_top_of and stage.model.evidence == "classifier":
            raise ValueError("model.evidence: with `on_top_of`, the evidence is that variant's output")

    def notes(self, stage: Stage, description: ModelDescription) -> list[str]:
        return ["A classical filter on the evidence, which is not in the paper."]


class EvidenceMethod(HMMMethod):
    model_settings, training_settings = MemorySettings, MemoryTraining
    network = deferred(f"{__name__}.network:OnlineMemory")

    def notes(self, stage: Stage, description: ModelDescription) -> list[str]:
        return ["Our memory of the evidence, which is not in the paper."]


class OfflineEvidenceMethod(EvidenceMethod):
    model_settings = OfflineSettings
    looks_ahead = True
    network = deferred(f"{__name__}.network:OfflineMemory")
