"""The stage that tunes a pretrained image encoder on the training labels, one picture at a time."""

from typing import Any

from mosformer.config.dataset import Dataset
from mosformer.config.method import NetworkSettings, TuningSettings, Variant
from mosformer.config.section import merge
from mosformer.config.settings import Settings
from mosformer.methods.protocol import Method, Stage, deferred

TUNED_ENCODER = "tuned_encoder"
USUAL_BLOCKS = 4


class TunedEncoderMethod(Method):
    """This is the first stage of any method whose encoder has `tuned_blocks`. Alone, it recognises single frames."""

    model_settings, training_settings = NetworkSettings, TuningSettings
    reads, tuned_blocks = "pixels", USUAL_BLOCKS
    network = deferred(f"{__name__}.network:build")
    task = deferred(f"{__name__}.network:TuningTask")

    def settings_for(self, variant: Variant, common: Settings) -> dict[str, Any]:
        """Lay the `training` of a row of its own over the encoder's `tuning`."""
        values = super().settings_for(variant, common)
        encoder = values["model"].get("encoder")
        tuning = encoder.get("tuning") if isinstance(encoder, dict) else None
        return {**values, "training": merge(tuning, variant.training)} if isinstance(tuning, dict) else values

    def check(self, stage: Stage, variant: Variant) -> None:
        super().check(stage, variant)
        if not (stage.model.encoder and stage.model.encoder.tuned_blocks):
            raise ValueError("model.encoder: this method needs one, with `tuned_blocks` of at least 1")

    def obstacle(self, stage: Stage, dataset: Dataset) -> str | None:
        """Leave its encoder out of the question, since that is this stage itself."""
        return super().obstacle(stage._replace(model=NetworkSettings()), dataset)


def tuning_before(stage: Stage) -> Stage | None:
    """Return the stage that tunes this one's encoder, if that is to be tuned."""
    encoder = stage.model.encoder
    if stage.method == TUNED_ENCODER or not (encoder and encoder.tuned_blocks):
        return None
    model = NetworkSettings(encoder=encoder.model_copy(update={"tuning": None}), size=stage.model.input_size)
    return Stage(TUNED_ENCODER, model, encoder.tuning or TuningSettings())
