"""The report as one HTML page that works offline."""

import base64
import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from mosformer.config.method import DEFAULT_METHOD
from mosformer.evaluation.metrics import row_shares, score_each_phase
from mosformer.evaluation.results import Results
from mosformer.evaluation.scored import video_accuracies
from mosformer.formats.phases import Phases, find_segments
from mosformer.formats.tables import Confidences
from mosformer.report.cells import Group, arrange, value_lines
from mosformer.report.scores import describe_outcome, group_of
from mosformer.report.style import colours, panel_title, read_strips
from mosformer.report.tables import Tables
from mosformer.report.wording import counted, marked_title, numbered, row_notes
from mosformer.runs.comparison import Row

# Each figure's title, and its description for those who cannot see it.
_FIGURES = {
    "label_curve": ("Accuracy by the amount of labels", "Test accuracy against the number of labelled operations"),
    "agreement": ("Agreement of durations", "Bland-Altman plots of each phase's duration"),
    "curves": ("Training curves", "Training loss and validation accuracy by epoch"),
}
_MOST_TICKS = 6
_TICK_SECONDS = (5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600)


def render_page(tables: Tables, names: Sequence[str], images: Sequence[Path] = ()) -> str:
    """Render the page with the named tables, and with the images of some figures."""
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
        figures=list(map(_figure, images)),
        value_lines=value_lines,
        counted=counted,
        QUOTED=Group.QUOTED,
    )


def _figure(image: Path) -> dict[str, Any]:
    """Describe a figure for the page, in strips between which a printer may begin a new sheet."""
    title, description = _FIGURES[image.stem]
    strips = [base64.b64encode(strip).decode() for strip in read_strips(image)]
    return {"anchor": image.stem, "title": title, "description": description, "strips": strips}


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
        "numbered": numbered(panel.phases),
        "colours": colours(len(panel.phases)),
        "seeds": len({run.seed for row in panel.rows for run in row.runs}),
        "folds": len(panel.labels),
        "outcome": describe_outcome(results, tables.reference, tables.bootstrap, stale),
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
    confusion = results.confusion(row)
    return {
        "row": row,
        "title": marked_title(row, stale),
        "notes": row_notes(row, stale),
        "shares": row_shares(confusion).tolist(),
        "scores": score_each_phase(confusion[None], "pooled"),
        "records": [] if row.origin == "predictions" else list(_records(row)),
    }


def _records(row: Row) -> Iterator[dict[str, Any]]:
    for run in row.runs:
        for number, stage in enumerate(run.stages, start=1):
            record = stage.read_record()
            place = f", stage {number} of {len(run.stages)}" if run.earlier else ""
            method = record["training"]["model"].get("method", DEFAULT_METHOD) if record["training"] else "a checkpoint"
            yield {
                "title": f"Seed {run.seed}, fold {run.fold}{place}: {method}",
                "folder": stage.path,
                "record": record,
                "text": json.dumps(record, indent=2),
            }
