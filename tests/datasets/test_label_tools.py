"""Label files as annotation tools, video editors and spreadsheets write them."""

import numpy as np
import openpyxl
import pytest

from mosformer import InputError
from mosformer.config.dataset import Dataset
from mosformer.datasets.labels.reading import read_one_label_file
from mosformer.formats.files import decode_text

PHASES = ["Access", "Präparation", "Closure"]
SEGMENTS = [(0, 3, "Access"), (3, 7, "Präparation"), (7, 9, "Closure")]
EXPECTED = [0, 0, 0, 1, 1, 1, 1, 2, 2]


def dataset(**labels):
    return Dataset(phases=PHASES, labels={"file": "{video}.csv", **labels}, splits={"train": "op1", "test": "op2"})


@pytest.fixture
def read(tmp_path):
    def run(*rows, video="", encoding="utf-8", delimiter=",", **labels):
        text = "".join(delimiter.join(map(str, row)) + "\r\n" for row in rows)
        (path := tmp_path / "op1.csv").write_bytes(text.encode(encoding))
        return read_one_label_file(path, dataset(**labels), video).tolist()

    return run


def test_excels_western_csv(read):
    assert read(("Start (s)", "End (s)", "Phase"), *SEGMENTS, encoding="cp1252", delimiter=";") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_any_western_text_is_decoded_as_it_was_saved(encoding):
    rng = np.random.default_rng(0)
    words = ["Präparation", "Déjà vu", "Öffnung", "à", "µ", "Größe", "œsophage", "€", "„x“", "±5°", "0,5", "Access"]
    for _ in range(200):
        text = rng.choice(["", "0;"]) + rng.choice(list(";\t\n ")).join(rng.choice(words, rng.integers(1, 9)))
        assert decode_text(text.encode(encoding), "a.csv") == text


@pytest.mark.parametrize("offset", [6, -2.5, 0])
def test_boris_adds_the_observations_offset_to_every_time(read, offset):
    events = [
        (time + offset, name, status)
        for start, stop, name in SEGMENTS
        for time, status in ((start, "START"), (stop, "STOP"))
    ]
    header = ("Time", "Behavior", "Status")
    assert read(("Time offset (s)", *header), *((offset, *event) for event in events)) == EXPECTED
    retyped = ("TIME OFFSET \N{FULLWIDTH LEFT PARENTHESIS}S\N{FULLWIDTH RIGHT PARENTHESIS}", *map(str.upper, header))
    assert read(retyped, *((offset, *event) for event in events)) == EXPECTED
    assert read(("Observation id", "op1"), ("Time offset (s)", offset), (), header, *events) == EXPECTED
    aggregated = [(offset, name, start + offset, stop + offset, stop - start) for start, stop, name in SEGMENTS]
    assert read(("Time offset (s)", "Behavior", "Start (s)", "Stop (s)", "Duration (s)"), *aggregated) == EXPECTED


def test_an_observation_over_several_files_is_one_operation(read):
    media = ["part1.mp4", "part2.mp4", "part2.mp4"]
    rows = [("op1", file, *segment) for file, segment in zip(media, SEGMENTS, strict=True)]
    table = [("Observation id", "Media file", "Start (s)", "Stop (s)", "Behavior"), *rows]
    table.append(("second look", "op2.mp4", 0, 2, "Closure"))
    assert read(*table, file="all.csv", video="op1") == EXPECTED
    assert read(*table, file="all.csv", video="op2") == [2, 2]
    with pytest.raises(InputError, match=r"part2\.mp4 is one of several files of the observation 'op1'"):
        read(*table, file="all.csv", video="part2")


def test_times_run_on_even_if_only_a_later_file_has_events(read):
    header = ("Observation id", "Media duration (s)", "Media file name", "Start (s)", "Stop (s)", "Behavior")
    with pytest.raises(InputError, match="one of several files"):
        read(header, ("op1", "10.0;22.0", "part2.mp4", 10, 32, "Closure"), file="all.csv", video="part2")


@pytest.mark.parametrize("times", [["Time"], ["Start (s)", "Stop (s)"]])
def test_point_events_are_change_points(read, times):
    rows = [(name, "POINT", *[start] * len(times)) for start, _, name in SEGMENTS]
    table = [("Behavior", "Behavior type", *times), *rows]
    assert read(*table, change_points=True) == EXPECTED[:8]
    with pytest.raises(InputError, match=r"POINT.*labels\.change_points"):
        read(*table)


def test_a_merged_cell_holds_for_all_of_its_rows(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    workbook.active.merge_cells("A1:A9")
    sheet = workbook.create_sheet("Phases & steps")
    sheet.append(["Operation 1"])
    sheet.append(["Start (s)", "End (s)", "Step", "Phase"])
    for row in [(0, 1, "a", "Access"), (1, 3, "b"), (3, 4, "c", "Präparation"), (4, 5), (5, 7), (7, 9, "", "Closure")]:
        sheet.append(row)
    for cells in ("A1:D1", "D3:D4", "D5:D7"):
        sheet.merge_cells(cells)
    workbook.save(path := tmp_path / "op1.xlsx")
    assert read_one_label_file(path, dataset()).tolist() == EXPECTED


@pytest.mark.parametrize(
    ("header", "settings"),
    [
        ([("Begin Time - PAL", "End Time - PAL", "default")], {}),
        ([("Begin Time - PAL", "End Time - PAL", "default")], {"fps": 50}),
        ([("Start timecode", "End timecode", "Phase")], {"fps": 25}),
        ([], {"fps": 25}),
    ],
)
def test_timecodes_with_frames(read, header, settings):
    times = ["00:00:00:00", "00:00:02:13", "00:00:07:00", "00:00:08:24"]
    assert read(*header, *zip(times, times[1:], PHASES, strict=False), **settings) == EXPECTED


@pytest.mark.parametrize(("end", "seconds"), [("01:00:00:00", 3604), ("01:00:00;00", 3600)])
def test_only_a_drop_frame_timecode_keeps_to_the_clock(read, end, seconds):
    assert len(read(("Start", "End", "Phase"), ("00:00:00:00", end, "Access"), delimiter="\t", fps=29.97)) == seconds


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, r"line 2: '00:00:00:00' counts frames.*labels\.fps"), ({"fps": 25}, "line 2: '00:00:01:40' has frame 40")],
)
def test_a_timecode_needs_its_frame_rate(read, settings, message):
    with pytest.raises(InputError, match=message):
        read(("Start", "End", "Phase"), ("00:00:00:00", "00:00:01:40", "Access"), **settings)


@pytest.mark.parametrize("name", ["07_2_{:04}", "op1/frame{}", "op1-{:06}"])
@pytest.mark.parametrize("header", [[("Frame", "Phase")], [("image", "label")], []])
def test_image_names_need_no_extension(read, header, name):
    rows = [(name.format(second + 1), PHASES[phase]) for second, phase in enumerate(EXPECTED)]
    assert read(*header, *rows, fps=1, first_frame=1) == EXPECTED


@pytest.mark.parametrize("cell", ["1h30", "10:75", "2024-01-05"])
def test_a_mistyped_time_is_no_image_name(read, cell):
    with pytest.raises(InputError, match="neither a number nor a time"):
        read(("Frame", "Phase"), (cell, "Access"), fps=1)
