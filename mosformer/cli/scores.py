"""The commands that score predictions from anywhere: `score` and `compare`."""

import json
import textwrap
from argparse import Namespace
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from mosformer.config.labels import PredictionFormat
from mosformer.config.reports import BootstrapSettings, LatexSettings, Layout
from mosformer.config.settings import find_dataset
from mosformer.errors import InputError, suggest
from mosformer.evaluation.folders import Truth, says_offline
from mosformer.evaluation.outside import OutsideResults, PredictionFolder
from mosformer.evaluation.results import Results
from mosformer.evaluation.scored import QUANTITIES, Scored, as_metrics, by_phase, find_pairs, score_durations
from mosformer.formats.files import FIGURE_SUFFIXES, require_suffix
from mosformer.report.scores import describe_outcome, gains_table
from mosformer.report.table_files import TABLE_SUFFIXES, to_text, write_table_file
from mosformer.report.tables import durations_table
from mosformer.report.wording import counted, describe_accuracy, describe_protocols

_BOOTSTRAP = BootstrapSettings()
_TEXT_WIDTH = 100


def score(arguments: Namespace) -> None:
    """Print the scores of one folder of predictions."""
    dataset = find_dataset(arguments.dataset, arguments.configfile)
    protocol = arguments.protocol or dataset.protocol
    layout = PredictionFormat.parse({"fps": arguments.pred_fps, "column": arguments.pred_column}, "--pred-fps")
    scored = Truth(arguments.truth, dataset, arguments.fps).score(arguments.pred, arguments.partial, layout)
    scores, durations = scored.overall(protocol), score_durations(scored)
    details = {"per_phase": scored.per_phase(), "per_video": scored.per_video()} if arguments.details else {}
    if arguments.ribbons:
        _draw_one(scored, dataset.title or arguments.dataset, arguments.ribbons)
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


def _draw_one(scored: Scored, title: str, path: Path) -> None:
    from mosformer.report.ribbons import RibbonGroup, draw_ribbons  # matplotlib takes a second to import

    require_suffix(path, FIGURE_SUFFIXES)
    videos = {
        video: [("Truth", truth), ("Predicted", scored.predicted[video])] for video, truth in scored.truth.items()
    }
    draw_ribbons([RibbonGroup(title, scored.phases, videos)], path)


def compare(arguments: Namespace) -> None:
    """Score several folders of predictions, and give the gain of each over the first."""
    paths = _named_folders(arguments.pred)
    rates = _for_each_folder(arguments.pred_fps, paths, "--pred-fps")
    columns = _for_each_folder(arguments.pred_column, paths, "--pred-column")
    folders = {
        name: PredictionFolder(
            path, PredictionFormat.parse({"fps": rates[name], "column": columns[name]}, "--pred-fps")
        )
        for name, path in paths.items()
    }
    for path in arguments.output:
        require_suffix(path, (*TABLE_SUFFIXES, *FIGURE_SUFFIXES))
    for path in arguments.durations:
        require_suffix(path, TABLE_SUFFIXES)
    dataset = find_dataset(arguments.dataset, arguments.configfile)
    title, protocol = dataset.title or arguments.dataset, arguments.protocol or dataset.protocol
    truth = Truth(arguments.truth, dataset, arguments.fps)
    results, reference = OutsideResults(truth, folders, title, protocol, arguments.partial), next(iter(folders))
    on_scores = f"{describe_accuracy(counted(len(results.test_labels), 'video'))} {describe_protocols([protocol])}"
    table = gains_table("comparison", "Comparison of predictions", [results], reference, _BOOTSTRAP, on_scores)
    for path in arguments.output:
        if path.suffix.lower() in TABLE_SUFFIXES:
            write_table_file(path, table, LatexSettings(layout=arguments.layout))
        else:
            _draw_all(results, path, arguments.layout)
    for path in arguments.durations:
        every_phase = durations_table([results], singly=[(title, name) for name in folders])
        write_table_file(path, every_phase, LatexSettings(layout=arguments.layout))
    if arguments.json:
        print(json.dumps(_as_json(results, reference), indent=2))
    else:
        for each in (table, durations_table([results], singly=[])):
            print(to_text(each), textwrap.fill(each.caption, _TEXT_WIDTH), "", sep="\n")
        print(textwrap.fill(describe_outcome(results, reference, _BOOTSTRAP), _TEXT_WIDTH))


def _named_folders(words: Sequence[str]) -> dict[str, Path]:
    """Read each NAME=DIR. A folder that is given alone keeps its own name."""
    folders: dict[str, Path] = {}
    for word in words:
        name, equals, folder = word.partition("=")
        if not equals or Path(word).exists():
            name, folder = Path(word).absolute().name, word
        if not name.strip() or not folder:
            raise InputError(f"--pred: {word!r} should be NAME=DIR")
        if name in folders:
            raise InputError(f"--pred: {folders[name]} and {folder} are both called {name!r}; name each as NAME=DIR")
        folders[name] = Path(folder).expanduser()  # after the =, not every shell does
    return folders


def _for_each_folder(words: Sequence[str], names: Collection[str], option: str) -> dict[str, str | None]:
    """Give each folder its value. NAME=VALUE is for one folder, and a value alone is for all the others."""
    values = {name: value for name, _, value in (word.rpartition("=") for word in words)}
    for name in values.keys() - {"", *names}:
        raise InputError(f"{option}: no folder is called {name!r}; {suggest(name, names)}")
    return {name: values.get(name, values.get("")) for name in names}


def _as_json(results: Results, reference: str) -> dict[str, Any]:
    methods: dict[str, Any] = {
        row.variant: {
            "scores": results.summary(row).mean | score_durations(*results.runs(row)),
            "offline": row.is_offline,
        }
        for row in results.panel.rows
    }
    for name, (gains, test) in results.against(reference, _BOOTSTRAP).items():
        methods[name] |= {
            "gains": {metric: gain._asdict() for metric, gain in gains.metrics.items()},
            "won": gains.won,
            "lost": gains.lost,
            "p": test._asdict() if test else None,
        }
    videos = list(results.test_labels)
    return {"protocol": results.panel.protocol, "videos": videos, "reference": reference, "methods": methods}


def _draw_all(results: Results, path: Path, layout: Layout) -> None:
    from mosformer.report.ribbons import draw_ribbons, ribbons_of  # matplotlib takes a second to import

    draw_ribbons([ribbons_of(results, list(results.test_labels), results.panel.rows)], path, layout=layout)
