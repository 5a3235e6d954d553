"""How long a source may pause before its silence means something."""

from ....schemas.packing import State
from ....schemas.signals import SECOND

MINUTE = 60 * SECOND
PAUSE_US = 5 * SECOND  # a longer silence ends a burst
PATIENCE_US, PAUSES_MISSED = MINUTE, 3
FIRST_BURST_US = 30 * SECOND  # a source that sends for longer is a stream
FIRST_PATIENCE_US = 180 * MINUTE  # after a first burst, the next may be an hour away
STREAMING_US = 10 * MINUTE  # heard for this long without a pause, a source no longer sends in bursts


class Rhythm(State):
    pauses_us: list[int] = []
    unbroken_us: int = 0  # since the last pause

    def patience_us(self, minutes: float | None) -> float:
        """`minutes` is the user's setting, if there is one."""
        if minutes:
            return minutes * MINUTE
        if not self.pauses_us and self.unbroken_us < FIRST_BURST_US:
            return FIRST_PATIENCE_US
        return max(PATIENCE_US, PAUSES_MISSED * max(self.pauses_us, default=0))

    def hear(self, pause_us: int, lasted_us: int) -> None:
        if pause_us > PAUSE_US:
            self.pauses_us, self.unbroken_us = [*self.pauses_us[-4:], pause_us], 0
        self.unbroken_us += lasted_us
        if self.unbroken_us > STREAMING_US and self.pauses_us:
            self.pauses_us = []
