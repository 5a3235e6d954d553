import html
import re
import socket
from datetime import UTC, datetime

import httpx
import pytest

from crankwatch.common.errors import InputError
from crankwatch.fleet.export import SHEETS
from crankwatch.fleet.times import now
from crankwatch.fleet.web.api import QUESTIONS
from crankwatch.fleet.web.guard import read_users
from crankwatch.fleet.web.server import serving
from crankwatch.schemas.tables.alerts import CauseRow
from crankwatch.schemas.tables.notifications import DestinationRow
from crankwatch.schemas.tables.signal import RejectRow
from crankwatch.schemas.tables.sites import LinkRow
from crankwatch.schemas.times import format_time, to_microseconds
from tests.fleet.web.addresses import PAGES
from tests.support.harness import Run

TOKEN = "a token of some length"
ACKNOWLEDGE = {"action": "acknowledge", "alert": "worn-drift"}


@pytest.fixture
def client(plant):
    with (
        serving(plant.folder, port=0) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
    ):
        yield client


def stored(plant):
    return plant.results().scan("actions").collect()


def listed(client, address):
    return [
        html.unescape(name)
        for name in re.findall(r'<a class="name"[^>]*>(.*?)</a>', client.get(address).text)
    ]


@pytest.mark.parametrize("state", ["empty", "busy"])
def test_every_page_and_question_answers(client, request, state):
    pages = ["/report.html", *(f"/{name}.csv" for name in SHEETS), *(f"/api/{name}" for name in QUESTIONS)]
    if state == "empty":
        pages += [page for page in PAGES if "name=" not in page]
    else:  # the test of snapshots asks for the PAGES
        request.getfixturevalue("studied")
        pages += [
            "/engine?name=broken&last=1h",
            "/engine?name=fine&since=2026-06-01",
            "/engine/signal?name=fine",
        ]
    assert {page: client.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)


def test_what_moved_is_the_evidence_of_the_alert_itself(client, studied):
    fault = studied.alert("worn", 90, kind="fault")
    studied.rows += [
        CauseRow("worn", fault, studied.us(90), "A1", part, False, "Its exhaust is cold", "Look")
        for part in ("combustion", "sensor")
    ]
    studied.commit()

    def moved(alert):
        return client.get(f"/engine?name=worn&alert={alert}").text.split('id="evidence"')[1].split("<sec")[0]

    assert "Its exhaust is cold <small>Cylinder A1: combustion or Cylinder A1: sensor" in moved(fault)
    assert ("overall level" in moved(fault), "overall level" in moved("worn-drift")) == (False, True)


@pytest.mark.parametrize("page", ["/?site=North", "/engine?name=worn", "/history?site=North"])
def test_a_time_within_a_message_is_in_the_zone_of_the_page(client, studied, page):
    studied.alert("worn", 105, kind="fault")
    studied.rows[-1].message = f"Seen since {format_time(studied.us(104))}, not 2026-13-01 00:00:00 UTC."
    studied.commit()
    text = client.get(page).text
    assert "Seen since 1 Mar 2026 02:44:00, not 2026-13-01 00:00:00 UTC." in text
    assert "01:44:00 UTC" not in text


def test_the_worklist_tells_how_old_the_health_of_an_idle_engine_is(client, plant):
    plant.engine("idle")
    plant.run("idle", [0])
    plant.run("running", [3000])
    plant.commit()
    assert re.findall("last signal (.*?)<", client.get("/").text) == ["1 Mar 2026 00:01"]


def test_the_worklist_is_searched_filtered_and_grouped(client, busy):
    assert listed(client, "/") == ["broken", "worn", "deaf", "loud", "fine"]
    assert listed(client, "/?q=south+BAD+sensor") == ["deaf"]
    assert listed(client, "/?q=.*") == []
    assert listed(client, "/?site=North") == ["worn", "fine"]
    assert listed(client, "/?need=watch") == ["loud"]
    assert listed(client, "/?group=site") == ["broken", "deaf", "loud", "worn", "fine"]


def test_search_finds_what_the_page_shows_and_the_csv_follows(client, plant):
    for number in (1, 2, 12, 20):
        plant.engine(f"set {number + 1}", f"site {number}")
    plant.alert("set 13", 0, severity="critical")
    plant.commit()
    assert listed(client, "/?q=site+2") == ["set 3"]
    assert listed(client, "/?q=visit+now") == listed(client, "/alerts?site=site+12") == ["set 13"]
    assert listed(client, "/alerts?site=site+1") == []
    assert re.findall(r'<option value="site (\d+)', client.get("/").text) == ["1", "2", "12", "20"]
    link = re.search(r'href="([^"]*)">CSV', client.get("/?q=set&site=site+2").text)[1]
    sheet = client.get(html.unescape(link))
    assert [line.split(",")[0] for line in sheet.text.splitlines()[1:]] == ["set 3"]
    assert re.search(r'"crankwatch-site-2-\d{4}-\d\d-\d\d-engines.csv"', sheet.headers["content-disposition"])


def test_a_past_period_says_so_and_each_preset_returns_to_today(client, busy):
    page = client.get("/?since=2026-03-01T00:00&until=2026-03-01T01:00").text
    assert "This is the past" in page
    assert re.findall(r'href="([^"]*)"[^>]*>(?:Day|<img)', page) == ["/", "/?last=24h"]


def test_nothing_calls_an_engine_healthy_that_runs_unjudged(client, plant):
    plant.engine("a")
    plant.status("a", 1, "healthy", "healthy")
    plant.run("a", range(200), health=lambda minute: 1 if minute < 10 else None)
    plant.commit()
    for address in ("/", "/engine?name=a"):
        page = client.get(address).text
        assert "Has run for over 3 h with no comparison to a baseline" in page
        assert not re.search(r">\s*healthy|1 healthy", page)
    assert client.get("/api/engines").json()[0]["health"] is None


def test_each_page_says_when_run_has_died(mosquitto, tmp_path):
    with (
        Run(mosquitto.url, results := tmp_path / "results") as run,
        serving(results, port=0) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
    ):

        def warnings():
            return {
                "No engine is being watched" in client.get(page).text for page in ("/", "/alerts", "/data")
            }

        assert warnings() == {False}
        run.process.kill()
        run.process.wait()
        assert warnings() == {True}
        run.start()
        assert warnings() == {False}


def test_results_of_recordings_need_no_run(client):
    assert "No engine is being watched" not in client.get("/").text


def test_a_failing_destination_shows_until_it_works_again(client, plant):
    for failing in (True, False):
        plant.rows.append(DestinationRow(to_microseconds(now()), "the pager", failing, "refused", 2))
        plant.commit()
        assert ("Alerts are not reaching the pager" in client.get("/").text) == failing


def words_of(client, address):
    return " ".join(html.unescape(re.sub("<[^>]+>", "", client.get(address).text)).split())


@pytest.mark.parametrize(
    ("destination", "waiting", "notice"),
    [
        ("south: head office", 2, "Alerts from south are not reaching head office: refused."),
        ("south: pager", 1, "Alerts from south are not reaching pager: refused. 1 notification is waiting."),
        ("pager: night", 0, "Alerts are not reaching pager: night: refused."),
    ],
)
def test_a_failing_destination_is_told_with_its_site_and_what_waits(
    client, plant, destination, waiting, notice
):
    now_us = to_microseconds(now())
    plant.rows += [
        LinkRow("south", now_us, "connected", now_us, 0, None),
        DestinationRow(now_us, destination, True, "refused", waiting),
    ]
    plant.commit()
    page = words_of(client, "/")
    assert notice in page and page.count("waiting") == notice.count("waiting")


def test_a_cut_off_site_needs_a_check_of_its_link_and_not_of_its_sensors(client, plant):
    plant.engine("a", site="north")
    plant.engine("b", site="south")
    plant.run("b", range(3))
    plant.commit()
    assert "check link" not in words_of(client, "/")
    plant.rows.append(LinkRow("north", to_microseconds(now()), "cut_off", None, 0, "Nothing is heard"))
    plant.commit()
    assert "1 of 2 engines is cut off from head office" in words_of(client, "/")
    assert [row["need"] for row in client.get("/api/engines").json()] == ["check link", "none"]


def test_another_cause_is_spoken_of_only_if_one_is_named(client, plant):
    plant.engine("a")
    plant.alert("a", 1)
    for part, is_told in ("combustion", False), ("unbalance", True):
        plant.rows.append(CauseRow("a", "a-drift", plant.us(1), None, part, False, "It shakes", "Look"))
        plant.commit()
        page = words_of(client, "/engine?name=a")
        assert "Combustion possible" in page and ("another cause fits too" in page) == is_told


def test_an_action_that_is_sent_twice_with_one_key_is_done_once(client, busy):
    answers = [client.post("/api/actions", json=ACKNOWLEDGE | {"key": "k"}).json() for _ in range(2)]
    assert [{"id": each} for each in stored(busy)["id"]] == answers[:1] == answers[1:]


def test_people_act_under_the_name_of_their_token_or_only_read(busy, tmp_path):
    (users := tmp_path / "users.csv").write_text(
        f"name,token,access\nAmina,{TOKEN}1,act\nJon,{TOKEN}2,read\n"
    )
    with (
        serving(busy.folder, port=0, users=read_users(users)) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
    ):
        for number, status in ((1, 201), (2, 403), (3, 401)):
            sent = client.post(
                "/api/actions", json=ACKNOWLEDGE | {"by": "Eve"}, auth=("", f"{TOKEN}{number}")
            )
            assert sent.status_code == status
        assert client.get("/api/history", auth=("", f"{TOKEN}2")).json()[0]["by"] == "Amina"
        assert "Shelve" not in client.get("/alerts", auth=("", f"{TOKEN}2")).text
    users.write_text(f"name,token,access\nAmina,{TOKEN},admin\n")
    with pytest.raises(InputError, match="line 2: `access` must be read or act"):
        read_users(users)


def test_an_old_recording_among_live_engines_leads_to_its_last_run(client, busy):
    busy.start = datetime(2000, 1, 1, tzinfo=UTC)
    busy.windows("bench.wav", range(5), "lean")
    busy.engine("bench.wav", state="learning")
    busy.commit()
    page = client.get("/engine?name=bench.wav").text
    assert "No vibration was analysed in this period" in page
    page = client.get(html.unescape(re.search(r'href="([^"]*)">Show its last run', page)[1])).text
    assert "1 Jan 2000 00:00:00 to 1 Jan 2000 00:01:00" in page
    assert "Verdict: lean" in page


def test_a_large_fleet_comes_in_pages(client, plant):
    for number in range(2000):
        plant.engine(f"{number:04}")
    plant.alert("1999", 0)
    plant.commit()
    assert listed(client, "/")[:2] == ["1999", "0000"]
    assert listed(client, "/?page=99") == [str(number) for number in range(1899, 1999)]


def test_names_stay_text_and_lead_to_their_own_page(client, plant, names):
    for name in names:
        plant.engine(name, site=name)
        plant.rows.append(RejectRow(name, plant.us(0), name))
    plant.run("7", [0])
    plant.commit()
    links = re.findall(r'<a class="name" href="(.*?)"', client.get("/").text)
    pages = [client.get(html.unescape(link)).text for link in links]
    assert {html.unescape(re.search(r"<h1>(.*?) <span", page)[1]) for page in pages} == set(names)
    assert not any("<script>" in page for page in [*pages, client.get("/data").text, client.get("/").text])


def test_the_api_answers_and_acts(client, busy):
    assert client.post("/api/actions", json=ACKNOWLEDGE | {"note": "on my way"}).status_code == 201
    (alert,) = client.get("/api/alerts", params={"engine": "worn"}).json()
    assert (alert["status"], alert["raised"]) == ("acknowledged", "2026-03-01T01:40:00Z")
    assert stored(busy).select("engine", "note", "severity").rows() == [("worn", "on my way", "warning")]


@pytest.mark.parametrize(
    ("address", "body", "status", "message"),
    [
        ("/api/engines?last=ever", None, 400, "not a length of time"),
        ("/api/engines?site=Nort", None, 400, "did you mean 'North'"),
        ("/api/nothing", None, 404, "answers engines"),
        ("/api/actions", {"action": "reset"}, 400, "engine"),
        ("/api/actions", {"action": "acknowledge", "alert": "gone"}, 400, "no open alert"),
        ("/api/actions", ACKNOWLEDGE | {"note": "x" * 100_000}, 413, "at most"),
    ],
)
def test_a_mistake_gets_its_reason(client, busy, address, body, status, message):
    response = client.request("POST" if body else "GET", address, json=body)
    assert response.status_code == status
    assert message in response.json()["error"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Content-Type": "text/plain"},
        {"Host": "other.example"},
    ],
)
def test_another_site_cannot_act(client, busy, headers):
    assert client.post("/api/actions", json=ACKNOWLEDGE, headers=headers).status_code in (403, 415)
    assert stored(busy).is_empty()


def test_another_site_can_neither_read_nor_frame_it(client):
    assert client.get("/api/engines", headers={"Host": "other.example"}).status_code == 403
    assert "frame-ancestors 'none'" in client.get("/").headers["Content-Security-Policy"]


def test_with_a_token_everything_needs_it(busy):
    with (
        serving(busy.folder, port=0, token=TOKEN) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
    ):
        assert {client.get(page).status_code for page in ("/", "/api/engines", "/static/style.css")} == {401}
        assert client.post("/api/actions", json=ACKNOWLEDGE, auth=("me", "wrong")).status_code == 401
        assert client.get("/", auth=("anyone", TOKEN)).status_code == 200
        assert client.get("/api/disk", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


@pytest.mark.parametrize(("token", "message"), [(None, "needs a token"), ("", "too easy")])
def test_it_will_not_leave_loopback_without_a_token(plant, monkeypatch, token, message):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    with pytest.raises(InputError, match=message), serving(plant.folder, "0.0.0.0", 0, token):
        pass


def test_a_port_in_use_is_named(client, plant):
    with (
        pytest.raises(InputError, match="in use; choose another"),
        serving(plant.folder, port=client.base_url.port),
    ):
        pass
