"""Names the likely cause when signal is missing. No broker says that it has dropped messages."""

import logging
import math
from pathlib import Path
from time import monotonic, time

from ..schemas.signals import SECOND
from ..schemas.tables.signal import FilledGapRow, GapRow

log = logging.getLogger(__name__)

_EVERY_S = 3600
_BACKLOG_S = 5  # messages count as queued for this long after connecting, and once we are this far behind
_SHORTEST_QUEUE = 100  # messages. Brokers keep at least so many for a client that is away.
_SHOWS_S = 30  # a gap that the broker caused shows this soon
_QOS_0 = "It is sent at QoS 0, which a broker neither queues nor repeats: publish at QoS 1"
_QUEUE = (
    "If the gateway sent it, the broker dropped it because our queue was full: "
    "raise `max_queued_messages` and `max_queued_bytes` (in mosquitto), or their like"
)
_RESTORED = "This folder was restored from a backup, so it lacks what was received after that backup"
_ELSEWHERE = (
    "Its `index` shows that it was sampled. Few messages waited for us just now, "
    "so check the gateway and its network first, and then the broker's log"
)


class Losses:
    """Without an `index`, a gap may be a pause, a reboot or a wrong rate, so few of them are reported."""

    def __init__(self, backup_mark: Path | None = None) -> None:
        """`backup_mark` is a file that exists if the worker starts from a backup."""
        self._backup_mark = backup_mark if backup_mark and backup_mark.exists() else None
        self._restored_us = time() * SECOND if self._backup_mark else -math.inf
        self._resumed: set[tuple[str, str]] = set()  # the channels that have had a gap since the restore
        self._logged: dict[tuple[str, str], GapRow] = {}  # by engine and channel, until it is filled
        self.at_qos_0: set[str] = set()  # engines
        self._backlog, self._connected_at, self._queued_at = 0, math.inf, -math.inf
        self._had_gap: set[str] = set()  # engines, since we connected or a backlog began
        self._quiet_until: dict[str, float] = {}

    def disconnected(self) -> None:
        self._backlog, self._connected_at = 0, math.inf
        self._had_gap.clear()

    def received(self, messages: int, had_session: bool, behind_s: float) -> None:
        now = monotonic()
        if messages and self._backup_mark:
            self._backup_mark.unlink(missing_ok=True)
            self._backup_mark = None
        self._connected_at = min(self._connected_at, now)
        is_queued = behind_s > _BACKLOG_S or (had_session and now - self._connected_at < _BACKLOG_S)
        if is_queued and not self._backlog:
            self._had_gap.clear()
        self._backlog = self._backlog + messages if is_queued else 0
        if self._backlog >= _SHORTEST_QUEUE:
            self._queued_at = now

    def report(self, gap: GapRow) -> None:
        if gap.lost_samples == 0:
            return
        cause = self._cause(gap)
        self._had_gap.add(gap.engine)
        if cause and monotonic() >= self._quiet_until.get(cause, 0):
            self._quiet_until[cause] = monotonic() + _EVERY_S
            log.warning("signal of engine %r is missing (see `gaps`). %s", gap.engine, cause)
            self._logged[gap.engine, gap.channel] = gap

    def report_filled(self, filled: FilledGapRow) -> None:
        gap = self._logged.get((filled.engine, filled.channel))
        if gap and filled.start < gap.end and gap.start < filled.end:
            del self._logged[gap.engine, gap.channel]
            log.warning("missing signal of engine %r has arrived late (see `filled_gaps`)", gap.engine)

    def _cause(self, gap: GapRow) -> str | None:
        if gap.start < self._restored_us and (gap.engine, gap.channel) not in self._resumed:
            self._resumed.add((gap.engine, gap.channel))
            return _RESTORED
        if not gap.lost_samples and (gap.engine in self._had_gap or gap.end - gap.start < SECOND):
            return None
        if gap.engine in self.at_qos_0:
            return _QOS_0 if gap.lost_samples or monotonic() - self._connected_at < _SHOWS_S else None
        if monotonic() - self._queued_at < _SHOWS_S:
            return _QUEUE
        return _ELSEWHERE if gap.lost_samples else None
