"""Keeping the labels out of the features, where a table holds both."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from mosformer.config.dataset import Dataset
from mosformer.datasets.labels.columns import could_be_read
from mosformer.datasets.labels.names import NAME_WORDS, TRUTH_WORDS, heading_words
from mosformer.datasets.labels.reading import headings_read
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError

_LABEL_WORDS = {*TRUTH_WORDS, *NAME_WORDS, "ground", "y", "phase", "label", "class", "step"}


def _label_columns(headings: Sequence[str], file: SourceFile | None, dataset: Dataset) -> list[str]:
    """Return those of a feature table's `headings` that give phases, steps or their times."""
    names = []
    for track in _tracks(dataset):
        columns = track.labels.columns
        if _shares_file(track):
            names += [name for listed in columns.values() for name in listed]
            if file and not track.labels.reader and any(map(could_be_read, headings)):
                names += headings_read(file, track)
        elif not dataset.features.columns:
            names += columns.get("phase", [])
    return [heading for heading in headings if any(_is_same_column(heading, name) for name in names)]


def says_truth(heading: str) -> bool:
    """Tell whether it is a heading like `gt`, `y_true` or `Ground truth`."""
    words = heading_words(heading)
    return bool(words & TRUTH_WORDS) and words <= _LABEL_WORDS and not any(map(str.isdigit, heading))


def _hides_label_columns(dataset: Dataset) -> bool:
    """Tell whether the user's own code takes labels from the tables, so that any column may hold them."""
    return not dataset.features.columns and any(_shares_file(each) and each.labels.reader for each in _tracks(dataset))


def holds_labels(headings: Sequence[str], file: SourceFile | None, dataset: Dataset) -> bool:
    """Tell whether a store with these columns, made by an earlier release or other settings, may hold the labels."""
    if not headings:
        return False
    is_suspect = not dataset.features.columns and any(map(says_truth, headings))
    return is_suspect or _hides_label_columns(dataset) or bool(_label_columns(headings, file, dataset))


def withheld_columns(headings: Sequence[str], file: SourceFile, dataset: Dataset) -> list[str]:
    """Return the `_label_columns`, once the settings are known to leave them out."""
    if _hides_label_columns(dataset):
        raise InputError(
            f"{file}: `labels.reader` takes the labels from it, and a model must not see their column; "
            "list the features in `features.columns`"
        )
    withheld = _label_columns(headings, file, dataset)
    for heading in withheld:
        if heading.casefold() in map(str.casefold, dataset.features.columns):
            raise InputError(
                f"{file}: labels or their times are read from its column {heading!r}, which a model must not see; "
                "take it out of `features.columns`"
            )
    return withheld


def _tracks(dataset: Dataset) -> Iterator[Dataset]:
    yield dataset
    if steps := dataset.steps:
        yield dataset.model_copy(update={"phases": steps.names, "labels": steps.layout(dataset.labels)})


def _shares_file(dataset: Dataset) -> bool:
    """A pattern is looked for in all folders of a source, so `{video}.csv` also finds `tables/{video}.csv`."""
    patterns = (PurePosixPath(pattern.casefold()).parts[::-1] for pattern in (dataset.labels.file, dataset.input_file))
    return all(one == other for one, other in zip(*patterns, strict=False))


def _is_same_column(heading: str, name: str) -> bool:
    """`stage_id` beside `stage` gives the same labels once more."""
    difference = heading_words(heading) ^ heading_words(name)
    is_twin = bool(difference) and difference <= NAME_WORDS and not any(map(str.isdigit, heading))
    return is_twin or heading.casefold() == name.casefold()
