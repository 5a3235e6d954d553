"""The readings of one quantity, such as speed or load, which may arrive in any order and with repeats."""

from bisect import bisect_left, bisect_right
from itertools import pairwise

from ...schemas.packing import State
from ...schemas.signals import SECOND

REORDER_US = 3 * SECOND  # how much more of a stream may arrive before a missing message counts as lost
NEAR_US = 5 * SECOND  # readings this close are interpolated, and one this soon after a run's start covers it
HOLD_US = 300 * SECOND
_HISTORY_US = 60 * SECOND  # how far vibration may lag
_MAX_READINGS = 8192
_TIDY_EVERY = 32  # readings


class Readings(State, gc=False):
    times_us: list[int] = []  # ascending
    values: list[float] = []
    arrivals_us: list[int] = []  # what `received_us` was when each one arrived
    received_us: int = 0  # the time that all readings so far cover, without long pauses
    interval_us: int = 0  # the usual time between two readings
    added: int = 0  # since the last `forget`
    overdue: bool = False  # windows don't wait for it until its next reading

    def add(self, t_us: int, value: float) -> int:
        """Store a reading, and return its position."""
        times, self.overdue = self.times_us, False
        at = bisect_left(times, t_us)
        if at < len(times) and times[at] == t_us:  # the choice must not depend on which came first
            self.values[at] = max(self.values[at], value)
            return at
        if at and (at == len(times) or times[at] - times[at - 1] > REORDER_US):
            self.received_us += min(t_us - times[at - 1], REORDER_US)
        times.insert(at, t_us)
        self.values.insert(at, value)
        self.arrivals_us.insert(at, self.received_us)
        self.added += 1
        if len(times) > 1 and (len(times) < 16 or self.added % 16 == 0):
            steps = sorted(b - a for a, b in pairwise(times[-16:]))
            self.interval_us = steps[len(steps) // 3]
        return at

    def held_at(self, t_us: float, run_start_us: int) -> float | None:
        """The last reading. At the start of a burst, the first reading of that burst is better."""
        times = self.times_us
        at = bisect_right(times, t_us)
        is_recent = at and times[at - 1] >= run_start_us - NEAR_US
        if not is_recent and at < len(times) and times[at] <= run_start_us + NEAR_US:
            return self.values[at]
        return self.values[at - 1] if at and t_us - times[at - 1] <= HOLD_US else None

    def interpolated_at(self, t_us: float, run_start_us: int) -> float | None:
        times, values = self.times_us, self.values
        at = bisect_right(times, t_us)
        if 0 < at < len(times) and (step_us := times[at] - times[at - 1]) <= NEAR_US:
            return values[at - 1] + (t_us - times[at - 1]) / step_us * (values[at] - values[at - 1])
        return self.held_at(t_us, run_start_us)

    def is_settled(self, t_us: float, run_start_us: int, *, interpolated: bool = False) -> bool:
        """Whether no reading that may still be on its way would change the value at this time."""
        times, interval_us = self.times_us, self.interval_us
        if self.overdue or not times:
            return True
        if self.received_us < REORDER_US:
            return False
        at = bisect_right(times, t_us)
        if at == 0:
            return times[0] <= run_start_us + NEAR_US and self.received_us - self.arrivals_us[0] >= REORDER_US
        before_us = times[at - 1]
        if at < len(times) and (
            times[at] - before_us < 1.8 * interval_us
            or self.received_us - self.arrivals_us[at - 1] >= REORDER_US
        ):
            return True
        is_held = not interpolated or interval_us > NEAR_US
        return is_held and before_us >= run_start_us - NEAR_US and t_us < before_us + 0.9 * interval_us

    def forget(self, cursors_us: list[int]) -> None:
        """Drop the readings that no window can need. Uncut signal starts at `cursors_us`."""
        if self.added < _TIDY_EVERY:
            return
        times, self.added = self.times_us, 0
        keep = {at for at, us in enumerate(self.arrivals_us) if self.received_us - us <= _HISTORY_US}
        for cursor_us in cursors_us:
            keep -= {*range(bisect_left(times, cursor_us - _HISTORY_US), bisect_left(times, cursor_us))}
        for cursor_us in cursors_us:
            first = max(bisect_left(times, cursor_us - NEAR_US) - 1, 0)
            keep |= {*range(first, bisect_right(times, cursor_us + HOLD_US))}
        kept = sorted(keep | {len(times) - 1})[-_MAX_READINGS:]
        self.times_us = [times[at] for at in kept]
        self.values = [self.values[at] for at in kept]
        self.arrivals_us = [self.arrivals_us[at] for at in kept]
