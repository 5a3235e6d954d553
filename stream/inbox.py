"""The worker's connection to the broker. It reconnects by itself, and acknowledges only when told to."""

import logging
import os
import select
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from ..schemas.broker import Broker
from ..schemas.receipts import COMMITTED, HELLO, Receipt, checksum
from ..schemas.topics import engine_topic
from .inflight import InFlight
from .journal import Delivery
from .mqtt import BrokerError, address_of, connect, require_granted
from .quick_client import QuickClient

log = logging.getLogger(__name__)

_OK = MQTTErrorCode.MQTT_ERR_SUCCESS
_RETRY_S = 0.5
_BATCH, _BATCH_BYTES, _BATCH_S = 512, 8 * 2**20, 0.03
_SLOW_LINE_S = 0.25
_ANNOUNCE_S = 10
_HELLO = f"/{HELLO}"


class Inbox:
    """`topics` are the session's last ones. `before_connecting` may raise, to keep off the session."""

    def __init__(
        self, broker: Broker, session: str, topics: list[str], before_connecting: Callable[[], None]
    ) -> None:
        self._broker, self._session, self._before_connecting = broker, session, before_connecting
        self.topics, self._stale = topics, set[str]()
        self._client: QuickClient | None = None
        self._in_flight = InFlight()
        self._arrived: list[Delivery] = []
        self._arrived_bytes = 0
        self._asked: dict[int, list[str]] = {}  # subscriptions that the broker has yet to grant
        self._hellos: set[str] = set()
        self._last: dict[str, dict[str, bytes]] = {}  # the last payload of each engine and topic
        self._announcements: deque[tuple[str, bytes, threading.Event]] = deque(maxlen=1)
        self._announced: dict[int, threading.Event] = {}
        self._mark_topic, self._mark = f"crankwatch/{session}/mark", b""
        self._marked = self._muted = False
        self._may_publish = threading.Event()
        self._retry_at = 0.0
        self._complaint: str | None = None
        self.drained = False  # nothing more was waiting at the last `receive`

    @property
    def connected(self) -> bool:
        return self._client is not None

    @property
    def subscribed(self) -> bool:
        return self._client is not None and not self._asked

    @property
    def blocked(self) -> bool:
        """The broker will send no more until we acknowledge."""
        return self._in_flight.full

    def follow(self, topics: list[str]) -> None:
        added = set(topics) - set(self.topics)
        self.topics, self._stale = topics, set(self.topics) - set(topics)
        if self._client:
            self._subscribe(self._client, [topic for topic in topics if topic in added])

    def open(self) -> None:
        self._before_connecting()
        client = self._client = connect(self._broker, self._on_message, session=self._session)
        client.on_publish = lambda _client, _data, packet_id, reason, _: self._on_published(packet_id, reason)
        client.on_subscribe = lambda _client, _data, packet_id, reasons, _: require_granted(
            self._asked.pop(packet_id), reasons
        )
        self._in_flight = InFlight(mqtt5=client.protocol == MQTTProtocolVersion.MQTTv5)
        self._subscribe(client, self.topics)
        if not (
            self._may_publish.is_set() or self._muted
        ):  # mosquitto hangs up on each publish that it denies
            probe = client.publish(engine_topic(self._session, COMMITTED), b"{}", qos=1)
            self._announced[probe.mid] = self._may_publish
        if self._stale:
            client.unsubscribe(list(self._stale))

    def close(self) -> None:
        """What is unacknowledged stays with the broker."""
        if self._client:
            self._client.disconnect()
            if connection := self._client.socket():
                connection.close()
        self._client, self._in_flight, self._mark = None, InFlight(), b""
        self._asked.clear()
        self._announced.clear()

    def receive(self) -> list[Delivery]:
        """A batch of messages, after a short wait for them."""
        self.drained = False
        if self._client is None:
            self._reconnect()
        elif self._read(self._client):
            self._send(self._client)
        else:
            self._complain(f"lost the broker at {address_of(self._broker)}")
            self.close()
        arrived, self._arrived, self._arrived_bytes = self._arrived, [], 0
        return arrived

    def caught_up(self) -> bool:
        """Whether all has come that the broker held at the first call: a mark sent then has come round."""
        if self._client and not self._mark:
            self._mark = os.urandom(8).hex().encode()
            self._subscribe(self._client, [self._mark_topic])
            self._client.publish(self._mark_topic, self._mark, qos=1)
        return self._marked

    def note(self, engine: str, delivery: Delivery) -> None:
        """Name this message in the engine's next receipt."""
        self._last.setdefault(engine, {})[delivery.topic] = delivery.payload

    def send_receipts(self) -> None:
        while self._client and self._last and self._may_publish.is_set():
            engine, payloads = self._last.popitem()
            receipt = Receipt({topic: checksum(payload) for topic, payload in payloads.items()})
            self._client.publish(engine_topic(engine, COMMITTED), msgspec.json.encode(receipt))

    def acknowledge(self) -> None:
        """All that `receive` has given is durable."""
        if self._client:
            self._client.acknowledge(self._in_flight.take())

    def announce(self, topic: str, payload: bytes) -> bool:
        """Publish from one other thread, and say whether the broker took it."""
        self._announcements.append((topic, payload, taken := threading.Event()))
        return taken.wait(_ANNOUNCE_S)

    def _subscribe(self, client: Client, topics: list[str]) -> None:
        """Without waiting, as the answer may come behind a long backlog."""
        if topics and (packet_id := client.subscribe([(topic, 1) for topic in topics])[1]):
            self._asked[packet_id] = topics

    def _on_message(self, topic: str, payload: bytes, packet_id: int) -> None:
        if packet_id:
            self._in_flight.add(packet_id)
        if topic == self._mark_topic:
            self._marked |= payload == self._mark
        elif topic.endswith(_HELLO) and topic.startswith("crankwatch/") and topic.count("/") == 2:
            self._hellos.add(topic)
        else:
            self._arrived.append(Delivery(topic, payload, time.time_ns() // 1000, packet_id))
            self._arrived_bytes += len(payload)

    def _on_published(self, packet_id: int, reason: ReasonCode) -> None:
        if (taken := self._announced.pop(packet_id, None)) and not reason.is_failure:
            taken.set()
        elif taken is self._may_publish:
            self._muted = True
            log.warning("the broker won't let us publish receipts (%s): check its ACL", reason)

    def _read(self, client: Client) -> bool:
        deadline = time.monotonic() + _BATCH_S
        while len(self._arrived) < _BATCH and self._arrived_bytes < _BATCH_BYTES:
            connection, count = client.socket(), len(self._arrived)
            if connection is None or client.loop_read() != _OK:
                return False
            wait_s = deadline - time.monotonic()
            if wait_s < -_SLOW_LINE_S:
                break
            if len(self._arrived) > count or (isinstance(connection, ssl.SSLSocket) and connection.pending()):
                continue
            if not select.select([connection], [], [], 0 if self.blocked else max(wait_s, 0))[0]:
                self.drained = not self.blocked
                break
        return (not client.want_write() or client.loop_write() == _OK) and client.loop_misc() == _OK

    def _send(self, client: Client) -> None:
        while self._hellos and self._may_publish.is_set():
            client.publish(self._hellos.pop().removesuffix(HELLO) + COMMITTED, b"{}")
        while self._announcements:
            topic, payload, taken = self._announcements.popleft()
            self._announced[client.publish(topic, payload, qos=1).mid] = taken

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
