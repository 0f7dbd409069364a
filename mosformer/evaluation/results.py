"""The labels and predictions of the workflow's runs, for all that reports on them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mosformer.config.dataset import Protocol
from mosformer.config.reports import BootstrapSettings
from mosformer.config.splits import SPLITS, Split
from mosformer.evaluation.metrics import PHASE_METRICS, Confusion, score_each_phase
from mosformer.evaluation.scored import Scored, video_accuracies
from mosformer.evaluation.significance import Difference, differences_from
from mosformer.formats.phases import UNLABELLED, Phases
from mosformer.formats.tables import read_confidences, read_label_table, read_predictions, split_path
from mosformer.runs.comparison import Panel, Row, Run


class Summary(NamedTuple):
    """A row's scores. `accuracy_std` is the spread over videos, and `spread` that over runs."""

    mean: dict[str, float]
    spread: dict[str, float]  # empty for a single run


class Results:
    """One dataset's labels, with each run's predictions scored against them."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self._scored: dict[tuple[Path, Split], Scored] = {}
        self._differences: dict[tuple[str, BootstrapSettings], dict[str, Difference]] = {}

    @cached_property
    def labels(self) -> dict[int, dict[Split, dict[str, Phases]]]:
        """Read the labels of each fold's splits."""
        return {
            fold: {split: read_label_table(split_path(Path(folder), split)) for split in SPLITS}
            for fold, folder in self.panel.labels.items()
        }

    def scored(self, row: Row, run: Run, split: Split = "test") -> Scored:
        key = row.predictions(run), split
        if key not in self._scored:
            predicted, confidences = read_predictions(key[0]), read_confidences(key[0])
            self._scored[key] = Scored(self.labels[run.fold][split], predicted, self.panel.phases, confidences)
        return self._scored[key]

    def runs(self, row: Row) -> list[Scored]:
        return [self.scored(row, run) for run in row.runs]

    def summary(self, row: Row, protocol: Protocol | None = None) -> Summary:
        return summarise(self.runs(row), protocol or self.panel.protocol)

    def by_phase(self, row: Row) -> dict[int, dict[str, float]]:
        """Average each phase's scores over the runs in which the phase occurs."""
        runs = [score_each_phase(run.confusions, self.panel.protocol) for run in self.runs(row)]
        return {
            phase: {name: float(np.mean([run[phase][name] for run in runs if phase in run])) for name in PHASE_METRICS}
            for phase in sorted(set().union(*runs))
        }

    def confusion(self, row: Row) -> Confusion:
        """Add up the confusion matrices of all test videos and runs."""
        return np.sum([run.confusions.sum(axis=0) for run in self.runs(row)], axis=0)

    def reference_for(self, wanted: str) -> Row:
        """Return the row from which gains are measured: the wanted one, or else the baseline, or else the first."""
        return self.panel.row(wanted) or self.panel.row("baseline") or min(self.panel.rows, key=sees_more)

    def against(self, reference: str, settings: BootstrapSettings) -> dict[str, Difference]:
        """Compare every other row with that variant."""
        if (reference, settings) not in self._differences:
            rows = {row.variant: self.runs(row) for row in self.panel.rows}
            theirs = rows.pop(reference)
            self._differences[reference, settings] = differences_from(theirs, rows, self.panel.protocol, settings)
        return self._differences[reference, settings]

    @cached_property
    def test_labels(self) -> dict[str, Phases]:
        labels = {video: truth for fold in self.labels.values() for video, truth in fold["test"].items()}
        return {video: labels[video] for video in sorted(labels)}

    def first_run(self, row: Row, video: str) -> Run:
        """Return the first seed of the first fold that tests `video`."""
        return next(run for run in row.runs if video in self.labels[run.fold]["test"])

    def guess_accuracy(self) -> float:
        """Compute the test accuracy of always answering with the commonest training phase."""
        accuracies = []
        for labels in self.labels.values():
            trained_on = np.concatenate(list(labels["train"].values()))
            guess = np.bincount(trained_on[trained_on != UNLABELLED]).argmax()
            accuracies.append(
                np.mean([np.mean(truth[truth != UNLABELLED] == guess) for truth in labels["test"].values()])
            )
        return 100 * float(np.mean(accuracies))


def sees_more(row: Row) -> bool:
    """Tell whether a row is given more than an online method has, so that it is no rival of the others."""
    return row.true_history or row.is_offline


def summarise(runs: Sequence[Scored], protocol: Protocol) -> Summary:
    """Average the runs' scores, and give their spread over videos and over runs."""
    scores = [run.overall(protocol) for run in runs]
    values = {metric: [each[metric] for each in scores] for metric in scores[0]}
    mean = {metric: float(np.mean(found)) for metric, found in values.items()}
    mean["accuracy_std"] = float(np.std(list(video_accuracies(runs).values())))
    spread = {metric: float(np.std(found, ddof=1)) for metric, found in values.items() if len(runs) > 1}
    return Summary(mean, spread)
