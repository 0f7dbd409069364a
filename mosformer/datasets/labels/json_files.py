"""A JSON file is read as a table, whose rows are the entries of the list that holds its timeline."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.names import (
    PREDICTION_WORDS,
    as_text,
    choose_prediction,
    heading_role,
    heading_words,
    names_frame_rate,
    stated_frame_rate,
)
from mosformer.datasets.source_files import SourceFile
from mosformer.errors import InputError, suggest
from mosformer.formats.files import decode_text

_TIMELINE_KEYS = ("phases", "segments", "labels")
_UNIT_KEYS = ("unit", "units", "time_unit")
_DETAIL_KEYS = ("info", "meta", "metadata", "video")


def load_json(file: SourceFile) -> Any:
    text = decode_text(file.read(), file)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: is not valid JSON: {error}") from None


def json_details(document: Any) -> dict[str, Any]:
    """Return what a document says of itself, at the top or under a key like `info`, with the keys in lower case."""
    if not isinstance(document, dict):
        return {}
    groups = [document[key] for key in _DETAIL_KEYS if isinstance(document.get(key), dict)]
    return {key.lower(): value for group in (*groups, document) for key, value in group.items()}


def read_json_rows(
    file: SourceFile, key: str | None, predicted: PredictionFormat | None
) -> tuple[list[list[str]], float | None]:
    """Return a header and the entries under `key`, or else where a timeline usually is, and any stated frame rate."""
    document = load_json(file)
    if key:
        entries = _entries_under(key, document, file)
    else:
        entries = _find_entries(document, file) if isinstance(document, dict) else document
    if predicted and isinstance(document, dict):
        entries = _predicted_entries(document, entries, predicted, file)
    if not isinstance(entries, list):
        raise InputError(f"{file}: has no list of segments, neither at the top nor under {' or '.join(_TIMELINE_KEYS)}")
    details = json_details(document)
    if _is_records(entries):
        unit = next((as_text(details[name]) for name in _UNIT_KEYS if name in details), "")
        rows = _records_as_rows(entries, unit)
    else:
        rows = [[], *(list(map(as_text, entry if isinstance(entry, list) else [entry])) for entry in entries)]
    return rows, _frame_rate(details)


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, dict) for entry in value)


def _entries_under(key: str, document: Any, origin: object) -> Any:
    lists = [name for name, value in document.items() if isinstance(value, list)] if isinstance(document, dict) else []
    if key not in lists:
        advice = f"; {suggest(key, lists)}" if lists else ""
        raise InputError(f"{origin}: has no list under {key!r} (`labels.key`){advice}")
    return document[key]


def _find_entries(document: dict[str, Any], origin: object) -> list[Any] | None:
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    records = {key: value for key, value in lists.items() if _is_records(value)}
    named = [key for key in records if key.lower() in _TIMELINE_KEYS]
    if not named and (videos := _activitynet_entries(document)):
        return videos
    named = named or [key for key in lists if key.lower() in _TIMELINE_KEYS]
    if len(named) > 1:
        raise InputError(f"{origin}: the timeline could be under {' or '.join(named)}; keep only one of them")
    if named:
        return lists[named[0]]
    if list(records) == ["annotations"]:
        return records["annotations"]
    return [{"video": video, **entry} for video, entries in records.items() for entry in entries] or None


def _predicted_entries(document: dict[str, Any], usual: Any, predicted: PredictionFormat, origin: object) -> Any:
    """Choose the list of predictions. That in the usual place may be the truth, if another stands beside it."""
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    is_listed = any(value is usual for value in lists.values())

    def is_candidate(key: str, value: list[Any]) -> bool:
        if heading_words(key) & PREDICTION_WORDS or key.casefold() == (predicted.column or "").casefold():
            return True
        if not is_listed or heading_role(heading_words(key)) == "time":
            return False
        if _is_records(usual):
            return _is_records(value) and value[0].keys() == usual[0].keys()
        return len(value) == len(usual) and not any(isinstance(entry, float) and entry % 1 for entry in value)

    keys = [key for key, value in lists.items() if value is usual or is_candidate(key, value)]
    return lists[keys[choose_prediction(keys, [lists[key] for key in keys], predicted, origin)]] if keys else usual


def _activitynet_entries(document: dict[str, Any]) -> list[dict[str, Any]]:
    """List the `annotations` of each video in ActivityNet's layout, with its `fps` if it has its own."""
    videos = document.get("database", document)
    entries = []
    for name, video in videos.items() if isinstance(videos, dict) else []:
        if isinstance(video, dict) and _is_records(video.get("annotations")):
            entries += [{"video": name, "fps": _frame_rate(video), **entry} for entry in video["annotations"]]
    return entries


def _records_as_rows(records: Sequence[Mapping[str, Any]], unit: str) -> list[list[str]]:
    """Return a header and the rows. `unit` is added to the headings of times."""
    records = [_with_start_and_end(record) for record in records]
    keys = list(dict.fromkeys(key for record in records for key in record))
    headings = [f"{key} {unit}".strip() if _lacks_unit(str(key)) else str(key) for key in keys]
    return [headings, *([as_text(record.get(key)) for key in keys] for record in records)]


def _lacks_unit(key: str) -> bool:
    words = heading_words(key)
    return heading_role(words) is not None and words <= {"start", "begin", "end", "stop", "duration", "time"}


def _with_start_and_end(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Split ActivityNet's `segment` into a start and an end."""
    segment = record.get("segment")
    if isinstance(segment, list) and len(segment) == 2:
        return {"start": segment[0], "end": segment[1], **record}
    return record


def _frame_rate(details: Mapping[str, Any]) -> float | None:
    rates = (value for key, value in details.items() if names_frame_rate(heading_words(key)))
    return stated_frame_rate(f"fps {next(rates, '')}")
