"""Decoding only some seconds of a recording, by going straight to the key frames before them.

This is for recordings in good order. Whatever is odd about one raises `CannotSeek`, and is left to ffmpeg's decoding of
every frame, which knows how to work around it or to word it.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from functools import lru_cache
from itertools import chain, groupby, islice
from queue import Empty, SimpleQueue
from typing import NamedTuple, TypeVar

import av
import av.filter
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.decoding import ROUNDING_SLACK_SECONDS, ends_early, is_cut, picture_filters
from mosformer.datasets.video.frames import SECONDS_BETWEEN_LOOKS, prepare_frame, warn_of_stereo
from mosformer.datasets.video.parts import TimedPart, as_streams, seconds_of
from mosformer.datasets.video.playback import (
    CONTAINERS_WITHOUT_DISPLAY_TIMES,
    Colouring,
    Playback,
    open_video,
    time_of_first_frame,
    video_streams,
)
from mosformer.datasets.video.program import VideoFile
from mosformer.datasets.video.truncation import REORDERED_FRAMES
from mosformer.formats.phases import MAX_SECONDS
from mosformer.formats.stores import Pixels

Item = TypeVar("Item")
Result = TypeVar("Result")
Glance = tuple[int, Pixels]  # a second, and a frame from it or from less than a second before it

_PACKET = np.dtype([("pts", int), ("duration", int), ("size", int), ("is_key", bool), ("is_shown", bool)])
_LONGEST_STEP = 1.5  # from one glance to the next, as a multiple of the usual one, if that reaches a key frame
_MOST_DECODED = 0.5  # of a video's frames, for its glances. Beyond that, going back for a closer look would not pay


class CannotSeek(Exception):
    """The recording has to be decoded from its start to its end."""


def in_parallel(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, prepare: Callable[[], object] | None = None
) -> Generator[Result]:
    """Map a function in order, only a few items ahead of their use. Each thread calls `prepare` first."""
    with ThreadPoolExecutor(threads, initializer=prepare) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)


class _Index:
    """A video's packets in the order of the file, and when a player shows their frames.

    A frame is known by its packet's number.
    """

    def __init__(self, file: VideoFile, playback: Playback) -> None:
        self.file, self.playback = file, playback
        with self.open() as video:
            if video.codec_context.has_b_frames and playback.header.container in CONTAINERS_WITHOUT_DISPLAY_TIMES:
                raise CannotSeek("it does not say when its frames are shown")
            first = next(video.container.decode(video), None)  # type: ignore[attr-defined]
        with self.open() as video:
            self.packets, self.tick = np.fromiter(_describe_packets(video), _PACKET), float(video.time_base or 0)
        pts, self.keys = self.packets["pts"], np.flatnonzero(self.packets["is_key"])
        if first is None or first.pts not in pts:
            raise CannotSeek("its first picture has no key frame")
        self.size, self.in_time = (first.width, first.height), np.argsort(pts)
        self.shown = self.in_time[(self.packets["is_shown"] & (pts >= first.pts))[self.in_time]]
        self.times = (pts - first.pts) * self.tick + time_of_first_frame(file, playback)
        self.end = float(self.times[self.shown[-1]] + self.packets["duration"][-1] * self.tick)
        self._require_order()

    def _require_order(self) -> None:
        header, steps = self.playback.header, np.diff(self.times[self.in_time])
        is_reordered_far = np.abs(self.in_time - np.arange(len(self.in_time))) > REORDERED_FRAMES
        if is_reordered_far.any() or not np.all((steps > 0) & (steps <= self.playback.longest_gap)):
            raise CannotSeek("its clock jumps")
        seconds = math.ceil(self.end)
        is_short = len(header.kinds) == 1 and ends_early(self.playback, seconds)  # or else the sound may be longer
        if is_short or seconds > MAX_SECONDS or is_cut(self.file, self.playback, seconds):
            raise CannotSeek("its length is in doubt")

    @contextmanager
    def open(self) -> Iterator[av.VideoStream]:
        with av.open(self.file.url, metadata_errors="replace") as container:
            video = video_streams(container)[self.playback.stream.number]
            if not video.codec_context:
                raise CannotSeek("PyAV has no decoder for it")
            video.codec_context.thread_count = 1  # Threads each take their own key frames instead.
            yield video

    def on_screen(self, times: NDArray[np.float64]) -> NDArray[np.int64]:
        later = np.searchsorted(self.times[self.shown], times + ROUNDING_SLACK_SECONDS, side="right")
        return self.shown[np.maximum(later - 1, 0)]

    def key_before(self, frames: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the key frame at which the decoding of each must begin."""
        later = np.searchsorted(self.times[self.keys], self.times[frames], side="right")
        return self.keys[np.maximum(later - 1, 0)]

    def count_decoded(self, frames: NDArray[np.int64]) -> int:
        """Count the frames that it takes to get to these."""
        last = np.full(len(self.packets), -1)
        np.maximum.at(last, keys := self.key_before(frames), frames)
        return int((last[np.unique(keys)] - np.unique(keys) + 1).sum())

    def decode(self, video: av.VideoStream, key: int, frames: Sequence[int]) -> Iterator[av.VideoFrame]:
        """Decode these frames, which follow one key frame, and give each once, in the order of time."""
        wanted, decoder = set(self.packets["pts"][list(frames)].tolist()), video.codec_context
        for packet in chain(islice(self._packets_from(video, key), max(frames) - key + 1), [None]):
            decoder.skip_frame = "NONREF" if packet and packet.pts not in wanted else "DEFAULT"
            for frame in decoder.decode(packet):
                if frame.is_corrupt:
                    raise CannotSeek("a frame is damaged")
                if (frame.width, frame.height) != self.size:
                    raise CannotSeek("its resolution changes")
                if wanted and frame.pts == min(wanted):
                    wanted.remove(frame.pts)
                    yield frame
        if wanted:
            raise CannotSeek("a key frame does not stand alone")

    def _packets_from(self, video: av.VideoStream, key: int) -> Iterator[av.Packet]:
        """Some containers seek by the time of decoding, and so land behind the frame unless they aim before it."""
        pts, size = (int(self.packets[field][key]) for field in ("pts", "size"))
        for aim in (pts, int(self.packets["pts"][max(key - REORDERED_FRAMES, 0)] - 1 / self.tick)):
            video.container.seek(aim, stream=video)  # type: ignore[attr-defined]
            packets = video.container.demux(video)  # type: ignore[attr-defined]
            found = next((packet for packet in packets if packet.pts is not None and packet.pts >= pts), None)
            if found is not None and (found.pts, found.size) == (pts, size):
                return chain([found], packets)
        raise CannotSeek("seeking misses a key frame")


def _describe_packets(video: av.VideoStream) -> Iterator[tuple[int, int, int, bool, bool]]:
    """Give a row of `_PACKET` for each, from the first key frame on."""
    has_begun = False
    for packet in video.container.demux(video):  # type: ignore[attr-defined]
        has_begun |= packet.is_keyframe
        if packet.size and has_begun:
            if packet.pts is None or packet.is_corrupt:
                raise CannotSeek("a packet is damaged or has no time")
            yield packet.pts, packet.duration or 0, packet.size, packet.is_keyframe, not packet.is_discard


class _Part(NamedTuple):
    """This is one video of a recording, with the recording's seconds that fall into it."""

    video: _Index
    seconds: range
    start: float  # on the recording's clock, less the frames' offset

    def frames_at(self, seconds: Sequence[int]) -> NDArray[np.int64]:
        return self.video.on_screen(np.array(seconds) - self.start)

    def glances(self, every: int) -> dict[int, int]:
        """Choose its first and last second and one about `every` so many between, each with its frame."""
        index, (first, last) = self.video, (self.seconds[0], self.seconds[-1])
        keys = np.intersect1d(index.keys, index.shown)
        due = np.ceil(index.times[keys] + self.start - ROUNDING_SLACK_SECONDS).astype(int)
        key_at, seconds = dict(zip(due.tolist(), keys.tolist(), strict=True)), [first]
        steps = sorted(range(1, int(_LONGEST_STEP * every) + 1), key=lambda step: abs(step - every))
        while (second := seconds[-1]) < last:
            seconds.append(min(second + next((step for step in steps if second + step in key_at), every), last))
        exact = self.frames_at(seconds).tolist()
        return {second: key_at.get(second, frame) for second, frame in zip(seconds, exact, strict=True)}


class SeekingReader:
    """It decodes the seconds that it is asked for, on several threads."""

    def __init__(self, parts: Sequence[_Part], title: str, settings: FrameSettings, every: int, threads: int) -> None:
        self.parts, self.title, self.settings, self.every, self.threads = parts, title, settings, every, threads
        self.colouring = Colouring.of_any(part.video.playback for part in parts)
        self._glances = [part.glances(every) for part in parts]
        self.rough_seconds: Sequence[int] = [
            second
            for part, glances in zip(parts, self._glances, strict=True)
            for second, own in zip(glances, part.frames_at(list(glances)), strict=True)
            if glances[second] != own
        ]
        self.decoded_frames, self.all_frames = 0, sum(len(part.video.packets) for part in parts)
        needed = (
            part.video.count_decoded(np.array(list(glances.values())))
            for part, glances in zip(parts, self._glances, strict=True)
        )
        if sum(needed) > _MOST_DECODED * self.all_frames:
            raise CannotSeek("its key frames are rare")

    def glances(self) -> Iterator[Glance]:
        looks = list(self._glances[0].values())[:: math.ceil(SECONDS_BETWEEN_LOOKS / self.every)]
        with closing(self._read(self.parts[0].video, looks, lambda picture: picture)) as pictures:
            warn_of_stereo(pictures, self.settings.eye, self.title)
        length = self.parts[-1].seconds.stop
        with tqdm(desc=self.title, total=length, unit=" s", leave=False, disable=None, delay=2) as progress:
            for part, glances in zip(self.parts, self._glances, strict=True):
                frames = self._read(part.video, list(glances.values()), self._prepare)
                for second, frame in zip(glances, frames, strict=True):
                    progress.update(second - progress.n)
                    yield second, frame

    def frames_at(self, seconds: Sequence[int]) -> Iterator[Pixels]:
        for part in self.parts:
            if own := [second for second in seconds if second in part.seconds]:
                yield from self._read(part.video, part.frames_at(own).tolist(), self._prepare)

    def _prepare(self, picture: Pixels) -> Pixels:
        return prepare_frame(picture, self.settings)

    def _read(self, index: _Index, frames: list[int], finish: Callable[[Pixels], Pixels]) -> Generator[Pixels]:
        """Give these frames, which are in the order of time and may repeat."""
        filters, idle = picture_filters(index.playback, self.settings), SimpleQueue[av.VideoStream]()

        def read_group(group: tuple[int, list[int]]) -> list[Pixels]:
            key, wanted = group
            video = idle.get()
            try:
                found = {each.pts: finish(_as_picture(each, filters)) for each in index.decode(video, key, wanted)}
            finally:
                idle.put(video)
            return [found[pts] for pts in index.packets["pts"][wanted]]

        keyed = groupby(zip(index.key_before(np.array(frames)).tolist(), frames, strict=True), lambda pair: pair[0])
        groups = [(key, [frame for _, frame in pairs]) for key, pairs in keyed]
        self.decoded_frames += index.count_decoded(np.array(frames))
        with ExitStack() as opened:
            for _ in range(threads := min(self.threads, len(groups))):
                idle.put(opened.enter_context(index.open()))
            for pictures in opened.enter_context(closing(in_parallel(read_group, groups, threads))):
                yield from pictures


def _as_picture(frame: av.VideoFrame, filters: Sequence[str]) -> Pixels:
    idle = _idle_graphs(frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range, *filters)
    try:
        graph = idle.get_nowait()
    except Empty:
        graph = av.filter.Graph()
        graph.threads = 1
        source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
        steps = [graph.add(*each.split("=", 1)) for each in (*filters, "format=rgb24", "buffersink")]
        graph.link_nodes(source, *steps).configure()
    graph.vpush(frame)
    picture = graph.vpull()
    idle.put(graph)
    return np.asarray(picture.to_ndarray(), np.uint8)


@lru_cache(maxsize=8)
def _idle_graphs(*form: object) -> SimpleQueue[av.filter.Graph]:
    """Filters are used again, since each graph holds a whole picture until the garbage collector comes by."""
    return SimpleQueue()


@contextmanager
def open_for_seeking(
    footage: SourceFile, parts: Sequence[TimedPart], settings: FrameSettings, every: int, threads: int
) -> Iterator[SeekingReader]:
    """Open a video or, if it has any, its `parts`. `CannotSeek` may also come later, while it is read."""
    try:
        with ExitStack() as opened:

            def indexed(video: SourceFile) -> _Index:
                return _Index(*opened.enter_context(open_video(video)))

            if parts:
                timed = [(indexed(part.file), part.start, part.end) for part in as_streams(parts)]
            else:
                timed = [(index := indexed(footage), 0.0, index.end)]
            own = [
                _Part(index, seconds_of(start, end, settings), start - settings.offset) for index, start, end in timed
            ]
            if not (own := [part for part in own if part.seconds]):
                raise CannotSeek("it has no frame for second 0")
            yield SeekingReader(own, footage.name, settings, every, threads)
    except av.FFmpegError as error:
        raise CannotSeek(error.strerror) from error
