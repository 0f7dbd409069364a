"""JSON as rows of cells."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mosformer.config.labels import PredictionFormat
from mosformer.datasets.labels.headings import (
    PREDICTION_WORDS,
    choose_prediction,
    heading_role,
    heading_words,
    names_frame_rate,
    stated_frame_rate,
)
from mosformer.datasets.labels.workbooks import as_text
from mosformer.errors import InputError, suggest

_TIMELINE_KEYS = ("phases", "segments", "labels")
_UNIT_KEYS = ("unit", "units", "time_unit")
_DETAIL_KEYS = ("info", "meta", "metadata", "video")


class JsonRows(NamedTuple):
    rows: list[list[str]]  # the header, which may be empty, and then a row for each entry
    fps: float | None


def read_json(text: str, origin: object, key: str | None = None, predicted: PredictionFormat | None = None) -> JsonRows:
    """The entries under `key`, or else wherever a timeline usually is."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: is not valid JSON: {error}") from None
    if key:
        entries = _entries_under(key, document, origin)
    else:
        entries = _find_entries(document, origin) if isinstance(document, dict) else document
    if predicted and isinstance(document, dict):
        entries = _predicted_entries(document, entries, predicted, origin)
    if not isinstance(entries, list):
        raise InputError(
            f"{origin}: has no list of segments, neither at the top nor under {' or '.join(_TIMELINE_KEYS)}"
        )
    details = _details(document) if isinstance(document, dict) else {}
    if all(isinstance(entry, dict) for entry in entries):
        unit = next((as_text(details[name]) for name in _UNIT_KEYS if name in details), "")
        return JsonRows(records_as_rows(entries, unit), _frame_rate(details))
    rows = (entry if isinstance(entry, list) else [entry] for entry in entries)
    return JsonRows([[], *(list(map(as_text, row)) for row in rows)], _frame_rate(details))


def records_as_rows(records: Sequence[Mapping[str, Any]], unit: str = "") -> list[list[str]]:
    """A header and the rows. `unit` is added to the headings of times."""
    records = [_with_start_and_end(record) for record in records]
    keys = list(dict.fromkeys(key for record in records for key in record))
    headings = [f"{key} {unit}".strip() if _lacks_unit(str(key)) else str(key) for key in keys]
    return [headings, *([as_text(record.get(key)) for key in keys] for record in records)]


def _lacks_unit(key: str) -> bool:
    words = heading_words(key)
    return heading_role(words) is not None and words <= {"start", "begin", "end", "stop", "duration", "time"}


def _with_start_and_end(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """ActivityNet gives both as one `segment`."""
    segment = record.get("segment")
    if isinstance(segment, list) and len(segment) == 2:
        return {"start": segment[0], "end": segment[1], **record}
    return record


def _details(document: dict[str, Any]) -> dict[str, Any]:
    groups = [document[key] for key in _DETAIL_KEYS if isinstance(document.get(key), dict)]
    return {key.lower(): value for group in (*groups, document) for key, value in group.items()}


def _frame_rate(details: Mapping[str, Any]) -> float | None:
    rates = (value for key, value in details.items() if names_frame_rate(heading_words(key)))
    return stated_frame_rate(f"fps {next(rates, '')}")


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
    """The list in the usual place may be the truth, if another of its kind stands beside it."""
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    is_listed = any(value is usual for value in lists.values())

    def is_rival(key: str, value: list[Any]) -> bool:
        if heading_words(key) & PREDICTION_WORDS or key.casefold() == (predicted.column or "").casefold():
            return True
        if not is_listed or heading_role(heading_words(key)) == "time":
            return False
        if _is_records(usual):
            return _is_records(value) and value[0].keys() == usual[0].keys()
        return len(value) == len(usual) and not any(isinstance(entry, float) and entry % 1 for entry in value)

    keys = [key for key, value in lists.items() if value is usual or is_rival(key, value)]
    return lists[keys[choose_prediction(keys, [lists[key] for key in keys], predicted, origin)]] if keys else usual


def _activitynet_entries(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Each video has its `annotations`, and perhaps its own `fps`."""
    videos = document.get("database", document)
    entries = []
    for name, video in videos.items() if isinstance(videos, dict) else []:
        if isinstance(video, dict) and _is_records(video.get("annotations")):
            entries += [{"video": name, "fps": _frame_rate(video), **entry} for entry in video["annotations"]]
    return entries
