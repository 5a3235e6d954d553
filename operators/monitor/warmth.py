"""How cold an engine may be. There is no thermometer, so this is a bound from when it was seen running."""

import math

import msgspec

from ...schemas.signals import SECOND

WARMING_S, COOLING_S = 300.0, 1200.0  # time constants
UNSEEN_STOP_S = 60.0  # a longer gap in the signal may hide a stop
WARM = 0.03

Reading = tuple[float, float]  # coldness from 0 to 1, and the sum of all its changes so far


class Warmth(msgspec.Struct, array_like=True):
    reading: Reading = (1.0, 0.0)
    seen_us: int | None = None
    stood: bool = False  # since it was last seen running
    last_s: float = 0.0  # from the end of the previous block to the end of the latest

    def run(self, start_us: int, end_us: int) -> None:
        """The engine was seen running for this span."""
        gap_s = 0.0 if self.seen_us is None else abs(start_us - self.seen_us) / SECOND
        self.last_s = gap_s + (end_us - start_us) / SECOND
        standing_s = gap_s if self.stood or gap_s > UNSEEN_STOP_S else 0.0
        before, changes = self.reading
        coldest = 1 - (1 - before) * math.exp(-standing_s / COOLING_S)
        now = coldest * math.exp((standing_s - self.last_s) / WARMING_S)
        # Through a long gap it may have cooled or warmed all the way.
        changes += coldest - before + coldest - now + min(1.0, standing_s / WARMING_S)
        self.reading, self.seen_us, self.stood = (now, changes), end_us, False

    def doubt(self, then: Reading) -> float:
        """The most that the engine's coldness can differ from what it was then."""
        return min(max(self.reading[0], then[0]), self.reading[1] - then[1])
