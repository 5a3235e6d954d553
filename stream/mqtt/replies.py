"""What the worker publishes: receipts for gateways, and alerts."""

import logging
import threading
from array import array
from collections import defaultdict, deque
from collections.abc import Collection
from functools import partial

import msgspec

from ...schemas.limits import MAX_ENGINES
from ...schemas.receipts import COMMITTED, RESUME, Receipt, Rejected
from ...schemas.tables.signal import RejectRow
from ...schemas.topics import engine_topic, unescape
from .client import Client
from .delivery import Delivery

log = logging.getLogger(__name__)

_ANNOUNCE_S = 10
_RECEIPT_BYTES = 8000  # less than a usual frame, as a broker need not announce its limit
_REMEMBERED = 2  # receipts of an engine: one may be lost as a connection ends, and one before it is back

Checksums = dict[str, "array[int]"]  # by topic, in order of arrival


class Replies:
    def __init__(self) -> None:
        self.hellos: dict[str, bytes] = {}  # those that wait for an answer, by topic
        self.awaited: set[str] = set()  # the engines whose publisher waits for the next receipt
        self.requests: dict[str, bytes] = {}  # other messages by topic, which go with the next receipts
        # These are by engine:
        self._received: dict[str, Checksums] = defaultdict(lambda: defaultdict(partial(array, "I")))
        self._rejected: dict[str, dict[str, Rejected]] = {}
        self._safe: dict[str, list[Checksums]] = {}  # those of its last receipts
        self._announcements: deque[tuple[str, bytes, threading.Event]] = deque(maxlen=1)

    def note(self, engine: str, delivery: Delivery) -> None:
        """Name this message in the engine's next receipt."""
        self._received[engine][delivery.topic].append(delivery.checksum)

    def note_reject(self, engine: str, reject: RejectRow) -> None:
        self._rejected.setdefault(engine, {}).setdefault(reject.topic, Rejected(0, reject.reason)).count += 1

    def announce(self, topic: str, payload: bytes) -> bool:
        """Publish from one other thread, and say whether the broker took it."""
        self._announcements.append((topic, payload, taken := threading.Event()))
        return taken.wait(_ANNOUNCE_S)

    def send(self, client: Client, *, hellos: bool) -> None:
        while self.hellos:
            topic, payload = self.hellos.popitem()
            if hellos:
                self._answer(client, unescape(topic.split("/")[1]), resumes=payload == RESUME)
        while self._announcements:
            topic, payload, taken = self._announcements.popleft()
            if refusal := client.why_unsendable(topic, payload):
                log.error("an alert can't be published on %r, as %s", topic[:300], refusal)
                taken.set()
            else:
                client.publish(topic, payload, lambda refusal, taken=taken: None if refusal else taken.set())

    def committed(self, held: Collection[str], client: Client | None) -> None:
        """Publish the receipts of a commit. The messages of the `held` engines are not safe yet."""
        receipts = dict.fromkeys([*self._received, *self._rejected], Receipt(held=True))
        for engine in receipts.keys() - held:
            checksums = self._received.pop(engine, {})
            lasts = {topic: own[-1] for topic, own in checksums.items()}
            receipts[engine] = Receipt(lasts, self._rejected.pop(engine, {}), _as_lists(checksums))
            if engine in self._safe or len(self._safe) < MAX_ENGINES:
                self._safe[engine] = [*self._safe.get(engine, ()), checksums][-_REMEMBERED:]
        if client:
            for engine, receipt in receipts.items():
                _publish(client, engine, receipt)
            for engine in self.awaited.difference(held):
                _publish(client, engine, Receipt())
            for topic, payload in self.requests.items():
                client.publish(topic, payload)
        self.awaited, self.requests = set(), {}

    def _answer(self, client: Client, engine: str, *, resumes: bool) -> None:
        """A publisher that resumes gets the last receipts again, and waits for that of any newer messages."""
        safe = self._safe.get(engine, []) if resumes else []
        for checksums in filter(None, safe):
            _publish(client, engine, Receipt(received=_as_lists(checksums)))
        if resumes and engine in self._received:
            self.awaited.add(engine)
        else:
            _publish(client, engine, Receipt())


def _as_lists(checksums: Checksums) -> dict[str, list[int]]:
    return {topic: own.tolist() for topic, own in checksums.items()}


def _publish(client: Client, engine: str, receipt: Receipt) -> None:
    topic, payload = engine_topic(engine, COMMITTED), msgspec.json.encode(receipt)
    is_large = len(payload) > _RECEIPT_BYTES or client.why_unsendable(topic, payload)
    if is_large and any(len(own) > 1 for own in receipt.received.values()):
        first = {name: own[: len(own) // 2] for name, own in receipt.received.items()}
        rest = {name: own[len(own) // 2 :] for name, own in receipt.received.items()}
        _publish(client, engine, Receipt(received=first))
        _publish(client, engine, msgspec.structs.replace(receipt, received=rest))
    else:
        client.publish(topic, payload)
