"""`mosformer score` prints the scores of one folder of predictions."""

import json
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from mosformer.config.labels import PredictionFormat
from mosformer.config.settings import find_dataset
from mosformer.evaluation.folders import Truth, says_offline
from mosformer.evaluation.scored import Scored
from mosformer.formats.files import FIGURE_SUFFIXES, require_suffix


def main(arguments: Namespace) -> None:
    dataset = find_dataset(arguments.dataset, arguments.configfile)
    protocol = arguments.protocol or dataset.protocol
    layout = PredictionFormat.parse({"fps": arguments.pred_fps, "column": arguments.pred_column}, "--pred-fps")
    scored = Truth(arguments.truth, dataset, arguments.fps).score(arguments.pred, arguments.partial, layout)
    scores = scored.overall(protocol)
    details = {"per_phase": scored.per_phase(), "per_video": scored.per_video()} if arguments.details else {}
    if arguments.ribbons:
        _draw(scored, dataset.title or arguments.dataset, arguments.ribbons)
    if arguments.json:
        print(json.dumps({**scores, **details}, indent=2))
        return
    mark = "; offline, so the model saw each whole operation" if says_offline(arguments.pred) else ""
    print(f"{len(scored.videos)} videos, {scored.confusions.sum():,} seconds, {protocol} protocol{mark}")
    print(f"{'accuracy':<18} {scores.pop('accuracy'):6.2f} ± {scores.pop('accuracy_std'):.2f}")
    for metric, value in scores.items():
        print(f"{metric:<18} {value:6.2f}")
    for name, rows in details.items():
        _print_rows(name.removeprefix("per_"), rows)


def _print_rows(heading: str, rows: Mapping[str, Mapping[str, float]]) -> None:
    width = max(map(len, [heading, *rows]))
    print(f"\n{heading:<{width}}", *(f"{metric:>8}" for metric in next(iter(rows.values()))))
    for name, scores in rows.items():
        print(f"{name:<{width}}", *(f"{value:{max(len(metric), 8)}.1f}" for metric, value in scores.items()))


def _draw(scored: Scored, title: str, path: Path) -> None:
    from mosformer.report.ribbons import RibbonGroup, draw_ribbons  # matplotlib takes a second to import

    require_suffix(path, FIGURE_SUFFIXES)
    videos = {
        video: [("Truth", truth), ("Predicted", scored.predicted[video])] for video, truth in scored.truth.items()
    }
    draw_ribbons([RibbonGroup(title, scored.phases, videos)], path)
