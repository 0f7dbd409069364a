"""The part of `mosformer check` that is about a dataset's videos or files of features, and their stores."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping

from tqdm import tqdm

from mosformer.datasets.alignment import overlap
from mosformer.datasets.digests import has_earlier_decoding
from mosformer.datasets.features.reading import FeatureLayout, find_misfits, read_features
from mosformer.datasets.labels.reading import describe_origin
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.decoding import open_video
from mosformer.datasets.video.earlier_stores import Comparison, compare_with_footage
from mosformer.datasets.video.extraction import require_no_thumbnails
from mosformer.datasets.video.parts import describe_order, time_parts
from mosformer.datasets.video.playback import measure_seconds
from mosformer.errors import InputError, describe, list_some, noting
from mosformer.formats.phases import Phases
from mosformer.formats.stores import open_frames
from mosformer.plan.data import PlannedData
from mosformer.plan.findings import Findings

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
    untagged = _check_stores(data, list(lengths), findings)
    if not are_awaited:
        for video, file in _pending_files(data, findings):
            with noting(findings.problems):
                lengths[video], is_untagged_hd = _measure(file, len(labels.get(video, ())))
                if is_untagged_hd:
                    untagged.append(video)
    if untagged and dataset.untagged_hd_colour != "bt709":
        findings.warnings.append(_colour_advice(data, untagged))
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
    findings.problems += find_misfits(layouts, labels, data.dataset)
    findings.facts.append(_describe_counts(data, len(layouts), len(labels)))
    return layouts


def _measure(footage: SourceFile, labelled_seconds: int) -> tuple[int, bool]:
    """Its seconds, and whether it is untagged HD video. A stated length is believed only if the labels agree."""
    if footage.parts:
        parts = time_parts(footage)
        return math.ceil(parts[-1].end), any(part.playback.stream.is_untagged_hd for part in parts)
    if footage.images:
        require_no_thumbnails(footage)
        return len(footage.images), False
    with open_video(footage) as (file, playback):
        seconds = playback.header.seconds
        if labelled_seconds and abs(seconds - labelled_seconds) > _LENGTH_SLACK_SECONDS:
            seconds = measure_seconds(file, playback)
    return math.ceil(seconds), playback.stream.is_untagged_hd


def _check_stores(data: PlannedData, videos: Iterable[str], findings: Findings) -> list[str]:
    """Warns of the stores that their videos would no longer give. Returns those videos that are untagged HD."""
    differing, untagged = [], []
    for video in tqdm(videos, f"checking the stores of {data.name}", leave=False, disable=None, delay=2):
        store = open_frames(data.store(video))
        comparison = Comparison(has_same_frames=True, is_untagged_hd=store.details.get("is_untagged_hd", False))
        if has_earlier_decoding(store) and (footage := data.input_at_hand(video)):
            try:
                comparison = compare_with_footage(store, footage)
            except (InputError, OSError) as error:
                findings.warnings.append(f"{store.path}: its source would now be refused: {describe(error)}")
            if not comparison.has_same_frames:
                differing.append(video)
                findings.warnings.append(f"{store.path}: {footage} would now give other frames than this store holds")
        if comparison.is_untagged_hd:
            untagged.append(video)
    if differing:
        listed = json.dumps([*data.dataset.extract_again, *differing], ensure_ascii=False)
        findings.warnings.append(
            f"{data.name}: to replace those stores by what a player shows, set `extract_again: {listed}` under "
            f"`datasets.{data.name}` and run the workflow. That makes the runs that used them stale"
        )
    return untagged


def _colour_advice(data: PlannedData, videos: list[str]) -> str:
    return (
        f"{data.name}: HD videos that name no colour matrix ({list_some(videos, 5)}) are decoded as BT.601, but "
        f"players show them as BT.709. For new work, set `untagged_hd_colour: bt709` under `datasets.{data.name}`. "
        "Frames and runs are then made anew, and each model keeps the colours that it was trained on"
    )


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
