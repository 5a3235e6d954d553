"""How much of the scatter of order 0.5 is truly at that order.

A coupling that rings just above order 0.5 all but cancels it, and fills the scatter with its own tone. A
whole push would seem far larger than it is. That tone averages out over some cycles, as the rest does not.
"""

import math

from ...schemas.packing import State
from .counter import Cycle

CYCLES = 10  # in a mean
FEWEST, MOST = 8, 32  # steps from one mean to the next
SAME_SPEED = 0.04
CAUTION = 1.0  # over the root of their number, which is a little more than the error of their median


class Ringing(State):
    rpm: float = 0.0
    total: tuple[float, float] = 0.0, 0.0  # of the last cycles: real and imaginary part
    cycles: int = 0
    last: tuple[float, float] | None = None  # the total before it
    steps: list[float] = []  # each over what the scatter of single cycles would make it
    share: float = 1.0

    def add(self, cycle: Cycle, half: complex, scatter: float) -> None:
        if is_new_speed := abs(self.rpm / cycle.rpm - 1) > SAME_SPEED:
            self.rpm, self.steps, self.share = cycle.rpm, [], 1.0
        if is_new_speed or not cycle.continues:
            self.total, self.cycles, self.last = (0.0, 0.0), 0, None
        self.total, self.cycles = (self.total[0] + half.real, self.total[1] + half.imag), self.cycles + 1
        if self.cycles < CYCLES:
            return
        if self.last and 0 < scatter < math.inf:
            step = 0.6 * math.dist(self.total, self.last) / math.sqrt(CYCLES) / scatter
            self.steps = [*self.steps[1 - MOST :], step]
        if (count := len(self.steps)) >= FEWEST:
            self.share = min(sorted(self.steps)[count // 2] * (1 + CAUTION / math.sqrt(count)), 1)
        self.total, self.cycles, self.last = (0.0, 0.0), 0, self.total
