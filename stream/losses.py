"""Names the likely cause when signal is missing. No broker says that it has dropped messages."""

import logging
import math
import time

from ..schemas.tables.signal import GapRow

log = logging.getLogger(__name__)

_EVERY_S = 3600
_BACKLOG_S = 5  # what comes this soon after connecting is taken to have been queued
_SHORTEST_QUEUE = 100  # messages. Brokers keep at least so many for a client that is away.
_QOS_0 = "It is sent at QoS 0, which a broker neither queues nor repeats: publish at QoS 1"
_QUEUE = (
    "If the gateway sent it, the broker dropped it because our queue was full: "
    "raise `max_queued_messages` and `max_queued_bytes` (in mosquitto), or their like"
)


class Losses:
    """Without an `index`, a gap may be a pause between bursts, so only one at a reconnection is reported."""

    def __init__(self) -> None:
        self.at_qos_0: set[str] = set()  # engines
        self._backlog, self._connected_at = 0, math.inf
        self._had_gap: set[str] = set()  # engines, since we connected
        self._quiet_until: dict[str, float] = {}

    def disconnected(self) -> None:
        self._backlog, self._connected_at = 0, math.inf
        self._had_gap.clear()

    def received(self, messages: int) -> None:
        self._connected_at = min(self._connected_at, time.monotonic())
        if time.monotonic() - self._connected_at < _BACKLOG_S:
            self._backlog += messages

    def report(self, gap: GapRow) -> None:
        if gap.lost_samples == 0:
            return
        cause = _QOS_0 if gap.engine in self.at_qos_0 else _QUEUE
        suspect = gap.engine not in self._had_gap and (cause == _QOS_0 or self._backlog >= _SHORTEST_QUEUE)
        self._had_gap.add(gap.engine)
        if (gap.lost_samples or suspect) and time.monotonic() >= self._quiet_until.get(cause, 0):
            self._quiet_until[cause] = time.monotonic() + _EVERY_S
            log.warning("signal of engine %r is missing (see `gaps`). %s", gap.engine, cause)
