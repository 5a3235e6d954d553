"""Hysteresis: a severity that rises on repeated evidence, and drops only after a long calm."""

from ...schemas.packing import State

QUIET, WARNING, CRITICAL = range(3)


class Latch(State):
    level: int = QUIET
    since_us: int = 0
    above: int = 0  # updates in a row that asked for more than `level`
    calm: int = 0  # and that were well clear of trouble

    def update(
        self, level: int, calm: bool, time_us: int, *, rise_after: int = 3, clear_after: int = 15
    ) -> bool:
        """Take the level that the latest evidence asks for, and say whether the latch changed."""
        self.above = self.above + 1 if level > self.level else 0
        self.calm = self.calm + 1 if calm and self.level else 0
        if self.above == 1 and not self.level:
            self.since_us = time_us
        if self.above < rise_after and self.calm < clear_after:
            return False
        self.level = level if self.above else QUIET
        self.above = self.calm = 0
        return True
