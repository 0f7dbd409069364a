"""The paper's tables, and those that it lacks. The paper's own figures are only ever shown as quoted."""

import csv
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mosformer.config.dataset import PROTOCOLS
from mosformer.config.reports import TABLE_COLUMNS, BootstrapSettings, GainsSettings, LatexSettings
from mosformer.evaluation.long_form import read_stale
from mosformer.evaluation.metrics import BINS, OVERLAPS, PHASE_METRICS, row_shares
from mosformer.evaluation.results import Results, Summary
from mosformer.evaluation.scored import QUANTITIES, agreement, by_phase, find_pairs
from mosformer.formats.files import Format
from mosformer.formats.model_file import Agreement
from mosformer.formats.phases import UNLABELLED
from mosformer.report import wording
from mosformer.report.cells import Cell, Group, Line, Table, Value, as_asked
from mosformer.report.scores import (
    HEADINGS,
    blocks_of,
    gains_table,
    line_of,
    phase_score,
    reported_headings,
    reported_metrics,
    score_cells,
    usual_reference,
)
from mosformer.runs.comparison import Comparison, Panel, Row

QUOTED = "Quoted from Ding et al. (arXiv 2503.00695), not measured here."
SWAPPED = (
    "The dataset's own script swaps precision and recall. The TeCNO and MTMS-TCN rows probably come from it, "
    "and the other quoted rows may. Measured rows are the right way round."
)

CASES = Format("counterfactual cases", 1)
COSTS = Format("model costs", 1)


class Published(NamedTuple):
    """A row of scores that is quoted from the paper."""

    table: int
    variant: str  # ours that corresponds to it, if any
    method: str
    notes: list[str]
    scores: dict[str, float]


def published_for(panel: Panel) -> list[Published]:
    """Return the paper's rows for a dataset. There are none unless it is real, and on its official split."""
    lines = Path(__file__).with_name("published.csv").read_text("utf-8").splitlines()
    return [
        Published(
            int(row.pop("table")),
            row.pop("variant"),
            row.pop("method"),
            [QUOTED, SWAPPED] if row.pop("may_be_swapped") else [QUOTED],
            {metric: float(value) for metric, value in row.items() if value},
        )
        for row in csv.DictReader(line for line in lines if not line.startswith("#"))
        if row.pop("dataset") == panel.dataset and panel.official
    ]


class Tables:
    """The tables of a comparison. Each method builds that of its name, with all rows in the order of the settings.

    `cases` has each dataset's counterfactual cases, and `costs` what the models were measured to cost.
    """

    def __init__(
        self,
        comparison: Comparison,
        metrics: Path,
        bootstrap: BootstrapSettings,
        cases: Sequence[Path] = (),
        costs: Path | None = None,
        reference: str = GainsSettings().reference,
        latex: LatexSettings = LatexSettings(),  # noqa: B008
    ) -> None:
        self.datasets = [Results(panel) for panel in comparison.panels]
        self.for_studies, self.latex = comparison.for_studies, latex
        self.stale, self.bootstrap, self.reference = read_stale(metrics), bootstrap, reference
        self.cases, self.costs = {path.parent.name: CASES.read_json(path) for path in cases}, costs

    def build(self, name: str) -> Table:
        """Build a table by its name, with the user's caption and ticks."""
        return as_asked(getattr(self, name)(), self.latex)

    def table1(self) -> Table:
        def lines(results: Results) -> Iterator[Line]:
            metrics = reported_metrics(results.panel)
            for each in published_for(results.panel):
                if each.table == 1:
                    yield Line([each.method, *_quoted(each, metrics)], each.notes, each.variant, Group.QUOTED)
            for row in results.panel.rows:
                yield self._line(row, score_cells(results.summary(row), metrics))

        guesses = ", ".join(f"{results.guess_accuracy():.1f} on {results.panel.title}" for results in self.datasets)
        return Table(
            "table1",
            "Online phase recognition",
            wording.describe_scores(self.datasets),
            ["Method", *reported_headings(self.datasets)],
            blocks_of(self.datasets, lines),
            [f"Always guessing the commonest training phase has an accuracy of {guesses}."],
        )

    def table2(self) -> Table:
        datasets = [results for results in self.datasets if results.panel.ablated]
        variants = {row.variant for results in datasets for row in results.panel.rows}
        has_users_own = any(row.is_users_own for results in datasets for row in results.panel.rows)
        reference = usual_reference(datasets, self.reference)
        is_the_papers = reference.variant == "baseline" and variants & {"S", "L"} and not has_users_own
        title = "What each memory adds" if is_the_papers else f"Gains over {reference.title}"
        return self._gains("table2", title, datasets)

    def gains(self) -> Table:
        return self._gains("gains", "Gains on every dataset", self.datasets)

    def _gains(self, name: str, title: str, datasets: Sequence[Results]) -> Table:
        on_scores = wording.describe_scores(datasets)
        return gains_table(name, title, datasets, self.reference, self.bootstrap, on_scores, self.stale)

    def phases(self) -> Table:
        def lines(results: Results) -> Iterator[Line]:
            shown = phase_score(results.panel, self.latex)
            for row in results.panel.rows:
                scores = results.by_phase(row)
                yield self._line(row, [_phase_cell(scores.get(phase), shown) for phase in range(len(headings))])

        headings = _phase_headings(self.datasets)
        scores = {results.panel.title: HEADINGS[phase_score(results.panel, self.latex)] for results in self.datasets}
        names = " or ".join(sorted(set(scores.values()), reverse=True))
        caption = f"{wording.by_dataset(scores)}, in percent. {wording.describe_phase_scores(self.datasets)}"
        blocks, remarks = blocks_of(self.datasets, lines), _phase_names(self.datasets)
        return Table("phases", f"{names} of each phase", caption, ["Method", *headings], blocks, remarks)

    def confusion(self) -> Table:
        def lines(results: Results) -> Iterator[Line]:
            for row in results.panel.rows:
                seconds = results.confusion(row)
                for phase in np.flatnonzero(seconds.any(axis=1)):
                    cells = [
                        [Value(float(share), "{:.0f}" if count else ""), Value(int(count), "", "seconds")]
                        for share, count in zip(row_shares(seconds)[phase], seconds[phase], strict=True)
                    ]
                    yield self._line(row, [headings[phase], *cells, *[()] * (len(headings) - len(cells))])

        headings = _phase_headings(self.datasets)
        caption = (
            "A line is a true phase, and gives the percentage of its seconds that were predicted as each phase, over "
            "the test videos of all runs. A cell is empty if there was no such second."
        )
        blocks, remarks = blocks_of(self.datasets, lines), _phase_names(self.datasets)
        return Table("confusion", "Confusion matrices", caption, ["Method", "True phase", *headings], blocks, remarks)

    def cost(self) -> Table:
        assert self.costs
        measured = COSTS.read_json(self.costs)
        hardware = {_hardware(row) for results in self.datasets for row in results.panel.rows if _was_trained(row)}

        def lines(results: Results) -> Iterator[Line]:
            for row in results.panel.rows:
                accuracy, cost = results.summary(row).mean["accuracy"], measured["models"].get(row.runs[0].folder, {})
                cells = [
                    [Value(accuracy, merit=round(accuracy, 1))],
                    _figure(cost.get("parameters"), unit=1e6),
                    _figure(cost.get("operations"), unit=1e9),
                    _figure(_training_seconds(row), unit=60, competes=False),
                    _figure(cost.get("live_seconds"), unit=1e-3, competes=False),
                ]
                line = self._line(row, cells)
                has_note = len(hardware) > 1 and _was_trained(row)
                yield line._replace(notes=[*line.notes, f"Trained on {_hardware(row)}."]) if has_note else line

        caption = (
            "Accuracy is in percent. Parameters, operations and live frames are those of a row's first model, with all "
            "its stages. Operations are the matrix products and convolutions for one second of video. Training time is "
            "that of one run, with its earlier stages and validation, but without computing features or cross-fitted "
            "copies. A live frame is the median time to recognise one more second. Times vary from run to run, so none "
            "is marked as the best."
        )
        remarks = [f"Trained on {each}." for each in hardware if len(hardware) == 1]
        if measured["models"]:
            remarks.append(f"Live frames were timed on {measured['device']}.")
        blocks = blocks_of(self.datasets, lines)
        return Table("cost", "What each method costs", caption, TABLE_COLUMNS["cost"], blocks, remarks)

    def table3(self) -> Table:
        def lines(results: Results) -> Iterator[Line]:
            rows = [row for row in results.panel.rows if row.variant in ("baseline", "M")]
            for case in self.cases[results.panel.dataset]["cases"]:
                truth, baseline, ours, after = (_code(case[key]) for key in ("truth", "baseline", "M", "after"))
                clip, erased = (
                    f"{case['video']}, {case['start']}-{case['end']} s",
                    ", ".join(map(_code, case["erased"])),
                )
                notes = ["The models were trained on this video."] if case["split"] == "train" else []
                if any(wording.is_stale(row, self.stale) for row in rows):
                    notes.append(wording.STALE)
                yield Line([clip, truth, baseline, ours, erased or "nothing", after], notes)

        datasets = [results for results in self.datasets if results.panel.dataset in self.cases]
        caption = (
            "Some phases are masked in the history that M built from its own predictions, and the clip is predicted "
            "again. A cell is the commonest phase in the clip; Pn is the dataset's nth phase."
        )
        remarks = [] if datasets else ["Cases need the variants baseline and M."]
        for results in datasets:
            record, title = self.cases[results.panel.dataset], results.panel.title
            if not record["cases"]:
                remarks.append(f"{title} has no test clip where the baseline is wrong and M is right.")
            elif record["found"]:
                remarks.append(
                    f"The clips of {title} were found where the baseline is wrong and M is right, so favour M."
                )
        headings = TABLE_COLUMNS["table3"]
        return Table("table3", "Counterfactual histories", caption, headings, blocks_of(datasets, lines), remarks)

    def consistency(self) -> Table:
        segmental = [f"f1_at_{overlap}" for overlap in OVERLAPS]
        metrics = ["segments", "true_segments", "edit", *segmental, "delay", "missed_transitions"]
        caption = (
            "Predicted and true segments a test video, the segmental edit score and F1 at three overlaps, the mean "
            "delay until a true transition is recognised, and the share of transitions that never are, in percent. "
            "A missed one counts with the length of its phase. The best number of segments is that nearest the true "
            "one."
        )
        return self._of_metrics("consistency", "Temporal consistency", caption, metrics)

    def calibration(self) -> Table:
        caption = (
            "Over all labelled test seconds, in percent: the share that is right, the mean probability of the "
            f"predicted phase, and the expected calibration error, which is the mean gap between the two in {BINS} "
            "equal bins of that probability. Rows without probabilities are left out."
        )
        metrics = ["seconds_right", "confidence", "calibration_error"]
        return self._of_metrics("calibration", "Calibration", caption, metrics)

    def _of_metrics(self, name: str, title: str, caption: str, metrics: Sequence[str]) -> Table:
        """Build a table with a column for each metric, and a line for each row that has them all."""

        def lines(results: Results) -> Iterator[Line]:
            for row in results.panel.rows:
                if set(metrics) <= (summary := results.summary(row)).mean.keys():
                    yield self._line(row, score_cells(summary, metrics))

        caption = f"{caption} {wording.describe_runs(self.datasets)}"
        return Table(name, title, caption, TABLE_COLUMNS[name], blocks_of(self.datasets, lines))

    def durations(self) -> Table:
        table = durations_table(self.datasets, self.for_studies.items(), self.stale)
        return replace(table, remarks=["Phases are given singly for the row that a study would use."])

    def protocols(self) -> Table:
        def lines(results: Results) -> Iterator[Line]:
            for row in results.panel.rows:
                for protocol in PROTOCOLS:
                    scores = score_cells(results.summary(row, protocol), ["accuracy", *PHASE_METRICS])
                    yield self._line(row, [protocol, *scores], protocol)

        caption = f"{wording.describe_protocols(PROTOCOLS)} {wording.describe_runs(self.datasets)}"
        headings = ["Method", "Protocol", *HEADINGS.values()]
        title = "The same test predictions under both protocols"
        return Table("protocols", title, caption, headings, blocks_of(self.datasets, lines))

    def reproduction(self) -> Table:
        def lines(results: Results) -> Iterator[Line]:
            metrics = reported_metrics(results.panel)
            for paper, row in _reruns(results.panel):
                ours = results.summary(row)
                differences = [[Value(ours.mean[metric] - paper.scores[metric], "{:+.1f}")] for metric in metrics]
                yield (measured := self._line(row, ["measured", *score_cells(ours, metrics)]))
                yield measured._replace(cells=[row.title, "paper", *_quoted(paper, metrics)], notes=paper.notes)
                yield measured._replace(cells=[row.title, "difference", *differences])

        datasets = [results for results in self.datasets if results.panel.official]
        headings = ["Method", "Source", *reported_headings(datasets)]
        caption = wording.describe_scores(datasets)
        return Table("reproduction", "Our runs beside the paper's", caption, headings, blocks_of(datasets, lines))

    def _line(self, row: Row, cells: Sequence[Cell], measures: str = "") -> Line:
        return line_of(row, cells, self.stale, measures)


def table_names(comparison: Comparison) -> list[str]:
    """Name the tables that have something to say about the methods that are run."""
    panels = comparison.panels
    applies = {
        "table3": any(panel.has_cases for panel in panels),
        "gains": not all(panel.ablated for panel in panels),
        "reproduction": any(_reruns(panel) for panel in panels),
    }
    return [name for name in TABLE_COLUMNS if applies.get(name, True)]


def _reruns(panel: Panel) -> list[tuple[Published, Row]]:
    """Pair each of the paper's rows with ours, where that is the same method trained on the same videos."""
    pairs = ((paper, panel.row(paper.variant)) for paper in published_for(panel))
    return [(paper, row) for paper, row in pairs if row and not (row.departures or row.is_users_own or row.trained_on)]


def _phase_headings(datasets: Sequence[Results]) -> list[str]:
    return [_code(phase) for phase in range(max(len(results.panel.phases) for results in datasets))]


def _phase_names(datasets: Sequence[Results]) -> list[str]:
    return [f"{each.panel.title}: {', '.join(wording.numbered(each.panel.phases))}." for each in datasets]


def _phase_cell(scores: dict[str, float] | None, shown: str) -> list[Value]:
    """Show one of a phase's scores. The CSV file has all of them."""
    if scores is None:
        return []
    others = [Value(value, "", HEADINGS[metric]) for metric, value in scores.items() if metric != shown]
    return [Value(scores[shown], name=HEADINGS[shown], merit=round(scores[shown], 1)), *others]


def _quoted(paper: Published, metrics: Sequence[str]) -> list[list[Value]]:
    cells = score_cells(Summary(paper.scores, {}), metrics)
    return [[value._replace(merit=None) for value in cell] for cell in cells]


def durations_table(
    datasets: Sequence[Results], singly: Collection[tuple[str, str]], stale: Collection[str] = ()
) -> Table:
    """Tabulate the errors over all phases. The datasets and variants in `singly` get a line for each phase too."""

    def lines(results: Results) -> Iterator[Line]:
        for row in results.panel.rows:
            pairs = [find_pairs(results.runs(row), quantity) for quantity in QUANTITIES]
            duration, start = (agreement(each) if each else None for each in pairs)
            yield line_of(row, ["All", *_agreement(duration, has_bias=False), *_agreement(start)], stale)
            if (results.panel.dataset, row.variant) in singly:
                durations, starts = map(by_phase, pairs)
                for phase, found in durations.items():
                    cells = [results.panel.phases[phase], *_agreement(found), *_agreement(starts.get(phase))]
                    yield line_of(row, cells, stale, f"phase {phase}")

    caption = (
        "In seconds, over the test videos of all runs: the mean absolute error, the bias (predicted minus true), "
        "and the 95% limits of agreement. A duration counts where the truth or the prediction has the phase, and a "
        "start where both do. Durations have a bias only phase by phase, since one phase gains what another loses."
    )
    headings = TABLE_COLUMNS["durations"]
    return Table("durations", "Errors in durations and starts", caption, headings, blocks_of(datasets, lines))


def _agreement(found: Agreement | None, has_bias: bool = True) -> list[Cell]:
    """Return two cells: the error, and the bias with its limits."""
    if found is None:
        return [[], []]
    bias = [Value(found.bias, "{:+z.0f}")] if has_bias else []
    if found.limits:
        low, high = found.limits
        bias += [Value(low, " [{:+z.0f},", "lower limit", wraps_at=1), Value(high, " {:+z.0f}]", "upper limit")]
    return [[Value(found.error, "{:.0f}", merit=-round(found.error))], bias]


def _code(phase: int) -> str:
    return "unlabelled" if phase == UNLABELLED else f"P{phase + 1}"


def _figure(amount: float | None, unit: float, competes: bool = True) -> list[Value]:
    """Make a cell with two significant digits or more, since small and full-size models differ a millionfold."""
    if amount is None:
        return []
    number = amount / unit
    decimals = min(max(1 - int(np.floor(np.log10(number))), 0), 7) if number else 0
    return [Value(number, f"{{:.{decimals}f}}", merit=-round(number, decimals) if competes else None)]


def _was_trained(row: Row) -> bool:
    return row.origin != "predictions" and all("progress" in stage.read_record() for stage in row.runs[0].stages)


def _training_seconds(row: Row) -> float | None:
    if not _was_trained(row):
        return None
    return float(np.mean([sum(stage.read_record()["progress"]["seconds"] for stage in run.stages) for run in row.runs]))


def _hardware(row: Row) -> str:
    jobs = [job for run in row.runs for stage in run.stages for job in stage.read_record()["jobs"]]
    return " and ".join(sorted({f"{job['ranks']} × {job['device']}" for job in jobs}))
