"""Alerts go out at least once: from an outbox in the checkpoint, with a thread for each webhook."""

import hashlib
import logging
import threading
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import httpx
import msgspec

from ..schemas.monitoring import Notify
from ..schemas.tables.alerts import AlertRow
from ..schemas.topics import engine_topic

FORMAT_VERSION = 1
MQTT = "mqtt"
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


class _Courier(threading.Thread):
    """Sends one webhook's letters in order, and tries each again until it is taken."""

    def __init__(self, name: str, url: str) -> None:
        super().__init__(name=name, daemon=True)
        self.url = url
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
                _post(self.url, letter)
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
    """`publish(topic, payload)` must not block. It is asked again until it says that the broker has it."""

    def __init__(self, outbox: Outbox, notify: Notify, publish: Callable[[str, bytes], bool]) -> None:
        self._outbox, self._publish = outbox, publish
        self._couriers = {
            hashlib.sha256(url.encode()).hexdigest()[:16]: _Courier(f"webhook {number}", url)
            for number, url in enumerate(dict.fromkeys(notify.webhooks), 1)
        }
        outbox.waiting = {key: outbox.waiting.get(key, []) for key in (MQTT, *self._couriers)}
        self._unposted = {key: list(outbox.waiting[key]) for key in self._couriers}

    def add(self, alerts: list[AlertRow]) -> None:
        """Put alerts in the outbox, to be committed with them. One raised while shelved stays quiet."""
        letters = [_letter(alert) for alert in alerts if alert.until is None or alert.event != "raised"]
        for waiting in (*self._outbox.waiting.values(), *self._unposted.values()):
            waiting += letters

    def deliver(self) -> None:
        """Send what has been committed, and forget what has arrived. It never blocks."""
        waiting = self._outbox.waiting
        waiting[MQTT] = [letter for letter in waiting[MQTT] if not self._publish(letter.topic, letter.body)]
        for key, courier in self._couriers.items():
            courier.queue.extend(self._unposted[key])
            self._unposted[key].clear()
            courier.posted.set()
            if done := {courier.delivered.popleft() for _ in range(len(courier.delivered))}:
                waiting[key] = [letter for letter in waiting[key] if letter.id not in done]
        for key, letters in waiting.items():
            if len(letters) > MAX_WAITING:
                name = "the broker" if key == MQTT else self._couriers[key].name
                log.error(
                    "Too many alerts wait for %s: dropped the %d oldest", name, len(letters) - MAX_WAITING
                )
                del letters[:-MAX_WAITING]

    def close(self) -> None:
        """Stop sending. What is left in the outbox goes out after the next start."""
        for courier in self._couriers.values():
            courier.closed.set()
            courier.posted.set()
