"""Tells a clock that was set back from a backlog. docs/reference/time.md gives the rule."""

from typing import Literal

from ...schemas.packing import State
from ...schemas.signals import SECOND, ClockStep, SensorProblem
from ...schemas.times import format_time
from .readings import REORDER_US
from .repeats import MEMORY_US
from .run import Run, Waiting, duration_us
from .spans import Span, length_after
from .strays import AHEAD_US

Evidence = Literal["counter", "arrival", "overlap", "pace"]

LATE_US = SECOND  # stamps that go back by less may only be coarse
OVERLAP_US = 2 * SECOND
_PACE_US = 30 * SECOND
_ALERT_US = 3600 * SECOND


class Pace(State):
    """A backlog catches up. Stamps of a clock that was set back stay equally far behind their arrival."""

    since_us: int | None = None  # when the first older stamp arrived, with no newer one after it
    behind_us: int = 0
    elapsed_us: int = 0
    varied_us: int = 0  # the most that a stamp was more or less behind than the first

    def is_steady(self, t_us: int, arrival_us: int) -> bool:
        """Note an older stamp, and tell whether they have kept pace for long."""
        off_us = abs(arrival_us - t_us - self.behind_us)
        self.elapsed_us, self.varied_us = arrival_us - (self.since_us or 0), max(self.varied_us, off_us)
        if self.since_us is None or off_us > max(REORDER_US, self.elapsed_us / 10):
            self.since_us, self.behind_us, self.elapsed_us, self.varied_us = (
                arrival_us,
                arrival_us - t_us,
                0,
                0,
            )
        return self.elapsed_us >= _PACE_US

    def may_be_resend(self, age_us: int) -> bool:
        """Whether signal is too old to be known as a repeat, and does not arrive as live signal does.

        `age_us` is the length of all that was received since its time.
        """
        is_live = self.elapsed_us >= max(OVERLAP_US, 3 * self.varied_us)
        return age_us > MEMORY_US and not (self.since_us and is_live)


def find_evidence(
    first: Waiting, waiting: list[Waiting], newest: Run, spans: list[Span], pace: Pace
) -> Evidence | None:
    """What shows that `first`, which is older than the newest signal, starts a new clock."""
    frame, arrival_us, newest_us = first.frame, first.arrival_us, newest.span.end_us
    last = waiting[-1]
    if first.resent or newest.received_us > first.received_us + LATE_US:
        return None  # the old clock goes on
    if last.frame.t_us - (last.received_us - first.received_us) > (frame.t_us + newest_us) / 2:
        return None  # it goes on too, after a missing frame
    lost = newest.samples_lost_before(frame)
    if lost is not None and lost * SECOND < REORDER_US * frame.rate_hz:
        return "counter"
    if arrival_us is None:  # recordings have no clock to set
        return None
    is_before_all = all(frame.t_us < span.start_us for span in spans)
    ahead_us = newest_us - arrival_us
    if is_before_all and ahead_us > max(AHEAD_US, 4 * abs(frame.t_us - arrival_us)):
        return "arrival"
    has_restarted = frame.index is None or frame.index * SECOND < REORDER_US * frame.rate_hz
    age_us = length_after(spans, frame.t_us) + first.received_us - newest.received_us
    is_other_signal = has_restarted and not pace.may_be_resend(age_us)
    overlap_us = [
        other.t_us
        for other in (entry.frame for entry in waiting if not entry.resent)
        for span in spans
        if not span.merged
        and span.covers(middle_us := other.t_us + duration_us(other) / 2)
        and (is_other_signal or not span.covers(middle_us, other.index))
    ]
    return "overlap" if overlap_us and max(overlap_us) - min(overlap_us) >= OVERLAP_US else None


class SetBackAlert(State):
    """Open for an hour after a step that may also have been a backlog, or until the clock is right."""

    until_us: int | None = None

    def stepped(self, step: ClockStep, evidence: Evidence, arrival_us: int | None) -> list[SensorProblem]:
        if evidence in ("counter", "arrival") or _is_right(step.t_us, arrival_us):
            return []
        self.until_us = step.t_us + _ALERT_US
        message = (
            f"The timestamps went back from {format_time(step.from_us)} to {format_time(step.t_us)}. "
            "This was taken for a clock that was set back, but it may be old signal. "
            "Set the clock by NTP, and send `index`"
        )
        return [SensorProblem(step.engine, step.channel, step.t_us, "clock_set_back", message)]

    def ends(self, t_us: int, arrival_us: int | None) -> bool:
        if self.until_us is None or (t_us < self.until_us and not _is_right(t_us, arrival_us)):
            return False
        self.until_us = None
        return True


def _is_right(t_us: int, arrival_us: int | None) -> bool:
    return arrival_us is not None and abs(arrival_us - t_us) < REORDER_US
