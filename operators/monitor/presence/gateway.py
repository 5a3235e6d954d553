"""What only the wall clock shows: an engine that has gone silent, and a clock that is ahead."""

import msgspec

from ....schemas.packing import State
from ....schemas.signals import SECOND
from ....schemas.times import format_time
from ...alerts.latch import QUIET, WARNING
from ...alerts.updates import AlertUpdate
from .rhythm import MINUTE, PAUSE_US, STREAMING_US, Rhythm

AWAY_US = 30 * SECOND  # without a tick, we were not listening
DAY = 24 * 60 * MINUTE
# A gateway that is switched off with its engine should be back for the next test run.
FIRST_STANDBY_US, SHORTEST_STANDBY_US, STANDBY_SPARE = 10 * DAY, 4 * DAY, 1.5
AHEAD_US, STEADY_US = 5 * MINUTE, 30 * SECOND


class Gateway(State):
    heard_us: int
    rhythm: Rhythm = msgspec.field(default_factory=Rhythm)
    excused_us: int = 0  # silence before this was our own doing
    ticked_us: int = 0
    offline: bool = False
    reported: bool = False
    stays_on: bool = False  # it has been heard long after a stop
    standby_us: int = 0  # its longest silence after a stop
    odd_clock: tuple[int, int] | None = None  # since when, and the offset then
    wrong_clock: bool = False

    def hear(self, time_us: int, now_us: int, standing_us: int | None) -> list[AlertUpdate]:
        """Take a message's time and its arrival. `standing_us` is how long the engine was seen standing."""
        self._excuse_our_absence(now_us)
        pause_us = now_us - self.heard_us
        if self.offline and not self.reported:
            self.standby_us = max(self.standby_us, pause_us)
        elif self.excused_us <= self.heard_us:
            self.rhythm.hear(pause_us, pause_us if pause_us <= PAUSE_US else 0)
        self.stays_on |= (standing_us or 0) > STREAMING_US and not self.offline and not self.standby_us
        back = [AlertUpdate("offline", "silence", QUIET, "", now_us)] if self.reported else []
        self.heard_us, self.offline, self.reported = now_us, False, False
        return back + self._check_clock(time_us, now_us)

    def tick(self, now_us: int, signal_us: int, standing: bool, minutes: float | None) -> list[AlertUpdate]:
        """`signal_us` is how long its latest signal lasted, which a backlog delivers in less time."""
        self._excuse_our_absence(now_us)
        self.ticked_us, self.rhythm.unbroken_us = now_us, max(self.rhythm.unbroken_us, signal_us)
        if self.reported or now_us - max(self.heard_us, self.excused_us) <= self.rhythm.patience_us(minutes):
            return []
        self.offline = True
        standby_us = (
            max(STANDBY_SPARE * self.standby_us, SHORTEST_STANDBY_US) if self.standby_us else FIRST_STANDBY_US
        )
        if standing and not (self.stays_on or minutes) and now_us - self.heard_us <= standby_us:
            return []
        self.reported = True
        message = "No message arrives: check the gateway and its network"
        return [AlertUpdate("offline", "silence", WARNING, message, self.heard_us)]

    def _excuse_our_absence(self, now_us: int) -> None:
        if self.ticked_us and now_us - self.ticked_us > AWAY_US:
            self.excused_us = now_us  # the gateway needs time to return too

    def _check_clock(self, time_us: int, now_us: int) -> list[AlertUpdate]:
        """A wrong clock keeps its offset. A replay faster than life runs away from the wall clock."""
        offset_us = time_us - now_us
        if offset_us < AHEAD_US:
            was_wrong, self.wrong_clock, self.odd_clock = self.wrong_clock, False, None
            return [AlertUpdate("sensor", "clock", QUIET, "", now_us)] if was_wrong else []
        if self.odd_clock is None or abs(offset_us - self.odd_clock[1]) > PAUSE_US:
            self.odd_clock = now_us, offset_us
        if self.wrong_clock or now_us - self.odd_clock[0] < STEADY_US:
            return []
        self.wrong_clock = True
        now, read = format_time(now_us), format_time(time_us)
        message = f"The sensor's clock is wrong: at {now} it read {read}. Set it by NTP"
        return [AlertUpdate("sensor", "clock", WARNING, message, self.odd_clock[0])]
