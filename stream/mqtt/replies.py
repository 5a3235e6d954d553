"""What the worker publishes: receipts for gateways, and alerts."""

import logging
import threading
from collections import deque

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

from ...schemas.receipts import COMMITTED, HELLO, Receipt, checksum
from ...schemas.topics import engine_topic
from .delivery import Delivery

log = logging.getLogger(__name__)

_ANNOUNCE_S = 10


class Replies:
    def __init__(self) -> None:
        self.hellos: set[str] = set()  # topics that wait for an answer
        self._last: dict[str, dict[str, bytes]] = {}  # the last payload of each engine and topic
        self._announcements: deque[tuple[str, bytes, threading.Event]] = deque(maxlen=1)
        self._announced: dict[int, threading.Event] = {}
        self._allowed, self._refused = threading.Event(), False

    def connect(self, client: Client, session: str) -> None:
        """Ask once whether we may publish receipts: mosquitto hangs up on each publish that it denies."""
        self._announced.clear()
        client.on_publish = lambda _client, _data, packet_id, reason, _: self._on_published(packet_id, reason)
        if not (self._allowed.is_set() or self._refused):
            probe = client.publish(engine_topic(session, COMMITTED), b"{}", qos=1)
            self._announced[probe.mid] = self._allowed

    def note(self, engine: str, delivery: Delivery) -> None:
        """Name this message in the engine's next receipt."""
        self._last.setdefault(engine, {})[delivery.topic] = delivery.payload

    def announce(self, topic: str, payload: bytes) -> bool:
        """Publish from one other thread, and say whether the broker took it."""
        self._announcements.append((topic, payload, taken := threading.Event()))
        return taken.wait(_ANNOUNCE_S)

    def send(self, client: Client) -> None:
        while self.hellos and self._allowed.is_set():
            client.publish(self.hellos.pop().removesuffix(HELLO) + COMMITTED, b"{}")
        while self._announcements:
            topic, payload, taken = self._announcements.popleft()
            self._announced[client.publish(topic, payload, qos=1).mid] = taken

    def send_receipts(self, client: Client) -> None:
        while self._last and self._allowed.is_set():
            engine, payloads = self._last.popitem()
            receipt = Receipt({topic: checksum(payload) for topic, payload in payloads.items()})
            client.publish(engine_topic(engine, COMMITTED), msgspec.json.encode(receipt))

    def _on_published(self, packet_id: int, reason: ReasonCode) -> None:
        if (taken := self._announced.pop(packet_id, None)) and not reason.is_failure:
            taken.set()
        elif taken is self._allowed:
            self._refused = True
            log.warning("the broker won't let us publish receipts (%s): check its ACL", reason)
