"""`mosformer compare` scores several folders of predictions, and gives the gain of each over the first."""

import json
import textwrap
from argparse import Namespace
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from mosformer.config.labels import PredictionFormat
from mosformer.config.reports import BootstrapSettings, LatexSettings, Layout
from mosformer.config.settings import find_dataset
from mosformer.errors import InputError, suggest
from mosformer.evaluation.folders import Truth
from mosformer.evaluation.outside import OutsideResults, PredictionFolder
from mosformer.evaluation.results import Results
from mosformer.evaluation.scored import score_durations
from mosformer.formats.files import FIGURE_SUFFIXES, require_suffix
from mosformer.report.scores import describe_outcome, gains_table
from mosformer.report.table_files import TABLE_SUFFIXES, to_text, write_table_file
from mosformer.report.tables import durations_table
from mosformer.report.wording import counted, describe_accuracy, describe_protocols

_BOOTSTRAP = BootstrapSettings()
_TEXT_WIDTH = 100


def main(arguments: Namespace) -> None:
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
            _draw(results, path, arguments.layout)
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


def _draw(results: Results, path: Path, layout: Layout) -> None:
    from mosformer.report.ribbons import draw_ribbons, ribbons_of  # matplotlib takes a second to import

    draw_ribbons([ribbons_of(results, list(results.test_labels), results.panel.rows)], path, layout=layout)
