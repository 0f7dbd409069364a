"""What a model file's header tells without torch: its checksum and, for a final model, its card."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from mosformer.config.section import Section
from mosformer.errors import InputError
from mosformer.formats.files import METADATA_KEY, Format, require_file

# Version 2 names the method and the earlier stages. Version 1 is MoSFormer's, which their defaults describe.
MODEL_FILE = Format("model file", 2)
RESUME_STATE = Format("resume state", 1)

FEWEST_HELD_OUT = 5  # operations, from which a card can tell that durations need no review


@contextmanager
def open_safetensors(path: Path, framework: str = "numpy") -> Iterator[Any]:
    require_file(path)
    try:
        with safe_open(path, framework) as file:
            yield file
    except SafetensorError as error:
        raise InputError(f"{path}: is damaged or not a safetensors file ({error})") from None


def read_metadata(path: Path) -> dict[str, str]:
    with open_safetensors(path) as file:
        return file.metadata() or {}


def read_details(path: Path, kind: Format = MODEL_FILE) -> dict[str, Any]:
    """Return what one of our files of tensors holds beside them."""
    return kind.check(read_metadata(path).get(METADATA_KEY), path)


def model_checksum(path: Path) -> str:
    """Return the checksum of a model's weights and description. The same training gives the same one again."""
    return str(read_details(path)["checksum"])


def is_model_file(path: Path) -> bool:
    return is_safetensors(path) and METADATA_KEY in read_metadata(path)


def is_safetensors(path: Path) -> bool:
    require_file(path)
    with path.open("rb") as stream:
        return stream.read(9)[8:] == b"{"


class Agreement(Section):
    """This says how well predicted times agree with the true ones, in seconds."""

    operations: int
    error: float  # the mean absolute one
    bias: float  # predicted minus true
    limits: tuple[float, float] | None  # within which 95% of errors are expected; none from one operation


class HeldOut(Section):
    """These are the same recipe's scores on operations that it was not trained on."""

    title: str
    notes: list[str]
    operations: int
    runs: int
    accuracy: float
    jaccard: float
    durations: dict[str, Agreement]  # by phase
    starts: dict[str, Agreement]


class PhaseInData(Section):
    """This says how much of one phase the training data has, and which phases come next."""

    operations: int
    seconds: int
    followed_by: list[str]


class ModelCard(Section):
    """This is what a final model's file says of its data and its scores. It names no video, user or path."""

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
    card = read_details(model).get("card")
    return ModelCard.parse(card, model) if card else None
