"""No column that labels, steps or their times are read from is a feature."""

import numpy as np
import pandas as pd
import pytest

from mosformer import InputError
from mosformer.config.dataset import FeatureFormat
from mosformer.datasets.features import FeatureLayout, read_features
from mosformer.datasets.sources import origin_to_record
from mosformer.formats.origins import source_record, write_origin
from mosformer.formats.stores import open_frames, write_store
from mosformer.stages.extract import ExtractJob, extract
from tests import easy_dataset as easy
from tests.jobs import plan_here

STEPS = {"names": ["x", "y", "z"], "labels": {"columns": {"phase": "fine"}}}


@pytest.fixture
def plan_data(tmp_path, monkeypatch):
    """Plans a dataset whose tables have two channels of noise, and the phases under each of `headings`."""
    monkeypatch.chdir(tmp_path)
    easy.write_easy_dataset(tmp_path, of_features=True, use_variants="HMM")

    def plan(headings, labels, **settings):
        for video in "abcdef":
            noise = np.random.default_rng(0).random((len(easy.course(video)), 2))
            table = pd.DataFrame(noise, columns=["class_0", "class_1"]).rename_axis("second")
            table.assign(**dict.fromkeys(headings, easy.course(video))).to_csv(f"source/{video}.csv")
        dataset = {"features_file": "{video}.csv", "labels": {"file": "{video}.csv", **labels}, **settings}
        (data,) = plan_here(datasets={"easy": dataset}).data.values()
        return data

    return plan


def extracted_columns(data, video="a"):
    job = ExtractJob.of(data, [video])
    extract(job, data.store(video))
    return FeatureLayout.of_store(open_frames(data.store(video))).columns


@pytest.mark.parametrize(
    ("headings", "labels", "settings"),
    [
        (["gt"], {"columns": {"phase": "GT"}}, {}),
        (["annot", "annot_id"], {"columns": {"phase": "annot"}}, {}),
        (["phase"], {}, {}),
        (["phase 2"], {}, {}),
        (["coarse", "fine"], {"columns": {"phase": "coarse"}}, {"steps": STEPS}),
        (["gt", "Ende", "start"], {"columns": {"phase": "gt", "end": "Ende"}}, {}),
        (["Phase"], {"file": "{video}-phases.csv", "columns": {"phase": "phase"}}, {}),
    ],
)
def test_the_columns_of_labels_are_left_out(plan_data, headings, labels, settings):
    assert extracted_columns(plan_data(headings, labels, **settings)) == ["class_0", "class_1"]


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        ({"columns": {"phase": "gt"}}, {"features": {"columns": ["class_0", "gt"]}}, "read from its column 'gt'"),
        ({"file": "{video}-phases.csv"}, {}, "'gt' looks like the labels"),
        ({"reader": "json:loads"}, {}, r"`labels\.reader`.*`features\.columns`"),
    ],
)
def test_what_may_leak_is_refused(plan_data, labels, settings, message):
    with pytest.raises(InputError, match=message):
        extracted_columns(plan_data(["gt"], labels, **settings))


def test_only_the_stores_that_hold_labels_are_made_again(plan_data):
    described = ["annot"], {"columns": {"phase": "annot"}}
    data = plan_data(*described)
    for video, columns in {"a": ["class_0", "class_1", "annot"], "b": ["class_0", "class_1"]}.items():
        file = data.input_at_hand(video)
        features, layout = read_features(file, FeatureFormat(columns=columns))
        write_store(data.store(video), features, data.frames)
        origin = origin_to_record(file, data.dataset) | {"file": layout.file, "columns": columns}
        write_origin(source_record(data.store(video)), origin)
    assert plan_data(*described).pending == list("acdef")
    extracted_columns(data)
    assert plan_data(*described).pending == list("cdef")
