"""The editor, on the page that `predict` writes. The app has the same one."""

import json
import shutil
from pathlib import Path

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.mouse_button import MouseButton

from mosformer.config.dataset import Dataset
from mosformer.datasets.labels.reading import read_one_label_file
from tests.browser import CLICK_SECONDS, chromium, click, downloaded, find, hand, press, resize, text_of, wait_for
from tests.study import surgeon
from tests.study.support import GREY, NAMES, correct, durations, film, sheet
from tests.study.surgeon import pointing_at, shown_colour, shown_second
from tests.videos import ffmpeg, with_sound

COURSE = [(0, 10), (GREY, 12), (0, 8), (1, 20), (2, 10)]
PREDICTED = [(0, 0), (30, 1), (50, 2)]


@pytest.fixture(scope="module")
def shared_browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as driver:
        resize(driver, 1366, 650)
        yield driver


@pytest.fixture
def browser(shared_browser):
    """One browser serves all these tests, and forgets each one's edits and messages."""
    yield shared_browser
    shared_browser.execute_script("localStorage.clear()")
    shared_browser.get("about:blank")
    shared_browser.get_log("browser")


@pytest.fixture
def show(predict, browser, tmp_path):
    def show(course=COURSE):
        predict(film("case.mp4", course), "-o", "case.html")
        browser.get((tmp_path / "case.html").as_uri())

    return show


def listed(browser):
    return [(start, NAMES.index(name)) for start, name in surgeon.segments(browser)]


def save_into(browser, folder):
    Path(folder).mkdir(exist_ok=True)
    return Path(shutil.move(downloaded(browser, "#save"), folder))


def test_edits_by_mouse_and_keyboard_can_be_undone_survive_a_reload_and_are_saved(predict, browser, tmp_path):
    film("cohort/a;b=c#d %41.mp4", COURSE)
    predict("cohort", "-o", "study.html")
    assert not list(Path("study").glob("*.mp4")), "a browser plays it as it is"
    browser.get((tmp_path / "study.html").as_uri())
    click(browser, "a", "a;b=c#d %41")
    find(browser, "#segments")
    assert listed(browser) == PREDICTED

    press(browser, "z", holding=Keys.CONTROL)
    assert browser.execute_script("return localStorage.length") == 0, "only a change is kept"
    for keys, second in [("d", 10), ("nn", 50), ("p" + Keys.LEFT * 2, 28)]:
        press(browser, keys)
        assert shown_second(browser) == second
    press(browser, "b")
    assert listed(browser) == [(0, 0), (28, 1), (50, 2)]
    pointing_at(browser, 50, 60).click_and_hold().perform()
    pointing_at(browser, 45, 60).release().perform()
    surgeon.go_to(browser, 20, 60)
    press(browser, "3")
    edited, final = [(0, 0), (20, 2), (28, 1), (45, 2)], [(0, 0), (20, 1), (45, 2)]
    assert listed(browser) == edited
    click(browser, "#merge-on")
    assert listed(browser) == final
    for keys, expected in [("z", edited), ("zzzzz", PREDICTED), ("yyyyy", final)]:
        press(browser, keys, holding=Keys.CONTROL)
        assert listed(browser) == expected

    browser.refresh()
    assert (text_of(browser, "#status"), listed(browser)) == ("Edited, not yet saved", final)
    saved = save_into(browser, "corrections")
    assert text_of(browser, "#status") == "Download started", "since a page cannot tell that it was not refused"
    assert f"is in {tmp_path}/corrections/" in text_of(browser, "#notice")
    assert browser.get_log("browser") == []

    dataset = Dataset(phases=NAMES, labels={"file": "{video}.corrected.json"}, splits={"train": "a", "test": "b"})
    assert read_one_label_file(saved, dataset).tolist() == [0] * 20 + [1] * 25 + [2] * 15
    before = saved.read_bytes()
    predict("cohort", "-o", "study.html", "-o", "study.xlsx")
    assert (durations(sheet(), "a;b=c#d %41"), saved.read_bytes()) == ([20, 25, 15], before)
    browser.refresh()
    assert text_of(browser, "#status") == "Reviewed"

    press(browser, "n", "1")
    again = save_into(browser, "corrections/second look")
    assert json.loads(again.read_text())["replaces"] == [json.loads(before)["saved"]]
    assert predict("cohort", "-o", "study.xlsx")[0] == 0
    assert durations(sheet(), "a;b=c#d %41") == [45, 0, 15]


def test_a_colleagues_correction_is_shown_though_the_browser_has_later_edits(show, browser):
    show()
    press(browser, "n", Keys.RIGHT, "b")
    correct("corrections/case.corrected.json", "case", "case.mp4", [5, 6, 60], saved="2001-01-01T00:00:00Z")
    show()
    assert (text_of(browser, "#status"), listed(browser)) == ("Reviewed", [(0, 0), (5, 1), (6, 2)])
    click(browser, "button", "Show those instead")
    assert listed(browser) == [(0, 0), (31, 1), (50, 2)]


def test_only_a_drag_that_is_meant_moves_a_boundary(show, browser):
    show([(0, 300), (1, 200), (2, 100)])
    start = listed(browser)
    pointing_at(browser, 300, 600).click_and_hold().move_by_offset(5, 0).release().perform()
    assert (listed(browser), shown_second(browser)) == (start, 300)
    pointing_at(browser, 300, 600).click_and_hold().move_by_offset(80, 0).send_keys(Keys.ESCAPE).release().perform()
    assert (listed(browser), shown_second(browser)) == (start, 300)
    pointing_at(browser, 300, 600).perform()
    right = ActionBuilder(browser, duration=0)
    right.pointer_action.pointer_down(MouseButton.RIGHT).move_by(80, 0).pointer_up(MouseButton.RIGHT)
    right.perform()
    assert listed(browser) == start

    press(browser, Keys.RIGHT * 3)
    press(browser, "1", holding=Keys.SHIFT)
    assert listed(browser) == [(0, 0), (500, 2)], "a segment with its neighbour's phase is one with it"
    click(browser, "#speeds button", "2×")
    press(browser, Keys.UP * 3)
    assert listed(browser) == [(0, 0), (500, 2)]
    assert browser.execute_script("return document.querySelector('video').playbackRate") == 16


def test_while_the_video_plays_clicks_hit_and_the_list_and_the_keys_obey(show, browser):
    show([(index % 3, 20) for index in range(45)])
    press(browser, " ")
    for index in (5, 1, 7, 0, 4, 3):
        click(browser, f"#segments button:nth-child({index + 1})")
        assert shown_second(browser) // 20 == index
    wait_for(browser, lambda: shown_second(browser) > 60)
    hand(browser).send_keys("p").pause(1.1).send_keys("p").perform()
    assert shown_second(browser) < 60, "P does not stick at the boundary that it has just gone to"

    press(browser, Keys.UP * 4)
    hand(browser).move_to_element(find(browser, "#segments")).pause(CLICK_SECONDS).perform()
    scrolled = browser.execute_script("return segments.scrollTop = 600, segments.scrollTop")
    left_at = shown_second(browser)
    wait_for(browser, lambda: shown_second(browser) > left_at + 20)
    assert browser.execute_script("return segments.scrollTop") == scrolled > 0


def test_a_small_screen_holds_every_button_and_a_long_name_hides_no_flag(predict, browser, tmp_path):
    film(f"cohort/{'W' * 200}.mp4", [(1, 2), (0, 2)])
    predict("cohort", "-o", "study.html")
    outside = """
        return [...document.querySelectorAll(arguments[0])].map((each) => each.getBoundingClientRect())
            .filter(({ right, bottom }) => right > innerWidth || bottom > innerHeight).length
    """
    browser.get((tmp_path / "study.html").as_uri())
    assert find(browser, "td", "unusual order")
    assert browser.execute_script(outside, "td") == 0
    click(browser, "a")
    assert find(browser, ".flags", "unusual order")
    assert browser.execute_script(outside, "button, canvas, .flags") == 0
    click(browser, "#full-screen")
    assert wait_for(
        browser, lambda: browser.execute_script("return document.fullscreenElement?.querySelector('video')")
    )
    press(browser, "f")


def test_parts_play_as_one_without_a_copy_and_a_moved_page_says_what_it_lacks(predict, browser, tmp_path):
    film("case/part 1.mp4", [(0, 2.4)])
    film("case/part 2.mp4", [(1, 2), (2, 2)])
    predict("case", "--join", "-o", "out/case.html")
    assert not list(Path("out").glob("*.mp4"))
    Path("far/away").mkdir(parents=True)
    browser.get((tmp_path / Path("out").rename("far/away/out") / "case.html").as_uri())
    assert shown_colour(browser) == 0
    press(browser, " ")
    wait_for(browser, lambda: shown_second(browser) == 6 and "Play" in text_of(browser, "#play"))
    assert (shown_colour(browser), "part 2.mp4" in text_of(browser, "#now")) == (2, True)
    wait_for(browser, lambda: find(browser, ".strip").get_attribute("data-pictures") == "7")

    Path("case/part 1.mp4").rename("elsewhere.mp4")
    browser.refresh()
    find(browser, ".message", "The video part 1.mp4 is missing")
    find(browser, ".message input").send_keys(str(tmp_path / "elsewhere.mp4"))
    assert shown_colour(browser) == 0


def test_a_recording_that_no_browser_plays_gets_a_copy_and_the_ribbon_follows_it(predict, browser, tmp_path):
    film("case.avi", [(0, 1), (1, 2)])
    predict("case.avi", "-o", "case.html")
    Path("case.avi").unlink()
    browser.get((tmp_path / "case.html").as_uri())
    press(browser, " ")
    wait_for(browser, lambda: text_of(browser, "#now").startswith("</script> · 0:00:02 of 0:00:03"))
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("fault", ["a segment of a longer recording", "the picture starts after the sound"])
def test_the_page_shows_the_picture_that_the_ribbon_is_about(predict, browser, tmp_path, fault):
    film("whole.mp4", [(0, 4), (1, 2), (2, 2)], "-g", "20", "-sc_threshold", "0", "-bf", "0")
    if "segment" in fault:
        ffmpeg("-i", "whole.mp4", "-c", "copy", "-f", "segment", "-segment_time", "4", "case%d.mp4")
    else:
        with_sound("case1.mp4", "whole.mp4", seconds=10, picture_delay=2)
    assert predict("case1.mp4", "-o", "case.html")[0] == 0
    assert Path("case.review-copy.mp4").exists()
    browser.get((tmp_path / "case.html").as_uri())
    press(browser, "nn")
    assert shown_second(browser) == (2 if "segment" in fault else 8)
    assert shown_colour(browser) == listed(browser)[-1][1] == 2
