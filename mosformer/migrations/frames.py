"""Whether a store from before there was a DECODING_VERSION holds the frames that its video gives now.

That decoding took the first video stream, closed the gaps in transport streams, misplaced some first frames, and lost
its clock when the pictures changed size. Most videos have none of this, which can be told without decoding all their
frames.
"""

from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import av
import numpy as np

from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.extraction import read_frames, require_no_thumbnails
from mosformer.datasets.video.playback import Playback, measure_seconds, open_video, video_streams
from mosformer.datasets.video.program import VideoFile
from mosformer.datasets.video.truncation import lacks_bytes
from mosformer.errors import InputError
from mosformer.formats.files import Format
from mosformer.formats.stores import Store
from mosformer.versions import DECODING_VERSION

COMPARISON_RECORD = Format("comparison record", 1)
_CODECS_THAT_RESIZE_BETWEEN_KEY_FRAMES = ("vp9", "av1", "vvc")
_LENGTH_SLACK_SECONDS = 2  # a gap that was closed had lasted over 10


def holds_same_frames(store: Store, footage: SourceFile) -> bool:
    """Compare a store with its video. That may mean reading all of it, so a match is recorded beside the store."""
    path = Path(f"{store.path}.compared.json")
    compared = {"sha256": store.sha256, "decoding_version": DECODING_VERSION}
    with suppress(InputError, OSError, KeyError):  # without a record that can be read, it is compared again
        if COMPARISON_RECORD.read_json(path)["compared"] == compared:
            return True
    if is_same := _compare(store, footage):
        with suppress(OSError):  # the results may be someone else's
            COMPARISON_RECORD.write_json(path, compared=compared)
    return is_same


def _compare(store: Store, footage: SourceFile) -> bool:
    if footage.images:
        require_no_thumbnails(footage)
        return True
    with open_video(footage) as (file, playback):
        # Another extent means other footage: images, where the letter case of its extension hid the video.
        may_differ = store.details.get("extent") != footage.extent or _may_differ(file, playback, len(store))
    return not may_differ or _has_same_frames(store, footage)


def _may_differ(file: VideoFile, playback: Playback, stored_seconds: int) -> bool:
    header = playback.header
    if playback.stream.number != 0 or playback.first_frame_at is not None or lacks_bytes(file.path, header.container):
        return True
    if header.is_broadcast and abs(measure_seconds(file, playback) - stored_seconds) > _LENGTH_SLACK_SECONDS:
        return True
    return _may_change_form(file, playback)


def _may_change_form(file: VideoFile, playback: Playback) -> bool:
    """Tell whether its frames may change in size or in their colour format."""
    if playback.stream.codec in _CODECS_THAT_RESIZE_BETWEEN_KEY_FRAMES:
        return True
    with suppress(av.FFmpegError), av.open(file.url, metadata_errors="replace") as container:
        video = video_streams(container)[playback.stream.number]
        video.codec_context.skip_frame = "NONKEY"
        frames = container.decode(video)
        forms = {(each.width, each.height, each.format.name, each.colorspace, each.color_range) for each in frames}
        return len(forms) != 1
    return True


def _has_same_frames(store: Store, footage: SourceFile) -> bool:
    pairs = zip_longest(store[:], read_frames(footage, store.settings))
    return all(np.array_equal(stored, decoded) for stored, decoded in pairs)
