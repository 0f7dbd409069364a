import json
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from mosformer.config.dataset import Dataset
from mosformer.datasets.labels.reading import read_one_label_file
from tests.browser import chromium, press, save_into, wait_for
from tests.study.support import GREY, NAMES, durations, film, sheet
from tests.videos import ffmpeg, with_sound

COURSE = [(0, 10), (GREY, 12), (0, 8), (1, 20), (2, 10)]


@pytest.fixture(scope="module")
def shared_browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as driver:
        yield driver


@pytest.fixture
def browser(shared_browser):
    """One browser serves all these tests, and forgets each one's edits and messages."""
    yield shared_browser
    shared_browser.execute_script("localStorage.clear()")
    shared_browser.get("about:blank")
    shared_browser.get_log("browser")


def listed(browser):
    """Each segment's start and phase, as the page shows them."""
    options = browser.execute_script(
        "return [...document.getElementById('transitions').options].map(o => [o.value, o.text])"
    )
    return [(int(start), NAMES.index(text.split(" · ")[1])) for start, text in options]


def shown_second(browser):
    return wait_for(
        browser,
        lambda: browser.execute_script(
            "return !video.seeking && video.readyState > 1 && [Math.floor(video.currentTime)]"
        ),
    )[0]


def point_at(browser, second):
    canvas = browser.find_element(By.ID, "whole")
    return canvas, round((second / 60 - 0.5) * canvas.size["width"]), 10 - canvas.size["height"] // 2


def test_edits_by_mouse_and_keyboard_can_be_undone_survive_a_reload_and_are_saved(predict, browser, tmp_path):
    film("cohort/a;b=c#d %41.mp4", COURSE)
    predict("cohort", "-o", "study.html")
    assert not list(Path("study").glob("*.mp4")), "a browser plays it as it is"
    browser.get((tmp_path / "study.html").as_uri())
    browser.find_element(By.LINK_TEXT, "a;b=c#d %41").click()
    assert (start := listed(browser)) == [(0, 0), (30, 1), (50, 2)]

    press(browser, "z", holding=Keys.CONTROL)
    assert browser.execute_script("return localStorage.length") == 0, "only a change is kept"
    for keys, second in [("d", 10), ("nn", 50), ("p" + Keys.LEFT * 2, 28)]:
        press(browser, keys)
        assert shown_second(browser) == second
    press(browser, "b")
    assert listed(browser) == [(0, 0), (28, 1), (50, 2)]
    drag = ActionChains(browser).move_to_element_with_offset(*point_at(browser, 50)).click_and_hold()
    drag.move_to_element_with_offset(*point_at(browser, 45)).release().perform()
    ActionChains(browser).move_to_element_with_offset(*point_at(browser, 20)).click().perform()
    press(browser, "s", "3")
    assert (edited := listed(browser)) == [(0, 0), (20, 2), (28, 1), (45, 2)]
    browser.find_element(By.ID, "merge-on").click()
    assert listed(browser) == [(0, 0), (20, 1), (45, 2)]

    browser.refresh()
    assert browser.find_element(By.ID, "status").text == "Edited, not yet saved"
    press(browser, "z", holding=Keys.CONTROL)
    assert listed(browser) == edited
    press(browser, "zzzzz", holding=Keys.CONTROL)
    assert listed(browser) == start
    press(browser, "yyyyy", holding=Keys.CONTROL)
    saved = save_into(browser, tmp_path / "corrections")
    assert browser.get_log("browser") == []

    dataset = Dataset(phases=NAMES, labels={"file": "{video}.corrected.json"}, splits={"train": "a", "test": "b"})
    assert read_one_label_file(saved, dataset).tolist() == [0] * 20 + [1] * 25 + [2] * 15
    before = saved.read_bytes()
    predict("cohort", "-o", "study.html", "-o", "study.xlsx")
    assert (durations(sheet(), "a;b=c#d %41"), saved.read_bytes()) == ([20, 25, 15], before)
    browser.refresh()
    assert browser.find_element(By.ID, "status").text == "Reviewed"

    press(browser, "n", "1")
    again = save_into(browser, tmp_path / "corrections/second look")
    assert json.loads(again.read_text())["replaces"] == [json.loads(before)["saved"]]
    assert predict("cohort", "-o", "study.xlsx")[0] == 0
    assert durations(sheet(), "a;b=c#d %41") == [45, 0, 15]
    again.unlink()

    later = json.loads(before) | {
        "saved": "2999-01-01T00:00:00Z",
        "segments": [{"start": 0, "end": 60, "phase_name": NAMES[1]}],
    }
    saved.write_text(json.dumps(later))
    predict("cohort", "-o", "study.html")
    browser.refresh()
    assert listed(browser) == [(0, 1)], "a newer correction goes before what the browser kept"


def test_a_recording_that_no_browser_plays_gets_a_copy_and_the_ribbon_follows_it(predict, browser, tmp_path):
    film("case.avi", [(0, 1), (1, 2)])
    predict("case.avi", "-o", "case.html")
    Path("case.avi").unlink()
    browser.get((tmp_path / "case.html").as_uri())
    press(browser, " ")
    wait_for(browser, lambda: browser.find_element(By.ID, "now").text.startswith("0:00:02 of 0:00:03 · </script>"))
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("fault", ["a segment of a longer recording", "the picture starts after the sound"])
def test_the_page_shows_the_picture_that_the_ribbon_is_about(predict, browser, tmp_path, fault):
    film("whole.mp4", [(0, 4), (1, 2), (2, 2)], "-g", "20", "-sc_threshold", "0", "-bf", "0")
    if "segment" in fault:
        ffmpeg("-i", "whole.mp4", "-c", "copy", "-f", "segment", "-segment_time", "4", "case%d.mp4")
    else:
        with_sound("case1.mp4", "whole.mp4", seconds=10, picture_delay=2)
    assert predict("case1.mp4", "-o", "case.html")[0] == 0
    assert 'src="case.review-copy.mp4"' in Path("case.html").read_text()
    browser.get((tmp_path / "case.html").as_uri())
    press(browser, "nn")
    assert shown_second(browser) == (2 if "segment" in fault else 8)
    as_pixels = ("-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    pixel = ffmpeg("-ss", shown_second(browser), "-i", "case.review-copy.mp4", *as_pixels)[:3]
    assert pixel.index(max(pixel)) == listed(browser)[-1][1] == 2
