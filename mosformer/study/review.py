"""What the editor is given, and the pages that hold it where there is no app. They work offline, from a folder."""

import base64
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict  # pydantic takes the standard one only from Python 3.12 on

from mosformer.config.description import ModelDescription
from mosformer.datasets.corrections import CORRECTION, CORRECTION_SUFFIX
from mosformer.datasets.recordings import SMALL_COPY_SUFFIX, as_unicode
from mosformer.datasets.video.parts import TimedPart, as_streams
from mosformer.formats.files import write_text
from mosformer.formats.phases import NOT_SURGERY, Phases, find_segments
from mosformer.methods.stages import is_offline
from mosformer.report.wording import NOT_A_DEVICE
from mosformer.study.copies import COPIES_VERSION, Clip, as_it_is, write_small_copy, write_small_copy_of_images
from mosformer.study.destinations import OutputFile
from mosformer.study.results import Result, review_order

PAGES = Path(__file__).with_name("pages")
_BLACK = "#1c1e24"
_DOUBTFUL, _DOUBTFUL_SHARE_OF_MEDIAN = 0.6, 0.9  # of a second's confidence
_LEAST_DOUBTFUL_SECONDS = _LONGEST_LULL_SECONDS = 10


class Segment(TypedDict):
    """It lasts until the next one starts."""

    start: int
    phase: int


Segments = list[Segment]


def as_segments(phases: Phases) -> Segments:
    """Unlike `find_segments`, this keeps the stretches without a label."""
    starts = [0, *(np.flatnonzero(np.diff(phases)) + 1).tolist()]
    return [Segment(start=start, phase=int(phases[start])) for start in starts]


def describe_phases(names: Sequence[str], ids: Iterable[int]) -> list[dict[str, Any]]:
    """Describe the phases for the editor. What is not surgery is black, as it is in shared videos."""
    from mosformer.report.style import colours  # matplotlib takes a second to import

    return [
        {"id": id, "name": name, "colour": _BLACK if name == NOT_SURGERY else colour, "isSurgery": name != NOT_SURGERY}
        for id, name, colour in zip(ids, names, colours(len(names)), strict=False)
    ]


def describe_prediction(phases: Phases, confidences: NDArray[np.float32]) -> dict[str, Any]:
    """Describe a model's phases for the editor, with the stretches in which it was unsure."""
    # It is lower where the model is never sure, or the whole operation would be one doubtful stretch.
    doubt_below = min(_DOUBTFUL, _DOUBTFUL_SHARE_OF_MEDIAN * float(np.median(confidences)))
    return {
        "segments": as_segments(phases),
        "percents": base64.b64encode((100 * confidences).round().astype(np.uint8).tobytes()).decode(),
        "doubtBelow": round(100 * doubt_below),
        "doubtful": _stretches(confidences < doubt_below),
    }


def write_page(result: Result, page: OutputFile, index: Path | None) -> None:
    """Write one operation's page, with a link to the cohort's `index` if there is one."""
    predicted, saved = result.predicted, result.correction.content if result.correction else None
    stamp = {"format": CORRECTION.name, "version": CORRECTION.version}
    data = {
        "file": result.name + CORRECTION_SUFFIX,
        "folder": _link(page.output.parent / "corrections", page.path),
        "index": index and _link(index, page.path),
        "stamp": {**stamp, "video": result.name, "recording": result.operation.id},
        "saved": saved.saved.isoformat() if saved else None,
        "replaces": [time.isoformat() for time in saved.replaces or []] if saved else [],
        "title": predicted.title,
        "flags": result.flags,
        "phases": describe_phases(predicted.names, count()),
        "seconds": result.seconds,
        "parts": [part._asdict() for part in predicted.parts],
        "prediction": describe_prediction(predicted.phases, predicted.confidences),
        "segments": as_segments(result.final.phases),
        "sources": [] if predicted.caveat else _sources(result, page),  # features cannot be shown
    }
    text = render_page("correction.js", predicted.title, data)
    page.write(lambda path: write_text(path, text))


def render_page(script: str, title: str, data: Mapping[str, Any]) -> str:
    """Return a page that holds the whole editor, and a `script` that says what becomes of the edits."""
    return _templates().get_template("page.html").render(script=script, title=title, data=data)


def _stretches(is_doubtful: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Join doubtful seconds across short lulls, and give the stretches that are long enough to look at."""
    stretches: list[tuple[int, int]] = []
    for start, end, holds in find_segments(is_doubtful.astype(np.int64)):
        if holds:
            goes_on = stretches and start - stretches[-1][1] <= _LONGEST_LULL_SECONDS
            stretches.append((stretches.pop()[0] if goes_on else start, end))
    return [(start, end) for start, end in stretches if end - start >= _LEAST_DOUBTFUL_SECONDS]


def _sources(result: Result, page: OutputFile) -> list[dict[str, Any]]:
    """Link to the recording or a copy: with study ids always a copy, since a name or metadata may tell who it is."""
    operation, copy = result.operation, replace(page, path=page.path.with_suffix(SMALL_COPY_SUFFIX))
    recording, made_from = operation.recording, (operation.id, COPIES_VERSION)
    clips = [Clip(copy.path, 0, result.seconds)]
    if recording.images:
        copy.write(partial(write_small_copy_of_images, recording), made_from)
    elif not operation.is_anonymous and all(own := _own_clips(operation.timed_parts)):
        clips = list(filter(None, own))
    else:
        copy.write(lambda target: write_small_copy(operation.timed_parts, target), made_from)

    def urls(file: Path) -> list[str]:
        """The recording is still found when the page is moved by itself."""
        return [_link(file, page.path), *([file.resolve().as_uri()] if file != copy.path else [])]

    return [{**clip.as_source(*urls(clip.file)), "name": as_unicode(clip.file.name)} for clip in clips]


def _own_clips(parts: Sequence[TimedPart]) -> list[Clip | None]:
    return [as_it_is(part.file, part.start, part.end) for part in as_streams(parts)]


def write_index(
    results: Sequence[Result], model: ModelDescription, pages: Mapping[str, Path], index: OutputFile
) -> None:
    order = review_order(results)
    template = _templates().get_template("index.html")
    text = template.render(
        title="Operations",
        marks="; ".join(filter(None, [model.caveat, "offline" if is_offline(model) else ""])),
        results=sorted(results, key=lambda each: order.get(each.name, len(results) + 1)),
        links={name: _link(page, index.path) for name, page in pages.items() if page.exists()},
        longest=max(each.seconds for each in results),
        phases=describe_phases(model.phases, count()),
    )
    index.write(lambda path: write_text(path, text))


def _link(file: Path, page: Path) -> str:
    return quote(os.fsencode(os.path.relpath(file.resolve(), page.parent.resolve())))


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(PAGES)
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals |= {"disclaimer": NOT_A_DEVICE, "source": lambda name: (PAGES / name).read_text("utf-8")}
    return templates
