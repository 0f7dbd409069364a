"""Folders of results, as other people's code writes them."""

import numpy as np
import pytest

from mosformer import InputError
from mosformer.config.dataset import Dataset
from mosformer.config.settings import load_dataset
from mosformer.evaluation.folders import Truth, read_prediction_folder

CHOLEC80 = load_dataset("cholec80")
TRUTH = np.repeat([0, 1, 2], [13, 30, 17])


def table(phases, step=1):
    return "Frame\tPhase\n" + "".join(f"{step * row}\t{phase}\n" for row, phase in enumerate(phases))


def rows(header, cells, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in ([header, *cells] if header else cells))


@pytest.fixture
def compare(tmp_path):
    def run(predicted, truth=None, dataset=CHOLEC80, **options):
        folders = {"truth": truth or {"video41-phase.txt": table(TRUTH.repeat(25))}, "predicted": predicted}
        for folder, files in folders.items():
            (tmp_path / folder).mkdir(exist_ok=True)
            for name, content in files.items():
                if isinstance(content, str):
                    (tmp_path / folder / name).write_text(content)
                else:
                    np.save(tmp_path / folder / name, content)
        return Truth(tmp_path / "truth", dataset, options.pop("fps", None)).score(tmp_path / "predicted", **options)

    return run


def surgformer(scores, video="video41"):
    return "".join(f"{at} {video} {at} {row.tolist()} {TRUTH[at]}\n" for at, row in enumerate(scores))


LAYOUTS = {
    "seconds headed Frame": ("video41-phase.txt", lambda scores: table(scores.argmax(1))),
    "every frame": ("video41.txt", lambda scores: table(scores.argmax(1).repeat(25))),
    "one a line": ("41.txt", lambda scores: rows(None, scores.argmax(1)[:, None])),
    "MS-TCN": ("video41", lambda scores: "### Frame level recognition: ###\n" + rows(None, [scores.argmax(1)], " ")),
    "Surgformer": ("0.txt", lambda scores: "50.0, 100.0\n" + surgformer(scores)),
    "bare scores": ("video-41.txt", lambda scores: rows(None, scores, " ")),
    "frames and scores": ("Video_041.csv", lambda scores: rows(None, [[25 * at, *x] for at, x in enumerate(scores)])),
    "numbered scores": (
        "video41_pred.csv",
        lambda scores: rows(
            ["second", "truth", *(f"logit_{phase}" for phase in range(7))],
            [[at, TRUTH[at], *row] for at, row in enumerate(scores)],
        ),
    ),
    "named scores": ("pred_video41.csv", lambda scores: rows(CHOLEC80.phases[::-1], scores[:, ::-1])),
    "array of scores": ("video41.npy", lambda scores: scores),
    "array of ids": ("video41.mp4.npy", lambda scores: scores.argmax(1)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_predictions_read_back_equal(tmp_path, compare, layout):
    name, write = LAYOUTS[layout]
    for seed in range(3):
        scores = np.random.default_rng(seed).normal(size=(len(TRUTH), 7))
        scored = compare({name: write(scores)})
        np.testing.assert_equal(scored.truth, {"video41": TRUTH})
        np.testing.assert_equal(scored.predicted, {"video41": scores.argmax(1)})
        in_workflow = read_prediction_folder(tmp_path / "predicted", scored.truth, CHOLEC80)
        np.testing.assert_equal(in_workflow, scored.predicted)


def test_one_dump_may_hold_all_videos(compare):
    scores = {video: np.random.default_rng(seed).random((60, 7)) for seed, video in enumerate(["video41", "video42"])}
    dump = "".join(surgformer(each, video) for video, each in scores.items())
    scored = compare({"0.txt": dump}, {f"{video}-phase.txt": table(TRUTH, 25) for video in scores})
    np.testing.assert_equal(scored.predicted, {video: each.argmax(1) for video, each in scores.items()})


def test_a_column_that_may_be_the_truth_is_not_scored(compare):
    header = ["second", "label", *(f"p{phase}" for phase in range(7))]
    with pytest.raises(InputError, match="line 2: its phase is '0' but its highest score is for GallbladderDissection"):
        compare({"video41.csv": rows(header, [[at, phase, *np.eye(7)[3]] for at, phase in enumerate(TRUTH)])})


def test_seconds_in_both_folders_are_refused_until_the_rate_is_given(compare):
    files = {"video41-phase.txt": table(TRUTH)}
    with pytest.raises(InputError, match=r"truth/video41-phase\.txt: .* look like seconds.*--fps 1"):
        compare(files, files)
    np.testing.assert_equal(compare(files, files, fps=1).truth, {"video41": TRUTH})
    np.testing.assert_equal(compare(files, files, fps=25).truth, {"video41": TRUTH[::25]})


def test_short_videos_of_ones_own_get_a_warning(compare, caplog):
    own = Dataset(phases=list("abc"), labels={"file": "{video}.txt", "fps": 5}, splits={"train": "x", "test": "y"})
    np.testing.assert_equal(compare({"y.txt": table(TRUTH)}, {"y.txt": table(TRUTH)}, own).truth, {"y": TRUTH[::5]})
    assert "look like seconds" in caplog.text


def test_the_truth_may_be_the_one_in_seconds(compare):
    scored = compare({"video41.txt": table(TRUTH, 25)}, {"video-41.txt": table(TRUTH)})
    np.testing.assert_equal(scored.truth, {"video41": TRUTH})


def test_predictions_may_count_from_0_where_the_labels_count_from_1(compare):
    truth = {"label_15.txt": "Frame\tPhase\n1\t1\n2\t7\n"}
    scored = compare({"video-15.txt": table([0, 5])}, truth, load_dataset("autolaparo"))
    np.testing.assert_equal([scored.truth, scored.predicted], [{"15": [0, 6]}, {"15": [0, 5]}])


def test_partial_never_hides_rows_that_look_like_seconds(compare):
    with pytest.raises(InputError, match=r"predicted/video41\.txt: .*or 1 if its rows are seconds"):
        compare({"video41.txt": table(TRUTH[:30])}, partial=True)


def test_partial_says_how_much_it_left_out(compare, caplog):
    truth = dict.fromkeys(["video41-phase.txt", "video42-phase.txt"], table(TRUTH, 25))
    compare({"video41.txt": table(TRUTH[:15], 25)}, truth, partial=True)
    assert "left out 1 of 2 videos (video42), and 45 of the 60 labelled seconds of those scored (75.0%)" in caplog.text


@pytest.mark.parametrize("text", ["finished\n", "epoch,loss\n1,0.5\n", "1 0.53\n2 0.41\n", ""])
def test_a_stray_file_is_passed_over_with_a_warning(compare, caplog, text):
    truth = {"video41-phase.txt": table(TRUTH, 25), "notes.txt": text}
    assert compare({"video41.txt": table(TRUTH, 25), "log.txt": text}, truth).videos == ["video41"]
    assert "predicted: passing over log.txt" in caplog.text
    assert "truth: passing over notes.txt" in caplog.text


@pytest.mark.parametrize(
    ("predicted", "truth", "message"),
    [
        ({"video41.txt": "finished"}, {}, r"predicted/video41\.txt: has no rows"),
        ({"video99.txt": table(TRUTH)}, {}, r"predicted/video99\.txt: is for no known video"),
        ({"mine.txt": table(TRUTH)}, {"mine.txt": "Frame\tPhase\nx\t0"}, r"truth/mine\.txt, line 2"),
        (dict.fromkeys(["video41-phase.txt", "video41-pred.txt"], table(TRUTH)), {}, "both .* are for video41"),
    ],
)
def test_the_file_at_fault_is_blamed(compare, predicted, truth, message):
    with pytest.raises(InputError, match=message):
        compare(predicted, {"video41-phase.txt": table(TRUTH, 25), **truth})
