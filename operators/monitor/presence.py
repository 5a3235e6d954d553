"""What only the wall clock shows: an engine or a sensor that has gone silent, and a clock that is wrong."""

import msgspec

from ...schemas.signals import SECOND, format_time
from ..alerts.latch import QUIET, WARNING
from ..alerts.updates import AlertUpdate

MINUTE = 60 * SECOND
PAUSE_US = 5 * SECOND  # a longer silence ends a burst
PATIENCE_US, PAUSES_MISSED = MINUTE, 3
AWAY_US = 30 * SECOND  # without a tick, we were not listening
FIRST_BURST_US, FIRST_PATIENCE_US = 30 * SECOND, 25 * 60 * MINUTE  # until its rhythm is known, a day may pass
STREAMING_US = 10 * MINUTE  # heard for this long without a pause, a source no longer sends in bursts
AHEAD_US, STEADY_US = 5 * MINUTE, 30 * SECOND
UNSET_US = 631_152_000 * SECOND  # 1990: no replay is older, but a clock that was never set is


class Rhythm(msgspec.Struct, array_like=True):
    """When a source is heard from, by the wall clock."""

    heard_us: int
    burst_us: int  # when the current burst began to arrive
    excused_us: int = 0  # silence before this was not the source's doing
    pauses_us: list[int] = []
    silent: bool = False

    @property
    def patience_us(self) -> int:
        if not self.pauses_us and self.heard_us - self.burst_us < FIRST_BURST_US:
            return FIRST_PATIENCE_US
        return max(PATIENCE_US, PAUSES_MISSED * max(self.pauses_us, default=0))

    def returns(self, now_us: int) -> bool:
        """Note that it was heard, and say whether that ends a silence."""
        if now_us - self.heard_us > PAUSE_US:
            if self.excused_us <= self.heard_us:
                self.pauses_us, self.burst_us = [*self.pauses_us[-4:], now_us - self.heard_us], now_us
            else:
                self.burst_us += now_us - self.heard_us
        elif now_us - self.burst_us > STREAMING_US:
            self.pauses_us = []
        was_silent, self.silent, self.heard_us = self.silent, False, now_us
        return was_silent

    def falls_silent(self, now_us: int) -> bool:
        """True once, when it has been quiet for longer than its rhythm explains."""
        if self.silent or now_us - max(self.heard_us, self.excused_us) <= self.patience_us:
            return False
        self.silent = True
        return True


class Presence(msgspec.Struct):
    engine: Rhythm | None = None
    channels: dict[str, tuple[int, Rhythm]] = {}  # with the event time that each had reached
    ticked_us: int = 0
    odd_clock: tuple[int, int] | None = None  # since when, and the offset then
    wrong_clock: bool = False

    @property
    def offline(self) -> bool:
        return bool(self.engine and self.engine.silent)

    def heard(
        self, time_us: int, now_us: int, reached_us: dict[str, int], running: bool
    ) -> list[tuple[str | None, AlertUpdate]]:
        """Take a message's time, and how far each channel's windows have come. Give claims by channel."""
        engine = self.engine = self.engine or Rhythm(now_us, now_us)
        claims: list[tuple[str | None, AlertUpdate]] = [
            (None, claim) for claim in self._check_clock(time_us, now_us)
        ]
        if self.ticked_us and now_us - self.ticked_us > AWAY_US:
            engine.excused_us = now_us
        for name, end_us in reached_us.items():
            last_us, rhythm = self.channels.get(name) or (end_us, Rhythm(now_us, now_us))
            self.channels[name] = end_us, rhythm
            if not running or now_us - engine.heard_us > rhythm.patience_us / 2:
                rhythm.excused_us = now_us
            if end_us != last_us and rhythm.returns(now_us):
                claims.append((name, AlertUpdate("sensor", "silent", QUIET, "", now_us)))
            elif rhythm.falls_silent(now_us):
                message = "No vibration arrives, though other messages do: check the sensor and its cable"
                claims.append((name, AlertUpdate("sensor", "silent", WARNING, message, rhythm.heard_us)))
        if engine.returns(now_us):
            claims.append((None, AlertUpdate("offline", "silence", QUIET, "", now_us)))
        return claims

    def tick(self, now_us: int, unbroken_us: int) -> AlertUpdate | None:
        """`unbroken_us` is how long its latest signal lasted, which a backlog delivers in less time."""
        away, self.ticked_us = self.ticked_us and now_us - self.ticked_us > AWAY_US, now_us
        if self.engine is None:
            return None
        if unbroken_us >= FIRST_BURST_US:
            self.engine.burst_us = min(self.engine.burst_us, self.engine.heard_us - FIRST_BURST_US)
        if away:
            self.engine.excused_us = now_us  # its gateway needs time to return too
        if not self.engine.falls_silent(now_us):
            return None
        message = "No message arrives: check the gateway and its network"
        return AlertUpdate("offline", "silence", WARNING, message, self.engine.heard_us)

    def _check_clock(self, time_us: int, now_us: int) -> list[AlertUpdate]:
        """A wrong clock keeps its offset. A replay faster than life runs away from the wall clock."""
        offset_us = time_us - now_us
        if offset_us < AHEAD_US and time_us > UNSET_US:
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
