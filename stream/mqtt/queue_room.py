"""How many messages a worker may leave unacknowledged.

Once the worker is gone they count towards the limits of its queue, which no broker announces. So the worker
leaves no more than half of what a test has shown the broker to keep, in messages and in bytes.
"""

import logging
import threading
from contextlib import suppress
from typing import NamedTuple

from ...schemas.broker import Broker
from ...schemas.topics import engine_topic
from .client import Asks, BrokerError, Refused
from .connection import connect, forget_session, subscribe
from .delivery import Delivery

log = logging.getLogger(__name__)

SHORT_QUEUE = (
    "the broker keeps few messages for a worker that is away, so a restart can lose signal, and states are "
    "saved more often, which wears the disk: raise `max_queued_messages` and `max_queued_bytes` in mosquitto"
)


class Amount(NamedTuple):
    messages: int
    size_bytes: int

    def times(self, factor: float) -> "Amount":
        return Amount(round(self.messages * factor), round(self.size_bytes * factor))


MOST = Amount(40_000, 256 * 2**20)
_UNTESTED = Amount(100, 2**20)  # a tenth of the 1,000 messages that stock brokers keep
_FIRST_TEST = Amount(20_000, 0)  # a shorter queue is all needed for a restart
_SHORT_COMMITS = 3  # in a row, before a test. One burst or backlog is not worth it.
_SPARE = 1.2  # for rates that vary
_BATCH = 1000
_MARK_S = 10
# The test's session takes only small packets, so the broker discards the large ones in place of sending them.
_SMALL_BYTES = 200
_ASKS = Asks(session_expiry_s=3600, max_packet_bytes=_SMALL_BYTES)
_FIRST, _LAST = b"first", b"last"  # a full queue drops its oldest or its newest messages


class QueueRoom:
    """Of one connection, as the next may find other limits. Its tests run in a thread."""

    def __init__(self, broker: Broker, session: str) -> None:
        self._broker, self._session = broker, f"{session}-probe"
        self.allowed = _UNTESTED
        self._short_commits = 0
        self._is_over = False
        self._thread: threading.Thread | None = None

    def allows(self, owed: Amount) -> bool:
        return owed.messages < self.allowed.messages and owed.size_bytes < self.allowed.size_bytes

    def want(self, amount: Amount) -> None:
        """Call it at each commit. It starts a test once several in a row have wanted more than is allowed."""
        self._short_commits = self._short_commits + 1 if self._raised_to(amount) != self.allowed else 0
        is_testing = self._thread and self._thread.is_alive()
        if self._short_commits >= _SHORT_COMMITS and not (is_testing or self._is_over):
            wanted = self._raised_to(amount.times(_SPARE))
            self._thread = threading.Thread(target=self._test, args=(wanted,), name="queue-test", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._is_over = True
        if self._thread:
            self._thread.join(1)

    def _raised_to(self, amount: Amount) -> Amount:
        return Amount(*map(max, self.allowed, map(min, amount, MOST)))

    def _test(self, wanted: Amount) -> None:
        if self._keeps(_FIRST_TEST) and self._keeps(wanted.times(2)):
            self.allowed, self._short_commits = wanted, 0
            return
        if not self._is_over:
            log.warning(SHORT_QUEUE)
        self.allowed, self._is_over = _UNTESTED, True

    def _keeps(self, amount: Amount) -> bool:
        """Queue that much between two marks for a session that is away, and see whether both marks come."""
        broker, session, topic = self._broker, self._session, engine_topic(self._session, "probe")
        filler, is_kept = bytes(max(amount.size_bytes // amount.messages + 1, _SMALL_BYTES)), False
        with suppress(BrokerError, Refused):
            forget_session(broker, session)
            with connect(broker, session=session, asks=_ASKS) as away:
                subscribe(away, [topic])
            is_kept = self._publish(topic, [_FIRST, *[filler] * amount.messages, _LAST]) and self._has_marks()
            forget_session(broker, session)
        return is_kept

    def _has_marks(self) -> bool:
        heard: list[Delivery] = []
        with connect(self._broker, heard.append, session=self._session, asks=_ASKS) as client:
            client.loop_until(lambda: heard or self._is_over, _MARK_S)
            client.acknowledge([one.packet_id for one in heard if one.packet_id])  # mosquitto waits for that
            client.loop_until(lambda: len(heard) != 1 or self._is_over, _MARK_S)
        return [one.payload for one in heard] == [_FIRST, _LAST]

    def _publish(self, topic: str, payloads: list[bytes]) -> bool:
        """Whether the broker took them all."""
        with connect(self._broker) as client:
            for first in range(0, len(payloads), _BATCH):
                batch, answers = payloads[first : first + _BATCH], []
                for payload in batch:
                    client.publish(topic, payload, answers.append)
                while len(answers) < len(batch) and not self._is_over:
                    client.loop(0.1)
                if self._is_over or any(answers):
                    return False
        return True
