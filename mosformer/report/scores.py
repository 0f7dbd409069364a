"""Scores and their gains over a reference, as a table and in words, for the workflow and `mosformer compare`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from mosformer.config.reports import BootstrapSettings, GainsSettings, LatexSettings
from mosformer.evaluation.results import Results, Summary, sees_more
from mosformer.evaluation.significance import LEVEL, Difference, Gain, fewest_to_tell
from mosformer.report.cells import Block, Cell, Group, Line, Table, Value
from mosformer.report.wording import counted, marked_title, row_notes
from mosformer.runs.comparison import Panel, Row

HEADINGS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1", "jaccard": "Jaccard"}
_BETTER_LOW = ("delay", "missed_transitions", "calibration_error")
_WITHOUT_BEST = ("true_segments", "confidence")

_LEAST_PRINTED = 0.001
_FEWEST_FOR_INTERVALS = 5


def blocks_of(datasets: Iterable[Results], lines: Callable[[Results], Iterable[Line]]) -> list[Block]:
    return [Block(results.panel, list(lines(results))) for results in datasets]


def group_of(row: Row) -> Group:
    return Group.SEES_MORE if sees_more(row) else Group.OURS if row.is_ours else Group.RERUN


def line_of(row: Row, cells: Sequence[Cell], stale: Collection[str], measures: str = "") -> Line:
    return Line([row.title, *cells], row_notes(row, stale), row.variant, group_of(row), measures)


def reported_metrics(panel: Panel) -> list[str]:
    return ["accuracy", "precision", "recall", "jaccard" if panel.protocol == "pooled" else "f1"]


def phase_score(panel: Panel, latex: LatexSettings) -> str:
    """Name the score that is shown for each phase."""
    return latex.phase_score or reported_metrics(panel)[-1]


def reported_headings(datasets: Iterable[Results]) -> list[str]:
    last = sorted({HEADINGS[reported_metrics(results.panel)[-1]] for results in datasets}, reverse=True)
    return ["Accuracy", "Precision", "Recall", "/".join(last)]


def score_cells(summary: Summary, metrics: Iterable[str]) -> list[list[Value]]:
    cells = []
    for metric in metrics:
        cells.append([Value(summary.mean[metric], merit=_merit(summary, metric))])
        if metric == "accuracy" and "accuracy_std" in summary.mean:
            cells[-1].append(Value(summary.mean["accuracy_std"], " ± {:.1f}", "SD over videos"))
        if summary.spread:
            cells[-1].append(Value(summary.spread[metric], "SD {:.1f}", "SD over runs", line=1))
    return cells


def _merit(summary: Summary, metric: str) -> float | None:
    printed = round(summary.mean[metric], 1)
    if metric == "segments":
        return -round(abs(printed - round(summary.mean["true_segments"], 1)), 1)
    return None if metric in _WITHOUT_BEST else -printed if metric in _BETTER_LOW else printed


def gains_table(
    name: str,
    title: str,
    datasets: Sequence[Results],
    reference: str,
    bootstrap: BootstrapSettings,
    on_scores: str,
    stale: Collection[str] = (),
) -> Table:
    """Tabulate each row's gain over the variant `reference`. `on_scores` is the caption's text on the scores."""

    def lines(results: Results) -> Iterator[Line]:
        own_reference = results.reference_for(reference).variant
        metrics, compared = reported_metrics(results.panel), results.against(own_reference, bootstrap)
        for row in sorted(results.panel.rows, key=lambda row: row.variant != own_reference):
            cells, record, test = score_cells(results.summary(row), metrics), [], []
            if found := compared.get(row.variant):
                gains = found.gains
                cells = [cell + _gain(gains.metrics[metric]) for cell, metric in zip(cells, metrics, strict=True)]
                record = [Value(gains.won, "{:d}", "won"), Value(gains.lost, " : {:d}", "lost")]
                if found.test:
                    test = [_p_value(found.test.corrected), Value(found.test.uncorrected, "", "uncorrected")]
            yield line_of(row, [*cells, record, test], stale)

    usual = usual_reference(datasets, reference)
    caption = (
        f"Below a score stands its gain over {marked_title(usual, stale)}, with a 95% interval from a paired "
        f"bootstrap over videos ({bootstrap.resamples:,} resamples). Videos counts those won : lost, by accuracy. "
        "p is from a two-sided Wilcoxon signed-rank test on the videos' accuracies, corrected by Holm's method for "
        f"all rows of the dataset. It is p that says whether a gain is beyond chance, since the intervals are not "
        f"corrected. {on_scores}"
    )
    remarks = [remark for results in datasets for remark in _remarks(results, reference, usual)]
    headings = ["Method", *reported_headings(datasets), "Videos", "p"]
    return Table(name, title, caption, headings, blocks_of(datasets, lines), remarks)


def usual_reference(datasets: Sequence[Results], wanted: str) -> Row:
    """Return the reference that a table names. A dataset that has another one gets a remark."""
    return min((results.reference_for(wanted) for results in datasets), key=lambda row: row.variant != wanted)


def _remarks(results: Results, wanted: str, usual: Row) -> Iterator[str]:
    panel, videos, reference = results.panel, len(results.test_labels), results.reference_for(wanted)
    if reference.variant != usual.variant:
        yield f"The gains on {panel.title} are over {reference.title}."
    elif wanted not in (reference.variant, GainsSettings().reference):
        yield f"{panel.title} has no {wanted}, so its gains are over {reference.title}."
    if videos < _FEWEST_FOR_INTERVALS:
        yield f"{panel.title} has too few test videos ({videos}) for sound intervals."
    if (tests := len(panel.rows) - 1) and videos < (fewest := fewest_to_tell(tests)):
        comparisons = counted(tests, "comparison")
        yield f"With {comparisons}, a p below {LEVEL} takes {fewest} videos; {panel.title} has {videos}."


def _p_value(p: float) -> Value:
    return Value(p, f"<{_LEAST_PRINTED}" if p < _LEAST_PRINTED else "{:.3f}", "Holm")


def _gain(gain: Gain) -> list[Value]:
    values = [Value(gain.value, "{:+z.1f}", "gain", line=2)]
    if gain.interval:
        low, high = gain.interval
        values.append(Value(low, " [{:+z.1f},", "gain low", line=2, wraps_at=1))
        values.append(Value(high, " {:+z.1f}]", "gain high", line=2, wraps_at=2))
    return values


def describe_outcome(
    results: Results, reference: str, bootstrap: BootstrapSettings, stale: Collection[str] = ()
) -> str:
    """Name the most accurate online row, and say whether its gain is beyond chance."""
    online = [row for row in results.panel.rows if not sees_more(row)]
    if not online:
        return "Every row was given more than an online method has, so none is ranked."
    accuracies = {row.variant: results.summary(row).mean["accuracy"] for row in online}
    best = max(online, key=lambda row: (accuracies[row.variant], row.variant == reference))
    title, accuracy = marked_title(best, stale), f"{accuracies[best.variant]:.1f}%"
    if len(online) == 1:
        outcome = f"{title} has an accuracy of {accuracy}."
    elif list(accuracies.values()).count(accuracies[best.variant]) == 1:
        outcome = f"The most accurate online row is {title}, at {accuracy}."
    else:
        outcome = f"No online row is more accurate than {title}, at {accuracy}."
    theirs = results.reference_for(reference)
    if theirs is best:
        return f"{outcome} It is the row from which gains are measured."
    differences = results.against(theirs.variant, bootstrap)
    return f"{outcome} {_describe_gain(differences[best.variant], marked_title(theirs, stale), len(differences))}"


def _describe_gain(difference: Difference, reference: str, tests: int) -> str:
    """Judge a gain by its test alone. Its interval is left out, since that makes no allowance for the other rows."""
    gains, test = difference
    gain, videos = gains.metrics["accuracy"], len(gains.by_video)
    facts = (
        f"Against {reference} it gains {gain.value:+z.1f} points, and wins on {gains.won} and loses on "
        f"{gains.lost} of {counted(videos, 'video')}."
    )
    if test is None or videos < fewest_to_tell(tests):
        needed = f"{fewest_to_tell(tests)} videos for {counted(tests, 'comparison')}"
        return f"{facts} With fewer than {needed}, no gain can be told from chance."
    figure = _p_value(test.corrected).text
    p = f"p {figure}" if figure.startswith("<") else f"p = {figure}"
    verdict = "is beyond chance" if test.corrected < LEVEL else "cannot be told from chance"
    return f"{facts} The difference {verdict} ({p}, after Holm's correction)."
