"""A copy of the video with its phases as chapters and subtitles."""

import logging
import math
import re
import tempfile
from pathlib import Path

from mosformer.datasets.video.copies import copied_together, encoded_together, write_video
from mosformer.errors import InputError
from mosformer.use.outputs import write_subtitles
from mosformer.use.study.cases import Case

log = logging.getLogger(__name__)

CHAPTERS_MARK = "Chapters by mosformer"
_USUAL_FPS = 25
_ENCODING = ("-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-c:a", "aac")


def write_chapters(case: Case, path: Path) -> None:
    """With study ids only the pictures are taken, and encoded anew.

    Names are spoken in theatre, and recorders write them into the metadata and into the video stream itself.
    """
    if case.recording.images:
        raise InputError(f"{case.recording}: is a folder of images, so there is no video to add chapters to")
    parts = case.timed_parts
    with_sound = not case.is_anonymous and any("audio" in part.playback.header.kinds for part in parts)
    # Parts are copied beside the output, where there is room. With study ids none is, and such folders are deleted.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=None if case.is_anonymous else path.parent) as folder:
        subtitles, chapters = Path(folder, "phases.vtt"), Path(folder, "chapters.txt")
        write_subtitles(case.result, subtitles)
        chapters.write_text(_as_metadata(case), "utf-8")

        def write(inputs: list[str], streams: list[str]) -> None:
            first = inputs.count("-i")
            added = ["-i", f"file:{subtitles}", "-i", f"file:{chapters}"]
            mapping = (
                f"-map {first} -c:s ass -disposition:s default -map_chapters {first + 1} -map_metadata {first + 1}"
            )
            bare = ["-map_metadata:s", "-1"] if case.is_anonymous else []
            write_video([*inputs, *added, *streams, *mapping.split(), *bare], path, case.recording)

        if not case.is_anonymous:
            try:
                return write(*copied_together(parts, Path(folder), with_sound))
            except InputError as cause:
                log.warning("%s: cannot be copied, and is encoded again, which is slow: %s", case.recording, cause)
        fps = max(part.playback.stream.fps for part in parts) or _USUAL_FPS
        inputs, streams = encoded_together(parts, fps, math.inf, with_sound)
        return write(inputs, [*streams, *_ENCODING])


def _as_metadata(case: Case) -> str:
    def escaped(text: str) -> str:
        # ffmpeg takes a line that ends in a backslash to go on, even if that backslash is escaped.
        return re.sub(r"([=;#\\])", r"\\\1", re.sub(r"\\$", r"\\ ", " ".join(text.split())))

    lines = [";FFMETADATA1", f"title={escaped(case.result.title)}", f"comment={CHAPTERS_MARK}"]
    for each in case.result.segments():
        lines += ["[CHAPTER]", "TIMEBASE=1/1", f"START={each['start']}", f"END={each['end']}"]
        lines.append(f"title={escaped(each['phase_name'])}")
    return "\n".join(lines) + "\n"
