import os
import re
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import safetensors.torch
import torch

import mosformer
from mosformer.config.dataset import FeatureFormat
from mosformer.config.section import merge
from mosformer.config.settings import load_settings
from mosformer.datasets.features import read_features
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.sources import Source
from mosformer.formats.phases import find_segments
from mosformer.formats.tables import read_label_table, read_predictions, split_path
from tests import easy_dataset as easy
from tests.jobs import plan_here, run_pending_jobs

VALUES = np.array([[0, 1.5], [1, -2], [0, 0.25], [1, 4]], np.float32)
TENSOR = torch.from_numpy(VALUES)


def read(path, **settings):
    return read_features(SourceFile(path), FeatureFormat(**settings))[0]


def write_workbook(path):
    workbook = openpyxl.Workbook()
    for row in [["Time (s)", "a", "b"], *([second, *map(float, row)] for second, row in enumerate(VALUES))]:
        workbook.active.append(row)
    workbook.save(path)


def text(content, encoding="utf-8"):
    return lambda path: path.write_bytes(content.encode(encoding))


TABLE = pd.DataFrame({"second": range(4), "a": VALUES[:, 0], "b": VALUES[:, 1]})


@pytest.mark.parametrize(
    ("name", "write", "settings"),
    [
        ("a.npy", lambda path: np.save(path, VALUES.astype(">f8")), {}),
        ("a.npy", lambda path: np.save(path, VALUES[:, :, None, None]), {}),
        ("a.npy", lambda path: np.save(path, VALUES.T), {"channels_first": True}),
        ("a.npy", lambda path: np.save(path, VALUES.repeat(5, axis=0)[:-4]), {"rate": 5}),
        ("a.npz", lambda path: np.savez_compressed(path, VALUES), {}),
        ("a.npz", lambda path: np.savez(path, labels=np.zeros(4), x=VALUES), {}),
        ("a.npz", lambda path: np.savez(path, rgb=-VALUES, flow=VALUES), {"key": "flow"}),
        ("a.pt", lambda path: torch.save(TENSOR.clone().requires_grad_(), path), {}),
        ("a.pt", lambda path: torch.save({"features": TENSOR.half(), "logits": -TENSOR, "fps": 1}, path), {}),
        ("a.safetensors", lambda path: safetensors.torch.save_file({"x": TENSOR.bfloat16()}, path), {}),
        ("a.parquet", lambda path: TABLE.to_parquet(path), {}),
        ("a.parquet", lambda path: TABLE.set_index("second").iloc[[1, 0, 2, 3]].to_parquet(path), {}),
        ("a.csv", lambda path: TABLE.to_csv(path), {}),
        ("a.CSV", lambda path: TABLE.assign(video="a", frame=[0, 25, 50, 75])[::-1].to_csv(path, index=False), {}),
        (
            "a.csv",
            lambda path: TABLE.assign(phase=2)[["b", "phase", "second", "a"]].to_csv(path),
            {"columns": ["A", "b"]},
        ),
        ("a.csv", lambda path: TABLE.assign(Remarks=["fine", "", "", ""], phase="Access").to_csv(path), {}),
        ("a.pt", lambda path: torch.save(VALUES, path), {}),
        ("a.xlsx", write_workbook, {}),
        ("a.txt", text("Frame\tHook\tx\n0\t0\t1.5\n25\t1\t-2\n50\t0\t.25\n75\t1\t4e0\n"), {"rate": 25}),
        ("a.csv", text("# fps: 25\nframe,a,b\n0,0,1.5\n25,1,-2\n50,0,.25\n75,1,4\n"), {}),
        ("a.txt", text("frame h s\n1 0 1.5\n2 1 -2\n3 0 .25\n4 1 4\n"), {"rate": 1, "first_frame": 1}),
        (
            "a.csv",
            text(
                "Export\r\n\r\ntime;a;b\r\n0:00;FALSE;1,5\r\n0:01;TRUE;-2\r\n0:02;false;0,25\r\n0:03;true;4\r\n",
                "utf-16",
            ),
            {},
        ),
        ("a.csv", text("ms,t0,t1\n0,0,1.5\n500,9,9\n1000,1,-2\n1500,9,9\n2000,0,.25\n2500,9,9\n3000,1,4\n"), {}),
        ("a.csv", text("t,a,b\n0.5,0,1.5\n1.5,1,-2\n2.5,0,.25\n3.5,1,4\n"), {}),
    ],
)
def test_every_form_gives_the_same_features(tmp_path, name, write, settings):
    write(tmp_path / name)
    found = read(tmp_path / name, **settings)
    assert (found.dtype, found.tolist()) == (np.float32, VALUES.tolist())


@pytest.mark.parametrize(("rate", "rows"), [(0.5, [0, 0, 1, 1, 2, 2, 3, 3]), (1.5, [0, 1, 3]), (30000 / 1001, [0])])
def test_a_second_has_the_row_of_the_moment_at_which_it_begins(tmp_path, rate, rows):
    np.save(tmp_path / "a.npy", VALUES)
    TABLE.assign(second=np.arange(4) / rate).to_csv(tmp_path / "a.csv", index=False)
    assert read(tmp_path / "a.npy", rate=rate).tolist() == read(tmp_path / "a.csv").tolist() == VALUES[rows].tolist()


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        (
            "a.npy",
            lambda path: np.save(path, np.where(VALUES == 0.25, np.nan, VALUES)),
            "channel 1 is not finite at second 2",
        ),
        ("a.npy", lambda path: np.save(path, VALUES.astype(float) * 1e60), "channel 1 is not finite at second 0"),
        ("a.npy", lambda path: np.save(path, VALUES[:, 0]), r"should be seconds × channels, but has the shape \(4,\)"),
        ("a.npy", lambda path: np.save(path, VALUES[:0]), "should be seconds × channels"),
        ("a.npy", lambda path: np.save(path, VALUES.astype(str)), "not real numbers"),
        ("a.npy", text(""), "is damaged or not a NumPy file"),
        ("a.npz", lambda path: np.savez(path, rgb=VALUES, flow=VALUES), "rgb, flow; choose one in `features.key`"),
        ("a.pt", lambda path: torch.save([1, 2], path), "holds no array"),
        ("a.safetensors", text("nothing"), "is damaged"),
        ("a.h5", text(""), "its extension chooses the format"),
        ("a.csv", text("0,1\n1,0\n"), "has no header with a time column"),
        ("a.csv", text("second,a\n"), "has no rows"),
        ("a.csv", text("second,a,b\n0,1,2\n1,,2\n"), "line 3: 'a' is empty"),
        ("a.csv", text("second,a\n0,1\n1,much\n"), "line 3: 'a' is 'much', which is not a number"),
        ("a.csv", text('second,a\n0,980\n1,"1,200"\n'), "line 3: '1,200' could be a decimal or in thousands"),
        ("a.csv", text("second,a\n0,1\n1,inf\n"), "'a' is not finite at second 1"),
        ("a.csv", text("second,a\n0,1\n1,1,5\n"), "line 3: has 3 cells"),
        ("a.csv", text("second,a\n0,1\n1,1\n1,2\n"), "line 4: second 1 is given twice"),
        ("a.csv", text("second,a\n0,1\n1,1\n2,1\n4,1\n"), "line 5: rows are missing from 2 to 4 s"),
        ("a.csv", text("second,a\n1,1\n2,1\n"), "must begin at second 0"),
        ("a.csv", text("frame,a\n0,1\n25,1\n"), "times are in frames, so set `features.rate`"),
        ("a.csv", text("second,a,Phase\n0,1,0\n1,1,1\n"), "'Phase' looks like the labels"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(mosformer.InputError, match=f"{name}.*{message}"):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pt"])
def test_no_file_runs_code(tmp_path, name):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    objects = np.array([[MakesFolder()]])
    writers = {"a.npy": np.save, "a.npz": np.savez, "a.pt": lambda path, content: torch.save(content, path)}
    writers[name](tmp_path / name, objects)
    with pytest.raises(mosformer.InputError, match=f"{name}: refused"):
        read(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quick = {"training": {"epochs": 1}, "variants": {"TeCNO": {"training": {"epochs": 1}}}}
    easy.write_easy_dataset(tmp_path, of_features=True, use_variants="TeCNO", **quick)
    return tmp_path / "source"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (np.transpose, r"end at 3 s, but its labels at \d+ s, which its \d+ channels would fit.*channels_first: true"),
        (lambda features: features[:, :2], r"has 2 channels, but source/a\.npy has 3"),
        (lambda features: features[:-5], r"That is over 5% apart .*`features.rate` is wrong"),
    ],
)
def test_a_file_that_does_not_fit_is_named_by_check_and_by_the_workflow(source, cli, spoil, message):
    np.save(source / "c.npy", spoil(easy.features("c")))
    status, output, _ = cli("check")
    assert status == 2
    assert re.search(rf"problem: source/c\.npy: .*{message}", output)
    with pytest.raises(mosformer.InputError, match=rf"source/c\.npy: .*{message}"):
        run_pending_jobs()


def as_tables(source, turned=""):
    for path in source.glob("*.npy"):
        table = pd.DataFrame(np.load(path), columns=["red", "green", "blue"]).rename_axis("second")
        table.iloc[:, :: -1 if path.stem in turned else 1].to_csv(path.with_suffix(".csv"))
    return {"easy": {"features_file": "{video}.csv"}}


def test_columns_in_another_order_are_refused_in_a_dataset_and_found_by_name_by_predict(source, cli):
    with pytest.raises(
        mosformer.InputError, match=r"c\.csv: has the columns blue, green, red, but .*`features.columns`"
    ):
        run_pending_jobs(datasets=as_tables(source, turned="c"))
    (run,) = run_pending_jobs(datasets=as_tables(source)).runs.values()
    as_tables(source, turned="f")
    assert cli("predict", run.folder.model, source / "f.csv", "-o", "out.csv")[0] == 0
    expected = np.stack(pd.read_parquet(run.folder.predictions()).query("video == 'f'").probabilities)
    assert pd.read_csv("out.csv").confidence.to_numpy() == pytest.approx(expected.max(axis=1), abs=1e-5)


def test_random_splits_find_the_videos_in_an_archive_and_pass_over_the_label_files(source):
    datasets = merge(
        as_tables(source), {"easy": {"source": shutil.make_archive("all", "zip", source), "random_splits": {}}}
    )
    (data,) = run_pending_jobs(datasets=datasets).data.values()
    assert data.videos == list("abcdef")


def test_one_changed_number_makes_the_runs_stale(source):
    run_pending_jobs()
    features = easy.features("b")
    features[7, 1] += 1
    np.save(source / "b.npy", features)
    os.utime(source / "b.npy", (0, 0))
    assert [run.folder.edition for run in plan_here(stale="retrain").runs.values()] == [2]


def test_every_variant_of_mosformer_runs_and_standardises_by_the_training_videos(source):
    np.save(source / "f.npy", 100 + easy.features("f"))
    plan = run_pending_jobs(use_variants=["baseline", "S", "L", "M", "M*", "M+"])
    (panel,) = plan.comparison().panels
    assert [len(read_predictions(row.predictions(row.runs[0]))["f"]) for row in panel.rows] == [
        len(easy.course("f"))
    ] * 6
    trained_on = np.concatenate([easy.features(video) for video in easy.SPLITS["train"]])
    standardise = mosformer.load(panel.rows[0].runs[0].stages[-1].model).backbone.embed[0]
    standardised = standardise(torch.from_numpy(trained_on)).numpy()
    assert (standardised.mean(axis=0), standardised.std(axis=0)) == (
        pytest.approx(0, abs=1e-5),
        pytest.approx(1, abs=1e-5),
    )


def test_a_model_of_features_refuses_other_input_by_name(source, cli):
    (run,) = run_pending_jobs().runs.values()
    np.save("turned.npy", easy.features("f").T)
    for path, message in {"turned.npy": "the other way round", "video.mp4": "takes features, not video"}.items():
        status, _, errors = cli("predict", run.folder.model, path, "-o", "out.csv")
        assert (status, path in errors, message in errors) == (2, True, True)
    recognizer = mosformer.Recognizer(run.folder.model)
    for second, message in [
        (np.zeros((8, 8, 3), np.uint8), r"of shape \(3,\)"),
        ([0, np.nan, 1], "channel 1 .* not finite"),
    ]:
        with pytest.raises(mosformer.InputError, match=message):
            recognizer.step(second)
    assert recognizer.step([0, 1, 0]).second == 0


def test_cholec80s_tool_annotations_are_seven_features_a_second(shared):
    dataset = load_settings({"preset": "tools"}).datasets["cholec80"]
    files = Source([shared / "data/cholec80-tools.zip"]).find(map(dataset.input_name, dataset.videos))
    found = [read_features(file, dataset.feature_format) for file in files]
    assert sum(layout.seconds for _, layout in found) == pytest.approx(184_497, abs=1)
    assert {" ".join(layout.columns) for _, layout in found} == {
        "Grasper Bipolar Hook Scissors Clipper Irrigator SpecimenBag"
    }
    with files[0].open() as stream:
        assert found[0][0].tolist() == pd.read_csv(stream, sep="\t", index_col="Frame").to_numpy().tolist()


@pytest.mark.parametrize("suffix", ["json", "vtt", "parquet", "svg"])
def test_what_predict_writes_says_what_its_input_was(source, cli, suffix):
    (run,) = run_pending_jobs(datasets={"easy": {"features": {"shown_as": "colours"}}}).runs.values()
    assert cli("predict", run.folder.model, source / "f.npy", "-o", f"out.{suffix}")[0] == 0
    assert b"colours, not video" in Path(f"out.{suffix}").read_bytes()


def test_the_last_change_point_lasts_until_the_features_end(source):
    changes = [(start, easy.PHASES[phase]) for start, _, phase in find_segments(easy.course("f"))]
    pd.DataFrame(changes, columns=["second", "phase"]).to_csv(source / "f-phases.csv", index=False)
    plan = run_pending_jobs(datasets={"easy": {"labels": {"fps": dict.fromkeys("abcdef", 25)}}})
    (fold,) = plan.folds.values()
    assert read_label_table(split_path(fold.folder, "test"))["f"].tolist() == easy.course("f").tolist()
