"""Several folders of anyone's predictions, scored on the same seconds and offered as the workflow's results are."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mosformer.config.dataset import Protocol
from mosformer.config.labels import PredictionFormat
from mosformer.config.splits import Split
from mosformer.errors import InputError, list_some
from mosformer.evaluation.folders import Truth, says_offline
from mosformer.evaluation.results import Results
from mosformer.evaluation.scored import Scored
from mosformer.formats.phases import Phases
from mosformer.runs.comparison import Panel, Row, Run

log = logging.getLogger(__name__)


class PredictionFolder(NamedTuple):
    """Someone's folder of predictions, with what the user says of its files."""

    path: Path
    layout: PredictionFormat

    def __str__(self) -> str:
        return str(self.path)


class OutsideResults(Results):
    """Each method's folder, scored as a row. With `partial`, only what all of them predict is scored."""

    def __init__(
        self,
        truth: Truth,
        folders: Mapping[str, PredictionFolder],
        title: str,
        protocol: Protocol,
        partial: bool = False,
    ) -> None:
        rows = [
            Row(variant=name, title=name, runs=[Run(folder=str(folder))], is_offline=says_offline(folder.path))
            for name, folder in folders.items()
        ]
        facts = dict.fromkeys(("has_folds", "synthetic", "official", "ablated"), False)
        phases = truth.dataset.phases
        super().__init__(
            Panel(dataset=title, title=title, phases=phases, protocol=protocol, labels={}, rows=rows, **facts)
        )
        alone = {folder: truth.score(folder.path, partial, folder.layout) for folder in dict.fromkeys(folders.values())}
        shared = {video: _shared_seconds(video, alone) for video in _shared_videos(alone, partial)}
        if cut := [
            video for video in shared if any(len(each.truth[video]) > len(shared[video]) for each in alone.values())
        ]:
            log.warning(
                "some predictions go on for longer, but all are scored up to the earliest end of %s", list_some(cut)
            )
        self.labels = {0: {"test": shared}}
        self._methods = {
            name: Scored(
                shared,
                {video: alone[folder].predicted[video][: len(shared[video])] for video in shared},
                phases,
                alone[folder].confidences,
            )
            for name, folder in folders.items()
        }

    def scored(self, row: Row, run: Run, split: Split = "test") -> Scored:
        return self._methods[row.variant]


def _shared_videos(alone: Mapping[PredictionFolder, Scored], partial: bool) -> list[str]:
    videos = [set(each.videos) for each in alone.values()]
    shared, known = set.intersection(*videos), set.union(*videos)
    if not shared:
        raise InputError(f"{list_some(list(alone))}: no video has predictions in all of these")
    for folder, each in alone.items():
        if missing := sorted(known - set(each.videos)):
            fault = f"{folder}: has no predictions for {list_some(missing)}"
            if not partial:
                raise InputError(f"{fault}, but others have. --partial compares the rest")
            log.warning("%s, so no method is scored there", fault)
    return sorted(shared)


def _shared_seconds(video: str, alone: Mapping[PredictionFolder, Scored]) -> Phases:
    shortest = min(alone, key=lambda folder: len(alone[folder].truth[video]))
    truth = alone[shortest].truth[video]
    for folder, each in alone.items():
        if not np.array_equal(each.truth[video][: len(truth)], truth):
            raise InputError(f"{folder}: its rows for {video} have another rate than those of {shortest}; give --fps")
    return truth
