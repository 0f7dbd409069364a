"""`mosformer score` prints the scores of one folder of predictions."""

import json
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from tabulate import tabulate

from mosformer.config.labels import PredictionFormat
from mosformer.config.settings import find_dataset
from mosformer.evaluation.folders import Truth, says_offline
from mosformer.evaluation.scored import QUANTITIES, Scored, as_metrics, by_phase, find_pairs, score_durations
from mosformer.formats.files import FIGURE_SUFFIXES, require_suffix


def main(arguments: Namespace) -> None:
    dataset = find_dataset(arguments.dataset, arguments.configfile)
    protocol = arguments.protocol or dataset.protocol
    layout = PredictionFormat.parse({"fps": arguments.pred_fps, "column": arguments.pred_column}, "--pred-fps")
    scored = Truth(arguments.truth, dataset, arguments.fps).score(arguments.pred, arguments.partial, layout)
    scores, durations = scored.overall(protocol), score_durations(scored)
    details = {"per_phase": scored.per_phase(), "per_video": scored.per_video()} if arguments.details else {}
    if arguments.ribbons:
        _draw(scored, dataset.title or arguments.dataset, arguments.ribbons)
    if arguments.json:
        print(json.dumps({**scores, **durations, **details}, indent=2))
        return
    mark = "; offline, so the model saw each whole operation" if says_offline(arguments.pred) else ""
    print(f"{len(scored.videos)} videos, {scored.confusions.sum():,} seconds, {protocol} protocol{mark}")
    print(f"{'accuracy':<18} {scores.pop('accuracy'):6.2f} ± {scores.pop('accuracy_std'):.2f}")
    for metric, value in scores.items():
        print(f"{metric:<18} {value:6.2f}")
    for metric in filter(durations.__contains__, ("duration_error", "start_error")):
        print(f"{metric:<18} {durations[metric]:6.2f} s")
    if arguments.details:
        _print_rows("phase", details["per_phase"])
        for quantity in QUANTITIES:
            errors = by_phase(find_pairs([scored], quantity))
            _print_rows(f"{quantity} (s)", {scored.phases[phase]: as_metrics(each) for phase, each in errors.items()})
        _print_rows("video", details["per_video"])


def _print_rows(heading: str, rows: Mapping[str, Mapping[str, float]]) -> None:
    records = [{heading: name, **scores} for name, scores in rows.items()]
    if records:
        print("", tabulate(records, "keys", "plain", floatfmt=".1f", disable_numparse=[0]), sep="\n")


def _draw(scored: Scored, title: str, path: Path) -> None:
    from mosformer.report.ribbons import RibbonGroup, draw_ribbons  # matplotlib takes a second to import

    require_suffix(path, FIGURE_SUFFIXES)
    videos = {
        video: [("Truth", truth), ("Predicted", scored.predicted[video])] for video, truth in scored.truth.items()
    }
    draw_ribbons([RibbonGroup(title, scored.phases, videos)], path)
