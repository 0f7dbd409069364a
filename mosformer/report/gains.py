"""The table of gains over a reference row, for the workflow and for `mosformer compare`."""

from collections.abc import Collection, Iterator, Sequence

from mosformer.config.reports import BootstrapSettings
from mosformer.evaluation.results import Results
from mosformer.evaluation.significance import LEVEL, Gain, fewest_to_tell
from mosformer.report.cells import Line, Table, Value
from mosformer.report.score_lines import blocks_of, line_of, reported_headings, reported_metrics, score_cells
from mosformer.report.wording import counted, marked_title

_LEAST_PRINTED = 0.001
_FEWEST_FOR_INTERVALS = 5


def gains_table(
    name: str,
    title: str,
    datasets: Sequence[Results],
    reference: str,
    bootstrap: BootstrapSettings,
    on_scores: str,
    stale: Collection[str] = (),
) -> Table:
    """`reference` is a row's variant, and `on_scores` is what the caption says of the scores themselves."""

    def lines(results: Results) -> Iterator[Line]:
        own_reference = results.reference_for(reference)
        metrics, compared = reported_metrics(results.panel), results.against(own_reference, bootstrap)
        for row in sorted(results.panel.rows, key=lambda row: row.variant != own_reference):
            cells, record, test = score_cells(results.summary(row), metrics), [], []
            if found := compared.get(row.variant):
                gains = found.gains
                cells = [cell + _gain(gains.metrics[metric]) for cell, metric in zip(cells, metrics, strict=True)]
                record = [Value(gains.won, "{:d}", "won"), Value(gains.lost, " : {:d}", "lost")]
                if found.test:
                    test = [p_value(found.test.corrected), Value(found.test.uncorrected, "", "uncorrected")]
            yield line_of(row, [*cells, record, test], stale)

    references = [each.panel.row(reference) for each in datasets] + [each.panel.row("baseline") for each in datasets]
    titles = [marked_title(row, stale) for row in references if row]
    caption = (
        f"Below a score stands its gain over {titles[0] if titles else reference}, with a 95% interval from a paired "
        f"bootstrap over videos ({bootstrap.resamples:,} resamples). Videos counts those won : lost, by accuracy. "
        "p is from a two-sided Wilcoxon signed-rank test on the videos' accuracies, corrected by Holm's method for "
        f"all rows of the dataset. {on_scores}"
    )
    remarks = [remark for results in datasets for remark in _remarks(results, reference)]
    headings = ["Method", *reported_headings(datasets), "Videos", "p"]
    return Table(name, title, caption, headings, blocks_of(datasets, lines), remarks)


def _remarks(results: Results, reference: str) -> Iterator[str]:
    panel, videos = results.panel, len(results.test_labels)
    if not (row := panel.row(results.reference_for(reference))):
        yield f"{panel.title} has no {reference} to gain on."
        return
    if row.variant != reference:
        yield f"{panel.title} has no {reference}, so its gains are over {row.title}."
    if videos < _FEWEST_FOR_INTERVALS:
        yield f"{panel.title} has too few test videos ({videos}) for sound intervals."
    if (tests := len(panel.rows) - 1) and videos < (fewest := fewest_to_tell(tests)):
        comparisons = counted(tests, "comparison")
        yield f"With {comparisons}, a p below {LEVEL} takes {fewest} videos; {panel.title} has {videos}."


def p_value(p: float) -> Value:
    return Value(p, f"<{_LEAST_PRINTED}" if p < _LEAST_PRINTED else "{:.3f}", "Holm")


def _gain(gain: Gain) -> list[Value]:
    values = [Value(gain.value, "{:+z.1f}", "gain", line=2)]
    if gain.interval:
        low, high = gain.interval
        values.append(Value(low, " [{:+z.1f},", "gain low", line=2, may_wrap=True))
        values.append(Value(high, " {:+z.1f}]", "gain high", line=2))
    return values
