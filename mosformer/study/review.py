"""The pages on which predictions are reviewed and corrected. They work offline, from a folder."""

import base64
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

import jinja2
import numpy as np
from numpy.typing import NDArray

from mosformer.config.description import ModelDescription
from mosformer.datasets.corrections import CORRECTION, CORRECTION_SUFFIX
from mosformer.datasets.recordings import SMALL_COPY_SUFFIX
from mosformer.formats.files import write_text
from mosformer.formats.phases import Phases, find_segments
from mosformer.methods.stages import is_offline
from mosformer.report.wording import NOT_A_DEVICE
from mosformer.study.copies import COPIES_VERSION, plays_in_browsers, write_small_copy, write_small_copy_of_images
from mosformer.study.destinations import OutputFile
from mosformer.study.operations import Operation
from mosformer.study.results import Result, review_order

_DOUBTFUL, _DOUBTFUL_SHARE_OF_MEDIAN = 0.6, 0.9  # of a second's confidence
_LEAST_DOUBTFUL_SECONDS = _LONGEST_LULL_SECONDS = 10


def write_page(result: Result, page: OutputFile, index: Path | None) -> None:
    """Write one operation's page, with a link to the cohort's `index` if there is one."""
    predicted, saved = result.predicted, result.correction.content if result.correction else None
    video = None if predicted.caveat else _video_to_show(result.operation, page)  # features cannot be shown
    percents = (100 * predicted.confidences).round().astype(np.uint8).tobytes()
    # It is lower where the model is never sure, or the whole operation would be one doubtful stretch.
    doubt_below = min(_DOUBTFUL, _DOUBTFUL_SHARE_OF_MEDIAN * float(np.median(predicted.confidences)))
    stamp = {"format": CORRECTION.name, "version": CORRECTION.version}
    data = {
        "file": result.name + CORRECTION_SUFFIX,
        "stamp": {**stamp, "video": result.name, "recording": result.operation.id},
        "saved": saved.saved.isoformat() if saved else None,
        "replaces": [time.isoformat() for time in saved.replaces or []] if saved else [],
        "phases": list(predicted.names),
        "colours": _colours(predicted.names),
        "seconds": result.seconds,
        "predicted": _starts(predicted.phases),
        "segments": _starts(result.final.phases),
        "confidence": base64.b64encode(percents).decode(),
        "doubtBelow": round(100 * doubt_below),
        "doubtful": _stretches(predicted.confidences < doubt_below),
        "parts": [part._asdict() for part in predicted.parts],
    }
    links = {"video": video and _link(video, page.path), "index": index and _link(index, page.path)}
    _render("page.html", page, title=predicted.title, flags=result.flags, data=data, **links)


def _starts(phases: Phases) -> list[dict[str, int]]:
    return [{"start": start, "phase": phase} for start, _, phase in find_segments(phases)]


def _stretches(is_doubtful: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Join doubtful seconds across short lulls, and give the stretches that are long enough to look at."""
    stretches: list[tuple[int, int]] = []
    for start, end, holds in find_segments(is_doubtful.astype(np.int64)):
        if holds:
            goes_on = stretches and start - stretches[-1][1] <= _LONGEST_LULL_SECONDS
            stretches.append((stretches.pop()[0] if goes_on else start, end))
    return [(start, end) for start, end in stretches if end - start >= _LEAST_DOUBTFUL_SECONDS]


def _video_to_show(operation: Operation, page: OutputFile) -> Path:
    """Give the recording or a copy. With study ids it is always a copy, since a name or metadata may tell who it is."""
    recording, copy = operation.recording, replace(page, path=page.path.with_suffix(SMALL_COPY_SUFFIX))
    files, made_from = recording.parts or [recording], (operation.id, COPIES_VERSION)
    if recording.images:
        copy.write(partial(write_small_copy_of_images, recording), made_from)
    elif not operation.is_anonymous and len(files) == 1 and plays_in_browsers(files[0]):
        return files[0].path
    else:
        copy.write(lambda target: write_small_copy(operation.timed_parts, target), made_from)
    return copy.path


def write_index(
    results: Sequence[Result], model: ModelDescription, pages: Mapping[str, Path], index: OutputFile
) -> None:
    order = review_order(results)
    _render(
        "index.html",
        index,
        title="Operations",
        marks="; ".join(filter(None, [model.caveat, "offline" if is_offline(model) else ""])),
        results=sorted(results, key=lambda each: order.get(each.name, len(results) + 1)),
        links={name: _link(page, index.path) for name, page in pages.items() if page.exists()},
        longest=max(each.seconds for each in results),
        phases=model.phases,
        colours=_colours(model.phases),
    )


def _colours(phases: Sequence[str]) -> list[str]:
    from mosformer.report.style import colours  # matplotlib takes a second to import

    return colours(len(phases))


def _link(file: Path, page: Path) -> str:
    return quote(os.fsencode(os.path.relpath(file.resolve(), page.parent.resolve())))


def _render(template: str, page: OutputFile, **values: object) -> None:
    text = _templates().get_template(template).render(disclaimer=NOT_A_DEVICE, **values)
    page.write(lambda path: write_text(path, text))


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("pages"))
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
