"""What only the wall clock shows: an engine that has gone silent, and a sensor whose clock is wrong."""

import msgspec

from ...schemas.signals import SECOND
from .latch import QUIET, WARNING
from .notes import Claim
from .wording import clock

MINUTE = 60 * SECOND
PAUSE_US = 5 * SECOND  # a longer silence ends a burst
PATIENCE_US = MINUTE
AWAY_US = 30 * SECOND  # without a tick, we were not listening
PAUSES_MISSED = 3
FIRST_BURST_US, FIRST_PATIENCE_US = 30 * SECOND, 25 * 60 * MINUTE  # until its rhythm is known, a day may pass
STREAMING_US = 10 * MINUTE  # heard for this long without a pause, an engine no longer sends in bursts
AHEAD_US = 5 * MINUTE
UNSET_CLOCK_US = (
    631_152_000 * SECOND
)  # 1990. No replay or backlog is older, but a clock that was never set is.


class Presence(msgspec.Struct):
    heard_us: int | None = None
    burst_us: int = 0  # when the current burst began to arrive
    pauses_us: list[int] = []
    ticked_us: int = 0
    listening_us: int = 0  # since when we have been able to hear it
    offline: bool = False
    odd_clock: tuple[int, int] | None = None  # since when, and the offset then
    wrong_clock: bool = False

    def heard(self, time_us: int, arrival_us: int) -> list[Claim]:
        if self.heard_us is None:
            self.burst_us = arrival_us
        elif arrival_us - self.heard_us > PAUSE_US:
            self.burst_us = arrival_us
            if self.listening_us <= self.heard_us and arrival_us - self.ticked_us <= AWAY_US:
                self.pauses_us = [*self.pauses_us[-4:], arrival_us - self.heard_us]
        elif arrival_us - self.burst_us > STREAMING_US:
            self.pauses_us = []
        self.heard_us = arrival_us
        claims = [Claim("offline", "silence", QUIET, "", arrival_us)] if self.offline else []
        self.offline = False
        return claims + self._check_clock(time_us, arrival_us)

    def tick(self, now_us: int) -> Claim | None:
        """Say so once, when the engine has been silent for longer than its rhythm explains."""
        if now_us - self.ticked_us > AWAY_US:
            self.listening_us = now_us  # we were away ourselves, and its gateway needs time to return too
        self.ticked_us = now_us
        if self.offline or self.heard_us is None:
            return None
        if self.pauses_us or self.heard_us - self.burst_us >= FIRST_BURST_US:
            patience_us = max(PATIENCE_US, PAUSES_MISSED * max(self.pauses_us, default=0))
        else:
            patience_us = FIRST_PATIENCE_US
        if now_us - self.heard_us <= patience_us or now_us - self.listening_us <= PATIENCE_US:
            return None
        self.offline = True
        return Claim(
            "offline",
            "silence",
            WARNING,
            "No message arrives: check the gateway and its network",
            self.heard_us,
        )

    def _check_clock(self, time_us: int, arrival_us: int) -> list[Claim]:
        """A wrong clock keeps its offset. A replay faster than life runs away from the wall clock."""
        offset_us = time_us - arrival_us
        if offset_us < AHEAD_US and time_us > UNSET_CLOCK_US:
            was_wrong, self.wrong_clock, self.odd_clock = self.wrong_clock, False, None
            return [Claim("sensor", "clock", QUIET, "", arrival_us)] if was_wrong else []
        if self.odd_clock is None or abs(offset_us - self.odd_clock[1]) > PAUSE_US:
            self.odd_clock = arrival_us, offset_us
        if self.wrong_clock or arrival_us - self.odd_clock[0] < PATIENCE_US / 2:
            return []
        self.wrong_clock = True
        message = (
            f"The sensor's clock is wrong: at {clock(arrival_us)} it read {clock(time_us)}. Set it by NTP"
        )
        return [Claim("sensor", "clock", WARNING, message, self.odd_clock[0])]
