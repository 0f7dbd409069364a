"""What captions and notes say about how scores came about."""

from collections.abc import Collection, Mapping, Sequence

from mosformer.evaluation.results import Results
from mosformer.formats.model_file import FEWEST_HELD_OUT, HeldOut, ModelCard
from mosformer.formats.phases import NOT_SURGERY
from mosformer.runs.comparison import Row

_PROTOCOLS = {
    "pooled": "Pooled: each phase is scored over all videos joined, then phases are averaged.",
    "per-video": "Per-video: phases are averaged within each video, then videos are averaged.",
}
NOT_A_DEVICE = "This is research software. It is not a medical device, and must not guide the care of a patient."
_FEW_OPERATIONS = 20
_TOLERATED_SHARE, _TOLERATED_SECONDS = 0.1, 30  # as a duration's mean error
STALE = "Stale: its code or data have changed since it was made, and it was accepted as it is."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def numbered(phases: Sequence[str]) -> list[str]:
    """Name each phase as tables and figures do, with its number first."""
    return [f"P{number} {name.replace('_', ' ')}" for number, name in enumerate(phases, start=1)]


def is_stale(row: Row, stale: Collection[str]) -> bool:
    return any(run.folder in stale for run in row.runs)


def marked_title(row: Row, stale: Collection[str]) -> str:
    """Return a row's title with its caveats in brackets, for places that have no room for notes."""
    applies = {
        "true history": row.true_history,
        "offline": row.is_offline and "offline" not in row.title.lower(),
        f"trained on {row.trained_on}": bool(row.trained_on),
        "chosen on test": row.chosen_on_test,
        "outside weights": row.origin == "checkpoint",
        "made elsewhere": row.origin == "predictions",
        "stale": is_stale(row, stale),
    }
    marks = ", ".join(mark for mark, holds in applies.items() if holds)
    return f"{row.title} ({marks})" if marks else row.title


def row_notes(row: Row, stale: Collection[str]) -> list[str]:
    applies = {
        f"Trained on {row.trained_on}, and only tested on this dataset.": bool(row.trained_on),
        "Given the true history at inference, which no online method has.": row.true_history,
        "Offline: it sees the whole operation before it answers, so it is no rival of the online rows.": row.is_offline,
        f"Its evidence is the output of {row.on_top_of}.": bool(row.on_top_of),
        "Its epoch was chosen on the test videos, so its scores are optimistic.": row.chosen_on_test,
        "Run from a checkpoint that was trained, and perhaps chosen on test videos, elsewhere.": row.origin
        == "checkpoint",
        "Predictions made elsewhere, and scored here.": row.origin == "predictions",
        f"Not the paper's method: {'; '.join(row.departures)}.": bool(row.departures),
        STALE: is_stale(row, stale),
    }
    return [*row.notes, *(note for note, holds in applies.items() if holds)]


def describe_splits(datasets: Sequence[Results]) -> str:
    sentences = ["Splits are given as training/validation/test videos."]
    for results in datasets:
        panel, first_fold = results.panel, next(iter(results.labels.values()))
        kind = "synthetic" if panel.synthetic else "official" if panel.official or panel.official_split else "custom"
        sizes = "/".join(str(len(videos)) for videos in first_fold.values())
        word = "folds" if len(panel.labels) > 1 else "fold"
        folds = f", {word} {', '.join(map(str, panel.labels))}" if panel.has_folds else ""
        sentences.append(f"{panel.title}: {kind} split ({sizes}){folds}, {panel.protocol} protocol.")
    return " ".join(sentences)


def describe_protocols(used: Collection[str]) -> str:
    return " ".join(text for protocol, text in _PROTOCOLS.items() if protocol in used)


def describe_runs(datasets: Sequence[Results]) -> str:
    counts = sorted({len(row.runs) for results in datasets for row in results.panel.rows})
    if counts == [1]:
        return "Each measured row is one run."
    return (
        f"Measured rows are means over {' or '.join(map(str, counts))} runs (seeds × folds); "
        "SD is the sample standard deviation over those runs."
    )


def describe_accuracy(videos: str) -> str:
    return (
        f"Scores are on {videos}, in percent, without relaxed boundaries. Accuracy is the mean ± the standard "
        "deviation over videos (population form)."
    )


def describe_scores(datasets: Sequence[Results]) -> str:
    used = {results.panel.protocol for results in datasets}
    last_column = "The last score is Jaccard when pooled and F1 when per-video. " if len(used) > 1 else ""
    return (
        f"{describe_accuracy('the test videos')} {describe_runs(datasets)} {describe_splits(datasets)} "
        f"{last_column}{describe_protocols(used)}"
    )


def by_dataset(phrases: Mapping[str, str]) -> str:
    """Join what holds on each dataset, and name the datasets only if it differs among them."""
    if len(kinds := dict.fromkeys(phrases.values())) == 1:
        return next(iter(kinds))
    return ", and ".join(f"{kind} on {' and '.join(key for key in phrases if phrases[key] == kind)}" for kind in kinds)


def describe_phase_scores(datasets: Sequence[Results]) -> str:
    ways = {"pooled": "over all test videos joined", "per-video": "as the mean over the test videos that have it"}
    how = by_dataset({results.panel.title: ways[results.panel.protocol] for results in datasets})
    has_runs = any(len(row.runs) > 1 for results in datasets for row in results.panel.rows)
    return f"A phase is scored {how}.{' Rows are means over their runs (seeds × folds).' if has_runs else ''}"


def durations_too_far(card: ModelCard, scores: HeldOut) -> list[str]:
    """Name the phases whose durations were further off, on held-out operations, than is tolerated."""
    typical = {name: phase.seconds / max(phase.operations, 1) for name, phase in card.phases.items()}
    return [
        name
        for name, found in scores.durations.items()
        if name != NOT_SURGERY and found.error > max(_TOLERATED_SHARE * typical[name], _TOLERATED_SECONDS)
    ]


def judge_durations(card: ModelCard, scores: HeldOut) -> str:
    """Say whether the durations can be used as they are, by their errors on held-out operations."""
    if scores.operations < FEWEST_HELD_OUT:
        tested = counted(scores.operations, "held-out operation")
        return f"Use its durations only after review: {tested} cannot show how far they are off."
    too_far = durations_too_far(card, scores)
    limit = f"{_TOLERATED_SHARE:.0%} of the phase's usual length, or {_TOLERATED_SECONDS} s if that is more"
    tested = f"On {scores.operations} held-out operations"
    if not too_far:
        unseen = ", ".join(name for name, phase in card.phases.items() if not phase.operations)
        unless = f", except in operations with {unseen}, which it has never seen and cannot recognise" if unseen else ""
        return f"Its durations can be used as they are{unless}. {tested}, each phase's mean error was within {limit}."
    return f"Use its durations only after review. {tested}, the mean error of {', '.join(too_far)} was over {limit}."


def describe_held_out(scores: HeldOut) -> str:
    runs = f", as the mean of {scores.runs} runs" if scores.runs > 1 else ""
    few = " So few give only a rough idea." if scores.operations < _FEW_OPERATIONS else ""
    return (
        f"On operations that it was not trained on, the same recipe has an accuracy of {scores.accuracy:.1f}% and a "
        f"Jaccard of {scores.jaccard:.1f}%{runs}. The number of those operations is {scores.operations}.{few} "
        "Errors count labelled seconds alone. Time that the labels leave out, such as before the first phase, is given "
        "to some phase by the model, and lengthens that one further."
    )
