"""The app's pages in cases that a whole study does not meet."""

from selenium.webdriver import Keys

from tests.browser import click, find, hand, press, resize, wait_for
from tests.study.client import App, course
from tests.study.support import film
from tests.study.surgeon import give_name, go_to_step, running_app, wait_for_editor

HOLD_BACK_THE_OTHER_VERSION = """
    const usual = fetch, released = new Promise((resolve) => (window.release = resolve));
    window.fetch = async (path, options) => {
      if (path.includes("standing")) await released;
      const response = await usual(path, options);
      window.hasClashed ||= path.endsWith("edits") && (await response.clone().json()).clashes;
      return response;
    };
"""


def test_an_edit_made_while_a_clash_is_being_fetched_replaces_nothing(browser, tmp_path):
    film(tmp_path / "recordings/Abel.mp4", [(0, 10)])
    app = App(tmp_path / "study")
    app.set_up(tmp_path / "recordings")
    with running_app(tmp_path / "study") as address:
        browser.get(f"{address}#/label/1")
        give_name(browser, "Ben")
        wait_for_editor(browser)
        browser.execute_script(HOLD_BACK_THE_OTHER_VERSION)
        app.edit("Abel", course(3, 0))
        press(browser, "1")
        wait_for(browser, lambda: browser.execute_script("return window.hasClashed"))
        press(browser, Keys.RIGHT, "2")
        browser.execute_script("release()")
        click(browser, "button", "Keep A")
        find(browser, ".version", "begins at 0:00:01")
        find(browser, "tr", "0:00:019 s")
        assert app.open("Abel")["segments"] == course(3, 0)
        click(browser, "button", "Keep B")
        wait_for(browser, lambda: app.open("Abel")["segments"] == course(1, 0, 2, 1))


def test_the_order_of_parts_in_a_deep_folder_can_be_read(browser, tmp_path):
    for number in (1, 2):
        film(tmp_path / f"2025/March/Theatre 4/Abel, Anna/M2U0000{number}.mp4", [(0, number)])
    with running_app(tmp_path / "study") as address:
        resize(browser, 1366, 650)
        browser.get(address)
        click(browser, "#add-recordings")
        click(browser, "button", "Use this folder")
        name = find(browser, "#proposed .name", "M2U00002")
        assert name.get_property("scrollWidth") <= name.get_property("clientWidth")


def test_a_blind_reviewer_can_cover_a_name_in_all_operations_but_not_open_the_first_review(browser, tmp_path):
    for seconds, name in enumerate(["Abel", "Berg"], start=3):
        film(tmp_path / f"recordings/{name}.mp4", [(0, seconds)])
    app = App(tmp_path / "study")
    app.set_up(tmp_path / "recordings")
    app.edit("Abel", course(1, 0))
    app.edit("Abel", course(2, 0), False, mode="second", reviewer="Ben")
    with running_app(tmp_path / "study") as address:
        resize(browser, 1366, 650)
        browser.get(f"{address}#/label/1")
        give_name(browser, "Ben")
        find(browser, "p", "blind review of Abel")
        click(browser, "a", "Back")
        find(browser, "main#label")
        assert not browser.execute_script("return document.querySelectorAll('td.course *').length")
        go_to_step(browser, "share")
        click(browser, "#cover-1")
        corner = hand(browser).move_to_element_with_offset(find(browser, "#covers"), 40, 40)
        corner.click_and_hold().move_by_offset(60, 30).release().perform()
        click(browser, "label", "in all operations")
        click(browser, "button", "Save")
        click(browser, "#cover-2", "Covered by 1 rectangle")
        find(browser, "#covers i")
        click(browser, "button", "Remove those for all operations")
        click(browser, "button", "Save")
        find(browser, "#cover-1", "Cover it")
