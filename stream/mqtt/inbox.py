"""The worker's connection to the broker. It reconnects by itself, and acknowledges only when told to."""

import logging
import os
import select
import time
from collections.abc import Callable

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode, MQTTProtocolVersion

from ...schemas.broker import Broker
from ...schemas.receipts import HELLO
from .connection import BrokerError, address_of, connect, require_granted
from .delivery import Delivery
from .inflight import InFlight
from .quick_client import QuickClient
from .replies import Replies

log = logging.getLogger(__name__)

_OK = MQTTErrorCode.MQTT_ERR_SUCCESS
_RETRY_S = 0.5
# A batch has a fixed cost of about a millisecond, so a quiet worker waits for one to fill.
_BATCH, _BATCH_BYTES, _BATCH_S = 256, 8 * 2**20, 0.25
_LONGEST_NAP_S = 0.08  # the socket holds only so much
_SLOW_LINE_S = 0.25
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
        self.replies = Replies()
        self._mark_topic, self._mark = f"crankwatch/{session}/mark", b""
        self._marked = False
        self._retry_at = self._read_at = 0.0
        self._complaint: str | None = None
        self.drained = False  # the last `receive` had to wait for messages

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
        client.on_subscribe = lambda _client, _data, packet_id, reasons, _: require_granted(
            self._asked.pop(packet_id), reasons
        )
        self._in_flight.expect(mqtt5=client.protocol == MQTTProtocolVersion.MQTTv5)
        self._subscribe(client, self.topics)
        self.replies.connect(client, self._session)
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

    def receive(self) -> list[Delivery]:
        """A batch of messages, after a short wait for them."""
        self.drained = False
        if self._client is None:
            self._reconnect()
        elif self._read(self._client):
            self.replies.send(self._client)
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

    def send_receipts(self) -> None:
        if self._client:
            self.replies.send_receipts(self._client)

    def acknowledge(self) -> None:
        """All that `receive` has given is durable."""
        if self._client:
            self._client.acknowledge(self._in_flight.take())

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
            self.replies.hellos.add(topic)
        else:
            self._arrived.append(Delivery(topic, payload, time.time_ns() // 1000, packet_id))
            self._arrived_bytes += len(payload)

    def _read(self, client: QuickClient) -> bool:
        due = max(self._read_at + _BATCH_S, time.monotonic())
        while (room := 1 - max(len(self._arrived) / _BATCH, self._arrived_bytes / _BATCH_BYTES)) > 0:
            if client.loop_read() != _OK or not (connection := client.socket()):
                return False
            wait_s = due - time.monotonic()
            self.drained |= client.exhausted and not self.blocked
            if wait_s < -_SLOW_LINE_S or (client.exhausted and (wait_s <= 0 or self.blocked)):
                break
            if client.exhausted and self._arrived and self._in_flight.roomy:
                # Waking for each message costs more than reading it, so sleep until the batch should be full.
                filling_s = (time.monotonic() - self._read_at) * room / (1 - room)
                time.sleep(min(wait_s, filling_s, _LONGEST_NAP_S))
            elif client.exhausted:
                select.select([connection], [], [], wait_s)
        self._read_at = time.monotonic()
        return (not client.want_write() or client.loop_write() == _OK) and client.loop_misc() == _OK

    def _reconnect(self) -> None:
        if time.monotonic() < self._retry_at:
            return time.sleep(_LONGEST_NAP_S)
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
