"""Label files as people save them."""

import io
import json
from datetime import timedelta

import numpy as np
import openpyxl
import pytest

from mosformer import InputError
from mosformer.config.dataset import Dataset
from mosformer.datasets.labels.reading import read_labels, read_one_label_file
from mosformer.datasets.source_files import SourceFile
from mosformer.formats.phases import UNLABELLED, find_segments

PHASES = ["Access", "Clip, then cut", "Déjà vu", "Closure"]
FPS = 29.97


def dataset(**labels):
    return Dataset(phases=PHASES, labels={"file": "{video}.csv", **labels}, splits={"train": "a", "test": "b"})


def random_timeline(rng):
    order = rng.permutation([*range(4), *rng.integers(4, size=3)])
    return np.repeat(order, rng.integers(2, 9, len(order)))


def as_rows(timeline, kind):
    """A header, the rows, and the settings that a file of this kind needs if it has no header."""
    segments = find_segments(timeline)
    if kind == "seconds":
        return ["Second", "Phase"], list(enumerate(timeline)), {"unit": "seconds"}
    if kind == "frames":
        return (
            ["Frame", "Phase"],
            [(frame, timeline[int(frame / FPS + 0.99 / FPS)]) for frame in range(int(len(timeline) * FPS) - 1)],
            {},
        )
    if kind == "segments in seconds":
        rows = [(max(start - 0.25, 0), stop - 0.25, phase) for start, stop, phase in segments]
        return ["Start (s)", "End (s)", "Phase"], rows, {"unit": "seconds"}
    if kind == "segments in frames":
        rows = [(int(start * FPS), int(stop * FPS) - 1, phase) for start, stop, phase in segments]
        return ["startFrame", "end_frame", "Label"], rows, {"unit": "frames"}
    rows = [(timedelta(seconds=start), timedelta(seconds=stop), phase) for start, stop, phase in segments]
    return ["From", "To", "Phase name"], rows, {}


def as_text(rows, rng):
    delimiter, quotes_all = rng.choice(list("\t,; ")), rng.random() < 0.3
    decimal = "," if delimiter != "," and rng.random() < 0.5 else "."

    def write(cell):
        text = str(cell).replace(".", decimal) if isinstance(cell, float) else str(cell)
        return f'"{text}"' if quotes_all or delimiter in text else text

    lines = [delimiter.join(map(write, row)) for row in rows]
    lines.insert(rng.integers(len(lines)), "")
    return rng.choice(["\n", "\r\n"]).join(lines).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def as_workbook(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(list(row))
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("container", ["csv", "xlsx", "json"])
@pytest.mark.parametrize(
    "kind", ["seconds", "frames", "segments in seconds", "segments in frames", "segments on a clock"]
)
def test_random_timelines_read_back_equal(tmp_path, kind, container):
    for seed in range(40 if container == "csv" else 4):
        rng = np.random.default_rng(seed)
        timeline = random_timeline(rng)
        header, rows, needed = as_rows(timeline, kind)
        spellings = [PHASES, [name.upper() for name in PHASES], range(4), range(1, 5)][rng.integers(4)]
        rows = [[*row[:-1], spellings[row[-1]]] for row in rows]
        if container == "json" or rng.random() < 0.7:
            header, rows, needed = [*header, "Notes"], [[*row, "fine"] for row in rows], {}
            table = [header, *rows]
        else:
            table = rows
        table = [["Operation 12"]] * rng.integers(2) + table
        content = {
            "csv": lambda: as_text(table, rng),  # noqa: B023
            "xlsx": lambda: as_workbook(table),  # noqa: B023
            "json": lambda: json.dumps([dict(zip(header, row, strict=True)) for row in rows], default=str).encode(),  # noqa: B023
        }[container]()
        (path := tmp_path / f"labels.{container}").write_bytes(content)
        assert read_one_label_file(path, dataset(fps=FPS, **needed)).tolist() == timeline.tolist(), seed


@pytest.mark.parametrize("container", ["csv", "xlsx", "json"])
def test_mangled_bytes_raise_only_our_error(tmp_path, container):
    rng, path, refused = np.random.default_rng(0), tmp_path / f"labels.{container}", 0
    rows = [["video", "start", "end", "phase"], ["a", "0:00", "0:02", "Access"], ["a", "0:02", "1:05.5", 4]]
    records = json.dumps({"segments": [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]}).encode()
    sound = {
        "csv": "\n".join(",".join(map(str, row)) for row in rows).encode(),
        "xlsx": as_workbook(rows),
        "json": records,
    }
    for _ in range(100 if container == "xlsx" else 300):
        content = np.frombuffer(sound[container], np.uint8).copy()
        content[rng.integers(len(content), size=2)] = rng.choice(list(b'0123456789,;:.-e"{}[] \t\n\0\xff'), 2)
        path.write_bytes(content.tobytes())
        try:
            read_one_label_file(path, dataset())
        except InputError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize(
    ("text", "message", "setting", "expected"),
    [
        ("second,phase\n0,1\n1,2", "labels.first_phase", {"first_phase": 1}, [0, 1]),
        ("start,end,phase\n0,2,Closure", "labels.unit", {"unit": "seconds"}, [3, 3]),
        ("start frame,end frame,phase\n0,20,Closure", "labels.fps", {"fps": 10}, [3, 3]),
        (
            "from,to,phase\n0:00,0:03,Access\n0:01,0:02,Closure",
            "labels.overlaps",
            {"overlaps": "later_wins"},
            [0, 3, 0],
        ),
        ("from,to,phase\n0:00,0:01,Access\n0:02,0:02,Closure", "labels.ends", {"ends": "inclusive"}, [0, 0, 3]),
        ("second,label,step\n0,Access,Closure", "labels.columns.phase", {"columns": {"phase": "Label"}}, [0]),
        (
            "Beginn,Ende,Phase\n0:01,0:02,Access",
            "labels.columns",
            {"columns": {"start": "Beginn", "end": "Ende"}},
            [UNLABELLED, 0],
        ),
        ("start ms;end ms;phase\n0;2.000;Closure", "labels.thousands", {"thousands": True}, [3, 3]),
        ("start s;end s;phase\n0;1.125;Access\n1.125;3;Closure", "labels.thousands", {"thousands": False}, [0, 0, 3]),
        ("time,phase\n0,Access\n500,Access\n1000,Closure", "labels.unit", {"unit": "milliseconds", "fps": 2}, [0, 3]),
        ("Access\nAccess\nClosure", "no times, so set `labels.fps`", {"fps": 2}, [0, 3]),
        ("second,phase\n0,Access\n1,Closure\n3,Access", "labels.change_points", {"change_points": True}, [0, 3, 3, 0]),
        ("a\t\t0.0\t1.0\tAccess\nb\t\t0.0\t2.0\tClosure", "labels.tier", {"tier": "b"}, [3, 3]),
        ("second,phase\n0,\n1,Access", "labels.not_phases", {"not_phases": [""]}, [UNLABELLED, 0]),
        ("second,phase\n0,Access\n1,Idle", "line 3: unknown phase 'Idle'", {"not_phases": "idle"}, [0]),
    ],
)
def test_what_is_ambiguous_names_the_setting_that_resolves_it(tmp_path, text, message, setting, expected):
    (path := tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_one_label_file(path, dataset())
    assert read_one_label_file(path, dataset(**setting)).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('start,end,phase,note\n0,5,Access,"tight\n5,9,Closure,ok', "line 2: is a quote left open"),
        ("start,end,phase\n0,1e99,Access", "beyond the limit of 24 hours"),
        ("start,end,phase\n-4,1,Access", "before the video's start"),
        ("start,end,phase\n0:00,0:10,Access\n10,0:20,Closure", "line 3: '10' stands among times"),
        ("start,ende,phase\n0,10,Access\n10,30,Closure", "column 2 looks like the ends.*labels.columns.end"),
        ("time,phase\n0,Access\n25,Access\n50,Access\n75,Closure", "rows are 25 s apart"),
        ("start;end;phase\n0;0.5;Access\n0.5;1,209;Closure", "'1,209' could be a decimal or in thousands"),
        ("second,phase,phase_id\n0,1,2", "the phase could be 'phase' or 'phase_id'"),
        ("0,0\n3,0", "rows are 3 s apart"),
        ("Out of body\nAccess\nAccess", "line 1: unknown phase 'Out of body'"),
        ("time,phase\n0,Access\n5,Closure\n5,Access\n9,Closure", "line 4: two phases begin at 5 s"),
        ("time,phase,status\n0,Access,START\n4,Closure,STOP", "line 3: 'Closure' stops, but has not started"),
        ("time,phase,status\n0,Access,START", "line 2: 'Access' starts, but never stops"),
        ("start (mm:ss),end (mm:ss),phase\n00:00:00,04:10:00,Access", "takes 4:10 for 4 hours"),
        ("start (min.sec),end (min.sec),phase\n0,4.10,Access", "write 4.1 like 4:10"),
        ("second,phase\n0,-1\n1,0", r"unknown phase -1.*not_phases: \[-1\]"),
        ("second,phase\n0,Acces", "line 2: unknown phase 'Acces'; did you mean 'Access'"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, text, message):
    (path := tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_one_label_file(path, dataset(unit="seconds"))


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("Start (hh:mm),End (hh:mm),Phase\n0:00,0:02,Access", 120),
        ("Start (h) End (h) Phase name\n0 0.5 Access", 1800),
        (",0:00,0:02,Access", 2),
        ("Start (h:min),End (h:min),Phase\n0:00,1:05,Access", 3900),
        ("Start (hours),End (hours),Phase\n0:00,0:03,Access", 180),
        ("Start [m:ss],End [m:ss],Phase\n0:00,1:05,Access", 65),
        ("starttime_ms,endtime_ms,Phase\n0,3000,Access", 3),
        ("Begin Time - ss.msec,End Time - ss.msec,Phase\n0.0,2.5,Access", 3),
        ("start s;end s;phase\n0;1\xa0209;Access", 1209),
        ("start,end,unit,phase\n0,2,min,Access", 120),
        ("second,duration (s),phase\n0,7,Access", 7),
        ("Frame (2 fps),Phase\n0,Access\n1,Access\n2,Access\n3,Access", 2),
    ],
)
def test_headings_give_the_unit(tmp_path, text, seconds):
    (path := tmp_path / "labels.csv").write_text(text)
    assert read_one_label_file(path, dataset()).tolist() == [0] * seconds


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.json", b'{"phases": ["Access", "Closure"], "labels": [0, 0, 1]}', {}, "under phases or labels"),
        ("a.csv", b"second,phase,model_out\n0,0,1", {"columns": {"phase": "modelout"}}, "did you mean 'model_out'"),
        (
            "a.xlsx",
            as_workbook([[timedelta(), timedelta(hours=4, minutes=10), "Access"]]),
            {},
            "takes 4:10 for 4 hours",
        ),
    ],
    ids=["json", "csv", "xlsx"],
)
def test_no_other_list_column_or_unit_is_taken_in_silence(tmp_path, name, content, settings, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_one_label_file(tmp_path / name, dataset(**settings))


def test_one_file_may_hold_all_videos(tmp_path):
    (path := tmp_path / "all.csv").write_text(
        "Case,From,To,Step\n1,0:00,0:01,Access\n,0:01,0:02,Closure\nB.mp4,0:00,0:01,Closure\nb.MP4,0:01,0:02,0"
    )
    labels = read_labels(dict.fromkeys(["01", "b"], SourceFile(path)), dataset(file="all.csv"))
    assert {video: phases.tolist() for video, phases in labels.items()} == {"01": [0, 3], "b": [3, 0]}
    with pytest.raises(InputError, match="has no rows for 'c'"):
        read_labels({"c": SourceFile(path)}, dataset(file="all.csv"))


@pytest.mark.parametrize("suffix", [".MXF", ".mod", ".h264"])
def test_a_row_may_name_its_video_with_any_videos_extension(tmp_path, suffix):
    (path := tmp_path / "all.csv").write_text(f"video,from,to,phase\na{suffix},0:00,0:01,Access\nb,0:00,0:01,Closure")
    assert read_one_label_file(path, dataset(file="all.csv"), "a").tolist() == [0]


def test_a_huge_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "labels.csv").open("wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(InputError, match="is over 256 MB"):
        read_one_label_file(path, dataset())
