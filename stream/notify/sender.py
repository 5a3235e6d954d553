"""Alerts go out at least once: from an outbox in the checkpoint, by a thread for each destination."""

import hashlib
import logging
import threading
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

import httpx
import msgspec

from ...schemas.config.monitoring import Notify
from ...schemas.tables.alerts import AlertRow
from ...schemas.topics import engine_topic

FORMAT_VERSION = 1
MAX_WAITING = 2000  # for one destination. Older ones are then dropped, and remain in the alerts table.
TIMEOUT_S, FIRST_RETRY_S, LAST_RETRY_S = 10.0, 0.5, 300.0
REFUSALS = (400, 413, 422)  # of one letter, where the next may be welcome

log = logging.getLogger(__name__)
logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each address, which is often the secret


class Letter(msgspec.Struct, frozen=True):
    id: str
    topic: str
    body: bytes


class Outbox(msgspec.Struct):
    """Letters not yet delivered, by destination: `mqtt`, or a hash of the webhook's address."""

    waiting: dict[str, list[Letter]] = {}


class Undelivered(Exception):
    def __init__(self, reason: str, refused: bool = False) -> None:
        super().__init__(reason)
        self.refused = refused


def _letter(alert: AlertRow) -> Letter:
    fields = msgspec.structs.asdict(alert)
    for name in ("time", "since", "until", "baseline"):
        if fields[name] is not None:
            fields[name] = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=fields[name])
    event_id = f"{alert.id}-{alert.event}-{alert.time}"
    body = msgspec.json.encode({"format": FORMAT_VERSION, "event_id": event_id, **fields})
    return Letter(event_id, engine_topic(alert.engine, "alert"), body)


def _post(url: str, letter: Letter) -> None:
    headers = {"Content-Type": "application/json", "Idempotency-Key": letter.id}
    try:
        with httpx.stream("POST", url, content=letter.body, headers=headers, timeout=TIMEOUT_S) as reply:
            if not reply.is_success:
                raise Undelivered(f"it answered {reply.status_code}", reply.status_code in REFUSALS)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise Undelivered(type(error).__name__) from None


def _publish(publish: Callable[[str, bytes], bool], letter: Letter) -> None:
    if not publish(letter.topic, letter.body):
        raise Undelivered("no acknowledgement")


class _Courier(threading.Thread):
    """Sends one destination's letters in order, and tries each again until it is taken."""

    def __init__(self, name: str, send: Callable[[Letter], None]) -> None:
        super().__init__(name=name, daemon=True)
        self.send = send
        self.queue: deque[Letter] = deque(maxlen=MAX_WAITING)
        self.delivered: deque[str] = deque()
        self.posted, self.closed = threading.Event(), threading.Event()
        self.start()

    def run(self) -> None:
        while self.posted.wait() and not self.closed.is_set():
            self.posted.clear()
            while self.queue and not self.closed.is_set():
                self._insist(self.queue.popleft())

    def _insist(self, letter: Letter) -> None:
        delay_s = FIRST_RETRY_S
        while not self.closed.is_set():
            try:
                self.send(letter)
            except Undelivered as error:
                if delay_s == FIRST_RETRY_S:
                    log.warning("An alert did not reach %s (%s), and will be sent again", self.name, error)
                if error.refused and self.queue:
                    self.queue.append(letter)
                    letter = self.queue.popleft()
                self.closed.wait(delay_s)
                delay_s = min(2 * delay_s, LAST_RETRY_S)
            else:
                self.delivered.append(letter.id)
                return


class Notifier:
    """`publish(topic, payload)` is called from another thread. It may block, and says if it was acked."""

    def __init__(self, outbox: Outbox, notify: Notify, publish: Callable[[str, bytes], bool]) -> None:
        self._couriers = {"mqtt": _Courier("the broker", partial(_publish, publish))}
        for number, url in enumerate(dict.fromkeys(notify.webhooks), 1):
            key = hashlib.sha256(url.encode()).hexdigest()[:16]
            self._couriers[key] = _Courier(f"webhook {number}", partial(_post, url))
        self._outbox = outbox
        outbox.waiting = {key: outbox.waiting.get(key, []) for key in self._couriers}
        self._unposted = {key: list(letters) for key, letters in outbox.waiting.items()}

    def add(self, alerts: list[AlertRow]) -> None:
        """Put alerts in the outbox, just before it is committed with them. Shelved ones stay quiet."""
        self._forget_delivered()
        letters = [_letter(alert) for alert in alerts if alert.until is None or alert.event != "raised"]
        for key, waiting in self._outbox.waiting.items():
            waiting += letters
            self._unposted[key] += letters
            if len(waiting) > MAX_WAITING:
                log.error("Too many alerts wait for %s: dropping the oldest", self._couriers[key].name)
                del waiting[:-MAX_WAITING]

    def deliver(self) -> None:
        """Start sending what has been committed. It never blocks."""
        self._forget_delivered()
        for key, courier in self._couriers.items():
            if self._unposted[key]:
                courier.queue.extend(self._unposted[key])
                self._unposted[key] = []
                courier.posted.set()

    def close(self) -> None:
        """Stop sending. What is left in the outbox goes out after the next start."""
        for courier in self._couriers.values():
            courier.closed.set()
            courier.posted.set()
        self._forget_delivered()

    def _forget_delivered(self) -> None:
        for key, courier in self._couriers.items():
            if done := {courier.delivered.popleft() for _ in range(len(courier.delivered))}:
                self._outbox.waiting[key] = [one for one in self._outbox.waiting[key] if one.id not in done]
