"""The reading of a folder of anyone's prediction files, and the checks that they go with the labels.

Under the heading `Frame`, projects write 25 rows a second, or five, or one, so the rate of the rows is checked too.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat
from mosformer.config.splits import SPLITS
from mosformer.datasets.labels.names import bare_name, could_be_phase, match_names
from mosformer.datasets.labels.predictions import is_marked
from mosformer.datasets.labels.reading import Labelled, parse_label_file, read_labelled
from mosformer.datasets.labels.table import parquet_stamp
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, list_some
from mosformer.evaluation.scored import Scored
from mosformer.formats.phases import QUIET_MISMATCH_SECONDS, UNLABELLED, Phases, ended_at, is_open_ended, lengths_fit
from mosformer.formats.tables import PREDICTION_TABLE, read_confidences, read_predictions, read_table
from mosformer.runs.folder import RunFolder

log = logging.getLogger(__name__)

_LIKE_THE_LABELS = PredictionFormat()

_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".xlsx")
_LESSER_SUFFIXES = (".npy", ".parquet", "")  # if one of the others has the same name, that is read
_SHORT_SECONDS = 300  # Cholec80's longest operation shrinks to 240 s, and its shortest lasts over 700 s
_TELLING_SECONDS = 10  # in less, phases may change on whole seconds by chance
_SAME_RATE = 0.02  # lengths that differ by more may be those of 24 and 25 frames a second


class Truth:
    """A folder of labels, which is read once for all the predictions that are scored against it.

    `fps` is the rate of the frames in every folder, in place of the dataset's.
    """

    def __init__(self, folder: Path, dataset: Dataset, fps: float | None = None) -> None:
        if fps is not None and not 0 < fps < math.inf:
            raise InputError(f"--fps: should be greater than 0, not {fps:g}")
        self.folder, self.dataset, self.fps = folder, dataset if fps is None else _with_labels(dataset, fps=fps), fps
        self.files, self.unread = _truth_files(folder, self.dataset)

    @cached_property
    def labelled(self) -> dict[str, Labelled]:
        return read_labelled(self.files, self.dataset)

    def score(
        self, predicted_folder: Path, partial: bool = False, layout: PredictionFormat = _LIKE_THE_LABELS
    ) -> Scored:
        """Score a folder. With `partial`, videos without predictions and seconds after the last one are left out."""
        if table := find_run_table(predicted_folder):
            return self._score_run(table, partial)
        dataset, files = self.dataset, self._prediction_files(predicted_folder, partial, layout)
        predictions = _read_predictions(files, _phases(self.labelled), dataset, layout)
        labelled = {video: self.labelled[video] for video in files}
        if self.fps is None:
            labelled = _reread_seconds(labelled, _phases(predictions), dataset, predicted=None)
            _doubt_short_videos(predictions, labelled, dataset)
            _refuse_other_rates(predictions, _phases(labelled), dataset, layout)
        predictions = _with_ends(predictions, _phases(labelled))
        truth = {video: _with_end(each, predictions[video]) for video, each in labelled.items()}
        if partial:
            truth = _predicted_part(truth, predictions, sorted(self.files.keys() - files.keys()))
        return Scored(truth, _covering(predictions, truth, dataset), dataset.phases)

    def _score_run(self, table: Path, partial: bool) -> Scored:
        """Score a run's test videos as the workflow does, which cuts labels that last a little longer than a video."""
        held_out, truth = _read_run_table(table, self.dataset), {}
        predictions = {video: held_out[video] for video in _test_videos(table, sorted(held_out), self.dataset)}
        if not predictions:
            raise InputError(f"{table}: has no test videos")
        if unlabelled := sorted(predictions.keys() - self.files.keys()):
            read_labelled({video: self.unread[video] for video in unlabelled if video in self.unread}, self.dataset)
            raise InputError(f"{table}: {self.folder} has no labels for {list_some(unlabelled)}")
        for video, predicted in predictions.items():
            phases, seconds = _with_end(self.labelled[video], predicted), len(predicted.phases)
            is_cut = partial or lengths_fit(len(phases), seconds, self.dataset.length_tolerance)
            truth[video] = phases[:seconds] if is_cut else phases
        return Scored(truth, _covering(predictions, truth, self.dataset), self.dataset.phases, read_confidences(table))

    def _prediction_files(self, folder: Path, partial: bool, layout: PredictionFormat) -> dict[str, SourceFile]:
        dataset = self.dataset
        files, unknown, _ = _find_files(folder, self.files, dataset, layout)
        for name, file in unknown.items():
            # If its labels are there but were passed over, the fault is theirs, and reading them names it.
            read_labelled({video: self.unread[video] for video in match_names([name], self.unread, dataset)}, dataset)
            raise InputError(f"{file}: is for no known video: {self.folder} has no labels for {name}")
        # Labels are published in one folder for all splits, so predicting exactly one split is complete.
        is_split = dataset.splits and files.keys() in [set(dataset.splits.of(split)) for split in SPLITS]
        videos = sorted(files if files and (partial or is_split) else self.files)
        if not videos:
            raise InputError(f"{self.folder}: holds no labels that can be read; `mosformer labels FILE` says why")
        _require_videos(folder, files, videos, advice=". --partial scores the rest" if files else "")
        return {video: files[video] for video in videos}


class FoundFiles(NamedTuple):
    """A folder's files, sorted by whether they are for a known video."""

    by_video: dict[str, SourceFile]
    unknown: dict[str, SourceFile]  # those that hold phases, but of no known video; by the name that they give
    skipped: dict[str, SourceFile]  # those in which no phases were found


def read_prediction_folder(
    folder: Path, truth: Mapping[str, Phases], dataset: Dataset, layout: PredictionFormat = _LIKE_THE_LABELS
) -> dict[str, Phases]:
    """Read the predictions for the videos of `truth`, and require that they cover its labelled seconds."""
    if not folder.is_dir():  # the workflow watches a folder's files for changes
        raise InputError(f"{folder}: no such folder")
    if table := find_run_table(folder):
        predictions = _read_run_table(table, dataset)
        _require_videos(table, predictions, list(truth))
        return _covering({video: predictions[video] for video in truth}, truth, dataset)
    files = _find_files(folder, {*truth, *dataset.videos}, dataset, layout).by_video
    _require_videos(folder, files, list(truth))
    predictions = _read_predictions({video: files[video] for video in truth}, truth, dataset, layout)
    _refuse_other_rates(predictions, truth, dataset, layout)
    return _covering(_with_ends(predictions, truth), truth, dataset)


def says_offline(folder: Path) -> bool:
    """Tell whether a file in the folder says that its model looked ahead, as those of `predict --offline` do."""
    table = find_run_table(folder)
    paths = [table] if table else [folder] if folder.is_file() else folder.glob("[!.]*")
    tables = (path for path in paths if path.suffix.lower() in (*_SUFFIXES, ".parquet"))
    return any(is_marked(SourceFile(path), "offline") for path in tables)


def find_run_table(path: Path) -> Path | None:
    """Return the table of a run's predictions, if the path is one or is the folder of one."""
    table = RunFolder(path).predictions() if path.is_dir() else path
    if table.suffix.lower() != ".parquet" or not table.is_file():
        return None
    return table if parquet_stamp(SourceFile(table)).get("format") == PREDICTION_TABLE.name else None


def _read_run_table(table: Path, dataset: Dataset) -> dict[str, Labelled]:
    """Read each video's predictions. Phases go by their names, so the dataset may list them in another order."""
    names = read_table(table, PREDICTION_TABLE)[1]["phases"]
    if unknown := [name for name in names if name not in dataset.phases]:
        raise InputError(f"{table}: has the phases {list_some(unknown)}, which the dataset lacks; is it another's?")
    ids = np.array([dataset.phases.index(name) for name in names])
    return {
        video: Labelled(SourceFile(table), np.where(phases == UNLABELLED, UNLABELLED, ids[phases]), None, None)
        for video, phases in read_predictions(table).items()
    }


def _test_videos(table: Path, videos: list[str], dataset: Dataset) -> list[str]:
    """List a run's test videos, since its table has the validation videos too."""
    if stated := read_table(table, PREDICTION_TABLE)[1].get("splits"):
        return [video for video in videos if stated[video] == "test"]
    # Earlier releases did not say which is which, but the dataset may.
    for splits in (dataset.of_fold(fold).splits for fold in dataset.chosen_folds):
        if splits and set(splits.test) <= set(videos) <= {*splits.val, *splits.test}:
            return sorted(splits.test)
    log.warning("%s: does not say which of its videos are validation videos, so all are scored", table)
    return videos


def _truth_files(folder: Path, dataset: Dataset) -> tuple[dict[str, SourceFile], dict[str, SourceFile]]:
    """Return each video's file, and the files that were passed over. A video that the dataset lists has that name."""
    if "{video}" in dataset.labels.file:
        named = _file_names(folder, dataset) if Path(dataset.labels.file).stem != "{video}" else []
        found = _find_files(folder, {*dataset.videos, *named}, dataset, predicted=None)
        return found.by_video | found.unknown, found.skipped
    file = SourceFile(folder / Path(dataset.labels.file).name)
    names = parse_label_file(file, dataset).videos
    if "" in names:
        raise InputError(f"{file}: has rows that name no video; add a column `video`, or see `labels.file`")
    videos = {name: video for video, alike in match_names(names, dataset.videos, dataset).items() for name in alike}
    return {videos.get(name, name): file for name in names}, {}


def _phases(read: Mapping[str, Labelled]) -> dict[str, Phases]:
    return {video: each.phases for video, each in read.items()}


def _require_videos(folder: Path, files: Mapping[str, object], videos: list[str], advice: str = "") -> None:
    if missing := sorted(set(videos) - files.keys()):
        raise InputError(f"{folder}: has no predictions for {list_some(missing)}{advice}")


def _read_predictions(
    files: Mapping[str, SourceFile], truth: Mapping[str, Phases], dataset: Dataset, layout: PredictionFormat
) -> dict[str, Labelled]:
    for file in dict.fromkeys(files.values()):
        if is_marked(file, "reviewed"):
            raise InputError(
                f"{file}: holds a reviewer's phases, which would be scored as the model's. Predict it again "
                "into a folder without corrections or, to score the reviewer, delete its mark `reviewed`"
            )
    one_file_each = _with_labels(dataset, file="{video}")
    predictions = read_labelled(files, one_file_each, predicted=layout)
    return _reread_seconds(predictions, truth, one_file_each, layout)


def _with_ends(predictions: Mapping[str, Labelled], truth: Mapping[str, Phases]) -> dict[str, Labelled]:
    return {
        video: each._replace(phases=ended_at(each.phases, len(ended_at(truth[video], 0))))
        for video, each in predictions.items()
    }


def _with_end(truth: Labelled, predicted: Labelled) -> Phases:
    if is_open_ended(truth.phases):
        log.warning("%s: its last phase has no end, so it is taken to last as long as %s", truth.file, predicted.file)
    return ended_at(truth.phases, len(predicted.phases))


def _predicted_part(
    truth: Mapping[str, Phases], predictions: Mapping[str, Labelled], unpredicted: list[str]
) -> dict[str, Phases]:
    kept = {video: phases[: len(predictions[video].phases)] for video, phases in truth.items()}
    total, scored = (sum(int((phases != UNLABELLED).sum()) for phases in each.values()) for each in (truth, kept))
    log.warning(
        "--partial left out %d of %d videos%s, and %s of the %s labelled seconds of those scored (%.1f%%)",
        len(unpredicted),
        len(unpredicted) + len(truth),
        f" ({list_some(unpredicted, most=3)})" if unpredicted else "",
        f"{total - scored:,}",
        f"{total:,}",
        100 * (total - scored) / total,
    )
    return kept


def _covering(predictions: Mapping[str, Labelled], truth: Mapping[str, Phases], dataset: Dataset) -> dict[str, Phases]:
    one_short = []
    for video, each in predictions.items():
        file, predicted, expected = each.file, each.phases, truth[video]
        if len(predicted) == len(expected) - 1 and (expected[:-1] != UNLABELLED).any():
            one_short.append(file)
            expected = expected[:-1]
        _require_same_seconds(expected, predicted, file, dataset)
    if one_short:
        log.warning("the last second is missing, and not scored, in %s", list_some(one_short, most=3))
    return {video: each.phases[: len(truth[video])] for video, each in predictions.items()}


def _require_same_seconds(truth: Phases, predicted: Phases, file: SourceFile, dataset: Dataset) -> None:
    if (truth == UNLABELLED).all():
        raise InputError(f"{file}: ends before the first labelled second")
    padded = np.r_[predicted, np.full(len(truth), UNLABELLED)][: len(truth)]
    if missing := np.flatnonzero((truth != UNLABELLED) & (padded == UNLABELLED)).tolist():
        raise InputError(f"{file}: has no prediction for seconds {list_some(missing, most=5)}")
    if len(predicted) - len(truth) > max(QUIET_MISMATCH_SECONDS, dataset.length_tolerance * len(predicted)):
        raise InputError(f"{file}: the predictions end at {len(predicted)} s, but the labels at {len(truth)} s")


def _find_files(
    folder: Path, videos: Collection[str], dataset: Dataset, predicted: PredictionFormat | None
) -> FoundFiles:
    """Find each video's file by its name, or by its column of videos. A file that holds no phases is passed over."""
    named = _files_by_name(folder, dataset, predicted)
    matches = match_names(named, videos, dataset)
    by_video = {}
    for video, names in matches.items():
        _require_one(folder, video, [named[name] for name in names])
        by_video[video] = named.pop(names[0])
    by_bare_name = {bare_name(video): video for video in by_video}
    unknown, skipped = {}, {}
    for name, file in named.items():
        inside = _videos_inside(file, name, dataset, predicted)
        if inside is None:
            skipped[name] = file
            continue
        if namesake := by_bare_name.get(bare_name(name)):
            _require_one(folder, namesake, [by_video[namesake], file])
        held = match_names(inside, videos, dataset) if predicted and any(inside) else {}
        for video in held:
            _require_one(folder, video, [by_video.setdefault(video, file), file])
        if not held:
            unknown[name] = file
    if skipped:
        names = [file.name for file in skipped.values()]
        log.warning("%s: passing over %s, in which no phases were found", folder, list_some(names))
    return FoundFiles(by_video, unknown, skipped)


def _require_one(folder: Path, video: str, files: list[SourceFile]) -> None:
    if len(set(files)) > 1:
        raise InputError(f"{folder}: both {files[0].name} and {files[1].name} are for {video}")


def _videos_inside(
    file: SourceFile, name: str, dataset: Dataset, predicted: PredictionFormat | None
) -> list[str] | None:
    """Return the names in a file's column of videos, or None for a file such as a log, which holds no phases."""
    try:
        tracks = parse_label_file(file, dataset, predicted, name).videos
    except InputError:
        return None
    spellings = {span.phase for track in tracks.values() for span in track.spans}
    known = sum(could_be_phase(spelling, dataset) for spelling in spellings)
    return list(tracks) if 2 * known > len(spellings) else None


def _file_names(folder: Path, dataset: Dataset) -> list[str]:
    """List what stands for `{video}` in the files that are named as the dataset's label files are."""
    pattern = Path(dataset.labels.file).name
    files = _files_by_name(folder, dataset, predicted=None)
    return [name for name, file in files.items() if file.name == pattern.replace("{video}", name)]


def _files_by_name(folder: Path, dataset: Dataset, predicted: PredictionFormat | None) -> dict[str, SourceFile]:
    """Key the files by their names, less what the names of the dataset's label files add to a video's."""
    if not folder.exists():
        raise InputError(f"{folder}: no such folder")
    pattern = Path(dataset.labels.file)
    prefix, found, suffix = pattern.stem.partition("{video}")
    suffixes = _SUFFIXES if predicted else (*_SUFFIXES, pattern.suffix.lower())
    paths = defaultdict(list)
    for path in sorted(folder.iterdir()) if folder.is_dir() else [folder]:
        is_note = path.name.startswith((".", "~$")) or path.stem.upper() in ("README", "LICENSE")
        if not is_note and path.is_file() and path.suffix.lower() in (*suffixes, *_LESSER_SUFFIXES):
            paths[path.stem.removeprefix(prefix).removesuffix(suffix) if found else path.stem].append(path)
    if not paths:
        raise InputError(f"{folder}: holds no {', '.join(_SUFFIXES)}, .parquet or .npy files")
    files = {}
    for name, alike in paths.items():
        chosen = [SourceFile(path) for path in [path for path in alike if path.suffix.lower() in suffixes] or alike]
        _require_one(folder, name, chosen)
        files[name] = chosen[0]
    return files


def _with_labels(dataset: Dataset, **changes: object) -> Dataset:
    """Return the dataset with some settings of its labels changed."""
    return dataset.model_copy(update={"labels": dataset.labels.model_copy(update=changes)})


def _reread_seconds(
    read: Mapping[str, Labelled], others: Mapping[str, Phases], dataset: Dataset, predicted: PredictionFormat | None
) -> dict[str, Labelled]:
    """Read again, as seconds, the files that have as many rows as the other side has seconds."""
    in_seconds = {
        video: each.file
        for video, each in read.items()
        if each.frames and each.assumed_fps and video in others and not is_open_ended(others[video])
        if lengths_fit(each.frames.rows, len(others[video]), dataset.length_tolerance)
        if not lengths_fit(len(each.phases), len(others[video]), dataset.length_tolerance)
    }
    if not in_seconds:
        return dict(read)
    files = list_some(list(dict.fromkeys(in_seconds.values())), most=3)
    log.warning("%s: there is one row for each second, so the rows are read as seconds and not as frames", files)
    again = read_labelled(in_seconds, _with_labels(dataset, fps=1), predicted=predicted)
    return {**read, **again}


def _refuse_other_rates(
    predictions: Mapping[str, Labelled], truth: Mapping[str, Phases], dataset: Dataset, layout: PredictionFormat
) -> None:
    """Refuse frames that end long before or after the labels, since another rate would move every second."""
    lengths = {}
    for video, each in predictions.items():
        labelled, seconds = len(ended_at(truth[video], len(each.phases))), len(each.phases)
        if each.assumed_fps and not is_open_ended(each.phases):
            lengths[video] = seconds, labelled
    is_borne_out = any(lengths_fit(*pair, _SAME_RATE) for pair in lengths.values())
    for video, (seconds, labelled) in lengths.items():
        each = predictions[video]
        if each.assumed_fps and not (is_borne_out and lengths_fit(seconds, labelled, dataset.length_tolerance)):
            frames = each.frames.rows if each.frames else seconds * each.assumed_fps
            raise InputError(
                f"{each.file}: at {each.assumed_fps:g} frames a second its predictions end at {seconds} s, but the "
                f"labels at {labelled} s. They would fit at {frames / labelled:.2g} a second. Give the folder's rate "
                f"with `{layout.prefix}fps`: {each.assumed_fps:g} if they do end there, or 1 if its rows are seconds"
            )


def _doubt_short_videos(predictions: Mapping[str, Labelled], truth: Mapping[str, Labelled], dataset: Dataset) -> None:
    """Question rows that both sides number one by one, if the videos' shortness suggests that they are seconds."""
    frames = [each.frames for each in truth.values() if each.frames]
    longest = max(truth.values(), key=lambda each: len(each.phases))
    if len(frames) < len(truth) or not all(each.frames and each.assumed_fps for each in predictions.values()):
        return
    if len(longest.phases) >= _SHORT_SECONDS or dataset.labels.unit == "frames":
        return
    if len(longest.phases) >= _TELLING_SECONDS and all(each.change_on_seconds for each in frames):
        return
    doubt = (
        f"{longest.file}: its rows, like the predictions', look like seconds: as frames, they last only "
        f"{len(longest.phases)} s. Pass `--fps 1` if they are seconds, or `--fps {frames[0].fps:g}` if they are frames"
    )
    if dataset.in_table1:  # the paper's datasets have no such short videos, but a user's own may
        raise InputError(doubt)
    log.warning("%s", doubt)
