import shutil

import pandas as pd
from selenium import webdriver
from selenium.webdriver.common.by import By


def test_the_page_works_alone_and_tells_what_is_pointed_at(finished, browser, tmp_path):
    browser.get(shutil.copy(finished.folder / "reports/index.html", tmp_path / "alone.html").as_uri())
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert "Synthetic data" in browser.find_element(By.CLASS_NAME, "warning").text

    browser.find_element(By.LINK_TEXT, "Every test video").click()
    ribbon = browser.find_element(By.CSS_SELECTOR, "svg[aria-label='MoSFormer']")
    assert ribbon.find_elements(By.TAG_NAME, "path")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", ribbon)
    webdriver.ActionChains(browser).move_to_element(ribbon).perform()
    readout = browser.find_element(By.CLASS_NAME, "readout").text
    second = int(readout.split("(second ")[1].split(")")[0])
    row = finished.panel.row("M")
    saved = (
        pd.read_parquet(finished.folder / row.predictions(row.runs[0]))
        .query(f"video == 'BBP04' and second == {second}")
        .iloc[0]
    )
    assert f"MoSFormer: {finished.panel.phases[saved.phase]} ({100 * saved.probabilities.max():.0f}%)" in readout
