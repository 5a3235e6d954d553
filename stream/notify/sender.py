"""The thread that sends one destination's alerts, and tries again until each is taken."""

import logging
import math
import threading
import time
from collections import deque
from operator import attrgetter

import tenacity

from ...common.errors import InputError
from ...schemas.tables.notifications import DestinationRow
from .outbox import Notification
from .routes import Route
from .transports import Undelivered

FIRST_RETRY_S, LAST_RETRY_S = 0.5, 300.0
REFUSED_FOR_S = 86_400  # an event is dropped after this long, if the destination takes others
_TRIES_IN_ORDER = 3  # after so many refusals, later events of the same engine and cause may pass
_LONGEST_GROUP = 6  # times `group_s`
_REPORT_S = 60

log = logging.getLogger(__name__)


class _Pending:
    def __init__(self, notification: Notification) -> None:
        alert = notification.alert()
        self.notification, self.since_s, self.failures = notification, time.monotonic(), 0
        self.refused_s = math.inf  # when it was first refused after another had been taken
        self.subject = alert["engine"], alert["kind"], alert["cause"]  # its events keep their order
        self.group = alert["event"], alert["kind"]


class Sender(threading.Thread):
    """Another thread calls `post` and `close`, and empties `finished` and `reports`."""

    def __init__(self, route: Route, *, was_failing: bool) -> None:
        super().__init__(name=route.name, daemon=True)
        self.route = route
        self.finished: deque[str] = deque()  # the ids of events that need no further try
        self.reports: deque[DestinationRow] = deque(maxlen=100)
        self._posted: deque[tuple[list[Notification], set[str]]] = deque()
        self._waiting: list[_Pending] = []
        self._woken, self._closed = threading.Event(), False
        self._is_failing, self._reported_s, self._taken_s = was_failing, -math.inf, -math.inf
        self.start()

    def post(self, notifications: list[Notification], dropped: set[str]) -> None:
        """Add these events, and give up those with the ids in `dropped`."""
        self._posted.append((notifications, dropped))
        self._woken.set()

    def close(self) -> None:
        self._closed = True
        self._woken.set()

    def run(self) -> None:
        retry = tenacity.Retrying(
            retry=tenacity.retry_if_result(bool),
            wait=tenacity.wait_exponential(FIRST_RETRY_S, LAST_RETRY_S),
            sleep=self._woken.wait,  # pyright: ignore[reportArgumentType]
        )
        while not self._closed and self._woken.wait():
            self._collect()
            retry(lambda: not (self._woken.is_set() or self._closed) and self._send_waiting())

    def _collect(self) -> None:
        """Take the new events, once no more have come for `group_s`."""
        deadline = time.monotonic() + _LONGEST_GROUP * self.route.group_s
        self._woken.clear()
        while not self._closed and self._woken.wait(min(self.route.group_s, deadline - time.monotonic())):
            self._woken.clear()
        for _ in range(len(self._posted)):
            new, dropped = self._posted.popleft()
            waiting = self._waiting + [_Pending(notification) for notification in new]
            self._waiting = [one for one in waiting if one.notification.id not in dropped]

    def _send_waiting(self) -> bool:
        """Try each event at most once, and say whether any still waits.

        Events go in order. After a failure, the one that has failed least goes next, so that no event holds
        up the others. Two failures in a row end the round, once every new event has had its try.
        Dropped events end it too, or an alert might be raised and never cleared.
        """
        untried, failures_in_a_row = list(self._waiting), 0
        while untried and not self._closed and not any(dropped for _, dropped in list(self._posted)):
            chosen = min(untried, key=attrgetter("failures")) if failures_in_a_row else untried[0]
            if failures_in_a_row >= 2 and chosen.failures:
                break
            batch = self._batch(next(one for one in untried if one.subject == chosen.subject), untried)
            error = self._send(batch)
            failures_in_a_row = failures_in_a_row + 1 if error else 0
            held = {
                one.subject
                for one in batch
                if error and not (error.refused and one.failures >= _TRIES_IN_ORDER)
            }
            untried = [one for one in untried if one not in batch and one.subject not in held]
        return bool(self._waiting)

    def _batch(self, first: _Pending, untried: list[_Pending]) -> set[_Pending]:
        """The events that share a message with `first`. A new one doesn't join one that has failed."""
        batch, seen = {first}, set()
        for one in untried if self.route.group_s else ():
            if (
                one.subject not in seen
                and one.group == first.group
                and bool(one.failures) == bool(first.failures)
            ):
                batch.add(one)
            seen.add(one.subject)
        return batch

    def _send(self, batch: set[_Pending]) -> Undelivered | None:
        error = try_sending(self.route, [one.notification for one in self._waiting if one in batch])
        if error is None:
            self._taken_s = time.monotonic()
        done = {one for one in batch if error is None or self._should_drop(one, error)}
        self._waiting = [one for one in self._waiting if one not in done]
        self._report(error)
        self.finished.extend(one.notification.id for one in done)
        return error

    def _should_drop(self, failed: _Pending, error: Undelivered) -> bool:
        """Count a failure. An outage drops nothing, as the destination must take others all that time."""
        failed.failures += 1
        if not error.refused or self._taken_s < failed.since_s:
            return False
        failed.refused_s = min(failed.refused_s, time.monotonic())
        if self._taken_s - failed.refused_s <= REFUSED_FOR_S:
            return False
        log.error(
            "%s has refused the alert event %s for a day: dropping it", self.name, failed.notification.id
        )
        return True

    def _report(self, error: Undelivered | None) -> None:
        is_failing, now_s = any(one.failures for one in self._waiting), time.monotonic()
        is_repeat_due = error and is_failing and now_s - self._reported_s > _REPORT_S
        if is_failing == self._is_failing and not is_repeat_due:
            return
        if is_failing:
            log.warning("An alert did not reach %s (%s), and will be sent again", self.name, error)
        self._is_failing, self._reported_s = is_failing, now_s
        now_us, reason = time.time_ns() // 1000, str(error) if is_failing else None
        self.reports.append(DestinationRow(now_us, self.name, is_failing, reason, len(self._waiting)))


def try_sending(route: Route, notifications: list[Notification]) -> Undelivered | None:
    try:
        return route.receiver.send(notifications)
    except Undelivered as error:
        return error
    except Exception as error:  # the thread must go on, and another library's message may hold the address
        reason = str(error) if isinstance(error, InputError) else type(error).__name__
        return Undelivered(reason, refused=True)
