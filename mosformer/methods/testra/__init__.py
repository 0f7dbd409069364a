"""TeSTra (Zhao and Krähenbühl, 2022): a long memory is pressed into a few rows, which the last seconds attend to."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from mosformer.config.method import StageSettings
from mosformer.config.section import BelowOne, Count, NonNegative, Positive
from mosformer.methods.lovit import OnLoViTsTrunk, ViTSettings, ViTTraining, stacking_version
from mosformer.methods.protocol import deferred


class TeSTraSettings(ViTSettings):
    width: Count = 1024
    heads: Count = 16
    feed_forward: Count = 1024
    dropout: BelowOne = 0.2
    queries: tuple[Count, Count] = (16, 32)  # of the two stacks that sum up the long memory
    layers: tuple[Count, Count, Count] = (1, 2, 2)  # of those, and of the decoder
    work_seconds: Count = 32
    long_slots: Count = 512
    long_stride: Count = 4  # seconds
    # How attention falls with a slot's age. If it is not set, it is 1, or what official weights say.
    decay: Annotated[Positive, Field(le=1)] | None = None

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be shared among {self.heads} `heads`")
        return self


class TeSTraTraining(StageSettings):
    epochs: Count = 25
    batch_size: Count = 16
    learning_rate: Positive = 7e-5
    warmup_epochs: NonNegative = 10
    weight_decay: NonNegative = 5e-5
    trunk: ViTTraining = ViTTraining()


class TeSTraMethod(OnLoViTsTrunk):
    model_settings, training_settings = TeSTraSettings, TeSTraTraining
    published_forms = ({"decay": 0.97}, {"decay": 1})
    unstated = ("heads", "work_seconds", "long_slots", "long_stride", "decay")
    network = deferred(f"{__name__}.network:TeSTra")
    task = deferred(f"{__name__}.network:TeSTraTask")
    read_official = deferred(f"{__name__}.network:read_official")

    def part_versions(self, description: Any, training: Any) -> dict[str, int]:
        return stacking_version(*description.settings.layers)
