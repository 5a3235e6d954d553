"""The worker leaves messages unacknowledged only as far as the broker is known to have room."""

import msgspec
import pytest

from crankwatch.schemas.broker import Broker
from crankwatch.schemas.messages import encode
from crankwatch.stream.mqtt import inbox, queue_room
from crankwatch.stream.mqtt.connection import connect, subscribe
from crankwatch.stream.mqtt.queue_room import Amount, QueueRoom
from tests.support.harness import Mosquitto, count, until
from tests.support.load import Wire
from tests.support.working import frames, working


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


def padded(topic, payload):
    """So that few fill the socket's buffers."""
    return topic, msgspec.msgpack.encode(msgspec.msgpack.decode(payload) | {"padding": bytes(30_000)})


def test_a_worker_gets_ready_and_all_its_messages_though_the_broker_drops_packets(
    has_mosquitto, tmp_path, monkeypatch
):
    """mosquitto does so, answers included, once `max_queued_messages` packets wait for the network."""
    monkeypatch.setattr(inbox, "_ASK_AGAIN_S", 0.3)
    results, heard = tmp_path / "results", []
    with Mosquitto(tmp_path, "allow_anonymous true", "max_queued_messages 100") as broker:
        with working(broker.url, results) as worker:
            pass
        with connect(Broker(broker.url), heard.append, session=worker._shard.session) as killed:
            subscribe(killed, ["crankwatch/+/accel/#"])
            wire = Wire(broker.port)
            for first in range(0, 600, 50):
                wire.send(padded(*encode(frame)) for frame in frames(range(first, first + 50)))
                assert killed.loop_until(lambda first=first: len(heard) == first + 50)
        with working(broker.url, results):
            until(lambda: count(results, "windows") == 600, 30)
