"""What a run ends with: its main table, and where the rest is."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from mosformer.errors import list_some
from mosformer.evaluation.long_form import METRICS_TABLE
from mosformer.formats.tables import read_table
from mosformer.report.cells import Group
from mosformer.report.scores import HEADINGS, group_of, reported_metrics
from mosformer.report.table_files import to_text
from mosformer.report.wording import marked_title
from mosformer.runs.comparison import Comparison, Panel
from mosformer.stages.tuning import GridsJob

_MOST_METHODS = 24
# A file is of the first kind that it matches.
_KINDS = {
    "Model": ["*.safetensors"],
    "Card": ["final/*.md"],
    "Tables": ["*.tex", "*.csv", "*.md"],
    "Compiled": ["tables.pdf"],
    "Figures": ["*.pdf", "*.png"],
    "Page": ["*.html"],
    "Files": ["*"],
}


class _Line(NamedTuple):
    group: Group
    variant: str
    title: str


def main_table(comparison: Comparison, metrics: Path) -> str:
    """Lay out Table 1's measured rows, with the datasets side by side so that they fit a screen."""
    table, details = read_table(metrics, METRICS_TABLE)
    scores = table.to_pandas().groupby(["split", "dataset", "protocol", "variant", "metric"]).value.mean()["test"]
    columns = [(panel, metric) for panel in comparison.panels for metric in _metrics(panel, len(comparison.panels))]
    cells: dict[_Line, list[str]] = {}
    for index, (panel, metric) in enumerate(columns):
        for row in panel.rows:
            line = _Line(group_of(row), row.variant, marked_title(row, details["stale"]))
            score = scores[panel.dataset, panel.protocol, row.variant, metric]
            cells.setdefault(line, ["-"] * len(columns))[index] = f"{score:.1f}"
    rows = [[line.title, *cells[line]] for line in sorted(cells, key=lambda line: line.group)]
    headings = [f"{panel.title if metric == 'accuracy' else ''}\n{HEADINGS[metric]}" for panel, metric in columns]
    alignment = ["left", *["right"] * len(columns)]
    left_out = [f"and {len(rows) - _MOST_METHODS} more"] if len(rows) > _MOST_METHODS else []
    shown = tabulate(rows[:_MOST_METHODS], ["\nMethod", *headings], "plain", disable_numparse=True, colalign=alignment)
    return "\n".join([_caption(comparison), shown, *left_out])


def _metrics(panel: Panel, datasets: int) -> list[str]:
    first, *middle, last = reported_metrics(panel)
    return [first, *middle, last] if datasets == 1 else [first, last]


def _caption(comparison: Comparison) -> str:
    lines = ["Scores on the test videos, in percent. Table 1 has the rest, and the notes on each row."]
    for caveat in dict.fromkeys(panel.caveat for panel in comparison.panels if panel.caveat):
        titles = [panel.title for panel in comparison.panels if panel.caveat == caveat]
        lines.append(f"The data of {', '.join(titles)} is {caveat}.")
    return "\n".join(lines)


def ranked_points(job: GridsJob) -> str:
    from mosformer.report.tuning import tuning_table  # which brings matplotlib

    return to_text(tuning_table(job.grids, job.settings, job.stale.planned))


def list_outputs(targets: Iterable[Path]) -> str:
    """List the files by kind, one kind to a line. A final model brings its card."""
    files = list(targets)
    files += [path.with_suffix(".md") for path in files if path.match("final/*.safetensors")]
    by_kind: dict[str, list[Path]] = {kind: [] for kind in _KINDS}
    for path in dict.fromkeys(files):
        by_kind[next(kind for kind, patterns in _KINDS.items() if any(map(path.match, patterns)))].append(path)
    return "\n".join(f"{kind + ':':<10}{list_some(paths, most=3)}" for kind, paths in by_kind.items() if paths)
