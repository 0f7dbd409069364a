"""What a final model's file says of its data and its scores. It names no video, user or path."""

from pathlib import Path

from mosformer.config.section import Section
from mosformer.formats.files import METADATA_KEY
from mosformer.formats.model_header import MODEL_FILE, read_metadata

FEWEST_HELD_OUT = 5  # operations, from which a card can tell that durations need no review


class Agreement(Section):
    """Of the predicted with the true, in seconds."""

    operations: int
    error: float  # the mean absolute one
    bias: float  # predicted minus true
    limits: tuple[float, float] | None  # within which 95% of errors are expected; none from one operation


class HeldOut(Section):
    """The same recipe's scores on operations that it was not trained on."""

    title: str
    notes: list[str]
    operations: int
    runs: int
    accuracy: float
    jaccard: float
    durations: dict[str, Agreement]  # by phase
    starts: dict[str, Agreement]


class PhaseInData(Section):
    operations: int
    seconds: int
    followed_by: list[str]


class ModelCard(Section):
    dataset: str  # its title, with any caveat
    operations: int
    reviewed: int  # how many of them have a model's corrected predictions as their labels
    phases: dict[str, PhaseInData]
    licences: dict[str, str]  # of the data, and of each set of weights that it started from
    held_out: HeldOut
    offline_held_out: HeldOut | None = None  # if the file holds that form too

    def scores_of(self, is_offline: bool) -> HeldOut:
        return self.offline_held_out if is_offline and self.offline_held_out else self.held_out


def read_card(model: Path) -> ModelCard | None:
    card = MODEL_FILE.check(read_metadata(model).get(METADATA_KEY), model).get("card")
    return ModelCard.parse(card, model) if card else None
