"""What the worker publishes: receipts for gateways, and alerts."""

import logging
import threading
from collections import deque

import msgspec

from ...schemas.receipts import COMMITTED, HELLO, Receipt, Rejected, checksum
from ...schemas.tables.signal import RejectRow
from ...schemas.topics import engine_topic
from .client import Client
from .delivery import Delivery

log = logging.getLogger(__name__)

_ANNOUNCE_S = 10


class Replies:
    def __init__(self) -> None:
        self.hellos: set[str] = set()  # topics that wait for an answer
        self.requests: dict[str, bytes] = {}  # other messages by topic, which go with the next receipts
        self._last: dict[str, dict[str, bytes]] = {}  # the last payload of each engine and topic
        self._rejected: dict[str, dict[str, Rejected]] = {}  # likewise
        self._announcements: deque[tuple[str, bytes, threading.Event]] = deque(maxlen=1)

    def note(self, engine: str, delivery: Delivery) -> None:
        """Name this message in the engine's next receipt."""
        self._last.setdefault(engine, {})[delivery.topic] = delivery.payload

    def note_reject(self, engine: str, reject: RejectRow) -> None:
        self._last.setdefault(engine, {})
        self._rejected.setdefault(engine, {}).setdefault(reject.topic, Rejected(0, reject.reason)).count += 1

    def announce(self, topic: str, payload: bytes) -> bool:
        """Publish from one other thread, and say whether the broker took it."""
        self._announcements.append((topic, payload, taken := threading.Event()))
        return taken.wait(_ANNOUNCE_S)

    def send(self, client: Client, *, hellos: bool) -> None:
        while self.hellos:
            if (topic := self.hellos.pop()) and hellos:
                client.publish(topic.removesuffix(HELLO) + COMMITTED, b"{}")
        while self._announcements:
            topic, payload, taken = self._announcements.popleft()
            if refusal := client.why_unsendable(topic, payload):
                log.error("an alert can't be published on %r, as %s", topic[:300], refusal)
                taken.set()
            else:
                client.publish(topic, payload, lambda refusal, taken=taken: None if refusal else taken.set())

    def send_receipts(self, client: Client) -> None:
        for engine, payloads in self._last.items():
            checksums = {topic: checksum(payload) for topic, payload in payloads.items()}
            receipt = Receipt(checksums, self._rejected.get(engine, {}))
            client.publish(engine_topic(engine, COMMITTED), msgspec.json.encode(receipt))
        for topic, payload in self.requests.items():
            client.publish(topic, payload)
        self.forget()

    def forget(self) -> None:
        """A publisher that misses a receipt sends its last message again."""
        self._last, self._rejected, self.requests = {}, {}, {}
