"""Rows are committed while the states of steady engines wait, and the broker keeps their messages."""

import heapq
from contextlib import contextmanager, nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.messages import encode, make_context
from crankwatch.schemas.packing import pack, unpack
from crankwatch.schemas.tables.signal import ContextRow
from crankwatch.storage.checkpoints import load_checkpoint
from crankwatch.stream.mqtt import queue_room
from crankwatch.stream.mqtt.connection import connect, forget_session, subscribe
from crankwatch.stream.publisher import Publisher
from crankwatch.stream.state import unsaved
from crankwatch.stream.state.checkpoint import Checkpoint
from crankwatch.stream.state.rows_ahead import ROUTINE, RowsAhead, Span
from tests.support.harness import Mosquitto, count, only_311, table, until
from tests.support.working import T0, calm_results, frames, send, working


class Killed(Exception):
    pass


@pytest.fixture(autouse=True)
def long_holds(monkeypatch):
    """A test's messages come in lots, and a pause between them must not count."""
    monkeypatch.setattr(unsaved, "HOLD_S_FOR_EACH_ENGINE", 60)
    monkeypatch.setattr(unsaved, "_QUIET_S", 60)
    monkeypatch.setattr("crankwatch.stream.worker.IDLE_S", 60)
    monkeypatch.setattr("crankwatch.stream.worker.COMMIT_S", 0.05)


@pytest.fixture
def tested_room(monkeypatch):
    monkeypatch.setattr(queue_room, "_UNTESTED", queue_room.MOST)


@contextmanager
def killed_at_the_end(url, results, fleet=None):
    """Gives a function that sends messages and waits for their commit, and the worker."""

    def kill(**_):
        raise Killed

    def deliver(messages, qos=1):
        due = taken() + len(messages)
        send(url, messages, qos)
        until(lambda: taken() >= due and not worker._intake.messages)

    def taken():
        return worker.metrics.registry.get_sample_value("crankwatch_messages_total")

    with pytest.raises(Killed), working(url, results, fleet=fleet) as worker:
        until(lambda: worker._inbox.drained and not worker._intake.messages)
        yield deliver, worker
        worker._step = kill


def saved(worker):
    return load_checkpoint(worker._shard.folder, Checkpoint)


def test_every_table_has_the_same_rows_after_kills_and_a_bad_gateway_costs_no_other_engine_a_write(
    mosquitto, tmp_path, tested_room
):
    streams = [
        SimulatedEngine(speed, start_us=T0 * 10**6, speed=speed, rate_hz=6400).run(100, rpm=1600)
        for speed in ("rpm", "cam")
    ]
    readings = [make_context("cam", (T0 + second) * 10**6, coolant_c=85) for second in range(100)]
    messages = list(map(encode, heapq.merge(*streams, readings, key=lambda message: message.t_us)))
    calm, results, size = calm_results(tmp_path / "calm", messages), tmp_path / "results", 410

    lots, spared = [messages[at : at + size] for at in range(0, len(messages), size)], 0
    for first, second in zip(lots[::2], lots[1::2], strict=True):
        with killed_at_the_end(mosquitto.url, results) as (deliver, worker):
            deliver(first)
            before = saved(worker).engines
            deliver([*second[:5], ("crankwatch/rpm/crank", b"nonsense")])
            assert saved(worker).engines["rpm"] != before["rpm"]
            spared += saved(worker).engines["cam"] == before["cam"]
            deliver(second[5:])
    with working(mosquitto.url, results) as worker:
        until(lambda: worker._inbox.drained)
    assert spared >= 3
    assert not saved(worker).ahead
    assert table(results, "rejects")["count"].sum() == 5
    for name in {kind.table for kind in ROUTINE} - {"features"} | {"gaps", "alerts"}:
        ours, theirs = (table(folder, name) for folder in (results, calm))
        assert len(theirs) or name in ("gaps", "alerts")
        assert sorted(map(repr, ours.rows())) == sorted(map(repr, theirs.rows())), name


def test_signal_that_the_broker_loses_too_keeps_its_rows_and_is_no_gap(mosquitto, tmp_path):
    with killed_at_the_end(mosquitto.url, tmp_path) as (deliver, worker):
        deliver(list(map(encode, frames(range(35)))))
        deliver(list(map(encode, frames(range(35, 60)))))
        assert saved(worker).ahead
    forget_session(Broker(mosquitto.url), worker._shard.session)
    with working(mosquitto.url, tmp_path):
        send(mosquitto.url, map(encode, frames(range(70, 130))))
        until(lambda: count(tmp_path, "windows") == 120)
    ((start, end),) = table(tmp_path, "gaps").select("start", "end").rows()
    assert (start.timestamp() - T0, end.timestamp() - T0) == pytest.approx((5.9, 7))


@pytest.mark.parametrize("limit", [0, 400])
def test_only_a_broker_with_a_long_queue_is_left_many_messages(
    has_mosquitto, tmp_path, monkeypatch, caplog, limit
):
    monkeypatch.setattr(queue_room, "_FIRST_TEST", queue_room.Amount(500, 0))
    monkeypatch.setattr(queue_room, "MOST", queue_room.Amount(1000, 2**22))
    monkeypatch.setattr(queue_room, "_MARK_S", 0.3 if limit else 30)
    monkeypatch.setattr(queue_room, "_SHORT_COMMITS", 1)
    results = tmp_path / "results"
    with Mosquitto(tmp_path, "allow_anonymous true", f"max_queued_messages {limit}") as broker:
        with killed_at_the_end(broker.url, results) as (deliver, worker):
            deliver(list(map(encode, frames(range(40)))))
            deliver(list(map(encode, frames(range(40, 50)))))
            until(lambda: worker._inbox.room._thread).join()
            owed = []
            for first in range(50, 350, 60):
                deliver(list(map(encode, frames(range(first, first + 60)))))
                owed.append(worker._inbox._in_flight.owed.messages)
            assert (max(owed) > 160) == (not limit)
        send(broker.url, map(encode, frames(range(350, 650))))
        with working(broker.url, results):
            until(lambda: count(results, "windows") == 650, 30)
    assert ("keeps few messages" in caplog.text) == bool(limit)


@pytest.mark.parametrize("old", [False, True])
def test_states_wait_at_qos_0_and_a_kill_costs_no_window(mosquitto, tmp_path, old):
    with only_311(mosquitto) if old else nullcontext(mosquitto.url) as url:
        with killed_at_the_end(url, tmp_path) as (deliver, worker):
            deliver(list(map(encode, frames(range(35)))), 0)
            before = saved(worker).engines
            deliver(list(map(encode, frames(range(35, 200)))), 0)
            assert saved(worker).engines == before
        with working(url, tmp_path):
            send(url, map(encode, frames(range(210, 250))), 0)
            until(lambda: count(tmp_path, "windows") == 240)
    ((start, end),) = table(tmp_path, "gaps").select("start", "end").rows()
    assert (start.timestamp() - T0, end.timestamp() - T0) == pytest.approx((19.9, 21))


def test_a_mapped_payload_is_left_to_the_broker_only_if_it_would_give_the_same_again(mosquitto, tmp_path):
    def readings(step):
        payload = f'{{"t": {T0 + 10 * step}, "kw": {step}}}'
        return [(f"{kind}/{kind}", payload) for kind in ("dated", "undated")]

    (file := tmp_path / "fleet.toml").write_text(
        """mappings = [
            { topic = "dated/{engine}", fields = { t = "t", kw = "kw" } },
            { topic = "undated/{engine}", fields = { kw = "kw" } },
        ]"""
    )
    fleet, results = load_fleet(file), tmp_path / "results"
    with killed_at_the_end(mosquitto.url, results, fleet) as (deliver, worker):
        deliver(readings(0))
        deliver(readings(1))
        assert saved(worker).ahead.keys() == {"dated"}
    with working(mosquitto.url, results, fleet=fleet):
        send(mosquitto.url, readings(2))
        until(lambda: 2.0 in table(results, "context").filter(engine="dated")["value"])
    assert sorted(table(results, "context").filter(engine="dated")["value"]) == [0, 1, 2]


def test_a_receipt_names_a_message_only_once_its_state_is_saved(mosquitto, tmp_path, monkeypatch):
    receipts = []
    listener = connect(Broker(mosquitto.url), lambda one: receipts.append(one.payload))
    subscribe(listener, ["crankwatch/e/committed"], qos=0)
    with listener, killed_at_the_end(mosquitto.url, tmp_path) as (deliver, worker):
        deliver(list(map(encode, frames(range(35)))))
        deliver(list(map(encode, frames(range(35, 37)))))
        until(lambda: listener.loop(0.1) or receipts[-1:] == [b'{"held":true}'])
        assert count(tmp_path, "windows") == 37
        monkeypatch.setattr(unsaved, "_QUIET_S", 0)
        until(lambda: listener.loop(0.1) or b"topics" in receipts[-1])
        assert not saved(worker).ahead


def test_a_publisher_whose_broker_was_killed_resends_nothing_that_the_worker_has(
    mosquitto, tmp_path, tested_room
):
    with working(mosquitto.url, tmp_path):
        publisher = Publisher(mosquitto.url)
        for frame in frames(range(1200)):
            publisher.send(replace(frame, index=None))  # so many repeats of these would be rejected
            if frame.index == 799_000:
                until(lambda: count(tmp_path, "windows") == 800)
        until(lambda: count(tmp_path, "windows") == 1200)
        assert publisher._spool
        mosquitto.stop(9)
        (mosquitto.config.parent / "mosquitto.db").unlink(missing_ok=True)
        mosquitto.start()
        publisher.close()
    assert (count(tmp_path, "windows"), count(tmp_path, "rejects")) == (1200, 0)


@given(
    st.lists(st.integers(0, 9), max_size=20),
    st.lists(st.tuples(st.integers(0, 8), st.sampled_from(["rows", "state", "crash"]))),
)
def test_each_row_is_committed_once_whatever_the_order_of_times(times, steps):
    rows = [ContextRow("e", time_us, "name", number) for number, time_us in enumerate(times)]
    ahead, stored, committed, at, saved_at = RowsAhead({}), pack({}), [], 0, 0
    for size, end in [*steps, (len(rows), "state")]:
        new, at = [row for row in rows[at : at + size] if ahead.is_new("e", row)], at + size
        if end == "crash":
            ahead, at = RowsAhead(unpack(stored, dict[str, list[Span]])), saved_at
        else:
            stored, saved_at = (
                (pack(ahead.save(["e"])), saved_at) if end == "rows" else (pack(ahead.save([])), at)
            )
            committed += new
    assert committed == rows
