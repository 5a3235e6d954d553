"""The worker's connection: what has arrived, and what the broker is still waiting to have acknowledged."""

import logging
import select
import ssl
import threading
import time
from collections import deque
from collections.abc import Sequence

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from ..schemas.broker import Broker
from ..schemas.receipts import COMMITTED, HELLO, Receipt, checksum
from ..schemas.topics import engine_topic
from .journal import Delivery
from .mqtt import MAX_IN_FLIGHT, BrokerError, address_of, connect, subscribe

log = logging.getLogger(__name__)

_OK = MQTTErrorCode.MQTT_ERR_SUCCESS
_RETRY_S = 0.5
_BATCH, _BATCH_BYTES, _BATCH_S = 512, 8 * 2**20, 0.03
_OLD_IN_FLIGHT = 10  # MQTT 3.1.1 has no way to ask for more, and brokers allow 10 to 32
_STALL_S = 0.25
_ANNOUNCE_S = 10


class Inbox:
    def __init__(self, broker: Broker, topics: Sequence[str], session: str) -> None:
        self._broker, self._session = broker, session
        self._topics = [*topics, f"crankwatch/+/{HELLO}"]
        self._client: Client | None = None
        self._arrived: list[Delivery] = []
        self._arrived_bytes = 0
        self._unacknowledged: list[int] = []
        self._announcements: deque[tuple[str, bytes, threading.Event]] = deque()
        self._announced: dict[int, threading.Event] = {}
        self._hellos: set[str] = set()
        self._last: dict[str, dict[str, bytes]] = {}  # the last payload of each engine and topic
        self._in_flight_limit = MAX_IN_FLIGHT
        self._acknowledged_at = self._arrived_at = self._retry_at = 0.0
        self._stalled_with = 0
        self._complaint: str | None = None
        self.drained = False  # nothing more was waiting at the last `receive`

    @property
    def connected(self) -> bool:
        return self._client is not None

    @property
    def blocked(self) -> bool:
        """The broker will send no more until we acknowledge."""
        return len(self._unacknowledged) >= self._in_flight_limit

    def open(self) -> None:
        client = connect(self._broker, self._on_message, session=self._session)
        self._in_flight_limit = (
            MAX_IN_FLIGHT if client.protocol == MQTTProtocolVersion.MQTTv5 else _OLD_IN_FLIGHT
        )
        client.on_publish = lambda _client, _data, packet_id, reason, _: self._on_published(packet_id, reason)
        self._client = client
        try:
            subscribe(client, self._topics)
        except BrokerError:
            self.close()
            raise

    def close(self) -> None:
        """What is unacknowledged stays with the broker. Its packet ids mean nothing to a new connection."""
        if self._client:
            self._client.disconnect()
            if connection := self._client.socket():
                connection.close()
        self._client = None
        self._unacknowledged.clear()
        self._announced.clear()

    def receive(self) -> list[Delivery]:
        """A batch of messages, after a short wait for them. It reconnects by itself."""
        self.drained = False
        if self._client is None:
            self._reconnect()
        elif not self._read(self._client):
            self._complain(f"lost the broker at {address_of(self._broker)}")
            self.close()
        else:
            self._send(self._client)
        arrived, self._arrived, self._arrived_bytes = self._arrived, [], 0
        if arrived:
            self._arrived_at = time.monotonic()
        return arrived

    def note(self, engine: str, delivery: Delivery) -> None:
        """Name this message in the engine's next receipt."""
        self._last.setdefault(engine, {})[delivery.topic] = delivery.payload

    def acknowledge(self) -> None:
        """All that `receive` has given is durable."""
        self._learn_limit()
        if self._client:
            for packet_id in self._unacknowledged:
                self._client.ack(packet_id, 1)
        self._unacknowledged.clear()
        self._acknowledged_at = time.monotonic()

    def send_receipts(self) -> None:
        if self._client is None:
            return
        for engine, payloads in self._last.items():
            receipt = Receipt({topic: checksum(payload) for topic, payload in payloads.items()})
            self._client.publish(engine_topic(engine, COMMITTED), msgspec.json.encode(receipt))
        self._last.clear()

    def announce(self, topic: str, payload: bytes) -> bool:
        """Publish from another thread, and say whether the broker took it."""
        if self._client is None:
            return False
        self._announcements.append((topic, payload, taken := threading.Event()))
        return taken.wait(_ANNOUNCE_S)

    def _send(self, client: Client) -> None:
        while self._hellos:
            client.publish(self._hellos.pop().removesuffix(HELLO) + COMMITTED, b"{}")
        while self._announcements:
            topic, payload, taken = self._announcements.popleft()
            self._announced[client.publish(topic, payload, qos=1).mid] = taken

    def _on_published(self, packet_id: int, reason: ReasonCode) -> None:
        if (taken := self._announced.pop(packet_id, None)) and not reason.is_failure:
            taken.set()

    def _on_message(self, message: MQTTMessage) -> None:
        topic, payload = message.topic, message.payload
        if message.qos:
            self._unacknowledged.append(message.mid)
        if topic.endswith(HELLO) and topic.startswith("crankwatch/") and topic.count("/") == 2:
            self._hellos.add(topic)
        else:
            self._arrived.append(
                Delivery(topic, payload, time.time_ns() // 1000, message.mid if message.qos else 0)
            )
            self._arrived_bytes += len(payload)

    def _read(self, client: Client) -> bool:
        deadline = time.monotonic() + _BATCH_S
        while len(self._arrived) < _BATCH and self._arrived_bytes < _BATCH_BYTES:
            connection, count = client.socket(), len(self._arrived)
            if connection is None or client.loop_read() != _OK:
                return False
            wait_s = deadline - time.monotonic()
            if len(self._arrived) > count or (isinstance(connection, ssl.SSLSocket) and connection.pending()):
                continue
            if not select.select([connection], [], [], 0 if self.blocked else max(wait_s, 0))[0]:
                self.drained = not self.blocked
                break
            if wait_s < -_STALL_S:  # a large message on a slow line
                break
        return (not client.want_write() or client.loop_write() == _OK) and client.loop_misc() == _OK

    def _learn_limit(self) -> None:
        """Some MQTT 5 brokers keep their own limit: the same number arrives at once after each commit."""
        count, now = len(self._unacknowledged), time.monotonic()
        stalled = self._arrived_at - self._acknowledged_at < _STALL_S < now - self._arrived_at
        if stalled and count and count == self._stalled_with:
            self._in_flight_limit = min(count, self._in_flight_limit)
        self._stalled_with = count if stalled else 0

    def _reconnect(self) -> None:
        if time.monotonic() < self._retry_at:
            return time.sleep(_BATCH_S)
        self._retry_at = time.monotonic() + _RETRY_S
        try:
            self.open()
        except BrokerError as error:
            return self._complain(str(error))
        if self._complaint:
            log.info("connected to the broker at %s again", address_of(self._broker))
        self._complaint = None

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            log.warning("%s; trying again", complaint)
        self._complaint = complaint
