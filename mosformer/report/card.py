"""A final model's card: what it learned from, how its recipe did on other operations, and its limits."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise

from mosformer.evaluation.results import Results
from mosformer.evaluation.scored import QUANTITIES, by_phase, find_pairs
from mosformer.formats.model_file import Agreement, HeldOut, ModelCard, PhaseInData
from mosformer.formats.phases import Phases, find_segments
from mosformer.report.style import panel_title
from mosformer.report.table_files import escape_markdown
from mosformer.report.wording import NOT_A_DEVICE, STALE, describe_held_out, is_stale, judge_durations, row_notes
from mosformer.runs.comparison import Panel, Row


def make_card(
    trained: Panel, held_out: Panel, reviewed: int, licences: dict[str, str], stale: Collection[str]
) -> ModelCard:
    (splits,), results = Results(trained).labels.values(), Results(held_out)
    scores = [
        _held_out(results, row, stale, is_stale(final, stale))
        for row, final in zip(held_out.rows, trained.rows, strict=True)
    ]
    return ModelCard(
        dataset=panel_title(trained),
        operations=len(splits["train"]),
        reviewed=reviewed,
        phases=_describe_phases(splits["train"].values(), trained.phases),
        licences=licences,
        held_out=scores[0],
        offline_held_out=scores[1] if scores[1:] else None,
    )


def _describe_phases(labels: Iterable[Phases], names: Sequence[str]) -> dict[str, PhaseInData]:
    courses = [find_segments(phases) for phases in labels]
    transitions = {(first, then) for course in courses for (*_, first), (*_, then) in pairwise(course) if first != then}
    return {
        name: PhaseInData(
            operations=sum(any(each == phase for _, _, each in course) for course in courses),
            seconds=sum(stop - start for course in courses for start, stop, each in course if each == phase),
            followed_by=[later for other, later in enumerate(names) if (phase, other) in transitions],
        )
        for phase, name in enumerate(names)
    }


def _held_out(results: Results, row: Row, stale: Collection[str], is_model_stale: bool) -> HeldOut:
    names, scores = results.panel.phases, results.summary(row).mean
    durations, starts = (
        {names[phase]: found for phase, found in by_phase(find_pairs(results.runs(row), quantity)).items()}
        for quantity in QUANTITIES
    )
    return HeldOut(
        title=row.title,
        notes=list(dict.fromkeys([*row_notes(row, stale), *([STALE] if is_model_stale else [])])),
        operations=len(results.test_labels),
        runs=len(row.runs),
        accuracy=scores["accuracy"],
        jaccard=scores["jaccard"],
        durations=durations,
        starts=starts,
    )


def card_as_markdown(card: ModelCard) -> str:
    return "\n\n".join(_paragraphs(card)) + "\n"


def _paragraphs(card: ModelCard) -> Iterator[str]:
    hours = sum(phase.seconds for phase in card.phases.values()) / 3600
    yield f"# {escape_markdown(f'{card.held_out.title}, trained on {card.dataset}')}"
    yield f"This model recognises the phase of each second of an operation. {NOT_A_DEVICE}"
    yield "## Verdict"
    for scores, use in ((card.offline_held_out, "With `--offline`"), (card.held_out, "Online")):
        if scores:
            yield f"**{use}:** {escape_markdown(judge_durations(card, scores))}"
    yield "## Data and phases"
    reviewed = f" The labels of {card.reviewed} are a model's predictions after review." if card.reviewed else ""
    yield f"It was trained on all {card.operations} labelled operations, which last {hours:.1f} hours.{reviewed}"
    yield _table(
        ["Phase", "Operations", "Minutes", "Followed by"],
        (
            [name, str(each.operations), f"{each.seconds / 60:.1f}", ", ".join(each.followed_by)]
            for name, each in card.phases.items()
        ),
    )
    for scores, use in ((card.held_out, ""), (card.offline_held_out, ", with `--offline`")):
        if scores:
            yield f"## Held-out scores of {escape_markdown(scores.title)}{use}"
            yield escape_markdown(" ".join([describe_held_out(scores), *scores.notes]))
            yield "Errors are mean absolute ones, in seconds. A bias is predicted minus true, with its 95% limits."
            yield _table(
                ["Phase", "Operations", "Duration error", "Duration bias", "Start error", "Start bias"],
                (
                    [name, str(each.operations), *_cells(each), *_cells(scores.starts.get(name))]
                    for name, each in scores.durations.items()
                ),
            )
    yield "## Limits"
    yield (
        "- This file has seen every labelled operation, so the scores above are those of its recipe and not its own.\n"
        "- They hold for operations like these. Another hospital, camera or technique may give much worse ones.\n"
        "- It gives every second one of these phases, also where the picture shows none of them.\n"
        "- Its weights were learned from the recordings, so share them only as those recordings' consent allows."
    )
    yield "## Licences"
    yield "\n".join(f"- {escape_markdown(f'{what}: {licence}')}" for what, licence in card.licences.items())


def _cells(found: Agreement | None) -> list[str]:
    if found is None:
        return ["", ""]
    limits = " ({:+z.0f} to {:+z.0f})".format(*found.limits) if found.limits else ""
    return [f"{found.error:.0f}", f"{found.bias:+z.0f}{limits}"]


def _table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(escape_markdown, cells))} |" for cells in lines)
