"""How a study's results were made."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from mosformer.config.description import ModelDescription
from mosformer.datasets.recordings import as_unicode
from mosformer.errors import list_some
from mosformer.formats.model_card import HeldOut, ModelCard
from mosformer.methods.stages import is_offline
from mosformer.report.wording import NOT_A_DEVICE, describe_held_out
from mosformer.use.study.cases import LOW_CONFIDENCE, Outcome


def _accuracy(scores: HeldOut | None) -> str:
    if scores is None:
        return "Not recorded in this model file. One from the target `final` brings its held-out errors along."
    errors = "The sheet Errors has that recipe's errors, as predicted minus true."
    return " ".join([describe_held_out(scores), errors, *scores.notes])


def describe_study(
    outcomes: Sequence[Outcome],
    model: ModelDescription,
    checksum: str,
    card: ModelCard | None,
    is_anonymous: bool,
    unused: Sequence[Path],
) -> dict[str, str]:
    counts, scores = Counter(each.status for each in outcomes), card.scores_of(is_offline(model)) if card else None
    order = "never seen in training" if card else "back to an earlier phase"
    copies = [f"{counts['copy']} left out as copies"] if counts["copy"] else []
    files = "" if is_anonymous else f": {list_some([as_unicode(file.name) for file in unused])}"
    return {
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, by mosformer {version('mosformer')}",
        "Operations": ", ".join([*(f"{counts[each]} {each}" for each in ("predicted", "reviewed", "failed")), *copies]),
        **({"Corrections not used": f"{len(unused)}, made for other recordings than these{files}"} if unused else {}),
        "Method": scores.title if scores else model.method,
        "Mode": "Offline: it saw each whole operation" if is_offline(model) else "Online: it saw no later second",
        "Model checksum": checksum,
        "Input": model.caveat or "video, one frame a second",
        "Trained on": f"{card.dataset}, {card.operations} operations" if card else "not recorded in this model file",
        "Accuracy": _accuracy(scores),
        "Durations": (
            "All seconds of a phase are added up, also where it recurs. One that did not occur has 0, and an operation "
            "that failed has empty cells. The summary is over the operations in which a phase occurred."
        ),
        "Status": "A reviewed operation has the phases of its saved correction, and a predicted one the model's.",
        "Flags": f"Low confidence is a mean below {LOW_CONFIDENCE}. An unusual order has a transition {order}.",
        "Names": "Study ids. The pictures themselves are not made anonymous." if is_anonymous else "Those of the files",
        "Use": NOT_A_DEVICE,
    }
