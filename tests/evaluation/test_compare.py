import csv
import json

import numpy as np
import pytest
from scipy.stats import wilcoxon

from mosformer.evaluation.significance import fewest_to_tell, holm, signed_rank_test
from tests.evaluation.test_score import write_folder

TRUTH = {f"video{number:02}": np.arange(400) // 100 for number in range(1, 9)}


def wrong_for(*seconds):
    """For so many seconds at the start of each video in turn."""
    return {
        video: np.where(np.arange(400) < count, 6, phases)
        for (video, phases), count in zip(TRUTH.items(), seconds, strict=False)
    }


@pytest.fixture
def compare(tmp_path, cli):
    def run(*options, truth=TRUTH, **methods):
        named = [f"{name}={write_folder(tmp_path / name, videos)}" for name, videos in methods.items()]
        labels = write_folder(tmp_path / "truth", truth)
        return cli("compare", "--truth", labels, "--dataset", "cholec80", "--pred", *named, *options)

    return run


def test_real_predictions_have_their_known_scores(real_predictions, cli):
    truth, predicted = real_predictions / "truth", real_predictions / "predicted"
    arguments = ["--truth", truth, "--pred", f"theirs={predicted}", "--pred", truth, "--dataset", "cholec80"]
    methods = json.loads(cli("compare", *arguments, "--json")[1])["methods"]
    metrics = ("accuracy", "accuracy_std", "precision", "recall", "f1", "jaccard")
    found = [methods["theirs"]["scores"][metric] for metric in metrics]
    assert found == pytest.approx([86.9414, 9.3188, 81.6135, 81.2348, 81.2782, 68.8202], abs=5e-5)
    assert methods["truth"]["gains"]["accuracy"]["value"] == pytest.approx(100 - 86.9414, abs=5e-5)
    assert (methods["truth"]["won"], methods["truth"]["p"]["corrected"]) == (40, pytest.approx(2 / 2**40))


@pytest.mark.parametrize("seed", range(2))
def test_p_values_are_scipys_and_then_holms(compare, seed):
    errors = dict(zip("abc", np.random.default_rng(seed).integers(8, size=(3, len(TRUTH))), strict=True))  # with ties
    methods = json.loads(compare("--json", **{name: wrong_for(*each) for name, each in errors.items()})[1])["methods"]
    expected = {name: wilcoxon(errors["a"] - errors[name]).pvalue for name in "bc"}
    assert {name: methods[name]["p"]["uncorrected"] for name in "bc"} == pytest.approx(expected)
    low, high = sorted(expected.values())
    corrected = sorted(methods[name]["p"]["corrected"] for name in "bc")
    assert corrected == pytest.approx([min(2 * low, 1), min(max(2 * low, high), 1)])


def test_equal_margins_tie_whatever_their_rounding(compare):
    truth = {video: phases[:310] for video, phases in TRUTH.items()}
    first, second = np.array([[1, 5, 9, 14, 20, 33, 47, 50], [2, 4, 10, 13, 18, 31, 45, 48]])
    methods = {
        name: {video: phases[:310] for video, phases in wrong_for(*errors).items()}
        for name, errors in {"a": first, "b": second}.items()
    }
    found = json.loads(compare("--json", truth=truth, **methods)[1])["methods"]["b"]["p"]["uncorrected"]
    assert found == pytest.approx(wilcoxon(first - second).pvalue)


@pytest.mark.parametrize("tests", [1, 2, 13, 40])
def test_the_fewest_videos_that_can_show_a_gain(tests):
    too_few, enough = (tests * signed_rank_test(range(1, fewest_to_tell(tests) + more)) for more in (0, 1))
    assert enough < 0.05 <= too_few


def test_holms_correction_keeps_the_order():
    assert holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.005}) == pytest.approx(
        {"a": 0.03, "b": 0.06, "c": 0.06, "d": 0.02}
    )


@pytest.mark.parametrize(
    ("errors", "verdict"),
    [
        ([0] * 8, "wins on 8 and loses on 0 of 8 videos. The difference is beyond chance (p = 0.008,"),
        ([0, 0, 0, 0, 0, 30, 30, 30], "The difference cannot be told from chance"),
        ([20] * 8, "No online row is more accurate than first, at 95.0%. It is the row from which gains are measured."),
    ],
)
def test_it_says_whether_a_gain_is_beyond_chance(compare, errors, verdict):
    assert verdict in " ".join(compare(first=wrong_for(*[20] * 8), second=wrong_for(*errors))[1].split())


def test_identical_predictions_do_not_differ(compare):
    same = wrong_for(*range(8))
    found = json.loads(compare("--json", a=same, b=same)[1])["methods"]["b"]
    assert (found["gains"]["accuracy"], found["p"]["corrected"]) == ({"value": 0, "interval": [0, 0]}, 1)


def test_one_video_has_a_gain_but_no_interval_and_no_test(compare):
    one = {"truth": wrong_for(0), "a": wrong_for(40), "b": wrong_for(20)}
    found = json.loads(compare("--json", **one)[1])["methods"]["b"]
    assert (found["gains"]["accuracy"], found["p"]) == ({"value": pytest.approx(5), "interval": None}, None)
    assert "no gain can be told from chance" in " ".join(compare(**one)[1].split())


def test_missing_videos_are_an_error_unless_the_rest_is_asked_for(compare, caplog):
    methods = {"a": wrong_for(*[0] * 7, 400), "b": wrong_for(*[0] * 7)}
    status, _, error = compare(**methods)
    assert (status, "b: has no predictions for video08. --partial" in error) == (2, True)
    methods["b"]["video01"] = methods["b"]["video01"][:350]
    methods["a"]["video01"][350:] = 6
    found = json.loads(compare("--json", "--partial", **methods)[1])
    assert (len(found["videos"]), found["methods"]["a"]["scores"]["accuracy"]) == (7, 100)
    assert "video08, so no method is scored there" in caplog.text
    assert "earliest end of video01" in caplog.text


def test_folders_that_share_no_video_cannot_be_compared(compare):
    status, _, error = compare("--partial", a={"video01": TRUTH["video01"]}, b={"video02": TRUTH["video02"]})
    assert (status, "no video has predictions in all" in error) == (2, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [(["a=x", "a=y"], "x and y are both called 'a'"), (["=x"], "should be NAME=DIR"), (["x", "-o", "t.doc"], "t.doc")],
)
def test_bad_arguments_are_named_before_anything_is_read(cli, words, message):
    status, _, error = cli("compare", "--truth", "nowhere", "--dataset", "cholec80", "--pred", *words)
    assert (status, message in error) == (2, True)


def test_it_writes_every_format(compare, tmp_path):
    files = {suffix: tmp_path / f"out/table.{suffix}" for suffix in ("tex", "csv", "md", "svg")}
    methods = {"a_1": wrong_for(*[40] * 8), "50%": wrong_for(*[20] * 8)}
    assert compare(*(f"--output={file}" for file in files.values()), **methods)[0] == 0
    assert r"50\% & \textbf{95.0}" in files["tex"].read_text()
    assert "| **95.0**" in files["md"].read_text()
    assert float(list(csv.DictReader(files["csv"].read_text().splitlines()))[1]["Accuracy gain"]) == pytest.approx(5)
    assert files["svg"].read_text().count("<!-- 50% -->") == len(TRUTH) / 2
