"""The page in a browser: on a desk, on a phone and on paper."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select

from tests.browser import chromium, press, wait_for

PHONE = {"width": 375, "height": 667, "deviceScaleFactor": 1, "mobile": True}
A4 = {"width": round(180 / 25.4 * 96), "height": 1000, "deviceScaleFactor": 1, "mobile": False}  # within its margins
UNFOLD = "for (const each of document.querySelectorAll('details:not(.run)')) each.open = true"
CHOLEC80 = "section:has(> #dataset-cholec80)"


@pytest.fixture(scope="module")
def opened(full_report, tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def folded(opened, full_report):
    opened.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    opened.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    opened.get((full_report.folder / "index.html").as_uri())
    yield opened
    assert opened.get_log("browser") == []


@pytest.fixture
def page(folded):
    folded.execute_script(UNFOLD)
    return folded


@pytest.fixture
def cholec80(full_report):
    return next(results for results in full_report.tables.datasets if results.panel.dataset == "cholec80")


def find(page, selector):
    element = page.find_element(By.CSS_SELECTOR, selector)
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    return element


def each(page, selector, expression="each.textContent"):
    return page.execute_script(
        f"return [...document.querySelectorAll(arguments[0])].map(each => {expression})", selector
    )


def first_run(cholec80, full_report, variant, monkeypatch):
    monkeypatch.chdir(full_report.folder)
    return cholec80.runs(cholec80.panel.row(variant))[0]


def test_it_opens_with_what_was_compared_and_what_came_out(page):
    summary = find(page, "#summary").text
    assert "6 test videos, 12 phases, 2 seeds, 2 folds. The most accurate online row is " in summary
    assert "With fewer than 10 videos for 16 comparisons, no gain can be told from chance" in summary
    assert "interval" not in summary, "which may lie above zero though the test finds nothing"
    shipped = [text for name, text in zip(each(page, "dt"), each(page, "dd"), strict=True) if name != "Theirs"]
    assert min(len(text.split()) for text in shipped) > 3
    assert " ".join(each(page, "#table1 h3")[0].split()) == "Table 1. Online phase recognition table1.tex"


def test_a_measured_row_links_to_its_record_and_a_quoted_one_to_none(page):
    assert all(each(page, "a[href^='#']", "!!document.getElementById(each.hash.slice(1))"))
    assert each(page, "#table1 th:has(small) a") == [] != each(page, "#table1 th:has(small)")
    page.find_element(By.ID, "table1").find_element(By.LINK_TEXT, "Theirs").click()
    assert "Nothing is known of its training" in find(page, ":target").text


@pytest.mark.parametrize(
    ("name", "caveat"), [("MoSFormer*", "true history"), ("TeCNO", "stale"), ("Theirs", "made elsewhere")]
)
def test_a_caveat_goes_wherever_its_row_does(page, name, caveat):
    for place in (".ribbon > span", ".confusion h4", ".record h4", "fieldset label", "dt:not(:empty)"):
        texts = each(page, place, "each.textContent + (each.matches('dt') ? each.nextElementSibling.textContent : '')")
        found = [text.lower() for text in texts if text.strip().startswith(name)]
        assert found, place
        assert all(caveat in text for text in found), place
    rows = each(page, ".table th:has(a)", "[each.firstChild.textContent, each.querySelector('sup')?.title]")
    assert {
        caveat in (note or "").lower() for title, note in rows if title == name and "Quoted" not in (note or "")
    } == {True}


def test_the_readout_answers_to_keys(page, cholec80, full_report, monkeypatch):
    page.execute_script("arguments[0].focus()", find(page, f"{CHOLEC80} .ribbons"))
    press(page, *[Keys.ARROW_RIGHT] * 30, holding=Keys.SHIFT)
    press(page, Keys.ARROW_LEFT, Keys.ARROW_DOWN, Keys.ARROW_DOWN)
    run, phases = first_run(cholec80, full_report, "baseline", monkeypatch), cholec80.panel.phases
    truth, predicted = phases[run.truth["test1"][1799]], phases[run.predicted["test1"][1799]]
    assert (
        find(page, f"{CHOLEC80} .readout").text
        == f"29:59 (second 1799) · Truth: {truth} · Surgformer: {predicted} (83%)"
    )


def test_on_a_phone_a_tap_is_answered_on_the_screen(page):
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    box = page.execute_script(
        "return arguments[0].getBoundingClientRect()", find(page, f"{CHOLEC80} [data-method='2'] svg")
    )
    for kind, points in {"touchStart": [{"x": box["right"] - 3, "y": box["top"] + 5}], "touchEnd": []}.items():
        page.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert each(page, ".chosen .figure")[0].startswith("P")
    assert "Truth: GallbladderRetraction · Surgformer:" in each(page, f"{CHOLEC80} .readout")[0]
    assert (
        max(each(page, "html, .readout, .chosen .figure", "each.getBoundingClientRect().left + each.scrollWidth"))
        <= 375
    )
    assert max(each(page, f"{CHOLEC80} .legend", "each.getBoundingClientRect().bottom")) < box["top"]
    assert set(each(page, ".legend", "getComputedStyle(each).position")) == {"static"}


def test_on_a_phone_a_table_shows_a_score_at_once_and_its_labels_always(page):
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    first_scores = each(
        page, ".wide", "each.querySelector('tr:not(.dataset) td:not(.text)')?.getBoundingClientRect().right"
    )
    assert max(filter(None, first_scores)) <= 375
    wait_for(page, lambda: each(page, "#table1 .scrolls"))
    assert max(each(page, ".wide", "(each.scrollLeft = 2000, each.scrollLeft)")) > 100
    assert min(each(page, "th[scope=row], .dataset span", "each.getBoundingClientRect().left")) >= 0


def test_on_a4_no_column_is_lost_and_the_legend_keeps_its_colours(page):
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", A4)
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    assert max(each(page, "table, .video, pre", "each.getBoundingClientRect().right")) <= A4["width"]
    # Backgrounds are not printed, but shapes are.
    assert len(set(each(page, f"{CHOLEC80} .legend rect", "getComputedStyle(each).fill"))) == 7


def order(page):
    return each(page, f"{CHOLEC80} figcaption", "each.firstChild.textContent.trim()")


def test_after_back_the_menu_names_the_order_of_the_list(page, tmp_path):
    orders = {"name": order(page)}
    Select(find(page, f"{CHOLEC80} select")).select_by_value("2")
    orders["2"] = order(page)
    assert orders["2"] != orders["name"]
    (tmp_path / "other.html").write_text("<title>Another page</title>")
    page.get((tmp_path / "other.html").as_uri())
    page.back()
    page.execute_script(UNFOLD)
    assert order(page) == orders[find(page, f"{CHOLEC80} select").get_attribute("value")]


def test_a_scroll_that_begins_on_a_ribbon_leaves_the_accuracies(page):
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    accuracies, ribbon = each(page, ".figure"), find(page, f"{CHOLEC80} [data-method='2'] svg")
    box = page.execute_script("return arguments[0].getBoundingClientRect()", ribbon)
    top = page.execute_script("return scrollY")
    for kind, heights in (("touchStart", [0]), ("touchMove", [30]), ("touchMove", [90]), ("touchEnd", [])):
        points = [{"x": box["left"] + 20, "y": box["top"] + 5 - height} for height in heights]
        page.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    wait_for(page, lambda: page.execute_script("return scrollY") > top)
    assert each(page, ".figure") == accuracies


def test_durations_have_a_bias_only_phase_by_phase(page):
    rows = each(page, "#durations tr:has(th[scope=row])", "[1, 3].map(at => each.cells[at].textContent.trim())")
    assert {(phase == "All", bias.startswith("[")) for phase, bias in rows} == {(True, True), (False, False)}


def test_videos_can_be_sorted_by_all_seeds_and_methods_hidden(page, cholec80, full_report, monkeypatch):
    run, choice = first_run(cholec80, full_report, "baseline", monkeypatch), Select(find(page, f"{CHOLEC80} select"))
    _, second_run = cholec80.runs(cholec80.panel.row("baseline"))
    means = {video: (run.accuracies[video] + second_run.accuracies[video]) / 2 for video in run.videos}
    choice.select_by_visible_text("accuracy of Surgformer, worst first")
    assert order(page) == sorted(means, key=means.get) != sorted(means, key=run.accuracies.get)
    assert each(page, f"{CHOLEC80} [data-method='2'] .figure") == [f"{mean:.1f}" for mean in sorted(means.values())]
    choice.select_by_value("length")
    assert order(page) == sorted(run.videos, key=lambda video: -len(run.truth[video]))
    ActionChains(page).click(find(page, f"{CHOLEC80} input[value='2']")).perform()
    shown = each(page, f"{CHOLEC80} .ribbon > span", "each.checkVisibility() && each.textContent")
    assert ("Surgformer" in shown, "MoSFormer" in shown) == (False, True)


def test_a_ribbon_has_a_time_axis_and_marks_exactly_its_wrong_seconds(page, cholec80, full_report, monkeypatch):
    assert (
        each(page, f"{CHOLEC80} .axis div", "each.textContent.split(/\\s+/).join(' ').trim()")[0]
        == "0:00 15:00 30:00 45:00 60:00"
    )
    marked = each(
        page,
        f"{CHOLEC80} .video:first-of-type [data-method='2'] .wrong",
        "[...Array(3600).keys()].filter(second => each.isPointInFill({x: second + 0.5, y: 9}))",
    )[0]
    run = first_run(cholec80, full_report, "baseline", monkeypatch)
    assert marked == (run.truth["test1"] != run.predicted["test1"])[:3600].nonzero()[0].tolist() != []


def is_seen(page, selector):
    """Whether the middle of an element is in the window, with nothing over it."""
    middle = "(({x, y, width, height}) => [x + Math.min(width / 2, 40), y + height / 2])(each.getBoundingClientRect())"
    return each(page, selector, f"each.contains(document.elementFromPoint(...{middle}))")[0]


def test_it_opens_short_and_with_few_stops_for_the_tab_key(folded):
    stops = "each.tabIndex >= 0 && each.checkVisibility()"
    assert sum(each(folded, "a, button, summary, select, input, [tabindex]", stops)) < 50
    assert each(folded, "html", "each.scrollHeight")[0] < 9000
    folded.execute_script(UNFOLD)
    assert sum(each(folded, f"{CHOLEC80} .ribbons", stops)) == 1


@pytest.mark.parametrize("is_phone", [False, True])
def test_the_menu_stays_in_view_and_unfolds_what_it_leads_to(folded, is_phone):
    if is_phone:
        folded.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    assert "Table 2. Gains over Surgformer" in each(folded, "nav a")
    for title, target in (("Training curves", "#curves"), ("Errors in durations and starts", "#durations")):
        if is_phone:
            folded.find_element(By.CSS_SELECTOR, "nav button").click()
        folded.find_element(By.LINK_TEXT, title).click()
        wait_for(folded, lambda title=title: each(folded, "[aria-current='true']") == [title])
        assert is_seen(folded, f"{target}[open] > summary")
        assert is_seen(folded, "nav button" if is_phone else "[aria-current='true']")


@pytest.mark.parametrize("is_phone", [False, True])
def test_headings_and_the_keyboards_readout_stay_in_view(page, is_phone):
    page.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride", PHONE if is_phone else A4 | {"width": 1280, "height": 400}
    )
    wait_for(page, lambda: bool(each(page, "#table1 .scrolls")) == is_phone)
    find(page, "#table1 tbody:last-child tr:last-child")
    wait_for(page, lambda: is_seen(page, "#table1 thead th"))
    page.execute_script("arguments[0].focus()", find(page, f"{CHOLEC80} .ribbons"))
    press(page, Keys.PAGE_DOWN)
    for keys in ([Keys.ARROW_UP], [Keys.ARROW_DOWN] * 30):
        press(page, *keys)
        assert each(page, ".video:focus-within figcaption")[0].startswith("test2")
        assert (is_seen(page, ".video:focus-within .readout"), is_seen(page, ".chosen svg")) == (True, True)


def test_a_record_names_its_dataset_and_its_stages(folded):
    folded.find_element(By.ID, "table1").find_elements(By.LINK_TEXT, "Trans-SVNet")[1].click()
    record = find(folded, ":target").text
    assert record.startswith("Trans-SVNet on Cholec80")
    assert "Seed 1, fold 0, stage 2 of 3: made_up" in record


def test_one_confusion_matrix_is_shown_at_a_time(page):
    Select(find(page, f"{CHOLEC80} .matrix")).select_by_visible_text("MoSFormer")
    assert list(filter(None, each(page, f"{CHOLEC80} h4 a", "each.checkVisibility() && each.textContent"))) == [
        "MoSFormer"
    ]


def test_print_has_every_part_and_cuts_a_figure_only_between_its_plots(folded):
    folded.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", A4)
    folded.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    folded.execute_script("dispatchEvent(new Event('beforeprint'))")
    assert all(each(folded, "table, .video, img, .run", "each.checkVisibility()"))
    strips = each(folded, "#curves img", "[each.src, each.height, getComputedStyle(each).breakInside]")
    assert len(strips) > 1
    for source, height, breaks in strips:
        assert (height < 267 / 25.4 * 96, breaks) == (True, "avoid")
        pixels = np.array(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))))
        assert pixels[[0, -1]].min() == 255, "its edges pass through no text and no plot"
    folded.execute_script("dispatchEvent(new Event('afterprint'))")
    assert each(folded, ".part[open]", "each.id") == ["table1", "table2"]
