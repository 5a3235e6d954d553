"""The worker's connection to the broker. It reconnects by itself, and acknowledges only when told to."""

import logging
import operator
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from ...schemas.broker import Broker
from ...schemas.receipts import HELLO, MARK
from ..logs import ErrorLog
from . import rabbitmq
from .access import NOTHING_COMES, SESSION_LOST, Access, probe, report_limits
from .address import address_of
from .client import BrokerError, Client
from .connection import connect
from .delivery import Delivery
from .inflight import InFlight
from .queue_room import MOST, QueueRoom
from .replies import Replies

log = logging.getLogger(__name__)

_RETRY_S = 0.5
_GATEWAYS_RETRY_S = 5  # after the broker was away, gateways may connect so much later than we do
# Each batch, and each engine in it, has a fixed cost. So a worker waits a little for a batch to fill.
_BATCH, _BATCH_BYTES, _BATCH_S = 1024, 8 * 2**20, 0.25
# A larger one costs less still, but delays verdicts. So it is for a worker that has been behind for a while.
_LARGE_BATCH, _BEHIND_S = 4096, 1
_LONGEST_SLEEP_S = 0.08  # the socket holds only so much
_SLOW_LINK_S = 0.25
_ASK_AGAIN_S = 2  # mosquitto drops its answers too while too many packets wait for a client
_SIGNALS = (f"/{HELLO}", f"/{MARK}")


class Inbox:
    """Subscribes a session to `filters`, in place of its `previous` ones.

    It passes on only the topics that it `wants`. `before_connecting` may raise, to keep off the session.
    """

    def __init__(
        self,
        broker: Broker,
        session: str,
        filters: list[str],
        previous: list[str],
        wants: Callable[[str], bool] = lambda _: False,
        before_connecting: Callable[[], None] = lambda: None,
    ) -> None:
        self._broker, self._session, self._filters, self._wants = broker, session, filters, wants
        self._before_connecting = before_connecting
        self.subscriptions = previous  # all that the session may have
        self._current = filters  # as this broker needs them
        self.access: Access = probe(broker)
        self.replies = Replies()
        self.client: Client | None = None
        self._has_connected = False
        self.drained = False  # the last `receive` had to wait for messages
        self.marked = False  # a mark has come round, so all has come that was queued before it
        self._in_flight = InFlight()
        self._arrived: list[Delivery] = []
        self._arrived_bytes = 0
        self._retry_at = self._read_at = self._drained_at = self._gateways_due = 0.0
        self._heard = False
        self.room = QueueRoom(broker, session)
        self._opened_at = self._asked_at = self._pinged_at = 0.0
        self._errors = ErrorLog(log)

    @property
    def subscribed(self) -> bool:
        return self.client is not None and self.client.subscribed

    @property
    def can_read(self) -> bool:
        return self._heard or self.access.can_read

    @property
    def trouble(self) -> str | None:
        if not self.subscribed:
            return "not connected to the broker"
        return None if self.can_read else NOTHING_COMES

    @property
    def blocked(self) -> bool:
        """The broker will send no more until we acknowledge."""
        return self._in_flight.full

    @property
    def owes(self) -> bool:
        return self._in_flight.owed.messages > 0

    @property
    def owes_much(self) -> bool:
        return any(map(operator.gt, self._in_flight.owed, MOST))

    def can_wait(self) -> bool:
        """The broker goes on sending while we acknowledge nothing, and has room for more after a crash."""
        if not self.client or self.client.has_dropped_packets:
            return False
        return not self.owes or (self._keeps_unacknowledged and self.room.allows(self._in_flight.owed))

    def want_room(self, times: float) -> None:
        """Call it at each commit. We would like to wait until we owe so many `times` as much."""
        if self._keeps_unacknowledged and self.access.can_write:
            self.room.want(self._in_flight.owed.times(times))

    def check_link(self) -> bool:
        """Whether messages could reach us since the last check. A stalled link or broker answers no ping."""
        if not self.client:
            return False
        now, is_answered = time.monotonic(), not self.client.awaits_ping
        if is_answered or now - self._pinged_at > _ASK_AGAIN_S:
            self._pinged_at = now
            self.client.ping()
        return is_answered and now > self._gateways_due

    def open(self) -> None:
        self._before_connecting()
        if self._has_connected and not (self.access.can_write and self.access.can_read):
            self.access = probe(self._broker)
        client = self.client = connect(self._broker, self._on_delivery, session=self._session)
        self._in_flight.expect(mqtt5=client.mqtt5)
        if self.subscriptions and not client.terms.session_present:
            log.warning(SESSION_LOST)
        if not self._has_connected:
            report_limits(self.access, client.terms)
        self._has_connected = True
        self._opened_at = self._asked_at = time.monotonic()
        self._current = rabbitmq.widened(self._filters) if self.access.splits_at_dots else self._filters
        client.subscribe(self._current)
        client.unsubscribe(stale := sorted(set(self.subscriptions) - set(self._current)))
        self.subscriptions = self._current + stale

    def close(self) -> None:
        """What is unacknowledged stays with the broker."""
        if self.client:
            self.client.disconnect()
        self.room.close()
        self.client, self._in_flight, self.room = None, InFlight(), QueueRoom(self._broker, self._session)

    def receive(self) -> list[Delivery]:
        """A batch of messages, after a short wait for them."""
        self.drained = False
        try:
            self._read(self.client) if self.client else self._reconnect()
        except BrokerError as error:
            self.close()
            self._errors.failed(f"{error}; trying again")
        arrived, self._arrived, self._arrived_bytes = self._arrived, [], 0
        return arrived

    def acknowledge(self) -> None:
        """All that `receive` has given is durable."""
        if self.client:
            self.client.acknowledge(self._in_flight.take())
            if self.client.has_dropped_packets:  # it sends those messages only on the next connection
                self.close()

    def send_mark(self, topic: str) -> None:
        """Call it after each `acknowledge`, as a broker drops a mark while our queue is full."""
        if self.client and self.client.subscribed:
            self.client.publish(topic, b"", lambda _: None)

    def send_receipts(self, held: Collection[str] = ()) -> None:
        """Call it after `acknowledge`, so that a broker that hangs up on a receipt sends nothing again."""
        if self.client:  # else they go with a later commit's
            self.replies.committed(held, self.client if self.access.can_write else None)
            with suppress(BrokerError):  # the next `receive` meets it again
                self.client.write()

    @property
    def _keeps_unacknowledged(self) -> bool:
        return self.client is not None and self._in_flight.roomy and self.client.terms.session_expiry_s > 0

    def _on_delivery(self, delivery: Delivery) -> None:
        self._heard = True
        if delivery.packet_id:
            self._in_flight.add(delivery.packet_id, len(delivery.payload))
        if self.access.splits_at_dots:
            delivery.topic = rabbitmq.with_dots(delivery.topic, self._filters)
        if not self._wants(topic := delivery.topic):
            return
        if topic.endswith(_SIGNALS) and topic.startswith("crankwatch/") and topic.count("/") == 2:
            if topic.endswith(MARK):
                self.marked = True
            else:
                self.replies.hellos[topic] = delivery.payload
        else:
            self._arrived.append(delivery)
            self._arrived_bytes += len(delivery.payload)

    def _read(self, client: Client) -> None:
        self.replies.send(client, hellos=self.access.can_write)
        client.write()
        due = max(self._read_at + _BATCH_S, time.monotonic())
        most = _LARGE_BATCH if self._read_at - self._drained_at > _BEHIND_S else _BATCH
        while True:
            exhausted, wait_s = not client.read(), due - time.monotonic()
            filled = max(len(self._arrived) / _BATCH, self._arrived_bytes / _BATCH_BYTES)
            self.drained |= exhausted and filled < 1 and not self.blocked
            is_full = len(self._arrived) >= most or self._arrived_bytes >= _BATCH_BYTES
            is_due = filled >= 1 or wait_s <= 0 or self.blocked
            if is_full or wait_s < -_SLOW_LINK_S or (exhausted and is_due):
                break
            if exhausted and filled and self._in_flight.roomy:
                # Waking for each message costs more than reading it, so sleep until the batch should be full.
                filling_s = (time.monotonic() - self._read_at) * (1 - filled) / filled
                time.sleep(min(wait_s, filling_s, _LONGEST_SLEEP_S))
            elif exhausted:
                client.write()
                client.wait(wait_s)
        self._read_at = time.monotonic()
        if self.drained:
            self._drained_at = self._read_at
        if client.subscribed:
            self.subscriptions = self._current
        elif self._read_at - self._asked_at > max(_ASK_AGAIN_S, self._asked_at - self._opened_at):
            self._asked_at = self._read_at
            client.ask_again()

    def _reconnect(self) -> None:
        if time.monotonic() < self._retry_at:
            return time.sleep(_LONGEST_SLEEP_S)
        self._retry_at = time.monotonic() + _RETRY_S
        self.open()
        self._gateways_due = time.monotonic() + _GATEWAYS_RETRY_S
        self._errors.succeeded(f"connected to the broker at {address_of(self._broker)} again")
