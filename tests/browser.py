"""Headless Chromium and Firefox, kept off the network."""

import os
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver
from selenium.common import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

from tests.support import require_program

OFFLINE = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
)
CLICK_SECONDS = 0.1  # for which a hand holds the button down


@contextmanager
def chromium(folder):
    options = webdriver.ChromeOptions()
    options.binary_location = require_program("chromium")
    for flag in [
        *OFFLINE.split(),
        "--disable-sync",
        f"--user-data-dir={folder}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument(flag)
    options.add_argument("--window-size=1280,900")
    options.add_experimental_option("prefs", {"download.default_directory": str(Path(folder, "downloads"))})
    with webdriver.Chrome(options, webdriver.ChromeService(require_program("chromedriver"))) as driver:
        driver.downloads = Path(folder, "downloads")
        yield driver


@contextmanager
def firefox(folder):
    options = webdriver.FirefoxOptions()
    program = Path(require_program("firefox")).resolve()
    # geckodriver wants the program itself, and conda-forge's `firefox` is a script that starts it.
    options.binary_location = str(next(program.parent.glob("FirefoxApp/firefox"), program))
    options.add_argument("--headless")
    preferences = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(Path(folder, "downloads")),
        "browser.download.alwaysOpenPanel": False,
        "network.dns.disabled": True,
    }
    for name, value in preferences.items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(require_program("geckodriver"))) as driver:
        driver.downloads = Path(folder, "downloads")
        yield driver


def resize(browser, width, height):
    """Give the page itself this size, whatever the window has around it."""
    around = browser.execute_script("return [outerWidth - innerWidth, outerHeight - innerHeight]")
    browser.set_window_size(width + around[0], height + around[1])


def wait_for(browser, condition, seconds=60):
    passing = NoSuchElementException, StaleElementReferenceException
    return WebDriverWait(browser, seconds, seconds / 1200, passing).until(lambda _: condition())


def press(browser, *keys, holding=None):
    actions = webdriver.ActionChains(browser)
    (actions.key_down(holding).send_keys(*keys).key_up(holding) if holding else actions.send_keys(*keys)).perform()


def find(browser, selector, text=None):
    """Wait for an element that can be used, within the topmost dialog if one is open."""
    script = """
        const [selector, text] = arguments, within = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document;
        return [...within.querySelectorAll(selector)].find((each) => (
            each.checkVisibility() && !each.disabled && (text === null || each.textContent.includes(text))
        ));
    """
    return wait_for(browser, lambda: browser.execute_script(script, selector, text))


def click(browser, selector, text=None):
    def try_once():
        element = find(browser, selector, text)
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        hand(browser).move_to_element(element).click_and_hold().pause(CLICK_SECONDS).release().perform()
        return True

    wait_for(browser, try_once)


def hand(browser):
    return webdriver.ActionChains(browser, duration=0)


def text_of(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0])?.textContent ?? ''", selector)


def downloaded(browser, selector, text=None):
    """Click, and return the file that arrives."""
    before = set(browser.downloads.glob("*"))
    click(browser, selector, text)

    def arrived():
        new = [file for file in browser.downloads.glob("[!.]*") if file not in before]
        return len(new) == 1 and new[0].suffix not in (".crdownload", ".part") and new[0].stat().st_size and new[0]

    return wait_for(browser, arrived)


def drop(browser, *files):
    """Drop files on the page. No driver can drag from outside the browser, so a field of its own hands them over."""
    field = '<input type="file" multiple id="hand">'
    browser.execute_script("document.body.insertAdjacentHTML('beforeend', arguments[0])", field)
    browser.find_element(By.ID, "hand").send_keys("\n".join(map(str, files)))
    browser.execute_script("""
        const field = document.getElementById("hand"), dataTransfer = new DataTransfer();
        for (const file of field.files) dataTransfer.items.add(file);
        field.remove();
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    """)
