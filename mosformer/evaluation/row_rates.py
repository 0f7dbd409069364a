"""The rate of a folder's rows. Under the heading `Frame`, projects write 25 rows a second, or five, or one."""

import logging
from collections.abc import Mapping

from mosformer.config.dataset import Dataset
from mosformer.config.labels import PredictionFormat
from mosformer.config.settings import load_dataset
from mosformer.datasets.labels.reading import Labelled, read_labelled
from mosformer.datasets.limits import lengths_fit
from mosformer.errors import InputError, list_some
from mosformer.formats.phases import Phases, ended_at, is_open_ended

log = logging.getLogger(__name__)

_SHORT_SECONDS = 300  # Cholec80's longest operation shrinks to 240 s, and its shortest lasts over 700 s
_TELLING_SECONDS = 10  # in less, phases may change on whole seconds by chance
_SAME_RATE = 0.02  # lengths that differ by more may be those of 24 and 25 frames a second


def at_rate(dataset: Dataset, fps: float) -> Dataset:
    return dataset.model_copy(update={"labels": dataset.labels.model_copy(update={"fps": fps})})


def reread_seconds(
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
    again = read_labelled(in_seconds, at_rate(dataset, 1), predicted=predicted)
    return {**read, **again}


def refuse_other_rates(
    predictions: Mapping[str, Labelled], truth: Mapping[str, Phases], dataset: Dataset, layout: PredictionFormat
) -> None:
    """Frames that end long before or after the labels may count at another rate, which would move every second."""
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


def doubt_short_videos(predictions: Mapping[str, Labelled], truth: Mapping[str, Labelled], dataset: Dataset) -> None:
    """Where both sides number their rows one by one, only their length can show that these are seconds."""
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
    # A user's own videos may well be that short.
    if dataset.labels == load_dataset("cholec80").labels:
        raise InputError(doubt)
    log.warning("%s", doubt)
