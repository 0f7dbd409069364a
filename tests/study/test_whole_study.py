"""A whole study in the app, from an empty folder to the figure of two groups."""

from pathlib import Path

import cv2
import pytest
import yaml
from selenium.webdriver import Keys

from tests.browser import chromium, click, downloaded, drop, find, firefox, hand, press, resize, text_of, wait_for
from tests.study.support import GREY, film, sheet, tiny_encoder
from tests.study.surgeon import (
    give_name,
    go_to,
    go_to_step,
    running_app,
    segments,
    shown_colour,
    shown_second,
    wait_for_editor,
    wait_until_saved,
)

PHASES = ["Access", "<b>Dissection</b>", "=Closure"]
# The seconds of each phase, which follow four that are not surgery.
LENGTHS = {"Abel": [6, 12, 8], "Berg": [7, 11, 9], "Costa": [8, 13, 7], "Dahl": [9, 14, 6], "Eder": [10, 9, 12]}
LEVELS = {"Abel": "Chief", "Berg": "Resident", "Costa": "Chief", "Dahl": "Resident", "Eder": "Chief"}


def starts(name):
    first, second, _ = LENGTHS[name]
    return [4, 4 + first, 4 + first + second]


def length(name):
    return 4 + sum(LENGTHS[name])


def record():
    for name, lengths in LENGTHS.items():
        course = [(GREY, 4), *enumerate(lengths)]
        if name == "Abel":  # Its names do not tell that it is one operation, and no browser plays its end.
            film("recordings/Abel.mp4", course[:2])
            film("recordings/Abel, the end.avi", course[2:])
        else:
            film(f"recordings/{name}.mp4", course)
    Path("recordings/broken.mp4").write_text("no video")


def set_up(browser):
    click(browser, "#edit-phases")
    find(browser, ".phase-list input").send_keys(PHASES[0], Keys.ENTER)
    press(browser, PHASES[1], Keys.ENTER, PHASES[2])
    click(browser, "button", "Save the phases")
    find(browser, ".legend", PHASES[1])
    click(browser, "#add-recordings")
    click(browser, ".folder", "recordings")
    find(browser, "p", "7 videos")
    click(browser, "button", "Use this folder")
    assert "broken.mp4 is damaged" in find(browser, "#left-out").text
    click(browser, "button", "Join with above")
    click(browser, "button", "Add these operations")
    find(browser, "td", "Abel.mp4, Abel, the end.avi")


def label(browser, name):
    """Mark a phase roughly while the video plays, and then put it right."""
    first, second, third = starts(name)
    go_to(browser, first, length(name))
    press(browser, "1 ")
    wait_for(browser, lambda: shown_second(browser) > first)
    press(browser, "2")
    assert "Pause" in text_of(browser, "#play")
    assert [phase for _, phase in segments(browser)][1:] == PHASES[:2]
    press(browser, " ")
    go_to(browser, second, length(name))
    press(browser, "b")
    go_to(browser, third, length(name))
    assert shown_colour(browser) == 2
    click(browser, ".phases button", PHASES[2])
    click(browser, "#finish")
    click(browser, "button", "They are not surgery")


def clash_between_tabs(browser, name):
    """Both tabs edit, and the second is told before its edit can replace the first's."""
    page, first_tab = browser.current_url, browser.current_window_handle
    browser.switch_to.new_window("window")
    browser.get(page)
    wait_for_editor(browser)
    press(browser, "n", Keys.RIGHT, "b")
    wait_until_saved(browser)
    browser.close()
    browser.switch_to.window(first_tab)
    press(browser, "nn", Keys.RIGHT * 2, "b")
    find(browser, "h2", "Two versions")
    click(browser, "button", "Keep B")
    wait_for(browser, lambda: segments(browser)[1:3] == [(4, PHASES[0]), (starts(name)[1] + 2, PHASES[1])])


def colleague_does_it_again(browser, name, tmp_path):
    app = browser.current_url
    (folder,) = Path("study/exports").glob("*colleague*")
    browser.get((tmp_path / folder.rename("elsewhere") / "Open me.html").as_uri())
    assert name not in browser.page_source
    click(browser, "#next")
    wait_for_editor(browser)
    label(browser, name)
    click(browser, "#save")
    find(browser, "dialog input").send_keys("Cy")
    work = downloaded(browser, "button", "Continue")
    browser.get(app)
    find(browser, "main#share")
    drop(browser, work)
    click(browser, "button", "Import")
    wait_for(browser, lambda: "imported" in text_of(browser, "#toast"))


@pytest.mark.parametrize("open_browser", [chromium, firefox])
def test_from_an_empty_folder_to_the_figure(open_browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record()
    with running_app(tmp_path / "study") as address, open_browser(tmp_path / "browser") as browser:
        each_second = {"datasets": {"study": {"frames_every": 1}}}  # These phases last seconds, and not minutes.
        Path("study/settings.yaml").write_text(yaml.safe_dump(tiny_encoder(tmp_path) | each_second))
        resize(browser, 1366, 650)
        browser.get(address)
        set_up(browser)

        go_to_step(browser, "label")
        click(browser, "#operations a", "Abel")
        give_name(browser, "Ann")
        labelled = [None]
        for _ in range(3):
            labelled.append(name := wait_for_editor(browser, but_not=labelled[-1]))
            label(browser, name)
        wait_for_editor(browser, but_not=name)
        click(browser, "#list")
        find(browser, "h2", "3 of 5 labelled")

        go_to_step(browser, "train")
        click(browser, "#start")
        find(browser, "#stop")
        wait_for(browser, lambda: text_of(browser, "#problem") or "up to date" in text_of(browser, "main"), 1200)
        assert not text_of(browser, "#problem")
        assert "only after review" in text_of(browser, "#verdict")

        go_to_step(browser, "review")
        click(browser, "#next")
        reviewed = wait_for_editor(browser)
        assert segments(browser) == [(0, "Not surgery"), *zip(starts(reviewed), PHASES, strict=True)]
        clash_between_tabs(browser, reviewed)
        press(browser, Keys.ENTER, holding=Keys.CONTROL)
        predicted = wait_for_editor(browser, but_not=reviewed)
        click(browser, "#list")
        find(browser, "h2", "1 of 2 reviewed")

        go_to_step(browser, "share")
        click(browser, "tbody tr:first-child button", "Cover it")
        corner = hand(browser).move_to_element_with_offset(find(browser, "#covers"), 40, 40)
        corner.click_and_hold().move_by_offset(60, 30).release().perform()
        click(browser, "button", "Save")
        find(browser, "button", "Covered by 1 rectangle")
        click(browser, "label", "Abel")
        click(browser, "#export")
        find(browser, "a", "Download all")
        colleague_does_it_again(browser, "Abel", tmp_path)
        go_to_step(browser, "second")
        assert "kappa is 1.00" in text_of(browser, "#kappa")

        go_to_step(browser, "results")
        Path("groups.csv").write_text(
            "Operation,Level\n" + "".join(f"{name},{each}\n" for name, each in LEVELS.items())
        )
        drop(browser, tmp_path / "groups.csv")
        click(browser, "#with-predicted")
        find(browser, "figcaption", "Chief (n = 3), Resident (n = 2)")
        wait_for(browser, lambda: find(browser, "#figure").get_property("naturalWidth"))
        click(browser, "#study-ids")
        click(browser, "#export")
        workbook, figure = (downloaded(browser, "#exports a", name) for name in ("durations.xlsx", "groups.png"))
        assert find(browser, "#study-ids").is_selected()

    table, (first, second, third) = sheet(workbook), LENGTHS[reviewed]
    assert table.Status.to_dict() == dict.fromkeys(labelled[1:], "labelled") | {
        reviewed: "reviewed",
        predicted: "predicted",
    }
    found = {name: [row[f"{phase} (s)"] for phase in PHASES] for name, row in table.iterrows()}
    assert found == LENGTHS | {reviewed: [first + 2, second - 2, third]}
    assert sheet(workbook, "Tests").loc["Total", ["Test", "Statistic"]].tolist() == ["Mann\N{EN DASH}Whitney U", 3]
    assert cv2.imread(str(figure)).shape[1] == 1400
