"""The report as one HTML page that works offline."""

import base64
import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from mosformer.evaluation.results import Results
from mosformer.evaluation.scored import scores_by_phase, video_accuracies
from mosformer.formats.phases import Phases, find_segments
from mosformer.formats.tables import Confidences
from mosformer.report.cells import Group, arrange, value_lines
from mosformer.report.scores import group_of
from mosformer.report.style import colours, panel_title
from mosformer.report.tables import Tables
from mosformer.report.verdict import describe_outcome
from mosformer.report.wording import counted, marked_title, row_notes
from mosformer.runs.comparison import Row

_MOST_TICKS = 6
_TICK_SECONDS = (5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600)


def render_page(tables: Tables, names: Sequence[str], curves: Path, agreement: Path | None = None) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    datasets = {results.panel.dataset: _dataset(results, tables) for results in tables.datasets}
    methods = {row.variant: row for results in tables.datasets for row in results.panel.rows}
    return environment.get_template("index.html").render(
        tables=[arrange(tables.build(name)) for name in names if name != "confusion"],
        datasets=datasets,
        methods=[
            _introduction(variant, tables) for variant in sorted(methods, key=lambda each: group_of(methods[each]))
        ],
        curves=base64.b64encode(curves.read_bytes()).decode(),
        agreement=base64.b64encode(agreement.read_bytes()).decode() if agreement else "",
        value_lines=value_lines,
        counted=counted,
        QUOTED=Group.QUOTED,
    )


def _introduction(variant: str, tables: Tables) -> dict[str, Any]:
    """Gather a method's notes. One that holds on only some datasets names them."""
    rows = {results.panel.title: row for results in tables.datasets if (row := results.panel.row(variant))}
    where: dict[str, list[str]] = {}
    for dataset, row in rows.items():
        for note in row_notes(row, tables.stale):
            where.setdefault(note, []).append(dataset)
    notes = [note if len(found) == len(rows) else f"On {' and '.join(found)}: {note}" for note, found in where.items()]
    return {"row": next(iter(rows.values())), "notes": notes}


def _dataset(results: Results, tables: Tables) -> dict[str, Any]:
    panel, stale = results.panel, tables.stale
    return {
        "name": panel.dataset,
        "title": panel_title(panel),
        "phases": panel.phases,
        "colours": colours(len(panel.phases)),
        "seeds": len({run.seed for row in panel.rows for run in row.runs}),
        "folds": len(panel.labels),
        "outcome": describe_outcome(results, results.reference_for(tables.reference).variant, tables.bootstrap, stale),
        "videos": list(_videos(results, stale)),
        "methods": {
            row.variant: {"anchor": f"record-{panel.dataset}-{number}", **_method(results, row, stale)}
            for number, row in enumerate(panel.rows, start=1)
        },
    }


def _videos(results: Results, stale: Collection[str]) -> Iterator[dict[str, Any]]:
    rows = results.panel.rows
    accuracies = {row.variant: video_accuracies(results.runs(row)) for row in rows}
    for video, truth in results.test_labels.items():
        ribbons = [_ribbon("Truth", truth, None, None)]
        for row in rows:
            scored = results.scored(row, results.first_run(row, video))
            confidence, accuracy = scored.confidences.get(video), accuracies[row.variant][video]
            ribbons.append(_ribbon(marked_title(row, stale), scored.predicted[video], confidence, accuracy))
        step = next((each for each in _TICK_SECONDS if len(truth) <= _MOST_TICKS * each), _TICK_SECONDS[-1])
        yield {"name": video, "seconds": len(truth), "ticks": range(0, len(truth), step), "ribbons": ribbons}


def _ribbon(title: str, phases: Phases, confidence: Confidences | None, accuracy: float | None) -> dict[str, Any]:
    """Describe a ribbon for the page. Its confidences take one byte a second, which keeps the page small."""
    percents = b"" if confidence is None else (100 * confidence).round().astype(np.uint8).tobytes()
    segments = json.dumps(find_segments(phases), separators=(",", ":"))
    return {
        "title": title,
        "segments": segments,
        "confidence": base64.b64encode(percents).decode(),
        "accuracy": accuracy,
    }


def _method(results: Results, row: Row, stale: Collection[str]) -> dict[str, Any]:
    confusion = np.sum([run.confusions.sum(axis=0) for run in results.runs(row)], axis=0)
    return {
        "row": row,
        "title": marked_title(row, stale),
        "notes": row_notes(row, stale),
        "shares": (100 * confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)).tolist(),
        "scores": scores_by_phase(confusion, results.panel.phases),
        "records": [] if row.origin == "predictions" else list(_records(row)),
    }


def _records(row: Row) -> Iterator[dict[str, Any]]:
    for run in row.runs:
        for number, stage in enumerate(run.stages, start=1):
            record, title = stage.read_record(), f"Seed {run.seed}, fold {run.fold}"
            yield {
                "title": f"{title}, stage {number}" if run.earlier else title,
                "folder": stage.path,
                "record": record,
                "text": json.dumps(record, indent=2),
            }
