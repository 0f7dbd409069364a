"""Which videos a dataset trains, validates and tests on."""

import io
import pickle
from collections.abc import Mapping
from typing import Any, NoReturn

from mosformer.config.dataset import Dataset
from mosformer.config.splits import SPLITS, Splits, UsedSplits
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.sources import Source
from mosformer.errors import InputError, list_some
from mosformer.formats.origins import Origin, contents


class _DataOnlyUnpickler(pickle.Unpickler):
    """This unpickler refuses every class and function, so that no code can run."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only plain data is allowed")


def read_split_pickle(file: SourceFile) -> dict[str, Any]:
    """Read one of BernBypass70's split files, which maps each video to its frames."""
    stream = io.BytesIO(file.read())
    try:
        content = _DataOnlyUnpickler(stream).load()
    except Exception as error:  # a damaged pickle can raise almost anything
        raise InputError(f"{file}: cannot be read as a split: {error}") from None
    if not isinstance(content, dict) or not all(isinstance(video, str) for video in content):
        raise InputError(f"{file}: is not a split, which maps video names to frames")
    return content


def read_splits(dataset: Dataset, source: Source) -> UsedSplits:
    """Reviewed operations are only trained on: their labels began as a model's, and would flatter its scores."""
    own = _read_own_splits(dataset, source)
    if dataset.trains_on_all:
        splits = UsedSplits(train=[*sorted(own.videos), *dataset.reviewed])
    else:
        splits = UsedSplits(train=[*own.train, *dataset.reviewed], val=own.val, test=own.test)
    return dataset.subset.of(splits) if dataset.subset else splits


def used_videos(dataset: Dataset, source: Source) -> list[str]:
    """List the videos of a fold's subset. Until its split files can be read, any of the dataset's may be among them."""
    try:
        return read_splits(dataset, source).videos if dataset.subset else dataset.videos
    except (InputError, OSError):  # which is for the job that reads the file to report
        return dataset.videos


def label_names(dataset: Dataset, source: Source) -> list[str]:
    """List the files that a fold's labels and splits are read from."""
    videos = [video for video in used_videos(dataset, source) if video not in dataset.reviewed]
    return [*map(dataset.label_name, videos), *dataset.split_names().values()]


def require_no_copies(splits: UsedSplits, origins: Mapping[str, Origin], dataset: str) -> None:
    """Refuse a held-out video that is a copy of another one, as far as the videos' `origins` tell."""
    first: dict[object, str] = {}
    copies = {}
    for split in SPLITS:
        for video in splits.of(split):
            place = f"{video} in {split}"
            for content in contents(origins.get(video, {})):
                if first.setdefault(content, place) != place and split != "train":
                    copies[video] = f"{place} is a copy of {first[content]}"
    if copies:
        raise InputError(
            f"{dataset}: {list_some(list(copies.values()))}. The scores would count a copy as another, unseen "
            "operation. Take it out of the dataset"
        )


def _read_own_splits(dataset: Dataset, source: Source) -> UsedSplits:
    if dataset.splits:
        return dataset.splits
    names = dataset.split_names()
    files = source.find(names.values())
    videos = {}
    for split, file in zip(names, files, strict=True):
        videos[split] = sorted(read_split_pickle(file))
        if unknown := [video for video in videos[split] if video not in dataset.videos]:
            raise InputError(f"{file}: lists {list_some(unknown)}, not among `split_files.videos`")
    return (Splits if "test" in videos else UsedSplits).parse(videos, list_some(files))
