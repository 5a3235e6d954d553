"""Playwright can't drive Debian's Firefox, so this uses Selenium."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from crankwatch.fleet.web.server import serving
from tests.conftest import absent
from tests.fleet.web.addresses import PAGES


@pytest.fixture
def firefox():
    browser, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (browser and driver):
        absent("Firefox or geckodriver is not installed")
    options = webdriver.FirefoxOptions()
    options.binary_location = browser
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as firefox:
        yield firefox


def test_every_page_draws_its_charts_and_zoom_and_actions_work(firefox, studied):
    def find(selector):
        return firefox.find_elements("css selector", selector)

    def shows(selector, text):
        read = "return document.querySelector(arguments[0]).textContent"
        WebDriverWait(firefox, 60, 0.05).until(lambda _: text in firefox.execute_script(read, selector))

    with serving(studied.folder, port=0) as address:
        for page in PAGES:
            firefox.get(address + page)
            assert not find("#problem")
            charts = len(find("[data-chart] canvas"))
            assert charts == len(find("[data-chart]")) >= ("name=" in page and "history" not in page), page

        firefox.get(f"{address}/engine?name=worn")
        find("[data-dialog=acknowledge]")[0].click()
        find("dialog[open] .primary")[0].click()
        shows("#alerts", "pending")

        chart = find("#time .u-over")[0]
        firefox.execute_script("arguments[0].scrollIntoView()", chart)
        webdriver.ActionChains(firefox, 20).drag_and_drop_by_offset(chart, 100, 0).perform()
        shows("#notices", "This is the past")
