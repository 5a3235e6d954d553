"""An engine's state and verdict, from those of its channels and its crank."""

from collections.abc import Iterable

from ...schemas.model import UNKNOWN, is_fault, label_parts
from ...schemas.packing import State
from ...schemas.signals import SECOND
from ...schemas.tables import Row
from ...schemas.tables.alerts import StatusRow
from ..alerts.updates import Status

_LATER_US = 3600 * SECOND


def overall_state(statuses: Iterable[Status]) -> Status:
    """`healthy` needs a channel that was just compared with its baseline."""
    by_state = {status.state: status for status in statuses}
    first = next(
        (by_state[state] for state in ("starting", "healthy", "learning", "stopped") if state in by_state),
        None,
    )
    return first or Status("learning", reason="No vibration has been analysed yet")


def overall_verdict(statuses: Iterable[Status]) -> Status:
    """Any fault that a source sees, else a healthy engine if one sees that, else unknown."""
    views = [view for view in statuses if view.verdict]
    known = [view for view in views if view.verdict != UNKNOWN]
    faulty = [view for view in known if is_fault(view.verdict or "")]
    if not faulty:
        return (known or views or [Status()])[0]
    parts = sorted({part for view in faulty for part in label_parts(view.verdict or "")})
    evidence = {view.verdict: view.evidence or "" for view in reversed(faulty)}
    return Status(None, "+".join(parts), ". ".join(evidence.values()))


class StatusLog(State):
    """Readers take the row with the latest time for the present state, so times must never go back."""

    last: Status | None = None
    time_us: int = 0
    ahead_us: int = 0  # the latest time that was written before the clock was set back

    def set_back(self, time_us: int) -> None:
        if self.time_us > time_us + _LATER_US:
            self.ahead_us, self.time_us = max(self.ahead_us, self.time_us), time_us - 1

    def report(self, engine: str, time_us: int, now: Status) -> list[Row]:
        last, self.last = self.last, now
        if last and (now.state, now.verdict, now.reason) == (last.state, last.verdict, last.reason):
            return []
        self.time_us = max(time_us, self.time_us + 1) if last else time_us
        times_us = [self.time_us]
        if self.ahead_us >= self.time_us:
            self.ahead_us += 1
            times_us.append(self.ahead_us)
        evidence = ". ".join(filter(None, (now.reason, now.evidence))) or None
        return [
            StatusRow(engine, time_us, now.state or "learning", now.verdict, evidence) for time_us in times_us
        ]
