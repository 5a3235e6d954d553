import re

import pytest
from playwright.sync_api import expect, sync_playwright

from crankwatch.fleet.web.server import serving
from tests.fleet.web.addresses import PAGES

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, studied):
    """The fleet page. It must log no error, and ask nothing of any other server."""
    with serving(studied.folder, port=0) as address, browser.new_context(base_url=address) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto("/")
        yield page
        assert faults == []


def stored(plant, *columns):
    return plant.results().scan("actions").sort("time").select(columns).collect().rows()


def test_from_the_worklist_to_an_engine_to_acknowledging_its_alert(page, busy):
    page.get_by_role("searchbox").fill("north")
    expect(page.locator(".worklist .name")).to_have_text(["worn", "fine"])
    page.get_by_role("link", name="worn").click()
    page.wait_for_url("**/engine*")
    expect(page.locator("#evidence")).to_contain_text("×2.0")
    expect(page.locator("#causes")).to_contain_text("Cylinder A2: exhaust valve")
    page.get_by_role("button", name="Acknowledge…").dblclick()
    expect(page.get_by_role("dialog")).to_contain_text("worn · warning drift alert")
    page.get_by_role("textbox", name="Your name").fill("Amina")
    page.get_by_role("button", name="Acknowledge", exact=True).dblclick()
    expect(page.locator(".alerts .head")).to_contain_text("acknowledged pending")
    expect(page.locator("#log")).to_contain_text("by Amina")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert stored(busy, "action", "alert") == [("acknowledge", "worn-drift")]


def test_shelving_a_finding_and_a_reset(page, busy):
    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    page.goto("/engine?name=worn")
    press("Shelve…")
    page.get_by_label("Until, Europe/Berlin").fill("2090-01-01T00:00")
    busy.alert("worn", 110, "escalated", "critical")
    busy.commit()
    press("Shelve")
    expect(page.get_by_role("dialog")).to_contain_text("nothing was saved, as the alert got worse")
    press("Cancel")
    press("Shelve…")
    page.get_by_label("Until, Europe/Berlin").fill("2090-01-01T00:00")
    press("Shelve")
    expect(page.locator(".alerts .status")).to_have_text("shelved until 1 Jan 2090 00:00")

    press("Finding…")
    page.get_by_label("Condition").fill("healthy")
    press("Record")
    expect(page.get_by_role("dialog")).to_contain_text("would overrule the drift alert")
    page.get_by_label("Condition").fill("<i>worn</i> valve")
    press("Record")
    expect(page.locator("#log")).to_contain_text("Finding: <i>worn</i> valve from 1 Mar 2026 02:50")

    page.get_by_role("link", name="whole history").click()
    page.wait_for_url("**/history*")
    for name in ("Withdraw…", "Withdraw", "Reset baseline…", "Cancel", "Reset baseline…", "Reset"):
        press(name)
    expect(page.locator("#history")).to_contain_text("Baseline reset")
    assert stored(busy, "action") == [("shelve",), ("finding",), ("withdraw",), ("reset",)]


def drag(page, chart, start, end):
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    for share, press in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + 20)
        press()


def test_zooming_in_time_chooses_a_period_and_the_cursor_reads_every_chart(page):
    page.goto("/engine?name=worn")
    chart = page.locator("#time .u-over").first
    chart.hover()
    expect(page.locator("#time .u-legend").nth(2)).to_have_text(re.compile("1 Mar, 0[12]:.*head12$"))
    drag(page, chart, 0.254, 0.496)
    expect(page.locator("#heading")).to_contain_text("01:30 to 1 Mar 2026 02:00 Europe/Berlin")
    expect(page.locator("#facts")).to_contain_text("30 min")
    expect(page.locator("#notices")).to_contain_text("This is the past")
    chart.dblclick()
    expect(page.locator("#facts")).to_contain_text("2.0 h")


def test_the_cylinders_zoom_together(page):
    page.goto("/engine/signal?name=worn")
    first, second = (page.locator("#angles .grid figure").nth(index) for index in (0, 1))
    drag(page, first.locator(".u-over"), 0.25, 0.3)
    second.locator(".u-over").hover()
    expect(second.locator(".u-value").first).to_have_text(re.compile(r"^1[78]"))


def test_a_new_alert_shows_with_no_reload_and_spares_what_is_being_typed(page, busy):
    page.get_by_role("searchbox").evaluate("box => box.value = 'half a wo'")
    busy.alert("fine", 119, severity="critical", kind="limit")
    busy.commit()
    expect(page.get_by_text("The limit of fine is critical")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_have_value("half a wo")


def test_a_page_that_has_lost_its_server_says_so(page):
    page.context.set_offline(True)
    page.get_by_role("searchbox").fill("a")
    expect(page.locator("#trouble")).to_contain_text("out of date")


def test_every_page_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for address in PAGES:
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address


def test_a_printed_report_has_no_text_under_9_points(page):
    report = page.request.get("/report.html").text()
    page.goto("about:blank")
    page.set_content(report)
    page.emulate_media(media="print")
    sizes = (
        "[...document.querySelectorAll('body *')].map(each => parseFloat(getComputedStyle(each).fontSize))"
    )
    assert min(page.evaluate(sizes)) * 0.75 >= 9
