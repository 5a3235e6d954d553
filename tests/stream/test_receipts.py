"""A publisher lets go only of the messages that a worker has."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.receipts import Receipt, checksum
from crankwatch.stream import publisher as publisher_module
from crankwatch.stream.mqtt.connection import forget_session
from crankwatch.stream.mqtt.delivery import Delivery
from crankwatch.stream.mqtt.spool import Spool
from crankwatch.stream.publisher import Publisher, publish
from tests.support.harness import Mosquitto, count, table, until
from tests.support.working import frames, working


@pytest.fixture(autouse=True)
def impatient_publishers(monkeypatch):
    monkeypatch.setattr(publisher_module, "_REMIND_S", 0.3)
    monkeypatch.setattr(publisher_module, "_HELLO_S", 0.2)


def send_to_broker(publisher, numbers):
    for frame in frames(numbers):
        publisher.send(frame)
    until(lambda: not (publisher._spool.unsent or publisher._in_flight))


def assert_whole(results, windows):
    assert table(results, "windows")["start"].n_unique() == count(results, "windows") == windows
    assert count(results, "rejects") == count(results, "alerts") == 0


@pytest.mark.parametrize("then", ["sends more", "waits", "closes"])
def test_what_is_sent_before_the_very_first_start_of_a_worker_arrives(mosquitto, tmp_path, monkeypatch, then):
    publisher = Publisher(mosquitto.url)
    send_to_broker(publisher, range(100))
    monkeypatch.setattr(publisher_module, "_HELLO_S", 30)
    monkeypatch.setattr(publisher_module, "_REMIND_S", 0.3 if then == "waits" else 30)
    with working(mosquitto.url, tmp_path), ThreadPoolExecutor() as pool:
        if then == "sends more":
            send_to_broker(publisher, range(100, 150))
        elif then == "waits":
            until(lambda: count(tmp_path, "windows") == 100)
        closing = pool.submit(publisher.close)
        until(lambda: publisher._has_worker, 20)
        monkeypatch.setattr(publisher_module, "_REMIND_S", 0.3)
        closing.result()
    assert_whole(tmp_path, 150 if then == "sends more" else 100)


@pytest.mark.parametrize("loss", ["full queue", "lost session"])
def test_what_the_broker_drops_while_the_worker_is_away_is_sent_again(has_mosquitto, tmp_path, loss):
    results, limit = tmp_path / "results", f"max_queued_messages {50 if loss == 'full queue' else 0}"
    with Mosquitto(tmp_path, "allow_anonymous true", limit) as broker, Publisher(broker.url) as publisher:
        with working(broker.url, results) as worker:
            send_to_broker(publisher, range(40))
            until(lambda: not publisher._spool)
        send_to_broker(publisher, range(40, 200))
        if loss == "lost session":
            forget_session(Broker(broker.url), worker._shard.session)
        with working(broker.url, results):
            send_to_broker(publisher, range(200, 240))
            until(lambda: not publisher._spool)
    assert_whole(results, 240)


def test_a_publisher_that_ends_with_no_worker_says_so(mosquitto, caplog):
    publish(frames(range(3)), mosquitto.url, 0)
    assert "no worker has confirmed" in caplog.text


def test_a_channel_that_is_not_watched_does_not_fill_the_spool(mosquitto, tmp_path):
    (tmp_path / "fleet.toml").write_text('[engines.e]\nchannels = ["other"]\n')
    with working(mosquitto.url, tmp_path / "results", fleet=load_fleet(tmp_path / "fleet.toml")):
        with Publisher(mosquitto.url) as publisher:
            send_to_broker(publisher, range(5))
            until(lambda: not publisher._spool, 20)


def test_a_publisher_takes_no_other_receipt_for_the_answer_to_its_hello(mosquitto):
    def hear(receipt):
        publisher._on_receipt(Delivery("crankwatch/e/committed", msgspec.json.encode(receipt), 0, 0))
        return bool(publisher._answered)

    with Publisher(mosquitto.url) as publisher:
        others = Receipt(held=True), Receipt({"a": 1}, received={"a": [1]})
        assert [*map(hear, others), hear(Receipt())] == [False, False, True]


def test_a_receipt_of_the_first_release_confirms_all_up_to_the_one_that_it_names():
    spool = Spool()
    for payload in b"1", b"2", b"3":
        spool.add("a", payload)
        spool.take_unsent()
    spool.settle(Receipt({"a": checksum(b"2")}))
    assert (spool.size_bytes, len(spool.unsent)) == (1, 0)


@given(
    st.lists(st.sampled_from("ab"), max_size=15),
    st.lists(st.sampled_from(["send", "send", "drop", "receipt", "lost receipt", "rewind", "remind"])),
)
def test_the_spool_empties_only_once_each_message_has_arrived_whatever_is_lost(topics, steps):
    spool, arrived, unnamed = Spool(), set(), {}
    for number, topic in enumerate(topics):
        spool.add(topic, b"%d" % number)
    for step in [*steps, *["remind", *["send"] * len(topics), "receipt"] * 2]:
        if step in ("send", "drop") and spool.unsent:
            entry = spool.take_unsent()
            if step == "send":
                arrived.add(entry.payload)
                unnamed.setdefault(entry.topic, []).append(entry.checksum)
        elif step.endswith("receipt"):
            if step == "receipt":
                spool.settle(Receipt({topic: own[-1] for topic, own in unnamed.items()}, {}, unnamed))
            unnamed = {}
        elif step in ("rewind", "remind"):
            getattr(spool, step)()
    assert (len(arrived), spool.size_bytes, bool(spool)) == (len(topics), 0, False)


def test_a_publisher_counts_the_messages_that_no_worker_has_confirmed(mosquitto, tmp_path, caplog):
    with Publisher(mosquitto.url, spool_bytes=50_000) as alone:
        send_to_broker(alone, range(40))
    assert alone.unconfirmed == 40
    assert "no worker has confirmed 40 messages" in caplog.messages[-1]
    with Publisher(mosquitto.url) as patient:
        send_to_broker(patient, range(40))
        assert patient.unconfirmed == 40
        with working(mosquitto.url, tmp_path):
            until(lambda: patient.unconfirmed == 0)
    assert count(tmp_path, "windows") >= 39
