import pytest
from playwright.sync_api import expect, sync_playwright

from crankwatch.fleet.web.server import serving

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, busy):
    """The fleet page. It must log no error, and ask nothing of any other server."""
    with serving(busy.folder, port=0) as address, browser.new_context(base_url=address) as context:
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
    expect(page.locator("#evidence")).to_contain_text("×2.0")
    expect(page.locator(".modes")).to_have_count(5)
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator(".alerts .status")).to_have_text("acknowledged")
    assert stored(busy, "action", "alert") == [("acknowledge", "worn-drift")]


def test_shelving_a_finding_and_a_reset(page, busy):
    page.goto("/engine?name=worn")
    page.get_by_role("button", name="Shelve…").click()
    page.get_by_label("Until, UTC").fill("2020-01-01T00:00")
    page.get_by_role("button", name="Shelve", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("has passed")
    page.get_by_label("Until, UTC").fill("2090-01-01T00:00")
    page.get_by_role("button", name="Shelve", exact=True).click()
    expect(page.locator(".alerts .status")).to_have_text("shelved until 1 Jan 2090 00:00")

    page.get_by_role("button", name="Finding…", exact=True).click()
    page.get_by_label("Condition").fill("<i>worn</i> valve")
    page.get_by_role("button", name="Record", exact=True).click()
    expect(page.locator("#log")).to_contain_text("Finding: <i>worn</i> valve from 1 Mar 2026 01:40")

    for button in ("Cancel", "Reset"):
        page.get_by_role("button", name="Reset baseline…").click()
        page.get_by_role("button", name=button, exact=True).click()
    expect(page.locator("#log")).to_contain_text("Baseline reset")
    assert stored(busy, "action") == [("shelve",), ("finding",), ("reset",)]


def test_a_new_alert_shows_with_no_reload_and_spares_what_is_being_typed(page, busy):
    page.get_by_role("searchbox").evaluate("box => box.value = 'half a wo'")
    busy.alert("fine", 119, severity="critical", kind="limit")
    busy.commit()
    expect(page.get_by_text("The limit of fine is critical")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_have_value("half a wo")


def test_a_page_that_has_lost_its_server_says_so(page):
    page.context.set_offline(True)
    page.evaluate("refresh()")
    expect(page.locator("#trouble")).to_contain_text("out of date")


def test_every_page_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for address in ("/", "/engine?name=worn", "/alerts", "/data"):
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address
