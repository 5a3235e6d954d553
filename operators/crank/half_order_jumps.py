"""A single misfire where its dip is too small or too smeared to see, as on a large V engine.

One missing push makes orders 0.5 and 1.5 of its cycle jump at once. So may a step in load, and only later
does that show, when the higher orders stay at a new level. While such steps come, no jump or dip is believed.
"""

import msgspec
import numpy as np
from numba import njit

from ...schemas.packing import State
from ...schemas.signals import SECOND
from .counter import Cycle
from .twist import ORDERS

LEVEL, SCATTER = 7, 32  # cycles that each is taken from
JUMPS = 4.0, 12.0  # of orders 0.5 and 1.5, in lower quartiles of their distances
CALM = 4.2  # of order 1.5, in the same unit
MOVED = 4.0  # and of the level of any higher order
STEADY = 0.01  # of the speed, from cycle to cycle
RESTLESS, RINGING = 75, 4  # cycles after a step in load, and after any jump


class HalfOrderJumps(State):
    """`parts` and `distances` are rings, with a column for each cycle."""

    parts: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((2 * len(ORDERS), LEVEL)))
    distances: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((len(ORDERS), SCATTER)))
    unbroken: int = 0  # cycles
    measured: int = 0
    cycle_s: float = 0.0
    was_calm: bool = False
    before: np.ndarray | None = None  # the level before the last jump, until that after it is known
    jumped: int = 0  # `unbroken` at that time
    restless: int = 0  # cycles for which nothing is believed

    def add(self, cycle: Cycle, phasors: np.ndarray | None, *, has_dip: bool) -> bool:
        """Whether this cycle misfired. Only a jump out of a calm counts."""
        cycle_s = (cycle.end_us - cycle.start_us) / SECOND
        is_steady, self.cycle_s = abs(self.cycle_s / cycle_s - 1) < STEADY, cycle_s
        was_calm, self.was_calm, self.restless = self.was_calm, False, max(self.restless - 1, 0)
        if phasors is None or not cycle.continues:
            self.unbroken, self.before = 0, None
        if phasors is None:
            return has_dip
        parts, is_sudden = phasors.view(float), has_dip
        if self.unbroken >= LEVEL:
            level, usual = _level_and_scatter(parts, self.parts, self.distances, self.measured % SCATTER)
            sizes = (self.distances[:2, self.measured % SCATTER] / usual[:2]).tolist()
            self.measured, self.was_calm = self.measured + 1, sizes[1] < CALM
            is_jump = self.measured > SCATTER and sizes[0] > JUMPS[0] and sizes[1] > JUMPS[1]
            is_sudden |= is_jump and was_calm and is_steady
            is_sudden &= self.before is None or self.unbroken > self.jumped + RINGING
            self._follow(level, usual, is_sudden)
        self.parts[:, self.unbroken % LEVEL] = parts
        self.unbroken += 1
        return is_sudden and not self.restless

    def _follow(self, level: np.ndarray, usual: np.ndarray, is_sudden: bool) -> None:
        if self.before is not None and self.unbroken > self.jumped + LEVEL:
            has_moved = (np.abs((level - self.before).view(complex)) > MOVED * usual)[1:].any()
            self.before, self.restless = None, RESTLESS if has_moved else self.restless
        if is_sudden and self.before is None:
            self.before, self.jumped = level, self.unbroken


@njit(cache=True)
def _level_and_scatter(
    parts: np.ndarray, earlier: np.ndarray, distances: np.ndarray, column: int
) -> tuple[np.ndarray, np.ndarray]:
    """Misfires hardly move a median or a lower quartile. This notes each order's distance, too."""
    level, usual = np.empty(len(parts)), np.empty(len(distances))
    for part in range(len(parts)):
        level[part] = np.median(earlier[part])
    for order in range(len(distances)):
        real, imaginary = 2 * order, 2 * order + 1
        distances[order, column] = np.hypot(parts[real] - level[real], parts[imaginary] - level[imaginary])
        usual[order] = np.sort(distances[order])[SCATTER // 4] + 1e-30
    return level, usual
