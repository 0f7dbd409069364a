"""What a surgeon does in the app, with mouse and keys alone."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock, Timeout
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from tests.browser import CLICK_SECONDS, click, find, hand, press, text_of, wait_for
from tests.support import CHECKOUT


@contextmanager
def running_app(folder):
    """Gives its address."""
    command = [sys.executable, "-m", "mosformer", "study", folder, "--no-browser"]
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()
            end_worker(folder)


def end_worker(folder):
    """Leave no training behind, even after a failure."""
    with suppress(FileNotFoundError, ProcessLookupError):
        pid = int(Path(folder, "training/worker.pid").read_text())
        try:
            FileLock(Path(folder, "training/worker.lock"), blocking=False).acquire()
        except Timeout:
            os.killpg(pid, signal.SIGKILL)


def segments(browser):
    """Each segment's start and phase, as the editor lists them."""
    script = "return [...document.querySelectorAll('#segments button')].map((row) => [Number(row.value), row.title])"
    return list(map(tuple, browser.execute_script(script)))


def shown_second(browser):
    hours, minutes, seconds = re.search(r"(\d+):(\d\d):(\d\d) of", text_of(browser, "#now")).groups()
    return 3600 * int(hours) + 60 * int(minutes) + int(seconds)


def shown_colour(browser):
    """Which of red, green and blue the video shows. A page from a file may not read it, so a screenshot is taken."""
    is_ready = (
        "const video = document.querySelector('video:not([hidden])'); return video?.readyState > 1 && !video.seeking"
    )
    wait_for(browser, lambda: browser.execute_script(is_ready))
    browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
    picture = cv2.imdecode(np.frombuffer(find(browser, ".pictures").screenshot_as_png, np.uint8), cv2.IMREAD_COLOR)
    return int(picture[len(picture) // 2, picture.shape[1] // 2, ::-1].argmax())


def pointing_at(browser, second, length):
    """A hand over the ribbon of the whole operation."""
    canvas = find(browser, ".whole canvas")
    across, down = round((second / length - 0.5) * canvas.size["width"]), 12 - canvas.size["height"] // 2
    return hand(browser).move_to_element_with_offset(canvas, across, down)


def go_to(browser, second, length):
    pointing_at(browser, max(second, length / 200), length).click_and_hold().pause(CLICK_SECONDS).release().perform()
    if off := second - shown_second(browser):
        press(browser, (Keys.RIGHT if off > 0 else Keys.LEFT) * abs(off))


def wait_for_editor(browser, but_not=None):
    """Gives the operation's name."""
    return wait_for(browser, lambda: (name := text_of(browser, ".workbench h1")) != but_not and name)


def wait_until_saved(browser):
    wait_for(browser, lambda: text_of(browser, "#status") == "All edits are saved")


def give_name(browser, name):
    field = find(browser, "dialog input")
    field.clear()
    field.send_keys(name, Keys.ENTER)


def choose(browser, selector, label):
    Select(find(browser, selector)).select_by_visible_text(label)


def go_to_step(browser, step):
    click(browser, f"#step-{step}")
    find(browser, f"main#{step}")
