import json
import struct
import subprocess
import sys
import threading
from fractions import Fraction

import cv2
import numpy as np
import pandas as pd
import pytest

import mosformer
from mosformer.config.dataset import Dataset, FrameSettings
from mosformer.datasets.labels.reading import read_one_label_file
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.extraction import extract_frames
from mosformer.datasets.video.program import find_ffmpeg
from mosformer.formats.tables import Timeline
from mosformer.inference.videos import Video
from mosformer.methods.models import save
from mosformer.predict import WRITERS, Prediction
from tests.support import encode, noise, recognise, scrambled_model
from tests.videos import decoded, ffmpeg, flat_colour, stereo_frames

SECONDS = 30
NAMES = ["Access", "<b> & -->", "=Closure"]


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    model = scrambled_model()
    frames = FrameSettings(size=8, cut_margin=True, offset=0.5)
    model.description = model.description.model_copy(update={"phases": NAMES, "frames": frames})
    save(model, path := tmp_path_factory.mktemp("model") / "model.safetensors")
    return path


def film(seconds=SECONDS, fps=5):
    frames = noise(seconds * fps, side=6).repeat(8, axis=1).repeat(8, axis=2)
    return np.pad(frames, [(0, 0), (0, 0), (8, 8), (0, 0)])


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("video") / "an opération.mp4", film(), fps=5)


@pytest.fixture(scope="module")
def benchmarked(model_file, video):
    """The probabilities that the benchmark's own extraction and inference give."""
    model = mosformer.load(model_file)
    extract_frames(SourceFile(video), store := video.with_name("store"), model.description.frames)
    (probabilities,) = recognise(
        model, [Video(Timeline("video", "test", 0, SECONDS), mosformer.open_frames(store))], 24
    )
    assert len(probabilities.argmax(dim=1).unique()) > 1
    return probabilities.numpy()


@pytest.mark.parametrize(("suffix", "read"), [(".csv", pd.read_csv), (".parquet", pd.read_parquet)])
def test_predict_agrees_with_the_benchmark(model_file, video, benchmarked, tmp_path, cli, suffix, read):
    assert cli("predict", model_file, video, "-o", tmp_path / f"out{suffix}")[0] == 0
    table = read(tmp_path / f"out{suffix}")
    assert list(table) == ["second", "phase", "phase_name", "confidence"]
    assert table.phase.tolist() == benchmarked.argmax(axis=1).tolist()
    assert table.confidence.to_numpy() == pytest.approx(benchmarked.max(axis=1), abs=1e-5)


def test_a_video_cut_short_gives_the_same_beginning(model_file, video, benchmarked, tmp_path, cli):
    pictures = decoded(video, offset=0.5)[:17]
    (folder := tmp_path / "images").mkdir()
    for second, picture in enumerate(pictures):
        cv2.imwrite(folder / f"op2_{second + 1}.png", picture[..., ::-1])
    assert cli("predict", model_file, folder, "-o", tmp_path / "out.csv")[0] == 0
    assert pd.read_csv(tmp_path / "out.csv").confidence.to_numpy() == pytest.approx(
        benchmarked[:17].max(axis=1), abs=1e-5
    )
    (folder / "op2_9.png").unlink()
    assert (
        "images are missing between op2_8.png and op2_10.png"
        in cli("predict", model_file, folder, "-o", tmp_path / "out.csv")[2]
    )


@pytest.mark.parametrize("from_store", [False, True])
def test_the_recognizer_agrees_across_a_reset_a_save_and_a_restore(
    model_file, video, benchmarked, tmp_path, from_store
):
    pictures = mosformer.open_frames(video.with_name("store"))[:] if from_store else decoded(video, offset=0.5)
    first, second = mosformer.Recognizer(model_file), mosformer.Recognizer(mosformer.load(model_file))
    for picture in pictures[::-1]:
        first.step(picture)
    first.reset()
    found = [first.step(picture) for picture in pictures[:13]]
    first.save(tmp_path / "state")
    second.restore(tmp_path / "state")
    found += [second.step(picture) for picture in pictures[13:]]

    assert [each.second for each in found] == list(range(SECONDS))
    assert np.stack([each.probabilities for each in found]) == pytest.approx(benchmarked, abs=1e-5)
    assert second.history == pd.Series([NAMES[phase] for phase in benchmarked.argmax(axis=1)]).value_counts().to_dict()


def test_the_recognizer_refuses_other_frames_and_other_models_states(model_file, tmp_path):
    recognizer = mosformer.Recognizer(model_file)
    with pytest.raises(mosformer.InputError, match="should be uint8"):
        recognizer.step(np.zeros((8, 8, 3)))
    mosformer.Recognizer(scrambled_model(seed=1)).save(tmp_path / "state")
    with pytest.raises(mosformer.InputError, match="another model"):
        recognizer.restore(tmp_path / "state")


def test_a_live_stream_is_answered_before_it_ends(model_file, video, benchmarked):
    stream = subprocess.run(
        [find_ffmpeg(), "-i", video, "-c", "copy", "-f", "mpegts", "-"], check=True, capture_output=True
    ).stdout
    command = [sys.executable, "-m", "mosformer", "predict", model_file, "-", "--live"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        process.stdin.write(stream[: len(stream) // 2])
        process.stdin.flush()
        early = [process.stdout.readline() for _ in range(10)]
        process.stdin.write(stream[len(stream) // 2 :])
        process.stdin.close()
        lines = [json.loads(line) for line in [*early, *process.stdout]]
        watchdog.cancel()
    assert [(line["second"], line["phase"]) for line in lines] == list(enumerate(benchmarked.argmax(axis=1)))


def test_segments_subtitles_and_ribbon(model_file, video, benchmarked, tmp_path, cli):
    for suffix in ("json", "vtt", "png"):
        assert cli("predict", model_file, video, "-o", tmp_path / f"out.{suffix}")[0] == 0
    segments = json.loads((tmp_path / "out.json").read_text())["segments"]
    assert [each["phase"] for each in segments for _ in range(each["start"], each["end"])] == benchmarked.argmax(
        axis=1
    ).tolist()
    dataset = Dataset(phases=NAMES, labels={"file": "{video}.json"}, splits={"train": "a", "test": "b"})
    assert read_one_label_file(tmp_path / "out.json", dataset).tolist() == benchmarked.argmax(axis=1).tolist()
    as_read = subprocess.run(
        [find_ffmpeg(), "-i", tmp_path / "out.vtt", "-f", "ass", "-"], check=True, capture_output=True, text=True
    )
    cues = [line.split(",", 9) for line in as_read.stdout.splitlines() if line.startswith("Dialogue")]
    assert [(cue[1], cue[9]) for cue in cues] == [
        (f"0:00:{each['start']:02}.00", each["phase_name"]) for each in segments
    ]
    assert cv2.imread(tmp_path / "out.png") is not None


def test_a_phases_name_stays_text_in_a_spreadsheet(tmp_path):
    WRITERS[".csv"](Prediction("video", ["=1+1", "b"], np.array([0, 1]), np.ones(2)), tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").phase_name.tolist() == ["'=1+1", "b"]


def test_an_offline_models_csv_says_so(tmp_path):
    WRITERS[".csv"](
        Prediction("video", ["a", "b"], np.array([0, 1]), np.ones(2), is_offline=True), tmp_path / "out.csv"
    )
    assert pd.read_csv(tmp_path / "out.csv").offline.tolist() == [True, True]


@pytest.mark.parametrize(
    ("name", "fps", "options"),
    [
        ("-ntsc.mp4", "30000/1001", []),
        ("fifty.mov", "50", []),
        ("interlaced.ts", "25", ["-flags", "+ilme+ildct", "-c:v", "mpeg2video"]),
        ("odd size.mkv", "25", ["-vf", "scale=63:47", "-pix_fmt", "yuv444p"]),
        ("variable.mkv", "25", ["-vf", "select='lt(mod(n,40),3)+gte(n,98)'", "-fps_mode", "vfr"]),
    ],
)
def test_any_video_gives_a_row_a_second(model_file, tmp_path, monkeypatch, cli, name, fps, options):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / name, film(4, round(Fraction(fps))), *options, fps=fps)
    assert cli("predict", model_file, name, "-o", "out.csv")[0] == 0
    assert pd.read_csv("out.csv").second.tolist() == [0, 1, 2, 3]


def test_a_rotated_video_is_seen_upright(tmp_path):
    frames = np.zeros((25, 32, 64, 3), np.uint8)
    frames[:, :, 32:] = 255
    content = encode(tmp_path / "video.mp4", frames).read_bytes()
    matrix = content.index(b"tkhd") + 44
    turned = struct.pack(">9i", 0, 2**16, 0, -(2**16), 0, 0, 0, 0, 2**30)  # a quarter, clockwise
    (tmp_path / "video.mp4").write_bytes(content[:matrix] + turned + content[matrix + 36 :])
    (picture,) = decoded(tmp_path / "video.mp4")
    assert picture.shape == (64, 32, 3)
    assert picture[-1].mean() > 200 > 50 > picture[0].mean()


def test_a_video_of_over_a_day_is_refused_at_once(model_file, tmp_path, cli):
    encode(tmp_path / "long.mkv", film(5, 20)[:, :8, :8].copy(), fps="1/900")
    assert "lasts over 24 hours" in cli("predict", model_file, tmp_path / "long.mkv", "-o", tmp_path / "out.csv")[2]


def test_a_real_clip(shared, model_file, tmp_path, cli):
    assert cli("predict", model_file, shared / "data/autolaparo-clip.mp4", "-o", tmp_path / "out.csv")[0] == 0
    assert len(pd.read_csv(tmp_path / "out.csv")) == 10


def test_each_folder_of_images_in_a_folder_is_a_video(model_file, tmp_path, cli):
    for name, seconds in {"op1": 3, "op2.b": 4}.items():
        (folder := tmp_path / "frames" / name).mkdir(parents=True)
        for second, picture in enumerate(noise(seconds)):
            cv2.imwrite(folder / f"{second}.png", picture)
    cv2.imwrite(tmp_path / "frames/op1.png", noise(1)[0])
    assert cli("predict", model_file, tmp_path / "frames", "-o", tmp_path / "out.csv")[0] == 0
    assert {path.name: len(pd.read_csv(path)) for path in (tmp_path / "out").iterdir()} == {
        "op1.csv": 3,
        "op2.b.csv": 4,
    }


def test_a_video_is_taken_before_its_thumbnail(model_file, tmp_path, cli):
    encode(tmp_path / "op.H264", film(3, 25), "-f", "h264")
    cv2.imwrite(tmp_path / "op1.png", noise(1)[0])
    assert cli("predict", model_file, tmp_path, "-o", tmp_path / "out.csv")[0] == 0
    assert len(pd.read_csv(tmp_path / "out/op.csv")) == 3


def test_a_model_keeps_its_colours_for_files_and_live_streams(tmp_path, cli, monkeypatch):
    stream = tmp_path / "hd.ts"
    ffmpeg("-i", flat_colour(tmp_path / "hd.mp4", "1280x720", "bt709"), "-c", "copy", stream)
    confidences = {}
    for colour in ("bt601", "bt709"):
        model = scrambled_model()
        frames = FrameSettings(size=8, untagged_hd_colour=colour)
        model.description = model.description.model_copy(update={"frames": frames})
        save(model, path := tmp_path / "model.safetensors")
        assert cli("predict", path, stream, "-o", tmp_path / "out.parquet")[0] == 0
        (confidences[colour],) = pd.read_parquet(tmp_path / "out.parquet").confidence
        (picture,) = decoded(stream, untagged_hd_colour=colour)
        assert confidences[colour] == pytest.approx(mosformer.Recognizer(path).step(picture).confidence, abs=1e-6)
    assert abs(confidences["bt601"] - confidences["bt709"]) > 1e-4

    with stream.open("rb") as file:
        monkeypatch.setattr("mosformer.datasets.video.decoding._STANDARD_INPUT", file.fileno())
        _, line, _ = cli("predict", path, "-", "--live")
    assert json.loads(line)["confidence"] == pytest.approx(confidences["bt709"], abs=1e-5)


def test_one_eye_of_a_stereo_recording_gives_what_that_half_gives(model_file, tmp_path, cli):
    (folder := tmp_path / "stereo").mkdir()
    encode(folder / "op.mp4", frames := stereo_frames(3), "-qp", "0", fps=1)
    half = encode(tmp_path / "half.mp4", frames[:, :, 64:], "-qp", "0", fps=1)

    def live(*arguments):
        lines = cli("predict", model_file, *arguments, "--live")[1].splitlines()
        return [json.loads(line)["confidence"] for line in lines]

    def in_cohort(*options):
        assert cli("predict", model_file, folder, "-o", tmp_path / "out.parquet", *options)[0] == 0
        return pd.read_parquet(tmp_path / "out/op.parquet").confidence.tolist()

    expected = pytest.approx(live(half), abs=1e-4)
    assert live(folder / "op.mp4", "--eye", "right") == expected
    assert in_cohort() != expected
    assert in_cohort("--eye", "right") == expected
