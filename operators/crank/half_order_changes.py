"""A weak or hard-firing cylinder, from half orders that have left the engine's own past.

No two cylinders push alike, so a healthy engine has some order 0.5, which changes with speed and load.
It is remembered at each speed and load when that is first seen, and is not learned again.
"""

import math

import numpy as np

from ...schemas.packing import State
from .twist import fitting_signs

LEAST = 0.15  # of a whole push
BY_CHANCE = 0.16  # five times the scatter of one cycle, in whole pushes
WHOLE_ERROR, WHOLE_BY_DISTANCE = 1.3, 3
BY_DISTANCE = 0.3  # how far a distance of 1 may move order 0.5, in whole pushes, and also by its own size
SPEED_SPAN = 0.1  # a change of speed that counts as much as the whole range of load
SAME, NEAR = 0.08, 0.3  # distances
MOST_REMEMBERED, AVERAGED, CONFIRMED = 24, 4, 3  # looks
PATTERN_ERROR, BY_LOAD, BY_SPEED = 0.02, 0.2, 10  # how far the healthy pattern may bend, for its size


class Look(State):
    """The mean phasors of one or more cycles at one speed and load."""

    phasors: np.ndarray
    cycle_s: float
    load: float | None
    whole: float  # the size of a whole push, as the scatter of order 0.5 suggests it
    count: int = 1  # of the looks in it

    def distance(self, cycle_s: float, load: float | None) -> float:
        """An unknown load may be any."""
        by_load = 1.0 if load is None or self.load is None else load - self.load
        return math.hypot(math.log(cycle_s / self.cycle_s) / SPEED_SPAN, by_load)

    def add(self, phasors: np.ndarray) -> None:
        self.count += 1
        self.phasors = self.phasors + (phasors - self.phasors) / self.count


class HalfOrderChanges(State):
    normal: list[Look] = []
    variances: np.ndarray | None = None  # of one look's phasors
    changed: Look | None = None  # the mean change of the last looks, while each stands out
    contributions: np.ndarray | None = None  # while a cylinder is weak or fires hard

    def before(self, cycle_s: float, load: float | None) -> np.ndarray | None:
        """The healthy phasors, if they are known at about this speed and load."""
        normal = self._nearest(cycle_s, load)
        return normal.phasors if normal and normal.distance(cycle_s, load) < NEAR else None

    def add(self, look: Look, variances: np.ndarray, cycles: int, firing_deg: tuple[float, ...]) -> None:
        """`variances` are a rough estimate for this look, which is of so many cycles."""
        self.variances = variances if self.variances is None else 0.9 * self.variances + 0.1 * variances
        normal = self._nearest(look.cycle_s, look.load) or look
        distance, change = normal.distance(look.cycle_s, look.load), look.phasors - normal.phasors
        # A cylinder that misfires now and then adds to the scatter, and would make a push seem larger.
        whole = min(look.whole, normal.whole * (WHOLE_ERROR + WHOLE_BY_DISTANCE * distance))
        least = max(LEAST * whole, BY_CHANCE * look.whole / math.sqrt(cycles))
        margin = least + distance * (BY_DISTANCE * whole + abs(normal.phasors[0]))
        if abs(change[0]) <= margin:
            self.changed = None
            # A wide margin hides a fault, so it can't show that one has gone.
            if abs(change[0]) < (margin / 2 if self.contributions is None else 0.6 * LEAST * whole):
                self.contributions = None
                self._learn(look, normal)
            return
        if self.changed:
            self.changed.add(change)
        else:
            self.changed = Look(change, look.cycle_s, look.load, whole)
        if abs(self.changed.phasors[0]) <= margin:  # the changes don't agree
            self.changed = None
        elif self.changed.count == CONFIRMED:
            by_speed = BY_SPEED * (look.cycle_s / normal.cycle_s - 1)
            errors = np.abs(normal.phasors) * math.hypot(PATTERN_ERROR, BY_LOAD * distance, by_speed)
            noise = np.sqrt(self.variances * (1 / CONFIRMED + 1 / normal.count) + errors**2)
            signs = fitting_signs(self.changed.phasors, normal.phasors, firing_deg, noise)
            self._name(signs, abs(self.changed.phasors[0]) / whole)

    def _learn(self, look: Look, nearest: Look) -> None:
        both_unknown = look.load is None and nearest.load is None
        if look is nearest or nearest.distance(look.cycle_s, look.load) > math.hypot(SAME, both_unknown):
            self.normal.append(look)
            if len(self.normal) > MOST_REMEMBERED:
                del self.normal[MOST_REMEMBERED // 2]  # the oldest are kept, as they hold the least wear
        elif nearest.count < AVERAGED:
            nearest.add(look.phasors)

    def _nearest(self, cycle_s: float, load: float | None) -> Look | None:
        return min(self.normal, key=lambda look: look.distance(cycle_s, load), default=None)

    def _name(self, signs: np.ndarray, size: float) -> None:
        """The cylinders that were named stay so, unless none of them fits any longer."""
        if self.contributions is None or not (signs * (self.contributions - 1) > 0).any():
            self.contributions = (1 + signs * np.rint(min(size, 0.5) * 128) / 128).astype(np.float32)
