"""The messages that a publisher still answers for."""

from collections import Counter, deque
from dataclasses import dataclass

from ...schemas.receipts import Receipt, checksum
from .rabbitmq import without_dots


@dataclass(slots=True, eq=False)
class Entry:
    topic: str
    payload: bytes
    checksum: int
    at_broker: bool = False
    released: bool = False


class Spool:
    """Holds messages in order until a worker has committed them."""

    def __init__(self) -> None:
        self.size_bytes = 0
        self.rejected = Counter[str]()  # by the worker's reason
        self._has_repeated = False  # a worker rejects old repeats, which is no news
        self.unsent: deque[Entry] = deque()
        self._entries: deque[Entry] = deque()
        self._topics: dict[str, deque[Entry]] = {}

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def oldest_at_broker(self) -> bool:
        return self._entries[0].at_broker

    def add(self, topic: str, payload: bytes) -> None:
        entry = Entry(topic, payload, checksum(payload))
        self._entries.append(entry)
        self._topics.setdefault(without_dots(topic), deque()).append(entry)
        self.unsent.append(entry)
        self.size_bytes += len(payload)

    def rewind(self) -> None:
        """A broker that went away may have lost anything that it had accepted."""
        self._has_repeated = True
        self.unsent = deque(entry for entry in self._entries if not entry.released)
        for entry in self.unsent:
            entry.at_broker = False

    def remind(self) -> None:
        """Send each topic's last message again. The worker drops the repeat, and answers with a receipt."""
        self.unsent += (entries[-1] for entries in self._topics.values() if entries)

    def settle(self, receipt: Receipt) -> None:
        for topic, rejected in receipt.rejected.items():
            if without_dots(topic) in self._topics and not self._has_repeated:
                self.rejected[rejected.reason] += rejected.count
        for topic, last in receipt.topics.items():
            entries = self._topics.get(without_dots(topic), ())
            for _ in range(next((n for n, entry in enumerate(entries, 1) if entry.checksum == last), 0)):
                self._release(topic)

    def drop_oldest(self) -> None:
        self._release(self._entries[0].topic)

    def _release(self, topic: str) -> None:
        entry = self._topics[without_dots(topic)].popleft()
        self.size_bytes -= len(entry.payload)
        entry.released, entry.payload = True, b""
        for entries in (self._entries, self.unsent):
            while entries and entries[0].released:
                entries.popleft()
