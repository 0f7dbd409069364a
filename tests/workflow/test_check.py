import pandas as pd
import pytest

from mosformer.config.dataset import FrameSettings
from mosformer.config.settings import load_settings
from mosformer.config.splits import SPLITS
from mosformer.datasets.alignment import align_labels, gather_labels
from mosformer.datasets.features import FeatureLayout
from mosformer.datasets.sources import Source
from mosformer.datasets.splits import read_split_pickle
from mosformer.datasets.synthetic import generate_dataset
from mosformer.errors import Findings
from mosformer.formats.stores import store_path, write_store
from mosformer.plan.check import check_runs
from tests.easy_dataset import write_easy_dataset
from tests.jobs import plan_here
from tests.support import noise
from tests.workflow.support import BRIEF, configure

FIVE = {"synthetic": BRIEF, "splits": {"train": "video01..video03", "test": "video04..video05"}}


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generate_dataset(
        load_settings(configure(tmp_path, datasets={"cholec80": FIVE})).datasets["cholec80"], tmp_path / "mine"
    )
    configure(tmp_path, datasets={"cholec80": {**FIVE, "synthetic": None, "source": "mine"}})
    return tmp_path / "mine"


def test_sound_data_passes(mine, cli):
    status, output, _ = cli("check")
    assert status == 0
    assert "cholec80: of 5 videos, 5 are at hand and 5 have labels" in output
    assert "GB free" in output
    assert "devices: " in output


def test_all_faults_are_reported_in_one_go(mine, cli):
    labels = mine / "phase_annotations"
    (mine / "videos/video01.mp4").unlink()
    (mine / "videos/video02.mp4").write_text("no video")
    (labels / "video03-phase.txt").write_text("Frame\tPhase\n0\tLunch\n")
    (labels / "video04-phase.txt").write_text("Frame\tPhase\n0\tPreparation\n")
    (labels / "video05-phase.txt").unlink()
    status, output, _ = cli("check", "--config", "training={initial_weights: absent.pth}")
    assert status == 2
    for expected in [
        "problem: video01.mp4: not found",
        "video02.mp4: is truncated or not a video",
        "video03-phase.txt, line 2: unknown phase 'Lunch'",
        "video04-phase.txt: the labels end at 1 s, but the video at",
        "problem: video05-phase.txt: not found",
        "warning: cholec80: the test split lacks CalotTriangleDissection",
        "problem: absent.pth: no such file",
    ]:
        assert expected in output


def test_without_data_it_tells_of_downloads_licences_and_requests(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    status, output, _ = cli("check", "--config", "preset=paper")
    assert status == 2
    assert "To download, 227.9 GB in all" in output
    assert 'accept_licences: ["CC BY-NC-SA 4.0"]' in output
    assert "data/autolaparo does not exist. Ask for task 1" in output


def test_the_disk_estimate_counts_the_features_of_an_earlier_stage_with_their_altered_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_easy_dataset(
        tmp_path, True, use_variants="mine", variants={"mine": {"method": "tests.stepwise:StepsAfterPlain"}}
    )
    plan = plan_here(seeds=[0, 1])
    (data,) = plan.data.values()
    layouts = {data: FeatureLayout("", seconds=0, channels=3, columns=[])}
    without, with_features = (check_runs(plan, layouts, {data: {"a": seconds}}, Findings()) for seconds in (0, 1000))
    seeds, copies, channels = 2, 3, 5
    assert with_features - without == 1000 * seeds * copies * channels * 4


def write_published_layout(timelines, dataset, folder):
    for video, segments in zip(dataset.videos, timelines, strict=True):
        phases = segments.phase.repeat((segments.end_s - segments.start_s) * round(dataset.labels.fps))
        spelled = [dataset.phases[phase] if dataset.labels.fps > 1 else phase + 1 for phase in phases]
        rows = (f"{frame}\t{phase}\n" for frame, phase in enumerate(spelled, dataset.labels.first_frame))
        (folder / dataset.label_name(video)).write_text("Frame\tPhase\n" + "".join(rows))


def official_labels(shared, name, dataset, folder):
    """By video, the seconds that have a phase and those phases. Label files that are not at hand are written."""
    if name == "bernbypass70":
        source = Source([shared / "data/bernbypass70-labels.zip"])
        frames = {
            video: rows
            for file in source.find(["val/1fps_1.pickle", "test/1fps_1.pickle"])
            for video, rows in read_split_pickle(file).items()
        }
        return {video: {row["Original_frame_id"]: row["Phase_gt"] for row in rows} for video, rows in frames.items()}
    timelines = [
        rows for _, rows in pd.read_csv(shared / "data/timelines.csv").query("dataset == @name").groupby("video")
    ]
    write_published_layout(timelines, dataset, folder)
    phases = (segments.phase.repeat(segments.end_s - segments.start_s) for segments in timelines)
    return {video: dict(enumerate(each)) for video, each in zip(dataset.videos, phases, strict=True)}


@pytest.mark.parametrize(("name", "compared"), [("cholec80", 80), ("autolaparo", 21), ("bernbypass70", 30)])
def test_the_label_stages_run_on_every_real_timeline(shared, tmp_path, name, compared):
    """BernBypass70's official seconds are at hand for 30 of its 70 videos."""
    bern = {"splits": {"train": "BBP01..BBP50", "test": "BBP51..BBP70"}}
    dataset = load_settings({"preset": "paper", "datasets": {"bernbypass70": bern}}).datasets[name].of_fold(0)
    official = official_labels(shared, name, dataset, tmp_path)
    as_read = gather_labels(dataset, Source([tmp_path, shared / "data/bernbypass70-labels.zip"]))
    for seed, (video, phases) in enumerate(as_read.phases.items()):
        seconds = max(official[video]) + 1 if video in official else len(phases)
        write_store(store_path(tmp_path, video), noise(seconds, seed, side=1), FrameSettings(size=1))
    align_labels(dataset, as_read, tmp_path, tmp_path)

    rows = pd.concat(pd.read_parquet(tmp_path / f"{split}.parquet") for split in SPLITS)
    aligned = {video: dict(zip(own.second, own.phase, strict=True)) for video, own in rows.groupby("video")}
    assert list(aligned) == dataset.videos
    assert len(official) == compared
    assert {video: aligned[video] for video in official} == official
