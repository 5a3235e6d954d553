"""What the worker publishes: receipts for gateways, and alerts."""

import logging
import threading
from collections import deque
from collections.abc import Collection

import msgspec

from ...schemas.limits import MAX_ENGINES
from ...schemas.receipts import COMMITTED, HELLO, RESUME, Receipt, Rejected, checksum
from ...schemas.tables.signal import RejectRow
from ...schemas.topics import engine_topic, unescape
from .client import Client
from .delivery import Delivery

log = logging.getLogger(__name__)

_ANNOUNCE_S = 10


class Replies:
    def __init__(self) -> None:
        self.hellos: dict[str, bytes] = {}  # those that wait for an answer, by topic
        self.awaited: set[str] = set()  # the engines whose publisher waits for the next receipt
        self.requests: dict[str, bytes] = {}  # other messages by topic, which go with the next receipts
        self._last: dict[str, dict[str, bytes]] = {}  # the last payload of each engine and topic
        self._rejected: dict[str, dict[str, Rejected]] = {}  # likewise
        self._safe: dict[str, dict[str, int]] = {}  # the topics of each engine's last receipt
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
            topic, payload = self.hellos.popitem()
            engine = unescape(topic.split("/")[1])
            if payload == RESUME and engine in self._last:
                self.awaited.add(engine)
            elif hellos:
                receipt = Receipt(self._safe.get(engine, {}) if payload == RESUME else {})
                client.publish(topic.removesuffix(HELLO) + COMMITTED, msgspec.json.encode(receipt))
        while self._announcements:
            topic, payload, taken = self._announcements.popleft()
            if refusal := client.why_unsendable(topic, payload):
                log.error("an alert can't be published on %r, as %s", topic[:300], refusal)
                taken.set()
            else:
                client.publish(topic, payload, lambda refusal, taken=taken: None if refusal else taken.set())

    def committed(self, held: Collection[str]) -> list[tuple[str, bytes]]:
        """What to publish after a commit. The messages of the `held` engines are not safe yet."""
        receipts = {engine: Receipt() for engine in self._last}
        for engine in receipts.keys() - held:
            checksums = {topic: checksum(payload) for topic, payload in self._last.pop(engine).items()}
            receipts[engine] = Receipt(checksums, self._rejected.pop(engine, {}))
            if engine in self._safe or len(self._safe) < MAX_ENGINES:
                self._safe[engine] = checksums
        messages = [
            (engine_topic(name, COMMITTED), msgspec.json.encode(one)) for name, one in receipts.items()
        ]
        messages += self.requests.items()
        self.awaited, self.requests = set(), {}
        return messages
