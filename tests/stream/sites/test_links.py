import shutil
import time

import httpx
import numpy as np
import pytest
from msgspec.structs import replace

from crankwatch import fleet
from crankwatch.fleet import actions
from crankwatch.fleet.queries.gaps import coverage
from crankwatch.fleet.web.server import serving
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import Engine, Fleet
from crankwatch.schemas.config.head_office import HeadOffice
from crankwatch.schemas.messages import encode
from crankwatch.schemas.parcels import encode_parcels, topic_of
from crankwatch.schemas.signals import SECOND
from crankwatch.schemas.tables.alerts import ActionRow, AlertRow, BroadbandRow, StatusRow, WaveformRow
from crankwatch.schemas.tables.history import AppliedRow
from crankwatch.schemas.tables.signal import EngineRow
from crankwatch.schemas.tables.sites import LinkRow
from crankwatch.schemas.tables.summaries import MinuteRow
from crankwatch.schemas.times import to_datetime
from crankwatch.storage.backup import back_up
from crankwatch.storage.listings import write_listings
from crankwatch.storage.parquet import append
from crankwatch.stream.mqtt.connection import listen
from crankwatch.stream.mqtt.embedded_broker import free_port
from crankwatch.stream.sites import office_connection
from crankwatch.stream.sites.packer import Packer
from tests.support.harness import count, table, until
from tests.support.sites import Link, differences, head_office, site
from tests.support.working import T0 as SIGNAL_T0
from tests.support.working import frames, running, send

T0 = (int(time.time()) // 3600 - 2) * 3600 * SECOND
MINUTE = 60 * SECOND


@pytest.fixture
def broker(mosquitto):
    return mosquitto


@pytest.fixture
def office(tmp_path):
    return tmp_path / "office"


@pytest.fixture
def north(tmp_path):
    append(tmp_path / "north", healthy("e"))
    return tmp_path / "north"


def minutes(engine, numbers):
    rng = np.random.default_rng(0)
    times = [(T0 + n * MINUTE, T0 + n * MINUTE, T0 + (n + 1) * MINUTE) for n in numbers]
    return [MinuteRow(engine, "x", *t, None, None, 800, 0, 60, 60, *rng.random(6).tolist()) for t in times]


def healthy(engine):
    state = StatusRow(engine, T0, "healthy", "healthy", None)
    return [EngineRow(engine, T0, None, None), state, *minutes(engine, range(3))]


def alert(engine="e", time_us=T0, name="a1"):
    return AlertRow(engine, time_us, name, "drift", "level", "raised", "warning", "Louder", time_us)


def waveform(role, time_us, samples=100):
    noise = np.random.default_rng(time_us).standard_normal(samples, np.float32)
    return WaveformRow("e", "x", time_us, role, None, 10_000, 1500, 0.5, noise)


def in_step(office, *sites):
    return until(lambda: not differences(office, *sites), 30)


def states(office):
    return dict(fleet.worst_engines(fleet.Results(office))["engine", "state"].rows())


def link_states(office):
    return dict(fleet.links(fleet.Results(office))["site", "state"].rows())


def test_old_and_new_rows_arrive_once_through_restarts_of_both_ends(broker, office, north):
    for turn in range(3):
        with site(broker.url, north, summaries_s=1):
            append(north, [*minutes("e", [10 + turn]), alert(name=f"before {turn}")])
            with head_office(broker.url, office):
                append(north, [waveform("sample", T0 + turn), waveform("alert", T0 + turn)])
                append(
                    north,
                    [BroadbandRow("e", "x", T0 + (turn * 180 + n) * 10**7, 1, 2, 3) for n in range(180)],
                )
                in_step(office, north)
    assert table(office, "waveforms")["role"].to_list() == ["alert"] * 3
    assert 6 <= count(office, "broadband") <= 9  # one in 10 minutes
    assert table(office, "engines")["site"].to_list() == ["north"]


def test_a_parcel_that_comes_again_is_stored_once(broker, office):
    first, second = (next(encode_parcels(minutes("e", [n]))) for n in range(2))
    for payloads in [first, first], [first, second, first]:
        with head_office(broker.url, office):
            send(broker.url, [(topic_of("north", "up", "summaries"), one) for one in [*payloads, b"junk"]])
            rejected = count(office, "rejects")
            until(lambda before=rejected: count(office, "rejects") > before or len(set(payloads)) == before)  # noqa: B023
    assert count(office, "minutes") == 2


def test_a_cut_off_site_never_looks_healthy_and_catches_up(broker, office, north, monkeypatch):
    monkeypatch.setattr(office_connection, "_STALLED_S", 1)
    own = Fleet(broker=Broker(broker.url))
    with (
        Link(broker.port) as link,
        site(link.url, north, fleet=own, heartbeat_s=1, summaries_s=1),
        head_office(broker.url, office, sites=("north", "south")),
    ):
        until(lambda: link_states(office) == {"north": "connected"} and states(office) == {"e": "healthy"})
        link.is_stalled = True
        append(north, minutes("e", range(3, 9)))
        _, notice, _ = next(listen(Broker(broker.url), ["crankwatch/+/alert"], 30))
        assert b"The site is cut off since" in notice
        row = fleet.worst_engines(fleet.Results(office)).row(0, named=True)
        assert (row["state"], row["need"], row["health"]) == ("cut_off", "check link", None)
        with serving(office, port=0) as address:
            for path in "/", "/data", "/engine?name=e", "/report.html":
                page = httpx.get(address + path, trust_env=False, timeout=60).raise_for_status().text
                assert "cut off" in page
                assert ">healthy" not in page
        link.is_stalled = False
        in_step(office, north)
        until(lambda: states(office) == {"e": "healthy"})


def test_a_site_without_its_own_broker_is_cut_off(broker, office, north):
    blind = Fleet(broker=Broker(f"mqtt://127.0.0.1:{free_port()}"))
    with head_office(broker.url, office), site(broker.url, north, fleet=blind, heartbeat_s=1):
        until(lambda: states(office) == {"e": "cut_off"}, 30)
    assert "its own broker" in fleet.worst_engines(fleet.Results(office))["reason"][0]


def test_a_second_collect_on_one_broker_is_named(broker, office, tmp_path, caplog):
    with head_office(broker.url, office), head_office(broker.url, tmp_path / "second"):
        until(lambda: "perhaps to another `collect`" in caplog.text)


def test_head_office_without_its_own_broker_does_not_blame_the_site(broker, office, north):
    with (
        Link(broker.port) as link,
        head_office(link.url, office),
        site(broker.url, north, heartbeat_s=1),
    ):
        until(lambda: link_states(office) == {"north": "connected"})
        link.is_cut = True
        until(lambda: link_states(office) == {"north": "cut_off"})
    assert fleet.links(fleet.Results(office))["reason"][0] == "Head office can't reach its own broker"


def test_sites_are_cut_off_when_head_office_has_stopped_collecting(office):
    append(
        office,
        [
            EngineRow("e", T0, None, "north"),
            *healthy("e")[1:],
            LinkRow("north", T0, "connected", T0, 0, None),
        ],
    )
    assert states(office) == {"e": "cut_off"}
    then = fleet.Results(office, until=to_datetime(T0 + 2 * MINUTE))
    assert fleet.worst_engines(then)["state"].to_list() == ["healthy"]


def test_an_alert_overtakes_a_backlog_on_a_slow_link(broker, office, north):
    append(north, [waveform("alert", T0 + n, 7000) for n in range(24)])
    with head_office(broker.url, office), Link(broker.port, 100_000) as link, site(link.url, north):
        until(lambda: count(office, "waveforms"))
        append(north, [alert()])
        until(lambda: count(office, "alerts"))
        assert count(office, "waveforms") < 16
        assert link_states(office) == {"north": "catching_up"}
        link.bytes_a_second = float("inf")
        in_step(office, north)


def test_a_site_speaks_only_for_its_own_engines_and_gets_only_their_actions(broker, office, north, tmp_path):
    append(north, [alert(), *healthy("listed")])
    append(south := tmp_path / "south", [*healthy("e"), alert(), EngineRow("liar", T0, None, "north")])
    write_listings(north, Fleet(engines={"unheard": Engine()}), ["unheard"])
    write_listings(south, Fleet(engines={"e": Engine()}), ["e"])
    with head_office(broker.url, office, engines={"listed": Engine(site="west")}), site(broker.url, north):
        until(lambda: count(office, "alerts"))
        with site(broker.url, south, "south"):
            until(lambda: count(office, "alerts") == 2)
            here = dict(fleet.worst_engines(fleet.Results(office))["engine", "site"].rows())
            assert here == dict.fromkeys(["e", "north/listed", "unheard"], "north") | {
                "south/e": "south",
                "liar": "south",
            }
            actions.acknowledge(fleet.Results(office), "south/a1", actions.Remark(by="Duty desk"))
            until(lambda: count(south, "actions"))
    assert fleet.open_alerts(fleet.Results(south))["engine", "status", "acknowledged_by"].rows() == [
        ("e", "acknowledged", "Duty desk")
    ]
    assert (count(north, "actions"), count(office, "actions")) == (0, 1)


def test_a_finding_brings_its_raw_windows_for_training(broker, office, north):
    append(north, [waveform("sample", T0 + n * MINUTE) for n in range(10)])
    with head_office(broker.url, office), site(broker.url, north):
        in_step(office, north)
        for results, first, last in (office, 1, 4), (north, 3, 6):
            span = to_datetime(T0 + first * MINUTE), to_datetime(T0 + last * MINUTE)
            actions.record_finding(fleet.Results(results), "e", "misfire", *span)
        until(lambda: count(office, "waveforms") >= 6 and count(north, "actions") == 2)
    assert sorted(table(office, "waveforms")["start"]) == [to_datetime(T0 + n * MINUTE) for n in range(1, 7)]


@pytest.mark.parametrize("lost", ["office", "north"])
def test_either_end_gets_what_it_lacks_after_it_is_restored(broker, office, north, tmp_path, lost):
    append(north, [alert()])
    with head_office(broker.url, office), site(broker.url, north, summaries_s=1, heartbeat_s=1):
        in_step(office, north)
        back_up(tmp_path / lost, tmp_path / "backup")
        actions.acknowledge(fleet.Results(office), "a1")
        append(north, minutes("e", [5] if lost == "office" else []))
        in_step(office, north)
    shutil.rmtree(tmp_path / lost)
    (tmp_path / "backup").rename(tmp_path / lost)
    assert differences(office, north)
    with head_office(broker.url, office), site(broker.url, north, summaries_s=1):
        append(north, minutes("e", [6]))
        until(lambda: set(differences(office, north)) <= {"destinations"}, 30)


def test_head_office_counts_no_time_twice_after_a_site_is_restored(broker, office, tmp_path, caplog):
    settings = Fleet(
        broker=Broker(broker.url), head_office=HeadOffice(broker.url, site="north", summaries_s=1)
    )
    results, backup = tmp_path / "site", tmp_path / "backup"

    def watch(seconds):
        numbers = [n for n in range(10 * seconds.start, 10 * seconds.stop) if not 500 <= n < 600]
        with running(settings, results):
            send(broker.url, map(encode, frames(numbers)))
            until(
                lambda: count(office, "minutes") and table(office, "minutes")["end"].max() == end_of(seconds)
            )

    def end_of(seconds):
        return to_datetime((SIGNAL_T0 + seconds.stop) * SECOND)

    with head_office(broker.url, office):
        watch(range(20))
        back_up(results, backup)
        watch(range(20, 100))
        shutil.rmtree(results)
        backup.rename(results)
        watch(range(100, 130))
        until(lambda: count(office, "gaps") == 2)
    assert table(office, "minutes")["running"].sum() == pytest.approx(130, abs=0.2)
    assert coverage(fleet.Results(office))["missing_hours"][0] * 3600 == pytest.approx(10, abs=0.3)
    assert "was restored from a backup" in caplog.text


def open_alerts(results):
    return set(fleet.open_alerts(fleet.Results(results))["id"])


def test_head_office_takes_the_alerts_and_states_of_a_site_that_was_restored(broker, office, north, tmp_path):
    append(north, [alert(name="stays"), alert(name="comes back")])
    back_up(north, tmp_path / "backup")
    cleared = replace(alert(time_us=T0 + 5, name="comes back"), event="cleared")
    append(
        north, [cleared, alert(name="lost"), StatusRow("e", T0 + 9, "stopped", None, None), *healthy("new")]
    )
    with head_office(broker.url, office):
        for folder, expected in (
            (north, {"e": "stopped", "new": "healthy"}),
            (tmp_path / "backup", {"e": "healthy", "new": "offline"}),
        ):
            with site(broker.url, folder):
                until(
                    lambda f=folder, e=expected: (
                        open_alerts(office) == open_alerts(f) and states(office) == e
                    ),
                    30,
                )
    assert open_alerts(office) == {"stays", "comes back"}
    history = fleet.alert_history(fleet.Results(office))
    assert history.filter(id="lost")["cleared"][0] > to_datetime(T0 + 120 * MINUTE)


def test_actions_that_a_restored_site_applies_again_are_stored_once(broker, office, north, tmp_path):
    append(north, [alert()])
    back_up(north, backup := tmp_path / "backup")
    actions.acknowledge(fleet.Results(north), "a1")
    append(north, [ActionRow("e", T0 + 9, "r", "reset")])

    def applied(message):
        events = [(T0 + 5, "acknowledged"), (T0 + 9, "cleared")]
        rows = [replace(alert(), time=time_us, event=event, message=message) for time_us, event in events]
        return [*rows, AppliedRow("r", T0 + 9)]

    append(north, applied("Much louder"))
    with head_office(broker.url, office):
        with site(broker.url, north):
            until(lambda: count(office, "applied"))
        with site(broker.url, backup):
            until(lambda: count(backup, "actions") == 2)
            append(backup, [*applied("Louder"), AppliedRow("new", T0 + 10)])
            until(lambda: "new" in table(office, "applied")["action"])
    assert sorted(table(office, "alerts")["event"]) == ["acknowledged", "cleared", "raised"]
    assert count(office, "applied") == 2


def test_summaries_that_miss_their_turn_show_as_catching_up(broker, office, north, monkeypatch):
    late_s = 10
    monkeypatch.setattr(Packer, "lag_s", lambda _, *lanes: 0 if lanes[0].is_urgent else 600 + late_s)
    with head_office(broker.url, office), site(broker.url, north, summaries_s=600):
        until(lambda: link_states(office) == {"north": "connected"})
        late_s = 20
        until(lambda: link_states(office) == {"north": "catching_up"}, 10)


def test_a_second_folder_with_the_same_site_is_refused_and_disturbs_no_row(broker, office, north, tmp_path):
    append(twin := tmp_path / "twin", healthy("other"))
    with head_office(broker.url, office), site(broker.url, north, summaries_s=1, heartbeat_s=4):
        in_step(office, north)
        with site(broker.url, twin, heartbeat_s=1):
            append(north, minutes("e", [5]))
            until(lambda: count(twin, "destinations"))
        append(north, minutes("e", [6]))
        in_step(office, north)
    assert "another results folder speaks for 'north'" in table(twin, "destinations")["reason"][0]
    assert list(states(office)) == ["e"]


def test_a_site_that_head_office_does_not_list_is_told_so_and_keeps_its_rows(broker, office, north, caplog):
    with site(broker.url, north, summaries_s=1):
        with head_office(broker.url, office, sites=("North",)):
            until(lambda: "is not among the `sites`" in caplog.text and count(office, "rejects"))
        assert count(office, "engines") == 0
        with head_office(broker.url, office, sites=("north",)):
            in_step(office, north)


def test_a_damaged_file_holds_nothing_else_up(broker, office, north, caplog):
    with head_office(broker.url, office), site(broker.url, north):
        in_step(office, north)
    append(north, [alert(name="damaged")])
    append(north, [alert(name="whole")])
    min(north.glob("alerts/*/[1-9]*.parquet")).write_bytes(b"worn flash")
    with head_office(broker.url, office), site(broker.url, north):
        until(lambda: count(office, "alerts"))
    assert table(office, "alerts")["id"].to_list() == ["whole"]
    assert "is damaged" in caplog.text
