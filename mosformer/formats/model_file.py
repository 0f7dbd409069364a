"""What a model file's header tells without torch: its checksum and, for a final model, its card."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from mosformer.config.section import Section
from mosformer.errors import InputError
from mosformer.formats.files import METADATA_KEY, Format, require_file

# Version 2 names the method and the earlier stages. Version 1 is MoSFormer's, which their defaults describe.
MODEL_FILE = Format("model file", 2)

FEWEST_HELD_OUT = 5  # operations, from which a card can tell that durations need no review


def read_metadata(path: Path) -> dict[str, str]:
    require_file(path)
    try:
        with safe_open(path, framework="numpy") as file:
            return file.metadata() or {}
    except SafetensorError as error:
        raise InputError(f"{path}: is damaged or not a safetensors file ({error})") from None


def model_checksum(path: Path) -> str:
    """That of its weights and description, so the same training gives the same one again."""
    return str(MODEL_FILE.check(read_metadata(path).get(METADATA_KEY), path)["checksum"])


def is_model_file(path: Path) -> bool:
    return is_safetensors(path) and METADATA_KEY in read_metadata(path)


def is_safetensors(path: Path) -> bool:
    require_file(path)
    with path.open("rb") as stream:
        return stream.read(9)[8:] == b"{"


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
