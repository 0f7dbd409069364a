"""What a batch tells beside its phases: videos, seconds, lengths, and further tracks of labels."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import mosformer
from mosformer.config.settings import load_settings
from mosformer.formats.tables import by_track, read_label_table, read_probabilities
from mosformer.plan.plan import Plan
from mosformer.stages.labels import TracksStage
from mosformer.stages.train import TrainStage, open_data
from mosformer.training.ranks import Ranks
from tests import easy_dataset as easy
from tests import stepwise
from tests.datasets.test_steps import STEPS, expected_steps, write_steps
from tests.jobs import plan_here, run_pending_jobs

METHOD = "tests.stepwise:WithTracks"
TOOLS = {"names": ["Hook", "Bag"], "multi_label": True, "labels": {"file": "{video}-tools.csv", "fps": 25}}
VIEW = {"names": ["Clear", "Smoke"], "labels": {"file": "{video}-view.csv"}}


def tools_of(video):
    """Second 4 has no row, and nor has the last."""
    seconds = np.arange(len(easy.course(video)))
    tools = np.stack([seconds % 2, (seconds + ord(video)) % 3 == 0], axis=1)
    tools[[4, -1]] = -1
    return tools


def write_tools(video, tools):
    rows = (f"{25 * second},{bag},{hook}\n" for second, (hook, bag) in enumerate(tools) if hook >= 0)
    Path(f"source/{video}-tools.csv").write_text("Frame,Bag,Hook\n" + "".join(rows))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The test video has no file of any track."""
    monkeypatch.chdir(tmp_path)
    dataset = {"steps": STEPS, "tracks": {"tools": TOOLS, "view": VIEW}}
    variants = {"mine": {"method": METHOD}}
    easy.write_easy_dataset(tmp_path, True, use_variants="mine", variants=variants, datasets={"easy": dataset})
    for video in "abcde":
        write_steps(video)
        write_tools(video, tools_of(video))
        Path(f"source/{video}-view.csv").write_text("start_s,end_s,phase\n0,15,Clear\n15,20,Smoke\n")


class OnWholeVideos(mosformer.VideoTask):
    loss, optimiser = stepwise.Training.loss, stepwise.Training.optimiser


@pytest.mark.parametrize("task_type", [stepwise.Training, OnWholeVideos])
def test_each_sample_comes_with_its_video_second_length_and_labels(project, task_type):
    plan = run_pending_jobs()
    (run,) = plan.runs.values()
    model, (data, _) = mosformer.load(run.folder.model), open_data(TrainStage(plan).job(run))
    assert model.description.tracks == {"tools": TOOLS["names"], "steps": STEPS["names"], "view": VIEW["names"]}
    settings = run.training.settings.model_copy(update={"batch_size": 5})
    seen = set()
    for ranks in (Ranks(0, 2), Ranks(1, 2)):
        task = task_type(model, data, settings, 0, ranks)
        for part in (part for batch in task.batches() if batch.counts for part in batch.parts(1)):
            (video,), tracks = [task.video_names[index] for index in part.videos], part.tracks
            seconds, inside = part.seconds.flatten(), part.seconds.flatten() >= 0
            assert (tracks["tools"].dtype, tracks["tools"].shape) == (torch.float32, (*part.phases.shape, 2))
            assert part.lengths.tolist() == [len(easy.course(video))]
            views = [0] * 15 + [1] * 5 + [-1] * 30
            truths = {"tools": tools_of(video), "steps": expected_steps(video), "view": views}
            for found, truth in [(part.phases, easy.course(video)), *((tracks[name], truths[name]) for name in truths)]:
                rows = found.reshape(len(seconds), -1)
                assert rows[inside].flatten().tolist() == np.array(truth)[seconds[inside].numpy()].flatten().tolist()
                assert (rows[~inside] == -1).all()
            seen |= {(video, second) for second in seconds[inside].tolist()}
    assert seen == {(video, second) for video in "abcd" for second in range(len(easy.course(video)))}


def test_the_tracks_of_a_test_video_are_never_read(project):
    (run,) = run_pending_jobs().runs.values()
    assert {*by_track(read_label_table(run.tracks.table))["tools"]} == {*"abcde"}
    before = read_probabilities(run.folder.predictions())["f"]
    for name in ("tools", "steps", "view"):
        Path(f"source/f-{name}.csv").write_text("not even a table")
    assert not TracksStage(plan_here()).pending
    Path("results").rename("earlier")
    (again,) = run_pending_jobs().runs.values()
    assert np.array_equal(read_probabilities(again.folder.predictions())["f"], before)


def test_only_a_change_to_its_labels_makes_a_run_stale(project):
    (run,) = run_pending_jobs().runs.values()
    table = Path("source/a-tools.csv")
    table.write_text(table.read_text().replace(",", ";"))
    assert not plan_here().stale_runs
    write_tools("a", tools_of("a")[:, ::-1])
    assert plan_here().stale_runs == {run.folder: ["the train tools"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Frame,Bag,Hook\n0,0,2\n", "line 2: 'Hook' should be 0 or 1, not 2"),
        ("Frame,Bag\n0,0\n", "the column 'Hook' is needed"),
        ("Frame,Bag,Hook\n0,0,1\n0,1,1\n", "line 3: second 0 is given twice"),
        ("second,Bag,Hook\n0,0,1\n2500,1,1\n", "the tools end at 2501 s, but the phases at"),
    ],
)
def test_check_names_a_fault_in_a_table_of_tools(project, cli, text, message):
    Path("source/b-tools.csv").write_text(text)
    status, output, _ = cli("check")
    assert status == 2
    assert re.search(f"problem: the tools of easy: .*b-tools.csv.*{message}.*`datasets.easy.tracks.tools`", output)


def test_a_track_that_the_dataset_lacks_is_named(project):
    with pytest.raises(mosformer.InputError, match=r"learns the track 'tools', but easy has steps, view\. Describe"):
        plan_here(datasets={"easy": {"tracks": {"tools": None}}})


@pytest.mark.parametrize(("columns", "channels"), [([], 1), (["x", "Hook"], 2)], ids=["unsaid", "listed"])
def test_tools_beside_the_features_become_input_only_if_they_are_listed(project, columns, channels):
    for video in "abcdef":
        rows = (f"{second},{phase / 2},1,0\n" for second, phase in enumerate(easy.course(video)))
        Path(f"source/{video}.csv").write_text("second,x,Hook,Bag\n" + "".join(rows))
    tracks = {"tools": {"labels": {"file": "{video}.csv"}}}
    dataset = {"features_file": "{video}.csv", "features": {"columns": columns}, "tracks": tracks}
    (run,) = run_pending_jobs(datasets={"easy": dataset}).runs.values()
    assert mosformer.load(run.folder.model).input.shape == (channels,)


def test_cholec80_gives_its_tools_as_they_are_published(shared):
    archive, variants = shared / "data/cholec80-tools.zip", {"mine": {"method": "tests.stepwise:WithTools"}}
    settings = {"preset": "tools", "datasets": {"cholec80": {"source": str(archive)}}}
    (planned,) = Plan(load_settings({**settings, "use_variants": "mine", "variants": variants})).tracks.values()
    tools = by_track(planned.wanted.gather(planned.fold.labels, planned.fold.data.source).phases)["tools"]
    assert list(tools) == [f"video{number:02}" for number in range(1, 41)]
    with zipfile.ZipFile(archive) as files:
        for video, found in tools.items():
            published = pd.read_csv(files.open(f"tool_annotations/{video}-tool.txt"), sep="\t", index_col="Frame")
            assert np.array_equal(found[published.index // 25], published)
