"""A publisher that keeps each message until a worker has committed it."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Iterable
from functools import partial
from types import TracebackType
from typing import Self

import msgspec

from ..common.errors import InputError
from ..schemas.broker import Broker
from ..schemas.limits import MAX_PAYLOAD_BYTES
from ..schemas.messages import encode
from ..schemas.receipts import COMMITTED, HELLO, RESUME, Receipt
from ..schemas.signals import SECOND, Frame, Message
from ..schemas.topics import engine_topic
from .mqtt.address import address_of
from .mqtt.client import BrokerError, Client, Refused
from .mqtt.connection import connect, subscribe
from .mqtt.delivery import Delivery
from .mqtt.rabbitmq import without_dots
from .mqtt.spool import Entry, Spool

log = logging.getLogger(__name__)

_IN_FLIGHT = 20
_RETRY_S = 0.25
_HELLO_S = 1.5  # how long a worker gets to answer
_WORKER_SILENCE_S = 30  # after this long without a receipt, no worker is taken to be there
_REMIND_S = 3
_CLOSE_S = 60
_LONGEST_PAUSE_S = 10  # recordings may lie months apart
_UNCONFIRMED = (
    "no worker has confirmed %d messages, so they may be lost. The broker keeps them only for a worker "
    "that has run before, and only as many as its queue holds"
)


class Publisher:
    """Sends frames and crank messages, and sends again any that the worker has not got.

    Use it in a `with` block, which waits at its end for a worker that answers: then check `unconfirmed`.
    When `spool_bytes` of messages are waiting, `send` blocks; with `drop_when_full` it drops the oldest,
    and the results show a gap.
    """

    def __init__(
        self, broker: Broker | str, *, spool_bytes: int = 64 * 2**20, drop_when_full: bool = False
    ) -> None:
        self._broker = Broker(broker) if isinstance(broker, str) else broker
        self._spool_bytes, self._drop_when_full = spool_bytes, drop_when_full
        self._spool = Spool()
        self._changed = threading.Condition()
        self._engines: dict[str, str] = {}  # by the topic of their receipts
        self._in_flight: set[Entry] = set()
        self._answered: set[str] = set()  # the engines whose worker this connection has heard
        self._subscribed = 0
        self._worker_heard = self._asked = self._warned = -math.inf
        self._progressed = time.monotonic()
        self._hold_until = 0.0  # send nothing before then, unless a worker answers for every engine
        self._closed = self._muted = self._has_left_unconfirmed = False
        self._error: Exception | None = None
        self._client, self._connected = connect(self._broker, self._on_receipt), True
        self._thread = threading.Thread(target=self._run, name="crankwatch-publisher", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close(wait=kind is None)

    def send(self, message: Message) -> None:
        topic, payload = encode(message)
        if len(payload) > MAX_PAYLOAD_BYTES:  # a broker may hang up on it, each time that it is sent
            raise InputError(
                f"the message is over the limit of {MAX_PAYLOAD_BYTES >> 20} MiB: send shorter frames"
            )
        if reason := self._client.why_unsendable(topic, payload):
            if not isinstance(message, Frame) or len(message.samples) < 2:
                raise Refused(f"a message on {topic[:300]!r} can't be sent, as {reason}")
            for half in _halves(message):  # for a broker with a small Maximum Packet Size
                self.send(half)
            return
        with self._changed:
            while (
                self._spool and self._spool.size_bytes + len(payload) > self._spool_bytes and not self._error
            ):
                self._stop_waiting_for_worker()
                if self._drop_when_full:
                    self._spool.drop_oldest()
                elif self._spool.oldest_at_broker and not self._has_worker:
                    self._warn_unconfirmed()
                    self._spool.drop_oldest()
                else:
                    self._changed.wait(0.1)
            if self._error:
                raise self._error
            self._engines.setdefault(engine_topic(message.engine, COMMITTED), message.engine)
            self._spool.add(topic, payload)

    def close(self, *, wait: bool = True) -> None:
        """Wait until a worker has committed everything or, with no worker there, the broker has it."""
        with self._changed:
            self._progressed, self._asked = time.monotonic(), -math.inf
            answer_due = self._progressed + _HELLO_S  # a worker may have started since we last asked
            while wait and not self._error and not self._is_delivered(answer_due):
                self._stop_waiting_for_worker()
                self._changed.wait(0.1)
                if time.monotonic() - self._progressed > _CLOSE_S:
                    self._error = BrokerError(
                        f"messages are unsent: the broker at {address_of(self._broker)} takes no more"
                    )
            if wait and (self._spool or self._has_left_unconfirmed) and not self._error:
                log.warning(_UNCONFIRMED, self.unconfirmed)
            self._closed = True
        self._thread.join()
        if wait and self._error:
            raise self._error

    @property
    def rejected(self) -> Counter[str]:
        """How many of our messages the worker has rejected so far, by its reason."""
        return self._spool.rejected.copy()

    @property
    def unconfirmed(self) -> int:
        """How many of our messages no worker has confirmed so far. After `close`, these may be lost."""
        return self._spool.unconfirmed

    @property
    def _has_worker(self) -> bool:
        return time.monotonic() - self._worker_heard < _WORKER_SILENCE_S

    def _is_delivered(self, answer_due: float) -> bool:
        may_answer = self._has_worker or (not self._muted and time.monotonic() < answer_due)
        return not self._spool or not (self._spool.unsent or self._in_flight or may_answer)

    def _warn_unconfirmed(self) -> None:
        if not self._has_left_unconfirmed:
            log.warning(_UNCONFIRMED, self.unconfirmed)
        self._has_left_unconfirmed = True

    def _stop_waiting_for_worker(self) -> None:
        """With no room or time left and no sign of the worker, trust the broker to keep messages for it."""
        if self._hold_until == math.inf and not self._has_worker:
            self._hold_until = 0.0

    def _run(self) -> None:
        while not self._closed:
            try:
                if not self._connected:
                    self._client, self._connected = connect(self._broker, self._on_receipt), True
                with self._client:
                    while not self._closed:
                        self._step(self._client)
            except BrokerError as error:
                self._lose(error)
                time.sleep(_RETRY_S)
            except Exception as error:  # raised again by `send` or `close`, where the caller can see it
                self._error = error
                return

    def _step(self, client: Client) -> None:
        with self._changed:
            new = list(self._engines)[self._subscribed :] if len(self._engines) > self._subscribed else []
        if new:
            subscribe(client, new, qos=0)
        with self._changed:
            now = time.monotonic()
            if new and (self._has_worker or not self._subscribed):
                self._hold_until = max(self._hold_until, now + _HELLO_S)
            self._subscribed += len(new)
            if self._muted or len(self._answered) >= len(self._engines):
                self._hold_until = 0.0
            if not self._muted:
                self._ask_for_worker(client, new, now)
            is_idle = not (self._spool.unsent or self._in_flight) and now - self._progressed > _REMIND_S
            if is_idle and self._has_worker:
                self._spool.remind()  # the last messages or their receipt may be lost
            may_send = now >= self._hold_until and self._subscribed == len(self._engines)
            while may_send and self._spool.unsent and len(self._in_flight) < _IN_FLIGHT:
                self._in_flight.add(entry := self._spool.take_unsent())
                client.publish(entry.topic, entry.payload, partial(self._on_taken, entry))
        client.loop(0.005)

    def _ask_for_worker(self, client: Client, new: list[str], now: float) -> None:
        """Say hello for `new` engines, while messages wait, and ever less often while no worker answers."""
        every_s = max(_REMIND_S, (now - self._progressed) / 4)
        if new or (now < self._hold_until and now - self._asked > _RETRY_S):
            self._asked, hello = now, RESUME if self._hold_until == math.inf else b""
            for topic in new or [one for one in self._engines if without_dots(one) not in self._answered]:
                client.publish(engine_topic(self._engines[topic], HELLO), hello, self._on_hello_taken)
        elif self._spool and not self._has_worker and now - self._asked > every_s:
            self._asked = now
            for engine in self._engines.values():  # at QoS 0, which takes no room in a worker's queue
                client.publish(engine_topic(engine, HELLO))

    def _lose(self, error: BrokerError) -> None:
        """Start again from the spool, but not before the worker is back: the broker may have forgotten it."""
        if self._warned < self._progressed:
            self._warned = time.monotonic()
            log.warning("%s; keeping messages until it is back", error)
        with self._changed:
            if self._worker_heard > -math.inf:
                self._hold_until, self._worker_heard = math.inf, time.monotonic()
            self._connected, self._subscribed = False, 0
            self._in_flight.clear()
            self._answered.clear()
            self._spool.rewind()

    def _on_taken(self, entry: Entry, refusal: str | None) -> None:
        with self._changed:
            self._in_flight.discard(entry)
            entry.at_broker, self._progressed = bool(entry.turn), time.monotonic()
            if refusal:
                self._error = Refused(f"the broker refused a message on {entry.topic} ({refusal})")

    def _on_hello_taken(self, refusal: str | None) -> None:
        self._muted |= bool(refusal)  # mosquitto hangs up on each one that it denies

    def _on_receipt(self, delivery: Delivery) -> None:
        try:
            receipt = msgspec.json.decode(delivery.payload, type=Receipt)
        except ValueError:
            return
        with self._changed:
            if not (receipt.received or receipt.held):  # these may come before the ones that we missed
                self._answered.add(without_dots(delivery.topic))
            self._worker_heard = self._progressed = time.monotonic()
            self._spool.settle(receipt)
            self._changed.notify_all()


def _halves(frame: Frame) -> tuple[Frame, Frame]:
    half = len(frame.samples) // 2
    t_us, index = (
        frame.t_us + round(half / frame.rate_hz * SECOND),
        None if frame.index is None else frame.index + half,
    )
    second = msgspec.structs.replace(frame, t_us=t_us, index=index, samples=frame.samples[half:])
    return msgspec.structs.replace(frame, samples=frame.samples[:half]), second


def publish(messages: Iterable[Message], broker: Broker | str, speed: float = 1.0) -> Counter[str]:
    """Send messages at `speed` times the pace of their timestamps, or as fast as possible at 0.

    Gives how many the worker rejected, by its reason.
    """
    with Publisher(broker) as publisher:
        due, last_us = time.monotonic(), None
        for message in messages:
            if speed and last_us is not None:
                step_s = (message.t_us - last_us) / SECOND / speed
                due += step_s if abs(step_s) < _LONGEST_PAUSE_S else _LONGEST_PAUSE_S * (step_s > 0)
                if (wait_s := due - time.monotonic()) > 0.001:
                    time.sleep(wait_s)
            last_us = message.t_us
            publisher.send(message)
    return publisher.rejected
