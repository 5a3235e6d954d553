"""The messages that a publisher keeps until a worker has committed them."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from operator import attrgetter

from ...schemas.receipts import Receipt, checksum
from .rabbitmq import without_dots


@dataclass(slots=True, eq=False)
class Entry:
    topic: str
    payload: bytes
    checksum: int
    number: int  # in the order of adding
    turn: int = 0  # in the order of sending. It is 0 while the message waits to be sent.
    at_broker: bool = False
    released: bool = False


class Spool:
    """A message is released only by a receipt that names it.

    A broker keeps the order of a topic. So a message is lost if a receipt names a later one, and not it.
    """

    def __init__(self) -> None:
        self.size_bytes = 0
        self.unconfirmed = 0  # messages, with those that were dropped
        self.rejected = Counter[str]()  # by the worker's reason
        self._has_repeated = False  # a worker rejects old repeats, which is no news
        self.unsent: deque[Entry] = deque()
        self._entries: deque[Entry] = deque()
        self._sent: defaultdict[str, dict[Entry, None]] = defaultdict(dict)  # by topic, in order of sending
        self._confirmed = Counter[str]()  # by topic, the latest turn that a receipt has named
        self._counter = count(1)

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def oldest_at_broker(self) -> bool:
        return self._entries[0].at_broker

    def add(self, topic: str, payload: bytes) -> None:
        entry = Entry(topic, payload, checksum(payload), next(self._counter))
        self._entries.append(entry)
        self.unsent.append(entry)
        self.size_bytes += len(payload)
        self.unconfirmed += 1

    def take_unsent(self) -> Entry:
        entry = self.unsent.popleft()
        self._skip_released()
        entry.turn, sent = next(self._counter), self._sent[without_dots(entry.topic)]
        sent.pop(entry, None)
        sent[entry] = None
        return entry

    def rewind(self) -> None:
        """A broker that went away may have lost anything that it had accepted."""
        self._has_repeated = True
        self._send_again(entry for sent in self._sent.values() for entry in sent)

    def remind(self) -> None:
        """Send each topic's last message again. The worker drops a repeat, and answers with a receipt."""
        self._send_again(next(reversed(sent)) for sent in self._sent.values() if sent)

    def settle(self, receipt: Receipt) -> None:
        for topic, rejected in receipt.rejected.items():
            if without_dots(topic) in self._sent and not self._has_repeated:
                self.rejected[rejected.reason] += rejected.count
        for topic, checksums in (receipt.received or self._up_to(receipt.topics)).items():
            self._confirm(without_dots(topic), Counter(checksums))
        self._send_again(
            entry
            for topic in map(without_dots, receipt.topics)
            for entry in self._sent.get(topic, ())
            if entry.turn < self._confirmed[topic]
        )

    def drop_oldest(self) -> None:
        self._release(self._entries[0])

    def _up_to(self, lasts: dict[str, int]) -> dict[str, list[int]]:
        """A worker of version 0.1.0 names only the last message of each topic."""
        sent = {topic: [one.checksum for one in self._sent.get(without_dots(topic), ())] for topic in lasts}
        return {
            topic: own[: own.index(lasts[topic]) + 1] for topic, own in sent.items() if lasts[topic] in own
        }

    def _confirm(self, topic: str, checksums: Counter[int]) -> None:
        """Each checksum releases one message, as a later one may have the same by chance."""
        for entry in [entry for entry in self._sent.get(topic, ()) if entry.checksum in checksums]:
            if checksums[entry.checksum]:
                checksums[entry.checksum] -= 1
                self.unconfirmed -= 1
                self._confirmed[topic] = max(self._confirmed[topic], entry.turn)
                self._release(entry)

    def _send_again(self, entries: Iterable[Entry]) -> None:
        if again := [entry for entry in entries if entry.turn]:
            for entry in again:
                entry.turn, entry.at_broker = 0, False
            self.unsent = deque(sorted([*again, *self.unsent], key=attrgetter("number")))

    def _release(self, entry: Entry) -> None:
        self._sent[without_dots(entry.topic)].pop(entry, None)
        self.size_bytes -= len(entry.payload)
        entry.released, entry.payload = True, b""
        self._skip_released()

    def _skip_released(self) -> None:
        for entries in (self._entries, self.unsent):
            while entries and entries[0].released:
                entries.popleft()
