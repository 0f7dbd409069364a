"""Gathering what the review pages show."""

import base64
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

import jinja2
import numpy as np

from mosformer.config.description import ModelDescription
from mosformer.datasets.recordings import SMALL_COPY_SUFFIX
from mosformer.datasets.video.copies import (
    COPIES_VERSION,
    plays_in_browsers,
    write_small_copy,
    write_small_copy_of_images,
)
from mosformer.formats.corrections import CORRECTION, CORRECTION_SUFFIX
from mosformer.formats.files import write_text
from mosformer.formats.phases import Phases, find_segments
from mosformer.methods.stages import is_offline
from mosformer.report.wording import NOT_A_DEVICE
from mosformer.use.study.cases import Case, Outcome, review_order
from mosformer.use.study.written import OutputFile


def write_page(case: Case, outcome: Outcome, page: OutputFile, index: Path | None) -> None:
    prediction, video = case.prediction, _video_to_show(case, page)
    percents = (100 * prediction.confidences).round().astype(np.uint8).tobytes()
    data = {
        "file": case.name + CORRECTION_SUFFIX,
        "stamp": {
            "format": CORRECTION.name,
            "version": CORRECTION.version,
            "video": case.name,
            "recording": case.recording_id,
        },
        "saved": case.correction.content.saved.isoformat() if case.correction else None,
        "replaces": [time.isoformat() for time in case.correction.content.replaces or []] if case.correction else [],
        "phases": list(prediction.names),
        "colours": _colours(prediction.names),
        "seconds": len(prediction.phases),
        "predicted": _starts(prediction.phases),
        "segments": _starts(case.result.phases),
        "confidence": base64.b64encode(percents).decode(),
        "doubtBelow": round(100 * case.doubt_below),
        "doubtful": case.doubtful_stretches(),
        "parts": [part._asdict() for part in prediction.parts],
    }
    links = {"video": video and _link(video, page.path), "index": index and _link(index, page.path)}
    _render("page.html", page, title=prediction.title, flags=outcome.flags, data=data, **links)


def _starts(phases: Phases) -> list[dict[str, int]]:
    return [{"start": start, "phase": phase} for start, _, phase in find_segments(phases)]


def _video_to_show(case: Case, page: OutputFile) -> Path | None:
    """With study ids it is always a copy, since the recording's name and metadata may tell who it is of."""
    recording, copy = case.recording, replace(page, path=page.path.with_suffix(SMALL_COPY_SUFFIX))
    made_from = case.recording_id, COPIES_VERSION
    if case.prediction.caveat:  # it is of features
        return None
    if recording.images:
        copy.write(partial(write_small_copy_of_images, recording), made_from)
    elif (
        not case.is_anonymous
        and len(recording.parts) <= 1
        and plays_in_browsers(file := (*recording.parts, recording)[0])
    ):
        return file.path
    else:
        copy.write(lambda target: write_small_copy(case.timed_parts, target), made_from)
    return copy.path


def write_index(
    outcomes: Sequence[Outcome], model: ModelDescription, pages: Mapping[str, Path], index: OutputFile
) -> None:
    order = review_order(outcomes)
    _render(
        "index.html",
        index,
        title="Operations",
        marks="; ".join(filter(None, [model.caveat, "offline" if is_offline(model) else ""])),
        outcomes=sorted(outcomes, key=lambda each: order.get(each.name, len(outcomes) + 1)),
        links={name: _link(page, index.path) for name, page in pages.items() if page.exists()},
        longest=max(each.seconds for each in outcomes),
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
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
