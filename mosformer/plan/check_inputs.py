"""The part of `mosformer check` that is about a dataset's videos or files of features, and their stores."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from tqdm import tqdm

from mosformer.datasets.alignment import overlap
from mosformer.datasets.features import FeatureLayout, find_mismatches, read_features
from mosformer.datasets.labels.reading import describe_origin
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.extraction import require_no_thumbnails
from mosformer.datasets.video.frames import LOOKS, advice_on_eye
from mosformer.datasets.video.parts import describe_order, time_parts
from mosformer.datasets.video.playback import Colouring, measure_seconds, open_video
from mosformer.errors import Findings, InputError, describe, list_some, noting
from mosformer.formats.phases import Phases
from mosformer.formats.stores import open_frames
from mosformer.migrations import has_earlier_decoding
from mosformer.migrations.frames import holds_same_frames
from mosformer.plan.data import PlannedData

_USUAL_SECONDS = 3300  # of the three datasets' videos, for those whose length is not known yet
_LENGTH_SLACK_SECONDS = 2


def check_videos(
    data: PlannedData, labels: Mapping[str, Phases], are_awaited: bool, findings: Findings
) -> dict[str, int]:
    """Returns each video's seconds, as far as they are known or can be guessed."""
    dataset = data.dataset
    if dataset.synthetic:
        findings.facts.append(f"{data.name}: {len(dataset.videos)} synthetic videos, which the workflow makes")
        return dict.fromkeys(data.videos, len(dataset.phases) * dataset.synthetic.seconds_per_phase)
    lengths = {video: len(open_frames(data.store(video))) for video in dataset.videos if video not in data.pending}
    _check_stores(data, list(lengths), findings)
    if not are_awaited:
        for video, file in _pending_files(data, findings):
            with noting(findings.problems):
                lengths[video] = _measure(file, len(labels.get(video, ())))
    _check_colours(data, findings)
    for video, phases in labels.items():
        with noting(findings.problems):
            if lengths.get(video) and video not in dataset.reviewed:
                (file,) = data.source.find([dataset.label_name(video)])
                overlap(phases, lengths[video], dataset, describe_origin(file, video, dataset))
    findings.facts.append(_describe_counts(data, len(lengths), len(labels)))
    return {video: lengths.get(video) or len(labels.get(video, range(_USUAL_SECONDS))) for video in data.videos}


def check_features(data: PlannedData, labels: Mapping[str, Phases], findings: Findings) -> dict[str, FeatureLayout]:
    layouts, layout = {}, data.dataset.feature_format
    assert layout
    for video in data.videos:
        if video not in data.pending:
            layouts[video] = FeatureLayout.of_store(open_frames(data.store(video)))
    for video, file in _pending_files(data, findings):
        with noting(findings.problems):
            _, layouts[video] = read_features(file, layout, data.dataset)
    findings.problems += find_mismatches(layouts, labels, data.dataset)
    findings.facts.append(_describe_counts(data, len(layouts), len(labels)))
    return layouts


def _measure(footage: SourceFile, labelled_seconds: int) -> int:
    """Return its seconds. A stated length is believed only if the labels agree."""
    if footage.parts:
        return math.ceil(time_parts(footage)[-1].end)
    if footage.images:
        require_no_thumbnails(footage)
        return len(footage.images)
    with open_video(footage) as (file, playback):
        seconds = playback.header.seconds
        if labelled_seconds and abs(seconds - labelled_seconds) > _LENGTH_SLACK_SECONDS:
            seconds = measure_seconds(file, playback)
    return math.ceil(seconds)


def _check_stores(data: PlannedData, videos: Iterable[str], findings: Findings) -> None:
    """Warn of the stores that hold both eyes of a stereo recording, or that their videos would no longer give."""
    differing = []
    for video in tqdm(videos, f"checking the stores of {data.name}", leave=False, disable=None, delay=2):
        store = open_frames(data.store(video))
        if advice := advice_on_eye(list(store[:: math.ceil(len(store) / LOOKS)]), eye=None):
            findings.warnings.append(f"{data.name}: {video} {advice}")
        if has_earlier_decoding(store) and (footage := data.input_at_hand(video)):
            try:
                if not holds_same_frames(store, footage):
                    differing.append(video)
                    findings.warnings.append(
                        f"{store.path}: {footage} would now give other frames than this store holds"
                    )
            except (InputError, OSError) as error:
                findings.warnings.append(f"{store.path}: its source would now be refused: {describe(error)}")
    if differing:
        listed = json.dumps([*data.dataset.extract_again, *differing], ensure_ascii=False)
        findings.warnings.append(
            f"{data.name}: to replace those stores by what a player shows, set `extract_again: {listed}` under "
            f"`datasets.{data.name}` and run the workflow. That makes the runs that used them stale"
        )


def _check_colours(data: PlannedData, findings: Findings) -> None:
    """Name the videos that keep other colours than a new project would give them."""
    colours = data.dataset.default_colours
    right = data.frames.with_colours(colours)
    if data.dataset.colours or data.frames == right:
        return
    if videos := [
        video for video in data.videos if any(each.differs(data.frames, right) for each in _colourings(data, video))
    ]:
        whose = "a player shows" if colours == "players" else "the dataset's makers extract"
        findings.warnings.append(
            f"{data.name}: the frames of {list_some(videos, 5)} keep the colours that this project began with, which "
            f"are not those that {whose}. To change over, set `colours: {colours}` under `datasets.{data.name}`. "
            "Frames and runs are then made anew beside the old ones, and each model keeps the colours of its training"
        )


def _colourings(data: PlannedData, video: str) -> Iterator[Colouring]:
    """Yield that of each of the video's files. One in an archive is not copied out for this: its store is asked."""
    footage = data.input_at_hand(video)
    if footage and footage.images:
        return
    with suppress(InputError, OSError):  # A video that cannot be read has been reported.
        if footage is None or footage.member:
            details = open_frames(data.store(video)).details
            yield Colouring._make(details.get(name, False) for name in Colouring._fields)
            return
        for file in footage.parts or [footage]:
            with open_video(file) as (_, playback):
                yield playback.stream.colouring


def _pending_files(data: PlannedData, findings: Findings) -> Iterator[tuple[str, SourceFile]]:
    with noting(findings.problems):
        data.source.find(data.input_names(data.pending))
    for video in tqdm(data.pending, f"measuring {data.name}", leave=False, disable=None, delay=2):
        for file in data.source.inputs(video, data.dataset)[:1]:
            if len(file.parts) > 1 or file.copies:
                findings.facts.append(describe_order(file))
            yield video, file


def _describe_counts(data: PlannedData, at_hand: int, labelled: int) -> str:
    return f"{data.name}: of {len(data.videos)} videos, {at_hand} are at hand and {labelled} have labels"
