"""The folder of one run, and whether what is in it is still current."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mosformer.errors import InputError, list_some
from mosformer.formats.files import Format
from mosformer.formats.origins import differences, read_origin
from mosformer.migrations import with_results_versions
from mosformer.own_code import changed_modules

RUN_RECORD = Format("run record", 2)
# Two of the names under which a record keeps its data's hashes.
ENCODER_WEIGHTS = "encoder weights"
EARLIER_STAGE = "weights of the stage before"
STALE_ADVICE = (
    "Run again with `--config stale=retrain` to train anew beside the old runs, "
    "or with `--config stale=accept` to use them as they are"
)


def cross_fitted_copy(index: int) -> str:
    return f"weights of cross-fitted copy {index + 1}"


class Basis(NamedTuple):
    """The basis is what a run is made from, beside its settings."""

    versions: dict[str, int]  # the results versions of its method and of its inputs
    code: dict[str, str]  # digests of the user's own modules
    data: dict[str, str]  # hashes of labels, frames and weights


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def edition(self) -> int:
        return int(self.path.name)

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def kept_model(self) -> Path:
        """This second name keeps the model when Snakemake deletes the outputs of a job that it gives up."""
        return self.path / "resume" / self.model.name

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def heartbeat(self) -> Path:
        """This file holds the progress of a job while that job is training."""
        return self.path / "progress.json"

    def predictions(self, true_history: bool = False) -> Path:
        return self.path / ("predictions_true_history.parquet" if true_history else "predictions.parquet")

    def tested_on(self, fold: str) -> "RunFolder":
        """Return the folder for its predictions on a fold of another dataset. They are deleted with the run."""
        return RunFolder(self.path / "on" / fold)

    def resume_state(self, step: int) -> Path:
        return self.path / "resume" / f"step-{step:09}.safetensors"

    def resume_states(self) -> list[Path]:
        """List its saved states, oldest first."""
        return sorted(self.path.glob("resume/step-*.safetensors"))

    def holds_work(self) -> bool:
        return self.model.exists() or self.kept_model.exists() or bool(self.resume_states())

    def read_record(self) -> dict[str, Any]:
        record = with_results_versions(RUN_RECORD.read_json(self.record))
        # The modules that a record does not list are noted beside it when they are first seen.
        return {**record, "code": (read_origin(self.record) or {}) | record["code"]}

    def changes(self, basis: Basis) -> list[str]:
        """List what has changed since this run was made. Data that is not at hand counts as unchanged."""
        record = self.read_record()
        versions, code = record["versions"], record["code"]
        changed = [f"the results of {name}" for name, now in basis.versions.items() if versions.get(name) != now]
        changed += changed_modules(code, basis.code)
        # Once it has gone on under a change, undoing that does not make it whole again.
        return list(dict.fromkeys([*changed, *self.changed_data(basis.data), *record["went_on_despite"]]))

    def changed_data(self, hashes: Mapping[str, str]) -> list[str]:
        return [f"the {name}" for name in differences(self.read_record()["data"], hashes)]


def describe_stale(changes: Mapping[RunFolder, list[str]]) -> str:
    changed = list(dict.fromkeys(name for names in changes.values() for name in names))
    return f"{list_some([run.path for run in changes], most=3)}: stale, as {list_some(changed, most=5)} changed since"


def stale_error(changes: Mapping[RunFolder, list[str]]) -> InputError:
    return InputError(f"{describe_stale(changes)}. {STALE_ADVICE}")
