"""The worker leaves messages unacknowledged only as far as the broker is known to have room."""

import time
from contextlib import closing

import pytest

from crankwatch.schemas.broker import Broker
from crankwatch.stream.mqtt import inbox as inbox_module
from crankwatch.stream.mqtt import queue_room
from crankwatch.stream.mqtt.connection import connect, subscribe
from crankwatch.stream.mqtt.inbox import Inbox
from crankwatch.stream.mqtt.queue_room import Amount, QueueRoom
from tests.support.harness import Mosquitto, until
from tests.support.load import Wire


@pytest.mark.parametrize(
    ("limit", "is_enough"),
    [
        ("max_queued_messages 2500", True),
        ("max_queued_messages 1900", False),
        ("max_queued_bytes 5000000", True),
        ("max_queued_bytes 3900000", False),
    ],
)
def test_the_broker_must_keep_twice_what_is_wanted(
    has_mosquitto, tmp_path, monkeypatch, caplog, limit, is_enough
):
    monkeypatch.setattr(queue_room, "_FIRST_TEST", Amount(200, 0))
    monkeypatch.setattr(queue_room, "_MARK_S", 30 if is_enough else 0.3)
    wanted = Amount(1000, 2_000_000)
    with Mosquitto(tmp_path, "allow_anonymous true", limit) as broker:
        room = QueueRoom(Broker(broker.url), "cw-test")
        for amount in wanted, wanted, Amount(0, 0), wanted, wanted:
            room.want(amount)
        assert not (room._thread or room.allows(wanted))
        room.want(wanted)
        room._thread.join()
        with connect(Broker(broker.url), session="cw-test-probe") as client:
            assert not client.terms.session_present
    assert room.allows(wanted) == is_enough != ("keeps few messages" in caplog.text)
    assert not room.allows(wanted.times(1.25))


def test_a_subscription_is_answered_though_the_broker_drops_packets(has_mosquitto, tmp_path, monkeypatch):
    """Recent mosquitto does so while `max_queued_messages` packets wait for the network."""
    monkeypatch.setattr(inbox_module, "_ASK_AGAIN_S", 0.3)
    with Mosquitto(tmp_path, "allow_anonymous true", "max_queued_messages 100") as server:
        broker, wire, heard = Broker(server.url), Wire(server.port), []
        with connect(broker, heard.append, session="worker") as killed:
            subscribe(killed, ["a"])
            for sent in range(50, 601, 50):
                wire.send([("a", bytes(30_000))] * 50)
                assert killed.loop_until(lambda sent=sent: len(heard) == sent, 60)
        with closing(Inbox(broker, "worker", ["a"], ["a"], lambda _: True)) as inbox:
            inbox.open()
            inbox.client.write()
            time.sleep(0.3)  # as on a slow link
            until(lambda: not inbox.receive() and inbox.subscribed, 30)
            if inbox.client.has_dropped_packets:
                inbox.acknowledge()
                assert until(inbox.receive, 30)  # the next connection brings messages that were dropped
