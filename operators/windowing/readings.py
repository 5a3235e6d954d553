"""The readings of one quantity, such as speed or load, which may arrive in any order and with repeats."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import compress
from operator import sub
from typing import Any, Self, final

from ...schemas.packing import State
from ...schemas.signals import SECOND, ClockStep
from .outliers import WIDTH, WITHIN_US, find_outliers, is_in_doubt, is_jump

REORDER_US = 3 * SECOND  # how much more of a stream may arrive before a missing message counts as lost
NEAR_US = 5 * SECOND  # readings this close are interpolated, and one this soon after a run's start covers it
HOLD_US = 300 * SECOND
REGULAR_US, REGULAR_HOLD_US = 30 * SECOND, 8 * SECOND  # a source that was regular so long is missed sooner
HISTORY_US = 60 * SECOND  # how far vibration may lag
_MAX_READINGS = 8192
_RHYTHM_FROM = 16  # readings


def still_needed(
    items: Sequence[Any], is_recent: Callable[[int], bool], cursors_us: list[int], time_of: Any = None
) -> list[bool]:
    """Which items are near uncut signal, or are recent arrivals that no signal has passed.

    They are in order of time, and are times themselves unless `time_of` is given.
    """
    keep: list[Any] = [None] * len(items)
    for cursor_us in cursors_us:
        first = bisect_left(items, cursor_us - HISTORY_US, key=time_of)
        end = bisect_left(items, cursor_us, key=time_of)
        keep[first:end] = [False] * (end - first)
    for cursor_us in cursors_us:
        first = max(bisect_left(items, cursor_us - NEAR_US, key=time_of) - 1, 0)
        end = bisect_right(items, cursor_us + HOLD_US, key=time_of)
        keep[first:end] = [True] * (end - first)
    if None in keep:
        keep = [is_recent(at) if is_kept is None else is_kept for at, is_kept in enumerate(keep)]
    excess = max(len(keep) - _MAX_READINGS, 0)
    return [False] * excess + keep[excess:-1] + [True]


def keep_only(keep: list[bool], *columns: list[Any]) -> None:
    if False in keep:
        end = len(keep) - keep[::-1].index(False)  # mostly only the oldest go
        for column in columns:
            column[:end] = compress(column, keep[:end])


@final
class Readings(State):
    """`since_us` is always the start of the unbroken signal for which a value is wanted."""

    times_us: list[int] = []  # ascending
    values: list[float] = []
    arrivals_us: list[int] = []  # what `received_us` was when each one arrived
    received_us: int = 0  # the time that all readings so far cover, without long pauses
    interval_us: int = 0  # the usual time between two readings
    added: int = 0
    doubt_until_us: int = -1  # of `received_us`: until then, a jump in speed may prove to be an outlier
    overdue: bool = False  # windows don't wait for it until its next reading
    regular_us: int = 0  # how long the readings have come with no pause
    lapsed_us: int | None = None  # the last reading before the latest pause of a regular source

    def add(self, t_us: int, value: float) -> int:
        """Store a reading, and return its position."""
        times, self.overdue = self.times_us, False
        at = count = len(times)
        if count and t_us <= times[-1]:
            at = bisect_left(times, t_us)
            if times[at] == t_us:  # the choice must not depend on which came first
                self.values[at] = max(self.values[at], value)
                return at
        if at and (at == count or times[at] - times[at - 1] > REORDER_US):
            if (step_us := t_us - times[at - 1]) <= REORDER_US:
                self.received_us += step_us
                self.regular_us += step_us
            else:
                self.lapsed_us = times[at - 1] if self.regular_us >= REGULAR_US else self.lapsed_us
                self.received_us, self.regular_us = self.received_us + REORDER_US, 0
        times.insert(at, t_us)
        self.values.insert(at, value)
        self.arrivals_us.insert(at, self.received_us)
        self.added += 1
        if count and (count + 1 < _RHYTHM_FROM or self.added % (2 * _RHYTHM_FROM) == 0):
            recent = times[max(at + 1 - _RHYTHM_FROM, 0) :][:_RHYTHM_FROM]
            steps = sorted(map(sub, recent[1:], recent))
            self.interval_us = steps[len(steps) // 3]
        return at

    def add_speed(self, t_us: int, rpm: float) -> list[int]:
        """Store a speed, and return the times of the readings that it shows to be outliers."""
        at = self.add(t_us, rpm)
        around = self.values[at - WIDTH - 1 if at > WIDTH else 0 : at + WIDTH + 2]
        around.sort()
        if not is_jump(around[0], around[-1]):
            return []
        self.doubt_until_us = self.received_us + WITHIN_US
        found = find_outliers(self.times_us, self.values, at) or slice(0)
        dropped_us = self.times_us[found]
        del self.times_us[found], self.values[found], self.arrivals_us[found]
        return dropped_us

    def is_near(self, t_us: float) -> bool:
        at = bisect_left(self.times_us, t_us - NEAR_US)
        return at < len(self.times_us) and self.times_us[at] <= t_us + NEAR_US

    def held_at(self, t_us: float, since_us: int) -> float | None:
        """The last reading. At the start of a burst, the first reading of that burst is better."""
        if not (times := self.times_us):
            return None
        at = bisect_right(times, t_us)
        is_recent = at and times[at - 1] >= since_us - NEAR_US
        if not is_recent and at < len(times) and times[at] <= since_us + NEAR_US:
            return self.values[at]
        if not at:
            return None
        # Some controllers send only changes, and so fall silent at rest.
        lapsed = times[at - 1] == self.lapsed_us or (at == len(times) and self.regular_us >= REGULAR_US)
        hold_us = REGULAR_HOLD_US if lapsed and self.values[at - 1] else HOLD_US
        return self.values[at - 1] if t_us - times[at - 1] <= hold_us else None

    def value_at(
        self, t_us: float, since_us: int, late: bool, patient: bool, interpolated: bool
    ) -> float | Self | None:
        """The value that holds or, if `interpolated`, that between two near readings.

        If `patient`, it gives itself while a reading on its way could change that. `late` is for a backlog.
        """
        times, values = self.times_us, self.values
        at = bisect_right(times, t_us)
        step_us = times[at] - times[at - 1] if 0 < at < len(times) else None
        if patient and not self.overdue:
            received_us = self.received_us
            if received_us < REORDER_US or (
                received_us < self.doubt_until_us and is_in_doubt(times, values, at)
            ):
                return self
            none_is_missing = step_us and 5 * step_us < 9 * self.interval_us
            if not (none_is_missing or self._has_waited(at, t_us, since_us, late, interpolated)):
                return self
        if not step_us or step_us > NEAR_US:
            return None if interpolated else self.held_at(t_us, since_us)
        before = values[at - 1]
        return before + (t_us - times[at - 1]) / step_us * (values[at] - before) if interpolated else before

    def forget(self, cursors_us: list[int]) -> None:
        if not self.times_us:
            return
        recent_us = self.received_us - HISTORY_US
        self._keep(still_needed(self.times_us, lambda at: self.arrivals_us[at] >= recent_us, cursors_us))
        if not cursors_us:  # a standing engine repeats one value, of which one reading a second is enough
            self._keep([not self._adds_nothing(at) for at in range(len(self.times_us))])

    def forget_clock(self, step: ClockStep) -> None:
        """Drop the old clock's readings for the time that the new clock will pass again."""
        times, arrivals = self.times_us, self.arrivals_us
        if times and times[-1] > (step.t_us + step.from_us) / 2:
            self._keep([t < step.t_us or us > arrivals[-1] for t, us in zip(times, arrivals, strict=True)])

    def _has_waited(self, at: int, t_us: float, since_us: int, late: bool, interpolated: bool) -> bool:
        """Whether the readings that are missing before position `at` are lost, or would change nothing."""
        times, received_us, interval_us = self.times_us, self.received_us, self.interval_us
        if at == 0:
            return times[0] <= since_us + NEAR_US and received_us - self.arrivals_us[0] >= REORDER_US
        before_us = times[at - 1]
        is_lost = at < len(times) and received_us - self.arrivals_us[at - 1] >= REORDER_US
        if is_lost and (times[at] - before_us <= NEAR_US or not late):
            return True
        is_held = not interpolated or interval_us > NEAR_US
        return is_held and before_us >= since_us - NEAR_US and t_us < before_us + 0.9 * interval_us

    def _adds_nothing(self, at: int) -> bool:
        times, values = self.times_us, self.values
        is_inside = 0 < at < len(times) - _RHYTHM_FROM and times[at - 1] // SECOND == times[at] // SECOND
        return is_inside and values[at - 1] == values[at] == values[at + 1]

    def _keep(self, keep: list[bool]) -> None:
        keep_only(keep, self.times_us, self.values, self.arrivals_us)
