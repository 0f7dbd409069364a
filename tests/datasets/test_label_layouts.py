"""Random timelines, written as other datasets and tools write them, read back equal."""

import json

import numpy as np
import pytest

from mosformer.config.dataset import Dataset
from mosformer.datasets.labels.reading import read_labels
from mosformer.datasets.source_files import SourceFile
from mosformer.formats.phases import ended_at, find_segments

PHASES = ["Access", "Clip and cut", "Déjà vu", "Closure"]
VIDEOS = ["P1_12", "P11_2", "case 3"]
RATES = dict(zip(VIDEOS, [5, 10, 4], strict=True))


def describe(**labels):
    return Dataset(phases=PHASES, labels=labels, splits={"train": VIDEOS[:2], "test": VIDEOS[2:]})


def random_timeline(rng):
    """Every phase occurs, and some come back."""
    order = np.resize(rng.permutation(4), rng.integers(4, 8))
    return order.repeat(rng.integers(2, 30, len(order)))


def named_segments(timeline):
    return [(start, stop, PHASES[phase]) for start, stop, phase in find_segments(timeline)]


def lines(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def clock(second):
    return f"00:{second // 60:02}:{second % 60:02}.000"


# Each of these writes one video's file.


def one_label_a_line(video, timeline, rng):
    spellings = [PHASES, range(4), range(1, 5)][rng.integers(3)]
    return "Phase\n" * rng.integers(2) + lines([spellings[phase]] for phase in timeline.repeat(RATES[video]))


def ms_tcn_result(video, timeline, rng):
    return "### Frame level recognition: ###\n" + " ".join(PHASES[phase] for phase in timeline.repeat(RATES[video]))


def json_list(video, timeline, rng):
    return json.dumps({"fps": RATES[video], "labels": timeline.repeat(RATES[video]).tolist()})


def frames_at_own_rate(video, timeline, rng):
    return lines(enumerate(timeline.repeat(RATES[video])))


def frames_with_stated_rate(video, timeline, rng):
    return f"# fps: {RATES[video]}\nframe,phase\n" + frames_at_own_rate(video, timeline, rng)


def durations(video, timeline, rng):
    rows = [(start, stop - start, name) for start, stop, name in named_segments(timeline)]
    return lines([(rng.choice(["Start (s)", "second"]), "Duration (s)", "Phase"), *rows])


def time_and_end(video, timeline, rng):
    rows = [(name, 60 * start, 60 * stop, start, stop) for start, stop, name in named_segments(timeline)]
    return lines([("phase", "frame", "endFrame", "sec", "endSec"), *rows])


def change_points_with_end(video, timeline, rng):
    rows = [(clock(start), name) for start, _, name in named_segments(timeline)]
    last = (clock(len(timeline)), "") if rng.integers(2) else (clock(len(timeline) - 1), rows[-1][1])
    return lines([(rng.choice(["Time", "Start"]), "Phase"), *rows, last])


def boris_events(video, timeline, rng):
    title = [("Observation id", video), (), ("Time offset (s)", 0.0), ()]
    header = ("Time", "Media file path", "Total length", "FPS", "Subject", "Behavior", "Comment", "Status")
    rows = [
        (f"{time:.3f}", f"C:/videos/{video}.mp4", len(timeline), 25.0, "", name, "", status)
        for start, stop, name in named_segments(timeline)
        for time, status in ((start, "START"), (stop - rng.choice([0, 0.001]), "STOP"))
    ]
    return lines([*title, header, *rows], rng.choice([",", "\t"]))


def elan_forms(rng):
    forms = {"hh:mm:ss.ms": clock, "ss.msec": float, "msec": lambda second: 1000 * second}
    return {name: forms[name] for name in list(forms)[rng.integers(2) :][: rng.integers(1, 4)]}


def elan_without_header(video, timeline, rng):
    forms, count, participant = elan_forms(rng).values(), rng.integers(2, 4), rng.choice(["", "Ann"])
    rows = [
        (tier, participant, *(form(time) for time in (start, stop, stop - start)[:count] for form in forms), name)
        for tier, segments in {"stage": named_segments(timeline), "tools": [(1, 3, "Hook")]}.items()
        for start, stop, name in segments
    ]
    return lines(rows, "\t")


def elan_with_header(video, timeline, rng):
    forms = elan_forms(rng)
    header = [*(f"{time} - {form}" for time in ("Begin Time", "End Time", "Duration") for form in forms), "default"]
    rows = [
        (*(form(time) for time in (start, stop, stop - start) for form in forms.values()), name)
        for start, stop, name in named_segments(timeline)
    ]
    return lines([header, *rows], "\t")


@pytest.mark.parametrize(
    ("write", "settings"),
    [
        (one_label_a_line, {"fps": RATES}),
        (ms_tcn_result, {"fps": RATES}),
        (json_list, {"file": "{video}.json"}),
        (frames_at_own_rate, {"fps": RATES}),
        (frames_with_stated_rate, {}),
        (durations, {}),
        (time_and_end, {"fps": 60}),
        (change_points_with_end, {}),
        (boris_events, {}),
        (elan_without_header, {}),
        (elan_with_header, {}),
    ],
)
def test_a_file_for_each_video(tmp_path, write, settings):
    dataset = describe(**{"file": "{video}.txt", **settings})
    files = {video: SourceFile(tmp_path / dataset.label_name(video)) for video in VIDEOS}
    for seed in range(10):
        rng = np.random.default_rng(seed)
        timelines = {video: random_timeline(rng) for video in VIDEOS}
        for video, timeline in timelines.items():
            style = np.random.default_rng(seed)  # the same for all the files of a dataset
            files[video].path.write_text(write(video, timeline, style), "utf-8")
        np.testing.assert_equal(read_labels(files, dataset), timelines, f"seed {seed}")


# Each of these writes one file for all videos.


def change_points(timelines):
    rows = [
        (video, RATES[video] * start, phase + 1)
        for video, timeline in timelines.items()
        for start, _, phase in find_segments(timeline)
    ]
    return lines([("VideoID", "FrameNo", "Phase"), *rows], ";")


def image_names(timelines):
    rows = [(f"{video}_{at}.png", phase) for video, timeline in timelines.items() for at, phase in enumerate(timeline)]
    return lines([("path", "label"), *rows])


def images_in_folders(timelines):
    return lines(
        (f"frames/{video}/frame_{at + 1:06}.jpg", phase)
        for video, timeline in timelines.items()
        for at, phase in enumerate(timeline)
    )


def boris_aggregated(timelines):
    rows = [
        ("first pass", f"{video}.mp4", 25.0, name, "STATE", f"{start:.3f}", f"{stop:.3f}", f"{stop - start:.3f}")
        for video, timeline in timelines.items()
        for start, stop, name in named_segments(timeline)
    ]
    header = [
        "Observation id",
        "Media file",
        "FPS",
        "Behavior",
        "Behavior type",
        "Start (s)",
        "Stop (s)",
        "Duration (s)",
    ]
    return lines([header, *rows], "\t")


def activitynet(timelines):
    def annotations(timeline):
        return [{"segment": [start, stop], "label": name} for start, stop, name in named_segments(timeline)]

    videos = {video: {"subset": "training", "annotations": annotations(each)} for video, each in timelines.items()}
    return json.dumps({"version": "1.3", "taxonomy": [{"nodeName": "Access"}], "database": videos})


@pytest.mark.parametrize(
    ("write", "settings"),
    [
        (change_points, {"fps": RATES}),
        (image_names, {"fps": 1}),
        (images_in_folders, {"fps": 1, "first_frame": 1}),
        (boris_aggregated, {}),
        (activitynet, {"file": "all.json", "unit": "seconds"}),
    ],
)
def test_one_file_for_all_videos(tmp_path, write, settings):
    dataset = describe(**{"file": "all.txt", **settings})
    file = SourceFile(tmp_path / dataset.labels.file)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        timelines = {video: random_timeline(rng) for video in VIDEOS}
        file.path.write_text(write(timelines), "utf-8")
        labels = read_labels(dict.fromkeys(VIDEOS, file), dataset)
        ended = {video: ended_at(phases, len(timelines[video])) for video, phases in labels.items()}
        np.testing.assert_equal(ended, timelines, f"seed {seed}")
